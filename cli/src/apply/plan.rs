//! From a file and what exists to the steps between them. No I/O.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use streamgrid_model::{
    Schema, Table,
    sql::{self, Declaration, Republisher, Statement, Stream, quoted},
};
use streamgrid_registry::foresee_stream;
use uuid::Uuid;

use super::{
    existing::Existing,
    script::Script,
    step::{Change, Object, Step},
    table::Alteration,
};

/// One step for each statement, or the first reason that the file cannot be applied.
pub(super) fn plan(script: &Script, existing: &Existing) -> Result<Vec<Step>> {
    let schema = existing.schema.clone();
    let mut planner =
        Planner { existing, schema, seen: HashMap::new(), new_streams: HashSet::new() };
    let steps = script.statements.iter().map(|statement| {
        let (sql, line) = (&statement.sql, statement.line);
        let declaration = sql::declaration(sql, line, &planner.schema)
            .map_err(|(line, error)| anyhow!("{}: {error}", script.place(line)))?;
        planner.step(declaration, sql, line).with_context(|| script.place(line))
    });
    steps.collect()
}

struct Planner<'a> {
    existing: &'a Existing,
    /// As it will be after the steps so far, for later statements to be read against.
    schema: Schema,
    /// The line on which each name is declared. A stream's counts as a table's.
    seen: HashMap<Object, usize>,
    new_streams: HashSet<String>,
}

impl Planner<'_> {
    fn step(&mut self, declaration: Declaration, sql: &str, line: usize) -> Result<Step> {
        let name = match &declaration {
            Declaration::Table { table, .. } => Object::Table(table.name.clone()),
            Declaration::Stream(stream) => Object::Table(stream.name.clone()),
            Declaration::Republisher(it) => Object::Republisher(it.name.clone()),
        };
        if let Some(first) = self.seen.insert(name, line) {
            bail!("this name is already declared on line {first}");
        }
        // With IF NOT EXISTS, whatever another caller has just created would pass uncompared.
        let sql = sql::unconditional(sql);
        // Any id will do that no other table has.
        let id = Uuid::from_u128(self.seen.len() as u128);
        match declaration {
            Declaration::Table { table, given } => self.table(Table { id, ..*table }, &given, &sql),
            Declaration::Stream(stream) => self.stream(id, &stream, &sql),
            Declaration::Republisher(republisher) => self.republisher(&republisher, &sql),
        }
    }

    fn table(&mut self, wanted: Table, given: &HashSet<String>, sql: &str) -> Result<Step> {
        let object = Object::Table(wanted.name.clone());
        let Some(known) = self.schema.named(&wanted.name).cloned() else {
            self.schema.insert(wanted.into());
            return Ok(Step::create(object, sql));
        };
        let is_stream = self.existing.streams.contains_key(&known.name);
        self.alter(object, &known, |alteration| {
            ensure!(!is_stream, "it is a stream");
            alteration.columns(&known, &wanted)?;
            alteration.options(&known, &wanted, given)
        })
    }

    fn stream(&mut self, id: Uuid, stream: &Stream, sql: &str) -> Result<Step> {
        let (object, (wanted, query)) =
            (Object::Stream(stream.name.clone()), foresee_stream(id, stream)?);
        let Some(known) = self.schema.named(&stream.name).cloned() else {
            self.check_node(stream.node.as_deref())?;
            self.new_streams.insert(stream.name.clone());
            self.schema.insert(wanted.into());
            return Ok(Step::create(object, sql));
        };
        let running = self.existing.streams.get(&stream.name);
        let is_same = running.is_some_and(|it| sql::is_same_query(&it.query, &query, &self.schema));
        self.alter(object, &known, |alteration| {
            let running = running.context("it is a table")?;
            ensure!(is_same, "it has another query, which SHOW STREAMS gives");
            let [has, wants] = [running.partitions, stream.partitions]
                .map(|count| count.map_or("none".into(), |count| count.to_string()));
            ensure!(has == wants, "partitions would go from {has} to {wants}");
            if let Some(node) = stream.node.as_ref().filter(|_| !running.node.is_empty()) {
                ensure!(*node == running.node, "its rows are on node {}, not {node}", running.node);
            }
            alteration.options(&known, &wanted, &stream.given)
        })
    }

    /// An error of `compare` is a difference that only dropping the table could remove.
    fn alter(
        &mut self,
        object: Object,
        known: &Table,
        compare: impl FnOnce(&mut Alteration) -> Result<()>,
    ) -> Result<Step> {
        let mut alteration = Alteration::default();
        if let Err(difference) = compare(&mut alteration) {
            let is_stream = self.existing.streams.contains_key(&known.name);
            bail!(
                "{object} cannot be changed without dropping its rows: {difference}\n\
                 hint: make the file agree, use another name, or first run DROP {} {}",
                if is_stream { "STREAM" } else { "TABLE" },
                quoted(&known.name),
            );
        }
        if let Some(sql) = alteration.sql(known)
            && let Statement::AlterTable(altered) = sql::statement(&sql, &self.schema)?
        {
            self.schema.insert(Arc::new(altered));
        }
        Ok(alteration.into_step(object, known))
    }

    /// One that differs is replaced: it holds only copies, and its readers go to its sources meanwhile.
    fn republisher(&self, wanted: &Republisher, sql: &str) -> Result<Step> {
        let Republisher { name, table, view, node, .. } = wanted;
        let object = Object::Republisher(name.clone());
        let Some(known) = self.existing.republishers.get(name) else {
            self.check_place(wanted)?;
            return Ok(Step::create(object, sql));
        };
        let mut remarks = Vec::new();
        if known.table != table.name {
            remarks.push(format!("table from {} to {}", known.table, table.name));
        } else if !sql::view(&known.view, table)?.condition.is_equivalent(&view.condition) {
            remarks.push(format!("view from {} to {}", known.view, view.expr.sql(table)));
        }
        if known.pinned != *node {
            let [has, wants] = [&known.pinned, node].map(|it| it.as_deref().unwrap_or("any"));
            remarks.push(format!("node from {has} to {wants}"));
        }
        if remarks.is_empty() {
            return Ok(Step { object, change: Change::None, remarks });
        }
        self.check_place(wanted)?;
        let drop = format!("DROP REPUBLISHER IF EXISTS {}", quoted(name));
        Ok(Step { object, change: Change::Alter(vec![drop, sql.to_owned()]), remarks })
    }

    fn check_place(&self, Republisher { name, table, node, .. }: &Republisher) -> Result<()> {
        // A stream's producer will have the stream's name.
        let is_taken = (*name == table.name && self.new_streams.contains(name))
            || self.existing.producers.contains(&(table.name.clone(), name.clone()));
        ensure!(!is_taken, "table {} already has a producer named {name}", table.name);
        self.check_node(node.as_deref())
    }

    fn check_node(&self, asked: Option<&str>) -> Result<()> {
        let nodes = &self.existing.nodes;
        let Some(name) = asked else {
            ensure!(nodes.values().any(|&it| it), "no node is running that could host it");
            return Ok(());
        };
        let near = sql::nearest(name, nodes.keys().map(String::as_str));
        let hint = near.map(|near| format!("; did you mean {near}?")).unwrap_or_default();
        let is_running =
            nodes.get(name).with_context(|| format!("there is no node named {name}{hint}"))?;
        ensure!(is_running, "node {name} is not running");
        Ok(())
    }
}
