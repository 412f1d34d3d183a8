//! One run of the `streamgrid` binary.

use std::{
    fs,
    io::Write,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
};

pub(crate) use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::{eventually, find_line};

/// How many lines of a process's stderr a failing test shows.
const SHOWN: usize = 40;

/// A running command. It writes to files, so it never waits for the test to read.
pub(crate) struct Process {
    child: Child,
    command: String,
    /// Holds `stdout` and `stderr`.
    directory: TempDir,
}

/// What a command wrote before it ended.
pub(crate) struct Output {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Process {
    pub(crate) fn start(args: &[&str]) -> Self {
        Self::start_in(None, args)
    }

    pub(super) fn start_in(home: Option<&Path>, args: &[&str]) -> Self {
        Self::start_with(home, args, &[])
    }

    pub(crate) fn start_with(home: Option<&Path>, args: &[&str], env: &[(&str, &str)]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let create = |name| fs::File::create(directory.path().join(name)).unwrap();
        let child = Command::new(env!("CARGO_BIN_EXE_streamgrid"))
            .args(args)
            .envs(env.iter().copied())
            .current_dir(home.unwrap_or(directory.path()))
            .stdin(Stdio::piped())
            .stdout(create("stdout"))
            .stderr(create("stderr"))
            .spawn()
            .unwrap();
        Self { child, command: format!("streamgrid {}", args.join(" ")), directory }
    }

    /// Writes to its stdin.
    #[track_caller]
    pub(crate) fn write(&self, text: &str) {
        let written = self.child.stdin.as_ref().unwrap().write_all(text.as_bytes());
        assert!(written.is_ok(), "`{}` has stopped reading", self.command);
    }

    pub(crate) fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn limit_open_files(&self, most: u64) {
        use rustix::process::{Resource, Rlimit, prlimit};
        let limit = Rlimit { current: Some(most), maximum: Some(most) };
        prlimit(Some(Pid::from_child(&self.child)), Resource::Nofile, limit).unwrap();
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// The whole lines that it has written to stdout so far.
    pub(crate) fn stdout(&self) -> String {
        self.read("stdout")
    }

    /// The whole lines that it has written to stderr so far.
    pub(crate) fn stderr(&self) -> String {
        self.read("stderr")
    }

    /// Its results so far, from JSON Lines.
    pub(crate) fn rows<T: DeserializeOwned>(&self) -> Vec<T> {
        json_lines(&self.stdout())
    }

    /// Waits for a line on stdout that has all the `parts`.
    #[track_caller]
    pub(crate) fn await_stdout(&mut self, parts: &[&str]) -> String {
        self.await_line("stdout", parts)
    }

    /// Waits for a line on stderr that has all the `parts`.
    #[track_caller]
    pub(crate) fn await_stderr(&mut self, parts: &[&str]) -> String {
        self.await_line("stderr", parts)
    }

    /// Ends its input, and waits for it to exit with this `status`.
    #[track_caller]
    pub(crate) fn exits(mut self, status: i32) -> Output {
        self.close_stdin();
        let found = self.wait();
        assert_eq!(found.code(), Some(status), "`{}` ended with {found}", self.command);
        Output { stdout: self.stdout(), stderr: self.stderr() }
    }

    #[track_caller]
    pub(crate) fn wait(&mut self) -> ExitStatus {
        eventually(|| {
            self.child.try_wait().unwrap().ok_or_else(|| format!("`{}` still runs", self.command))
        })
    }

    #[track_caller]
    fn await_line(&mut self, file: &str, parts: &[&str]) -> String {
        let line = eventually(|| {
            let ended = self.child.try_wait().unwrap().is_some();
            match find_line(&self.read(file), parts) {
                None if !ended => Err(format!("`{}` has not said {parts:?}", self.command)),
                line => Ok(line.map(str::to_owned)),
            }
        });
        let Some(line) = line else { panic!("`{}` ended without {parts:?}", self.command) };
        line
    }

    fn read(&self, file: &str) -> String {
        let mut bytes = fs::read(self.directory.path().join(file)).unwrap();
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        String::from_utf8(bytes).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        let stderr = self.stderr();
        if !thread::panicking() {
            // A panic in a task ends only that task, and could otherwise pass unseen.
            assert!(!stderr.contains("panicked"), "`{}` panicked:\n{stderr}", self.command);
        } else if !stderr.is_empty() {
            let lines = Vec::from_iter(stderr.lines());
            let tail = lines[lines.len().saturating_sub(SHOWN)..].join("\n");
            eprintln!("--- {}\n{tail}", self.command);
        }
    }
}

impl Output {
    /// The results, from JSON Lines.
    pub(crate) fn rows<T: DeserializeOwned>(&self) -> Vec<T> {
        json_lines(&self.stdout)
    }

    /// The result, from one JSON document.
    pub(crate) fn json<T: DeserializeOwned>(&self) -> T {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

fn json_lines<T: DeserializeOwned>(text: &str) -> Vec<T> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
