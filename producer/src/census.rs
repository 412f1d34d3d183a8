//! Counts a producer's channels, so that a key that takes ever new values is stopped at its source.

use std::{collections::BTreeMap, hash::BuildHasher};

use foldhash::quality::FixedState;
use hashbrown::HashTable;
use streamgrid_model::{Batch, Column, Table, Timestamp, Values};

use crate::Rejection;

/// The channels that have had a row lately, by the hashes of their keys.
///
/// A channel is forgotten once it has been silent for between one and two retention periods.
#[derive(Debug, Default)]
pub(crate) struct Census {
    current: HashTable<u64>,
    /// Those of the period before that have not been seen since.
    previous: HashTable<u64>,
    period_began: Timestamp,
    /// For each key column, the registers of a HyperLogLog. They only have to show which has most values.
    variety: Vec<[u8; 32]>,
}

impl Census {
    /// Takes in the channels of a batch, and returns the rows for which there is no room.
    pub(crate) fn admit(
        &mut self,
        batch: &Batch,
        table: &Table,
        producer: &str,
        now: Timestamp,
    ) -> BTreeMap<u32, Rejection> {
        if self.period_began < now.saturating_sub(table.options.retention) {
            (self.previous, self.period_began) = (std::mem::take(&mut self.current), now);
        }
        let columns = Vec::from_iter(table.key.iter().map(|&key| hashes(&batch.columns()[key])));
        let mut channels = vec![0_u64; batch.len()];
        for column in &columns {
            for (channel, hash) in channels.iter_mut().zip(column) {
                *channel = channel.rotate_left(23).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ hash;
            }
        }
        let mut refused = Vec::new();
        for (row, &channel) in channels.iter().enumerate() {
            if self.current.find(channel, |&known| known == channel).is_none()
                && !self.add(channel, columns.iter().map(|column| column[row]), table)
            {
                refused.push(row as u32);
            }
        }
        let widest = table.key.iter().zip(&self.variety).max_by_key(|(_, registers)| {
            registers.iter().map(|&rank| u32::from(rank)).sum::<u32>()
        });
        let rejection = || Rejection {
            column: widest.map(|(&column, _)| table.columns[column].name.clone()),
            reason: format!(
                "producer {producer} has reached max_channels, {}; this is the key column with the most values",
                table.options.max_channels
            ),
        };
        refused.into_iter().map(|row| (row, rejection())).collect()
    }

    /// Adds a channel that is new in this period, if there is room.
    fn add(
        &mut self,
        channel: u64,
        key: impl ExactSizeIterator<Item = u64>,
        table: &Table,
    ) -> bool {
        self.variety.resize(key.len(), [0; _]);
        for (registers, hash) in self.variety.iter_mut().zip(key) {
            let register = &mut registers[hash as usize % 32];
            *register = Ord::max(*register, hash.leading_zeros() as u8 + 1);
        }
        let returning =
            self.previous.find_entry(channel, |&known| known == channel).map(|e| e.remove().0);
        let room = returning.is_ok()
            || ((self.current.len() + self.previous.len()) as u64) < table.options.max_channels;
        if room {
            self.current.insert_unique(channel, channel, |&hash| hash);
        }
        room
    }
}

fn hashes(column: &Column) -> Vec<u64> {
    let hasher = FixedState::default();
    match column.values() {
        Values::BigInt(values) | Values::Timestamp(values) => {
            values.iter().map(|value| hasher.hash_one(value)).collect()
        }
        Values::Double(values) => values.iter().map(|x| hasher.hash_one(x.to_bits())).collect(),
        Values::Boolean(values) => values.iter().map(|value| hasher.hash_one(value)).collect(),
        // No key is a signal.
        Values::Signal(signals) => vec![0; signals.len()],
        Values::Text(dictionary, codes) => {
            let entries = Vec::from_iter(dictionary.iter().map(|text| hasher.hash_one(text)));
            codes.iter().map(|&code| entries[code as usize]).collect()
        }
    }
}
