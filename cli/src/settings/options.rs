//! What clap knows of one server's options.

use std::{cell::RefCell, ffi::OsString};

use anyhow::{Result, bail};
use clap::{Arg, ArgAction, ArgMatches, Command, error::ErrorKind, parser::ValueSource};

use super::setting::{Origin, Setting};

pub(super) struct Options<'a> {
    server: &'a Command,
    /// A copy, on which settings are tried out.
    parser: RefCell<Command>,
}

impl<'a> Options<'a> {
    pub(super) fn of(server: &'a Command) -> Self {
        Self { server, parser: RefCell::new(server.clone().no_binary_name(true)) }
    }

    pub(super) fn server(&self) -> &str {
        self.server.get_name()
    }

    /// Each with its name, which leaves out `--help` and the clients' `--server`.
    pub(super) fn all(&self) -> impl Iterator<Item = (&'a str, &'a Arg)> {
        let is_setting = |option: &&Arg| {
            option.get_id() != "server"
                && matches!(
                    option.get_action(),
                    ArgAction::Set | ArgAction::Append | ArgAction::SetTrue
                )
        };
        self.server.get_arguments().filter(is_setting).filter_map(|it| Some((it.get_long()?, it)))
    }

    /// Those on the command line.
    pub(super) fn flags(&self, given: &ArgMatches) -> Vec<Setting> {
        let flags = self.all().filter_map(|(_, option)| {
            let id = option.get_id().as_str();
            given.value_source(id).filter(|&source| source == ValueSource::CommandLine)?;
            Setting::new(option, given.get_raw(id)?.map(Into::into).collect(), Origin::Flag).ok()
        });
        flags.collect()
    }

    pub(super) fn defaults(&self) -> impl Iterator<Item = Setting> {
        self.all().filter(|(_, it)| !it.get_default_values().is_empty()).filter_map(|(_, it)| {
            let values = it.get_default_values().iter().map(OsString::from);
            Setting::new(it, values.collect(), Origin::Default).ok()
        })
    }

    /// Refuses a value as its flag would, and says where it is written.
    pub(super) fn validate(&self, setting: &Setting) -> Result<()> {
        match self.refusal(&[setting]) {
            Some(error) if error.kind() != ErrorKind::MissingRequiredArgument => {
                let text = error.to_string();
                let cause = text.lines().take_while(|line| !line.is_empty()).map(str::trim);
                let cause = Vec::from_iter(cause).join(" ");
                bail!("{}: {}", setting.origin, cause.trim_start_matches("error: "))
            }
            _ => Ok(()),
        }
    }

    /// Whether the two exclude each other, be it directly or through a group.
    pub(super) fn clash(&self, one: &Setting, other: &Setting) -> bool {
        self.refusal(&[one, other]).is_some_and(|it| it.kind() == ErrorKind::ArgumentConflict)
    }

    fn refusal(&self, settings: &[&Setting]) -> Option<clap::Error> {
        let flags = settings.iter().flat_map(|it| it.flags());
        self.parser.borrow_mut().try_get_matches_from_mut(flags).err()
    }
}
