//! The source's end of a link, which chooses the latest rows where they lie if it is asked to.

use std::sync::Arc;

use foldhash::HashMap;
use futures_util::{
    Stream, StreamExt, TryFutureExt,
    stream::{self, BoxStream},
};
use tokio::sync::mpsc;

use super::{
    Extent,
    pull::{self, Ask, COMMAND_QUEUE, Ending, Outcome},
    snapshot::Reduction,
};
use crate::{
    Commands, Frame, LinkError, Map, Position, Reader, Release, Scan, SharedLog,
    frame::{Announcement, Refusal},
    serve,
};

/// The frames with which `log` answers a link.
pub fn answer(
    log: SharedLog,
    scan: Arc<Scan>,
    commands: impl Stream<Item = Result<Commands, LinkError>> + Send + Unpin + 'static,
) -> BoxStream<'static, Result<Frame, LinkError>> {
    let reader = Reader::new(log, scan.clone());
    if !scan.latest {
        return serve(reader, commands).boxed();
    }
    let chosen = choose(reader, scan, commands).map_ok(|frames| stream::iter(frames).map(Ok));
    stream::iter([Ok(Frame::default())]).chain(chosen.try_flatten_stream()).boxed()
}

/// Reads the legs that are opened first up to their heads, and answers with their latest rows only.
async fn choose(
    reader: Reader,
    scan: Arc<Scan>,
    mut commands: impl Stream<Item = Result<Commands, LinkError>> + Unpin,
) -> Result<Vec<Frame>, LinkError> {
    let Commands { open, bounds, .. } = loop {
        match commands.next().await.transpose()? {
            Some(commands) if commands.open.is_empty() => {}
            Some(commands) => break commands,
            None => return Ok(Vec::new()),
        }
    };
    let (legs, bounds) =
        (Vec::from_iter(open.iter().map(|open| open.leg)), HashMap::from_iter(bounds));
    let until = |leg| bounds.get(&leg).copied().unwrap_or(Position::MAX);
    let asks = Vec::from_iter(open.into_iter().map(|leg| Ask { until: until(leg.leg), leg }));

    let (sender, mut receiver) = mpsc::channel(COMMAND_QUEUE);
    let own = stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok);
    let (frames, (output, releases)) = (serve(reader, own).boxed(), mpsc::channel(1));
    let read = async {
        let output = output;
        // Its own log announces at once, and is sent no bounds.
        pull::from_link(sender, frames, false, asks, Some(&output), None).await
    };
    let (outcomes, reduction) = tokio::try_join!(read, Reduction::of(&scan, releases))?;

    let (mut first, mut extents, mut feeds) = (Frame::default(), Vec::new(), HashMap::default());
    for (leg, Outcome { producer, low, reached, head, ending }) in legs.into_iter().zip(outcomes) {
        let (Some(producer), Some(Ending::Done)) = (producer, &ending) else {
            first.refusals.push(Refusal { leg, gone: ending == Some(Ending::Gone) });
            continue;
        };
        feeds.insert(producer.id, leg);
        extents.push(Extent {
            producer: producer.clone(),
            until: head,
            low,
            reached,
            missing: false,
        });
        first.announcements.push(Announcement { feed: leg, leg, producer, start: low, head });
    }
    let frame = |Release { spans, rows, .. }| {
        let spans = spans.into_iter().map(|(producer, span)| (feeds[&producer.id], span));
        Frame { spans: spans.collect(), rows, ..Frame::default() }
    };
    let releases = reduction.into_snapshot(extents, &Map::default()).releases;
    Ok([first].into_iter().chain(releases.into_iter().map(frame)).collect())
}
