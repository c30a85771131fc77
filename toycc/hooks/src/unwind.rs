//! Writes an `.eh_frame` that holds at every instruction, so that a signal handler can unwind.
//!
//! Cranelift's own description holds only at calls. It leaves out the epilogues, and it goes on
//! finding the frame by the stack pointer while stack probes move that. Both are mended here for
//! x86-64 and aarch64, except in functions that can make tail calls.

use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::unwind::{UnwindInfo, UnwindInst};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_codegen::{CodegenResult, CompiledCode};
use cranelift_module::FuncId;
use cranelift_object::ObjectProduct;
use gimli::write::CallFrameInstruction::{Cfa, RememberState, Restore, RestoreState};
use gimli::write::{CieId, EhFrame, FrameDescriptionEntry, FrameTable};
use gimli::{AArch64, Register, RunTimeEndian, X86_64};
use object::write::StandardSection;
use target_lexicon::{Architecture, BinaryFormat};

use crate::Result;
use crate::sections::{Section, function_address, get_endianness};

/// The `.eh_frame` of a module.
pub(crate) struct UnwindTable {
    table: FrameTable,
    common: Option<CieId>,
    endian: RunTimeEndian,
    frameless: Vec<FuncId>,
}

impl UnwindTable {
    pub fn new(isa: &dyn TargetIsa, frameless: Vec<FuncId>) -> Self {
        let mut table = FrameTable::default();
        let common = isa.create_systemv_cie().map(|mut common| {
            common.fde_address_encoding = gimli::DW_EH_PE_pcrel | gimli::DW_EH_PE_sdata4;
            table.add_cie(common)
        });
        let endian = get_endianness(isa);
        Self {
            table,
            common,
            endian,
            frameless,
        }
    }

    pub fn add(&mut self, frame: Option<FrameDescription>) {
        if let (Some(common), Some(FrameDescription(entry))) = (self.common, frame) {
            self.table.add_fde(common, entry);
        }
    }

    pub fn write_eh_frame(mut self, product: &mut ObjectProduct) -> Result<()> {
        for id in std::mem::take(&mut self.frameless) {
            let bytes = product.object.symbol(product.function_symbol(id)).size as u32;
            let entry = FrameDescriptionEntry::new(function_address(id), bytes);
            self.add(Some(FrameDescription(entry)));
        }
        if self.table.fde_count() == 0 {
            return Ok(());
        }
        let mut frames = EhFrame(Section::new(self.endian));
        self.table.write_eh_frame(&mut frames)?;
        let section = product.object.section_id(StandardSection::EhFrame);
        frames.0.append_to_section(product, section, 8, |_| section)
    }
}

/// How to unwind through one function.
pub(crate) struct FrameDescription(FrameDescriptionEntry);

impl FrameDescription {
    pub fn new(
        isa: &dyn TargetIsa,
        id: FuncId,
        func: &Function,
        code: &mut CompiledCode,
    ) -> CodegenResult<Option<Self>> {
        if isa.triple().binary_format != BinaryFormat::Elf || !isa.flags().unwind_info() {
            return Ok(None);
        }
        let target = Target::of(isa).filter(|_| func.signature.call_conv != CallConv::Tail);
        if let Some(target) = target {
            target.use_frame_pointer_early(&mut code.buffer.unwind_info);
        }
        let Some(UnwindInfo::SystemV(info)) = code.create_unwind_info(isa)? else {
            return Ok(None);
        };
        let mut entry = info.to_fde(function_address(id));
        if let Some(target) = target {
            // A return ends its block, and so a range of source locations.
            for range in code.buffer.get_srclocs_sorted() {
                target.describe_epilogue(&code.code_buffer()[..range.end as usize], &mut entry);
            }
        }
        Ok(Some(Self(entry)))
    }
}

#[derive(Clone, Copy)]
enum Target {
    X64,
    Aarch64,
}

impl Target {
    fn of(isa: &dyn TargetIsa) -> Option<Self> {
        match isa.triple().architecture {
            Architecture::X86_64 => Some(Self::X64),
            Architecture::Aarch64(_) => Some(Self::Aarch64),
            _ => None,
        }
    }

    /// Moves the switch to the frame pointer up to the instruction that sets it.
    fn use_frame_pointer_early(self, steps: &mut [(u32, UnwindInst)]) {
        let move_bytes = match self {
            Self::X64 => 3,
            Self::Aarch64 => 4,
        };
        for index in 1..steps.len() {
            if let [
                (pushed, UnwindInst::PushFrameRegs { .. }),
                (defined, UnwindInst::DefineNewFrame { .. }),
            ] = &mut steps[index - 1..=index]
            {
                *defined = *pushed + move_bytes;
            }
        }
    }

    /// Describes the epilogue with which `code` ends, if it ends with one.
    fn describe_epilogue(self, code: &[u8], entry: &mut FrameDescriptionEntry) {
        let end = code.len() as u32;
        match self {
            // `mov rsp, rbp; pop rbp; ret`. The saved registers stay readable, in the red zone.
            // Should the bytes be the tail of an immediate, no instruction starts at the last one.
            Self::X64 if code.ends_with(&[0x48, 0x89, 0xec, 0x5d, 0xc3]) => {
                entry.add_instruction(end - 1, RememberState);
                entry.add_instruction(end - 1, Cfa(X86_64::RSP, 8));
                entry.add_instruction(end - 1, Restore(X86_64::RBP));
            }
            // `ldp fp, lr, [sp], #16; ret`. With no red zone, a signal's frame overwrites each saved
            // register as soon as it is popped.
            Self::Aarch64 if code.ends_with(&[0xfd, 0x7b, 0xc1, 0xa8, 0xc0, 0x03, 0x5f, 0xd6]) => {
                let (_, words) = code[..code.len() - 4].as_rchunks();
                let pops: Vec<_> = words
                    .iter()
                    .rev()
                    .map_while(|word| decode_popped_registers(u32::from_le_bytes(*word)))
                    .collect();
                entry.add_instruction(end - 4 * pops.len() as u32, RememberState);
                for (words_left, registers) in pops.iter().enumerate().rev() {
                    for &register in registers.iter().flatten() {
                        entry.add_instruction(end - 4 - 4 * words_left as u32, Restore(register));
                    }
                }
                entry.add_instruction(end - 4, Cfa(AArch64::SP, 0));
            }
            _ => return,
        }
        entry.add_instruction(end, RestoreState);
    }
}

/// The registers that an aarch64 `ldp` or `ldr` loads from `[sp], #16`.
fn decode_popped_registers(word: u32) -> Option<[Option<Register>; 2]> {
    const FIRST: u32 = 0x1f;
    const SECOND: u32 = 0x1f << 10;
    let register = |base: Register, number: u32| Some(Register(base.0 + (number & FIRST) as u16));
    Some(match (word & !(FIRST | SECOND), word & !FIRST) {
        (0xa8c1_03e0, _) => [
            register(AArch64::X0, word),
            register(AArch64::X0, word >> 10),
        ],
        (0x6cc1_03e0, _) => [
            register(AArch64::V0, word),
            register(AArch64::V0, word >> 10),
        ],
        (_, 0xf841_07e0) => [register(AArch64::X0, word), None],
        (_, 0xfc41_07e0) => [register(AArch64::V0, word), None],
        _ => return None,
    })
}
