//! Steps over the register allocator's moves and the jumps between them.
//!
//! Cranelift says where a value is and where an instruction came from only for the instructions of
//! the IR. A signal can also arrive among the moves, spills and reloads in between. Those change no
//! count, so such a frame is treated as standing at the next real instruction, and a value is
//! traced back from there to where it is now.

use alloc::vec::Vec;

use crate::Architecture;

/// Where a 64-bit value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueLocation {
    /// The register with this DWARF number.
    Register(u8),
    /// This many bytes above the stack pointer.
    Slot(i64),
    /// A slot too far away for the instruction to show which.
    FarSlot,
}

/// The next real instruction, and the moves before it.
pub struct SkippedMoves {
    pub offset: usize,
    /// Destination and source, in the order they will run.
    moves: Vec<(ValueLocation, ValueLocation)>,
}

impl SkippedMoves {
    /// If the real instruction is x86-64's `add qword fs:[counter], 1`, runs on from after it, and
    /// returns the counter's offset from the thread pointer.
    pub fn pass_increment(&mut self, architecture: Architecture, code: &[u8]) -> Option<isize> {
        let (Architecture::X86_64, &[0x64, 0x48, 0x83, 0x04, 0x25, a, b, c, d, 1, _, ..]) =
            (architecture, &code[self.offset..])
        else {
            return None;
        };
        let rest = skip_moves(architecture, code, self.offset + 10);
        self.offset = rest.offset;
        self.moves.extend(rest.moves);
        Some(i32::from_le_bytes([a, b, c, d]) as isize)
    }

    /// Where the value is now that will be in `home` at the real instruction.
    pub fn trace_back(&self, home: ValueLocation) -> ValueLocation {
        self.moves
            .iter()
            .rev()
            .fold(home, |home, &(to, from)| match (home, to) {
                (ValueLocation::Slot(_), ValueLocation::FarSlot) => ValueLocation::FarSlot,
                _ if home == to && home != ValueLocation::FarSlot => from,
                _ => home,
            })
    }
}

enum Step {
    Move {
        to: ValueLocation,
        from: ValueLocation,
    },
    /// Touches no integer that is traced.
    Skip,
    /// Relative to the end of the instruction.
    Jump(i64),
}

/// Runs from `offset` in `code` to the next instruction that is not a move or a jump.
pub fn skip_moves(architecture: Architecture, code: &[u8], mut offset: usize) -> SkippedMoves {
    let decode = match architecture {
        Architecture::X86_64 => decode_x86_64,
        Architecture::Aarch64 => decode_aarch64,
    };
    let mut moves = Vec::new();
    // Every cycle of an instrumented function counts something, but not every function is one.
    for _ in 0..1 << 16 {
        let Some((step, length)) = decode(&code[offset..]) else {
            break;
        };
        let jump = if let Step::Jump(distance) = step {
            distance
        } else {
            0
        };
        match (offset + length).checked_add_signed(jump as isize) {
            Some(next) if next < code.len() => offset = next,
            _ => break,
        }
        if let Step::Move { to, from } = step {
            moves.push((to, from));
        }
    }
    SkippedMoves { offset, moves }
}

fn decode_x86_64(code: &[u8]) -> Option<(Step, usize)> {
    // `movq`, then `movdqa` and `movdqu`: all that Cranelift emits for the allocator.
    let (rex, opcode, prefix) = match *code {
        [0xe9, a, b, c, d, ..] => {
            return Some((Step::Jump(i32::from_le_bytes([a, b, c, d]).into()), 5));
        }
        [rex @ 0x48..=0x4f, opcode @ (0x89 | 0x8b), ..] => (rex, opcode, 2),
        [0x66 | 0xf3, 0x0f, opcode @ (0x6f | 0x7f), ..] => (0, opcode, 3),
        [
            0x66 | 0xf3,
            rex @ 0x40..=0x47,
            0x0f,
            opcode @ (0x6f | 0x7f),
            ..,
        ] => (rex, opcode, 4),
        _ => return None,
    };
    let register = |number: u8| {
        ValueLocation::Register(
            *[0, 2, 1, 3, 7, 6, 4, 5]
                .get(usize::from(number))
                .unwrap_or(&number),
        )
    };
    let modrm = *code.get(prefix)?;
    let named = register(modrm >> 3 & 7 | rex << 1 & 8);
    let (other, length) = match (modrm & 0xc7, rex & 3, &code[prefix + 1..]) {
        (0xc0.., _, _) => (register(modrm & 7 | rex << 3 & 8), 1),
        (0x04, 0, [0x24, ..]) => (ValueLocation::Slot(0), 2),
        (0x44, 0, &[0x24, offset, ..]) => (ValueLocation::Slot((offset as i8).into()), 3),
        (0x84, 0, &[0x24, a, b, c, d, ..]) => (
            ValueLocation::Slot(i32::from_le_bytes([a, b, c, d]).into()),
            6,
        ),
        _ => return None,
    };
    let step = match opcode {
        0x89 => Step::Move {
            to: other,
            from: named,
        },
        0x8b => Step::Move {
            to: named,
            from: other,
        },
        _ => Step::Skip,
    };
    Some((step, prefix + length))
}

