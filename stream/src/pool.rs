//! The threads that run queries' operators, apart from those that serve sockets: the top one of PIPES'
//! three layers of scheduling.
//!
//! Only a few steps compute at once, and [`Turns`] says which. One that has had its [`QUANTUM`] gives way
//! at its operators' next check. Its state is on its stack, so it keeps its thread while it waits, and the
//! next step gets another. There are thus as many threads as turns, and one more for each long step.

#[cfg(test)]
mod tests;
mod turns;

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        LazyLock,
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    thread::{self, ThreadId},
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use streamgrid_engine::Timekeeper;
use tokio::sync::oneshot;

use self::turns::{Ticket, Turns};
use crate::disk::may_use_threads;

/// How long a step computes before it gives way.
const QUANTUM: Duration = Duration::from_millis(2);

/// How long the others wait for a step that does not, as in a great sort or a user's function.
const PATIENCE: Duration = Duration::from_millis(100);

/// How long a thread without work stays. Each keeps an allocator heap.
const LINGER: Duration = Duration::from_secs(10);

/// Lets a graph time its operators, and give way to other queries when it runs in [`Tenant::compute`].
pub const TIMEKEEPER: Timekeeper = Timekeeper { now: || clock() - PAUSED.get(), give_way };

static OPERATORS: LazyLock<Pool> = LazyLock::new(|| {
    Pool::new(thread::available_parallelism().map_or(0, usize::from).max(2), PATIENCE)
});

thread_local! {
    static TURN: Cell<Option<Turn>> = const { Cell::new(None) };
    /// For how long this thread has given way, in all.
    static PAUSED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

fn clock() -> Duration {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed()
}

/// One query, as the threads that compute know it.
#[derive(Debug, Default)]
pub struct Tenant {
    /// What it has had, unless it is new.
    service: Option<Duration>,
}

impl Tenant {
    /// Does a step of its computing when its turn comes.
    pub async fn compute<T: Send + 'static>(
        &mut self,
        step: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        if may_use_threads() { OPERATORS.run(self, step).await } else { step() }
    }
}

/// Does a step that belongs to no query when its turn comes.
pub async fn compute<T: Send + 'static>(step: impl FnOnce() -> T + Send + 'static) -> T {
    Tenant::default().compute(step).await
}

type Job = Box<dyn FnOnce(Ticket) + Send>;

enum Step {
    Fresh(Job),
    /// It has given way, and its thread waits for this.
    Paused(SyncSender<Ticket>),
}

#[derive(Clone, Copy)]
struct Turn {
    pool: &'static Pool,
    ticket: Ticket,
    since: Duration,
}

impl Turn {
    fn service(self) -> Duration {
        self.ticket.service + (clock() - self.since)
    }
}

struct Pool {
    state: Mutex<State>,
    /// Tells the watcher that steps wait.
    crowded: Condvar,
}

struct State {
    turns: Turns<Step>,
    /// The one that worked last comes last.
    idle: Vec<(ThreadId, SyncSender<(Ticket, Job)>)>,
    is_watched: bool,
}

/// Withdraws a step whose query has stopped waiting for it.
struct Withdrawal(&'static Pool, Ticket);

impl Drop for Withdrawal {
    fn drop(&mut self) {
        // What it owns is freed outside the lock.
        let _step = self.0.state.lock().turns.cancel(self.1);
    }
}

impl Pool {
    fn new(turns: usize, patience: Duration) -> Self {
        let state = State { turns: Turns::new(turns, patience), idle: vec![], is_watched: false };
        Self { state: Mutex::new(state), crowded: Condvar::new() }
    }

    async fn run<T: Send + 'static>(
        &'static self,
        tenant: &mut Tenant,
        step: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let (report, done) = oneshot::channel();
        let job = Box::new(move |ticket| {
            TURN.set(Some(Turn { pool: self, ticket, since: clock() }));
            let outcome = catch_unwind(AssertUnwindSafe(step));
            _ = report.send((outcome, TURN.get().map(Turn::service)));
        });
        let _withdrawal = {
            let mut state = self.state.lock();
            let ticket = state.turns.enqueue(tenant.service, Step::Fresh(job));
            self.dispatch(&mut state);
            Withdrawal(self, ticket)
        };
        let (outcome, service) = done.await.expect("a step that is not withdrawn is done");
        tenant.service = service;
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Gives out the turns that are free.
    fn dispatch(&'static self, state: &mut State) {
        let (now, mut threadless) = (clock(), Vec::new());
        while let Some((ticket, step)) = state.turns.begin(now) {
            match step {
                Step::Paused(thread) => _ = thread.send(ticket),
                Step::Fresh(job) => {
                    match state.idle.pop().map(|it| it.1).or_else(|| self.spawn()) {
                        Some(thread) => _ = thread.send((ticket, job)),
                        // The system has no more. Those that have one go on, and will free theirs.
                        None => {
                            state.turns.end(ticket);
                            threadless.push((ticket, Step::Fresh(job)));
                        }
                    }
                }
            }
        }
        threadless.into_iter().for_each(|(ticket, step)| state.turns.put_back(ticket, step));
        if state.turns.is_anyone_waiting() {
            state.is_watched = state.is_watched || start("operator-watch", || self.watch());
            self.crowded.notify_one();
        }
    }

    fn spawn(&'static self) -> Option<SyncSender<(Ticket, Job)>> {
        let (sender, jobs) = sync_channel(1);
        let own = sender.clone();
        start("operator", move || self.work(&own, &jobs)).then_some(sender)
    }

    fn work(&'static self, own: &SyncSender<(Ticket, Job)>, jobs: &Receiver<(Ticket, Job)>) {
        let id = thread::current().id();
        loop {
            if let Ok((ticket, job)) = jobs.recv_timeout(LINGER) {
                job(ticket);
                let mut state = self.state.lock();
                state.turns.end(TURN.take().map_or(ticket, |turn| turn.ticket));
                state.idle.push((id, own.clone()));
                self.dispatch(&mut state);
            } else if self.state.lock().idle.extract_if(.., |it| it.0 == id).count() > 0 {
                return;
            }
        }
    }

    /// Sees to it that turns are given out even while no step ends or gives way.
    fn watch(&'static self) {
        let mut state = self.state.lock();
        loop {
            self.crowded.wait_while(&mut state, |state| !state.turns.is_anyone_waiting());
            let pause = state.turns.patience / 2;
            MutexGuard::unlocked(&mut state, || thread::sleep(pause));
            self.dispatch(&mut state);
        }
    }
}

/// Whether the system had a thread for it.
fn start(name: &str, work: impl FnOnce() + Send + 'static) -> bool {
    thread::Builder::new().name(name.into()).spawn(work).is_ok()
}

/// If this thread's step has had its quantum, waits until none that waits has had less service.
fn give_way() {
    let Some(turn) = TURN.get().filter(|turn| clock() - turn.since >= QUANTUM) else { return };
    let (paused, (wake, woken)) = (clock(), sync_channel(1));
    let mut state = turn.pool.state.lock();
    state.turns.end(turn.ticket);
    state.turns.enqueue(Some(turn.service()), Step::Paused(wake));
    turn.pool.dispatch(&mut state);
    drop(state);
    let ticket = woken.recv().expect("nobody has the ticket to withdraw it");
    let since = clock();
    PAUSED.set(PAUSED.get() + (since - paused));
    TURN.set(Some(Turn { ticket, since, ..turn }));
}
