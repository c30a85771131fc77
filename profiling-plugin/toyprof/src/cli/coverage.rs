//! `toyprof coverage`, and the flags that it shares with `toyprof export`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::{Glob, GlobSet};

use super::export::warn_about;
use super::output;
use super::remarks::Verdict;
use super::report_flags::SourceDirectory;
use crate::coverage::{ChangedLines, Coverage, Scope, Totals, write_table};
use crate::listing::Sources;
use crate::profile::Profile;
use crate::report::inexact_notes;

/// Show which lines, branches and functions ran, and fail below a threshold
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Exit with status 4 if less than P percent of the lines ran
    #[arg(long, value_name = "P", value_parser = parse_percentage)]
    fail_under_lines: Option<f64>,
    /// The same for branch outcomes
    #[arg(long, value_name = "P", value_parser = parse_percentage)]
    fail_under_branches: Option<f64>,
    /// The same for functions
    #[arg(long, value_name = "P", value_parser = parse_percentage)]
    fail_under_functions: Option<f64>,
    #[command(flatten)]
    scope: ScopeFlags,
}

#[derive(clap::Args)]
pub struct Inputs {
    /// Profiles, directories of them, or instrumented binaries, which count as never run
    #[arg(required = true, value_name = "PROFILE|DIR|OBJECT")]
    pub paths: Vec<PathBuf>,
    /// Replace the start of the sources' paths; may be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = parse_remapping)]
    remap_path_prefix: Vec<(PathBuf, PathBuf)>,
    #[command(flatten)]
    pub sources: SourceDirectory,
}

#[derive(clap::Args)]
#[command(next_help_heading = "What coverage includes")]
pub struct ScopeFlags {
    /// Only the files that match; may be repeated
    #[arg(long, value_name = "GLOB")]
    include: Vec<Glob>,
    /// Not the files that match; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<Glob>,
    /// Keep the standard library's files of a Wasm profile
    #[arg(long)]
    include_standard_library: bool,
    /// Only the lines that this unified diff adds or changes
    #[arg(long, value_name = "FILE")]
    diff: Option<PathBuf>,
}

fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    let percentage = text
        .parse()
        .ok()
        .filter(|value| (0.0..=100.0).contains(value));
    percentage.ok_or("expected a number from 0 to 100")
}

fn parse_remapping(text: &str) -> Result<(PathBuf, PathBuf), &'static str> {
    let (old, new) = text.split_once('=').ok_or("expected OLD=NEW")?;
    Ok((old.into(), new.into()))
}

impl Inputs {
    pub fn load_profile(&self) -> Result<Profile> {
        let mut profile = Profile::load_all(&self.paths)?;
        for file in &mut profile.files {
            let path = file.directory.join(&file.path);
            let mut remappings = self.remap_path_prefix.iter();
            if let Some(path) =
                remappings.find_map(|(old, new)| Some(new.join(path.strip_prefix(old).ok()?)))
            {
                (file.path, file.directory) = (path, PathBuf::new());
            }
        }
        Ok(profile)
    }

    /// What messages call the inputs.
    pub fn name(&self) -> &Path {
        match &self.paths[..] {
            [only] => only,
            _ => Path::new("the profiles"),
        }
    }
}

impl ScopeFlags {
    pub fn is_empty(&self) -> bool {
        self.include.is_empty()
            && self.exclude.is_empty()
            && !self.include_standard_library
            && self.diff.is_none()
    }

    pub fn create_scope(&self) -> Result<Scope> {
        let read_diff = |path: &PathBuf| {
            let parse = || ChangedLines::parse(&String::from_utf8_lossy(&std::fs::read(path)?));
            parse().with_context(|| path.display().to_string())
        };
        Ok(Scope {
            included: GlobSet::new(&self.include)?,
            excluded: GlobSet::new(&self.exclude)?,
            keeps_standard_library: self.include_standard_library,
            changed_lines: self.diff.as_ref().map(read_diff).transpose()?,
        })
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        let scope = self.scope.create_scope()?;
        let profile = self.inputs.load_profile()?;
        let sources = Sources::new(&profile, self.inputs.sources.path());
        let coverage = Coverage::new(&profile, &sources, &scope);
        // A mistyped pattern must not pass every threshold. A diff may well change no code.
        ensure!(
            !coverage.files.is_empty() || scope.changed_lines.is_some(),
            "{}: no source file is selected",
            self.inputs.name().display()
        );
        let printed =
            output::print_buffered(|out| Ok(write_table(&coverage, &output::get_palette(), out)?));
        coverage.warnings.iter().for_each(output::print_warning);
        warn_about(self.inputs.name(), inexact_notes(&profile.functions));

        let totals = Totals::from_files(&coverage.files);
        let checks = [
            ("lines", totals.lines, self.fail_under_lines),
            ("branch outcomes", totals.branches, self.fail_under_branches),
            ("functions", totals.functions, self.fail_under_functions),
        ];
        let mut failures = Vec::new();
        for (name, ratio, threshold) in checks {
            if let Some(threshold) = threshold
                && (100 * ratio.covered) as f64 + 1e-6 < threshold * ratio.total as f64
            {
                failures.push(format!(
                    "{} of {} {name} ran, which is below {threshold}%",
                    ratio.covered, ratio.total
                ));
            }
        }
        // The verdict comes first, so that a closed pipe cannot hide it.
        ensure!(failures.is_empty(), Verdict::Forbidden(failures.join("; ")));
        printed
    }
}
