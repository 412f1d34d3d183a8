//! The indexes of an eddy's SteMs, and the links between them.

use std::{collections::BTreeMap, ops::RangeInclusive};

use streamgrid_model::{Expr, Field};

use super::flat::{Flat, Tie};
use crate::{
    operator::{
        Deadline,
        join::Keep,
        multiway::{End, Index, Input, Link, MAX_RESIDUALS},
    },
    optimise::all_of,
    program::join_condition::FAR,
};

/// An input, and one of its columns.
type Term = (usize, usize);

/// What ties two inputs together. Columns are the earlier input's and then the later's.
#[derive(Default)]
struct Bond {
    keys: Vec<[usize; 2]>,
    band: Option<([usize; 2], RangeInclusive<i128>)>,
}

/// Terms that are all equal in a result have one class, which is named by one of them.
#[derive(Default)]
struct Classes(BTreeMap<Term, Term>);

impl Classes {
    fn equate(&mut self, terms: [Term; 2]) {
        let [x, y] = terms.map(|term| *self.0.entry(term).or_insert(term));
        self.0.values_mut().filter(|class| **class == y).for_each(|class| *class = x);
    }

    fn of(&self, input: usize, column: usize) -> Term {
        self.0[&(input, column)]
    }

    /// Adds the equalities that other ties imply, and puts all in the one order in which indexes have them.
    fn complete(&self, [x, y]: [usize; 2], keys: &mut Vec<[usize; 2]>) {
        for (&(_, column), class) in self.0.range((x, 0)..(x + 1, 0)) {
            let partner = self.0.range((y, 0)..(y + 1, 0)).find(|(_, other)| *other == class);
            if !keys.iter().any(|key| self.of(x, key[0]) == *class) {
                keys.extend(partner.map(|(&(_, partner), _)| [column, partner]));
            }
        }
        keys.sort_by_key(|&key| (self.of(x, key[0]), key));
        keys.dedup();
    }
}

pub(super) struct Wiring {
    pub(super) inputs: Vec<Input>,
    /// For each input, its columns and then those that are computed for its indexes.
    pub(super) outputs: Vec<Vec<(Field, Expr)>>,
    pub(super) links: Vec<Link>,
    /// The conjuncts that the eddy routes to, and those for a filter above it.
    pub(super) residuals: Vec<Expr>,
    pub(super) rest: Vec<Expr>,
}

impl Wiring {
    /// `None` if there is an input that no index leads to.
    pub(super) fn of(flat: &Flat<'_, '_>) -> Option<Self> {
        let mut wiring = Self::unlinked(flat);
        let (mut bonds, mut classes) = (BTreeMap::<_, Bond>::new(), Classes::default());
        for tie in &flat.ties {
            let [x, y] = [wiring.term(flat, tie, 0)?, wiring.term(flat, tie, 1)?];
            let bond = bonds.entry([x.0, y.0]).or_default();
            match &tie.reach {
                // Two inputs meet in one join of the tree, which has one band.
                Some(reach) => bond.band = Some(([x.1, y.1], reach.clone())),
                None => {
                    bond.keys.push([x.1, y.1]);
                    classes.equate([x, y]);
                }
            }
        }
        // A sorted index finds rows by key alone as well, so those are made first.
        let mut sorted = Vec::from_iter(bonds);
        sorted.sort_by_key(|(_, bond)| bond.band.is_none());
        for (pair, Bond { mut keys, band }) in sorted {
            classes.complete(pair, &mut keys);
            let ends = [0, 1].map(|end| {
                let keys = keys.iter().map(|key| key[end]).collect();
                wiring.index(pair[end], keys, band.as_ref().map(|(columns, _)| columns[end]))
            });
            wiring.link(ends, band.map_or(-FAR..=FAR, |(_, reach)| reach));
        }
        wiring.add_shortcuts(&classes);
        wiring.is_connected().then_some(wiring)
    }

    fn unlinked(flat: &Flat<'_, '_>) -> Self {
        let tables = Vec::from_iter(flat.leaves.iter().map(|it| &it.branch.plan.tables()[0].name));
        let input = |place: usize| Input {
            name: match tables[..place].iter().filter(|&&other| other == tables[place]).count() {
                0 => tables[place].clone(),
                before => format!("{}#{}", tables[place], before + 1),
            },
            columns: flat.leaves[place].columns.clone(),
            indexes: Vec::new(),
            keep: flat.leaves[place].keep,
        };
        let outputs =
            flat.leaves.iter().map(|leaf| leaf.branch.edge.outputs(0..leaf.columns.len()));

        // One that needs every input has only one place.
        let (mut residuals, mut rest) = (Vec::new(), Vec::new());
        for conjunct in flat.residuals.iter().cloned() {
            let read = conjunct.columns();
            let needs_all =
                flat.leaves.iter().all(|it| read.iter().any(|c| it.columns.contains(c)));
            match needs_all || read.is_empty() || residuals.len() == MAX_RESIDUALS {
                true => rest.push(conjunct),
                false => residuals.push(conjunct),
            }
        }
        let inputs = (0..flat.leaves.len()).map(input).collect();
        Self { inputs, outputs: outputs.collect(), links: Vec::new(), residuals, rest }
    }

