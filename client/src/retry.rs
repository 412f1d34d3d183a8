//! Getting a broken stream back.

use std::{fmt, time::Duration};

use rand::RngExt;
use tokio::time::{Instant, sleep, timeout};

use crate::{Client, Error, ErrorKind, client::CONNECT_TIMEOUT};

/// The wait before an attempt doubles from the one to the other, less up to half for jitter.
const FIRST_WAIT: Duration = Duration::from_millis(20);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// A stream that has lasted this long was sound, even if it had nothing to carry.
const STEADY: Duration = Duration::from_secs(10);

/// A change in the stream of a publisher or subscription. It displays as a sentence.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Connection {
    /// The stream broke, and is being opened again.
    Lost(Error),
    /// It goes on from where it broke.
    Restored,
}

/// The patience that one publisher or subscription has used up.
///
/// Opening alone does not restore it, or a node that takes every stream and then drops it would be
/// called for ever and without a pause.
#[derive(Debug)]
pub(crate) struct Retry {
    wait: Duration,
    /// The time without a stream, since one last worked.
    spent: Duration,
    opened: Instant,
}

impl Retry {
    pub(crate) fn new() -> Self {
        Self { wait: FIRST_WAIT, spent: Duration::ZERO, opened: Instant::now() }
    }

    /// The stream has carried something.
    pub(crate) fn progressed(&mut self) {
        (self.wait, self.spent) = (FIRST_WAIT, Duration::ZERO);
    }

    /// Repeats `open` until it succeeds, fails for good, or the client's patience is at an end.
    pub(crate) async fn reopen<T, F: Future<Output = Result<T, Error>>>(
        &mut self,
        client: &Client,
        mut cause: Error,
        mut open: impl FnMut() -> F,
    ) -> Result<T, Error> {
        if self.opened.elapsed() >= STEADY {
            self.progressed();
        }
        let (began, allowed) = (Instant::now(), client.patience().saturating_sub(self.spent));
        let left = || allowed.saturating_sub(began.elapsed());
        while !left().is_zero() {
            sleep(self.next_wait(client).min(left())).await;
            match timeout(left().max(CONNECT_TIMEOUT), open()).await {
                Ok(Ok(stream)) => {
                    self.spent += began.elapsed();
                    self.opened = Instant::now();
                    return Ok(stream);
                }
                Ok(Err(error)) if client.retries(&error) => cause = error,
                Ok(Err(error)) => return Err(error),
                Err(_) => break,
            }
        }
        let message = format!("gave up after {:?}: {cause}", client.patience());
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    fn next_wait(&mut self, client: &Client) -> Duration {
        let wait = client.random().random_range(self.wait / 2..=self.wait);
        self.wait = LONGEST_WAIT.min(self.wait * 2);
        wait
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lost(cause) => write!(f, "reconnecting: {cause}"),
            Self::Restored => f.write_str("reconnected"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    fn client() -> Client {
        Client::dial("127.0.0.1:0", &Default::default())
            .unwrap()
            .0
            .retry_for(Duration::from_millis(50))
    }

    fn error(kind: ErrorKind) -> Error {
        Error::new(kind, "refused".to_owned())
    }

    fn broken() -> Error {
        error(ErrorKind::Unavailable)
    }

    #[tokio::test]
    async fn waits_grow_to_a_bound_and_follow_the_seed() {
        let waits = |seed| {
            let (client, mut retry) = (client().seed(seed), Retry::new());
            [(); 100].map(|()| retry.next_wait(&client))
        };
        assert!(waits(1)[0] <= FIRST_WAIT);
        assert!(waits(1)[8..].iter().all(|wait| (LONGEST_WAIT / 2..=LONGEST_WAIT).contains(wait)));
        assert_eq!(waits(1), waits(1));
        assert_ne!(waits(1), waits(2));
    }

    #[tokio::test]
    async fn only_an_unavailable_node_is_waited_for() {
        for (kind, message) in [
            (ErrorKind::Unavailable, "gave up after 50ms: refused"),
            (ErrorKind::ResourceExhausted, "refused"),
            (ErrorKind::NotFound, "refused"),
            (ErrorKind::Internal, "refused"),
        ] {
            let open = || ready(Err::<(), _>(error(kind)));
            let error = Retry::new().reopen(&client(), broken(), open).await.unwrap_err();
            assert_eq!((error.kind(), &*error.to_string()), (kind, message));
        }
    }

    #[tokio::test]
    async fn an_attempt_that_hangs_is_given_up() {
        assert!(Retry::new().reopen(&client(), broken(), pending::<Result<(), _>>).await.is_err());
    }

    #[tokio::test]
    async fn only_streams_that_work_restore_patience() {
        for (life, carries, survives) in
            [(Duration::ZERO, false, false), (Duration::ZERO, true, true), (STEADY, false, true)]
        {
            let (client, mut retry, mut alive) = (client(), Retry::new(), true);
            for _ in 0..10 {
                alive = alive && retry.reopen(&client, broken(), || ready(Ok(()))).await.is_ok();
                retry.opened -= life;
                if carries {
                    retry.progressed();
                }
            }
            assert_eq!(alive, survives);
        }
    }
}
