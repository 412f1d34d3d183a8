//! Passing what a trunk gives on to its branches.

use std::mem;

use super::{Graph, QueryError};
use crate::{
    Partials,
    changes::Changes,
    operator::trunk::{Ripeness, digest},
};

/// What the graph of a [trunk](crate::Program::split) has given.
#[derive(Debug, Default)]
pub struct Harvest {
    changes: Vec<Changes>,
    partials: Option<Partials>,
    is_whole: bool,
}

impl Harvest {
    /// How many changes or groups there are.
    pub fn len(&self) -> usize {
        self.changes.iter().map(Changes::len).chain(self.partials.iter().map(Partials::len)).sum()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.changes
            .iter()
            .map(Changes::bytes)
            .chain(self.partials.iter().map(Partials::bytes))
            .sum()
    }

    /// Its partials, if it is of [panes](crate::Program::panes).
    pub fn partials(&self) -> Option<&Partials> {
        self.partials.as_ref()
    }

    /// Whether a branch that has it is level with the trunk: no row is held back for a later one.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// The greatest instant among its changes.
    pub fn last_instant(&self) -> Option<i64> {
        self.changes.iter().flat_map(|changes| &changes.instants).copied().max()
    }

    /// What its changes `before` an instant add to a [digest](Graph::digest).
    pub fn digest(&self, before: i64) -> u64 {
        self.changes.iter().fold(0, |sum, changes| sum.wrapping_add(digest(changes, before)))
    }
}

impl Graph {
    /// Takes what a trunk has for its branches: what they need to reach its frontier, or else `all`.
    pub fn harvest(&mut self, all: bool) -> Result<Harvest, QueryError> {
        let changes = Vec::from(mem::take(&mut self.context.results));
        self.context.bytes -= changes.iter().map(Changes::bytes).sum::<usize>();
        let (watermark, mut found) =
            (if all { i64::MAX } else { self.frontier() }, Ripeness::Empty);
        self.enter(self.vertices.len() - 1, 0, |top, _| {
            found = top.take_partials(watermark);
            Ok(())
        })?;
        let is_whole = !matches!(found, Ripeness::Unripe);
        let partials = if let Ripeness::Ripe(partials) = found { Some(partials) } else { None };
        Ok(Harvest { changes, partials, is_whole })
    }

    /// Takes in a harvest of this branch's trunk. It can then advance to the trunk's frontier.
    pub fn graft(&mut self, harvest: &Harvest) -> Result<(), QueryError> {
        harvest.partials.iter().try_for_each(|partials| self.push_partials(partials))?;
        harvest.changes.iter().try_for_each(|changes| {
            self.enter(0, changes.len(), |graft, outlet| graft.push(0, changes, outlet))
        })
    }

    /// If the relation at the top of its trunk can change: a hash of that, as it is before the frontier.
    /// Two graphs that agree in it take back the same rows, so either can go on from the other.
    pub fn digest(&self) -> u64 {
        self.context.digest
    }
}
