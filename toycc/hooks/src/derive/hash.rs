//! Hashes a function's IR, so that two compilations of one source agree.
//!
//! The hash covers the opcodes, types, operands, conditions, callees and control flow. It omits
//! what changes with the rest of the program or from run to run: source locations, the numbers of
//! declarations, offsets, and any constant large enough to be an address that a JIT embeds.

use cranelift_codegen::ir::{Block, FuncRef, Function, InstructionData};
use cranelift_entity::SecondaryMap;
use xxhash_rust::xxh3::xxh3_64;

/// Linux maps nothing below this address, by the default of `vm.mmap_min_addr`.
const MIN_ADDRESS: u64 = 1 << 16;

/// `block_numbers` numbers the blocks in layout order.
pub fn hash_function(
    func: &Function,
    callee_names: &SecondaryMap<FuncRef, Option<String>>,
    block_numbers: &SecondaryMap<Block, u32>,
) -> u64 {
    let dfg = &func.dfg;
    let mut bytes = Vec::with_capacity(16 * dfg.num_insts());
    for block in func.layout.blocks() {
        for inst in func.layout.block_insts(block) {
            let data = &dfg.insts[inst];
            bytes.extend((data.opcode() as u16).to_le_bytes());
            for &result in dfg.inst_results(inst) {
                bytes.push(dfg.value_type(result).index() as u8);
            }
            for argument in dfg.inst_args(inst) {
                bytes.extend(argument.as_u32().to_le_bytes());
            }
            match *data {
                InstructionData::UnaryImm { imm, .. }
                    if imm.bits().unsigned_abs() < MIN_ADDRESS =>
                {
                    bytes.extend(imm.bits().to_le_bytes());
                }
                InstructionData::UnaryIeee32 { imm, .. } => bytes.extend(imm.bits().to_le_bytes()),
                InstructionData::UnaryIeee64 { imm, .. } => bytes.extend(imm.bits().to_le_bytes()),
                InstructionData::IntCompare { cond, .. } => bytes.push(cond as u8),
                InstructionData::FloatCompare { cond, .. } => bytes.push(cond as u8),
                InstructionData::Call { func_ref, .. }
                | InstructionData::TryCall { func_ref, .. } => {
                    bytes.extend(callee_names[func_ref].iter().flat_map(|name| name.bytes()));
                }
                _ => {}
            }
        }
        for target in func.block_successors(block) {
            bytes.extend(block_numbers[target].to_le_bytes());
        }
    }
    xxh3_64(&bytes)
}
