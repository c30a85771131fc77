//! Checks calls, and turns a few library functions into instructions.

use cranelift_entity::EntityList;

use super::Parser;
use super::declarator::by_value;
use super::tree::{Expr, Form, Typed};
use super::types::{Arity, Type};
use crate::error::{Fallible, fail_at};
use crate::scalar::{Scalar, Unary};
use crate::text::files::Span;

impl Parser<'_> {
    pub(super) fn check_call(
        &mut self,
        callee: Expr,
        mut arguments: Vec<Expr>,
        span: Span,
    ) -> Fallible<Expr> {
        let pointer = self.read_value(callee)?;
        let ty = self.tree[pointer].ty;
        let Some(prototype) = self
            .types
            .get_pointee(ty)
            .and_then(|it| self.types.get_prototype(it))
        else {
            return Err(self.describe_mismatch("a function", ty, self.tree[callee].span));
        };
        let (requested, given) = (prototype.parameters.len(), arguments.len());
        if given < requested || (given > requested && prototype.arity == Arity::Fixed) {
            let bound = if prototype.arity == Arity::Fixed {
                ""
            } else {
                "at least "
            };
            let plural = if requested == 1 { "" } else { "s" };
            return fail_at(
                span,
                format!("this function takes {bound}{requested} argument{plural}, not {given}"),
            );
        }
        for (index, argument) in arguments.iter_mut().enumerate() {
            let Typed { ty, span, .. } = self.tree[*argument];
            *argument = match (prototype.parameters.get(index), ty.arithmetic()) {
                (Some(&parameter), _) => self.convert_for_assignment(*argument, parameter)?,
                (None, Some(Scalar::F32)) => {
                    self.convert_expression(*argument, Type::of(Scalar::F64))
                }
                (None, Some(scalar)) => {
                    self.convert_expression(*argument, Type::of(scalar.promoted()))
                }
                (None, None) if self.types.is_record(ty) => return Err(by_value(span, "passing")),
                (None, None) => self.check_condition(*argument)?,
            };
        }
        let form = match (self.instruction_for(callee), &arguments[..]) {
            (Some((operator, scalar)), &[only])
                if [self.tree[only].ty, prototype.result] == [Type::of(scalar); 2] =>
            {
                Form::Unary(operator, only)
            }
            _ => Form::Call(
                pointer,
                EntityList::from_slice(&arguments, &mut self.tree.lists),
            ),
        };
        Ok(self.tree.add(form, prototype.result, span))
    }

    /// The instruction that does a library function's work.
    fn instruction_for(&self, callee: Expr) -> Option<(Unary, Scalar)> {
        let Form::Symbol(id) = self.tree[callee].form else {
            return None;
        };
        let symbol = &self.module.symbols[id];
        let instruction = match self.get_text(symbol.name) {
            "abs" => (Unary::Absolute, Scalar::I32),
            "labs" | "llabs" => (Unary::Absolute, Scalar::I64),
            "fabsf" => (Unary::Absolute, Scalar::F32),
            "fabs" => (Unary::Absolute, Scalar::F64),
            "sqrtf" => (Unary::SquareRoot, Scalar::F32),
            "sqrt" => (Unary::SquareRoot, Scalar::F64),
            _ => return None,
        };
        // The instruction does not set `errno`, which a file that has declared it might read.
        let errno = self.module.names.find_name("__errno_location");
        let sees_errno = errno.is_some_and(|name| self.linked.contains_key(&name));
        let from_header = self
            .module
            .files
            .is_built_in(self.scopes.get(symbol.name)?.span);
        (from_header && !(instruction.0 == Unary::SquareRoot && sees_errno)).then_some(instruction)
    }
}
