//! `scrape`: the samples of a Prometheus exporter.

mod target;

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::Result;
use clap::Args;
use streamgrid_formats::Syntax;
use tokio::task::spawn_blocking;

use crate::{
    Done,
    collect::{Collect, Destination, Readings, host_name, period},
    output::{note, printable},
    server::Server,
};
use target::{Target, Url};

#[derive(Debug, Args)]
#[command(after_help = "The label `instance` is the URL's host and port, unless it is given.")]
pub(crate) struct Scrape {
    /// Such as http://localhost:9100/metrics; the scheme and that path may be left out
    url: Url,
    /// The table that the samples go to
    #[arg(long, default_value = "metrics")]
    table: String,
    /// How long one scrape may take
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = period)]
    timeout: Duration,
    /// For https: the authorities to trust, in PEM [default: the system's]
    #[arg(long, value_name = "FILE")]
    target_ca: Option<PathBuf>,
    #[command(flatten)]
    collect: Collect,
}

impl Scrape {
    pub(crate) async fn run(self, server: &Server) -> Result<Done> {
        let Self { url, table, timeout, target_ca, mut collect } = self;
        collect.label_by_default("instance", || url.instance(|| host_name("instance")))?;
        let (keys, measurements) = (&["name", "labels"], "value DOUBLE");
        let destination = Destination { table, keys, measurements, syntax: Syntax::Prom };

        let target = Arc::new(Target::new(url, timeout, target_ca)?);
        let mut failure = None;
        let read = async || {
            let (time, began, fetcher) = (SystemTime::now().into(), Instant::now(), target.clone());
            let fetched = spawn_blocking(move || fetcher.fetch()).await?;
            let cause = fetched.as_ref().err().map(|error| format!("{error:#}"));
            match &cause {
                _ if cause == failure => {}
                Some(cause) => note(printable(&format!("{} is down: {cause}", target.url))),
                None => note(format_args!("{} is up", target.url)),
            }
            failure = cause;

            // The two samples by which Prometheus, too, tells of a scrape.
            let (up, seconds) = (u8::from(fetched.is_ok()), began.elapsed().as_secs_f64());
            let mut text = fetched.unwrap_or_default();
            text.extend(format!("\nup {up}\nscrape_duration_seconds {seconds}\n").bytes());
            let done = if failure.is_some() { Done::InPart } else { Done::Fully };
            Ok(Readings { time, texts: vec![text], done })
        };
        collect.run(server, vec![destination], read).await
    }
}
