//! Attributes the allocator's edits to the blocks of the IR.
//!
//! Cranelift lowers the blocks in reverse post-order, and puts a new block on each critical edge
//! right after the edge's source. That order is private, so it is worked out again here.

use std::collections::HashMap;

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::ir::{Block, Function, Opcode};
use cranelift_entity::SecondaryMap;
use regalloc2::{Edit, ProgPoint};
use toycc_hooks::{BlockWeights, Emitted, FunctionView, Weight};

use super::listing::{self, Item, Line};
use super::{EditCounts, ResultSpills};

/// A block of machine code. Its index among its function's is the `N` of the listing's `blockN:`.
pub struct LoweredBlock<'a> {
    pub origin: Origin,
    /// What the allocator added to it.
    pub edits: &'a [(ProgPoint, Edit)],
    /// The number of call results that it stores to spill slots.
    result_spill_count: u64,
    /// Its lines of the listing, in order.
    pub lines: Vec<Line<'a>>,
}

/// What a [`LoweredBlock`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Block(Block),
    /// One of `parallel` critical edges between the same two blocks.
    Edge {
        from: Block,
        to: Block,
        parallel: u32,
    },
}

impl LoweredBlock<'_> {
    /// Its spills, reloads and moves.
    pub fn count_edits(&self) -> EditCounts {
        let mut counts = EditCounts::of(self.edits);
        counts.spills += self.result_spill_count;
        counts
    }

    /// How often it runs.
    pub fn get_weight(&self, weights: &BlockWeights) -> Weight {
        match self.origin {
            Origin::Block(block) => weights.block(block),
            Origin::Edge { from, to, parallel } => {
                let all = weights.edge(from, to);
                Weight {
                    count: all.count / f64::from(parallel),
                    is_exact: all.is_exact && (parallel == 1 || all.count == 0.0),
                }
            }
        }
    }

    pub fn loop_depth(&self, weights: &BlockWeights) -> u8 {
        match self.origin {
            Origin::Block(block) => weights.loop_depth(block),
            Origin::Edge { from, to, .. } => weights.loop_depth(from).min(weights.loop_depth(to)),
        }
    }
}

/// The blocks of a function whose code has a listing. None if the listing and the
/// allocator's output do not agree, which is not known to happen on x86-64 or aarch64.
pub fn lowered_blocks<'a>(
    view: &FunctionView,
    emitted: Emitted<'a>,
) -> Option<Vec<LoweredBlock<'a>>> {
    let func = view.func;
    let origins = lowering_order(func, view.domtree?);
    let returns = |origin: &Origin| match *origin {
        Origin::Block(block) => get_terminator(func, block) == Some(Opcode::Return),
        Origin::Edge { .. } => false,
    };
    let returns: Vec<_> = origins.iter().map(returns).collect();
    let listed =
        listing::parse_listing(emitted.code.vcode.as_deref()?, emitted.regalloc, &returns)?;
    let result_spills = ResultSpills::new(func, emitted.regalloc);
    let get_instruction = |line: &Line| match line.item {
        Item::Instruction(inst) => Some(inst),
        Item::Edit(_) => None,
    };
    let blocks = origins
        .into_iter()
        .zip(listed)
        .map(|(origin, listed)| LoweredBlock {
            origin,
            edits: &emitted.regalloc.edits[listed.edits],
            result_spill_count: result_spills
                .count_stores(listed.lines.iter().filter_map(get_instruction)),
            lines: listed.lines,
        });
    Some(blocks.collect())
}

fn get_terminator(func: &Function, block: Block) -> Option<Opcode> {
    func.layout
        .last_inst(block)
        .map(|inst| func.dfg.insts[inst].opcode())
}

fn lowering_order(func: &Function, domtree: &DominatorTree) -> Vec<Origin> {
    let mut entries = SecondaryMap::<Block, u32>::new();
    for to in func
        .layout
        .blocks()
        .flat_map(|block| func.block_successors(block))
    {
        entries[to] += 1;
    }
    let mut order = Vec::new();
    let mut parallel = HashMap::new();
    for &from in domtree.cfg_rpo() {
        order.push(Origin::Block(from));
        if get_terminator(func, from) == Some(Opcode::Jump) {
            continue;
        }
        let critical = || func.block_successors(from).filter(|&to| entries[to] > 1);
        critical().for_each(|to| *parallel.entry((from, to)).or_insert(0) += 1);
        order.extend(critical().map(|to| Origin::Edge {
            from,
            to,
            parallel: parallel[&(from, to)],
        }));
    }
    order
}
