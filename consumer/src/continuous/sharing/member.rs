//! One subscription's part in sharing: when to look for a better way to run, and how far a move has come.

use std::{future::pending, sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, select_all},
};
use streamgrid_engine::{Allowance, Begin, Finding};
use streamgrid_stream::SubscriberHandle;
use tokio::time::{Instant, sleep_until};

use super::{
    beats::{Cut, Reader},
    cost::{Statistics, Way},
    family::Seat,
    trunk::{Graft, Trunk},
};
use crate::{
    Analysis, Compiled, Directory,
    continuous::beat::{Beat, Stock},
    token::Bookmark,
};

/// How long it lets a family settle before it looks at it. Subscriptions tend to come in crowds.
const SETTLING: Duration = Duration::from_millis(300);

/// How long it waits to look again, if its own graph is in no state to move.
const UNREADY: Duration = Duration::from_secs(1);

/// The first and the longest pause after a move that has come to nothing.
const SETBACK: (Duration, Duration) = (Duration::from_secs(2), Duration::from_mins(10));

/// How long a move may take, beside twice the time that the query looks back.
const PATIENCE: Duration = Duration::from_secs(10);

pub(in crate::continuous) enum Event {
    /// It is time for [`Member::review`].
    Review,
    /// A handover can begin, to this branch.
    Grafted(Box<(Compiled, Stock)>),
    /// For the graph that runs.
    Beat(Arc<Beat>),
    /// For the graph that is to take over.
    NextBeat(Arc<Beat>),
    /// The handover is off.
    Abandoned,
    /// The graph that runs gets no more beats, and has to give way to one of its own.
    Alone,
}

struct Branch {
    trunk: Arc<Trunk>,
    beats: Reader,
    proxies: Vec<SubscriberHandle>,
}

enum Move {
    /// Until then, or else until there is news.
    Resting(Option<Instant>),
    Asking(Arc<Trunk>, BoxFuture<'static, Option<Graft>>),
    /// Until then at most.
    HandingOver(Branch, Instant),
}

pub(in crate::continuous) struct Member {
    query: Compiled,
    /// In the family of its state, and in that of its panes if it has any.
    seats: Vec<Seat>,
    /// How far its state looks back, at least.
    reach: Duration,
    /// The most that it may: a move back needs a replay.
    limit: Duration,
    current: Option<Branch>,
    next: Move,
    setback: Duration,
    moves: u32,
    /// Why it last had to leave a trunk.
    left: Option<&'static str>,
}

impl Member {
    /// `None` if the query is to run alone.
    pub(in crate::continuous) fn join(query: &Compiled, grid: &dyn Directory) -> Option<Self> {
        let (program, sources) = (&query.program, query.program.sources());
        let trunks = grid.trunks().filter(|_| query.techniques.shared_state)?;
        let key =
            program.trunk_key().filter(|_| program.is_standing() && !program.may_degrade())?;
        let reach =
            program.reaches().into_iter().try_fold(Duration::ZERO, |all, it| Some(it?.max(all)))?;
        let limit = sources.iter().map(|it| it.table.options.retention / 2).min()?;
        if reach > limit || sources.iter().any(|it| it.begin != Begin::Start) {
            return None;
        }
        let panes =
            program.panes_key().filter(|_| !program.can_change() && program.follows_panes());
        let panes = panes.map(|key| trunks.join(key, program.summary().cloned()));
        Some(Self {
            query: query.clone(),
            seats: [trunks.join(key.clone(), None)].into_iter().chain(panes).collect(),
            reach,
            limit,
            current: None,
            next: Move::Resting(None),
            setback: Duration::ZERO,
            moves: 0,
            left: None,
        })
    }

    /// What has to be done next. Nothing is lost if it is cancelled.
    pub(in crate::continuous) async fn event(&mut self, wants_next_beat: bool) -> Event {
        loop {
            let own = async {
                match &self.current {
                    Some(branch) => branch.beats.next().await,
                    None => pending().await,
                }
            };
            let step = tokio::select! {
                biased;
                step = self.next.step(&mut self.seats, wants_next_beat) => step,
                beat = own => {
                    let beat = beat.map_err(|cut| self.leave(cut.into()));
                    return beat.map_or(Event::Alone, Event::Beat);
                }
            };
            match step {
                Step::News => self.next = Move::Resting(Some(Instant::now() + SETTLING)),
                Step::Due => return Event::Review,
                Step::Beat(beat) => return Event::NextBeat(beat),
                Step::Granted(trunk, graft) => return self.begin(trunk, *graft),
                Step::Failed => {
                    self.give_up();
                    return Event::Abandoned;
                }
            }
        }
    }

