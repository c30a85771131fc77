//! A profile as reports see it: the source's flow graphs with every count filled in.

use std::path::PathBuf;

use super::{Derivation, Inexact, NodeEnd, Place, Skip};

/// The counts of one build, over all the runs that were added up.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// Identifies the program that ran.
    pub build_id: u64,
    /// How many processes contributed.
    pub runs: u64,
    /// The files that [`Place::file`] indexes.
    pub files: Vec<SourceFile>,
    /// Every function of the source, in source order. Inlined copies are added in, and so are the
    /// copies of a header's function in separately compiled objects.
    pub functions: Vec<Function>,
    /// The paths that ran, the most frequent first. Empty unless they were recorded.
    pub paths: Vec<super::CountedRoute>,
    /// The calling contexts, each after its caller's. Empty unless they were recorded.
    pub contexts: Vec<super::Context>,
    /// What the functions cost. Empty unless events were recorded.
    pub events: Vec<super::EventCosts>,
}

/// A source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceFile {
    /// The path as the compiler was given it.
    pub path: PathBuf,
    /// The directory that the compiler ran in.
    pub directory: PathBuf,
    /// XXH3-64 of the file's bytes when it was compiled. 0 means unknown.
    pub content_hash: u64,
}

/// A source function and its counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// The name in the source. Static functions of different files may share one.
    pub name: String,
    /// Where the name stands in the definition.
    pub place: Place,
    /// The last line of the definition.
    pub end_line: u32,
    /// Changes with the function's code, but not with its position, layout or comments.
    pub hash: u64,
    /// Why the counts are not exact, if they are not. Every report must say so.
    pub inexact: Option<Inexact>,
    /// The flow graph. The first node is the entry, and no edge leads to it.
    pub nodes: Vec<Node>,
    /// Set if the flow graph is that of the IR, and not a front end's.
    pub derivation: Option<Derivation>,
    /// The frames that a trap removed from a node before its end, in the order of the nodes.
    pub skips: Vec<Skip>,
}

impl Function {
    /// How often the statement at index `statement` of the node at index `node` began.
    pub fn get_statement_count(&self, node: usize, statement: usize) -> u64 {
        let first = self
            .skips
            .partition_point(|skip| (skip.node as usize) < node);
        let skips = self.skips[first..].iter();
        skips
            .take_while(|skip| skip.node as usize == node)
            .filter(|skip| skip.statement as usize <= statement)
            .fold(self.nodes[node].count, |count, skip| {
                count.saturating_sub(skip.count)
            })
    }

    /// How often the function was called.
    pub fn calls(&self) -> u64 {
        self.nodes.first().map_or(0, |entry| entry.count)
    }
}

/// Straight-line source code. A call ends a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// How often the node began. Its edges sum to less when a call did not return, and to more
    /// when one returned that began before the counts were zeroed or the process was forked.
    pub count: u64,
    /// The statements that begin in this node, in the order they run. The entry node's first is
    /// the function's own place.
    pub statements: Vec<Place>,
    /// How the node ends.
    pub end: NodeEnd,
    /// Where control went next.
    pub edges: Vec<Edge>,
}

/// An edge of a function's flow graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// An index into [`Function::nodes`].
    pub to: u32,
    /// How often it was taken.
    pub count: u64,
}
