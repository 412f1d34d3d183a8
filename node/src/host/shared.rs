//! Starts and stops this node's shared legs, and moves its subscriptions onto them.
//!
//! A subscription always begins on legs of its own, and is exact wherever it reads. So all this is done at
//! leisure, in rounds, and each round only brings what is nearer to what should be.

mod groups;
mod running;

use std::{collections::BTreeMap, mem, sync::Arc, time::Duration};

use streamgrid_model::Table;
use streamgrid_proto::peer;
use streamgrid_stream::{
    Demand, Interest, Republisher, SharedLeg, Standing, SubscriberHandle, Target, blocking, new_id,
};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::{Host, Role, Subscriber, made_up_name};
use groups::{Group, groups};
use running::Running;

const ROUND: Duration = Duration::from_millis(500);

/// Rounds between two starts for one group, so that a crowd that arrives together widens its leg once.
const WIDEN_ROUNDS: u64 = 4;

/// Rounds for which a leg is kept although it is wider than its members need.
const NARROW_ROUNDS: u64 = 60;

/// Rounds that the members of a leg have for moving to the next, once that is open.
const MOVE_ROUNDS: u64 = 4;

/// Rounds for which a group does without a leg, after one that did harm.
const PAUSE_ROUNDS: u64 = 120;

/// A shared leg, as one of its node's subscribers. Dropping it stops it.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) leg: Arc<SharedLeg>,
    pub(super) description: peer::Consumer,
    _task: AbortOnDropHandle<()>,
}

/// A scan that reads from other nodes.
struct Candidate {
    handle: SubscriberHandle,
    interest: Arc<Interest>,
}

/// What is kept from one round to the next, for one table.
#[derive(Default)]
struct Sharer {
    round: u64,
    candidates: BTreeMap<Uuid, Candidate>,
    /// Of the candidates, as of this table.
    groups: Option<(Arc<Table>, Vec<Group>)>,
    /// Oldest first.
    legs: Vec<Running>,
    /// Logs for which no leg is started until some round.
    paused: BTreeMap<Target, u64>,
}

/// The subscribers of one table that have a bearing on sharing.
#[derive(Default)]
struct Survey {
    candidates: BTreeMap<Uuid, Candidate>,
    legs: BTreeMap<Uuid, Standing>,
}

impl Host {
    /// Runs for as long as it is polled.
    pub(super) async fn share_legs(self: &Arc<Self>) {
        let mut sharers = BTreeMap::<Uuid, Sharer>::new();
        while self.techniques.shared_legs && !self.draining.is_cancelled() {
            sleep(ROUND).await;
            let surveys = self.survey();
            sharers.retain(|table, _| surveys.contains_key(table));
            for (id, (table, survey)) in surveys {
                sharers.entry(id).or_default().play_round(self, table, survey);
            }
        }
    }

    fn survey(&self) -> BTreeMap<Uuid, (Arc<Table>, Survey)> {
        let mut surveys = BTreeMap::<_, (_, Survey)>::new();
        for (&id, Subscriber { table, handle, standing, role }) in &self.state.lock().subscribers {
            let interest = standing.interest.as_ref().filter(|it| {
                standing.open
                    && (it.member_of.is_some() || it.reads.iter().any(|it| it.node != self.name))
            });
            let entry = surveys.entry(table.id);
            let survey = || &mut entry.or_insert_with(|| (table.clone(), Survey::default())).1;
            match (role, interest) {
                (Role::Shared(_), _) => _ = survey().legs.insert(id, standing.clone()),
                (Role::Consumer { .. }, Some(interest)) => {
                    survey().candidates.insert(
                        id,
                        Candidate { handle: handle.clone(), interest: interest.clone() },
                    );
                }
                _ => {}
            }
        }
        surveys
    }

    /// Has the registry plan it as a consumer without an owner, which only admins are shown.
    fn start_shared(self: &Arc<Self>, demand: Demand) -> Arc<SharedLeg> {
        let (id, table) = (new_id(), demand.table.clone());
        let (name, filter) = (made_up_name("shared", id), demand.filter.sql(&table).to_string());
        let source = Republisher { id, name: name.clone(), node: self.name.clone() };
        let (leg, handle, work) = SharedLeg::start(source, demand, self.clone());
        self.tune(leg.log());
        let description =
            peer::Consumer { name, table: table.id.into(), filter, ..Default::default() };
        let _task = AbortOnDropHandle::new(tokio::spawn(work));
        let role = Role::Shared(Shared { leg: leg.clone(), description, _task });
        let mut state = self.state.lock();
        if state.schema.get(table.id).is_some() {
            state
                .subscribers
                .insert(id, Subscriber { table, handle, standing: Standing::default(), role });
            self.outbox.subscriber_changed(id);
        }
        leg
    }

