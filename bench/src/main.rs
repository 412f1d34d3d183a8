//! Streamgrid against its peers, on the same rows in the same run.

mod adaptive;
mod durable;
mod failover;
mod flux;
mod history;
mod nats;
mod nexmark;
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

use std::path::{self, PathBuf};

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum};

use failover::Fault;
use report::{Report, Unit};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs Streamgrid and a peer alternately, checks what each delivered, and prints the ratio. Above 1,
/// Streamgrid is better.
#[derive(Parser)]
struct Options {
    scenario: Scenario,
    /// Rows in each run [default: depends on the scenario]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1000..))]
    rows: Option<u64>,
    /// Runs of each system. The medians are compared.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The `streamgrid` binary to measure [default: one built from this source]
    #[arg(long)]
    binary: Option<PathBuf>,
    /// End with a line of JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// One publisher, one row per call, to one subscriber. Ours passes through a republisher on a
    /// second node; the peer is one core NATS server.
    Relay,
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
    let Options { scenario, rows, runs, binary, json } = Options::parse();
    let rows = |usual| rows.unwrap_or(usual);
    let in_process = matches!(
        scenario,
        Scenario::Nexmark | Scenario::Adaptive | Scenario::Schedulers | Scenario::Sync
    );
    let binary = &match binary {
        Some(_) if in_process => {
            bail!("this scenario runs the engine in this process, not in a binary")
        }
        None if in_process => PathBuf::new(),
        // Servers run in directories of their own.
        Some(path) => path::absolute(path)?,
        None => process::build_streamgrid()?,
    };
    let report = match scenario {
        Scenario::Relay => {
            let (rows, report) =
                (rows(3_000_000), Report::new("relay", Unit::RowsPerSecond, nats::version()?));
            report
                .of(runs, async || Ok((relay::ours(binary, rows).await?, relay::peer(rows).await?)))
                .await?
        }
        Scenario::Durable => {
            let (rows, report) =
                (rows(1_000_000), Report::new("durable", Unit::RowsPerSecond, nats::version()?));
            report
                .of(runs, async || {
                    Ok((durable::ours(binary, rows).await?, durable::peer(rows).await?))
                })
                .await?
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
