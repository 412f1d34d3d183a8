//! What evaluation costs, in units of about a nanosecond.
//!
//! Work is counted from the rows at hand: their number, how many different texts they have, and how
//! long those are. Unlike time, that is the same on every run, however busy the machine.

use streamgrid_model::{Batch, Column, DataType, Values};

use crate::{check::Check, node::Node};

/// Making a column, however short.
const COLUMN: f64 = 40.0;

/// The work of filtering this many of a batch's rows by `node`.
pub(crate) fn of(node: &Node, batch: &Batch, rows: usize) -> f64 {
    let mut meter = Meter { batch, rows: rows as f64, work: 10.0 };
    meter.count(node);
    meter.work
}

/// The values of a TEXT expression. Most work is done once for each that differs.
#[derive(Clone, Copy)]
struct Texts {
    distinct: f64,
    length: f64,
}

struct Meter<'a> {
    batch: &'a Batch,
    rows: f64,
    work: f64,
}

impl Meter<'_> {
    /// Adds the work of a node, and tells of the text that went into its value.
    fn count(&mut self, node: &Node) -> Option<Texts> {
        let (per_row, texts) = match node {
            Node::Constant(_) => (0.3, None),
            Node::Column(column) => {
                let texts = self.texts(&self.batch.columns()[*column]);
                self.work += texts.map_or(0.0, |it| it.distinct * (10.0 + it.length / 16.0));
                (if texts.is_some() { 2.0 } else { 0.7 }, texts)
            }
            Node::Check(x, check) => {
                // A column is checked in place.
                let texts = match **x {
                    Node::Column(column) => self.texts(&self.batch.columns()[column]),
                    _ => self.count(x),
                };
                self.work += self.check(check, texts);
                return None;
            }
            Node::Not(x) => return self.count(x).and(None),
            Node::Connective { operands, .. } => (2.0, self.all(operands).and(None)),
            Node::Compare(_, x, y) => (self.all([&**x, y]).map_or(2.5, |_| 8.0), None),
            Node::Arithmetic(_, x, y) => (1.5, self.all([&**x, y])),
            Node::Shift(x, _) => (1.5, self.count(x)),
            Node::Coalesce(operands, _) => (6.0, self.all(operands)),
            Node::Case(branches, otherwise, _) => {
                let branches = branches.iter().flat_map(|(when, then)| [when, then]);
                (6.0, self.all(branches.chain([&**otherwise])))
            }
            Node::Call(function, arguments) => {
                let varying = arguments.iter().filter(|it| !matches!(it, Node::Constant(_)));
                let (is_unary, texts) = (varying.clone().count() == 1, self.all(varying));
                let calls = texts.filter(|_| is_unary).map_or(self.rows, |it| it.distinct);
                self.work += calls * function.cost(texts.map_or(0.0, |it| it.length));
                let is_text = function.result() == DataType::Text;
                (texts.map_or(0.0, |_| 3.0), texts.filter(|_| is_text))
            }
        };
        self.work += COLUMN + self.rows * per_row;
        texts
    }

    fn all<'n>(&mut self, nodes: impl IntoIterator<Item = &'n Node>) -> Option<Texts> {
        nodes
            .into_iter()
            .filter_map(|it| self.count(it))
            .max_by(|x, y| x.length.total_cmp(&y.length))
    }

    fn check(&self, check: &Check, texts: Option<Texts>) -> f64 {
        let each = match check {
            Check::IsNull => return self.rows * 0.5,
            Check::Compare(..) => 1.0,
            Check::In(set) => 2.0 + 1.5 * f64::from((set.len() + 1).ilog2()),
            Check::Like(_) => 4.0 + texts.map_or(0.0, |it| it.length / 16.0),
        };
        texts.map_or(self.rows * each, |it| COLUMN + self.rows * 1.5 + it.distinct * 6.0 * each)
    }

    fn texts(&self, column: &Column) -> Option<Texts> {
        if let Some(signal) = column.signals().first() {
            return Some(Texts { distinct: self.rows, length: 8.0 * signal.len() as f64 });
        }
        let Values::Text(dictionary, _) = column.values() else { return None };
        let entries = dictionary.iter().len().max(1) as f64;
        Some(Texts {
            distinct: entries.min(self.rows),
            length: dictionary.text().len() as f64 / entries,
        })
    }
}
