//! Writes a profile in the formats of other tools.

mod cobertura;
mod csv;
mod dot;
mod folded;
mod json;
mod lcov;
mod pprof;

use std::io::Write;

use crate::contexts::{SampleProfile, Shape};
use crate::coverage::{Coverage, Scope};
use crate::listing::Sources;
use crate::profile::Profile;

/// A format for [`export_profile`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Format {
    /// Everything in the profile
    Json,
    /// One table of functions, lines, branches, blocks and edges
    Csv,
    /// Coverage, for genhtml and editors
    Lcov,
    /// Coverage, for GitLab, Jenkins and Azure
    Cobertura,
    /// LLVM's text format for sample profiles, with contexts if there are any
    Llvm,
    /// Go's pprof format
    Pprof,
    /// Folded stacks, for flame graphs
    Folded,
    /// Flow graphs, for Graphviz
    Dot,
}

/// The settings of some formats.
#[derive(Default)]
pub struct ExportOptions {
    /// For lcov and Cobertura.
    pub scope: Scope,
    /// For the formats that have call stacks.
    pub shape: Shape,
}

/// Writes `profile` in `format`, and returns the warnings about its source files. Few formats can say that a count is inexact, so the caller should
/// pass on [`inexact_notes`](crate::report::inexact_notes).
pub fn export_profile(
    profile: &Profile,
    sources: &Sources,
    format: Format,
    options: &ExportOptions,
    out: &mut dyn Write,
) -> anyhow::Result<Vec<String>> {
    match format {
        Format::Json => json::write_json(profile, out)?,
        Format::Csv => csv::write_csv(profile, out)?,
        Format::Lcov | Format::Cobertura => {
            let coverage = Coverage::new(profile, sources, &options.scope);
            match format {
                Format::Lcov => lcov::write_tracefile(&coverage, out)?,
                _ => cobertura::write_report(&coverage, out)?,
            }
            return Ok(coverage.warnings);
        }
        Format::Llvm => SampleProfile::from_profile(profile, options.shape).write_text(out)?,
        Format::Pprof => pprof::write_pprof(profile, sources, options.shape, out)?,
        Format::Folded => folded::write_stacks(profile, options.shape, out)?,
        Format::Dot => dot::write_flow_graphs(profile, sources, 0..profile.functions.len(), out)?,
    }
    Ok(sources.warnings().collect())
}

pub use dot::write_flow_graphs as export_flow_graphs;

/// The share of a node's departures that took each of its edges; none if it was never left.
fn compute_probabilities(node: &crate::profile::Node) -> impl Iterator<Item = Option<f64>> {
    let departures: f64 = node.edges.iter().map(|edge| edge.count as f64).sum();
    node.edges
        .iter()
        .map(move |edge| (departures > 0.0).then(|| edge.count as f64 / departures))
}
