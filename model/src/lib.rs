//! Types, schema, column batches, conditions and SQL. Nothing here does I/O or reads a clock.

mod batch;
mod column;
mod condition;
mod expr;
mod function;
pub mod plan;
mod schema;
mod signal;
pub mod sql;
mod time;
mod value;
pub mod wire;

pub use batch::{Batch, BatchBuilder, MAX_BATCH_ROWS};
pub use column::{Column, ColumnBuilder, Dictionary, TypeMismatch, Values};
pub use condition::{
    Broad, Channels, Condition, ConditionIndex, GroupedFilter, Inexact, Matches, decide,
    satisfiable,
};
pub use expr::{Arithmetic, Comparison, EvalError, Expr, Pattern, compare_bigint_with_double};
pub use function::{Argument, Density, Function, Functions, InvalidFunction, Room};
pub use schema::{Field, Schema, SyncPolicy, Table, TableOptions, UnknownColumn};
pub use signal::{InvalidSignal, SigSeg};
pub use time::{InvalidTimestamp, Timestamp};
pub use value::{DataType, Value, ordinal_of_double};
