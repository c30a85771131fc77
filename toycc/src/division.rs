//! Makes a division by zero do what it does under gcc, where Cranelift would raise SIGILL.
//!
//! Cranelift cannot be told to leave its checks out, so they are overwritten in the finished code.

use cranelift_codegen::ir::TrapCode;
use toycc_hooks::{Needs, Patch, Plugin, Result};
use toycc_lang::Target;

const X86_UD2: [u8; 2] = [0x0f, 0x0b];
/// `div edx` divides `edx:eax` by its own upper half, which always overflows: SIGFPE.
const X86_DIV_EDX: [u8; 2] = [0xf7, 0xf2];
const AARCH64_NOP: u32 = 0xd503_201f;
/// How many instructions after a check its division comes, at most, with room for reloads.
const AARCH64_CHECK_REACH: usize = 16;

pub struct HardwareDivision(pub Target);

impl Plugin for HardwareDivision {
    type State = ();

    fn name(&self) -> &'static str {
        "division"
    }

    fn needs(&self) -> Needs {
        Needs::PATCH
    }

    fn patch(&self, _: &mut (), patch: &mut Patch) -> Result<()> {
        let codes = [
            TrapCode::INTEGER_DIVISION_BY_ZERO,
            TrapCode::INTEGER_OVERFLOW,
        ];
        let traps = patch
            .code
            .buffer
            .traps()
            .iter()
            .filter(|trap| codes.contains(&trap.code));
        let traps: Vec<_> = traps.map(|trap| trap.offset as usize).collect();
        let code = patch.code.buffer.data_mut();
        match self.0 {
            _ if traps.is_empty() => {}
            Target::X86_64 => raise_sigfpe(code, &traps),
            Target::Aarch64 => remove_checks(code, &traps),
        }
        Ok(())
    }
}

fn raise_sigfpe(code: &mut [u8], traps: &[usize]) {
    for &trap in traps {
        if let Some(instruction @ &mut X86_UD2) = code[trap..].first_chunk_mut() {
            *instruction = X86_DIV_EDX;
        }
    }
}

/// `traps` is in rising order.
fn remove_checks(code: &mut [u8], traps: &[usize]) {
    let (words, _) = code.as_chunks_mut::<4>();
    let is_division = |word: &[u8; 4]| u32::from_le_bytes(*word) & 0x7fe0_f800 == 0x1ac0_0800;
    for index in 0..words.len() {
        let word = u32::from_le_bytes(words[index]);
        let is_cbz_or_b_vs = word & 0x7f00_0000 == 0x3400_0000 || word & 0xff00_001f == 0x5400_0006;
        let target = 4 * (index + (word >> 5 & 0x7_ffff) as usize);
        // Constants and jump tables lie among the instructions, and might look like such a branch.
        if is_cbz_or_b_vs
            && traps.binary_search(&target).is_ok()
            && words[index..]
                .iter()
                .take(AARCH64_CHECK_REACH)
                .any(is_division)
        {
            words[index] = AARCH64_NOP.to_le_bytes();
        }
    }
}
