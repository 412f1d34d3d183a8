//! What of a join's condition a SweepArea can answer.

use streamgrid_model::{Arithmetic, Comparison, DataType, Expr, Field, Value};

use crate::optimise::{all_of, conjuncts};

/// Further than any two ordinals are apart.
pub(super) const FAR: i128 = 1 << 80;

/// A value of the left input and one of the right, each over its own input's columns.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Terms {
    pub(super) exprs: [Expr; 2],
    pub(super) data_type: DataType,
}

/// The ordinal of the right term, less that of the left, is between `least` and `most`.
#[derive(Clone, Debug)]
pub(super) struct Band {
    pub(super) terms: Terms,
    least: i128,
    most: i128,
}

impl Band {
    /// How far a partner's ordinal can be from that of a row of `side`.
    pub(super) fn reach(&self, side: usize) -> std::ops::RangeInclusive<i128> {
        if side == 0 { self.least..=self.most } else { -self.most..=-self.least }
    }

    pub(super) fn is_closed(&self) -> bool {
        -FAR < self.least && self.most < FAR
    }
}

pub(super) struct JoinCondition {
    /// Those that are equal in partners.
    pub(super) keys: Vec<Terms>,
    /// What the areas are sorted by, if they are.
    pub(super) band: Option<Band>,
    /// All that the condition says of distances, the equalities too.
    pub(super) bands: Vec<Band>,
    /// What `keys` and `band` leave open, over the joined columns.
    pub(super) residual: Expr,
}

impl JoinCondition {
    /// The first `width` of `fields` are the left input's.
    pub(super) fn new(on: &Expr, fields: &[Field], width: usize) -> Self {
        let (mut keys, mut bands, mut rest) = (Vec::new(), Vec::<Band>::new(), Vec::new());
        for conjunct in conjuncts(on) {
            let Some((op, terms)) = comparison(&conjunct, fields, width) else {
                rest.push((conjunct, None));
                continue;
            };
            let place = band_of(op, &terms).map(|new| {
                let place = bands.iter().position(|it| it.terms == new.terms);
                let place = place.unwrap_or_else(|| (bands.len(), bands.push(new.clone())).0);
                let band = &mut bands[place];
                (band.least, band.most) = (band.least.max(new.least), band.most.min(new.most));
                place
            });
            if op == Comparison::Eq { keys.push(terms) } else { rest.push((conjunct, place)) }
        }
        // An open band passes over only half of the rows, which is worth less than hashing.
        let unanswered = || rest.iter().filter_map(|&(_, place)| place);
        let chosen = unanswered().find(|&place| bands[place].is_closed());
        let chosen = chosen.or(unanswered().next().filter(|_| keys.is_empty()));
        let residual = rest.into_iter().filter(|(_, place)| chosen.is_none() || *place != chosen);
        let residual = all_of(residual.map(|(conjunct, _)| conjunct).collect());
        Self { keys, band: chosen.map(|place| bands[place].clone()), bands, residual }
    }
}

/// The conjunct as `left op right`, if it compares a value of each input and they have one type.
fn comparison(conjunct: &Expr, fields: &[Field], width: usize) -> Option<(Comparison, Terms)> {
    let Expr::Compare(op, x, y) = conjunct else { return None };
    let side = |expr: &Expr| {
        let columns = expr.columns();
        let (first, last) = (*columns.first()? >= width, *columns.last()? >= width);
        (first == last).then_some(usize::from(first))
    };
    let (op, left, right) = match (side(x)?, side(y)?) {
        (0, 1) => (*op, x, y),
        (1, 0) => (op.mirrored(), y, x),
        _ => return None,
    };
    let data_type = type_of(left, fields).filter(|&it| Some(it) == type_of(right, fields))?;
    let exprs = [(**left).clone(), right.substitute(&|column| Expr::Column(column - width))];
    Some((op, Terms { exprs, data_type }))
}

fn band_of(op: Comparison, Terms { exprs, data_type }: &Terms) -> Option<Band> {
    let [(left, left_offset), (right, right_offset)] =
        exprs.each_ref().map(|expr| match data_type {
            DataType::BigInt | DataType::Timestamp => without_offset(expr),
            _ => (expr, 0),
        });
    let distance = left_offset - right_offset;
    let (least, most) = match op {
        _ if *data_type == DataType::Text => return None,
        Comparison::NotEq => return None,
        Comparison::Eq => (distance, distance),
        Comparison::Lt => (distance + 1, FAR),
        Comparison::LtEq => (distance, FAR),
        Comparison::Gt => (-FAR, distance - 1),
        Comparison::GtEq => (-FAR, distance),
    };
    let terms = Terms { exprs: [left.clone(), right.clone()], data_type: *data_type };
    Some(Band { terms, least, most })
}

/// An integer or a time as another plus a constant.
fn without_offset(expr: &Expr) -> (&Expr, i128) {
    let (inner, offset) = match expr {
        Expr::Shift(time, nanos) => (time, i128::from(*nanos)),
        Expr::Arithmetic(op, x, y) => match (op, &**y) {
            (Arithmetic::Add, Expr::Literal(Value::BigInt(n))) => (x, i128::from(*n)),
            (Arithmetic::Subtract, Expr::Literal(Value::BigInt(n))) => (x, -i128::from(*n)),
            _ => return (expr, 0),
        },
        _ => return (expr, 0),
    };
    let (base, more) = without_offset(inner);
    (base, offset + more)
}

/// `None` for NULL.
fn type_of(expr: &Expr, fields: &[Field]) -> Option<DataType> {
    Some(match expr {
        Expr::Column(column) => fields[*column].data_type,
        Expr::Literal(value) => value.data_type()?,
        Expr::Arithmetic(_, x, y) => match (type_of(x, fields)?, type_of(y, fields)?) {
            (DataType::BigInt, DataType::BigInt) => DataType::BigInt,
            _ => DataType::Double,
        },
        Expr::Negate(x) => type_of(x, fields)?,
        Expr::Case { data_type, .. } | Expr::Coalesce(_, data_type) => *data_type,
        Expr::Shift(..) => DataType::Timestamp,
        Expr::Call(function, _) => function.result(),
        Expr::And(_) | Expr::Or(_) | Expr::Not(_) | Expr::IsNull(_) => DataType::Boolean,
        Expr::Compare(..) | Expr::In(..) | Expr::Like(..) => DataType::Boolean,
    })
}
