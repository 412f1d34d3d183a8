//! The life of a republisher.
//!
//! It enters others' plans only once its own legs are open, and is stopped only once it is out of
//! them. So adding or removing one never sends a subscriber to a source that cannot serve it.

use std::{mem, time::Duration};

use streamgrid_model::{
    Condition, DataType, Table, Value, decide, sql,
    wire::{Malformed, decode_id},
};
use streamgrid_proto::{
    peer,
    store::{CatalogRepublisher, catalog_record::Record, catalog_republisher::Stage as Stored},
    v1,
};
use uuid::Uuid;

use super::{Catalog, Draft, records::Key, tables::result};
use crate::{error::Error, planner::Role};

/// How long a removal waits for nodes that are slow to take their new plans.
const REMOVAL_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    /// In no plan: it is opening its legs, or its node is away.
    Starting,
    /// In the plans since this revision.
    Serving(u64),
    /// Out of the plans. It stops at the `deadline`, or when the nodes have acted on the `revision` at
    /// which it left them. That is not known after a restart.
    Stopping { revision: Option<u64>, deadline: u64 },
}

#[derive(Debug)]
pub(super) struct Republisher {
    pub(super) name: String,
    pub(super) table: Uuid,
    pub(super) view: sql::View,
    /// The view.
    pub(super) sql: String,
    pub(super) node: String,
    /// An admin chose the node, so the republisher waits for it rather than move.
    pub(super) pinned: bool,
    pub(super) stage: Stage,
    /// Its legs are open, as far as is known. The stage follows once that can be stored.
    pub(super) open: bool,
}

impl Republisher {
    /// Decides that it is to be on `node`, at this `stage`.
    pub(super) fn put(&self, id: Uuid, node: &str, stage: Stored, draft: &mut Draft) {
        let record = CatalogRepublisher {
            id: id.into(),
            name: self.name.clone(),
            table: self.table.into(),
            view: self.sql.clone(),
            node: node.to_owned(),
            pinned: self.pinned,
            stage: stage.into(),
        };
        draft.put(Key::Republisher(id), Record::Republisher(record));
    }
}

impl Catalog {
    pub(crate) fn add_republisher(
        &self,
        request: &v1::AddRepublisherRequest,
        new_id: Uuid,
        draft: &mut Draft,
    ) -> Result<(), Error> {
        let republisher = self.new_republisher(request)?;
        republisher.put(new_id, &republisher.node, Stored::Starting, draft);
        Ok(())
    }

    /// Decides on `CREATE REPUBLISHER`.
    pub(super) fn create_republisher(
        &self,
        sql::Republisher { name, sql, node, .. }: sql::Republisher,
        if_not_exists: bool,
        new_id: Uuid,
        draft: &mut Draft,
    ) -> Result<String, Error> {
        // One that is being removed is not what the caller wants to find.
        let stays =
            self.republisher_named(&name).is_some_and(|(id, _)| !self.stopping.contains(&id));
        if if_not_exists && stays {
            return Ok(format!("republisher {name} already exists"));
        }
        let request = v1::AddRepublisherRequest { name, sql, node: node.unwrap_or_default() };
        let new = self.new_republisher(&request)?;
        new.put(new_id, &new.node, Stored::Starting, draft);
        Ok(format!("created republisher {} on node {}", new.name, new.node))
    }

    pub(super) fn show_republishers(&self) -> v1::ExecuteResponse {
        let mut all = Vec::from_iter(self.republishers.values());
        all.sort_by_key(|republisher| &republisher.name);
        let rows = all.into_iter().map(|it| {
            let state = match it.stage {
                Stage::Stopping { .. } => "stopping",
                _ if !self.is_alive(&it.node) => "unreachable",
                Stage::Starting => "starting",
                Stage::Serving(_) => "serving",
            };
            let table = self.schema.get(it.table).map_or("", |table| &table.name);
            let [name, state, node, table, view] =
                [&it.name, state, &it.node, table, &it.sql].map(Value::from);
            [name, state, node, it.pinned.into(), table, view]
        });
        let text = |name| (name, DataType::Text);
        let pinned = ("pinned", DataType::Boolean);
        result(
            [text("name"), text("state"), text("node"), pinned, text("table"), text("view")],
            rows,
        )
    }

    /// The republisher that a request would add, unless it is refused.
    pub(super) fn new_republisher(
        &self,
        request: &v1::AddRepublisherRequest,
    ) -> Result<Republisher, Error> {
        let name = request.name.clone();
        Error::check_name(&name)?;
        let (table, view) = sql::republisher(&request.sql, &self.schema)?;
        if self.republisher_named(&name).is_some() {
            return Err(Error::RepublisherExists(name));
        }
        if let Some(producer) = self.producer_named(table.id, &name) {
            return Err(producer.name_is_taken());
        }
        let count = self.republishers.len() + 1;
        Error::check_limit(count, self.limits.republishers, "republishers in a grid")?;
        let sql = view.expr.sql(&table).to_string();
        let bytes = sql.len() + self.republishers.values().map(|it| it.sql.len()).sum::<usize>();
        let what = "bytes in all republishers' views";
        Error::check_limit(bytes, self.limits.republisher_bytes, what)?;
        self.check_comparable(&view.condition, &table)?;
        let node = self.choose_node(Some(&*request.node).filter(|node| !node.is_empty()))?;
        Ok(Republisher {
            name,
            table: table.id,
            view,
            sql,
            node: node.to_owned(),
            pinned: !request.node.is_empty(),
            stage: Stage::Starting,
            open: false,
        })
    }

