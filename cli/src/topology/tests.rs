use serde_json::json;
use streamgrid_proto::v1::{Consumer, Counters, Node, Publisher, Source};

use super::*;

fn sources(legs: &[(&str, &str)]) -> Vec<Source> {
    let source = |&(name, condition): &(&str, &str)| Source {
        name: name.into(),
        r#where: condition.into(),
        rows: 5,
    };
    legs.iter().map(source).collect()
}

fn publisher(name: &str, view: &str, legs: &[(&str, &str)]) -> Publisher {
    let kind = if legs.is_empty() { PublisherKind::Producer } else { PublisherKind::Republisher };
    Publisher {
        name: name.into(),
        kind: kind.into(),
        table: "t".into(),
        view: view.into(),
        node: "n1".into(),
        state: PublisherState::Serving.into(),
        sources: sources(legs),
        ..Default::default()
    }
}

fn grid() -> GetTopologyResponse {
    let mut lost = publisher("S2", "n > 0", &[]);
    lost.set_state(PublisherState::Unreachable);
    GetTopologyResponse {
        nodes: vec![Node { name: "n1".into(), address: "a:1".into(), alive: true, health: None }],
        publishers: vec![
            publisher("R1", "n = 1", &[("S1", "n = 1")]),
            publisher("R2", "TRUE", &[("R1", "n = 1"), ("S2", "n <> 1")]),
            publisher("S1", "n = 1", &[]),
            lost,
        ],
        consumers: vec![Consumer {
            name: "C".into(),
            table: "t".into(),
            r#where: "n = 1".into(),
            node: "n1".into(),
            sources: sources(&[("R2", "n = 1")]),
            counters: Some(Counters {
                rows: 6,
                received: 6,
                repaired: 1,
                lag: 2,
                ..Counters::default()
            }),
            health: None,
        }],
    }
}

#[test]
fn the_tree_draws_each_leg_once() {
    let mut grid = grid();
    grid.consumers[0].counters = None;
    let expected = "\
table t
  R2        republisher on n1             TRUE
  ├─ R1     republisher on n1             n = 1
  │  └─ S1  producer on n1                n = 1
  └─ S2     producer on n1 (unreachable)  n > 0
        sends n <> 1
  C         consumer on n1                n = 1
  └─ R2 ↑   republisher on n1             TRUE
";
    assert_eq!(tree(&grid), expected);
}

#[test]
fn the_tree_shows_the_counts_that_were_reported() {
    let tree = tree(&grid());
    assert!(tree.contains("6 rows, 1 repaired, lag 2"), "{tree}");
    assert_eq!(tree.matches("5 sent").count(), 1, "{tree}");
}

#[test]
fn json_has_the_shape_that_scripts_read() {
    let found = json::json(&grid());
    assert_eq!(found["nodes"], json!([{"name": "n1", "address": "a:1", "alive": true}]));
    assert_eq!(
        found["publishers"][0],
        json!({"name": "R1", "kind": "republisher", "table": "t", "view": "n = 1", "node": "n1",
               "state": "serving", "veiled": false, "sources": [{"name": "S1", "where": "n = 1"}]})
    );
    assert_eq!(found["publishers"][3]["sources"], json!([]));
    assert_eq!(
        found["consumers"][0],
        json!({"name": "C", "table": "t", "where": "n = 1", "node": "n1",
               "sources": [{"name": "R2", "where": "n = 1", "rows": 5}],
               "counters": {"rows": 6, "received": 6, "rejected": 0, "duplicates": 0, "held": 0,
                            "repaired": 1, "gaps": 0, "lag": 2, "forwarded": 0, "filtered": 0,
                            "retained": 0, "expired": 0, "recovered": 0, "agents": 0}})
    );
}

#[test]
fn names_and_views_stay_text_in_dot() {
    let publishers = vec![publisher("R\"]", "\"a\" = '\\N&lt;\n'", &[("S", "TRUE")])];
    let expected = r#"digraph streamgrid {
  rankdir=BT;
  "publisher/t/R\"]" [label="R\"] on n1\nt\n\"a\" = '\\N&amp;lt;\\n'", shape=box, style=solid];
  "publisher/t/S" -> "publisher/t/R\"]" [label="TRUE"];
}
"#;
    assert_eq!(dot::dot(&GetTopologyResponse { publishers, ..Default::default() }), expected);
}
