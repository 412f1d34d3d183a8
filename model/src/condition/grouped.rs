//! Testing rows against many conditions at once: the *grouped filter* of CACQ, as TelegraphCQ has it.
//!
//! Each box is filed under the column in which it is narrowest. A row [stabs](stabber) each column that
//! has boxes, and only the *candidates* that this yields are tested on their other columns. So a row
//! costs the logarithm of the number of conditions, plus its candidates.

mod stabber;

use std::collections::BTreeMap;

use super::{Condition, Constraint};
use crate::Batch;
use stabber::{Cuts, Stabber};

/// A condition is *broad* if it is a candidate for more than one row in so many. Listing its rows one by
/// one then costs more than testing it alone, a column at a time.
const BROAD: usize = 64;

/// Candidates for each row, and for each condition, that a batch may have beyond that.
const SLACK: usize = 4;

/// Finds, for each of many conditions on one table, the rows that satisfy it.
///
/// ```
/// use streamgrid_model::{BatchBuilder, Condition, GroupedFilter, Schema, Timestamp, Value, sql};
///
/// let create = sql::statement("CREATE TABLE t (n BIGINT)", &Schema::default())?;
/// let sql::Statement::CreateTable { table, .. } = create else { unreachable!() };
/// let condition = |text| sql::filter(text, &table).map(|it| Condition::covering(&it, &table));
/// let mut filter = GroupedFilter::new([&condition("n < 3")?, &condition("n = 9")?, &condition("n > 1")?]);
///
/// let mut rows = BatchBuilder::new(table.types());
/// for n in [1, 2, 3] {
///     rows.push([Value::from(n), Timestamp::from_nanos(0).into()]).unwrap();
/// }
/// let matches = filter.apply(&rows.finish()).unwrap();
/// assert_eq!(Vec::from_iter(matches.iter()), [(0, &[0, 1][..]), (2, &[1, 2])]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
pub struct GroupedFilter {
    entries: Vec<Entry>,
    stabbers: Vec<Stabber>,
    /// The entries of boxes that constrain nothing.
    everywhere: Vec<u32>,
    /// By condition. All are zero between batches.
    counts: Vec<Count>,
}

/// One box.
#[derive(Debug)]
struct Entry {
    condition: u32,
    /// Its constraints but the one that it is filed under.
    rest: Box<[Constraint]>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Count {
    rows: u32,
    /// The row after the last that matched, since a row may lie in several boxes of a condition.
    next: u32,
}

/// The rows of one batch that each condition holds on.
#[derive(Debug, Default)]
pub struct Matches {
    /// Each condition that has any, and where they end in `rows`.
    ends: Vec<(u32, u32)>,
    rows: Vec<u32>,
}

/// A batch had too many candidates to list, because of the conditions with these numbers.
#[derive(Debug, PartialEq)]
pub struct Broad(pub Vec<usize>);

impl Matches {
    /// The number of each condition that holds on any row, with those rows in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &[u32])> {
        self.ends.iter().scan(0, |start, &(condition, end)| {
            let start = std::mem::replace(start, end);
            Some((condition as usize, &self.rows[start as usize..end as usize]))
        })
    }
}

impl GroupedFilter {
    /// Numbers the conditions from 0.
    pub fn new<'a>(conditions: impl IntoIterator<Item = &'a Condition>) -> Self {
        let conditions = Vec::from_iter(conditions);
        let mut by_column = BTreeMap::<_, Vec<_>>::new();
        for constraint in conditions.iter().flat_map(|condition| condition.constraints()) {
            by_column.entry(constraint.column).or_default().push(&constraint.values);
        }
        let cuts = BTreeMap::from_iter(by_column.into_iter().map(|(at, all)| (at, Cuts::of(&all))));

        let mut filter =
            Self { counts: vec![Count::default(); conditions.len()], ..Self::default() };
        let mut filed = BTreeMap::<_, Vec<_>>::new();
        for (condition, boxes) in (0..).zip(conditions.iter().map(|it| it.boxes())) {
            for constraints in boxes.iter().map(|each| each.constraints()) {
                let width = |it: &Constraint| cuts[&it.column].width(&it.values);
                let narrowest = constraints.iter().min_by(|a, b| width(a).total_cmp(&width(b)));
                let entry = filter.entries.len() as u32;
                match narrowest {
                    Some(it) => filed.entry(it.column).or_default().push((entry, &it.values)),
                    None => filter.everywhere.push(entry),
                }
                let rest = constraints
                    .iter()
                    .filter(|it| Some(it.column) != narrowest.map(|it| it.column));
                filter.entries.push(Entry { condition, rest: rest.cloned().collect() });
            }
        }
        filter.stabbers.extend(filed.iter().map(|(&column, sets)| Stabber::new(column, sets)));
        filter
    }

    /// The rows of `batch` on which each condition holds. A column that it lacks is NULL.
    ///
    /// The work is bounded: it stops once the conditions are, on average, too broad to gain from an index.
    pub fn apply(&mut self, batch: &Batch) -> Result<Matches, Broad> {
        let leaves = Vec::from_iter(self.stabbers.iter().map(|stabber| stabber.leaves(batch)));
        let Self { entries, stabbers, everywhere, counts } = self;
        let candidates = |row: usize| {
            let stabbed = stabbers.iter().zip(&leaves).flat_map(move |(it, at)| it.stab(at[row]));
            stabbed.chain([&everywhere[..]]).flatten().map(|&entry| &entries[entry as usize])
        };
        let budget = SLACK * batch.len() + counts.len() * (SLACK + batch.len() / BROAD);
        let (mut ends, mut found, mut tried) = (Vec::new(), Vec::new(), 0);
        for row in 0..batch.len() {
            candidates(row).for_each(|Entry { condition, rest }| {
                tried += 1;
                let count = &mut counts[*condition as usize];
                if count.next <= row as u32 && rest.iter().all(|it| it.holds(batch, row)) {
                    ends.extend((count.rows == 0).then_some((*condition, 0)));
                    *count = Count { rows: count.rows + 1, next: row as u32 + 1 };
                    found.push((*condition, row as u32));
                }
            });
            if tried > budget {
                counts.fill(Count::default());
                let mut tries = vec![0; counts.len()];
                (0..=row).flat_map(candidates).for_each(|it| tries[it.condition as usize] += 1);
                let is_broad = |&condition: &usize| tries[condition] > SLACK + row / BROAD;
                return Err(Broad((0..tries.len()).filter(is_broad).collect()));
            }
        }

        // A counting sort, which looks only at the conditions that have rows.
        let (mut rows, mut total) = (vec![0; found.len()], 0);
        for (condition, end) in &mut ends {
            let count = &mut counts[*condition as usize];
            (count.next, *end) = (total, total + count.rows);
            total = *end;
        }
        for (condition, row) in found {
            let count = &mut counts[condition as usize];
            rows[count.next as usize] = row;
            count.next += 1;
        }
        ends.iter().for_each(|&(condition, _)| counts[condition as usize] = Count::default());
        Ok(Matches { ends, rows })
    }
}
