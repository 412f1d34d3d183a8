//! Finding, among many sets of one column's values, those that hold a value.
//!
//! The sets' cuts divide the column into *segments*, and NULL is one more. These are the leaves of a
//! segment tree, in which an interval is listed at the few nodes that span it. The sets that hold a value
//! are listed on the way from its leaf to the root, and that way skips the nodes that list nothing.

use std::{hint::select_unpredictable, iter, ops::Range, sync::Arc};

use crate::{
    Batch, Values,
    condition::{Point, ValueSet},
    ordinal_of_double,
};

/// How many searches go in step, so that their loads overlap.
const LANES: usize = 8;

/// The cuts of some sets, ascending. A column has only one kind.
#[derive(Debug, Default)]
pub(super) struct Cuts {
    ordinals: Vec<i64>,
    texts: Vec<Arc<str>>,
}

impl Cuts {
    pub(super) fn of(sets: &[&ValueSet]) -> Self {
        let mut cuts = Self::default();
        for cut in sets.iter().flat_map(|set| set.cuts()) {
            match cut {
                Point::Ordinal(n) => cuts.ordinals.push(*n),
                Point::Text(text) => cuts.texts.push(text.clone()),
            }
        }
        cuts.ordinals.sort_unstable();
        cuts.ordinals.dedup();
        cuts.texts.sort_unstable();
        cuts.texts.dedup();
        cuts
    }

    /// The share of the segments that one of the sets spans. With no statistics of the rows, that is the
    /// best guess at its selectivity: people cut a column finely where it tells rows apart.
    pub(super) fn width(&self, set: &ValueSet) -> f64 {
        self.segments(set).map(|range| range.len()).sum::<usize>() as f64 / self.null() as f64
    }

    /// The segment of NULL, which is the last.
    fn null(&self) -> usize {
        self.ordinals.len() + self.texts.len() + 1
    }

    fn segments(&self, set: &ValueSet) -> impl Iterator<Item = Range<usize>> {
        let segment = |point: &Point| match point {
            Point::Ordinal(n) => self.ordinals.partition_point(|cut| cut <= n),
            Point::Text(text) => self.of_text(text),
        };
        let values = set
            .intervals()
            .map(move |(start, end)| segment(start)..end.map_or(self.null(), segment));
        values.chain(set.has_null().then_some(self.null()..self.null() + 1))
    }

    fn of_text(&self, text: &str) -> usize {
        self.texts.partition_point(|cut| **cut <= *text)
    }

    /// The segment of each value, by a search without branches.
    fn of_ordinals<T: Copy>(&self, values: &[T], ordinal: impl Fn(T) -> i64) -> Vec<u32> {
        let (cuts, mut segments) = (&self.ordinals[..], Vec::with_capacity(values.len()));
        if cuts.is_empty() {
            return vec![0; values.len()];
        }
        for values in values.chunks(LANES) {
            let (mut sought, mut bases, mut size) = ([0; LANES], [0; LANES], cuts.len());
            sought.iter_mut().zip(values).for_each(|(n, &value)| *n = ordinal(value));
            while size > 1 {
                let half = size / 2;
                for (base, n) in bases.iter_mut().zip(sought) {
                    *base = select_unpredictable(cuts[*base + half] <= n, *base + half, *base);
                }
                size -= half;
            }
            let found = bases.into_iter().zip(sought).take(values.len());
            segments.extend(found.map(|(base, n)| base as u32 + u32::from(cuts[base] <= n)));
        }
        segments
    }
}

/// Node 1 is the root, and the children of node `n` are `2n` and `2n + 1`. Node 0 stands for none.
#[derive(Debug)]
pub(super) struct Stabber {
    column: usize,
    cuts: Cuts,
    /// For each node, the first on its way to the root that lists anything, itself included.
    listing: Vec<u32>,
    /// Where each node's list begins in `lists`.
    starts: Vec<u32>,
    lists: Vec<u32>,
}

impl Stabber {
    /// Each set comes with the number by which it is to be known.
    pub(super) fn new(column: usize, sets: &[(u32, &ValueSet)]) -> Self {
        let cuts = Cuts::of(&Vec::from_iter(sets.iter().map(|&(_, set)| set)));
        let (leaves, mut listed) = (cuts.null() + 1, Vec::new());
        for &(number, set) in sets {
            for segments in cuts.segments(set) {
                let (mut start, mut end) = (segments.start + leaves, segments.end + leaves);
                while start < end {
                    listed.extend((start % 2 == 1).then_some((start, number)));
                    listed.extend((end % 2 == 1).then_some((end - 1, number)));
                    (start, end) = (start.div_ceil(2), end / 2);
                }
            }
        }
        listed.sort_unstable();
        let (mut starts, mut listing) = (vec![0; 2 * leaves + 1], vec![0; 2 * leaves]);
        listed.iter().for_each(|&(node, _)| starts[node + 1] += 1);
        for node in 1..2 * leaves {
            listing[node] = if starts[node + 1] > 0 { node as u32 } else { listing[node / 2] };
            starts[node + 1] += starts[node];
        }
        let lists = listed.into_iter().map(|(_, number)| number).collect();
        Self { column, cuts, listing, starts, lists }
    }

    /// The segment of each row.
    pub(super) fn leaves(&self, batch: &Batch) -> Vec<u32> {
        let (cuts, null) = (&self.cuts, self.cuts.null() as u32);
        let Some(column) = batch.columns().get(self.column) else { return vec![null; batch.len()] };
        let mut leaves = match column.values() {
            Values::BigInt(values) | Values::Timestamp(values) => cuts.of_ordinals(values, |n| n),
            Values::Double(values) => cuts.of_ordinals(values, ordinal_of_double),
            Values::Boolean(values) => cuts.of_ordinals(values, i64::from),
            Values::Signal(_) => vec![null; batch.len()],
            Values::Text(dictionary, codes) if codes.len() < dictionary.len() => {
                codes.iter().map(|&code| cuts.of_text(dictionary.get(code)) as u32).collect()
            }
            Values::Text(dictionary, codes) => {
                let by_code = Vec::from_iter(dictionary.iter().map(|it| cuts.of_text(it) as u32));
                codes.iter().map(|&code| by_code[code as usize]).collect()
            }
        };
        for (leaf, &valid) in leaves.iter_mut().zip(column.validity().unwrap_or_default()) {
            *leaf = if valid { *leaf } else { null };
        }
        leaves
    }

    /// The sets that hold the values of this segment, in lists that have none in common.
    #[inline]
    pub(super) fn stab(&self, leaf: u32) -> impl Iterator<Item = &[u32]> {
        let from = |node: usize| Some(self.listing[node] as usize).filter(|&node| node > 0);
        iter::successors(from(self.listing.len() / 2 + leaf as usize), move |node| from(node / 2))
            .map(|node| &self.lists[self.starts[node] as usize..self.starts[node + 1] as usize])
    }
}
