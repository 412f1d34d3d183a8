//! `publish --create`: a table for the input.

use anyhow::{Context, Result, bail};
use streamgrid_client::ErrorKind;
use streamgrid_formats::{InferError, KeyHints, ReadOptions, Syntax, infer};
use streamgrid_model::{
    Schema, Table,
    sql::{self, Statement},
};

use super::{Input, Publish};
use crate::{
    output::{ClosedPipe, note, print},
    remote::Remote,
};

impl Publish {
    /// The table to publish to. If it is inferred, the `options` learn where the header was found.
    pub(super) async fn table(
        &self,
        remote: &Remote,
        input: &mut Input,
        syntax: Syntax,
        options: &mut ReadOptions,
    ) -> Result<Table> {
        match remote.find_table(&self.table).await? {
            Ok(table) if self.key.is_some() => {
                note(format_args!("note: table {} exists, and keeps its key", table.name));
                return Ok(table);
            }
            Ok(table) => return Ok(table),
            Err(unknown) if !self.create => {
                bail!("{unknown}\nhint: --create makes the table from the input")
            }
            Err(_) => {}
        }

        // SQL would fold it too, and would otherwise need quotes to tell it from another.
        let name = self.table.to_lowercase();
        let names = self
            .key
            .clone()
            .map(|names| Vec::from_iter(names.into_iter().filter(|it| !it.is_empty())));
        let hints = KeyHints { names: names.as_deref(), view: self.view() };
        let inferred = loop {
            let grew = input.extend_sample().await?;
            if input.has_lines {
                input.fill_sample().await?;
            }
            match infer(syntax, input.sample(), &name, hints, options) {
                Err(InferError::NoRows | InferError::NoPoints(_)) if grew => {}
                inferred => break inferred.with_context(|| input.name.clone())?,
            }
        };
        let Statement::CreateTable { table, .. } =
            sql::statement(&inferred.create, &Schema::default())?
        else {
            bail!("{} creates no table", inferred.create);
        };
        // A wrong view should leave no table behind.
        sql::producer_view(self.view(), &table)?;

        if !self.dry_run {
            match remote.client.execute(&inferred.create).await {
                Ok(outcome) => note(outcome.summary),
                // Another agent was quicker.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    return remote.table(&name).await;
                }
                Err(error) => return Err(error.into()),
            }
        }
        options.header_line = inferred.header_line;
        match print(format_args!("{};\n", inferred.create)) {
            // The rows are wanted even if the statement is not.
            Err(error) if !error.is::<ClosedPipe>() => Err(error),
            _ => Ok(table),
        }
    }
}
