//! Rows to text that reads back as the same rows.

use std::io::{self, Write};

use streamgrid_model::{Field, Value};

use crate::Format;

/// Writes the rows of one result. It makes many small writes, so give it a buffer.
#[derive(Debug)]
pub struct Writer {
    format: Format,
    /// The columns' names; for JSON, already quoted.
    names: Vec<String>,
}

impl Writer {
    /// A writer of rows with these columns.
    pub fn new(format: Format, columns: &[Field]) -> Self {
        let names = columns.iter().map(|field| match format {
            Format::Csv => field.name.clone(),
            Format::JsonLines => serde_json::Value::from(&*field.name).to_string(),
        });
        Self { format, names: names.collect() }
    }

    /// Writes what comes before the rows, if the format has any such thing.
    pub fn header(&self, out: &mut impl Write) -> io::Result<()> {
        match self.format {
            Format::Csv => self.row(out, self.names.iter().map(Value::from)),
            Format::JsonLines => Ok(()),
        }
    }

    /// Writes one row, with its line ending.
    pub fn row<'a>(
        &self,
        out: &mut impl Write,
        values: impl IntoIterator<Item = Value<'a>>,
    ) -> io::Result<()> {
        let (open, close) = match self.format {
            Format::Csv => ("", "\n"),
            Format::JsonLines => ("{", "}\n"),
        };
        out.write_all(open.as_bytes())?;
        for (index, (name, value)) in self.names.iter().zip(values).enumerate() {
            if index > 0 {
                out.write_all(b",")?;
            }
            match self.format {
                Format::Csv => csv_cell(out, &value)?,
                Format::JsonLines => json_member(out, name, &value)?,
            }
        }
        out.write_all(close.as_bytes())
    }
}

/// NULL is an empty cell, and the empty text is `""`.
fn csv_cell(out: &mut impl Write, value: &Value<'_>) -> io::Result<()> {
    match value {
        Value::Null => Ok(()),
        Value::Text(text) if needs_quotes(text) => write!(out, "\"{}\"", text.replace('"', "\"\"")),
        Value::Text(text) => out.write_all(text.as_bytes()),
        _ => write!(out, "{value}"),
    }
}

/// Besides RFC 4180's cases, whatever a reader may take for padding or for its separator.
fn needs_quotes(text: &str) -> bool {
    text.is_empty()
        || text.trim().len() < text.len()
        || text.contains([',', '"', '\n', '\r', ';', '\t', '|', '\u{feff}'])
}

fn json_member(out: &mut impl Write, name: &str, value: &Value<'_>) -> io::Result<()> {
    out.write_all(name.as_bytes())?;
    out.write_all(b":")?;
    match value {
        Value::Null => out.write_all(b"null"),
        Value::BigInt(n) => Ok(serde_json::to_writer(out, n)?),
        Value::Double(x) if x.is_finite() => Ok(serde_json::to_writer(out, x)?),
        Value::Text(text) => Ok(serde_json::to_writer(out, text)?),
        Value::Boolean(b) => write!(out, "{b}"),
        Value::Double(_) | Value::Timestamp(_) => write!(out, "\"{value}\""),
    }
}

#[cfg(test)]
mod tests {
    use streamgrid_model::{DataType, Timestamp};

    use super::*;

    fn written(format: Format) -> String {
        use DataType::{BigInt, Double, Text};
        let columns = [("a\"b", Text), ("n", BigInt), ("x", Double), ("ts", DataType::Timestamp)];
        let writer = Writer::new(format, &columns.map(|(name, kind)| Field::new(name, kind)));
        let mut out = Vec::new();
        writer.header(&mut out).unwrap();
        for row in [
            ["".into(), i64::MAX.into(), f64::NAN.into(), Timestamp::from_nanos(1).into()],
            [Value::Null, Value::Null, f64::NEG_INFINITY.into(), Value::Null],
            ["x,\"y\"\n".into(), (-1).into(), 2.0.into(), Timestamp::from_nanos(0).into()],
        ] {
            writer.row(&mut out, row).unwrap();
        }
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn csv_tells_the_empty_text_from_null() {
        let expected = r#""a""b",n,x,ts
"",9223372036854775807,NaN,1970-01-01T00:00:00.000000001Z
,,-Infinity,
"x,""y""
",-1,2.0,1970-01-01T00:00:00Z
"#;
        assert_eq!(written(Format::Csv), expected);
    }

    #[test]
    fn json_stays_valid_and_exact() {
        let expected = r#"{"a\"b":"","n":9223372036854775807,"x":"NaN","ts":"1970-01-01T00:00:00.000000001Z"}
{"a\"b":null,"n":null,"x":"-Infinity","ts":null}
{"a\"b":"x,\"y\"\n","n":-1,"x":2.0,"ts":"1970-01-01T00:00:00Z"}
"#;
        assert_eq!(written(Format::JsonLines), expected);
    }
}
