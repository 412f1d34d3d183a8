use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use streamgrid_model::{Expr, Schema, Table, Timestamp, sql};
use streamgrid_proto::v1::subscribe_response::Response;
use streamgrid_stream::{
    Commands, Frame, Grid, Holders, LinkError, PlanUpdate, Position, Producer, Scan, Standing,
    Start, Target,
};
use tokio::sync::mpsc;

use super::*;
use crate::{Compiled, Roll, Subscription};

/// A grid without producers, whose registry has forgotten those that left up to this revision.
struct Deserted(u64);

const REVISION: u64 = 100;

impl Grid for Deserted {
    fn link(
        &self,
        _: Target,
        _: Arc<Scan>,
        _: mpsc::Receiver<Commands>,
    ) -> BoxStream<'static, Result<Frame, LinkError>> {
        stream::pending().boxed()
    }

    fn find_holders(&self, _: &Scan, _: &Producer) -> BoxFuture<'static, Option<Holders>> {
        std::future::pending().boxed()
    }

    fn report(&self, _: Uuid, _: &Standing) {}
}

impl Directory for Deserted {
    fn roll(&self, _: &Table, _: &Expr, since: Option<u64>) -> BoxFuture<'_, Result<Roll, Status>> {
        let forgotten = since.is_some_and(|since| since < self.0);
        async move { Ok(Roll { revision: REVISION, forgotten, ..Roll::default() }) }.boxed()
    }
}

/// Resumes, and returns the notices of the first `messages` and the token after them.
async fn resume(
    query: &Compiled,
    forgotten: u64,
    mut token: Vec<u8>,
    messages: usize,
) -> (Vec<v1::NoticeKind>, Vec<u8>) {
    let grid = Arc::new(Deserted(forgotten));
    let request = v1::SubscribeRequest { resume: token.clone(), ..Default::default() };
    let (subscription, mut taps) = Subscription::prepare(query, &request, 0, grid).await.unwrap();
    let Tap { handle, stop, .. } = taps.remove(0);
    let (legs, dropped) = (Vec::new(), Vec::new());
    handle.plan(PlanUpdate { revision: REVISION, whole: true, legs, dropped }).await;
    let responses = subscription.open("c".into()).await.unwrap();
    stop.send(Status::cancelled("")).unwrap();

    let mut notices = Vec::new();
    for response in responses.take(messages).collect::<Vec<_>>().await.into_iter().flatten() {
        if let Some(Response::Notice(notice)) = response.response {
            notices.push(notice.kind());
        }
        if let Some(progress) = response.progress {
            token.truncate(if progress.whole { 0 } else { token.len() });
            token.extend(progress.token);
        }
    }
    (notices, token)
}

#[tokio::test]
async fn an_absence_that_the_registry_cannot_account_for_is_reported_until_it_has_been_told() {
    let (create, mut schema) = ("CREATE TABLE t (k BIGINT PRIMARY KEY)", Schema::default());
    let Ok(sql::Statement::CreateTable { table, .. }) = sql::statement(create, &schema) else {
        panic!()
    };
    let id = table.id;
    schema.insert(Arc::new(table));
    let select = Compiled::continuous("SELECT k FROM t", &schema, Default::default()).unwrap();
    let token = |cursor: Option<Position>| {
        let start = Start::now(Timestamp::default()).at(10);
        let mut bookmark = Bookmark::new(id, start, None);
        bookmark.seen = 10;
        bookmark.cursors.extend(cursor.map(|cursor| (Uuid::from_u128(1), cursor)));
        Ledger::new(bookmark).progress(false).unwrap().token
    };
    assert_eq!(resume(&select, 10, token(None), usize::MAX).await.0, []);

    // Departures have been forgotten, or a producer that was being read is unknown.
    for (forgotten, token) in [(11, token(None)), (0, token(Some(Position::start_of(1))))] {
        let (notices, token) = resume(&select, forgotten, token, 1).await;
        assert_eq!(notices, []);
        let (notices, token) = resume(&select, forgotten, token, 2).await;
        assert_eq!(notices, [v1::NoticeKind::Away]);
        assert_eq!(resume(&select, forgotten, token, usize::MAX).await.0, []);
    }
}
