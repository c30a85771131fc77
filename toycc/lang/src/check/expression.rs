//! The grammar of expressions. `operator` and `conversion` give them their types.

use super::Parser;
use super::operator::Binary;
use super::scope::{Binding, Meaning};
use super::tree::{Expr, Form, Yields};
use super::types::{Shape, Type};
use crate::error::{Fallible, fail_at, reject_construct};
use crate::scalar::{Arithmetic, Relation};
use crate::symbol::Data;
use crate::text::files::Span;
use crate::text::literal::{self, Number};
use crate::text::token::{Kind, Token};

/// A binary operator and how tightly it binds.
fn binary_operator(kind: Kind) -> Option<(Binary, u8)> {
    use {Arithmetic::*, Relation::*};
    Some(match kind {
        Kind::OrOr => (Binary::Or, 1),
        Kind::AndAnd => (Binary::And, 2),
        Kind::Bar => (Binary::Arithmetic(Or), 3),
        Kind::Caret => (Binary::Arithmetic(Xor), 4),
        Kind::Ampersand => (Binary::Arithmetic(And), 5),
        Kind::EqualEqual => (Binary::Compare(Equal), 6),
        Kind::BangEqual => (Binary::Compare(NotEqual), 6),
        Kind::Less => (Binary::Compare(Less), 7),
        Kind::LessEqual => (Binary::Compare(LessOrEqual), 7),
        Kind::Greater => (Binary::Compare(Greater), 7),
        Kind::GreaterEqual => (Binary::Compare(GreaterOrEqual), 7),
        Kind::ShiftLeft => (Binary::Arithmetic(ShiftLeft), 8),
        Kind::ShiftRight => (Binary::Arithmetic(ShiftRight), 8),
        Kind::Plus => (Binary::Arithmetic(Add), 9),
        Kind::Minus => (Binary::Arithmetic(Subtract), 9),
        Kind::Star => (Binary::Arithmetic(Multiply), 10),
        Kind::Slash => (Binary::Arithmetic(Divide), 10),
        Kind::Percent => (Binary::Arithmetic(Remainder), 10),
        _ => return None,
    })
}

