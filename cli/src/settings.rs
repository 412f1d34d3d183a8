//! A server's settings: flags over the environment, over a TOML file, over the defaults.
//!
//! Nothing here lists the options. Each layer is turned into the flags that it stands for, and clap is
//! asked what they mean, so an option is a key and a variable as soon as it is declared.

mod environment;
mod file;
mod options;
mod setting;
#[cfg(test)]
mod tests;

use std::{
    ffi::OsString,
    fs, iter,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use clap::{Arg, ArgMatches, Command, value_parser};
use streamgrid_model::{DataType, Field, Value};

use crate::output::Table;
pub(crate) use environment::Environment;
use options::Options;
use setting::Setting;

/// The option that names the file.
const CONFIG: &str = "config";

/// The option for which [`environment::TOKEN`] can stand in.
const TOKEN_FILE: &str = "token-file";

/// The settings in force. No two are for one option, and none excludes another.
#[derive(Debug, Default)]
pub(crate) struct Settings {
    in_force: Vec<Setting>,
    /// The token is the one in the environment.
    has_token: bool,
    /// About variables that seem to be misspelt.
    pub(crate) warnings: Vec<String>,
}

/// Gives a server's command its `--config`.
pub(crate) fn configurable(server: Command) -> Command {
    let config = Arg::new(CONFIG).long(CONFIG).value_name("FILE").display_order(0);
    let help = "A TOML file of settings, whose keys are the names of these options";
    server.arg(config.value_parser(value_parser!(PathBuf)).help(help)).after_help(
        "Each option is also a variable: --tls-cert is STREAMGRID_TLS_CERT. A flag overrides a \
         variable, and a variable the file.",
    )
}

impl Settings {
    /// Adds the other layers to the flags that were `given` to a `server`, which must be built and must
    /// not read the environment by itself.
    pub(crate) fn gather(
        server: &Command,
        given: &ArgMatches,
        environment: &Environment,
    ) -> Result<Self> {
        let options = Options::of(server);
        let mut settings =
            Self { warnings: environment.misspellings(&options), ..Default::default() };
        settings.underlay(&options, options.flags(given))?;
        settings.underlay(&options, environment.settings(&options)?)?;
        settings.has_token = environment.has_token() && settings.get(TOKEN_FILE).is_none();

        if let Some(path) = settings.get(CONFIG).and_then(|it| it.values.first()).map(Path::new) {
            let text = fs::read_to_string(path)
                .with_context(|| format!("cannot read the settings in {}", path.display()))?;
            let mut layer = file::settings(&text, path, &options)?;
            layer.retain(|it| !(settings.has_token && it.name == TOKEN_FILE));
            settings.underlay(&options, layer)?;
        }
        for default in options.defaults() {
            settings.underlay(&options, vec![default])?;
        }
        Ok(settings)
    }

    /// Adds a layer below those so far. What they set stays, and so does what they rule out: `--memory`
    /// overrides `data`.
    fn underlay(&mut self, options: &Options, layer: Vec<Setting>) -> Result<()> {
        for (index, setting) in layer.iter().enumerate() {
            // The line and the defaults are for clap to judge, in its own words.
            if !setting.origin.is_known_to_clap() {
                options.validate(setting)?;
                if let Some(other) = layer[..index].iter().find(|it| options.clash(it, setting)) {
                    let Setting { name, origin, .. } = setting;
                    bail!("{origin}: {name} cannot be used with {} ({})", other.name, other.origin);
                }
            }
        }
        let is_overridden = |lower: &Setting| {
            self.in_force.iter().any(|it| it.name == lower.name || options.clash(it, lower))
        };
        let kept = Vec::from_iter(layer.into_iter().filter(|it| !is_overridden(it)));
        self.in_force.extend(kept);
        Ok(())
    }

    fn get(&self, name: &str) -> Option<&Setting> {
        self.in_force.iter().find(|it| it.name == name)
    }

    /// What the command line lacks to say all of this.
    pub(crate) fn flags(&self) -> impl Iterator<Item = OsString> {
        self.in_force.iter().filter(|it| !it.origin.is_known_to_clap()).flat_map(Setting::flags)
    }

    /// Each setting and where it came from, with no secret.
    pub(crate) fn table(&self) -> String {
        let row = |it: &Setting| [it.name.clone(), it.shown(), it.origin.to_string()];
        let token = ["token", "(hidden)", environment::TOKEN].map(String::from);
        let token = iter::once(token).filter(|_| self.has_token);
        let mut rows = Vec::from_iter(self.in_force.iter().map(row).chain(token));
        rows.sort();
        let columns = ["setting", "value", "from"].map(|name| Field::new(name, DataType::Text));
        Table::new(&columns).render(rows.into_iter().map(|row| row.map(Value::from)))
    }
}
