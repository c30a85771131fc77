//! `toyprof remarks stats`.

use super::reading::{Inputs, Reading};
use crate::cli::output;
use crate::display::format_grouped;
use crate::remarks::{Stats, Unlocated};

/// Count distinct remarks by pass and by name, as opt-stats.py does
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Also count remarks without a source location, which opt-stats.py leaves out
    #[arg(long)]
    unlocated: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let unlocated = if self.unlocated {
            Unlocated::Count
        } else {
            Unlocated::Skip
        };
        self.reading
            .select_remarks(&self.inputs.paths, |selection, progress| {
                let stats = Stats::of(selection, unlocated)?;
                progress.clear();
                output::print_buffered(|out| Ok(write!(out, "{stats}")?))?;
                if stats.unlocated > 0 {
                    let count = format_grouped(stats.unlocated);
                    output::print_note(format_args!(
                        "left out for having no source location: {count}; --unlocated counts them"
                    ));
                }
                Ok(())
            })
    }
}
