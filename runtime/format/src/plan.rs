//! The plan of one instrumented object: what was compiled from which source, and what each
//! counter counts.

use alloc::vec::Vec;

use super::codec::{Codec, Decoded, Reader, Writer, choice, compute_checksum, record};
use super::{EdgeId, FormatError, Point, SourceFile, SourceFunction};

/// Everything needed to turn one object's counters into counts of its source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ModulePlan {
    /// The directory that the compiler ran in.
    pub directory: Vec<u8>,
    /// The files that places refer to.
    pub files: Vec<SourceFile>,
    /// The functions as they were written.
    pub sources: Vec<SourceFunction>,
    /// The functions as they were compiled. Their counters and points are numbered in this order.
    pub functions: Vec<FunctionPlan>,
}

impl Codec for ModulePlan {
    fn put(&self, out: &mut Writer) {
        self.directory.put(out);
        self.files.put(out);
        self.sources.put(out);
        self.functions.put(out);
        if self
            .sources
            .iter()
            .any(|source| source.derivation.is_some())
        {
            self.sources
                .iter()
                .for_each(|source| source.derivation.put(out));
        }
    }

    fn get(input: &mut Reader<'_>) -> Decoded<Self> {
        let mut plan = Self {
            directory: input.get()?,
            files: input.get()?,
            sources: input.get()?,
            functions: input.get()?,
        };
        if !input.is_at_end() {
            for source in &mut plan.sources {
                source.derivation = input.get()?;
            }
        }
        Ok(plan)
    }
}

/// A compiled function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionPlan {
    /// The function itself, then each call that was inlined into it.
    pub instances: Vec<Instance>,
    /// The optimised flow graph, the entry first.
    pub nodes: Vec<PlanNode>,
    /// What its counters count.
    pub counting: Counting,
}
record!(FunctionPlan {
    instances,
    nodes,
    counting
});

/// One copy of a source function inside a compiled function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instance {
    /// An index into [`ModulePlan::sources`].
    pub source: u32,
    /// The call that it replaces, in an earlier instance; none for the first.
    pub inlined_at: Option<NodeCopy>,
}
record!(Instance { source, inlined_at });

/// A source node in one instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeCopy {
    /// An index into [`FunctionPlan::instances`].
    pub instance: u32,
    /// An index into the nodes of that instance's source.
    pub node: u32,
}
record!(NodeCopy { instance, node });

/// A run of optimised instructions, up to a call or the end of a block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlanNode {
    /// The source node that it is part of.
    pub origin: NodeCopy,
    /// Whether it is the start of that source node.
    pub begins: bool,
    /// Whether it ends with a call.
    pub calls: bool,
    /// The source function called, if the call is direct and within the module.
    pub callee: Option<u32>,
    /// Whether the call may leave this frame without the runtime seeing it.
    pub may_leave: bool,
    /// Whether an instruction may trap without the runtime seeing it.
    pub may_trap: bool,
    /// Where control goes next. No node is listed twice.
    pub successors: Vec<u32>,
}

impl Codec for PlanNode {
    fn put(&self, out: &mut Writer) {
        let flags = [
            self.begins,
            self.calls,
            self.may_leave,
            self.may_trap,
            self.callee.is_some(),
        ];
        flags
            .iter()
            .rev()
            .fold(0u8, |bits, &flag| bits << 1 | u8::from(flag))
            .put(out);
        self.origin.put(out);
        self.callee.iter().for_each(|callee| callee.put(out));
        self.successors.put(out);
    }

    fn get(input: &mut Reader<'_>) -> Decoded<Self> {
        let bits = input.get::<u8>()?;
        let [begins, calls, may_leave, may_trap, has_callee] =
            core::array::from_fn(|bit| bits >> bit & 1 == 1);
        let origin = input.get()?;
        let callee = has_callee.then(|| input.get()).transpose()?;
        Ok(Self {
            origin,
            begins,
            calls,
            callee,
            may_leave,
            may_trap,
            successors: input.get()?,
        })
    }
}

/// What the counters of a function count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Counting {
    /// Edges of its [`super::FlowGraph`]. Those without a counter form no cycle, so the
    /// conservation of flow gives their counts.
    Edges {
        /// Where the count of the entry edge comes from.
        entry: Entry,
        /// The counters, in order.
        counters: Vec<Counter>,
        /// The copies of branches that are not told apart.
        edge_pairs: Vec<EdgePair>,
    },
    /// Its paths, in the order of their [`super::PathNumbering`].
    Paths {
        /// The limit that the numbering was made with.
        region_paths: u32,
        /// How many there are.
        paths: u32,
    },
}
choice!(Counting { 0 => Edges { entry, counters, edge_pairs }, 1 => Paths { region_paths, paths } });

/// Where a function's number of calls comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// From its own counters.
    Own,
    /// From the nodes that have it as their callee.
    Callers,
}
choice!(Entry { 0 => Own {}, 1 => Callers {} });

