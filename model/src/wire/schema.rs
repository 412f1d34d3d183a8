//! Types, fields and tables on the wire.

use std::collections::HashSet;

use streamgrid_proto::v1;

use super::Malformed;
use crate::{DataType, Field, Table, TableOptions, schema::InvalidOption, sql::MAX_COLUMNS};

impl From<DataType> for v1::DataType {
    fn from(data_type: DataType) -> Self {
        match data_type {
            DataType::BigInt => Self::Bigint,
            DataType::Double => Self::Double,
            DataType::Text => Self::Text,
            DataType::Boolean => Self::Boolean,
            DataType::Timestamp => Self::Timestamp,
            DataType::Signal => Self::Signal,
        }
    }
}

impl TryFrom<v1::DataType> for DataType {
    type Error = Malformed;

    fn try_from(data_type: v1::DataType) -> Result<Self, Malformed> {
        Ok(match data_type {
            v1::DataType::Bigint => Self::BigInt,
            v1::DataType::Double => Self::Double,
            v1::DataType::Text => Self::Text,
            v1::DataType::Boolean => Self::Boolean,
            v1::DataType::Timestamp => Self::Timestamp,
            v1::DataType::Signal => Self::Signal,
            v1::DataType::Unspecified => return Err(Malformed("a column has no known type")),
        })
    }
}

impl From<&Field> for v1::Field {
    fn from(field: &Field) -> Self {
        Self { name: field.name.clone(), r#type: v1::DataType::from(field.data_type).into() }
    }
}

impl TryFrom<&v1::Field> for Field {
    type Error = Malformed;

    fn try_from(field: &v1::Field) -> Result<Self, Malformed> {
        Ok(Self::new(&field.name, field.r#type().try_into()?))
    }
}

impl From<&Table> for v1::Table {
    fn from(table: &Table) -> Self {
        let name = |column: usize| table.columns[column].name.clone();
        let options = table.options.entries().into_iter();
        Self {
            id: table.id.to_string(),
            name: table.name.clone(),
            columns: table.columns.iter().map(Into::into).collect(),
            key: table.key.iter().copied().map(name).collect(),
            time_column: name(table.time),
            options: options.map(|(option, text)| (option.to_owned(), text)).collect(),
        }
    }
}

impl TryFrom<&v1::Table> for Table {
    type Error = Malformed;

    fn try_from(table: &v1::Table) -> Result<Self, Malformed> {
        if table.columns.len() > MAX_COLUMNS {
            return Err(Malformed("a table has too many columns"));
        }
        if !distinct(table.columns.iter().map(|column| &column.name)) || !distinct(&table.key) {
            return Err(Malformed("a table names a column twice"));
        }
        let columns = table.columns.iter().map(Field::try_from).collect::<Result<Vec<_>, _>>()?;
        let position = |name: &String| columns.iter().position(|column| column.name == *name);
        let key = table.key.iter().map(position).collect::<Option<_>>();
        let key = key
            .filter(|key: &Vec<_>| key.iter().all(|&it| columns[it].data_type != DataType::Signal));
        let time = position(&table.time_column)
            .filter(|&time| columns[time].data_type == DataType::Timestamp);
        let mut options = TableOptions::default();
        for (option, text) in &table.options {
            match options.set(option, text) {
                // A newer server may have more options.
                Ok(()) | Err(InvalidOption::Unknown) => {}
                Err(_) => return Err(Malformed("a table's option has an invalid value")),
            }
        }
        Ok(Self {
            id: table.id.parse().map_err(|_| Malformed("a table's id is not a UUID"))?,
            name: table.name.clone(),
            key: key.ok_or(Malformed("a table's key names an unknown column, or a signal"))?,
            time: time.ok_or(Malformed("a table's event time is not a TIMESTAMP column"))?,
            columns,
            options,
        })
    }
}

fn distinct<'a>(names: impl IntoIterator<Item = &'a String>) -> bool {
    let mut seen = HashSet::new();
    names.into_iter().all(|name| seen.insert(name))
}
