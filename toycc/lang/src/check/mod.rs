//! Parses and type-checks a file in one pass, by recursive descent.
//!
//! Declarations become symbols. Each statement's expressions become a typed [`tree`], which goes
//! into the function's flow graph at once, so no syntax tree of the file is ever held.

mod call;
mod conversion;
mod declaration;
mod declarator;
mod expression;
mod function;
mod initializer;
mod operator;
mod place;
mod scope;
mod specifier;
mod statement;
pub mod tree;
pub mod types;

use rustc_hash::FxHashMap;

use self::scope::{Meaning, Scopes};
use self::statement::Jumps;
use self::tree::Tree;
use self::types::{Layout, Type, Types};
use crate::error::{Diagnostic, Fallible, fail_at};
use crate::flow::builder::Builder;
use crate::flow::lower::Lower;
use crate::scalar::Scalar;
use crate::symbol::SymbolId;
use crate::text::files::Span;
use crate::text::token::{Kind, Name, Token};
use crate::{Checked, Target, limits};

/// Adds one file's symbols and functions to the module.
pub fn check_file(module: &mut Checked, tokens: &[Token]) -> Fallible<()> {
    let mut parser = Parser {
        module,
        tokens,
        cursor: 0,
        depth: 0,
        types: Types::new(),
        scopes: Scopes::default(),
        tags: Scopes::default(),
        linked: FxHashMap::default(),
        tentative: Vec::new(),
        strings: FxHashMap::default(),
        stored_bytes: 0,
        tree: Tree::default(),
        flow: Builder::default(),
        jumps: Jumps::default(),
        function: None,
    };
    while !parser.is_at(Kind::End) {
        parser.tree.clear();
        if !parser.eat_token(Kind::Semicolon) {
            parser.parse_declaration()?;
        }
    }
    parser.define_tentative()
}

struct Parser<'a> {
    module: &'a mut Checked,
    tokens: &'a [Token],
    cursor: usize,
    depth: u32,
    types: Types,
    scopes: Scopes,
    tags: Scopes,
    /// The file's functions and objects with linkage, whatever scope declared them.
    linked: FxHashMap<Name, (SymbolId, Type)>,
    /// Objects declared at file scope with no initialiser, which are zero unless one follows.
    tentative: Vec<Token>,
    strings: FxHashMap<Vec<u8>, SymbolId>,
    /// What counts towards [`limits::STORED_BYTES`] so far.
    stored_bytes: u64,
    tree: Tree,
    flow: Builder,
    jumps: Jumps,
    /// The name and result type of the function in hand.
    function: Option<(Name, Type)>,
}

impl Parser<'_> {
    fn peek(&self) -> Token {
        self.tokens[self.cursor]
    }

    fn peek_second(&self) -> Token {
        *self.tokens.get(self.cursor + 1).unwrap_or(&self.peek())
    }

    fn is_at(&self, kind: Kind) -> bool {
        self.peek().kind == kind
    }

    fn next_token(&mut self) -> Token {
        let token = self.peek();
        self.cursor += usize::from(token.kind != Kind::End);
        token
    }

    fn eat_token(&mut self, kind: Kind) -> bool {
        let found = self.is_at(kind);
        self.cursor += usize::from(found);
        found
    }

    fn expect_token(&mut self, kind: Kind) -> Fallible<Token> {
        if self.is_at(kind) {
            return Ok(self.next_token());
        }
        let requested = kind
            .spelling()
            .map_or("a name".to_owned(), |text| format!("`{text}`"));
        let mut span = self.peek().span;
        // What a semicolon should have ended is often on the line before the next token.
        if kind == Kind::Semicolon && !self.is_at(Kind::Excluded) {
            span = Span {
                start: self.previous().end,
                ..self.previous()
            };
        }
        Err(self.unexpected_at(span, &requested))
    }

    fn describe_unexpected_token(&self, requested: &str) -> Box<Diagnostic> {
        self.unexpected_at(self.peek().span, requested)
    }

    fn unexpected_at(&self, span: Span, requested: &str) -> Box<Diagnostic> {
        let token = self.peek();
        let text = token.kind.spelling().unwrap_or(self.get_text(token.name));
        let found = match token.kind {
            Kind::Excluded if text.starts_with('_') && !text.starts_with("__") => {
                return Diagnostic::outside_toy(span, format!("`{text}`"));
            }
            Kind::Excluded => {
                return Diagnostic::outside_toy(span, format!("`{text}`, a GNU extension,"));
            }
            Kind::End => "the end of the file".to_owned(),
            Kind::String => "a string".to_owned(),
            _ => format!("`{text}`"),
        };
        Diagnostic::new(span, format!("expected {requested}, found {found}"))
    }

    /// The span of the last token taken.
    fn previous(&self) -> Span {
        self.tokens[self.cursor.saturating_sub(1)].span
    }

    /// Parses something that can hold its own kind.
    fn parse_nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Fallible<T>) -> Fallible<T> {
        if self.depth >= limits::NESTING {
            return Err(too_deep(self.peek().span));
        }
        self.depth += 1;
        let result = limits::with_stack(|| parse(self));
        self.depth -= 1;
        result
    }

    fn parse_scoped<T>(&mut self, parse: impl FnOnce(&mut Self) -> Fallible<T>) -> Fallible<T> {
        self.scopes.enter_scope();
        self.tags.enter_scope();
        self.flow.enter_scope();
        let result = parse(self)?;
        self.flow.leave_scope();
        self.tags.leave_scope();
        self.scopes.leave_scope();
        Ok(result)
    }

    fn create_lowerer(&mut self) -> Lower<'_> {
        let Checked {
            symbols, target, ..
        } = self.module;
        Lower::new(&self.tree, &self.types, symbols, *target, &mut self.flow)
    }

    fn get_text(&self, name: Name) -> &str {
        &self.module.names[name]
    }

    fn char_scalar(&self) -> Scalar {
        match self.module.target {
            Target::X86_64 => Scalar::I8,
            Target::Aarch64 => Scalar::U8,
        }
    }

    fn format_type(&self, ty: Type) -> String {
        format!("`{}`", self.types.format_type(ty, self.char_scalar()))
    }

    fn find_typedef(&self, token: Token) -> Option<Type> {
        let binding = self.scopes.get(token.name)?;
        matches!(binding.meaning, Meaning::Type).then_some(binding.ty)
    }

    /// The layout of a type that must have one.
    fn require_layout(&self, ty: Type, span: Span) -> Fallible<Layout> {
        match self.types.get_layout(ty) {
            Some(layout) if layout.size <= limits::OBJECT_BYTES => Ok(layout),
            Some(_) => fail_at(
                span,
                format!("{} is larger than the limit of 2 GiB", self.format_type(ty)),
            ),
            None => fail_at(
                span,
                format!("the size of {} is not known here", self.format_type(ty)),
            ),
        }
    }
}

fn too_deep(span: Span) -> Box<Diagnostic> {
    Diagnostic::new(
        span,
        format!("this nests more than {} levels deep", limits::NESTING),
    )
}
