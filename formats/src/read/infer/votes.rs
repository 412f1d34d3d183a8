//! What the values of one column say of its type.

use std::net::Ipv4Addr;

use streamgrid_model::DataType;

use crate::read::{
    Decimal, EpochUnit,
    date::{self, Day},
    number, scalar,
    spelling::{Spelling, plausible},
};

/// Longer text is taken for a message, which would make a channel of each row.
const MAX_LABEL_BYTES: usize = 64;
const MAX_LABEL_WORDS: usize = 3;

#[derive(Debug, Default)]
pub(super) struct Votes {
    /// The column's name in the input.
    pub(super) label: String,
    integers: u64,
    fractions: u64,
    /// Those among the fractions that are written as `7.0`.
    round: u64,
    /// Whether some whole number is too long for a double.
    has_long: bool,
    booleans: u64,
    times: u64,
    signals: u64,
    texts: u64,
    /// Words such as `N/A`, which go with any type.
    gaps: u64,
    /// The numbers that could count the time from 1970 to our days.
    recent: u64,
    /// Whether some digits would not survive as a number, such as `007`.
    has_code: bool,
    has_prose: bool,
}

impl Votes {
    pub(super) fn new(label: &str) -> Self {
        Self { label: label.trim().to_owned(), ..Self::default() }
    }

    /// Counts a CSV cell.
    pub(super) fn cell(&mut self, text: &str, spelling: &Spelling) {
        if text.is_empty() || spelling.is_null(text) {
            return;
        }
        // An address and a telephone number have groups of three digits too.
        let is_grouped_code = text.parse::<Ipv4Addr>().is_ok()
            || (text.contains(' ') && text.split(' ').all(number::is_digits));
        match spelling.number(DataType::Double, text) {
            Err(_) => self.fractions += 1,
            Ok(plain) if !is_grouped_code && plain.parse::<f64>().is_ok() => self.number(&plain),
            _ if scalar::is_any_of(text, &["true", "false"]) => self.boolean(),
            _ if scalar::is_gap(text) => self.gaps += 1,
            _ if scalar::is_signal(text) => self.signal(),
            _ => self.text(text),
        }
    }

    /// Counts a number as Rust writes it.
    pub(super) fn number(&mut self, text: &str) {
        let digits = text.trim_start_matches('-');
        if number::is_digits(digits) {
            self.integers += 1;
            self.has_code |=
                (digits.len() > 1 && digits.starts_with('0')) || text.parse::<i64>().is_err();
        } else {
            self.fractions += 1;
        }
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        if let Ok(n) = whole.parse::<i64>()
            && fraction.bytes().all(|digit| digit == b'0')
        {
            self.round += u64::from(!fraction.is_empty());
            self.has_long |= n.unsigned_abs() > 1 << f64::MANTISSA_DIGITS;
        }
        // Most numbers are too short to be worth a look.
        let count = (text.len() >= 10).then(|| number::plain(text, Decimal::Point)).flatten();
        let is_recent =
            |count: String| EpochUnit::ALL.iter().any(|&it| plausible(&count, it).is_some());
        self.recent += u64::from(count.is_some_and(is_recent));
    }

    pub(super) fn boolean(&mut self) {
        self.booleans += 1;
    }

    pub(super) fn signal(&mut self) {
        self.signals += 1;
    }

    /// Counts a time, or anything else that is written in letters.
    pub(super) fn text(&mut self, text: &str) {
        // `1.10.12` is more often a version than a date, and `20240301` a number.
        let is_time = !number::is_digits(text)
            && date::read(text).is_some_and(|written| {
                let has_year = text.split(|c: char| !c.is_ascii_digit()).any(|it| it.len() == 4);
                matches!(written.day, Day::Certain(_)) || has_year || text.contains(['/', ':'])
            });
        if is_time {
            self.times += 1;
        } else {
            self.texts += 1;
            self.has_prose |= text.len() > MAX_LABEL_BYTES
                || text.split_whitespace().nth(MAX_LABEL_WORDS).is_some();
        }
    }

    fn cast(&self) -> u64 {
        self.integers + self.fractions + self.booleans + self.times + self.signals + self.texts
    }

    /// The type of more than half of the values, or else TEXT.
    pub(super) fn winner(&self) -> DataType {
        let most = |votes| votes * 2 > self.cast();
        let must_be_whole = self.has_long && self.round == self.fractions;
        match most(self.integers + self.fractions) {
            true if self.fractions > 0 && !must_be_whole => DataType::Double,
            true if !self.has_code => DataType::BigInt,
            _ if most(self.times) => DataType::Timestamp,
            _ if most(self.booleans) => DataType::Boolean,
            _ if most(self.signals) => DataType::Signal,
            _ => DataType::Text,
        }
    }

    pub(super) fn are_unanimous(&self) -> bool {
        let kinds =
            [self.integers + self.fractions, self.booleans, self.times, self.signals, self.texts];
        kinds.contains(&(self.cast() + self.gaps))
    }

    /// Whether there was none but words, as in a header.
    pub(super) fn are_words(&self) -> bool {
        self.texts == self.cast()
    }

    pub(super) fn are_numbers(&self) -> bool {
        matches!(self.winner(), DataType::BigInt | DataType::Double)
    }

    pub(super) fn are_recent_times(&self) -> bool {
        self.recent * 2 > self.cast()
    }

    /// Whether they could name channels.
    pub(super) fn are_labels(&self) -> bool {
        self.cast() > 0 && !self.has_prose
    }
}
