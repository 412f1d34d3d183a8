//! The users of a stream with partitions, and of its plain twin.

use std::{cell::RefCell, rc::Rc, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use streamgrid_client::{
    Client, Error, ErrorKind, Event, NoticeKind, Rows, Start, Timestamp, Value,
};
use tokio::task::spawn_local;

use super::{SOURCE, STORM, Seen, Shown};
use crate::{
    history::History,
    network::address,
    process::{EPOCH, Machine, REGISTRY, name, now, sleep},
};

pub(super) const AGENTS: usize = 2;

/// No row is late and no producer is given up on, so the answer does not depend on timing.
const TABLE: &str = "CREATE TABLE t (k BIGINT PRIMARY KEY, n BIGINT, ts TIMESTAMP) \
                     WITH (lateness = '0', idle_timeout = '1 hour')";

/// Each has its event time in `at`, and leaves out the row that ends the input.
const QUERIES: [&str; 6] = [
    "SELECT k, window_end AS at, count(*) AS c, sum(n) AS total \
     FROM TUMBLE(t, ts, INTERVAL '2 seconds') WHERE n > 0 GROUP BY k, window_end",
    "SELECT k % 7 AS g, window_end AS at, sum(n) AS total \
     FROM HOP(t, ts, INTERVAL '1 second', INTERVAL '8 seconds') WHERE n > 0 GROUP BY k % 7, window_end",
    "SELECT k, window_end AS at, sum(n) AS total \
     FROM SESSION(t PARTITION BY k, ts, INTERVAL '1 second') WHERE n > 0 GROUP BY k, window_start, window_end",
    "SELECT a.k, a.ts AS at, a.n, b.n AS earlier FROM t a JOIN t b \
     ON a.k = b.k AND b.ts BETWEEN a.ts - INTERVAL '1 second' AND a.ts WHERE b.n > 0 AND a.n > b.n",
    "SELECT k, ts AS at, n FROM t WHERE n > 0",
    "SELECT k, ts AS at, lag(n) OVER (PARTITION BY k ORDER BY ts) AS before FROM t WHERE n > 0",
];

pub(super) struct Apps {
    pub(super) random: StdRng,
    pub(super) history: Rc<RefCell<History>>,
    pub(super) seen: Rc<RefCell<Seen>>,
}

impl Apps {
    /// The storm waits until it has made the streams, which it does once there are so many `nodes`.
    pub(super) async fn run(mut self, nodes: usize) {
        for node in SOURCE..SOURCE + nodes {
            while self.connect(node).await.is_err() {
                sleep(100).await;
            }
        }
        sleep(1000).await;
        let ran = self.oversee().await;
        self.check("the admin", ran);
    }

    async fn oversee(&mut self) -> Result<(), Error> {
        let (query, count) =
            (QUERIES.choose(&mut self.random).unwrap(), self.random.random_range(2..=6));
        let start = if self.random.random() { "now" } else { "earliest" };
        let mut statements = vec![
            TABLE.into(),
            format!("CREATE STREAM single WITH (node = '{}') AS {query}", name(SOURCE)),
            format!(
                "CREATE STREAM split WITH (partitions = {count}, start = '{start}') AS {query}"
            ),
        ];
        if self.random.random_bool(0.3) {
            statements.push("CREATE REPUBLISHER relay AS SELECT * FROM split".into());
        }
        let client = self.connect(REGISTRY).await?;
        for statement in statements {
            self.history.borrow_mut().note(format_args!("{statement}"));
            client.execute(&statement).await?;
        }
        for agent in 0..AGENTS {
            self.spawn(format!("p{agent}"), Self::publish);
        }
        for stream in ["single", "split"] {
            let sql = format!("SELECT * FROM {stream}");
            self.spawn(stream.into(), async move |apps, who| apps.read(who, &sql).await);
            // Were the watermark to pass a partition on its way, these would lack its rows.
            let sql = format!(
                "SELECT window_start, count(*) FROM TUMBLE({stream}, at, INTERVAL '1 second') \
                 GROUP BY window_start"
            );
            self.spawn(format!("windows over {stream}"), async move |apps, who| {
                apps.read(who, &sql).await
            });
        }
        self.spawn("a query".into(), Self::ask);
        loop {
            let asked = now();
            if let Ok(outcome) = client.execute("SHOW PARTITIONS").await {
                self.seen.borrow_mut().partitions = (asked, shown(&outcome.rows.unwrap()));
            }
            sleep(500).await;
        }
    }

    fn spawn(
        &mut self,
        who: String,
        task: impl AsyncFnOnce(&mut Self, &str) -> Result<(), Error> + 'static,
    ) {
        let random = StdRng::from_rng(&mut self.random);
        let mut apps = Self { random, history: self.history.clone(), seen: self.seen.clone() };
        spawn_local(async move {
            let ran = task(&mut apps, &who).await;
            apps.check(&who, ran);
        });
    }

    fn check(&self, who: &str, ran: Result<(), Error>) {
        ran.unwrap_or_else(|error| self.history.borrow_mut().fail(format!("{who}: {error}")));
    }

    async fn connect(&mut self, machine: Machine) -> Result<Client, Error> {
        Ok(Client::connect(address(machine)).await?.seed(self.random.random()))
    }

    async fn publish(&mut self, who: &str) -> Result<(), Error> {
        let client = self.connect(SOURCE).await?.retry_for(Duration::MAX);
        let mut publisher = client.publisher("t").name(who).open().await?;
        // Both are known before either has a row.
        sleep(500).await;
        // An hour ago, so that no clock holds the watermark back.
        let time = |ms: u64| {
            Value::from(Timestamp::from_nanos(EPOCH + (ms.cast_signed() - 3_600_000) * 1_000_000))
        };
        while now() < STORM {
            let (k, n) =
                (self.random.random_range(0..16_i64), self.random.random_range(1..1000_i64));
            publisher.publish(&[k.into(), n.into(), time(now())]).await?;
            sleep(self.random.random_range(0..500)).await;
        }
        publisher.publish(&[0.into(), 0.into(), time(10 * STORM)]).await?;
        publisher.flush().await?;
        self.seen.borrow_mut().finished += 1;
        std::future::pending().await
    }

    async fn read(&mut self, who: &str, sql: &str) -> Result<(), Error> {
        let client = self.connect(SOURCE).await?.retry_for(Duration::MAX);
        let mut subscription = client.subscription(sql).start(Start::Earliest).open().await?;
        while let Some(event) = subscription.next().await? {
            match event {
                Event::Rows(rows) => self.take(who, lines(&rows)),
                Event::Notice(it)
                    if !matches!(it.kind, NoticeKind::Stalled | NoticeKind::Resumed) =>
                {
                    self.history.borrow_mut().fail(format!("{who} is told: {it}"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Any answer that is complete has all that the live reader had when it was asked for. The last is kept.
    async fn ask(&mut self, who: &str) -> Result<(), Error> {
        loop {
            sleep(self.random.random_range(0..4000)).await;
            let is_last = self.seen.borrow().is_over;
            let had = self.seen.borrow().rows.get("split").cloned().unwrap_or_default();
            let rows = match self.query().await {
                Ok(Some(rows)) => rows,
                Err(error) if error.kind() != ErrorKind::Unavailable => return Err(error),
                _ => continue,
            };
            self.history.borrow_mut().count("flux: query answered in full", 1);
            if let Some(lacking) = had.iter().find(|row| !rows.contains(row)) {
                self.history.borrow_mut().fail(format!("{who} lacks {lacking}"));
            }
            if is_last {
                self.take(who, rows);
                return self.read("split from earliest", "SELECT * FROM split").await;
            }
        }
    }

    /// `None` if some partition was out of reach.
    async fn query(&mut self) -> Result<Option<Vec<String>>, Error> {
        let mut answer = self.connect(SOURCE).await?.query("SELECT * FROM split").await?;
        let mut rows = Vec::new();
        while let Some(more) = answer.next().await? {
            rows.extend(lines(&more));
        }
        if let Some(notice) = answer.notices().iter().find(|it| it.kind != NoticeKind::Missing) {
            self.history.borrow_mut().fail(format!("a query is told: {notice}"));
        }
        Ok(answer.is_complete().then_some(rows))
    }

    fn take(&self, who: &str, rows: Vec<String>) {
        self.history.borrow_mut().note(format_args!("{who} gets {rows:?}"));
        self.seen.borrow_mut().rows.entry(who.into()).or_default().extend(rows);
    }
}

fn lines(rows: &Rows) -> Vec<String> {
    rows.iter().map(|row| Vec::from_iter(row.values().map(|it| it.to_string())).join(" ")).collect()
}

fn shown(rows: &Rows) -> Vec<Shown> {
    let shown = |row: streamgrid_client::Row<'_>| {
        let text = |column| row.named(column).unwrap().to_string();
        Shown {
            node: text("node"),
            state: text("state"),
            has_standby: row.named("standby") != Some(Value::Null)
                && text("state") != "unreachable",
            moves: text("moves").parse().unwrap(),
        }
    };
    rows.iter().map(shown).collect()
}
