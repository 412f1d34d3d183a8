//! A peer in a Python process, which answers each line of JSON with some seconds and a text.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub(super) struct Python {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Python {
    pub(super) fn start(script: &str) -> Result<Self> {
        let mut python = Command::new("python3");
        python.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = python.spawn().context("cannot run python3")?;
        let replies = BufReader::new(child.stdout.take().context("python3 has no stdout")?);
        Ok(Self { child, replies })
    }

    pub(super) fn ask(&mut self, request: impl Into<Value>) -> Result<(f64, String)> {
        let (request, mut reply) = (request.into(), String::new());
        writeln!(self.child.stdin.as_ref().context("python3 has no stdin")?, "{request}")?;
        ensure!(self.replies.read_line(&mut reply)? > 0, "the peer has failed on {request}");
        Ok(serde_json::from_str(&reply)?)
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
