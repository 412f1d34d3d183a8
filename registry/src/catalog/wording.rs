//! Legs in words. That takes microseconds for each, so it is done on copies, away from the catalog.

use std::{collections::HashMap, sync::Arc};

use streamgrid_model::{Channels, Condition, Expr, Table};
use streamgrid_proto::v1;
use uuid::Uuid;

/// One plan's legs.
pub(super) struct Legs {
    pub(super) table: Arc<Table>,
    pub(super) filter: Expr,
    /// The caller's, which is the same for all plans of a table.
    pub(super) fence: Option<Condition>,
    pub(super) legs: Vec<Leg>,
}

pub(super) struct Leg {
    pub(super) source: String,
    pub(super) is_producer: bool,
    pub(super) channels: Channels,
    pub(super) rows: u64,
}

/// Subscribers with one filter tend to have the same legs, which are worded once.
#[derive(Default)]
pub(super) struct Wordings(HashMap<(Uuid, String), HashMap<Channels, String>>);

impl Wordings {
    /// Republishers first, each kind by name.
    pub(super) fn sources(&mut self, legs: Legs) -> Vec<v1::Source> {
        let Legs { table, filter, fence, mut legs } = legs;
        let known = self.0.entry((table.id, filter.sql(&table).to_string())).or_default();
        let word = |channels: &Channels| {
            let clipped = fence.as_ref().map(|fence| channels.clipped(fence, &table));
            clipped.as_ref().unwrap_or(channels).to_expr(&filter, &table).sql(&table).to_string()
        };
        legs.sort_by(|a, b| (a.is_producer, &a.source).cmp(&(b.is_producer, &b.source)));
        let source = |Leg { source, channels, rows, .. }| {
            let r#where = known.entry(channels).or_insert_with_key(word).clone();
            v1::Source { name: source, r#where, rows }
        };
        legs.into_iter().map(source).collect()
    }
}

/// The topology, with its subscribers' sources yet to be filled in.
pub(crate) struct Topology {
    pub(super) grid: v1::GetTopologyResponse,
    /// For each of the publishers, and then each of the consumers.
    pub(super) plans: Vec<Option<Legs>>,
}

impl Topology {
    pub(crate) fn word(self) -> v1::GetTopologyResponse {
        let (Self { mut grid, plans }, mut wordings) = (self, Wordings::default());
        let publishers = grid.publishers.iter_mut().map(|it| &mut it.sources);
        let all = publishers.chain(grid.consumers.iter_mut().map(|it| &mut it.sources));
        for (sources, legs) in all.zip(plans) {
            sources.extend(legs.into_iter().flat_map(|legs| wordings.sources(legs)));
        }
        grid
    }
}
