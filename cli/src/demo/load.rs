//! The demo's agents and applications, which use the client library as any other would.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use streamgrid_client::{Event, NoticeKind, Publisher, Subscription, Timestamp};
use tokio::{
    sync::{oneshot, watch},
    task::JoinHandle,
    time::{interval, timeout},
};

use super::{
    audit::Audit,
    probes::{INTERVAL, Probe, Probes, SENSORS},
};
use crate::remote::Remote;

/// How many probes an agent publishes each time it wakes.
const BURST: u32 = 25;

/// How long a consumer waits for rows that are missing at the end.
const PATIENCE: Duration = Duration::from_secs(10);

/// How long it then waits for rows that should not come.
const AFTERMATH: Duration = Duration::from_millis(100);

pub(super) const QUERIES: [Query; 2] = [
    Query {
        name: "C",
        sql: r#"SELECT * FROM ntp WHERE "from" = 'hw' AND psize >= 1024"#,
        wants: |probe| probe.from == "hw" && probe.psize >= 1024,
    },
    Query { name: "all", sql: "SELECT * FROM ntp", wants: |_| true },
];

#[derive(Clone, Copy)]
pub(super) struct Query {
    name: &'static str,
    pub(super) sql: &'static str,
    /// The same condition, evaluated without the grid.
    wants: fn(&Probe) -> bool,
}

/// For each query, the rows published that it should receive.
type Published = [u64; QUERIES.len()];

pub(super) struct Tally {
    pub(super) name: &'static str,
    pub(super) published: u64,
    pub(super) audit: Audit,
}

pub(super) struct Load {
    stop: watch::Sender<bool>,
    agents: Vec<JoinHandle<Result<Published>>>,
    consumers: Vec<Consumer>,
}

struct Consumer {
    query: Query,
    name_in_grid: String,
    total: oneshot::Sender<u64>,
    task: JoinHandle<Result<Audit>>,
}

impl Load {
    /// Subscribes on the last node, then starts the agents.
    pub(super) async fn start(nodes: &[Remote]) -> Result<Self> {
        let start = Timestamp::from(SystemTime::now());
        let mut load = Self { stop: watch::Sender::new(false), agents: vec![], consumers: vec![] };
        for query in QUERIES {
            let subscription = nodes[nodes.len() - 1].client.subscribe(query.sql).await?;
            let name_in_grid = subscription.name().to_owned();
            let (total, known) = oneshot::channel();
            let task = tokio::spawn(consume(subscription, Audit::new(query.wants, start), known));
            load.consumers.push(Consumer { query, name_in_grid, total, task });
        }
        for sensor in SENSORS {
            let publisher = nodes[sensor.node].client.publisher("ntp");
            let publisher = publisher.name(sensor.name).view(sensor.view()).open().await?;
            let agent = produce(publisher, sensor.probes(start), load.stop.subscribe());
            load.agents.push(tokio::spawn(agent));
        }
        Ok(load)
    }

    /// The demo's name for a consumer that its node has named.
    pub(super) fn alias<'a>(&self, name: &'a str) -> &'a str {
        let consumer = self.consumers.iter().find(|consumer| consumer.name_in_grid == name);
        consumer.map_or(name, |consumer| consumer.query.name)
    }

    /// Stops the agents, and lets the consumers catch up.
    pub(super) async fn finish(self) -> Result<Vec<Tally>> {
        self.stop.send_replace(true);
        let mut totals = Published::default();
        for agent in self.agents {
            totals.iter_mut().zip(agent.await??).for_each(|(total, rows)| *total += rows);
        }
        let mut tallies = Vec::new();
        for (consumer, published) in self.consumers.into_iter().zip(totals) {
            // If the consumer has failed, its task says why.
            consumer.total.send(published).ok();
            let audit = consumer.task.await??;
            tallies.push(Tally { name: consumer.query.name, published, audit });
        }
        Ok(tallies)
    }
}

async fn produce(
    mut publisher: Publisher,
    mut probes: Probes,
    stop: watch::Receiver<bool>,
) -> Result<Published> {
    let mut published = Published::default();
    let mut ticks = interval(INTERVAL * BURST);
    while !*stop.borrow() {
        ticks.tick().await;
        for probe in probes.by_ref().take(BURST as usize) {
            publisher.publish(&probe.row()).await?;
            for (rows, query) in published.iter_mut().zip(QUERIES) {
                *rows += u64::from((query.wants)(&probe));
            }
        }
    }
    publisher.close().await?;
    Ok(published)
}

async fn consume(
    mut subscription: Subscription,
    mut audit: Audit,
    mut total: oneshot::Receiver<u64>,
) -> Result<Audit> {
    let total = loop {
        tokio::select! {
            total = &mut total => break total?,
            event = subscription.next() => record(&mut audit, event?),
        }
    };
    loop {
        let wait = if audit.received < total { PATIENCE } else { AFTERMATH };
        match timeout(wait, subscription.next()).await {
            Ok(event) if audit.received <= total => record(&mut audit, event?),
            _ => return Ok(audit),
        }
    }
}

fn record(audit: &mut Audit, event: Option<Event>) {
    match event {
        Some(Event::Rows(rows)) => {
            rows.iter().for_each(|row| audit.check(&Vec::from_iter(row.values())))
        }
        Some(Event::Notice(notice)) if notice.kind == NoticeKind::Gap => audit.gaps += 1,
        _ => {}
    }
}
