//! A simulated process: a paused tokio runtime with a clock of its own.
//!
//! Processes take turns on one thread, a [`STEP`] at a time. Dropping one ends all its tasks at once,
//! as `kill -9` does, and leaving out its turns freezes it.

use std::{
    cell::{Cell, RefCell},
    panic,
    rc::Rc,
    sync::Once,
    time::Duration,
};

use rand::{RngExt, rngs::StdRng};
use streamgrid_model::Timestamp;
use streamgrid_stream::Ambient;
use tokio::{
    runtime::{Builder, Runtime},
    task::LocalSet,
    time::{Instant, advance, sleep_until},
};
use uuid::Uuid;

/// True time, in milliseconds since the run began.
pub(crate) type Millis = u64;

/// The length of a turn, and so the least delay of the network.
pub(crate) const STEP: Millis = 10;

/// The start of a run, in nanoseconds since the Unix epoch.
pub(crate) const EPOCH: i64 = 1_800_000_000_000_000_000;

/// Where a process runs. Those from 2 on run nodes.
pub(crate) type Machine = usize;

/// The machine of all agents and applications.
pub(crate) const APPS: Machine = 0;
pub(crate) const REGISTRY: Machine = 1;

pub(crate) fn name(machine: Machine) -> String {
    match machine {
        APPS => "apps".into(),
        REGISTRY => "registry".into(),
        node => format!("n{node}"),
    }
}

#[derive(Clone, Copy)]
struct Identity {
    machine: Machine,
    born: Millis,
    origin: Instant,
    skew: Millis,
}

thread_local! {
    static CURRENT: Cell<Option<Identity>> = const { Cell::new(None) };
    static BETWEEN_TURNS: Cell<Millis> = const { Cell::new(0) };
    static PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// The machine whose turn it is.
pub(crate) fn machine() -> Machine {
    CURRENT.get().expect("a process is running").machine
}

pub(crate) fn now() -> Millis {
    CURRENT.get().map_or(BETWEEN_TURNS.get(), |it| it.born + it.origin.elapsed().as_millis() as u64)
}

/// Sets the time up to which processes are to run.
pub(crate) fn set_time(time: Millis) {
    BETWEEN_TURNS.set(time);
}

pub(crate) async fn sleep(time: Millis) {
    tokio::time::sleep(Duration::from_millis(time)).await;
}

/// When and where, for a line of the log.
pub(crate) fn stamp() -> String {
    format!("{:>6} {:<8}", now(), CURRENT.get().map(|it| name(it.machine)).unwrap_or_default())
}

/// The first panic on this thread since the last call. Tokio would keep a task's to itself.
pub(crate) fn take_panic() -> Option<String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            PANIC.with_borrow_mut(|first| _ = first.get_or_insert_with(|| info.to_string()));
            report(info);
        }));
    });
    PANIC.take()
}

/// The ids that the registry has drawn, and when.
pub(crate) type Issued = Rc<RefCell<Vec<(Millis, Uuid)>>>;

/// The clock of whichever process is running, and seeded ids.
pub(crate) struct Surroundings {
    pub(crate) random: StdRng,
    pub(crate) issued: Issued,
}

impl Ambient for Surroundings {
    fn now(&mut self) -> Timestamp {
        let time = now() + CURRENT.get().map_or(0, |it| it.skew);
        Timestamp::from_nanos(EPOCH + time.cast_signed() * 1_000_000)
    }

    fn new_id(&mut self) -> Uuid {
        let id = uuid::Builder::from_random_bytes(self.random.random()).into_uuid();
        if machine() == REGISTRY {
            self.issued.borrow_mut().push((now(), id));
        }
        id
    }
}

pub(crate) struct Process {
    identity: Identity,
    /// Absent while it is being dropped.
    tasks: Option<(LocalSet, Runtime)>,
}

impl Process {
    /// A process whose clock is ahead by `skew`.
    pub(crate) fn start(
        machine: Machine,
        skew: Millis,
        main: impl Future<Output = ()> + 'static,
    ) -> Self {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build();
        let (local, runtime) = (LocalSet::new(), runtime.unwrap());
        let origin = runtime.block_on(async { Instant::now() });
        local.spawn_local(main);
        let identity = Identity { machine, born: now(), origin, skew };
        Self { identity, tasks: Some((local, runtime)) }
    }

    /// Runs up to the time that has been set. If it has missed turns, its clock first jumps over them.
    pub(crate) fn take_turn(&self) {
        let Identity { born, origin, .. } = self.identity;
        let end = origin + Duration::from_millis(now() - born);
        let (local, runtime) = self.tasks.as_ref().unwrap();
        CURRENT.set(Some(self.identity));
        local.block_on(runtime, async {
            let missed = (end - Instant::now()).saturating_sub(Duration::from_millis(STEP));
            if !missed.is_zero() {
                advance(missed).await;
            }
            sleep_until(end).await;
        });
        CURRENT.set(None);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let (local, runtime) = self.tasks.take().unwrap();
        let handle = runtime.handle().clone();
        let _entered = handle.enter();
        drop(local);
        drop(runtime);
    }
}
