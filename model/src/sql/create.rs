//! `CREATE TABLE`, from the table's name on.

use std::{collections::HashSet, time::Duration};

use sqlparser::{
    ast::Ident,
    keywords::Keyword,
    parser::Parser,
    tokenizer::{Span, Token},
};
use uuid::Uuid;

use super::{
    MAX_COLUMNS, SqlError, literal, names,
    screen::keyword,
    source::Source,
    statement::{name, unsupported_keyword},
};
use crate::{DataType, Field, Table, TableOptions, schema::InvalidOption};

/// What the event time is called in a table that declares none.
const DEFAULT_TIME_COLUMN: &str = "ts";

/// What has been read. Names are resolved at the end, since they may come before their columns.
#[derive(Default)]
struct Definition {
    columns: Vec<Field>,
    /// Where each column is declared.
    places: Vec<Span>,
    key: Vec<Ident>,
    /// Each `NULL` and `NOT NULL`: the column, whether it is said to be nullable, and where.
    nullability: Vec<(usize, bool, Span)>,
    time_column: Option<Ident>,
    options: TableOptions,
}

/// Notes the options that are `given`.
pub(super) fn table(source: &mut Source, given: &mut HashSet<String>) -> Result<Table, SqlError> {
    let name = names::declared(&name(source, "a table's name")?)?;
    if source.parser.peek_keyword(Keyword::AS) {
        return Err(SqlError::unsupported(source.place(), "CREATE TABLE … AS")
            .hint("to keep a query's result in a table, use CREATE STREAM name AS SELECT …"));
    }
    let mut definition = Definition::default();
    list(source, |source| definition.element(source))?;
    if source.parser.parse_keyword(Keyword::WITH) {
        definition.time_column = options(source, &mut definition.options, given)?;
    }
    definition.finish(name)
}

/// `(item, …)`
pub(super) fn list(
    source: &mut Source,
    mut item: impl FnMut(&mut Source) -> Result<(), SqlError>,
) -> Result<(), SqlError> {
    if !source.parser.consume_token(&Token::LParen) {
        return Err(source.expected("`(`"));
    }
    loop {
        item(source)?;
        if source.parser.consume_token(&Token::RParen) {
            return Ok(());
        }
        if !source.parser.consume_token(&Token::Comma) {
            return Err(source.expected("`,` or `)`"));
        }
    }
}

impl Definition {
    /// A column or a constraint. Either may start with a word such as `index`.
    fn element(&mut self, source: &mut Source) -> Result<(), SqlError> {
        use Keyword::*;
        let place = source.place();
        let [first, second, third] = source.parser.peek_tokens_ref().map(|token| &token.token);
        match (keyword(first), keyword(second), keyword(third)) {
            (PRIMARY, KEY, _) => {
                self.start_key(place)?;
                source.parse(|parser| parser.expect_keywords(&[PRIMARY, KEY]))?;
                list(source, |source| {
                    name(source, "a column's name").map(|name| self.key.push(name))
                })
            }
            (FOREIGN, KEY, _) => Err(SqlError::unsupported(place, "FOREIGN KEY")),
            (CONSTRAINT, NoKeyword, PRIMARY | UNIQUE | CHECK | FOREIGN) => {
                Err(SqlError::unsupported(place, "a named CONSTRAINT"))
            }
            (UNIQUE | CHECK | INDEX | KEY, ..) if *second == Token::LParen => {
                Err(unsupported_keyword(source))
            }
            _ => self.column(source),
        }
    }

    fn column(&mut self, source: &mut Source) -> Result<(), SqlError> {
        use Keyword::*;
        let ident = name(source, "a column's name")?;
        let name = names::declared(&ident)?;
        if self.columns.iter().any(|column| column.name == name) {
            let message = format!("the column {} is declared twice", names::shown(&name));
            return Err(SqlError::new(ident.span, message));
        }
        let column = self.columns.len();
        self.add(Field::new(name, data_type(source)?), ident.span)?;
        loop {
            let place = source.place();
            if source.parser.parse_keywords(&[PRIMARY, KEY]) {
                self.start_key(place)?;
                self.key.push(ident.clone());
            } else if source.parser.parse_keywords(&[NOT, NULL]) {
                let place = place.union(&source.parser.get_current_token().span);
                self.nullability.push((column, false, place));
            } else if source.parser.parse_keyword(NULL) {
                self.nullability.push((column, true, place));
            } else {
                return match keyword(&source.parser.peek_token_ref().token) {
                    DEFAULT | UNIQUE | CHECK | REFERENCES | CONSTRAINT | COLLATE | GENERATED
                    | COMMENT | AUTO_INCREMENT | AUTOINCREMENT | IDENTITY => {
                        Err(unsupported_keyword(source))
                    }
                    _ => Ok(()),
                };
            }
        }
    }

    fn add(&mut self, column: Field, place: Span) -> Result<(), SqlError> {
        if self.columns.len() == MAX_COLUMNS {
            return Err(too_many_columns(place));
        }
        self.columns.push(column);
        self.places.push(place);
        Ok(())
    }

    fn start_key(&self, place: Span) -> Result<(), SqlError> {
        if self.key.is_empty() {
            return Ok(());
        }
        Err(SqlError::new(place, "a table has only one PRIMARY KEY")
            .hint("for a key of several columns, write PRIMARY KEY (a, b) after them"))
    }

