//! Turns a typed expression into operations, and its `&&`, `||`, `?:` and calls into nodes.
//!
//! Where C leaves the order of evaluation open, this follows gcc's in the cases that programs
//! lean on by accident.

mod call;
mod place;

use cranelift_entity::PrimaryMap;
use toycc_hooks::source::NodeId;

use super::body::{Action, OpId, Test};
use super::builder::Builder;
use crate::check::tree::{Expr, Form, Tree, Typed, Yields};
use crate::check::types::Types;
use crate::limits::with_stack;
use crate::scalar::{Relation, Scalar};
use crate::symbol::{Symbol, SymbolId};
use crate::text::files::Position;

/// Lowers one full expression. Its temporaries are free again once this is dropped.
pub struct Lower<'a> {
    tree: &'a Tree,
    types: &'a Types,
    symbols: &'a mut PrimaryMap<SymbolId, Symbol>,
    target: crate::Target,
    flow: &'a mut Builder,
    /// The old value and the operand of the update in hand.
    update: Option<(OpId, OpId)>,
}

impl Drop for Lower<'_> {
    fn drop(&mut self) {
        self.flow.leave_scope();
    }
}

impl<'a> Lower<'a> {
    pub fn new(
        tree: &'a Tree,
        types: &'a Types,
        symbols: &'a mut PrimaryMap<SymbolId, Symbol>,
        target: crate::Target,
        flow: &'a mut Builder,
    ) -> Self {
        flow.enter_scope();
        Self {
            tree,
            types,
            symbols,
            target,
            flow,
            update: None,
        }
    }

    /// Evaluates an expression for its effects.
    pub fn lower_statement(&mut self, expr: Expr) {
        with_stack(|| match self.tree[expr].form {
            Form::Integer(_) | Form::Floating(_) => {}
            Form::Convert(inner) => self.lower_statement(inner),
            Form::Comma(first, second) => {
                self.lower_statement(first);
                self.lower_statement(second);
            }
            Form::Choose(condition, if_true, if_false) => {
                self.lower_diamond(condition, |this, truth| {
                    this.lower_statement(if truth { if_true } else { if_false })
                });
            }
            Form::Assign(target, value) if self.types.get_scalar(self.tree[expr].ty).is_none() => {
                self.copy_object(target, value);
            }
            Form::Call(..) => {
                let call = self.prepare_call(expr);
                self.make_call(call, expr);
            }
            _ => drop(self.lower_value(expr)),
        });
    }

    pub fn lower_return(&mut self, expr: Expr) {
        let value = self.lower_value(expr);
        self.flow.emit_return(Some(value));
    }

    pub fn lower_switch(&mut self, expr: Expr, position: Position) -> NodeId {
        let value = self.lower_value(expr);
        self.flow.position = position;
        self.flow.emit_switch(value, self.get_scalar(expr))
    }

    pub fn lower_condition(&mut self, expr: Expr, if_true: NodeId, if_false: NodeId) {
        let Typed { form, span, .. } = self.tree[expr];
        if let Some(truth) = self.tree.get_truth_value(expr) {
            return self.flow.emit_jump(if truth { if_true } else { if_false });
        }
        let is_logical = |expr| matches!(self.tree[expr].form, Form::And(..) | Form::Or(..));
        with_stack(|| match form {
            Form::And(first, second) | Form::Or(first, second) => {
                let undecided = self.flow.create_node();
                match form {
                    Form::And(..) => self.lower_condition(first, undecided, if_false),
                    _ => self.lower_condition(first, if_true, undecided),
                }
                self.flow.enter_node(undecided);
                self.lower_condition(second, if_true, if_false);
            }
            Form::Compare(Relation::Equal, inner, zero)
                if is_logical(inner) && self.tree.get_integer(zero) == Some(0) =>
            {
                self.lower_condition(inner, if_false, if_true);
            }
            _ => {
                self.flow.position = span.start;
                let test = match form {
                    Form::Compare(relation, left, right) => self.lower_test(relation, left, right),
                    _ => {
                        let (scalar, left) = (self.get_scalar(expr), self.lower_value(expr));
                        let zero = if scalar.is_float() {
                            Action::Floating(0.0)
                        } else {
                            Action::Integer(0)
                        };
                        Test {
                            relation: Relation::NotEqual,
                            scalar,
                            left,
                            right: self.flow.push(zero, scalar),
                        }
                    }
                };
                self.flow.position = span.start;
                self.flow.emit_branch(test, if_true, if_false);
            }
        });
    }

    fn lower_diamond(&mut self, condition: Expr, mut arm: impl FnMut(&mut Self, bool)) {
        let [if_true, if_false, join] = self.flow.create_nodes();
        self.lower_condition(condition, if_true, if_false);
        for (node, truth) in [(if_true, true), (if_false, false)] {
            self.flow.enter_node(node);
            arm(self, truth);
            self.flow.emit_jump(join);
        }
        self.flow.enter_node(join);
    }

