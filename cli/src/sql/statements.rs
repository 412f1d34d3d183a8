//! Finding where statements end, a line at a time: at a `;` outside quotes and comments.

use std::mem;

#[derive(Default)]
pub(super) struct Statements {
    /// The statement so far, without the comments and spaces before it.
    text: String,
    within: Within,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Within {
    #[default]
    Code,
    /// A doubled quote closes and opens again, which comes to the same.
    Quotes(char),
    LineComment,
    BlockComment,
}

impl Statements {
    /// The statements that this line ends.
    pub(super) fn feed(&mut self, line: &str) -> Vec<String> {
        let mut complete = Vec::new();
        let mut rest = line;
        while let Some(c) = rest.chars().next() {
            let (next, length) = match (self.within, c) {
                (Within::Code, '\'' | '"' | '`') => (Within::Quotes(c), 1),
                (Within::Code, _) if rest.starts_with("--") => (Within::LineComment, 2),
                (Within::Code, _) if rest.starts_with("/*") => (Within::BlockComment, 2),
                (Within::Quotes(quote), _) if c == quote => (Within::Code, 1),
                (Within::LineComment, '\n') => (Within::Code, 1),
                (Within::BlockComment, _) if rest.starts_with("*/") => (Within::Code, 2),
                (within, _) => (within, c.len_utf8()),
            };
            let is_code = self.within == Within::Code
                && matches!(next, Within::Code | Within::Quotes(_))
                && !c.is_whitespace();
            if is_code && c == ';' {
                complete.extend(self.take());
            } else if is_code || !self.text.is_empty() {
                self.text.push_str(&rest[..length]);
            }
            (self.within, rest) = (next, &rest[length..]);
        }
        complete
    }

    /// The length of the statement that has not ended yet.
    pub(super) fn pending(&self) -> usize {
        self.text.len()
    }

    /// The last statement needs no `;`. A comment that is still open is left for the parser to
    /// refuse, since it may have swallowed statements.
    pub(super) fn finish(mut self) -> Option<String> {
        self.take().or_else(|| (self.within == Within::BlockComment).then(|| "/*".to_owned()))
    }

    fn take(&mut self) -> Option<String> {
        let text = mem::take(&mut self.text);
        (!text.is_empty()).then(|| text.trim_end().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(script: &str) -> Vec<String> {
        let mut statements = Statements::default();
        let mut all: Vec<_> =
            script.split_inclusive('\n').flat_map(|line| statements.feed(line)).collect();
        all.extend(statements.finish());
        all
    }

    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let script = "-- it's; first\nA 'x;''\n;' \"é;\";; B /* ; */ -- ;\n C;\n/*/;*/ D";
        assert_eq!(split(script), ["A 'x;''\n;' \"é;\"", "B /* ; */ -- ;\n C", "D"]);
    }

    #[test]
    fn a_comment_is_no_statement_unless_it_never_ends() {
        assert_eq!(split("A; -- done\n"), ["A"]);
        assert_eq!(split("A; /* B;"), ["A", "/*"]);
    }
}
