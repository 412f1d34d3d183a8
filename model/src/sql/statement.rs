//! Statements about the schema.
//!
//! These are read with sqlparser's small rules (a keyword, a type), not its rule for statements,
//! which takes a column called `key` or `index` for a constraint and accepts scores of clauses that
//! would each have to be refused.

use std::{collections::HashSet, sync::Arc};

use sqlparser::{ast::Ident, keywords::Keyword, tokenizer::Token};

use super::{
    SqlError, alter, create, names,
    republisher::{self, Republisher},
    screen::keyword,
    source::{self, Source},
    stream::{self, Stream},
};
use crate::{Schema, Table};

/// A statement that reads or changes the schema.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// `CREATE TABLE`. Whether the name is free is for the caller to say.
    CreateTable {
        /// Its id is nil.
        table: Table,
        /// `IF NOT EXISTS`
        if_not_exists: bool,
    },
    /// `ALTER TABLE`: the table as it is to be. It has the same id, and its columns keep their places.
    AlterTable(Table),
    /// `DROP TABLE`
    DropTable {
        /// The table's name.
        name: String,
        /// Absent only after `IF EXISTS`.
        table: Option<Arc<Table>>,
    },
    /// `SHOW TABLES`
    ShowTables,
    /// `CREATE STREAM`. Whether the name is free, and the query fit to stand, is for the caller to say.
    CreateStream {
        /// As it is written.
        stream: Box<Stream>,
        /// `IF NOT EXISTS`
        if_not_exists: bool,
    },
    /// `DROP STREAM`
    DropStream {
        /// The stream's name.
        name: String,
        /// The table of that name, if there is one. It need not be a stream's.
        table: Option<Arc<Table>>,
        /// `IF EXISTS`
        if_exists: bool,
    },
    /// `SHOW STREAMS`
    ShowStreams,
    /// `SHOW PARTITIONS`
    ShowPartitions,
    /// `CREATE REPUBLISHER`. Whether the name is free is for the caller to say.
    CreateRepublisher {
        /// As it is written.
        republisher: Box<Republisher>,
        /// `IF NOT EXISTS`
        if_not_exists: bool,
    },
    /// `DROP REPUBLISHER`
    DropRepublisher {
        /// The republisher's name, in its own case.
        name: String,
        /// `IF EXISTS`
        if_exists: bool,
    },
    /// `SHOW REPUBLISHERS`
    ShowRepublishers,
    /// `DESCRIBE`
    Describe(Arc<Table>),
}

const STATEMENTS: &str = "the statements are CREATE, DROP and SHOW for tables, streams and \
                          republishers, ALTER TABLE and DESCRIBE";

/// Reads a statement about the schema.
pub fn statement(sql: &str, schema: &Schema) -> Result<Statement, SqlError> {
    use Keyword::*;
    source::with_tokens(sql, |tokens| {
        let mut source = Source::new(tokens);
        let statement = if source.parser.parse_keywords(&[CREATE, TABLE]) {
            let if_not_exists = source.parser.parse_keywords(&[IF, NOT, EXISTS]);
            let table = create::table(&mut source, &mut HashSet::new())?;
            Statement::CreateTable { table, if_not_exists }
        } else if source.parser.parse_keywords(&[ALTER, TABLE]) {
            Statement::AlterTable(alter::table(&mut source, schema)?)
        } else if source.parser.parse_keywords(&[DROP, TABLE]) {
            let if_exists = source.parser.parse_keywords(&[IF, EXISTS]);
            let name = name(&mut source, "a table's name")?;
            match names::table(&name, schema).cloned() {
                Ok(table) => Statement::DropTable { name: table.name.clone(), table: Some(table) },
                Err(_) if if_exists => {
                    Statement::DropTable { name: names::folded(&name), table: None }
                }
                Err(unknown) => return Err(unknown),
            }
        } else if source.parser.parse_keywords(&[SHOW, TABLES]) {
            Statement::ShowTables
        } else if source.parser.parse_keywords(&[CREATE, STREAM]) {
            let if_not_exists = source.parser.parse_keywords(&[IF, NOT, EXISTS]);
            let stream = Box::new(stream::create(&mut source, sql, schema)?);
            Statement::CreateStream { stream, if_not_exists }
        } else if source.parser.parse_keywords(&[DROP, STREAM]) {
            let if_exists = source.parser.parse_keywords(&[IF, EXISTS]);
            let name = name(&mut source, "a stream's name")?;
            let table = names::table(&name, schema).ok().cloned();
            Statement::DropStream { name: names::folded(&name), table, if_exists }
        } else if parse_words(&mut source, ["SHOW", "STREAMS"]) {
            Statement::ShowStreams
        } else if parse_words(&mut source, ["SHOW", "PARTITIONS"]) {
            Statement::ShowPartitions
        } else if parse_words(&mut source, ["CREATE", "REPUBLISHER"]) {
            let if_not_exists = source.parser.parse_keywords(&[IF, NOT, EXISTS]);
            let republisher = Box::new(republisher::create(&mut source, sql, schema)?);
            Statement::CreateRepublisher { republisher, if_not_exists }
        } else if parse_words(&mut source, ["DROP", "REPUBLISHER"]) {
            let if_exists = source.parser.parse_keywords(&[IF, EXISTS]);
            Statement::DropRepublisher { name: republisher::name(&mut source)?, if_exists }
        } else if parse_words(&mut source, ["SHOW", "REPUBLISHERS"]) {
            Statement::ShowRepublishers
        } else if source.parser.parse_one_of_keywords(&[DESCRIBE, DESC]).is_some() {
            if [TABLE, STREAM].into_iter().any(|word| source.parser.peek_keyword(word))
                && source.parser.peek_nth_token_ref(1).token != Token::EOF
            {
                source.parser.advance_token();
            }
            Statement::Describe(
                names::table(&name(&mut source, "a table's name")?, schema)?.clone(),
            )
        } else {
            return Err(other_statement(&source));
        };
        finish(&source).map(|()| statement)
    })
}

