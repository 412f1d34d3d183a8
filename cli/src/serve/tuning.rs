//! How a node goes about its queries.

use clap::{Args, ValueEnum};
use streamgrid_node::Techniques;

#[derive(Debug, Args)]
pub(super) struct Tuning {
    /// Do without these ways of saving work, to measure them or to rule them out. No answer changes
    #[arg(long, value_name = "TECHNIQUE,…", value_delimiter = ',')]
    disable: Vec<Technique>,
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
        }
    }
}
