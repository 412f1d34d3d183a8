//! `CREATE STREAM`, from the stream's name on.

use std::{collections::HashSet, fmt::Debug, time::Duration};

use sqlparser::{
    ast::Ident,
    keywords::Keyword,
    tokenizer::{Location, Span, Token},
};

use super::{
    MAX_COLUMNS, SqlError, SqlErrorKind, create, names,
    source::{Source, tokenize},
    statement::name,
};
use crate::{Schema, SyncPolicy, TableOptions, plan, schema::MAX_DURATION};

const OWN_OPTIONS: [&str; 4] = ["time_column", "node", "start", "partitions"];

/// Each costs every reader a link, and every source a pass over its rows.
const MAX_PARTITIONS: u32 = 64;

/// A standing query whose result is a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Stream {
    /// That of its table.
    pub name: String,
    /// The text after `AS`.
    pub sql: String,
    /// What that says.
    pub query: plan::Query,
    /// For a result that has no event time: texts and queries that give the same rows with a time as
    /// one more column, the best first.
    pub timed: Vec<(String, plan::Query)>,
    /// Its table's.
    pub options: TableOptions,
    /// The options that are written out.
    pub given: HashSet<String>,
    /// `time_column`: which column of the result is the event time.
    pub time: Option<usize>,
    /// `node`: where it is to run.
    pub node: Option<String>,
    /// `start`: whether it leaves out the rows that its inputs already have.
    pub from_now: bool,
    /// `partitions`: into how many parts it is split, each with copies on two nodes.
    pub partitions: Option<u32>,
}

/// `source` has the tokens of `sql`.
pub(super) fn create(source: &mut Source, sql: &str, schema: &Schema) -> Result<Stream, SqlError> {
    let name = names::declared(&name(source, "a stream's name")?)?;
    if source.parser.peek_token_ref().token == Token::LParen {
        return Err(SqlError::unsupported(source.place(), "a list of a stream's columns")
            .hint("name them in the SELECT, with AS"));
    }
    let mut options = TableOptions {
        // Its rows are in order with its watermark, and each is final once a reader has had it.
        lateness: Duration::ZERO,
        sync: SyncPolicy::Always,
        // No clock stamps them, and the end of a window may rightly be far ahead.
        max_future: MAX_DURATION,
        ..Default::default()
    };
    let (mut time_column, mut node, mut from_now) = (None, None, false);
    let (mut seen, mut partitions) = (HashSet::new(), None);
    if source.parser.parse_keyword(Keyword::WITH) {
        create::list(source, |source| {
            let (option, value) = create::option(source, &mut seen)?;
            match names::folded(&option).as_str() {
                "time_column" => time_column = Some(value),
                "node" => node = Some(value.value),
                "start" => from_now = is_now(&value)?,
                "partitions" => partitions = Some((count_partitions(&value)?, option.span)),
                _ => create::set(&mut options, &option, &value, &OWN_OPTIONS)?,
            }
            Ok(())
        })?;
    }
    let place = source.parser.peek_nth_token_ref(1).span;
    let (text, in_place) = query_after_as(source, sql)?;
    let query = super::query(&in_place, schema);
    let query = query.map_err(|error| explain_cycle(error, source, &name))?;

    if !seen.contains("idle_timeout") {
        // Its readers wait for it for as long as it waits for its inputs.
        let waits = query.plan.tables().into_iter().map(|input| input.options.idle_timeout);
        options.idle_timeout = waits.fold(options.idle_timeout, Duration::max);
    }
    check_columns(&query, place)?;
    let partitions =
        partitions.map(|it| check_partitions(it, &query, node.is_some())).transpose()?;
    let columns = query.plan.fields.iter().take(query.width).map(|field| field.name.as_str());
    let time = time_column.map(|ident| {
        names::position(&ident.value, columns.clone()).ok_or_else(|| {
            let message = format!("the query has no column {}", names::shown(&ident.value));
            let hint = names::suggestion(&ident.value, "columns", columns);
            SqlError::new(ident.span, message).hint(hint)
        })
    });
    let (time, sql) = (time.transpose()?, text.to_owned());
    let timed = timed(&sql, &query, schema);
    Ok(Stream { name, sql, query, timed, options, given: seen, time, node, from_now, partitions })
}

/// Takes `AS` and the rest. Returns the query's text, and the same with blanks in place of what is
/// before it, which keep the places of its errors.
pub(super) fn query_after_as<'a>(
    source: &mut Source,
    sql: &'a str,
) -> Result<(&'a str, String), SqlError> {
    if !source.parser.parse_keyword(Keyword::AS) {
        return Err(source.expected("AS and a query"));
    }
    if source.is_at_end() {
        return Err(source.expected("a query"));
    }
    let (head, text) = sql.split_at(offset(sql, source.place().start));
    while !source.is_at_end() {
        source.parser.advance_token();
    }
    let blanks = head.chars().map(|c| if c == '\n' { c } else { ' ' });
    Ok((text.trim_end_matches([';', ' ', '\n']), String::from_iter(blanks) + text))
}

