//! Settings in TOML, under the names of their flags.
//!
//! An error gives a line's number and never its text, in case someone has put a token there.

use std::{ffi::OsString, ops::Range, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, ArgAction, ValueHint};
use streamgrid_model::sql::nearest;
use toml::de::{DeTable, DeValue};

use super::{
    CONFIG, TOKEN_FILE, environment,
    options::Options,
    setting::{Origin, Setting},
};

/// Reads the `text` of the file at `path`.
pub(super) fn settings(text: &str, path: &Path, options: &Options) -> Result<Vec<Setting>> {
    let origin = |place: Range<usize>| {
        let line = 1 + text.bytes().take(place.start).filter(|&byte| byte == b'\n').count();
        Origin::File { path: path.to_owned(), line }
    };
    let table = DeTable::parse(text).map_err(|error| {
        let origin = origin(error.span().unwrap_or_default());
        anyhow!("{origin}: this is not TOML: {}", error.message())
    })?;
    let mut entries = Vec::from_iter(table.get_ref());
    entries.sort_by_key(|(key, _)| key.span().start);

    let directory = path.parent().unwrap_or(path);
    let settings = entries.into_iter().map(|(key, value)| {
        let (origin, key, value) = (origin(key.span()), key.get_ref(), value.get_ref());
        let read = || {
            ensure!(!value.is_table(), "settings have no sections, so leave out `{key}`");
            let option = option(key, options)?;
            anyhow::Ok((option, values(key, value, option, directory)?))
        };
        let (option, values) = read().with_context(|| origin.to_string())?;
        Setting::new(option, values, origin)
    });
    settings.collect()
}

fn option<'a>(key: &str, options: &Options<'a>) -> Result<&'a Arg> {
    let keys = || options.all().filter(|&(name, _)| name != CONFIG);
    if let Some((_, option)) = keys().find(|&(name, _)| name == key) {
        return Ok(option);
    }
    let (server, names) = (options.server(), keys().map(|(name, _)| name));
    let hint = match nearest(key, names) {
        _ if key == "token" => format!("set {TOKEN_FILE}, or {}", environment::TOKEN),
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("see `streamgrid {server} --help`"),
    };
    bail!("`{key}` is not a setting of `{server}`; {hint}")
}

fn values(key: &str, value: &DeValue, option: &Arg, directory: &Path) -> Result<Vec<OsString>> {
    let items = match (value, option.get_action()) {
        (DeValue::Array(items), ArgAction::Append) => items.iter().map(|it| it.get_ref()).collect(),
        (DeValue::Array(_), _) => bail!("{key} takes one value, not a list"),
        _ => vec![value],
    };
    let is_path = matches!(
        option.get_value_hint(),
        ValueHint::AnyPath | ValueHint::FilePath | ValueHint::DirPath
    );
    let read = |item: &DeValue| match item {
        DeValue::String(text) if is_path && !text.is_empty() => {
            ensure!(!text.starts_with("~/"), "only a shell knows ~; write {key} in full");
            // So that the file means the same from whichever directory the server is started.
            Ok(directory.join(&**text).into())
        }
        DeValue::String(text) => Ok((&**text).into()),
        DeValue::Integer(number) if !is_path => Ok(number.to_string().into()),
        DeValue::Float(number) if !is_path => Ok(number.to_string().into()),
        DeValue::Boolean(is_on) if !option.get_action().takes_values() => {
            Ok(is_on.to_string().into())
        }
        _ => bail!("{key} takes text in quotes"),
    };
    items.into_iter().map(read).collect()
}
