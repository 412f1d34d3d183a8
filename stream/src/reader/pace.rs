//! Keeping the backlogs of a consumer's producers abreast in event time.
//!
//! Rows that are ahead of a query's watermark wait in its memory. So a feed stops once it has sent its
//! share of rows beyond the *floor*, the time of the subscriber's slowest producer. The reader then says
//! which floor it waits for, and the subscriber answers when that is reached.

use streamgrid_model::Timestamp;
use uuid::Uuid;

use crate::{Mark, Scan, Set};

/// The floor that holds no feed back.
pub(crate) const UNPACED: Timestamp = Timestamp::from_nanos(i64::MAX);

/// A lap of all a reader's feeds together. A feed gets at most two laps beyond the floor.
const LAP_ROWS: usize = 1 << 16;

/// The shortest lap of one feed.
const LEAST_LAP_ROWS: usize = 64;

/// What a reader's feeds may send.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    floor: Timestamp,
    lap_rows: usize,
}

/// How far one feed has gone.
#[derive(Debug)]
pub(super) struct Lap {
    /// The producer's time when the lap began.
    pub(super) began: Timestamp,
    pub(super) rows: usize,
}

impl Lap {
    pub(super) const FIRST: Self = Self { began: Mark::NONE.reached, rows: 0 };

    /// Whether a feed that has come to `mark` has to wait.
    pub(super) fn is_ahead(&mut self, mark: Mark, pace: Pace) -> bool {
        if self.rows >= pace.lap_rows && self.began <= pace.floor {
            *self = Self { began: mark.reached, rows: 0 };
        }
        self.rows >= pace.lap_rows
    }
}

#[derive(Debug)]
pub(super) struct Pacer {
    pub(super) lap_rows: usize,
    floor: Timestamp,
    /// The producers whose feeds wait for the floor.
    ahead: Set<Uuid>,
    /// The least floor that has been asked for since the last answer.
    asked: Option<Timestamp>,
}

impl Pacer {
    pub(super) fn new(scan: &Scan) -> Self {
        let consumer = scan.timed && scan.projection.is_some();
        let floor = if consumer { Mark::NONE.reached } else { UNPACED };
        Self { lap_rows: LAP_ROWS, floor, ahead: Set::default(), asked: None }
    }

    pub(super) fn pace(&self, producers: usize) -> Pace {
        let least = LEAST_LAP_ROWS.min(self.lap_rows);
        Pace { floor: self.floor, lap_rows: (self.lap_rows / producers.max(1)).max(least) }
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.asked.is_some()
    }

    /// Notes that a producer waits for `floor`, and returns whether that has to be asked for.
    pub(super) fn wait(&mut self, producer: Uuid, floor: Timestamp) -> bool {
        self.ahead.insert(producer);
        let lower = self.asked.is_none_or(|asked| floor < asked);
        self.asked = if lower { Some(floor) } else { self.asked };
        lower
    }

    /// Takes an answer, and returns the producers to look at again.
    pub(super) fn set_floor(&mut self, floor: Timestamp) -> Set<Uuid> {
        (self.floor, self.asked) = (floor, None);
        std::mem::take(&mut self.ahead)
    }
}
