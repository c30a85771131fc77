//! The source tables: a flow graph for each source function, taken before inlining, and for each
//! IR function where its blocks and calls came from.
//!
//! The host derives them from the IR and a [`SourceMap`](crate::SourceMap). A front end that
//! inlines can supply its own, so that counts are those of the functions as they were written.
//!
//! The optimiser deletes blocks and moves instructions, but surviving blocks and calls keep their
//! ids. Plugins therefore go from IR to source through [`Origins`], never through the source
//! locations of optimised instructions.

use std::path::PathBuf;

use cranelift_codegen::ir::{Block, FuncRef, Inst, SourceLoc, Value};
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use cranelift_module::FuncId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Tags;

/// A file of a [`SourceProgram`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(u32);
entity_impl!(FileId, "file");

/// A function of a [`SourceProgram`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceFunctionId(u32);
entity_impl!(SourceFunctionId, "source_function");

impl SourceFunctionId {
    /// In tables that the host derived from a function's IR, that function.
    pub const DERIVED: Self = Self(0);
}

/// A node of a [`SourceFunction`]'s flow graph.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);
entity_impl!(NodeId, "node");

impl NodeId {
    /// Where a function starts. No edge leads to it.
    pub const ENTRY: Self = Self(0);
}

/// One copy of a source function inside an IR function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstanceId(u32);
entity_impl!(InstanceId, "instance");

impl InstanceId {
    /// The function itself, as opposed to what was inlined into it.
    pub const ROOT: Self = Self(0);
}

/// A place in the source. Lines and columns start at 1; 0 means unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The file.
    pub file: FileId,
    /// The line.
    pub line: u32,
    /// The column, in bytes.
    pub column: u32,
}

/// Every function that a module's source defines, whether or not it gets code of its own.
#[derive(Clone, Debug, Default)]
pub struct SourceProgram {
    /// The files that places refer to.
    pub files: PrimaryMap<FileId, SourceFile>,
    /// The functions, in source order.
    pub functions: PrimaryMap<SourceFunctionId, SourceFunction>,
}

/// A source file.
#[derive(Clone, Debug)]
pub struct SourceFile {
    /// The path as the user wrote it.
    pub path: PathBuf,
    /// XXH3-64 of the file's bytes, by which a report notices a later edit. 0 means unknown.
    pub content_hash: u64,
}

/// A function as it was written.
#[derive(Clone, Debug)]
pub struct SourceFunction {
    /// The name in the source.
    pub name: String,
    /// Where the name stands in the definition.
    pub place: Place,
    /// The last line of the definition.
    pub end_line: u32,
    /// Changes with the function's code, but not with its position, layout or comments.
    pub hash: u64,
    /// Who can call it.
    pub reach: Reach,
    /// The flow graph, the same at every optimisation level.
    pub nodes: PrimaryMap<NodeId, SourceNode>,
    /// What a profile measured, once a plugin has annotated the program.
    pub counts: Option<MeasuredCounts>,
}

/// Who can call a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Only the direct calls in this module.
    Local,
    /// Those, and whatever links to its symbol.
    Exported,
    /// Anyone: its address is taken.
    Anywhere,
}

/// Straight-line source code. A call ends a node, since it may never return.
#[derive(Clone, Debug)]
pub struct SourceNode {
    /// The statements that begin in this node, in the order they run. The entry node's first is
    /// the function's own place.
    pub statements: SmallVec<[Place; 2]>,
    /// How the node ends.
    pub end: NodeEnd,
    /// Where control goes next. No node is listed twice.
    pub successors: SmallVec<[NodeId; 2]>,
}

/// How a [`SourceNode`] ends.
#[derive(Clone, Debug)]
pub enum NodeEnd {
    /// One successor.
    Jump,
    /// Two successors: for a true condition, then for a false one.
    Branch {
        /// The condition.
        place: Place,
    },
    /// Any number of successors.
    Switch {
        /// The statement.
        place: Place,
        /// For each successor, what selects it, such as `case 1, 2` or `default`.
        labels: Vec<String>,
    },
    /// One successor, which has no other predecessor.
    Call {
        /// The call.
        place: Place,
        /// What it calls.
        callee: Callee,
    },
    /// No successor.
    Return,
}

/// The target of a call in the source.
#[derive(Clone, Debug)]
pub enum Callee {
    /// A function of this program.
    Defined(SourceFunctionId),
    /// A symbol defined elsewhere.
    Imported(String),
    /// Whatever a pointer holds.
    Indirect,
}

