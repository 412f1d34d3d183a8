//! The statements of a file that says what a grid is to have.

use std::collections::HashSet;

use sqlparser::{keywords::Keyword, tokenizer::Span};

use super::{
    Republisher, SqlError, Stream, create, republisher,
    screen::keyword,
    source::{self, Source},
    statement::{finish, parse_words},
    stream,
};
use crate::{Schema, Table};

/// What one `CREATE` declares. Whether it exists already makes no difference.
#[derive(Clone, Debug, PartialEq)]
pub enum Declaration {
    /// `CREATE TABLE`
    Table {
        /// Its id is nil.
        table: Box<Table>,
        /// The options that are written out.
        given: HashSet<String>,
    },
    /// `CREATE STREAM`
    Stream(Box<Stream>),
    /// `CREATE REPUBLISHER`
    Republisher(Box<Republisher>),
}

/// Reads a statement that starts on this `line` of its file. An error comes with its own line there.
pub fn declaration(
    sql: &str,
    line: usize,
    schema: &Schema,
) -> Result<Declaration, (usize, SqlError)> {
    source::with_tokens(sql, |tokens| read(Source::new(tokens), sql, schema)).map_err(|error| {
        let (Span { mut start, mut end }, above) = (error.place(), line.saturating_sub(1));
        for location in [&mut start, &mut end] {
            location.line = location.line.max(1) + above as u64;
        }
        let in_place = "\n".repeat(above) + sql;
        (start.line as usize, error.at(Span::new(start, end)).quoting(&in_place))
    })
}

/// A `CREATE` without its `IF NOT EXISTS`.
pub fn unconditional(sql: &str) -> String {
    use Keyword::*;
    match source::tokenize(sql).unwrap_or_default().get(2..5) {
        Some([a, b, c]) if [a, b, c].map(|it| keyword(&it.token)) == [IF, NOT, EXISTS] => {
            let [from, to] = [a.span.start, c.span.end].map(|at| stream::offset(sql, at));
            [&sql[..from], &sql[to..]].concat()
        }
        _ => sql.to_owned(),
    }
}

fn read(mut source: Source, sql: &str, schema: &Schema) -> Result<Declaration, SqlError> {
    let mut creates = |kind| {
        let found = parse_words(&mut source, ["CREATE", kind]);
        _ = found && source.parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS]);
        found
    };
    let declaration = if creates("TABLE") {
        let mut given = HashSet::new();
        Declaration::Table { table: create::table(&mut source, &mut given)?.into(), given }
    } else if creates("STREAM") {
        Declaration::Stream(stream::create(&mut source, sql, schema)?.into())
    } else if creates("REPUBLISHER") {
        Declaration::Republisher(republisher::create(&mut source, sql, schema)?.into())
    } else {
        let error = match source.parser.parse_keyword(Keyword::CREATE) {
            true => source.expected("TABLE, STREAM or REPUBLISHER"),
            false => source.expected("CREATE"),
        };
        return Err(error.hint(
            "the file says what is to exist: to alter a table, change its CREATE TABLE; \
             run other statements with `streamgrid sql`",
        ));
    };
    finish(&source).map(|()| declaration)
}
