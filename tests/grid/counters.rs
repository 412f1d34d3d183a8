//! What goes into each hop is what comes out of it.

use serde_json::{Value, json};

use crate::harness::{Grid, Signal, TICKS, equal, eventually};

#[test]
fn counters_balance_from_the_agent_to_the_consumer() {
    let Grid { nodes: [mut n1, n2, n3], registry: _registry } = Grid::start(TICKS);
    n1.publish_all("ticks", "east", "site = 'east'", "n\n-1\n-2\n");
    n1.restart(Signal::KILL);
    n1.add_republisher("upper", "SELECT * FROM ticks WHERE n > 400", "n2");
    let consumer = n3.subscribe("SELECT * FROM ticks WHERE n > 900", "now");
    let east = n1.publish("ticks", "east", "site = 'east'");
    east.write("site,n\nwest,0\n");
    east.write(&String::from_iter((1..=1000).map(|n| format!("east,{n}\n"))));
    east.exits(3);
    consumer.await_ticks("east", 901..=1000);

    let expect = |wanted: [Value; 3]| {
        eventually(|| {
            let topology = n2.client(&["topology", "--counters", "--format", "json"]);
            let topology: Value = topology.exits(0).json();
            let hops =
                [&topology["publishers"][0], &topology["publishers"][1], &topology["consumers"][0]];
            hops.into_iter().zip(&wanted).try_for_each(|(hop, wanted)| {
                let names = wanted.as_object().unwrap().keys();
                equal(
                    &Value::from_iter(names.map(|name| (name, hop["counters"][name].clone()))),
                    wanted,
                )
            })
        });
    };
    expect([
        json!({"received": 1001, "rejected": 1, "rows": 1000, "recovered": 2, "retained": 1002,
               "expired": 0, "filtered": 400, "forwarded": 600}),
        json!({"received": 600, "duplicates": 0, "held": 0, "rows": 600, "retained": 600,
               "filtered": 500, "forwarded": 100, "lag": 0}),
        json!({"received": 100, "rows": 100, "repaired": 0, "gaps": 0, "lag": 0}),
    ]);

    // A shorter retention applies to the rows that are there. An open producer outlives them.
    let _open = n1.ticker("east");
    expect([json!({"agents": 1}), json!({}), json!({})]);
    n1.sql("ALTER TABLE ticks SET (retention = '1 second')");
    expect([
        json!({"retained": 0, "expired": 1002}),
        json!({"retained": 0, "expired": 600}),
        json!({}),
    ]);
}
