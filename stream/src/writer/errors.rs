//! Why a log and its table do not come together.

use std::{io, path::PathBuf};

use streamgrid_model::Field;

/// Rows know their columns only by position, and the registry has put another column in the place of one.
#[derive(Debug, thiserror::Error)]
#[error(
    "its column {} {} stands where this node's rows have {} {}, as happens when an older catalog is restored; \
     restore a newer one, or drop the table", new.name, new.data_type, old.name, old.data_type
)]
pub struct ColumnConflict {
    pub(super) old: Field,
    pub(super) new: Field,
}

/// Why a log was not opened.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// Its files cannot be read.
    #[error("cannot read the log in {}: {cause}", directory.display())]
    Unreadable {
        /// The log's.
        directory: PathBuf,
        /// From the operating system.
        cause: io::Error,
    },
    /// Its rows do not fit the table.
    #[error(transparent)]
    Conflict(#[from] ColumnConflict),
}
