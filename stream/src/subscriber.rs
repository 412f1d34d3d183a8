//! Drives a [`Merge`].

use std::{future::pending, sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, AbortHandle, BoxStream, FuturesUnordered, SelectAll},
};
use tokio::{
    sync::{mpsc, oneshot},
    time::{MissedTickBehavior, interval},
};
use uuid::Uuid;

use crate::{
    Action, Commands, Counters, Departure, Frame, Holders, Leg, LinkError, LinkId, Map, Merge,
    PlanUpdate, Producer, Release, Scan, SharedLeg, Standing, TICK, Target,
};

/// Commands that may wait for one link. A source that lets more pile up is taken for unreachable.
const COMMAND_QUEUE: usize = 1024;

/// How many searches for holders one subscriber has under way at a time.
const SEARCHES: usize = 8;

/// The pause before the registry is asked for holders again.
const SEARCH_RETRY: Duration = Duration::from_secs(1);

/// The rest of the grid, as a subscriber sees it.
pub trait Grid: Send + Sync + 'static {
    /// Opens a link. It closes when the stream is dropped.
    fn link(
        &self,
        target: Target,
        scan: Arc<Scan>,
        commands: mpsc::Receiver<Commands>,
    ) -> BoxStream<'static, Result<Frame, LinkError>>;

    /// Asks the registry for routes to a producer's rows; `None` if it does not answer.
    fn find_holders(&self, scan: &Scan, producer: &Producer)
    -> BoxFuture<'static, Option<Holders>>;

    /// Tells the registry how a subscriber stands.
    fn report(&self, subscriber: Uuid, standing: &Standing);
}

#[derive(Debug)]
enum Control {
    Plan(PlanUpdate),
    Departures { revision: u64, departed: Arc<[Departure]>, complete: bool },
    Count(oneshot::Sender<Counters>),
    Share(Option<Arc<SharedLeg>>),
}

/// Steers a running [`Subscriber`], which stops when the last handle is dropped.
#[derive(Clone, Debug)]
pub struct SubscriberHandle {
    control: mpsc::Sender<Control>,
}

impl SubscriberHandle {
    /// Hands over a plan. A subscriber takes plans even while its output is blocked.
    pub async fn plan(&self, update: PlanUpdate) {
        _ = self.control.send(Control::Plan(update)).await;
    }

    /// See [`Merge::handle_departures`].
    pub async fn departures(&self, revision: u64, departed: Arc<[Departure]>, complete: bool) {
        _ = self.control.send(Control::Departures { revision, departed, complete }).await;
    }

    /// Has it read this shared leg if it can, or else its own plan. It may miss the request, and its
    /// [`Standing`] tells what it does.
    pub fn share(&self, leg: Option<Arc<SharedLeg>>) {
        _ = self.control.try_send(Control::Share(leg));
    }

    /// The counters, unless the subscriber has stopped.
    pub async fn counters(&self) -> Option<Counters> {
        let (reply, answer) = oneshot::channel();
        self.control.send(Control::Count(reply)).await.ok()?;
        answer.await.ok()
    }
}

/// A consumer's or a republisher's reading of the grid.
pub struct Subscriber {
    merge: Merge,
    grid: Arc<dyn Grid>,
    control: mpsc::Receiver<Control>,
}

/// A subscriber that reads nothing, since another reads for it. It keeps its plan up to date.
pub struct Parked {
    grid: Arc<dyn Grid>,
    control: mpsc::Receiver<Control>,
    revision: u64,
    legs: Map<Uuid, Leg>,
}

/// A merge, and the links and searches that it has asked for.
struct Driver<'a> {
    scan: Arc<Scan>,
    grid: &'a dyn Grid,
    merge: Merge,
    standing: Standing,
    links: HashMap<LinkId, (mpsc::Sender<Commands>, AbortHandle)>,
    frames: SelectAll<BoxStream<'static, (LinkId, Result<Frame, LinkError>)>>,
    unsearched: Map<Uuid, Arc<Producer>>,
    searches: FuturesUnordered<BoxFuture<'a, (Uuid, Holders)>>,
}

impl Subscriber {
    /// A subscriber that does nothing until it is run and given a plan.
    pub fn new(merge: Merge, grid: Arc<dyn Grid>) -> (Self, SubscriberHandle) {
        let (control_sender, control) = mpsc::channel(16);
        (Self { merge, grid, control }, SubscriberHandle { control: control_sender })
    }

    /// Sends releases to `output` until it or the handles are dropped. The first comes when no
    /// row published from then on can be missed.
    ///
    /// While `output` is full no link is read, so the rows wait in their publishers' logs.
    pub async fn run(self, output: mpsc::Sender<Release>) -> Result<(), LinkError> {
        self.run_until(output, pending::<()>()).await.map(drop)
    }

    /// The same, but it closes its links and is parked if `park` comes first.
    pub async fn run_until<T>(
        self,
        output: mpsc::Sender<Release>,
        park: impl Future<Output = T>,
    ) -> Result<Option<(Parked, T)>, LinkError> {
        let Self { merge, grid, mut control } = self;
        let mut driver = Driver::new(merge, &*grid);
        let reason = tokio::select! {
            biased;
            reason = park => reason,
            ended = driver.run(&mut control, output) => return ended.map(|()| None),
        };
        let standing = Standing { open: true, parked: true, ..Standing::default() };
        grid.report(driver.scan.subscriber, &standing);
        let revision = driver.merge.start().revision();
        let legs = driver.merge.planned_legs().map(|leg| (leg.source.id(), leg.clone())).collect();
        drop(driver);
        Ok(Some((Parked { grid, control, revision, legs }, reason)))
    }
}

