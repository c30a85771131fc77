//! The operators that name a place in memory, and those that write to one.

use super::Parser;
use super::tree::{Expr, Form, Typed, Yields};
use super::types::{Member, Shape, Type};
use crate::error::{Fallible, fail_at};
use crate::scalar::Arithmetic;
use crate::text::files::Span;
use crate::text::token::{Kind, Token};

impl Parser<'_> {
    pub(super) fn check_dereference(&mut self, pointer: Expr, span: Span) -> Fallible<Expr> {
        let ty = self.tree[pointer].ty;
        let target = self
            .types
            .get_pointee(ty)
            .ok_or_else(|| self.describe_mismatch("a pointer", ty, span))?;
        Ok(self.tree.add(Form::Deref(pointer), target, span))
    }

    pub(super) fn check_subscript(
        &mut self,
        base: Expr,
        index: Expr,
        span: Span,
    ) -> Fallible<Expr> {
        let ty = self.tree[base].ty;
        if self
            .types
            .get_pointee(ty)
            .or(self.types.get_pointee(self.tree[index].ty))
            .is_none()
        {
            return Err(self.describe_mismatch("an array or a pointer", ty, self.tree[base].span));
        }
        let address = self.check_arithmetic(Arithmetic::Add, base, index, span)?;
        self.check_dereference(address, span)
    }

    pub(super) fn check_member(&mut self, record: Expr, name: Token, span: Span) -> Fallible<Expr> {
        let ty = self.tree[record].ty;
        let Shape::Record(id) = self.types.get_shape(ty) else {
            let diagnostic = self.describe_mismatch("a struct or a union", ty, span);
            let through_pointer = self.types.get_pointee(ty).is_some();
            return Err(if through_pointer {
                diagnostic.with_help("use `->` on a pointer")
            } else {
                diagnostic
            });
        };
        self.require_layout(ty, span)?;
        let Some(&member) = self.types.records[id].by_name.get(&name.name) else {
            let message = format!(
                "{} has no member `{}`",
                self.format_type(ty),
                self.get_text(name.name)
            );
            return fail_at(name.span, message);
        };
        Ok(self.member_at(record, member, span))
    }

    pub(super) fn member_at(&mut self, whole: Expr, member: Member, span: Span) -> Expr {
        let ty = member.ty.with_qualifiers_of(self.tree[whole].ty);
        let start = self.address_as(whole, ty, span);
        let (base, bytes) = self.tree.split_constant(start);
        let address = self.fold_with(
            Arithmetic::Add,
            base,
            bytes.wrapping_add(member.offset as i64),
            span,
        );
        self.tree.add(Form::Deref(address), ty, span)
    }

    /// The type of a place that may be written.
    fn check_writable(&self, target: Expr) -> Fallible<Type> {
        let Typed { ty, span, .. } = self.tree[target];
        match self.types.get_shape(ty) {
            _ if !self.tree.is_place(target) => fail_at(span, "cannot assign to this expression"),
            Shape::Array(..) | Shape::Function(_) | Shape::Void => {
                fail_at(span, format!("cannot assign to {}", self.format_type(ty)))
            }
            _ if ty.constant => fail_at(span, "cannot assign to this, since it is `const`"),
            _ => Ok(ty.unqualified()),
        }
    }

    pub(super) fn check_assign(&mut self, target: Expr, value: Expr) -> Fallible<Expr> {
        let ty = self.check_writable(target)?;
        let value = self.convert_for_assignment(value, ty)?;
        Ok(self.tree.add(
            Form::Assign(target, value),
            ty,
            self.join_spans(target, value),
        ))
    }

    pub(super) fn check_step(
        &mut self,
        target: Expr,
        token: Token,
        yields: Yields,
    ) -> Fallible<Expr> {
        let amount = if token.kind == Kind::PlusPlus { 1 } else { -1 };
        let amount = self.create_integer(amount, Type::INT, self.tree[target].span);
        self.check_update(target, Arithmetic::Add, amount, yields)
    }

    pub(super) fn check_update(
        &mut self,
        target: Expr,
        operator: Arithmetic,
        operand: Expr,
        yields: Yields,
    ) -> Fallible<Expr> {
        let ty = self.check_writable(target)?;
        let span = self.join_spans(target, operand);
        let old = self.tree.add(Form::Old, ty, self.tree[target].span);
        let right = match self.tree.get_truth_value(operand) {
            Some(_) => operand,
            None => self.tree.add(
                Form::Operand,
                self.tree[operand].ty,
                self.tree[operand].span,
            ),
        };
        let value = self.check_arithmetic(operator, old, right, span)?;
        let value = self.convert_for_assignment(value, ty)?;
        Ok(self.tree.add(
            Form::Update {
                target,
                operand,
                value,
                yields,
            },
            ty,
            span,
        ))
    }
}
