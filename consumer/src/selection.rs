//! A subscription to a plain selection: its snapshot and then its merge, as messages that keep a token
//! up to date.

#[cfg(test)]
mod tests;

use std::{collections::VecDeque, sync::Arc};

use streamgrid_model::{Timestamp, sql::Select};
use streamgrid_proto::v1;
use streamgrid_stream::{Departed, EventTime, Release, TICK, Timing, new_id, now};
use tokio::time::sleep;
use tonic::Status;
use uuid::Uuid;

use crate::{
    Compiled, Directory, Tap,
    feed::Feed,
    known,
    opening::{Opening, Outset},
    results::{Outgoing, Results},
    token::{Bookmark, Ledger},
};

#[derive(Debug)]
pub(crate) struct Selection {
    results: Results,
    ledger: Ledger,
    /// How many more rows are wanted.
    limit: Option<u64>,
    outgoing: Outgoing,
    /// Goes into the token when `outgoing` has been sent.
    departed: Option<Departed>,
    /// Leave the token together with the first departures, which come after the notice about them.
    forgotten: Vec<Uuid>,
    /// What comes before the feed's next release.
    snapshot: VecDeque<Release>,
    /// The merge's first release, until the snapshot has been sent.
    first: Option<Release>,
    feed: Feed,
    /// If the application wants watermarks.
    time: Option<EventTime>,
    /// The last one that it was sent.
    watermark: Option<Timestamp>,
    /// Event time has been polled since the last release or tick. While it follows the clock, each poll
    /// finds it risen.
    polled: bool,
}

impl Selection {
    pub(crate) async fn prepare(
        query: &Compiled,
        mut select: Select,
        request: &v1::SubscribeRequest,
        grid: Arc<dyn Directory>,
    ) -> Result<(Self, Tap), Status> {
        let outset = match request.resume.as_slice() {
            [] => Outset::of(request)?,
            token => Outset::Resumed(Bookmark::decode(token, &select.table)?.into()),
        };
        select.filter = outset.bound(select.filter, &select.table)?;
        let time = request.watermarks.then(|| EventTime::new([Timing::of(&select.table)]));
        let (results, scan) = Results::new(new_id(), select, known(request.encoding, "encoding")?);
        let scan = if request.watermarks { scan.timed() } else { scan };
        let Opening { merge, bookmark, snapshot, forgotten, .. } =
            Opening::prepare(query.fence(scan), &outset, &*grid).await?;
        // Whoever wants watermarks holds the rows that are ahead of them.
        let merge = if request.watermarks { merge.paced() } else { merge };
        let (feed, tap) = Feed::start(merge, grid);
        let selection = Self {
            results,
            ledger: Ledger::new(bookmark),
            limit: Some(request.limit).filter(|&limit| limit > 0),
            outgoing: Outgoing::default(),
            departed: None,
            forgotten,
            snapshot: snapshot.into(),
            first: None,
            feed,
            time,
            watermark: None,
            polled: false,
        };
        Ok((selection, tap))
    }

    /// Waits until no row published from then on can be missed, and returns the first token.
    pub(crate) async fn open(&mut self) -> Result<Option<v1::Progress>, Status> {
        let first = self.feed.next().await?;
        self.ledger.open(&first);
        self.first = Some(first);
        Ok(self.ledger.progress(false))
    }

    pub(crate) async fn next(&mut self) -> Result<Option<v1::SubscribeResponse>, Status> {
        while self.limit != Some(0) {
            let (limit, before) = (self.limit.unwrap_or(u64::MAX), self.outgoing.sent);
            let body = self.outgoing.next(&self.results, limit.try_into().unwrap_or(usize::MAX))?;
            self.limit = self.limit.map(|limit| limit - (self.outgoing.sent - before) as u64);
            self.account();
            let mut progress = self.ledger.progress(self.outgoing.sent > before);
            if let Some(watermark) = self.risen_watermark() {
                progress.get_or_insert_default().watermark = Some(watermark.as_nanos());
            }
            if body.is_some() || progress.is_some() {
                return Ok(Some(v1::SubscribeResponse {
                    response: body.map(Into::into),
                    progress,
                }));
            }
            // A quiet subscription keeps no rows alive.
            self.outgoing = Outgoing::default();
            let mut release = match self.snapshot.pop_front() {
                Some(release) => release,
                None => self.receive().await?,
            };
            self.departed = release.departed.take();
            self.outgoing = Outgoing::new(release, &self.results);
            self.ledger.begin_release();
        }
        Ok(None)
    }

    /// Brings the ledger up to what has been sent.
    fn account(&mut self) {
        self.ledger.follow(&self.outgoing);
        if !self.outgoing.is_sent() {
            return;
        }
        if self.snapshot.is_empty() {
            self.ledger.finish_snapshot();
        }
        if let Some(mut departed) = self.departed.take() {
            departed.producers.append(&mut self.forgotten);
            self.ledger.settle(departed);
        }
    }

    /// A new watermark, once the rows and notices that come before it have been sent.
    fn risen_watermark(&mut self) -> Option<Timestamp> {
        let time = self.time.as_mut()?;
        if self.polled || !self.outgoing.is_sent() || !self.snapshot.is_empty() {
            return None;
        }
        let (watermark, notices) = (time.poll(now()), time.take_notices());
        if !notices.is_empty() {
            self.snapshot.push_back(Release::of_notices(notices));
            return None;
        }
        self.polled = true;
        watermark.filter(|&watermark| self.watermark.replace(watermark) != Some(watermark))
    }

    /// The merge's next release, or an empty one if event time needs a tick before that.
    async fn receive(&mut self) -> Result<Release, Status> {
        self.polled = false;
        let release = match self.first.take() {
            Some(first) => first,
            None => tokio::select! {
                biased;
                release = self.feed.next() => release?,
                () = async { sleep(TICK).await }, if self.time.as_ref().is_some_and(EventTime::needs_ticks) => {
                    return Ok(Release::default());
                }
            },
        };
        self.time.iter_mut().for_each(|time| time.handle(0, &release));
        Ok(release)
    }
}
