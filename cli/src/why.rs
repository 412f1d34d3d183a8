//! `why`: the first reason that no rows arrive.
//!
//! [`gather`] asks the grid for the [`facts`], [`diagnose`] draws the findings from them without any
//! I/O, and [`report`] prints those.

mod conditions;
mod diagnose;
mod facts;
mod gather;
mod report;
mod search;

use anyhow::Result;
use clap::Args;

use crate::{
    output::{Document, print},
    remote::Remote,
    server::Server,
};

#[derive(Debug, Args)]
pub(crate) struct Why {
    /// The SELECT whose rows do not arrive
    sql: String,
    /// The subscription to look at, as `status` names it [default: those that run this query]
    #[arg(long, value_name = "NAME")]
    consumer: Option<String>,
    /// Go on after the first thing that is wrong
    #[arg(long)]
    all: bool,
    /// How to print the findings
    #[arg(long, default_value = "text")]
    format: Document,
}

impl Why {
    pub(crate) async fn run(self, server: &Server) -> Result<()> {
        let remote = Remote::connect(server).await?;
        let facts = gather::gather(&remote, self.sql, self.consumer).await?;
        let findings = diagnose::diagnose(&facts);
        match self.format {
            Document::Text => print(report::text(&findings, self.all)),
            Document::Json => print(format_args!("{}\n", report::json(&findings, self.all))),
        }
    }
}
