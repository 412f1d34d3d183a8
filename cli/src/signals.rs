//! Requests to stop.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

/// SIGINT and SIGTERM, which no longer kill the process once this exists.
pub(crate) struct Signals {
    #[cfg(unix)]
    handlers: Vec<Signal>,
}

#[cfg(unix)]
impl Signals {
    pub(crate) fn install() -> io::Result<Self> {
        Ok(Self {
            handlers: vec![signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?],
        })
    }

    /// Adds SIGHUP, unless it may be ignored: a handler would undo `nohup`.
    pub(crate) fn and_hangup(mut self) -> io::Result<Self> {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
        let ignored = ignored.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
        if ignored.is_some_and(|mask| mask & 1 == 0) {
            self.handlers.push(signal(SignalKind::hangup())?);
        }
        Ok(self)
    }

    pub(crate) async fn next(&mut self) {
        std::future::poll_fn(|cx| {
            let caught = self.handlers.iter_mut().any(|it| it.poll_recv(cx).is_ready());
            if caught { std::task::Poll::Ready(()) } else { std::task::Poll::Pending }
        })
        .await;
    }
}

#[cfg(not(unix))]
impl Signals {
    pub(crate) fn install() -> io::Result<Self> {
        Ok(Self {})
    }

    pub(crate) fn and_hangup(self) -> io::Result<Self> {
        Ok(self)
    }

    pub(crate) async fn next(&mut self) {
        if tokio::signal::ctrl_c().await.is_err() {
            std::future::pending().await
        }
    }
}
