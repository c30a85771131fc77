//! `-dstats`, and the statistics that come with it.

use std::sync::atomic::Ordering::Relaxed;

use cranelift_codegen::ir::Function;
use toycc_hooks::{Console, Flag, FunctionView, Needs, Outcome, Plugin, Result, Stage};

use super::{Counter, ENABLED, Histogram, OpcodeCounts, format_listing};
use crate::allocation::{EditCounts, frame_bytes};

const FLAGS: &[Flag] = &[Flag::switch(
    "-dstats",
    "Print the statistics of every pass at the end",
)];

static BEFORE: OpcodeCounts = OpcodeCounts::new("Opcodes before optimisation");
static AFTER: OpcodeCounts = OpcodeCounts::new("Opcodes after optimisation");
static FUNCTIONS: Counter = Counter::new("Functions compiled");
static CODE_BYTES: Counter = Counter::new("Code bytes");
static BLOCKS: Histogram = Histogram::new("Blocks per function", &[1, 2, 5, 10, 20, 50, 100, 1000]);
static SPILLS: Histogram =
    Histogram::new("Spills per function", &[0, 1, 2, 5, 10, 20, 50, 100, 1000]);
static FRAMES: Histogram = Histogram::new(
    "Frame sizes in bytes",
    &[0, 16, 32, 64, 128, 256, 1024, 4096],
);

#[derive(Default)]
pub struct Reporter {
    on: bool,
}

impl Plugin for Reporter {
    type State = ();

    fn name(&self) -> &'static str {
        "statistics"
    }

    fn flags(&self) -> &'static [Flag] {
        FLAGS
    }

    fn set_flag(&mut self, _: &str, _: Option<&str>) -> Result<()> {
        self.on = true;
        ENABLED.store(true, Relaxed);
        Ok(())
    }

    fn needs(&self) -> Needs {
        if self.on {
            Needs::OBSERVE
        } else {
            Needs::empty()
        }
    }

    fn before_stage(&self, (): &mut (), stage: Stage, view: &mut FunctionView) {
        if stage == Stage::Optimize {
            record_opcodes(&BEFORE, view.func);
        }
    }

    fn after_stage(&self, (): &mut (), stage: Stage, outcome: Outcome, view: &mut FunctionView) {
        if (stage, outcome) == (Stage::Optimize, Outcome::Succeeded) {
            record_opcodes(&AFTER, view.func);
        }
        if let (Stage::Generate, Some(emitted)) = (stage, view.emitted) {
            FUNCTIONS.add(1);
            CODE_BYTES.add(emitted.code.code_buffer().len() as u64);
            BLOCKS.record(view.func.layout.blocks().count() as u64);
            SPILLS.record(EditCounts::of_function(view.func, emitted.regalloc).spills);
            FRAMES.record(frame_bytes(emitted));
        }
    }

    fn report(&mut self, console: &mut Console) -> Result<()> {
        Ok(console.out.write_all(format_listing().as_bytes())?)
    }
}

fn record_opcodes(counts: &'static OpcodeCounts, func: &Function) {
    for inst in func
        .layout
        .blocks()
        .flat_map(|block| func.layout.block_insts(block))
    {
        counts.record(func.dfg.insts[inst].opcode());
    }
}
