//! Reading once what the producers have stored: all of it, or the latest row of each channel.
//!
//! Republishers lag, so each producer's own node is asked, over one link per node, and read up to the
//! head that it announces. Every row that was acknowledged before is below that head. Republishers are read
//! for a range that the producer has lost, and for a producer that cannot be asked. In the latter case a
//! notice says that rows may be missing.
//!
//! Both kinds of answer are [`Release`]s in the shape of the scan, as a merge's are.

mod answer;
mod holders;
mod mend;
mod moving;
mod pull;
mod snapshot;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use futures_util::future::try_join_all;
use streamgrid_engine::{Filter, on_keys};
use streamgrid_model::{Channels, Expr};
use tokio::sync::mpsc;

use crate::{
    Grid, Leg, LinkError, Map, Notice, Position, Producer, Release, Scan, Source,
    merge::output::Output,
};
pub use answer::answer;
use pull::{Ask, Ending};
use snapshot::Reduction;
pub use snapshot::Snapshot;

/// What is left of a producer's part in an earlier snapshot.
#[derive(Clone, Copy, Debug)]
pub struct Remainder {
    /// It has been passed on up to here.
    pub after: Position,
    /// Its rows were chosen among those up to here.
    pub head: Position,
}

/// How much of a producer's stream has been read.
#[derive(Debug)]
struct Extent {
    producer: Arc<Producer>,
    /// The last position that was wanted.
    until: Position,
    /// Where its own log began.
    low: Option<Position>,
    /// Absent if nobody has said anything of it.
    reached: Option<Position>,
    /// Its node did not answer in full.
    missing: bool,
}

/// Sends the stored rows of `producers` that match `scan` to `output`, no faster than it takes them.
///
/// It has to be polled while `output` is full too, or sources would be taken for silent.
pub async fn history(
    grid: &dyn Grid,
    scan: Arc<Scan>,
    producers: Vec<Arc<Producer>>,
    output: mpsc::Sender<Release>,
) -> Result<(), LinkError> {
    let wanted = producers.into_iter().map(|producer| (producer, Position::MAX)).collect();
    gather(grid, scan, wanted, output).await.map(drop)
}

/// The latest row of each channel, where that matches `scan`. Each node reduces its own rows.
pub async fn latest(
    grid: &dyn Grid,
    scan: &Scan,
    producers: Vec<(Arc<Producer>, Option<Remainder>)>,
) -> Result<Snapshot, LinkError> {
    let table = &scan.table;
    let outputs = scan.projection.clone().unwrap_or_else(|| (0..table.columns.len()).collect());
    let mut columns = [&outputs[..], &scan.filter.columns(), &table.key, &[table.time]].concat();
    columns.sort_unstable();
    columns.dedup();
    let early = scan.fence.iter().cloned().chain([on_keys(&scan.filter, table)]);
    let early = Expr::And(early.collect()).map_operands(&mut Expr::clone);
    let wide = Scan::new(scan.subscriber, table.clone(), early, Some(columns.clone()));
    let wide = Arc::new(Scan { latest: true, is_fenced: scan.is_fenced, ..wide });

    let (mut wanted, mut passed) = (Vec::new(), Map::default());
    for (producer, rest) in producers {
        passed.extend(rest.map(|rest| (producer.id, rest.after)));
        wanted.push((producer, rest.map_or(Position::MAX, |rest| rest.head)));
    }
    let (output, releases) = mpsc::channel(1);
    let (extents, mut reduction) = tokio::try_join!(
        gather(grid, wide.clone(), wanted, output),
        Reduction::of(&wide, releases)
    )?;
    let place = |column: &usize| columns.partition_point(|other| other < column);
    let outputs = Vec::from_iter(outputs.iter().map(place));
    reduction.select(&Filter::over(&scan.filter, &columns), &outputs);
    Ok(reduction.into_snapshot(extents, &passed))
}

/// Reads each producer up to its head, or up to the given position if that comes first.
async fn gather(
    grid: &dyn Grid,
    scan: Arc<Scan>,
    wanted: Vec<(Arc<Producer>, Position)>,
    output: mpsc::Sender<Release>,
) -> Result<Vec<Extent>, LinkError> {
    let mut nodes = Map::<_, Vec<_>>::default();
    for (producer, until) in wanted {
        let extent = Extent { producer, until, low: None, reached: None, missing: false };
        nodes.entry(extent.producer.node.clone()).or_default().push(extent);
    }
    let mut reads = Vec::new();
    for extents in nodes.into_values() {
        reads.push(gather_node(grid, &scan, extents, &output));
    }
    Ok(try_join_all(reads).await?.into_iter().flatten().collect())
}

async fn gather_node(
    grid: &dyn Grid,
    scan: &Arc<Scan>,
    mut extents: Vec<Extent>,
    output: &mpsc::Sender<Release>,
) -> Result<Vec<Extent>, LinkError> {
    let asks = Vec::from_iter(extents.iter().map(|Extent { producer, until, .. }| {
        let source = Source::Producer(producer.clone());
        Ask::on(&Leg { source, channels: Channels::all() }, producer, None, *until)
    }));
    let outcomes = pull::from_all(grid, scan, asks, Some(output)).await?;
    let mut notices = Output::default();
    for (extent, outcome) in extents.iter_mut().zip(outcomes) {
        let outcome = moving::follow(grid, scan, &extent.producer, outcome, output).await?;
        (extent.low, extent.reached) = (outcome.low, outcome.reached);
        if let Some(Ending::Failed(cause)) = outcome.ending {
            extent.missing = true;
            notices.notice(Notice::Missing { producer: extent.producer.name.clone(), cause });
        }
    }
    if !notices.is_empty() {
        _ = output.send(notices.finish()).await;
        let missing = Vec::from_iter(extents.iter_mut().filter(|extent| extent.missing));
        holders::read(grid, scan, missing, output).await?;
    }
    Ok(extents)
}
