//! Reads a file and those that it includes into one list of tokens, obeying the directives.

use std::path::Path;
use std::sync::Arc;

use logos::{Lexer, Logos};
use rustc_hash::FxHashSet;

use super::files::{File, Files, Position, Span};
use super::headers::{self, Header};
use super::macros::{Macro, Macros};
use super::token::{Kind, Name, Names, Token};
use crate::error::{Diagnostic, Fallible, fail_at, reject_construct};
use crate::{Target, limits};

pub struct Preprocessor<'a> {
    files: &'a mut Files,
    names: &'a mut Names,
    target: Target,
    extra_headers: &'a [Header],
    included: FxHashSet<Position>,
    macros: Macros,
    /// Tokens whose macros are not yet expanded.
    pending: Vec<Token>,
    output: Vec<Token>,
}

/// The tokens of one file, as written.
struct Reader<'a> {
    file: &'a File,
    lexer: Lexer<'a, Kind>,
}

impl Reader<'_> {
    fn next(&mut self, names: &mut Names) -> Fallible<Token> {
        let kind = loop {
            match self.lexer.next() {
                Some(Ok(Kind::Comment)) => {}
                other => break other.unwrap_or(Ok(Kind::End)),
            }
        };
        let range = self.lexer.span();
        let position = |offset: usize| self.file.start + offset as u32;
        let span = Span {
            start: position(range.start),
            end: position(range.end),
        };
        match kind {
            Ok(kind) if kind.has_name() => Ok(Token {
                kind,
                name: names.intern_name(self.lexer.slice()),
                span,
                is_place: false,
            }),
            Ok(kind) => Ok(Token {
                kind,
                name: Name::default(),
                span,
                is_place: false,
            }),
            Err(()) => match self.lexer.slice().chars().next().unwrap_or_default() {
                '/' => fail_at(span, "this comment is never closed"),
                '"' | '\'' => fail_at(span, "this literal is not closed on its line"),
                stray => fail_at(
                    span,
                    format!("unexpected character `{}`", stray.escape_debug()),
                ),
            },
        }
    }

    fn rest_of_line(&mut self, names: &mut Names) -> Fallible<Vec<Token>> {
        let mut line = Vec::new();
        loop {
            let token = self.next(names)?;
            if matches!(token.kind, Kind::Newline | Kind::End) {
                return Ok(line);
            }
            line.push(token);
        }
    }

    fn get_text(&self, start: Position, end: Position) -> &str {
        &self.file.text[(start - self.file.start) as usize..(end - self.file.start) as usize]
    }
}

impl<'a> Preprocessor<'a> {
    pub fn new(
        files: &'a mut Files,
        names: &'a mut Names,
        target: Target,
        extra_headers: &'a [Header],
    ) -> Self {
        let macros = Macros::new(names);
        let (included, pending, output) = Default::default();
        Self {
            files,
            names,
            target,
            extra_headers,
            included,
            macros,
            pending,
            output,
        }
    }

    /// The tokens, ending with [`Kind::End`].
    pub fn preprocess_file(mut self, file: &File) -> Fallible<Vec<Token>> {
        self.read_file(file, 0)?;
        let end = self
            .output
            .last()
            .map_or(file.start, |token| token.span.end);
        let span = Span { start: end, end };
        self.output.push(Token {
            kind: Kind::End,
            name: Name::default(),
            span,
            is_place: false,
        });
        Ok(self.output)
    }

    fn read_file(&mut self, file: &File, depth: u32) -> Fallible<()> {
        if !self.included.insert(file.start) {
            return Ok(());
        }
        file.require_utf8()?;
        let mut reader = Reader {
            file,
            lexer: Kind::lexer(&file.text),
        };
        let mut at_line_start = true;
        loop {
            let token = reader.next(self.names)?;
            match token.kind {
                Kind::End => return self.flush(),
                Kind::Newline => at_line_start = true,
                Kind::Hash if at_line_start => {
                    self.flush()?;
                    self.parse_directive(&mut reader, token.span, depth)?;
                }
                kind => {
                    at_line_start = false;
                    self.pending.push(token);
                    // No macro's arguments reach across a semicolon.
                    if kind == Kind::Semicolon {
                        self.flush()?;
                    }
                }
            }
        }
    }

