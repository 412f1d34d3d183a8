//! Ends a call when its token is revoked or expires.

use std::{
    future::pending,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    body::{Body, Bytes},
    http::HeaderMap,
};
use futures_util::{FutureExt, future::BoxFuture};
use http_body::{Frame, SizeHint};
use streamgrid_access::{Caller, Refusal};
use streamgrid_stream::now;
use tokio::time::sleep;
use tonic::Status;

/// The longest sleep before the clock is read again, since it may have been set.
const NAP: Duration = Duration::from_secs(60);

/// Ready once the caller's token no longer holds.
pub(super) fn end(caller: &Caller) -> impl Future<Output = Refusal> + use<> {
    let (name, tenure) = (caller.name().to_owned(), caller.tenure());
    async move {
        let Some((revoked, expires)) = tenure else { return pending().await };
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
}

/// The body, cut short at the [`end`]: with gRPC's `trailers`, or else with an error.
pub(super) fn bound(body: Body, caller: &Caller, trailers: bool) -> Body {
    Body::new(Bound { live: Some((body, end(caller).boxed())), trailers })
}

struct Bound {
    /// Dropping the body is what closes a producer or a subscription.
    live: Option<(Body, BoxFuture<'static, Refusal>)>,
    trailers: bool,
}

impl http_body::Body for Bound {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let Some((body, end)) = &mut self.live else { return Poll::Ready(None) };
        let Poll::Ready(refusal) = end.poll_unpin(context) else {
            return Pin::new(body).poll_frame(context);
        };
        self.live = None;
        let (status, mut trailers) = (Status::from(refusal), HeaderMap::new());
        Poll::Ready(Some(match self.trailers && status.add_header(&mut trailers).is_ok() {
            true => Ok(Frame::trailers(trailers)),
            false => Err(axum::Error::new(status)),
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.live.as_ref().is_none_or(|(body, _)| body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.live.as_ref().map(|(body, _)| body.size_hint()).unwrap_or_default()
    }
}