/// A counter, and the edge whose count it gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter {
    /// The edge.
    pub edge: EdgeId,
    /// None if the counter is that count. Otherwise it is how much a variable of the program grew.
    pub formula: Option<Formula>,
}
record!(Counter { edge, formula });

/// Two edges that stand for one edge of the source: they lead to the same node from two copies of a
/// branch, whose other ways agree too. Only their sum matters, and `kept` is given all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EdgePair {
    /// The edge that is taken to have a count of zero.
    pub dropped: EdgeId,
    /// The other.
    pub kept: EdgeId,
}
record!(EdgePair { dropped, kept });

/// The count of an edge, as a sum of terms over a divisor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Formula {
    /// Multiples of the function's counters.
    pub counters: Vec<Term>,
    /// Multiples of the counts of earlier counters' edges.
    pub counts: Vec<Term>,
    /// It divides the sum exactly.
    pub divisor: i32,
}
record!(Formula {
    counters,
    counts,
    divisor
});

/// One term of a [`Formula`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    /// An index into the function's counters.
    pub counter: u32,
    /// What to multiply by.
    pub factor: i32,
}
record!(Term { counter, factor });

impl FunctionPlan {
    /// How many counters it has.
    pub fn counter_count(&self) -> usize {
        match &self.counting {
            Counting::Edges { counters, .. } => counters.len(),
            Counting::Paths { paths, .. } => *paths as usize,
        }
    }

    /// How many points its flow graph has.
    pub fn point_count(&self) -> usize {
        Point::exit(self.nodes.len()).index() + 1
    }

    /// The source function that `copy` is part of.
    pub fn source_of(&self, copy: NodeCopy) -> usize {
        self.instances[copy.instance as usize].source as usize
    }

    /// The source edge that going from one node to another stands for, by its two ends. There is
    /// none within a source node, nor on entering an inlined call.
    pub fn source_edge(&self, from: usize, to: usize) -> Option<(NodeCopy, NodeCopy)> {
        let (mut start, end) = (self.nodes[from].origin, self.nodes[to].origin);
        if !self.nodes[to].begins || end.node == 0 {
            return None;
        }
        // The return from an inlined call stands for the edge out of that call.
        while start.instance != end.instance {
            start = self.instances[start.instance as usize].inlined_at?;
        }
        Some((start, end))
    }

    fn is_valid(&self, sources: &[SourceFunction]) -> bool {
        let is_node = |copy: NodeCopy, instances: usize| {
            (copy.instance as usize) < instances
                && (copy.node as usize) < sources[self.source_of(copy)].nodes.len()
        };
        let instance_is_valid = |(index, instance): (usize, &Instance)| {
            (instance.source as usize) < sources.len()
                && instance.inlined_at.is_none_or(|call| is_node(call, index))
        };
        let node_is_valid = |node: &PlanNode| {
            is_node(node.origin, self.instances.len())
                && node
                    .callee
                    .is_none_or(|callee| node.calls && (callee as usize) < sources.len())
                && node
                    .successors
                    .iter()
                    .all(|&to| (to as usize) < self.nodes.len())
        };
        !self.nodes.is_empty()
            && self.instances.iter().enumerate().all(instance_is_valid)
            && self.nodes.iter().all(node_is_valid)
    }
}

impl ModulePlan {
    /// The plan as it stands in a file: its length and checksum, eight bytes each, then its body.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Writer::default();
        out.bytes.resize(16, 0);
        self.put(&mut out);
        let (frame, body) = out.bytes.split_at_mut(16);
        frame[..8].copy_from_slice(&(body.len() as u64).to_le_bytes());
        frame[8..].copy_from_slice(&compute_checksum(0, body).to_le_bytes());
        out.bytes
    }

    /// Reads the plans that `bytes` holds one after another.
    pub fn decode_all(mut bytes: &[u8]) -> Result<Vec<Self>, FormatError> {
        let mut plans = Vec::new();
        while !bytes.is_empty() {
            let body =
                take_body(&mut bytes).ok_or(FormatError::Corrupt("a plan fails its checksum"))?;
            let mut input = Reader::new(body);
            let plan = input.get::<Self>()?;
            input.finish()?;
            if !(plan
                .sources
                .iter()
                .all(|source| source.is_valid(plan.files.len()))
                && plan
                    .functions
                    .iter()
                    .all(|function| function.is_valid(&plan.sources)))
            {
                return Err(FormatError::Corrupt(
                    "a plan refers to something that it does not have",
                ));
            }
            plans.push(plan);
        }
        Ok(plans)
    }

    /// How many counters it has.
    pub fn counter_count(&self) -> usize {
        self.functions.iter().map(FunctionPlan::counter_count).sum()
    }
}

fn take_body<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (sum, rest) = rest.split_first_chunk()?;
    let (body, rest) = rest.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
    *bytes = rest;
    (compute_checksum(0, body) == u64::from_le_bytes(*sum)).then_some(body)
}
