//! Why the registry refuses a request.

use streamgrid_model::{sql::SqlError, wire::Malformed};
use tonic::{Code, Status};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Sql(#[from] SqlError),
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("a name must be 1 to {MAX_NAME_BYTES} bytes long, with no control characters")]
    BadName,
    #[error("table {0} already exists")]
    TableExists(String),
    #[error("the table was dropped")]
    TableDropped,
    #[error("there is already a republisher named {0}")]
    RepublisherExists(String),
    #[error(
        "there is already a producer named {name}, on node {node} with the view {view}; \
         the name is free once that node, if it is running, finds it closed and its rows expired"
    )]
    ProducerExists { name: String, node: String, view: String },
    #[error("there is no {kind} named {name}{}", near.as_ref().map(|near| format!("; did you mean {near}?")).unwrap_or_default())]
    Unknown { kind: &'static str, name: String, near: Option<String> },
    #[error("node {0} is not attached to the registry")]
    NodeAway(String),
    #[error("no node is running that could host a republisher")]
    NoNodes,
    #[error("a node named {name} is already running at {address}")]
    NodeExists { name: String, address: String },
    #[error("a later start of node {0} has taken this one's place")]
    NodeReplaced(String),
}

/// The longest name of a node or publisher.
const MAX_NAME_BYTES: usize = 255;

impl Error {
    pub(crate) fn check_name(name: &str) -> Result<(), Self> {
        let fits = (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
        fits.then_some(()).ok_or(Self::BadName)
    }

    pub(crate) fn unknown<'a>(
        kind: &'static str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        let near =
            Self::check_name(name).ok().and_then(|()| streamgrid_model::sql::nearest(name, known));
        Self::Unknown { kind, name: name.to_owned(), near: near.map(str::to_owned) }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Sql(error) => return error.into(),
            Error::Malformed(_) | Error::BadName => Code::InvalidArgument,
            Error::TableExists(_)
            | Error::RepublisherExists(_)
            | Error::ProducerExists { .. }
            | Error::NodeExists { .. } => Code::AlreadyExists,
            Error::TableDropped | Error::Unknown { .. } => Code::NotFound,
            Error::NodeAway(_) | Error::NoNodes => Code::Unavailable,
            Error::NodeReplaced(_) => Code::FailedPrecondition,
        };
        Self::new(code, error.to_string())
    }
}
