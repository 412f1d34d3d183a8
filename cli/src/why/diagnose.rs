//! From facts to findings, in the order in which a row travels. Nothing here does I/O or reads a clock.

mod consumers;
mod hops;
mod producers;
mod rows;
#[cfg(test)]
mod tests;
mod values;
mod window;

use streamgrid_model::{Expr, Timestamp};
use streamgrid_proto::v1::{Counters, ProducerHealth, Publisher};

use super::facts::{Facts, Query, Scan};
use crate::sample::{SECOND, Sample};
pub(super) use hops::BACKLOG;

/// For how long a rejection, a refusal or a late row counts as what is going on now.
const RECENT: i64 = 300 * SECOND;

/// How far a producer's time may be from its node's clock. Agents gather rows for some seconds before
/// they send them.
const DRIFT: i64 = 30 * SECOND;

/// How many names or values a finding lists.
const LISTED: usize = 5;

/// The worst is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Ok,
    /// Worth knowing, though rows get through.
    Note,
    /// It explains why no rows arrive, but all works as it should.
    Idle,
    Wrong,
}

/// What one step of the walk has found.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Finding {
    pub(super) level: Level,
    /// For scripts. Absent if all is well.
    pub(super) code: Option<&'static str>,
    pub(super) message: String,
    pub(super) advice: Option<String>,
}

/// The findings, each with the name of its step.
pub(super) type Walk = Vec<(&'static str, Finding)>;

impl Finding {
    fn ok(message: String) -> Self {
        Self { level: Level::Ok, code: None, message, advice: None }
    }

    fn new(level: Level, code: &'static str, message: String) -> Self {
        Self { level, code: Some(code), message, advice: None }
    }

    fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }
}

/// A scan, with what the grid has for it.
struct Case<'a> {
    query: &'a Query,
    scan: &'a Scan,
    /// Those whose views overlap the filter.
    matching: Vec<&'a Publisher>,
    /// The same, less those whose nodes have not answered.
    heard: Vec<Producer<'a>>,
}

/// A producer whose node has answered.
struct Producer<'a> {
    name: &'a str,
    node: &'a str,
    /// The time on that node.
    clock: i64,
    counters: Counters,
    health: &'a ProducerHealth,
}

impl<'a> Case<'a> {
    fn new(query: &'a Query, scan: &'a Scan) -> Self {
        let (condition, producers) = (scan.condition(), scan.producers(&query.sample).into_iter());
        let matching = producers.filter(|(_, view)| view.condition.overlaps(&condition));
        let matching = Vec::from_iter(matching.map(|(producer, _)| producer));
        let heard = matching.iter().filter_map(|it| Producer::new(it, &query.sample)).collect();
        Self { query, scan, matching, heard }
    }

    /// A condition as SQL, short enough for a message.
    fn sql(&self, condition: &Expr) -> String {
        abridged(&condition.sql(&self.scan.table).to_string())
    }
}

impl<'a> Producer<'a> {
    fn new(publisher: &'a Publisher, sample: &Sample) -> Option<Self> {
        let Publisher { name, node, counters, health, .. } = publisher;
        let health = health.as_ref()?.producer.as_ref()?;
        Some(Self { name, node, clock: sample.clock(node), counters: (*counters)?, health })
    }

    /// How long ago its node's clock showed this time.
    fn age(&self, time: i64) -> i64 {
        self.clock.saturating_sub(time)
    }

    /// How far its last rows were stamped ahead of their arrival.
    fn skew(&self) -> Option<i64> {
        Some(self.health.last_event_time?.saturating_sub(self.health.silent_since))
    }
}

pub(super) fn diagnose(facts: &Facts) -> Walk {
    match facts {
        Facts::Refused(why) => {
            vec![("table", Finding::new(Level::Wrong, "invalid_query", why.clone()))]
        }
        Facts::NoRegistry(why) => {
            let advice =
                "Start the registry. Running subscriptions carry on, and no query can begin.";
            vec![("table", Finding::new(Level::Wrong, "no_registry", why.clone()).advise(advice))]
        }
        Facts::Planned(query) => walk(query),
    }
}

