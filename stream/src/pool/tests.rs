use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::{FutureExt, future::join_all};
use tokio::{sync::Semaphore, time::timeout};

use super::*;

const HEAVY: u32 = 40;

fn pool(patience: Duration) -> &'static Pool {
    Box::leak(Box::new(Pool::new(2, patience)))
}

/// Starts heavy steps that do `work` until a light query has done all its steps.
async fn light_beside_heavy(pool: &'static Pool, work: fn()) {
    let (begun, is_done) = (Arc::new(Semaphore::new(0)), Arc::new(AtomicBool::new(false)));
    let heavy = join_all((0..HEAVY).map(|_| {
        let (begun, is_done) = (begun.clone(), is_done.clone());
        let step = move || {
            begun.add_permits(1);
            while !is_done.load(Relaxed) {
                work();
            }
        };
        async move { pool.run(&mut Tenant::default(), step).await }
    }));
    let light = async {
        let steps = async {
            drop(begun.acquire_many(HEAVY).await);
            let mut tenant = Tenant::default();
            for step in 0..20 {
                assert_eq!(pool.run(&mut tenant, move || step).await, step);
            }
        };
        let outcome = timeout(Duration::from_mins(1), steps).await;
        is_done.store(true, Relaxed);
        outcome.expect("it was starved");
    };
    tokio::join!(heavy, light);
}

#[tokio::test]
async fn long_steps_give_way_to_a_light_query() {
    light_beside_heavy(pool(Duration::from_hours(1)), TIMEKEEPER.give_way).await;
}

#[tokio::test]
async fn steps_that_never_give_way_lose_their_turns() {
    light_beside_heavy(pool(QUANTUM), || thread::sleep(QUANTUM)).await;
}

#[tokio::test]
async fn a_step_that_panics_or_is_withdrawn_leaves_nothing_behind() {
    let (pool, gate) = (pool(Duration::from_hours(1)), Arc::new(Mutex::new(())));
    let closed = gate.lock();
    let mut stuck = [(); 2].map(|()| {
        let gate = gate.clone();
        let step = move || {
            drop(gate.lock());
            resume_unwind(Box::new("a bug"))
        };
        let run = async move { pool.run::<()>(&mut Tenant::default(), step).await };
        Box::pin(AssertUnwindSafe(run).catch_unwind())
    });
    assert!(stuck.iter_mut().all(|run| run.now_or_never().is_none()));

    let owned = Arc::new(());
    let copy = owned.clone();
    assert!(pool.run(&mut Tenant::default(), move || copy).now_or_never().is_none());
    assert_eq!(Arc::strong_count(&owned), 1);

    drop(closed);
    assert!(join_all(stuck).await.iter().all(Result::is_err));
    assert_eq!(pool.run(&mut Tenant::default(), || 1).await, 1);
}
