//! The distinct texts of a column.

use std::{hash::BuildHasher, iter::once, ops::Range};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Marks an entry that has no new code yet.
pub(super) const UNMAPPED: u32 = u32::MAX;

/// Texts in one buffer, each known by its index, or *code*. An entry may occur twice.
#[derive(Clone, Debug, Default)]
pub struct Dictionary {
    text: String,
    /// Where each entry starts, and where the last one ends. Empty while there is none.
    bounds: Vec<usize>,
}

impl Dictionary {
    /// Splits `text` into entries of these lengths, if they fit it and its characters.
    pub(crate) fn from_parts(text: String, lengths: &[u32]) -> Option<Self> {
        let mut end = 0_usize;
        let ends = lengths.iter().map(|&length| {
            end = end.checked_add(length as usize)?;
            text.is_char_boundary(end).then_some(end)
        });
        let bounds = once(Some(0)).chain(ends).collect::<Option<_>>()?;
        (end == text.len()).then_some(Self { text, bounds })
    }

    /// All entries, end to end.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The entry with this code.
    #[inline]
    pub fn get(&self, code: u32) -> &str {
        &self.text[self.range(code)]
    }

    #[inline]
    fn range(&self, code: u32) -> Range<usize> {
        self.bounds[code as usize]..self.bounds[code as usize + 1]
    }

    /// The entries, in the order of their codes.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.len() as u32).map(|code| self.get(code))
    }

    pub(crate) fn len(&self) -> usize {
        self.bounds.len().saturating_sub(1)
    }

    pub(super) fn bytes(&self) -> usize {
        self.text.len() + size_of::<usize>() * self.len()
    }

    pub(super) fn push(&mut self, entry: &str) -> u32 {
        if self.bounds.is_empty() {
            self.bounds.push(0);
        }
        self.text.push_str(entry);
        self.bounds.push(self.text.len());
        self.len() as u32 - 1
    }

    /// A dictionary of just the entries that `codes` use, which are rewritten to match it.
    pub(super) fn compact(&self, codes: &mut [u32]) -> Self {
        let mut used = Self::default();
        let mut mapping = vec![UNMAPPED; self.len()];
        for code in codes {
            let mapped = &mut mapping[*code as usize];
            if *mapped == UNMAPPED {
                *mapped = used.push(self.get(*code));
            }
            *code = *mapped;
        }
        used
    }
}

const RECENT: usize = 64;

/// Finds the code of a text in a dictionary that is being built.
#[derive(Debug, Default)]
pub(super) struct Interner {
    codes: HashTable<u32>,
    hasher: RandomState,
    /// Short texts that came lately, with their lengths and codes. Empty until enough have come to pay for it.
    recent: Vec<(u128, usize, u32)>,
    searches: usize,
}

impl Interner {
    #[inline(always)]
    pub(super) fn intern(&mut self, dictionary: &mut Dictionary, text: &str) -> u32 {
        let Some(words) = packed(text.as_bytes()) else { return self.search(dictionary, text) };
        // Texts that collide here only lose the shortcut.
        let mixed = (words as u64 ^ ((words >> 64) as u64).rotate_left(13))
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = (mixed >> (u64::BITS - RECENT.ilog2())) as usize;
        match self.recent.get(slot) {
            Some(&(known, len, code)) if (known, len) == (words, text.len()) => code,
            _ => self.remember(dictionary, text, words, slot),
        }
    }

    fn remember(
        &mut self,
        dictionary: &mut Dictionary,
        text: &str,
        words: u128,
        slot: usize,
    ) -> u32 {
        let code = self.search(dictionary, text);
        self.searches += 1;
        if self.searches >= RECENT {
            self.recent.resize(RECENT, Default::default());
            self.recent[slot] = (words, text.len(), code);
        }
        code
    }

    fn search(&mut self, dictionary: &mut Dictionary, text: &str) -> u32 {
        let (hash, entries) = (self.hasher.hash_one(text), dictionary.text.as_bytes());
        match self.codes.find(hash, |&code| entries[dictionary.range(code)] == *text.as_bytes()) {
            Some(&code) => code,
            None => self.add(dictionary, text, hash),
        }
    }

    fn add(&mut self, dictionary: &mut Dictionary, text: &str, hash: u64) -> u32 {
        let code = dictionary.push(text);
        self.codes.insert_unique(hash, code, |&code| self.hasher.hash_one(dictionary.get(code)));
        code
    }

    pub(super) fn clear(&mut self) {
        self.codes.clear();
        (self.recent, self.searches) = Default::default();
    }
}

/// Four words that between them hold every byte of a text of 4 to 16, as most labels are. Hashing and
/// comparing those takes no branch on the length, which would be mispredicted.
#[inline(always)]
fn packed(text: &[u8]) -> Option<u128> {
    let last @ 0..=12 = text.len().checked_sub(4)? else { return None };
    let inner = last.min(4);
    let word = |at: usize| text[at..].first_chunk().map_or(0, |&it| u32::from_le_bytes(it));
    Some([0, inner, last - inner, last].iter().fold(0, |all, &at| all << 32 | u128::from(word(at))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_that_differ_in_one_byte_or_in_length_have_their_own_codes() {
        let (mut interner, mut dictionary) = (Interner::default(), Dictionary::default());
        let marked =
            |len: usize, at: usize| (0..len).map(move |it| if it == at { 'b' } else { 'a' });
        let texts = (0..20).flat_map(|len| (0..=len).map(move |at| marked(len, at).collect()));
        let texts: Vec<String> = texts.collect();
        for _ in 0..2 {
            let twice = texts.iter().flat_map(|text| [text, text]);
            let codes = twice.map(|text| interner.intern(&mut dictionary, text));
            assert!(codes.eq((0..texts.len() as u32).flat_map(|code| [code, code])));
        }
    }
}
