//! The hot paths of a profile, for the overview and for the panel beside each function.

use serde::Serialize;

use super::page::Count;
use crate::listing::{PathLine, path_ending, path_lines};
use crate::profile::{CountedRoute, Profile};
use crate::report::cells;

/// The most paths shown, of a function or of the program.
pub(super) const MAX_PATHS: usize = 200;

const MAX_SUMMARY_CHARS: usize = 200;

/// The paths of each of [`Profile::functions`], most frequent first.
pub(super) fn by_function(profile: &Profile) -> Vec<Vec<&CountedRoute>> {
    let mut routes = vec![Vec::new(); profile.functions.len()];
    for route in &profile.paths {
        routes[route.function as usize].push(route);
    }
    routes
}

#[derive(Serialize)]
pub(super) struct HotPath {
    pub count: Count,
    pub lines: Vec<u32>,
    /// The way that each branch goes, and how the path ends.
    pub summary: String,
    /// The blocks of the function's drawing that it runs through. The last may be where it leads.
    pub blocks: Vec<usize>,
}

impl HotPath {
    /// `block_of` gives the block in which a node is drawn.
    pub fn new(
        profile: &Profile,
        route: &CountedRoute,
        block_of: impl Fn(u32) -> Option<usize>,
    ) -> Self {
        let lines = path_lines(profile, route);
        let decision = |PathLine { place, outcomes }: &PathLine| {
            format!(
                "{} → ",
                format!("L{} {}", place.line, outcomes.join(", ")).trim_end()
            )
        };
        // The first line says where the path starts, even if it decides nothing.
        let telling = (lines.iter().enumerate())
            .filter(|(index, line)| *index == 0 || !line.outcomes.is_empty());
        let decisions: String = telling.map(|(_, line)| decision(line)).collect();
        let mut blocks: Vec<_> = route
            .nodes
            .iter()
            .filter_map(|&node| block_of(node))
            .collect();
        blocks.dedup();
        let onward = route.steps().last().and_then(|(_, next)| block_of(next?));
        // An empty last node already stands for where it leads, unless that is a loop of one block.
        blocks.extend(onward.filter(|block| blocks.len() == 1 || blocks.last() != Some(block)));
        Self {
            count: Count::new(
                route.count,
                profile.functions[route.function as usize].inexact,
            ),
            lines: lines.iter().map(|line| line.place.line).collect(),
            summary: format!(
                "{}{}",
                cells::shorten_text(&decisions, MAX_SUMMARY_CHARS),
                path_ending(route.end)
            ),
            blocks,
        }
    }
}
