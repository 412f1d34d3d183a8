//! Generated network probes. They are seeded, so a consumer can work out what it should receive.

use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use streamgrid_client::{Timestamp, Value};

pub(super) const CREATE_TABLE: &str = r#"
    CREATE TABLE ntp ("from" TEXT, "to" TEXT, tool TEXT, psize BIGINT, latency DOUBLE, ts TIMESTAMP,
                      PRIMARY KEY ("from", "to", tool, psize))"#;

/// The time between two probes of one sensor.
pub(super) const INTERVAL: Duration = Duration::from_micros(200);

pub(super) const SENSORS: [Sensor; 4] = [
    Sensor { name: "S1", node: 0, from: "hw", tool: "udp", seed: 1 },
    Sensor { name: "S2", node: 0, from: "hw", tool: "ping", seed: 2 },
    Sensor { name: "S3", node: 1, from: "ral", tool: "ping", seed: 3 },
    Sensor { name: "S4", node: 1, from: "ral", tool: "udp", seed: 4 },
];

/// One tool at one site.
#[derive(Clone, Copy)]
pub(super) struct Sensor {
    pub(super) name: &'static str,
    /// The index of the node that hosts its producer.
    pub(super) node: usize,
    pub(super) from: &'static str,
    pub(super) tool: &'static str,
    seed: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Probe {
    pub(super) from: &'static str,
    to: &'static str,
    tool: &'static str,
    pub(super) psize: i64,
    latency: f64,
    ts: Timestamp,
}

/// A sensor's probes, without end. No two have the same time.
pub(super) struct Probes {
    pub(super) sensor: Sensor,
    rng: SmallRng,
    ts: Timestamp,
}

impl Sensor {
    pub(super) fn view(&self) -> String {
        format!(r#""from" = '{}' AND tool = '{}'"#, self.from, self.tool)
    }

    pub(super) fn probes(self, start: Timestamp) -> Probes {
        Probes { sensor: self, rng: SmallRng::seed_from_u64(self.seed), ts: start }
    }
}

impl Iterator for Probes {
    type Item = Probe;

    fn next(&mut self) -> Option<Probe> {
        const TARGETS: [(&str, f64); 3] = [("cern", 18.0), ("infn", 31.0), ("nikhef", 11.0)];
        let (to, distance) = TARGETS[self.rng.random_range(0..TARGETS.len())];
        let psize = 64 << self.rng.random_range(0..6);
        let latency = distance * self.rng.random_range(1.0..1.5);
        self.ts = self.ts.saturating_add(INTERVAL);
        let Sensor { from, tool, .. } = self.sensor;
        Some(Probe { from, to, tool, psize, latency, ts: self.ts })
    }
}

impl Probe {
    pub(super) fn row(self) -> [Value<'static>; 6] {
        let Self { from, to, tool, psize, latency, ts } = self;
        [from.into(), to.into(), tool.into(), psize.into(), latency.into(), ts.into()]
    }
}
