//! The topology for people: each subscriber, with its sources below it.
//!
//! A publisher can have several readers, so the hierarchy is no tree. Its sources are drawn under
//! its first mention only, which keeps the drawing to one line per leg.

use std::collections::{BTreeMap, HashMap, HashSet};

use streamgrid_proto::v1::{
    Consumer, Counters, GetTopologyResponse, Publisher, PublisherState, Source,
};

use super::{COUNTERS, kind_name, state_name};
use crate::output::{count, printable, width};
use crate::sample::shared_leg;

/// Draws each table's hierarchy from the top down, and then its consumers.
pub(crate) fn tree(grid: &GetTopologyResponse) -> String {
    let mut tables = BTreeMap::<&str, (Vec<_>, Vec<_>)>::new();
    grid.publishers.iter().for_each(|it| tables.entry(&it.table).or_default().0.push(it));
    grid.consumers.iter().for_each(|it| tables.entry(&it.table).or_default().1.push(it));
    let drawings = tables.into_iter().map(|(table, (publishers, consumers))| {
        format!("table {}\n{}", printable(table), draw(&publishers, &consumers))
    });
    let all = drawings.reduce(|all, drawing| all + "\n" + &drawing);
    all.unwrap_or_else(|| "no publishers or consumers\n".to_owned())
}

fn draw(publishers: &[&Publisher], consumers: &[&Consumer]) -> String {
    let mut drawing = Drawing {
        publishers: publishers.iter().map(|it| (&*it.name, Entry::from(*it))).collect(),
        drawn: HashSet::new(),
        lines: Vec::new(),
    };
    let read: HashSet<_> =
        publishers.iter().flat_map(|it| &it.sources).map(|it| &it.name).collect();
    for &top in publishers.iter().filter(|it| !read.contains(&it.name)) {
        drawing.drawn.insert(&top.name);
        drawing.add(top.into());
    }
    consumers.iter().for_each(|&consumer| drawing.add(consumer.into()));
    aligned(&drawing.lines)
}

/// A publisher or a consumer.
#[derive(Clone, Copy, Default)]
struct Entry<'a> {
    name: &'a str,
    role: &'a str,
    node: &'a str,
    /// Unless all is well.
    state: Option<&'a str>,
    /// The shared leg that it reads.
    via: Option<&'a str>,
    condition: &'a str,
    sources: &'a [Source],
    counters: Option<Counters>,
}

impl<'a> From<&'a Publisher> for Entry<'a> {
    fn from(it: &'a Publisher) -> Self {
        Self {
            name: &it.name,
            role: kind_name(it.kind()),
            node: &it.node,
            state: match it.state() {
                PublisherState::Serving => it.veiled.then_some("shown in part"),
                state => Some(state_name(state)),
            },
            via: None,
            condition: &it.view,
            sources: &it.sources,
            counters: it.counters,
        }
    }
}

impl<'a> From<&'a Consumer> for Entry<'a> {
    fn from(it: &'a Consumer) -> Self {
        Self {
            name: &it.name,
            role: "consumer",
            node: &it.node,
            state: None,
            via: shared_leg(it),
            condition: &it.r#where,
            sources: &it.sources,
            counters: it.counters,
        }
    }
}

struct Drawing<'a> {
    publishers: HashMap<&'a str, Entry<'a>>,
    drawn: HashSet<&'a str>,
    lines: Vec<Line>,
}

struct Line {
    /// The branch and name, the role, the counts and the condition.
    cells: [String; 4],
    /// A line below it, for a leg whose condition is neither its source's nor its reader's.
    leg: Option<String>,
}

impl<'a> Drawing<'a> {
    /// Walks with a stack of its own, since a hierarchy can be any number of levels deep.
    fn add(&mut self, top: Entry<'a>) {
        let cells = [top.name.to_owned(), top.place(), top.counts(None), top.condition.to_owned()];
        self.lines.push(Line { cells, leg: None });
        let mut path = vec![(top, top.sources.iter(), String::new())];
        while let Some((reader, legs, indent)) = path.last_mut() {
            let Some(leg) = legs.next() else {
                path.pop();
                continue;
            };
            let (branch, below) =
                if legs.len() == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            let gone = Entry { name: &leg.name, role: "gone", ..Entry::default() };
            let source = self.publishers.get(&*leg.name).copied().unwrap_or(gone);
            let repeated = !source.sources.is_empty() && !self.drawn.insert(source.name);

            let name =
                format!("{indent}{branch}{}{}", source.name, if repeated { " ↑" } else { "" });
            let counts = source.counts(reader.counters.map(|_| leg.rows));
            let cells = [name, source.place(), counts, source.condition.to_owned()];
            let indent = format!("{indent}{below}");
            let leg =
                (leg.r#where != source.condition && leg.r#where != reader.condition).then(|| {
                    let stem = if repeated || source.sources.is_empty() { ' ' } else { '│' };
                    format!("{indent}{stem}  sends {}", leg.r#where)
                });
            self.lines.push(Line { cells, leg });
            if !repeated {
                path.push((source, source.sources.iter(), indent));
            }
        }
    }
}

impl Entry<'_> {
    fn place(&self) -> String {
        let mut place = self.role.to_owned();
        if !self.node.is_empty() {
            place += &format!(" on {}", self.node);
        }
        if let Some(leg) = self.via {
            place += &format!(" via {leg}");
        }
        if let Some(state) = self.state {
            place += &format!(" ({state})");
        }
        place
    }

    /// `sent` is how many of its rows the reader above it has received. What is zero, or only
    /// repeats the number of rows, is left out.
    fn counts(&self, sent: Option<u64>) -> String {
        let mut counts = Vec::from_iter(self.counters.map(|counters| count(counters.rows, "row")));
        counts.extend(sent.map(|sent| format!("{sent} sent")));
        let counters = self.counters.unwrap_or_default();
        let others = COUNTERS.iter().map(|&(name, read)| (name, read(&counters)));
        counts.extend(others.filter_map(|(name, n)| match name {
            _ if n == 0 => None,
            "rows" | "received" | "retained" if n == counters.rows => None,
            "duplicates" | "gaps" | "agents" => Some(count(n, name.trim_end_matches('s'))),
            "lag" => Some(format!("lag {n}")),
            _ => Some(format!("{n} {name}")),
        }));
        counts.join(", ")
    }
}

fn aligned(lines: &[Line]) -> String {
    let widths: [_; 3] = std::array::from_fn(|column| {
        lines.iter().map(|line| width(&printable(&line.cells[column]))).max().unwrap_or(0)
    });
    let mut text = String::new();
    for Line { cells: [cells @ .., condition], leg } in lines {
        for (cell, widest) in cells.iter().zip(widths).filter(|&(_, widest)| widest > 0) {
            let cell = printable(cell);
            text.extend(["  ", &cell, &" ".repeat(widest - width(&cell))]);
        }
        text.extend(["  ", &printable(condition), "\n"]);
        if let Some(leg) = leg {
            text.extend(["  ", &printable(leg), "\n"]);
        }
    }
    text
}