/// Tries the input's time column and `window_end` at the end of the `SELECT` list. It is the text that
/// changes, since that is what a node runs and what `SHOW STREAMS` shows.
fn timed(sql: &str, query: &plan::Query, schema: &Schema) -> Vec<(String, plan::Query)> {
    let Some((list, rest)) = end_of_list(sql).map(|end| sql.split_at(end)) else { return vec![] };
    let tables = query.plan.tables();
    let own = tables.first().map(|table| names::quoted(&table.columns[table.time].name));
    let variants = own.into_iter().chain(["window_end".into()]).filter_map(|column| {
        let sql = format!("{list}, {column}{rest}");
        let wider = super::query(&sql, schema).ok()?;
        // With DISTINCT or GROUP BY ALL, another column can make other rows.
        let is_same = matches!(wider.plan.operator, plan::Operator::Project(_))
            && are_alike(&wider.plan.inputs, &query.plan.inputs);
        (is_same && wider.width <= MAX_COLUMNS).then_some((sql, wider))
    });
    variants.collect()
}

/// Whether two texts are one query, but for layout, comments and case.
pub fn is_same_query(one: &str, other: &str, schema: &Schema) -> bool {
    match [one, other].map(|sql| super::query(sql, schema)) {
        [Ok(one), Ok(other)] => are_alike(&one, &other),
        _ => false,
    }
}

/// A plan with a NaN in it does not equal itself, but it is written out the same.
fn are_alike<T: Debug + PartialEq>(one: &T, other: &T) -> bool {
    one == other || format!("{one:?}") == format!("{other:?}")
}

/// Where the first `SELECT` list that is outside parentheses ends.
fn end_of_list(sql: &str) -> Option<usize> {
    let is = |token: &Token, keyword| matches!(token, Token::Word(word) if word.keyword == keyword);
    let (tokens, mut depth) = (tokenize(sql).ok()?, 0);
    let [last, _] = tokens.array_windows().find(|[last, next]| {
        depth += i32::from(last.token == Token::LParen) - i32::from(last.token == Token::RParen);
        depth == 0 && is(&next.token, Keyword::FROM) && !is(&last.token, Keyword::DISTINCT)
    })?;
    Some(offset(sql, last.span.end))
}

/// A result may have columns that a table may not, since an expression names its own.
fn check_columns(query: &plan::Query, place: Span) -> Result<(), SqlError> {
    if query.width > MAX_COLUMNS {
        return Err(create::too_many_columns(place));
    }
    for (number, field) in (1..).zip(&query.plan.fields[..query.width]) {
        names::declared(&Ident::with_quote('"', &field.name)).map_err(|error| {
            error.at(place).hint(format!("give column {number} of the result a name with AS"))
        })?;
    }
    Ok(())
}

fn count_partitions(value: &Ident) -> Result<u32, SqlError> {
    value.value.parse().ok().filter(|count| (1..=MAX_PARTITIONS).contains(count)).ok_or_else(|| {
        let message = format!("invalid partitions: expected a number from 1 to {MAX_PARTITIONS}");
        SqlError::new(value.span, message)
    })
}

fn check_partitions(
    (count, place): (u32, Span),
    query: &plan::Query,
    has_node: bool,
) -> Result<u32, SqlError> {
    if has_node {
        return Err(SqlError::new(place, "a stream with partitions cannot be given a node")
            .hint("the registry places its partitions, and moves them"));
    }
    if count > 1 && query.plan.partition_key().is_none() {
        return Err(unkeyed(place));
    }
    Ok(count)
}

pub(super) fn unkeyed(place: Span) -> SqlError {
    SqlError::new(place, "the query has no key by which it could be partitioned").hint(
        "one column, other than a window's bounds, must be in every GROUP BY, PARTITION BY and \
         join condition; partitions = 1 keeps the rows of any query on two nodes",
    )
}

fn is_now(value: &Ident) -> Result<bool, SqlError> {
    match value.value.to_lowercase().as_str() {
        "now" => Ok(true),
        "earliest" => Ok(false),
        _ => Err(SqlError::new(value.span, "invalid start: expected 'earliest' or 'now'")),
    }
}

/// Says so if the table that a query does not find is that of its own stream.
fn explain_cycle(error: SqlError, source: &Source, stream: &str) -> SqlError {
    let tokens = (0..).map(|index| source.parser.token_at(index));
    let mut tokens = tokens.take_while(|token| token.token != Token::EOF);
    match tokens.find(|token| token.span == error.place()).map(|token| &token.token) {
        Some(Token::Word(word))
            if error.kind() == SqlErrorKind::UnknownTable
                && names::folded(&word.to_ident(error.place())) == stream =>
        {
            SqlError::new(error.place(), "a stream cannot read itself: that would be a cycle")
        }
        _ => error,
    }
}

/// Lines and columns count from 1, and columns count characters.
pub(super) fn offset(sql: &str, at: Location) -> usize {
    let lines = sql.split_inclusive('\n').take(at.line.saturating_sub(1) as usize);
    let line: usize = lines.map(str::len).sum();
    let before = sql[line..].chars().take(at.column.saturating_sub(1) as usize);
    line + before.map(char::len_utf8).sum::<usize>()
}
