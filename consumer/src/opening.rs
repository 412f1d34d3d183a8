//! Where a subscription begins.
//!
//! One that starts with the latest rows is resumed, in effect, from the heads of its snapshot. That
//! leaves neither a gap nor an overlap between the stored rows and the live ones.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use streamgrid_model::{
    Comparison, Expr, Timestamp,
    sql::{self, Select},
};
use streamgrid_proto::v1;
use streamgrid_stream::{Merge, Notice, Position, Release, Remainder, Scan, Start, latest, now};
use tonic::Status;
use uuid::Uuid;

use crate::{
    Directory, Roll, failed, known,
    results::Results,
    token::{Bookmark, ENDED, Unfinished},
};

/// A subscription that has all it needs but a plan.
#[derive(Debug)]
pub struct Opening {
    pub(crate) results: Results,
    pub(crate) merge: Merge,
    pub(crate) bookmark: Bookmark,
    /// What comes before the live rows.
    pub(crate) snapshot: Vec<Release>,
    /// Producers in the bookmark that the registry no longer knows.
    pub(crate) forgotten: Vec<Uuid>,
    pub(crate) limit: Option<u64>,
}

impl Opening {
    /// Checks the request, and takes a snapshot if it calls for one.
    pub async fn prepare(
        id: Uuid,
        mut select: Select,
        request: &v1::SubscribeRequest,
        grid: &dyn Directory,
    ) -> Result<Self, Status> {
        let resumed = !request.resume.is_empty();
        let start = if resumed { v1::Start::Now } else { known(request.start, "start")? };
        let table = select.table.id;
        if !request.table_id.is_empty() && request.table_id.parse() != Ok(table) {
            return Err(Status::not_found(format!("table {} was dropped", select.table.name)));
        }
        let bookmark = match start {
            _ if resumed => Bookmark::decode(&request.resume, &select.table)?,
            v1::Start::Earliest => Bookmark::new(table, Start::earliest(now()), None),
            v1::Start::Time => {
                let since = Timestamp::from_nanos(request.start_time);
                Bookmark::new(table, Start::earliest(now()), Some(since))
            }
            v1::Start::Unspecified | v1::Start::Now | v1::Start::Latest => {
                Bookmark::new(table, Start::now(now()), None)
            }
        };
        if let Some(since) = bookmark.since {
            bound(&mut select, since)?;
        }
        let results = Results::new(id, select, known(request.encoding, "encoding")?);
        let mut opening = Self {
            merge: Merge::new(results.scan.clone(), bookmark.start),
            results,
            bookmark,
            snapshot: Vec::new(),
            forgotten: Vec::new(),
            limit: Some(request.limit).filter(|&limit| limit > 0),
        };
        if start == v1::Start::Latest {
            opening.take_snapshot(grid).await?;
        } else if resumed {
            opening.retake_snapshot(grid).await?;
        } else {
            return Ok(opening);
        }
        opening.resume(grid).await
    }

    /// What it reads.
    pub fn scan(&self) -> &Arc<Scan> {
        &self.results.scan
    }

    async fn take_snapshot(&mut self, grid: &dyn Directory) -> Result<(), Status> {
        let Self { results: Results { scan, .. }, bookmark, .. } = self;
        let roll = grid.roll(&scan.table, &scan.filter, None).await?;
        let wanted = roll.present.into_iter().map(|producer| (producer, None)).collect();
        let snapshot = latest(grid, scan, wanted).await.map_err(failed)?;

        (bookmark.start, bookmark.seen) = (bookmark.start.at(roll.revision), roll.revision);
        let mut unfinished = Unfinished::default();
        for (producer, span) in snapshot.releases.iter().flat_map(|release| &release.spans) {
            bookmark.cursors.entry(producer.id).or_insert(span.after);
            unfinished.heads.insert(producer.id, span.through);
        }
        for notice in &snapshot.missing {
            if let Notice::Missing { producer, .. } = notice {
                unfinished.missing.push(producer.clone());
            }
        }
        bookmark.snapshot = Some(unfinished);
        self.snapshot.push(Release::of_notices(snapshot.missing));
        self.snapshot.extend(snapshot.releases);
        Ok(())
    }

