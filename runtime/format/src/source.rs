//! The source side of a plan: files, functions, and their flow graphs before inlining.

use alloc::string::String;
use alloc::vec::Vec;

use super::codec::{Codec, Decoded, Reader, Writer, choice, record};

/// A source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// The path as the compiler was given it.
    pub path: Vec<u8>,
    /// XXH3-64 of the file's bytes when it was compiled. 0 means unknown.
    pub content_hash: u64,
}
record!(SourceFile { path, content_hash });

/// A place in the source. Lines and columns start at 1; 0 means unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// An index into the list of files.
    pub file: u32,
    /// The line.
    pub line: u32,
    /// The column, in bytes.
    pub column: u32,
}

impl Codec for Place {
    fn put(&self, out: &mut Writer) {
        self.file.put(out);
        (self.line.wrapping_sub(out.last_line) as i32).put(out);
        out.last_line = self.line;
        self.column.put(out);
    }

    fn get(input: &mut Reader<'_>) -> Decoded<Self> {
        let file = input.get()?;
        input.last_line = input.last_line.wrapping_add_signed(input.get()?);
        Ok(Self {
            file,
            line: input.last_line,
            column: input.get()?,
        })
    }
}

/// A function as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFunction {
    /// The name in the source.
    pub name: String,
    /// Where the name stands in the definition.
    pub place: Place,
    /// The last line of the definition.
    pub end_line: u32,
    /// Changes with the function's code, but not with its position, layout or comments.
    pub hash: u64,
    /// The flow graph, the entry first.
    pub nodes: Vec<SourceNode>,
    /// Set if the flow graph is that of the IR, and not a front end's.
    pub derivation: Option<Derivation>,
}

/// The derivations follow the rest of a module's plan, so that version 1 is a prefix of version 2.
impl Codec for SourceFunction {
    fn put(&self, out: &mut Writer) {
        self.name.put(out);
        self.place.put(out);
        self.end_line.put(out);
        self.hash.put(out);
        self.nodes.put(out);
    }

    fn get(input: &mut Reader<'_>) -> Decoded<Self> {
        Ok(Self {
            name: input.get()?,
            place: input.get()?,
            end_line: input.get()?,
            hash: input.get()?,
            nodes: input.get()?,
            derivation: None,
        })
    }
}

/// What a function whose flow graph was derived from IR has in addition. One line can then occur in
/// many nodes, and in each scope that its function was inlined into.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Derivation {
    /// Scope 0 is the function itself, and scope `k` is element `k - 1`.
    pub inlined_scopes: Vec<InlinedScope>,
    /// The scope of each statement, node by node. Empty if all are in scope 0.
    pub statement_scopes: Vec<u32>,
}
record!(Derivation {
    inlined_scopes,
    statement_scopes
});

/// A call that was inlined before the IR was generated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InlinedScope {
    /// The name of the function that was inlined.
    pub callee: String,
    /// The scope of the call, which is an earlier one.
    pub parent: u32,
    /// The call.
    pub call: Place,
}
record!(InlinedScope {
    callee,
    parent,
    call
});

/// Straight-line source code. A call ends a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceNode {
    /// The statements that begin in this node, in the order they run.
    pub statements: Vec<Place>,
    /// How the node ends.
    pub end: NodeEnd,
    /// Where control goes next.
    pub successors: Vec<u32>,
}
record!(SourceNode {
    statements,
    end,
    successors
});

/// How a node of the source ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeEnd {
    /// One edge.
    Jump,
    /// Two edges: for a true condition, then for a false one.
    Branch {
        /// The condition.
        place: Place,
    },
    /// Any number of edges.
    Switch {
        /// The statement.
        place: Place,
        /// For each edge, what selects it, such as `case 1, 2` or `default`.
        labels: Vec<String>,
    },
    /// One edge, taken when the call returns.
    Call {
        /// The call.
        place: Place,
        /// The function called; none for a call through a pointer.
        callee: Option<String>,
    },
    /// No edge.
    Return,
}
choice!(NodeEnd {
    0 => Jump {},
    1 => Branch { place },
    2 => Switch { place, labels },
    3 => Call { place, callee },
    4 => Return {},
});

impl NodeEnd {
    /// The place of the branch, switch or call.
    pub fn place(&self) -> Option<Place> {
        match *self {
            Self::Branch { place } | Self::Switch { place, .. } | Self::Call { place, .. } => {
                Some(place)
            }
            Self::Jump | Self::Return => None,
        }
    }

    /// The place of the branch, switch or call.
    pub fn place_mut(&mut self) -> Option<&mut Place> {
        match self {
            Self::Branch { place } | Self::Switch { place, .. } | Self::Call { place, .. } => {
                Some(place)
            }
            Self::Jump | Self::Return => None,
        }
    }
}

impl SourceFunction {
    /// Whether every index is in range and every node has the edges that its end implies.
    pub(super) fn is_valid(&self, file_count: usize) -> bool {
        let known = |place: &Place| (place.file as usize) < file_count;
        let node_is_valid = |node: &SourceNode| {
            let edges = node.successors.len();
            let end_is_valid = match &node.end {
                NodeEnd::Jump => edges == 1,
                NodeEnd::Branch { place } => known(place) && edges == 2,
                NodeEnd::Switch { place, labels } => known(place) && edges == labels.len(),
                NodeEnd::Call { place, .. } => known(place) && edges == 1,
                NodeEnd::Return => edges == 0,
            };
            end_is_valid
                && node.statements.iter().all(known)
                && node
                    .successors
                    .iter()
                    .all(|&to| (to as usize) < self.nodes.len())
        };
        let is_derivation_valid = |derivation: &Derivation| {
            let scopes = &derivation.inlined_scopes;
            let statement_count = self.nodes.iter().map(|node| node.statements.len()).sum();
            [0, statement_count].contains(&derivation.statement_scopes.len())
                && (derivation.statement_scopes.iter()).all(|&scope| scope as usize <= scopes.len())
                && (0..)
                    .zip(scopes)
                    .all(|(index, scope)| scope.parent <= index && known(&scope.call))
        };
        known(&self.place)
            && !self.nodes.is_empty()
            && self.nodes.iter().all(node_is_valid)
            && self.derivation.as_ref().is_none_or(is_derivation_valid)
    }
}