    /// The first TIMESTAMP column, which is added if there is none.
    fn default_time(&mut self) -> Result<usize, SqlError> {
        let columns = &self.columns;
        if let Some(first) = columns.iter().position(|c| c.data_type == DataType::Timestamp) {
            return Ok(first);
        }
        if let Some(taken) = columns.iter().position(|c| c.name == DEFAULT_TIME_COLUMN) {
            let message =
                "a table without a TIMESTAMP column gets one called `ts`, but that is taken";
            return Err(SqlError::new(self.places[taken], message)
                .hint("make this column a TIMESTAMP, or declare another that is"));
        }
        let last = self.places.last().copied().unwrap_or(Span::empty());
        self.add(Field::new(DEFAULT_TIME_COLUMN, DataType::Timestamp), last)?;
        Ok(self.columns.len() - 1)
    }

    fn finish(mut self, name: String) -> Result<Table, SqlError> {
        let time = self.default_time()?;
        let Self { columns, options, .. } = self;
        let mut table = Table { id: Uuid::nil(), name, columns, key: Vec::new(), time, options };
        if let Some(ident) = &self.time_column {
            table.time =
                table.find_column(&ident.value).or_else(|_| names::column(ident, &table))?;
            let found = table.columns[table.time].data_type;
            if found != DataType::Timestamp {
                let message = format!("the time_column must be a TIMESTAMP, but this is {found}");
                return Err(SqlError::new(ident.span, message));
            }
        }
        for ident in &self.key {
            let column = names::column(ident, &table)?;
            if table.is_key(column) {
                return Err(SqlError::new(ident.span, "the key has this column already"));
            }
            if column == table.time {
                return Err(SqlError::new(ident.span, "the event time cannot be part of the key")
                    .hint(
                        "the key names a channel, such as a host; it does not make rows unique",
                    ));
            }
            if table.columns[column].data_type == DataType::Signal {
                return Err(SqlError::new(ident.span, "a SIGNAL cannot be part of the key"));
            }
            table.key.push(column);
        }
        match self.nullability.iter().find(|(column, said, _)| *said != table.is_nullable(*column))
        {
            Some(&(_, true, place)) => {
                Err(SqlError::new(place, "key columns and the event time are never NULL"))
            }
            Some(&(_, false, place)) => {
                Err(SqlError::unsupported(place, "NOT NULL on a measurement")
                    .hint("only key columns and the event time are never NULL"))
            }
            None => Ok(table),
        }
    }
}

pub(super) fn data_type(source: &mut Source) -> Result<DataType, SqlError> {
    if !matches!(source.parser.peek_token_ref().token, Token::Word(_)) {
        return Err(source.expected("a type"));
    }
    let start = source.place();
    let written = source.parse(Parser::parse_data_type)?;
    literal::data_type(&written, start.union(&source.parser.get_current_token().span))
}

pub(super) fn too_many_columns(place: Span) -> SqlError {
    SqlError::new(place, format!("a table can have at most {MAX_COLUMNS} columns, with its time"))
}

/// `(option = value, …)`. Returns the `time_column`, which is not one of the `options`.
pub(super) fn options(
    source: &mut Source,
    options: &mut TableOptions,
    seen: &mut HashSet<String>,
) -> Result<Option<Ident>, SqlError> {
    let mut time_column = None;
    list(source, |source| {
        let (option, value) = option(source, seen)?;
        match names::folded(&option).as_str() {
            "time_column" => time_column = Some(value),
            _ => set(options, &option, &value, &["time_column"])?,
        }
        Ok(())
    })?;
    Ok(time_column)
}

/// `option = value`, for one that has not been `seen`.
pub(super) fn option(
    source: &mut Source,
    seen: &mut HashSet<String>,
) -> Result<(Ident, Ident), SqlError> {
    let ident = name(source, "an option's name")?;
    let option = names::folded(&ident);
    if !seen.insert(option.clone()) {
        let message = format!("the option {} is given twice", names::shown(&option));
        return Err(SqlError::new(ident.span, message));
    }
    if !source.parser.consume_token(&Token::Eq) {
        return Err(source.expected("`=`"));
    }
    let place = source.place();
    let value = match &source.parser.peek_token_ref().token {
        Token::SingleQuotedString(text) | Token::Number(text, false) => {
            Ident::with_span(place, text)
        }
        Token::Word(word) => word.to_ident(place),
        _ => return Err(source.expected("a value in single quotes")),
    };
    source.parser.advance_token();
    Ok((ident, value))
}

/// Sets one of a table's options. The statement has some `others` too.
pub(super) fn set(
    options: &mut TableOptions,
    ident: &Ident,
    value: &Ident,
    others: &[&str],
) -> Result<(), SqlError> {
    let option = names::folded(ident);
    let fault = match options.set(&option, &value.value) {
        Err(InvalidOption::Unknown) => {
            let known = options.entries();
            let known = known.iter().map(|&(name, _)| name).chain(others.iter().copied());
            let message = format!("there is no option {}", names::shown(&option));
            let hint = names::suggestion(&option, "options", known);
            return Err(SqlError::new(ident.span, message).hint(hint));
        }
        Err(invalid) => invalid.to_string(),
        Ok(()) if options.retention < Duration::from_secs(1) => "the least is 1 second".into(),
        Ok(()) if options.capacity(true) < 1024 => "the least is 1 KiB".into(),
        Ok(()) if options.idle_timeout.is_zero() => "it cannot be zero".into(),
        Ok(()) => return Ok(()),
    };
    Err(SqlError::new(value.span, format!("invalid {option}: {fault}")))
}
