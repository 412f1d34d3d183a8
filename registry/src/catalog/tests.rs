//! The catalog, with a map for a disk and stand-ins for nodes.

mod examples;
mod partitions;
mod previews;
mod restarts;
mod streams;

use std::collections::BTreeMap;

use streamgrid_model::Timestamp;
use streamgrid_proto::{peer, v1};
use uuid::Uuid;

use super::{Arrival, Catalog, Draft, Registration, SessionId, TICK};
use crate::error::Error;

type Disk = BTreeMap<Vec<u8>, Vec<u8>>;

/// One start of a node: what it has been told, and what it would report.
#[derive(Clone, Debug, Default)]
struct Host {
    hello: peer::Hello,
    session: Option<SessionId>,
    subscribers: BTreeMap<Vec<u8>, peer::Subscriber>,
    /// By subscriber, and then by source.
    plans: BTreeMap<Vec<u8>, BTreeMap<Vec<u8>, peer::Leg>>,
}

#[derive(Default)]
struct Grid {
    catalog: Catalog,
    disk: Disk,
    writes: usize,
    is_full: bool,
    /// For ids, and as the clock in seconds.
    count: u64,
    hosts: BTreeMap<String, Host>,
}

impl Grid {
    /// With the table `t` and these nodes.
    fn with(nodes: &[&str]) -> Self {
        let mut grid = Self::default();
        grid.restart();
        grid.sql("CREATE TABLE t (site INT PRIMARY KEY, n INT)").unwrap();
        nodes.iter().for_each(|node| _ = grid.start(node).unwrap());
        grid
    }

    fn next(&mut self) -> u64 {
        self.count += 1;
        self.count
    }

    fn new_id(&mut self) -> Uuid {
        Uuid::from_u128(self.next().into())
    }

    fn commit<T>(
        &mut self,
        decide: impl FnOnce(&Catalog, Uuid, &mut Draft) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (id, mut draft) = (self.new_id(), self.catalog.draft());
        let decision = decide(&self.catalog, id, &mut draft)?;
        if draft.is_empty() {
            return Ok(decision);
        }
        if self.is_full {
            return Err(Error::Store(std::io::Error::other("full").into()));
        }
        for (key, value) in draft.writes() {
            match value {
                Some(value) => self.disk.insert(key, value),
                None => self.disk.remove(&key),
            };
        }
        self.writes += 1;
        self.catalog.apply(draft);
        Ok(decision)
    }

    /// Starts the registry again. No node is attached.
    fn restart(&mut self) {
        self.catalog = Catalog::default();
        self.disk.values().for_each(|value| self.catalog.load(value).unwrap());
        let now = Timestamp::from_nanos(self.next().cast_signed() * 1_000_000_000);
        self.catalog.start(now);
        self.hosts.values_mut().for_each(|host| host.session = None);
    }

    /// Starts a node anew, and returns its first update, which it has yet to confirm.
    fn start(&mut self, name: &str) -> Result<peer::Update, Error> {
        self.kill(name);
        let hello = peer::Hello {
            name: name.into(),
            address: format!("{name}:1"),
            instance: self.new_id().into(),
            incarnation: 1,
            ..Default::default()
        };
        self.hosts.insert(name.into(), Host { hello, ..Host::default() });
        self.attach(name)
    }

    fn attach(&mut self, name: &str) -> Result<peer::Update, Error> {
        let Host { hello, subscribers, .. } = self.hosts[name].clone();
        let subscribers = subscribers.into_values().collect();
        let report = peer::Report { hello: Some(hello), subscribers, ..Default::default() };
        let arrival = Arrival::new(report)?;
        self.commit(|catalog, _, draft| catalog.admit(&arrival, draft))?;
        self.host(name).session = Some(self.catalog.attach(arrival)?);
        self.keep_house();
        Ok(self.hear(name).unwrap())
    }

    /// Closes a node's connection. It can [`attach`](Self::attach) again.
    fn kill(&mut self, name: &str) {
        if let Some(session) = self.hosts.get_mut(name).and_then(|host| host.session.take()) {
            self.catalog.detach(&session);
        }
    }

    fn host(&mut self, name: &str) -> &mut Host {
        self.hosts.get_mut(name).unwrap()
    }

