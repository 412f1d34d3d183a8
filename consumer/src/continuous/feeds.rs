//! All the scans of a query, running.

use std::{collections::VecDeque, sync::Arc, task::Poll};

use futures_util::future::{poll_fn, try_join_all};
use streamgrid_stream::{Merge, Release, SubscriberHandle};
use tonic::Status;

use crate::{Directory, Tap, feed::Feed};

/// The merges of a query's scans, and what comes before their releases.
pub(super) struct Scans {
    pub(super) merges: Vec<Merge>,
    /// Each with its source.
    pub(super) ready: VecDeque<(usize, Release)>,
}

pub(super) struct Feeds {
    feeds: Vec<Feed>,
    ready: VecDeque<(usize, Release)>,
    /// The feed that is looked at first, so that a busy one starves no other.
    turn: usize,
}

impl Feeds {
    pub(super) fn start(
        Scans { merges, ready }: Scans,
        grid: &Arc<dyn Directory>,
    ) -> (Self, Vec<Tap>) {
        let (feeds, taps) = merges.into_iter().map(|it| Feed::start(it, grid.clone())).unzip();
        (Self { feeds, ready, turn: 0 }, taps)
    }

    /// Stops reading. From now on the `proxies` read for it, one for each source.
    pub(super) async fn park(&mut self, proxies: &[SubscriberHandle]) {
        self.ready.clear();
        for (feed, proxy) in self.feeds.iter_mut().zip(proxies) {
            feed.park(proxy.clone()).await;
        }
    }

    /// Reads again, after it was parked.
    pub(super) async fn wake(&mut self, Scans { merges, ready }: Scans) {
        self.ready = ready;
        for (feed, merge) in self.feeds.iter_mut().zip(merges) {
            feed.wake(merge).await;
        }
    }

    /// The first release of each. They have to be [put back](Self::put_back).
    pub(super) async fn firsts(&mut self) -> Result<Vec<Release>, Status> {
        try_join_all(self.feeds.iter_mut().map(Feed::next)).await
    }

    pub(super) fn put_back(&mut self, firsts: Vec<Release>) {
        self.ready.extend(firsts.into_iter().enumerate());
    }

    /// The next release of a `wanted` source, or the reason why any has ended. Nothing is lost if it is
    /// cancelled.
    pub(super) async fn next(&mut self, wanted: &[bool]) -> Result<(usize, Release), Status> {
        if let Some(ready) = self.ready.pop_front() {
            return Ok(ready);
        }
        poll_fn(|context| {
            for source in (self.turn..wanted.len()).chain(0..self.turn) {
                let polled = match &mut self.feeds[source] {
                    feed if wanted[source] => feed.poll_next(context),
                    feed => feed.poll_end(context).map(Err),
                };
                if let Poll::Ready(release) = polled {
                    self.turn = source + 1;
                    return Poll::Ready(release.map(|release| (source, release)));
                }
            }
            Poll::Pending
        })
        .await
    }
}
