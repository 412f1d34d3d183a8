//! One stream at work: a subscription on its own node, whose messages go into a producer's log.
//!
//! Each message's rows are stored in one record with the resume token after them. So whatever ends the
//! subscription, the next one goes on from the log's last row: it gives none twice and leaves none out.
//! Where the subscription says that it is not exact, the log gets a gap, which every reader is told of.

use std::{mem, pin::pin, sync::Arc, time::Duration};

use futures_util::StreamExt;
use parking_lot::Mutex;
use streamgrid_model::{Batch, BatchBuilder, Table, Timestamp, plan::Cadence, sql};
use streamgrid_producer::Admission;
use streamgrid_proto::{
    peer::{self, stream::Start, stream_status::State},
    v1::{self, NoticeKind, subscribe_response::Response},
};
use streamgrid_stream::{Checkpoint, now};
use tokio::time::{Instant, sleep};
use tonic::{Code, Status};
use uuid::Uuid;

use super::{Sink, health::Health, source::Source};
use crate::host::Host;

/// How often a checkpoint is stored while there are no rows to store it with. It takes room in the log
/// for as long as a row does.
const CHECKPOINTS: Duration = Duration::from_mins(1);

/// It is stored at least so many times within an input's retention, or the rows after it would expire.
const CHECKPOINTS_PER_RETENTION: u32 = 20;

#[derive(Debug)]
pub(in crate::host) struct Run {
    host: Arc<Host>,
    /// What the node's outbox knows it by.
    id: Uuid,
    table: Arc<Table>,
    source: Source,
    admission: Admission,
    sink: Sink,
    status: Arc<Mutex<peer::StreamStatus>>,
    health: Health,
    /// Of its table's event times.
    cadence: Option<Cadence>,
    /// The result is complete for the instants before this.
    frontier: i64,
    /// What the token has gained since it was last stored.
    unsaved: Checkpoint,
    saved_at: Instant,
    save_every: Duration,
    /// The stored token is of no use.
    has_lost_its_place: bool,
    /// A gap has been logged, and the result has not moved since. One gap will do for all that is lost.
    in_gap: bool,
    /// Why its results are approximate, while they are.
    approximate: Option<String>,
    /// Readers have been told that its rows are delayed.
    stalled: bool,
}

impl Run {
    /// `None` if the table takes no rows.
    pub(in crate::host) fn new(
        host: &Arc<Host>,
        table: Arc<Table>,
        definition: &peer::Stream,
        sink: Sink,
        status: &Arc<Mutex<peer::StreamStatus>>,
    ) -> Option<Self> {
        let (id, index) = match &sink {
            Sink::Producer(_) => (table.id, None),
            Sink::Partition(index, pair) => (pair.replica.producer().id, Some(*index)),
        };
        let view = sql::producer_view("", &table).ok()?;
        Some(Self {
            host: host.clone(),
            id,
            source: Source::new(&table, definition, index),
            admission: Admission::new(table.clone(), view, &[]).ok()?,
            table,
            sink,
            status: status.clone(),
            health: Health::default(),
            cadence: None,
            frontier: i64::MIN,
            unsaved: Checkpoint::default(),
            saved_at: Instant::now(),
            save_every: CHECKPOINTS,
            has_lost_its_place: false,
            in_gap: false,
            approximate: None,
            stalled: false,
        })
    }

    /// That of its subscription.
    pub(in crate::host) fn name(&self) -> String {
        self.source.name.clone()
    }

    /// Subscribes again and again, until the query has no more to give.
    pub(in crate::host) async fn run(mut self) {
        self.host.outbox.attached().await;
        while let Err(error) = self.follow().await {
            self.rest(error).await;
        }
        self.sink.finish();
        self.set_state(State::Finished, "");
    }

    /// Finds the place at which all the partitions of a stream from now are to begin.
    pub(in crate::host) async fn survey(mut self) -> Vec<u8> {
        self.host.outbox.attached().await;
        loop {
            match self.source.origin(&self.host).await {
                Ok(origin) => return origin,
                Err(error) => self.rest(error).await,
            }
        }
    }

    async fn rest(&mut self, error: Status) {
        let pause = self.health.broken(error);
        self.show_health();
        sleep(pause).await;
    }

    async fn follow(&mut self) -> Result<(), Status> {
        self.sink.ready().await?;
        let (request, (schema, retention)) =
            (self.request().await?, self.source.inputs(&self.host)?);
        // So that a request that is refused can only be refused for its token.
        self.cadence = sql::query(&request.sql, &schema)?.plan.cadence(self.table.time);
        self.save_every = CHECKPOINTS.min(retention / CHECKPOINTS_PER_RETENTION);
        let resumes = !request.resume.is_empty();
        let responses = self.host.subscribe_in(request, &schema, "", Some(self.name())).await;
        self.has_lost_its_place |=
            resumes && responses.as_ref().is_err_and(|error| error.code() == Code::InvalidArgument);

        let mut responses = pin!(responses?);
        while let Some(response) = responses.next().await {
            self.handle(response?).await?;
        }
        self.store(None).await
    }

