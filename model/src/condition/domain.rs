//! Every type as a discrete order, in which each value but the last has a successor.

use std::{cmp::Ordering, sync::Arc};

use crate::{DataType, Table, Timestamp, Value, compare_bigint_with_double, ordinal_of_double};

/// The ordinal of infinity. That of NaN is one more.
const INFINITY: i64 = f64::INFINITY.to_bits().cast_signed();

/// A value that is not NULL. The points of one column are all of one variant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Point {
    /// Any type but TEXT, mapped onto consecutive integers.
    Ordinal(i64),
    Text(Arc<str>),
}

impl Point {
    /// The value that it stands for in a column of this type.
    pub(super) fn value(&self, data_type: DataType) -> Value<'static> {
        match (self, data_type) {
            (Self::Text(text), _) => text.to_string().into(),
            (&Self::Ordinal(n), DataType::Double) if n > INFINITY => f64::NAN.into(),
            (&Self::Ordinal(n), DataType::Double) => {
                f64::from_bits(n.unsigned_abs()).copysign(n as f64).into()
            }
            (&Self::Ordinal(n), DataType::Boolean) => (n != 0).into(),
            (&Self::Ordinal(n), DataType::Timestamp) => Timestamp::from_nanos(n).into(),
            (&Self::Ordinal(n), _) => n.into(),
        }
    }

    /// The least text after all that start with `prefix`, if there is one.
    pub(super) fn past_prefix(prefix: &str) -> Option<Self> {
        let mut text = prefix.trim_end_matches(char::MAX).to_owned();
        // A range of characters steps over the surrogates.
        let next = (text.pop()?..=char::MAX).nth(1)?;
        text.push(next);
        Some(Self::Text(text.into()))
    }
}

/// Where a constant falls among the points of a column. `None` is past the last point.
pub(super) struct Place {
    /// The least point that is not below the constant.
    pub(super) at: Option<Point>,
    /// The least point above it: the same as `at`, if the constant falls between two points.
    pub(super) after: Option<Point>,
}

/// The values that a column can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Domain {
    order: Order,
    pub(super) nullable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Order {
    Integers,
    Doubles,
    Booleans,
    Texts,
}

impl Domain {
    /// The domain of this column, if the table has it and its values have an order.
    pub(crate) fn of(column: usize, table: &Table) -> Option<Self> {
        let order = match table.columns.get(column)?.data_type {
            DataType::BigInt | DataType::Timestamp => Order::Integers,
            DataType::Double => Order::Doubles,
            DataType::Boolean => Order::Booleans,
            DataType::Text => Order::Texts,
            // Tests of a signal are all residuals.
            DataType::Signal => return None,
        };
        Some(Self { order, nullable: table.is_nullable(column) })
    }

    /// The first and last ordinal, unless this is TEXT.
    fn ordinals(self) -> Option<(i64, i64)> {
        match self.order {
            Order::Integers => Some((i64::MIN, i64::MAX)),
            Order::Doubles => Some((-INFINITY, INFINITY + 1)),
            Order::Booleans => Some((0, 1)),
            Order::Texts => None,
        }
    }

    pub(super) fn first(self) -> Point {
        self.ordinals().map_or_else(|| Point::Text(Arc::default()), |(n, _)| Point::Ordinal(n))
    }

    pub(super) fn has(self, point: &Point) -> bool {
        match (point, self.ordinals()) {
            (Point::Ordinal(n), Some((first, last))) => (first..=last).contains(n),
            (Point::Text(_), None) => true,
            _ => false,
        }
    }

    /// The next point, unless `point` is the last.
    pub(super) fn after(self, point: &Point) -> Option<Point> {
        match point {
            Point::Ordinal(n) => n.checked_add(1).map(Point::Ordinal).filter(|next| self.has(next)),
            Point::Text(text) => Some(Point::Text(format!("{text}\0").into())),
        }
    }

    /// The point whose successor is `point`. Most texts have none.
    pub(super) fn before(self, point: &Point) -> Option<Point> {
        match point {
            Point::Ordinal(n) => n.checked_sub(1).map(Point::Ordinal).filter(|last| self.has(last)),
            Point::Text(text) => text.strip_suffix('\0').map(|text| Point::Text(text.into())),
        }
    }

    /// Where `constant` falls, if it can be compared with the column.
    pub(super) fn place(self, constant: &Value<'_>) -> Option<Place> {
        // The nearest point, and how it compares with the constant.
        let exactly = |n| (Point::Ordinal(n), Ordering::Equal);
        let (point, ordering) = match (self.order, constant) {
            (Order::Integers, &Value::BigInt(n)) => exactly(n),
            (Order::Integers, Value::Timestamp(t)) => exactly(t.as_nanos()),
            (Order::Doubles, &Value::Double(x)) => exactly(ordinal_of_double(x)),
            (Order::Booleans, &Value::Boolean(b)) => exactly(b.into()),
            (Order::Texts, Value::Text(text)) => (Point::Text((**text).into()), Ordering::Equal),
            (Order::Integers, &Value::Double(x)) => {
                let n = if x.is_nan() { i64::MAX } else { x as i64 };
                (Point::Ordinal(n), compare_bigint_with_double(n, x))
            }
            (Order::Doubles, &Value::BigInt(n)) => {
                let x = n as f64;
                (Point::Ordinal(ordinal_of_double(x)), compare_bigint_with_double(n, x).reverse())
            }
            _ => return None,
        };
        Some(match ordering {
            Ordering::Less => Place { at: self.after(&point), after: self.after(&point) },
            Ordering::Equal => Place { after: self.after(&point), at: Some(point) },
            Ordering::Greater => Place { at: Some(point.clone()), after: Some(point) },
        })
    }
}
