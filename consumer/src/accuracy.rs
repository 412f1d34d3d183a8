//! Telling an application that a query has given up state to save memory.

use streamgrid_engine::{Accuracy, Program};
use streamgrid_proto::v1::NoticeKind;
use tonic::Status;

use crate::{message::Body, token::Mark};

impl From<Accuracy> for Body {
    fn from(accuracy: Accuracy) -> Self {
        match accuracy {
            Accuracy::Approximate(cause) => {
                let message = format!("results are approximate for lack of memory: {cause}");
                Self::remark(NoticeKind::Approximate, message, 0)
            }
            Accuracy::Exact => Self::remark(NoticeKind::Exact, "results are exact again".into(), 0),
        }
    }
}

/// What a subscription begins with that goes on from an approximate mark.
pub(crate) fn resumed() -> Body {
    Accuracy::Approximate("the subscription goes on from where they were".into()).into()
}

/// No replay gives up just the rows that were given up before, so it would take back some that were
/// never sent.
pub(crate) fn check_resumable(program: &Program, mark: &Mark) -> Result<(), Status> {
    if mark.approximate && program.can_change() {
        return Err(Status::failed_precondition(
            "a result that can change cannot be resumed from where it was approximate; \
             subscribe afresh",
        ));
    }
    Ok(())
}

/// Likewise, the application has rows that a replay which gives up state will never take back.
pub(crate) fn cut_in_replay() -> Status {
    Status::out_of_range(
        "the query's state no longer fits its share of memory, and a result that can change cannot \
         be resumed without it; subscribe afresh",
    )
}
