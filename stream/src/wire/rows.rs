//! Rows with their identities, as frames and records carry them.

use streamgrid_model::{Batch, wire::Malformed};
use streamgrid_proto::v1;

use crate::{Position, Rows, Span, rows::Series};

impl Rows {
    pub(crate) fn decode(
        batch: Option<v1::Batch>,
        sequences: &[i64],
        arrivals: &[i64],
    ) -> Result<Self, Malformed> {
        let batch = batch.map(Batch::try_from).transpose()?.unwrap_or_default();
        Ok(Self {
            sequences: decode_steps(sequences, batch.len())?,
            arrivals: decode_steps(arrivals, batch.len())?,
            batch,
        })
    }

    /// Whether the rows from `start` on can be those of `span`: enough, in order and in its range.
    pub(crate) fn fill(&self, span: Span, start: usize) -> bool {
        let end = start.saturating_add(span.rows);
        let position = |row| Position { sequence: self.sequence(row), ..span.through };
        span.after <= span.through
            && end <= self.len()
            && self.sequences.ascends(start..end)
            && (start == end || (span.after < position(start) && position(end - 1) <= span.through))
    }
}

/// Pairs of a step and a count: that many rows each differ by the step from the row before.
pub(crate) fn encode_steps(series: &Series) -> Vec<i64> {
    let (mut pairs, mut last) = (Vec::<[i64; 2]>::new(), 0_i64);
    for (first, step, count) in series.runs(0..series.len()) {
        let (step, more) = (i64::from(step), count as i64 - 1);
        for [step, count] in [[first.wrapping_sub(last), 1], [step, more]] {
            match pairs.last_mut() {
                Some([same, total]) if *same == step => *total += count,
                _ => pairs.extend((count > 0).then_some([step, count])),
            }
        }
        last = first.wrapping_add(step * more);
    }
    pairs.into_flattened()
}

fn decode_steps(pairs: &[i64], rows: usize) -> Result<Series, Malformed> {
    const MISFIT: Malformed = Malformed("rows, sequences and arrivals differ in number");
    let (mut series, mut last) = (Series::default(), 0_i64);
    for &[step, count] in pairs.as_chunks().0 {
        if count.cast_unsigned() > (rows - series.len()) as u64 {
            return Err(MISFIT);
        }
        let value = |n| last.wrapping_add(step.wrapping_mul(n));
        match i32::try_from(step) {
            Ok(short) => series.push(value(1), short, count as usize),
            Err(_) => (1..=count).for_each(|n| series.push(value(n), 0, 1)),
        }
        last = value(count);
    }
    if series.len() == rows { Ok(series) } else { Err(MISFIT) }
}
