//! `LIKE`, without backtracking.
//!
//! The `%`s cut a pattern into segments of fixed length. The first must match at the start of the
//! text and the last at its end. Each of the others takes its leftmost match, which leaves the most
//! room for the rest, so no choice is ever undone. The cost is linear in the text, times the length
//! of a segment only where that segment lies between two `%`s and contains `_`.

/// A `LIKE` pattern, ready for matching.
///
/// ```
/// let pattern = streamgrid_model::Pattern::new(r"web-_%\%");
/// assert!(pattern.matches("web-1 at 90%"));
/// assert!(!pattern.matches("web-%"));
/// ```
#[derive(Clone, Debug)]
pub struct Pattern {
    first: Segment,
    /// One for each run of `%`.
    rest: Vec<Segment>,
}

/// Literal texts, with one `_` between each and the next.
#[derive(Clone, Debug, Default)]
struct Segment {
    head: String,
    tail: Vec<String>,
}

impl Pattern {
    /// `%` stands for any text, `_` for any character, and a backslash escapes what follows it.
    pub fn new(pattern: &str) -> Self {
        let (mut first, mut rest) = (Segment::default(), Vec::<Segment>::new());
        let mut chars = pattern.chars().peekable();
        while let Some(c) = chars.next() {
            let segment = rest.last_mut().unwrap_or(&mut first);
            let literal = segment.tail.last_mut().unwrap_or(&mut segment.head);
            match c {
                '%' if chars.peek() == Some(&'%') => {}
                '%' => rest.push(Segment::default()),
                '_' => segment.tail.push(String::new()),
                '\\' => literal.push(chars.next().unwrap_or(c)),
                _ => literal.push(c),
            }
        }
        Self { first, rest }
    }

    /// The most characters in a segment that is tried at one place of a text after another.
    pub(crate) fn longest_search(&self) -> usize {
        let middle = self.rest.iter().rev().skip(1).filter(|segment| !segment.tail.is_empty());
        let length = |Segment { head, tail }: &Segment| {
            tail.len() + tail.iter().chain([head]).map(|text| text.chars().count()).sum::<usize>()
        };
        middle.map(length).max().unwrap_or(0)
    }

    /// Whether the whole of `text` matches.
    pub fn matches(&self, text: &str) -> bool {
        let Some(text) = self.first.strip_prefix(text) else { return false };
        let Some((last, middle)) = self.rest.split_last() else { return text.is_empty() };
        last.strip_suffix(text)
            .and_then(|text| middle.iter().try_fold(text, |text, segment| segment.skip_past(text)))
            .is_some()
    }
}

impl Segment {
    fn strip_prefix<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.tail.iter().try_fold(text.strip_prefix(&self.head)?, |text, literal| {
            text.strip_prefix(|_| true)?.strip_prefix(literal)
        })
    }

    fn strip_suffix<'a>(&self, text: &'a str) -> Option<&'a str> {
        let mut literals = self.tail.iter().rev();
        literals
            .try_fold(text, |text, literal| text.strip_suffix(literal)?.strip_suffix(|_| true))?
            .strip_suffix(&self.head)
    }

    /// What follows the leftmost match.
    fn skip_past<'a>(&self, mut text: &'a str) -> Option<&'a str> {
        loop {
            text = &text[text.find(&self.head)?..];
            match self.strip_prefix(text) {
                Some(after) => return Some(after),
                None => text = text.strip_prefix(|_| true)?,
            }
        }
    }
}
