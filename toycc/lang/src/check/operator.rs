//! The typing rules of C's operators, which also fold constants.

use super::Parser;

use super::tree::{Expr, Form, Typed, Yields};
use super::types::{Shape, Type};
use crate::error::{Fallible, fail_at, reject_construct};
use crate::scalar::{Arithmetic, Relation, Scalar, Unary};
use crate::text::files::Span;
use crate::text::token::{Kind, Token};

#[derive(Clone, Copy)]
pub enum Binary {
    Arithmetic(Arithmetic),
    Compare(Relation),
    And,
    Or,
}

impl Parser<'_> {
    pub(super) fn apply_operator(
        &mut self,
        operator: Binary,
        left: Expr,
        right: Expr,
    ) -> Fallible<Expr> {
        let span = self.join_spans(left, right);
        let (form, decisive) = match operator {
            Binary::Arithmetic(operator) => {
                return self.check_arithmetic(operator, left, right, span);
            }
            Binary::Compare(relation) => return self.check_comparison(relation, left, right, span),
            Binary::And => (
                Form::And(self.check_condition(left)?, self.check_condition(right)?),
                false,
            ),
            Binary::Or => (
                Form::Or(self.check_condition(left)?, self.check_condition(right)?),
                true,
            ),
        };
        match self.tree.get_truth_value(left) {
            Some(truth) if truth == decisive => {
                Ok(self.create_integer(truth.into(), Type::INT, span))
            }
            Some(_) => self.against_zero(Relation::NotEqual, right, span),
            None => Ok(self.tree.add(form, Type::INT, span)),
        }
    }

    pub(super) fn check_arithmetic(
        &mut self,
        operator: Arithmetic,
        left: Expr,
        right: Expr,
        span: Span,
    ) -> Fallible<Expr> {
        use Arithmetic::*;
        let is_pointer = |expr: Expr| self.types.get_pointee(self.tree[expr].ty).is_some();
        let scalar = match (operator, is_pointer(left), is_pointer(right)) {
            (Add | Subtract, true, false) => {
                return self.offset_pointer(operator, left, right, span);
            }
            (Add, false, true) => return self.offset_pointer(operator, right, left, span),
            (Subtract, true, true) => return self.subtract_pointers(left, right, span),
            (Add | Subtract | Multiply | Divide, ..) => self
                .require_number(left)?
                .get_common_type(self.require_number(right)?),
            (ShiftLeft | ShiftRight, ..) => {
                let scalar = self.require_integer(left)?.promoted();
                self.require_integer(right)?;
                scalar
            }
            _ => self
                .require_integer(left)?
                .get_common_type(self.require_integer(right)?),
        };
        let (left, right) = (
            self.convert_expression(left, Type::of(scalar)),
            self.convert_expression(right, Type::of(scalar)),
        );
        Ok(self.fold_constants(operator, left, right, span))
    }

    /// Applies an operator to converted operands. The result has the left one's type.
    pub(super) fn fold_constants(
        &mut self,
        operator: Arithmetic,
        left: Expr,
        right: Expr,
        span: Span,
    ) -> Expr {
        let ty = self.tree[left].ty;
        let scalar = ty.arithmetic().unwrap_or(Scalar::U64);
        let folded = match (self.tree[left].form, self.tree[right].form) {
            (Form::Integer(left), Form::Integer(right)) => {
                operator.on_integers(scalar, left, right).map(Form::Integer)
            }
            (Form::Floating(left), Form::Floating(right)) => {
                operator.on_floats(scalar, left, right).map(Form::Floating)
            }
            _ => None,
        };
        self.tree.add(
            folded.unwrap_or(Form::Arithmetic(operator, left, right)),
            ty,
            span,
        )
    }

    pub(super) fn fold_with(
        &mut self,
        operator: Arithmetic,
        left: Expr,
        constant: i64,
        span: Span,
    ) -> Expr {
        match (operator, constant) {
            (Arithmetic::Add | Arithmetic::ShiftRight, 0) | (Arithmetic::Multiply, 1) => left,
            _ => {
                let right = self.create_integer(constant, Type::LONG, span);
                self.fold_constants(operator, left, right, span)
            }
        }
    }

    fn get_stride(&self, pointer: Expr) -> Fallible<i64> {
        let Typed { ty, span, .. } = self.tree[pointer];
        match self.types.get_pointee(ty) {
            Some(target) if !target.is_void() => Ok(self.require_layout(target, span)?.size as i64),
            _ => reject_construct(span, "arithmetic on `void *`, a GNU extension,"),
        }
    }

    /// Adds an integer to a pointer. Constants move outwards, where a load can absorb them.
    fn offset_pointer(
        &mut self,
        operator: Arithmetic,
        pointer: Expr,
        index: Expr,
        span: Span,
    ) -> Fallible<Expr> {
        let stride = self.get_stride(pointer)?;
        self.require_integer(index)?;
        let (index, mut steps) = self.tree.split_constant(index);
        let index = self.convert_expression(index, Type::LONG);
        let (mut base, bytes) = self.tree.split_constant(pointer);
        match self.tree.get_integer(index) {
            Some(constant) => steps = steps.wrapping_add(constant),
            None => {
                let scaled = self.fold_with(Arithmetic::Multiply, index, stride, span);
                base = self.fold_constants(operator, base, scaled, span);
            }
        }
        let stride = if operator == Arithmetic::Add {
            stride
        } else {
            -stride
        };
        let bytes = bytes.wrapping_add(steps.wrapping_mul(stride));
        let sum = self.fold_with(Arithmetic::Add, base, bytes, span);
        Ok(self.convert_expression(sum, self.tree[pointer].ty))
    }

    fn subtract_pointers(&mut self, left: Expr, right: Expr, span: Span) -> Fallible<Expr> {
        let stride = self.get_stride(left)?;
        if stride != self.get_stride(right)? {
            return Err(self.describe_mismatch(
                &self.format_type(self.tree[left].ty),
                self.tree[right].ty,
                span,
            ));
        }
        let (left, right) = (
            self.convert_expression(left, Type::LONG),
            self.convert_expression(right, Type::LONG),
        );
        let bytes = self.fold_constants(Arithmetic::Subtract, left, right, span);
        Ok(match stride.count_ones() {
            1 => self.fold_with(Arithmetic::ShiftRight, bytes, stride.ilog2().into(), span),
            _ => self.fold_with(Arithmetic::Divide, bytes, stride, span),
        })
    }

    /// The type in which two scalars are compared, or which `?:` yields.
    fn common_type(&self, left: Expr, right: Expr) -> Fallible<Type> {
        let (first, second) = (self.tree[left].ty, self.tree[right].ty);
        let is_null = |expr| self.tree.get_integer(expr) == Some(0);
        match (self.types.get_shape(first), self.types.get_shape(second)) {
            (Shape::Arithmetic(first), Shape::Arithmetic(second)) => {
                Ok(Type::of(first.get_common_type(second)))
            }
            (Shape::Pointer(_), Shape::Arithmetic(_)) if is_null(right) => Ok(first),
            (Shape::Arithmetic(_), Shape::Pointer(_)) if is_null(left) => Ok(second),
            (Shape::Pointer(these), Shape::Pointer(those)) => {
                let first_yields = these.is_void() && is_null(left);
                let second_wins = those.is_void() && !is_null(right);
                Ok(if first_yields || second_wins {
                    second
                } else {
                    first
                })
            }
            _ => {
                let (first, second) = (self.format_type(first), self.format_type(second));
                fail_at(
                    self.join_spans(left, right),
                    format!("mismatched types: {first} and {second}"),
                )
            }
        }
    }

    pub(super) fn check_comparison(
        &mut self,
        relation: Relation,
        left: Expr,
        right: Expr,
        span: Span,
    ) -> Fallible<Expr> {
        let ty = self.common_type(left, right)?;
        let (left, right) = (
            self.convert_expression(left, ty),
            self.convert_expression(right, ty),
        );
        let scalar = ty.arithmetic().unwrap_or(Scalar::U64);
        let order = match (self.tree[left].form, self.tree[right].form) {
            (Form::Integer(left), Form::Integer(right)) => scalar
                .get_exact_value(left)
                .partial_cmp(&scalar.get_exact_value(right)),
            (Form::Floating(left), Form::Floating(right)) => left.partial_cmp(&right),
            _ => {
                return Ok(self
                    .tree
                    .add(Form::Compare(relation, left, right), Type::INT, span));
            }
        };
        Ok(self.create_integer(relation.is_satisfied_by(order).into(), Type::INT, span))
    }

    pub(super) fn check_conditional(
        &mut self,
        condition: Expr,
        if_true: Expr,
        if_false: Expr,
    ) -> Fallible<Expr> {
        let (first, second) = (self.tree[if_true].ty, self.tree[if_false].ty);
        let ty = match self.types.get_shape(first) {
            _ if first.is_void() || second.is_void() => Type::VOID,
            Shape::Record(_) if first.id == second.id => first,
            _ => self.common_type(if_true, if_false)?,
        };
        let span = self.join_spans(condition, if_false);
        let (if_true, if_false) = (
            self.convert_expression(if_true, ty),
            self.convert_expression(if_false, ty),
        );
        let condition = self.check_condition(condition)?;
        Ok(match self.tree.get_truth_value(condition) {
            Some(true) => if_true,
            Some(false) => if_false,
            None => self
                .tree
                .add(Form::Choose(condition, if_true, if_false), ty, span),
        })
    }

    pub(super) fn check_prefix(&mut self, operator: Token, operand: Expr) -> Fallible<Expr> {
        let span = operator.span.to(self.previous());
        match operator.kind {
            Kind::PlusPlus | Kind::MinusMinus => {
                return self.check_step(operand, operator, Yields::New);
            }
            Kind::Ampersand if self.tree.is_place(operand) => {
                return Ok(self.address_as(operand, self.tree[operand].ty, span));
            }
            Kind::Ampersand => return fail_at(span, "this value has no address"),
            _ => {}
        }
        let operand = self.read_value(operand)?;
        match operator.kind {
            Kind::Star => self.check_dereference(operand, span),
            Kind::Bang => self.against_zero(Relation::Equal, operand, span),
            Kind::Tilde => {
                let ones = self.create_integer(-1, Type::INT, span);
                self.check_arithmetic(Arithmetic::Xor, operand, ones, span)
            }
            sign => {
                let ty = Type::of(self.require_number(operand)?.promoted());
                let operand = self.convert_expression(operand, ty);
                Ok(if sign == Kind::Minus {
                    self.negate_operand(operand, span)
                } else {
                    operand
                })
            }
        }
    }

    pub(super) fn negate_operand(&mut self, operand: Expr, span: Span) -> Expr {
        let Typed { form, ty, .. } = self.tree[operand];
        match form {
            Form::Integer(value) => self.create_integer(value.wrapping_neg(), ty, span),
            Form::Floating(value) => self.tree.add(Form::Floating(-value), ty, span),
            _ => self.tree.add(Form::Unary(Unary::Negate, operand), ty, span),
        }
    }
}
