//! Errors that point at a place in the SQL.

use std::fmt;

use sqlparser::tokenizer::Span;

use super::{MAX_DEPTH, names};
use crate::{Schema, Table};

/// SQL that was refused.
///
/// It is shown as one line of message, the line of SQL with carets under the place, and perhaps a
/// hint:
///
/// ```text
/// table `cpu` has no column `laod`
///   SELECT laod FROM cpu
///          ^^^^
/// hint: did you mean `load`?
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SqlError {
    kind: SqlErrorKind,
    message: String,
    place: Span,
    excerpt: Option<Box<str>>,
    hint: Option<Box<str>>,
}

/// What a caller may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SqlErrorKind {
    /// The SQL is wrong, unsupported, or past a limit.
    Invalid,
    /// It names a table that the schema does not have.
    UnknownTable,
    /// It goes beyond the [part](Schema::part) of the schema that the caller may see.
    Forbidden,
}

impl SqlError {
    /// What went wrong.
    pub fn kind(&self) -> SqlErrorKind {
        self.kind
    }

    pub(super) fn new(place: Span, message: impl Into<String>) -> Self {
        let kind = SqlErrorKind::Invalid;
        Self { kind, message: message.into(), place, excerpt: None, hint: None }
    }

    pub(super) fn unsupported(place: Span, what: impl fmt::Display) -> Self {
        Self::new(place, format!("{what} is not supported"))
    }

    pub(super) fn too_deep(place: Span) -> Self {
        Self::new(place, format!("the expression nests more than {MAX_DEPTH} levels deep"))
    }

    pub(crate) fn unknown_table(name: &str, schema: &Schema) -> Self {
        let shown = names::shown(name);
        let (kind, message) = match schema.is_part() {
            false => (SqlErrorKind::UnknownTable, format!("there is no table {shown}")),
            true => (
                SqlErrorKind::Forbidden,
                format!(
                    "permission denied: there is no table {shown} on which this token allows that"
                ),
            ),
        };
        let error = Self { kind, ..Self::new(Span::empty(), message) };
        match schema.iter().len() {
            0 if schema.is_part() => error,
            _ => error.hint(names::suggestion(name, "tables", schema.names())),
        }
    }

    pub(crate) fn past_fence(table: &Table) -> Self {
        let message = format!(
            "the condition on {} is too large to be planned together with this token's",
            names::shown(&table.name)
        );
        Self::new(Span::empty(), message)
    }

    pub(super) fn place(&self) -> Span {
        self.place
    }

    pub(super) fn at(self, place: Span) -> Self {
        Self { place, ..self }
    }

    pub(super) fn hint(self, hint: impl Into<Box<str>>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Gives it a hint unless it has one.
    pub(super) fn or_hint(self, hint: &str) -> Self {
        if self.hint.is_some() { self } else { self.hint(hint) }
    }

    /// Keeps the part of `sql` that the error is about.
    pub(super) fn quoting(self, sql: &str) -> Self {
        Self { excerpt: excerpt(sql, self.place).map(Into::into), ..self }
    }
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(excerpt) = &self.excerpt {
            write!(f, "\n{excerpt}")?;
        }
        if let Some(hint) = &self.hint {
            write!(f, "\nhint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for SqlError {}

/// The line on which `place` starts, cut around it, and a line of carets.
fn excerpt(sql: &str, place: Span) -> Option<String> {
    const WIDTH: usize = 100;
    const LEAD: usize = 40;

    if sql.trim().is_empty() {
        return None;
    }
    // Lines and columns count from 1, and columns count characters.
    let line = sql.split('\n').nth(place.start.line.checked_sub(1)? as usize)?.trim_end();
    let length = line.chars().count();
    let start = (place.start.column.saturating_sub(1) as usize).min(length);
    let one_line = place.end.line == place.start.line;
    let end = if one_line { place.end.column.saturating_sub(1) as usize } else { length };

    let from = start.saturating_sub(LEAD).min(length.saturating_sub(WIDTH));
    let to = length.min(from + WIDTH);
    let shown = line.chars().take(to).skip(from).map(|c| if c.is_control() { ' ' } else { c });
    let shown: String = shown.collect();
    let number = sql.trim_end().contains('\n').then(|| format!("line {}: ", place.start.line));
    let before = format!("  {}{}", number.unwrap_or_default(), if from > 0 { "…" } else { "" });
    let after = if to < length { "…" } else { "" };
    let indent = " ".repeat(before.chars().count() + start - from);
    let carets = "^".repeat(end.min(to).saturating_sub(start).max(1));
    Some(format!("{before}{shown}{after}\n{indent}{carets}"))
}