/// How often the parts of a [`SourceFunction`] ran, summed over its inlined copies.
#[derive(Clone, Debug, Default)]
pub struct MeasuredCounts {
    /// How often each node began.
    pub nodes: SecondaryMap<NodeId, u64>,
    /// How often each node went to each of its successors.
    pub edges: SecondaryMap<NodeId, SmallVec<[u64; 2]>>,
    /// The profile says that these may be wrong.
    pub inexact: bool,
}

/// Where the parts of one IR function came from.
///
/// Every block has an origin, and the IR follows the source graph: each path through the IR begins
/// the same nodes, in the same order, as the source would. A node may have many copies, from
/// inlining, loop rotation or tail duplication; their counts add up.
#[derive(Clone, Debug, Default)]
pub struct Origins {
    /// The function itself, then each inlined call. A parent comes before its children.
    pub instances: PrimaryMap<InstanceId, Instance>,
    /// What each block starts with. Only blocks added by transforms have none.
    pub blocks: SecondaryMap<Block, Option<BlockOrigin>>,
    /// The node that each call instruction ends; its successor begins after the instruction. A
    /// call that the source does not show, such as one that copies a struct, has none.
    pub calls: SecondaryMap<Inst, Option<NodeCopy>>,
    /// What each [`SourceLoc`] in the function means, indexed by its bits.
    pub locations: Vec<Location>,
    /// The names of source variables.
    pub variables: Vec<String>,
    /// With [`Needs::VARIABLES`](crate::Needs::VARIABLES): the first variable to hold each value,
    /// as an index into `variables`.
    pub values: SecondaryMap<Value, Option<u32>>,
    /// Set by the host, if it derived these tables from the IR.
    pub derivation: Option<Box<Derivation>>,
    /// The source locations and value labels that transforms have added.
    pub tags: Tags,
}

impl Origins {
    /// The place and inlining context of an instruction's source location.
    pub fn location(&self, srcloc: SourceLoc) -> Option<Location> {
        let srcloc = self.tags.get_original(srcloc);
        match &self.derivation {
            Some(derivation) => *derivation.locations.get(&srcloc)?,
            None => self.locations.get(srcloc.bits() as usize).copied(),
        }
    }

    /// The place of the call that `instance` replaces; `None` for [`InstanceId::ROOT`].
    pub fn get_call_place(&self, program: &SourceProgram, instance: InstanceId) -> Option<Place> {
        if let Some(derivation) = &self.derivation {
            return derivation.call_places.get(&instance).copied();
        }
        let call = self.instances[instance].inlined_at?;
        let caller = &program.functions[self.instances[call.instance].function];
        match caller.nodes[call.node].end {
            NodeEnd::Call { place, .. } => Some(place),
            _ => None,
        }
    }
}

/// What tables that were derived from IR have in addition.
///
/// All their nodes are in [`InstanceId::ROOT`]. The other instances are the calls that were inlined
/// before the IR was generated: they qualify statements and locations, and have no flow graph.
#[derive(Clone, Debug, Default)]
pub struct Derivation {
    /// What each of the compiler's [`SourceLoc`]s means.
    pub locations: FxHashMap<SourceLoc, Option<Location>>,
    /// The place of the call that each inlined instance replaces.
    pub call_places: FxHashMap<InstanceId, Place>,
    /// The instance of each of a node's statements.
    pub statement_instances: SecondaryMap<NodeId, SmallVec<[InstanceId; 2]>>,
    /// How many statements of its node have begun when an instruction runs, its own included. It
    /// is 0 for an instruction that the optimiser or a transform added.
    pub begun_statement_counts: SecondaryMap<Inst, u32>,
    /// The function of the module that each reference names.
    pub callees: SecondaryMap<FuncRef, Option<FuncId>>,
}

/// One copy of a source function inside an IR function.
#[derive(Clone, Copy, Debug)]
pub struct Instance {
    /// The function that was copied.
    pub function: SourceFunctionId,
    /// The call that it replaces; none for [`InstanceId::ROOT`].
    pub inlined_at: Option<NodeCopy>,
}

/// A source node in one instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeCopy {
    /// The instance.
    pub instance: InstanceId,
    /// The node, in that instance's function.
    pub node: NodeId,
}

/// What a block starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockOrigin {
    /// Entering the block begins this node.
    Begins(NodeCopy),
    /// The block carries on a node that has begun, as the comparisons of a `switch` do.
    Continues(NodeCopy),
}

impl BlockOrigin {
    /// The node that the block starts in.
    pub fn copy(self) -> NodeCopy {
        match self {
            Self::Begins(copy) | Self::Continues(copy) => copy,
        }
    }
}

/// The meaning of a [`SourceLoc`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// The place in the source.
    pub place: Place,
    /// The copy of the function that holds the place.
    pub instance: InstanceId,
}
