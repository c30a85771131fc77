//! Rewrites the placeholders in a function's machine code into the instructions that they stand
//! for, as a linker relaxes a thread-local access. Lengths and registers stay as Cranelift chose.

use anyhow::{Result, anyhow, ensure};
use cranelift_codegen::CompiledCode;
use object::elf;
use rustc_hash::FxHashSet;

use super::edit::trace::{Placeholder, PlaceholderKind, Trace};
use super::in_process::thread_entry;
use super::target::CounterStorage;

/// A displacement that takes four bytes, whatever a frame's size or a folded constant adds to it.
pub const FAR: i32 = 0x1000_0000;

/// The prefix that makes an address thread-local.
const FS: u8 = 0x64;
/// The prefix that makes an address relative to the thread's region of in-process counters.
const GS: u8 = 0x65;

/// A relocation against the function's counters.
#[derive(Clone, Copy)]
pub struct Fixup {
    pub offset: u32,
    /// The ELF type.
    pub kind: u32,
    /// From the function's first counter, in bytes.
    pub addend: i64,
}

pub fn relax_placeholders(
    code: &mut CompiledCode,
    trace: &Trace,
    storage: CounterStorage,
) -> Result<Vec<Fixup>> {
    let ranges = code.buffer.get_srclocs_sorted().iter();
    let (mut found, mut found_tags) = (Vec::new(), FxHashSet::default());
    for range in ranges {
        if let Some((index, tag)) = trace.tag(range.loc)
            && let Some(placeholder) = tag.placeholder
        {
            ensure!(found_tags.insert(index), "Cranelift split a counter update");
            found.push((range.start, placeholder));
        }
    }
    // Lowering may remove an address that nothing uses. An update that went unpatched would write
    // to an arbitrary address.
    ensure!(
        trace
            .iter_effectful_placeholders()
            .all(|index| found_tags.contains(&index)),
        "Cranelift dropped the source location of a counter update, so it cannot be patched"
    );
    let segment = match storage {
        CounterStorage::ThreadRegion => GS,
        _ => FS,
    };
    let mut fixups = Vec::with_capacity(found.len());
    for (start, placeholder) in found {
        let bytes = &mut code.buffer.data_mut()[start as usize..];
        let original = bytes.first_chunk::<4>().copied().unwrap_or_default();
        let fixup = match placeholder.kind {
            PlaceholderKind::Update => relax_x86_64(bytes, placeholder, segment),
            PlaceholderKind::RegistrationTest | PlaceholderKind::RegistrationCall => {
                relax_registration(bytes, placeholder.kind)
            }
            PlaceholderKind::SiteLoad | PlaceholderKind::SiteStore => relax_site(bytes),
            _ => relax_aarch64(bytes, placeholder, storage),
        };
        let fixup = fixup.ok_or_else(|| {
            anyhow!(
                "Cranelift gave a counter update an unexpected form: {:02x?}",
                &original
            )
        })?;
        fixups.extend(fixup.map(|fixup| Fixup {
            offset: start + fixup.offset,
            ..fixup
        }));
    }
    Ok(fixups)
}

/// `add qword [base + FAR], 1` becomes `inc qword fs:[base + counter]`,
/// `lock add [rsp + FAR], register` becomes `add fs:[counter], register`, and
/// `mov word [rsp + FAR], 1` becomes `add qword fs:[counter], 1`. No flags are live between two
/// instructions of the IR, so the last may change them.
fn relax_x86_64(bytes: &mut [u8], placeholder: Placeholder, segment: u8) -> Option<Option<Fixup>> {
    if let Some(instruction @ [0x66, 0xc7, 0x84, 0x24, _, _, _, _, 1, 0]) = bytes.first_chunk_mut()
    {
        *instruction = [segment, 0x48, 0x83, 0x04, 0x25, 0, 0, 0, 0, 1];
        return Some(Some(Fixup {
            offset: 5,
            kind: elf::R_X86_64_TPOFF32,
            addend: placeholder.offset,
        }));
    }
    let (rex, opcode, modrm, operand) = match *bytes {
        [rex @ 0x48..=0x4b, 0x83, modrm @ 0x80..=0x87, ..] => (rex, 0xff, modrm, 3),
        [0xf0, rex @ (0x48 | 0x4c), opcode @ (0x01 | 0x29), modrm, ..] if modrm & 0xc7 == 0x84 => {
            (rex, opcode, modrm, 4)
        }
        _ => return None,
    };
    let has_index_byte = modrm & 7 == 4;
    let displacement = operand + usize::from(has_index_byte);
    if opcode == 0xff && *bytes.get(displacement + 4)? != 1 {
        return None;
    }
    let folded = i32::from_le_bytes(*bytes[displacement..].first_chunk()?) - FAR;
    let (start, addend): (&[u8], _) = match (has_index_byte, bytes[operand], rex & 3) {
        (true, 0x24, 0) => (&[segment, rex, opcode, modrm & 0x3f, 0x25], 0),
        (true, index, _) => (&[segment, rex, opcode, modrm, index], folded),
        (false, ..) => (&[segment, rex, opcode, modrm], folded),
    };
    bytes[..start.len()].copy_from_slice(start);
    bytes[start.len()..][..4].fill(0);
    Some(Some(Fixup {
        offset: start.len() as u32,
        kind: elf::R_X86_64_TPOFF32,
        addend: placeholder.offset + i64::from(addend),
    }))
}