    fn lower_conditional(
        &mut self,
        condition: Expr,
        scalar: Scalar,
        arm: impl Fn(&mut Self, bool) -> OpId,
    ) -> OpId {
        let result = self.flow.create_temporary(Some(scalar));
        self.lower_diamond(condition, |this, truth| {
            let value = arm(this, truth);
            this.flow.push(Action::Write(result, value), scalar);
        });
        self.flow.push(Action::Read(result), scalar)
    }

    /// A struct's value is its address.
    fn get_scalar(&self, expr: Expr) -> Scalar {
        self.tree[expr].ty.arithmetic().unwrap_or(Scalar::U64)
    }

    fn lower_test(&mut self, relation: Relation, left: Expr, right: Expr) -> Test {
        let scalar = self.get_scalar(left);
        let (left, right) = self.lower_commutative_operands(left, right);
        Test {
            relation,
            scalar,
            left,
            right,
        }
    }

    /// gcc reads a lone variable after the other operand, if the two could change places.
    fn lower_commutative_operands(&mut self, left: Expr, right: Expr) -> (OpId, OpId) {
        if let Form::Load(place) = self.tree[left].form
            && matches!(self.tree[place].form, Form::Local(_) | Form::Symbol(_))
            && !self.tree[place].ty.volatile
            && !matches!(self.tree[right].form, Form::Load(_))
        {
            let right = self.lower_value(right);
            return (self.lower_value(left), right);
        }
        (self.lower_value(left), self.lower_value(right))
    }

    fn lower_value(&mut self, expr: Expr) -> OpId {
        with_stack(|| self.value_here(expr))
    }

    fn value_here(&mut self, expr: Expr) -> OpId {
        let scalar = self.get_scalar(expr);
        let is_record = self.types.is_record(self.tree[expr].ty);
        let action = match self.tree[expr].form {
            Form::Integer(value) => Action::Integer(value),
            Form::Floating(value) => Action::Floating(value),
            Form::Local(_) | Form::Symbol(_) | Form::Deref(_) => unreachable!("places are loaded"),
            Form::AddressOf(place) => {
                let address = self.lower_address(place);
                return self.escape_address(address);
            }
            Form::Load(_) | Form::Assign(..) if is_record => {
                let address = self.lower_address(expr);
                return self.escape_address(address);
            }
            Form::Load(place) => {
                let place = self.lower_place(place);
                return self.read_place(place, scalar);
            }
            Form::Convert(inner) if self.get_scalar(inner) == scalar => {
                return self.lower_value(inner);
            }
            Form::Convert(inner) => {
                Action::Convert(self.get_scalar(inner), self.lower_value(inner))
            }
            Form::Unary(operator, operand) => Action::Unary(operator, self.lower_value(operand)),
            Form::Arithmetic(operator, left, right) => {
                let (left, right) = match operator.commutes() {
                    true => self.lower_commutative_operands(left, right),
                    false => (self.lower_value(left), self.lower_value(right)),
                };
                Action::Arithmetic(operator, left, right)
            }
            Form::Compare(relation, left, right) => {
                Action::Compare(self.lower_test(relation, left, right))
            }
            Form::And(..) | Form::Or(..) => {
                return self.lower_conditional(expr, scalar, |this, truth| {
                    this.flow.push(Action::Integer(truth.into()), scalar)
                });
            }
            Form::Choose(condition, if_true, if_false) => {
                return self.lower_conditional(condition, scalar, |this, truth| {
                    this.lower_value(if truth { if_true } else { if_false })
                });
            }
            Form::Comma(first, second) => {
                self.lower_statement(first);
                return self.lower_value(second);
            }
            Form::Assign(target, source) => {
                // gcc finds the target between a call's arguments and the call itself.
                let (value, place) = if let Form::Call(..) = self.tree[source].form {
                    let (call, place) = (self.prepare_call(source), self.lower_place(target));
                    (self.call_for_value(call, source), place)
                } else {
                    (self.lower_value(source), self.lower_place(target))
                };
                self.write_place(place, value, scalar);
                return value;
            }
            Form::Update {
                target,
                operand,
                value,
                yields,
            } => {
                let operand = self.lower_value(operand);
                let place = self.lower_place(target);
                let old = self.read_place(place, scalar);
                self.update = Some((old, operand));
                let new = self.lower_value(value);
                self.write_place(place, new, scalar);
                return if yields == Yields::Old { old } else { new };
            }
            Form::Old => return self.update.expect("an update is in hand").0,
            Form::Operand => return self.update.expect("an update is in hand").1,
            Form::Call(..) => {
                let call = self.prepare_call(expr);
                return self.call_for_value(call, expr);
            }
        };
        self.flow.push(action, scalar)
    }
}
