//! An input is a list of steps. They are parted by a mark rather than by lengths, so that a mutation
//! spoils only the step that it is in.

use prost::Message;

const MARK: &[u8] = b"\xf5\xf6\xf7";

#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    pub(crate) kind: u8,
    /// Of a link or a file, or a count.
    pub(crate) number: u8,
    pub(crate) bytes: &'a [u8],
}

impl Step<'_> {
    pub(crate) fn message<M: Message + Default>(self) -> Option<M> {
        M::decode(self.bytes).ok()
    }
}

pub(crate) fn steps(mut input: &[u8]) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    while !input.is_empty() {
        let end = input.windows(MARK.len()).position(|at| at == MARK).unwrap_or(input.len());
        if let &[kind, number, ref bytes @ ..] = &input[..end] {
            steps.push(Step { kind, number, bytes });
        }
        input = input.get(end + MARK.len()..).unwrap_or_default();
    }
    steps
}

pub(crate) fn step(kind: u8, number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[kind, number], bytes, MARK].concat()
}
