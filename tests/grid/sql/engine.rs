//! Runs the cases in this process, where batches and the turns of producers can be chosen.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use streamgrid_engine::{
    Begin, Filter, Graph, Late, Mode, Program, QueryError, Scheduler, Source, Techniques,
};
use streamgrid_model::{BatchBuilder, Value, sql};

use super::{
    answer::{self, Outcome},
    suite::{Case, Suite},
};

/// The most rows in a batch. Each also seeds the turns, and has the next of the schedulers.
const BATCHES: [usize; 5] = [1, 2, 3, 16, 5000];
const WITHOUT_EDDIES: [usize; 2] = [2, 16];

/// How a subscription's program is run.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Whole,
    /// As the branch of a trunk that has its state, if it can be.
    State,
    /// As the branch of a trunk that reduces its rows to partials, if it can be.
    Panes,
}

const WAYS: [Way; 5] = [Way::Whole, Way::State, Way::Panes, Way::Panes, Way::State];

const WEEK: i64 = 7 * 24 * 3600 * 1_000_000_000;

pub(super) fn check(suite: &Suite) {
    suite.check(|case| {
        let mut first = None;
        // Which size meets which scheduler differs from case to case.
        let schedulers = Scheduler::ALL.into_iter().cycle().skip(case.sql.len() % 4);
        BATCHES.into_iter().zip(schedulers).zip(WAYS).try_for_each(|((rows, scheduler), way)| {
            let eddies = !WITHOUT_EDDIES.contains(&rows);
            let techniques = Techniques { scheduler, eddies, ..Techniques::default() };
            let how = format!("by {rows}, {scheduler}, eddies {eddies}, {way:?}");
            let once =
                || Ok(lines(run(suite, &case.sql, Mode::Once, rows, techniques, Way::Whole)?));
            answer::check_once(case, once).map_err(|it| format!("once, {how}: {it}"))?;
            if is_continuous(case) {
                let results = run(suite, &case.sql, Mode::Continuous, rows, techniques, way);
                check_continuous(suite, case, &results).map_err(|it| format!("{how}: {it}"))?;
                // An error comes with the graph, which differs.
                let results = results.ok();
                if *first.get_or_insert_with(|| results.clone()) != results {
                    return Err(format!("{how}, the results or their order are not as by 1"));
                }
            }
            Ok(())
        })
    });
}

pub(super) fn is_continuous(case: &Case) -> bool {
    ["rows", "changes", "error"].into_iter().any(|kind| case.section(kind).is_some())
}

/// What a subscription gives, in its order.
pub(super) fn subscribe(suite: &Suite, sql: &str) -> Outcome {
    run(suite, sql, Mode::Continuous, 100, Techniques::default(), Way::Whole).map(lines)
}

fn lines(results: Vec<(i64, String)>) -> Vec<String> {
    results.into_iter().map(|(_, row)| row).collect()
}

fn check_continuous(
    suite: &Suite,
    case: &Case,
    results: &Outcome<(i64, String)>,
) -> Result<(), String> {
    if let Some(message) = case.section("error") {
        return answer::fails(results.clone(), message);
    }
    let results = results.clone()?;
    if !results.is_sorted_by_key(|&(instant, _)| instant) {
        return Err("the results are not in the order of their instants".into());
    }
    match case.section("rows") {
        Some(rows) => answer::same_rows(&lines(results), rows.lines()),
        None => answer::same_snapshots(&results, case.section("changes").unwrap(), &suite.instants),
    }
}

/// The rest of one producer's rows for one source.
struct Leg<'a> {
    source: usize,
    producer: &'a str,
    rows: &'a [Vec<Value<'static>>],
    watermark: i64,
}