impl Parked {
    /// Follows its plan until the handles are dropped, and gives the counters of its `proxy` for its own.
    pub async fn run(&mut self, proxy: &SubscriberHandle) {
        while let Some(control) = self.control.recv().await {
            match control {
                Control::Plan(PlanUpdate { revision, whole, legs, dropped }) => {
                    if whole {
                        self.legs.clear();
                    }
                    dropped.iter().for_each(|source| _ = self.legs.swap_remove(source));
                    self.legs.extend(legs.into_iter().map(|leg| (leg.source.id(), leg)));
                    self.revision = revision;
                }
                // The next merge is resumed from the registry's own list.
                Control::Departures { .. } | Control::Share(_) => {}
                Control::Count(reply) => _ = reply.send(proxy.counters().await.unwrap_or_default()),
            }
        }
    }

    /// Reads again, with a merge for a scan of the same id.
    pub fn wake(self, mut merge: Merge) -> Subscriber {
        let Self { grid, control, revision, legs } = self;
        grid.report(merge.scan().subscriber, &merge.standing());
        let legs = legs.into_values().collect();
        merge.handle_plan(PlanUpdate { revision, whole: true, legs, dropped: Vec::new() });
        Subscriber { merge, grid, control }
    }
}

/// Runs a merge that needs no plan, until `output` is dropped.
pub(crate) async fn drive(
    merge: Merge,
    grid: &dyn Grid,
    output: mpsc::Sender<Release>,
) -> Result<(), LinkError> {
    let (_handle, mut control) = mpsc::channel(1);
    Driver::new(merge, grid).run(&mut control, output).await
}

impl<'a> Driver<'a> {
    fn new(merge: Merge, grid: &'a dyn Grid) -> Self {
        Self {
            scan: merge.scan().clone(),
            standing: merge.standing(),
            merge,
            grid,
            links: HashMap::default(),
            frames: SelectAll::new(),
            unsearched: Map::default(),
            searches: FuturesUnordered::new(),
        }
    }

    async fn run(
        &mut self,
        control: &mut mpsc::Receiver<Control>,
        output: mpsc::Sender<Release>,
    ) -> Result<(), LinkError> {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            self.act();
            let mut blocked = false;
            if self.merge.has_release() {
                match output.try_reserve() {
                    Ok(permit) => permit.send(self.merge.take_release()),
                    Err(_) => blocked = true,
                }
            }
            tokio::select! {
                biased;
                control = control.recv() => match control {
                    Some(Control::Plan(update)) => self.merge.handle_plan(update),
                    Some(Control::Departures { revision, departed, complete }) => {
                        self.merge.handle_departures(revision, &departed, complete);
                    }
                    Some(Control::Share(Some(leg))) => self.merge.join(leg),
                    Some(Control::Share(None)) => self.merge.leave(),
                    Some(Control::Count(reply)) => _ = reply.send(self.merge.counters()),
                    None => return Ok(()),
                },
                () = output.closed() => return Ok(()),
                _ = output.reserve(), if blocked => ticks.reset(),
                _ = ticks.tick(), if !blocked && self.merge.needs_ticks() => self.merge.tick(),
                Some((producer, holders)) = self.searches.next() => self.merge.handle_holders(producer, holders),
                Some((link, frame)) = self.frames.next(), if !blocked => match frame {
                    Ok(frame) => self.merge.handle_frame(link, frame),
                    Err(error @ LinkError::Query(_)) => return Err(error),
                    Err(error) => {
                        tracing::debug!(subscriber = %self.scan.subscriber, %error, "a link failed");
                        self.merge.handle_link_error(link, &error);
                    }
                },
            }
        }
    }

    fn act(&mut self) {
        while let actions = self.merge.take_actions()
            && !actions.is_empty()
        {
            actions.into_iter().for_each(|action| self.perform(action));
        }
        while self.searches.len() < SEARCHES
            && let Some((_, producer)) = self.unsearched.pop()
        {
            self.searches.push(self.search(producer));
        }
        let standing = self.merge.standing();
        if standing != self.standing {
            self.grid.report(self.scan.subscriber, &standing);
            self.standing = standing;
        }
    }

    fn perform(&mut self, action: Action) {
        match action {
            Action::Connect(link, target) => {
                let ended = LinkError::Unreachable(format!("node {} closed the link", target.node));
                let (sender, commands) = mpsc::channel(COMMAND_QUEUE);
                let frames = self.grid.link(target, self.scan.clone(), commands);
                let (frames, abort) = stream::abortable(frames.chain(stream::iter([Err(ended)])));
                self.frames.push(frames.map(move |frame| (link, frame)).boxed());
                self.links.insert(link, (sender, abort));
            }
            Action::Send(link, commands) => {
                if let Some((sender, _)) = self.links.get(&link)
                    && let Err(mpsc::error::TrySendError::Full(_)) = sender.try_send(commands)
                {
                    self.merge.handle_link_error(
                        link,
                        &LinkError::Unreachable("its node is not keeping up".into()),
                    );
                }
            }
            Action::Disconnect(link) => {
                if let Some((_, abort)) = self.links.remove(&link) {
                    abort.abort();
                }
            }
            Action::FindHolders(producer) => _ = self.unsearched.insert(producer.id, producer),
        }
    }

    fn search(&self, producer: Arc<Producer>) -> BoxFuture<'a, (Uuid, Holders)> {
        let (scan, grid) = (self.scan.clone(), self.grid);
        async move {
            loop {
                match grid.find_holders(&scan, &producer).await {
                    Some(holders) => return (producer.id, holders),
                    None => tokio::time::sleep(SEARCH_RETRY).await,
                }
            }
        }
        .boxed()
    }
}
