//! Where else a producer's rows can be had, for repairs.

use streamgrid_model::{Channels, Condition, satisfiable};
use uuid::Uuid;

use super::{Leg, Planner, republishers::leg};

impl Planner {
    /// The ways to read all that `subscriber` wants of a producer with this view, from republishers
    /// other than itself: above it or below, and whether or not it avoids them.
    ///
    /// Each republisher that has it all is a route of one leg, in name order. Last comes one joint
    /// route of disjoint legs over the others, if they cover it. All legs keep within `view`, and
    /// each one's condition entails the view of its source.
    pub fn holders(&self, subscriber: Uuid, view: &Condition) -> Vec<Vec<Leg>> {
        let known = self.subscribers.get(&subscriber);
        known.map_or_else(Vec::new, |known| {
            self.holders_for(subscriber, &known.query.condition, view)
        })
    }

    /// The same for a subscriber that wants `wanted`, and need not be known.
    pub(crate) fn holders_for(
        &self,
        subscriber: Uuid,
        wanted: &Condition,
        view: &Condition,
    ) -> Vec<Vec<Leg>> {
        let keys = wanted.keys(&self.table);
        let mut routes = Vec::new();
        let mut joint: Vec<Leg> = Vec::new();
        for holder in self.republishers.overlapping(view) {
            let share = [wanted, view, &holder.keys];
            let is_relevant = satisfiable(&share, &[]) && !satisfiable(&share, &[&holder.view]);
            if holder.id == subscriber || !is_relevant {
                continue;
            }
            if !satisfiable(&[&keys, view], &[&holder.keys]) {
                let channels = Channels { within: view.clone(), except: Vec::new() };
                routes.push(vec![Leg { source: holder.id, channels }]);
            } else if let Some(within) = view.and(&holder.keys) {
                let earlier = joint.iter().map(|leg| &leg.channels.within);
                joint.extend(leg(holder.id, &within, &keys, earlier));
            }
        }
        let covered: Vec<_> = joint.iter().map(|leg| &leg.channels.within).collect();
        if !joint.is_empty() && !satisfiable(&[&keys, view], &covered) {
            routes.push(joint);
        }
        routes
    }
}
