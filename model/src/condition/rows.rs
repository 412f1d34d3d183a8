//! Testing the rows of a batch, a column at a time.

use super::{Condition, Conjunction, Constraint, Point};
use crate::{Batch, Values, ordinal_of_double};

impl Condition {
    /// Keeps the selected rows on which it holds. The batch has all the table's columns.
    pub fn retain(&self, batch: &Batch, selection: &mut Vec<u32>) {
        if let [only] = self.boxes() {
            return only.retain(batch, selection);
        }
        let mut outside = selection.clone();
        self.exclude(batch, &mut outside);
        subtract(selection, &outside);
    }

    /// Keeps the selected rows on which it does not hold. The batch has all the table's columns.
    pub fn exclude(&self, batch: &Batch, selection: &mut Vec<u32>) {
        let mut inside = Vec::new();
        for each in self.boxes() {
            if let [only] = each.constraints() {
                only.keep(false, batch, selection);
            } else {
                inside.clone_from(selection);
                each.retain(batch, &mut inside);
                subtract(selection, &inside);
            }
        }
    }

    /// For a row that fails it, the column most to blame: the first that is wrong for the box that
    /// the row comes closest to.
    pub fn culprit(&self, batch: &Batch, row: usize) -> Option<usize> {
        let is_broken = |constraint: &&Constraint| {
            let mut selection = vec![row as u32];
            constraint.keep(true, batch, &mut selection);
            selection.is_empty()
        };
        let broken = self.boxes().iter().map(|each| each.constraints().iter().filter(is_broken));
        let closest = broken.map(Vec::from_iter).min_by_key(Vec::len)?;
        closest.first().map(|constraint| constraint.column)
    }
}

impl Conjunction {
    fn retain(&self, batch: &Batch, selection: &mut Vec<u32>) {
        for constraint in self.constraints() {
            constraint.keep(true, batch, selection);
        }
    }
}

impl Constraint {
    /// Whether one row satisfies it. A column that the batch lacks is NULL.
    pub(super) fn holds(&self, batch: &Batch, row: usize) -> bool {
        let column = batch.columns().get(self.column).filter(|column| !column.is_null(row));
        let Some(column) = column else { return self.values.has_null() };
        let cuts = self.values.cuts();
        let n = match column.values() {
            Values::BigInt(values) | Values::Timestamp(values) => values[row],
            Values::Double(values) => ordinal_of_double(values[row]),
            Values::Boolean(values) => values[row].into(),
            Values::Text(dictionary, codes) => return has_text(cuts, dictionary.get(codes[row])),
            Values::Signal(_) => return false,
        };
        has_ordinal(cuts, n)
    }

    /// Keeps the selected rows that satisfy it, or those that do not.
    fn keep(&self, wanted: bool, batch: &Batch, selection: &mut Vec<u32>) {
        let column = &batch.columns()[self.column];
        let cuts = self.values.cuts();
        let null = self.values.has_null();
        let sieve = Sieve { selection, validity: column.validity(), null, wanted };
        match column.values() {
            Values::BigInt(values) | Values::Timestamp(values) => {
                sieve.ordinals(cuts, |row| values[row]);
            }
            Values::Double(values) => sieve.ordinals(cuts, |row| ordinal_of_double(values[row])),
            Values::Boolean(values) => sieve.ordinals(cuts, |row| values[row].into()),
            Values::Signal(_) => sieve.run(|_| false),
            Values::Text(dictionary, codes) => {
                let has = |text: &str| has_text(cuts, text);
                if sieve.selection.len() < dictionary.len() {
                    return sieve.run(|row| has(dictionary.get(codes[row])));
                }
                let members: Vec<_> = dictionary.iter().map(has).collect();
                if sieve.validity.is_none() && members.iter().all(|&member| member == wanted) {
                    return;
                }
                sieve.run(|row| members[codes[row] as usize]);
            }
        }
    }
}

/// One pass over a selection, for whatever test of membership suits the column.
struct Sieve<'a> {
    selection: &'a mut Vec<u32>,
    validity: Option<&'a [bool]>,
    /// Whether NULL is a member.
    null: bool,
    /// Whether it is the members that stay.
    wanted: bool,
}

impl Sieve<'_> {
    fn ordinals(self, cuts: &[Point], ordinal: impl Fn(usize) -> i64) {
        match *cuts {
            [Point::Ordinal(start)] => self.run(|row| ordinal(row) >= start),
            [Point::Ordinal(start), Point::Ordinal(end)] => self.run(|row| {
                let n = ordinal(row);
                (start <= n) & (n < end)
            }),
            _ => self.run(|row| has_ordinal(cuts, ordinal(row))),
        }
    }

    fn run(self, is_member: impl Fn(usize) -> bool) {
        let Self { selection, validity, null, wanted } = self;
        match validity {
            None => compact(selection, |row| is_member(row) == wanted),
            Some(valid) => {
                compact(selection, |row| if valid[row] { is_member(row) } else { null } == wanted);
            }
        }
    }
}

#[inline]
fn has_ordinal(cuts: &[Point], n: i64) -> bool {
    cuts.partition_point(|cut| matches!(*cut, Point::Ordinal(cut) if cut <= n)) % 2 == 1
}

fn has_text(cuts: &[Point], text: &str) -> bool {
    cuts.partition_point(|cut| matches!(cut, Point::Text(cut) if **cut <= *text)) % 2 == 1
}

/// `Vec::retain` without a branch on the outcome, which the data makes hard to predict.
fn compact(selection: &mut Vec<u32>, mut keep: impl FnMut(usize) -> bool) {
    let rows = selection.as_mut_slice();
    let mut kept = 0;
    for at in 0..rows.len() {
        let row = rows[at];
        rows[kept] = row;
        kept += usize::from(keep(row as usize));
    }
    selection.truncate(kept);
}

/// Takes out `part`, which is a subsequence of the selection.
fn subtract(selection: &mut Vec<u32>, part: &[u32]) {
    let mut next = 0;
    compact(selection, |row| {
        let found = part.get(next).is_some_and(|&other| other as usize == row);
        next += usize::from(found);
        !found
    });
}
