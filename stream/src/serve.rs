//! Drives a [`Reader`].

use std::future::poll_fn;

use futures_util::{Stream, StreamExt, future::OptionFuture, stream};
use tokio::time::{Instant, sleep_until};

use crate::{Commands, Frame, LinkError, Reader, disk::in_turn};

/// The frames of one link. They end when the commands do, and nothing is read until it is asked for.
pub fn serve(
    reader: Reader,
    commands: impl Stream<Item = Result<Commands, LinkError>> + Unpin,
) -> impl Stream<Item = Result<Frame, LinkError>> {
    let link = Link { reader: Box::new(reader), commands, progress_due: None, flush_due: None };
    stream::try_unfold(link, Link::next)
}

struct Link<C> {
    /// Boxed, since it moves with every frame.
    reader: Box<Reader>,
    commands: C,
    progress_due: Option<Instant>,
    flush_due: Option<Instant>,
}

impl<C: Stream<Item = Result<Commands, LinkError>> + Unpin> Link<C> {
    async fn next(mut self) -> Result<Option<(Frame, Self)>, LinkError> {
        loop {
            // A long backlog is always ready, and must not keep the thread to itself.
            tokio::task::consume_budget().await;
            tokio::select! {
                biased;
                commands = self.commands.next() => match commands {
                    Some(commands) => self.handle(commands?).await?,
                    None => return Ok(None),
                },
                Some(()) = OptionFuture::from(self.progress_due.map(sleep_until)) => {
                    self.progress_due = None;
                    self.reader.report_progress();
                }
                Some(()) = OptionFuture::from(self.flush_due.map(sleep_until)) => self.reader.flush(),
                () = poll_fn(|context| self.reader.poll_ready(context)) => {}
            }
            let on_disk = self.reader.disk_is_next();
            let read = move || self.reader.read().map(|frame| (self.reader, frame));
            let frame;
            (self.reader, frame) = if on_disk { in_turn(read).await } else { read() }?;
            if self.reader.owes_progress() {
                self.progress_due
                    .get_or_insert_with(|| Instant::now() + self.reader.progress_delay());
            }
            let patience = self.reader.holds_for();
            self.flush_due = patience.map(|it| self.flush_due.unwrap_or(Instant::now() + it));
            if let Some(frame) = frame {
                return Ok(Some((frame, self)));
            }
        }
    }

    async fn handle(&mut self, commands: Commands) -> Result<(), LinkError> {
        for search in self.reader.searches(&commands) {
            self.reader.begin_after(in_turn(|| search.run()).await?);
        }
        self.reader.handle(commands)
    }
}
