//! `completions`: the script by which a shell completes this command's words.

use anyhow::Result;
use clap::Args;
use clap_complete::Shell;

use crate::output::print;

#[derive(Debug, Args)]
#[command(after_help = "For bash, add to ~/.bashrc: source <(streamgrid completions bash)")]
pub(crate) struct Completions {
    /// The shell that will read the script
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(self) -> Result<()> {
        // The generator panics if it cannot write, as to a closed pipe.
        let mut script = Vec::new();
        let mut command = crate::args::Args::parser();
        clap_complete::generate(self.shell, &mut command, "streamgrid", &mut script);
        print(String::from_utf8_lossy(&script))
    }
}
