//! Reading the legs of one link up to the heads that the source announces.

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, future::try_join_all, stream::BoxStream};
use tokio::{sync::mpsc, time::timeout};

use super::mend::Mender;
use crate::{
    Commands, Frame, Grid, Leg, LinkError, Map, Position, Producer, Release, Scan, Span, SpanKind,
    Start, Target,
    frame::{Announcement, FeedId, LegId, OpenLeg, Refusal},
    merge::output::Output,
    rows::Slice,
};

/// How long a source may be silent while it owes a first answer. After that, a node that dies is
/// noticed by its connection.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);

/// Commands that may wait for a link. They only close legs, so one that does not fit can be left out.
pub(super) const COMMAND_QUEUE: usize = 64;

/// What is wanted of one producer on one leg.
#[derive(Debug)]
pub(super) struct Ask {
    /// Its id is replaced by the ask's index.
    pub(super) leg: OpenLeg,
    pub(super) until: Position,
}

impl Ask {
    /// The rows in `(after, until]`, and whom to ask for them.
    pub(super) fn on(
        leg: &Leg,
        producer: &Producer,
        after: Option<Position>,
        until: Position,
    ) -> (Target, Self) {
        let open = OpenLeg {
            leg: 0,
            producer: Some((producer.id, producer.born)),
            channels: leg.channels.clone(),
            cursors: Vec::from_iter(after.map(|after| (producer.id, after))),
            start: Start::stored(),
        };
        (leg.source.target(), Self { leg: open, until })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Ending {
    Done,
    /// The producer has left, and its rows with it.
    Gone,
    Failed(String),
}

/// What has come of an [`Ask`].
#[derive(Clone, Debug, Default)]
pub(super) struct Outcome {
    /// Absent until it is announced.
    pub(super) producer: Option<Arc<Producer>>,
    /// Where the source's rows begin.
    pub(super) low: Option<Position>,
    /// How far they have been passed on.
    pub(super) reached: Option<Position>,
    /// Where the reading stops.
    pub(super) head: Position,
    pub(super) ending: Option<Ending>,
}

/// The state of one link's legs.
#[derive(Debug)]
struct Pull {
    outcomes: Vec<Outcome>,
    feeds: HashMap<FeedId, usize>,
    /// What is left of the last frame, each span with the index of its leg.
    spans: Vec<(usize, Span, Slice)>,
    /// A leg is done as soon as its `low` is known.
    probing: bool,
    /// The source leaves out superseded rows, and the ranges that have only such.
    latest: bool,
    unanswered: usize,
    unfinished: usize,
    /// Legs that are done, and that the source does not know to be.
    closed: Vec<LegId>,
}

impl Pull {
    fn handle_frame(&mut self, frame: Frame) {
        for Announcement { feed, leg, producer, start, head } in frame.announcements {
            let Some((index, outcome)) = self.answer(leg) else { continue };
            outcome.producer = Some(producer);
            outcome.head = outcome.head.min(head);
            (outcome.low, outcome.reached) = (start, start.map(|start| start.min(outcome.head)));
            self.feeds.insert(feed, index);
            self.end_if_done(index);
        }
        for Refusal { leg, gone } in frame.refusals {
            if let Some((index, _)) = self.answer(leg) {
                let failed = Ending::Failed("its node does not have it".into());
                self.end(index, if gone { Ending::Gone } else { failed });
            }
        }
        let mut rows = Slice { range: 0..frame.rows.len(), rows: frame.rows };
        for (feed, span) in frame.spans {
            let rows = rows.split_front(span.rows);
            self.spans.extend(self.feeds.get(&feed).map(|&index| (index, span, rows)));
        }
    }

    /// Takes the frame's spans. If `mending`, a leg goes no further than its next lost span, which is
    /// returned, so that what fills it comes before the later rows.
    fn take_spans(&mut self, mending: bool) -> (Output, Vec<(Arc<Producer>, Span)>) {
        let (mut output, mut lost, mut held) = (Output::default(), Vec::new(), HashSet::default());
        for (index, span, mut rows) in std::mem::take(&mut self.spans) {
            let outcome = &mut self.outcomes[index];
            if held.contains(&index) {
                self.spans.push((index, span, rows));
            } else if let (None, Some(producer)) = (&outcome.ending, &outcome.producer) {
                // A log may have dropped rows since it announced its start.
                if !self.latest && outcome.low >= outcome.reached {
                    outcome.low = outcome.low.max(Some(span.after));
                }
                let (after, through) = (span.after, span.through.min(outcome.head));
                outcome.reached = outcome.reached.max(Some(through));
                match span.kind {
                    _ if after >= through => {}
                    SpanKind::Rows => {
                        let count = rows.rank(through, span.through.incarnation);
                        output.rows.push(rows.split_front(count));
                        output.span(producer, Span { through, rows: count, ..span });
                    }
                    SpanKind::Lost if mending => {
                        lost.push((producer.clone(), Span::empty(span.kind, after, through)));
                        held.insert(index);
                    }
                    SpanKind::Lost => output.gap(producer, after, through),
                    SpanKind::Stalled | SpanKind::End => {}
                }
                self.end_if_done(index);
            }
        }
        (output, lost)
    }

    /// The outcome of a leg that is answered for the first time.
    fn answer(&mut self, leg: LegId) -> Option<(usize, &mut Outcome)> {
        let index = usize::try_from(leg).ok()?;
        let outcome = self.outcomes.get_mut(index)?;
        if outcome.producer.is_some() || outcome.ending.is_some() {
            return None;
        }
        self.unanswered -= 1;
        Some((index, outcome))
    }

    fn end_if_done(&mut self, index: usize) {
        let Outcome { low, reached, head, .. } = self.outcomes[index];
        if reached.unwrap_or_default() >= head || (self.probing && low.is_some()) {
            self.end(index, Ending::Done);
        }
    }

    fn end(&mut self, index: usize, ending: Ending) {
        self.outcomes[index].ending = Some(ending);
        self.unfinished -= 1;
        self.closed.push(index as LegId);
    }

    fn fail(&mut self, cause: &str) {
        for outcome in &mut self.outcomes {
            outcome.ending.get_or_insert_with(|| Ending::Failed(cause.into()));
        }
        self.unfinished = 0;
    }
}

/// Opens a leg for each ask, and sends their rows to `output`. Without one, it only finds out where
/// each begins and ends. With `latest`, the source reduces them first. The link waits while a `mender`
/// fills what the source has lost.
pub(super) async fn from_link(
    commands: mpsc::Sender<Commands>,
    mut frames: BoxStream<'static, Result<Frame, LinkError>>,
    latest: bool,
    asks: Vec<Ask>,
    output: Option<&mpsc::Sender<Release>>,
    mender: Option<Mender<'_>>,
) -> Result<Vec<Outcome>, LinkError> {
    let (mut first, mut outcomes) = (Commands::default(), Vec::new());
    for (id, Ask { leg, until }) in (0..).zip(asks) {
        first.open.push(OpenLeg { leg: id, ..leg });
        first.bounds.extend((latest && until < Position::MAX).then_some((id, until)));
        outcomes.push(Outcome { head: until, ..Outcome::default() });
    }
    let mut pull = Pull {
        feeds: HashMap::default(),
        spans: Vec::new(),
        probing: output.is_none(),
        latest,
        unanswered: outcomes.len(),
        unfinished: outcomes.len(),
        closed: Vec::new(),
        outcomes,
    };
    _ = commands.try_send(first);
    let mut owed = true;
    while pull.unfinished > 0 {
        let silent = |_| Some(Err(LinkError::Unreachable("its node does not answer".into())));
        let next = frames.next();
        match if owed { timeout(PATIENCE, next).await.unwrap_or_else(silent) } else { next.await } {
            Some(Ok(frame)) => {
                pull.handle_frame(frame);
                while !pull.spans.is_empty() {
                    let (release, lost) = pull.take_spans(mender.is_some());
                    let Some(output) = output else { continue };
                    if !release.is_empty() {
                        _ = output.send(release.finish()).await;
                    }
                    if let Some(mender) = mender.filter(|_| !lost.is_empty()) {
                        mender.fill(&lost, output).await?;
                    }
                }
                // The latest rows are announced only when they have been chosen.
                owed = pull.unanswered > 0 && !latest;
                if !pull.closed.is_empty()
                    && let Ok(permit) = commands.try_reserve()
                {
                    let close = std::mem::take(&mut pull.closed);
                    permit.send(Commands { close, ..Commands::default() });
                }
            }
            Some(Err(error @ LinkError::Query(_))) => return Err(error),
            Some(Err(error)) => pull.fail(&error.to_string()),
            None => pull.fail("its node closed the link"),
        }
    }
    Ok(pull.outcomes)
}

/// Like [`from_link`], with one link to each target. The outcomes are in the order of the asks.
pub(super) async fn from_all(
    grid: &dyn Grid,
    scan: &Arc<Scan>,
    asks: Vec<(Target, Ask)>,
    output: Option<&mpsc::Sender<Release>>,
) -> Result<Vec<Outcome>, LinkError> {
    let mut outcomes = vec![Outcome::default(); asks.len()];
    let mut targets = Map::<_, (Vec<_>, Vec<_>)>::default();
    for (index, (target, ask)) in asks.into_iter().enumerate() {
        targets.entry(target).or_default().extend([(index, ask)]);
    }
    let (mut order, mut pulls) = (Vec::new(), Vec::new());
    for (target, (indices, asks)) in targets {
        let (commands, receiver) = mpsc::channel(COMMAND_QUEUE);
        let mender = target.republisher.is_none().then_some(Mender { grid, scan });
        let frames = grid.link(target, scan.clone(), receiver);
        order.extend(indices);
        pulls.push(from_link(commands, frames, scan.latest, asks, output, mender));
    }
    let found = try_join_all(pulls).await?;
    for (index, outcome) in order.into_iter().zip(found.into_iter().flatten()) {
        outcomes[index] = outcome;
    }
    Ok(outcomes)
}
