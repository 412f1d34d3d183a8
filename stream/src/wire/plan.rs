//! Producers, legs and plans on the wire.

use std::sync::Arc;

use streamgrid_model::{
    Channels, Condition, Table,
    wire::{Malformed, decode_id},
};
use streamgrid_proto::peer;

use super::required;
use crate::{Departure, Leg, PlanUpdate, Producer, Republisher, Source};

impl From<&Producer> for peer::Producer {
    fn from(Producer { id, name, view, node, born }: &Producer) -> Self {
        Self {
            id: (*id).into(),
            name: name.clone(),
            view: Some(view.into()),
            node: node.clone(),
            born: *born,
        }
    }
}

impl Producer {
    /// Reads a producer of this table.
    pub fn decode(producer: peer::Producer, table: &Table) -> Result<Self, Malformed> {
        let peer::Producer { id, name, view, node, born } = producer;
        Ok(Self {
            id: decode_id(&id)?,
            name,
            view: Condition::decode(&required(view)?, table)?,
            node,
            born,
        })
    }
}

impl Departure {
    /// Reads the departure of a producer of this table.
    pub fn decode(departure: peer::Departure, table: &Table) -> Result<Self, Malformed> {
        let producer = Arc::new(Producer::decode(required(departure.producer)?, table)?);
        Ok(Self { producer, end: departure.end.map(Into::into) })
    }
}

impl From<&Leg> for peer::Leg {
    fn from(leg: &Leg) -> Self {
        let source = match &leg.source {
            Source::Producer(producer) => peer::leg::Source::Producer(producer.as_ref().into()),
            Source::Republisher(Republisher { id, name, node }) => {
                peer::leg::Source::Republisher(peer::Republisher {
                    id: (*id).into(),
                    name: name.clone(),
                    node: node.clone(),
                })
            }
        };
        Self { source: Some(source), channels: Some((&leg.channels).into()) }
    }
}

impl Leg {
    /// Reads legs on this table.
    pub fn decode_all(legs: Vec<peer::Leg>, table: &Table) -> Result<Vec<Self>, Malformed> {
        let decode = |leg: peer::Leg| {
            let source = match required(leg.source)? {
                peer::leg::Source::Producer(producer) => {
                    Source::Producer(Arc::new(Producer::decode(producer, table)?))
                }
                peer::leg::Source::Republisher(peer::Republisher { id, name, node }) => {
                    Source::Republisher(Republisher { id: decode_id(&id)?, name, node })
                }
            };
            Ok(Self { source, channels: Channels::decode(&required(leg.channels)?, table)? })
        };
        legs.into_iter().map(decode).collect()
    }
}

impl PlanUpdate {
    /// Reads a change, made at `revision`, to a plan on this table.
    pub fn decode(
        update: peer::PlanUpdate,
        revision: u64,
        table: &Table,
    ) -> Result<Self, Malformed> {
        Ok(Self {
            revision,
            whole: update.whole,
            legs: Leg::decode_all(update.legs, table)?,
            dropped: update.dropped.iter().map(|id| decode_id(id)).collect::<Result<_, _>>()?,
        })
    }
}
