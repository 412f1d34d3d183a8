//! What a subscriber sends on a link.

use std::{sync::Arc, time::Duration};

use streamgrid_engine::Summary;
use streamgrid_model::{
    Channels, Table, Timestamp, sql,
    wire::{Malformed, decode_id},
};
use streamgrid_proto::peer;

use super::required;
use crate::{Commands, Scan, Start, Target, frame::OpenLeg};

impl Scan {
    /// The header of a link to `target`.
    pub fn encode(&self, target: &Target) -> peer::LinkHeader {
        peer::LinkHeader {
            node: target.node.clone(),
            subscriber: self.subscriber.into(),
            table: self.table.id.into(),
            republisher: target.republisher.map(Vec::from).unwrap_or_default(),
            filter: self.filter.sql(&self.table).to_string(),
            projection: self.projection.as_ref().map(|columns| peer::Projection {
                columns: columns.iter().map(|&column| column as u32).collect(),
            }),
            latest: self.latest,
            timed: self.timed,
            fenced: self.is_fenced,
            summary: self.summary.as_ref().map(|summary| summary.encode()).unwrap_or_default(),
            lateness: self.table.options.lateness.as_nanos().try_into().unwrap_or(u64::MAX),
        }
    }

    /// Reads the header of a link to a log of this table.
    pub fn decode(header: peer::LinkHeader, table: Arc<Table>) -> Result<Self, Malformed> {
        let filter = sql::filter(&header.filter, &table)
            .map_err(|_| Malformed("the filter does not fit the table"))?;
        let projection: Option<Vec<_>> = header
            .projection
            .map(|projection| projection.columns.iter().map(|&column| column as usize).collect());
        let fits = |columns: &Vec<usize>| {
            columns.is_sorted_by(|a, b| a < b)
                && columns.last().is_none_or(|&last| last < table.columns.len())
        };
        if !projection.as_ref().is_none_or(fits) {
            return Err(Malformed("the projection does not fit the table"));
        }
        let has = |column| projection.as_ref().is_some_and(|columns| columns.contains(column));
        if header.latest && !table.key.iter().chain([&table.time]).all(has) {
            return Err(Malformed("the latest rows cannot be chosen from those columns"));
        }
        let summary = Summary::decode(&header.summary, table.clone());
        let remote_lateness = Some(Duration::from_nanos(header.lateness));
        let scan = Self::new(decode_id(&header.subscriber)?, table, filter, projection);
        let (latest, timed, is_fenced) = (header.latest, header.timed, header.fenced);
        Ok(Self { latest, timed, is_fenced, remote_lateness, ..scan }.summarised(summary.as_ref()))
    }
}

impl From<Start> for peer::Start {
    fn from(Start { revision, arrival, backlog, heads }: Start) -> Self {
        Self { revision, arrival: arrival.as_nanos(), backlog, heads }
    }
}

impl From<peer::Start> for Start {
    fn from(peer::Start { revision, arrival, backlog, heads }: peer::Start) -> Self {
        Self { revision, arrival: Timestamp::from_nanos(arrival), backlog, heads }
    }
}

impl From<Commands> for peer::LinkRequest {
    fn from(commands: Commands) -> Self {
        let encode =
            |OpenLeg { leg, producer, channels, cursors, start }| peer::OpenLeg {
                leg,
                producer: producer.map(|(id, _)| id.into()).unwrap_or_default(),
                born: producer.map_or(0, |(_, born)| born),
                channels: Some((&channels).into()),
                cursors: Vec::from_iter(cursors.into_iter().map(|(id, at)| peer::Cursor {
                    producer: id.into(),
                    position: Some(at.into()),
                })),
                start: Some(start.into()),
            };
        Self {
            header: None,
            close: commands.close,
            folding: commands.folding,
            invitations: Vec::from_iter(
                commands
                    .invitations
                    .into_iter()
                    .map(|(leg, producer)| peer::Invitation { leg, producer: producer.into() }),
            ),
            floor: commands.floor.map(Timestamp::as_nanos),
            bounds: commands.bounds.into_iter().map(|(leg, at)| (leg, at.into())).collect(),
            open: commands.open.into_iter().map(encode).collect(),
        }
    }
}

impl Commands {
    /// Reads commands for a log of this table.
    pub fn decode(request: peer::LinkRequest, table: &Table) -> Result<Self, Malformed> {
        let cursor = |cursor: peer::Cursor| {
            Ok((decode_id(&cursor.producer)?, required(cursor.position)?.into()))
        };
        let decode = |open: peer::OpenLeg| {
            Ok(OpenLeg {
                leg: open.leg,
                producer: match &*open.producer {
                    [] => None,
                    id => Some((decode_id(id)?, open.born)),
                },
                channels: Channels::decode(&required(open.channels)?, table)?,
                cursors: open.cursors.into_iter().map(cursor).collect::<Result<_, _>>()?,
                start: required(open.start)?.into(),
            })
        };
        let invitation = |it: &peer::Invitation| Ok((it.leg, decode_id(&it.producer)?));
        Ok(Self {
            close: request.close,
            folding: request.folding,
            invitations: request.invitations.iter().map(invitation).collect::<Result<_, _>>()?,
            floor: request.floor.map(Timestamp::from_nanos),
            bounds: request.bounds.into_iter().map(|(leg, at)| (leg, at.into())).collect(),
            open: request.open.into_iter().map(decode).collect::<Result<_, _>>()?,
        })
    }
}
