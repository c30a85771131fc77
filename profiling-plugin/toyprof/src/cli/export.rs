//! `toyprof export`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::ensure;

use super::contexts::{Limit, parse_limit};
use super::coverage::{Inputs, ScopeFlags};
use super::output;
use super::report_flags::chosen_functions;
use crate::contexts::Shape;
use crate::export::{ExportOptions, Format, export_flow_graphs, export_profile};
use crate::listing::Sources;
use crate::report::{folding_note, inexact_notes};

/// Write a profile in another tool's format
#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// The format
    #[arg(long)]
    format: Format,
    /// Write to this file rather than to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// With `--format dot`, only this function; may be repeated
    #[arg(short, long, value_name = "NAME")]
    function: Vec<String>,
    /// In call stacks, drop repeats of up to N callers; 0 keeps all, and -1 is no limit
    #[arg(long, value_name = "N", default_value = "-1", value_parser = parse_limit)]
    compress_recursion: Limit,
    /// In call stacks, keep the K innermost callers; -1 is no limit
    #[arg(long, value_name = "K", default_value = "-1", value_parser = parse_limit)]
    csprof_max_context_depth: Limit,
    #[command(flatten)]
    scope: ScopeFlags,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let Self { format, output, .. } = &self;
        ensure!(
            self.function.is_empty() || *format == Format::Dot,
            "--function needs --format dot"
        );
        ensure!(
            *format != Format::Pprof || output.is_some() || !io::stdout().is_terminal(),
            "pprof's format is binary; name a file with -o"
        );
        ensure!(
            self.scope.is_empty() || matches!(format, Format::Lcov | Format::Cobertura),
            "--include, --exclude and --diff need --format lcov or cobertura"
        );
        output::keep_inputs(&self.inputs.paths, output.as_deref())?;
        let options = ExportOptions {
            scope: self.scope.create_scope()?,
            shape: Shape {
                max_cycle_length: self.compress_recursion.0,
                depth: self.csprof_max_context_depth.0,
                physical_depth: None,
            },
        };
        let (profile, name) = (self.inputs.load_profile()?, self.inputs.name());
        let sources = Sources::new(&profile, self.inputs.sources.path());
        let chosen = chosen_functions(&profile, name, &self.function)?;

        let shown = profile.functions.iter().enumerate();
        let shown =
            shown.filter(|(index, _)| chosen.as_ref().is_none_or(|set| set.contains(index)));
        warn_about(name, inexact_notes(shown.map(|(_, function)| function)));
        if matches!(format, Format::Llvm | Format::Pprof | Format::Folded) {
            warn_about(name, folding_note(&profile));
        }
        let mut warnings = Vec::new();
        output::write_to(output.as_deref(), |out| {
            warnings = match chosen {
                Some(functions) => {
                    export_flow_graphs(&profile, &sources, functions, out)?;
                    sources.warnings().collect()
                }
                None => export_profile(&profile, &sources, *format, &options, out)?,
            };
            Ok(())
        })?;
        warnings.into_iter().for_each(output::print_warning);
        Ok(())
    }
}

pub fn warn_about(path: &Path, notes: impl IntoIterator<Item = impl std::fmt::Display>) {
    for note in notes {
        output::print_warning(format_args!("{}: {note}", path.display()));
    }
}
