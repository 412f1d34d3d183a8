//! What a reader does for its [`Fold`].

use std::time::Duration;

use super::{Reader, fold::Fold};
use crate::{Commands, Set};

impl Reader {
    /// If it holds partials back: how long it may, before it has to [flush](Self::flush).
    pub fn holds_for(&self) -> Option<Duration> {
        self.is_holding().then(|| Fold::patience(self.log.lock().table.options.retention))
    }

    /// Has the next [`Self::read`] send them.
    pub fn flush(&mut self) {
        self.sieve.fold.iter_mut().for_each(Fold::hurry);
    }

    pub(super) fn is_holding(&self) -> bool {
        self.sieve.fold.as_ref().is_some_and(Fold::is_holding)
    }

    pub(super) fn must_flush(&self) -> bool {
        self.sieve.fold.as_ref().is_some_and(Fold::is_urgent)
    }

    /// Takes in what commands say of folding, before they are carried out.
    pub(super) fn plan_folding(&mut self, commands: &Commands) {
        let Some(fold) = &mut self.sieve.fold else { return };
        let opened = Set::from_iter(commands.open.iter().map(|open| open.leg));
        let folding = commands.folding.iter().copied().filter(|leg| opened.contains(leg));
        fold.plan(&commands.close, folding);
        for (leg, producer) in &commands.invitations {
            let mut feeds = self.feeds.get(producer).into_iter().flatten();
            if let Some(feed) = feeds.find(|feed| feed.leg == *leg && !feed.prompt)
                && let Some(mark) = feed.mark
            {
                fold.admit(feed.id, feed.read, mark);
            }
        }
    }
}
