//! Noticing key columns that never vary. A view on them would let the planner skip the producer.

use streamgrid_model::{Comparison, Expr, Table, Value};

pub(super) struct Constants {
    /// Each key column that has had one value so far, and that value; NULL before the first row.
    columns: Vec<(usize, Value<'static>)>,
}

impl Constants {
    pub(super) fn new(table: &Table) -> Self {
        Self { columns: table.key.iter().map(|&column| (column, Value::Null)).collect() }
    }

    pub(super) fn observe(&mut self, row: &[Value<'_>]) {
        self.columns.retain_mut(|(column, value)| {
            if matches!(value, Value::Null) {
                *value = row[*column].clone().into_owned();
            }
            *value == row[*column]
        });
    }

    pub(super) fn hint(self, table: &Table) -> Option<String> {
        let equalities = self.columns.into_iter().filter(|(_, value)| *value != Value::Null);
        let equalities = equalities.map(|(column, value)| {
            Expr::Compare(Comparison::Eq, Expr::Column(column).into(), Expr::Literal(value).into())
        });
        let equalities: Vec<_> = equalities.map(|it| it.sql(table).to_string()).collect();
        (!equalities.is_empty()).then(|| {
            format!(
                "hint: some key columns were constant; --view {} would let other queries skip \
                 this producer",
                shell_quoted(&equalities.join(" AND "))
            )
        })
    }
}

/// The hint is there to be pasted, and its values come from the input.
fn shell_quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '$' | '`' | '\\' => quoted.extend(['\\', c]),
            '!' => quoted.push_str(r#""\!""#),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use streamgrid_model::{Schema, sql};

    use super::*;

    fn hint(rows: &[[&str; 2]]) -> Option<String> {
        let create = r#"CREATE TABLE t ("from" TEXT, host TEXT, PRIMARY KEY ("from", host))"#;
        let sql::Statement::CreateTable { table, .. } =
            sql::statement(create, &Schema::default()).unwrap()
        else {
            unreachable!()
        };
        let mut constants = Constants::new(&table);
        rows.iter().for_each(|row| constants.observe(&row.map(Value::from)));
        constants.hint(&table)
    }

    #[test]
    fn the_hint_names_the_constant_keys_and_is_safe_to_paste() {
        let hint = hint(&[["it's $x", "a"], ["it's $x", "b"], ["it's $x", "a"]]).unwrap();
        assert!(hint.contains(r#" --view "\"from\" = 'it''s \$x'" "#), "{hint}");
    }

    #[test]
    fn without_a_constant_key_there_is_no_hint() {
        assert_eq!(hint(&[]), None);
        assert_eq!(hint(&[["a", "a"], ["b", "b"]]), None);
    }
}