    /// Views that are easy one by one can be hard together, and then every plan would pay for it.
    fn check_comparable(&self, view: &Condition, table: &Table) -> Result<(), Error> {
        let own = view.keys(table);
        let others = self.republishers.values().filter(|other| other.table == table.id);
        let mut all = Vec::from_iter(others.map(|other| other.view.condition.keys(table)));
        // A view of every channel would settle the question, but not for those who cannot read it.
        all.retain(|keys| keys.overlaps(&own) && !keys.columns().is_empty());
        all.push(own);
        decide(&[], &Vec::from_iter(&all)).map(drop).ok_or(Error::TooHard)
    }

    /// Decides to take a republisher out of the plans, and returns its id.
    pub(crate) fn remove_republisher(&self, name: &str, draft: &mut Draft) -> Result<Uuid, Error> {
        let (id, republisher) = self.find_republisher(name)?;
        republisher.put(id, &republisher.node, Stored::Stopping, draft);
        Ok(id)
    }

    pub(super) fn find_republisher(&self, name: &str) -> Result<(Uuid, &Republisher), Error> {
        let names = self.republishers.values().map(|republisher| republisher.name.as_str());
        self.republisher_named(name).ok_or_else(|| Error::unknown("republisher", name, names))
    }

    pub(crate) fn has_republisher(&self, id: Uuid) -> bool {
        self.republishers.contains_key(&id)
    }

    pub(crate) fn republisher_name(&self, id: Uuid) -> Option<&str> {
        Some(&self.republishers.get(&id)?.name)
    }

    pub(crate) fn stopping_republishers(&self) -> Vec<Uuid> {
        self.stopping.iter().copied().collect()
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

    pub(super) fn set_open(&mut self, id: Uuid, open: bool) {
        if let Some(republisher) = self.republishers.get_mut(&id) {
            self.hurried |= mem::replace(&mut republisher.open, open) != open;
        }
    }

    pub(super) fn assignment(&self, node: &str) -> peer::Assignment {
        let hosted = self.republishers.iter().filter(|(_, republisher)| republisher.node == node);
        let duties = hosted.map(|(&id, Republisher { name, table, sql, .. })| peer::Duty {
            id: id.into(),
            name: name.clone(),
            table: (*table).into(),
            view: sql.clone(),
        });
        let partitions = self.partitions_on(node).cloned().collect();
        peer::Assignment { duties: duties.collect(), streams: self.streams_on(node), partitions }
    }

    /// Under one id, nothing but the stage ever changes.
    pub(super) fn put_republisher(&mut self, record: CatalogRepublisher) -> Result<(), Error> {
        let id = decode_id(&record.id)?;
        let stage = record.stage.try_into().map_err(|_| Malformed("a stage is unknown"))?;
        let is_new = !self.republishers.contains_key(&id);
        if is_new {
            let CatalogRepublisher { name, table, view: sql, node, pinned, .. } = record;
            let table = self.table(&table)?;
            let (table, view) = (table.id, sql::view(&sql, table)?);
            if self.started {
                self.subscribe(id, table, &node, Role::Republisher, view.condition.clone());
            }
            self.post(&node, |outbox| outbox.assignment = true);
            self.republisher_names.insert(name.clone(), id);
            let (stage, open) = (Stage::Starting, stage == Stored::Serving);
            let republisher = Republisher { name, table, view, sql, node, pinned, stage, open };
            self.republishers.insert(id, republisher);
        }

        let Republisher { name, table, view, .. } = &self.republishers[&id];
        let (name, view) = (name.clone(), view.condition.clone());
        self.replan(*table, |planner| match stage {
            Stored::Serving => planner.add_republisher(id, &name, view),
            Stored::Starting | Stored::Stopping => planner.remove_republisher(id),
        });
        let stage = match stage {
            Stored::Starting => Stage::Starting,
            Stored::Serving => Stage::Serving(self.revision),
            Stored::Stopping => {
                self.stopping.insert(id);
                self.hurried = true;
                let revision = (!is_new).then_some(self.revision);
                Stage::Stopping { revision, deadline: self.after(REMOVAL_GRACE) }
            }
        };
        self.republishers.entry(id).and_modify(|republisher| republisher.stage = stage);
        Ok(())
    }

    /// Plans those that were loaded. That is done once all sources are there, and not again for each.
    pub(super) fn plan_republishers(&mut self) {
        for (&id, Republisher { table, view, .. }) in &self.republishers {
            if let Some(planner) = self.planners.get_mut(table) {
                planner.add_subscriber(id, Role::Republisher, view.condition.clone());
            }
        }
    }

    pub(super) fn delete_republisher(&mut self, id: Uuid) {
        if let Some(Republisher { name, table, node, .. }) = self.republishers.remove(&id) {
            self.republisher_names.remove(&name);
            self.stopping.remove(&id);
            self.replan(table, |planner| planner.remove_republisher(id));
            self.unsubscribe(id, table);
            self.post(&node, |outbox| outbox.assignment = true);
        }
    }

    pub(super) fn republisher_named(&self, name: &str) -> Option<(Uuid, &Republisher)> {
        let id = *self.republisher_names.get(name)?;
        Some((id, self.republishers.get(&id)?))
    }
}
