//! What `CREATE STREAM` would make, for a caller that checks statements before it sends any.

use streamgrid_model::{Table, sql};
use uuid::Uuid;

use super::Shape;

/// The table that a stream would have, under this `id`, and the query that would be stored for it.
pub fn foresee_stream(
    id: Uuid,
    stream: &sql::Stream,
) -> Result<(Table, String), impl std::error::Error + Send + Sync + use<>> {
    Shape::new(id, stream).map(|shape| (shape.table, shape.sql))
}
