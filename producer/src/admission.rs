//! From what an agent sends to whole rows of the table that lie within the producer's view.

use std::{collections::BTreeMap, sync::Arc};

use streamgrid_model::{
    Batch, BatchBuilder, Column, DataType, Field, Table, Timestamp, UnknownColumn, Value, Values,
    sql::View,
};

/// The most text and samples in one row.
const MAX_ROW_BYTES: usize = 1 << 20;

/// How many characters of a value or a view a rejection quotes.
const QUOTED: usize = 120;

/// Why an agent's list of columns will not do.
#[derive(Debug, thiserror::Error)]
pub enum ColumnsError {
    /// The table has no such column.
    #[error(transparent)]
    Unknown(#[from] UnknownColumn),
    /// A column is listed twice.
    #[error("column {0} is given twice")]
    Repeated(String),
    /// The agent takes a column for another type.
    #[error("column {} is {}, not {expected}", field.name, field.data_type)]
    Type {
        /// As the table has it.
        field: Field,
        /// As the agent has it.
        expected: DataType,
    },
    /// The agent's types do not go with its columns.
    #[error("{types} types are given for {columns} columns")]
    TypeCount {
        /// How many types.
        types: usize,
        /// How many columns.
        columns: usize,
    },
    /// No row could be stored.
    #[error("key column {0} is missing: send it, or give a view that allows it just one value")]
    MissingKey(String),
}

/// Why one row was not stored.
#[derive(Debug, PartialEq)]
pub struct Rejection {
    /// The column at fault, unless it is the row as a whole.
    pub column: Option<String>,
    /// What is wrong.
    pub reason: String,
}

/// One message of an agent, sorted out.
#[derive(Debug)]
pub struct Admitted {
    /// The good rows, with all the table's columns.
    pub batch: Batch,
    /// The others, by their index in the message.
    pub rejections: BTreeMap<u32, Rejection>,
}

impl Admitted {
    /// Takes these rows out of the batch, and returns their indexes in the message.
    pub(crate) fn reject(&mut self, faults: BTreeMap<u32, Rejection>) -> Vec<u32> {
        if faults.is_empty() {
            return Vec::new();
        }
        let in_batch = (0..).filter(|index| !self.rejections.contains_key(index));
        let all = Vec::from_iter(in_batch.take(self.batch.len()));
        let indexes = Vec::from_iter(faults.keys().map(|&row| all[row as usize]));
        let good = (0..self.batch.len() as u32).filter(|row| !faults.contains_key(row));
        self.batch = self.batch.take(&Vec::from_iter(good));
        self.rejections.extend(indexes.iter().copied().zip(faults.into_values()));
        indexes
    }
}

/// Where a column of the table gets its values.
#[derive(Debug)]
enum Supply {
    /// From the agent's column with this index.
    Sent(usize),
    Constant(Value<'static>),
}

/// Checks the rows of one agent.
#[derive(Debug)]
pub struct Admission {
    table: Arc<Table>,
    view: View,
    /// The view as a rejection quotes it.
    view_text: String,
    sent: Vec<Field>,
    /// One for each column of the table.
    supplies: Vec<Supply>,
}

impl Admission {
    /// For rows that hold the `columns` of these names, or all if there are none.
    pub fn new(table: Arc<Table>, view: View, columns: &[String]) -> Result<Self, ColumnsError> {
        let mut sent = Vec::new();
        for name in columns {
            let column = table.find_column(name)?;
            if sent.contains(&column) {
                return Err(ColumnsError::Repeated(name.clone()));
            }
            sent.push(column);
        }
        if columns.is_empty() {
            sent.extend(0..table.columns.len());
        }
        let supply = |column| match (
            sent.iter().position(|&c| c == column),
            view.condition.pinned(column, &table),
        ) {
            (Some(index), _) => Ok(Supply::Sent(index)),
            (None, Some(value)) => Ok(Supply::Constant(value)),
            (None, None) if table.is_key(column) => {
                Err(ColumnsError::MissingKey(table.columns[column].name.clone()))
            }
            (None, None) => Ok(Supply::Constant(Value::Null)),
        };
        let supplies = (0..table.columns.len()).map(supply).collect::<Result<_, _>>()?;
        let sent = sent.iter().map(|&column| table.columns[column].clone()).collect();
        let view_text = abridge(&view.expr.sql(&table).to_string());
        Ok(Self { table, view, view_text, sent, supplies })
    }

    /// Checks that the agent's columns have the types that it expects, if it has said which.
    pub fn expect(&self, types: &[DataType]) -> Result<(), ColumnsError> {
        if !types.is_empty() && types.len() != self.sent.len() {
            return Err(ColumnsError::TypeCount { types: types.len(), columns: self.sent.len() });
        }
        match self.sent.iter().zip(types).find(|(field, expected)| field.data_type != **expected) {
            Some((field, &expected)) => Err(ColumnsError::Type { field: field.clone(), expected }),
            None => Ok(()),
        }
    }

    /// The columns that the agent sends.
    pub fn columns(&self) -> &[Field] {
        &self.sent
    }

