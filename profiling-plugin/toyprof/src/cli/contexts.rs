//! `toyprof contexts`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use toyprof_format::MAGIC;

use super::export::warn_about;
use super::output;
use crate::contexts::{ColdContexts, SampleProfile, Shape, write_unsymbolized};
use crate::profile::Profile;
use crate::report::{folding_note, inexact_notes};

/// Print calling contexts in LLVM's text format, with llvm-profgen's controls
#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// A profile from -fprofile=contexts, or one in LLVM's text format
    profile: PathBuf,
    /// Write to this file rather than to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Drop repeats of up to N callers; 0 keeps all, and -1 is no limit
    #[arg(long, value_name = "N", default_value = "-1", value_parser = parse_limit)]
    compress_recursion: Limit,
    /// Keep the K innermost callers, inlined ones included; -1 is no limit
    #[arg(long, value_name = "K", default_value = "-1", value_parser = parse_limit)]
    csprof_max_context_depth: Limit,
    /// Keep the K innermost real calls, with all that was inlined around them; -1 is no limit
    #[arg(long, value_name = "K", default_value = "-1", value_parser = parse_limit)]
    csprof_max_unsymbolized_context_depth: Limit,
    /// Print the physical frames, by number
    #[arg(long, conflicts_with_all = ["csprof_merge_cold_context", "trim_cold_profile"])]
    skip_symbolization: bool,
    /// Sum the cold contexts under their last frames
    #[arg(long, alias = "sample-merge-cold-context")]
    csprof_merge_cold_context: bool,
    /// How many frames a merged context keeps, the leaf included
    #[arg(
        long,
        alias = "sample-frame-depth-for-cold-context",
        value_name = "L",
        default_value = "1"
    )]
    csprof_max_cold_context_depth: NonZeroUsize,
    /// Drop the contexts that are still cold
    #[arg(long, alias = "sample-trim-cold-context")]
    trim_cold_profile: bool,
    /// A context is cold if its total is below N [default: the least count among the lines that
    /// make up 99% of all counts]
    #[arg(long, alias = "profile-summary-cold-count", value_name = "N")]
    profile_summary_hot_count: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Limit(pub Option<usize>);

pub fn parse_limit(text: &str) -> Result<Limit, &'static str> {
    match text {
        "-1" => Ok(Limit(None)),
        _ => text
            .parse()
            .map(|n| Limit(Some(n)))
            .map_err(|_| "expected -1, 0 or more"),
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let (path, output) = (&self.profile, self.output.as_deref());
        let name = || path.display().to_string();
        let shape = Shape {
            max_cycle_length: self.compress_recursion.0,
            depth: self.csprof_max_context_depth.0,
            physical_depth: self.csprof_max_unsymbolized_context_depth.0,
        };
        let bytes = std::fs::read(path).with_context(name)?;
        let mut samples = if bytes.first() == MAGIC.first() {
            output::keep_inputs(&[path], output)?;
            let profile = Profile::parse(&bytes).with_context(name)?;
            warn_about(path, inexact_notes(&profile.functions));
            warn_about(path, folding_note(&profile));
            if self.skip_symbolization {
                ensure!(!profile.contexts.is_empty(), "{}: {NO_CONTEXTS}", name());
                return output::write_to(output, |out| {
                    Ok(write_unsymbolized(&profile, shape, out)?)
                });
            }
            SampleProfile::from_profile(&profile, shape)
        } else {
            const NO_FRAMES: &str = "text does not tell real calls from inlined ones";
            ensure!(
                !self.skip_symbolization,
                "{}: cannot skip symbolization: {NO_FRAMES}",
                name()
            );
            let ignored =
                format!("--csprof-max-unsymbolized-context-depth is ignored: {NO_FRAMES}");
            warn_about(path, shape.physical_depth.map(|_| ignored));
            SampleProfile::parse(&bytes, shape).with_context(name)?
        };
        drop(bytes);

        if !samples.has_contexts() {
            warn_about(path, [NO_CONTEXTS]);
        }
        let cold = ColdContexts {
            threshold: self.profile_summary_hot_count,
            merge_to_frames: self
                .csprof_merge_cold_context
                .then_some(self.csprof_max_cold_context_depth),
            trim: self.trim_cold_profile,
        };
        samples.reduce_cold(cold).with_context(name)?;
        let written = output::write_to(output, |out| Ok(samples.write_text(out)?));
        // Freeing a million contexts one by one takes as long as printing them.
        std::mem::forget(samples);
        written
    }
}

const NO_CONTEXTS: &str = "the profile has no calling contexts; -fprofile=contexts records them";
