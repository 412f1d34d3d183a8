//! A subscription to a query that has operators: windows, groups, joins.
//!
//! ```text
//!  Feed ──┐    ┌─ Run ─────────────────────────────────────────┐
//!  Feed ──┴──▶ │ Intake: event time, Replay, Trail ──▶ Graph ──┼──▶ messages, with a checkpoint
//!              └───────────────────────────────────────────────┘
//! ```
//!
//! A [`Run`] is a state machine. This module drives it, on the threads of a [`Worker`], and only while
//! the application asks for messages: until then, rows wait in their publishers' logs. While it is
//! [shared](sharing), its feeds are parked and a trunk's beats take their place.

mod beat;
mod disorder;
mod feeds;
mod handover;
mod intake;
mod lifetime;
mod origin;
mod replay;
mod run;
mod sharing;
mod start;
mod trail;

use std::sync::Arc;

use futures_util::future::OptionFuture;
use streamgrid_engine::Allowance;
use streamgrid_proto::v1;
use streamgrid_stream::{TICK, new_id, now};
use tokio::time::sleep;
use tonic::Status;
use uuid::Uuid;

use crate::{
    Compiled, Directory, Tap, known,
    probe::{Question, Questions},
    worker::Worker,
};
use feeds::Feeds;
use run::{Input, Next, Run, Wants};
pub use sharing::Trunks;
use sharing::{Event, Member};
use start::{Begun, Starter};

pub(crate) struct Continuous {
    query: Compiled,
    /// Those of its scans.
    ids: Vec<Uuid>,
    memory: Allowance,
    grid: Arc<dyn Directory>,
    worker: Worker<Run>,
    feeds: Feeds,
    member: Option<Member>,
    questions: Questions,
}

impl Continuous {
    pub(crate) async fn prepare(
        query: &Compiled,
        request: &v1::SubscribeRequest,
        memory: Allowance,
        grid: Arc<dyn Directory>,
        questions: Questions,
    ) -> Result<(Self, Vec<Tap>), Status> {
        let ids = Vec::from_iter(query.tables().map(|_| new_id()));
        let starter = Starter { query, ids: &ids, memory: &memory, grid: &*grid };
        let Begun { intake, journal, scans } = starter.request(request).await?;
        let interrupter = intake.interrupter();
        let run = Run::new(intake, journal, request.limit, known(request.encoding, "encoding")?);
        let (worker, (feeds, taps)) = (Worker::new(run, interrupter), Feeds::start(scans, &grid));
        let (query, member) = (query.clone(), Member::join(query, &*grid));
        Ok((Self { query, ids, memory, grid, worker, feeds, member, questions }, taps))
    }

    /// Waits until no row published from then on can be missed, and returns a whole token.
    pub(crate) async fn open(&mut self) -> Result<Option<v1::Progress>, Status> {
        let firsts = self.feeds.firsts().await?;
        let (progress, firsts) = self.worker.step(|run| Ok((run.open(&firsts), firsts))).await?;
        self.feeds.put_back(firsts);
        Ok(progress)
    }

    pub(crate) async fn next(&mut self) -> Result<Option<v1::SubscribeResponse>, Status> {
        let mut input = None;
        loop {
            if let Some(question) = self.questions.take() {
                self.answer(question).await?;
            }
            input = match self.worker.step(move |run| run.next(input, now())).await? {
                Next::Message(message) => return Ok(Some(message)),
                Next::End => return Ok(None),
                Next::Wait(wants, beats) => match self.wait(&wants, beats).await? {
                    Some(input) => Some(input),
                    None => return self.go_alone().await.map(Some),
                },
                Next::Moved(interrupter) => {
                    self.worker.interrupt_through(interrupter);
                    self.feeds.park(self.member.as_mut().map_or(&[], Member::arrive)).await;
                    None
                }
                Next::Stayed => {
                    self.member.iter_mut().for_each(Member::give_up);
                    None
                }
            };
        }
    }

    /// `None` if it has to [go alone](Self::go_alone).
    async fn wait(
        &mut self,
        wants: &Wants,
        wants_next_beat: bool,
    ) -> Result<Option<Input>, Status> {
        loop {
            let event =
                OptionFuture::from(self.member.as_mut().map(|it| it.event(wants_next_beat)));
            let event = tokio::select! {
                biased;
                question = self.questions.next() => {
                    self.answer(question).await?;
                    continue;
                }
                Some(event) = event => event,
                release = self.feeds.next(&wants.sources) => {
                    return release.map(|(source, it)| Some(Input::Release(source, it.into())));
                }
                () = sleep(TICK), if wants.tick => return Ok(Some(Input::Tick)),
            };
            return Ok(Some(match event {
                Event::Review if self.review().await? => continue,
                Event::Review | Event::Alone => return Ok(None),
                Event::Grafted(branch) => Input::Handover(branch, self.memory.clone()),
                Event::Beat(beat) => Input::Beat(beat),
                Event::NextBeat(beat) => Input::NextBeat(beat),
                Event::Abandoned => Input::Stay,
            }));
        }
    }

    /// Looks for a better way to run, and returns whether the present graph can go on meanwhile.
    async fn review(&mut self) -> Result<bool, Status> {
        let footing = self.worker.step(|run| Ok(run.footing())).await?;
        let (memory, grid) = (&self.memory, &self.grid);
        Ok(self.member.as_mut().is_none_or(|member| member.review(footing, memory, grid)))
    }

    /// Goes on from its checkpoint on a graph of its own, as if it were resumed.
    async fn go_alone(&mut self) -> Result<v1::SubscribeResponse, Status> {
        let checkpoint = self.worker.step(|run| Ok(run.checkpoint_now())).await?;
        let Self { query, ids, memory, grid, .. } = &*self;
        let starter = Starter { query, ids, memory, grid: &**grid };
        let Begun { intake, journal, scans } = starter.resume(checkpoint).await?;
        self.worker.interrupt_through(intake.interrupter());
        self.worker
            .step(|run| {
                run.go_on(intake, journal);
                Ok(())
            })
            .await?;
        self.feeds.wake(scans).await;
        Ok(v1::SubscribeResponse { response: None, progress: self.open().await? })
    }

    async fn answer(&mut self, question: Question) -> Result<(), Status> {
        let mut analysis = self.worker.step(|run| Ok(run.analyze())).await?;
        if let Some(member) = &mut self.member {
            member.describe(&mut analysis).await;
        }
        _ = question.send(analysis);
        Ok(())
    }
}
