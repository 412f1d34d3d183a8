//! One-time queries.

use rand::RngExt;
use streamgrid_client::Error;

use super::{App, STORM};
use crate::{
    history::Answer,
    process::{name, now},
    rows::Query,
};

impl App {
    /// Asks now and then in the storm, and for everything once the others are done and all has healed.
    pub(super) async fn ask(mut self, who: &str) {
        while now() < STORM {
            self.pause(0..4000).await;
            let (query, latest) = (Query::draw(&mut self.random), self.random.random());
            let answered = self.answer(who, query, latest).await;
            self.tolerate(who, answered);
        }
        while self.history().busy.len() > 1 {
            self.pause(100..200).await;
        }
        for latest in [false, true] {
            while {
                let answered = self.answer(who, Query::everything(), latest).await;
                self.tolerate(who, answered) != Some(true)
            } {
                self.pause(500..1000).await;
            }
        }
    }

    /// Returns whether every producer could be asked.
    async fn answer(&mut self, who: &str, query: Query, latest: bool) -> Result<bool, Error> {
        let (node, sql) = (self.any_node(), query.to_string());
        let kind = if latest { "latest" } else { "history" };
        let client = self.connect(node).await?;
        self.history().note(format_args!("{who} asks {} for the {kind} of {sql}", name(node)));
        let (asked, mut rows) = (now(), Vec::new());
        let answer =
            if latest { client.query_latest(&sql).await } else { client.query(&sql).await };
        let mut answer = answer?;
        while let Some(more) = answer.next().await? {
            rows.extend(self.identify(who, &query, &more));
        }
        let (mut history, notices) = (self.history(), answer.notices().to_vec());
        history.note(format_args!("{who} has its answer, with {notices:?}"));
        history.count(&format!("query: {kind}"), 1);
        let reached = notices.iter().all(|it| it.kind != streamgrid_client::NoticeKind::Missing);
        history.answers.push(Answer { query, latest, node, asked, ended: now(), rows, notices });
        Ok(reached)
    }
}
