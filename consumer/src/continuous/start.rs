//! Where a graph begins.

use futures_util::future::try_join_all;
use streamgrid_engine::{Allowance, Begin, Source};
use streamgrid_proto::v1;
use streamgrid_stream::{Scan, now};
use tonic::Status;
use uuid::Uuid;

use super::{
    feeds::Scans,
    intake::Intake,
    lifetime::{self, End},
};
use crate::{
    Compiled, Directory, accuracy,
    opening::{Opening, Outset},
    token::{Bookmark, Checkpoint, Journal, Mark, Place, Positions, fingerprint},
};

/// A graph that has all it needs but plans.
pub(super) struct Begun {
    pub(super) intake: Intake,
    pub(super) journal: Journal,
    pub(super) scans: Scans,
}

/// What it takes to begin a graph, beside a place.
pub(super) struct Starter<'a> {
    pub(super) query: &'a Compiled,
    /// Those of its scans.
    pub(super) ids: &'a [Uuid],
    pub(super) memory: &'a Allowance,
    pub(super) grid: &'a dyn Directory,
}

impl Starter<'_> {
    /// Where an application asks.
    pub(super) async fn request(&self, request: &v1::SubscribeRequest) -> Result<Begun, Status> {
        let (program, query) = (&self.query.program, fingerprint(&request.sql));
        if !request.resume.is_empty() {
            let tables = program.sources().iter().map(|source| &*source.table);
            let checkpoint = Checkpoint::decode(&request.resume, query, tables)?;
            accuracy::check_resumable(program, &checkpoint.mark)?;
            return self.resume(checkpoint).await;
        }
        let end = lifetime::end(program, &Outset::of(request)?, now());
        let outsets = program
            .sources()
            .iter()
            .map(|source| Ok((outset(source.begin, Outset::of(request)?), Positions::default())));
        let outsets = outsets.collect::<Result<_, Status>>()?;
        self.begin(query, outsets, Mark { end, ..Mark::start() }).await
    }

    /// Where an earlier graph of the query has stopped.
    pub(super) async fn resume(&self, checkpoint: Checkpoint) -> Result<Begun, Status> {
        let Checkpoint { query, scans, mark } = checkpoint;
        let outsets = scans.into_iter().map(|(from, read)| (Outset::Resumed(from.into()), read));
        self.begin(query, outsets.collect(), mark).await
    }

    /// With all the rows after these bookmarks, and no results owed or sent.
    pub(super) async fn after(&self, bookmarks: Vec<Bookmark>) -> Result<Begun, Status> {
        let outsets = bookmarks.into_iter().map(|mut bookmark| {
            bookmark.since = None;
            (Outset::Resumed(bookmark.into()), Positions::default())
        });
        self.begin(0, outsets.collect(), Mark::start()).await
    }

    /// Each outset comes with how far its source had been read at the `mark`.
    async fn begin(
        &self,
        query: u32,
        outsets: Vec<(Outset, Positions)>,
        mark: Mark,
    ) -> Result<Begun, Status> {
        let (program, sources) = (&self.query.program, self.query.program.sources());
        let (outsets, cursors): (Vec<_>, Vec<_>) = outsets.into_iter().unzip();
        let openings = sources.iter().zip(self.ids).zip(outsets).zip(&cursors);
        let openings =
            openings.map(|(((source, &id), outset), read)| self.open(source, id, outset, read));
        let openings = try_join_all(Vec::from_iter(openings)).await?;

        let end = End::new(program, mark.end, now());
        let intake = Intake::new(self.query, &openings, &cursors, mark, end, self.memory.clone());
        let (mut places, mut ready, mut merges) = (vec![], vec![], vec![]);
        for (source, (opening, read)) in openings.into_iter().zip(cursors).enumerate() {
            places.push(Place::new(opening.bookmark, read));
            ready.extend(opening.snapshot.into_iter().map(|release| (source, release)));
            merges.push(opening.merge);
        }
        ready.sort_by_key(|&(source, _)| sources[source].begin != Begin::Lookup);
        let scans = Scans { merges, ready: ready.into() };
        Ok(Begun { intake, journal: Journal::new(query, places, mark), scans })
    }

    async fn open(
        &self,
        source: &Source,
        id: Uuid,
        outset: Outset,
        read: &Positions,
    ) -> Result<Opening, Status> {
        let is_lookup = source.begin == Begin::Lookup;
        let outset = if is_lookup { Outset::Stored(self.memory.cap()) } else { outset };
        let filter = outset.bound(source.filter.clone(), &source.table)?;
        let scan = Scan::new(id, source.table.clone(), filter, Some(source.columns.clone()));
        let Compiled { program, techniques, .. } = self.query;
        let summary = program.summary().filter(|_| techniques.pushdown && program.follows_panes());
        let scan = self.query.fence(scan).timed().summarised(summary);
        let mut opening = Opening::prepare(scan, &outset, self.grid).await?;
        // A lookup table's rows do not wait for the watermark.
        if !is_lookup {
            opening.merge = opening.merge.paced().rows_through(read.clone());
        }
        Ok(opening)
    }
}

/// Where a source begins in a subscription that begins at `start`.
fn outset(begin: Begin, start: Outset) -> Outset {
    match (begin, start) {
        (Begin::Start, start) => start,
        (Begin::Latest, Outset::Now | Outset::Latest) => Outset::Latest,
        // Stored rows have to meet the state of their own time.
        _ => Outset::Earliest,
    }
}
