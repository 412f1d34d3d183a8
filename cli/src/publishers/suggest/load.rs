//! What a set of plans asks of publishers, subscribers and the network.

use std::collections::BTreeMap;

/// The most legs that any one member has.
#[derive(Debug, Default)]
pub(super) struct Peak {
    pub(super) legs: usize,
    pub(super) name: String,
}

impl Peak {
    pub(super) fn raise(&mut self, legs: usize, name: &str) {
        if legs > self.legs {
            *self = Self { legs, name: name.to_owned() };
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Load {
    pub(super) fan_in: Peak,
    pub(super) fan_out: Peak,
    pub(super) producer_fan_out: Peak,
    pub(super) nodes: BTreeMap<String, NodeLoad>,
}

#[derive(Debug, Default)]
pub(super) struct NodeLoad {
    /// The ends of legs that it has.
    pub(super) ends: usize,
    /// The rows that it sends each second, by the other node that reads them.
    pub(super) sent: BTreeMap<String, f64>,
}

impl Load {
    pub(super) fn add_leg(&mut self, from: &str, to: &str, rate: f64) {
        self.nodes.entry(to.to_owned()).or_default().ends += 1;
        let source = self.nodes.entry(from.to_owned()).or_default();
        source.ends += 1;
        if from != to {
            *source.sent.entry(to.to_owned()).or_default() += rate;
        }
    }

    pub(super) fn legs(&self) -> usize {
        self.nodes.values().map(|node| node.ends).sum::<usize>() / 2
    }

    /// A node has one to each node that it reads.
    pub(super) fn connections(&self) -> usize {
        self.nodes.values().map(|node| node.sent.len()).sum()
    }

    /// The rows that go from one node to another each second.
    pub(super) fn rate(&self) -> f64 {
        self.nodes.values().flat_map(|node| node.sent.values()).fold(0.0, |sum, rate| sum + rate)
    }
}
