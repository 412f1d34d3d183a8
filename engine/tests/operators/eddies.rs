//! That eddies find good orders, and find them again when the stream changes.

use std::ops::Range;

use streamgrid_engine::{Filter, Graph, Mode, Program, QueryError, Techniques};
use streamgrid_model::{Batch, BatchBuilder, Timestamp, Value, sql};

use crate::programs::schema;

/// Rows of `cpu`, each with its number as its time.
fn cpu(numbers: Range<i64>, row: impl Fn(i64) -> (String, f64, i64)) -> Batch {
    let mut batch = BatchBuilder::new(schema().named("cpu").expect("it is there").types());
    for number in numbers {
        let ((host, load, n), time) = (row(number), Timestamp::from_nanos(number));
        batch.push([host.into(), load.into(), n.into(), Value::from(time)]).expect("they fit");
    }
    batch.finish()
}

fn adaptive(condition: &str) -> Filter {
    let table = schema().named("cpu").expect("it is there").clone();
    Filter::adaptive(&sql::filter(condition, &table).expect("it is valid"), &table.columns)
}

/// Shows a filter the same batch many times. Returns its order, and how often that has changed.
fn train(filter: &Filter, batch: &Batch) -> (Vec<String>, u32) {
    for _ in 0..150 {
        filter.admit(batch, &mut Vec::from_iter(0..batch.len() as u32));
    }
    let report = filter.finding("it").expect("it has a choice").text;
    let (changes, order) = report.split_once("; now ").expect("a report has two parts");
    let conjunct = |it: &str| it.split(" (passes").next().unwrap_or_default().to_owned();
    let changes = changes.trim_start_matches("it: order changes: ").parse().expect("a count");
    (order.split(" → ").map(conjunct).collect(), changes)
}

#[test]
fn a_filter_follows_a_swap_of_selectivities_and_is_otherwise_still() {
    let filter = adaptive("load > 0 AND n > 0");
    let rare = |it: i64| i64::from(it % 50 == 0);
    let before = cpu(0..1000, |it| ("h".into(), 1.0, rare(it)));
    let after = cpu(0..1000, |it| ("h".into(), rare(it) as f64, 1));
    assert_eq!(train(&filter, &before), (vec!["n > 0".into(), "load > 0".into()], 1));
    assert_eq!(train(&filter, &after), (vec!["load > 0".into(), "n > 0".into()], 2));
    assert_eq!(train(&filter, &after).1, 2);
}

#[test]
fn the_cost_of_a_conjunct_on_text_is_that_of_the_texts_that_differ() {
    let condition = "regexp_matches(host, '7$') AND sqrt(abs(load)) > 0";
    for (hosts, first) in [(10, "regexp"), (1000, "sqrt")] {
        let batch = cpu(0..1000, |it| (format!("h{}", it % hosts), (it % 3) as f64, 0));
        let (order, _) = train(&adaptive(condition), &batch);
        assert!(order[0].starts_with(first), "{order:?} for {hosts} hosts");
    }
}

#[test]
fn a_conjunct_that_repeats_another_goes_last() {
    let batch = cpu(0..1000, |it| ("h".into(), (it % 2) as f64, it % 10));
    let (order, _) = train(&adaptive("n < 3 AND n < 4 AND load > 0"), &batch);
    assert_eq!(order, ["n < 3", "load > 0", "n < 4"]);
}

#[test]
fn nothing_crosses_a_conjunct_that_can_fail() {
    let filter = adaptive("load >= 0 AND n <> 0 AND 10 / n > 0 AND load < 5 AND n = 1");
    let batch = cpu(0..1000, |it| ("h".into(), 1.0, it % 4));
    assert_eq!(
        train(&filter, &batch).0,
        ["n <> 0", "load >= 0", "10 / n > 0", "n = 1", "load < 5"]
    );
    assert_eq!(adaptive("n <> 0 AND 10 / n > 0 AND load < 5").finding("it"), None);
}

/// Runs a join of three parts of `cpu`. Part 0 is rare at first and part 1 later, the others being busy.
fn join(
    (window, from): (&str, &str),
    eddies: bool,
    limit: usize,
) -> Result<(Vec<String>, Graph), QueryError> {
    let parts =
        (0..3).map(|it| format!("p{it} AS (SELECT host, ts FROM cpu {window} WHERE n = {it})"));
    let parts = Vec::from_iter(parts).join(", ");
    let text = format!("WITH {parts} SELECT p0.ts AS x, p1.ts AS y, p2.ts AS z FROM {from}");
    let query = sql::query(&text, &schema()).unwrap_or_else(|error| panic!("{error}"));
    let techniques = Techniques { eddies, ..Techniques::default() };
    let program = Program::with(&query, Mode::Continuous, techniques).expect("it can run");
    let (mut graph, mut results) = (Graph::new(&program, limit), Vec::new());
    for start in (0..16_000).step_by(1000) {
        let batch = cpu(start..start + 1000, |it| {
            let rare = i64::from(it >= 6000);
            let part = if it % 331 == 0 { rare } else { [2, 1 - rare][it as usize % 2] };
            (format!("h{}", it % 41), 0.0, part)
        });
        // The first input comes last, so that its rows are those that find partners.
        for (index, source) in program.sources().iter().enumerate().rev() {
            let mut selection = Vec::from_iter(0..batch.len() as u32);
            Filter::new(&source.filter).admit(&batch, &mut selection);
            let rows = batch.project(&source.columns).take(&selection);
            graph.push(index, &rows, &[("p", rows.len())])?;
        }
        while graph.advance(start + 1000)? {}
    }
    while graph.advance(20_000)? {}
    while let Some(output) = graph.take() {
        let line = |row| format!("{:?}", Vec::from_iter(output.batch.row(row)));
        results.extend((0..output.batch.len()).map(line));
    }
    Ok((results, graph))
}

#[test]
fn a_join_changes_its_order_in_mid_run_with_nothing_lost_or_repeated() {
    let near = |it: &str| {
        let reach = "INTERVAL '100 nanoseconds'";
        format!("{it}.host = p2.host AND {it}.ts BETWEEN p2.ts - {reach} AND p2.ts + {reach}")
    };
    let bands = format!("p2 JOIN p1 ON {} JOIN p0 ON {}", near("p1"), near("p0"));
    let keys = "p2 JOIN p1 USING (host) JOIN p0 USING (host)";
    for query @ (_, from) in [("", &*bands), ("[RANGE 200 NANOSECONDS]", keys)] {
        let (results, graph) = join(query, true, 1 << 26).unwrap();
        assert!(results.len() > 100 && results == join(query, false, 1 << 26).unwrap().0, "{from}");
        let finding =
            graph.findings().into_iter().find(|it| it.technique == "eddies").unwrap().text;
        assert!(
            finding.contains("of cpu: order changes: 2; now SteM cpu#2 (fan-out 0."),
            "{finding}"
        );
        assert!(graph.bytes() < 4096, "{} bytes are left of {from}", graph.bytes());
    }
}

#[test]
fn the_rows_in_stems_count_against_the_limit() {
    let from = "p2 JOIN p1 ON p1.ts = p2.ts JOIN p0 ON p0.host = p1.host AND p0.ts = p1.ts";
    assert!(join(("", from), true, 1 << 20).is_ok());
    let for_ever = "p2 JOIN p1 ON p1.host = upper(p2.host) JOIN p0 ON p0.host = upper(p1.host)";
    assert_eq!(
        join(("", for_ever), true, 1 << 20).err(),
        Some(QueryError::Memory { limit: 1 << 20 })
    );
}
