//! Debian's `nats-server`, and a client for the part of its protocol that the scenarios need.
//!
//! The client buffers its writes and parses in place, with no allocation or task switch per message,
//! so that the server is what is measured.

use std::{
    io::{BufRead, BufReader, BufWriter, Read, Write},
    net::{TcpListener, TcpStream},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};

use crate::{
    probe::Probe,
    process::{Server, scratch},
};

/// Lets a subscriber fall far behind before it is cut off. By default, that loses messages.
pub(crate) const ROOMY: &str = "max_pending: 2GB\nwrite_deadline: \"60s\"";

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

/// Starts a server on a free loopback port, with default settings but for `config`.
pub(crate) fn start(config: &str) -> Result<Server> {
    let (mut command, directory) = (command(), scratch()?);
    std::fs::write(
        directory.path().join("conf"),
        format!("host: 127.0.0.1\nport: -1\n{config}\n"),
    )?;
    command.args(["--config", "conf"]).stderr(Stdio::piped());
    let marker = "Listening for client connections on ";
    Server::start(&mut command, directory.into(), |child| child.stderr.take(), marker)
}

/// A hub, and a leaf node that connects to it.
pub(crate) fn start_hub_and_leaf() -> Result<(Server, Server)> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let hub = start(&format!("{ROOMY}\nleafnodes {{ listen: \"{address}\" }}"))?;
    let leaf =
        start(&format!("{ROOMY}\nleafnodes {{ remotes: [{{ url: \"nats://{address}\" }}] }}"))?;
    Ok((hub, leaf))
}

pub(crate) struct Connection {
    reader: BufReader<TcpStream>,
    writer: BufWriter<TcpStream>,
    line: Vec<u8>,
    payload: Vec<u8>,
}

impl Connection {
    pub(crate) fn open(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let reader = BufReader::with_capacity(BUFFER, stream.try_clone()?);
        let mut connection = Self {
            reader,
            writer: BufWriter::with_capacity(BUFFER, stream),
            line: Vec::new(),
            payload: Vec::new(),
        };
        connection.writer.write_all(b"CONNECT {\"verbose\":false,\"pedantic\":false}\r\n")?;
        connection.sync()?;
        Ok(connection)
    }

    pub(crate) fn subscribe(&mut self, subject: &str) -> Result<()> {
        self.subscribe_as(subject, 1)
    }

    /// Adds one of many subscriptions.
    pub(crate) fn subscribe_as(&mut self, subject: &str, id: usize) -> Result<()> {
        write!(self.writer, "SUB {subject} {id}\r\n")?;
        self.sync()
    }

    /// Queues the probe with this number, on one of twelve subjects: NATS is faster with few. `rest`
    /// is empty, or more of the subject, or a space and a subject for the reply.
    pub(crate) fn publish(&mut self, n: u64, rest: &str) -> Result<()> {
        let probe = Probe::nth(n);
        self.publish_packed([probe], &[probe.from, ".", probe.tool, rest])
    }

    /// Queues probes as one message, on the subject that these parts make after `ntp.`.
    pub(crate) fn publish_packed<'a>(
        &mut self,
        probes: impl IntoIterator<Item = Probe<'a>>,
        subject: &[&str],
    ) -> Result<()> {
        self.payload.clear();
        probes.into_iter().try_for_each(|probe| probe.encode(&mut self.payload))?;
        for part in ["PUB ntp."].iter().chain(subject) {
            self.writer.write_all(part.as_bytes())?;
        }
        write!(self.writer, " {}\r\n", self.payload.len())?;
        self.writer.write_all(&self.payload)?;
        Ok(self.writer.write_all(b"\r\n")?)
    }

    /// Queues any message.
    pub(crate) fn send(&mut self, subject: &str, reply: &str, text: &str) -> Result<()> {
        Ok(write!(self.writer, "PUB {subject} {reply} {}\r\n{text}\r\n", text.len())?)
    }

    /// Calls JetStream's API. The connection must have subscribed to `reply`.
    pub(crate) fn request(
        &mut self,
        subject: &str,
        reply: &str,
        body: &serde_json::Value,
    ) -> Result<()> {
        self.send(subject, reply, &body.to_string())?;
        self.flush()?;
        let mut answer = Vec::new();
        self.receive(&mut answer)?;
        let answer: serde_json::Value = serde_json::from_slice(&answer)?;
        ensure!(answer.get("error").is_none(), "{subject}: {answer}");
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        Ok(self.writer.flush()?)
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
        self.read_payload(length, payload)
    }

    /// The same for a message without a reply. Returns the id of its subscription.
    pub(crate) fn receive_for(&mut self, payload: &mut Vec<u8>) -> Result<usize> {
        let (length, id) = loop {
            if let Some(fields) = self.next_line()?.strip_prefix(b"MSG ") {
                let mut fields = fields.rsplit(|&byte| byte == b' ');
                let mut number =
                    || anyhow::Ok(str::from_utf8(fields.next().unwrap_or_default())?.parse()?);
                break (number()?, number()?);
            }
        };
        self.read_payload(length, payload).map(|()| id)
    }

    fn read_payload(&mut self, length: usize, payload: &mut Vec<u8>) -> Result<()> {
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
