//! The counters of `-dcounters`: the state of a function after each stage.

use toycc_hooks::{Emitted, FunctionView, Stage};

use super::Granularity;
use crate::allocation::{self, EditCounts, LoweredBlock, lowered_blocks};

const REGALLOC: &str = "regalloc";

/// Whether a function's edits were placed in its blocks, if they had to be.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Placement {
    #[default]
    Done,
    Failed,
}

/// Counts what a stage left, but for the allocator's edits.
pub fn count_stage_output(stage: Stage, view: &mut FunctionView) {
    match (stage, view.emitted) {
        (Stage::Transform(point), _) if view.needs.contains(point.need()) => {
            count_ir(point.row(), view)
        }
        (Stage::Optimize, _) => count_ir("optimize", view),
        (Stage::Generate, Some(emitted)) => count_code(emitted, view),
        _ => {}
    }
}

pub fn count_ir(row: &'static str, view: &mut FunctionView) {
    let layout = &view.func.layout;
    let (mut blocks, mut instructions) = (0, 0);
    for block in layout.blocks() {
        blocks += 1;
        // Half the cost of `block_insts`, which can also run backwards.
        let mut next = layout.first_inst(block);
        while let Some(inst) = next {
            instructions += 1;
            next = layout.next_inst(inst);
        }
    }
    view.counters.add(row, "block", blocks);
    view.counters.add(row, "instruction", instructions);
}

fn count_code(emitted: Emitted, view: &mut FunctionView) {
    let (output, counters) = (emitted.regalloc, &mut *view.counters);
    counters.add(
        "lower",
        "instruction",
        output.inst_alloc_offsets.len() as u64,
    );
    if let Some(saves) = allocation::callee_saves(emitted, view.isa) {
        counters.add(REGALLOC, "callee_save", saves);
    }
    counters.add(REGALLOC, "eviction", output.stats.evict_bundle_count as u64);
    counters.add(REGALLOC, "frame_bytes", allocation::frame_bytes(emitted));
    counters.add(REGALLOC, "split", output.stats.splits as u64);
    counters.add(
        REGALLOC,
        "stack_operand",
        allocation::stack_operands(emitted),
    );
    counters.add(REGALLOC, "stack_slot", output.num_spillslots as u64);
    counters.add(
        "emit",
        "code_bytes",
        emitted.code.code_buffer().len() as u64,
    );
}

/// Counts spills, reloads and moves. With a `detail` there is a listing, and so a spill cost too.
pub fn count_edits(detail: Option<Granularity>, view: &mut FunctionView) -> Placement {
    let Some(emitted) = view.emitted else {
        return Placement::Done;
    };
    let blocks = detail.and_then(|_| lowered_blocks(view, emitted));
    match (&blocks, detail) {
        (Some(blocks), Some(Granularity::Block)) => count_blocks(blocks, view),
        _ => {
            for (name, value) in name_counts(EditCounts::of_function(view.func, emitted.regalloc)) {
                view.counters.add(REGALLOC, name, value);
            }
        }
    }
    if let Some(blocks) = &blocks {
        let weights = view.weights();
        let cost = |block: &LoweredBlock| {
            block.count_edits().stack_accesses() as f64 * block.get_weight(&weights).count
        };
        view.counters.add(
            REGALLOC,
            "spill_cost",
            blocks.iter().map(cost).sum::<f64>().round() as u64,
        );
    }
    if detail.is_some() && blocks.is_none() {
        Placement::Failed
    } else {
        Placement::Done
    }
}

fn count_blocks(blocks: &[LoweredBlock], view: &mut FunctionView) {
    let weights = view.weights();
    for (index, block) in blocks.iter().enumerate() {
        let label = format!("block{index}");
        let depth = ("loop_depth", block.loop_depth(&weights).into());
        for (name, value) in name_counts(block.count_edits()).into_iter().chain([depth]) {
            view.counters.add_for_block(REGALLOC, &label, name, value);
        }
    }
}

fn name_counts(counts: EditCounts) -> [(&'static str, u64); 3] {
    [
        ("move", counts.moves),
        ("reload", counts.reloads),
        ("spill", counts.spills),
    ]
}
