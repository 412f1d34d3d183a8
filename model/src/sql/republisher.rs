//! `CREATE REPUBLISHER` and `DROP REPUBLISHER`, from the republisher's name on.

use std::{collections::HashSet, sync::Arc};

use sqlparser::{ast::Ident, keywords::Keyword, tokenizer::Token};

use super::{SqlError, View, create, names, source::Source, statement, stream, view};
use crate::{Schema, Table};

/// A named selection of one table's rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Republisher {
    /// As it is written, like any publisher's name.
    pub name: String,
    /// The text after `AS`.
    pub sql: String,
    /// What that reads.
    pub table: Arc<Table>,
    /// Which of its rows.
    pub view: View,
    /// `node`: where it is to run, and to stay.
    pub node: Option<String>,
}

/// `source` has the tokens of `sql`.
pub(super) fn create(
    source: &mut Source,
    sql: &str,
    schema: &Schema,
) -> Result<Republisher, SqlError> {
    let (name, mut node, mut seen) = (name(source)?, None, HashSet::new());
    if source.parser.parse_keyword(Keyword::WITH) {
        create::list(source, |source| {
            let (option, value) = create::option(source, &mut seen)?;
            if names::folded(&option) != "node" {
                let message = format!("there is no option {}", names::shown(&option.value));
                return Err(SqlError::new(option.span, message)
                    .hint("a republisher has only `node`, and otherwise its table's options"));
            }
            node = Some(exactly(value)?);
            Ok(())
        })?;
    }
    let (text, in_place) = stream::query_after_as(source, sql)?;
    let (table, view) = view::republisher(&in_place, schema)?;
    Ok(Republisher { name, sql: text.to_owned(), table, view, node })
}

pub(super) fn name(source: &mut Source) -> Result<String, SqlError> {
    let ident = statement::name(source, "a republisher's name")?;
    if matches!(source.parser.peek_token_ref().token, Token::Minus | Token::Period) {
        return Err(source.expected("the end of the name").hint("put the name in double quotes"));
    }
    exactly(ident)
}

/// A name that keeps its case, with or without quotes.
fn exactly(ident: Ident) -> Result<String, SqlError> {
    names::declared(&Ident { quote_style: Some('"'), ..ident })
}
