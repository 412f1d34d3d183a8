//! The figures of one scenario.

use anyhow::Result;

/// What is measured. Only of a rate is more better.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    RowsPerSecond,
    SamplesPerSecond,
    Milliseconds,
    Microseconds,
    Kibibytes,
    Mebibytes,
}

impl Unit {
    fn symbol(self) -> &'static str {
        match self {
            Self::RowsPerSecond => "rows/s",
            Self::SamplesPerSecond => "samples/s",
            Self::Milliseconds => "ms",
            Self::Microseconds => "µs",
            Self::Kibibytes => "KiB",
            Self::Mebibytes => "MiB",
        }
    }
}

pub(crate) struct Report {
    name: &'static str,
    unit: Unit,
    peer_name: String,
    ours: Vec<f64>,
    peer: Vec<f64>,
}

impl Report {
    pub(crate) fn new(name: &'static str, unit: Unit, peer_name: String) -> Self {
        Self { name, unit, peer_name, ours: Vec::new(), peer: Vec::new() }
    }

    pub(crate) fn add(&mut self, ours: f64, peer: f64) {
        self.ours.push(ours);
        self.peer.push(peer);
        eprintln!("run {}: ours {ours:.0}, peer {peer:.0} {}", self.ours.len(), self.unit.symbol());
    }

    /// Adds so many `runs`, each of which gives our figure and the peer's.
    pub(crate) async fn of(
        mut self,
        runs: u32,
        run: impl AsyncFn() -> Result<(f64, f64)>,
    ) -> Result<Self> {
        for _ in 0..runs {
            let (ours, peer) = run().await?;
            self.add(ours, peer);
        }
        Ok(self)
    }

    pub(crate) fn print(mut self, json: bool) {
        let summarise = |name: &str, runs: &mut [f64]| {
            let median = median(runs);
            let (least, most) = (runs[0], runs[runs.len() - 1]);
            println!(
                "{name:<24} {median:>10.0} {} (from {least:.0} to {most:.0})",
                self.unit.symbol()
            );
            median
        };
        let ours = summarise("streamgrid", &mut self.ours);
        let peer = summarise(&self.peer_name, &mut self.peer);
        let ratio = if self.unit.symbol().ends_with("/s") { ours / peer } else { peer / ours };
        conclude(self.name, ours, peer, ratio, json);
    }
}

/// Leaves the runs sorted.
pub(crate) fn median(runs: &mut [f64]) -> f64 {
    runs.sort_by(f64::total_cmp);
    f64::midpoint(runs[(runs.len() - 1) / 2], runs[runs.len() / 2])
}

/// Prints the last lines of a scenario.
pub(crate) fn conclude(name: &str, ours: f64, peer: f64, ratio: f64, json: bool) {
    println!("{name}: {ratio:.2}x");
    if json {
        println!(
            "{}",
            serde_json::json!({ "name": name, "ours": ours, "peer": peer, "ratio": ratio })
        );
    }
}
