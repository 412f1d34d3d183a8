//! Random expressions over a few constants, and a plain evaluator to judge them by.
//!
//! A world has a row for every combination of values that its constants can tell apart, so what is
//! true of its rows is true of all rows.

use std::cmp::Ordering;

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};
use streamgrid_model::{
    Batch, BatchBuilder, Comparison, Condition, DataType, Expr, Table, Timestamp, Value,
};

type Row = Vec<Value<'static>>;

const INTEGERS: [i64; 9] = [i64::MIN, -1, 0, 1, 2, 5, (1 << 53) + 1, i64::MAX - 1, i64::MAX];
const DOUBLES: [f64; 11] = {
    let (huge, limit) = ((1_u64 << 53) as f64, i64::MAX as f64);
    [f64::NEG_INFINITY, -limit, -0.5, -0.0, 0.0, 1.0, 5.5, huge, limit, f64::INFINITY, f64::NAN]
};
/// Each with the first text past those that start with it, where there is one.
const TEXTS: [(&str, &str); 9] = [
    ("", ""),
    ("a", "b"),
    ("a\0", "a\u{1}"),
    ("ab", "ac"),
    ("b", "c"),
    ("a%_\\", "a%_]"),
    ("a\u{10FFFF}", "b"),
    ("\u{D7FF}", "\u{E000}"),
    ("\u{10FFFF}", ""),
];

pub(crate) struct World {
    pub(crate) rng: TestRng,
    pub(crate) table: Table,
    /// The columns in play, each with its constants.
    constants: Vec<(usize, Vec<Value<'static>>)>,
    pub(crate) rows: Vec<Row>,
    pub(crate) batch: Batch,
}

impl World {
    /// A world in which up to three of these columns vary.
    pub(crate) fn new(seed: u64, columns: &[usize]) -> Self {
        let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        let table = crate::table();
        let count = rng.random_range(1..=3);
        let columns = sample(columns, count, &mut rng);
        let mut rows: Vec<Row> = vec![table.types().map(least).collect()];
        let mut constants = Vec::new();
        for column in columns {
            let data_type = table.columns[column].data_type;
            let chosen: Vec<_> = (0..5 - count).map(|_| constant(data_type, &mut rng)).collect();
            let mut values = vec![least(data_type)];
            values.extend(chosen.iter().flat_map(|constant| near(constant, data_type)));
            values.extend(table.is_nullable(column).then_some(Value::Null));
            values.sort_by_key(|value| format!("{value:?}"));
            values.dedup_by_key(|value| format!("{value:?}"));
            let with = |row: &Row, value: &Value<'static>| {
                let mut row = row.clone();
                row[column] = value.clone();
                row
            };
            rows = rows.iter().flat_map(|row| values.iter().map(|v| with(row, v))).collect();
            constants.push((column, chosen));
        }
        let mut batch = BatchBuilder::new(table.types());
        rows.iter().for_each(|row| batch.push(row).expect("a row of the table"));
        Self { rng, table, constants, rows, batch: batch.finish() }
    }

    /// A random condition, its expression, and on which rows that is TRUE.
    pub(crate) fn condition(&mut self) -> (Condition, Expr, Vec<bool>) {
        let expr = self.expr(3, false);
        let condition = Condition::exact(&expr, &self.table).expect("the exact fragment");
        let truth = self.truth(&expr);
        (condition, expr, truth)
    }

    pub(crate) fn expr(&mut self, depth: usize, residuals: bool) -> Expr {
        let width = self.rng.random_range(2..=3);
        match self.rng.random_range(if depth == 0 { 5..8 } else { 0..8 }) {
            0 | 1 => Expr::And((0..width).map(|_| self.expr(depth - 1, residuals)).collect()),
            2 | 3 => Expr::Or((0..width).map(|_| self.expr(depth - 1, residuals)).collect()),
            4 => Expr::Not(self.expr(depth - 1, residuals).into()),
            5 if residuals => {
                let (left, right) = (self.predicate(), self.predicate());
                Expr::Compare(Comparison::Eq, left.into(), right.into())
            }
            _ => self.predicate(),
        }
    }

