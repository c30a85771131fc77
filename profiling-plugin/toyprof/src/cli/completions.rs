//! `toyprof completions`.

use clap::CommandFactory;
use clap_complete::{Generator, Shell};

use super::{Cli, output};

/// Print the script that makes a shell complete toyprof's commands and flags
#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let mut command = Cli::command().bin_name("toyprof");
        command.build();
        // The generators panic when a write fails, so they write to memory.
        let mut script = Vec::new();
        self.shell.generate(&command, &mut script);
        output::print_buffered(|out| Ok(out.write_all(&script)?))
    }
}
