//! What a tuple can be routed to: a SteM by way of some link, or a residual condition.

use std::ops::AddAssign;

use streamgrid_model::{DataType, Expr};

use super::{
    End, Link, MAX_INPUTS, Shape,
    directory::Entry,
    stem::{Slot, SteM},
};
use crate::{
    Failure,
    eddy::{routing::brief, work},
    filter::retain,
    node::Node,
    operator::Writer,
};

/// In the units of [`work`].
const HASH_PROBE: f64 = 40.0;
const SORTED_PROBE: f64 = 150.0;
const CANDIDATE: f64 = 15.0;
const VALUE: f64 = 10.0;
const COLUMN: f64 = 100.0;

/// A partial result: a row of each input that it has met.
#[derive(Clone, Copy)]
pub(super) struct Tuple {
    /// Which of the changes that are being routed it comes from.
    pub(super) seed: u32,
    pub(super) slots: [Slot; MAX_INPUTS],
}

/// The *done bits* of tuples: one for each input that they have met, and then one for each residual.
pub(super) type Done = u16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Module {
    /// By the link with this index.
    Probe(usize),
    Residual(usize),
}

/// What a module has been seen to do.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Traffic {
    pub(super) taken: f64,
    pub(super) given: f64,
    pub(super) work: f64,
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, more: Self) {
        self.taken += more.taken;
        self.given += more.given;
        self.work += more.work;
    }
}

struct Residual {
    sql: String,
    inputs: Vec<usize>,
    /// Over the columns of just those inputs, which have these `types`.
    node: Node,
    types: Vec<DataType>,
}

impl Residual {
    fn new(condition: &Expr, shape: &Shape) -> Self {
        let (read, columns_of) =
            (condition.columns(), |it: usize| shape.inputs[it].columns.clone());
        let is_read = |&input: &usize| read.iter().any(|it| columns_of(input).contains(it));
        let inputs = Vec::from_iter((0..shape.inputs.len()).filter(is_read));
        let columns = Vec::from_iter(inputs.iter().copied().flat_map(columns_of));
        Self {
            sql: brief(condition.sql_over(&shape.fields).to_string()),
            inputs,
            node: Node::new(condition, &|column| columns.partition_point(|&it| it < column)),
            types: columns.iter().map(|&column| shape.fields[column].data_type).collect(),
        }
    }
}

pub(super) struct Modules {
    pub(super) stems: Vec<SteM>,
    links: Vec<Link>,
    residuals: Vec<Residual>,
    /// How many columns a result has.
    width: usize,
}

impl Modules {
    pub(super) fn new(shape: &Shape, stems: Vec<SteM>) -> Self {
        let residuals = shape.residuals.iter().map(|it| Residual::new(it, shape)).collect();
        Self { stems, links: shape.links.clone(), residuals, width: shape.fields.len() }
    }

    pub(super) fn name(&self, module: Module) -> String {
        match module {
            Module::Probe(link) => format!("SteM {}", self.stems[self.links[link].to.input].name()),
            Module::Residual(residual) => self.residuals[residual].sql.clone(),
        }
    }

    pub(super) fn bit(&self, module: Module) -> Done {
        match module {
            Module::Probe(link) => 1 << self.links[link].to.input,
            Module::Residual(residual) => 1 << (self.stems.len() + residual),
        }
    }

    /// Where tuples can go next, which is nowhere once they have met every input. Only a link leads to
    /// a SteM, so no route has a cross product.
    pub(super) fn ready(&self, done: Done) -> impl Iterator<Item = Module> {
        let has = move |input: usize| done & 1 << input != 0;
        let is_whole = (0..self.stems.len()).all(has);
        let links = (0..self.links.len()).filter(move |&it| has(self.links[it].from.input));
        let residuals = (0..self.residuals.len())
            .filter(move |&it| !is_whole && self.residuals[it].inputs.iter().all(|&it| has(it)));
        let all = links.map(Module::Probe).chain(residuals.map(Module::Residual));
        all.filter(move |&module| done & self.bit(module) == 0)
    }