/// Refuses whatever follows a statement, and a clause by its name.
pub(super) fn finish(source: &Source) -> Result<(), SqlError> {
    match keyword(&source.parser.peek_token_ref().token) {
        Keyword::NoKeyword => source.finish(),
        Keyword::CREATE => Err(source.expected("`;` between statements")),
        _ => Err(unsupported_keyword(source)),
    }
}

/// For words that sqlparser has no keyword for.
pub(super) fn parse_words<const N: usize>(source: &mut Source, words: [&str; N]) -> bool {
    let found = source.parser.peek_tokens_ref::<N>().iter().zip(words).all(|(token, word)| {
        matches!(&token.token, Token::Word(it) if it.quote_style.is_none() && it.value.eq_ignore_ascii_case(word))
    });
    (0..N).filter(|_| found).for_each(|_| source.parser.advance_token());
    found
}

fn other_statement(source: &Source) -> SqlError {
    use Keyword::*;
    let [first, second] = source.parser.peek_tokens_ref();
    match keyword(&first.token) {
        SELECT | WITH => SqlError::new(first.span, "a query is not a statement about the schema")
            .hint("run it with `streamgrid query` or `streamgrid subscribe`"),
        EXPLAIN => unsupported_keyword(source).hint("give the query to `streamgrid explain`"),
        INSERT | COPY => unsupported_keyword(source).hint("send rows with `streamgrid publish`"),
        CREATE if keyword(&second.token) == OR => {
            SqlError::unsupported(first.span.union(&second.span), "CREATE OR REPLACE")
                .hint("DROP it first, which also drops its rows")
        }
        CREATE | ALTER | DROP | SHOW if second.token != Token::EOF => {
            let what = names::clipped(&format!("{first} {second}").to_uppercase());
            SqlError::unsupported(first.span.union(&second.span), what).hint(STATEMENTS)
        }
        NoKeyword | CREATE | ALTER | DROP | SHOW => source.expected("a statement").hint(STATEMENTS),
        _ => unsupported_keyword(source).hint(STATEMENTS),
    }
}

/// Refuses the next word by name.
pub(super) fn unsupported_keyword(source: &Source) -> SqlError {
    let word = source.parser.peek_token_ref().to_string();
    SqlError::unsupported(source.place(), word.to_uppercase())
}

/// Reads a name: any word that is quoted or not reserved.
pub(super) fn name(source: &mut Source, what: &str) -> Result<Ident, SqlError> {
    let Token::Word(word) = &source.parser.peek_token_ref().token else {
        return Err(source.expected(what));
    };
    if word.quote_style.is_none() && names::is_reserved(&word.value) {
        return Err(names::reserved(&word.value, source.place()));
    }
    source.parse(|parser| parser.parse_identifier())
}
