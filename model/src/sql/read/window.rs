//! Window functions, windows in brackets, and lifetimes.

use std::time::Duration;

use sqlparser::{
    ast::Ident,
    keywords::Keyword::*,
    tokenizer::{Span, Token},
};

use super::Reader;
use crate::{
    Timestamp,
    plan::Lifetime,
    sql::{
        MAX_WINDOWS_PER_ROW, SqlError, interval, names,
        syntax::{Bracket, Function, Rows},
    },
};

const BRACKETS: &str = "the windows are [RANGE 5 MINUTES], [RANGE 5 MINUTES SLIDE 1 MINUTE], \
    [RANGE UNBOUNDED], [ROWS 5], [PARTITION BY host ROWS 5], [NOW], [LATEST], [SINCE 'time'] and \
    [BETWEEN 'time' AND 'time']";

impl Reader {
    pub(super) fn function(&mut self) -> Result<(Rows, Option<Function>), SqlError> {
        let name = self.name("a window function")?;
        let kind = names::folded(&name);
        let usage = match &*kind {
            "tumble" => "write TUMBLE(table, time column, size)",
            "hop" => "write HOP(table, time column, slide, size)",
            "session" => "write SESSION(table [PARTITION BY columns], time column, gap)",
            "rewindow" => {
                "write REWINDOW(table [PARTITION BY columns], time column, signal column, [slide,] size)"
            }
            "samples" => "write SAMPLES(table, [time column,] signal column)",
            "sync" => {
                "write SYNC(control (start, end[, accept]) [PARTITION BY (columns)], \
                table (time column, signal column) [AS name], …[, longest range])"
            }
            _ => {
                let what = format!("the table function {}", names::shown(&name.value));
                return Err(SqlError::unsupported(name.span, what).hint(
                    "the table functions are TUMBLE, HOP, SESSION, REWINDOW, SAMPLES and SYNC",
                ));
            }
        };
        self.symbol(Token::LParen)?;
        if *self.peek(1) == Token::RArrow {
            return Err(SqlError::unsupported(self.source.place(), "a named argument").hint(usage));
        }
        if self.keyword(0) == TABLE && *self.peek(1) != Token::Comma {
            self.source.parser.advance_token();
        }
        let rows = self.rows()?;
        if *self.peek(0) == Token::LBracket {
            return Err(SqlError::new(self.source.place(), "a table can have only one window"));
        }
        let function = match &*kind {
            "rewindow" => self.rewindow(),
            "samples" => self.samples(),
            "sync" => self.sync(),
            _ => self.arguments(&kind),
        };
        let function = function.map_err(|error| error.or_hint(usage))?;
        if let Function::Rewindow { slide, size, .. } = function
            && (size - 1) / slide >= MAX_WINDOWS_PER_ROW
        {
            let message =
                format!("REWINDOW can put a sample in at most {MAX_WINDOWS_PER_ROW} windows");
            return Err(SqlError::new(self.since(name.span), message).hint("make the slide longer"));
        }
        if let Function::Hop { slide, size, .. } = function
            && (size - 1) / slide >= MAX_WINDOWS_PER_ROW
        {
            let message = format!("HOP can put a row in at most {MAX_WINDOWS_PER_ROW} windows");
            return Err(SqlError::new(self.since(name.span), message)
                .hint("make the slide longer, or use [RANGE … SLIDE …]"));
        }
        Ok((rows, Some(function)))
    }

    /// What follows the table in a window function.
    fn arguments(&mut self, kind: &str) -> Result<Function, SqlError> {
        let mut partition = None;
        if kind == "session" && self.eat(&[PARTITION, BY]) {
            partition = Some(self.partition(1)?);
        }
        self.symbol(Token::Comma)?;
        if (0..2).any(|at| matches!(self.peek(at), Token::SingleQuotedString(_))) {
            return Err(SqlError::new(self.source.place(), "the time column is missing"));
        }
        let is_descriptor = *self.peek(1) == Token::LParen && self.eat_word("descriptor");
        let time = if is_descriptor { self.parenthesised(Self::column)? } else { self.column()? };
        self.symbol(Token::Comma)?;
        let length = self.length()?;
        let function = match kind {
            "tumble" => Function::Hop { time, slide: length, size: length },
            "hop" => {
                self.symbol(Token::Comma)?;
                Function::Hop { time, slide: length, size: self.length()? }
            }
            _ => Function::Session { time, gap: length, partition },
        };
        if *self.peek(0) == Token::Comma && kind != "session" {
            return Err(SqlError::unsupported(self.source.place(), "an offset of the windows"));
        }
        self.symbol(Token::RParen)?;
        Ok(function)
    }

