//! Declarators: the stars, brackets and parameter lists around a declared name.

use super::types::{Arity, Prototype, Shape, Type};
use super::{Parser, too_deep};
use crate::error::{Diagnostic, Fallible, fail_at, reject_construct};
use crate::limits;
use crate::text::files::Span;
use crate::text::token::{Kind, Token};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    Required,
    Optional,
    Forbidden,
}

pub struct Declared {
    pub name: Option<Token>,
    pub ty: Type,
    /// Those of the function declared, if it is one.
    pub parameters: Vec<Parameter>,
}

pub struct Parameter {
    pub name: Option<Token>,
    pub ty: Type,
}

/// One step from a type to a type derived from it.
enum Derivation {
    /// Holds the pointer's own qualifiers.
    Pointer(Type),
    Array(Option<u64>),
    Function(Vec<Parameter>, Arity),
}

impl Parser<'_> {
    pub(super) fn type_name(&mut self) -> Fallible<Type> {
        let base = self.type_specifiers()?;
        Ok(self.parse_declarator(base, Naming::Forbidden)?.ty)
    }

    pub(super) fn parse_declarator(&mut self, base: Type, naming: Naming) -> Fallible<Declared> {
        let start = self.peek().span;
        let mut steps = Vec::new();
        let name = self.parse_derivations(naming, &mut steps)?;
        let mut declared = Declared {
            name,
            ty: base,
            parameters: Vec::new(),
        };
        let span = name.map_or(start, |name| name.span);
        for step in steps.into_iter().rev() {
            let inner = declared.ty;
            declared.ty = match step {
                Derivation::Pointer(qualifiers) => {
                    self.types.pointer_to(inner).with_qualifiers_of(qualifiers)
                }
                Derivation::Array(length) => {
                    self.require_layout(inner, span)?;
                    self.types.derive_type(Shape::Array(inner, length))
                }
                Derivation::Function(parameters, arity) => {
                    let types = parameters.iter().map(|it| it.ty.unqualified()).collect();
                    declared.parameters = parameters;
                    self.function_type(inner, types, arity, span)?
                }
            };
            if self.types.get_depth(declared.ty) > limits::NESTING {
                return Err(too_deep(span));
            }
        }
        Ok(declared)
    }

    fn function_type(
        &mut self,
        result: Type,
        parameters: Vec<Type>,
        arity: Arity,
        span: Span,
    ) -> Fallible<Type> {
        match self.types.get_shape(result) {
            Shape::Record(_) => Err(by_value(span, "returning")),
            Shape::Array(..) | Shape::Function(_) => fail_at(
                span,
                format!("a function cannot return {}", self.format_type(result)),
            ),
            _ => Ok(self.types.intern_function(Prototype {
                result: result.unqualified(),
                parameters,
                arity,
            })),
        }
    }

    /// Lists the derivations from the name outwards.
    fn parse_derivations(
        &mut self,
        naming: Naming,
        steps: &mut Vec<Derivation>,
    ) -> Fallible<Option<Token>> {
        if self.eat_token(Kind::Star) {
            let mut qualifiers = Type::VOID;
            self.parse_qualifiers(&mut qualifiers);
            let name = self.parse_nested(|parser| parser.parse_derivations(naming, steps))?;
            steps.push(Derivation::Pointer(qualifiers));
            return Ok(name);
        }
        let second = self.peek_second();
        let opens_parameters = second.kind == Kind::CloseParen || self.starts_type(second);
        let name = match (self.peek().kind, naming) {
            (Kind::OpenParen, _) if naming == Naming::Required || !opens_parameters => {
                self.next_token();
                let name = self.parse_nested(|parser| parser.parse_derivations(naming, steps))?;
                self.expect_token(Kind::CloseParen)?;
                name
            }
            (_, Naming::Required) | (Kind::Identifier, Naming::Optional) => {
                Some(self.expect_token(Kind::Identifier)?)
            }
            _ => None,
        };
        loop {
            if self.eat_token(Kind::OpenBracket) {
                steps.push(Derivation::Array(self.parse_nested(Self::array_length)?));
            } else if self.eat_token(Kind::OpenParen) {
                steps
                    .push(self.parse_nested(|parser| parser.parse_scoped(Self::parse_parameters))?);
            } else {
                return Ok(name);
            }
        }
    }

    fn array_length(&mut self) -> Fallible<Option<u64>> {
        // In a parameter these qualify the pointer, or promise a length; neither changes the code.
        while matches!(
            self.peek().kind,
            Kind::Static | Kind::Const | Kind::Restrict
        ) {
            self.next_token();
        }
        if self.eat_token(Kind::CloseBracket) {
            return Ok(None);
        }
        let length = self.assignment_value()?;
        let span = self.tree[length].span;
        self.require_integer(length)?;
        self.expect_token(Kind::CloseBracket)?;
        match self.tree.get_integer(length) {
            None => Err(Diagnostic::outside_toy(span, "a variable-length array")
                .with_help("give it a length from `#define` or `enum`, or use `malloc`")),
            Some(0) => reject_construct(span, "an array of length zero, a GNU extension,"),
            Some(..0) => fail_at(span, "the length of an array must be positive"),
            Some(length) => Ok(Some(length as u64)),
        }
    }

    fn parse_parameters(&mut self) -> Fallible<Derivation> {
        let mut parameters = Vec::new();
        if self.eat_token(Kind::CloseParen) {
            return Ok(Derivation::Function(parameters, Arity::Unspecified));
        }
        let first = self.peek();
        if first.kind == Kind::Identifier
            && !self.starts_type(first)
            && matches!(self.peek_second().kind, Kind::Comma | Kind::CloseParen)
        {
            return reject_construct(
                first.span,
                "an old-style definition, with parameters that have no type,",
            );
        }
        let arity = loop {
            if !parameters.is_empty() && self.eat_token(Kind::Ellipsis) {
                break Arity::Variadic;
            }
            let start = self.peek().span;
            let base = self.parse_specifiers()?.ty;
            let Declared { name, ty, .. } = self.parse_declarator(base, Naming::Optional)?;
            let span = start.to(self.previous());
            let ty = match self.types.get_shape(ty) {
                Shape::Void if name.is_none() && parameters.is_empty() => break Arity::Fixed,
                Shape::Void => return fail_at(span, "a parameter cannot be `void`"),
                Shape::Record(_) => return Err(by_value(span, "passing")),
                Shape::Array(element, _) => self.types.pointer_to(element.with_qualifiers_of(ty)),
                Shape::Function(_) => self.types.pointer_to(ty),
                _ => ty,
            };
            // A later parameter's array length may name it, and is then rejected as variable.
            if let Some(name) = name {
                self.declare_local(name, ty)?;
            }
            parameters.push(Parameter { name, ty });
            if !self.eat_token(Kind::Comma) {
                break Arity::Fixed;
            }
        };
        self.expect_token(Kind::CloseParen)?;
        Ok(Derivation::Function(parameters, arity))
    }
}

pub fn by_value(span: Span, verb: &str) -> Box<Diagnostic> {
    Diagnostic::outside_toy(span, format!("{verb} a struct by value")).with_help("use a pointer")
}
