//! Plans, as a subscriber receives them.

use std::sync::Arc;

use streamgrid_model::{Channels, Condition};
use uuid::Uuid;

use crate::{Position, Target};

/// A named source of rows. None of this changes while it lives.
#[derive(Debug, PartialEq)]
pub struct Producer {
    /// Tells it from earlier producers of the same name.
    pub id: Uuid,
    /// For people.
    pub name: String,
    /// Holds for all its rows.
    pub view: Condition,
    /// The name of its node, or if it [moves](Self::moves) one that stands for whichever node has it.
    pub node: String,
    /// The registry's revision when it joined.
    pub born: u64,
}

impl Producer {
    /// How the `node` of a stream's partition begins, and the name of no real node.
    pub const MOVING: &str = "partition ";

    /// Whether it is a stream's partition. To its readers, a move is like a restart of its node.
    pub fn moves(&self) -> bool {
        self.node.starts_with(Self::MOVING)
    }
}

/// A producer that has left the grid.
#[derive(Clone, Debug)]
pub struct Departure {
    /// Which.
    pub producer: Arc<Producer>,
    /// The end of its last row or gap. Nobody knows that of one that an admin has removed.
    pub end: Option<Position>,
}

/// A republisher, as its subscribers know it.
#[derive(Clone, Debug, PartialEq)]
pub struct Republisher {
    /// Tells it from earlier republishers of the same name.
    pub id: Uuid,
    /// For people.
    pub name: String,
    /// The name of its node.
    pub node: String,
}

/// The publisher at the far end of a leg.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// Carries its own rows.
    Producer(Arc<Producer>),
    /// Carries those of any producer.
    Republisher(Republisher),
}

impl Source {
    /// The publisher's id.
    pub fn id(&self) -> Uuid {
        match self {
            Self::Producer(producer) => producer.id,
            Self::Republisher(republisher) => republisher.id,
        }
    }

    pub(crate) fn target(&self) -> Target {
        match self {
            Self::Producer(producer) => Target { node: producer.node.clone(), republisher: None },
            Self::Republisher(Republisher { id, node, .. }) => {
                Target { node: node.clone(), republisher: Some(*id) }
            }
        }
    }
}

/// One source in a plan. It sends the rows of these channels that match the subscriber's filter.
#[derive(Clone, Debug, PartialEq)]
pub struct Leg {
    /// Whom to read.
    pub source: Source,
    /// Disjoint from those of the plan's other legs, for any one producer.
    pub channels: Channels,
}

/// A plan, or a change to one.
#[derive(Clone, Debug)]
pub struct PlanUpdate {
    /// The registry's revision that the plan reflects.
    pub revision: u64,
    /// If true, `legs` is the whole plan. Otherwise each replaces the leg to the same source.
    pub whole: bool,
    /// New or changed legs.
    pub legs: Vec<Leg>,
    /// Sources that are no longer in the plan.
    pub dropped: Vec<Uuid>,
}
