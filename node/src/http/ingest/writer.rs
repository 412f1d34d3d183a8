//! What a URL's parameters say of a writer, and the producer that it gets.

use std::{collections::BTreeMap, net::IpAddr};

use streamgrid_formats::line::Precision;
use streamgrid_model::{
    DataType, Field, Table,
    sql::{self, quoted, quoted_text},
};
use tonic::Status;

use super::{Error, Protocol};

/// InfluxDB's clients send these, and they mean nothing here.
const IGNORED: [&str; 8] =
    ["rp", "consistency", "u", "p", "org", "orgID", "accept_partial", "no_sync"];

/// How many characters of the pinned values go into a producer's name.
const NAMED: usize = 40;

#[derive(Debug, Default)]
pub(super) struct Writer {
    /// For line protocol.
    pub(super) precision: Precision,
    /// For remote write.
    pub(super) table: String,
    /// Key columns, each with the value that it has in every row.
    pins: BTreeMap<String, String>,
    /// A further condition, in SQL.
    condition: String,
    producer: String,
    address: Option<IpAddr>,
}

impl Writer {
    pub(super) fn new(
        protocol: Protocol,
        parameters: Vec<(String, String)>,
        address: Option<IpAddr>,
    ) -> Result<Self, Error> {
        let mut writer = Self { table: "prometheus".into(), address, ..Self::default() };
        for (name, value) in parameters {
            match (protocol, name.as_str()) {
                (_, "view") => writer.condition = value,
                (_, "producer") => writer.producer = value,
                (Protocol::RemoteWrite, "table") => writer.table = value,
                (Protocol::Line, "precision") if value.is_empty() => {}
                (Protocol::Line, "precision") => {
                    writer.precision = value.parse().map_err(Error::invalid)?;
                }
                // Most clients let their user set no other parameter.
                (Protocol::Line, "db" | "bucket") if value.contains('=') => {
                    for pin in value.split(',') {
                        let (name, value) = pin.split_once('=').unwrap_or((pin, ""));
                        writer.pin(name.trim(), value.trim())?;
                    }
                }
                (Protocol::Line, "db" | "bucket") => {}
                (Protocol::Line, name) if IGNORED.contains(&name) => {}
                _ => writer.pin(&name, &value)?,
            }
        }
        Ok(writer)
    }

    fn pin(&mut self, name: &str, value: &str) -> Result<(), Error> {
        if name.is_empty() || value.is_empty() {
            let reason =
                format!("expected a key column and its value, as in site=a, not {name}={value}");
            return Err(Error::invalid(reason));
        }
        match self.pins.insert(name.into(), value.into()) {
            Some(other) if other != value => {
                Err(Error::invalid(format!("the parameter {name} is given two values")))
            }
            _ => Ok(()),
        }
    }

    /// The columns that a new table needs in its key, for this writer to have its view.
    pub(super) fn keys(&self) -> Result<Vec<Field>, Status> {
        // A key cannot be altered, and the times would be wrong too.
        if let Some(slip) =
            self.pins.keys().find(|it| sql::nearest(it, ["precision"].into_iter()).is_some())
        {
            let reason =
                format!("the parameter {slip} would become a key; did you mean precision?");
            return Err(Status::invalid_argument(reason));
        }
        let pinned = self.pins.keys().map(|name| Field::new(name, DataType::Text));
        Ok(pinned.chain(sql::view_columns(&self.condition)?).collect())
    }

    pub(super) fn view(&self, table: &Table) -> Result<String, Status> {
        let mut terms = Vec::new();
        for (name, value) in &self.pins {
            let column = table.column(name).filter(|&column| table.is_key(column));
            let Field { name, data_type, .. } = &table.columns[column.ok_or_else(|| {
                let key = Vec::from_iter(table.key.iter().map(|&it| &*table.columns[it].name));
                Status::invalid_argument(format!(
                    "the parameter {name} names no key column of table {}, whose key is ({})",
                    table.name,
                    key.join(", ")
                ))
            })?];
            let (name, value) = (quoted(name), quoted_text(value));
            terms.push(match data_type {
                DataType::Text => format!("{name} = {value}"),
                _ => format!("{name} = CAST({value} AS {data_type})"),
            });
        }
        if !self.condition.trim().is_empty() {
            // Read on its own, so that it cannot reach out of its parentheses.
            let condition = sql::producer_view(&self.condition, table)?.expr;
            terms.push(format!("({})", condition.sql(table)));
        }
        Ok(terms.join(" AND "))
    }

    /// Each address has producers of its own, since each machine sends at its own pace, and a producer
    /// has one watermark. A name stands for one view on one node, and has one `owner`.
    pub(super) fn name(&self, node: &str, owner: &str, view: &str) -> String {
        if !self.producer.is_empty() {
            return self.producer.clone();
        }
        let values = self.pins.values().flat_map(|value| value.chars().chain(['/']));
        let values = String::from_iter(values.filter(|c| !c.is_control()).take(NAMED));
        let address = self.address.map_or("http".into(), |it| it.to_canonical().to_string());
        format!(
            "{values}{address}-{:08x}",
            crc32fast::hash(format!("{node}{owner}\n{view}").as_bytes())
        )
    }
}

#[cfg(test)]
mod tests {
    use streamgrid_model::{Schema, sql::Statement};

    use super::*;

    fn view(parameters: &[(&str, &str)]) -> Result<String, String> {
        let create = "CREATE TABLE t (site TEXT, rack INT, x DOUBLE, PRIMARY KEY (site, rack))";
        let Ok(Statement::CreateTable { table, .. }) = sql::statement(create, &Schema::default())
        else {
            unreachable!()
        };
        let parameters = parameters.iter().map(|&(name, value)| (name.into(), value.into()));
        let writer = Writer::new(Protocol::Line, parameters.collect(), None);
        let view = writer.map_err(|it| it.message)?.view(&table);
        let view = sql::producer_view(&view.map_err(|it| it.message().to_owned())?, &table);
        Ok(view.map_err(|it| it.to_string())?.expr.sql(&table).to_string())
    }

    #[test]
    fn parameters_pin_key_columns() {
        assert_eq!(view(&[("db", "telegraf"), ("rp", ""), ("org", "o")]).unwrap(), "TRUE");
        for parameters in
            [&[("site", "a"), ("RACK", "7")][..], &[("bucket", "site=a, RACK=7"), ("site", "a")]]
        {
            assert_eq!(view(parameters).unwrap(), "rack = 7 AND site = 'a'");
        }
    }

    #[test]
    fn a_value_stays_text_and_a_condition_only_narrows() {
        assert_eq!(view(&[("site", "a' OR 'b")]).unwrap(), "site = 'a'' OR ''b'");
        let narrowed = view(&[("site", "a"), ("view", "rack < 3 OR rack > 5 -- why")]);
        assert_eq!(narrowed.unwrap(), "site = 'a' AND (rack < 3 OR rack > 5)");
        assert!(view(&[("site", "a"), ("view", "TRUE) OR (TRUE")]).is_err());
    }

    #[test]
    fn a_mistake_is_named() {
        for (name, value, reason) in [
            ("sight", "a", "sight names no key column of table t, whose key is (site, rack)"),
            ("x", "1", "x names no key column"),
            ("rack", "seven", "seven"),
            ("site", "", "not site="),
            ("db", "site=a,b", "not b="),
            ("db", "site=a,site=b", "two values"),
            ("precision", "days", "one of ns"),
        ] {
            let error = view(&[(name, value)]).unwrap_err();
            assert!(error.contains(reason), "{error}");
        }
    }
}
