//! Each role is killed or frozen under load, and every row still comes once.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use crate::harness::{Grid, Process, Server, Signal, TICKS, equal, eventually};

const SITES: [&str; 2] = ["east", "west"];

/// `n1` has the producers, `n2` the republishers and `n3` the consumer. Each of them, and then the
/// registry, suffers the `fault`, which is given a server that stays well.
fn under_load(fault: impl Fn(&mut Server, &Server)) {
    let Grid { nodes: [mut n1, mut n2, mut n3], mut registry } = Grid::start(TICKS);
    n1.add_republisher("edge", "SELECT * FROM ticks WHERE site = 'east'", "n2");
    n1.add_republisher("hub", "SELECT * FROM ticks", "n2");
    let consumer = n3.subscribe("SELECT * FROM ticks", "now");
    let producers = SITES.map(|site| n1.ticker(site));

    let last = thread::scope(|scope| {
        // Dropped by a panic too, so that the load always ends.
        let (running, stopped) = mpsc::sync_channel::<()>(0);
        let producers = &producers;
        let load = scope.spawn(move || {
            let mut last = 0;
            while stopped.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
                producers.iter().for_each(|producer| producer.tick(last + 1..=last + 5));
                last += 5;
            }
            last
        });
        await_progress(&consumer);
        for node in [&mut n1, &mut n2, &mut n3] {
            fault(node, &registry);
            await_progress(&consumer);
        }
        fault(&mut registry, &n1);
        await_progress(&consumer);
        drop(running);
        load.join().unwrap()
    });

    producers.into_iter().for_each(|producer| _ = producer.exits(0));
    SITES.iter().for_each(|site| consumer.await_ticks(site, 1..=last));
    let is_loss = |notice: &String| notice.starts_with("notice") && !notice.contains("delayed");
    assert_eq!(Vec::from_iter(consumer.notices().into_iter().filter(is_loss)), [""; 0]);
}

fn await_progress(consumer: &Process) {
    let count = || consumer.stdout().lines().count();
    let before = count();
    eventually(|| equal(count() > before + 500, true));
}

#[test]
fn each_role_is_killed() {
    under_load(|server, _| server.restart(Signal::KILL));
}

#[test]
fn each_role_is_stopped() {
    under_load(|server, _| server.restart(Signal::TERM));
}

#[test]
fn each_role_is_frozen_until_it_is_missed() {
    under_load(|server, witness| {
        let missed = || {
            let log = witness.process.stderr();
            log.matches("the lease has ended").count() + log.matches("lost the registry").count()
        };
        let before = missed();
        server.process.signal(Signal::STOP);
        eventually(|| equal(missed() > before, true));
        server.process.signal(Signal::CONT);
    });
}

/// Field case D.
#[test]
fn the_last_republisher_dies_just_before_the_last_row() {
    let Grid { nodes: [n1, mut n2, n3], registry: _registry } = Grid::start(TICKS);
    let all = n3.subscribe("SELECT * FROM ticks", "now");
    let some = n3.subscribe("SELECT * FROM ticks WHERE n <= 100 OR n = 10000", "now");
    let east = n1.ticker("east");
    for round in 0..10 {
        east.tick(round * 999 + 1..=(round + 1) * 999);
        n1.add_republisher(&format!("r{round}"), "SELECT * FROM ticks", "n2");
        if round > 0 {
            n1.remove_republisher(&format!("r{}", round - 1));
        }
    }
    n2.stop(Signal::KILL);
    east.tick(9991..=10_000);
    all.await_ticks("east", 1..=10_000);
    eventually(|| equal(some.ticks("east"), Vec::from_iter((1..=100).chain([10_000]))));
    assert_eq!([all.gaps(), some.gaps()].concat(), [""; 0]);
}
