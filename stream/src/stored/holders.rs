//! Reading from republishers what a producer that is out of reach would have sent.
//!
//! Each holds a range of its own: one may have started late, and another have been cut off early. So all
//! are asked for their ranges first, and then read one after the other, from the oldest on.

use std::{cmp::Reverse, sync::Arc};

use futures_util::{StreamExt, stream};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use super::{
    Extent,
    pull::{self, Ask, Ending, Outcome, PATIENCE},
};
use crate::{Grid, Leg, LinkError, Position, Release, Scan};

/// How many searches for holders are under way at a time.
const SEARCHES: usize = 16;

/// Legs that together have all that is wanted of a producer in `(low, head]`.
struct Route {
    legs: Vec<Leg>,
    low: Position,
    head: Position,
}

/// Takes each extent as far as the republishers that answer can.
pub(super) async fn read(
    grid: &dyn Grid,
    scan: &Arc<Scan>,
    mut extents: Vec<&mut Extent>,
    output: &mpsc::Sender<Release>,
) -> Result<(), LinkError> {
    let mut routes = find_routes(grid, scan, &extents).await?;
    loop {
        let (mut asks, mut readers) = (Vec::new(), Vec::new());
        for (index, (extent, routes)) in extents.iter().zip(&mut routes).enumerate() {
            let after = extent.reached.unwrap_or_default();
            routes.retain(|route| route.head > after);
            if let Some(Route { legs, head, .. }) = routes.pop() {
                asks.extend(
                    legs.iter().map(|leg| Ask::on(leg, &extent.producer, Some(after), head)),
                );
                readers.push((index, legs.len()));
            }
        }
        if asks.is_empty() {
            return Ok(());
        }
        let mut outcomes = pull::from_all(grid, scan, asks, Some(output)).await?.into_iter();
        for (index, legs) in readers {
            let reached = Vec::from_iter(outcomes.by_ref().take(legs).map(|leg| leg.reached));
            let least = reached.iter().copied().min().flatten();
            extents[index].reached = extents[index].reached.max(least);
            // Another route would repeat what the legs that got further have brought.
            if reached.iter().any(|&leg| leg != least) {
                routes[index].clear();
            }
        }
    }
}

/// For each extent the routes that answer, with the one to read first at the end.
async fn find_routes(
    grid: &dyn Grid,
    scan: &Scan,
    extents: &[&mut Extent],
) -> Result<Vec<Vec<Route>>, LinkError> {
    let deadline = Instant::now() + PATIENCE;
    let search =
        |extent: &&mut Extent| timeout_at(deadline, grid.find_holders(scan, &extent.producer));
    let searches = Vec::from_iter(extents.iter().map(search));
    let found: Vec<_> = stream::iter(searches).buffered(SEARCHES).collect().await;
    let found =
        Vec::from_iter(found.into_iter().map(|found| found.ok().flatten().unwrap_or_default()));

    let mut asks = Vec::new();
    for (Extent { producer, until, .. }, holders) in extents.iter().zip(&found) {
        asks.extend(
            holders.routes.iter().flatten().map(|leg| Ask::on(leg, producer, None, *until)),
        );
    }
    let bare =
        Scan::new(scan.subscriber, scan.table.clone(), scan.filter.clone(), Some(Vec::new()));
    let mut outcomes = pull::from_all(grid, &Arc::new(bare), asks, None).await?.into_iter();

    let mut measure = |legs: Vec<Leg>| {
        let outcomes = Vec::from_iter(outcomes.by_ref().take(legs.len()));
        let answered = |outcome: &Outcome| outcome.ending == Some(Ending::Done);
        let low = outcomes.iter().filter_map(|outcome| outcome.low).max()?;
        let head = outcomes.iter().map(|outcome| outcome.head).min()?;
        outcomes.iter().all(answered).then_some(Route { legs, low, head })
    };
    let routes = found.into_iter().map(|holders| {
        let mut routes = Vec::from_iter(holders.routes.into_iter().filter_map(&mut measure));
        routes.sort_by_key(|route| (Reverse(route.low), route.head));
        routes
    });
    Ok(routes.collect())
}
