//! Gray and Nutt's claim: republishers turn producers × consumers into producers + consumers.
//!
//! A running grid is measured, given the republishers that `republisher suggest` proposes, and measured
//! again. The prediction is printed beside the measurement.

mod grid;

use std::{collections::HashMap, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::{task::block_in_place, time::sleep};

use self::grid::{Grid, HUB};
use crate::meter::Metered;

const MEASURING: Duration = Duration::from_secs(5);

/// Legs that a re-plan has made needless are closed within this.
const SETTLING: Duration = Duration::from_secs(3);

/// Those that are predicted, and then those that are not.
const FIGURES: [&str; 7] = [
    "fan_in",
    "producer_fan_out",
    "legs",
    "connections",
    "rows_per_second",
    "producers_bytes_per_second",
    "consumers_bytes_per_second",
];

pub(crate) async fn run(binary: &Path, most: u64, json: bool) -> Result<()> {
    let mut results = Vec::new();
    for size in (1..).map(|power| 10_u64.pow(power)).take_while(|&size| size <= most) {
        let grid = Grid::start(binary, size).await?;
        let without = measure(&grid, binary, false).await?;
        let bound = (size / 2).isqrt().to_string();
        let bounds = ["--max-fan-in", &bound, "--max-fan-out", &bound, "--on", HUB];
        let args = [
            &["republisher", "suggest", "--over", "5s", "--apply", "--format", "json"],
            &bounds[..],
        ];
        let advice = block_in_place(|| grid.registry.run(binary, &args.concat()))?;
        let advice: Value = serde_json::from_slice(&advice)?;
        let with = measure(&grid, binary, true).await?;
        grid.finish().await?;

        let added = advice["republishers"].as_array().map_or(0, Vec::len);
        println!("{size} producers and consumers, and {added} republishers");
        println!("{:>38} {:>10} {:>10} {:>10}", "without", "predicted", "with", "predicted");
        for figure in FIGURES {
            let cells = [&without, &advice["now"], &with, &advice["predicted"]];
            let cells =
                cells.map(|it| it[figure].as_u64().map_or(String::new(), |it| it.to_string()));
            println!("{figure:<27}{}", cells.map(|cell| format!(" {cell:>10}")).concat());
        }
        let is_as_predicted = FIGURES[..3]
            .iter()
            .all(|&it| without[it] == advice["now"][it] && with[it] == advice["predicted"][it]);
        ensure!(is_as_predicted, "the plans are not those that were predicted");
        // Only then is what the hub sends just what the consumers receive.
        ensure!(with["producer_fan_out"] == 1, "some consumers still read producers");
        results.push(json!({"size": size, "without": without, "with": with}));
    }
    if json {
        println!("{}", json!({"name": "hierarchy", "sizes": results}));
    }
    Ok(())
}

async fn measure(grid: &Grid, binary: &Path, has_hub: bool) -> Result<Value> {
    sleep(SETTLING).await;
    let topology = || block_in_place(|| grid.registry.topology(binary));
    let sent = || Vec::from_iter(grid.sites.iter().chain([&grid.hub]).map(Metered::sent));
    // Reading the counters takes a while, so rows are set against those that were published meanwhile.
    let (earlier, before) = (topology()?, sent());
    sleep(MEASURING).await;
    let (after, later) = (sent(), topology()?);

    let grown = after.iter().zip(&before).map(|(after, before)| {
        Vec::from_iter((0..).zip(after).map(|(index, it)| it - before.get(index).unwrap_or(&0)))
    });
    let grown = Vec::from_iter(grown);
    let (hub, sites) = grown.split_last().context("no nodes")?;
    let from_sites = sites.iter().flatten().sum::<u64>() / MEASURING.as_secs();
    let from_hub = hub.iter().sum::<u64>() / MEASURING.as_secs();
    let (earlier, later) = (Tally::of(&earlier), Tally::of(&later));
    Ok(json!({
        "fan_in": later.fan_in,
        "producer_fan_out": later.producer_fan_out,
        "legs": later.legs,
        "connections": grown.iter().flatten().filter(|&&bytes| bytes > 0).count(),
        "rows_per_second": (later.crossed - earlier.crossed) * grid::RATE / (later.published - earlier.published),
        "producers_bytes_per_second": from_sites,
        "consumers_bytes_per_second": if has_hub { from_hub } else { from_sites },
    }))
}

#[derive(Default)]
struct Tally {
    fan_in: usize,
    producer_fan_out: usize,
    legs: usize,
    published: u64,
    /// The rows that have gone from one node to another, on the legs that there are.
    crossed: u64,
}

impl Tally {
    fn of(topology: &Value) -> Self {
        fn list<'a>(object: &'a Value, key: &str) -> &'a [Value] {
            object[key].as_array().map_or(&[], Vec::as_slice)
        }
        let (publishers, mut tally) = (list(topology, "publishers"), Self::default());
        let mut readers =
            HashMap::<_, _>::from_iter(publishers.iter().map(|it| (it["name"].as_str(), (it, 0))));
        for subscriber in publishers.iter().chain(list(topology, "consumers")) {
            let legs = list(subscriber, "sources");
            (tally.fan_in, tally.legs) = (tally.fan_in.max(legs.len()), tally.legs + legs.len());
            for leg in legs {
                let Some((source, count)) = readers.get_mut(&leg["name"].as_str()) else {
                    continue;
                };
                *count += 1;
                if source["node"] != subscriber["node"] {
                    tally.crossed += leg["rows"].as_u64().unwrap_or(0);
                }
            }
        }
        for (producer, count) in readers.into_values().filter(|(it, _)| it["kind"] == "producer") {
            tally.producer_fan_out = tally.producer_fan_out.max(count);
            tally.published += producer["counters"]["rows"].as_u64().unwrap_or(0);
        }
        tally
    }
}