/// `mov word [rsp + FAR], 1` becomes `cmp qword fs:[region], 0`, or `jne +8; call fs:[routine]`.
fn relax_registration(bytes: &mut [u8], kind: PlaceholderKind) -> Option<Option<Fixup>> {
    let instruction @ [0x66, 0xc7, 0x84, 0x24, _, _, _, _, 1, 0] = bytes.first_chunk_mut()? else {
        return None;
    };
    let slots = thread_entry::get_slots()?;
    *instruction = if kind == PlaceholderKind::RegistrationTest {
        let [a, b, c, d] = slots.region.to_le_bytes();
        [FS, 0x48, 0x83, 0x3c, 0x25, a, b, c, d, 0]
    } else {
        let [a, b, c, d] = slots.routine.to_le_bytes();
        [0x75, 8, FS, 0xff, 0x14, 0x25, a, b, c, d]
    };
    Some(None)
}

/// Resolves the `fixups` of code whose counters start `region_offset` bytes into each thread's region.
pub fn resolve_in_region(code: &mut CompiledCode, fixups: &[Fixup], region_offset: u32) {
    for fixup in fixups {
        let displacement = (i64::from(region_offset) + fixup.addend) as i32;
        code.buffer.data_mut()[fixup.offset as usize..][..4]
            .copy_from_slice(&displacement.to_le_bytes());
    }
}

/// `movsx register, byte [rsp + FAR]` becomes `mov register, fs:[site]`, and
/// `lock add [rsp + FAR], register` becomes `mov fs:[site], register`.
fn relax_site(bytes: &mut [u8]) -> Option<Option<Fixup>> {
    let instruction = bytes.first_chunk_mut::<9>()?;
    let (rex, opcode, modrm) = match *instruction {
        [rex @ (0x48 | 0x4c), 0x0f, 0xbe, modrm, 0x24, ..] => (rex, 0x8b, modrm),
        [0xf0, rex @ (0x48 | 0x4c), 0x01, modrm, 0x24, ..] => (rex, 0x89, modrm),
        _ => return None,
    };
    *instruction = [FS, rex, opcode, modrm & 0x3f, 0x25, 0, 0, 0, 0];
    (modrm & 0xc7 == 0x84).then_some(Some(Fixup {
        offset: 5,
        kind: elf::R_X86_64_TPOFF32,
        addend: 0,
    }))
}

fn relax_aarch64(
    bytes: &mut [u8],
    placeholder: Placeholder,
    storage: CounterStorage,
) -> Option<Option<Fixup>> {
    // The mask and the bits of each placeholder, its registers left out.
    const MOVE_FROM_SP: (u32, u32) = (!0x1f, 0x9100_03e0);
    const EOR: (u32, u32) = (!0x3ff, 0xd240_0000);
    // With an offset of 0, Cranelift may choose either the scaled or the unscaled form.
    const LDUR: (u32, u32) = (!0x0100_03ff, 0xf840_0000);
    const STUR: (u32, u32) = (!0x0100_03ff, 0xf800_0000);
    let (low_bits, low_bits_scaled) = match storage {
        CounterStorage::SingleThreaded => (
            elf::R_AARCH64_ADD_ABS_LO12_NC,
            elf::R_AARCH64_LDST64_ABS_LO12_NC,
        ),
        _ => (
            elf::R_AARCH64_TLSLE_ADD_TPREL_LO12_NC,
            elf::R_AARCH64_TLSLE_LDST64_TPREL_LO12_NC,
        ),
    };
    let ((mask, expected), replacement, kind) = match placeholder.kind {
        PlaceholderKind::ThreadPointer => (MOVE_FROM_SP, 0xd53b_d040, None), // mrs tpidr_el0
        PlaceholderKind::Page => (
            MOVE_FROM_SP,
            0x9000_0000,
            Some(elf::R_AARCH64_ADR_PREL_PG_HI21),
        ), // adrp
        PlaceholderKind::ThreadPage => {
            (EOR, 0x9140_0000, Some(elf::R_AARCH64_TLSLE_ADD_TPREL_HI12))
        } // add, lsl 12
        PlaceholderKind::LowBits => (EOR, 0x9100_0000, Some(low_bits)),      // add
        PlaceholderKind::Load => (LDUR, 0xf940_0000, Some(low_bits_scaled)), // ldr
        PlaceholderKind::Store => (STUR, 0xf900_0000, Some(low_bits_scaled)), // str
        _ => return None,
    };
    let slot = bytes.first_chunk_mut()?;
    let word = u32::from_le_bytes(*slot);
    *slot = (replacement | word & !mask).to_le_bytes();
    (word & mask == expected).then(|| {
        kind.map(|kind| Fixup {
            offset: 0,
            kind,
            addend: placeholder.offset,
        })
    })
}