    /// Has a node act on its next update.
    fn hear(&mut self, name: &str) -> Option<peer::Update> {
        let host = self.hosts.get_mut(name)?;
        let update = self.catalog.take_update(host.session.as_ref()?)?;
        assert!(update.revision >= host.hello.applied);
        (host.hello.returning, host.hello.applied) = (true, update.revision);
        host.hello.incarnation = update.incarnation.unwrap_or(host.hello.incarnation);
        if let Some(peer::Assignment { duties, .. }) = &update.assignment {
            host.subscribers.retain(|_, subscriber| subscriber.consumer.is_some());
            for peer::Duty { id, .. } in duties {
                let open = peer::Subscriber { id: id.clone(), open: true, ..Default::default() };
                host.subscribers.insert(id.clone(), open);
            }
        }
        if let Some(peer::Directory { dropped, .. }) = &update.directory {
            let is_dropped = |consumer: &peer::Consumer| dropped.contains(&consumer.table);
            host.subscribers.retain(|_, it| !it.consumer.as_ref().is_some_and(is_dropped));
        }
        for peer::PlanUpdate { subscriber, whole, legs, dropped } in update.plans.clone() {
            let plan = host.plans.entry(subscriber).or_default();
            plan.retain(|source, _| !whole && !dropped.contains(source));
            plan.extend(legs.into_iter().map(|leg| match leg.source.clone().unwrap() {
                peer::leg::Source::Producer(producer) => (producer.id, leg),
                peer::leg::Source::Republisher(republisher) => (republisher.id, leg),
            }));
        }
        host.plans.retain(|subscriber, _| host.subscribers.contains_key(subscriber));
        Some(update)
    }

    fn report(&mut self, name: &str, poll: Option<peer::Poll>) {
        if let Host { hello, session: Some(session), subscribers, .. } = &self.hosts[name] {
            let (applied, subscribers) = (hello.applied, subscribers.values().cloned().collect());
            let report = peer::Report { applied, subscribers, poll, ..Default::default() };
            self.catalog.report(session, report).unwrap();
        }
    }

    fn keep_house(&mut self) {
        _ = self.commit(|catalog, id, draft| {
            let mut ids = (1..).map(|n: u64| Uuid::from_u64_pair(n, id.as_u64_pair().1));
            catalog.keep_house(|| ids.next().unwrap(), draft);
            Ok(())
        });
    }

    /// Lets time pass, in which the attached nodes keep up.
    fn wait(&mut self, time: std::time::Duration) {
        for _ in 0..time.div_duration_f64(TICK) as u64 {
            self.catalog.tick();
            self.keep_house();
            for name in Vec::from_iter(self.hosts.keys().cloned()) {
                self.hear(&name);
                self.report(&name, None);
            }
        }
    }

    fn settle(&mut self) {
        self.wait(TICK * 4);
    }

    fn sql(&mut self, sql: &str) -> Result<String, Error> {
        self.commit(|catalog, id, draft| Ok(catalog.execute(sql, id, draft)?.summary))
    }

    fn registration(&self, node: &str, name: &str, view: &str) -> Result<Registration, Error> {
        let table = self.catalog.schema.find("t")?;
        let request = peer::RegisterRequest {
            owner: String::new(),
            node: node.into(),
            instance: self.hosts[node].hello.instance.clone(),
            table: table.id.into(),
            name: name.into(),
            view: view.into(),
        };
        Registration::new(request, table)
    }

    fn retirement(&self, node: &str, producer: Vec<u8>) -> peer::RetireRequest {
        let instance =
            self.hosts.get(node).map(|host| host.hello.instance.clone()).unwrap_or_default();
        peer::RetireRequest {
            producer,
            end: Some(v1::Position { incarnation: 1, sequence: 5 }),
            instance,
        }
    }

    fn produce(&mut self, node: &str, name: &str, view: &str) -> Result<peer::Producer, Error> {
        let registration = self.registration(node, name, view)?;
        let hosted = self.commit(|catalog, id, draft| catalog.register(registration, id, draft))?;
        Ok(hosted.producer.unwrap())
    }

    fn republish(&mut self, node: &str, name: &str, view: &str) -> Result<(), Error> {
        let sql = format!("SELECT * FROM t WHERE {view}");
        let request = v1::AddRepublisherRequest { name: name.into(), sql, node: node.into() };
        self.commit(|catalog, id, draft| catalog.add_republisher(&request, id, draft))
    }

    fn consume(&mut self, node: &str, filter: &str) -> Result<Uuid, Error> {
        let (table, id) = (self.catalog.schema.find("t")?.id.into(), self.new_id());
        let consumer = Some(peer::Consumer {
            name: id.to_string(),
            table,
            filter: filter.into(),
            owner: String::new(),
        });
        let subscriber = peer::Subscriber { id: id.into(), consumer, ..Default::default() };
        self.host(node).subscribers.insert(id.into(), subscriber);
        self.report(node, None);
        Ok(id)
    }

    fn remove(&mut self, which: v1::remove_producers_request::Producers) -> Result<String, Error> {
        Ok(self.commit(|catalog, _, draft| catalog.remove_producers(&which, draft))?.join(" "))
    }
}
