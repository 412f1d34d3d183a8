//! One stream at work: a subscription on its own node, whose messages go into a producer's log.
//!
//! Each message's rows are stored in one record with the resume token after them. So whatever ends the
//! subscription, the next one goes on from the log's last row: it gives none twice and leaves none out.
//! Where the subscription says that it is not exact, the log gets a gap, which every reader is told of.

use std::{mem, pin::pin, sync::Arc, time::Duration};

use futures_util::StreamExt;
use parking_lot::Mutex;
use streamgrid_model::{
    Batch, BatchBuilder, Schema, Table, Timestamp, plan::Cadence, sql, wire::decode_id,
};
use streamgrid_producer::{Admission, Outlet, PublishError};
use streamgrid_proto::{
    peer::{self, stream::Start, stream_status::State},
    v1::{self, NoticeKind, subscribe_response::Response},
};
use streamgrid_stream::{Checkpoint, blocking, now};
use tokio::time::{Instant, sleep};
use tonic::{Code, Status};

use super::health::Health;
use crate::host::Host;

/// How often a checkpoint is stored while there are no rows to store it with. It takes room in the log
/// for as long as a row does.
const CHECKPOINTS: Duration = Duration::from_mins(1);

/// It is stored at least so many times within an input's retention, or the rows after it would expire.
const CHECKPOINTS_PER_RETENTION: u32 = 20;

/// How much of its name goes into those of its scans, which have the same limit.
const NAME_BYTES: usize = 200;

#[derive(Debug)]
pub(super) struct Run {
    host: Arc<Host>,
    table: Arc<Table>,
    definition: peer::Stream,
    admission: Admission,
    outlet: Arc<Outlet>,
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
    pub(super) fn new(
        host: &Arc<Host>,
        table: Arc<Table>,
        definition: &peer::Stream,
        admission: Admission,
        outlet: &Arc<Outlet>,
        status: &Arc<Mutex<peer::StreamStatus>>,
    ) -> Self {
        Self {
            host: host.clone(),
            table,
            definition: definition.clone(),
            admission,
            outlet: outlet.clone(),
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
        }
    }

    /// Subscribes again and again, until the query has no more to give.
    pub(super) async fn run(mut self) {
        self.host.outbox.attached().await;
        while let Err(error) = self.follow().await {
            let pause = self.health.broken(error);
            self.show_health();
            sleep(pause).await;
        }
        self.outlet.finish(now());
        self.set_state(State::Finished, "");
    }

    async fn follow(&mut self) -> Result<(), Status> {
        let (request, schema) = (self.request()?, self.inputs()?);
        // So that a request that is refused can only be refused for its token.
        self.cadence = sql::query(&request.sql, &schema)?.plan.cadence(self.table.time);
        let limits = schema.iter().map(|it| it.options.retention / CHECKPOINTS_PER_RETENTION);
        self.save_every = limits.fold(CHECKPOINTS, Duration::min);
        let resumes = !request.resume.is_empty();
        let name = &self.table.name;
        let name = format!("stream-{}", &name[..name.floor_char_boundary(NAME_BYTES)]);
        let responses = self.host.subscribe_in(request, &schema, "", Some(name)).await;
        self.has_lost_its_place |=
            resumes && responses.as_ref().is_err_and(|error| error.code() == Code::InvalidArgument);

        let mut responses = pin!(responses?);
        while let Some(response) = responses.next().await {
            self.handle(response?).await?;
        }
        self.store(None).await
    }

    fn request(&mut self) -> Result<v1::SubscribeRequest, Status> {
        let resume = match self.has_lost_its_place {
            true => Vec::new(),
            false => blocking(|| self.outlet.token()),
        };
        let start = match self.definition.start() {
            _ if !resume.is_empty() => v1::Start::Unspecified,
            Start::Earliest if !self.outlet.has_history() => v1::Start::Earliest,
            Start::Now if !self.outlet.has_history() => v1::Start::Now,
            // Nobody knows which of the retained rows its readers have had the results of.
            _ => {
                self.lose("its checkpoint is gone, so it has started again from the present")?;
                v1::Start::Now
            }
        };
        Ok(v1::SubscribeRequest {
            sql: self.definition.sql.clone(),
            start: start.into(),
            encoding: v1::Encoding::Batch.into(),
            resume,
            watermarks: true,
            ..Default::default()
        })
    }

    /// The tables that it reads, without the columns that they have gained since it was created. Those
    /// would change what a `*` or a name means.
    fn inputs(&self) -> Result<Schema, Status> {
        let current = self.host.schema()?;
        let mut schema = Schema::with_functions(current.functions().clone());
        for input in &self.definition.inputs {
            let table = current.get(decode_id(&input.table)?).ok_or_else(|| {
                Status::failed_precondition("its node cannot serve a table that it reads")
            })?;
            let mut table = Table::clone(table);
            table.columns.truncate(input.columns as usize);
            schema.insert(Arc::new(table));
        }
        Ok(schema)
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
                self.approximate.clone().map_or(Ok(()), |cause| self.lose(&cause))?;
                self.store(Some(batch.try_into()?)).await?;
            }
            Some(Response::Notice(notice)) => self.heed(notice)?,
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
        let ack = self.outlet.publish(admitted, checkpoint, now()).await.map_err(unstored)?;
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

    fn heed(&mut self, notice: v1::Notice) -> Result<(), Status> {
        match notice.kind() {
            NoticeKind::Late => self.note(|status| status.late_rows += notice.rows),
            NoticeKind::Stalled => self.health.stalled(notice.publisher, notice.message),
            NoticeKind::Resumed => self.health.resumed(&notice.publisher),
            NoticeKind::Abandoned => {
                self.health.resumed(&notice.publisher);
                self.lose(&notice.message)?;
            }
            NoticeKind::Approximate => {
                self.lose(&notice.message)?;
                self.approximate = Some(notice.message);
            }
            NoticeKind::Exact => self.approximate = None,
            NoticeKind::Gap
            | NoticeKind::Missing
            | NoticeKind::Away
            | NoticeKind::Inexact
            | NoticeKind::Unspecified => self.lose(&notice.message)?,
        }
        Ok(())
    }

    /// Tells readers that the result is not exact here.
    fn lose(&mut self, cause: &str) -> Result<(), Status> {
        if !self.in_gap {
            self.outlet.lose(now()).map_err(unstored)?;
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
        let least = frontier.saturating_sub(self.definition.lag);
        // Or an hour of minutes would close only with the first minute of the next.
        let least = self.cadence.map_or(least, |cadence| cadence.ceiling(least));
        let watermark = now().min(Timestamp::from_nanos(least));
        self.outlet.promise(watermark);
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
            self.outlet.stall(stalled, now());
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
        self.host.outbox.stream_changed(self.table.id, true);
    }

    fn note(&self, change: impl FnOnce(&mut peer::StreamStatus)) {
        change(&mut self.status.lock());
        self.host.outbox.stream_changed(self.table.id, false);
    }
}

fn unstored(error: PublishError) -> Status {
    match error {
        PublishError::Disk(error) => Status::internal(format!("cannot write its log: {error}")),
        closed => Status::unavailable(closed.to_string()),
    }
}