    /// Chooses again as of the same heads, and keeps the rows that have not been sent.
    async fn retake_snapshot(&mut self, grid: &dyn Directory) -> Result<(), Status> {
        let Self { results: Results { scan, .. }, bookmark, .. } = self;
        let Some(Unfinished { heads, missing }) = &bookmark.snapshot else { return Ok(()) };
        let present = grid.roll(&scan.table, &scan.filter, None).await?.present;
        let wanted = present.into_iter().filter_map(|producer| {
            let (after, head) = (*bookmark.cursors.get(&producer.id)?, *heads.get(&producer.id)?);
            Some((producer, Some(Remainder { after, head })))
        });
        let wanted = wanted.collect();
        let snapshot = latest(grid, scan, wanted).await.map_err(failed)?;

        let cause = "it was out of reach when the latest rows were chosen";
        let notice =
            |name: &String| Notice::Missing { producer: name.clone(), cause: cause.into() };
        self.snapshot.push(Release::of_notices(missing.iter().map(notice).collect()));
        self.snapshot.extend(snapshot.releases);
        Ok(())
    }

    /// Has the merge go on from the bookmark, as it will be after the snapshot.
    async fn resume(mut self, grid: &dyn Directory) -> Result<Self, Status> {
        let (scan, bookmark) = (&self.results.scan, &mut self.bookmark);
        let mut roll = grid.roll(&scan.table, &scan.filter, Some(bookmark.seen)).await?;
        let mut listed = ids(&roll);
        // The token may be from a query with another condition.
        if bookmark.cursors.keys().any(|id| !listed.contains(id)) {
            let all = Expr::Literal(true.into());
            listed.extend(ids(&grid.roll(&scan.table, &all, Some(bookmark.seen)).await?));
        }
        bookmark.cursors.retain(|id, cursor| *cursor != ENDED || listed.contains(id));
        self.forgotten.extend(bookmark.cursors.keys().filter(|id| !listed.contains(id)));
        // A republisher that lags can bring a producer that had left before the subscription began.
        if !self.forgotten.is_empty() {
            let mut unknown = HashSet::from_iter(self.forgotten.drain(..));
            let ever = grid.roll(&scan.table, &scan.filter, Some(0)).await?.departed;
            roll.departed.extend(ever.into_iter().filter(|left| unknown.remove(&left.producer.id)));
            self.forgotten.extend(unknown);
        }

        let mut cursors = HashMap::from_iter(bookmark.cursors.iter().map(|(&id, &at)| (id, at)));
        for (producer, span) in self.snapshot.iter().flat_map(|release| &release.spans) {
            cursors.insert(producer.id, span.through);
        }
        let departed = roll
            .departed
            .iter()
            .map(|left| &left.producer)
            .filter(|producer| scan.can_match(producer));
        let unread = roll.present.iter().chain(departed).filter_map(|producer| {
            let cursor: Option<Position> = cursors.get(&producer.id).copied();
            (cursor != Some(ENDED)).then(|| (producer.clone(), cursor))
        });
        let merge = Merge::new(scan.clone(), bookmark.start);
        self.merge = merge.resume(roll.revision, unread.collect());
        let complete = !roll.forgotten && self.forgotten.is_empty();
        self.merge.handle_departures(roll.revision, &roll.departed, complete);
        Ok(self)
    }
}

fn ids(roll: &Roll) -> HashSet<Uuid> {
    let departed = roll.departed.iter().map(|left| &left.producer);
    roll.present.iter().chain(departed).map(|producer| producer.id).collect()
}

/// Leaves out the rows whose event time is before `since`.
fn bound(select: &mut Select, since: Timestamp) -> Result<(), Status> {
    let (time, since) = (Expr::Column(select.table.time), Expr::Literal(since.into()));
    let bound = Expr::Compare(Comparison::GtEq, time.into(), since.into());
    // Read as the other nodes will read it, since it may now be past a limit.
    let both = Expr::And(vec![bound, select.filter.clone()]).sql(&select.table).to_string();
    select.filter = sql::filter(&both, &select.table)?;
    Ok(())
}