    /// The residuals that are left for the results.
    pub(super) fn outstanding(&self, done: Done) -> impl Iterator<Item = Module> {
        (0..self.residuals.len()).map(Module::Residual).filter(move |&it| done & self.bit(it) == 0)
    }

    /// The work of writing one result.
    pub(super) fn writing(&self) -> f64 {
        VALUE * self.width as f64
    }

    /// The fan-out and the work that are assumed of a module that no tuple has been to.
    pub(super) fn guess(&self, module: Module) -> (f64, f64) {
        match module {
            Module::Probe(link) => (1.0, self.lookup(&self.links[link]) + CANDIDATE),
            Module::Residual(residual) => {
                (0.5, VALUE * self.residuals[residual].types.len() as f64)
            }
        }
    }

    fn lookup(&self, Link { to, .. }: &Link) -> f64 {
        if self.stems[to.input].is_sorted(to.index) { SORTED_PROBE } else { HASH_PROBE }
    }

    /// Visits each row that a link finds for a tuple. The visitor gets the longer tuple, or nothing if
    /// another link, from an input that the tuple has also met, does not hold.
    #[inline]
    pub(super) fn probe<E>(
        &self,
        (link, done): (usize, Done),
        mut tuple: Tuple,
        traffic: &mut Traffic,
        mut visit: impl FnMut(Option<Tuple>) -> Result<(), E>,
    ) -> Result<(), E> {
        let link @ Link { from, to, reach } = &self.links[link];
        let (own, stem) = (self.entry(&tuple, *from), &self.stems[to.input]);
        let near = |distance: &i128| {
            (i128::from(own.position) + distance).clamp(i64::MIN.into(), i64::MAX.into()) as i64
        };
        let others = self.links.iter().filter(|it| {
            it.to.input == to.input && it.from.input != from.input && done & 1 << it.from.input != 0
        });
        *traffic += Traffic { taken: 1.0, given: 0.0, work: self.lookup(link) };
        stem.probe(to.index, &own.key, &(near(reach.start())..=near(reach.end())), |slot| {
            tuple.slots[to.input] = slot;
            traffic.work += CANDIDATE;
            if !others.clone().all(|other| self.holds(other, &tuple)) {
                return visit(None);
            }
            (0..stem.get(slot).copies).try_for_each(|_| {
                traffic.given += 1.0;
                visit(Some(tuple))
            })
        })
    }

    #[inline]
    fn entry(&self, tuple: &Tuple, End { input, index }: End) -> &Entry {
        self.stems[input].entry(tuple.slots[input], index)
    }

    fn holds(&self, link: &Link, tuple: &Tuple) -> bool {
        let (from, to) = (self.entry(tuple, link.from), self.entry(tuple, link.to));
        let distance = i128::from(to.position) - i128::from(from.position);
        from.key == to.key && link.reach.contains(&distance)
    }

    /// Adds to `passed` the tuples on which a residual holds.
    pub(super) fn check(
        &self,
        residual: usize,
        mut tuples: &[Tuple],
        traffic: &mut Traffic,
        passed: &mut Vec<Tuple>,
    ) -> Result<(), Failure> {
        let Residual { sql, inputs, node, types } = &self.residuals[residual];
        let mut writer = Writer::new(types);
        while !tuples.is_empty() {
            while let Some(tuple) = tuples.get(writer.len()).filter(|_| !writer.is_full()) {
                inputs
                    .iter()
                    .for_each(|&it| _ = writer.encoded(&self.stems[it].get(tuple.slots[it]).row));
                writer.end(0, false);
            }
            let batch = writer.finish().batch;
            let mut selection = Vec::from_iter(0..batch.len() as u32);
            retain(node, true, &batch, &mut selection).map_err(|cause| Failure::new(cause, sql))?;
            passed.extend(selection.iter().map(|&row| tuples[row as usize]));
            let taken = batch.len() as f64;
            let work =
                types.len() as f64 * (COLUMN + VALUE * taken) + work::of(node, &batch, batch.len());
            *traffic += Traffic { taken, given: selection.len() as f64, work };
            tuples = &tuples[batch.len()..];
        }
        Ok(())
    }
}
