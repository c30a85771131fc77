//! How often each block and edge of an IR function runs: from a profile's counts of the source if
//! there are any, and otherwise from loop depth.
//!
//! A profile adds up all the copies of a source node. Here the sum is dealt out again: among the
//! inlined copies of a function in proportion to their calls, and among a node's copies within one
//! of those in proportion to the flow that reaches them.

mod distribute;

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, Function};
use cranelift_codegen::loop_analysis::LoopAnalysis;
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::source::{
    Callee, InstanceId, NodeCopy, NodeEnd, NodeId, Origins, SourceFunction, SourceFunctionId,
    SourceProgram,
};

/// A loop is taken to run this often each time it is entered.
const ESTIMATED_TRIPS: f64 = 10.0;
/// Deeper loops weigh no more, so that weighted sums stay within 64 bits.
const MAX_LOOP_DEPTH: u8 = 9;

/// How often something runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Weight {
    /// Executions in the profiled runs, or without a profile 10 to the power of the loop depth.
    pub count: f64,
    /// The count was measured or follows from what was. If not, it is an estimate.
    pub is_exact: bool,
}

impl Weight {
    /// A count that is known.
    pub const fn exact(count: f64) -> Self {
        Self {
            count,
            is_exact: true,
        }
    }

    fn estimate(count: f64) -> Self {
        Self {
            count,
            is_exact: false,
        }
    }
}

impl std::ops::Add for Weight {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            is_exact: self.is_exact && other.is_exact,
        }
    }
}

impl std::iter::Sum for Weight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        weights.fold(Self::exact(0.0), std::ops::Add::add)
    }
}

/// How often the blocks and edges of a function run.
pub struct BlockWeights {
    loops: LoopAnalysis,
    entry: Weight,
    measured: Option<MeasuredWeights>,
}

struct MeasuredWeights {
    /// The part of its function's counts that each instance has.
    scales: SecondaryMap<InstanceId, f64>,
    is_share_assumed: bool,
    distributed: distribute::DistributedCounts,
}

impl BlockWeights {
    /// Whether the weights come from a profile.
    pub fn is_measured(&self) -> bool {
        self.measured.is_some()
    }

    /// How often the function is entered, not counting its inlined copies elsewhere.
    pub fn entry(&self) -> Weight {
        self.entry
    }

    /// How often a block runs. It is not exact if a call in the block did not always return.
    pub fn block(&self, block: Block) -> Weight {
        match &self.measured {
            Some(measured) => measured.distributed.blocks[block],
            None => Weight::estimate(
                ESTIMATED_TRIPS.powi(self.loop_depth(block).min(MAX_LOOP_DEPTH).into()),
            ),
        }
    }

    /// How often one block branches to another, by all its edges that lead there.
    pub fn edge(&self, from: Block, to: Block) -> Weight {
        match &self.measured {
            Some(measured) => measured
                .distributed
                .edges
                .get(&(from, to))
                .copied()
                .unwrap_or_default(),
            None => Weight::estimate(self.block(from).count.min(self.block(to).count)),
        }
    }

    /// How often a source node begins in one instance; 0 unless the weights are measured.
    pub fn get_node_weight(
        &self,
        program: &SourceProgram,
        origins: &Origins,
        copy: NodeCopy,
    ) -> Weight {
        self.measured
            .as_ref()
            .map_or(Weight::default(), |measured| {
                SourceCounts {
                    program,
                    origins,
                    scales: &measured.scales,
                    is_share_assumed: measured.is_share_assumed,
                }
                .get_node_weight(copy)
            })
    }

    /// How many loops a block is in.
    pub fn loop_depth(&self, block: Block) -> u8 {
        self.loops.loop_level(block).level() as u8
    }

    /// The function's loops.
    pub fn loops(&self) -> &LoopAnalysis {
        &self.loops
    }

    pub(crate) fn analyse(func: &Function, measured: Option<(Measured, &Origins)>) -> Self {
        let cfg = ControlFlowGraph::with_function(func);
        Self::new(
            func,
            &cfg,
            &DominatorTree::with_function(func, &cfg),
            measured,
        )
    }

    pub(crate) fn new(
        func: &Function,
        cfg: &ControlFlowGraph,
        domtree: &DominatorTree,
        measured: Option<(Measured, &Origins)>,
    ) -> Self {
        let mut loops = LoopAnalysis::new();
        loops.compute(func, cfg, domtree);
        let measured = measured.and_then(|(Measured { program, shares }, origins)| {
            let root = origins.instances.get(InstanceId::ROOT)?.function;
            program.functions[root].counts.as_ref()?;
            let scales = instance_scales(program, origins, shares.fractions[root]);
            let is_share_assumed = shares.is_assumed[root];
            let counts = SourceCounts {
                program,
                origins,
                scales: &scales,
                is_share_assumed,
            };
            let distributed = distribute::distribute_counts(func, cfg, domtree, counts);
            let entry = counts.get_node_weight(NodeCopy {
                instance: InstanceId::ROOT,
                node: NodeId::ENTRY,
            });
            Some((
                entry,
                MeasuredWeights {
                    scales,
                    is_share_assumed,
                    distributed,
                },
            ))
        });
        let (entry, measured) = measured.unzip();
        let entry = entry.unwrap_or(Weight::estimate(1.0));
        Self {
            loops,
            entry,
            measured,
        }
    }
}

