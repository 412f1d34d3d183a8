//! The token of a query that has state. It holds none of that state, but says how to rebuild it.

use std::mem;

use prost::Message;
use streamgrid_model::Table;
use streamgrid_proto::v1;
use streamgrid_stream::Position;
use uuid::Uuid;

use super::{
    BadToken, Book, Bookmark, CHECKPOINT, Positions, Scribe,
    piece::{Changes, Moves, Piece},
    read,
};

/// Where a query with state has got to.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Checkpoint {
    /// The [`fingerprint`] of its text.
    pub(crate) query: u32,
    /// For each scan: the place before the rows that the state is made of, and the cursors after them.
    pub(crate) scans: Vec<(Bookmark, Positions)>,
    pub(crate) mark: Mark,
}

/// How far the result has been sent. Times are event times, in nanoseconds.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Mark {
    /// It held once the scans had been read up to their cursors.
    #[prost(sfixed64, required, tag = "1")]
    pub(crate) watermark: i64,
    /// The results of all earlier instants have been sent.
    #[prost(sfixed64, required, tag = "2")]
    pub(crate) instant: i64,
    /// And so have this many of those of `instant`.
    #[prost(uint64, tag = "3")]
    pub(crate) rows: u64,
    /// Where its lifetime ends, once that is known.
    #[prost(sfixed64, optional, tag = "4")]
    pub(crate) end: Option<i64>,
    /// Late rows that have not been reported.
    #[prost(uint64, tag = "5")]
    pub(crate) late: u64,
    /// Rows that the state is made of have left the grid with their producer.
    #[prost(bool, tag = "6")]
    pub(crate) expired: bool,
    /// The state depends on when some rows came, which a replay cannot repeat.
    #[prost(bool, tag = "7")]
    pub(crate) disordered: bool,
    /// State has been given up to save memory, and results still show it.
    #[prost(bool, tag = "15")]
    pub(crate) approximate: bool,
}

impl Mark {
    /// Before anything has been read.
    pub(crate) fn start() -> Self {
        Self { watermark: i64::MIN, instant: i64::MIN, ..Self::default() }
    }
}

/// Tells one query's text from another's, however it is laid out. White space in quotes is not layout.
pub(crate) fn fingerprint(sql: &str) -> u32 {
    let mut quote = None;
    let is_layout = |next: char| {
        match quote {
            None if matches!(next, '\'' | '"') => quote = Some(next),
            Some(open) if open == next => quote = None,
            _ => {}
        }
        quote.is_none() && next.is_whitespace()
    };
    let words = sql.trim_end().trim_end_matches(';').split(is_layout).filter(|it| !it.is_empty());
    crc32fast::hash(Vec::from_iter(words).join(" ").as_bytes())
}

#[derive(Message)]
struct Entry {
    /// In the first piece only.
    #[prost(fixed32, optional, tag = "1")]
    query: Option<u32>,
    #[prost(message, repeated, tag = "2")]
    scans: Vec<ScanEntry>,
    #[prost(message, required, tag = "3")]
    mark: Mark,
}

#[derive(Message)]
struct ScanEntry {
    #[prost(message, required, tag = "1")]
    from: Piece,
    #[prost(message, required, tag = "2")]
    read: Moves,
}

impl Checkpoint {
    /// Reads the token of the `query` whose scans are of these `tables`.
    pub(crate) fn decode<'a>(
        token: &[u8],
        query: u32,
        tables: impl ExactSizeIterator<Item = &'a Table>,
    ) -> Result<Self, BadToken> {
        let checkpoint = read(token, CHECKPOINT, Self::apply)?;
        if checkpoint.query != query || checkpoint.scans.len() != tables.len() {
            return Err(BadToken::OtherQuery);
        }
        tables.zip(&checkpoint.scans).try_for_each(|(table, (from, _))| from.check(table))?;
        Ok(checkpoint)
    }

    pub(super) fn restate(token: &[u8]) -> Option<v1::Progress> {
        let Self { query, scans, mark } = read(token, CHECKPOINT, Self::apply).ok()?;
        let scans = scans.iter().map(|(from, read)| ScanEntry {
            from: Piece::whole(from),
            read: Changes::of_all(read).finish(),
        });
        let entry = Entry { query: Some(query), scans: scans.collect(), mark };
        Some(Scribe::default().whole(CHECKPOINT, &entry))
    }

    fn apply(Entry { query, scans, mark }: Entry, checkpoint: &mut Option<Self>) -> Option<()> {
        let (query, earlier) = match (query, checkpoint.take()) {
            (Some(query), None) => (query, Vec::new()),
            (None, Some(it)) if it.scans.len() == scans.len() => (it.query, it.scans),
            _ => return None,
        };
        let mut earlier = earlier.into_iter();
        let scans = scans.into_iter().map(|entry| {
            let (mut from, read) = earlier.next().unzip();
            let mut read = read.unwrap_or_default();
            entry.from.apply(&mut from)?;
            entry.read.apply(&mut read)?;
            Some((from?, read))
        });
        *checkpoint = Some(Self { query, scans: scans.collect::<Option<_>>()?, mark });
        Some(())
    }
}

