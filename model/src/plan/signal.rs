//! The table functions on signals: `REWINDOW`, `SAMPLES` and `SYNC`.

use super::{Operator, Plan};
use crate::{
    DataType::{Double, Signal, Timestamp},
    Field,
};

/// What a table function on signals does.
#[derive(Clone, Debug, PartialEq)]
pub enum SignalOperator {
    /// For each window that has some of a channel's samples: the keys, the signal, and the two bounds.
    /// The signal is NULL unless it fills the window at one rate.
    Rewindow(Rewindow),
    /// Each row once for each sample of a signal, with the sample's time, offset and value. The signal
    /// itself becomes NULL.
    Samples {
        /// The SIGNAL column.
        signal: usize,
        /// A time that the signal does not begin before, if the samples' times are to follow it.
        time: Option<usize>,
    },
    /// Each row of the first input that accepts a range, with what each lane has in that range.
    Sync(Sync),
}

/// The columns of an input that carries signals: the keys, the time, the signal, and for `SYNC` the
/// number of the lane. No signal begins before its time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Track {
    /// How many keys there are.
    pub keys: usize,
}

impl Track {
    /// The place of the time.
    pub fn time(self) -> usize {
        self.keys
    }

    /// The place of the signal.
    pub fn signal(self) -> usize {
        self.keys + 1
    }

    /// The place of the lane's number.
    pub fn lane(self) -> usize {
        self.keys + 2
    }
}

/// Windows of `size` that start at the multiples of `slide` from the epoch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rewindow {
    /// Its input.
    pub track: Track,
    /// Above zero.
    pub slide: i64,
    /// Above zero.
    pub size: i64,
    /// What those two count.
    pub unit: Unit,
}

/// What the lengths of a [`Rewindow`] count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    /// Nanoseconds.
    Nanos,
    /// Samples, at the signal's own rate.
    Samples,
}

/// XStream's Sync. The first input is the control stream, and the second the [`Track`] of all lanes.
#[derive(Clone, Debug, PartialEq)]
pub struct Sync {
    /// The control's columns that match the track's keys.
    pub keys: Vec<usize>,
    /// The control's columns for where a range starts and ends. The start is the earlier.
    pub range: [usize; 2],
    /// The control's column that says whether to accept the range. Without one, all are accepted.
    pub accept: Option<usize>,
    /// The longest range, in nanoseconds. It bounds how long samples are kept.
    pub longest: i64,
}

impl Sync {
    /// The second input.
    pub fn track(&self) -> Track {
        Track { keys: self.keys.len() }
    }

    /// The control's columns that it reads.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.keys.iter().copied().chain(self.range).chain(self.accept)
    }
}

impl Plan {
    /// See [`SignalOperator::Rewindow`]. This plan is the track.
    pub fn rewindow(self, rewindow: Rewindow) -> Self {
        let mut fields = self.fields.clone();
        fields.remove(rewindow.track.time());
        fields.extend(["window_start", "window_end"].map(|it| Field::new(it, Timestamp)));
        let operator = Operator::Signal(SignalOperator::Rewindow(rewindow));
        Self { operator, inputs: vec![self], fields }
    }

    /// See [`SignalOperator::Samples`].
    pub fn samples(self, signal: usize, time: Option<usize>) -> Self {
        let added =
            [("sample_time", Timestamp), ("sample_offset", Double), ("sample_value", Double)];
        let operator = Operator::Signal(SignalOperator::Samples { signal, time });
        self.extend(operator, added.map(|(name, data_type)| Field::new(name, data_type)))
    }

    /// See [`SignalOperator::Sync`]. This plan is the control stream.
    pub fn sync(self, track: Self, sync: Sync, lanes: impl IntoIterator<Item = String>) -> Self {
        let lanes = lanes.into_iter().map(|name| Field::new(name, Signal));
        let mut plan = self.extend(Operator::Signal(SignalOperator::Sync(sync)), lanes);
        plan.inputs.push(track);
        plan
    }
}
