//! One producer's join or leave in the registry's planner, against making every plan again.
//!
//! A site has 50 producers, and a region ten sites. Each region has a republisher, and so have nine of its
//! sites. There is a consumer for every ten producers.

use std::{hint::black_box, sync::Arc, time::Instant};

use anyhow::{Context, Result, ensure};
use streamgrid_model::{Comparison, Condition, Expr, Schema, Table, sql};
use streamgrid_registry::planner::{Planner, Role};
use uuid::Uuid;

use crate::{
    report::{conclude, median},
    standing,
};

const TABLE: &str =
    "CREATE TABLE cpu (site BIGINT, host BIGINT, load DOUBLE, PRIMARY KEY (site, host))";
const HOSTS: u64 = 50;
const SITES: u64 = 10;

/// How many producers join and leave in one run.
const VISITORS: u64 = 2000;

pub(crate) fn run(producers: u64, runs: u32, json: bool) -> Result<()> {
    let regions = producers.div_ceil(HOSTS * SITES);
    let (mut grid, mut tenfold) = (Grid::new(regions)?, Grid::new(10 * regions)?);
    let mut times = [const { Vec::new() }; 5];
    for _ in 0..runs {
        let run = [
            grid.visit(true)?,
            tenfold.visit(true)?,
            grid.plan_all(),
            grid.visit(false)?,
            tenfold.visit(false)?,
        ];
        times.iter_mut().zip(run).for_each(|(times, seconds)| times.push(seconds * 1e6));
    }
    grid.check()?;
    let labels = [
        "a join or leave",
        "the same in a tenfold grid",
        "every plan from scratch",
        "one under no republisher",
        "the same in a tenfold grid",
    ];
    let [join, larger, all, ..] = [0, 1, 2, 3, 4].map(|index| {
        let (middle, times) = (median(&mut times[index]), &times[index]);
        let (label, least, most) = (labels[index], times[0], times[times.len() - 1]);
        println!("{label:<28} {middle:>10.2} µs (from {least:.2} to {most:.2})");
        middle
    });
    println!("a tenfold grid costs a join {:.2}x", larger / join);
    conclude("planning", join, all, all / join, json);
    Ok(())
}

struct Grid {
    table: Arc<Table>,
    sites: u64,
    planner: Planner,
    subscribers: Vec<(Uuid, Role, Condition)>,
}

impl Grid {
    fn new(regions: u64) -> Result<Self> {
        let mut schema = Schema::default();
        standing::create(&mut schema, [TABLE.to_owned()])?;
        let table = schema.iter().next().context("no table")?.clone();
        let (sites, planner) = (regions * SITES, Planner::new(table.clone()));
        let mut grid = Self { table, sites, planner, subscribers: Vec::new() };
        for n in 0..sites * HOSTS {
            grid.planner.add_producer(Uuid::from_u64_pair(0, n), grid.host(n / HOSTS, n % HOSTS)?);
        }
        let region = |site: u64| {
            let first = site / SITES * SITES;
            let sites = Vec::from_iter((first..first + SITES).map(|it| it.to_string()));
            format!("site IN ({})", sites.join(", "))
        };
        for site in 0..sites {
            let view = if site % SITES == 0 { region(site) } else { format!("site = {site}") };
            let (id, view) = grid.subscribe(Role::Republisher, &view)?;
            grid.planner.add_republisher(id, &format!("r{site}"), view);
        }
        for n in 0..sites * HOSTS / 10 {
            let site = scatter(n) % sites;
            let wanted = match n % 100 {
                0 => "load > 0.99".to_owned(),
                1..20 => region(site),
                20..40 => format!("site = {site} AND host = {}", n % HOSTS),
                _ => format!("site = {site} AND load > 0.{n}"),
            };
            grid.subscribe(Role::Consumer, &wanted)?;
        }
        Ok(grid)
    }

    fn host(&self, site: u64, host: u64) -> Result<Condition> {
        let is = |column, n: u64| {
            let value = Expr::Literal(n.cast_signed().into());
            Expr::Compare(Comparison::Eq, Expr::Column(column).into(), value.into())
        };
        Ok(Condition::exact(&Expr::And(vec![is(0, site), is(1, host)]), &self.table)?)
    }

    fn subscribe(&mut self, role: Role, wanted: &str) -> Result<(Uuid, Condition)> {
        let id = Uuid::from_u64_pair(1, self.subscribers.len() as u64);
        let wanted = sql::view(wanted, &self.table)?.condition;
        self.planner.add_subscriber(id, role, wanted.clone());
        self.subscribers.push((id, role, wanted.clone()));
        Ok((id, wanted))
    }

    /// The seconds for one join or leave, at sites all over the grid; or if it is not `covered`, at others,
    /// where each consumer of every site has to read it.
    fn visit(&mut self, covered: bool) -> Result<f64> {
        let (first, readers) =
            if covered { (0, 1) } else { (self.sites, (self.sites * HOSTS / 10).div_ceil(100)) };
        let view = |n| self.host(first + scatter(n) % self.sites, HOSTS + n % HOSTS);
        let views = (0..VISITORS).map(view).collect::<Result<Vec<_>>>()?;
        let (id, start, mut changes) = (Uuid::max(), Instant::now(), 0);
        for view in &views {
            changes += self.planner.add_producer(id, view.clone()).len();
            changes += self.planner.remove_producer(id).len();
        }
        let seconds = start.elapsed().as_secs_f64() / (2 * VISITORS) as f64;
        ensure!(changes as u64 == 2 * VISITORS * readers, "{changes} plans have changed");
        Ok(seconds)
    }

    /// Fails unless, after all those changes and one more, every plan is the one from scratch.
    fn check(&mut self) -> Result<()> {
        self.planner.add_producer(Uuid::max(), self.host(0, HOSTS)?);
        for (id, role, wanted) in &self.subscribers {
            let fresh = self.planner.plan_afresh(*role, wanted);
            ensure!(self.planner.plan(*id) == Some(&fresh), "a plan differs from a fresh one");
        }
        Ok(())
    }

    /// The seconds for every subscriber's plan, with the publishers' indexes at hand.
    fn plan_all(&self) -> f64 {
        let start = Instant::now();
        for (_, role, wanted) in &self.subscribers {
            black_box(self.planner.plan_afresh(*role, wanted));
        }
        start.elapsed().as_secs_f64()
    }
}

fn scatter(n: u64) -> u64 {
    n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}