/// A program with counts.
#[derive(Clone, Copy)]
pub(crate) struct Measured<'a> {
    pub program: &'a SourceProgram,
    pub shares: &'a Shares,
}

/// The part of each function's counts that its own code ran, as opposed to its inlined copies.
pub(crate) struct Shares {
    fractions: SecondaryMap<SourceFunctionId, f64>,
    /// The functions whose fraction is a guess.
    is_assumed: SecondaryMap<SourceFunctionId, bool>,
}

impl Default for Shares {
    fn default() -> Self {
        Self {
            fractions: SecondaryMap::with_default(1.0),
            is_assumed: SecondaryMap::new(),
        }
    }
}

impl Shares {
    /// The shares where the inlined copies are not known in advance: each function has all its
    /// counts, which is a guess for one that has a direct call.
    pub fn assume_whole(program: &SourceProgram) -> Self {
        let mut shares = Self::default();
        let counted = (program.functions.values()).filter(|function| function.counts.is_some());
        for node in counted.flat_map(|function| function.nodes.values()) {
            if let NodeEnd::Call {
                callee: Callee::Defined(callee),
                ..
            } = node.end
            {
                shares.is_assumed[callee] = true;
            }
        }
        shares
    }

    /// Solves, for each function, own share + shares of its inlined copies = 1.
    pub fn solve(program: &SourceProgram, functions: impl Iterator<Item = Origins>) -> Self {
        let mut copies: SecondaryMap<SourceFunctionId, Vec<(SourceFunctionId, f64)>> =
            SecondaryMap::new();
        for origins in functions.filter(|origins| origins.instances.len() > 1) {
            let scales = instance_scales(program, &origins, 1.0);
            let root = origins.instances[InstanceId::ROOT].function;
            for (id, instance) in origins.instances.iter().skip(1) {
                copies[instance.function].push((root, scales[id]));
            }
        }
        // Each round settles one more level of inlining; mutual recursion only converges.
        let mut shares = Self::default();
        for _ in 0..64 {
            let mut settled = true;
            for (function, copies) in copies.iter() {
                let (mut in_itself, mut elsewhere) = (0.0, 0.0);
                for &(root, scale) in copies {
                    match root == function {
                        true => in_itself += scale,
                        false => elsewhere += scale * shares.fractions[root],
                    }
                }
                let share = f64::max(1.0 - elsewhere, 0.0) / (1.0 + in_itself);
                settled &= share == std::mem::replace(&mut shares.fractions[function], share);
            }
            if settled {
                break;
            }
        }
        shares
    }
}

fn node_count(program: &SourceProgram, origins: &Origins, copy: NodeCopy) -> f64 {
    let function = &program.functions[origins.instances[copy.instance].function];
    function
        .counts
        .as_ref()
        .map_or(0.0, |counts| counts.nodes[copy.node] as f64)
}

fn compute_ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

fn instance_scales(
    program: &SourceProgram,
    origins: &Origins,
    root_share: f64,
) -> SecondaryMap<InstanceId, f64> {
    let mut scales = SecondaryMap::<_, f64>::new();
    for (instance, copy) in origins.instances.iter() {
        scales[instance] = copy.inlined_at.map_or(root_share, |call| {
            let entries = node_count(
                program,
                origins,
                NodeCopy {
                    instance,
                    node: NodeId::ENTRY,
                },
            );
            compute_ratio(
                scales[call.instance] * node_count(program, origins, call),
                entries,
            )
        });
    }
    scales
}

/// The counts of the source, as each instance's part of them.
#[derive(Clone, Copy)]
struct SourceCounts<'a> {
    program: &'a SourceProgram,
    origins: &'a Origins,
    scales: &'a SecondaryMap<InstanceId, f64>,
    is_share_assumed: bool,
}

impl SourceCounts<'_> {
    fn get_function(&self, instance: InstanceId) -> &SourceFunction {
        &self.program.functions[self.origins.instances[instance].function]
    }

    /// It is exact if the instance has all of its function's counts, or there are none to share.
    fn get_node_weight(&self, copy: NodeCopy) -> Weight {
        let (scale, counts) = (
            self.scales[copy.instance],
            &self.get_function(copy.instance).counts,
        );
        counts.as_ref().map_or(Weight::default(), |counts| {
            let whole = counts.nodes[copy.node];
            Weight {
                count: scale * whole as f64,
                is_exact: !counts.inexact
                    && (scale == 1.0 && !self.is_share_assumed
                        || whole == 0
                        || scale == 0.0 && self.callers_have_counts(copy.instance)),
            }
        })
    }

    fn callers_have_counts(&self, instance: InstanceId) -> bool {
        let parent = |&id: &InstanceId| Some(self.origins.instances[id].inlined_at?.instance);
        std::iter::successors(Some(instance), parent)
            .all(|id| self.get_function(id).counts.is_some())
    }

    /// How often a node goes to each of its successors.
    fn get_edge_counts(&self, from: NodeCopy) -> FxHashMap<NodeCopy, f64> {
        let (function, scale) = (self.get_function(from.instance), self.scales[from.instance]);
        let counts = function.counts.iter().flat_map(|it| &it.edges[from.node]);
        let edges = function.nodes[from.node].successors.iter().zip(counts);
        edges
            .map(|(&node, &count)| (NodeCopy { node, ..from }, count as f64 * scale))
            .collect()
    }
}

#[cfg(test)]
mod tests;
