//! Going through a sample without a table.

use std::collections::HashMap;

use streamgrid_model::sql::MAX_COLUMNS;

use super::{InferError, Votes};
use crate::read::{
    ReadError, Rejection,
    cells::{Cells, Split},
    csv::says_total,
    header::CANDIDATES,
    json::{self, Members, Text},
    lines::{Lines, NOT_UTF8},
    records::{Framed, Records},
    spelling::Spelling,
};

fn lines_of(sample: &[u8]) -> Lines {
    let mut lines = Lines::default();
    lines.feed(sample);
    lines.finish();
    lines
}

/// The named columns, and the line of the header.
pub(super) fn csv(
    sample: &[u8],
    spelling: &Spelling,
) -> Result<(Vec<Votes>, Option<u64>), InferError> {
    let from = spelling.options.header_line.map_or_else(|| header_line(sample, spelling), Ok)?;
    let (mut lines, mut records) = (lines_of(sample), Records::default());
    let unusable = |line, reason: &str| ReadError::Header { line, reason: reason.to_owned() };
    match records.next(&mut lines, from)? {
        Framed::Record => records.fix(),
        Framed::Broken { line, reason, .. } => return Err(unusable(line, reason).into()),
        Framed::Nothing => return Err(InferError::NoRows),
    }
    let header = str::from_utf8(lines.record()).map_err(|_| unusable(lines.first(), NOT_UTF8))?;
    let mut found = Vec::from_iter(records.cells().iter().map(|it| Votes::new(&it.text(header))));
    let (header, mut has_rows) = (header.to_owned(), false);
    loop {
        match (records.next(&mut lines, 0)?, records.cells()) {
            (Framed::Nothing, _) => break,
            (Framed::Record, cells) if cells.len() == found.len() => {
                let record = str::from_utf8(lines.record()).ok().filter(|it| *it != header);
                let is_sum = |record: &&str| {
                    says_total(&cells[0].text(record))
                        && cells.iter().any(|cell| cell.is_blank(record.as_bytes()))
                };
                if let Some(record) = record.filter(|record| !is_sum(record)) {
                    for (votes, cell) in found.iter_mut().zip(cells) {
                        votes.cell(cell.text(record).trim(), spelling);
                    }
                }
            }
            _ => {}
        }
        has_rows = true;
    }
    // One too many is enough for the table to be refused.
    let named = found.into_iter().filter(|votes| !votes.label.is_empty()).take(MAX_COLUMNS + 1);
    if has_rows { Ok((named.collect(), Some(from))) } else { Err(InferError::NoRows) }
}

/// One of the first records.
struct Candidate {
    line: u64,
    record: Vec<u8>,
    separator: u8,
    width: usize,
    filled: usize,
    is_words: bool,
}

impl Candidate {
    /// Whether another record has as many cells, when it is cut at this one's separator.
    fn is_as_wide_as(&self, other: &Self) -> bool {
        let mut cells = Cells::default();
        matches!(cells.split(&other.record, self.separator), Split::Complete)
            && cells.as_slice().len() == self.width
    }
}

/// The header is words only, is as wide as a record below it, and does not just carry on the
/// records above it. Of those that are so, it is the first with the most words.
fn header_line(sample: &[u8], spelling: &Spelling) -> Result<u64, InferError> {
    let (mut lines, mut records, mut top) = (lines_of(sample), Records::default(), Vec::new());
    for _ in 0..CANDIDATES {
        match records.next(&mut lines, 0)? {
            Framed::Nothing => break,
            Framed::Broken { .. } => continue,
            Framed::Record => {}
        }
        let (record, cells) = (lines.record(), records.cells());
        let mut votes = Votes::default();
        if let Ok(record) = str::from_utf8(record) {
            cells.iter().for_each(|cell| votes.cell(cell.text(record).trim(), spelling));
        }
        let is_remark =
            record.starts_with(b"sep=") || (record.starts_with(b"#") && cells.len() == 1);
        top.extend((!is_remark).then(|| Candidate {
            line: lines.first(),
            record: record.to_vec(),
            separator: records.separator(),
            width: cells.len(),
            filled: cells.iter().filter(|cell| !cell.is_blank(record)).count(),
            is_words: votes.are_words(),
        }));
    }
    let fits = |&(index, it): &(usize, &Candidate)| {
        let carries_on = |above: &Candidate| it.is_as_wide_as(above) && above.filled >= it.filled;
        it.is_words
            && top[index + 1..].iter().any(|below| it.is_as_wide_as(below))
            && !top[..index].iter().any(carries_on)
    };
    let best = top.iter().enumerate().filter(fits).rev().max_by_key(|(_, it)| it.filled);
    match (best, &top[..]) {
        (Some((_, header)), _) => Ok(header.line),
        (None, [] | [.., Candidate { is_words: true, .. }]) => Err(InferError::NoRows),
        (None, _) => Err(InferError::NoHeader),
    }
}

/// The keys that have values which a column can hold, in the order in which they first appear.
pub(super) fn json(sample: &[u8], spelling: &Spelling) -> Result<Vec<Votes>, InferError> {
    let (mut lines, mut unreadable) = (lines_of(sample), None);
    let (mut found, mut by_key) = (Vec::new(), HashMap::new());
    while let Some(line) = lines.next_line(<[u8]>::is_empty)? {
        if line.is_err() {
            continue;
        }
        let Members(members) = json::members(lines.record()).unwrap_or_else(|reason| {
            unreadable.get_or_insert(Rejection::of_row(lines.first(), reason));
            Members(Vec::new())
        });
        for (Text(key), value) in members {
            let value = value.get();
            let is_signal = crate::read::scalar::is_signal(value);
            if value.starts_with(['{', '[']) && !is_signal {
                unreadable.get_or_insert(Rejection::of_row(lines.first(), json::NESTED));
                continue;
            }
            if !by_key.contains_key(&*key) && found.len() <= MAX_COLUMNS {
                by_key.insert(key.to_string(), found.len());
                found.push(Votes::new(&key));
            }
            let Some(votes) = by_key.get(&*key).map(|&column| &mut found[column]) else { continue };
            match (value, serde_json::from_str(value)) {
                _ if is_signal => votes.signal(),
                ("null", _) => {}
                ("true" | "false", _) => votes.boolean(),
                (_, Ok(Text(text))) if spelling.is_null(&text) => {}
                (r#""NaN""# | r#""Infinity""# | r#""-Infinity""#, _) => votes.number("NaN"),
                (_, Ok(Text(text))) => votes.text(text.trim()),
                (number, Err(_)) => votes.number(number),
            }
        }
    }
    match unreadable {
        _ if !found.is_empty() => Ok(found),
        Some(first) => Err(InferError::Unreadable(first)),
        None => Err(InferError::NoRows),
    }
}
