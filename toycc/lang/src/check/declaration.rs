//! Declarations at file and block scope: what they bind, and the storage that they reserve.

use super::Parser;
use super::declarator::{Declared, Naming};
use super::scope::{Binding, Meaning};
use super::specifier::Specifiers;
use super::types::{Arity, Shape, Type};
use crate::error::{Diagnostic, Fallible, fail_at, reject_construct};
use crate::flow::body::LocalId;
use crate::symbol::{Data, Definition, Linkage, Symbol, SymbolId};
use crate::text::files::Span;
use crate::text::headers;
use crate::text::token::{Kind, Token};

impl Parser<'_> {
    pub(super) fn parse_declaration(&mut self) -> Fallible<()> {
        if self.is_at(Kind::StaticAssert) {
            return self.static_assertion();
        }
        let first_token = self.cursor;
        let mut statement = Some(self.peek().span);
        let specifiers = self.parse_specifiers()?;
        if self.eat_token(Kind::Semicolon) {
            return Ok(());
        }
        loop {
            let declared = self.parse_declarator(specifiers.ty, Naming::Required)?;
            let Declared {
                name: Some(name),
                ty,
                ..
            } = declared
            else {
                unreachable!("the name is required")
            };
            let is_function = matches!(self.types.get_shape(ty), Shape::Function(_));
            let at_file_scope = self.scopes.at_file_scope();
            match specifiers.storage {
                Some(Kind::Typedef) => self.bind_name(name, Meaning::Type, ty)?,
                _ if is_function => {
                    let symbol = self.declare_linked(name, ty, specifiers)?;
                    if self.is_at(Kind::OpenBrace) && at_file_scope {
                        return self.function_definition(symbol, name, declared, first_token);
                    } else if self.is_at(Kind::OpenBrace) {
                        return reject_construct(name.span, "a nested function, a GNU extension,");
                    }
                }
                storage if at_file_scope || storage == Some(Kind::Extern) => {
                    let symbol = self.declare_linked(name, ty, specifiers)?;
                    if at_file_scope && self.is_at(Kind::Equal) {
                        self.require_undefined(symbol, name)?;
                        let ty = self.define_static(symbol, name, self.linked[&name.name].1)?;
                        self.linked.insert(name.name, (symbol, ty));
                    } else if storage != Some(Kind::Extern) {
                        self.tentative.push(name);
                    }
                }
                Some(Kind::Static) => {
                    let symbol = Symbol::new(name.name, name.span, Linkage::Internal);
                    let symbol = self.module.symbols.push(symbol);
                    self.bind_name(name, Meaning::Symbol(symbol), ty)?;
                    self.define_static(symbol, name, ty)?;
                }
                _ => {
                    if let Some(span) = statement.take_if(|_| self.is_at(Kind::Equal)) {
                        self.flow.begin_statement(span.start);
                    }
                    self.declare_automatic_local(name, ty)?;
                }
            }
            if !self.eat_token(Kind::Comma) {
                return self.expect_token(Kind::Semicolon).map(drop);
            }
        }
    }

    fn static_assertion(&mut self) -> Fallible<()> {
        let keyword = self.next_token();
        self.expect_token(Kind::OpenParen)?;
        let holds = self.integer_constant()? != 0;
        let message = if self.eat_token(Kind::Comma) {
            self.string_bytes()?
        } else {
            Vec::new()
        };
        self.expect_token(Kind::CloseParen)?;
        self.expect_token(Kind::Semicolon)?;
        let message = format!(
            "static assertion failed: {}",
            String::from_utf8_lossy(&message)
        );
        if holds {
            Ok(())
        } else {
            fail_at(keyword.span, message)
        }
    }

    /// Binds a name in the innermost scope. A program's own declaration replaces a built-in
    /// header's, since those headers may declare a name that glibc's would have left free.
    pub(super) fn bind_name(&mut self, name: Token, meaning: Meaning, ty: Type) -> Fallible<()> {
        if let Some(earlier) = self.scopes.get_here(name.name) {
            let repeats = match (earlier.meaning, meaning) {
                (Meaning::Type, Meaning::Type) => earlier.ty == ty,
                (Meaning::Symbol(first), Meaning::Symbol(second)) => first == second,
                _ => false,
            };
            if !repeats && self.module.files.is_built_in(name.span) {
                return Ok(());
            }
            if !repeats && !self.module.files.is_built_in(earlier.span) {
                return Err(self.describe_conflict(
                    name,
                    "is declared twice in this scope",
                    earlier.span,
                ));
            }
        }
        self.scopes.bind_name(
            name.name,
            Binding {
                meaning,
                ty,
                span: name.span,
            },
        );
        Ok(())
    }

    fn describe_conflict(&self, name: Token, problem: &str, earlier: Span) -> Box<Diagnostic> {
        Diagnostic::new(
            name.span,
            format!("`{}` {problem}", self.get_text(name.name)),
        )
        .with_earlier_span(earlier)
    }

    /// The error for a name that is not in scope.
    pub(super) fn describe_unknown_name(&self, name: Token, kind: &str) -> Box<Diagnostic> {
        let text = self.get_text(name.name);
        let construct = match text {
            "wchar_t" | "wint_t" | "char16_t" | "char32_t" => "a wide type",
            "va_list" => "for defining a variadic function",
            "jmp_buf" | "setjmp" => "for `setjmp`",
            "div" | "ldiv" | "div_t" | "ldiv_t" => "a struct returned by value",
            _ if text.starts_with("__") || text == "alloca" => "a GNU extension",
            _ => {
                let diagnostic =
                    Diagnostic::new(name.span, format!("cannot find the {kind} `{text}`"));
                return match headers::find_declaring_header(text) {
                    Some(header) => diagnostic.with_help(format!("add `#include <{header}>`")),
                    None => diagnostic,
                };
            }
        };
        Diagnostic::outside_toy(name.span, format!("`{text}`, {construct},"))
    }

    /// Declares a function or an object that other declarations in the file may also name.
    fn declare_linked(
        &mut self,
        name: Token,
        mut ty: Type,
        words: Specifiers,
    ) -> Fallible<SymbolId> {
        let is_function = matches!(self.types.get_shape(ty), Shape::Function(_));
        let linkage = match words.storage {
            Some(Kind::Static) => Linkage::Internal,
            None if words.inline && is_function => Linkage::InlineOnly,
            _ => Linkage::External,
        };
        let mut known = None;
        if let Some(&(id, earlier_ty)) = self.linked.get(&name.name) {
            let earlier = &self.module.symbols[id];
            let hides = linkage == Linkage::Internal && earlier.linkage != Linkage::Internal;
            if self.module.files.is_built_in(name.span) {
                return Ok(id);
            } else if self.module.files.is_built_in(earlier.span) {
                known = (!hides && earlier.is_function == is_function).then_some(id);
            } else if !self.types.are_compatible(earlier_ty, ty) {
                return Err(self.describe_conflict(
                    name,
                    "was declared with another type",
                    earlier.span,
                ));
            } else if hides {
                return Err(self.describe_conflict(
                    name,
                    "was declared without `static`",
                    earlier.span,
                ));
            } else {
                known = Some(id);
            }
            let says_less = match self.types.get_shape(ty) {
                Shape::Function(id) => self.types.prototypes[id].arity == Arity::Unspecified,
                shape => matches!(shape, Shape::Array(_, None)),
            };
            if says_less
                && self.types.are_compatible(earlier_ty, ty)
                && !self.is_at(Kind::OpenBrace)
            {
                ty = earlier_ty;
            }
        }
        let fresh = Symbol {
            is_function,
            ..Symbol::new(name.name, name.span, linkage)
        };
        let id = known.unwrap_or_else(|| self.module.symbols.push(fresh));
        let symbol = &mut self.module.symbols[id];
        if (symbol.linkage, linkage) == (Linkage::InlineOnly, Linkage::External) {
            symbol.linkage = linkage;
        }
        symbol.inline |= words.inline;
        symbol.never_returns |= words.never_returns;
        self.linked.insert(name.name, (id, ty));
        self.bind_name(name, Meaning::Symbol(id), ty)?;
        Ok(id)
    }

    pub(super) fn require_undefined(&mut self, id: SymbolId, name: Token) -> Fallible<()> {
        let symbol = &mut self.module.symbols[id];
        let earlier = std::mem::replace(&mut symbol.span, name.span);
        if symbol.is_defined() {
            Err(self.describe_conflict(name, "is defined twice", earlier))
        } else {
            Ok(())
        }
    }

    /// Gives a static object its contents. Returns its type, which an initialiser may complete.
    fn define_static(&mut self, symbol: SymbolId, name: Token, mut ty: Type) -> Fallible<Type> {
        let mut parts = Vec::new();
        if self.eat_token(Kind::Equal) {
            (ty, parts) = self.parse_initializer(ty)?;
            self.bind_name(name, Meaning::Symbol(symbol), ty)?;
        }
        let data = self.static_data(ty, &parts, name.span)?;
        self.module.symbols[symbol].definition = Definition::Data(Box::new(data));
        Ok(ty)
    }

    pub(super) fn define_tentative(&mut self) -> Fallible<()> {
        for name in std::mem::take(&mut self.tentative) {
            let (symbol, ty) = self.linked[&name.name];
            if !self.module.symbols[symbol].is_defined() {
                self.require_undefined(symbol, name)?;
                self.define_static(symbol, name, ty)?;
            }
        }
        Ok(())
    }

    /// An object that only this file's code can name.
    pub(super) fn define_anonymous_object(&mut self, data: Data, span: Span) -> SymbolId {
        let symbol = Symbol::new(Default::default(), span, Linkage::Internal);
        self.module.symbols.push(Symbol {
            definition: Definition::Data(Box::new(data)),
            ..symbol
        })
    }

    pub(super) fn declare_local(&mut self, name: Token, ty: Type) -> Fallible<LocalId> {
        let local = self
            .flow
            .declare_local(name.name, self.types.get_scalar(ty));
        if let Some(layout) = self.types.get_layout(ty).filter(|_| ty.volatile) {
            self.flow.keep_in_memory(local, layout.size);
        }
        self.bind_name(name, Meaning::Local(local), ty)?;
        Ok(local)
    }

    fn declare_automatic_local(&mut self, name: Token, mut ty: Type) -> Fallible<()> {
        let local = self.declare_local(name, ty)?;
        let mut parts = None;
        if self.eat_token(Kind::Equal) {
            let (complete, found) = self.parse_initializer(ty)?;
            (ty, parts) = (complete, Some(found));
            self.scopes.bind_name(
                name.name,
                Binding {
                    meaning: Meaning::Local(local),
                    ty,
                    span: name.span,
                },
            );
        }
        let size = self.require_layout(ty, name.span)?.size;
        if self.types.get_scalar(ty).is_none() {
            self.flow.keep_in_memory(local, size);
        }
        match parts {
            Some(parts) => self.initialize_local(local, ty, parts, name.span),
            None => {
                self.flow.forget_local(local);
                Ok(())
            }
        }
    }
}
