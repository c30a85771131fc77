//! Finds a place for the code of each flow edge that has steps, giving it a block if need be.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Block, BlockArg, Function, Inst, InstBuilder, InstructionData, Opcode,
};
use rustc_hash::FxHashMap;
use toyprof_format::EdgeId;

use crate::instrument::plan::FunctionGraph;
use crate::instrument::plan::actions::{Actions, Step};

/// Where the code of an edge between blocks goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EdgeInsertionPoint {
    /// At the end of the block that it leaves.
    Source,
    /// At the start of the block that it enters.
    Target,
    /// In this new block.
    Own(Block),
}

pub fn choose_insertion_points(
    func: &mut Function,
    function_graph: &FunctionGraph,
    actions: &Actions,
) -> FxHashMap<EdgeId, EdgeInsertionPoint> {
    let mut places = FxHashMap::default();
    for (index, (node, segment)) in function_graph
        .nodes
        .iter()
        .zip(&function_graph.segments)
        .enumerate()
    {
        let opcode = func.dfg.insts[segment.last].opcode();
        if !opcode.is_terminator() {
            continue;
        }
        let mut detours = FxHashMap::default();
        for edge in function_graph
            .graph
            .flow_edges(index)
            .filter(|&edge| !actions.get_steps(edge).is_empty())
        {
            let to = function_graph.get_endpoints(edge).1;
            let target = function_graph.segments[to].block;
            // Cranelift does not say where values are in a cold block.
            let needs_values = actions
                .get_steps(edge)
                .iter()
                .any(|step| matches!(step, Step::Flush(_)));
            let is_cold = func.is_effectively_cold(target);
            // What the edge passes is no longer live in its target, and a frame may hold it.
            let is_only_edge =
                function_graph.incoming[to].len() == 1 && func.dfg.num_block_params(target) == 0;
            let place = if node.successors.len() == 1 && !node.calls {
                EdgeInsertionPoint::Source
            } else if is_only_edge && !(needs_values && is_cold) {
                EdgeInsertionPoint::Target
            } else {
                let block = func.dfg.make_block();
                func.layout.insert_block_after(block, segment.block);
                if actions.out_of_line.contains(&edge)
                    || !needs_values && (is_cold || func.layout.is_cold(segment.block))
                {
                    func.layout.set_cold(block);
                }
                detours.insert(target, block);
                EdgeInsertionPoint::Own(block)
            };
            places.insert(edge, place);
        }
        if !detours.is_empty() {
            redirect_branch(func, segment.last, &detours);
        }
    }
    for &edge in actions
        .out_of_line
        .iter()
        .filter(|&&edge| !function_graph.is_critical(edge))
    {
        func.layout
            .set_cold(function_graph.segments[function_graph.get_endpoints(edge).0].block);
    }
    places
}

/// Sends `branch` to each target by way of its new block.
fn redirect_branch(func: &mut Function, branch: Inst, detours: &FxHashMap<Block, Block>) {
    let (srcloc, opcode) = (func.srcloc(branch), func.dfg.insts[branch].opcode());
    rewrite_destinations(func, branch, |func, target, arguments| {
        let Some(&detour) = detours.get(target) else {
            return;
        };
        // Entries of a table may pass different values, and a call's results exist only on its edge.
        let moved = (opcode == Opcode::Brif).then(|| std::mem::take(arguments));
        if func.layout.first_inst(detour).is_none() {
            let passed = moved.unwrap_or_else(|| {
                let types: Vec<_> = func
                    .dfg
                    .block_params(*target)
                    .iter()
                    .map(|&parameter| func.dfg.value_type(parameter))
                    .collect();
                types
                    .into_iter()
                    .map(|ty| func.dfg.append_block_param(detour, ty).into())
                    .collect()
            });
            FuncCursor::new(func)
                .with_srcloc(srcloc)
                .at_bottom(detour)
                .ins()
                .jump(*target, &passed);
        }
        *target = detour;
    });
}

/// Lets `change` give each destination of `branch` another block and arguments. A jump table, and
/// the argument lists in it, may be shared with other branches, so all are made anew.
pub fn rewrite_destinations(
    func: &mut Function,
    branch: Inst,
    mut change: impl FnMut(&mut Function, &mut Block, &mut Vec<BlockArg>),
) {
    let mut calls = func.dfg.insts[branch]
        .branch_destination(&func.dfg.jump_tables, &func.dfg.exception_tables)
        .to_vec();
    for call in &mut calls {
        let (mut target, mut arguments) = (
            call.block(&func.dfg.value_lists),
            call.args(&func.dfg.value_lists).collect(),
        );
        change(func, &mut target, &mut arguments);
        *call = func.dfg.block_call(target, &arguments);
    }
    let dfg = &mut func.stencil.dfg;
    if let InstructionData::BranchTable { table, .. } = &mut dfg.insts[branch] {
        *table = dfg.jump_tables.push(dfg.jump_tables[*table].clone());
    }
    dfg.insts[branch]
        .branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)
        .copy_from_slice(&calls);
}
