//! SQL: from text to tables, plans and checked expressions, and back.
//!
//! Whatever is not supported is refused by name, and every error points at its place. Any condition
//! that is accepted is accepted again, unchanged, as [`Expr::sql`] writes it: that is how filters
//! travel between nodes.
//!
//! ```
//! use streamgrid_model::{Schema, sql::{self, Statement}};
//!
//! let create = r#"CREATE TABLE ntp ("from" TEXT PRIMARY KEY, psize BIGINT)"#;
//! let Statement::CreateTable { table, .. } = sql::statement(create, &Schema::default())? else {
//!     unreachable!()
//! };
//! let filter = sql::filter(r#"("from" = 'hw') and PSIZE >= 2 * 512"#, &table)?;
//! assert_eq!(filter.sql(&table).to_string(), r#""from" = 'hw' AND psize >= 1024"#);
//! # Ok::<(), sql::SqlError>(())
//! ```

mod alter;
mod bind;
mod create;
mod declaration;
mod error;
pub(crate) mod fold;
pub(crate) mod interval;
pub(crate) mod literal;
pub(crate) mod names;
mod print;
mod query;
mod read;
mod republisher;
mod scope;
mod screen;
mod source;
mod statement;
mod stream;
mod syntax;
mod translate;
mod view;

pub(crate) use bind::row_function_names;
pub use declaration::{Declaration, declaration, unconditional};
pub use error::{SqlError, SqlErrorKind};
pub use names::{nearest, quoted};
pub use print::quoted_text;
pub use query::{Select, expression, filter, query, select};
pub use republisher::Republisher;
pub use statement::{Statement, statement};
pub use stream::{Stream, is_same_query};
pub use view::{View, producer_view, republisher, view, view_columns};

#[cfg(doc)]
use crate::Expr;

/// The longest SQL text, in bytes.
pub const MAX_SQL_BYTES: usize = 1 << 20;

/// The most names, keywords, constants and symbols in one SQL text.
pub const MAX_TOKENS: usize = 100_000;

/// How deep operators may nest. A list of `AND`s, of `OR`s or of `IN` values is one level, however
/// long; `a + b + c` is two.
pub const MAX_DEPTH: usize = 100;

/// The most columns in a table or a result.
pub const MAX_COLUMNS: usize = 1_000;

/// The most operators in a query's plan, with each use of a `WITH` query written out.
pub const MAX_OPERATORS: usize = 256;

/// The most columns of one operator: both sides of a join, or a table and what is computed from it.
pub const MAX_WORKING_COLUMNS: usize = 2_500;

/// The most windows of a `HOP` that hold one row.
pub const MAX_WINDOWS_PER_ROW: i64 = 10_000;

/// The longest name that can be declared, in bytes.
pub const MAX_NAME_BYTES: usize = 255;
