//! Random rows and well-typed expressions, over few values and awkward ones.

use proptest::{collection::vec, prelude::*, sample::select, strategy::Union};
use streamgrid_model::{
    Arithmetic, Comparison,
    DataType::{self, *},
    Expr, Field, Table, TableOptions, Timestamp, Value,
};
use uuid::Uuid;

const COLUMNS: [(&str, DataType); 10] = [
    ("n", BigInt),
    ("offset", BigInt),
    ("Load", Double),
    ("load", Double),
    ("from", Text),
    (r#"it's "odd" \ -- é;"#, Text),
    ("null", Boolean),
    ("9 up", Boolean),
    ("timestamp", Timestamp),
    ("interval", Timestamp),
];
const TIME: usize = 8;

pub(crate) fn table() -> Table {
    Table {
        id: Uuid::nil(),
        name: "t".into(),
        columns: COLUMNS.map(|(name, data_type)| Field::new(name, data_type)).into(),
        key: Vec::new(),
        time: TIME,
        options: TableOptions::default(),
    }
}

fn text() -> impl Strategy<Value = String> {
    let pieces = select(&["a", "a", "b", "é", "'", "\"", "\\", "%", "_", "\n", "NaN"][..]);
    vec(pieces, 0..4).prop_map(|pieces| pieces.concat())
}

pub(crate) fn pattern() -> impl Strategy<Value = String> {
    let pieces = select(&["a", "a", "b", "é", "'", "%", "%", "%", "_", r"\%", r"\\", r"\a"][..]);
    vec(pieces, 0..5).prop_map(|pieces| pieces.concat())
}

fn present(data_type: DataType) -> BoxedStrategy<Value<'static>> {
    const EDGE: i64 = 1 << 53;
    const INFINITY: f64 = f64::INFINITY;
    match data_type {
        BigInt => select(&[0, 1, 1, -1, 2, 3, -7, 10, EDGE, EDGE + 1, i64::MAX, i64::MIN][..])
            .prop_map_into()
            .boxed(),
        Double => {
            let plain = [0.0, -0.0, 1.0, -1.0, 2.5, 0.1, 5e-324, 1e300];
            let edges = [EDGE as f64, i64::MAX as f64, i64::MIN as f64];
            let special = [INFINITY, -INFINITY, f64::NAN, -f64::NAN];
            select([&plain[..], &edges, &special].concat()).prop_map_into().boxed()
        }
        Text => text().prop_map_into().boxed(),
        Boolean => any::<bool>().prop_map_into().boxed(),
        Timestamp => select(&[0, 1, -1, 1_700_000_000_000_000_000, i64::MAX, i64::MIN][..])
            .prop_map(|nanos| Timestamp::from_nanos(nanos).into())
            .boxed(),
    }
}

fn value(data_type: DataType) -> BoxedStrategy<Value<'static>> {
    prop_oneof![9 => present(data_type), 1 => Just(Value::Null)].boxed()
}

pub(crate) fn rows() -> impl Strategy<Value = Vec<Vec<Value<'static>>>> {
    let mut row: Vec<_> = table().types().map(value).collect();
    row[TIME] = present(Timestamp);
    vec(row, 0..10)
}

fn column(data_type: DataType) -> BoxedStrategy<Expr> {
    let columns: Vec<_> = (0..COLUMNS.len()).filter(|&c| COLUMNS[c].1 == data_type).collect();
    select(columns).prop_map(Expr::Column).boxed()
}

fn leaf(data_type: DataType) -> BoxedStrategy<Expr> {
    prop_oneof![column(data_type), value(data_type).prop_map(Expr::Literal)].boxed()
}

fn number() -> BoxedStrategy<Expr> {
    use Arithmetic::*;
    let leaves = prop_oneof![leaf(BigInt), leaf(Double)];
    let operators = |x: BoxedStrategy<Expr>| {
        let op = select(&[Add, Subtract, Multiply, Divide, Remainder][..]);
        prop_oneof![
            4 => (op, x.clone(), x.clone())
                .prop_map(|(op, x, y)| Expr::Arithmetic(op, x.into(), y.into())),
            1 => x.prop_map(|x| Expr::Negate(x.into())),
        ]
    };
    leaves.prop_recursive(3, 4, 2, operators).boxed()
}

/// Predicates on `x`, which is comparable with `values`.
fn predicate(x: BoxedStrategy<Expr>, values: BoxedStrategy<Value<'static>>) -> BoxedStrategy<Expr> {
    use Comparison::*;
    let op = select(&[Eq, NotEq, Lt, LtEq, Gt, GtEq][..]);
    prop_oneof![
        4 => (op, x.clone(), x.clone()).prop_map(|(op, x, y)| Expr::Compare(op, x.into(), y.into())),
        2 => (x.clone(), vec(values, 1..4)).prop_map(|(x, values)| Expr::In(x.into(), values)),
        1 => x.prop_map(|x| Expr::IsNull(x.into())),
    ]
    .boxed()
}

pub(crate) fn condition() -> impl Strategy<Value = Expr> {
    let numbers = prop_oneof![value(BigInt), value(Double)].boxed();
    let leaves = Union::new([
        leaf(Boolean),
        predicate(number(), numbers.clone()),
        predicate(prop_oneof![leaf(BigInt), leaf(Double)].boxed(), numbers),
        predicate(leaf(Text), value(Text)),
        predicate(leaf(Timestamp), value(Timestamp)),
        (leaf(Text), pattern()).prop_map(|(x, pattern)| Expr::Like(x.into(), pattern)).boxed(),
    ]);
    leaves.prop_recursive(4, 12, 3, |x| {
        prop_oneof![
            vec(x.clone(), 0..4).prop_map(Expr::And),
            vec(x.clone(), 0..4).prop_map(Expr::Or),
            x.clone().prop_map(|x| Expr::Not(x.into())),
            predicate(x, value(Boolean)),
        ]
    })
}

pub(crate) fn expression() -> impl Strategy<Value = Expr> {
    prop_oneof![condition(), number(), leaf(Text)]
}
