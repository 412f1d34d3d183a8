//! Where republishers run, and when they enter and leave the plans.

use std::collections::BTreeMap;

use streamgrid_proto::store::catalog_republisher::Stage as Stored;
use uuid::Uuid;

use super::{Catalog, Draft, records::Key, republishers::Stage};

/// How many republishers each attached node has.
pub(super) struct Loads<'a>(BTreeMap<&'a str, usize>);

impl<'a> Loads<'a> {
    /// Gives one more to the node that has the fewest; of several, the first by name.
    pub(super) fn pick(&mut self) -> Option<&'a str> {
        let (node, load) = self.0.iter_mut().min_by_key(|(_, load)| **load)?;
        *load += 1;
        Some(node)
    }
}

impl Catalog {
    pub(super) fn loads(&self) -> Loads<'_> {
        let attached = self.nodes.iter().filter(|(_, node)| node.session.is_some());
        let mut loads = BTreeMap::from_iter(attached.map(|(name, _)| (name.as_str(), 0)));
        for republisher in self.republishers.values() {
            loads.entry(&republisher.node).and_modify(|load| *load += 1);
        }
        Loads(loads)
    }

    pub(super) fn tend_republishers(&self, mut new_id: impl FnMut() -> Uuid, draft: &mut Draft) {
        let mut loads = None;
        for (&id, republisher) in &self.republishers {
            let (from, open) = (&republisher.node, republisher.open);
            if let Stage::Stopping { revision, deadline } = republisher.stage {
                if deadline <= self.ticks || revision.is_some_and(|it| self.has_settled(it)) {
                    draft.delete(Key::Republisher(id));
                }
            } else if !republisher.pinned
                && !self.is_alive(from)
                && let Some(to) = loads.get_or_insert_with(|| self.loads()).pick()
            {
                // It gets a new id, since its log starts anew and the old one may still be running
                // behind a partition.
                tracing::info!(republisher = republisher.name, from, to, "moving");
                draft.delete(Key::Republisher(id));
                republisher.put(new_id(), to, Stored::Starting, draft);
            } else if open != matches!(republisher.stage, Stage::Serving(_)) {
                let stage = if open { Stored::Serving } else { Stored::Starting };
                republisher.put(id, from, stage, draft);
            }
        }
    }
}
