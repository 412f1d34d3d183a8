//! Selection vectors.

/// Keeps the rows that pass, in order. Unlike `Vec::retain` it does not branch on the outcome, which
/// no processor could predict.
#[inline]
pub(crate) fn keep(selection: &mut Vec<u32>, mut passes: impl FnMut(usize) -> bool) {
    let rows = selection.as_mut_slice();
    let mut kept = 0;
    for index in 0..rows.len() {
        let row = rows[index];
        rows[kept] = row;
        kept += usize::from(passes(row as usize));
    }
    selection.truncate(kept);
}
