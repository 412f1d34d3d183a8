//! Errors as gRPC statuses.

use tonic::Status;

use super::Malformed;
use crate::sql::{SqlError, SqlErrorKind};

impl From<Malformed> for Status {
    fn from(error: Malformed) -> Self {
        Self::invalid_argument(error.to_string())
    }
}

impl From<SqlError> for Status {
    fn from(error: SqlError) -> Self {
        match error.kind() {
            SqlErrorKind::Invalid => Self::invalid_argument(error.to_string()),
            SqlErrorKind::Forbidden => Self::permission_denied(error.to_string()),
            SqlErrorKind::UnknownTable => Self::not_found(error.to_string()),
        }
    }
}
