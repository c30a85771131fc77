//! C's conversions: from places to values, between scalars, and as if by assignment.

use super::Parser;
use super::tree::{Expr, Form, Typed};
use super::types::{Shape, Type};
use crate::error::{Diagnostic, Fallible, fail_at};
use crate::scalar::{Relation, Scalar};
use crate::text::files::Span;

impl Parser<'_> {
    pub(super) fn create_integer(&mut self, value: i64, ty: Type, span: Span) -> Expr {
        let value = ty
            .integer()
            .map_or(value, |scalar| scalar.wrap_integer(value));
        self.tree.add(Form::Integer(value), ty.unqualified(), span)
    }

    pub(super) fn join_spans(&self, first: Expr, last: Expr) -> Span {
        self.tree[first].span.to(self.tree[last].span)
    }

    /// Reads a place; an array or a function gives its address.
    pub(super) fn read_value(&mut self, expr: Expr) -> Fallible<Expr> {
        if !self.tree.is_place(expr) {
            return Ok(expr);
        }
        let Typed { ty, span, .. } = self.tree[expr];
        Ok(match self.types.get_shape(ty) {
            Shape::Array(element, _) => self.address_as(expr, element.with_qualifiers_of(ty), span),
            Shape::Function(_) => self.address_as(expr, ty, span),
            _ => {
                self.require_layout(ty, span)?;
                self.tree.add(Form::Load(expr), ty.unqualified(), span)
            }
        })
    }

    /// The address of a place or of a struct value, as a pointer to `target`.
    pub(super) fn address_as(&mut self, place: Expr, target: Type, span: Span) -> Expr {
        let ty = self.types.pointer_to(target);
        match self.tree[place].form {
            Form::Deref(pointer) => self.convert_at(pointer, ty, span),
            _ => self.tree.add(Form::AddressOf(place), ty, span),
        }
    }

    pub(super) fn convert_expression(&mut self, expr: Expr, ty: Type) -> Expr {
        match self.tree[expr] {
            typed if typed.ty.id == ty.id => expr,
            typed => self.convert_at(expr, ty, typed.span),
        }
    }

    /// Converts a scalar to any scalar type, or anything to `void`.
    fn convert_at(&mut self, expr: Expr, ty: Type, span: Span) -> Expr {
        let ty = ty.unqualified();
        let Typed {
            form, ty: source, ..
        } = self.tree[expr];
        let (Some(from), Some(to)) = (self.types.get_scalar(source), self.types.get_scalar(ty))
        else {
            return self.tree.add(Form::Convert(expr), ty, span);
        };
        let form = match (form, to) {
            (Form::Integer(value), Scalar::F32) => {
                Form::Floating((from.get_exact_value(value) as f32).into())
            }
            (Form::Integer(value), Scalar::F64) => {
                Form::Floating(from.get_exact_value(value) as f64)
            }
            (Form::Integer(value), _) => Form::Integer(to.wrap_integer(value)),
            (Form::Floating(value), Scalar::F32 | Scalar::F64) => {
                Form::Floating(to.round_float(value))
            }
            (Form::Floating(value), Scalar::Bool) => Form::Integer((value != 0.0).into()),
            (Form::Floating(value), _) => Form::Integer(to.saturate_float(value)),
            // From one pointer to another only the type changes.
            (Form::AddressOf(_) | Form::Arithmetic(..), _)
                if source.arithmetic().or(ty.arithmetic()).is_none() =>
            {
                form
            }
            _ => Form::Convert(expr),
        };
        self.tree.add(form, ty, span)
    }

    pub(super) fn check_cast(&mut self, operand: Expr, ty: Type, span: Span) -> Fallible<Expr> {
        let operand = self.read_value(operand)?;
        let source = self.tree[operand].ty;
        let allowed = match (self.types.get_shape(source), self.types.get_shape(ty)) {
            (_, Shape::Void) => true,
            (Shape::Pointer(_), Shape::Arithmetic(scalar))
            | (Shape::Arithmetic(scalar), Shape::Pointer(_)) => !scalar.is_float(),
            _ => self
                .types
                .get_scalar(source)
                .and(self.types.get_scalar(ty))
                .is_some(),
        };
        if !allowed {
            return fail_at(
                span,
                format!(
                    "cannot cast {} to {}",
                    self.format_type(source),
                    self.format_type(ty)
                ),
            );
        }
        Ok(self.convert_at(operand, ty, span))
    }

    /// Converts a value as assignment does. Any pointer converts to any other, as under gcc 12.
    pub(super) fn convert_for_assignment(&mut self, value: Expr, ty: Type) -> Fallible<Expr> {
        let Typed {
            ty: source, span, ..
        } = self.tree[value];
        let allowed = match (self.types.get_shape(source), self.types.get_shape(ty)) {
            (Shape::Arithmetic(_), Shape::Arithmetic(_))
            | (Shape::Pointer(_), Shape::Pointer(_) | Shape::Arithmetic(Scalar::Bool)) => true,
            (Shape::Arithmetic(_), Shape::Pointer(_)) => self.tree.get_integer(value) == Some(0),
            (Shape::Record(first), Shape::Record(second)) => first == second,
            _ => false,
        };
        if !allowed {
            return Err(self.describe_mismatch(&self.format_type(ty.unqualified()), source, span));
        }
        Ok(self.convert_expression(value, ty))
    }

    pub(super) fn describe_mismatch(
        &self,
        requested: &str,
        found: Type,
        span: Span,
    ) -> Box<Diagnostic> {
        Diagnostic::new(
            span,
            format!(
                "mismatched types: expected {requested}, found {}",
                self.format_type(found)
            ),
        )
    }

    pub(super) fn require_integer(&self, expr: Expr) -> Fallible<Scalar> {
        let Typed { ty, span, .. } = self.tree[expr];
        ty.integer()
            .ok_or_else(|| self.describe_mismatch("an integer", ty, span))
    }

    pub(super) fn require_number(&self, expr: Expr) -> Fallible<Scalar> {
        let Typed { ty, span, .. } = self.tree[expr];
        ty.arithmetic()
            .ok_or_else(|| self.describe_mismatch("a number", ty, span))
    }

    /// Checks that a value can be tested against zero.
    pub(super) fn check_condition(&mut self, expr: Expr) -> Fallible<Expr> {
        let Typed { ty, span, .. } = self.tree[expr];
        match self.types.get_scalar(ty) {
            Some(_) => Ok(expr),
            None => Err(self.describe_mismatch("a number or a pointer", ty, span)),
        }
    }

    /// Compares a value with zero.
    pub(super) fn against_zero(
        &mut self,
        relation: Relation,
        expr: Expr,
        span: Span,
    ) -> Fallible<Expr> {
        self.check_condition(expr)?;
        let zero = self.create_integer(0, Type::INT, span);
        self.check_comparison(relation, expr, zero, span)
    }
}
