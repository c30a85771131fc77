//! The conditions and switches of a function, with how often each way was taken.

use crate::profile::{Inexact, Node, NodeEnd, Place, Profile};

/// A condition or a `switch`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Branch<'a> {
    /// Where it stands.
    pub place: Place,
    /// An index into [`Profile::functions`].
    pub function: usize,
    /// The node that it ends, in that function.
    pub node: usize,
    /// How often it was decided: the sum of its arms.
    pub count: u64,
    /// The ways on: `true` then `false`, or the cases.
    pub arms: Vec<Arm<'a>>,
    /// Whether it is a `switch`.
    pub is_switch: bool,
    /// Why the counts are not exact, if they are not.
    pub inexact: Option<Inexact>,
}

/// One way out of a [`Branch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arm<'a> {
    /// `true`, `false`, `case 1, 2` or `default`.
    pub label: &'a str,
    /// How often it was taken.
    pub count: u64,
}

/// The branches of one of [`Profile::functions`], by position.
pub fn function_branches(profile: &Profile, index: usize) -> Vec<Branch<'_>> {
    let function = &profile.functions[index];
    let mut branches = Vec::new();
    for (node_index, node) in function.nodes.iter().enumerate() {
        let (NodeEnd::Branch { place } | NodeEnd::Switch { place, .. }) = node.end else {
            continue;
        };
        if !super::is_known(profile, place) {
            continue;
        }
        let arms = node.edges.iter().enumerate().map(|(position, edge)| Arm {
            label: edge_label(node, position).unwrap_or_default(),
            count: edge.count,
        });
        branches.push(Branch {
            place,
            function: index,
            node: node_index,
            count: node
                .edges
                .iter()
                .fold(0, |sum, edge| edge.count.saturating_add(sum)),
            arms: arms.collect(),
            is_switch: matches!(node.end, NodeEnd::Switch { .. }),
            inexact: function.inexact,
        });
    }
    branches.sort_by_key(|branch| branch.place);
    branches
}

/// What selects the edge at `position` among a node's edges, if the node has a choice.
pub fn edge_label(node: &Node, position: usize) -> Option<&str> {
    match &node.end {
        NodeEnd::Branch { .. } => ["true", "false"].get(position).copied(),
        NodeEnd::Switch { labels, .. } => labels.get(position).map(String::as_str),
        NodeEnd::Jump | NodeEnd::Call { .. } | NodeEnd::Return => None,
    }
}
