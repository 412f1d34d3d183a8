//! What is to be done about one declaration, and how to say it.

use std::fmt;

/// Tables and streams share their names. Republishers have their own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Object {
    Table(String),
    Stream(String),
    Republisher(String),
}

#[derive(Debug)]
pub(super) struct Step {
    pub(super) object: Object,
    pub(super) change: Change,
    /// What differs from the file: first what is changed, and then what is kept.
    pub(super) remarks: Vec<String>,
}

/// With its SQL.
#[derive(Debug, PartialEq)]
pub(super) enum Change {
    None,
    Create(String),
    Alter(Vec<String>),
}

impl Step {
    pub(super) fn create(object: Object, sql: &str) -> Self {
        Self { object, change: Change::Create(sql.to_owned()), remarks: Vec::new() }
    }

    /// For a dry run.
    pub(super) fn intent(&self) -> String {
        self.describe(["would create", "would alter"])
    }

    pub(super) fn outcome(&self) -> String {
        self.describe(["created", "altered"])
    }

    fn describe(&self, [create, alter]: [&str; 2]) -> String {
        let verb = match self.change {
            Change::None => "unchanged",
            Change::Create(_) => create,
            Change::Alter(_) => alter,
        };
        let colon = if self.remarks.is_empty() { "" } else { ": " };
        format!("{verb} {}{colon}{}", self.object, self.remarks.join("; "))
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table(name) => write!(f, "table {name}"),
            Self::Stream(name) => write!(f, "stream {name}"),
            Self::Republisher(name) => write!(f, "republisher {name}"),
        }
    }
}
