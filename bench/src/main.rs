//! Streamgrid against its peers, on the same rows in the same run.

mod adaptive;
mod churn;
mod durable;
mod failover;
mod fan_in;
mod fan_out;
mod flux;
mod footprint;
mod hierarchy;
mod history;
mod latency;
mod meter;
mod nats;
mod nexmark;
mod pace;
mod packed;
mod planning;
mod probe;
mod process;
mod pushdown;
mod relay;
mod report;
mod sharing;
mod signals;
mod standing;
mod subscribers;
mod transfer;
mod zenoh;

use std::path::{self, PathBuf};

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum};

use failover::Fault;
use report::{Report, Unit};
use zenoh::Zenoh;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs Streamgrid and a peer alternately, checks what each delivered, and prints the ratio. Above 1,
/// Streamgrid is better.
#[derive(Parser)]
struct Options {
    scenario: Scenario,
    /// Rows in each run [default: depends on the scenario]
    #[arg(long, value_parser = clap::value_parser!(u64).range(10..))]
    rows: Option<u64>,
    /// Runs of each system, whose medians are compared. `hierarchy`, `footprint` and `churn` run once.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The `streamgrid` binary to measure [default: one built from this source]
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Another peer than the usual one: Zenoh for `relay` and `latency`, or Flink for `nexmark`.
    #[arg(long)]
    peer: Option<Peer>,
    /// End with a line of JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Peer {
    Zenoh,
    Flink,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// One publisher, one row per call, to one subscriber. Ours passes through a republisher on a
    /// second node; the peer is one core NATS server.
    Relay,
    /// 256 rows per call through one node. The peer is core NATS, with 256 rows in a message.
    Packed,
    /// 1,000 producers on their own connections, through two levels. The peer is NATS with a leaf node.
    FanIn,
    /// One publisher to 16 subscribers of everything. The peer is one core NATS server.
    FanOut,
    /// The time that a row takes through one node, at 10,000 a second. The peer is one core NATS server.
    Latency,
    /// A producer's join or leave among 10,000, against planning from scratch. `--rows` counts producers.
    Planning,
    /// Legs, connections and bytes with and without suggested republishers. `--rows` is the most producers.
    Hierarchy,
    /// The memory of an idle node and of idle producers, which then all reconnect. `--rows` counts them.
    Footprint,
    /// Memory while producers, consumers and republishers come and go, at 2,000 rows a second.
    Churn,
    /// One row per call to disk, and on to a subscriber. The peer is JetStream's file store.
    Durable,
    /// The longest pause when a relay is killed. The peer is a NATS hub between two leaf nodes.
    Failover,
    /// The longest pause when a relay is frozen, against the target of 5 s.
    FailoverSilent,
    /// A stream in four partitions against the same on one node: the input that a node handles, and the
    /// pause when one is killed.
    Flux,
    /// A node's peak memory over writing and querying a history, against that for a tenth of it.
    History,
    /// NEXMark's queries in the engine, on one core. The peer is DuckDB on one thread.
    Nexmark,
    /// A costly filter and joins of three streams, with eddies. The peer is the best fixed order.
    Adaptive,
    /// The engine under each scheduler, a light query beside heavy ones, and shedding. The ratio is that
    /// of depth-first to the best of the others.
    Schedulers,
    /// One publisher to 1,000 subscriptions that each want a thousandth of the values. The peer is one
    /// core NATS server, whose clients filter.
    Subscribers,
    /// A hundred overlapping window queries on one node. The peer is the same without shared state.
    Sharing,
    /// The bytes that per-site averages over 1,000 producers bring to their node, against those of the rows.
    Pushdown,
    /// Overlapping windows of a signal, against a row for each sample and against copied windows; and
    /// samples through two nodes, against raw TCP. `--rows` counts samples.
    Sigseg,
    /// Four signals under a control stream, against a time join and a filter. `--rows` counts samples.
    Sync,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Options { scenario, rows, runs, binary, peer, json } = Options::parse();
    match (peer, scenario) {
        (None, _)
        | (Some(Peer::Zenoh), Scenario::Relay | Scenario::Latency)
        | (Some(Peer::Flink), Scenario::Nexmark) => process::allow_open_files()?,
        _ => bail!("this scenario does not have that peer"),
    }
    let rows = |usual| rows.unwrap_or(usual);
    let in_process = matches!(
        scenario,
        Scenario::Nexmark
            | Scenario::Adaptive
            | Scenario::Schedulers
            | Scenario::Sync
            | Scenario::Planning
    );
    let binary = &match binary {
        Some(_) if in_process => {
            bail!("this scenario runs in this process, not in a binary")
        }
        None if in_process => PathBuf::new(),
        // Servers run in directories of their own.
        Some(path) => path::absolute(path)?,
        None => process::build_streamgrid()?,
    };
    let against_nats = |name| anyhow::Ok(Report::new(name, Unit::RowsPerSecond, nats::version()?));
    let report = match scenario {
        Scenario::Relay if peer.is_some() => {
            let (rows, zenoh) = (rows(3_000_000), Zenoh::build()?);
            let run = async || Ok((relay::ours(binary, rows).await?, zenoh.relay(rows)?));
            Report::new("relay", Unit::RowsPerSecond, zenoh.version()?).of(runs, run).await?
        }
        Scenario::Relay => {
            let rows = rows(3_000_000);
            let run = async || Ok((relay::ours(binary, rows).await?, relay::peer(rows).await?));
            against_nats("relay")?.of(runs, run).await?
        }
        Scenario::Packed => {
            let rows = rows(10_000_000);
            let run = async || Ok((packed::ours(binary, rows).await?, packed::peer(rows).await?));
            against_nats("packed")?.of(runs, run).await?
        }
        Scenario::FanOut => {
            let rows = rows(500_000);
            let run = async || Ok((fan_out::ours(binary, rows).await?, fan_out::peer(rows).await?));
            against_nats("fan-out")?.of(runs, run).await?
        }
        Scenario::Durable => {
            let rows = rows(1_000_000);
            let run = async || Ok((durable::ours(binary, rows).await?, durable::peer(rows).await?));
            against_nats("durable")?.of(runs, run).await?
        }
        Scenario::Failover => {
            let (rows, report) =
                (rows(100_000), Report::new("failover", Unit::Milliseconds, nats::version()?));
            let ours = async || failover::ours(binary, rows, Fault::Crash).await;
            report.of(runs, async || Ok((ours().await?, failover::peer(rows).await?))).await?
        }
        Scenario::FailoverSilent => {
            let report = Report::new("failover-silent", Unit::Milliseconds, "the target".into());
            let ours = async || failover::ours(binary, rows(200_000), Fault::Silence).await;
            report.of(runs, async || Ok((ours().await?, 5000.0))).await?
        }
        Scenario::History => {
            let report = Report::new("history", Unit::Mebibytes, "a tenth of the rows".into());
            let peak = async |share| history::peak(binary, rows(50_000_000) / share).await;
            report.of(runs, async || Ok((peak(1).await?, peak(10).await?))).await?
        }
        Scenario::Pushdown => {
            let report = Report::new("pushdown", Unit::Kibibytes, "with rows".into());
            let bytes = async |is_on| pushdown::kibibytes(binary, rows(1_200_000), is_on).await;
            report.of(runs, async || Ok((bytes(true).await?, bytes(false).await?))).await?
        }
        // These have several figures each.
        Scenario::FanIn => return fan_in::run(binary, rows(200_000), runs, json).await,
        Scenario::Latency => {
            let zenoh = peer.map(|_| Zenoh::build()).transpose()?;
            return latency::run(binary, zenoh, rows(30_000), runs, json).await;
        }
        Scenario::Planning => return planning::run(rows(10_000), runs, json),
        Scenario::Hierarchy => return hierarchy::run(binary, rows(1000), json).await,
        Scenario::Footprint => return footprint::run(binary, rows(10_000), json).await,
        Scenario::Churn => return churn::run(binary, rows(2_400_000), json).await,
        Scenario::Nexmark if peer.is_some() => {
            return nexmark::flink::run(rows(1_000_000), runs, json);
        }
        Scenario::Flux => return flux::run(binary, rows(60_000), runs, json).await,
        Scenario::Subscribers => {
            return subscribers::run(binary, rows(2_000_000), runs, json).await;
        }
        Scenario::Sharing => return sharing::run(binary, rows(720_000), runs, json).await,
        Scenario::Sigseg => return signals::sigseg(binary, rows(20_000_000), runs, json).await,
        Scenario::Sync => return signals::sync(rows(20_000_000), runs, json),
        Scenario::Schedulers => return nexmark::schedulers::run(rows(150_000), runs, json).await,
        Scenario::Nexmark => return nexmark::run(rows(1_000_000), runs, json),
        Scenario::Adaptive => return adaptive::run(rows(300_000), runs, json),
    };
    report.print(json);
    Ok(())
}
