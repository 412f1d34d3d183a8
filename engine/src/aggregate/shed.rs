//! Shedding whole groups, which leaves the others exact.

use streamgrid_model::plan::Relief;

use super::{Grouping, Groups};
use crate::memory::relief::{Cut, Lever};

impl Grouping {
    /// There is none if rows can leave.
    pub(crate) fn lever(&self, relief: Relief) -> Option<Lever> {
        Lever::shedding(relief, "groups", &[&self.keys]).filter(|_| self.regime.only_grows())
    }
}

impl Groups {
    /// Drops the groups that are outside the sample.
    pub(crate) fn shed(&mut self, by: &Grouping, cut: Cut) {
        for group in (0..self.len()).rev() {
            if !cut.keeps(self.key(group)) {
                self.swap_remove(by, group);
            }
        }
        self.shrink_to_fit();
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.sizes.shrink_to_fit();
        self.states.shrink_to_fit();
    }
}