    /// For each of those, the one value that the view allows it, or else NULL.
    pub fn defaults(&self) -> impl Iterator<Item = Value<'static>> {
        let mut defaults = vec![Value::Null; self.sent.len()];
        for (column, supply) in self.supplies.iter().enumerate() {
            if let Supply::Sent(index) = *supply {
                defaults[index] = self.view.condition.pinned(column, &self.table).into();
            }
        }
        defaults.into_iter()
    }

    /// The producer's view.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// Admits a batch that arrived `now`.
    pub fn batch(&self, batch: &Batch, now: Timestamp) -> Admitted {
        if batch.types().eq(self.sent.iter().map(|field| field.data_type)) {
            self.check(batch, BTreeMap::new(), now)
        } else {
            self.rows((0..batch.len()).map(|row| batch.row(row)), now)
        }
    }

    /// Admits plain rows that arrived `now`.
    pub fn rows<'a>(
        &self,
        rows: impl Iterator<Item: ExactSizeIterator<Item = Value<'a>>>,
        now: Timestamp,
    ) -> Admitted {
        let mut builder = BatchBuilder::new(self.sent.iter().map(|field| field.data_type));
        let mut rejections = BTreeMap::new();
        for (index, row) in (0..).zip(rows) {
            let rejection = if row.len() == self.sent.len() {
                let Err((column, mismatch)) = builder.push(row) else { continue };
                Rejection {
                    column: Some(self.sent[column].name.clone()),
                    reason: mismatch.to_string(),
                }
            } else {
                Rejection {
                    column: None,
                    reason: format!("expected {} values, found {}", self.sent.len(), row.len()),
                }
            };
            rejections.insert(index, rejection);
        }
        self.check(&builder.finish(), rejections, now)
    }

    /// Checks the rows of `sent`, which are those of the message but for the `rejections`.
    fn check(
        &self,
        sent: &Batch,
        rejections: BTreeMap<u32, Rejection>,
        now: Timestamp,
    ) -> Admitted {
        let mut admitted = Admitted { batch: self.complete(sent, now), rejections };
        admitted.reject(self.faults(&admitted.batch));
        admitted
    }

    /// Puts the columns in the table's order, adds those that were not sent, and stamps missing times:
    /// with the earliest start of the row's signals, or else with `now`.
    fn complete(&self, sent: &Batch, now: Timestamp) -> Batch {
        let signals = Vec::from_iter(sent.columns().iter().filter(|it| !it.signals().is_empty()));
        let stamp = |row: usize| {
            let starts =
                signals.iter().filter(|it| !it.is_null(row)).map(|it| it.signals()[row].start());
            starts.min().unwrap_or(now).as_nanos()
        };
        let columns = self.supplies.iter().zip(&self.table.columns).enumerate().map(
            |(index, (supply, field))| {
                let column = match supply {
                    Supply::Sent(column) => sent.columns()[*column].clone(),
                    Supply::Constant(value) => Column::repeat(field.data_type, value, sent.len())
                        .expect("a view pins a column to a value of its type")
                        .into(),
                };
                match (column.values(), column.validity()) {
                    (Values::Timestamp(times), Some(valid)) if index == self.table.time => {
                        let times = (0..times.len())
                            .map(|row| if valid[row] { times[row] } else { stamp(row) });
                        Column::new(Values::Timestamp(times.collect()), None).into()
                    }
                    _ => column,
                }
            },
        );
        Batch::new(sent.len(), columns.collect())
    }

    /// The first fault of each row that has one.
    fn faults(&self, batch: &Batch) -> BTreeMap<u32, Rejection> {
        let mut faults = BTreeMap::new();
        let mut reject = |row: usize, column: Option<usize>, reason: String| {
            let column = column.map(|column| self.table.columns[column].name.clone());
            faults.entry(row as u32).or_insert(Rejection { column, reason });
        };
        for &key in &self.table.key {
            let valid = batch.columns()[key].validity().unwrap_or_default();
            for (row, _) in valid.iter().enumerate().filter(|(_, valid)| !**valid) {
                reject(row, Some(key), "a key cannot be NULL".into());
            }
        }

        let mut outside = Vec::from_iter(0..batch.len() as u32);
        self.view.condition.exclude(batch, &mut outside);
        for row in outside.into_iter().map(|row| row as usize) {
            let column = self.view.condition.culprit(batch, row);
            let value =
                column.map_or("the row".into(), |column| quote(&batch.columns()[column].get(row)));
            reject(
                row,
                column,
                format!("{value} is outside the producer's view, {}", self.view_text),
            );
        }

        if batch.bytes() > MAX_ROW_BYTES {
            for row in 0..batch.len() {
                let bytes: usize = batch.row(row).map(|value| value.payload()).sum();
                if bytes > MAX_ROW_BYTES {
                    reject(
                        row,
                        None,
                        format!(
                            "the row holds {bytes} bytes of text or samples; the limit is 1 MiB"
                        ),
                    );
                }
            }
        }
        faults
    }
}

fn quote(value: &Value<'_>) -> String {
    match value {
        Value::Text(text) => format!("'{}'", abridge(text).escape_debug()),
        other => other.to_string(),
    }
}

fn abridge(text: &str) -> String {
    match text.char_indices().nth(QUOTED) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
