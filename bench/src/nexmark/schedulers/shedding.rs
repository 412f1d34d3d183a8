//! What a query holds and gives when it sheds, against the exact one.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use streamgrid_engine::Scheduler;
use streamgrid_model::Schema;

use super::{Standing, events};

const SQL: &str = "SELECT window_start, auction, bidder, count(*) AS bids
                   FROM TUMBLE(bid, ts, INTERVAL '10 seconds')
                   GROUP BY window_start, auction, bidder
                   WITH (on_low_memory = 'shed')";

/// The budget is this fraction of what the exact query holds.
const FRACTION: usize = 4;

pub(super) fn print(schema: &Schema, events: u64) -> Result<()> {
    let slices = Vec::from_iter(events::generate_by(schema, events, 256));
    let run = |memory| -> Result<_> {
        let mut standing = Standing::with(SQL, schema, Scheduler::default(), memory)?;
        let mut rows = HashSet::new();
        for batch in standing.results(&slices)? {
            let texts = |row| Vec::from_iter(batch.row(row).map(|value| value.to_string()));
            rows.extend((0..batch.len()).map(texts));
        }
        Ok((standing, rows))
    };
    let (exact, all) = run(usize::MAX)?;
    let budget = exact.peak_bytes() / FRACTION;
    let (shedding, some) = run(budget)?;
    ensure!(shedding.is_approximate() && !exact.is_approximate(), "the notices are wrong");

    let [exact, budget, held] =
        [exact.peak_bytes(), budget, shedding.peak_bytes()].map(|it| it >> 10);
    let (part, wrong) =
        (100.0 * some.len() as f64 / all.len() as f64, some.difference(&all).count());
    println!("an exact query holds {exact} KiB; shedding in {budget} KiB, it holds {held} KiB");
    println!("it gives {part:.1}% of the {} groups, {wrong} of them with a wrong count", all.len());
    Ok(())
}
