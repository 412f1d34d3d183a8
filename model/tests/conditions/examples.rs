//! Cases that are easy to get wrong, the size limit, and bad messages.

use streamgrid_model::{
    BatchBuilder, Channels, Comparison, Condition, DataType, Expr, Field, Inexact, Table,
    Timestamp, Value, satisfiable, sql,
};
use streamgrid_proto::peer;

use crate::table;

fn parse(text: &str) -> Expr {
    sql::filter(text, &table()).expect("valid SQL")
}

fn exact(text: &str) -> Condition {
    Condition::exact(&parse(text), &table()).expect("an exact condition")
}

fn joined(count: usize, by: &str, each: impl Fn(usize) -> String) -> String {
    (0..count).map(each).collect::<Vec<_>>().join(by)
}

#[test]
fn what_is_the_same_condition() {
    for (a, b) in [
        ("5 <= n", "n > 4"),
        ("n > 5.5", "n >= 6"),
        ("n > 9223372036854775807", "FALSE"),
        ("x = 9007199254740993", "FALSE"),
        ("x < 9007199254740993", "x <= 9007199254740992"),
        ("x = -0.0", "x = 0"),
        ("n < 5 OR n >= 5", "TRUE"),
        ("m < 5 OR m >= 5", "m IS NOT NULL"),
        ("site IS NULL OR ts IS NULL", "FALSE"),
        ("m NOT IN (1, NULL)", "FALSE"),
        ("m IN (1, NULL)", "m = 1"),
        ("NOT (m = NULL)", "FALSE"),
        ("NOT up", "up < TRUE"),
        ("s LIKE 'ab%'", "s >= 'ab' AND s < 'ac'"),
        (r"s LIKE 'a\%'", "s = 'a%'"),
        ("s LIKE '%'", "s IS NOT NULL"),
    ] {
        assert_eq!(exact(a), exact(b), "{a}");
    }
}

#[test]
fn a_residual_is_possibly_true_either_way() {
    for residual in ["n + 1 > m", "n = m", "s LIKE 'a_'", "s LIKE 'a%b'"] {
        for text in
            [format!("site = 'a' AND {residual}"), format!("NOT (site <> 'a' OR {residual})")]
        {
            let expr = parse(&text);
            assert_eq!(Condition::exact(&expr, &table()), Err(Inexact::Residual(parse(residual))));
            assert_eq!(Condition::covering(&expr, &table()), exact("site = 'a'"));
        }
    }
}

#[test]
fn conditions_are_written_as_people_write_them() {
    let table = table();
    for text in [
        "TRUE",
        "FALSE",
        "site = 'a' AND n >= 1024",
        "site IN ('a', 'b')",
        "site <> 'a'",
        "n NOT IN (1, 5)",
        r"site LIKE 'a\_%'",
        "site NOT LIKE 'a%'",
        "s > 'a' AND s <= 'c'",
        "x > 0.5 AND x <= 2.5",
        "m = 1 OR m IS NULL",
        "m IS NOT NULL",
        "site = 'a' OR x < 0.5",
    ] {
        assert_eq!(exact(text).to_expr(&table).sql(&table).to_string(), text);
    }
}

#[test]
fn a_leg_is_written_without_what_goes_without_saying() {
    let table = table();
    for (filter, within, except, expected) in [
        ("TRUE", "TRUE", "FALSE", "TRUE"),
        ("TRUE", "site = 'a'", "site = 'b'", "site = 'a'"),
        ("site = 'a' AND x > 1.5", "site IN ('a', 'b')", "FALSE", "site = 'a' AND x > 1.5"),
        (
            "site = 'a' AND x > 1.5",
            "site = 'a' AND n = 1",
            "FALSE",
            "x > 1.5 AND site = 'a' AND n = 1",
        ),
        ("TRUE", "n = 1", "site = 'a'", "n = 1 AND NOT (site = 'a')"),
    ] {
        let leg = Channels { within: exact(within), except: vec![exact(except)] };
        assert_eq!(leg.to_expr(&parse(filter), &table), parse(expected));
    }
}

