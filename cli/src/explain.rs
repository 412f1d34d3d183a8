//! `explain`: the plan that a new subscription would get.

mod analyze;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use streamgrid_proto::v1::{ExplainResponse, RepublisherClass};

use crate::{
    output::{Document, print, printable, width},
    remote::Remote,
    server::Server,
};

#[derive(Debug, Args)]
pub(crate) struct Explain {
    /// A SELECT
    sql: String,
    /// How to print the plan
    #[arg(long, default_value = "text")]
    format: Document,
    #[command(flatten)]
    analyze: analyze::Analyze,
}

impl Explain {
    pub(crate) async fn run(self, server: &Server) -> Result<()> {
        let remote = Remote::connect(server).await?;
        let plan = remote.explain(&self.sql).await?;
        let running = self.analyze.run(&remote, &self.sql).await?;
        match self.format {
            Document::Text => print(
                text(&plan) + &page(&running.map(|it| analyze::lines(&it)).unwrap_or_default()),
            ),
            Document::Json => {
                let mut json = json(&plan);
                running.inspect(|running| json["running"] = analyze::json(running));
                print(format_args!("{json}\n"))
            }
        }
    }
}

fn text(plan: &ExplainResponse) -> String {
    let mut lines = vec!["operators".to_owned()];
    lines.extend(plan.operators.iter().map(|operator| format!("  {operator}")));
    if !plan.once_only.is_empty() {
        lines.extend(["for `query` only".to_owned(), format!("  {}", plan.once_only)]);
    }
    for scan in &plan.scans {
        lines.push(format!("classes of republishers for {}", scan.table));
        lines.push(format!("  {}", classes(&scan.classes)));
        lines.push(format!("sources for {}", scan.table));
        let widest = scan.sources.iter().map(|source| width(&source.name)).max().unwrap_or(0);
        lines.extend(scan.sources.iter().map(|source| {
            let padding = " ".repeat(widest - width(&source.name));
            format!("  {}{padding}  where {}", source.name, source.r#where)
        }));
        if scan.sources.is_empty() {
            lines.push("  none: no publisher's view overlaps the query".to_owned());
        }
    }
    page(&lines)
}

fn page(lines: &[String]) -> String {
    lines.iter().map(|line| printable(line).into_owned() + "\n").collect()
}

/// Such as `{R1, R3} {R2}`.
pub(crate) fn classes(classes: &[RepublisherClass]) -> String {
    let classes = classes.iter().map(|class| format!("{{{}}}", class.members.join(", ")));
    classes.reduce(|all, class| all + " " + &class).unwrap_or_else(|| "none".to_owned())
}

fn json(plan: &ExplainResponse) -> serde_json::Value {
    let scans = plan.scans.iter().map(|scan| {
        let sources = scan.sources.iter().map(|it| json!({"name": it.name, "where": it.r#where}));
        json!({
            "table": scan.table,
            "classes": Vec::from_iter(scan.classes.iter().map(|class| &class.members)),
            "sources": Vec::from_iter(sources),
        })
    });
    let mut json = json!({"scans": Vec::from_iter(scans), "operators": plan.operators});
    if !plan.once_only.is_empty() {
        json["once_only"] = plan.once_only.as_str().into();
    }
    json
}

#[cfg(test)]
mod tests {
    use streamgrid_proto::v1::{Scan, Source};

    use super::*;

    fn plan() -> ExplainResponse {
        let scan = Scan {
            table: "ntp".into(),
            classes: vec![RepublisherClass { members: vec!["R1".into(), "R3".into()] }],
            sources: vec![Source { name: "R1".into(), r#where: "n > 5".into(), rows: 0 }],
        };
        ExplainResponse {
            scans: vec![scan],
            operators: vec!["Scan ntp".into()],
            ..Default::default()
        }
    }

    #[test]
    fn json_has_the_shape_that_scripts_read() {
        let sources = json!([{"name": "R1", "where": "n > 5"}]);
        let scans = json!([{"table": "ntp", "classes": [["R1", "R3"]], "sources": sources}]);
        assert_eq!(json(&plan()), json!({"scans": scans, "operators": ["Scan ntp"]}));
    }

    #[test]
    fn text_lists_operators_classes_and_sources() {
        let expected = "operators\n  Scan ntp\nclasses of republishers for ntp\n  {R1, R3}\n\
                        sources for ntp\n  R1  where n > 5\n";
        assert_eq!(text(&plan()), expected);
    }
}
