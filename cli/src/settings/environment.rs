//! Settings in variables: `STREAMGRID_TLS_CERT` for `--tls-cert`.
//!
//! Others share the prefix: clients, other servers, and Kubernetes, which sets `STREAMGRID_REGISTRY_PORT`
//! for a Service named `streamgrid-registry`. So a variable that names no option is no error.

use std::{collections::BTreeMap, ffi::OsString};

use anyhow::Result;
use streamgrid_model::sql::nearest;

use super::{
    options::Options,
    setting::{Origin, Setting},
};

const PREFIX: &str = "STREAMGRID_";

/// A token itself, which has no flag and no key.
pub(super) const TOKEN: &str = "STREAMGRID_TOKEN";

/// The variables with our prefix. An empty one counts as unset, since templates leave such behind.
#[derive(Debug, Default)]
pub(crate) struct Environment(BTreeMap<String, OsString>);

impl<T: Into<OsString>> FromIterator<(T, T)> for Environment {
    fn from_iter<I: IntoIterator<Item = (T, T)>>(variables: I) -> Self {
        let ours = variables.into_iter().filter_map(|(name, value)| {
            let name = name.into().into_string().ok().filter(|it| it.starts_with(PREFIX))?;
            // A file of variables may have Windows line ends.
            let value = value.into().into_string().map_or_else(|raw| raw, |it| it.trim().into());
            (!value.is_empty()).then_some((name, value))
        });
        Self(ours.collect())
    }
}

impl Environment {
    pub(super) fn has_token(&self) -> bool {
        self.0.contains_key(TOKEN)
    }

    pub(super) fn settings(&self, options: &Options) -> Result<Vec<Setting>> {
        let settings = options.all().filter_map(|(name, option)| {
            let (name, value) = self.0.get_key_value(&variable(name))?;
            Some(Setting::new(option, vec![value.clone()], Origin::Variable(name.clone())))
        });
        settings.collect()
    }

    /// A warning for each variable that is nearly an option's.
    pub(super) fn misspellings(&self, options: &Options) -> Vec<String> {
        let known = Vec::from_iter(options.all().map(|(name, _)| variable(name)));
        let warnings = self.0.keys().filter(|name| !known.contains(name)).filter_map(|name| {
            let near = nearest(&name[PREFIX.len()..], known.iter().map(|it| &it[PREFIX.len()..]))?;
            Some(format!("{name} is not a setting; did you mean {PREFIX}{near}?"))
        });
        warnings.collect()
    }
}

pub(super) fn variable(option: &str) -> String {
    format!("{PREFIX}{}", option.to_uppercase().replace('-', "_"))
}
