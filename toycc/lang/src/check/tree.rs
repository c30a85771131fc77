//! Typed expressions, with every conversion written out and constants folded.
//!
//! Members and subscripts are pointer arithmetic under a [`Form::Deref`]. The value of a struct is
//! its address.

use cranelift_entity::{EntityList, ListPool, PrimaryMap, entity_impl};

use super::types::Type;
use crate::flow::body::LocalId;
use crate::scalar::{Arithmetic, Relation, Unary};
use crate::symbol::SymbolId;
use crate::text::files::Span;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Expr(u32);
entity_impl!(Expr, "expr");

#[derive(Clone, Copy)]
pub struct Typed {
    pub form: Form,
    pub ty: Type,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub enum Form {
    Integer(i64),
    Floating(f64),
    Local(LocalId),
    Symbol(SymbolId),
    Deref(Expr),
    /// The value in a `Local`, a `Symbol` or a `Deref`, which are only places.
    Load(Expr),
    AddressOf(Expr),
    Convert(Expr),
    Unary(Unary, Expr),
    /// In pointer arithmetic the pointer is on the left, and the right is in bytes.
    Arithmetic(Arithmetic, Expr, Expr),
    Compare(Relation, Expr, Expr),
    And(Expr, Expr),
    Or(Expr, Expr),
    Choose(Expr, Expr, Expr),
    Comma(Expr, Expr),
    Assign(Expr, Expr),
    /// Stores `value`, an expression of [`Form::Old`] and [`Form::Operand`], into `target`.
    Update {
        target: Expr,
        operand: Expr,
        value: Expr,
        yields: Yields,
    },
    Old,
    Operand,
    Call(Expr, EntityList<Expr>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Yields {
    Old,
    New,
}

/// The expressions of the statement or declaration in hand.
#[derive(Default)]
pub struct Tree {
    nodes: PrimaryMap<Expr, Typed>,
    pub lists: ListPool<Expr>,
}

impl Tree {
    pub fn add(&mut self, form: Form, ty: Type, span: Span) -> Expr {
        self.nodes.push(Typed { form, ty, span })
    }

    pub fn clear(&mut self) {
        self.nodes.clear();
        self.lists.clear();
    }

    pub fn get_integer(&self, expr: Expr) -> Option<i64> {
        match self[expr].form {
            Form::Integer(value) => Some(value),
            _ => None,
        }
    }

    /// Whether a constant is true.
    pub fn get_truth_value(&self, expr: Expr) -> Option<bool> {
        match self[expr].form {
            Form::Integer(value) => Some(value != 0),
            Form::Floating(value) => Some(value != 0.0),
            _ => None,
        }
    }

    pub fn is_place(&self, expr: Expr) -> bool {
        matches!(
            self[expr].form,
            Form::Local(_) | Form::Symbol(_) | Form::Deref(_)
        )
    }

    /// Splits a 64-bit sum into its variable part and its constant.
    pub fn split_constant(&self, expr: Expr) -> (Expr, i64) {
        if let Form::Arithmetic(operator, left, right) = self[expr].form
            && self[expr]
                .ty
                .arithmetic()
                .is_none_or(|scalar| scalar.bytes() == 8)
        {
            match (operator, self.get_integer(right)) {
                (Arithmetic::Add, Some(constant)) => return (left, constant),
                (Arithmetic::Subtract, Some(constant)) => return (left, constant.wrapping_neg()),
                _ => {}
            }
        }
        (expr, 0)
    }
}

impl std::ops::Index<Expr> for Tree {
    type Output = Typed;

    fn index(&self, expr: Expr) -> &Typed {
        &self.nodes[expr]
    }
}