    fn predicate(&mut self) -> Expr {
        use Comparison::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let rng = &mut self.rng;
        let (column, constants) = &pick(&self.constants, rng);
        let mut constant =
            || if rng.random_ratio(1, 12) { Value::Null } else { pick(constants, rng) };
        let (column, first, second) = (Box::new(Expr::Column(*column)), constant(), constant());
        let comparison = pick(&[Eq, NotEq, Lt, LtEq, Gt, GtEq], rng);
        match (rng.random_range(0..16), first) {
            (0, _) => Expr::Literal(pick(&[true.into(), false.into(), Value::Null], rng)),
            (1, _) => Expr::IsNull(column),
            (2..5, first) => Expr::In(column, vec![first, second]),
            (5..9, Value::Boolean(_)) => *column,
            (5..9, Value::Text(text)) => {
                let escaped: String = text.chars().flat_map(|c| ['\\', c]).collect();
                Expr::Like(column, escaped + pick(&["", "%", "%%"], rng))
            }
            (9..12, first) => Expr::Compare(comparison, Expr::Literal(first).into(), column),
            (_, first) => Expr::Compare(comparison, column, Expr::Literal(first).into()),
        }
    }

    /// For each row, whether `expr` is TRUE on it.
    pub(crate) fn truth(&self, expr: &Expr) -> Vec<bool> {
        self.rows.iter().map(|row| evaluate(expr, row) == Some(true)).collect()
    }

    /// For each row, whether `filter` keeps it.
    pub(crate) fn kept(&self, filter: impl FnOnce(&Batch, &mut Vec<u32>)) -> Vec<bool> {
        let mut selection = Vec::from_iter(0..self.rows.len() as u32);
        filter(&self.batch, &mut selection);
        let mut kept = vec![false; self.rows.len()];
        selection.iter().for_each(|&row| kept[row as usize] = true);
        kept
    }

    pub(crate) fn any(&self, test: impl Fn(usize) -> bool) -> bool {
        (0..self.rows.len()).any(test)
    }
}

fn pick<T: Clone>(choices: &[T], rng: &mut TestRng) -> T {
    choices[rng.random_range(0..choices.len())].clone()
}

/// Up to `count` of `choices`, in any order.
pub(crate) fn sample<T: Clone>(choices: &[T], count: usize, rng: &mut TestRng) -> Vec<T> {
    let mut left = choices.to_vec();
    (0..count.min(left.len())).map(|_| left.swap_remove(rng.random_range(0..left.len()))).collect()
}

fn least(data_type: DataType) -> Value<'static> {
    match data_type {
        DataType::Signal => unreachable!("no condition is on a signal"),
        DataType::BigInt => i64::MIN.into(),
        DataType::Double => f64::NEG_INFINITY.into(),
        DataType::Text => "".into(),
        DataType::Boolean => false.into(),
        DataType::Timestamp => Timestamp::from_nanos(i64::MIN).into(),
    }
}

fn constant(data_type: DataType, rng: &mut TestRng) -> Value<'static> {
    match data_type {
        DataType::Signal => unreachable!("no condition is on a signal"),
        DataType::BigInt | DataType::Double if rng.random() => pick(&INTEGERS, rng).into(),
        DataType::BigInt | DataType::Double => pick(&DOUBLES, rng).into(),
        DataType::Text => pick(&TEXTS, rng).0.into(),
        DataType::Boolean => rng.random::<bool>().into(),
        DataType::Timestamp => Timestamp::from_nanos(pick(&INTEGERS, rng)).into(),
    }
}