#[test]
fn a_view_pins_columns_and_blames_one() {
    let table = table();
    let view = exact("site = 'a' AND (n = 1 AND m = 1 OR n = 5 AND m = 5) AND s IS NULL");
    let pinned = [0, 1, 2, 4].map(|column| view.pinned(column, &table));
    assert_eq!(pinned, [Some("a".into()), None, Some(Value::Null), None]);

    let view = exact("site = 'a' AND n = 1 OR site = 'b' AND n = 5 AND m = 5");
    let mut batch = BatchBuilder::new(table.types());
    for (site, n, m) in [("c", 1, 0), ("b", 5, 0), ("a", 1, 0)] {
        let (null, ts) = (Value::Null, Timestamp::default().into());
        batch
            .push([site.into(), n.into(), null.clone(), m.into(), null.clone(), null, ts])
            .unwrap();
    }
    let batch = batch.finish();
    assert_eq!([0, 1, 2].map(|row| view.culprit(&batch, row)), [Some(0), Some(3), None]);
}

#[test]
fn long_lists_are_one_box() {
    let listed = exact(&format!("n IN ({})", joined(10_000, ", ", |i| (2 * i).to_string())));
    assert_eq!(peer::Condition::from(&listed).boxes.len(), 1);
    assert_eq!(exact(&joined(10_000, " OR ", |i| format!("n = {}", 2 * i))), listed);
    let others = exact(&joined(10_000, " AND ", |i| format!("n <> {}", 2 * i)));
    assert!(!others.overlaps(&listed) && !satisfiable(&[], &[&others, &listed]));
}

#[test]
fn past_the_limit_a_view_is_refused_and_a_query_widened() {
    let pairs = |count| joined(count, " OR ", |i| format!("n = {i} AND m = {i}"));
    let largest = exact(&pairs(Condition::MAX_BOXES));
    assert_eq!(Condition::exact(&largest.to_expr(&table()), &table()).as_ref(), Ok(&largest));
    assert_eq!(largest.and(&exact("up OR x > 0")), None);

    let expr = parse(&format!("site = 'a' AND ({})", pairs(Condition::MAX_BOXES + 1)));
    assert_eq!(Condition::exact(&expr, &table()), Err(Inexact::TooLarge));
    let hull = exact("site = 'a' AND n BETWEEN 0 AND 256 AND m BETWEEN 0 AND 256");
    assert_eq!(Condition::covering(&expr, &table()), hull);

    let values = (0..=Condition::MAX_CUTS as i64 / 2).map(|i| (2 * i).into());
    let expr = Expr::And(vec![parse("up"), Expr::In(Expr::Column(1).into(), values.collect())]);
    assert_eq!(Condition::exact(&expr, &table()), Err(Inexact::TooLarge));
    assert_eq!(Condition::covering(&expr, &table()), exact("up"));
}

#[test]
fn an_exponential_normal_form_is_never_built() {
    let mut table = table();
    let first = table.columns.len();
    table.columns.extend((0..200).map(|i| Field::new(format!("c{i}"), DataType::Boolean)));
    let pairs = |join: fn(Vec<Expr>) -> Expr| {
        (0..100).map(move |i| join([0, 1].map(|j| Expr::Column(first + 2 * i + j)).into()))
    };
    let expr = Expr::And(pairs(Expr::Or).chain([parse("n = 1")]).collect());
    assert_eq!(Condition::exact(&expr, &table), Err(Inexact::TooLarge));
    assert_eq!(Condition::covering(&expr, &table).keys(&table), exact("n = 1"));

    let obstacles: Vec<_> = pairs(Expr::And).map(|e| Condition::covering(&e, &table)).collect();
    assert!(satisfiable(&[], &Vec::from_iter(&obstacles)));
}

#[test]
fn a_union_that_is_too_much_work_to_merge_is_too_large() {
    let columns = (0..999).map(|n| Field::new(format!("c{n}"), DataType::BigInt));
    let table = Table { columns: columns.collect(), key: Vec::new(), time: 0, ..table() };
    let pair = |n: usize| format!("c{} = {n} AND c{} = {n}", n % 999, (n * 7 + 1) % 999);
    let expr = sql::filter(&joined(12_000, " OR ", pair), &table).unwrap();
    assert_eq!(Condition::exact(&expr, &table), Err(Inexact::TooLarge));
}

