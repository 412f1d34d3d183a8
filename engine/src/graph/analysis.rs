//! What a graph tells `explain --analyze`.

use std::{fmt::Write, iter};

use bytesize::ByteSize;

use super::{Graph, Scheduler, fjord::CAPACITY, vertex::Figures};
use crate::{Finding, Program};

impl Graph {
    /// The operators as [`Program::explain`] draws them, each with what it has done so far, and with its
    /// virtual node if there are queues. It must be a graph of this `program`.
    pub fn analyze(&self, program: &Program) -> String {
        let (nodes, mut notes) = (self.virtual_nodes(), Vec::new());
        for (vertex, node) in iter::zip(&self.vertices, nodes) {
            let Figures { rows_in, rows_out, bytes, time } = vertex.figures;
            let mut note = format!("{rows_in} in, {rows_out} out");
            if bytes > 0 {
                let _ = write!(note, ", holds {}", ByteSize(bytes as u64));
            }
            if self.context.timekeeper.is_some() {
                let _ = write!(note, ", {time:.1?}");
            }
            if self.scheduler != Scheduler::DepthFirst {
                let _ = write!(note, "; node {node}");
            }
            if let Some(queue) = &vertex.queue {
                let kind = if queue.is_pulled { "pull" } else { "push" };
                let _ = write!(note, ", {kind} queue, peak {} of {CAPACITY}", queue.peak);
            }
            notes.push(format!("  ({note})"));
        }
        program.annotated(&notes)
    }

    /// How it is scheduled, what memory it has, and what its operators have to say of their techniques.
    pub fn findings(&self) -> Vec<Finding> {
        let text = match self.scheduler {
            Scheduler::DepthFirst => "depth-first: one virtual node, no queues".into(),
            scheduler => {
                let nodes = self.virtual_nodes().into_iter().max().unwrap_or(0);
                let queues = || self.vertices.iter().filter_map(|vertex| vertex.queue.as_ref());
                let pull = queues().filter(|queue| queue.is_pulled).count();
                let push = queues().count() - pull;
                format!("{scheduler}: {nodes} virtual nodes, {push} push and {pull} pull queues")
            }
        };
        let of_operators = self.vertices.iter().flat_map(|vertex| vertex.operator().findings());
        let own = [("scheduler", text), ("memory", self.holding())];
        let own = own.map(|(technique, text)| Finding { technique, text });
        own.into_iter().chain(of_operators).collect()
    }

    fn holding(&self) -> String {
        let size = |bytes: usize| ByteSize(bytes as u64);
        let mut text = format!("holds {} of a share of {}", size(self.bytes()), size(self.share()));
        if let Some(budget) = self.context.account.allowance.budget() {
            let _ = write!(text, ", in a budget of {}", size(budget));
        }
        if self.is_approximate() {
            let _ = write!(text, "; approximate: {}", self.measures());
        }
        text
    }

    /// For each vertex, the number of its virtual node, if there are queues.
    fn virtual_nodes(&self) -> Vec<usize> {
        let (mut nodes, mut count) = (Vec::new(), 0);
        for (vertex, inputs) in iter::zip(&self.vertices, &self.inputs) {
            let fused = inputs.first().filter(|_| vertex.queue.is_none());
            count += usize::from(fused.is_none());
            nodes.push(fused.map_or(count, |&(input, _)| nodes[input]));
        }
        nodes
    }
}
