//! One option's value, and where it came from.

use std::{
    ffi::{OsStr, OsString},
    fmt,
    path::PathBuf,
};

use anyhow::{Result, bail};
use clap::Arg;
use streamgrid_proto::Secret;

#[derive(Clone, Debug)]
pub(super) struct Setting {
    /// The flag, without its dashes.
    pub(super) name: String,
    /// Only a list has more than one, and a switch has none.
    pub(super) values: Vec<OsString>,
    /// Whether it is on, if it is a switch.
    switch: Option<bool>,
    pub(super) origin: Origin,
}

#[derive(Clone, Debug)]
pub(super) enum Origin {
    Flag,
    Variable(String),
    File { path: PathBuf, line: usize },
    Default,
}

impl Setting {
    /// Reads the `values` that were written for an `option`.
    pub(super) fn new(option: &Arg, values: Vec<OsString>, origin: Origin) -> Result<Self> {
        let name = option.get_long().unwrap_or_default().to_owned();
        if option.get_action().takes_values() {
            let values = values.iter().flat_map(|it| items(it, option.get_value_delimiter()));
            return Ok(Self { name, values: values.collect(), switch: None, origin });
        }
        let word = values.first().and_then(|it| it.to_str()).map(str::to_lowercase);
        let is_on = match word.as_deref() {
            Some("true" | "yes" | "on" | "1") => true,
            Some("false" | "no" | "off" | "0") => false,
            _ => bail!("{origin}: {name} is either true or false"),
        };
        Ok(Self { name, values: Vec::new(), switch: Some(is_on), origin })
    }

    /// The same on a command line. With `=`, no value can be taken for a flag.
    pub(super) fn flags(&self) -> Vec<OsString> {
        let valued = |value: &OsString| {
            OsString::from_iter([format!("--{}=", self.name).as_ref(), value.as_os_str()])
        };
        let switch = (self.switch == Some(true)).then(|| format!("--{}", self.name).into());
        self.values.iter().map(valued).chain(switch).collect()
    }

    /// Its value, for people.
    pub(super) fn shown(&self) -> String {
        let values =
            self.values.iter().map(|it| without_password(&Secret::scrub(&it.to_string_lossy())));
        Vec::from_iter(values.chain(self.switch.map(|it| it.to_string()))).join(",")
    }
}

/// People put spaces after the commas of a list.
fn items(value: &OsStr, delimiter: Option<char>) -> Vec<OsString> {
    match value.to_str().zip(delimiter) {
        Some((list, delimiter)) => list.split(delimiter).map(|it| it.trim().into()).collect(),
        None => vec![value.into()],
    }
}

/// A URL may have one before its host.
fn without_password(value: &str) -> String {
    match value.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?)))
    {
        Some((scheme, (_, host))) => format!("{scheme}://(hidden)@{host}"),
        None => value.to_owned(),
    }
}

impl Origin {
    /// Whether clap has the value without being told.
    pub(super) fn is_known_to_clap(&self) -> bool {
        matches!(self, Self::Flag | Self::Default)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag => f.write_str("flag"),
            Self::Variable(name) => f.write_str(name),
            Self::File { path, line } => write!(f, "{}:{line}", path.display()),
            Self::Default => f.write_str("default"),
        }
    }
}
