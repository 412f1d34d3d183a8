//! How one input writes its numbers and times.
//!
//! A value with one reading is taken, and shows the input's habit. A value with several is read by
//! the option for it, or else by that habit. Failing both it is a [`Doubt`], which names the option.

use std::{borrow::Cow, cell::Cell};

use jiff::{civil::Date, tz::TimeZone};
use streamgrid_model::{DataType, Timestamp, Value};

use super::{
    DateOrder, Decimal, EpochUnit, ReadOptions,
    date::{self, Day, Written},
    number,
    scalar::{self, excerpt},
};

const OUT_OF_RANGE: &str = "it is not in the years 1678 to 2261";

/// From 2001 to 2096. A count of time is in it in at most one unit.
const PLAUSIBLE_NANOS: std::ops::Range<i64> = 10_i64.pow(18)..4 * 10_i64.pow(18);

#[derive(Clone, Debug)]
pub(super) struct Spelling {
    pub(super) options: ReadOptions,
    decimal: Cell<Habit<Decimal>>,
    order: Cell<Habit<DateOrder>>,
    /// The order that a habit has chosen for some date.
    pub(super) assumed_order: Cell<Option<DateOrder>>,
    /// Why the last value was refused, if it was for having several readings.
    pub(super) doubt: Cell<Option<Doubt>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Habit<T> {
    Unknown,
    Shown(T),
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Doubt {
    /// A later value may show which reading is meant.
    Open,
    /// Only an option can.
    Firm,
}

fn show<T: Copy + PartialEq>(habit: &Cell<Habit<T>>, seen: T) {
    habit.set(match habit.get() {
        Habit::Unknown => Habit::Shown(seen),
        Habit::Shown(known) if known == seen => Habit::Shown(seen),
        _ => Habit::Mixed,
    });
}

impl Spelling {
    pub(super) fn new(options: ReadOptions) -> Self {
        let (decimal, order) = (Habit::Unknown.into(), Habit::Unknown.into());
        Self { options, decimal, order, assumed_order: None.into(), doubt: None.into() }
    }

    pub(super) fn is_null(&self, text: &str) -> bool {
        self.options.nulls.iter().any(|null| null == text.trim())
    }

    /// Reads a cell that has no spaces around it, or says what was expected.
    pub(super) fn cell(&self, data_type: DataType, text: &str) -> Result<Value<'static>, String> {
        let expected = |advice: String| scalar::expected(data_type, text, &advice);
        match data_type {
            // Plain digits have one reading, and show no habit.
            DataType::BigInt if let Ok(n) = text.parse() => Ok(Value::BigInt(n)),
            DataType::BigInt | DataType::Double => {
                let plain = self.number(data_type, text).map_err(expected)?;
                scalar::read(data_type, &plain).map_err(|advice| expected(advice.to_owned()))
            }
            DataType::Timestamp => self.time(text, self.options.decimal),
            DataType::Text | DataType::Boolean | DataType::Signal => scalar::parse(data_type, text),
        }
    }

    /// A number in plain digits, and anything else as it is.
    pub(super) fn number<'a>(
        &self,
        data_type: DataType,
        text: &'a str,
    ) -> Result<Cow<'a, str>, String> {
        use Decimal::{Comma, Point};
        let (given, habit) = (self.options.decimal, self.decimal.get());
        let is_double = data_type == DataType::Double;
        let takes_points =
            is_double && given.map_or(habit == Habit::Shown(Point), |it| it == Point);
        if text.bytes().all(|b| b.is_ascii_digit() || b == b'-' || (b == b'.' && takes_points)) {
            return Ok(text.into());
        }
        let plain = match (given, number::plain(text, Point), number::plain(text, Comma)) {
            (_, None, None) => return Ok(text.into()),
            (Some(Point), Some(plain), _) | (Some(Comma), _, Some(plain)) => plain,
            (Some(_), ..) => return Err("it is not written as --decimal says".to_owned()),
            (None, Some(plain), None) => {
                show(&self.decimal, Point);
                plain
            }
            (None, None, Some(plain)) => {
                show(&self.decimal, Comma);
                plain
            }
            // Thousands are never assumed, since that mistake is the one by a factor of 1,000.
            (None, Some(point), Some(comma)) => match (text.contains(','), habit) {
                _ if point == comma => point,
                (true, Habit::Shown(Comma)) if is_double => comma,
                (false, _) if is_double && habit != Habit::Shown(Comma) => point,
                _ => {
                    self.be_in_doubt(is_double && habit == Habit::Unknown);
                    let [point, comma] = [point, comma].map(|it| excerpt(&it).replace('"', ""));
                    return Err(format!(
                        "it is {point} with --decimal point, and {comma} with --decimal comma"
                    ));
                }
            },
        };
        Ok(plain.into())
    }

    /// Reads a date or a count since 1970, whose decimal `mark` may be known.
    pub(super) fn time(&self, text: &str, mark: Option<Decimal>) -> Result<Value<'static>, String> {
        let count = || match mark {
            Some(mark) => number::plain(text, mark),
            None => number::plain(text, Decimal::Point).or(number::plain(text, Decimal::Comma)),
        };
        let time = if let Some((unit, count)) =
            self.options.epoch.and_then(|it| Some((it, count()?)))
        {
            number::scaled(&count, unit.exponent()).ok_or_else(|| {
                format!("with --epoch {} {OUT_OF_RANGE}{}", unit.name(), likely_unit(&count))
            })
        } else if let Some(written) = date::read(text) {
            self.instant(written)
        } else if let Some(count) = count() {
            self.be_in_doubt(false);
            Err(format!("a bare number needs a unit, --epoch s|ms|us|ns{}", likely_unit(&count)))
        } else {
            Err("write a time such as 2024-03-01 17:36:00 or 2024-03-01T17:36:00+01:00".to_owned())
        };
        time.map(|nanos| Timestamp::from_nanos(nanos).into())
            .map_err(|advice| scalar::expected(DataType::Timestamp, text, &advice))
    }

    fn instant(&self, Written { day, time, offset }: Written) -> Result<i64, String> {
        let civil = match day {
            Day::Certain(date) => date,
            Day::Readings(readings) => self.choose(&readings)?,
        }
        .to_datetime(time);
        let instant = match (offset, &self.options.time_zone) {
            (Some(offset), _) => offset.to_timestamp(civil),
            (None, None) => TimeZone::UTC.to_timestamp(civil),
            (None, Some(zone)) => match zone.to_ambiguous_timestamp(civil) {
                local if local.is_ambiguous() => {
                    return Err(
                        "the clocks of --time-zone skip or repeat it; add its offset".into()
                    );
                }
                local => local.unambiguous(),
            },
        };
        let nanos = instant.ok().and_then(|instant| i64::try_from(instant.as_nanosecond()).ok());
        nanos.ok_or_else(|| OUT_OF_RANGE.to_owned())
    }

    fn choose(&self, readings: &[(DateOrder, Date)]) -> Result<Date, String> {
        let by = |order| readings.iter().find(|it| it.0 == order).map(|&(_, date)| date);
        if let Some(order) = self.options.date_order {
            return by(order)
                .ok_or_else(|| format!("with --date-order {} it is no date", order.name()));
        }
        match (readings, self.order.get()) {
            (&[(order, date)], _) => {
                show(&self.order, order);
                Ok(date)
            }
            (&[(_, date), ref others @ ..], _) if others.iter().all(|it| it.1 == date) => Ok(date),
            (_, Habit::Shown(order)) if let Some(date) = by(order) => {
                self.assumed_order.set(Some(order));
                Ok(date)
            }
            (_, habit) => {
                self.be_in_doubt(habit == Habit::Unknown);
                let reading = |&(order, date): &(DateOrder, Date)| {
                    format!("{date} with --date-order {}", order.name())
                };
                Err(format!(
                    "it is {}",
                    Vec::from_iter(readings.iter().map(reading)).join(", and ")
                ))
            }
        }
    }

    fn be_in_doubt(&self, is_open: bool) {
        self.doubt.set(Some(if is_open { Doubt::Open } else { Doubt::Firm }));
    }
}

/// The time that a count stands for in this unit, if it is one of our days.
pub(super) fn plausible(count: &str, unit: EpochUnit) -> Option<Timestamp> {
    let nanos = number::scaled(count, unit.exponent());
    nanos.filter(|nanos| PLAUSIBLE_NANOS.contains(nanos)).map(Timestamp::from_nanos)
}

fn likely_unit(count: &str) -> String {
    let hint = |unit: EpochUnit| {
        Some(format!("; with --epoch {} it is {}", unit.name(), plausible(count, unit)?))
    };
    // Spreadsheets count days from 1900. These are the years 1982 to 2064.
    let is_days = number::scaled(count, 0).is_some_and(|it| (30_000..60_000).contains(&it));
    let days = "; if it is a spreadsheet's count of days, save the column as dates instead";
    EpochUnit::ALL.into_iter().find_map(hint).or(is_days.then(|| days.into())).unwrap_or_default()
}