    /// Asks for a place on the best trunk, and returns whether the graph that runs can go on. `footing`
    /// has its bookmarks and how far back they are, unless it is in no state to move.
    pub(in crate::continuous) fn review(
        &mut self,
        footing: Option<(Vec<Bookmark>, Duration)>,
        memory: &Allowance,
        grid: &Arc<dyn Directory>,
    ) -> bool {
        self.seats.iter_mut().for_each(|seat| seat.news.mark_unchanged());
        self.next = Move::Resting(None);
        let (statistics, way) = (self.statistics(), self.way());
        let offers =
            self.seats.iter().flat_map(|seat| seat.offers().into_iter().map(move |it| (seat, it)));
        let best = offers
            .min_by(|(_, x), (_, y)| statistics.cost(x.way).total_cmp(&statistics.cost(y.way)));
        let best = best.filter(|(_, it)| {
            [way, Way::Alone].iter().all(|&from| statistics.is_worth(from, it.way))
        });
        let Some((seat, offer)) = best else {
            let is_dear = statistics.is_worth(way, Way::Alone);
            if is_dear {
                self.leave("its panes had too few rows each");
            }
            return !is_dear;
        };
        let Some((bookmarks, reach)) = footing.filter(|&(_, reach)| reach <= self.limit) else {
            self.next = Move::Resting(Some(Instant::now() + UNREADY));
            return true;
        };
        let trunk = offer.trunk.or_else(|| {
            seat.found(|summary| {
                let program = match &summary {
                    Some(summary) => self.query.program.panes(summary)?,
                    None => self.query.program.split().map(|[trunk, _]| trunk)?,
                };
                let (query, family) = (self.query.part(program), &seat.family);
                Some(Trunk::start(query, summary, bookmarks, family, memory.clone(), grid.clone()))
            })
        });
        if let Some(trunk) = trunk {
            self.reach = self.reach.max(reach);
            self.next = Move::Asking(trunk.clone(), async move { trunk.graft().await }.boxed());
        }
        true
    }

    fn begin(&mut self, trunk: Arc<Trunk>, Graft { stock, beats, proxies }: Graft) -> Event {
        let branch = match self.query.program.split().filter(|_| trunk.summary().is_none()) {
            Some([_, branch]) => self.query.part(branch),
            None => self.query.clone(),
        };
        let deadline = Instant::now() + PATIENCE + 2 * self.reach.min(Duration::from_hours(24));
        self.next = Move::HandingOver(Branch { trunk, beats, proxies }, deadline);
        Event::Grafted(Box::new((branch, stock)))
    }

    /// Notes that the next graph has taken over, and returns the scans that now read for it.
    pub(in crate::continuous) fn arrive(&mut self) -> &[SubscriberHandle] {
        let resting = Move::Resting(Some(Instant::now() + SETTLING));
        if let Move::HandingOver(branch, _) = std::mem::replace(&mut self.next, resting) {
            (self.current, self.moves) = (Some(branch), self.moves + 1);
        }
        self.current.as_ref().map_or(&[], |branch| &branch.proxies)
    }

    /// Drops the move that is under way, and rests for longer each time.
    pub(in crate::continuous) fn give_up(&mut self) {
        self.setback = (self.setback * 2).clamp(SETBACK.0, SETBACK.1);
        self.next = Move::Resting(Some(Instant::now() + self.setback));
    }

    fn leave(&mut self, why: &'static str) {
        (self.current, self.left, self.moves) = (None, Some(why), self.moves + 1);
        self.give_up();
    }

    fn statistics(&self) -> Statistics {
        let pane = self.query.program.summary().map_or(1, |summary| summary.pane());
        Statistics { pane, spacing: self.seats.get(1).and_then(|seat| seat.family.spacing()) }
    }

    fn way(&self) -> Way {
        self.current.as_ref().map_or(Way::Alone, |it| it.trunk.family.way(it.trunk.summary()))
    }
}

/// What has happened to a [`Move`].
enum Step {
    News,
    Due,
    Granted(Arc<Trunk>, Box<Graft>),
    Beat(Arc<Beat>),
    Failed,
}

impl Move {
    async fn step(&mut self, seats: &mut [Seat], wants_beat: bool) -> Step {
        match self {
            Self::Resting(None) => {
                _ = select_all(seats.iter_mut().map(|seat| Box::pin(seat.news.changed()))).await;
                Step::News
            }
            Self::Resting(Some(until)) => sleep_until(*until).map(|()| Step::Due).await,
            Self::Asking(trunk, answer) => answer
                .await
                .map_or(Step::Failed, |graft| Step::Granted(trunk.clone(), graft.into())),
            Self::HandingOver(branch, deadline) => tokio::select! {
                biased;
                () = sleep_until(*deadline) => Step::Failed,
                beat = branch.beats.next(), if wants_beat => beat.map_or(Step::Failed, Step::Beat),
            },
        }
    }
}

impl From<Cut> for &'static str {
    fn from(cut: Cut) -> Self {
        match cut {
            Cut::Behind => "its application had fallen behind",
            Cut::Closed => "the shared graph had ended",
        }
    }
}

impl Member {
    /// Adds what it has to tell `explain --analyze`.
    pub(in crate::continuous) async fn describe(&mut self, analysis: &mut Analysis) {
        let statistics = self.statistics();
        let mut text = "runs alone".to_owned();
        if let Some(Branch { trunk, .. }) = &self.current {
            let (shared, given) = trunk.analyze().await.unwrap_or_default();
            let (what, items) = if trunk.summary().is_some() {
                ("panes", "partials")
            } else {
                ("state", "changes")
            };
            let cost = 100.0 * statistics.cost(self.way()) / statistics.cost(Way::Alone);
            text = format!(
                "runs on shared {what} with {} more, which has given {given} {items}; \
                 estimated at {cost:.0}% of its cost alone",
                trunk.branches().saturating_sub(1),
            );
            analysis.operators += "shared graph:\n";
            analysis.operators.extend(shared.operators.lines().map(|line| format!("  {line}\n")));
            let is_own = |it: &Finding| ["scheduler", "memory"].contains(&it.technique);
            analysis.findings.extend(shared.findings.into_iter().filter(|it| !is_own(it)));
        }
        if let Move::HandingOver(..) = self.next {
            text += "; will move to a shared graph once that has the same rows";
        }
        if self.moves > 0 {
            text += &format!("; moves so far: {}", self.moves);
        }
        text.extend(self.left.map(|why| format!("; last left one because {why}")));
        analysis.findings.push(Finding { technique: "shared-state", text });
    }
}
