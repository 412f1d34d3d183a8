//! A trunk at work: a task of its own, with scans of its own, for as long as it has a branch.

use std::{sync::Arc, time::Duration};

use streamgrid_engine::{Allowance, Summary};
use streamgrid_stream::{SubscriberHandle, TICK, new_id, now};
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use super::{
    beats::{Beats, Reader},
    family::Family,
    stem::Stem,
};
use crate::{
    Analysis, Compiled, Directory,
    continuous::{
        beat::Stock,
        feeds::Feeds,
        start::{Begun, Starter},
    },
    token::Bookmark,
    worker::Worker,
};

/// The most that its log of beats holds, and the share of a query's memory that it may take.
const LOG_BYTES: usize = 64 << 20;
const LOG_FRACTION: usize = 4;

/// How long it waits for its legs before it gives up, so that others can try again.
const OPENING: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Trunk {
    summary: Option<Summary>,
    pub(super) family: Arc<Family>,
    beats: Arc<Beats>,
    requests: mpsc::Sender<Request>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Debug)]
enum Request {
    Graft(oneshot::Sender<Graft>),
    Analyze(oneshot::Sender<(Analysis, u64)>),
}

/// What a new branch is given.
#[derive(Debug)]
pub(super) struct Graft {
    pub(super) stock: Stock,
    pub(super) beats: Reader,
    /// The trunk's scans.
    pub(super) proxies: Vec<SubscriberHandle>,
}

struct Task {
    query: Compiled,
    summary: Option<Summary>,
    family: Arc<Family>,
    beats: Arc<Beats>,
    requests: mpsc::Receiver<Request>,
}

impl Trunk {
    /// Starts the trunk's `query` at the checkpoint of the subscription that founds it. So the old rows
    /// of that one's windows meet the new graph, and it can move there at once.
    pub(super) fn start(
        query: Compiled,
        summary: Option<Summary>,
        bookmarks: Vec<Bookmark>,
        family: &Arc<Family>,
        memory: Allowance,
        grid: Arc<dyn Directory>,
    ) -> Arc<Self> {
        let beats = Beats::new(LOG_BYTES.min(memory.cap() / LOG_FRACTION));
        let (sender, requests) = mpsc::channel(16);
        let (own, family) = (summary.clone(), family.clone());
        let mut task =
            Task { query, summary: own, family: family.clone(), beats: beats.clone(), requests };
        let task = tokio::spawn(async move {
            if let Err(error) = task.run(bookmarks, memory, grid).await {
                tracing::info!("a shared graph has ended: {}", error.message());
            }
        });
        Arc::new(Self {
            summary,
            family,
            beats,
            requests: sender,
            _task: AbortOnDropHandle::new(task),
        })
    }

    pub(super) fn summary(&self) -> Option<&Summary> {
        self.summary.as_ref()
    }

    pub(super) fn is_running(&self) -> bool {
        !self.beats.is_closed()
    }

    pub(super) fn branches(&self) -> usize {
        self.beats.readers()
    }

    /// `None` if it has ended.
    pub(super) async fn graft(&self) -> Option<Graft> {
        self.ask(Request::Graft).await
    }

    /// Also how many changes or partials it has given.
    pub(super) async fn analyze(&self) -> Option<(Analysis, u64)> {
        self.ask(Request::Analyze).await
    }

    async fn ask<T>(&self, request: fn(oneshot::Sender<T>) -> Request) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.requests.send(request(reply)).await.ok()?;
        answer.await.ok()
    }
}

impl Task {
    async fn run(
        &mut self,
        bookmarks: Vec<Bookmark>,
        memory: Allowance,
        grid: Arc<dyn Directory>,
    ) -> Result<(), Status> {
        let ids = Vec::from_iter(bookmarks.iter().map(|_| new_id()));
        let starter = Starter { query: &self.query, ids: &ids, memory: &memory, grid: &*grid };
        let Begun { intake, journal, scans } = starter.after(bookmarks).await?;
        let (mut feeds, taps) = Feeds::start(scans, &grid);
        let proxies = Vec::from_iter(taps.iter().map(|tap| tap.handle.clone()));
        let _enrolment = grid.clone().enrol(taps)?;
        let firsts = tokio::time::timeout(OPENING, feeds.firsts()).await;
        feeds.put_back(firsts.map_err(|_| Status::unavailable("it has got no plan"))??);
        let interrupter = intake.interrupter();
        let mut worker =
            Worker::new(Stem::new(intake, journal, self.summary.is_some()), interrupter);

        let mut wants = worker.step(|stem| Ok(stem.wants())).await?;
        loop {
            let input = async {
                self.beats.wanted().await;
                let Some(wants) = &wants else { return Ok(None) };
                tokio::select! {
                    biased;
                    release = feeds.next(&wants.sources) => release.map(Some),
                    () = sleep(TICK), if wants.tick => Ok(None),
                }
            };
            let input = tokio::select! {
                biased;
                Some(request) = self.requests.recv() => {
                    self.serve(request, &mut worker, &proxies).await?;
                    continue;
                }
                input = input => input?,
            };
            let (beat, selectivity);
            (beat, selectivity, wants) = worker
                .step(|stem| Ok((stem.step(input, now())?, stem.take_selectivity(), stem.wants())))
                .await?;
            beat.into_iter().for_each(|beat| self.beats.push(beat));
            if let Some((selectivity, summary)) = selectivity.zip(self.summary.as_ref()) {
                self.family.measure(selectivity * summary.pane() as f64);
            }
        }
    }

    async fn serve(
        &self,
        request: Request,
        worker: &mut Worker<Stem>,
        proxies: &[SubscriberHandle],
    ) -> Result<(), Status> {
        match request {
            Request::Graft(reply) => {
                let (beat, stock) = worker.step(Stem::stock).await?;
                self.beats.push(beat);
                _ = reply.send(Graft {
                    stock,
                    beats: self.beats.reader(),
                    proxies: proxies.into(),
                });
            }
            Request::Analyze(reply) => _ = reply.send(worker.step(|it| Ok(it.analyze())).await?),
        }
        Ok(())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.beats.close();
    }
}