fn walk(query: &Query) -> Walk {
    let mut walk = Walk::new();
    let mut step = |name, findings: Vec<Finding>| {
        for found in findings.into_iter().map(|finding| (name, finding)) {
            // Two scans of one table have much in common.
            if !walk.contains(&found) {
                walk.push(found);
            }
        }
    };
    let mut cases = Vec::from_iter(query.scans.iter().map(|scan| Case::new(query, scan)));
    step("table", cases.iter().map(table).collect());
    if !query.once_only.is_empty() {
        let message = format!("only `query` can run it: {}", query.once_only);
        step("table", vec![Finding::new(Level::Note, "once_only", message)]);
    }
    cases.retain(|case| case.scan.condition().is_satisfiable());
    step("producers", cases.iter().flat_map(producers::check).collect());
    cases.retain(|case| !case.matching.is_empty());
    if !cases.is_empty() {
        let subscriptions = consumers::find(query);
        step("rows", Vec::from_iter(failure(query, &subscriptions)));
        step("rows", cases.iter().flat_map(rows::check).collect());
        step("hops", cases.iter().flat_map(|case| hops::check(case, &subscriptions)).collect());
        if query.once_only.is_empty() {
            step("window", vec![window::check(query, &cases, &subscriptions)]);
            step("consumer", consumers::check(query, &cases, &subscriptions));
        }
    }
    walk
}

fn failure(query: &Query, subscriptions: &[consumers::Subscription<'_>]) -> Option<Finding> {
    let cause = query.failure.as_ref()?;
    // A subscription lets go of the windows that a one-time query has to keep.
    let is_of_memory = ["--query-memory", "--memory-budget"].iter().any(|it| cause.contains(it));
    let is_moot = is_of_memory && query.once_only.is_empty();
    let level = if subscriptions.iter().any(|it| it.is_same) { Level::Note } else { Level::Wrong };
    let message = format!("the query fails on the retained rows: {cause}");
    let advice = "Such an error ends a subscription too. Keep those rows out with WHERE or CASE.";
    (!is_moot).then(|| Finding::new(level, "query_fails", message).advise(advice))
}

fn table(case: &Case<'_>) -> Finding {
    let Scan { table, filter, stream, .. } = case.scan;
    let name = &table.name;
    match stream {
        _ if !case.scan.condition().is_satisfiable() => {
            let message = format!(
                "no row of {name} can ever pass the condition, which comes to {}",
                case.sql(filter)
            );
            Finding::new(Level::Wrong, "contradiction", message)
                .advise("Look for AND in the place of OR, bounds the wrong way round, or `= NULL` for `IS NULL`.")
        }
        Some(stream) if !stream.cause.is_empty() => {
            let message =
                format!("stream {name} is not running ({}): {}", stream.state, stream.cause);
            Finding::new(Level::Wrong, "stream_stopped", message).advise(
                "It tries again by itself. To change its query, drop it and create it again.",
            )
        }
        Some(stream) => Finding::ok(format!("stream {name} is {}", stream.state)),
        None => Finding::ok(format!("{name} exists, and the query fits it")),
    }
}

/// Such as `a, b and 7 more`.
fn list(items: impl IntoIterator<Item: AsRef<str>>) -> String {
    let mut items = items.into_iter();
    let first =
        Vec::from_iter(items.by_ref().take(LISTED).map(|it| abridged(it.as_ref()))).join(", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// What a finding about one producer says of the `rest` that it would fit too.
fn likewise<'a>(rest: impl Iterator<Item = &'a str>) -> String {
    match list(rest) {
        none if none.is_empty() => none,
        names => format!(" (likewise {names})"),
    }
}

fn abridged(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A time, to the second.
fn moment(nanos: i64) -> Timestamp {
    Timestamp::from_nanos(nanos.saturating_sub(nanos.rem_euclid(SECOND)))
}
