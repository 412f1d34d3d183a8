//! Checking a consumer's rows against a plain filter of what the producers generate.
//!
//! Each row must be the next wanted one of its producer. If all are, and their number is the number
//! published, then none was lost, repeated, reordered or changed.

use streamgrid_client::{Timestamp, Value};

use super::probes::{Probe, Probes, SENSORS};

pub(super) struct Audit {
    wants: fn(&Probe) -> bool,
    expected: [Probes; SENSORS.len()],
    pub(super) received: u64,
    pub(super) misplaced: u64,
    pub(super) gaps: u64,
}

impl Audit {
    pub(super) fn new(wants: fn(&Probe) -> bool, start: Timestamp) -> Self {
        let expected = SENSORS.map(|sensor| sensor.probes(start));
        Self { wants, expected, received: 0, misplaced: 0, gaps: 0 }
    }

    pub(super) fn check(&mut self, row: &[Value<'_>]) {
        let probes = self.expected.iter_mut().find(|Probes { sensor, .. }| {
            row.first() == Some(&sensor.from.into()) && row.get(2) == Some(&sensor.tool.into())
        });
        // A producer that the query does not want has no next wanted row to search for.
        let next = probes.and_then(|probes| probes.take(1000).find(self.wants));
        self.received += 1;
        self.misplaced += u64::from(next.is_none_or(|probe| probe.row() != row));
    }

    pub(super) fn is_exactly(&self, published: u64) -> bool {
        self.received == published && self.misplaced == 0 && self.gaps == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a consumer of S1's first three probes passes with these (sensor, probe) pairs.
    fn passes(received: &[(usize, usize)]) -> bool {
        let start = Timestamp::default();
        let mut audit = Audit::new(|probe| probe.from == "hw", start);
        for &(sensor, probe) in received {
            audit.check(&SENSORS[sensor].probes(start).nth(probe).unwrap().row());
        }
        audit.is_exactly(3)
    }

    #[test]
    fn only_the_exact_rows_in_order_pass() {
        assert!(passes(&[(0, 0), (0, 1), (0, 2)]));
        assert!(!passes(&[(0, 0), (0, 1)]), "lost");
        assert!(!passes(&[(0, 0), (0, 1), (0, 1)]), "repeated");
        assert!(!passes(&[(0, 1), (0, 0), (0, 2)]), "reordered");
        assert!(!passes(&[(0, 0), (0, 1), (2, 0)]), "unwanted");
    }
}
