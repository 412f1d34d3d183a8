//! Types, fields and tables on the wire.

use streamgrid_proto::v1;

use super::Malformed;
use crate::{DataType, Field};

impl From<DataType> for v1::DataType {
    fn from(data_type: DataType) -> Self {
        match data_type {
            DataType::BigInt => Self::Bigint,
            DataType::Double => Self::Double,
            DataType::Text => Self::Text,
            DataType::Boolean => Self::Boolean,
            DataType::Timestamp => Self::Timestamp,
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
