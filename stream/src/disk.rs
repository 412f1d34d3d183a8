//! Waiting for a disk without holding up the threads that serve sockets and timers.

use std::{panic::resume_unwind, sync::LazyLock, thread::available_parallelism};

use tokio::{
    runtime::{Builder, Handle, Runtime, RuntimeFlavor},
    sync::Semaphore,
};

/// Enough for a few reads to wait for the disk at once, however few cores there are.
const MIN_READERS: usize = 4;

/// The threads that read history.
static READERS: LazyLock<Pool> = LazyLock::new(|| Pool::new("reader", readers()));

fn readers() -> usize {
    available_parallelism().map_or(0, usize::from).max(MIN_READERS)
}

/// Threads for one kind of work. They are few, since each keeps an allocator heap, and they do nothing
/// else, so that no number of queries can hold up a commit or a lease.
struct Pool {
    /// Only its blocking pool is used.
    pool: Runtime,
    /// A step waits here, where it leaves nothing behind if it is cancelled.
    turns: Semaphore,
}

impl Pool {
    fn new(name: &str, threads: usize) -> Self {
        let pool =
            Builder::new_current_thread().max_blocking_threads(threads).thread_name(name).build();
        Self {
            pool: pool.expect("a runtime without drivers asks nothing of the system"),
            turns: Semaphore::new(threads),
        }
    }

    async fn run<T: Send + 'static>(&'static self, step: impl FnOnce() -> T + Send + 'static) -> T {
        let turn = self.turns.acquire().await;
        let done = self.pool.spawn_blocking(move || {
            let _turn = turn;
            step()
        });
        // The pool never shuts down, so only a panic keeps a step from ending.
        done.await.unwrap_or_else(|error| resume_unwind(error.into_panic()))
    }
}

/// A runtime of one thread, such as a simulation's, must do all its work on that thread.
pub(crate) fn may_use_threads() -> bool {
    Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread)
}

/// Does `work` that may wait for a disk, and lets another thread take over this one's tasks meanwhile.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    if may_use_threads() { tokio::task::block_in_place(work) } else { work() }
}

/// The same for a report that anyone may ask for at any time. Few are made at once, so that they cannot
/// take all the threads.
pub async fn reporting<T>(work: impl FnOnce() -> T) -> T {
    static SEATS: Semaphore = Semaphore::const_new(4);
    let _seat = SEATS.acquire().await;
    blocking(work)
}

/// Does a step of reading history when its turn comes.
pub(crate) async fn in_turn<T: Send + 'static>(step: impl FnOnce() -> T + Send + 'static) -> T {
    if may_use_threads() { READERS.run(step).await } else { step() }
}

#[cfg(test)]
mod tests {
    use std::{
        collections::HashSet,
        sync::{Arc, mpsc},
        thread,
        time::Duration,
    };

    use parking_lot::RwLock;

    use super::*;

    #[test]
    fn reads_of_a_hung_disk_take_few_threads_and_hold_up_nothing_else() {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).max_blocking_threads(1).build().unwrap();
        let (threads, disk) = (readers(), Arc::new(RwLock::new(())));
        let (hung, (report, reports)) = (disk.write(), mpsc::sync_channel(threads * 8));
        let next = || reports.recv_timeout(Duration::from_mins(1)).unwrap();
        let reads = Vec::from_iter((0..threads * 8).map(|_| {
            let (disk, report) = (disk.clone(), report.clone());
            runtime.spawn(in_turn(move || {
                report.send("read").unwrap();
                drop(disk.read());
                thread::current().id()
            }))
        }));
        (0..threads).for_each(|_| assert_eq!(next(), "read"));
        runtime.spawn(async move { blocking(|| report.send("commit")) });
        assert_eq!(next(), "commit");

        drop(hung);
        let used: HashSet<_> = reads.into_iter().map(|it| runtime.block_on(it).unwrap()).collect();
        assert_eq!(used.len(), threads);
    }
}
