//! Continuous queries.

use std::{fmt, sync::Arc};

use streamgrid_model::wire::Malformed;
use streamgrid_proto::v1::{
    self, subscribe_response::Response, subscribe_service_client::SubscribeServiceClient,
};
use tonic::Streaming;

use crate::{Client, Error, Field, Rows, rows::decode_fields};

/// Where a subscription begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// With the rows published once it is open.
    #[default]
    Now,
    /// With the oldest rows that the producers still retain.
    Earliest,
}

/// A running query, which ends when it is dropped.
///
/// Every acknowledged row that matches arrives once, in its producer's order; where that is
/// impossible, a [`Notice`] says so. Reading slowly holds up nobody else.
#[derive(Debug)]
pub struct Subscription {
    client: Client,
    name: String,
    columns: Arc<[Field]>,
    responses: Streaming<v1::SubscribeResponse>,
}

/// What a [`Subscription`] yields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// More of the result.
    Rows(Rows),
    /// The result is incomplete, or complete again.
    Notice(Notice),
}

/// Something that the rows alone do not tell. It displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notice {
    /// What happened.
    pub kind: NoticeKind,
    /// The publisher that it happened to.
    pub publisher: String,
    /// For a gap: the last position before it.
    pub after: Option<Position>,
    /// For a gap: the last position in it, unless nobody knows where the producer's rows ended.
    pub through: Option<Position>,
    message: String,
}

/// The kinds of [`Notice`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoticeKind {
    /// A range of a producer's rows is gone for good. Some of them may have matched the query.
    Gap,
    /// A publisher cannot be reached, so its rows are delayed.
    Stalled,
    /// A stall is over.
    Resumed,
    /// A kind that is newer than this library.
    Other,
}

/// A place in one producer's stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Position {
    /// Grows with each start of the producer's node.
    pub incarnation: u64,
    /// Counts the rows of an incarnation, from 1.
    pub sequence: u64,
}

impl Subscription {
    pub(crate) async fn open(client: Client, sql: &str, start: Start) -> Result<Self, Error> {
        let start = match start {
            Start::Now => v1::Start::Now,
            Start::Earliest => v1::Start::Earliest,
        };
        let request = v1::SubscribeRequest {
            sql: sql.to_owned(),
            start: start.into(),
            encoding: v1::Encoding::Batch.into(),
            ..Default::default()
        };
        let responses = SubscribeServiceClient::new(client.channel()).subscribe(request).await;
        let mut responses = responses.map_err(|status| client.error(&status))?.into_inner();
        let Some(Response::Subscribed(first)) = client.receive(&mut responses).await?.response
        else {
            return Err(Error::malformed(Malformed("`subscribed` did not come first")));
        };
        Ok(Self { client, name: first.name, columns: decode_fields(&first.columns)?, responses })
    }

    /// The name under which the topology shows this consumer.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The columns of the result.
    pub fn columns(&self) -> &[Field] {
        &self.columns
    }

    /// Waits for the next event. An error ends the subscription.
    ///
    /// This is cancel safe: no event is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Event, Error> {
        loop {
            match self.client.receive(&mut self.responses).await?.response {
                Some(Response::Batch(batch)) => {
                    return Rows::from_batch(self.columns.clone(), batch).map(Event::Rows);
                }
                Some(Response::Notice(notice)) => return Ok(Event::Notice(decode_notice(notice))),
                Some(Response::Subscribed(_) | Response::Rows(_)) => {
                    return Err(Error::malformed(Malformed("expected a batch or a notice")));
                }
                // A newer server's event, which the protocol says to skip.
                None => {}
            }
        }
    }
}

fn decode_notice(notice: v1::Notice) -> Notice {
    let position = |v1::Position { incarnation, sequence }| Position { incarnation, sequence };
    Notice {
        kind: match notice.kind() {
            v1::NoticeKind::Gap => NoticeKind::Gap,
            v1::NoticeKind::Stalled => NoticeKind::Stalled,
            v1::NoticeKind::Resumed => NoticeKind::Resumed,
            _ => NoticeKind::Other,
        },
        publisher: notice.publisher,
        after: notice.after.map(position),
        through: notice.through.map(position),
        message: notice.message,
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
