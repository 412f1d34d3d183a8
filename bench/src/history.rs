//! Whether a node's memory grows with its history.

use std::path::Path;

use anyhow::{Result, ensure};
use streamgrid_client::Client;

use crate::{
    probe::{Probe, TABLE},
    process::Server,
    transfer,
};

/// The node's peak resident memory in MiB, once it has stored these rows and a query has read them back.
pub(crate) async fn peak(binary: &Path, rows: u64) -> Result<f64> {
    let node = Server::streamgrid(binary, &["up"])?;
    node.run(binary, &["sql", &format!("{TABLE} WITH (retention = 'forever')")])?;
    let client = Client::connect(&node.address).await?;
    let mut publisher = client.publisher("ntp").open().await?;
    transfer::publish(&mut publisher, 0..rows).await?;
    publisher.close().await?;

    let (mut answer, mut n) = (client.query("SELECT * FROM ntp").await?, 0);
    while let Some(batch) = answer.next().await? {
        for row in batch.iter() {
            Probe::nth(n).check_row(row)?;
            n += 1;
        }
    }
    ensure!(n == rows && answer.is_complete(), "the query gave {n} of {rows} rows");
    node.peak_mebibytes()
}
