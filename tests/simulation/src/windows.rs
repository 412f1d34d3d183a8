//! Windowed queries whose results tell just which rows they have counted.

use rand::{RngExt, rngs::StdRng};
use streamgrid_client::Value;

use crate::rows::Query;

const SECOND: i64 = 1_000_000_000;

/// A group is so many consecutive ids. Its sum has a digit for each: how often that row was counted.
const BLOCK: usize = 16;
const BASE: i64 = 8;

/// In seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Windows {
    slide: i64,
    size: i64,
}

/// One row of the result.
pub(crate) struct Group {
    /// Of its window.
    pub(crate) end: i64,
    pub(crate) block: usize,
    /// Each as often as it was counted.
    pub(crate) ids: Vec<usize>,
}

impl Windows {
    pub(crate) fn draw(random: &mut StdRng) -> Self {
        let slide = random.random_range(1..=3);
        Self { slide, size: slide + random.random_range(-2..=3).max(0) }
    }

    pub(crate) fn sql(self, query: &Query) -> String {
        let from = match self {
            Self { slide, size } if slide == size => {
                format!("TUMBLE(t, ts, INTERVAL '{size} seconds')")
            }
            Self { slide, size } => {
                format!("HOP(t, ts, INTERVAL '{slide} seconds', INTERVAL '{size} seconds')")
            }
        };
        // Sources compute only what cannot fail, so they send rows for the first and partials for the second.
        let digit = if self.slide == 1 {
            format!("CAST(pow({BASE}, id % {BLOCK}) AS BIGINT)")
        } else {
            let arms = (0..BLOCK as u32).map(|it| format!("WHEN {it} THEN {} ", BASE.pow(it)));
            format!("CASE id % {BLOCK} {}END", String::from_iter(arms))
        };
        format!(
            "SELECT window_end, id / {BLOCK} * {BLOCK} AS block, count(*) AS n, sum({digit}) AS digits \
             FROM {from} WHERE {} GROUP BY window_end, id / {BLOCK}",
            query.filter()
        )
    }

    /// The ends of the windows that hold a time, from the last.
    pub(crate) fn ends(self, time: i64) -> impl Iterator<Item = i64> {
        let (slide, size) = (self.slide * SECOND, self.size * SECOND);
        let last = time - time % slide + size;
        (0..).map(move |back| last - back * slide).take_while(move |&end| end > time)
    }
}

impl Group {
    pub(crate) fn read(row: streamgrid_client::Row<'_>) -> Self {
        use Value::{BigInt, Timestamp};
        let [Timestamp(end), BigInt(block), BigInt(count), BigInt(digits)] =
            Vec::from_iter(row.values())[..]
        else {
            panic!("{row:?}")
        };
        let times = |place: usize| (digits / BASE.pow(place as u32) % BASE) as usize;
        let ids = (0..BLOCK).flat_map(|place| vec![block as usize + place; times(place)]);
        let ids = Vec::from_iter(ids);
        assert_eq!(ids.len() as i64, count, "{row:?}");
        Self { end: end.as_nanos(), block: block as usize, ids }
    }
}
