//! From tokens to [`syntax`](super::syntax).
//!
//! sqlparser reads the expressions. The clauses around them are read here with its small rules, as
//! statements are: its rule for queries knows no windows in brackets, takes columns such as `offset`
//! for keywords, and accepts scores of clauses that would each have to be refused.

mod from;
mod options;
mod select;
mod signal;
mod window;

use sqlparser::{
    ast::{self, Ident, OrderByExpr},
    keywords::Keyword::{self, *},
    tokenizer::{Span, Token, TokenWithSpan},
};

use super::{
    MAX_COLUMNS, MAX_OPERATORS, SqlError, names,
    screen::{self, keyword},
    source::Source,
    statement::{self, unsupported_keyword},
    syntax::{Alias, Body, Query},
};
use crate::plan::{Lifetime, Operator};

/// Words that start a clause, and so are aliases only after `AS`.
const CLAUSES: &str = "cross except fetch for full group having inner intersect join left limit \
    offset on order outer qualify right union until using";

/// The same, in other systems.
const FOREIGN_CLAUSES: &str = "anti asof cluster connect distribute emit into lateral \
    match_recognize minus natural pivot positional prewhere sample semi settings straight_join \
    tablesample unpivot window with";

pub(super) struct Reader {
    pub(super) source: Source,
    /// The queries and tables so far. A limit on them bounds the depth of the syntax.
    parts: usize,
}

impl Reader {
    pub(super) fn new(tokens: Vec<TokenWithSpan>) -> Self {
        Self { source: Source::new(tokens), parts: 0 }
    }

    /// Reads all the tokens as a query.
    pub(super) fn whole(&mut self) -> Result<(Query, Option<Lifetime>), SqlError> {
        let mut query = self.query()?;
        let lifetime = self.lifetime()?;
        query.relief = self.options()?;
        if self.source.is_at_end() { Ok((query, lifetime)) } else { Err(self.stuck("the end")) }
    }

    fn query(&mut self) -> Result<Query, SqlError> {
        self.count_part()?;
        let with = if self.eat(&[WITH]) { self.with()? } else { Vec::new() };
        let body = self.body()?;
        let start = self.source.place();
        let order = if self.eat(&[ORDER, BY]) { self.list(Self::sort_key)? } else { Vec::new() };
        let (mut limit, mut offset) = (None, None);
        loop {
            if limit.is_none() && self.eat(&[LIMIT]) {
                limit = Some(if self.eat(&[ALL]) { None } else { Some(self.count()?) });
            } else if offset.is_none() && self.eat(&[OFFSET]) {
                offset = Some(self.count()?);
                let _ = self.eat(&[ROWS]) || self.eat(&[ROW]);
            } else {
                break;
            }
        }
        let tail = (self.source.place() != start).then_some(start);
        Ok(Query {
            with,
            body,
            order,
            limit: limit.flatten(),
            offset: offset.unwrap_or(0),
            tail,
            relief: None,
        })
    }

    fn with(&mut self) -> Result<Vec<(Alias, Query)>, SqlError> {
        if self.keyword(0) == RECURSIVE && self.keyword(1) != AS {
            return Err(SqlError::unsupported(self.source.place(), "WITH RECURSIVE"));
        }
        self.list(|reader| {
            let alias = reader.alias_with_columns()?;
            reader.expect(&[AS])?;
            if matches!(reader.keyword(0), MATERIALIZED | NOT) {
                return Err(SqlError::unsupported(reader.source.place(), "[NOT] MATERIALIZED"));
            }
            Ok((alias, reader.parenthesised(Self::query)?))
        })
    }

    /// `INTERSECT` binds more tightly than `UNION` and `EXCEPT`.
    fn body(&mut self) -> Result<Body, SqlError> {
        let mut body = self.intersection()?;
        while matches!(self.keyword(0), UNION | EXCEPT) {
            body = self.combine(body, Self::intersection)?;
        }
        Ok(body)
    }

    fn intersection(&mut self) -> Result<Body, SqlError> {
        let mut body = self.term()?;
        while self.keyword(0) == INTERSECT {
            body = self.combine(body, Self::term)?;
        }
        Ok(body)
    }