/// Each result with its instant. A subscription's input does not end: event time just moves on.
fn run(
    suite: &Suite,
    sql: &str,
    mode: Mode,
    batch_rows: usize,
    techniques: Techniques,
    way: Way,
) -> Outcome<(i64, String)> {
    let query = sql::query(sql, &suite.schema).map_err(|error| error.to_string())?;
    let program = Program::with(&query, mode, techniques).map_err(|error| error.to_string())?;
    let (program, branch) = cut(program, way);
    let sources = program.sources();
    let mut legs = Vec::new();
    for (source, Source { table, .. }) in sources.iter().enumerate() {
        let input = suite.inputs.iter().find(|input| input.table == *table).unwrap();
        let producers = input.producers.iter().map(|it| (&*it.name, &*it.rows));
        legs.extend(producers.map(|(producer, rows)| Leg {
            source,
            producer,
            rows,
            watermark: i64::MIN,
        }));
    }

    let (mut graph, mut results) = (Graph::new(&program, 1 << 30), Vec::new());
    let mut branch = branch.map(|it| Graph::new(&it, 1 << 30));
    let (mut random, mut greatest) = (StdRng::seed_from_u64(batch_rows as u64), i64::MIN);
    let failed = |error| format!("{error}\n{}", program.explain());
    while !legs.is_empty() {
        let lookup = legs.iter().find(|leg| sources[leg.source].begin == Begin::Lookup);
        let index = lookup.unwrap_or(&legs[random.random_range(0..legs.len())]).source;
        let Source { table, filter, columns, .. } = &sources[index];
        let (mut batch, mut producers) = (BatchBuilder::new(table.types()), Vec::new());
        while batch.len() < batch_rows {
            let mut own = Vec::from_iter(legs.iter_mut().filter(|leg| leg.source == index));
            let Some(last) = own.len().checked_sub(1) else { break };
            let leg = &mut own[random.random_range(0..=last)];
            let row = leg.rows.split_off_first().unwrap();
            let Value::Timestamp(time) = row[table.time] else { panic!("{row:?} has no time") };
            leg.watermark =
                leg.watermark.max(time.saturating_sub(table.options.lateness).as_nanos());
            greatest = greatest.max(time.as_nanos());
            batch.push(row).unwrap();
            producers.push(leg.producer);
            legs.retain(|leg| !leg.rows.is_empty());
        }
        let (batch, mut selection) = (batch.finish(), Vec::from_iter(0..producers.len() as u32));
        let filter = match techniques.eddies {
            true => Filter::adaptive(filter, &table.columns),
            false => Filter::new(filter),
        };
        filter.admit(&batch, &mut selection);
        let runs = selection.chunk_by(|&a, &b| producers[a as usize] == producers[b as usize]);
        let runs = Vec::from_iter(runs.map(|run| (producers[run[0] as usize], run.len())));
        graph.push(index, &batch.project(columns).take(&selection), &runs).map_err(failed)?;

        let watermark = legs.iter().map(|leg| leg.watermark).min();
        advance(&mut graph, branch.as_mut(), watermark.unwrap_or(greatest + WEEK))
            .map_err(failed)?;
    }
    if mode == Mode::Once {
        graph.finish().map_err(failed)?;
    }
    let mut late = vec![graph.take_late()];
    let mut graph = branch.unwrap_or(graph);
    while let Some(output) = graph.take() {
        let row = |row| answer::line(output.batch.row(row).map(|cell| cell.to_string()));
        results.extend(output.instants.iter().copied().zip((0..output.batch.len()).map(row)));
    }
    late.push(graph.take_late());
    late.retain(|late| *late != Late::default());
    if late.is_empty() { Ok(results) } else { Err(format!("rows were late: {late:?}")) }
}

/// The program that takes the rows, and the one that takes its harvests.
fn cut(program: Program, way: Way) -> (Program, Option<Program>) {
    match (way, program.split(), program.summary().and_then(|it| program.panes(it))) {
        (Way::Panes, _, Some(trunk)) => (trunk, Some(program)),
        (Way::State | Way::Panes, Some([trunk, branch]), _) => (trunk, Some(branch)),
        _ => (program, None),
    }
}

fn advance(graph: &mut Graph, mut branch: Option<&mut Graph>, to: i64) -> Result<(), QueryError> {
    loop {
        let is_short = graph.advance(to)?;
        if let Some(branch) = &mut branch {
            branch.graft(&graph.harvest(false)?)?;
            while branch.advance(graph.frontier())? {}
        }
        if !is_short {
            return Ok(());
        }
    }
}
