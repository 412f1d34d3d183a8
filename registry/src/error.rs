//! Why the registry refuses a request.

use std::{io, sync::Arc};

use streamgrid_engine::Refusal;
use streamgrid_model::{sql::SqlError, wire::Malformed};
use tonic::{Code, Status};

use crate::catalog::{TokenError, Unfit};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Sql(#[from] SqlError),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("a name must be 1 to {MAX_NAME_BYTES} bytes long, with no control characters")]
    BadName,
    #[error("table {0} already exists")]
    TableExists(String),
    #[error("stream {0} already exists")]
    StreamExists(String),
    #[error("stream {0} already exists, and this query derives from it: that would be a cycle")]
    Cycle(String),
    #[error(transparent)]
    Unfit(#[from] Unfit),
    #[error(transparent)]
    Token(#[from] TokenError),
    #[error("{name} is a stream; {instead}")]
    IsAStream { name: String, instead: &'static str },
    #[error("{0} is a table, not a stream; use DROP TABLE")]
    NotAStream(String),
    #[error("{table} is read by streams, which have to be dropped first: {}", abridged(readers))]
    InUse { table: String, readers: String },
    #[error("the table was dropped")]
    TableDropped,
    #[error("there is already a republisher named {0}")]
    RepublisherExists(String),
    #[error(
        "there is already a producer named {name}, on node {node} with the view {}; \
         the name is free once that node, if it is running, finds it closed and its rows expired",
        abridged(view)
    )]
    ProducerExists { name: String, node: String, view: String },
    #[error("there is no {kind} named {name}{}", near.as_ref().map(|near| format!("; did you mean {near}?")).unwrap_or_default())]
    Unknown { kind: &'static str, name: String, near: Option<String> },
    #[error("node {0} is not attached to the registry")]
    NodeAway(String),
    #[error("no node is running that could host it")]
    NoNodes,
    #[error("a node named {name} is already running at {address}")]
    NodeExists { name: String, address: String },
    #[error("a later start of node {0} has taken this one's place")]
    NodeReplaced(String),
    #[error("node {0} has no producers")]
    NoProducers(String),
    #[error("the limit is {limit} {what}")]
    Limit { limit: usize, what: &'static str },
    #[error(
        "with the views of the republishers that it overlaps, this one is past the limit on the work \
         of comparing conditions"
    )]
    TooHard,
    #[error("the registry cannot write its catalog, and has changed nothing: {0}")]
    Store(Arc<io::Error>),
    #[error(
        "the change may or may not have been made, since the registry has stopped leading: {0}"
    )]
    InDoubt(io::Error),
    #[cfg(feature = "etcd")]
    #[error("this registry is on standby: {0}")]
    Standby(String),
    #[error("the registry is stopping")]
    Stopping,
}

/// The longest name of a node or publisher.
const MAX_NAME_BYTES: usize = 255;

/// A status travels in a header, of which clients take only a few kilobytes.
pub(crate) fn abridged(text: &str) -> String {
    match text.floor_char_boundary(MAX_NAME_BYTES) {
        end if end < text.len() => format!("{}…", &text[..end]),
        _ => text.to_owned(),
    }
}

impl Error {
    pub(crate) fn check_name(name: &str) -> Result<(), Self> {
        let fits = (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
        fits.then_some(()).ok_or(Self::BadName)
    }

    /// Refuses a `count` of `what` that is past its `limit`.
    pub(crate) fn check_limit(count: usize, limit: usize, what: &'static str) -> Result<(), Self> {
        (count <= limit).then_some(()).ok_or(Self::Limit { limit, what })
    }

    pub(crate) fn unknown<'a>(
        kind: &'static str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        let near =
            Self::check_name(name).ok().and_then(|()| streamgrid_model::sql::nearest(name, known));
        Self::Unknown { kind, name: abridged(name), near: near.map(str::to_owned) }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Sql(error) => return error.into(),
            Error::Token(ref error) => error.code(),
            Error::Refused(_)
            | Error::Malformed(_)
            | Error::BadName
            | Error::Cycle(_)
            | Error::Unfit(_) => Code::InvalidArgument,
            Error::TableExists(_)
            | Error::StreamExists(_)
            | Error::RepublisherExists(_)
            | Error::ProducerExists { .. }
            | Error::NodeExists { .. } => Code::AlreadyExists,
            Error::TableDropped | Error::Unknown { .. } | Error::NoProducers(_) => Code::NotFound,
            Error::Limit { .. } | Error::TooHard => Code::ResourceExhausted,
            Error::Store(ref cause) => match cause.kind() {
                io::ErrorKind::StorageFull
                | io::ErrorKind::QuotaExceeded
                | io::ErrorKind::FileTooLarge => Code::ResourceExhausted,
                _ => Code::Unavailable,
            },
            #[cfg(feature = "etcd")]
            Error::Standby(_) => Code::Unavailable,
            Error::NodeAway(_) | Error::NoNodes | Error::InDoubt(_) | Error::Stopping => {
                Code::Unavailable
            }
            Error::NodeReplaced(_)
            | Error::IsAStream { .. }
            | Error::NotAStream(_)
            | Error::InUse { .. } => Code::FailedPrecondition,
        };
        Self::new(code, error.to_string())
    }
}
