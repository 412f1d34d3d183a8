//! What the columns of a plan are called in SQL, and what else is known of them.

use sqlparser::{ast::Ident, tokenizer::Span};

use super::{SqlError, names, syntax::Alias};
use crate::{
    Field, Table,
    plan::{Plan, SortKey},
};

/// The columns that expressions can use. Those that neither list names are hidden: they are carried
/// along for the [`Lineage`] of others.
#[derive(Clone, Default)]
pub(super) struct Scope {
    /// One for each column of the plan.
    pub(super) fields: Vec<Field>,
    /// Likewise.
    pub(super) lineage: Vec<Lineage>,
    /// What `*` and names without a table stand for.
    pub(super) star: Vec<usize>,
    /// What can come before a full stop, with its columns.
    pub(super) tables: Vec<(String, Vec<usize>)>,
    /// The table that all the columns are from, for messages.
    pub(super) owner: Option<String>,
    /// The columns that are a bare NULL, and so take their type from the other side of a `UNION`.
    pub(super) untyped: Vec<usize>,
}

/// The other columns that a column goes with.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Lineage {
    /// What puts its values in the order of their stream: a time, and then what breaks ties. Empty
    /// if they have no such order.
    pub(super) order: Vec<usize>,
    /// If it is a bound of a window function.
    pub(super) bounds: Option<Bounds>,
}

/// The bounds of a window. Within a partition, either one determines the other.
#[derive(Clone, PartialEq)]
pub(super) struct Bounds {
    /// `window_start` and `window_end`.
    pub(super) columns: [usize; 2],
    /// That of a `SESSION`.
    pub(super) partition: Vec<usize>,
}

impl Bounds {
    /// With its columns in new places, if all have one.
    pub(super) fn moved(&self, place: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        let partition =
            self.partition.iter().map(|&column| place(column)).collect::<Option<_>>()?;
        Some(Self { columns: [place(self.columns[0])?, place(self.columns[1])?], partition })
    }
}

impl Scope {
    /// For [`Plan::scan`].
    pub(super) fn of(table: &Table) -> Self {
        let origin = Plan::ORIGIN.map(|(name, data_type)| Field::new(name, data_type));
        let fields = Vec::from_iter(table.columns.iter().cloned().chain(origin));
        let lineage = vec![Lineage { order: Plan::order_of(table), bounds: None }; fields.len()];
        let star = Vec::from_iter(0..table.columns.len());
        let tables = vec![(table.name.clone(), star.clone())];
        Self { fields, lineage, star, tables, owner: Some(table.name.clone()), untyped: Vec::new() }
    }

    /// Adds a hidden column that is made from these others.
    pub(super) fn push(&mut self, field: Field, from: &[usize]) {
        self.lineage.push(Lineage { order: self.order(from).into(), bounds: None });
        self.fields.push(field);
    }

    /// Adds columns that are made from these others. They hide earlier ones of their names.
    pub(super) fn add_visible(&mut self, added: &[Field], from: &[usize]) {
        let columns = self.fields.len()..self.fields.len() + added.len();
        for visible in self.tables.iter_mut().map(|(_, it)| it).chain([&mut self.star]) {
            visible.retain(|&column| added.iter().all(|it| it.name != self.fields[column].name));
            visible.extend(columns.clone());
        }
        added.iter().for_each(|field| self.push(field.clone(), from));
    }

    /// Makes it one table of this name.
    pub(super) fn rename(&mut self, alias: &Alias) -> Result<(), SqlError> {
        let name = names::declared(&alias.name)?;
        if let Some(excess) = alias.columns.get(self.star.len()) {
            let message = format!("{} has more names than columns", names::shown(&name));
            return Err(SqlError::new(excess.span, message));
        }
        for (&column, name) in self.star.iter().zip(&alias.columns) {
            self.fields[column].name = names::declared(name)?;
        }
        self.owner.get_or_insert_with(|| name.clone());
        self.tables = vec![(name, self.star.clone())];
        Ok(())
    }

    /// For a join at `place`: these columns, and then those of `right`.
    pub(super) fn beside(&self, right: &Self, place: Span) -> Result<Self, SqlError> {
        let is_taken = |name| self.tables.iter().any(|(other, _)| other == name);
        if let Some((name, _)) = right.tables.iter().find(|(name, _)| is_taken(name)) {
            let message = format!("both sides of the join are called {}", names::shown(name));
            return Err(SqlError::new(place, message)
                .hint("give them different aliases, as in FROM cpu a JOIN cpu b"));
        }
        let offset = self.fields.len();
        let moved = |columns: &[usize]| Vec::from_iter(columns.iter().map(|it| it + offset));
        let mut both = Self { owner: None, ..self.clone() };
        both.fields.extend_from_slice(&right.fields);
        both.lineage.extend(right.lineage.iter().map(|Lineage { order, bounds }| Lineage {
            order: moved(order),
            bounds: bounds.as_ref().and_then(|it| it.moved(|column| Some(column + offset))),
        }));
        both.star.extend(moved(&right.star));
        both.tables.extend(right.tables.iter().map(|(name, it)| (name.clone(), moved(it))));
        Ok(both)
    }

