//! Writes a remark as a YAML document in LLVM's byte layout.
//!
//! It departs from LLVM only where LLVM's own readers would go wrong: words that YAML 1.1 takes for
//! a boolean, number or date are quoted, and a hotness is kept within 32 bits.

use std::fmt::Write;

use super::{Change, Location, Remark};

/// Follows a saturated `Hotness`, and precedes the true count. Other readers see a comment.
pub const EXACT_HOTNESS_COMMENT: &str = " # saturated from ";

/// Values start this many columns after their key does.
const VALUE_COLUMN: usize = 17;

/// A `DebugLoc` is broken after a comma once its line is longer than this many bytes.
const WRAP_COLUMN: usize = 70;

impl Remark<'_> {
    /// Appends the remark to `out` as one YAML document.
    ///
    /// `llvm-remarkutil` rejects a whole file over one hotness above 2^32 - 1. Such a count is
    /// written as that maximum, with the true one in a comment that `toyprof` reads back.
    pub fn write_yaml(&self, out: &mut String) {
        out.push_str("--- !");
        out.push_str(self.kind.tag());
        out.push('\n');
        write_entry(out, "Pass", &self.pass);
        write_entry(out, "Name", &self.name);
        if let Some(location) = &self.location {
            debug_loc(out, "", location);
        }
        write_entry(out, "Function", &self.function);
        if let Some(hotness) = self.hotness {
            write_key(out, "Hotness");
            // `llvm-remarkutil` reads no diff at all, so nothing is gained by saturating one.
            if u32::try_from(hotness).is_err() && self.change.is_none() {
                write_number(out, u32::MAX.into());
                out.push_str(EXACT_HOTNESS_COMMENT);
            }
            write_number(out, hotness);
            out.push('\n');
        }
        if let Some(change) = self.change {
            write_key(out, "Added");
            out.push_str(match change {
                Change::Added => "true\n",
                Change::Removed => "false\n",
            });
        }
        if !self.args.is_empty() {
            out.push_str("Args:\n");
        }
        for arg in &self.args {
            out.push_str("  - ");
            if fits_literal_block(&arg.value) {
                literal_block(out, &arg.key, &arg.value);
            } else {
                write_entry(out, &arg.key, &arg.value);
            }
            if let Some(location) = &arg.location {
                debug_loc(out, "    ", location);
            }
        }
        out.push_str("...\n");
    }
}

fn write_entry(out: &mut String, name: &str, value: &str) {
    write_key(out, name);
    write_scalar(out, value);
    out.push('\n');
}

#[inline]
fn write_key(out: &mut String, name: &str) {
    let start = out.len();
    match name {
        // Most keys are these, which need no look at their style.
        "String" | "Pass" | "Name" | "Function" | "Hotness" => out.push_str(name),
        _ => write_scalar(out, name),
    }
    out.push(':');
    write_spaces(out, VALUE_COLUMN.saturating_sub(out.len() - start).max(1));
}

fn write_spaces(out: &mut String, count: usize) {
    out.push_str(&"                        "[..count]);
}

fn write_number(out: &mut String, value: u64) {
    out.push_str(itoa::Buffer::new().format(value));
}

fn debug_loc(out: &mut String, indent: &str, location: &Location) {
    let mut line_start = out.len();
    out.push_str(indent);
    out.push_str("DebugLoc:        { File: ");
    match choose_style(&location.file) {
        // Between braces, a bare comma would end the path.
        Style::Plain if location.file.contains(',') => single_quoted(out, &location.file),
        style => write_styled_scalar(out, &location.file, style),
    }
    for (name, value) in [("Line: ", location.line), ("Column: ", location.column)] {
        out.push_str(", ");
        if out.len() - line_start > WRAP_COLUMN {
            out.push('\n');
            line_start = out.len();
            write_spaces(out, indent.len() + VALUE_COLUMN + 2);
        }
        out.push_str(name);
        write_number(out, value.into());
    }
    out.push_str(" }\n");
}

/// Whether `value` has several lines, and would be read back unchanged from a `|` block.
fn fits_literal_block(value: &str) -> bool {
    value.strip_suffix('\n').is_some_and(|body| {
        body.contains('\n')
            && !body.ends_with('\n')
            && !body.starts_with([' ', '\t', '\n'])
            && body.chars().all(|c| c == '\n' || !needs_escape(c))
    })
}

fn literal_block(out: &mut String, name: &str, value: &str) {
    write_key(out, name);
    out.push_str(" |\n");
    for line in value.split_inclusive('\n') {
        out.push_str("      ");
        out.push_str(line);
    }
}

enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
}

fn write_scalar(out: &mut String, text: &str) {
    write_styled_scalar(out, text, choose_style(text));
}

fn write_styled_scalar(out: &mut String, text: &str, style: Style) {
    match style {
        Style::Plain => out.push_str(text),
        Style::SingleQuoted => single_quoted(out, text),
        Style::DoubleQuoted => double_quoted(out, text),
    }
}

fn choose_style(text: &str) -> Style {
    const SINGLE: u8 = 1;
    const DOUBLE: u8 = 2;
    const QUOTES_NEEDED: [u8; 256] = {
        let (mut table, mut byte) = ([DOUBLE; 256], 0_u8);
        while byte.is_ascii() {
            table[byte as usize] = match byte {
                b'a'..=b'z'
                | b'A'..=b'Z'
                | b'0'..=b'9'
                | b'_'
                | b'-'
                | b'^'
                | b'.'
                | b','
                | b' ' => 0,
                b'\t' | b'!'..=b'~' => SINGLE,
                _ => DOUBLE,
            };
            byte += 1;
        }
        table
    };
    let needed = text
        .bytes()
        .fold(0, |needed, byte| needed | QUOTES_NEEDED[usize::from(byte)]);
    if needed & DOUBLE != 0 {
        return Style::DoubleQuoted;
    }
    let bad_edge = matches!(text.as_bytes(), [] | [b' ' | b'-' | b',', ..] | [.., b' ']);
    if needed == 0 && !bad_edge && !looks_typed(text) {
        Style::Plain
    } else {
        Style::SingleQuoted
    }
}

/// Whether YAML 1.1 or 1.2 might read the bare `text` as anything but a string.
fn looks_typed(text: &str) -> bool {
    const WORDS: [&str; 9] = [
        "null", "true", "false", "yes", "no", "on", "off", ".inf", ".nan",
    ];
    let numeric = matches!(
        text.as_bytes(),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9' | b'_', ..]
    ) && text
        .bytes()
        .all(|byte| byte.is_ascii_hexdigit() || b"xo_.-".contains(&byte));
    numeric || (text.len() <= 5 && WORDS.iter().any(|word| text.eq_ignore_ascii_case(word)))
}

fn single_quoted(out: &mut String, text: &str) {
    out.push('\'');
    for piece in text.split_inclusive('\'') {
        out.push_str(piece);
        if piece.ends_with('\'') {
            out.push('\'');
        }
    }
    out.push('\'');
}

fn double_quoted(out: &mut String, text: &str) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ if needs_escape(c) => {
                write!(out, "\\u{:04X}", u32::from(c)).expect("a string accepts any write");
            }
            _ => out.push(c),
        }
    }
    out.push('"');
}

/// The characters that YAML forbids, or that version 1.1 takes for a line break.
fn needs_escape(c: char) -> bool {
    (c.is_control() && c != '\t')
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}
