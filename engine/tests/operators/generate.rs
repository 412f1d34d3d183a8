//! Random rows and well-typed expressions, over few values and awkward ones.

use std::sync::{Arc, LazyLock};

use proptest::{collection::vec, prelude::*, sample::select, strategy::Union};
use streamgrid_model::{
    Arithmetic, Comparison,
    DataType::{self, *},
    Expr, Field, Schema, Table, TableOptions, Timestamp, Value, sql,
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
        DataType::Signal => unreachable!("no operator takes a signal"),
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

/// Calls, in which `$t` stands for any text, `$n` a BIGINT, `$x` a DOUBLE, `$b` a BOOLEAN and `$s` a time.
const CALLS: &str = r"
    CASE WHEN $b THEN $n WHEN $x > 0 THEN 7 / $n END; CASE $t WHEN 'a' THEN $n ELSE $x END
    if($b, $t, NULL); coalesce($n, 1 / $n); coalesce($b, $x < 1); coalesce($s, '2024-01-01')
    nullif($n, $x); greatest($n, $x); least($t, 'b', NULL); $n IS DISTINCT FROM $x; $n - -$n
    $t::BIGINT; TRY_CAST($t AS DOUBLE); $x::BIGINT; $s::TEXT; $n::BOOLEAN; TRY_CAST($t AS TIMESTAMP)
    $t || $x; concat($t, $b); concat_ws($t, $n, 'it''s'); upper($t); $t ILIKE 'A%'; length($t)
    substring($t, $n, $n); substring($t FROM $n); left($t, $n); right($t, $n); trim($t, $t)
    lpad($t, $n, $t); repeat($t, $n); replace($t, $t, $t); split_part($t, $t, $n); strpos($t, $t)
    $t !~* 'a''|\d'; regexp_extract($t, '(a)|(b)', $n); regexp_replace($t, '(a*)', $t, 'g')
    abs($n); abs($x); round($n, $n); round($x, $n); floor($x); ceil($n); sign($x); power($x, $n)
    $s + INTERVAL '1 day'; $s - INTERVAL '1 ns'; date_trunc('week', $s); date_trunc('year', $s)
    extract(week FROM $s); epoch($s); epoch_ms($s); epoch_ms($n); to_timestamp($x)
    date_diff('ns', $s, $s); date_diff('month', $s, $s); time_bucket(INTERVAL '7 s', $s, $s)
    time_bucket(INTERVAL '106751 days', $s, INTERVAL '-1 s'); strftime($s, '%y''%c')";

/// Each of [`CALLS`] over the columns of the table, with its type.
static BOUND_CALLS: LazyLock<Vec<(Field, Expr)>> = LazyLock::new(|| {
    let mut list = CALLS.trim().replace([';', '\n'], ",");
    let pairs = [("$n", [0, 1]), ("$x", [2, 3]), ("$t", [4, 5]), ("$b", [6, 7]), ("$s", [8, 9])];
    for (mark, columns) in pairs {
        for column in columns.into_iter().cycle().take(list.matches(mark).count()) {
            list = list.replacen(mark, &sql::quoted(COLUMNS[column].0), 1);
        }
    }
    let mut schema = Schema::default();
    schema.insert(Arc::new(table()));
    let select = sql::select(&format!("SELECT {list} FROM t"), &schema);
    select.unwrap_or_else(|error| panic!("{error}")).outputs
});

/// A call of this type, on columns, constants and the results of other calls.
fn call(data_type: DataType) -> BoxedStrategy<Expr> {
    let any = |data_type| {
        let calls = BOUND_CALLS.iter().filter(|(field, _)| field.data_type == data_type);
        select(Vec::from_iter(calls.map(|(_, call)| call)))
    };
    let operands = COLUMNS.map(|(_, data_type)| {
        prop_oneof![2 => leaf(data_type), 1 => any(data_type).prop_map(Expr::clone)]
    });
    (any(data_type), operands)
        .prop_map(|(call, operands)| call.substitute(&|column| operands[column].clone()))
        .boxed()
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
        Union::new(
            [BigInt, Double, Text, Boolean, Timestamp].map(|it| predicate(call(it), value(it))),
        )
        .boxed(),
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
    let calls = Union::new([BigInt, Double, Text, Boolean, Timestamp].map(call));
    prop_oneof![3 => condition(), 2 => number(), 1 => leaf(Text), 3 => calls]
}
