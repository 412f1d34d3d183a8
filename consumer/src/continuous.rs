//! A subscription to a query that has operators: windows, groups, joins.
//!
//! ```text
//!  Feed ──┐    ┌─ Run ─────────────────────────────────────────┐
//!  Feed ──┴──▶ │ Intake: event time, Replay, Trail ──▶ Graph ──┼──▶ messages, with a checkpoint
//!              └───────────────────────────────────────────────┘
//! ```
//!
//! A [`Run`] is a state machine. This module drives it, on the threads of a [`Worker`], and only while
//! the application asks for messages: until then, rows wait in their publishers' logs.

mod disorder;
mod intake;
mod lifetime;
mod replay;
mod run;
mod trail;

use std::{collections::VecDeque, sync::Arc, task::Poll};

use futures_util::future::{poll_fn, try_join_all};
use streamgrid_engine::{Allowance, Begin, Source};
use streamgrid_proto::v1;
use streamgrid_stream::{Release, TICK, now};
use tokio::time::sleep;
use tonic::Status;

use crate::{
    Compiled, Directory, Tap, accuracy,
    feed::Feed,
    input, known,
    opening::{Opening, Outset},
    probe::{Question, Questions},
    token::{Checkpoint, Journal, Mark, Place, Positions, fingerprint},
    worker::Worker,
};
use intake::Intake;
use lifetime::End;
use run::{Next, Run, Wants};

pub(crate) struct Continuous {
    worker: Worker<Run>,
    feeds: Vec<Feed>,
    /// What comes before the feeds' next releases, with the source of each.
    ready: VecDeque<(usize, Release)>,
    /// The feed that is looked at first, so that a busy one starves no other.
    turn: usize,
    questions: Questions,
}

impl Continuous {
    pub(crate) async fn prepare(
        compiled: &Compiled,
        request: &v1::SubscribeRequest,
        memory: Allowance,
        grid: Arc<dyn Directory>,
        questions: Questions,
    ) -> Result<(Self, Vec<Tap>), Status> {
        let program = &compiled.program;
        let (sources, query) = (program.sources(), fingerprint(&request.sql));
        let (mut earlier, mark) = if request.resume.is_empty() {
            let end = lifetime::end(program, &Outset::of(request)?, now());
            (Vec::new().into_iter(), Mark { end, ..Mark::start() })
        } else {
            let tables = sources.iter().map(|source| &*source.table);
            let Checkpoint { scans, mark, .. } =
                Checkpoint::decode(&request.resume, query, tables)?;
            accuracy::check_resumable(program, &mark)?;
            (scans.into_iter(), mark)
        };
        let (mut openings, mut cursors) = (Vec::new(), Vec::new());
        for source in sources {
            let (from, read) = earlier.next().unzip();
            let outset = match (source.begin, from) {
                (Begin::Lookup, _) => Outset::Stored(memory.cap()),
                (_, Some(from)) => Outset::Resumed(Box::new(from)),
                (begin, None) => outset(begin, Outset::of(request)?),
            };
            openings.push(open(compiled, source, outset, &*grid));
            cursors.push(read.unwrap_or_else(Positions::default));
        }
        let openings = try_join_all(openings).await?;

        let end = End::new(program, mark.end, now());
        let intake = Intake::new(compiled, &openings, &cursors, mark, end, memory);
        let (mut places, mut ready, mut feeds, mut taps) = (vec![], vec![], vec![], vec![]);
        for (source, (opening, read)) in openings.into_iter().zip(cursors).enumerate() {
            places.push(Place::new(opening.bookmark, read));
            ready.extend(opening.snapshot.into_iter().map(|release| (source, release)));
            let (feed, tap) = Feed::start(opening.merge, grid.clone());
            feeds.push(feed);
            taps.push(tap);
        }
        ready.sort_by_key(|&(source, _)| sources[source].begin != Begin::Lookup);
        let interrupter = intake.interrupter();
        let (limit, encoding) = (request.limit, known(request.encoding, "encoding")?);
        let run = Run::new(intake, Journal::new(query, places, mark), limit, encoding);
        let worker = Worker::new(run, interrupter);
        Ok((Self { worker, feeds, ready: ready.into(), turn: 0, questions }, taps))
    }

    /// Waits until no row published from then on can be missed, and returns the first token.
    pub(crate) async fn open(&mut self) -> Result<Option<v1::Progress>, Status> {
        let firsts = try_join_all(self.feeds.iter_mut().map(Feed::next)).await?;
        let (progress, firsts) = self.worker.step(|run| Ok((run.open(&firsts), firsts))).await?;
        self.ready.extend(firsts.into_iter().enumerate());
        Ok(progress)
    }

    pub(crate) async fn next(&mut self) -> Result<Option<v1::SubscribeResponse>, Status> {
        let mut input = None;
        loop {
            if let Some(question) = self.questions.take() {
                self.answer(question).await?;
            }
            let wants = match self.worker.step(move |run| run.next(input, now())).await? {
                Next::Message(message) => return Ok(Some(message)),
                Next::End => return Ok(None),
                Next::Wait(wants) => wants,
            };
            input = Some(self.wait(wants).await?);
        }
    }

    async fn answer(&mut self, question: Question) -> Result<(), Status> {
        _ = question.send(self.worker.step(|run| Ok(run.analyze())).await?);
        Ok(())
    }

    async fn wait(&mut self, Wants { sources, tick }: Wants) -> Result<run::Input, Status> {
        if let Some((source, release)) = self.ready.pop_front() {
            return Ok(run::Input::Release(source, Box::new(release)));
        }
        let release = poll_fn(|context| {
            for source in (self.turn..sources.len()).chain(0..self.turn) {
                let polled = match &mut self.feeds[source] {
                    feed if sources[source] => feed.poll_next(context),
                    feed => feed.poll_end(context).map(Err),
                };
                if let Poll::Ready(release) = polled {
                    self.turn = source + 1;
                    return Poll::Ready(
                        release.map(|it| run::Input::Release(source, Box::new(it))),
                    );
                }
            }
            Poll::Pending
        });
        tokio::select! {
            biased;
            question = self.questions.next() => self.answer(question).await.map(|()| run::Input::Tick),
            release = release => release,
            () = sleep(TICK), if tick => Ok(run::Input::Tick),
        }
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

async fn open(
    query: &Compiled,
    source: &Source,
    outset: Outset,
    grid: &dyn Directory,
) -> Result<Opening, Status> {
    let filter = outset.bound(source.filter.clone(), &source.table)?;
    let scan = query.fence(input::scan(source, filter)).timed();
    let mut opening = Opening::prepare(scan, &outset, grid).await?;
    // A lookup table's rows do not wait for the watermark.
    if source.begin != Begin::Lookup {
        opening.merge = opening.merge.paced();
    }
    Ok(opening)
}
