//! The program in `bench/zenoh`, which has a workspace of its own so that no other build has to know Zenoh.

use std::{
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::process::{Server, build, scratch};

pub(crate) struct Zenoh(PathBuf);

impl Zenoh {
    pub(crate) fn build() -> Result<Self> {
        let beside = std::env::current_exe()?.with_file_name("zenoh");
        let target = beside.to_str().context("the target directory's name is no text")?;
        eprintln!("building the Zenoh peer, which at first takes minutes");
        build(&["--locked", "--manifest-path", "zenoh/Cargo.toml", "--target-dir", target])?;
        let profile = if cfg!(debug_assertions) { "debug" } else { "release" };
        Ok(Self(beside.join(profile).join("zenoh-peer")))
    }

    pub(crate) fn version(&self) -> Result<String> {
        Ok(format!("Zenoh {}", self.ask(&["version"])?.trim()))
    }

    /// Rows a second.
    pub(crate) fn relay(&self, rows: u64) -> Result<f64> {
        Ok(serde_json::from_str(&self.measure("relay", rows)?)?)
    }

    /// The median and the 99th percentile, in microseconds.
    pub(crate) fn latency(&self, rows: u64) -> Result<[f64; 2]> {
        Ok(serde_json::from_str(&self.measure("latency", rows)?)?)
    }

    fn measure(&self, scenario: &str, rows: u64) -> Result<String> {
        let mut command = Command::new(&self.0);
        command.args(["route", scenario]).stdout(Stdio::piped());
        let router =
            Server::start(&mut command, scratch()?.into(), |it| it.stdout.take(), "listening on ")?;
        self.ask(&["measure", scenario, &router.address, &rows.to_string()])
    }

    fn ask(&self, args: &[&str]) -> Result<String> {
        let output = Command::new(&self.0).args(args).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "the Zenoh peer has failed");
        Ok(String::from_utf8(output.stdout)?)
    }
}
