//! `catalog`: copies of the registry's records.

use anyhow::Result;
use clap::Subcommand;

#[derive(Debug, Subcommand)]
pub(crate) enum Catalog {}

impl Catalog {
    pub(crate) async fn run(self) -> Result<()> {
        match self {}
    }
}
