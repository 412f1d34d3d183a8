//! What is missing from a result.

use std::fmt;

use streamgrid_proto::v1;

/// Something that the rows alone do not tell. It displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notice {
    /// What happened.
    pub kind: NoticeKind,
    /// The publisher that it happened to. Empty if it is about no one publisher.
    pub publisher: String,
    /// For a gap: the last position before it. A token that may read only some rows gets no positions.
    pub after: Option<Position>,
    /// For a gap: the last position in it, unless nobody knows where the producer's rows ended.
    pub through: Option<Position>,
    /// For late rows: how many, since the last such notice.
    pub rows: u64,
    message: String,
}

/// The kinds of [`Notice`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoticeKind {
    /// A range of a producer's rows is gone for good. Some of them may have matched the query.
    Gap,
    /// A publisher cannot be reached, so its rows are delayed.
    Stalled,
    /// A stall is over.
    Resumed,
    /// A producer could not be asked, so the answer may lack rows of it.
    Missing,
    /// The subscription was away for so long that producers may have come and gone unseen.
    Away,
    /// Rows came after event time had passed them, so results that were already sent lack them.
    Late,
    /// A producer has been out of reach for so long that windows now close without it.
    Abandoned,
    /// A resumed query could not rebuild the very state that it had.
    Inexact,
    /// A query with `on_low_memory` has given up state, so the results that follow are approximate.
    Approximate,
    /// The results that follow are no longer approximate.
    Exact,
    /// A kind that is newer than this library.
    Other,
}

/// A place in one producer's stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Position {
    /// Grows with each start of the producer's node.
    pub incarnation: u64,
    /// Counts the rows of an incarnation, from 1.
    pub sequence: u64,
}

pub(crate) fn decode_notice(notice: v1::Notice) -> Notice {
    let position = |v1::Position { incarnation, sequence }| Position { incarnation, sequence };
    Notice {
        kind: match notice.kind() {
            v1::NoticeKind::Gap => NoticeKind::Gap,
            v1::NoticeKind::Stalled => NoticeKind::Stalled,
            v1::NoticeKind::Resumed => NoticeKind::Resumed,
            v1::NoticeKind::Missing => NoticeKind::Missing,
            v1::NoticeKind::Away => NoticeKind::Away,
            v1::NoticeKind::Late => NoticeKind::Late,
            v1::NoticeKind::Abandoned => NoticeKind::Abandoned,
            v1::NoticeKind::Inexact => NoticeKind::Inexact,
            v1::NoticeKind::Approximate => NoticeKind::Approximate,
            v1::NoticeKind::Exact => NoticeKind::Exact,
            v1::NoticeKind::Unspecified => NoticeKind::Other,
        },
        publisher: notice.publisher,
        after: notice.after.map(position),
        through: notice.through.map(position),
        rows: notice.rows,
        message: notice.message,
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
