//! From planned flow graphs to Cranelift: the module's symbols and data, then each function's IR.

mod call;
pub mod declare;
mod function;
mod memory;
mod operation;
mod select;
mod switch;

use cranelift_codegen::ir::{self, types};

use crate::scalar::Scalar;

const POINTER: ir::Type = types::I64;

/// The type of a scalar in a register.
fn register_type(scalar: Scalar) -> ir::Type {
    memory_type(scalar.promoted())
}

fn memory_type(scalar: Scalar) -> ir::Type {
    match scalar {
        Scalar::F32 => types::F32,
        Scalar::F64 => types::F64,
        _ => ir::Type::int_with_byte_size(scalar.bytes() as u16).expect("sizes are 1 to 8 bytes"),
    }
}
