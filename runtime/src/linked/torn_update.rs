//! Finishes a counter update that a signal cut in two.
//!
//! On aarch64 an update is a load, an add and a store. A handler that ran the same code in between
//! would have its counts overwritten by that store, so the store is done before the handler runs.

use super::machine::{self, Context};
use super::{contexts, modules};
use crate::Architecture;

/// Whether an update takes more than one instruction.
pub const CAN_TEAR: bool = matches!(machine::ARCHITECTURE, Architecture::Aarch64);

pub fn finish(context: Context) {
    let Some(modules::CodeAddress {
        module,
        section,
        offset,
        ..
    }) = modules::find_code_address(context.program_counter()).filter(|_| CAN_TEAR)
    else {
        return;
    };
    let module = &modules::get_descriptors()[module];
    let mut words = section.machine_code()[offset..]
        .as_chunks()
        .0
        .iter()
        .map(|&word| u32::from_le_bytes(word));
    let (Some(first), second) = (words.next(), words.next()) else {
        return;
    };
    let register = |word: u32, shift: u32| context.read_register(word >> shift & 31);

    let sum = decode_operand(first, register(first, 16))
        .map(|operand| register(first, 5).wrapping_add(operand));
    let store = match sum {
        Some(_) => second.filter(|store| store & 31 == first & 31),
        None => Some(first),
    };
    let Some((store, address)) = store.and_then(|store| {
        Some((
            store,
            register(store, 5).wrapping_add(decode_displacement(store, register(store, 16))?),
        ))
    }) else {
        return;
    };
    let is_counter = match module.context_bytes {
        0 => {
            address.wrapping_sub(module.own_counters() as usize) < 8 * module.counter_count as usize
        }
        _ => contexts::is_in_a_record(address),
    };
    // A sum that replaces a register of the address is the program's own, whatever that holds now.
    if is_counter && store & 31 != store >> 5 & 31 {
        // SAFETY: it is one of this thread's counters, and the interrupted code was about to do this.
        unsafe { (address as *mut usize).write_volatile(sum.unwrap_or(register(store, 0))) };
        context.skip_bytes(if sum.is_some() { 8 } else { 4 });
    }
}

/// What a 64-bit `add` or `sub` adds to its first register, given the value of its second.
fn decode_operand(word: u32, second: usize) -> Option<usize> {
    let magnitude = match (word & 0xbfc0_0000, word & 0xbfe0_fc00) {
        (0x9100_0000, _) => (word >> 10 & 0xfff) as usize,
        (_, 0x8b00_0000) => second,
        (_, 0x8b20_4000) => second as u32 as usize,
        (_, 0x8b20_c000) => second as i32 as usize,
        _ => return None,
    };
    Some(if word >> 30 & 1 == 1 {
        magnitude.wrapping_neg()
    } else {
        magnitude
    })
}

/// What a 64-bit `str` or `stur` adds to its base register, given the value of its index register.
fn decode_displacement(word: u32, index: usize) -> Option<usize> {
    match (word & 0xffc0_0000, word & 0xffe0_0c00, word & 0xffe0_7c00) {
        (0xf900_0000, ..) => Some(8 * (word >> 10 & 0xfff) as usize),
        (_, 0xf800_0000, _) => Some(((word << 11) as i32 >> 23) as usize),
        (.., 0xf820_6800) => Some(index),
        _ => None,
    }
}
