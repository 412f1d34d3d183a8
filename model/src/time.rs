//! Instants.

use std::{
    fmt,
    str::FromStr,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use jiff::{
    civil::Time,
    fmt::temporal::Pieces,
    tz::{Offset, TimeZone},
};

/// Nanoseconds since the Unix epoch, which spans the years 1678 to 2261.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The instant `nanos` after the epoch.
    #[inline]
    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the epoch.
    #[inline]
    pub const fn as_nanos(self) -> i64 {
        self.0
    }

    /// The instant `duration` later, or the last one there is.
    pub fn saturating_add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add_unsigned(nanos(duration)))
    }

    /// The instant `duration` earlier, or the first one there is.
    pub fn saturating_sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub_unsigned(nanos(duration)))
    }
}

fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        match time.duration_since(UNIX_EPOCH) {
            Ok(since) => Self(0).saturating_add(since),
            Err(before) => Self(0).saturating_sub(before.duration()),
        }
    }
}

/// RFC 3339, in UTC.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let instant = jiff::Timestamp::from_nanosecond(self.0.into()).map_err(|_| fmt::Error)?;
        write!(f, "{instant}")
    }
}

/// Text that names no instant that a [`Timestamp`] can hold.
#[derive(Debug, thiserror::Error)]
#[error("expected a time such as 2024-03-01 17:36:00 or 2024-03-01T17:36:00Z, from 1678 to 2261")]
#[non_exhaustive]
pub struct InvalidTimestamp;

/// Reads ISO 8601. The time of day defaults to midnight, and the zone to UTC.
impl FromStr for Timestamp {
    type Err = InvalidTimestamp;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let pieces = Pieces::parse(text).map_err(|_| InvalidTimestamp)?;
        let offset = match (pieces.to_numeric_offset(), pieces.time_zone_annotation()) {
            (Some(offset), _) => offset,
            (None, None) => Offset::UTC,
            // Taking `[Europe/Paris]` for UTC would be silently wrong.
            (None, Some(_)) => return Err(InvalidTimestamp),
        };
        let civil = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
        let instant = TimeZone::fixed(offset).to_timestamp(civil).map_err(|_| InvalidTimestamp)?;
        i64::try_from(instant.as_nanosecond()).map(Self).map_err(|_| InvalidTimestamp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_iso_8601_as_utc_and_keeps_nanoseconds() {
        for (text, shown) in [
            ("2014-02-14 14:30:00", "2014-02-14T14:30:00Z"),
            ("2014-02-14", "2014-02-14T00:00:00Z"),
            ("2014-02-14T14:30:00.000000001+01:00", "2014-02-14T13:30:00.000000001Z"),
        ] {
            assert_eq!(text.parse::<Timestamp>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn refuses_what_it_cannot_hold() {
        for text in ["", "2300-01-01", "2014-02-30", "2014-02-14T14:30[Europe/Paris]"] {
            assert!(text.parse::<Timestamp>().is_err(), "{text}");
        }
    }
}
