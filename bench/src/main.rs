//! Streamgrid against its peers, on the same rows in the same run.

mod nats;
mod probe;
mod process;
mod relay;
mod report;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use report::Report;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs Streamgrid and a peer alternately, checks what each delivered, and prints the ratio.
#[derive(Parser)]
struct Options {
    scenario: Scenario,
    /// Rows in each run.
    #[arg(long, default_value_t = 3_000_000, value_parser = clap::value_parser!(u64).range(1..))]
    rows: u64,
    /// Runs of each system. The medians are compared.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// End with a line of JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// One publisher, one row per call, to one subscriber. Ours passes through a republisher on a
    /// second node; the peer is one core NATS server.
    Relay,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Options { scenario: Scenario::Relay, rows, runs, json } = Options::parse();
    let binary = process::build_streamgrid()?;
    let mut report = Report::new("relay", "rows/s", nats::version()?);
    for _ in 0..runs {
        report.add(relay::ours(&binary, rows).await?, relay::peer(rows).await?);
    }
    report.print(json);
    Ok(())
}
