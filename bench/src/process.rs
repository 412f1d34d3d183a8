//! Servers as child processes, which end with the run.

use std::{
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
pub(crate) use rustix::process::Signal;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, kill_process, setrlimit};
use tempfile::TempDir;

/// Builds the `streamgrid` binary in this program's own profile, so that no stale one is measured.
pub(crate) fn build_streamgrid() -> Result<PathBuf> {
    build(&["--package", "streamgrid"])?;
    Ok(std::env::current_exe()?.with_file_name("streamgrid"))
}

/// Runs `cargo build` in the benchmarks' folder, in this program's own profile.
pub(crate) fn build(args: &[&str]) -> Result<()> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args(["build", "--quiet"]).args(args);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    // What cargo tells this program of its package would make build scripts run again.
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    ensure!(cargo.status().context("cannot run cargo")?.success(), "the build failed");
    Ok(())
}

/// Lets this process have as many connections as the system allows.
pub(crate) fn allow_open_files() -> Result<()> {
    let files = getrlimit(Resource::Nofile);
    Ok(setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?)
}

/// A working directory beside this program, since `/tmp` may not be a disk.
pub(crate) fn scratch() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(std::env::current_exe()?.with_file_name(""))?)
}

/// Two nodes without disks. The second has a republisher of a whole table, called `relay`.
pub(crate) struct Pair {
    pub(crate) first: Server,
    pub(crate) second: Server,
}

impl Pair {
    pub(crate) fn start(binary: &Path, create: &str, table: &str) -> Result<Self> {
        let first = Server::streamgrid(binary, &["up", "--memory", "--name", "first"])?;
        let second = Server::streamgrid(
            binary,
            &["node", "--memory", "--name", "second", "--registry", &first.address],
        )?;
        first.run(binary, &["sql", create])?;
        let all = format!("SELECT * FROM {table}");
        first.run(binary, &["republisher", "add", "relay", &all, "--on", "second"])?;
        Ok(Self { first, second })
    }
}

/// A running server.
pub(crate) struct Server {
    child: Child,
    pub(crate) address: String,
    directory: Arc<TempDir>,
}

impl Server {
    /// Starts one of Streamgrid's servers on a free port.
    pub(crate) fn streamgrid(binary: &Path, args: &[&str]) -> Result<Self> {
        Self::streamgrid_at(binary, args, "127.0.0.1:0", scratch()?.into())
    }

    /// Kills it, and starts it again with its address and its files.
    pub(crate) fn restart(self, binary: &Path, args: &[&str]) -> Result<Self> {
        let (address, directory) = (self.address.clone(), self.directory.clone());
        drop(self);
        Self::streamgrid_at(binary, args, &address, directory)
    }

    fn streamgrid_at(binary: &Path, args: &[&str], at: &str, home: Arc<TempDir>) -> Result<Self> {
        let mut command = Command::new(binary);
        command.args(args).args(["--listen", at]).env("RUST_LOG", "error,audit=off");
        Self::start(command.stdout(Stdio::piped()), home, |it| it.stdout.take(), "listening on ")
    }

    /// Starts a server that names its address after `marker`, in a line of its `output`.
    pub(crate) fn start<R: Read + Send + 'static>(
        command: &mut Command,
        directory: Arc<TempDir>,
        output: impl FnOnce(&mut Child) -> Option<R>,
        marker: &str,
    ) -> Result<Self> {
        let program = command.get_program().display().to_string();
        let child = command
            .current_dir(directory.path())
            .spawn()
            .with_context(|| format!("cannot start {program}"))?;
        let mut server = Self { child, address: String::new(), directory };
        let mut lines = BufReader::new(output(&mut server.child).context("no pipe")?)
            .lines()
            .map_while(Result::ok);
        let address = lines.find_map(|line| Some(line.split_once(marker)?.1.to_owned()));
        server.address = address.with_context(|| format!("{program} ended before it listened"))?;
        // A server must never block on its log.
        std::thread::spawn(|| lines.for_each(drop));
        Ok(server)
    }

    /// Runs a client command of `binary` against this server, and returns what it prints.
    pub(crate) fn run(&self, binary: &Path, args: &[&str]) -> Result<Vec<u8>> {
        let output = Command::new(binary).args(args).args(["--server", &self.address]).output()?;
        ensure!(
            // With 3, it has done what it could.
            matches!(output.status.code(), Some(0 | 3)),
            "{args:?} failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(output.stdout)
    }

    /// The grid, with its counters.
    pub(crate) fn topology(&self, binary: &Path) -> Result<serde_json::Value> {
        Ok(serde_json::from_slice(
            &self.run(binary, &["topology", "--counters", "--format", "json"])?,
        )?)
    }

    /// How many rows the grid's one consumer has had from this republisher.
    pub(crate) fn rows_from(&self, binary: &Path, republisher: &str) -> Result<u64> {
        let topology = self.topology(binary)?;
        let leg = &topology["consumers"][0]["sources"][0];
        Ok(leg["rows"].as_u64().filter(|_| leg["name"] == republisher).unwrap_or(0))
    }

    pub(crate) fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// The most resident memory that it has had.
    pub(crate) fn peak_mebibytes(&self) -> Result<f64> {
        self.memory("VmHWM:")
    }

    /// Its resident memory, with the pages of its program.
    pub(crate) fn mebibytes(&self) -> Result<f64> {
        self.memory("VmRSS:")
    }

    fn memory(&self, label: &str) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let size = status.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB"));
        Ok(size.context("the system does not tell of memory")?.trim().parse::<f64>()? / 1024.0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
