//! Where a subscriber that comes late begins.

use std::pin::pin;

use futures_util::{StreamExt, stream};

use super::*;
use crate::serve;

#[test]
fn a_late_start_at_the_earliest_row_allows_for_a_fast_clock() {
    let mut fixture = Fixture::new("retention = '1 second'", 1);
    fixture.publish(0, 3);
    let later = |seconds| NOW.saturating_add(Duration::from_secs(seconds));
    _ = fixture.writer.sweep(later(2));
    let log = fixture.writer.log.lock();
    let start = |seconds, heads| {
        let start = Start { heads, ..Start::earliest(later(seconds)).at(1) };
        log.tracks[0].start(start, true, Position::ZERO, &log.blocks).unwrap().sequence
    };
    assert_eq!([start(4, true), start(4, false), start(6, false)], [3, 0, 3]);
}

/// The starts that are announced for a subscription from the fourth second, when rows that arrived in
/// these seconds were written in this order. `None` ends a segment.
fn late_starts(rows: &[Option<(usize, u64)>]) -> Vec<u64> {
    let mut fixture = Fixture::new("retention = 'forever'", 2);
    let later = |seconds| NOW.saturating_add(Duration::from_secs(seconds));
    for row in rows.iter().chain([&None]) {
        match *row {
            Some((producer, second)) => {
                fixture.try_publish(producer, 1, "", later(second)).unwrap()
            }
            None => fixture.restart(Trust::All),
        }
    }
    let start = Start { revision: 1, arrival: later(4), backlog: false, heads: false };
    let (reader, commands) = fixture.link("TRUE", None, start);
    let commands = stream::iter([Ok(commands)]);
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap();
    let frame = runtime.block_on(pin!(serve(reader, commands)).next()).unwrap().unwrap();
    frame.announcements.iter().map(|it| it.start.unwrap().sequence).collect()
}

#[test]
fn a_late_start_is_announced_at_its_place_within_a_segment() {
    let rows = |producer| (1..=6).map(move |second| Some((producer, second)));
    let abreast = Vec::from_iter(rows(0).zip(rows(1)).flat_map(<[_; 2]>::from));
    assert_eq!(late_starts(&abreast), [3, 3]);
    // As in a republisher's log, when a producer was cut off for a while.
    assert_eq!(late_starts(&Vec::from_iter(rows(0).chain(rows(1)))), [3, 3]);
    assert_eq!(late_starts(&Vec::from_iter(rows(0).chain([None]).chain(rows(1)))), [3, 3]);
}
