//! The republisher role: a subscriber whose merged stream goes into a log that others read.
//!
//! It keeps every row of its view with the row's own producer, position and time of arrival, so its
//! subscribers cannot tell by which way a row came. Gaps and stalls are logged and passed on.

use std::sync::Arc;

use parking_lot::Mutex;
use streamgrid_model::{Table, sql::View};
use streamgrid_stream::{
    Grid, Log, Merge, Release, Scan, SharedLog, Start, Subscriber, SubscriberHandle, now,
};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

/// A running republisher. Dropping it stops it, and ends the links of those who read it.
#[derive(Debug)]
pub struct Republisher {
    log: SharedLog,
    _task: AbortOnDropHandle<()>,
}

impl Republisher {
    /// Starts at `now`, once the handle is given a plan. Its subscribers read older rows elsewhere.
    pub fn start(
        id: Uuid,
        name: String,
        table: Arc<Table>,
        view: View,
        grid: Arc<dyn Grid>,
    ) -> (Self, SubscriberHandle) {
        let log = Arc::new(Mutex::new(Log::new(table.clone(), Some(view.condition))));
        let scan = Arc::new(Scan::new(id, table, view.expr, None));
        let (subscriber, handle) = Subscriber::new(Merge::new(scan, Start::now(now())), grid);
        let task = AbortOnDropHandle::new(tokio::spawn(run(name, subscriber, log.clone())));
        (Self { log, _task: task }, handle)
    }

    /// The rows that it retains.
    pub fn log(&self) -> &SharedLog {
        &self.log
    }
}

impl Drop for Republisher {
    fn drop(&mut self) {
        self.log.lock().close();
    }
}

async fn run(name: String, subscriber: Subscriber, log: SharedLog) {
    let (output, mut releases) = mpsc::channel::<Release>(1);
    let keep = async {
        while let Some(release) = releases.recv().await {
            for (_, notice) in &release.notices {
                tracing::warn!(republisher = name, "{notice}");
            }
            log.lock().append(&release.spans, &release.rows, now());
        }
    };
    if let (Err(error), ()) = tokio::join!(subscriber.run(output), keep) {
        tracing::error!(republisher = name, %error, "stopped");
    }
    // A log that no longer grows must not pass for one whose producers are quiet.
    log.lock().close();
}
