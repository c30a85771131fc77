//! Each function's instructions and stack bytes, under the names that `llvm-remarkutil` looks for.

use target_lexicon::Architecture;
use toycc_hooks::{Emitted, FunctionView, Remark, RemarkKind};

use crate::allocation::frame_bytes;

pub const PASSES: [&str; 2] = ["asm-printer", "prologepilog"];

pub fn emit_size_remark(view: &mut FunctionView) {
    let Some(emitted) = view.emitted else {
        return;
    };
    if let Some(count) = count_instructions(emitted, view.isa.triple().architecture) {
        view.remarks.emit(|| {
            Remark::new(RemarkKind::Analysis, PASSES[0], "InstructionCount")
                .value("NumInstructions", count)
                .text(" instructions in function")
        });
    }
    view.remarks.emit(|| {
        Remark::new(RemarkKind::Analysis, PASSES[1], "StackSize")
            .value("NumStackBytes", frame_bytes(emitted))
            .text(" stack bytes in function")
    });
}

/// An instruction's length, and whether it jumps to an address in a register.
struct Decoded {
    length: usize,
    is_computed_jump: bool,
}

fn decode_x86_64(code: &[u8]) -> Option<Decoded> {
    use yaxpeax_arch::LengthedInstruction;
    use yaxpeax_x86::long_mode::{InstDecoder, Opcode, Operand};

    let instruction = InstDecoder::default().decode_slice(code).ok()?;
    Some(Decoded {
        length: instruction.len().to_const() as usize,
        is_computed_jump: instruction.opcode() == Opcode::JMP
            && matches!(instruction.operand(0), Operand::Register { .. }),
    })
}

/// Counts in the machine code, since one lowered instruction may become several, or none.
fn count_instructions(emitted: Emitted, architecture: Architecture) -> Option<usize> {
    let decode = match architecture {
        Architecture::X86_64 => decode_x86_64,
        Architecture::Aarch64(_) => decode_aarch64,
        _ => return None,
    };
    let (code, buffer) = (emitted.code.code_buffer(), &emitted.code.buffer);
    // The last source range ends the body; trap stubs and then constants follow.
    let ranges = buffer.get_srclocs_sorted();
    let end = ranges.last()?.end;
    let mut count = buffer
        .traps()
        .iter()
        .filter(|trap| trap.offset >= end)
        .count();
    let mut offset = 0;
    while offset < end {
        let decoded = decode(&code[offset as usize..])?;
        count += 1;
        offset = match decoded.is_computed_jump {
            // A jump table fills the rest of the jump's range.
            true => ranges[ranges.partition_point(|range| range.end <= offset)].end,
            false => offset + decoded.length as u32,
        };
    }
    Some(count)
}

fn decode_aarch64(code: &[u8]) -> Option<Decoded> {
    const BR: u32 = 0xd61f_0000;
    const REGISTER: u32 = 0x1f << 5;
    let word = u32::from_le_bytes(*code.first_chunk()?);
    Some(Decoded {
        length: 4,
        is_computed_jump: word & !REGISTER == BR,
    })
}
