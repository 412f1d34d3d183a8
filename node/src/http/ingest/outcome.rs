//! What a writer is told.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use tonic::{Code, Status};

use super::{Demand, Error, Protocol};

/// How many rejections an answer spells out.
const SHOWN: usize = 10;

pub(super) struct Outcome {
    /// What the request's parts are called.
    part: &'static str,
    pub(super) stored: usize,
    rejected: usize,
    /// Those among them whose table does not exist.
    homeless: usize,
    /// Those that the token does not allow.
    denied: usize,
    /// The first few, by the number of their part.
    reasons: BTreeMap<u64, String>,
}

impl Outcome {
    pub(super) fn new(protocol: Protocol) -> Self {
        let part = if protocol == Protocol::Line { "line" } else { "series" };
        Self { part, stored: 0, rejected: 0, homeless: 0, denied: 0, reasons: BTreeMap::new() }
    }

    pub(super) fn reject(&mut self, number: u64, column: Option<&str>, reason: &str) {
        self.rejected += 1;
        let column = column.map(|name| format!(", column {name}")).unwrap_or_default();
        self.reasons.insert(number, format!("{} {number}{column}: {reason}", self.part));
        if self.reasons.len() > SHOWN {
            self.reasons.pop_last();
        }
    }

    pub(super) fn refuse_table(&mut self, demand: &Demand, status: &Status) {
        self.reject(demand.first, None, status.message());
        self.rejected += demand.rows - 1;
        match status.code() {
            Code::NotFound => self.homeless += demand.rows,
            Code::PermissionDenied => self.denied += demand.rows,
            _ => {}
        }
    }

    pub(super) fn into_result(self) -> Result<(), Error> {
        let Self { stored, rejected, homeless, denied, reasons, .. } = self;
        if rejected == 0 {
            return Ok(());
        }
        let status = match stored {
            0 if denied > 0 => StatusCode::FORBIDDEN,
            0 if homeless == rejected => StatusCode::NOT_FOUND,
            _ => StatusCode::BAD_REQUEST,
        };
        // Clients of InfluxDB 1 look for these first two words, and then do not try again.
        let head = format!("partial write: stored {stored}, rejected {rejected}");
        let lines = Vec::from_iter([head].into_iter().chain(reasons.into_values()));
        Err(Error::new(status, lines.join("\n")))
    }
}
