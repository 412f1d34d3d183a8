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
mod relay;
mod report;
mod subscribers;
mod transfer;

use std::path::{self, PathBuf};

use anyhow::{Result, ensure};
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
}

#[tokio::main]
async fn main() -> Result<()> {
    let Options { scenario, rows, runs, binary, json } = Options::parse();
    let (name, unit, peer, usual_rows) = match scenario {
        Scenario::Relay => ("relay", Unit::RowsPerSecond, nats::version()?, 3_000_000),
        Scenario::Durable => ("durable", Unit::RowsPerSecond, nats::version()?, 1_000_000),
        Scenario::Failover => ("failover", Unit::Milliseconds, nats::version()?, 100_000),
        Scenario::FailoverSilent => {
            ("failover-silent", Unit::Milliseconds, "the target".into(), 200_000)
        }
        Scenario::Flux => {
            let binary =
                binary.map_or_else(process::build_streamgrid, |it| Ok(path::absolute(it)?))?;
            return flux::run(&binary, rows.unwrap_or(60_000), runs, json).await;
        }
        Scenario::History => ("history", Unit::Mebibytes, "a tenth of the rows".into(), 50_000_000),
        Scenario::Schedulers => {
            ensure!(
                binary.is_none(),
                "schedulers runs the engine in this process, not in a binary"
            );
            return nexmark::schedulers::run(rows.unwrap_or(150_000), runs, json).await;
        }
        Scenario::Nexmark => {
            ensure!(binary.is_none(), "nexmark runs the engine in this process, not in a binary");
            return nexmark::run(rows.unwrap_or(1_000_000), runs, json);
        }
        Scenario::Adaptive => {
            ensure!(binary.is_none(), "adaptive runs the engine in this process, not in a binary");
            return adaptive::run(rows.unwrap_or(300_000), runs, json);
        }
    };
    let binary = &match binary {
        // Servers run in directories of their own.
        Some(path) => path::absolute(path)?,
        None => process::build_streamgrid()?,
    };
    let (mut report, rows) = (Report::new(name, unit, peer), rows.unwrap_or(usual_rows));
    for _ in 0..runs {
        let (ours, peer) = match scenario {
            Scenario::Relay => (relay::ours(binary, rows).await?, relay::peer(rows).await?),
            Scenario::Durable => (durable::ours(binary, rows).await?, durable::peer(rows).await?),
            Scenario::Failover => {
                (failover::ours(binary, rows, Fault::Crash).await?, failover::peer(rows).await?)
            }
            Scenario::FailoverSilent => {
                (failover::ours(binary, rows, Fault::Silence).await?, 5000.0)
            }
            Scenario::History => {
                (history::peak(binary, rows).await?, history::peak(binary, rows / 10).await?)
            }
            Scenario::Nexmark | Scenario::Adaptive | Scenario::Schedulers | Scenario::Flux => {
                unreachable!("it has a report of its own")
            }
        };
        report.add(ours, peer);
    }
    report.print(json);
    Ok(())
}
