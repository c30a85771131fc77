//! Lowers calls, each of which ends a node.

use super::Lower;
use crate::check::tree::{Expr, Form, Typed};
use crate::check::types::Arity;
use crate::flow::body::{Action, Call, OpId, Target};

impl Lower<'_> {
    pub(super) fn prepare_call(&mut self, expr: Expr) -> Call {
        let Typed {
            form: Form::Call(callee, list),
            ty,
            ..
        } = self.tree[expr]
        else {
            unreachable!("the expression is a call")
        };
        let named = match self.tree[callee].form {
            Form::AddressOf(place) => self.tree[place].form,
            other => other,
        };
        let target = match named {
            Form::Symbol(symbol) if self.symbols[symbol].is_function => {
                self.symbols[symbol].used = true;
                Target::Direct(symbol)
            }
            _ => Target::Indirect(self.lower_value(callee)),
        };
        let list = list.as_slice(&self.tree.lists);
        let arguments = match self.target {
            crate::Target::Aarch64 => list
                .iter()
                .map(|&argument| self.lower_value(argument))
                .collect(),
            crate::Target::X86_64 => {
                let mut values: Vec<_> = list
                    .iter()
                    .rev()
                    .map(|&argument| self.lower_value(argument))
                    .collect();
                values.reverse();
                values
            }
        };
        let prototype = self
            .types
            .get_pointee(self.tree[callee].ty)
            .and_then(|it| self.types.get_prototype(it));
        let variadic_floats = prototype.is_some_and(|it| it.arity != Arity::Fixed)
            && list
                .iter()
                .any(|&argument| self.get_scalar(argument).is_float());
        Call {
            target,
            arguments,
            result: self.types.get_scalar(ty),
            variadic_floats,
        }
    }

    pub(super) fn make_call(&mut self, call: Call, expr: Expr) {
        let outer = std::mem::replace(&mut self.flow.position, self.tree[expr].span.start);
        self.flow.emit_call(call);
        self.flow.position = outer;
    }

    pub(super) fn call_for_value(&mut self, call: Call, expr: Expr) -> OpId {
        self.make_call(call, expr);
        self.flow.push(Action::Result, self.get_scalar(expr))
    }
}
