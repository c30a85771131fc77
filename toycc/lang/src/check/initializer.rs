//! Initialisers, flattened to a list of parts that become static data or stores.

use super::Parser;
use super::tree::{Expr, Form, Typed};
use super::types::{Member, Shape, Type};
use crate::error::{Diagnostic, Fallible, fail_at, reject_construct};
use crate::flow::body::LocalId;
use crate::scalar::Scalar;
use crate::symbol::{Data, Definition, Pointer, SymbolId};
use crate::text::files::Span;
use crate::text::token::Kind;

/// A scalar, or a struct to copy, and where in the object it goes.
pub struct Part {
    offset: u64,
    value: Expr,
}

/// A local with more constant parts than this is copied from a static image.
const MAX_STORES: usize = 16;

#[derive(Default)]
struct Parts {
    list: Vec<Part>,
    /// An expression parsed to see whether it is a struct, which then proved to be for a member.
    ahead: Option<Expr>,
}

impl Parser<'_> {
    /// Returns the type too, since the initialiser may give an array its length.
    pub(super) fn parse_initializer(&mut self, ty: Type) -> Fallible<(Type, Vec<Part>)> {
        let start = self.peek().span;
        let mut parts = Parts::default();
        let count = match self.types.get_shape(ty) {
            Shape::Array(..) if !self.is_at(Kind::OpenBrace) && !self.at_string_for(ty) => {
                return Err(self.describe_unexpected_token("`{` to initialise an array"));
            }
            Shape::Record(_) if !self.is_at(Kind::OpenBrace) => {
                let value = self.assignment_value()?;
                return Ok((
                    ty,
                    vec![Part {
                        offset: 0,
                        value: self.convert_for_assignment(value, ty)?,
                    }],
                ));
            }
            _ => self.parse_object(Member { ty, offset: 0 }, &mut parts)?,
        };
        match self.types.get_shape(ty) {
            Shape::Array(_, None) if count == 0 => fail_at(start, "this array has no elements"),
            Shape::Array(element, None) => Ok((
                self.types
                    .derive_type(Shape::Array(element, Some(count)))
                    .with_qualifiers_of(ty),
                parts.list,
            )),
            _ => Ok((ty, parts.list)),
        }
    }

    fn at_string_for(&self, ty: Type) -> bool {
        let of_bytes = matches!(self.types.get_shape(ty), Shape::Array(element, _)
            if matches!(element.integer(), Some(Scalar::I8 | Scalar::U8)));
        of_bytes && self.is_at(Kind::String)
    }

    /// Initialises one object, with or without braces. Returns how many elements it was given.
    fn parse_object(&mut self, object: Member, parts: &mut Parts) -> Fallible<u64> {
        if parts.ahead.is_none() && matches!(self.peek().kind, Kind::Dot | Kind::OpenBracket) {
            return reject_construct(
                self.peek().span.to(self.peek_second().span),
                "a designated initialiser",
            );
        }
        if parts.ahead.is_none() && self.eat_token(Kind::OpenBrace) {
            let count = match self.is_at(Kind::CloseBrace) {
                true => 0,
                false => self.parse_nested(|parser| parser.parse_contents(object, parts))?,
            };
            if self.eat_token(Kind::Comma)
                && !self.is_at(Kind::CloseBrace)
                && !self.is_at(Kind::End)
            {
                let message = format!("too many initialisers for {}", self.format_type(object.ty));
                return fail_at(self.peek().span, message);
            }
            self.expect_token(Kind::CloseBrace)?;
            return Ok(count);
        }
        if self.types.is_record(object.ty) && !self.is_at(Kind::String) {
            let value = parts
                .ahead
                .take()
                .map_or_else(|| self.assignment_value(), Ok)?;
            if self.tree[value].ty.id == object.ty.id {
                parts.list.push(Part {
                    offset: object.offset,
                    value,
                });
                return Ok(1);
            }
            parts.ahead = Some(value);
        }
        self.parse_nested(|parser| parser.parse_contents(object, parts))
    }

    /// Takes as many initialisers as the object has room for.
    fn parse_contents(&mut self, object: Member, parts: &mut Parts) -> Fallible<u64> {
        let Member { ty, offset } = object;
        let span = self.peek().span;
        let mut count = 0;
        match self.types.get_shape(ty) {
            Shape::Array(element, length) if parts.ahead.is_none() && self.at_string_for(ty) => {
                let bytes = self.string_bytes()?;
                if length.is_some_and(|length| bytes.len() as u64 > length) {
                    return fail_at(
                        span,
                        format!("this string is too long for {}", self.format_type(ty)),
                    );
                }
                for (offset, &byte) in (offset..).zip(&bytes) {
                    let value = self.create_integer(byte.into(), element, span);
                    parts.list.push(Part { offset, value });
                }
                count = bytes.len() as u64 + 1;
            }
            Shape::Array(element, length) => {
                let size = self.require_layout(element, span)?.size;
                while Some(count) != length && (count == 0 || self.eat_separator()) {
                    let offset = offset.saturating_add(count * size);
                    self.parse_object(
                        Member {
                            ty: element,
                            offset,
                        },
                        parts,
                    )?;
                    count += 1;
                }
            }
            Shape::Record(id) => {
                self.require_layout(ty, span)?;
                let record = &self.types.records[id];
                let members = if record.is_union {
                    1
                } else {
                    record.members.len()
                };
                for index in 0..members {
                    if index > 0 && !self.eat_separator() {
                        break;
                    }
                    let member = self.types.records[id].members[index];
                    self.parse_object(
                        Member {
                            offset: offset + member.offset,
                            ..member
                        },
                        parts,
                    )?;
                }
            }
            _ if parts.ahead.is_none() && self.is_at(Kind::OpenBrace) => {
                return self.parse_object(object, parts);
            }
            _ => {
                let value = parts
                    .ahead
                    .take()
                    .map_or_else(|| self.assignment_value(), Ok)?;
                parts.list.push(Part {
                    offset,
                    value: self.convert_for_assignment(value, ty)?,
                });
            }
        }
        Ok(count)
    }

    /// Takes a comma that another initialiser follows.
    fn eat_separator(&mut self) -> bool {
        self.peek_second().kind != Kind::CloseBrace && self.eat_token(Kind::Comma)
    }

    pub(super) fn static_data(&mut self, ty: Type, parts: &[Part], span: Span) -> Fallible<Data> {
        let layout = self.require_layout(ty, span)?;
        let element = self.types.get_innermost(ty);
        let mut data = Data {
            size: layout.size,
            // The x86-64 ABI lets C code count on this alignment for arrays.
            alignment: if layout.size >= 16 {
                16
            } else {
                layout.alignment
            },
            read_only: element.constant && !element.volatile,
            ..Data::default()
        };
        let is_zero = |part: &Part| {
            matches!(
                self.tree[part.value].form,
                Form::Integer(0) | Form::Floating(0.0)
            )
        };
        if data.read_only || !parts.iter().all(is_zero) {
            self.stored_bytes += data.size;
            if self.stored_bytes > crate::limits::STORED_BYTES {
                return fail_at(
                    span,
                    "this file's initialised objects pass the limit of 512 MiB; fill this one at run time",
                );
            }
        }
        for &Part { offset, value } in parts {
            let value = self.read_constant(value);
            let Typed { form, ty, span } = self.tree[value];
            let bits = match form {
                Form::Integer(value) => value as u64,
                Form::Floating(value) if ty.arithmetic() == Some(Scalar::F32) => {
                    (value as f32).to_bits().into()
                }
                Form::Floating(value) => value.to_bits(),
                _ => {
                    let (target, addend) = self.constant_address(value).ok_or_else(|| {
                        Diagnostic::new(
                            span,
                            "the initialiser of a static object must be a constant",
                        )
                    })?;
                    let symbol = &mut self.module.symbols[target];
                    (symbol.used, symbol.address_taken) = (true, true);
                    data.pointers.push(Pointer {
                        offset,
                        target,
                        addend,
                    });
                    continue;
                }
            };
            if bits != 0 {
                let size = self.require_layout(ty, span)?.size as usize;
                data.bytes.resize(offset as usize, 0);
                data.bytes.extend(&bits.to_le_bytes()[..size]);
            }
        }
        Ok(data)
    }

    /// Folds the use of a `const` number with static storage, as gcc does in an initialiser.
    fn read_constant(&mut self, expr: Expr) -> Expr {
        let Typed { form, ty, span } = self.tree[expr];
        let Some(scalar) = ty.arithmetic() else {
            return expr;
        };
        crate::limits::with_stack(|| match form {
            Form::Convert(inner) => {
                let inner = self.read_constant(inner);
                self.convert_expression(inner, ty)
            }
            Form::Unary(crate::scalar::Unary::Negate, inner) => {
                let inner = self.read_constant(inner);
                self.negate_operand(inner, span)
            }
            Form::Arithmetic(operator, left, right) => {
                let (left, right) = (self.read_constant(left), self.read_constant(right));
                self.fold_constants(operator, left, right, span)
            }
            Form::Load(place) => {
                let Form::Symbol(symbol) = self.tree[place].form else {
                    return expr;
                };
                match &self.module.symbols[symbol].definition {
                    Definition::Data(data) if data.read_only => {
                        let Some(bits) = data.number_at(0, scalar) else {
                            return expr;
                        };
                        match scalar.float_from_bits(bits) {
                            Some(value) => self.tree.add(Form::Floating(value), ty, span),
                            None => self.create_integer(bits as i64, ty, span),
                        }
                    }
                    _ => expr,
                }
            }
            _ => expr,
        })
    }

    fn constant_address(&self, mut expr: Expr) -> Option<(SymbolId, i64)> {
        let mut addend = 0i64;
        loop {
            self.types
                .get_scalar(self.tree[expr].ty)
                .filter(|it| it.bytes() == 8 && !it.is_float())?;
            let (base, constant) = self.tree.split_constant(expr);
            addend = addend.wrapping_add(constant);
            expr = match self.tree[expr].form {
                _ if base != expr => base,
                Form::Convert(inner) => inner,
                Form::AddressOf(place) => match self.tree[place].form {
                    Form::Symbol(symbol) => return Some((symbol, addend)),
                    _ => return None,
                },
                _ => return None,
            };
        }
    }

    pub(super) fn initialize_local(
        &mut self,
        local: LocalId,
        ty: Type,
        mut parts: Vec<Part>,
        span: Span,
    ) -> Fallible<()> {
        let place = self.tree.add(Form::Local(local), ty, span);
        if self.types.get_scalar(ty).is_some() {
            let value = parts.first().map(|part| part.value).unwrap_or_else(|| {
                let zero = self.create_integer(0, Type::INT, span);
                self.convert_expression(zero, ty.unqualified())
            });
            self.create_store(place, value);
            return Ok(());
        }
        let is_constant = |part: &Part| self.tree.get_truth_value(part.value).is_some();
        let size_of = |part: &Part| {
            self.types
                .get_layout(self.tree[part.value].ty)
                .map(|it| it.size)
        };
        let size = self.require_layout(ty, span)?.size;
        if parts.iter().filter(|part| is_constant(part)).count() > MAX_STORES {
            let constants: Vec<_> = parts.extract_if(.., |part| is_constant(part)).collect();
            let data = Data {
                read_only: true,
                ..self.static_data(ty, &constants, span)?
            };
            let image = Form::Symbol(self.define_anonymous_object(data, span));
            let image = self.tree.add(image, ty, span);
            let value = self.tree.add(Form::Load(image), ty, span);
            self.create_store(place, value);
        } else if parts.iter().filter_map(size_of).sum::<u64>() < size {
            self.flow.zero_local(local, size);
        }
        for Part { offset, value } in parts {
            let target = self.member_at(
                place,
                Member {
                    ty: self.tree[value].ty,
                    offset,
                },
                span,
            );
            self.create_store(target, value);
        }
        Ok(())
    }

    /// An assignment that `const` does not forbid.
    fn create_store(&mut self, target: Expr, value: Expr) {
        let Typed { ty, span, .. } = self.tree[target];
        let assignment = self.tree.add(Form::Assign(target, value), ty, span);
        self.create_lowerer().lower_statement(assignment);
    }
}
