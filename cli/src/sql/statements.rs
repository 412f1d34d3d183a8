//! Finding where statements end, a line at a time: at a `;` outside quotes and comments.

use std::mem;

pub(crate) struct Statement {
    pub(crate) sql: String,
    /// Where it starts, from 1.
    pub(crate) line: usize,
}

#[derive(Default)]
pub(crate) struct Statements {
    /// The statement so far, without the comments and spaces before it.
    text: String,
    within: Within,
    /// How many lines have ended.
    lines: usize,
    /// How many had when the statement began, or else a comment before it.
    above: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Within {
    #[default]
    Code,
    /// A doubled quote closes and opens again, which comes to the same.
    Quotes(char),
    LineComment,
    /// They nest, and this is how deep.
    BlockComment(usize),
}

impl Statements {
    /// The statements that this line ends.
    pub(crate) fn feed(&mut self, line: &str) -> Vec<Statement> {
        let mut complete = Vec::new();
        let mut rest = line;
        while let Some(c) = rest.chars().next() {
            let (next, length) = match (self.within, c) {
                (Within::Code, '\'' | '"' | '`') => (Within::Quotes(c), 1),
                (Within::Code, _) if rest.starts_with("--") => (Within::LineComment, 2),
                (Within::Code, _) if rest.starts_with("/*") => (Within::BlockComment(1), 2),
                (Within::Quotes(quote), _) if c == quote => (Within::Code, 1),
                (Within::LineComment, '\n') => (Within::Code, 1),
                (Within::BlockComment(1), _) if rest.starts_with("*/") => (Within::Code, 2),
                (Within::BlockComment(depth), _) if rest.starts_with("*/") => {
                    (Within::BlockComment(depth - 1), 2)
                }
                (Within::BlockComment(depth), _) if rest.starts_with("/*") => {
                    (Within::BlockComment(depth + 1), 2)
                }
                (within, _) => (within, c.len_utf8()),
            };
            let is_code = self.within == Within::Code
                && matches!(next, Within::Code | Within::Quotes(_))
                && !c.is_whitespace();
            if self.text.is_empty() && self.within == Within::Code {
                self.above = self.lines;
            }
            self.lines += usize::from(c == '\n');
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
    pub(crate) fn pending(&self) -> usize {
        self.text.len()
    }

    /// The last statement needs no `;`. A comment that is still open is left for the parser to
    /// refuse, since it may have swallowed statements.
    pub(crate) fn finish(mut self) -> Option<Statement> {
        if self.text.is_empty() && matches!(self.within, Within::BlockComment(_)) {
            self.text.push_str("/*");
        }
        self.take()
    }

    fn take(&mut self) -> Option<Statement> {
        let (text, line) = (mem::take(&mut self.text), self.above + 1);
        (!text.is_empty()).then(|| Statement { sql: text.trim_end().to_owned(), line })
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
        all.iter().map(|it| format!("{}: {}", it.line, it.sql)).collect()
    }

    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let script = "-- it's; first\nA 'x;''\n;' \"é;\";; B /* ; */ -- ;\n C;\n/*/;*/ D";
        assert_eq!(split(script), ["2: A 'x;''\n;' \"é;\"", "3: B /* ; */ -- ;\n C", "5: D"]);
    }

    #[test]
    fn a_comment_is_no_statement_unless_it_never_ends() {
        assert_eq!(split("A; -- done\n/* /* B; */ C; */"), ["1: A"]);
        assert_eq!(split("A;\n/* B;\n"), ["1: A", "2: /*"]);
    }
}
