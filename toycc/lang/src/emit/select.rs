//! Emits both ways of a branch in one block, and selects what they wrote to locals.

use cranelift_codegen::ir::{
    InstBuilder, InstructionData, Opcode, StackSlot, StackSlotData, StackSlotKind, Value,
};
use cranelift_frontend::Variable;
use toycc_hooks::source::NodeCopy;

use super::POINTER;
use super::function::Emitter;
use crate::flow::body::{End, Test};
use crate::plan::copies::{RunId, Select};

#[derive(Default)]
pub struct Speculation {
    /// Whether the way in hand is the one really taken; none outside a select.
    taken: Option<Value>,
    /// What the ways in hand have written, oldest first.
    writes: Vec<Write>,
    scratch: Option<StackSlot>,
}

#[derive(Clone, Copy)]
struct Write {
    variable: Variable,
    value: Value,
    lifetime: Lifetime,
}

/// Whether a variable that only one way writes may be read after the ways meet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// It may: it is a named local.
    Lasting,
    /// It may not: a temporary, a parameter or a result is written on every way to its use.
    Passing,
}

impl Emitter<'_> {
    pub fn define_variable(&mut self, variable: Variable, value: Value, lifetime: Lifetime) {
        match self.speculation.taken {
            Some(_) => self.speculation.writes.push(Write {
                variable,
                value,
                lifetime,
            }),
            None => self.builder.def_var(variable, value),
        }
    }

    pub fn get_current_value(&mut self, variable: Variable) -> Value {
        find_latest_write(&self.speculation.writes, variable)
            .map_or_else(|| self.builder.use_var(variable), |it| it.value)
    }

    pub fn emit_select(&mut self, test: Test, select: Select) {
        let (at, outer) = (self.at, self.speculation.taken);
        let flags = [true, false].map(|outcome| self.emit_test(test, outcome));
        let [if_true, if_false] = [0, 1].map(|index| {
            let taken = outer.map_or(flags[index], |outer| {
                self.builder.ins().band(outer, flags[index])
            });
            self.speculation.taken = Some(taken);
            let start = self.speculation.writes.len();
            self.speculate_arm(select.arms[index], select.join);
            self.speculation.writes.split_off(start)
        });
        self.speculation.taken = outer;
        self.enter_block(at);

        let mut merged = Vec::<Write>::new();
        for &Write { variable, .. } in if_true.iter().chain(&if_false) {
            let written = [
                find_latest_write(&if_true, variable),
                find_latest_write(&if_false, variable),
            ];
            let lasts = written
                .iter()
                .flatten()
                .any(|write| write.lifetime == Lifetime::Lasting);
            if find_latest_write(&merged, variable).is_none()
                && (lasts || written.iter().all(Option::is_some))
            {
                let [first, second] = written.map(|write| {
                    write.map_or_else(|| self.get_current_value(variable), |it| it.value)
                });
                let value = self.choose_value(flags, first, second);
                merged.push(Write {
                    variable,
                    value,
                    lifetime: if lasts {
                        Lifetime::Lasting
                    } else {
                        Lifetime::Passing
                    },
                });
            }
        }
        for Write {
            variable,
            value,
            lifetime,
        } in merged
        {
            self.define_variable(variable, value, lifetime);
        }
    }

    /// `sum + (test ? 1 : 0)` keeps the next iteration of a loop waiting for less than `test ? sum + 1 : sum`.
    fn choose_value(&mut self, flags: [Value; 2], if_true: Value, if_false: Value) -> Value {
        let graph = &self.builder.func.dfg;
        let addend = |sum: Value, base: Value| match graph.insts[graph.value_def(sum).inst()?] {
            InstructionData::Binary {
                opcode: Opcode::Iadd,
                args: [left, right],
            } if left == base => Some(right),
            _ => None,
        };
        let (flag, base, addend) = match (addend(if_true, if_false), addend(if_false, if_true)) {
            (Some(addend), _) => (flags[0], if_false, addend),
            (_, Some(addend)) => (flags[1], if_true, addend),
            _ => return self.builder.ins().select(flags[0], if_true, if_false),
        };
        let zero = self.emit_zero(self.type_of(base));
        let amount = self.builder.ins().select(flag, addend, zero);
        self.builder.ins().iadd(base, amount)
    }

    fn speculate_arm(&mut self, mut id: RunId, join: RunId) {
        while id != join {
            let (run, node) = (&self.graph.runs[id], self.graph.last_node(id));
            self.enter_block(NodeCopy {
                instance: run.instance,
                node: run.last,
            });
            node.ops().for_each(|op| self.emit_operation(op));
            id = match (&node.end, run.select) {
                (End::Branch(test), Some(inner)) => {
                    self.emit_select(*test, inner);
                    inner.join
                }
                _ => {
                    self.hand_over(run, node);
                    run.successors[0]
                }
            };
        }
    }

    /// The base and offset to access: those given, or scratch space on the way not taken.
    pub fn guard_address(&mut self, base: Value, offset: i32) -> (Value, i32) {
        let Some(taken) = self.speculation.taken else {
            return (base, offset);
        };
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3);
        let slot = *self
            .speculation
            .scratch
            .get_or_insert_with(|| self.builder.create_sized_stack_slot(data));
        let scratch = self.builder.ins().stack_addr(POINTER, slot, 0);
        let address = self.builder.ins().iadd_imm_s(base, i64::from(offset));
        (self.builder.ins().select(taken, address, scratch), 0)
    }
}

fn find_latest_write(writes: &[Write], variable: Variable) -> Option<Write> {
    writes
        .iter()
        .rev()
        .find(|write| write.variable == variable)
        .copied()
}
