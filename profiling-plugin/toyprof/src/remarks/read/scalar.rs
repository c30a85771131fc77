//! YAML's five styles of scalar: plain, single-quoted, double-quoted, literal and folded.
//!
//! A scalar borrows from the text unless it has escapes or spans lines.

use std::borrow::Cow;

use super::yaml::{Cursor, OUTSIDE, Parsed, Scope, fail_at};

const ENDS_BLOCK_PLAIN: [bool; 256] = byte_set(b"\n:#");
const ENDS_FLOW_PLAIN: [bool; 256] = byte_set(b"\n:#,[]{}");
const ENDS_SINGLE_QUOTED: [bool; 256] = byte_set(b"\n'");
const ENDS_DOUBLE_QUOTED: [bool; 256] = byte_set(b"\n\"\\");
const STARTS_NO_PLAIN: [bool; 256] = byte_set(b"'\"|>&*!%@`,[]{}");

const fn byte_set(members: &[u8]) -> [bool; 256] {
    let mut set = [false; 256];
    let mut index = 0;
    while index < members.len() {
        set[members[index] as usize] = true;
        index += 1;
    }
    set
}

impl<'a> Cursor<'a> {
    /// Consumes a key and its colon.
    #[inline(always)]
    pub fn parse_key(&mut self, scope: Scope) -> Parsed<Cow<'a, str>> {
        let key = if matches!(self.peek(), b'\'' | b'"') {
            let key = self.parse_quoted()?;
            self.skip_blanks();
            key
        } else if self.peek() == b'-' && self.is_blank_at(self.offset + 1) {
            return self.fail_with("a list item stands where a key should");
        } else {
            Cow::Borrowed(self.plain_line(scope))
        };
        if self.peek() != b':' {
            return self.fail_with("expected `key: value`");
        }
        self.offset += 1;
        Ok(key)
    }

    /// Consumes a value as text. A missing value is empty.
    #[inline(always)]
    pub fn parse_scalar(&mut self, scope: Scope) -> Parsed<Cow<'a, str>> {
        if !self.reach_value(scope) {
            return Ok(Cow::Borrowed(""));
        }
        match (self.peek(), scope) {
            (first, _) if !STARTS_NO_PLAIN[usize::from(first)] => self.parse_plain(scope),
            (b'\'' | b'"', _) => {
                let text = self.parse_quoted()?;
                self.end_value(scope)?;
                Ok(text)
            }
            (b'|' | b'>', Scope::Block(parent)) => self.block_scalar(parent).map(Cow::Owned),
            (b',' | b'}', Scope::Flow) => Ok(Cow::Borrowed("")),
            (b'&' | b'*', _) => self.fail_with("YAML anchors and aliases are not supported"),
            (first, _) => self.fail_with(format!("expected text, not `{}`", char::from(first))),
        }
    }

    #[inline(always)]
    fn parse_plain(&mut self, scope: Scope) -> Parsed<Cow<'a, str>> {
        let mut text = Cow::Borrowed(self.plain_line(scope));
        loop {
            let end = self.offset;
            self.end_value(scope)?;
            let continues = match scope {
                Scope::Block(parent) => self.indent > parent,
                Scope::Flow => !ENDS_FLOW_PLAIN[usize::from(self.peek())] && self.indent != OUTSIDE,
            };
            if !continues {
                return Ok(text);
            }
            self.continue_plain(text.to_mut(), end, scope);
        }
    }

    #[cold]
    fn continue_plain(&mut self, text: &mut String, previous_end: usize, scope: Scope) {
        fold_line_break(text, &self.text[previous_end..self.offset]);
        text.push_str(self.plain_line(scope));
    }

    /// The part of a plain scalar that is on this line.
    #[inline(always)]
    fn plain_line(&mut self, scope: Scope) -> &'a str {
        let start = self.offset;
        loop {
            self.skip_until(match scope {
                Scope::Block(_) => &ENDS_BLOCK_PLAIN,
                Scope::Flow => &ENDS_FLOW_PLAIN,
            });
            match self.peek() {
                b':' if !self.is_blank_at(self.offset + 1) => self.offset += 1,
                b'#' if !self.is_blank_at(self.offset.wrapping_sub(1)) => self.offset += 1,
                _ => return self.text[start..self.offset].trim_ascii_end(),
            }
        }
    }

    #[inline(always)]
    fn parse_quoted(&mut self) -> Parsed<Cow<'a, str>> {
        let opening = self.offset;
        if self.peek() == b'\'' {
            // LLVM's messages abound in `''' inlined into '''`. A doubled quote at either end needs
            // no copy: the slice takes in one half of it.
            let doubled_at =
                |offset| self.byte_at(offset) == b'\'' && self.byte_at(offset + 1) == b'\'';
            let leading = usize::from(doubled_at(opening + 1));
            let body = opening + 1 + 2 * leading;
            let stop = body + run_length(&self.text.as_bytes()[body..], &ENDS_SINGLE_QUOTED);
            let trailing = usize::from(doubled_at(stop));
            let closing = stop + 2 * trailing;
            if self.byte_at(closing) == b'\'' && !doubled_at(closing) {
                self.offset = closing + 1;
                return Ok(Cow::Borrowed(&self.text[body - leading..stop + trailing]));
            }
        }
        self.unquote_scalar().map(Cow::Owned)
    }

    fn unquote_scalar(&mut self) -> Parsed<String> {
        let opening = self.offset;
        let stops = match self.peek() {
            b'"' => &ENDS_DOUBLE_QUOTED,
            _ => &ENDS_SINGLE_QUOTED,
        };
        self.offset += 1;
        let mut text = String::new();
        loop {
            let start = self.offset;
            self.skip_until(stops);
            let run = &self.text[start..self.offset];
            if self.peek() == b'\n' {
                text.push_str(run.trim_ascii_end());
                fold_line_break(&mut text, self.quoted_gap(opening)?);
                continue;
            }
            text.push_str(run);
            let stop = self.peek();
            self.offset += 1;
            match (stop, self.peek()) {
                (b'\\', b'\n') => text.extend(self.quoted_gap(opening)?.matches('\n').skip(1)),
                (b'\\', _) => text.push(self.parse_escape()?),
                (b'\'', b'\'') => {
                    text.push('\'');
                    self.offset += 1;
                }
                _ => return Ok(text),
            }
        }
    }

    /// Consumes the white space between two lines of a quoted scalar.
    fn quoted_gap(&mut self, opening: usize) -> Parsed<&'a str> {
        let start = self.offset;
        while !self.at_end() && self.is_blank_at(self.offset) {
            self.offset += 1;
        }
        let gap = &self.text[start..self.offset];
        // PyYAML may put the closing quote at the margin. Anything else there is the next key or
        // record, which a lost quote must not swallow.
        if self.at_end() || (gap.ends_with('\n') && self.peek() != self.byte_at(opening)) {
            return fail_at(opening, "this quote is never closed");
        }
        Ok(gap)
    }

    /// Consumes what follows a backslash.
    fn parse_escape(&mut self) -> Parsed<char> {
        let letter = self.peek();
        let digits = match letter {
            b'x' => 2,
            b'u' => 4,
            b'U' => 8,
            _ => 0,
        };
        let escaped = match letter {
            b'x' | b'u' | b'U' => (self.text.get(self.offset + 1..self.offset + 1 + digits))
                .and_then(|hex| u32::from_str_radix(hex, 16).ok())
                .and_then(char::from_u32),
            b'0' => Some('\0'),
            b'a' => Some('\x07'),
            b'b' => Some('\x08'),
            b't' | b'\t' => Some('\t'),
            b'n' => Some('\n'),
            b'v' => Some('\x0b'),
            b'f' => Some('\x0c'),
            b'r' => Some('\r'),
            b'e' => Some('\x1b'),
            b'N' => Some('\u{85}'),
            b'_' => Some('\u{a0}'),
            b'L' => Some('\u{2028}'),
            b'P' => Some('\u{2029}'),
            b' ' | b'"' | b'/' | b'\\' => Some(char::from(letter)),
            _ => None,
        };
        let Some(escaped) = escaped else {
            return self.fail_with("bad escape after `\\`");
        };
        self.offset += 1 + digits;
        Ok(escaped)
    }

    /// Consumes a `|` or `>` scalar, from its header.
    fn block_scalar(&mut self, parent: isize) -> Parsed<String> {
        let folded = self.peek() == b'>';
        let least_indent = (parent + 1).cast_unsigned();
        let (mut chomping, mut indent) = (None, None);
        loop {
            self.offset += 1;
            match self.peek() {
                sign @ (b'+' | b'-') => chomping = Some(sign),
                digit @ b'1'..=b'9' => indent = Some(least_indent + usize::from(digit - b'1')),
                _ => break,
            }
        }
        self.skip_blanks();
        if !matches!(self.peek(), b'\n' | b'#') {
            return self.fail_with("unexpected text after `|` or `>`");
        }
        self.offset = self.line_end();

        let mut text = String::new();
        let (mut breaks, mut previous_folds) = (0, false);
        let body = self.text.get(self.offset + 1..).unwrap_or_default();
        for line in body.split_terminator('\n') {
            let spaces = line.len() - line.trim_start_matches(' ').len();
            if spaces < line.len() || indent.is_some_and(|indent| spaces > indent) {
                let indent = *indent.get_or_insert(spaces.max(least_indent));
                if spaces < indent {
                    break;
                }
                let folds = folded && !line[indent..].starts_with([' ', '\t']);
                let joined = folds && previous_folds;
                if joined && breaks == 1 {
                    text.push(' ');
                }
                text.extend(std::iter::repeat_n('\n', breaks - usize::from(joined)));
                text.push_str(&line[indent..]);
                (breaks, previous_folds) = (0, folds);
            }
            breaks += 1;
            self.offset += 1 + line.len();
        }
        let kept = match chomping {
            Some(b'+') => breaks,
            None if !text.is_empty() => 1,
            _ => 0,
        };
        text.extend(std::iter::repeat_n('\n', kept));
        self.next_line();
        Ok(text)
    }

    #[inline(always)]
    fn skip_until(&mut self, stops: &[bool; 256]) {
        self.offset += run_length(self.rest(), stops);
    }
}

#[inline(always)]
fn run_length(bytes: &[u8], stops: &[bool; 256]) -> usize {
    (bytes.iter().position(|&byte| stops[usize::from(byte)])).unwrap_or(bytes.len())
}

/// Appends what the `gap` between two lines stands for: a space, or a break for each empty line.
fn fold_line_break(text: &mut String, gap: &str) {
    let length = text.len();
    text.extend(gap.matches('\n').skip(1));
    if text.len() == length {
        text.push(' ');
    }
}