/// One scan's part of a checkpoint that moves.
#[derive(Debug)]
pub(crate) struct Place {
    /// Before the rows that the state is made of.
    pub(crate) from: Book,
    /// After them.
    read: Positions,
    changes: Changes,
}

impl Place {
    pub(crate) fn new(from: Bookmark, read: Positions) -> Self {
        Self { from: Book::new(from), read, changes: Changes::default() }
    }

    /// Notes that a producer's rows up to here are in the state.
    pub(crate) fn read(&mut self, producer: Uuid, to: Position) {
        self.changes.advance(&mut self.read, producer, to);
    }

    pub(crate) fn cursors_read(&self) -> &Positions {
        &self.read
    }

    /// Lets go of the snapshot if none of its rows is needed, and returns whether it did.
    fn leave_snapshot(&mut self) -> bool {
        let Bookmark { cursors, snapshot: Some(snapshot), .. } = self.from.bookmark() else {
            return false;
        };
        snapshot
            .heads
            .iter()
            .all(|(producer, head)| cursors.get(producer).is_none_or(|at| at >= head))
            && self.from.finish_snapshot()
    }

    fn whole(&mut self) -> ScanEntry {
        let from = self.from.whole();
        self.read.retain(|producer, _| self.from.bookmark().cursors.contains_key(producer));
        self.changes = Changes::default();
        ScanEntry { from, read: Changes::of_all(&self.read).finish() }
    }

    fn change(&mut self) -> ScanEntry {
        ScanEntry { from: self.from.change(), read: mem::take(&mut self.changes).finish() }
    }
}

/// A checkpoint, and what the application has yet to be told of it.
#[derive(Debug)]
pub(crate) struct Journal {
    query: u32,
    pub(crate) places: Vec<Place>,
    pub(crate) mark: Mark,
    told: Mark,
    scribe: Scribe,
}

impl Journal {
    pub(crate) fn new(query: u32, places: Vec<Place>, mark: Mark) -> Self {
        Self { query, places, mark, told: mark, scribe: Scribe::default() }
    }

    /// Another for the same query. It begins with a whole token.
    pub(crate) fn with(&self, places: Vec<Place>, mark: Mark) -> Self {
        Self::new(self.query, places, mark)
    }

    /// What a token of this moment would say.
    pub(crate) fn checkpoint(&self) -> Checkpoint {
        let scans = self.places.iter().map(|it| (it.from.bookmark().clone(), it.read.clone()));
        Checkpoint { query: self.query, scans: scans.collect(), mark: self.mark }
    }

    /// For one that no application follows, whose changes would pile up.
    pub(crate) fn forget_changes(&mut self) {
        self.progress(false);
    }

    /// What brings the application's token up to date, in a message that `has_rows` or not.
    pub(crate) fn progress(&mut self, has_rows: bool) -> Option<v1::Progress> {
        let (mark, mut cursors) = (self.mark, 0);
        let mut changed = mem::replace(&mut self.told, mark) != mark;
        for place in &mut self.places {
            if place.leave_snapshot() {
                self.scribe.start_over();
            }
            changed |= place.from.has_changed() || !place.changes.is_empty();
            cursors += place.from.bookmark().cursors.len() + place.read.len();
        }
        let places = self.places.iter_mut();
        if self.scribe.is_due(cursors, has_rows) {
            let scans = places.map(Place::whole).collect();
            return Some(
                self.scribe.whole(CHECKPOINT, &Entry { query: Some(self.query), scans, mark }),
            );
        }
        let entry = || Entry { query: None, scans: places.map(Place::change).collect(), mark };
        changed.then(entry).map(|entry| self.scribe.change(&entry))
    }
}
