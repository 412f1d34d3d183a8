//! Types, schema, column batches, conditions and SQL. Nothing here does I/O or reads a clock.

mod batch;
mod column;
mod expr;
mod schema;
mod time;
mod value;
pub mod wire;

pub use batch::{Batch, BatchBuilder, MAX_BATCH_ROWS};
pub use column::{Column, ColumnBuilder, Dictionary, TypeMismatch, Values};
pub use expr::{Arithmetic, Comparison, Expr};
pub use schema::{Field, Table, TableOptions};
pub use time::{InvalidTimestamp, Timestamp};
pub use value::{DataType, Value, ordinal_of_double};
