//! Rows to text that reads back as the same rows.

use std::io::{self, Write};

use streamgrid_model::{Field, Value};

use crate::{Format, read::month};

/// Writes the rows of one result. It makes many small writes, so give it a buffer.
#[derive(Debug)]
pub struct Writer {
    format: Format,
    /// The columns' names; for JSON, already quoted.
    names: Vec<String>,
    for_spreadsheets: bool,
}

impl Writer {
    /// A writer of rows with these columns.
    pub fn new(format: Format, columns: &[Field]) -> Self {
        let names = columns.iter().map(|field| match format {
            Format::Csv => field.name.clone(),
            Format::JsonLines => serde_json::Value::from(&*field.name).to_string(),
        });
        Self { format, names: names.collect(), for_spreadsheets: false }
    }

    /// A writer of CSV in which a spreadsheet takes no text for a formula, a number or a date, and
    /// rounds no integer. Those cells get an apostrophe in front, so they do not read back the same.
    pub fn for_spreadsheets(columns: &[Field]) -> Self {
        Self { for_spreadsheets: true, ..Self::new(Format::Csv, columns) }
    }

    /// Writes what comes before the rows, if the format has any such thing.
    pub fn header(&self, out: &mut impl Write) -> io::Result<()> {
        if self.for_spreadsheets {
            // Without it, Excel assumes the system's code page.
            out.write_all("\u{feff}".as_bytes())?;
        }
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
                Format::Csv if self.for_spreadsheets && would_change(&value) => {
                    csv_cell(out, &format!("'{value}").into())?;
                }
                Format::Csv => csv_cell(out, &value)?,
                Format::JsonLines => json_member(out, name, &value)?,
            }
        }
        out.write_all(close.as_bytes())
    }
}

/// Whether a spreadsheet might compute or convert the cell. Which ones it does depends on the program
/// and its language, so text is trusted only if it starts as a word or a path does.
fn would_change(value: &Value<'_>) -> bool {
    match value {
        Value::Text(text) => {
            let word = text.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
            text.starts_with(|c: char| !c.is_alphabetic() && !matches!(c, '/' | '_'))
                || ["true", "false"].iter().any(|it| text.trim().eq_ignore_ascii_case(it))
                || (month(word).is_some() && text.contains(|c: char| c.is_ascii_digit()))
        }
        // It keeps 15 digits.
        Value::BigInt(n) => n.unsigned_abs() >= 10_u64.pow(15),
        Value::Double(x) => *x == f64::NEG_INFINITY,
        _ => false,
    }
}

/// NULL is an empty cell, and the empty text is `""`.
fn csv_cell(out: &mut impl Write, value: &Value<'_>) -> io::Result<()> {
    match value {
        Value::Null => Ok(()),
        Value::Text(text) if needs_quotes(text) => write!(out, "\"{}\"", text.replace('"', "\"\"")),
        Value::Text(text) => out.write_all(text.as_bytes()),
        Value::Signal(signal) => csv_cell(out, &signal.to_string().into()),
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
        Value::Signal(signal) => write!(out, "{signal}"),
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
    fn for_spreadsheets_text_stays_text() {
        let line = |value: Value<'_>| {
            let (writer, mut out) =
                (Writer::for_spreadsheets(&[Field::new("=a", DataType::Text)]), Vec::new());
            writer.header(&mut out).unwrap();
            writer.row(&mut out, [value]).unwrap();
            String::from_utf8(out).unwrap().strip_prefix("\u{feff}'=a\n").unwrap().to_owned()
        };
        for text in [
            "=1+1", "+1", "-x", "@SUM(A1)", "＝1", " =1", "007", "1e5", "1/2", "SEPT2", "True",
            "'a",
        ] {
            assert_eq!(line(text.into()), format!("'{text}\n"));
        }
        assert_eq!(line("\t=A1,\"".into()), "\"'\t=A1,\"\"\"\n");
        for text in ["web-1", "/var", "mars2", "Öl", "a=b"] {
            assert_eq!(line(text.into()), format!("{text}\n"));
        }
        assert_eq!(line((-5).into()), "-5\n");
        assert_eq!(line(i64::MAX.into()), "'9223372036854775807\n");
        assert_eq!(line(f64::NEG_INFINITY.into()), "'-Infinity\n");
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