    fn stop_shared(&self, running: Running) {
        self.state.lock().subscribers.remove(&running.leg.id());
        self.outbox.subscriber_changed(running.leg.id());
    }
}

impl Sharer {
    fn play_round(&mut self, host: &Arc<Host>, table: Arc<Table>, survey: Survey) {
        self.round += 1;
        self.paused.retain(|_, until| *until > self.round);
        self.legs.retain_mut(|running| {
            survey
                .legs
                .get(&running.leg.id())
                .map(|standing| running.follow(standing, self.round))
                .is_some()
        });
        let before = mem::replace(&mut self.candidates, survey.candidates);
        let is_known = |(id, now): (&Uuid, &Candidate)| {
            before.get(id).is_some_and(|it| Arc::ptr_eq(&it.interest, &now.interest))
        };
        let unchanged =
            before.len() == self.candidates.len() && self.candidates.iter().all(is_known);
        let groups = match self.groups.take() {
            Some((known, groups)) if unchanged && known == table => groups,
            _ => {
                let interests =
                    Vec::from_iter(self.candidates.iter().map(|(&id, it)| (id, &*it.interest)));
                blocking(|| groups(&table, &interests, &host.name))
            }
        };

        let (mut unclaimed, mut seats) = (mem::take(&mut self.legs), BTreeMap::new());
        for group in &groups {
            let own = unclaimed.extract_if(.., |it| !it.reads.is_disjoint(&group.reads));
            // One that has only just begun may be gone again before sharing could pay.
            let is_settled =
                group.members.iter().filter(|id| before.contains_key(id)).nth(1).is_some();
            let legs = self.tend(host, group, own.collect(), is_settled);
            for id in &group.members {
                let serving = legs.iter().rev().find(|it| it.serves(&self.candidates[id].interest));
                seats.extend(serving.map(|it| (*id, it.leg.clone())));
            }
            self.legs.extend(legs);
        }
        self.legs.sort_by_key(|running| running.started);
        for (id, Candidate { handle, interest }) in &self.candidates {
            let seat = seats.remove(id);
            if seat.as_ref().map(|leg| leg.id()) != interest.member_of {
                handle.share(seat);
            }
        }
        unclaimed.into_iter().for_each(|running| host.stop_shared(running));
        self.groups = Some((table, groups));
    }

    /// Stops those of a group's `legs` that have had their day, and starts one if it is due and `may_start`.
    fn tend(
        &mut self,
        host: &Arc<Host>,
        group: &Group,
        mut legs: Vec<Running>,
        may_start: bool,
    ) -> Vec<Running> {
        let round = self.round;
        let members = || group.members.iter().map(|id| &*self.candidates[id].interest);
        if let Some(newest) = legs.pop() {
            if let Some(harm) = newest.harm {
                tracing::info!(leg = newest.leg.name(), "stopping, since {harm}");
                self.paused.extend(group.reads.iter().map(|it| (it.clone(), round + PAUSE_ROUNDS)));
                legs.into_iter().chain([newest]).for_each(|running| host.stop_shared(running));
                return Vec::new();
            }
            let is_over = |old: &mut Running| {
                newest.opened.is_some_and(|opened| round >= opened + MOVE_ROUNDS)
                    || members().all(|it| it.member_of != Some(old.leg.id()))
            };
            legs.extract_if(.., is_over).for_each(|running| host.stop_shared(running));
            legs.push(newest);
        }
        let is_due = match &legs[..] {
            [] => group.reads.iter().all(|it| !self.paused.contains_key(it)),
            [only] if *only.leg.demand() != group.demand => {
                let fits = only.leg.demand().table == group.demand.table
                    && members().all(|it| only.covers(it));
                round >= only.started + if fits { NARROW_ROUNDS } else { WIDEN_ROUNDS }
            }
            _ => false,
        };
        if is_due && may_start {
            legs.push(Running::new(
                host.start_shared(group.demand.clone()),
                group.reads.clone(),
                round,
            ));
        }
        legs
    }
}
