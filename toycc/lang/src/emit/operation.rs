//! Emits the operations within a node: arithmetic, comparisons and conversions.

use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::{self, InstBuilder, Opcode, Value, types};

use super::function::Emitter;
use super::{memory_type, register_type};
use crate::Target;
use crate::flow::body::{Action, Op, OpId, Test};
use crate::scalar::{Arithmetic, Relation, Scalar, Unary};

impl Emitter<'_> {
    pub fn emit_operation(&mut self, id: OpId) {
        let Op {
            action,
            scalar,
            position,
            saved,
        } = self.function.body.ops[id];
        let ty = register_type(scalar);
        self.set_location(position);
        let value = match action {
            Action::Integer(value) => self.emit_integer(ty, value),
            Action::Floating(value) => self.emit_floating(ty, value),
            Action::Read(local) => self.read_local(local),
            Action::Write(local, value) => return self.write_local(local, self.get_value(value)),
            Action::Forget(local) => return self.forget_local(local, ty),
            Action::LocalAddress(local) => self.local_address(local),
            Action::SymbolAddress(symbol) => self.symbol_address(symbol),
            Action::Load(address) => self.emit_load(address, scalar),
            Action::Store(address, value) => {
                return self.emit_store(address, self.get_value(value), scalar);
            }
            Action::Copy { to, from, bytes } => {
                return self.fill_object(action, to, Some(from), bytes);
            }
            Action::Zero(to, bytes) => return self.fill_object(action, to, None, bytes),
            Action::Convert(from, value) => self.convert_value(self.get_value(value), from, scalar),
            Action::Unary(operator, operand) => {
                let opcode = match (operator, scalar.is_float()) {
                    (Unary::Negate, false) => Opcode::Ineg,
                    (Unary::Negate, true) => Opcode::Fneg,
                    (Unary::Absolute, false) => Opcode::Iabs,
                    (Unary::Absolute, true) => Opcode::Fabs,
                    (Unary::SquareRoot, _) => Opcode::Sqrt,
                };
                self.emit_unary(opcode, ty, self.get_value(operand))
            }
            Action::Arithmetic(operator, left, right) => {
                let (left, right) = (self.get_value(left), self.get_value(right));
                let (inst, graph) =
                    self.builder
                        .ins()
                        .Binary(get_opcode(operator, scalar), ty, left, right);
                graph.first_result(inst)
            }
            Action::Compare(test) => {
                let flag = self.emit_test(test, true);
                self.builder.ins().uextend(ty, flag)
            }
            Action::Result => {
                let variable = self.get_variable(0, ty);
                self.get_current_value(variable)
            }
        };
        self.values[id] = Some(value);
        if let Some(carrier) = saved {
            self.write_local(carrier, value);
        }
    }

    pub fn emit_integer(&mut self, ty: ir::Type, value: i64) -> Value {
        self.builder
            .ins()
            .iconst(ty, value & (u64::MAX >> (64 - ty.bits())) as i64)
    }

    pub fn emit_floating(&mut self, ty: ir::Type, value: f64) -> Value {
        match ty {
            types::F32 => self.builder.ins().f32const(value as f32),
            _ => self.builder.ins().f64const(value),
        }
    }

    pub fn emit_zero(&mut self, ty: ir::Type) -> Value {
        if ty.is_float() {
            self.emit_floating(ty, 0.0)
        } else {
            self.emit_integer(ty, 0)
        }
    }

    fn emit_unary(&mut self, opcode: Opcode, ty: ir::Type, operand: Value) -> Value {
        let (inst, graph) = self.builder.ins().Unary(opcode, ty, operand);
        graph.first_result(inst)
    }

    /// A flag that is set when the test comes out as `requested`.
    pub fn emit_test(&mut self, test: Test, requested: bool) -> Value {
        let (mut left, right) = (self.get_value(test.left), self.get_value(test.right));
        if let Some((dividend, mask)) = self.match_divisibility(test) {
            left = self.builder.ins().band_imm_u(dividend, mask);
        }
        let (signed, ordered) = match test.relation {
            Relation::Equal => (IntCC::Equal, FloatCC::Equal),
            Relation::NotEqual => (IntCC::NotEqual, FloatCC::NotEqual),
            Relation::Less => (IntCC::SignedLessThan, FloatCC::LessThan),
            Relation::LessOrEqual => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
            Relation::Greater => (IntCC::SignedGreaterThan, FloatCC::GreaterThan),
            Relation::GreaterOrEqual => {
                (IntCC::SignedGreaterThanOrEqual, FloatCC::GreaterThanOrEqual)
            }
        };
        if test.scalar.is_float() {
            return self.builder.ins().fcmp(
                if requested {
                    ordered
                } else {
                    ordered.complement()
                },
                left,
                right,
            );
        }
        let code = if test.scalar.is_signed() {
            signed
        } else {
            signed.unsigned()
        };
        self.builder.ins().icmp(
            if requested { code } else { code.complement() },
            left,
            right,
        )
    }

    /// Sees `x % 8 == 0`, which needs no care for the sign of `x`, and gives `x` and 7.
    fn match_divisibility(&self, test: Test) -> Option<(Value, i64)> {
        let action = |op: OpId| self.function.body.ops[op].action;
        match (test.relation, action(test.left), action(test.right)) {
            (
                Relation::Equal | Relation::NotEqual,
                Action::Arithmetic(Arithmetic::Remainder, dividend, divisor),
                Action::Integer(0),
            ) => match action(divisor) {
                Action::Integer(power @ 1..) if power.count_ones() == 1 => {
                    Some((self.get_value(dividend), power - 1))
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn convert_value(&mut self, value: Value, from: Scalar, to: Scalar) -> Value {
        let ty = register_type(to);
        match (from.is_float(), to.is_float()) {
            _ if to == Scalar::Bool => {
                let zero = self.emit_zero(register_type(from));
                let flag = match from.is_float() {
                    true => self.builder.ins().fcmp(FloatCC::NotEqual, value, zero),
                    false => self.builder.ins().icmp(IntCC::NotEqual, value, zero),
                };
                self.builder.ins().uextend(ty, flag)
            }
            (true, true) if to == Scalar::F64 => self.builder.ins().fpromote(ty, value),
            (true, true) => self.builder.ins().fdemote(ty, value),
            (false, true) if from.promoted().is_signed() => {
                self.builder.ins().fcvt_from_sint(ty, value)
            }
            (false, true) => self.builder.ins().fcvt_from_uint(ty, value),
            (true, false) => {
                // These are the instructions that gcc uses, which shows when a value does not fit.
                let by_way_of = match (to, self.module.target) {
                    (Scalar::U32, Target::X86_64) => Scalar::I64,
                    (Scalar::U8 | Scalar::U16, Target::Aarch64) => Scalar::U32,
                    _ => to.promoted(),
                };
                let opcode = if by_way_of.is_signed() {
                    Opcode::FcvtToSintSat
                } else {
                    Opcode::FcvtToUintSat
                };
                let whole = self.emit_unary(opcode, register_type(by_way_of), value);
                self.narrow_value(whole, to)
            }
            (false, false) if to.bytes() == 8 => self.extend(value, from, ty),
            (false, false) => self.narrow_value(value, to),
        }
    }

    pub fn extend(&mut self, value: Value, from: Scalar, ty: ir::Type) -> Value {
        match self.type_of(value) == ty {
            true => value,
            false if from.is_signed() => self.builder.ins().sextend(ty, value),
            false => self.builder.ins().uextend(ty, value),
        }
    }

    pub fn truncate_value(&mut self, value: Value, ty: ir::Type) -> Value {
        if self.type_of(value) == ty {
            value
        } else {
            self.builder.ins().ireduce(ty, value)
        }
    }

    /// Keeps the bits that a scalar has, in the form that it takes in a register.
    pub fn narrow_value(&mut self, value: Value, scalar: Scalar) -> Value {
        let bits = self.truncate_value(value, memory_type(scalar));
        self.extend(bits, scalar, register_type(scalar))
    }
}

fn get_opcode(operator: Arithmetic, scalar: Scalar) -> Opcode {
    let by_sign = |signed, unsigned| if scalar.is_signed() { signed } else { unsigned };
    match (operator, scalar.is_float()) {
        (Arithmetic::Add, true) => Opcode::Fadd,
        (Arithmetic::Subtract, true) => Opcode::Fsub,
        (Arithmetic::Multiply, true) => Opcode::Fmul,
        (Arithmetic::Divide, true) => Opcode::Fdiv,
        (Arithmetic::Add, _) => Opcode::Iadd,
        (Arithmetic::Subtract, _) => Opcode::Isub,
        (Arithmetic::Multiply, _) => Opcode::Imul,
        (Arithmetic::Divide, _) => by_sign(Opcode::Sdiv, Opcode::Udiv),
        (Arithmetic::Remainder, _) => by_sign(Opcode::Srem, Opcode::Urem),
        (Arithmetic::And, _) => Opcode::Band,
        (Arithmetic::Or, _) => Opcode::Bor,
        (Arithmetic::Xor, _) => Opcode::Bxor,
        (Arithmetic::ShiftLeft, _) => Opcode::Ishl,
        (Arithmetic::ShiftRight, _) => by_sign(Opcode::Sshr, Opcode::Ushr),
    }
}
