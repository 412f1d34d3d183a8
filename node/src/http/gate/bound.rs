//! Bodies that end when their call's token is revoked or expires.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use axum::{
    body::{Body, Bytes},
    http::HeaderMap,
};
use futures_util::{FutureExt, future::BoxFuture};
use http_body::{Frame, SizeHint};
use parking_lot::Mutex;
use streamgrid_access::{Caller, Refusal};
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use crate::tenure;

/// The body, cut short when the token ends: with gRPC's `trailers`, or else with an error.
pub(super) fn bound(body: Body, caller: &Caller, trailers: bool) -> Body {
    let body = Arc::new(Mutex::new(Some(body)));
    let (held, end) = (body.clone(), tenure::end(caller.tenure()));
    let reaper = AbortOnDropHandle::new(tokio::spawn(end.map(move |_| drop(held.lock().take()))));
    let end = Some(tenure::end(caller.tenure()).boxed());
    Body::new(Bound { body, end, trailers, _reaper: reaper })
}

struct Bound {
    /// Dropping it is what closes a producer or a subscription.
    body: Arc<Mutex<Option<Body>>>,
    /// Asked before each frame, so that none slips out. Absent once it has come.
    end: Option<BoxFuture<'static, Refusal>>,
    trailers: bool,
    /// Drops the body of a client that has stopped reading, which nobody polls.
    _reaper: AbortOnDropHandle<()>,
}

impl http_body::Body for Bound {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let Some(end) = &mut self.end else { return Poll::Ready(None) };
        let Poll::Ready(refusal) = end.poll_unpin(context) else {
            // If the reaper has been quicker, the end is about to wake this.
            return self
                .body
                .lock()
                .as_mut()
                .map_or(Poll::Pending, |it| Pin::new(it).poll_frame(context));
        };
        self.end = None;
        let (status, mut trailers) = (Status::from(refusal), HeaderMap::new());
        Poll::Ready(Some(match self.trailers && status.add_header(&mut trailers).is_ok() {
            true => Ok(Frame::trailers(trailers)),
            false => Err(axum::Error::new(status)),
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.end.is_none() || self.body.lock().as_ref().is_some_and(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.lock().as_ref().map(Body::size_hint).unwrap_or_default()
    }
}
