//! A table in which each site counts upwards, so that a lost, repeated or swapped row shows.

use std::ops::RangeInclusive;

use serde::Deserialize;

use super::{Process, Server, eventually};

pub(crate) const TICKS: &str = "CREATE TABLE ticks (site TEXT PRIMARY KEY, n BIGINT)";

#[derive(Deserialize)]
struct Tick {
    site: String,
    n: u64,
}

impl Server {
    /// Starts the producer of a site's ticks, which has the site's name.
    pub(crate) fn ticker(&self, site: &str) -> Process {
        let producer = self.publish("ticks", site, &format!("site = '{site}'"));
        producer.write("n\n");
        producer
    }
}

impl Process {
    /// Has a [ticker](Server::ticker) publish these numbers.
    pub(crate) fn tick(&self, numbers: RangeInclusive<u64>) {
        self.write(&String::from_iter(numbers.map(|n| format!("{n}\n"))));
    }

    /// The numbers that a consumer has had from a site.
    pub(crate) fn ticks(&self, site: &str) -> Vec<u64> {
        let ticks = self.rows::<Tick>().into_iter();
        ticks.filter(|tick| tick.site == site).map(|tick| tick.n).collect()
    }

    /// Waits for a consumer to get the last of these numbers; it must then have had just these.
    #[track_caller]
    pub(crate) fn await_ticks(&self, site: &str, numbers: RangeInclusive<u64>) {
        let found = eventually(|| match self.ticks(site) {
            found if found.contains(numbers.end()) => Ok(found),
            found => Err(format!("{site} has got to {:?} of {numbers:?}", found.last())),
        });
        assert_eq!(found, Vec::from_iter(numbers), "the ticks of {site}");
    }

    /// The notices that a consumer has had.
    pub(crate) fn notices(&self) -> Vec<String> {
        self.stderr().lines().filter(|line| line.starts_with("notice")).map(str::to_owned).collect()
    }

    /// The notices of rows that a consumer will never get.
    pub(crate) fn gaps(&self) -> Vec<String> {
        self.notices().into_iter().filter(|notice| !notice.contains("delayed")).collect()
    }
}
