//! A cursor over the part of YAML that remark files use: mappings and sequences, in block or flow
//! style. It builds no tree; the caller knows what comes next and asks for it.
//!
//! Lines end in `\n`. After a value in block style, the cursor rests on the next line's first
//! character, with that line's indentation in `indent`.

use std::borrow::Cow;

/// Unknown keys may hold anything; skipping it recurses, so its depth is bounded.
const MAX_DEPTH: u32 = 32;

/// The indentation at the end of a document, and of whatever holds its top mapping.
pub(super) const OUTSIDE: isize = -1;

/// Why the text is not a remark, and at which byte.
pub(super) struct SyntaxError {
    pub offset: usize,
    pub cause: String,
}

pub(super) type Parsed<T> = Result<T, Box<SyntaxError>>;

/// What surrounds a value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    /// A key or a dash at this indentation.
    Block(isize),
    /// Braces or brackets.
    Flow,
}

pub(super) struct Cursor<'a> {
    pub text: &'a str,
    pub offset: usize,
    line_start: usize,
    pub indent: isize,
}

impl<'a> Cursor<'a> {
    /// A cursor that takes `offset` for the start of a line.
    pub fn new(text: &'a str, offset: usize) -> Self {
        let mut cursor = Self {
            text,
            offset,
            line_start: offset,
            indent: 0,
        };
        cursor.seek_content();
        cursor
    }

    /// Calls `entry` with each key of a mapping. It must consume the key's value.
    #[inline]
    pub fn parse_mapping(
        &mut self,
        scope: Scope,
        mut entry: impl FnMut(&mut Self, Cow<'a, str>, Scope) -> Parsed<()>,
    ) -> Parsed<()> {
        if !self.reach_value(scope) {
            return Ok(());
        }
        if self.peek() == b'{' {
            return self.flow_items(scope, b'}', |cursor| {
                let key = cursor.parse_key(Scope::Flow)?;
                entry(cursor, key, Scope::Flow)
            });
        }
        if scope == Scope::Flow {
            return self.fail_with("expected `{`");
        }
        let indent = self.column();
        loop {
            let key = self.parse_key(Scope::Block(indent))?;
            entry(self, key, Scope::Block(indent))?;
            if self.indent < indent {
                return Ok(());
            }
            if self.indent > indent {
                return self.fail_with("this line is indented too far");
            }
        }
    }

    /// Calls `item` at each item of a sequence. It must consume the item.
    #[inline]
    pub fn parse_sequence(
        &mut self,
        scope: Scope,
        mut item: impl FnMut(&mut Self, Scope) -> Parsed<()>,
    ) -> Parsed<()> {
        if !self.reach_value(scope) && !self.at_flush_sequence(scope) {
            return Ok(());
        }
        if self.peek() == b'[' {
            return self.flow_items(scope, b']', |cursor| item(cursor, Scope::Flow));
        }
        if scope == Scope::Flow || !self.at_dash() {
            return self.fail_with("expected a list");
        }
        let indent = self.column();
        loop {
            self.offset += 1;
            item(self, Scope::Block(indent))?;
            if self.indent != indent || !self.at_dash() {
                return Ok(());
            }
        }
    }

    /// Consumes a value of any shape.
    pub fn skip_value(&mut self, scope: Scope, depth: u32) -> Parsed<()> {
        if depth > MAX_DEPTH {
            return self.fail_with(format!("nested more than {MAX_DEPTH} deep"));
        }
        let Scope::Block(parent) = scope else {
            self.reach_value(scope);
            return match self.peek() {
                b'{' => self.parse_mapping(scope, |cursor, _, inner| {
                    cursor.skip_value(inner, depth + 1)
                }),
                b'[' => {
                    self.parse_sequence(scope, |cursor, inner| cursor.skip_value(inner, depth + 1))
                }
                _ => self.parse_scalar(scope).map(drop),
            };
        };
        loop {
            self.offset = self.line_end();
            self.next_line();
            if self.indent <= parent && !self.at_flush_sequence(scope) {
                return Ok(());
            }
        }
    }

    #[inline]
    fn flow_items(
        &mut self,
        scope: Scope,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Parsed<()>,
    ) -> Parsed<()> {
        self.offset += 1;
        self.reach_value(Scope::Flow);
        while self.peek() != close {
            if self.indent == OUTSIDE {
                return self.fail_with(format!("the closing `{}` is missing", char::from(close)));
            }
            item(self)?;
            if self.peek() == b',' {
                self.offset += 1;
                self.reach_value(Scope::Flow);
            } else if self.peek() != close {
                return self.fail_with(format!("expected `,` or `{}`", char::from(close)));
            }
        }
        self.offset += 1;
        self.end_value(scope)
    }

    /// Moves to the value after a key or a dash, on this line or a later one, if there is one.
    #[inline(always)]
    pub fn reach_value(&mut self, scope: Scope) -> bool {
        self.skip_spaces();
        if !matches!(self.peek(), b'\n' | b'#' | b'\t') {
            return true;
        }
        self.skip_blanks();
        if !matches!(self.peek(), b'\n' | b'#') {
            return true;
        }
        self.offset = self.line_end();
        self.next_line();
        match scope {
            Scope::Block(parent) => self.indent > parent,
            Scope::Flow => true,
        }
    }

    /// Moves from the end of a value to whatever follows it.
    #[inline(always)]
    pub fn end_value(&mut self, scope: Scope) -> Parsed<()> {
        if scope == Scope::Flow {
            self.reach_value(scope);
            return Ok(());
        }
        if self.peek() != b'\n' {
            self.skip_blanks();
            if !matches!(self.peek(), b'\n' | b'#') {
                return self.fail_with("unexpected text after a value");
            }
            self.offset = self.line_end();
        }
        self.next_line();
        Ok(())
    }

    /// Moves from a line's end to the next line that holds more than a comment.
    #[inline(always)]
    pub fn next_line(&mut self) {
        self.offset = (self.offset + 1).min(self.text.len());
        self.seek_content();
    }

    #[inline(always)]
    fn seek_content(&mut self) {
        loop {
            self.line_start = self.offset;
            self.skip_spaces();
            if self.peek() == b'\t' {
                self.skip_blanks();
            }
            if !matches!(self.peek(), b'\n' | b'#') {
                break;
            }
            self.offset = self.line_end();
            if self.at_end() {
                self.indent = OUTSIDE;
                return;
            }
            self.offset += 1;
        }
        self.indent = self.column();
        if self.indent == 0 && (self.at_marker(b"---") || self.at_marker(b"...")) {
            self.indent = OUTSIDE;
        }
    }

    /// YAML lets a list stand at the indentation of its key.
    fn at_flush_sequence(&self, scope: Scope) -> bool {
        scope == Scope::Block(self.indent) && self.at_dash()
    }

    #[inline]
    fn at_dash(&self) -> bool {
        self.peek() == b'-' && self.is_blank_at(self.offset + 1)
    }

    #[inline]
    pub fn at_marker(&self, marker: &[u8; 3]) -> bool {
        self.rest().starts_with(marker) && self.is_blank_at(self.offset + 3)
    }

    #[inline]
    pub fn at_end(&self) -> bool {
        self.offset >= self.text.len()
    }

    #[inline]
    pub fn is_blank_at(&self, offset: usize) -> bool {
        matches!(self.byte_at(offset), b' ' | b'\n' | b'\t')
    }

    #[inline]
    pub fn peek(&self) -> u8 {
        self.byte_at(self.offset)
    }

    /// The end of the text reads as the end of a line.
    #[inline]
    pub fn byte_at(&self, offset: usize) -> u8 {
        self.text.as_bytes().get(offset).copied().unwrap_or(b'\n')
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.offset..).unwrap_or_default()
    }

