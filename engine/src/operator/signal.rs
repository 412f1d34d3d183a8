//! The operators on signals, after XStream (Girod and others).
//!
//! A row's signal begins at or after the row's time. So once the watermark has passed a time, all the
//! samples before it have come.

mod grid;
mod rewindow;
mod samples;
mod sync;
mod tape;

use streamgrid_model::{EvalError, SigSeg, Timestamp};

pub(crate) use self::{rewindow::Rewindowing, samples::Samples, sync::Syncing};
use crate::{
    Failure, QueryError,
    changes::{Changes, END, after, integers},
};

/// When all the samples before some time have come.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Due {
    /// How long after its last instant. If there is none, only at `last`.
    pub(crate) delay: Option<i64>,
    pub(crate) last: Option<i64>,
}

impl Due {
    /// The instant for the samples before `end`.
    fn of(self, end: i64) -> i64 {
        let due = self.delay.map_or(END, |delay| after(end.saturating_sub(1), delay));
        due.min(self.last.unwrap_or(END))
    }

    /// The greatest end whose instant the `watermark` has passed.
    fn passed(self, watermark: i64) -> i64 {
        self.delay.map_or(i64::MIN, |delay| watermark.saturating_sub(delay))
    }
}

/// A row's time and signal, unless one is NULL or there are no samples.
fn stretch<'a>(
    changes: &'a Changes,
    [time, signal]: [usize; 2],
    row: usize,
    operator: &str,
) -> Result<Option<(i64, &'a SigSeg)>, QueryError> {
    let (times, signals) = (changes.column(time), changes.column(signal));
    let (time, signal) = (integers(times)[row], &signals.signals()[row]);
    if times.is_null(row) || signals.is_null(row) || signal.is_empty() {
        return Ok(None);
    }
    if signal.start().as_nanos() < time.saturating_sub(signal.slack()) {
        let (start, time) = (signal.start(), Timestamp::from_nanos(time));
        let why = format!(
            "a signal that begins at {start}, before its row's time of {time} (an earlier time, as \
             by ts - INTERVAL '…' in a subquery, would do),"
        );
        return Err(Failure::new(EvalError::Invalid(why.into()), operator).into());
    }
    Ok(Some((time, signal)))
}
