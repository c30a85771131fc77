//! From the counts of nodes to the counts of lines.

use crate::profile::{Derivation, Function, Inexact, Place, Profile};

/// A line that holds code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    /// Where the line's first statement stands. On a line that only continues a statement, it is
    /// the first condition or call.
    pub place: Place,
    /// The function that holds that place, as an index into [`Profile::functions`].
    pub function: usize,
    /// The node that holds that place, in that function.
    pub node: usize,
    /// How often that statement began, or that condition or call was reached.
    pub count: u64,
    /// The highest count of anything on the line. It is 0 only if none of the line ran.
    pub peak: u64,
    /// How many statements began on the line, all told.
    pub statements_run: u64,
    /// Whether the line only continues a statement that began on an earlier one.
    pub continues: bool,
    /// Whether the count is that of compiled code, so that the counts of other inlined copies of
    /// the line add to it.
    pub is_derived: bool,
    /// Why the counts are not exact, if they are not.
    pub inexact: Option<Inexact>,
}

/// The lines of one of [`Profile::functions`], in order, as if no other function shared them.
pub fn function_lines(profile: &Profile, index: usize) -> Vec<Line> {
    let function = &profile.functions[index];
    let mut lines = match &function.derivation {
        Some(derivation) => list_derived_lines(function, index, derivation),
        None => list_statements(function, index),
    };
    lines.retain(|line| super::is_known(profile, line.place));
    keep_one_per_line(&mut lines);
    lines
}

/// A [`Line`] for each statement, condition and call of `function`, which has the index `index`.
fn list_statements(function: &Function, index: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    for (node_index, node) in function.nodes.iter().enumerate() {
        let ends = node.end.place().map(|place| (place, true));
        let places = node.statements.iter().map(|&place| (place, false));
        for (position, (place, continues)) in places.chain(ends).enumerate() {
            let count = function.get_statement_count(node_index, position);
            lines.push(Line {
                place,
                function: index,
                node: node_index,
                count,
                peak: count,
                statements_run: if continues { 0 } else { count },
                continues,
                is_derived: function.derivation.is_some(),
                inexact: function.inexact,
            });
        }
    }
    lines
}

/// A [`Line`] for each line in each inlined scope. An optimiser scatters a line's instructions
/// over several nodes, so within a scope the line has the highest of their counts.
fn list_derived_lines(function: &Function, index: usize, derivation: &Derivation) -> Vec<Line> {
    let statements = list_statements(function, index).into_iter();
    let scopes = derivation.statement_scopes.iter().copied();
    let mut lines: Vec<_> = statements
        .filter(|line| !line.continues)
        .zip(scopes.chain(std::iter::repeat(0)))
        .collect();
    let get_key = |(line, scope): &(Line, u32)| (line.place.file, line.place.line, *scope);
    lines.sort_by_key(|entry| (get_key(entry), std::cmp::Reverse(entry.0.count)));
    lines.dedup_by(|later, first| {
        let is_same = get_key(later) == get_key(first);
        if is_same {
            first.0.statements_run = first.0.statements_run.saturating_add(later.0.count);
        }
        is_same
    });
    lines.into_iter().map(|(line, _)| line).collect()
}

/// How many statements of a function began, its entry included. Reports rank by this.
pub fn statements_run(function: &Function) -> u64 {
    let nodes = function.nodes.iter();
    nodes
        .map(|node| node.count.saturating_mul(node.statements.len() as u64))
        .fold(0, u64::saturating_add)
}

pub(super) fn keep_one_per_line(lines: &mut Vec<Line>) {
    // The sort is stable, so of a macro's statements, which share one place, the first wins.
    lines.sort_by_key(|line| {
        (
            line.place.file,
            line.place.line,
            line.continues,
            line.place.column,
        )
    });
    lines.dedup_by(|later, first| {
        let same = (later.place.file, later.place.line) == (first.place.file, first.place.line);
        if same {
            if first.is_derived && later.is_derived {
                // The line is shown as part of the function that ran it most.
                if later.count > first.count {
                    first.function = later.function;
                    first.node = later.node;
                }
                first.count = first.count.saturating_add(later.count);
                first.peak = first.count;
            }
            first.peak = first.peak.max(later.peak);
            first.statements_run = first.statements_run.saturating_add(later.statements_run);
            first.inexact = first.inexact.max(later.inexact);
        }
        same
    });
}
