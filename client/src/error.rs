//! What can go wrong, and whether to try again.

use std::{fmt, sync::Arc};

use streamgrid_model::wire::Malformed;
use streamgrid_proto::transport_failure;
use tonic::{Code, Status};

/// A failed call. Its message is for people, and its [kind](Self::kind) for programs.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Arc<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    rejection: Option<Rejection>,
    in_doubt: u64,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The node or the registry is out of reach.
    Unavailable,
    /// A limit was reached, which the message names, or the node's disk is full.
    ResourceExhausted,
    /// The request is wrong. For SQL, the message points at the place.
    InvalidArgument,
    /// There is no such table, or it was dropped during the call.
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// The grid's state forbids the request; the message says what to change.
    FailedPrecondition,
    /// A message was too large, or a query's arithmetic failed on a row.
    OutOfRange,
    /// Rows were not stored; see [`Error::rejection`]. The publisher can go on.
    Rejected,
    /// The token is missing, unknown, revoked or expired.
    Unauthenticated,
    /// The token does not allow this.
    PermissionDenied,
    /// The server failed, or broke the protocol.
    Internal,
}

/// Why a row was not stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rejection {
    /// The row's number: its place among the rows given to the publisher, from 1, unless it was
    /// [given one](crate::Publisher::publish_numbered).
    pub row: u64,
    /// The column at fault, unless it is the row as a whole.
    pub column: Option<String>,
    /// What is wrong, for a person to read.
    pub reason: String,
}

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the same request may succeed later. Back off between attempts.
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind(), ErrorKind::Unavailable | ErrorKind::ResourceExhausted)
    }

    /// For [`ErrorKind::Rejected`], the first row that was.
    pub fn rejection(&self) -> Option<&Rejection> {
        self.0.rejection.as_ref()
    }

    /// For the error that ended a publisher: how many rows were sent, and neither acknowledged nor
    /// refused. They follow the acknowledged ones, and may or may not be stored. No later row is.
    pub fn rows_in_doubt(&self) -> u64 {
        self.0.in_doubt
    }

    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        Self(Arc::new(Details { kind, message, rejection: None, in_doubt: 0 }))
    }

    /// Adds what became of a publisher's unacknowledged rows.
    pub(crate) fn leaving(self, in_doubt: usize, not_stored: usize) -> Self {
        let rows = |n| if n == 1 { "1 row".to_owned() } else { format!("{n} rows") };
        let message = match (in_doubt, not_stored) {
            (0, 0) if self.kind() != ErrorKind::Unavailable => return self,
            (_, 0) => format!("{self}; {} in doubt", rows(in_doubt)),
            (0, _) if self.kind() != ErrorKind::Unavailable => {
                format!("{self}; {} not stored", rows(not_stored))
            }
            _ => format!("{self}; {} in doubt, {} not stored", rows(in_doubt), rows(not_stored)),
        };
        let in_doubt = in_doubt as u64;
        Self(Arc::new(Details { kind: self.kind(), message, rejection: None, in_doubt }))
    }

    pub(crate) fn rejected(first: Rejection, rows: u64) -> Self {
        let message = match rows {
            1 => format!("rejected {first}"),
            _ => format!("rejected {rows} rows, starting with {first}"),
        };
        let rejection = Some(first);
        Self(Arc::new(Details { kind: ErrorKind::Rejected, message, rejection, in_doubt: 0 }))
    }

    pub(crate) fn malformed(error: Malformed) -> Self {
        Self::new(ErrorKind::Internal, format!("the server sent a {error}"))
    }

    pub(crate) fn from_status(status: &Status, address: &str) -> Self {
        if let Some(cause) = transport_failure(status) {
            let message = format!("lost the connection to {address}: {cause}");
            return Self::new(ErrorKind::Unavailable, message);
        }
        let message = status.message();
        let kind = match status.code() {
            Code::Unavailable => {
                return Self::new(ErrorKind::Unavailable, format!("{address}: {message}"));
            }
            Code::Unimplemented => {
                let message = format!("{address} is not a node: a registry carries no rows");
                return Self::new(ErrorKind::FailedPrecondition, message);
            }
            Code::ResourceExhausted => ErrorKind::ResourceExhausted,
            Code::InvalidArgument => ErrorKind::InvalidArgument,
            Code::NotFound => ErrorKind::NotFound,
            Code::AlreadyExists => ErrorKind::AlreadyExists,
            Code::FailedPrecondition => ErrorKind::FailedPrecondition,
            Code::Unauthenticated => ErrorKind::Unauthenticated,
            Code::PermissionDenied => ErrorKind::PermissionDenied,
            Code::OutOfRange => ErrorKind::OutOfRange,
            _ => return Self::new(ErrorKind::Internal, format!("{address} failed: {message}")),
        };
        Self::new(kind, message.to_owned())
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.column {
            Some(column) => write!(f, "row {}, column {column}: {}", self.row, self.reason),
            None => write!(f, "row {}: {}", self.row, self.reason),
        }
    }
}