    async fn request(&mut self) -> Result<v1::SubscribeRequest, Status> {
        let (definition, is_new) = (&self.source.definition, !self.sink.has_history());
        let resume = match self.sink.token() {
            _ if self.has_lost_its_place => Vec::new(),
            token if token.is_empty() && is_new => definition.origin.clone(),
            token => token,
        };
        let start = match definition.start() {
            _ if !resume.is_empty() => v1::Start::Unspecified,
            Start::Earliest if is_new => v1::Start::Earliest,
            Start::Now if is_new => v1::Start::Now,
            // Nobody knows which of the retained rows its readers have had the results of.
            _ => {
                self.lose("its checkpoint is gone, so it has started again from the present")
                    .await?;
                v1::Start::Now
            }
        };
        Ok(self.source.request(start, resume))
    }

    async fn handle(&mut self, message: v1::SubscribeResponse) -> Result<(), Status> {
        let v1::Progress { token, whole, watermark } = message.progress.unwrap_or_default();
        self.unsaved.extend(Checkpoint { token, whole });
        match message.response {
            Some(Response::Subscribed(_)) => {
                self.store(None).await?;
                self.health.subscribed();
                self.approximate = None;
            }
            Some(Response::Batch(batch)) => {
                // A reader can begin anywhere, so each batch of such rows has a gap before it.
                if let Some(cause) = self.approximate.clone() {
                    self.lose(&cause).await?;
                }
                self.store(Some(batch.try_into()?)).await?;
            }
            Some(Response::Notice(notice)) => self.heed(notice).await?,
            Some(Response::Rows(_)) | None => {}
        }
        if self.saved_at.elapsed() >= self.save_every {
            self.store(None).await?;
        }
        if let Some(frontier) = watermark.filter(|&it| it > self.frontier) {
            self.advance(frontier);
        }
        self.show_health();
        Ok(())
    }

    /// Stores the checkpoint, with these rows.
    async fn store(&mut self, rows: Option<Batch>) -> Result<(), Status> {
        let checkpoint = mem::take(&mut self.unsaved);
        self.saved_at = Instant::now();
        if rows.is_none() && checkpoint.token.is_empty() {
            return Ok(());
        }
        let rows = rows.unwrap_or_else(|| BatchBuilder::new(self.table.types()).finish());
        let admitted = self.admission.batch(&rows, now());
        let ack = self.sink.publish(&self.host, admitted, checkpoint).await?;
        self.has_lost_its_place = false;
        if ack.accepted > 0 {
            self.note(|status| status.rows += ack.accepted as u64);
            self.moved();
        }
        if let Some(rejection) = ack.rejections.values().next() {
            self.count_gap(&format!("a row was rejected: {}", rejection.reason));
        }
        Ok(())
    }

    async fn heed(&mut self, notice: v1::Notice) -> Result<(), Status> {
        match notice.kind() {
            NoticeKind::Late => self.note(|status| status.late_rows += notice.rows),
            NoticeKind::Stalled => self.health.stalled(notice.publisher, notice.message),
            NoticeKind::Resumed => self.health.resumed(&notice.publisher),
            NoticeKind::Abandoned => {
                self.health.resumed(&notice.publisher);
                self.lose(&notice.message).await?;
            }
            NoticeKind::Approximate => {
                self.lose(&notice.message).await?;
                self.approximate = Some(notice.message);
            }
            NoticeKind::Exact => self.approximate = None,
            NoticeKind::Gap
            | NoticeKind::Missing
            | NoticeKind::Away
            | NoticeKind::Inexact
            | NoticeKind::Unspecified => self.lose(&notice.message).await?,
        }
        Ok(())
    }

    /// Tells readers that the result is not exact here.
    async fn lose(&mut self, cause: &str) -> Result<(), Status> {
        if !self.in_gap {
            self.sink.lose(&self.host).await?;
            self.in_gap = true;
            self.count_gap(cause);
        }
        Ok(())
    }

    fn count_gap(&self, cause: &str) {
        tracing::warn!(stream = self.table.name, "the result has a gap: {cause}");
        self.note(|status| (status.gaps, status.last_gap) = (status.gaps + 1, cause.into()));
    }

    /// Passes event time on to readers. Like any producer's, it is never ahead of the node's clock.
    fn advance(&mut self, frontier: i64) {
        self.frontier = frontier;
        let least = frontier.saturating_sub(self.source.definition.lag);
        // Or an hour of minutes would close only with the first minute of the next.
        let least = self.cadence.map_or(least, |cadence| cadence.ceiling(least));
        let watermark = now().min(Timestamp::from_nanos(least));
        self.sink.promise(watermark);
        self.note(|status| status.watermark = status.watermark.max(Some(watermark.as_nanos())));
        self.moved();
    }

    fn moved(&mut self) {
        self.in_gap = false;
        self.health.moved();
    }

    fn show_health(&mut self) {
        let (state, cause) = self.health.state();
        self.set_state(state, cause);
        let stalled = state != State::Running;
        // Again after each message, since a row ends a stall.
        if mem::replace(&mut self.stalled, stalled) || stalled {
            self.sink.stall(stalled);
        }
    }

    fn set_state(&self, state: State, cause: &str) {
        let mut status = self.status.lock();
        if (status.state(), &*status.cause) == (state, cause) {
            return;
        }
        (status.state, status.cause) = (state.into(), cause.into());
        drop(status);
        if state == State::Failed {
            tracing::error!(stream = self.table.name, "failed, and will try again: {cause}");
        }
        self.host.outbox.stream_changed(self.id, true);
    }

    fn note(&self, change: impl FnOnce(&mut peer::StreamStatus)) {
        change(&mut self.status.lock());
        self.host.outbox.stream_changed(self.id, false);
    }
}
