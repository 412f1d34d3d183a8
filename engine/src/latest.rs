//! The latest row of each channel.
//!
//! The choice is a maximum, so rows may come in any order, and a result can be reduced again together
//! with others: each node reduces its own rows, and the one that asked reduces their answers.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use streamgrid_model::{Batch, BatchBuilder, DataType, Value, Values, ordinal_of_double};

/// What a channel takes beside its key, its row and the row's origin.
const CHANNEL_BYTES: usize = 64;

/// Superseded rows that may be kept however few channels there are.
const SLACK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
struct Best {
    time: i64,
    /// An index into the stored rows, followed by those of the batch that is being pushed.
    row: usize,
}

/// Keeps, for each key, the row that is last by event time and then by its *origin*, a `T`.
///
/// ```
/// use streamgrid_engine::Latest;
/// use streamgrid_model::{BatchBuilder, DataType, Timestamp, Value};
///
/// let types = [DataType::Text, DataType::Timestamp];
/// let mut rows = BatchBuilder::new(types);
/// for (host, time) in [("a", 2), ("b", 1), ("a", 1), ("b", 1)] {
///     rows.push([Value::from(host), Timestamp::from_nanos(time).into()]).unwrap();
/// }
/// let mut latest = Latest::new(types, vec![0], 1);
/// latest.push(&rows.finish(), |row| row);
/// assert_eq!(latest.finish().1, [0, 3]);
/// ```
#[derive(Debug)]
pub struct Latest<T> {
    key: Vec<usize>,
    time: usize,
    channels: IndexMap<Box<[u8]>, Best, RandomState>,
    key_bytes: usize,
    /// Each channel's best row, and some that have been superseded.
    rows: BatchBuilder,
    origins: Vec<T>,
    /// What `rows` took when it last had no superseded row.
    compact_bytes: usize,
}

impl<T: Ord + Clone> Latest<T> {
    /// For batches with columns of these types, among them the `key` and the event `time`.
    pub fn new(types: impl IntoIterator<Item = DataType>, key: Vec<usize>, time: usize) -> Self {
        Self {
            key,
            time,
            channels: IndexMap::default(),
            key_bytes: 0,
            rows: BatchBuilder::new(types),
            origins: Vec::new(),
            compact_bytes: 0,
        }
    }

    /// Takes in rows. `origin` is asked only about those that tie or are kept.
    pub fn push(&mut self, batch: &Batch, origin: impl Fn(usize) -> T) {
        let time = batch.columns().get(self.time).map(|column| column.values());
        let Some(Values::Timestamp(times)) = time else { return };
        let stored = self.origins.len();
        let (mut key, mut changed) = (Vec::new(), Vec::new());
        for (row, &time) in times.iter().enumerate() {
            key.clear();
            self.key.iter().for_each(|&column| encode(batch.columns()[column].get(row), &mut key));
            let candidate = Best { time, row: stored + row };
            let Some((channel, _, best)) = self.channels.get_full_mut(&*key) else {
                changed.push(self.channels.insert_full(key.as_slice().into(), candidate).0);
                self.key_bytes += key.len();
                continue;
            };
            let order = time.cmp(&best.time).then_with(|| match self.origins.get(best.row) {
                Some(other) => origin(row).cmp(other),
                None => origin(row).cmp(&origin(best.row - stored)),
            });
            if order.is_gt() {
                changed.extend((best.row < stored).then_some(channel));
                *best = candidate;
            }
        }
        let mut kept = Vec::with_capacity(changed.len());
        for channel in changed {
            let row = std::mem::replace(&mut self.channels[channel].row, self.origins.len());
            kept.push((row - stored) as u32);
            self.origins.push(origin(row - stored));
        }
        self.store(&batch.take(&kept));
        if self.origins.len() == self.channels.len() {
            self.compact_bytes = self.rows.bytes();
        } else if self.rows.bytes() > 2 * self.compact_bytes + SLACK_BYTES {
            self.compact();
        }
    }

    /// About how much memory the result needs. Superseded rows take at most as much again.
    pub fn bytes(&self) -> usize {
        self.compact_bytes + self.key_bytes + self.channels.len() * (CHANNEL_BYTES + size_of::<T>())
    }

    /// The latest rows and their origins, in the order of the origins.
    pub fn finish(mut self) -> (Batch, Vec<T>) {
        let mut order = Vec::from_iter(self.channels.values().map(|best| best.row as u32));
        order.sort_unstable_by_key(|&row| &self.origins[row as usize]);
        self.take(&order)
    }

    fn compact(&mut self) {
        let places = self.channels.values_mut().enumerate();
        let kept = places.map(|(place, best)| std::mem::replace(&mut best.row, place) as u32);
        let kept = Vec::from_iter(kept);
        let (rows, origins) = self.take(&kept);
        self.origins = origins;
        self.store(&rows);
        self.compact_bytes = self.rows.bytes();
    }

    fn take(&mut self, selection: &[u32]) -> (Batch, Vec<T>) {
        let origins = selection.iter().map(|&row| self.origins[row as usize].clone());
        (self.rows.finish().take(selection), origins.collect())
    }

    fn store(&mut self, batch: &Batch) {
        self.rows.extend(batch.columns().iter().map(AsRef::as_ref), 0..batch.len());
    }
}

/// Values that SQL takes for equal get the same bytes, and no others do.
fn encode(value: Value<'_>, key: &mut Vec<u8>) {
    let number = match &value {
        // No key is a signal.
        Value::Null | Value::Signal(_) => 0,
        Value::BigInt(n) => *n,
        Value::Double(x) => ordinal_of_double(*x),
        Value::Text(text) => text.len() as i64,
        Value::Boolean(b) => (*b).into(),
        Value::Timestamp(t) => t.as_nanos(),
    };
    key.extend(number.to_le_bytes());
    if let Value::Text(text) = value {
        key.extend(text.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use streamgrid_model::Timestamp;

    use super::*;

    const TYPES: [DataType; 4] =
        [DataType::Text, DataType::Text, DataType::Timestamp, DataType::Text];

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn it_agrees_with_a_plain_maximum(
            batches in prop::collection::vec(
                prop::collection::vec(("a{0,2}", "a{0,2}", 0..4_i64, any::<u32>()), 0..12),
                0..30,
            ),
        ) {
            // Wide rows, so that superseded ones have to be cleared out.
            let padded = |origin: u32| format!("{origin}{}", " ".repeat(60_000));
            let mut latest = Latest::new(TYPES, vec![0, 1], 2);
            let mut expected = BTreeMap::new();
            for rows in &batches {
                let mut batch = BatchBuilder::new(TYPES);
                for (a, b, time, origin) in rows {
                    let time_value = Timestamp::from_nanos(*time).into();
                    batch.push([Value::from(a), b.into(), time_value, padded(*origin).into()]).unwrap();
                    let best = expected.entry((a, b)).or_insert((*time, *origin));
                    *best = (*time, *origin).max(*best);
                }
                latest.push(&batch.finish(), |row| rows[row].3);
            }
            let mut expected = Vec::from_iter(expected.into_values().map(|(_, origin)| origin));
            expected.sort_unstable();
            let (batch, origins) = latest.finish();
            prop_assert_eq!(&origins, &expected);
            for (row, origin) in origins.into_iter().enumerate() {
                prop_assert!(batch.columns()[3].get(row) == padded(origin).into());
            }
        }
    }
}
