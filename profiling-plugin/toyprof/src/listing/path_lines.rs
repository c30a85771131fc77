//! A path as a reader follows it: line by line, with the way that each branch goes.

use crate::profile::{CountedRoute, NodeEnd, PathEnd, Place, Profile};

/// A stretch of a path that stays on one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathLine<'a> {
    /// Where the stretch starts.
    pub place: Place,
    /// For each branch in it, `true`, `false` or the label of a case.
    pub outcomes: Vec<&'a str>,
}

/// The lines of `route`, in the order they ran.
pub fn path_lines<'a>(profile: &'a Profile, route: &CountedRoute) -> Vec<PathLine<'a>> {
    let function = &profile.functions[route.function as usize];
    let mut lines = Vec::<PathLine>::new();
    let mut visit = |place: Place, outcome: Option<&'a str>| match lines.last_mut() {
        Some(last) if (last.place.file, last.place.line) == (place.file, place.line) => {
            last.outcomes.extend(outcome)
        }
        _ => lines.push(PathLine {
            place,
            outcomes: Vec::from_iter(outcome),
        }),
    };
    for (node, next) in route.steps() {
        let node = &function.nodes[node as usize];
        node.statements.iter().for_each(|&place| visit(place, None));
        let taken = node.edges.iter().position(|edge| Some(edge.to) == next);
        match &node.end {
            NodeEnd::Branch { place } => visit(*place, taken.map(|edge| ["true", "false"][edge])),
            NodeEnd::Switch { place, labels } => {
                visit(*place, taken.map(|edge| labels[edge].as_str()))
            }
            NodeEnd::Call { place, .. } => visit(*place, None),
            NodeEnd::Jump | NodeEnd::Return => {}
        }
    }
    lines
}

/// How a path ends, in a few words.
pub fn path_ending(end: PathEnd) -> &'static str {
    match end {
        PathEnd::Returns => "returns",
        PathEnd::Repeats(_) => "loops",
        PathEnd::Cut(_) => "is cut at a region's edge",
        PathEnd::InCall => "ends in a call",
        PathEnd::Unfinished => "never finished",
    }
}
