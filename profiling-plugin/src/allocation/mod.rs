//! What the register allocator did to a function, from its own output.

mod blocks;
mod listing;
pub mod pressure;

use cranelift_codegen::ir::{ExceptionTableItem, Function};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInst;
use regalloc2::{Edit, Inst, Output, ProgPoint};
use toycc_hooks::Emitted;

pub use blocks::{LoweredBlock, Origin, lowered_blocks};
pub use listing::Item;
pub use pressure::Pressure;

/// What an instruction that the allocator added does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EditKind {
    /// From a register to the stack.
    Spill,
    /// From the stack to a register.
    Reload,
    /// Between registers.
    Move,
}

impl EditKind {
    pub fn of(Edit::Move { from, to }: &Edit) -> Self {
        match (from.is_stack(), to.is_stack()) {
            (_, true) => Self::Spill,
            (true, false) => Self::Reload,
            (false, false) => Self::Move,
        }
    }
}

/// How many instructions of each kind the allocator added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EditCounts {
    pub spills: u64,
    pub reloads: u64,
    pub moves: u64,
}

impl EditCounts {
    pub fn of(edits: &[(ProgPoint, Edit)]) -> Self {
        let mut counts = Self::default();
        for (_, edit) in edits {
            match EditKind::of(edit) {
                EditKind::Spill => counts.spills += 1,
                EditKind::Reload => counts.reloads += 1,
                EditKind::Move => counts.moves += 1,
            }
        }
        counts
    }

    /// The edits of the whole function, and the call results that it stores to spill slots.
    pub fn of_function(func: &Function, output: &Output) -> Self {
        let instructions = (0..output.inst_alloc_offsets.len()).map(Inst::new);
        let mut counts = Self::of(&output.edits);
        counts.spills += ResultSpills::new(func, output).count_stores(instructions);
        counts
    }

    pub fn stack_accesses(self) -> u64 {
        self.spills + self.reloads
    }
}

/// Finds the call results that the allocator defines directly in a spill slot. Cranelift emits
/// their stores as part of the call, so they are not edits.
///
/// Only two kinds of operand can be on the stack: a result that is returned in memory, and the
/// context of an exception table, which is a use and the last operand of its `try_call`.
pub struct ResultSpills<'a> {
    output: &'a Output,
    has_exception_contexts: bool,
}

impl<'a> ResultSpills<'a> {
    pub fn new(func: &Function, output: &'a Output) -> Self {
        let mut items = (func.dfg.exception_tables.values()).flat_map(|table| table.items());
        Self {
            output,
            has_exception_contexts: items
                .any(|item| matches!(item, ExceptionTableItem::Context(_))),
        }
    }

    /// The number of results that `instructions` store to spill slots.
    pub fn count_stores(&self, instructions: impl Iterator<Item = Inst>) -> u64 {
        let operands = instructions.flat_map(|inst| {
            let operands = self.output.inst_allocs(inst).iter().rev();
            operands.skip(usize::from(self.has_exception_contexts))
        });
        operands.filter(|operand| operand.is_stack()).count() as u64
    }
}

/// The operands that instructions read from or write to a spill slot, with no edit.
pub fn stack_operands(emitted: Emitted) -> u64 {
    emitted
        .regalloc
        .allocs
        .iter()
        .filter(|allocation| allocation.is_stack())
        .count() as u64
}

/// The registers that the prologue saves, beside the frame pointer and the return address. Only
/// the unwind information tells, so a compiler that has switched that off gets no answer.
pub fn callee_saves(emitted: Emitted, isa: &dyn TargetIsa) -> Option<u64> {
    let steps = emitted.code.buffer.unwind_info.iter();
    let saves = steps.filter(|(_, step)| matches!(step, UnwindInst::SaveReg { .. }));
    isa.flags().unwind_info().then(|| saves.count() as u64)
}

/// The bytes between the frame pointer and the stack pointer.
pub fn frame_bytes(emitted: Emitted) -> u64 {
    emitted
        .code
        .buffer
        .frame_layout()
        .map_or(0, |frame| frame.frame_to_fp_offset.into())
}
