//! How a table that exists becomes the one that is declared, if it can without losing rows.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, bail, ensure};
use streamgrid_model::{
    Field, Table,
    sql::{quoted, quoted_text},
};

use super::step::{Change, Object, Step};

/// The changes of one `ALTER TABLE`. What the file does not mention stays as it is, since an option that
/// fell back to its default could expire rows.
#[derive(Default)]
pub(super) struct Alteration {
    clauses: Vec<String>,
    changed: Vec<String>,
    kept: Vec<String>,
}

impl Alteration {
    pub(super) fn columns(&mut self, known: &Table, wanted: &Table) -> Result<()> {
        let [has, wants] = [known, wanted].map(key);
        ensure!(has == wants, "its key is ({has}), not ({wants})");
        for Field { name, data_type, .. } in &wanted.columns {
            let shown = quoted(name);
            match exactly(known, name).or_else(|| known.columns.get(known.column(name)?)) {
                Some(it) if it.name != *name => {
                    bail!("its column is spelt {}, not {shown}", quoted(&it.name))
                }
                Some(it) if it.data_type != *data_type => {
                    bail!("its column {shown} is {}, not {data_type}", it.data_type)
                }
                Some(_) => {}
                None => {
                    self.clauses.push(format!("ADD COLUMN IF NOT EXISTS {shown} {data_type}"));
                    self.changed.push(format!("new column {shown} {data_type}"));
                }
            }
        }
        let others = known.columns.iter().filter(|it| exactly(wanted, &it.name).is_none());
        self.kept.extend(others.map(|it| format!("column {}", quoted(&it.name))));
        Ok(())
    }

    /// `given` names the options that the file writes out.
    pub(super) fn options(
        &mut self,
        known: &Table,
        wanted: &Table,
        given: &HashSet<String>,
    ) -> Result<()> {
        let [has, wants] = [known, wanted].map(|it| quoted(&it.columns[it.time].name));
        ensure!(has == wants, "its time_column is {has}, not {wants}");
        let options = known.options.entries().into_iter().zip(wanted.options.entries());
        for ((name, has), (_, wants)) in options.filter(|(has, wants)| has != wants) {
            let (has, wants) = (quoted_text(&has), quoted_text(&wants));
            if given.contains(name) {
                self.clauses.push(format!("SET ({name} = {wants})"));
                self.changed.push(format!("{name} from {has} to {wants}"));
            } else {
                self.kept.push(format!("{name} = {has}"));
            }
        }
        Ok(())
    }

    pub(super) fn sql(&self, table: &Table) -> Option<String> {
        let sql = format!("ALTER TABLE {} {}", quoted(&table.name), self.clauses.join(", "));
        (!self.clauses.is_empty()).then_some(sql)
    }

    pub(super) fn into_step(self, object: Object, table: &Table) -> Step {
        let change = self.sql(table).map_or(Change::None, |sql| Change::Alter(vec![sql]));
        let mut remarks = self.changed;
        if !self.kept.is_empty() {
            remarks.push(format!("keeps what the file leaves out ({})", self.kept.join(", ")));
        }
        Step { object, change, remarks }
    }
}

fn exactly<'a>(table: &'a Table, name: &str) -> Option<&'a Field> {
    table.columns.iter().find(|column| column.name == name)
}

/// In the order of the names, since any order gives the same channels.
fn key(table: &Table) -> String {
    let names = BTreeSet::from_iter(table.key.iter().map(|&it| quoted(&table.columns[it].name)));
    Vec::from_iter(names).join(", ")
}