    fn flush(&mut self) -> Fallible<()> {
        self.macros
            .expand_into(&mut self.output, &self.pending, self.files, self.names)?;
        self.pending.clear();
        Ok(())
    }

    fn parse_directive(&mut self, reader: &mut Reader, hash: Span, depth: u32) -> Fallible<()> {
        let word = reader.next(self.names)?;
        let span = hash.to(word.span);
        match (word.kind, &self.names[word.name]) {
            (Kind::Newline | Kind::End, _) => Ok(()),
            (_, "define") => {
                let line = reader.rest_of_line(self.names)?;
                self.parse_define(&line, span)
            }
            (_, "undef") => match reader.rest_of_line(self.names)?[..] {
                [name] if name.kind.is_word() => {
                    self.macros.undefine_macro(name.name);
                    Ok(())
                }
                _ => fail_at(span, "expected one name after `#undef`"),
            },
            (_, "include") if depth >= limits::INCLUDE_DEPTH => fail_at(
                span,
                format!("includes nest more than {} deep", limits::INCLUDE_DEPTH),
            ),
            (_, "include") => {
                let file = self.find_include(reader, span)?;
                limits::with_stack(|| self.read_file(&file, depth + 1))
            }
            (_, "pragma") => match reader.rest_of_line(self.names)?[..] {
                [only] if &self.names[only.name] == "once" => Ok(()),
                _ => reject_construct(span, "`#pragma`"),
            },
            (_, "ifndef") => Err(
                Diagnostic::outside_toy(span, "`#ifndef`, like every `#if`,")
                    .with_help("each file is included once, so a header needs no guard"),
            ),
            (_, other) => reject_construct(span, format!("`#{other}`")),
        }
    }

    fn parse_define(&mut self, line: &[Token], directive: Span) -> Fallible<()> {
        let Some((name, mut body)) = line.split_first().filter(|(name, _)| name.kind.is_word())
        else {
            return fail_at(directive, "expected a name after `#define`");
        };
        let mut parameters = None;
        if let [open, rest @ ..] = body
            && open.kind == Kind::OpenParen
            && open.span.start == name.span.end
        {
            // C specifies a few library names, such as `WEXITSTATUS`, as function-like macros.
            let close = rest.iter().position(|token| token.kind == Kind::CloseParen);
            let Some(close) = close.filter(|_| self.files.is_built_in(directive)) else {
                return Err(Diagnostic::outside_toy(
                    name.span.to(open.span),
                    "a function-like macro",
                )
                .with_help("write a `static inline` function"));
            };
            parameters = Some(
                rest[..close]
                    .iter()
                    .step_by(2)
                    .map(|token| token.name)
                    .collect(),
            );
            body = &rest[close + 1..];
        }
        self.macros.define_macro(
            name.name,
            Macro {
                parameters,
                body: body.to_vec(),
            },
        );
        Ok(())
    }

    fn find_include(&mut self, reader: &mut Reader, directive: Span) -> Fallible<Arc<File>> {
        let line = reader.rest_of_line(self.names)?;
        let (span, quoted) = match line[..] {
            [only] if only.kind == Kind::String => (only.span, true),
            [open, .., close] if (open.kind, close.kind) == (Kind::Less, Kind::Greater) => {
                (open.span.to(close.span), false)
            }
            _ => return fail_at(directive, "expected \"file\" or <header> after `#include`"),
        };
        let name = reader.get_text(span.start + 1, span.end - 1);
        let built_in = headers::find_header(name, self.target, self.extra_headers);
        if quoted {
            let path = reader
                .file
                .path
                .parent()
                .unwrap_or(Path::new(""))
                .join(name);
            match self.files.read_file(&path) {
                Ok(file) => return Ok(file),
                Err(_) if built_in.is_some() => {}
                Err(cause) => {
                    return fail_at(span, format!("cannot read {}: {cause}", path.display()));
                }
            }
        }
        match built_in {
            Some(text) => Ok(self.files.built_in(name, text)),
            None => Err(headers::describe_missing_header(
                name,
                span,
                self.extra_headers,
            )),
        }
    }
}