    /// The columns of the table with this name, or else all that are not hidden.
    pub(super) fn columns(&self, table: Option<&Ident>) -> Result<&[usize], SqlError> {
        let Some(table) = table else { return Ok(&self.star) };
        let known = self.tables.iter().map(|(name, _)| name.as_str());
        if let Some(index) = names::resolve(table, known.clone()) {
            return Ok(&self.tables[index].1);
        }
        let (article, hint) = match &self.tables[..] {
            [] => ("a", "give the subquery an alias".into()),
            [(only, _)] => ("the", format!("did you mean {}?", names::shown(&names::quoted(only)))),
            _ => ("a", names::suggestion(&table.value, "tables", known)),
        };
        let message =
            format!("{} is not the name of {article} table here", names::shown(&table.value));
        Err(SqlError::new(table.span, message).hint(hint))
    }

    /// The column that `name` or `table.name` means.
    pub(super) fn column(&self, table: Option<&Ident>, name: &Ident) -> Result<usize, SqlError> {
        let columns = self.columns(table)?;
        let shown = || names::shown(&name.value);
        let Some(found) = names::resolve(name, self.names(columns)) else {
            let message = match self.owner.as_ref().or(table.map(|table| &table.value)) {
                Some(owner) => format!("table {} has no column {}", names::shown(owner), shown()),
                None => format!("there is no column {} here", shown()),
            };
            let hint = match &*names::folded(name) {
                "window_start" | "window_end"
                    if self.lineage.iter().all(|it| it.bounds.is_none()) =>
                {
                    "it comes from TUMBLE, HOP or SESSION in FROM".into()
                }
                "current_timestamp" | "current_date" | "localtimestamp" => names::NO_CLOCK.into(),
                _ => names::suggestion(&name.value, "columns", self.names(columns)),
            };
            return Err(SqlError::new(name.span, message).hint(hint));
        };
        let column = columns[found];
        let is_namesake = |other: &&usize| self.fields[**other].name == self.fields[column].name;
        let Some(&other) = columns[found + 1..].iter().find(is_namesake) else { return Ok(column) };
        let hint = match [column, other].map(|column| self.qualified(column)) {
            [Some(a), Some(b)] if a != b => {
                format!("write {} or {}", names::shown(&a), names::shown(&b))
            }
            _ => "give the tables, or their columns, different aliases".into(),
        };
        Err(SqlError::new(name.span, format!("the column {} is ambiguous", shown())).hint(hint))
    }

    /// Whether `name` alone means any column.
    pub(super) fn has(&self, name: &Ident) -> bool {
        names::resolve(name, self.names(&self.star)).is_some()
    }

    pub(super) fn names(&self, columns: &[usize]) -> impl Iterator<Item = &str> + Clone {
        columns.iter().map(|&column| self.fields[column].name.as_str())
    }

    /// The column's name after its table's.
    fn qualified(&self, column: usize) -> Option<String> {
        let (table, _) = self.tables.iter().find(|(_, columns)| columns.contains(&column))?;
        Some(format!("{}.{}", names::quoted(table), names::quoted(&self.fields[column].name)))
    }

    /// The order of a value that is made from these columns, or from the whole row if there are none.
    /// Empty unless they agree on one.
    pub(super) fn order(&self, columns: &[usize]) -> &[usize] {
        let columns = if columns.is_empty() { &self.star } else { columns };
        let mut orders = columns.iter().map(|&column| &self.lineage[column].order[..]);
        orders.next().filter(|first| orders.all(|other| other == *first)).unwrap_or_default()
    }

    /// `keys`, and then the [order](Self::order) of `columns`. After `ts DESC` that runs backwards
    /// too, so that the first row is the one that `last` and `[LATEST]` take.
    pub(super) fn break_ties(&self, mut keys: Vec<SortKey>, columns: &[usize]) -> Vec<SortKey> {
        let order = self.order(columns);
        let descending =
            keys.iter().any(|key| key.descending && order.first() == Some(&key.column));
        for &column in order {
            if keys.iter().all(|key| key.column != column) {
                keys.push(SortKey { descending, ..SortKey::ascending(column) });
            }
        }
        keys
    }

    /// The bounds of windows that are not among `keys`, but have one value in each of their groups.
    pub(super) fn implied(&self, keys: &[usize]) -> Vec<usize> {
        let windows = keys.iter().filter_map(|&key| self.lineage[key].bounds.as_ref());
        let whole = windows.filter(|bounds| bounds.partition.iter().all(|it| keys.contains(it)));
        let mut implied = Vec::new();
        for column in whole.flat_map(|bounds| bounds.columns) {
            if !keys.contains(&column) && !implied.contains(&column) {
                implied.push(column);
            }
        }
        implied
    }
}