    fn combine(
        &mut self,
        left: Body,
        right: fn(&mut Self) -> Result<Body, SqlError>,
    ) -> Result<Body, SqlError> {
        let word = self.source.parser.next_token();
        let all = !self.eat(&[DISTINCT]) && self.eat(&[ALL]);
        if self.keyword(0) == BY {
            return Err(SqlError::unsupported(self.source.place(), "BY NAME")
                .hint("list the columns in the same order on both sides"));
        }
        let operator = match keyword(&word.token) {
            UNION => Operator::Union,
            EXCEPT => Operator::Except { all },
            _ => Operator::Intersect { all },
        };
        Ok(Body::Combine { operator, all, place: word.span, sides: [left, right(self)?].into() })
    }

    fn term(&mut self) -> Result<Body, SqlError> {
        match (self.peek(0), self.keyword(0)) {
            (Token::LParen, _) => Ok(Body::Nested(self.parenthesised(Self::query)?.into())),
            (_, SELECT) => Ok(Body::Select(self.select()?.into())),
            (_, VALUES) => Err(unsupported_keyword(&self.source)),
            _ => Err(self
                .source
                .expected("SELECT")
                .hint("a query looks like SELECT * FROM cpu WHERE load > 0.5")),
        }
    }

    fn sort_key(&mut self) -> Result<OrderByExpr, SqlError> {
        if self.keyword(0) == ALL {
            return Err(SqlError::unsupported(self.source.place(), "ORDER BY ALL")
                .hint("list the columns, or their numbers"));
        }
        let expr = self.expression()?;
        let sort = self.source.parser.parse_one_of_keywords(&[ASC, DESC]).map(|word| match word {
            DESC => ast::OrderBySort::Desc,
            _ => ast::OrderBySort::Asc,
        });
        let nulls_first = if self.eat(&[NULLS, FIRST]) {
            Some(true)
        } else {
            self.eat(&[NULLS, LAST]).then_some(false)
        };
        Ok(OrderByExpr {
            expr,
            options: ast::OrderByOptions { sort, nulls_first },
            with_fill: None,
        })
    }

    fn alias(&mut self) -> bool {
        let word = self.peek(0).to_string();
        let is_taken = names::is_reserved(&word) || is_in(CLAUSES, &word);
        let is_word = matches!(self.peek(0), Token::Word(_) | Token::SingleQuotedString(_));
        self.eat(&[AS]) || (is_word && !is_taken && !is_in(FOREIGN_CLAUSES, &word))
    }

    fn alias_with_columns(&mut self) -> Result<Alias, SqlError> {
        let name = self.name("a name")?;
        let columns = if *self.peek(0) == Token::LParen { self.columns()? } else { Vec::new() };
        Ok(Alias { name, columns })
    }

    /// Names in parentheses.
    fn columns(&mut self) -> Result<Vec<Ident>, SqlError> {
        self.parenthesised(|reader| reader.list(Self::column))
    }

    fn column(&mut self) -> Result<Ident, SqlError> {
        self.name("a column's name")
    }

    fn name(&mut self, what: &str) -> Result<Ident, SqlError> {
        match self.peek(0) {
            Token::SingleQuotedString(_) => Err(screen::misplaced_text(&self.source)),
            Token::Char('`') => {
                Err(SqlError::unsupported(self.source.place(), "a name in backticks")
                    .hint(screen::QUOTES))
            }
            _ => statement::name(&mut self.source, what),
        }
    }

    fn expression(&mut self) -> Result<ast::Expr, SqlError> {
        screen::expression(&mut self.source)
    }

    /// A number of rows.
    fn count(&mut self) -> Result<u64, SqlError> {
        if let Token::Number(digits, false) = self.peek(0)
            && let Ok(count) = digits.parse::<i64>()
        {
            self.source.parser.advance_token();
            return Ok(count.unsigned_abs());
        }
        Err(self.source.expected("a whole number"))
    }

