//! The life of a republisher.
//!
//! It enters others' plans only once its own legs are open, and is stopped only once it is out of
//! them. So adding or removing one never sends a subscriber to a source that cannot serve it.

use std::{sync::Arc, time::Duration};

use streamgrid_model::{Table, sql};
use streamgrid_proto::{peer, v1};
use uuid::Uuid;

use super::Catalog;
use crate::{error::Error, planner::Role};

/// How long a removal waits for nodes that are slow to take their new plans.
const REMOVAL_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    /// In no plan: it is opening its legs, or its node is away.
    Starting,
    /// In the plans since this revision.
    Serving(u64),
    /// Out of the plans since `revision`. It stops when the nodes know that, or at the `deadline`.
    Stopping { revision: u64, deadline: u64 },
}

#[derive(Debug)]
pub(super) struct Republisher {
    pub(super) name: String,
    pub(super) table: Arc<Table>,
    pub(super) view: sql::View,
    pub(super) node: String,
    /// An admin chose the node, so the republisher waits for it rather than move.
    pinned: bool,
    pub(super) stage: Stage,
}

impl Catalog {
    pub(crate) fn add_republisher(
        &mut self,
        request: &v1::AddRepublisherRequest,
        new_id: Uuid,
    ) -> Result<(), Error> {
        let name = request.name.clone();
        Error::check_name(&name)?;
        let (table, view) = sql::republisher(&request.sql, &self.schema)?;
        if self.republisher_named(&name).is_some() {
            return Err(Error::RepublisherExists(name));
        }
        if let Some(producer) = self.producer_named(table.id, &name) {
            return Err(producer.name_is_taken());
        }
        let node = match request.node.as_str() {
            "" => self.least_busy_node().ok_or(Error::NoNodes)?,
            node if self.is_alive(node) => node.to_owned(),
            node if self.nodes.contains_key(node) => return Err(Error::NodeAway(node.to_owned())),
            node => {
                return Err(Error::unknown("node", node, self.nodes.keys().map(String::as_str)));
            }
        };
        let pinned = !request.node.is_empty();
        self.place(new_id, Republisher { name, table, view, node, pinned, stage: Stage::Starting });
        Ok(())
    }

    /// Takes a republisher out of the plans, and returns its id.
    pub(crate) fn remove_republisher(&mut self, name: &str) -> Result<Uuid, Error> {
        let names = self.republishers.values().map(|republisher| republisher.name.as_str());
        let (id, _) = self
            .republisher_named(name)
            .ok_or_else(|| Error::unknown("republisher", name, names))?;
        self.withdraw(id);
        self.set_stage(
            id,
            Stage::Stopping { revision: self.revision, deadline: self.after(REMOVAL_GRACE) },
        );
        self.finish_removals();
        Ok(id)
    }

    pub(crate) fn has_republisher(&self, id: Uuid) -> bool {
        self.republishers.contains_key(&id)
    }

    /// The node of a republisher that is in the plans, and the revision at which it entered them.
    pub(crate) fn serving(&self, name: &str) -> Result<Option<(String, u64)>, Error> {
        match self.republisher_named(name) {
            Some((_, Republisher { stage: Stage::Serving(revision), node, .. })) => {
                Ok(Some((node.clone(), *revision)))
            }
            Some(_) => Ok(None),
            None => Err(Error::unknown("republisher", name, std::iter::empty())),
        }
    }

    /// Puts a republisher whose legs are open into the plans.
    pub(super) fn offer(&mut self, id: Uuid) {
        let Some(Republisher { name, table, view, stage: Stage::Starting, .. }) =
            self.republishers.get(&id)
        else {
            return;
        };
        let (name, view) = (name.clone(), view.condition.clone());
        self.replan(table.id, |planner| planner.add_republisher(id, &name, view));
        self.set_stage(id, Stage::Serving(self.revision));
    }

    /// Takes a republisher out of the plans until it is offered again.
    pub(super) fn withdraw(&mut self, id: Uuid) {
        if let Some(Republisher { table, stage: Stage::Serving(_), .. }) =
            self.republishers.get(&id)
        {
            self.replan(table.id, |planner| planner.remove_republisher(id));
            self.set_stage(id, Stage::Starting);
        }
    }

    pub(super) fn finish_removals(&mut self) {
        let done = self.republishers.iter().filter(|(_, republisher)| match republisher.stage {
            Stage::Stopping { revision, deadline } => {
                deadline <= self.ticks || self.has_settled(revision)
            }
            _ => false,
        });
        for id in Vec::from_iter(done.map(|(&id, _)| id)) {
            self.unplace(id);
        }
    }

    /// Moves the republishers whose node has no lease. Each gets a new id, since its log starts anew
    /// and the old one may still be running behind a partition.
    pub(super) fn place_orphans(&mut self, mut new_id: impl FnMut() -> Uuid) {
        let orphans = self.republishers.iter().filter(|(_, republisher)| {
            !republisher.pinned
                && republisher.stage == Stage::Starting
                && !self.is_alive(&republisher.node)
        });
        for id in Vec::from_iter(orphans.map(|(&id, _)| id)) {
            if let Some(node) = self.least_busy_node()
                && let Some(orphan) = self.unplace(id)
            {
                tracing::info!(republisher = orphan.name, from = orphan.node, to = node, "moving");
                self.place(new_id(), Republisher { node, ..orphan });
            }
        }
    }

    pub(super) fn assignment(&self, node: &str) -> peer::Assignment {
        let hosted = self.republishers.iter().filter(|(_, republisher)| republisher.node == node);
        let duties = hosted.map(|(&id, Republisher { name, table, view, .. })| peer::Duty {
            id: id.into(),
            name: name.clone(),
            table: table.id.into(),
            view: view.expr.sql(table).to_string(),
        });
        peer::Assignment { duties: duties.collect() }
    }

    fn place(&mut self, id: Uuid, republisher: Republisher) {
        self.subscribe(
            id,
            republisher.table.id,
            &republisher.node,
            Role::Republisher,
            republisher.view.condition.clone(),
        );
        self.post(&republisher.node, |outbox| outbox.assignment = true);
        self.republishers.insert(id, republisher);
    }

    fn unplace(&mut self, id: Uuid) -> Option<Republisher> {
        let republisher = self.republishers.remove(&id)?;
        self.unsubscribe(id, republisher.table.id);
        self.post(&republisher.node, |outbox| outbox.assignment = true);
        Some(republisher)
    }

    fn set_stage(&mut self, id: Uuid, stage: Stage) {
        self.republishers.entry(id).and_modify(|republisher| republisher.stage = stage);
    }

    fn republisher_named(&self, name: &str) -> Option<(Uuid, &Republisher)> {
        self.republishers
            .iter()
            .map(|(&id, known)| (id, known))
            .find(|(_, known)| known.name == name)
    }

    /// The attached node with the fewest republishers; of several, the first by name.
    fn least_busy_node(&self) -> Option<String> {
        let attached =
            self.nodes.iter().filter(|(_, node)| node.session.is_some()).map(|(name, _)| name);
        attached
            .min_by_key(|&name| {
                self.republishers.values().filter(|known| known.node == *name).count()
            })
            .cloned()
    }
}
