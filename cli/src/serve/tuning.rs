//! How a node goes about its queries.

use clap::{
    Args, ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use streamgrid_node::{Scheduler, Techniques};

#[derive(Debug, Args)]
pub(super) struct Tuning {
    /// The most memory that all queries and subscriptions may hold together [default: half the machine's]
    #[arg(long, value_name = "SIZE", value_parser = super::query_memory)]
    pub(super) memory_budget: Option<usize>,
    /// Do without these ways of saving work, to measure them or to rule them out. No answer changes
    #[arg(long, value_name = "TECHNIQUE,…", value_delimiter = ',')]
    disable: Vec<Technique>,
    /// The order in which each query's operators run. No answer changes
    #[arg(long, value_name = "STRATEGY", value_parser = scheduler(), default_value_t)]
    scheduler: Scheduler,
    /// The most subscriptions that the node runs, where a join counts once for each table
    #[arg(long, value_name = "N", default_value_t = 16_384)]
    pub(super) max_subscriptions: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Technique {
    GroupedFilters,
    SharedLegs,
    SharedState,
    Pushdown,
    Eddies,
}

impl Tuning {
    pub(super) fn techniques(&self) -> Techniques {
        let uses = |technique| !self.disable.contains(&technique);
        Techniques {
            grouped_filters: uses(Technique::GroupedFilters),
            shared_legs: uses(Technique::SharedLegs),
            shared_state: uses(Technique::SharedState),
            pushdown: uses(Technique::Pushdown),
            eddies: uses(Technique::Eddies),
            scheduler: self.scheduler,
        }
    }
}

fn scheduler() -> impl TypedValueParser<Value = Scheduler> {
    PossibleValuesParser::new(Scheduler::ALL.map(Scheduler::name)).try_map(|name| name.parse())
}
