//! Summaries and partials as bytes. Decoding checks every invariant that other code relies on.

use std::sync::Arc;

use streamgrid_model::{DataType, Table, sql, wire::Malformed};

use super::{Measure, Operand, Partials, Summary, codec::*, partials::Extent};
use crate::aggregate::Packed;

/// A type travels as its place here.
const TYPES: [DataType; 6] = [
    DataType::BigInt,
    DataType::Double,
    DataType::Text,
    DataType::Boolean,
    DataType::Timestamp,
    DataType::Signal,
];

/// The most keys and states that a node computes for another. Every row of a frame can be a group, so
/// this bounds the frame.
const MAX_WIDTH: usize = 64;

impl Summary {
    /// Whether it is narrow enough for another node to compute it.
    pub fn can_travel(&self) -> bool {
        self.keys.len() + self.measures.len() <= MAX_WIDTH
    }

    /// For another node, with its expressions as SQL.
    pub fn encode(&self) -> Vec<u8> {
        let put = |bytes: &mut Vec<u8>, operands: &[Operand]| {
            put_count(bytes, operands.len());
            for (data_type, expr) in operands {
                put_count(bytes, TYPES.iter().take_while(|&it| it != data_type).count());
                put_bytes(bytes, expr.sql(&self.table).to_string().as_bytes());
            }
        };
        let mut bytes = Vec::new();
        put_signed(&mut bytes, self.pane.into());
        put(&mut bytes, &self.keys);
        put_count(&mut bytes, self.measures.len());
        for measure in &self.measures {
            measure.code().into_iter().for_each(|number| put_count(&mut bytes, number));
            put(&mut bytes, &measure.arguments);
            put(&mut bytes, measure.filter.as_slice());
        }
        bytes
    }

    /// `None` if this node cannot compute it on that table, or will not.
    pub fn decode(mut bytes: &[u8], table: Arc<Table>) -> Option<Self> {
        let bytes = &mut bytes;
        let (mut room, mut measured) = (2 * MAX_WIDTH, MAX_WIDTH);
        let mut operand = |bytes: &mut &[u8]| {
            room = room.checked_sub(1)?;
            let data_type = *TYPES.get(take_unsigned::<usize>(bytes)?)?;
            let (expr, found) =
                sql::expression(str::from_utf8(take_bytes(bytes)?).ok()?, &table).ok()?;
            found.is_none_or(|found| found == data_type).then_some((data_type, expr))
        };
        let (pane, keys) = (take_signed(bytes)?, take_list(bytes, &mut operand)?);
        let measures = take_list(bytes, |bytes| {
            measured = measured.checked_sub(1)?;
            let state = Measure::state_of([take_unsigned(bytes)?, take_unsigned(bytes)?])?;
            let arguments = take_list(bytes, &mut operand)?;
            Some(Measure { state, arguments, filter: take_list(bytes, &mut operand)?.pop() })
        })?;
        Self::new(table, pane, keys, measures).filter(|it| bytes.is_empty() && it.can_travel())
    }
}

impl Partials {
    /// For a node that knows their summary.
    pub fn encode(&self) -> Vec<u8> {
        let (mut bytes, Extent { rows, least, greatest }) = (Vec::new(), self.extent);
        put_unsigned(&mut bytes, rows.into());
        put_signed(&mut bytes, least.into());
        put_signed(&mut bytes, i128::from(greatest) - i128::from(least));
        put_count(&mut bytes, self.panes.len());
        for (number, groups) in &self.panes {
            put_signed(&mut bytes, (*number).into());
            groups.put(&mut bytes);
        }
        bytes
    }

    /// Reads partials of this summary, which stand for at most `u32::MAX` rows.
    pub fn decode(mut bytes: &[u8], summary: &Arc<Summary>) -> Result<Self, Malformed> {
        let partials = Self::take(&mut bytes, summary).filter(|_| bytes.is_empty());
        partials.ok_or(Malformed("partial aggregates do not fit their summary"))
    }

    fn take(bytes: &mut &[u8], summary: &Arc<Summary>) -> Option<Self> {
        let (rows, least) = (take_unsigned::<u32>(bytes)?.into(), take_signed::<i64>(bytes)?);
        let greatest = take_signed::<i128>(bytes)?.checked_add(least.into())?.try_into().ok()?;
        let (_, grouping) = summary.grouping();
        let pane = |bytes: &mut &[u8]| Some((take_signed(bytes)?, Packed::take(bytes, &grouping)?));
        let panes: Vec<(i64, _)> = take_list(bytes, pane)?;

        let numbers = least.div_euclid(summary.pane)..=i64::div_euclid(greatest, summary.pane);
        let is_sound = panes.is_sorted_by(|a, b| a.0 < b.0)
            && panes.iter().all(|(number, _)| numbers.contains(number))
            && panes.iter().map(|(_, groups)| groups.rows()).sum::<u64>() <= rows;
        let extent = Extent { rows, least, greatest };
        is_sound.then(|| Self { summary: summary.clone(), extent, panes })
    }
}
