//! Debian's `nats-server`, and a client for the part of its protocol that the scenarios need.
//!
//! The client buffers its writes and parses in place, with no allocation or task switch per message,
//! so that the server is what is measured.

use std::{
    io::{BufRead, BufReader, BufWriter, Read, Write},
    net::TcpStream,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};

use crate::process::Server;

const BUFFER: usize = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(30);

/// Debian installs it in `/usr/sbin`, which is on root's `PATH` only.
fn command() -> Command {
    let mut command = Command::new("nats-server");
    command.env("PATH", std::env::var("PATH").unwrap_or_default() + ":/usr/sbin");
    command
}

pub(crate) fn version() -> Result<String> {
    let output =
        command().arg("--version").output().context("cannot run nats-server; is it installed?")?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().replace(':', ""))
}

/// Starts a server with its default settings, on a free loopback port.
pub(crate) fn start() -> Result<Server> {
    let mut command = command();
    command.args(["--addr", "127.0.0.1", "--port", "-1"]).stderr(Stdio::piped());
    Server::start(&mut command, |child| child.stderr.take(), "Listening for client connections on ")
}

pub(crate) struct Connection {
    reader: BufReader<TcpStream>,
    writer: BufWriter<TcpStream>,
    line: Vec<u8>,
}

impl Connection {
    pub(crate) fn open(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let reader = BufReader::with_capacity(BUFFER, stream.try_clone()?);
        let mut connection =
            Self { reader, writer: BufWriter::with_capacity(BUFFER, stream), line: Vec::new() };
        connection.writer.write_all(b"CONNECT {\"verbose\":false,\"pedantic\":false}\r\n")?;
        connection.sync()?;
        Ok(connection)
    }

    pub(crate) fn subscribe(&mut self, subject: &str) -> Result<()> {
        write!(self.writer, "SUB {subject} 1\r\n")?;
        self.sync()
    }

    /// Queues one message, on the subject that has these tokens.
    pub(crate) fn publish(&mut self, tokens: &[&str], payload: &[u8]) -> Result<()> {
        self.writer.write_all(b"PUB")?;
        for (index, token) in tokens.iter().enumerate() {
            self.writer.write_all(if index == 0 { b" " } else { b"." })?;
            self.writer.write_all(token.as_bytes())?;
        }
        write!(self.writer, " {}\r\n", payload.len())?;
        self.writer.write_all(payload)?;
        Ok(self.writer.write_all(b"\r\n")?)
    }

    /// Waits until the server has handled all that was sent.
    pub(crate) fn sync(&mut self) -> Result<()> {
        self.writer.write_all(b"PING\r\n")?;
        self.writer.flush()?;
        while self.next_line()? != b"PONG" {}
        Ok(())
    }

    /// Reads the next message into `payload`.
    pub(crate) fn receive(&mut self, payload: &mut Vec<u8>) -> Result<()> {
        let length = loop {
            if let Some(fields) = self.next_line()?.strip_prefix(b"MSG ") {
                let length = fields.rsplit(|&byte| byte == b' ').next().unwrap_or_default();
                break str::from_utf8(length)?.parse::<usize>()?;
            }
        };
        payload.resize(length + 2, 0);
        self.reader.read_exact(payload)?;
        payload.truncate(length);
        Ok(())
    }

    fn next_line(&mut self) -> Result<&[u8]> {
        self.line.clear();
        ensure!(
            self.reader.read_until(b'\n', &mut self.line)? > 0,
            "nats-server closed the connection"
        );
        match self.line.trim_ascii_end() {
            b"PING" => self.writer.write_all(b"PONG\r\n").and_then(|()| self.writer.flush())?,
            line if line.starts_with(b"-ERR") => bail!("nats-server: {}", line.escape_ascii()),
            _ => {}
        }
        Ok(self.line.trim_ascii_end())
    }
}
