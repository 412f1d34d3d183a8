//! `catalog`: copies of the registry's records.

use std::{
    fs,
    io::{self, IsTerminal, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args, Subcommand};
use streamgrid_node::CatalogPlace;
use streamgrid_registry::{Census, Export};
use tempfile::NamedTempFile;

use crate::{etcd::EtcdOptions, output::note, remote::Remote, server::Server};

#[derive(Debug, Subcommand)]
pub(crate) enum Catalog {
    /// Write the catalog to a file: that of the running grid, or of a stopped registry, or the one in etcd
    Export(Transfer),
    /// Fill an empty data directory or prefix in etcd from such a file
    #[command(mut_group("place", |group| group.required(true)))]
    Import(Transfer),
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("place").args(["data", "etcd"]))]
pub(crate) struct Transfer {
    /// The copy; - is standard input or output
    file: PathBuf,
    /// The registry's data directory
    #[arg(long, value_name = "DIR")]
    #[arg(conflicts_with_all = ["etcd_prefix", "etcd_ca", "etcd_cert", "etcd_key"])]
    data: Option<PathBuf>,
    #[command(flatten)]
    etcd: EtcdOptions,
}

impl Catalog {
    pub(crate) async fn run(self, server: &Server) -> Result<()> {
        match self {
            Self::Export(transfer) => transfer.export(server).await,
            Self::Import(transfer) => transfer.import().await,
        }
    }
}

impl Transfer {
    async fn export(self, server: &Server) -> Result<()> {
        let (bytes, name) = match self.place()? {
            Some((place, name)) => (place.export().await.map_err(Into::into), name),
            None => (Remote::connect(server).await?.export_catalog().await, server.to_string()),
        };
        let failed = || format!("cannot export from {name}");
        let bytes = bytes.with_context(failed)?;
        // A copy that cannot be imported must not take the place of one that can.
        let export = Export::decode(&bytes).with_context(failed)?;
        save(&self.file, &bytes)
            .with_context(|| format!("cannot write {}", self.file.display()))?;
        note(format_args!("exported {}", summary(export.census())));
        Ok(())
    }

    async fn import(self) -> Result<()> {
        let (place, name) = self.place()?.context("give --data or --etcd")?;
        let export =
            load(&self.file).with_context(|| format!("cannot import {}", self.file.display()))?;
        place.import(&export).await.with_context(|| format!("cannot import into {name}"))?;
        note(format_args!("imported {}", summary(export.census())));
        Ok(())
    }

    /// With what to call it.
    fn place(&self) -> Result<Option<(CatalogPlace, String)>> {
        if let Some(etcd) = self.etcd.config()? {
            let name = format!("{} in etcd", etcd.prefix());
            return Ok(Some((CatalogPlace::Etcd(etcd), name)));
        }
        Ok(self.data.as_ref().map(|it| (CatalogPlace::Data(it.clone()), it.display().to_string())))
    }
}

fn load(file: &Path) -> Result<Export> {
    let mut bytes = Vec::new();
    if file == "-" {
        io::stdin().read_to_end(&mut bytes)?;
    } else {
        bytes = fs::read(file)?;
    }
    Ok(Export::decode(&bytes)?)
}

/// Replaces the file once the copy is whole. Only its owner may read it, since it has the tokens' hashes.
fn save(file: &Path, bytes: &[u8]) -> Result<()> {
    if file == "-" {
        let mut stdout = io::stdout();
        if stdout.is_terminal() {
            bail!("an export is not text; name a file, or redirect the output");
        }
        return Ok(stdout.write_all(bytes).and_then(|()| stdout.flush())?);
    }
    check_replaceable(file)?;
    let directory = file.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."));
    let folder = fs::File::open(directory)?;
    let mut draft = NamedTempFile::new_in(directory)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(file).map_err(|failure| failure.error)?;
    Ok(folder.sync_all()?)
}

/// Only an earlier export is replaced, and never a catalog.redb that was named by mistake.
fn check_replaceable(file: &Path) -> Result<()> {
    let Ok(found) = fs::symlink_metadata(file) else { return Ok(()) };
    ensure!(found.is_file(), "it is not a regular file");
    let mut start = Vec::new();
    fs::File::open(file)?.take(64).read_to_end(&mut start)?;
    ensure!(Export::begins(&start), "it exists, and is not an earlier export");
    Ok(())
}

fn summary(&Census { tables, nodes, producers, republishers, .. }: &Census) -> String {
    let counts = [
        (tables, "table"),
        (nodes, "node"),
        (producers, "producer"),
        (republishers, "republisher"),
    ];
    counts.map(|(n, noun)| format!("{n} {noun}{}", if n == 1 { "" } else { "s" })).join(", ")
}