    fn list<T>(
        &mut self,
        item: impl Fn(&mut Self) -> Result<T, SqlError>,
    ) -> Result<Vec<T>, SqlError> {
        let mut items = vec![item(self)?];
        while self.source.parser.consume_token(&Token::Comma) {
            if items.len() == MAX_COLUMNS {
                let message = format!("a list can have at most {MAX_COLUMNS} columns");
                return Err(SqlError::new(self.source.place(), message));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn parenthesised<T>(
        &mut self,
        inside: impl FnOnce(&mut Self) -> Result<T, SqlError>,
    ) -> Result<T, SqlError> {
        self.symbol(Token::LParen)?;
        let inside = inside(self)?;
        self.symbol(Token::RParen)?;
        Ok(inside)
    }

    fn count_part(&mut self) -> Result<(), SqlError> {
        self.parts += 1;
        if self.parts > MAX_OPERATORS {
            let message = format!("a query can have at most {MAX_OPERATORS} subqueries and tables");
            return Err(SqlError::new(self.source.place(), message));
        }
        Ok(())
    }

    fn peek(&self, ahead: usize) -> &Token {
        &self.source.parser.peek_nth_token_ref(ahead).token
    }

    fn keyword(&self, ahead: usize) -> Keyword {
        keyword(self.peek(ahead))
    }

    fn eat(&mut self, words: &[Keyword]) -> bool {
        self.source.parser.parse_keywords(words)
    }

    /// Also for words that sqlparser does not know as keywords.
    fn eat_word(&mut self, word: &str) -> bool {
        let is_next = self.peek(0).to_string().eq_ignore_ascii_case(word);
        if is_next {
            self.source.parser.advance_token();
        }
        is_next
    }

    fn expect(&mut self, words: &[Keyword]) -> Result<(), SqlError> {
        words.iter().try_for_each(|&word| {
            if self.eat(&[word]) { Ok(()) } else { Err(self.stuck(&format!("{word:?}"))) }
        })
    }

    fn symbol(&mut self, symbol: Token) -> Result<(), SqlError> {
        let is_next = self.source.parser.consume_token(&symbol);
        if is_next { Ok(()) } else { Err(self.stuck(&format!("`{symbol}`"))) }
    }

    /// From `start` to the end of the last token that was read.
    fn since(&self, start: Span) -> Span {
        start.union(&self.source.parser.get_current_token().span)
    }

    /// Why the next token is not `what`: it starts what is not supported, or a keyword is misspelt.
    fn stuck(&self, what: &str) -> SqlError {
        let word = self.peek(0).to_string();
        let unsupported = || unsupported_keyword(&self.source);
        match self.keyword(0) {
            NATURAL => unsupported().hint("name the columns: JOIN … USING (host)"),
            ASOF => unsupported().hint("write JOIN t FOR SYSTEM_TIME AS OF l.ts ON …"),
            SEMI | ANTI => unsupported().hint("use INTERSECT, EXCEPT, or LEFT JOIN with IS NULL"),
            MINUS => unsupported().hint("write EXCEPT"),
            FETCH => unsupported().hint("write LIMIT"),
            WINDOW => unsupported().hint("write OVER (PARTITION BY … ORDER BY …) in full"),
            INTO => unsupported().hint("write CREATE STREAM name AS SELECT …"),
            WITH => SqlError::unsupported(self.source.place(), "WITH in this place"),
            _ if is_in(FOREIGN_CLAUSES, &word) => unsupported(),
            _ => {
                let error = self.source.expected(what);
                let before = self.source.parser.get_current_token().to_string();
                let clauses = ["FROM", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT"];
                let slip = |word: &String| {
                    names::nearest(word, clauses.into_iter())
                        .filter(|near| !near.eq_ignore_ascii_case(word))
                };
                match [word, before].iter().find_map(slip) {
                    Some(keyword) => error.hint(format!("did you mean {keyword}?")),
                    None => error,
                }
            }
        }
    }
}

fn is_in(words: &str, word: &str) -> bool {
    words.split(' ').any(|other| other.eq_ignore_ascii_case(word))
}
