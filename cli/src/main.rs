//! The `streamgrid` command: the servers, their clients, and a demonstration of both.

mod agent;
mod apply;
mod args;
mod catalog;
mod collect;
mod completions;
mod demo;
mod etcd;
mod explain;
mod logs;
mod output;
mod publish;
mod publishers;
mod query;
mod reconnect;
mod remote;
mod sample;
mod scrape;
mod serve;
mod server;
mod settings;
mod signals;
mod sql;
mod status;
mod subscribe;
mod token;
mod topology;
mod why;

use std::process::ExitCode;

use anyhow::Result;
use streamgrid_proto::Secret;

use args::{Args, Command};
use output::{ClosedPipe, note};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The threads that stand in for workers that wait for a disk. A burst of even the shortest waits starts
/// as many as it may, and each then keeps about a megabyte of the allocator's.
const SPARE_THREADS: usize = 32;

/// How a command that did not fail went.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Done {
    Fully,
    /// Rows were rejected, the answer is incomplete, or a bound is out of reach.
    InPart,
}

fn main() -> ExitCode {
    match start(Args::from_command_line()) {
        Ok(Done::Fully) => ExitCode::SUCCESS,
        Ok(Done::InPart) => ExitCode::from(3),
        Err(error) if error.is::<ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) => {
            note(Secret::scrub(&format!("error: {error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn start(args: Args) -> Result<Done> {
    let server = match &args.command {
        Command::Serve(role) => Some(role.logs()),
        _ => None,
    };
    logs::install(server);

    // A client needs one worker, to keep its connection alive while this thread reads or writes.
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if server.is_none() && !matches!(args.command, Command::Demo(_)) {
        runtime.worker_threads(1);
    }
    let runtime = runtime.max_blocking_threads(SPARE_THREADS).enable_all().build()?;
    let result = runtime.block_on(run(args));
    // A read of stdin cannot be cancelled, so it must not be waited for.
    runtime.shutdown_background();
    result
}

async fn run(Args { server, command, settings }: Args) -> Result<Done> {
    match command {
        Command::Publish(command) => return command.run(&server).await,
        Command::Agent(command) => return command.run(&server).await,
        Command::Scrape(command) => return command.run(&server).await,
        Command::Subscribe(command) => return command.run(&server).await,
        Command::Query(command) => return command.run(&server).await,
        Command::Token(command) => return command.run(&server).await,
        Command::Republisher(command) => return command.run(&server).await,
        Command::Serve(role) => role.run(&server, &settings).await?,
        Command::Check(role) => role.check(&server, &settings)?,
        Command::Demo(command) => command.run().await?,
        Command::Sql(command) => command.run(&server).await?,
        Command::Apply(command) => command.run(&server).await?,
        Command::Explain(command) => command.run(&server).await?,
        Command::Why(command) => command.run(&server).await?,
        Command::Status(command) => command.run(&server).await?,
        Command::Topology(command) => command.run(&server).await?,
        Command::Producer(command) => command.run(&server).await?,
        Command::Catalog(command) => command.run(&server).await?,
        Command::Completions(command) => command.run()?,
    }
    Ok(Done::Fully)
}
