//! As many producers as consumers, each spread over three nodes, with a steady flow between them.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use streamgrid_client::{Client, Event, Publisher, Subscription, Value};
use tokio::{
    task::JoinSet,
    time::{interval, sleep},
};

use crate::{meter::Metered, process::Server, transfer::is_of_delay};

const TABLE: &str =
    "CREATE TABLE cpu (site BIGINT, host BIGINT, level BIGINT, n BIGINT, PRIMARY KEY (site, host))";

pub(super) const HUB: &str = "hub";
const NODES: u64 = 3;

/// The rows of all producers together, each second.
pub(super) const RATE: u64 = 100;

/// Row `n` is of host `n % size` and has level `n % LEVELS`. A consumer wants one level of one site.
const LEVELS: u64 = 7;

/// The site and the level that a consumer wants. Each node has consumers of every site.
fn wants(consumer: u64) -> (u64, u64) {
    (consumer / NODES % NODES, consumer % LEVELS)
}

const PATIENCE: Duration = Duration::from_mins(2);

pub(super) struct Grid {
    pub(super) registry: Server,
    pub(super) sites: Vec<Metered>,
    pub(super) hub: Metered,
    _desks: Vec<Server>,
    size: u64,
    publishing: JoinSet<Result<()>>,
    receiving: JoinSet<Result<()>>,
    published: Arc<AtomicU64>,
    received: Arc<AtomicU64>,
}

impl Grid {
    pub(super) async fn start(binary: &Path, size: u64) -> Result<Self> {
        let registry = Server::streamgrid(binary, &["registry"])?;
        let node = ["node", "--memory", "--registry", &registry.address];
        let hub = Metered::start(binary, &[&node[..], &["--name", HUB]].concat()).await?;
        hub.server.run(binary, &["sql", TABLE])?;
        let (mut sites, mut desks, mut clients) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..NODES {
            let site = Metered::start(binary, &node).await?;
            // Each consumer stands for one on a machine of its own, as in the paper.
            let desk =
                Server::streamgrid(binary, &[&node[..], &["--disable", "shared-legs"]].concat())?;
            clients.push([
                Client::connect(&site.server.address).await?,
                Client::connect(&desk.address).await?,
            ]);
            sites.push(site);
            desks.push(desk);
        }
        let (mut publishers, mut publishing, mut receiving) =
            (Vec::new(), JoinSet::new(), JoinSet::new());
        let [published, received] = [(); 2].map(|()| Arc::new(AtomicU64::new(0)));
        for (host, [site, _]) in (0..size).zip(clients.iter().cycle()) {
            let view = format!("site = {} AND host = {host}", host % NODES);
            publishers.push(site.publisher("cpu").view(view).columns(["level", "n"]).open().await?);
        }
        for (consumer, [_, desk]) in (0..size).zip(clients.iter().cycle()) {
            let (site, level) = wants(consumer);
            let rows = desk
                .subscribe(&format!("SELECT * FROM cpu WHERE site = {site} AND level = {level}"))
                .await?;
            receiving.spawn(receive(rows, level, size, received.clone()));
        }
        publishing.spawn(publish(publishers, published.clone()));
        Ok(Self {
            registry,
            sites,
            hub,
            _desks: desks,
            size,
            publishing,
            receiving,
            published,
            received,
        })
    }

    /// Stops the flow, and fails unless every consumer has had each of its rows once.
    pub(super) async fn finish(mut self) -> Result<()> {
        self.publishing.try_join_next().transpose()?.transpose()?;
        self.publishing.shutdown().await;
        let rows = (0..self.published.load(Relaxed)).map(|n| (n % self.size % NODES, n % LEVELS));
        let due =
            rows.flat_map(|row| (0..self.size).filter(move |&it| wants(it) == row)).count() as u64;
        let began = Instant::now();
        while self.received.load(Relaxed) != due {
            self.receiving.try_join_next().transpose()?.transpose()?;
            ensure!(began.elapsed() < PATIENCE, "{:?} of {due} rows have come", self.received);
            sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }
}

async fn publish(mut publishers: Vec<Publisher>, published: Arc<AtomicU64>) -> Result<()> {
    let (mut ticks, size) = (interval(Duration::from_secs(1) / RATE as u32), publishers.len());
    for n in 0_u64.. {
        ticks.tick().await;
        let row = [n % LEVELS, n].map(|it| Value::from(it.cast_signed()));
        publishers[n as usize % size].publish(&row).await?;
        published.fetch_add(1, Relaxed);
    }
    Ok(())
}

async fn receive(
    mut rows: Subscription,
    level: u64,
    size: u64,
    received: Arc<AtomicU64>,
) -> Result<()> {
    let mut lasts = vec![-1; size as usize];
    while let Some(event) = rows.next().await? {
        let rows = match event {
            Event::Rows(rows) => rows,
            Event::Notice(notice) if is_of_delay(&notice) => continue,
            other => bail!("expected rows, received {other:?}"),
        };
        for row in rows.iter() {
            let Some(Value::BigInt(n)) = row.get(3) else { bail!("{row:?} has no number") };
            let last = std::mem::replace(&mut lasts[n as usize % size as usize], n);
            ensure!(n > last && n.cast_unsigned() % LEVELS == level, "{row:?} is out of turn");
        }
        received.fetch_add(rows.len() as u64, Relaxed);
    }
    bail!("a subscription has ended")
}
