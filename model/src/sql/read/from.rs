//! `FROM`: tables, subqueries and joins.

use sqlparser::{
    keywords::Keyword::*,
    tokenizer::{Span, Token},
};

use super::Reader;
use crate::{
    plan::JoinKind,
    sql::{
        SqlError,
        statement::unsupported_keyword,
        syntax::{ColumnName, Constraint, Factor, From, Join, Rows},
    },
};

impl Reader {
    /// A comma binds less tightly than `JOIN`.
    pub(super) fn from(&mut self) -> Result<From, SqlError> {
        let mut left = self.joins()?;
        while *self.peek(0) == Token::Comma {
            let place = self.source.parser.next_token().span;
            let (right, kind, constraint) = (self.joins()?, JoinKind::Inner, Constraint::None);
            left = From::Join(Join { left, right, kind, constraint, place }.into());
        }
        Ok(left)
    }

    fn joins(&mut self) -> Result<From, SqlError> {
        let mut left = self.operand()?;
        loop {
            let (start, word) = (self.source.place(), self.keyword(0));
            let kind = match word {
                JOIN | INNER | CROSS => JoinKind::Inner,
                LEFT => JoinKind::Left,
                RIGHT => JoinKind::Right,
                FULL => JoinKind::Full,
                _ => return Ok(left),
            };
            if word != JOIN {
                self.source.parser.advance_token();
            }
            if kind != JoinKind::Inner {
                self.eat(&[OUTER]);
            }
            self.expect(&[JOIN])?;
            let place = self.since(start);
            let right = self.operand()?;
            let constraint = if word == CROSS { Constraint::None } else { self.constraint()? };
            left = From::Join(Join { left, right, kind, constraint, place }.into());
        }
    }

    fn constraint(&mut self) -> Result<Constraint, SqlError> {
        if self.eat(&[ON]) {
            Ok(Constraint::On(self.expression()?.into()))
        } else if self.eat(&[USING]) {
            Ok(Constraint::Using(self.columns()?))
        } else {
            Err(self.stuck("ON or USING"))
        }
    }

    fn operand(&mut self) -> Result<From, SqlError> {
        self.count_part()?;
        if *self.peek(0) == Token::LParen && !self.is_at_subquery() {
            return self.parenthesised(Self::joins);
        }
        // The standard's way to call a table function.
        let is_wrapped = self.keyword(0) == TABLE && *self.peek(1) == Token::LParen;
        if self.keyword(0) == LATERAL
            && (*self.peek(1) == Token::LParen || *self.peek(2) == Token::LParen)
        {
            return Err(unsupported_keyword(&self.source)
                .hint("for the top rows of each group, use QUALIFY with row_number()"));
        }
        let start = self.source.place();
        let (rows, function) = if is_wrapped {
            self.source.parser.advance_token();
            self.parenthesised(Self::function)?
        } else if matches!(self.peek(0), Token::Word(_)) && *self.peek(1) == Token::LParen {
            self.function()?
        } else {
            (self.rows()?, None)
        };
        let place = self.since(start);
        let mut factor = Factor { rows, function, bracket: None, as_of: None, alias: None, place };
        loop {
            if factor.bracket.is_none() && *self.peek(0) == Token::LBracket {
                factor.bracket = Some(self.bracket()?);
            } else if factor.as_of.is_none()
                && self.keyword(0) == FOR
                && self.keyword(1) == SYSTEM_TIME
            {
                factor.as_of = Some(self.as_of()?);
            } else if factor.alias.is_none() && self.alias() {
                factor.alias = Some(self.alias_with_columns()?);
            } else {
                return Ok(From::Factor(factor.into()));
            }
        }
    }

    pub(super) fn rows(&mut self) -> Result<Rows, SqlError> {
        if *self.peek(0) == Token::LParen {
            return Ok(Rows::Subquery(self.parenthesised(Self::query)?));
        }
        let name = self.name("a table's name")?;
        if *self.peek(0) == Token::Period {
            let place = name.span.union(&self.source.parser.peek_nth_token_ref(1).span);
            return Err(SqlError::unsupported(place, "a table name of several parts"));
        }
        let is_function = |it| name.value.eq_ignore_ascii_case(it);
        if *self.peek(0) == Token::LParen
            && name.quote_style.is_none()
            && ["rewindow", "tumble", "hop"].into_iter().any(is_function)
        {
            let hint = format!("put it in a subquery: (SELECT * FROM {}(…))", name.value);
            return Err(
                SqlError::unsupported(name.span, "one table function in another").hint(hint)
            );
        }
        Ok(Rows::Named(name))
    }

    /// Whether the parenthesis that is next holds a query, rather than a join.
    fn is_at_subquery(&self) -> bool {
        let token = |ahead| &self.source.parser.token_at(self.source.parser.index() + ahead).token;
        let opened = (0..).take_while(|&ahead| *token(ahead) == Token::LParen).count();
        if !matches!(self.keyword(opened), SELECT | WITH | VALUES) {
            return false;
        }
        // In `((SELECT …) x JOIN …)` the query is only the first operand.
        let (mut depth, mut ahead) = (opened, opened);
        while depth > 1 && *token(ahead) != Token::EOF {
            depth += usize::from(*token(ahead) == Token::LParen);
            depth -= usize::from(*token(ahead) == Token::RParen);
            ahead += 1;
        }
        opened == 1
            || *token(ahead) == Token::RParen
            || matches!(self.keyword(ahead), UNION | EXCEPT | INTERSECT | ORDER | LIMIT | OFFSET)
    }

    fn as_of(&mut self) -> Result<(ColumnName, Span), SqlError> {
        let start = self.source.place();
        self.expect(&[FOR, SYSTEM_TIME, AS, OF])?;
        let place = self.since(start);
        let is_constant = |token: &Token| matches!(token, Token::SingleQuotedString(_));
        if is_constant(self.peek(0)) || is_constant(self.peek(1)) {
            return Err(self.source.expected("a column of the join's left side"));
        }
        let first = self.column()?;
        if self.source.parser.consume_token(&Token::Period) {
            return Ok(((Some(first), self.column()?), place));
        }
        Ok(((None, first), place))
    }
}
