//! `ALTER TABLE`, from the table's name on.
//!
//! Conditions, plans and stored rows name columns by index, and are not rewritten. So a table can only
//! gain nullable columns at its end, and change its options.

use std::collections::HashSet;

use sqlparser::{keywords::Keyword, tokenizer::Token};

use super::{
    MAX_COLUMNS, SqlError, create, names,
    screen::keyword,
    source::Source,
    statement::{name, unsupported_keyword},
};
use crate::{Field, Schema, Table};

const WHAT_CAN_CHANGE: &str = "ALTER TABLE can ADD COLUMN and SET (option = value); \
                       for other changes, create another table";

pub(super) fn table(source: &mut Source, schema: &Schema) -> Result<Table, SqlError> {
    let mut table = Table::clone(names::table(&name(source, "a table's name")?, schema)?);
    let mut seen = HashSet::new();
    loop {
        if source.parser.parse_keyword(Keyword::ADD) {
            add_column(source, &mut table)?;
        } else if source.parser.parse_keyword(Keyword::SET) {
            if let Some(time) = create::options(source, &mut table.options, &mut seen)? {
                let error = SqlError::unsupported(time.span, "changing the time_column");
                return Err(error.hint(WHAT_CAN_CHANGE));
            }
        } else {
            return Err(other_change(source).hint(WHAT_CAN_CHANGE));
        }
        if !source.parser.consume_token(&Token::Comma) {
            return Ok(table);
        }
    }
}

fn other_change(source: &Source) -> SqlError {
    use Keyword::*;
    let what = match keyword(&source.parser.peek_token_ref().token) {
        DROP => "dropping a column or key",
        RENAME => "renaming a table or column",
        ALTER | MODIFY | CHANGE => "changing a column or its type",
        _ => return source.expected("ADD COLUMN or SET"),
    };
    SqlError::unsupported(source.place(), what)
}

fn add_column(source: &mut Source, table: &mut Table) -> Result<(), SqlError> {
    use Keyword::*;
    let [first, second, third] = source.parser.peek_tokens_ref().map(|token| &token.token);
    if matches!(
        (keyword(first), keyword(second), keyword(third)),
        (PRIMARY | FOREIGN, KEY, _) | (CONSTRAINT, _, PRIMARY | UNIQUE | CHECK | FOREIGN)
    ) || (matches!(keyword(first), UNIQUE | CHECK | INDEX) && *second == Token::LParen)
    {
        let error = SqlError::unsupported(source.place(), "adding a key or constraint");
        return Err(error.hint(WHAT_CAN_CHANGE));
    }
    _ = source.parser.parse_keyword(COLUMN);
    let if_not_exists = source.parser.parse_keywords(&[IF, NOT, EXISTS]);
    let ident = name(source, "a column's name")?;
    let column = Field::new(names::declared(&ident)?, create::data_type(source)?);
    _ = source.parser.parse_keyword(NULL);
    match keyword(&source.parser.peek_token_ref().token) {
        NoKeyword => {}
        NOT | PRIMARY => {
            let message = "an added column is a measurement, which is NULL in earlier rows";
            return Err(SqlError::new(source.place(), message));
        }
        _ => return Err(unsupported_keyword(source)),
    }

    // Not only the exact name: a new column must not change what a name in a query means.
    match names::column(&ident, table).ok().map(|known| &table.columns[known]) {
        Some(known) if if_not_exists && known.data_type == column.data_type => {}
        Some(Field { name, data_type }) => {
            let (table, name) = (names::shown(&table.name), names::shown(name));
            let message = format!("table {table} already has a column {name}, of type {data_type}");
            return Err(SqlError::new(ident.span, message));
        }
        None if table.columns.len() >= MAX_COLUMNS => {
            return Err(create::too_many_columns(ident.span));
        }
        None => table.columns.push(column),
    }
    Ok(())
}
