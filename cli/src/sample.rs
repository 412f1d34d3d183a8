//! The grid at one moment, for `status` and `why`.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use streamgrid_model::Timestamp;
use streamgrid_proto::v1::{Consumer, GetTopologyResponse, Node};

use crate::remote::Remote;

pub(crate) const SECOND: i64 = 1_000_000_000;

/// How closely the nodes' clocks must agree for a subscription to start at the right rows.
const CLOCK_TOLERANCE: u64 = 5 * SECOND as u64;

/// For how long an application may leave a message untaken before it counts as not reading.
pub(crate) const UNREAD: i64 = 2 * SECOND;

/// The topology with its counters. Times are in nanoseconds since the epoch.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sample {
    pub(crate) grid: GetTopologyResponse,
    /// The time by the middle one of the nodes' clocks.
    pub(crate) now: i64,
}

impl Sample {
    pub(crate) async fn take(remote: &Remote) -> Result<Self> {
        let grid = remote.topology(true).await?;
        Ok(Self::new(grid, Timestamp::from(SystemTime::now()).as_nanos()))
    }

    /// This machine's clock, `local`, only breaks a tie: the grid does not depend on it.
    pub(crate) fn new(grid: GetTopologyResponse, local: i64) -> Self {
        let mut clocks = Vec::from_iter(grid.nodes.iter().filter_map(clock));
        if clocks.len() % 2 == 0 {
            clocks.push(local);
        }
        clocks.sort_unstable();
        Self { now: clocks[clocks.len() / 2], grid }
    }

    pub(crate) fn node(&self, name: &str) -> Option<&Node> {
        let index = self.grid.nodes.binary_search_by(|node| node.name.as_str().cmp(name));
        self.grid.nodes.get(index.ok()?)
    }

    /// The time on a node, against which the times that it reports are to be read.
    pub(crate) fn clock(&self, node: &str) -> i64 {
        self.node(node).and_then(clock).unwrap_or(self.now)
    }

    /// How far a node's clock is ahead of the others', if it is too far off.
    pub(crate) fn skew(&self, node: &str) -> Option<i64> {
        let skew = self.clock(node).saturating_sub(self.now);
        (skew.unsigned_abs() > CLOCK_TOLERANCE).then_some(skew)
    }

    /// How fast a counter of this node has grown since an `earlier` sample, each second. One that has
    /// fallen was started anew.
    pub(crate) fn rate(&self, earlier: &Self, node: &str, before: u64, after: u64) -> f64 {
        let elapsed = self.clock(node).saturating_sub(earlier.clock(node));
        let grown = after.checked_sub(before).unwrap_or(after);
        if elapsed > 0 { grown as f64 * SECOND as f64 / elapsed as f64 } else { 0.0 }
    }
}

fn clock(node: &Node) -> Option<i64> {
    Some(node.health.as_ref()?.clock)
}

pub(crate) fn nanos(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}

/// The length of a span of nanoseconds, roughly, such as `3 s` or `12 min`.
pub(crate) fn span(nanos: i64) -> String {
    const UNITS: [(u64, &str); 4] =
        [(31_557_600, "years"), (86_400, "days"), (3600, "h"), (60, "min")];
    let seconds = (nanos.unsigned_abs() + SECOND as u64 / 2) / SECOND as u64;
    match UNITS.iter().find(|(length, _)| seconds >= 2 * length) {
        Some((length, unit)) => format!("{} {unit}", (seconds + length / 2) / length),
        None => format!("{seconds} s"),
    }
}

/// Such as `3 min ahead of` or `20 s behind`.
pub(crate) fn offset(nanos: i64) -> String {
    format!("{} {}", span(nanos), if nanos > 0 { "ahead of" } else { "behind" })
}

/// The name of the shared leg that a consumer reads.
pub(crate) fn shared_leg(consumer: &Consumer) -> Option<&str> {
    let health = consumer.health.as_ref()?.consumer.as_ref()?;
    Some(&*health.shared_leg).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use streamgrid_proto::v1::NodeHealth;

    use super::*;

    fn sample(seconds: &[i64], local: i64) -> Sample {
        let nodes = seconds.iter().zip('a'..).map(|(seconds, name)| Node {
            name: name.into(),
            health: Some(NodeHealth { clock: seconds * SECOND, refused: Vec::new() }),
            ..Default::default()
        });
        let grid = GetTopologyResponse { nodes: nodes.collect(), ..Default::default() };
        Sample::new(grid, local * SECOND)
    }

    #[test]
    fn the_odd_clock_out_is_blamed() {
        let skews = |sample: Sample| ["a", "b"].map(|node| sample.skew(node));
        assert_eq!(skews(sample(&[100, 400, 101], 400)), [None, Some(299 * SECOND)]);
        assert_eq!(skews(sample(&[100, 400], 400)), [Some(-300 * SECOND), None]);
        assert_eq!(skews(sample(&[100, 101], 9000)), [None, None]);
        assert_eq!(skews(sample(&[100], 9000)), [None, None]);
    }

    #[test]
    fn a_rate_survives_a_restart_and_a_clock_that_stands_still() {
        let (earlier, later) = (sample(&[10], 0), sample(&[12], 0));
        assert_eq!(later.rate(&earlier, "a", 100, 150), 25.0);
        assert_eq!(later.rate(&earlier, "a", 100, 4), 2.0);
        assert_eq!(later.rate(&later, "a", 100, 150), 0.0);
    }

    #[test]
    fn a_span_has_one_unit() {
        let spans = [0, -119, 120, 3599, 86_400, 200_000].map(|seconds| span(seconds * SECOND));
        assert_eq!(spans, ["0 s", "119 s", "2 min", "60 min", "24 h", "2 days"]);
        assert_eq!(span(i64::MIN), "292 years");
    }
}
