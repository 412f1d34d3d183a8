//! A pass over the tokens of a query or condition, before they are parsed.
//!
//! It knows one thing of the grammar: whether an operand or an operator comes next. That is enough
//! to tell the column `offset` from the clause `OFFSET`, so that almost any keyword can be a name,
//! and to refuse what is not supported by name and at its place, which syntax trees do not keep.

use sqlparser::{
    keywords::Keyword,
    tokenizer::{Span, Token, TokenWithSpan, Word},
};

use super::{SqlError, names, source};

const QUOTES: &str = "names go in double quotes, and text in single quotes";

#[derive(Clone, Copy, PartialEq)]
enum Expecting {
    Operand,
    /// After `FROM` or `AS`.
    Name,
    /// The rest of a constant such as `TIMESTAMP '…'`.
    Text,
    /// After a full stop, where even a reserved word is a name.
    Member,
    /// Or a clause, or an alias.
    Operator,
}

/// Turns the keywords that stand for names into plain words, and refuses what is not supported.
pub(super) fn screen(tokens: &mut [TokenWithSpan]) -> Result<(), SqlError> {
    let is_query = tokens.first().is_some_and(|first| keyword(&first.token) == Keyword::SELECT);
    let mut expecting = Expecting::Operand;
    let mut rest = &mut tokens[usize::from(is_query)..];
    while let Some((TokenWithSpan { token, span }, after)) = rest.split_first_mut() {
        let next = after.first().map_or(&Token::EOF, |next| &next.token);
        expecting = match (token, expecting) {
            (Token::Word(word), Expecting::Operand | Expecting::Name) => {
                operand(word, next, *span)?
            }
            (Token::Word(_), Expecting::Text) => Expecting::Text,
            (Token::Word(word), Expecting::Member) => name(word, next, *span)?,
            (Token::Word(word), Expecting::Operator) => operator(word, next, *span)?,
            (token, _) => symbol(token, expecting, next, *span)?,
        };
        rest = after;
    }
    Ok(())
}

fn operand(word: &mut Word, next: &Token, place: Span) -> Result<Expecting, SqlError> {
    use Keyword::*;
    let is_reserved = word.quote_style.is_none() && names::is_reserved(&word.value);
    match (word.keyword, next) {
        (NULL | TRUE | FALSE, _) => Ok(Expecting::Operator),
        (NOT, _) if matches!(keyword(next), NOT | FROM) => Ok(Expecting::Operand),
        _ if is_reserved && follows_a_name(next) => Err(names::reserved(&word.value, place)),
        (NOT | ALL, _) => Ok(Expecting::Operand),
        (SELECT, _) => Err(SqlError::unsupported(place, "a subquery")),
        (CASE | DISTINCT, _) | (CAST | EXISTS | ANY | SOME, Token::LParen) => {
            Err(SqlError::unsupported(place, word.value.to_uppercase()))
        }
        (INTERVAL | TOP, Token::SingleQuotedString(_) | Token::Number(..)) => {
            Err(SqlError::unsupported(place, word.value.to_uppercase()))
        }
        _ if is_reserved => {
            Err(source::expected("a name or a value", &Token::Word(word.clone()), place))
        }
        (
            BIGINT | INT | INTEGER | DOUBLE | FLOAT | REAL | TEXT | VARCHAR | BOOLEAN | BOOL
            | TIMESTAMP | TIMESTAMPTZ | DATETIME | DATE | TIME,
            Token::SingleQuotedString(_),
        ) => Ok(Expecting::Text),
        (DOUBLE | TIMESTAMP, _) if matches!(keyword(next), PRECISION | WITH | WITHOUT) => {
            Ok(Expecting::Text)
        }
        _ => name(word, next, place),
    }
}

fn name(word: &mut Word, next: &Token, place: Span) -> Result<Expecting, SqlError> {
    if *next == Token::LParen {
        return Err(SqlError::unsupported(
            place,
            format!("the function {}", names::shown(&word.value)),
        ));
    }
    word.keyword = Keyword::NoKeyword;
    Ok(Expecting::Operator)
}

fn operator(word: &Word, next: &Token, place: Span) -> Result<Expecting, SqlError> {
    use Keyword::*;
    let what = match (word.keyword, keyword(next)) {
        (FROM, _) if *next == Token::LParen => {
            return Err(SqlError::unsupported(place, "a subquery or join in parentheses"));
        }
        (FROM | AS, _) => return Ok(Expecting::Name),
        (WHERE | AND | OR | IN | LIKE | BETWEEN | ESCAPE, _) => {
            return Ok(Expecting::Operand);
        }
        (GROUP | ORDER | SORT | CLUSTER | DISTRIBUTE | CONNECT, BY) => format!("{} BY", word.value),
        (INNER | LEFT | RIGHT | FULL | CROSS | NATURAL | JOIN, _) => "JOIN".into(),
        (DISTINCT, FROM) => "IS DISTINCT FROM".into(),
        (SIMILAR, TO) => "SIMILAR TO".into(),
        (AT, TIME) => "AT TIME ZONE".into(),
        (
            HAVING | LIMIT | OFFSET | FETCH | UNION | EXCEPT | INTERSECT | WINDOW | QUALIFY | INTO
            | FOR | TABLESAMPLE | PIVOT | UNPIVOT | LATERAL | MATCH_RECOGNIZE | ILIKE | RLIKE
            | REGEXP | GLOB | COLLATE | XOR | OVERLAPS,
            _,
        ) => word.value.clone(),
        _ => return Ok(Expecting::Operator),
    };
    Err(SqlError::unsupported(place, what.to_uppercase()))
}

fn symbol(
    token: &Token,
    expecting: Expecting,
    next: &Token,
    place: Span,
) -> Result<Expecting, SqlError> {
    use Token::*;
    match token {
        Mul if expecting != Expecting::Operator => Ok(Expecting::Operator),
        // sqlparser would take it for a name.
        SingleQuotedString(_)
            if !matches!(expecting, Expecting::Operand | Expecting::Text) || *next == Period =>
        {
            Err(SqlError::new(place, "text cannot stand here").hint(QUOTES))
        }
        Number(..) | SingleQuotedString(_) | RParen => Ok(Expecting::Operator),
        Period => Ok(Expecting::Member),
        LParen | Comma | Plus | Minus | Mul | Div | Mod => Ok(Expecting::Operand),
        Eq | DoubleEq | Neq | Lt | LtEq | Gt | GtEq => Ok(Expecting::Operand),
        LBracket => Err(SqlError::unsupported(place, "a window or subscript in brackets")),
        DoubleColon => Err(SqlError::unsupported(place, "a cast with `::`")),
        Char('`') => Err(SqlError::unsupported(place, "a name in backticks").hint(QUOTES)),
        _ => Err(SqlError::unsupported(place, names::shown(&token.to_string()))),
    }
}

/// Whether `token` can come after a name, but cannot start an operand.
fn follows_a_name(token: &Token) -> bool {
    use Keyword::*;
    use Token::*;
    matches!(token, EOF | Comma | RParen | Period | Mul | Div | Mod)
        || matches!(token, Eq | DoubleEq | Neq | Lt | LtEq | Gt | GtEq)
        || matches!(keyword(token), FROM | WHERE | AS | AND | OR | IS | IN | NOT | LIKE | BETWEEN)
}

pub(super) fn keyword(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}
