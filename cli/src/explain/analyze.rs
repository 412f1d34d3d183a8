//! `explain --analyze`: how a node is running a query.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use streamgrid_client::Start;
use streamgrid_proto::v1::{Analysis, AnalyzeResponse};
use tokio::time::sleep;

use crate::{output::width, remote::Remote, subscribe::start};

#[derive(Debug, Args)]
pub(super) struct Analyze {
    /// Also show how the node is running your subscriptions to this query. If there is none, run one for
    /// a while and drop its rows
    #[arg(long)]
    analyze: bool,
    /// For how long to run it
    #[arg(long, value_name = "N", default_value_t = 3, requires = "analyze")]
    seconds: u32,
    /// Where to begin it, as for `subscribe`
    #[arg(long, default_value = "now", value_name = "START", value_parser = start, requires = "analyze")]
    from: Start,
}

impl Analyze {
    /// `None` unless it was asked for.
    pub(super) async fn run(&self, remote: &Remote, sql: &str) -> Result<Option<AnalyzeResponse>> {
        if !self.analyze {
            return Ok(None);
        }
        let running = remote.analyze(sql).await?;
        if !running.analyses.is_empty() {
            return Ok(Some(running));
        }
        let mut subscription = remote.client.subscription(sql).start(self.from).open().await?;
        let read = async {
            while subscription.next().await?.is_some() {}
            anyhow::bail!(
                "the query came to its end before it was analyzed; leave out FOR or UNTIL"
            )
        };
        let ask = async {
            sleep(Duration::from_secs(self.seconds.into())).await;
            remote.analyze(sql).await.map(Some)
        };
        tokio::select! {
            ended = read => ended,
            analysis = ask => analysis,
        }
    }
}

pub(super) fn lines(response: &AnalyzeResponse) -> Vec<String> {
    let mut lines = Vec::new();
    for Analysis { name, operators, findings, results } in &response.analyses {
        let rows = if *results == 1 { "row" } else { "rows" };
        lines.push(format!("running as {name}, which has been sent {results} {rows}"));
        lines.extend(operators.iter().map(|operator| format!("  {operator}")));
        let widest = findings.iter().map(|it| width(&it.technique)).max().unwrap_or(0);
        lines.extend(findings.iter().map(|it| format!("  {:widest$}  {}", it.technique, it.text)));
    }
    let more = (response.subscriptions as usize).saturating_sub(response.analyses.len());
    lines.extend((more > 0).then(|| format!("and {more} more")));
    lines
}

pub(super) fn json(response: &AnalyzeResponse) -> serde_json::Value {
    let analysis = |Analysis { name, operators, findings, results }: &Analysis| {
        let findings =
            findings.iter().map(|it| json!({"technique": it.technique, "text": it.text}));
        let findings = Vec::from_iter(findings);
        json!({"name": name, "results": results, "operators": operators, "findings": findings})
    };
    response.analyses.iter().map(analysis).collect()
}