    #[inline]
    fn column(&self) -> isize {
        (self.offset - self.line_start).cast_signed()
    }

    #[inline]
    pub fn line_end(&self) -> usize {
        if self.peek() == b'\n' {
            return self.offset;
        }
        memchr::memchr(b'\n', self.rest()).map_or(self.text.len(), |length| self.offset + length)
    }

    /// A third of an LLVM file is padding, so this takes sixteen bytes at a time.
    #[inline(always)]
    fn skip_spaces(&mut self) {
        while let Some(word) = self.rest().first_chunk() {
            let others = u128::from_le_bytes(*word) ^ u128::from_le_bytes([b' '; 16]);
            self.offset += others.trailing_zeros() as usize / 8;
            if others != 0 {
                return;
            }
        }
        while self.peek() == b' ' {
            self.offset += 1;
        }
    }

    #[inline]
    pub fn skip_blanks(&mut self) {
        while matches!(self.peek(), b' ' | b'\t') {
            self.offset += 1;
        }
    }

    #[cold]
    pub fn fail_with<T>(&self, cause: impl Into<String>) -> Parsed<T> {
        fail_at(self.offset, cause)
    }
}

#[cold]
pub(super) fn fail_at<T>(offset: usize, cause: impl Into<String>) -> Parsed<T> {
    Err(Box::new(SyntaxError {
        offset,
        cause: cause.into(),
    }))
}
