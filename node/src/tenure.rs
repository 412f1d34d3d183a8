//! Waiting for a token to be revoked, or to expire.

use std::{future::pending, time::Duration};

use streamgrid_access::{Refusal, Tenure};
use streamgrid_stream::now;
use tokio::time::sleep;

/// The longest sleep before the clock is read again, since it may have been set.
const NAP: Duration = Duration::from_secs(60);

/// Ready once the token no longer holds, and never if there is none.
pub(crate) async fn end(tenure: Option<Tenure>) -> Refusal {
    let Some(Tenure { name, expires, revoked }) = tenure else { return pending().await };
    let expiry = async {
        let Some(end) = expires else { return pending().await };
        while let Ok(left @ 1..) = end.as_nanos().saturating_sub(now().as_nanos()).try_into() {
            sleep(NAP.min(Duration::from_nanos(left))).await;
        }
        end
    };
    match revoked.run_until_cancelled(expiry).await {
        Some(end) => Refusal::Expired(name, end),
        None => Refusal::Revoked(name),
    }
}
