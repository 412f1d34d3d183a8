//! Predicates on one column and constants: the common case, and the fast one.
//!
//! A check reads the column in place and narrows a selection vector. Text is tested at most once
//! for each entry of its dictionary.

use std::cmp::Ordering;

use streamgrid_model::{
    Column, Comparison, Dictionary, Pattern, Value, Values, compare_bigint_with_double,
    ordinal_of_double,
};

use crate::selection::keep;

#[derive(Clone, Debug)]
pub(crate) enum Check {
    IsNull,
    /// The outcomes for a value below, equal to and above the constant.
    Compare([bool; 3], Value<'static>),
    In(Box<Set>),
    Like(Pattern),
}

const ORDERINGS: [Ordering; 3] = [Ordering::Less, Ordering::Equal, Ordering::Greater];

impl Check {
    /// `x op constant`
    pub(crate) fn before(op: Comparison, constant: &Value<'static>) -> Self {
        Self::Compare(ORDERINGS.map(|ordering| op.accepts(ordering)), constant.clone())
    }

    /// `constant op x`
    pub(crate) fn after(op: Comparison, constant: &Value<'static>) -> Self {
        Self::Compare(ORDERINGS.map(|ordering| op.accepts(ordering.reverse())), constant.clone())
    }

    /// `x IN (values)`
    pub(crate) fn among(values: &[Value<'_>]) -> Self {
        Self::In(Set::new(values).into())
    }

    /// Keeps the selected rows on which the check is `truth`.
    pub(crate) fn retain(&self, truth: bool, column: &Column, selection: &mut Vec<u32>) {
        match (self, column.validity()) {
            (Self::IsNull, Some(valid)) => return keep(selection, |row| valid[row] != truth),
            (_, Some(valid)) => keep(selection, |row| valid[row]),
            (_, None) => {}
        }
        match (self, column.values()) {
            (Self::IsNull, _) if !truth => {}
            (Self::Compare(outcomes, constant), values) => {
                compare(outcomes.map(|outcome| outcome == truth), values, constant, selection);
            }
            // A value that is not found might be the list's NULL, so the check is never FALSE.
            (Self::In(set), values) if truth || !set.has_null => {
                set.retain(truth, values, selection)
            }
            (Self::Like(pattern), Values::Text(dictionary, codes)) => {
                keep_text(selection, dictionary, codes, |text| pattern.matches(text) == truth);
            }
            _ => selection.clear(),
        }
    }

    /// The outcome for every row.
    pub(crate) fn evaluate(&self, column: &Column) -> Column {
        let mut holds: Vec<_> = (0..column.len() as u32).collect();
        self.retain(true, column, &mut holds);
        let mut values = vec![false; column.len()];
        holds.iter().for_each(|&row| values[row as usize] = true);
        let valid = match self {
            Self::IsNull => None,
            Self::Compare(_, Value::Null) => Some(values.clone()),
            Self::In(set) if set.has_null => Some(values.clone()),
            _ => column.validity().map(<[bool]>::to_vec),
        };
        Column::new(Values::Boolean(values), valid)
    }
}

fn compare(kept: [bool; 3], values: &Values, constant: &Value<'_>, selection: &mut Vec<u32>) {
    let keeps = |ordering: Ordering| kept[(ordering as i8 + 1) as usize];
    match (values, constant) {
        (Values::BigInt(xs), Value::BigInt(c)) => keep(selection, |row| keeps(xs[row].cmp(c))),
        (Values::BigInt(_), Value::Double(c)) => {
            // No integer lies between `c` and this one, so only this one needs the slow comparison.
            let near = if c.is_nan() { i64::MAX } else { *c as i64 };
            let kept = [kept[0], keeps(compare_bigint_with_double(near, *c)), kept[2]];
            compare(kept, values, &Value::BigInt(near), selection);
        }
        (Values::Double(xs), Value::Double(c)) if c.is_nan() => {
            keep(selection, |row| kept[usize::from(xs[row].is_nan())]);
        }
        // NaN is neither below nor equal to a number, so it counts as above.
        (Values::Double(xs), Value::Double(c)) => {
            keep(selection, |row| kept[2 - usize::from(xs[row] <= *c) - usize::from(xs[row] < *c)]);
        }
        (Values::Double(_), Value::BigInt(c)) if let Some(c) = exact_double(*c) => {
            compare(kept, values, &Value::Double(c), selection);
        }
        (Values::Double(xs), Value::BigInt(c)) => {
            keep(selection, |row| keeps(compare_bigint_with_double(*c, xs[row]).reverse()));
        }
        (Values::Text(dictionary, codes), Value::Text(c)) => {
            keep_text(selection, dictionary, codes, |text| keeps(text.cmp(c)));
        }
        (Values::Boolean(xs), Value::Boolean(c)) => keep(selection, |row| keeps(xs[row].cmp(c))),
        (Values::Timestamp(xs), Value::Timestamp(c)) => {
            keep(selection, |row| keeps(xs[row].cmp(&c.as_nanos())));
        }
        // One side is the constant NULL.
        _ => selection.clear(),
    }
}

fn keep_text(
    selection: &mut Vec<u32>,
    dictionary: &Dictionary,
    codes: &[u32],
    passes: impl Fn(&str) -> bool,
) {
    let mut outcomes = vec![None; dictionary.iter().len()];
    keep(selection, |row| {
        *outcomes[codes[row] as usize].get_or_insert_with(|| passes(dictionary.get(codes[row])))
    });
}

fn exact_double(n: i64) -> Option<f64> {
    Some(n as f64).filter(|&x| compare_bigint_with_double(n, x).is_eq())
}

fn exact_bigint(x: f64) -> Option<i64> {
    Some(x as i64).filter(|&n| compare_bigint_with_double(n, x).is_eq())
}

/// The values of an `IN` list, sorted. A number is listed under each type that holds it exactly.
#[derive(Clone, Debug, Default)]
pub(crate) struct Set {
    /// BIGINTs, BOOLEANs or TIMESTAMPs.
    integers: Vec<i64>,
    /// DOUBLEs.
    ordinals: Vec<i64>,
    texts: Vec<Box<str>>,
    has_null: bool,
}

impl Set {
    fn new(values: &[Value<'_>]) -> Self {
        let mut set = Self::default();
        for value in values {
            match *value {
                Value::Null => set.has_null = true,
                Value::BigInt(n) => {
                    set.integers.push(n);
                    set.ordinals.extend(exact_double(n).map(ordinal_of_double));
                }
                Value::Double(x) => {
                    set.integers.extend(exact_bigint(x));
                    set.ordinals.push(ordinal_of_double(x));
                }
                Value::Text(ref text) => set.texts.push(text.as_ref().into()),
                Value::Boolean(b) => set.integers.push(b.into()),
                Value::Timestamp(t) => set.integers.push(t.as_nanos()),
                Value::Signal(_) => {}
            }
        }
        set.integers.sort_unstable();
        set.ordinals.sort_unstable();
        set.texts.sort_unstable();
        set
    }

    /// The length of the longest list that is searched.
    pub(crate) fn len(&self) -> usize {
        self.integers.len().max(self.ordinals.len()).max(self.texts.len())
    }

    /// Keeps the selected rows that are in the set, or those that are not.
    fn retain(&self, inside: bool, values: &Values, selection: &mut Vec<u32>) {
        let keeps = |list: &[i64], n| list.binary_search(&n).is_ok() == inside;
        match values {
            Values::BigInt(xs) | Values::Timestamp(xs) => {
                keep(selection, |row| keeps(&self.integers, xs[row]));
            }
            Values::Double(xs) => {
                keep(selection, |row| keeps(&self.ordinals, ordinal_of_double(xs[row])));
            }
            Values::Boolean(xs) => keep(selection, |row| keeps(&self.integers, xs[row].into())),
            Values::Signal(_) => selection.clear(),
            Values::Text(dictionary, codes) => keep_text(selection, dictionary, codes, |text| {
                self.texts.binary_search_by(|listed| listed.as_ref().cmp(text)).is_ok() == inside
            }),
        }
    }
}
