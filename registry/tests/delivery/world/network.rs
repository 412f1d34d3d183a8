//! The passing of messages and of time.

use std::time::Duration;

use rand::RngExt;
use streamgrid_stream::*;
use uuid::Uuid;

use super::{World, node};
use crate::partials;

/// How long producers are silent, as the grid settles, before they are quiet.
const IDLE_TICKS: usize = 100;

impl World {
    /// Cuts a subscriber off from these nodes, and from no others. What was in flight is lost.
    pub(crate) fn cut(&mut self, id: Uuid, places: &[usize]) {
        let subscriber = self.subscribers.get_mut(&id).unwrap();
        subscriber.cut = places.iter().copied().map(node).collect();
        for link in
            subscriber.links.values_mut().filter(|link| subscriber.cut.contains(&link.target.node))
        {
            link.frames.clear();
            link.fail(LinkError::Unreachable("cut".into()));
        }
    }

    /// Heals every cut, and runs until nothing is left to do.
    pub(crate) fn settle(&mut self) {
        self.subscribers.values_mut().for_each(|subscriber| subscriber.cut.clear());
        let mut calm = 0;
        for tick in 0..500 {
            // Backlogs may be waiting for producers that have fallen silent.
            if tick == IDLE_TICKS {
                Vec::from_iter(self.agents.keys().copied())
                    .into_iter()
                    .for_each(|id| self.declare_quiet(id));
            }
            let links = self.subscribers.values_mut().flat_map(|it| it.links.values_mut());
            links.filter_map(|link| link.reader.as_mut()).for_each(Reader::flush);
            self.run(1);
            let mut heard = self.consumers.values().filter_map(|consumer| consumer.heard.as_ref());
            let paced = heard.any(|heard| !heard.time.has_read_backlog(0));
            calm = if paced || self.subscribers.values().any(|it| it.merge.needs_ticks()) {
                0
            } else {
                calm + 1
            };
            if calm > self.republishers.len() + 1 {
                return;
            }
        }
        let restless = self.subscribers.values().find(|subscriber| subscriber.merge.needs_ticks());
        panic!(
            "seed {}: never comes to rest: {:#?}",
            self.seed,
            restless.map(|subscriber| &subscriber.merge)
        );
    }

    pub(crate) fn wait(&mut self, milliseconds: u64) {
        self.now = self.now.saturating_add(Duration::from_millis(milliseconds));
    }

    pub(crate) fn watermark(&mut self, consumer: Uuid) -> Option<i64> {
        let heard = self.consumers.get_mut(&consumer)?.heard.as_mut()?;
        Some(heard.time.poll(self.now)?.as_nanos())
    }

    pub(crate) fn run(&mut self, ticks: usize) {
        for _ in 0..ticks {
            self.deliver_without_ticks();
            Vec::from_iter(self.subscribers.keys().copied())
                .into_iter()
                .for_each(|id| self.tick(id));
            self.deliver_without_ticks();
        }
    }

    pub(crate) fn deliver_without_ticks(&mut self) {
        for _ in 0..10_000 {
            let ids = Vec::from_iter(self.subscribers.keys().copied());
            if ids.into_iter().filter(|&id| self.deliver(id, 1.0)).count() == 0 {
                return;
            }
        }
        panic!("seed {}: messages never stop", self.seed);
    }

    pub(super) fn tick(&mut self, id: Uuid) {
        let subscriber = self.subscribers.get_mut(&id).unwrap();
        subscriber.merge.tick();
        let Counters { received, rows, duplicates, held, .. } = subscriber.merge.counters();
        assert_eq!(received, rows + duplicates + held, "seed {}", self.seed);
        for link in subscriber.links.values_mut() {
            if let Some(reader) = link.reader.as_mut().filter(|reader| reader.owes_progress()) {
                reader.report_progress();
                link.serve(&subscriber.scan);
            }
        }
    }

    /// Gives each of a subscriber's queues a `chance` to move, and returns whether any did.
    pub(super) fn deliver(&mut self, id: Uuid, chance: f64) -> bool {
        let mut subscriber = self.subscribers.remove(&id).unwrap();
        let mut moved = false;
        if let Some(update) = subscriber.plans.pop_front_if(|_| self.rng.random_bool(chance)) {
            subscriber.merge.handle_plan(update);
            moved = true;
        }
        if let Some(producer) = subscriber.searches.pop_front_if(|_| self.rng.random_bool(chance)) {
            let routes = self.planner.holders(id, &producer.view);
            let routes = routes.iter().map(|route| route.iter().map(|leg| self.leg(leg)).collect());
            subscriber
                .merge
                .handle_holders(producer.id, Holders { routes: routes.collect(), gone: false });
            moved = true;
        }
        let find_log = |target: &Target| match target.republisher {
            Some(id) => self.republishers.get(&id).map(|(.., log)| log.clone()),
            None => Some(self.logs[&target.node].clone()),
        };
        subscriber.act(find_log);
        for link in Vec::from_iter(subscriber.links.keys().copied()) {
            moved |= self.rng.random_bool(chance)
                && subscriber.links.get_mut(&link).unwrap().serve(&subscriber.scan);
            moved |= self.rng.random_bool(chance) && subscriber.receive(link);
        }

        let release = subscriber.merge.take_release();
        let standing = subscriber.merge.standing();
        if let Some(consumer) = self.consumers.get_mut(&id) {
            if let Some(heard) = &mut consumer.heard {
                heard.follow(&release, |producer| &self.agents[&producer].clock, self.seed);
            }
            let batch = &release.rows.batch;
            consumer.rows.extend(
                (0..batch.len())
                    .map(|row| batch.columns()[0].get(row).to_string().parse::<usize>().unwrap()),
            );
            if let Some(program) = &consumer.program {
                consumer
                    .rows
                    .extend(release.partials.iter().flat_map(|it| partials::ids(program, it)));
                consumer.rows.sort_unstable();
            }
            consumer.notices.extend(release.notices.into_iter().map(|(_, notice)| notice));
            consumer.opened_at =
                consumer.opened_at.or(standing.open.then_some(self.published.len()));
        } else {
            self.republishers[&id].2.lock().append(&release.spans, &release.rows, self.now);
            moved |= !release.spans.is_empty();
        }

        let known = std::mem::replace(&mut subscriber.standing, standing.clone());
        self.subscribers.insert(id, subscriber);
        if let Some((Republisher { name, .. }, view, _)) =
            self.republishers.get(&id).cloned().filter(|_| standing.open && !known.open)
        {
            self.replan(|planner| planner.add_republisher(id, &name, view));
        }
        if standing.avoid != known.avoid {
            self.replan(|planner| planner.avoid(id, standing.avoid.clone()));
        }
        moved || standing != known
    }
}
