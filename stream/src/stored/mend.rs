//! Reading from republishers the ranges that producers have lost.
//!
//! A [`Merge`] does it, as it would for a subscription. So the rows come in order, also from republishers
//! that share out the channels, and only what none of them holds is a gap.

use std::sync::Arc;

use tokio::sync::mpsc;

use crate::{
    Grid, LinkError, Merge, Notice, Producer, Release, Scan, Span, SpanKind, subscriber::drive,
};

/// Where to look for lost rows, and which of them are wanted.
#[derive(Clone, Copy)]
pub(super) struct Mender<'a> {
    pub(super) grid: &'a dyn Grid,
    pub(super) scan: &'a Scan,
}

impl Mender<'_> {
    /// Sends rows and gaps that fill these spans, of which each producer has at most one.
    pub(super) async fn fill(
        self,
        lost: &[(Arc<Producer>, Span)],
        output: &mpsc::Sender<Release>,
    ) -> Result<(), LinkError> {
        // Even for the latest rows it asks for all, since a merge has to see where a holder has none.
        let Scan { subscriber, table, filter, projection, .. } = self.scan;
        let scan = Scan::new(*subscriber, table.clone(), filter.clone(), projection.clone());
        let (sender, mut releases) = mpsc::channel::<Release>(1);
        let pass_on = async move {
            let mut unfinished = lost.len();
            while unfinished > 0
                && let Some(mut release) = releases.recv().await
            {
                let Release { spans, notices, .. } = &mut release;
                unfinished -= spans.iter().filter(|(_, span)| span.kind == SpanKind::End).count();
                // Stalls and ends are the merge's own, and say nothing of the answer.
                spans.retain(|(_, span)| span.after < span.through);
                notices.retain(|(_, notice)| matches!(notice, Notice::Gap { .. }));
                _ = output.send(release).await;
            }
            // This stops the merge.
            drop(releases);
        };
        let merge = Merge::mending(Arc::new(scan), lost);
        tokio::join!(biased; drive(merge, self.grid, sender), pass_on).0
    }
}