fn decode_aarch64(code: &[u8]) -> Option<(Step, usize)> {
    let word = u32::from_le_bytes(*code.first_chunk()?);
    let register = |shift: u32| ValueLocation::Register((word >> shift & 31) as u8);
    let signed =
        |shift: u32, bits: u32| i64::from((word << (32 - shift - bits)) as i32 >> (32 - bits));
    let transfer = |slot| match word >> 22 & 1 {
        0 => Step::Move {
            to: slot,
            from: register(0),
        },
        _ => Step::Move {
            to: register(0),
            from: slot,
        },
    };
    let matches = |mask: u32, pattern: u32| word & mask == pattern;
    let step = if matches(0xfc00_0000, 0x1400_0000) {
        Step::Jump(4 * signed(0, 26) - 4)
    } else if matches(0xffe0_ffe0, 0xaa00_03e0) && register(16) != ValueLocation::Register(31) {
        Step::Move {
            to: register(0),
            from: register(16),
        }
    } else if matches(0xffa0_0fe0, 0xf800_03e0) {
        transfer(ValueLocation::Slot(signed(12, 9)))
    } else if matches(0xff80_03e0, 0xf900_03e0) {
        transfer(ValueLocation::Slot(8 * i64::from(word >> 10 & 0xfff)))
    } else if matches(0xffbf_ffe0, 0xf830_ebe0) {
        transfer(ValueLocation::FarSlot)
    } else if matches(0xffe0_fc00, 0x4ea0_1c00) && register(5) == register(16) // mov v.16b
        || matches(0xfe80_03e0, 0x3c80_03e0) // ldr q or str q, from sp
        || matches(0x5f80_001f, 0x5280_0010)
    // movz or movk into x16, for a far slot
    {
        Step::Skip
    } else {
        return None;
    };
    Some((step, 4))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn traces_a_value_through_x86_64_moves_and_a_jump() {
        let code = [
            &[0x4c, 0x89, 0x44, 0x24, 0x10][..], // mov [rsp+16], r8
            &[0xf3, 0x0f, 0x7f, 0x04, 0x24],     // movdqu [rsp], xmm0
            &[0xe9, 1, 0, 0, 0, 0xcc],           // jmp over an int3
            &[0x48, 0x8b, 0x4c, 0x24, 0x10],     // mov rcx, [rsp+16]
            &[0x48, 0x89, 0xce],                 // mov rsi, rcx
            &[0x48, 0x8b, 0x06],                 // mov rax, [rsi]
        ]
        .concat();
        let counted = [b"\x64\x48\x83\x04\x25\xf8\xff\xff\xff\x01", &code[..]].concat();
        let mut skipped_moves = skip_moves(Architecture::X86_64, &counted, 0);
        assert_eq!(
            skipped_moves.pass_increment(Architecture::X86_64, &counted),
            Some(-8)
        );
        assert_eq!(skipped_moves.offset, counted.len() - 3);
        let skipped_moves = skip_moves(Architecture::X86_64, &code, 0);
        assert_eq!(skipped_moves.offset, code.len() - 3);
        assert_eq!(
            skipped_moves.trace_back(ValueLocation::Register(4)),
            ValueLocation::Register(8)
        );
        assert_eq!(
            skipped_moves.trace_back(ValueLocation::Register(3)),
            ValueLocation::Register(3)
        );
        assert_eq!(
            skip_moves(Architecture::X86_64, &code, 10).trace_back(ValueLocation::Register(4)),
            ValueLocation::Slot(16)
        );
    }

    #[test]
    fn traces_a_value_through_aarch64_moves_and_a_jump() {
        let words: [u32; 8] = [
            0xf801_03e3, // stur x3, [sp, #16]
            0x3c82_03e0, // stur q0, [sp, #32]
            0x1400_0002, // b over a brk
            0xd420_0000,
            0xf940_0be1, // ldr x1, [sp, #16]
            0xaa01_03e2, // mov x2, x1
            0xf870_ebe5, // ldr x5, [sp, x16, sxtx]
            0x9100_0442, // add x2, x2, #1
        ];
        let code = words.map(u32::to_le_bytes).concat();
        let skipped_moves = skip_moves(Architecture::Aarch64, &code, 0);
        assert_eq!(skipped_moves.offset, 28);
        assert_eq!(
            skipped_moves.trace_back(ValueLocation::Register(2)),
            ValueLocation::Register(3)
        );
        assert_eq!(
            skipped_moves.trace_back(ValueLocation::Register(5)),
            ValueLocation::FarSlot
        );
    }
}
