//! `status`: nodes, rates and lag.

mod summary;

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde_json::{Map, Value as Json};
use streamgrid_model::{DataType, Field, Value};
use tokio::time::sleep;

use crate::{
    output::{Document, Table, print},
    remote::Remote,
    sample::Sample,
    server::Server,
};
use summary::Section;

#[derive(Debug, Args)]
pub(crate) struct Status {
    /// For how many seconds to count rows
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=3600))]
    seconds: u64,
    /// How to print it
    #[arg(long, default_value = "text")]
    format: Document,
}

impl Status {
    pub(crate) async fn run(self, server: &Server) -> Result<()> {
        let remote = Remote::connect(server).await?;
        let earlier = Sample::take(&remote).await?;
        sleep(Duration::from_secs(self.seconds)).await;
        let sections = summary::summarise(&earlier, &Sample::take(&remote).await?);
        match self.format {
            Document::Text => print(text(&sections)),
            Document::Json => print(format_args!("{}\n", json(&sections))),
        }
    }
}

fn text(sections: &[Section]) -> String {
    let tables = sections.iter().filter(|it| !it.rows.is_empty()).map(
        |Section { columns, rows, .. }| {
            let fields = columns.iter().enumerate().map(|(index, (_, heading))| {
                let is_text = rows.iter().any(|row| matches!(row[index], Value::Text(_)));
                Field::new(*heading, if is_text { DataType::Text } else { DataType::Double })
            });
            let cell = |value: &Value<'static>| match *value {
                Value::Null => "-".into(),
                Value::Double(x) if x >= 100.0 || x.fract() == 0.0 => format!("{x:.0}").into(),
                ref other => other.clone(),
            };
            Table::new(&Vec::from_iter(fields)).render(rows.iter().map(|row| row.iter().map(cell)))
        },
    );
    Vec::from_iter(tables).join("\n")
}

fn json(sections: &[Section]) -> Json {
    let cell = |value: &Value<'_>| match *value {
        Value::Null => Json::Null,
        Value::BigInt(n) => n.into(),
        Value::Double(x) => x.into(),
        ref other => other.to_string().into(),
    };
    let lists = sections.iter().map(|Section { name, columns, rows }| {
        let keys = || columns.iter().map(|&(key, _)| key.to_owned());
        let objects = rows.iter().map(|row| Map::from_iter(keys().zip(row.iter().map(cell))));
        (*name, Json::from_iter(objects))
    });
    lists.collect()
}
