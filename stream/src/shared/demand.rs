//! What consumers need of a shared leg, one by one and together.

use std::{collections::BTreeSet, sync::Arc};

use streamgrid_engine::Filter;
use streamgrid_model::{Condition, Expr, Table, sql};
use uuid::Uuid;

use crate::{Scan, Target};

/// What one scan needs.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Want {
    rows: Condition,
    /// Whether its sources would send it all of `rows`. If not, it could make a shared leg bring any number
    /// of rows that nobody wants, so it only joins one that has them anyway.
    exact: bool,
    /// Those that it is sent, and those that its filter reads.
    columns: BTreeSet<usize>,
}

impl Want {
    /// Absent unless it is a consumer's scan for rows.
    pub(crate) fn of(scan: &Scan) -> Option<Self> {
        let columns = scan.projection.as_ref()?.iter().copied().chain(scan.filter.columns());
        // A row on which the filter fails is due as an error, whatever the condition says of it.
        let can_fail = Filter::new(&scan.filter).can_fail();
        Some(Self {
            rows: if can_fail { Condition::always() } else { scan.condition.clone() },
            exact: Condition::exact(&scan.filter, &scan.table).is_ok(),
            columns: columns.collect(),
        })
    }
}

/// What a subscriber's node has to know to have it share a leg.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interest {
    pub(crate) want: Arc<Want>,
    /// The logs that the registry's plan has it read.
    pub reads: BTreeSet<Target>,
    /// The shared leg that it is reading in their place.
    pub member_of: Option<Uuid>,
}

/// The rows and columns that a shared leg brings.
#[derive(Clone, Debug, PartialEq)]
pub struct Demand {
    /// As it was when the demand was worked out.
    pub table: Arc<Table>,
    /// Holds on all the rows.
    pub filter: Expr,
    pub(super) condition: Condition,
    pub(super) columns: Vec<usize>,
}

impl Demand {
    /// One for as many of these consumers as it can serve without waste.
    pub fn of(table: Arc<Table>, interests: &[&Interest]) -> Self {
        let wants = interests.iter().map(|interest| &interest.want);
        let around = Condition::around(wants.clone().filter(|it| it.exact).map(|it| &it.rows));
        // Read as the other nodes will read it, since it may be past a limit.
        let filter = sql::filter(&around.to_expr(&table).sql(&table).to_string(), &table);
        let filter = filter.unwrap_or(Expr::Literal(true.into()));
        let condition = Condition::covering(&filter, &table);
        let served = wants.filter(|it| it.exact || it.rows.entails(&condition));
        let columns = BTreeSet::from_iter(served.flat_map(|it| &it.columns).copied());
        Self { table, filter, condition, columns: columns.into_iter().collect() }
    }

    /// Whether it has all that a consumer needs.
    pub fn covers(&self, Interest { want, .. }: &Interest) -> bool {
        want.columns.iter().all(|column| self.columns.binary_search(column).is_ok())
            && want.rows.entails(&self.condition)
    }
}