    /// The column that has one of a tie's values.
    fn term(&mut self, flat: &Flat<'_, '_>, tie: &Tie, end: usize) -> Option<Term> {
        let input = flat.leaf_of(&tie.terms[end])?;
        let (first, outputs) = (self.inputs[input].columns.start, &mut self.outputs[input]);
        let expr = tie.terms[end].substitute(&|column| Expr::Column(column - first));
        let column = outputs.iter().position(|(_, other)| *other == expr).unwrap_or_else(|| {
            let name = tie.terms[end].sql_over(&flat.edge.fields).to_string();
            outputs.push((Field::new(&name, tie.data_type), expr));
            outputs.len() - 1
        });
        Some((input, column))
    }

    fn index(&mut self, input: usize, keys: Vec<usize>, sorted_by: Option<usize>) -> End {
        let indexes = &mut self.inputs[input].indexes;
        let fits =
            |it: &Index| it.keys == keys && (sorted_by.is_none() || it.sorted_by == sorted_by);
        let index = indexes.iter().position(fits).unwrap_or_else(|| {
            indexes.push(Index { keys, sorted_by });
            indexes.len() - 1
        });
        End { input, index }
    }

    fn link(&mut self, [x, y]: [End; 2], reach: RangeInclusive<i128>) {
        let back = -reach.end()..=-reach.start();
        self.links.extend([Link { from: x, to: y, reach }, Link { from: y, to: x, reach: back }]);
    }

    /// Links inputs that are equal by way of a third, where that takes no further index.
    fn add_shortcuts(&mut self, classes: &Classes) {
        let mut ends = Vec::new();
        for (input, Input { indexes, .. }) in self.inputs.iter().enumerate() {
            for (index, Index { keys, .. }) in indexes.iter().enumerate() {
                let keys = Vec::from_iter(keys.iter().map(|&key| classes.of(input, key)));
                ends.extend((!keys.is_empty()).then_some((End { input, index }, keys)));
            }
        }
        for ((x, own), (y, other)) in ends.iter().flat_map(|x| ends.iter().map(move |y| (x, y))) {
            let joins = |it: &Link| (it.from.input, it.to.input) == (x.input, y.input);
            if x.input < y.input && own == other && !self.links.iter().any(joins) {
                self.link([*x, *y], -FAR..=FAR);
            }
        }
    }

    fn is_connected(&self) -> bool {
        let mut reached = vec![0];
        let leaves = |it: &Link, reached: &[usize]| {
            reached.contains(&it.from.input) && !reached.contains(&it.to.input)
        };
        while let Some(link) = self.links.iter().find(|it| leaves(it, &reached)) {
            reached.push(link.to.input);
        }
        reached.len() == self.inputs.len()
    }

    pub(super) fn label(&self, flat: &Flat<'_, '_>) -> String {
        let links = self.links.iter().step_by(2);
        let name = |end: End| &self.inputs[end.input].name;
        let pairs =
            Vec::from_iter(links.map(|it| format!("{} with {}", name(it.from), name(it.to))));
        let mut label = format!("Eddy joins {}", pairs.join(", "));
        if !self.residuals.is_empty() {
            label +=
                &format!(", if {}", all_of(self.residuals.clone()).sql_over(&flat.edge.fields));
        }
        label
    }

    pub(super) fn stem_label(&self, input: usize, for_ever: bool) -> String {
        let Input { name, indexes, keep, .. } = &self.inputs[input];
        let column = |&column: &usize| &*self.outputs[input][column].0.name;
        let index = |Index { keys, sorted_by }: &Index| {
            let keys = Vec::from_iter(keys.iter().map(column)).join(" AND ");
            match sorted_by.as_ref().map(column) {
                None => format!("hashed on {keys}"),
                Some(by) if keys.is_empty() => format!("sorted by {by}"),
                Some(by) => format!("on {keys} sorted by {by}"),
            }
        };
        let indexes = Vec::from_iter(indexes.iter().map(index)).join(" and ");
        match keep {
            Keep::Never => format!("SteM {name}, keeps nothing"),
            Keep::Until(Deadline::After { column: by, .. }) => {
                format!("SteM {name}, {indexes}, purged by {}", column(by))
            }
            _ if for_ever => format!("SteM {name}, {indexes}, kept for ever"),
            _ => format!("SteM {name}, {indexes}"),
        }
    }
}
