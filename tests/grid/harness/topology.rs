//! What `topology --counters --format json` prints.

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub(crate) struct Topology {
    pub(crate) nodes: Vec<Node>,
    pub(crate) publishers: Vec<Publisher>,
    pub(crate) consumers: Vec<Consumer>,
    /// They come and go by the clock, so they are kept apart from the other consumers.
    #[serde(skip)]
    pub(crate) shared_legs: Vec<Consumer>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) alive: bool,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Publisher {
    pub(crate) name: String,
    pub(crate) kind: String,
    pub(crate) view: String,
    pub(crate) node: String,
    pub(crate) state: String,
    pub(crate) sources: Vec<Source>,
    pub(crate) counters: Option<Counters>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Consumer {
    pub(crate) name: String,
    pub(crate) node: String,
    pub(crate) shared_leg: Option<String>,
    pub(crate) sources: Vec<Source>,
    pub(crate) counters: Option<Counters>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Source {
    pub(crate) name: String,
    #[serde(rename = "where")]
    pub(crate) condition: String,
    #[serde(default)]
    pub(crate) rows: u64,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(crate) struct Counters {
    pub(crate) rows: u64,
    pub(crate) duplicates: u64,
    pub(crate) repaired: u64,
    pub(crate) gaps: u64,
    pub(crate) forwarded: u64,
}

impl Topology {
    #[track_caller]
    pub(crate) fn publisher(&self, name: &str) -> &Publisher {
        let found = self.publishers.iter().find(|publisher| publisher.name == name);
        let Some(publisher) = found else { panic!("there is no {name} in {self:#?}") };
        publisher
    }

    /// The name, legs and counters of each republisher and consumer.
    pub(crate) fn subscribers(&self) -> impl Iterator<Item = (&str, &[Source], Option<Counters>)> {
        let republishers = self.publishers.iter().filter(|it| it.kind == "republisher");
        let republishers = republishers.map(|it| (&*it.name, &*it.sources, it.counters));
        republishers.chain(self.consumers.iter().map(|it| (&*it.name, &*it.sources, it.counters)))
    }
}

/// The names of a plan's sources, such as `R2 R4 S1`.
pub(crate) fn names(sources: &[Source]) -> String {
    Vec::from_iter(sources.iter().map(|source| &*source.name)).join(" ")
}
