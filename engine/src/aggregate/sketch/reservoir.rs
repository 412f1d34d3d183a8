//! A uniform sample without replacement: the rows that have drawn the lowest lots.

use streamgrid_model::DataType;

use crate::{
    aggregate::{
        Multiset,
        scalar::{Item, Scalar},
    },
    summary::codec::{put_count, put_signed, take_list, take_signed},
};

pub(in crate::aggregate) struct Reservoir {
    size: usize,
    /// By lot.
    drawn: Multiset<(i64, Scalar)>,
    bytes: isize,
}

impl Reservoir {
    pub(super) fn new(size: usize) -> Self {
        Self { size, drawn: Multiset::default(), bytes: 0 }
    }

    pub(super) fn offer(&mut self, lot: i64, value: impl FnOnce() -> Scalar) {
        if self.drawn.len() == self.size
            && self.drawn.last().is_some_and(|&(highest, _)| lot > highest)
        {
            return;
        }
        let value = value();
        self.bytes += value.footprint();
        self.drawn.insert((lot, value));
        if self.drawn.len() > self.size {
            self.bytes -= self.drawn.pop_last().map_or(0, |(_, value)| value.footprint());
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        other.drawn.iter().for_each(|(lot, value)| self.offer(*lot, || value.clone()));
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &Scalar> {
        self.drawn.iter().map(|(_, value)| value)
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.unsigned_abs() + 24 * self.drawn.len()
    }

    pub(super) fn put(&self, bytes: &mut Vec<u8>) {
        put_count(bytes, self.drawn.len());
        for (lot, value) in self.drawn.iter() {
            put_signed(bytes, (*lot).into());
            value.put(bytes);
        }
    }

    pub(super) fn take(&mut self, bytes: &mut &[u8], input: DataType) -> Option<()> {
        let drawn =
            take_list(bytes, |bytes| Some((take_signed(bytes)?, Scalar::take(bytes, input)?)))?;
        drawn.into_iter().for_each(|(lot, value)| self.offer(lot, || value));
        Some(())
    }
}