#[test]
fn the_search_copes_with_a_thousand_views() {
    let cell =
        |i| exact(&format!("site = 's{}' AND n = {} AND m = {}", i % 20, i / 20 % 10, i / 200));
    let cells: Vec<_> = (0..1_000).map(cell).collect();
    let sites = joined(20, ", ", |i| format!("'s{i}'"));
    let grid = exact(&format!("site IN ({sites}) AND n BETWEEN 0 AND 9 AND m BETWEEN 0 AND 4"));
    let mut cells = Vec::from_iter(&cells);
    assert!(satisfiable(&[&Condition::always()], &cells));
    assert!(!satisfiable(&[&grid], &cells));
    cells.remove(567);
    assert!(satisfiable(&[&grid], &cells));
}

#[test]
fn a_plan_of_many_overlapping_legs_is_seen_to_cover() {
    // Each leg excepts all earlier ones that it crosses.
    let rows: Vec<_> = (0..30).map(|i| exact(&format!("site = 's{i}'"))).collect();
    let columns: Vec<_> = (0..30).map(|i| exact(&format!("n = {i}"))).collect();
    let leg = |within: &Condition, except: &[Condition]| Channels {
        within: within.clone(),
        except: except.to_vec(),
    };
    let mut legs = vec![leg(&Condition::always(), &[&rows[..], &columns].concat())];
    for i in 0..30 {
        legs.extend([leg(&rows[i], &columns[..i]), leg(&columns[i], &rows[..=i])]);
    }
    let mut legs = Vec::from_iter(&legs);
    assert!(Channels::cover(&legs, &[]));
    legs.remove(40);
    assert!(!Channels::cover(&legs, &[]));
}

#[test]
fn the_deepest_expression_fits_the_stack() {
    let at_least = |n: usize| {
        let constant = Expr::Literal((n as i64).into());
        Expr::Compare(Comparison::GtEq, Expr::Column(1).into(), constant.into())
    };
    let expr = (0..sql::MAX_DEPTH).fold(parse("FALSE"), |inner, level| {
        Expr::Or(vec![at_least(level), Expr::And(vec![inner, parse("TRUE")])])
    });
    assert_eq!(Condition::exact(&expr, &table()), Ok(exact("n >= 0")));
}

#[test]
fn malformed_conditions_are_refused() {
    let constraint = |column, null, ordinals: &[i64], texts: &[&str]| peer::Constraint {
        column,
        null,
        ordinals: ordinals.into(),
        texts: texts.iter().map(ToString::to_string).collect(),
    };
    let good = || constraint(1, false, &[1], &[]);
    let decode = |constraints, copies| {
        let boxes = vec![peer::Conjunction { constraints }; copies];
        Condition::decode(&peer::Condition { boxes }, &table())
    };
    assert_eq!(decode(vec![good()], 1), Ok(exact("n >= 1")));
    assert!(decode(vec![good()], Condition::MAX_BOXES + 1).is_err());
    let long = Vec::from_iter(0..=Condition::MAX_CUTS as i64);
    for (fault, constraints) in [
        ("no such column", vec![constraint(7, false, &[1], &[])]),
        ("ordinals for text", vec![constraint(0, false, &[1], &["a"])]),
        ("text for a number", vec![constraint(1, false, &[], &["a"])]),
        ("a NULL key", vec![constraint(1, true, &[1], &[])]),
        ("cuts out of order", vec![constraint(1, false, &[2, 1], &[])]),
        ("a repeated cut", vec![constraint(0, false, &[], &["a", "a"])]),
        ("no such double", vec![constraint(4, false, &[i64::MAX], &[])]),
        ("no such boolean", vec![constraint(5, false, &[2], &[])]),
        ("empty", vec![constraint(1, false, &[], &[])]),
        ("full", vec![constraint(5, true, &[0], &[])]),
        ("a repeated column", vec![good(), good()]),
        ("columns out of order", vec![good(), constraint(0, false, &[], &["a"])]),
        ("too many cuts", vec![constraint(1, false, &long, &[])]),
    ] {
        assert!(decode(constraints, 1).is_err(), "{fault}");
    }

    let measured = Channels { within: Condition::always(), except: vec![exact("x > 0")] };
    assert!(Channels::decode(&(&measured).into(), &table()).is_err());
    assert!(Channels::decode(&peer::Channels::default(), &table()).is_err());
}
