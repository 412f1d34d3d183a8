//! The algebra of conditions, against brute force and on examples.

mod examples;
mod properties;
mod world;

use streamgrid_model::{DataType, Field, Table};

/// A column of each type that can be NULL, and three that cannot.
fn table() -> Table {
    let columns = [
        ("site", DataType::Text),
        ("n", DataType::BigInt),
        ("s", DataType::Text),
        ("m", DataType::BigInt),
        ("x", DataType::Double),
        ("up", DataType::Boolean),
        ("ts", DataType::Timestamp),
    ];
    Table {
        id: Default::default(),
        name: "t".into(),
        columns: columns.map(|(name, data_type)| Field::new(name, data_type)).into(),
        key: vec![0, 1],
        time: 6,
        options: Default::default(),
    }
}
