//! The consumer role: runs a query for an application, once or for as long as it is wanted.
//!
//! ```text
//!  sources                               computing                              the application
//!  Merge    (live)    ──┐             ┌─▶ Evaluator (a plain selection) ─┐
//!  history  (stored)  ──┼─▶ Release ──┤                                  ├──▶ messages, with a resume
//!  latest   (stored)  ──┘             └─▶ Graph (any other query) ───────┘    token for a subscription
//! ```

mod accuracy;
mod compiled;
mod continuous;
mod feed;
mod input;
mod message;
mod opening;
mod probe;
mod query;
mod results;
mod selection;
mod subscription;
mod token;
mod worker;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use streamgrid_model::{Expr, Table};
use streamgrid_stream::{Departure, Grid, LinkError, Producer};
use tonic::Status;

pub use compiled::Compiled;
pub use continuous::Trunks;
pub use feed::Tap;
pub use probe::{Analysis, Probe};
pub use query::query;
pub use subscription::Subscription;
pub use token::restate;

/// The registry's list of a table's producers.
#[derive(Debug, Default)]
pub struct Roll {
    /// Every producer born up to this revision, and none after, has been considered.
    pub revision: u64,
    /// Those whose views overlap the filter.
    pub present: Vec<Arc<Producer>>,
    /// Those that have left since the revision that was asked about, whatever their views.
    pub departed: Vec<Departure>,
    /// More have left since than the registry remembers.
    pub forgotten: bool,
}

/// The rest of the grid, as a consumer sees it.
pub trait Directory: Grid {
    /// Asks the registry for the producers that can match `filter`, and for departures `since` a revision.
    fn roll<'a>(
        &'a self,
        table: &'a Table,
        filter: &Expr,
        since: Option<u64>,
    ) -> BoxFuture<'a, Result<Roll, Status>>;

    /// The graphs that its subscriptions share, if they do.
    fn trunks(&self) -> Option<&Trunks> {
        None
    }

    /// Has the scans of one of its [trunks](Self::trunks) planned, until what it returns is dropped.
    fn enrol(self: Arc<Self>, _: Vec<Tap>) -> Result<Box<dyn Send>, Status> {
        Err(Status::unimplemented("it shares no graphs"))
    }
}

fn known<T: TryFrom<i32>>(number: i32, what: &str) -> Result<T, Status> {
    let unknown = |_| Status::invalid_argument(format!("this node does not know that {what}"));
    number.try_into().map_err(unknown)
}

fn failed(error: LinkError) -> Status {
    Status::out_of_range(error.to_string())
}
