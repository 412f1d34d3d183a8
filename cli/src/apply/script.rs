//! The file, cut into statements.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};

use crate::sql::{Statement, Statements};

const MAX_BYTES: u64 = 64 << 20;

pub(super) struct Script {
    name: String,
    /// At least one.
    pub(super) statements: Vec<Statement>,
}

impl Script {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let (name, text) = match path == "-" {
            true => ("stdin".into(), text(io::stdin())),
            false => (path.display().to_string(), File::open(path).and_then(text)),
        };
        Self::new(&text.with_context(|| format!("cannot read {name}"))?, name)
    }

    pub(super) fn new(text: &str, name: String) -> Result<Self> {
        // Files that were joined with `cat` have a byte order mark each.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines = text.split_inclusive('\n').map(|line| line.trim_start_matches('\u{feff}'));
        let mut splitter = Statements::default();
        let mut statements = Vec::from_iter(lines.flat_map(|line| splitter.feed(line)));
        statements.extend(splitter.finish());
        // More likely the output of a command that failed, than meant.
        ensure!(!statements.is_empty(), "{name} declares nothing");
        Ok(Self { name, statements })
    }

    /// In the form that editors jump to.
    pub(super) fn place(&self, line: usize) -> String {
        format!("{}:{line}", self.name)
    }
}

fn text(input: impl Read) -> io::Result<String> {
    let mut input = input.take(MAX_BYTES + 1);
    let text = io::read_to_string(&mut input);
    if input.limit() == 0 { Err(io::Error::other("it is over 64 MiB long")) } else { text }
}
