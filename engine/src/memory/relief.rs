//! What an operator gives up when its query is short of memory, if the query has allowed that.
//!
//! Only an operator whose input is never taken back has a [`Lever`]. What it drops, the rest of the graph
//! never sees or sees leave, so no row is taken back that was not given.

use std::{hash::BuildHasher, time::Duration};

use foldhash::quality::FixedState;
use streamgrid_model::{Batch, plan::Relief};

use crate::{changes::Changes, row};

/// The same for all operators, so that a group above a join keeps the keys that the join does.
const SEED: FixedState = FixedState::with_seed(0x5eed);

/// The most times that a sample is halved.
const DEEPEST: u32 = 32;

/// How an operator can be made to hold less.
#[derive(Clone, Debug)]
pub(crate) enum Lever {
    /// It does without the rows whose values in these columns, for each input, are outside a sample.
    Sample { of: &'static str, keys: Vec<Vec<usize>> },
    /// Its window gets shorter, but no shorter than its slide.
    Window { length: i64, slide: i64 },
}

impl Lever {
    /// One that sheds by these keys, unless there are none or `relief` is another.
    pub(crate) fn shedding(relief: Relief, of: &'static str, keys: &[&[usize]]) -> Option<Self> {
        let applies = relief == Relief::Shed && keys.iter().all(|keys| !keys.is_empty());
        applies.then(|| Self::Sample { of, keys: keys.iter().map(|it| it.to_vec()).collect() })
    }

    /// How often it can halve.
    pub(crate) fn deepest(&self) -> u32 {
        match *self {
            Self::Sample { .. } => DEEPEST,
            Self::Window { length, slide } => (length / slide).checked_ilog2().unwrap_or(0),
        }
    }

    /// Those of an input's changes that the operator is to have, unless that is all.
    pub(crate) fn admit(&self, cut: Cut, side: usize, changes: &Changes) -> Option<Changes> {
        let Self::Sample { keys, .. } = self else { return None };
        let mut key = Vec::new();
        let kept = (0..changes.len() as u32)
            .filter(|&row| cut.keeps_row(&changes.batch, &keys[side], row as usize, &mut key));
        (cut.depth > 0).then(|| changes.take(&Vec::from_iter(kept)))
    }

    /// What becomes of the operator with this `label`.
    pub(crate) fn describe(&self, depth: u32, label: &str) -> String {
        match *self {
            Self::Sample { of, .. } => {
                format!("`{label}` keeps 1 in {} of its {of}", 1u64 << depth)
            }
            Self::Window { length, .. } => {
                let length = Duration::from_nanos((length >> depth).unsigned_abs());
                format!("`{label}` is shrunk to {length:.3?}")
            }
        }
    }
}

/// How far a lever is pulled. A deeper cut keeps a part of what a shallower one does.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    pub(crate) relief: Relief,
    /// How often the sample or the window has been halved.
    pub(crate) depth: u32,
}

impl Cut {
    /// Whether an encoded key is in the sample.
    pub(crate) fn keeps(self, key: &[u8]) -> bool {
        SEED.hash_one(key).leading_zeros() >= self.depth
    }

    pub(crate) fn keeps_row(
        self,
        batch: &Batch,
        keys: &[usize],
        row: usize,
        buffer: &mut Vec<u8>,
    ) -> bool {
        buffer.clear();
        row::put_key(buffer, batch, keys, row);
        self.keeps(buffer)
    }
}