    /// Without parentheses, the columns end where so many `more` names are left before the lengths.
    pub(super) fn partition(&mut self, more: usize) -> Result<Vec<Ident>, SqlError> {
        if self.source.parser.consume_tokens(&[Token::LParen, Token::RParen]) {
            return Ok(Vec::new());
        }
        if *self.peek(0) == Token::LParen {
            return self.columns();
        }
        let mut columns = vec![self.column()?];
        while (0..=more).all(|name| *self.peek(2 * name) == Token::Comma)
            && matches!(self.peek(2 * more + 1), Token::Word(_))
            && matches!(self.peek(2 * more + 2), Token::Comma | Token::LParen)
        {
            self.source.parser.advance_token();
            columns.push(self.column()?);
        }
        Ok(columns)
    }

    pub(super) fn bracket(&mut self) -> Result<(Bracket, Span), SqlError> {
        let start = self.source.parser.next_token().span;
        let bracket = if self.eat(&[RANGE, UNBOUNDED]) || self.eat(&[ROWS, UNBOUNDED]) {
            Bracket::Since(None)
        } else if self.eat(&[RANGE]) {
            let length = self.length()?;
            Bracket::Range {
                length,
                slide: if self.eat_word("slide") { self.length()? } else { 1 },
            }
        } else if matches!(self.keyword(0), PARTITION | ROWS) {
            self.last_rows()?
        } else if self.eat_word("now") {
            Bracket::Range { length: 1, slide: 1 }
        } else if self.eat_word("latest") {
            Bracket::Latest
        } else if self.eat_word("since") {
            Bracket::Since(Some(self.time()?))
        } else if self.eat(&[BETWEEN]) {
            let first = self.time()?;
            self.expect(&[AND])?;
            let last = self.time()?;
            if last < first {
                return Err(SqlError::new(self.since(start), "the window ends before it starts"));
            }
            Bracket::Between(first, last)
        } else {
            return Err(self.source.expected("a window").hint(BRACKETS));
        };
        self.symbol(Token::RBracket).map_err(|error| error.hint(BRACKETS))?;
        Ok((bracket, self.since(start)))
    }

    fn last_rows(&mut self) -> Result<Bracket, SqlError> {
        let partition =
            if self.eat(&[PARTITION, BY]) { self.list(Self::column)? } else { Vec::new() };
        self.expect(&[ROWS]).map_err(|error| error.hint(BRACKETS))?;
        let place = self.source.place();
        match self.count()? {
            0 => Err(SqlError::new(place, "a window holds at least 1 row")),
            count => Ok(Bracket::Rows { partition, count: count.try_into().unwrap_or(usize::MAX) }),
        }
    }

    pub(super) fn lifetime(&mut self) -> Result<Option<Lifetime>, SqlError> {
        if self.keyword(0) == FOR && matches!(self.keyword(1), UPDATE | SHARE | XML | JSON) {
            let what = format!("FOR {}", self.peek(1)).to_uppercase();
            return Err(SqlError::unsupported(self.source.place(), what));
        }
        Ok(if self.eat(&[FOR]) {
            Some(Lifetime::For(Duration::from_nanos(self.length()?.unsigned_abs())))
        } else if self.eat_word("until") {
            Some(Lifetime::Until(self.time()?))
        } else {
            None
        })
    }

    /// `5 MINUTES` or `'5 minutes'`, perhaps after `INTERVAL`, as nanoseconds above zero.
    pub(super) fn length(&mut self) -> Result<i64, SqlError> {
        let start = self.source.place();
        self.eat(&[INTERVAL]);
        let (Token::Number(text, _) | Token::SingleQuotedString(text)) = self.peek(0) else {
            return Err(self.source.expected("a length of time such as INTERVAL '5 minutes'"));
        };
        let mut text = text.clone();
        self.source.parser.advance_token();
        if text.parse::<f64>().is_ok() {
            let Token::Word(unit) = self.peek(0) else {
                return Err(self.source.expected("a unit such as SECONDS or MINUTES"));
            };
            text = format!("{text} {}", unit.value.to_lowercase());
            self.source.parser.advance_token();
        }
        let place = self.since(start);
        match interval::parse(&text, place)? {
            ..=0 => Err(SqlError::new(place, "this length of time must be above zero")),
            nanos => Ok(nanos),
        }
    }

    fn time(&mut self) -> Result<Timestamp, SqlError> {
        self.eat(&[TIMESTAMP]);
        let Token::SingleQuotedString(text) = self.peek(0) else {
            return Err(self.source.expected("a time such as '2024-03-01 17:36:00'"));
        };
        let time = text.parse::<Timestamp>().map_err(|why| {
            let message = format!("{} is not a TIMESTAMP", names::shown(text));
            SqlError::new(self.source.place(), message).hint(why.to_string())
        })?;
        self.source.parser.advance_token();
        Ok(time)
    }
}
