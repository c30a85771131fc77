//! Recognises the few forms of IR value that placement reasons about.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Function, InstructionData, Opcode, Value};
use toyprof_format::EdgeId;

use super::FunctionGraph;

pub fn get_definition(func: &Function, value: Value) -> Option<InstructionData> {
    func.dfg
        .value_def(value)
        .inst()
        .map(|inst| func.dfg.insts[inst])
}

/// The value of an integer constant, sign-extended.
pub fn get_constant(func: &Function, value: Value) -> Option<i64> {
    match get_definition(func, value)? {
        InstructionData::UnaryImm {
            opcode: Opcode::Iconst,
            imm,
        } => Some(
            imm.sign_extend_from_width(func.dfg.value_type(value).bits())
                .bits(),
        ),
        _ => None,
    }
}

/// The other operand and the constant, if `value` is their sum.
pub fn added_constant(func: &Function, value: Value) -> Option<(Value, i64)> {
    let InstructionData::Binary {
        opcode: Opcode::Iadd,
        args: [left, right],
    } = get_definition(func, value)?
    else {
        return None;
    };
    get_constant(func, right)
        .map(|amount| (left, amount))
        .or_else(|| Some((right, get_constant(func, left)?)))
}

/// The other operand and what is added to it, if `value` adds or subtracts a constant.
pub fn match_constant_step(func: &Function, value: Value) -> Option<(Value, i64)> {
    match get_definition(func, value)? {
        InstructionData::Binary {
            opcode: Opcode::Isub,
            args: [left, right],
        } => Some((left, get_constant(func, right)?.checked_neg()?)),
        _ => added_constant(func, value),
    }
}

/// A comparison of integers that is known to be true.
#[derive(Clone, Copy)]
pub struct Comparison {
    pub left: Value,
    pub condition: IntCC,
    pub right: Value,
}

impl Comparison {
    /// What holds when this flow edge is taken.
    pub fn on_edge(func: &Function, function_graph: &FunctionGraph, edge: EdgeId) -> Option<Self> {
        let (from, to) = function_graph.get_endpoints(edge);
        let InstructionData::Brif { arg, .. } = func.dfg.insts[function_graph.segments[from].last]
        else {
            return None;
        };
        let InstructionData::IntCompare {
            cond,
            args: [left, right],
            ..
        } = get_definition(func, arg)?
        else {
            return None;
        };
        let [if_true, _] = function_graph.nodes[from].successors[..] else {
            return None;
        };
        let condition = if if_true as usize == to {
            cond
        } else {
            cond.complement()
        };
        Some(Self {
            left,
            condition,
            right,
        })
    }

    pub fn negated(self) -> Self {
        Self {
            condition: self.condition.complement(),
            ..self
        }
    }

    /// The same comparison with `value` on the left, if it is on either side.
    pub fn of(self, value: Value) -> Option<Self> {
        let swapped = Self {
            left: self.right,
            condition: self.condition.swap_args(),
            right: self.left,
        };
        [self, swapped]
            .into_iter()
            .find(|comparison| comparison.left == value)
    }
}