fn compound_assignment(kind: Kind) -> Option<Arithmetic> {
    Some(match kind {
        Kind::PlusEqual => Arithmetic::Add,
        Kind::MinusEqual => Arithmetic::Subtract,
        Kind::StarEqual => Arithmetic::Multiply,
        Kind::SlashEqual => Arithmetic::Divide,
        Kind::PercentEqual => Arithmetic::Remainder,
        Kind::AmpersandEqual => Arithmetic::And,
        Kind::BarEqual => Arithmetic::Or,
        Kind::CaretEqual => Arithmetic::Xor,
        Kind::ShiftLeftEqual => Arithmetic::ShiftLeft,
        Kind::ShiftRightEqual => Arithmetic::ShiftRight,
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn expression_value(&mut self) -> Fallible<Expr> {
        let expr = self.parse_expression()?;
        self.read_value(expr)
    }

    pub(super) fn assignment_value(&mut self) -> Fallible<Expr> {
        let expr = self.parse_assignment()?;
        self.read_value(expr)
    }

    pub(super) fn integer_constant(&mut self) -> Fallible<i64> {
        let expr = self.parse_conditional()?;
        match self.tree.get_integer(expr) {
            Some(value) => Ok(value),
            None => fail_at(self.tree[expr].span, "expected an integer constant"),
        }
    }

    fn parse_expression(&mut self) -> Fallible<Expr> {
        let mut expr = self.parse_assignment()?;
        while self.eat_token(Kind::Comma) {
            let (first, second) = (self.read_value(expr)?, self.assignment_value()?);
            let span = self.join_spans(first, second);
            expr = self
                .tree
                .add(Form::Comma(first, second), self.tree[second].ty, span);
        }
        Ok(expr)
    }

    fn parse_assignment(&mut self) -> Fallible<Expr> {
        let target = self.parse_conditional()?;
        let operator = compound_assignment(self.peek().kind);
        if operator.is_none() && !self.is_at(Kind::Equal) {
            return Ok(target);
        }
        self.next_token();
        let value = self.parse_nested(Self::assignment_value)?;
        match operator {
            Some(operator) => self.check_update(target, operator, value, Yields::New),
            None => self.check_assign(target, value),
        }
    }

    fn parse_conditional(&mut self) -> Fallible<Expr> {
        let condition = self.parse_binary(1)?;
        if !self.eat_token(Kind::Question) {
            return Ok(condition);
        }
        if self.is_at(Kind::Colon) {
            return reject_construct(
                self.previous(),
                "`?:` with no middle operand, a GNU extension,",
            );
        }
        self.parse_nested(|parser| {
            let if_true = parser.expression_value()?;
            parser.expect_token(Kind::Colon)?;
            let if_false = parser.parse_conditional()?;
            let (condition, if_false) =
                (parser.read_value(condition)?, parser.read_value(if_false)?);
            parser.check_conditional(condition, if_true, if_false)
        })
    }

    fn parse_binary(&mut self, loosest: u8) -> Fallible<Expr> {
        let mut left = self.parse_unary()?;
        while let Some((operator, tightness)) = binary_operator(self.peek().kind)
            && tightness >= loosest
        {
            self.next_token();
            let right = self.parse_binary(tightness + 1)?;
            let operands = (self.read_value(left)?, self.read_value(right)?);
            left = self.apply_operator(operator, operands.0, operands.1)?;
        }
        Ok(left)
    }

    fn at_parenthesized_type(&self) -> bool {
        self.is_at(Kind::OpenParen) && self.starts_type(self.peek_second())
    }

    fn parenthesized_type(&mut self) -> Fallible<Type> {
        let open = self.expect_token(Kind::OpenParen)?;
        let ty = self.parse_nested(Self::type_name)?;
        let close = self.expect_token(Kind::CloseParen)?;
        if self.is_at(Kind::OpenBrace) {
            return reject_construct(open.span.to(close.span), "a compound literal");
        }
        Ok(ty)
    }

    fn parse_unary(&mut self) -> Fallible<Expr> {
        use Kind::*;
        let token = self.peek();
        match token.kind {
            OpenParen if self.at_parenthesized_type() => {
                let ty = self.parenthesized_type()?;
                let operand = self.parse_nested(Self::parse_unary)?;
                self.check_cast(operand, ty, token.span.to(self.previous()))
            }
            Sizeof | Alignof => {
                self.next_token();
                let ty = match self.at_parenthesized_type() {
                    true => self.parenthesized_type()?,
                    false => self
                        .parse_nested(Self::parse_unary)
                        .map(|operand| self.tree[operand].ty)?,
                };
                let span = token.span.to(self.previous());
                let layout = self.require_layout(ty, span)?;
                let bytes = if token.kind == Sizeof {
                    layout.size
                } else {
                    layout.alignment
                };
                Ok(self.create_integer(bytes as i64, Type::SIZE, span))
            }
            Plus | Minus | Tilde | Bang | Star | Ampersand | PlusPlus | MinusMinus => {
                self.next_token();
                let operand = self.parse_nested(Self::parse_unary)?;
                self.check_prefix(token, operand)
            }
            AndAnd => reject_construct(token.span, "the address of a label, a GNU extension,"),
            _ => self.parse_postfix(),
        }
    }

    fn parse_postfix(&mut self) -> Fallible<Expr> {
        let start = self.peek().span;
        let mut expr = self.parse_primary()?;
        loop {
            let token = self.peek();
            expr = match token.kind {
                Kind::OpenBracket => {
                    self.next_token();
                    let (base, index) = (
                        self.read_value(expr)?,
                        self.parse_nested(Self::expression_value)?,
                    );
                    let span = start.to(self.expect_token(Kind::CloseBracket)?.span);
                    self.check_subscript(base, index, span)?
                }
                Kind::OpenParen => {
                    self.next_token();
                    let arguments = self.parse_nested(Self::parse_arguments)?;
                    self.check_call(expr, arguments, start.to(self.previous()))?
                }
                Kind::Dot | Kind::Arrow => {
                    self.next_token();
                    let name = self.expect_token(Kind::Identifier)?;
                    if token.kind == Kind::Arrow {
                        let pointer = self.read_value(expr)?;
                        expr = self.check_dereference(pointer, start.to(token.span))?;
                    }
                    self.check_member(expr, name, start.to(name.span))?
                }
                Kind::PlusPlus | Kind::MinusMinus => {
                    self.next_token();
                    self.check_step(expr, token, Yields::Old)?
                }
                _ => return Ok(expr),
            };
        }
    }

    fn parse_arguments(&mut self) -> Fallible<Vec<Expr>> {
        let mut arguments = Vec::new();
        while !self.is_at(Kind::CloseParen) && (arguments.is_empty() || self.eat_token(Kind::Comma))
        {
            arguments.push(self.assignment_value()?);
        }
        self.expect_token(Kind::CloseParen)?;
        Ok(arguments)
    }

    fn parse_primary(&mut self) -> Fallible<Expr> {
        let token = self.peek();
        let span = token.span;
        let expr = match token.kind {
            Kind::Identifier => self.resolve_name(token)?,
            Kind::Number => match literal::parse_number(self.get_text(token.name), span)? {
                Number::Integer(value, scalar) => {
                    self.create_integer(value, Type::of(scalar), span)
                }
                Number::Floating(value, scalar) => {
                    self.tree.add(Form::Floating(value), Type::of(scalar), span)
                }
            },
            Kind::Character => {
                let value =
                    literal::parse_character(self.get_text(token.name), self.char_scalar(), span)?;
                self.create_integer(value, Type::INT, span)
            }
            Kind::String => {
                let bytes = self.string_bytes()?;
                return Ok(self.create_string(bytes, span.to(self.previous())));
            }
            Kind::OpenParen if self.peek_second().kind == Kind::OpenBrace => {
                return reject_construct(span, "a statement expression, a GNU extension,");
            }
            Kind::OpenParen => {
                self.next_token();
                let inner = self.parse_nested(Self::parse_expression)?;
                self.expect_token(Kind::CloseParen)?;
                return Ok(inner);
            }
            _ => return Err(self.describe_unexpected_token("an expression")),
        };
        self.next_token();
        Ok(expr)
    }

    fn resolve_name(&mut self, token: Token) -> Fallible<Expr> {
        let Some(Binding { meaning, ty, .. }) = self.scopes.get(token.name) else {
            return match self.function {
                Some((function, _)) if self.get_text(token.name) == "__func__" => {
                    Ok(self.create_string(self.get_text(function).into(), token.span))
                }
                _ if self.peek_second().kind == Kind::OpenParen => {
                    Err(self.describe_unknown_name(token, "function"))
                }
                _ => Err(self.describe_unknown_name(token, "name")),
            };
        };
        let form = match meaning {
            Meaning::Type => return Err(self.describe_unexpected_token("an expression")),
            Meaning::Enumerator(value) => Form::Integer(value),
            Meaning::Local(local) => Form::Local(local),
            Meaning::Symbol(symbol) => {
                let text = self.get_text(token.name).trim_start_matches('_');
                let returns_twice = matches!(text, "setjmp" | "sigsetjmp" | "getcontext" | "vfork");
                if returns_twice && !self.module.symbols[symbol].is_defined() {
                    return reject_construct(token.span, format!("`{text}`, which returns twice,"));
                }
                Form::Symbol(symbol)
            }
        };
        Ok(self.tree.add(form, ty, token.span))
    }

    /// Adjacent string literals, joined, without the final zero.
    pub(super) fn string_bytes(&mut self) -> Fallible<Vec<u8>> {
        let mut bytes = Vec::new();
        while self.is_at(Kind::String) {
            let token = self.next_token();
            literal::unquote_literal(self.get_text(token.name), token.span, &mut bytes)?;
        }
        Ok(bytes)
    }

    fn create_string(&mut self, bytes: Vec<u8>, span: Span) -> Expr {
        let size = bytes.len() as u64 + 1;
        let symbol = self.strings.get(&bytes).copied().unwrap_or_else(|| {
            let contents = bytes.clone();
            let data = Data {
                size,
                alignment: 1,
                read_only: true,
                bytes: contents,
                pointers: vec![],
            };
            let symbol = self.define_anonymous_object(data, span);
            self.strings.insert(bytes, symbol);
            symbol
        });
        let ty = self
            .types
            .derive_type(Shape::Array(Type::of(self.char_scalar()), Some(size)));
        self.tree.add(Form::Symbol(symbol), ty, span)
    }
}
