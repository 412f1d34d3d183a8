//! The topology for Graphviz. Rows flow upward along the arrows.

use streamgrid_proto::v1::{GetTopologyResponse, PublisherKind, PublisherState, Source};

use crate::output::{count, printable};

pub(super) fn dot(grid: &GetTopologyResponse) -> String {
    let mut dot = String::from("digraph streamgrid {\n  rankdir=BT;\n");
    for it in &grid.publishers {
        let id = id("publisher", &it.table, &it.name);
        let label = label(&[&format!("{} on {}", it.name, it.node), &it.table, &it.view]);
        let shape = if it.kind() == PublisherKind::Producer { "ellipse" } else { "box" };
        let style = if it.state() == PublisherState::Serving { "solid" } else { "dashed" };
        dot += &format!("  {id} [label={label}, shape={shape}, style={style}];\n");
        dot += &edges(&id, &it.table, &it.sources, it.counters.is_some());
    }
    for it in &grid.consumers {
        let id = id("consumer", &it.table, &it.name);
        let label = label(&[&format!("{} on {}", it.name, it.node), &it.table, &it.r#where]);
        dot += &format!("  {id} [label={label}, shape=note];\n");
        dot += &edges(&id, &it.table, &it.sources, it.counters.is_some());
    }
    dot + "}\n"
}

fn edges(to: &str, table: &str, sources: &[Source], counted: bool) -> String {
    let edges = sources.iter().map(|source| {
        let rows = count(source.rows, "row");
        let label =
            if counted { label(&[&source.r#where, &rows]) } else { label(&[&source.r#where]) };
        format!("  {} -> {to} [label={label}];\n", id("publisher", table, &source.name))
    });
    edges.collect()
}

/// Names are unique only within a role and a table.
fn id(role: &str, table: &str, name: &str) -> String {
    format!("\"{role}/{}/{}\"", escaped(table).replace('/', "\\/"), escaped(name))
}

fn label(lines: &[&str]) -> String {
    // Graphviz reads HTML entities even in plain labels.
    let lines = lines.iter().map(|line| escaped(line).replace('&', "&amp;"));
    format!("\"{}\"", Vec::from_iter(lines).join("\\n"))
}

fn escaped(text: &str) -> String {
    printable(text).replace('\\', "\\\\").replace('"', "\\\"")
}
