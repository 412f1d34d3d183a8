//! Plans, commands and frames as protobuf. Decoding checks every invariant that other code relies on.

mod commands;
mod frame;
mod plan;
mod rows;
mod summarised;

use streamgrid_model::wire::Malformed;
use streamgrid_proto::v1;

use crate::Position;
pub(crate) use rows::encode_steps;

impl From<Position> for v1::Position {
    fn from(Position { incarnation, sequence }: Position) -> Self {
        Self { incarnation, sequence }
    }
}

impl From<v1::Position> for Position {
    fn from(v1::Position { incarnation, sequence }: v1::Position) -> Self {
        Self { incarnation, sequence }
    }
}

fn required<T>(field: Option<T>) -> Result<T, Malformed> {
    field.ok_or(Malformed("a required field is missing"))
}
