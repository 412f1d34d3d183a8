//! What follows the first table in `REWINDOW`, `SAMPLES` and `SYNC`.

use sqlparser::{keywords::Keyword::*, tokenizer::Token};

use super::Reader;
use crate::{
    plan::Unit,
    sql::{
        SqlError,
        syntax::{Function, Rows, Sync, Track},
    },
};

/// The longest range of a `SYNC` that does not say.
const USUAL_LONGEST: i64 = 60_000_000_000;

/// As many as a row of a result can hold.
const MAX_SAMPLES: u64 = 1 << 21;

impl Reader {
    pub(super) fn rewindow(&mut self) -> Result<Function, SqlError> {
        let partition = self.eat(&[PARTITION, BY]).then(|| self.partition(2)).transpose()?;
        self.symbol(Token::Comma)?;
        let track = self.track()?;
        self.symbol(Token::Comma)?;
        let start = self.source.place();
        let (slide, unit) = self.extent()?;
        let (size, size_unit) = if self.comma() { self.extent()? } else { (slide, unit) };
        if unit != size_unit {
            let message = "the slide and the size are both in SAMPLES, or both lengths of time";
            return Err(SqlError::new(self.since(start), message));
        }
        self.symbol(Token::RParen)?;
        Ok(Function::Rewindow { partition, track, slide, size, unit })
    }

    pub(super) fn samples(&mut self) -> Result<Function, SqlError> {
        self.symbol(Token::Comma)?;
        let first = self.column()?;
        let (time, signal) =
            if self.comma() { (Some(first), self.column()?) } else { (None, first) };
        self.symbol(Token::RParen)?;
        Ok(Function::Samples { time, signal })
    }

    pub(super) fn sync(&mut self) -> Result<Function, SqlError> {
        self.symbol(Token::LParen)?;
        let start = self.column()?;
        self.symbol(Token::Comma)?;
        let range = [start, self.column()?];
        let accept = self.comma().then(|| self.column()).transpose()?;
        self.symbol(Token::RParen)?;
        let partition = match self.eat(&[PARTITION, BY]) {
            true if *self.peek(0) == Token::LParen => self.columns()?,
            true => vec![self.column()?],
            false => Vec::new(),
        };
        self.symbol(Token::Comma)?;
        let (mut lanes, mut longest) = (Vec::new(), USUAL_LONGEST);
        loop {
            self.count_part()?;
            let rows = self.rows()?;
            let track = self.parenthesised(Self::track)?;
            let name = match &rows {
                _ if self.eat(&[AS]) => self.name("a name for the signal")?,
                Rows::Named(name) => name.clone(),
                Rows::Subquery(_) => track.signal.clone(),
            };
            lanes.push((rows, track, name));
            if !self.comma() {
                break;
            }
            if (0..2)
                .any(|at| matches!(self.peek(at), Token::SingleQuotedString(_) | Token::Number(..)))
            {
                longest = self.length()?;
                break;
            }
        }
        self.symbol(Token::RParen)?;
        Ok(Function::Sync(Sync { partition, range, accept, lanes, longest }.into()))
    }

    fn track(&mut self) -> Result<Track, SqlError> {
        let time = self.column()?;
        if *self.peek(0) != Token::Comma
            || (1..3)
                .any(|at| matches!(self.peek(at), Token::SingleQuotedString(_) | Token::Number(..)))
        {
            return Err(SqlError::new(
                time.span,
                "a time column and a signal column are needed here",
            ));
        }
        self.comma();
        Ok(Track { time, signal: self.column()? })
    }

    /// `1024 SAMPLES`, or a length of time.
    fn extent(&mut self) -> Result<(i64, Unit), SqlError> {
        let is_unit = |word: &str| ["sample", "samples"].contains(&&*word.to_lowercase());
        if !matches!(self.peek(1), Token::Word(word) if is_unit(&word.value)) {
            return Ok((self.length()?, Unit::Nanos));
        }
        let place = self.source.place();
        let count = self.count()?;
        self.source.parser.advance_token();
        match count {
            1..=MAX_SAMPLES => Ok((count.cast_signed(), Unit::Samples)),
            _ => Err(SqlError::new(
                place,
                format!("the number of samples is from 1 to {MAX_SAMPLES}"),
            )),
        }
    }

    fn comma(&mut self) -> bool {
        self.source.parser.consume_token(&Token::Comma)
    }
}
