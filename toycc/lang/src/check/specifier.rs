//! The words that start a declaration, with the bodies of structs, unions and enums.

use super::Parser;
use super::declarator::Naming;
use super::scope::{Binding, Meaning};
use super::types::{Layout, Member, Record, RecordId, Shape, Type};
use crate::error::{Diagnostic, Fallible, fail_at, reject_construct};
use crate::scalar::Scalar;
use crate::text::files::Span;
use crate::text::token::{Kind, Token};

#[derive(Clone, Copy)]
pub struct Specifiers {
    pub ty: Type,
    /// `typedef`, `static`, `extern`, `register` or `auto`.
    pub storage: Option<Kind>,
    pub inline: bool,
    pub never_returns: bool,
}

impl Parser<'_> {
    pub(super) fn starts_type(&self, token: Token) -> bool {
        use Kind::*;
        match token.kind {
            Void | Bool | Char | Short | Int | Long | Signed | Unsigned | Float | Double
            | Struct | Union | Enum | Const | Volatile | Restrict | Typedef | Static | Extern
            | Register | Auto | Inline | Noreturn => true,
            Identifier => self.find_typedef(token).is_some(),
            _ => false,
        }
    }

    pub(super) fn parse_specifiers(&mut self) -> Fallible<Specifiers> {
        use Kind::*;
        let start = self.peek().span;
        let mut found = Specifiers {
            ty: Type::VOID,
            storage: None,
            inline: false,
            never_returns: false,
        };
        let mut words = smallvec::SmallVec::<[Kind; 4]>::new();
        let mut named = None;
        loop {
            self.parse_qualifiers(&mut found.ty);
            let token = self.peek();
            let has_type = named.is_some() || !words.is_empty();
            match token.kind {
                Typedef | Static | Extern | Register | Auto => {
                    if found.storage.replace(token.kind).is_some() {
                        return fail_at(token.span, "a declaration has one storage class at most");
                    }
                }
                Inline => found.inline = true,
                Noreturn => found.never_returns = true,
                Void | Bool | Char | Short | Int | Long | Signed | Unsigned | Float | Double
                    if named.is_none() =>
                {
                    words.push(token.kind);
                }
                Struct | Union | Enum if !has_type => {
                    named = Some(self.parse_nested(Self::tagged_type)?);
                    continue;
                }
                Identifier if !has_type => match self.find_typedef(token) {
                    Some(ty) => named = Some(ty),
                    None if self.peek_second().kind == OpenParen => {
                        return reject_construct(
                            token.span,
                            "an old-style function with no result type",
                        );
                    }
                    None => return Err(self.describe_unknown_name(token, "type")),
                },
                Excluded => return Err(self.describe_unexpected_token("a type")),
                _ if has_type => break,
                _ => return Err(self.describe_unexpected_token("a type")),
            }
            self.next_token();
        }
        let ty = match named {
            Some(ty) => ty,
            None => self.basic_type(&mut words, start.to(self.previous()))?,
        };
        Ok(Specifiers {
            ty: ty.with_qualifiers_of(found.ty),
            ..found
        })
    }

    pub(super) fn parse_qualifiers(&mut self, ty: &mut Type) {
        loop {
            match self.peek().kind {
                Kind::Const => ty.constant = true,
                Kind::Volatile => ty.volatile = true,
                Kind::Restrict => {}
                _ => return,
            }
            self.next_token();
        }
    }

    fn basic_type(&self, words: &mut [Kind], span: Span) -> Fallible<Type> {
        use Kind::*;
        words.sort_by_key(|word| (matches!(word, Signed | Unsigned), *word as u8));
        let (words, sign) = match &*words {
            [rest @ .., sign @ (Signed | Unsigned)] => (rest, Some(*sign)),
            all => (all, None),
        };
        let signed_or = |signed, unsigned| {
            if sign == Some(Unsigned) {
                unsigned
            } else {
                signed
            }
        };
        Ok(Type::of(match (words, sign) {
            ([Void], None) => return Ok(Type::VOID),
            ([Double, Long], None) => return reject_construct(span, "`long double`"),
            ([Bool], None) => Scalar::Bool,
            ([Float], None) => Scalar::F32,
            ([Double], None) => Scalar::F64,
            ([Char], None) => self.char_scalar(),
            ([Char], _) => signed_or(Scalar::I8, Scalar::U8),
            ([Short] | [Int, Short], _) => signed_or(Scalar::I16, Scalar::U16),
            ([] | [Int], _) => signed_or(Scalar::I32, Scalar::U32),
            ([Long] | [Long, Long] | [Int, Long] | [Int, Long, Long], _) => {
                signed_or(Scalar::I64, Scalar::U64)
            }
            _ => return fail_at(span, "these words do not make a type"),
        }))
    }

    fn tagged_type(&mut self) -> Fallible<Type> {
        let keyword = self.next_token();
        let tag = self.is_at(Kind::Identifier).then(|| self.next_token());
        let defining = self.is_at(Kind::OpenBrace);
        if tag.is_none() && !defining {
            return Err(self.describe_unexpected_token("a tag or `{`"));
        }
        let known = tag.and_then(|tag| match defining || self.is_at(Kind::Semicolon) {
            true => self.tags.get_here(tag.name),
            false => self.tags.get(tag.name),
        });
        let word = keyword.kind.spelling().unwrap_or_default();
        let title = format!(
            "{word} {}",
            tag.map_or("{...}", |tag| self.get_text(tag.name))
        );
        let span = keyword.span.to(self.previous());
        let is_union = keyword.kind == Kind::Union;

        let mut unfinished = None;
        if let Some(known) = known {
            let record = match self.types.get_shape(known.ty) {
                Shape::Record(id) => Some((id, &self.types.records[id])),
                _ => None,
            };
            let same_kind = record.map_or(keyword.kind == Kind::Enum, |(_, it)| it.title == title);
            unfinished = record
                .filter(|(_, it)| it.layout.is_none())
                .map(|(id, _)| id);
            if same_kind && !defining {
                return Ok(known.ty);
            }
            let completes = same_kind && unfinished.is_some();
            if !completes && !self.module.files.is_built_in(known.span) {
                let message = format!("the tag of `{title}` is already taken");
                return Err(Diagnostic::new(span, message).with_earlier_span(known.span));
            }
        }
        let mut body = None;
        let ty = match keyword.kind {
            Kind::Enum if defining => self.parse_enumerators()?,
            Kind::Enum => return fail_at(span, format!("`{title}` is not defined")),
            _ => {
                let fresh = Record {
                    title,
                    is_union,
                    ..Record::default()
                };
                let id = unfinished.unwrap_or_else(|| self.types.records.push(fresh));
                body = defining.then_some(id);
                self.types.derive_type(Shape::Record(id))
            }
        };
        if let Some(tag) = tag {
            self.tags.bind_name(
                tag.name,
                Binding {
                    meaning: Meaning::Type,
                    ty,
                    span,
                },
            );
        }
        if let Some(id) = body {
            self.parse_members(id, span)?;
            self.require_layout(ty, span)?;
        }
        Ok(ty)
    }

    fn parse_members(&mut self, id: RecordId, span: Span) -> Fallible<()> {
        self.expect_token(Kind::OpenBrace)?;
        let mut record = Record {
            is_union: self.types.records[id].is_union,
            ..Record::default()
        };
        let mut whole = Layout {
            size: 0,
            alignment: 1,
        };
        while !self.eat_token(Kind::CloseBrace) {
            let untagged = self.peek_second().kind == Kind::OpenBrace;
            let base = self.type_specifiers()?;
            if self.eat_token(Kind::Semicolon) {
                if let (true, Shape::Record(inner)) = (untagged, self.types.get_shape(base)) {
                    let start = self
                        .append_member(&mut record, &mut whole, base, span)?
                        .offset;
                    for (&name, &Member { ty, offset }) in &self.types.records[inner].by_name {
                        record.by_name.insert(
                            name,
                            Member {
                                ty,
                                offset: start + offset,
                            },
                        );
                    }
                }
                continue;
            }
            loop {
                let declared = self.parse_declarator(base, Naming::Optional)?;
                if self.is_at(Kind::Colon) {
                    return reject_construct(
                        self.peek().span.to(self.peek_second().span),
                        "a bit-field",
                    );
                }
                let name = declared
                    .name
                    .ok_or_else(|| self.describe_unexpected_token("a member's name"))?;
                let member = self.append_member(&mut record, &mut whole, declared.ty, name.span)?;
                if record.by_name.insert(name.name, member).is_some() {
                    return fail_at(
                        name.span,
                        format!("two members are named `{}`", self.get_text(name.name)),
                    );
                }
                if !self.eat_token(Kind::Comma) {
                    break;
                }
            }
            self.expect_token(Kind::Semicolon)?;
        }
        if whole.size == 0 {
            return reject_construct(span, "an empty struct, a GNU extension,");
        }
        let declared = &mut self.types.records[id];
        if declared.layout.is_some() {
            return fail_at(
                span,
                format!("`{}` is defined inside itself", declared.title),
            );
        }
        whole.size = whole.size.next_multiple_of(whole.alignment);
        *declared = Record {
            title: declared.title.clone(),
            layout: Some(whole),
            ..record
        };
        Ok(())
    }

    fn append_member(
        &self,
        record: &mut Record,
        whole: &mut Layout,
        ty: Type,
        span: Span,
    ) -> Fallible<Member> {
        let layout = match self.types.get_shape(ty) {
            // A flexible array member.
            Shape::Array(element, None) if self.peek_second().kind == Kind::CloseBrace => Layout {
                size: 0,
                ..self.require_layout(element, span)?
            },
            _ => self.require_layout(ty, span)?,
        };
        let offset = if record.is_union {
            0
        } else {
            whole.size.next_multiple_of(layout.alignment)
        };
        whole.size = whole.size.max(offset + layout.size);
        whole.alignment = whole.alignment.max(layout.alignment);
        if layout.size > 0 {
            record.members.push(Member { ty, offset });
        }
        Ok(Member { ty, offset })
    }

    /// Specifiers where no storage class may stand.
    pub(super) fn type_specifiers(&mut self) -> Fallible<Type> {
        let start = self.peek().span;
        match self.parse_specifiers()? {
            Specifiers {
                storage: None, ty, ..
            } => Ok(ty),
            _ => fail_at(
                start.to(self.previous()),
                "a storage class is not allowed here",
            ),
        }
    }

    /// Declares the constants, and returns the type that gcc gives the enum.
    fn parse_enumerators(&mut self) -> Fallible<Type> {
        self.expect_token(Kind::OpenBrace)?;
        let (mut next, mut least, mut most) = (0i64, 0, 0);
        let holding = |choices: &[Scalar], least: i64, most: i64| {
            let fits = |scalar: &&Scalar| {
                scalar.wrap_integer(least) == least && scalar.wrap_integer(most) == most
            };
            let widest = if least < 0 { Scalar::I64 } else { Scalar::U64 };
            Type::of(choices.iter().find(fits).copied().unwrap_or(widest))
        };
        loop {
            let name = self.expect_token(Kind::Identifier)?;
            if self.eat_token(Kind::Equal) {
                next = self.integer_constant()?;
            }
            let ty = holding(&[Scalar::I32, Scalar::U32], next, next);
            self.bind_name(name, Meaning::Enumerator(next), ty)?;
            (least, most, next) = (least.min(next), most.max(next), next.wrapping_add(1));
            if !self.eat_token(Kind::Comma) || self.is_at(Kind::CloseBrace) {
                self.expect_token(Kind::CloseBrace)?;
                return Ok(holding(&[Scalar::U32, Scalar::I32], least, most));
            }
        }
    }
}