/// The values of a column at which a test against `constant` can change its answer.
fn near(constant: &Value<'static>, data_type: DataType) -> Vec<Value<'static>> {
    let integers = |n: i64| [n, n.saturating_add(1)];
    let doubles = |x: f64| [x, -x, if x == f64::INFINITY { f64::NAN } else { x.next_up() }];
    match (constant, data_type) {
        (&Value::BigInt(n), DataType::BigInt) => integers(n).map(Value::from).into(),
        (&Value::Double(x), DataType::BigInt) => integers(x as i64).map(Value::from).into(),
        (&Value::BigInt(n), _) => doubles(n as f64).map(Value::from).into(),
        (&Value::Double(x), _) => doubles(x).map(Value::from).into(),
        (Value::Timestamp(t), _) => {
            integers(t.as_nanos()).map(|nanos| Timestamp::from_nanos(nanos).into()).into()
        }
        (Value::Text(text), _) => {
            let past = TEXTS.iter().filter(|(prefix, _)| prefix == text).map(|each| each.1.into());
            past.chain([constant.clone(), format!("{text}\0").into()]).collect()
        }
        _ => vec![true.into()],
    }
}

/// Three-valued logic, with `None` for unknown.
fn evaluate(expr: &Expr, row: &Row) -> Option<bool> {
    let value = |expr: &Expr| match expr {
        Expr::Column(column) => row[*column].clone(),
        Expr::Literal(value) => value.clone(),
        _ => evaluate(expr, row).into(),
    };
    let any = |truths: Vec<Option<bool>>| match truths.contains(&Some(true)) {
        true => Some(true),
        false => (!truths.contains(&None)).then_some(false),
    };
    let not = |truth: Option<bool>| truth.map(|truth| !truth);
    match expr {
        Expr::And(all) => not(any(all.iter().map(|each| not(evaluate(each, row))).collect())),
        Expr::Or(all) => any(all.iter().map(|each| evaluate(each, row)).collect()),
        Expr::Not(x) => not(evaluate(x, row)),
        Expr::IsNull(x) => Some(value(x) == Value::Null),
        Expr::In(x, list) => {
            any(list.iter().map(|each| compare(&value(x), each).map(Ordering::is_eq)).collect())
        }
        Expr::Like(x, pattern) => {
            let Value::Text(text) = value(x) else { return None };
            Some(like(&Vec::from_iter(text.chars()), &Vec::from_iter(pattern.chars())))
        }
        Expr::Compare(comparison, x, y) => compare(&value(x), &value(y)).map(match comparison {
            Comparison::Eq => Ordering::is_eq,
            Comparison::NotEq => Ordering::is_ne,
            Comparison::Lt => Ordering::is_lt,
            Comparison::LtEq => Ordering::is_le,
            Comparison::Gt => Ordering::is_gt,
            Comparison::GtEq => Ordering::is_ge,
        }),
        Expr::Column(_) | Expr::Literal(_) => {
            compare(&value(expr), &true.into()).map(Ordering::is_eq)
        }
        _ => unreachable!("no world computes values"),
    }
}

pub(crate) fn compare(a: &Value<'_>, b: &Value<'_>) -> Option<Ordering> {
    Some(match (a, b) {
        (Value::Null, _) | (_, Value::Null) => return None,
        (Value::BigInt(a), Value::BigInt(b)) => a.cmp(b),
        (Value::Double(a), Value::Double(b)) => {
            a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
        }
        (Value::BigInt(_), Value::Double(x)) if x.is_nan() => Ordering::Less,
        (&Value::BigInt(n), &Value::Double(x)) => {
            (i128::from(n), false).cmp(&(x.floor() as i128, x.floor() < x))
        }
        (Value::Double(_), Value::BigInt(_)) => compare(b, a)?.reverse(),
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::Boolean(a), Value::Boolean(b)) => a.cmp(b),
        (Value::Timestamp(a), Value::Timestamp(b)) => a.cmp(b),
        _ => unreachable!("{a:?} and {b:?} differ in type"),
    })
}

fn like(text: &[char], pattern: &[char]) -> bool {
    match pattern {
        [] => text.is_empty(),
        ['%', rest @ ..] => (0..=text.len()).any(|skip| like(&text[skip..], rest)),
        ['_', rest @ ..] => !text.is_empty() && like(&text[1..], rest),
        ['\\', c, rest @ ..] | [c, rest @ ..] => text.first() == Some(c) && like(&text[1..], rest),
    }
}
