//! Turns text into remarks, one YAML document at a time, and finds its feet again after a bad one.

use std::borrow::Cow;
use std::str::FromStr;

use super::yaml::{Cursor, OUTSIDE, Parsed, Scope, SyntaxError, fail_at};
use crate::remarks::{Arg, Change, Kind, Location, Remark};
use toyprof_data::remarks::EXACT_HOTNESS_COMMENT;

/// Whether a file closes its records with `...`, as compilers do and `opt-diff.py` does not. Where it
/// does, a record without one was cut short, though it may well be valid YAML.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Closing {
    Expected,
    Optional,
}

impl Closing {
    /// Judges a file by its beginning.
    pub fn of(head: &[u8]) -> Self {
        let found = |needle: &[u8]| memchr::memmem::find(head, needle).is_some();
        let is_first_record_truncated = !head.ends_with(b"\n") && found(b"\nPass:            ");
        if found(b"\n...") || is_first_record_truncated {
            Self::Expected
        } else {
            Self::Optional
        }
    }
}

/// Calls `visit` with each good record of `text`, parsed and as it stands. Returns the errors of the
/// others.
pub(super) fn read_records<'a>(
    text: &'a str,
    closing: Closing,
    mut visit: impl FnMut(&Remark<'a>, &'a str),
) -> Vec<SyntaxError> {
    let mut syntax_errors = Vec::new();
    let mut remark = Remark::new(Kind::Passed, "", "", "");
    let mut cursor = Cursor::new(text, 0);
    while !cursor.at_end() {
        let start = cursor.offset;
        if skip_filler(&mut cursor) {
            continue;
        }
        match parse_record(&mut cursor, closing, &mut remark) {
            Ok(()) => visit(&remark, &text[start..cursor.offset]),
            Err(mut syntax_error) => {
                let next = next_record(text, start);
                // What a cut record trips over is the next record, which is not to blame.
                if syntax_error.offset >= next {
                    syntax_error.offset = next - 1;
                    syntax_error.cause = TRUNCATED.into();
                }
                syntax_errors.push(*syntax_error);
                cursor = Cursor::new(text, next);
            }
        }
    }
    syntax_errors
}

const TRUNCATED: &str = "the record is truncated";

/// Consumes what may stand between records, if the cursor is at any.
fn skip_filler(cursor: &mut Cursor) -> bool {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    if cursor.rest().starts_with(BYTE_ORDER_MARK) {
        *cursor = Cursor::new(cursor.text, cursor.offset + BYTE_ORDER_MARK.len());
    } else if cursor.at_marker(b"...") || cursor.rest().starts_with(b"%YAML") {
        cursor.offset = cursor.line_end();
        cursor.next_line();
    } else {
        return false;
    }
    true
}

/// Where the record after the one at `start` begins. Two writers of one file can leave it in the
/// middle of a line.
fn next_record(text: &str, start: usize) -> usize {
    let bytes = text.as_bytes();
    memchr::memmem::find_iter(&bytes[start + 1..], b"--- ")
        .map(|found| start + 1 + found)
        .find(|&at| {
            let tagged = |kind: &Kind| {
                let tag = text[at..].strip_prefix("--- !");
                tag.and_then(|tag| tag.strip_prefix(kind.tag()))
                    .is_some_and(|rest| rest.starts_with('\n'))
            };
            bytes[at - 1] == b'\n' || Kind::ALL.iter().any(tagged)
        })
        .unwrap_or(text.len())
}

fn parse_record<'a>(
    cursor: &mut Cursor<'a>,
    closing: Closing,
    remark: &mut Remark<'a>,
) -> Parsed<()> {
    let start = cursor.offset;
    remark.kind = parse_header(cursor)?;
    remark.args.clear();
    let (mut pass, mut name, mut function) = (None, None, None);
    let (mut place, mut count, mut side, mut args) = (None, None, None, None);
    let mut in_llvm_order = false;
    cursor.parse_mapping(Scope::Block(OUTSIDE), |cursor, key, scope| {
        let at = cursor.offset;
        let repeated = match &*key {
            "Pass" => {
                in_llvm_order = name.is_none();
                pass.replace(cursor.parse_scalar(scope)?).is_some()
            }
            "Name" => name.replace(cursor.parse_scalar(scope)?).is_some(),
            "Function" => function.replace(cursor.parse_scalar(scope)?).is_some(),
            "DebugLoc" => place.replace(parse_location(cursor, scope)?).is_some(),
            "Hotness" => count.replace(parse_hotness(cursor, scope)?).is_some(),
            "Added" => side.replace(parse_change(cursor, scope)?).is_some(),
            "Args" => {
                cursor.parse_sequence(scope, |cursor, scope| {
                    parse_arg(cursor, scope, &mut remark.args)
                })?;
                args.replace(()).is_some()
            }
            _ => return cursor.skip_value(scope, 0),
        };
        if repeated {
            return fail_at(at, format!("a second `{key}` in one record"));
        }
        Ok(())
    })?;
    if cursor.indent != OUTSIDE {
        return cursor.fail_with("this line belongs to no key");
    }
    if cursor.at_marker(b"...") {
        cursor.offset += 3;
    } else if closing == Closing::Expected && in_llvm_order {
        return cursor.fail_with(TRUNCATED);
    }
    let required = |value: Option<Cow<'a, str>>, key| {
        value.map_or_else(|| fail_at(start, format!("the record has no `{key}`")), Ok)
    };
    remark.pass = required(pass, "Pass")?;
    remark.name = required(name, "Name")?;
    remark.function = required(function, "Function")?;
    (remark.location, remark.hotness, remark.change) = (place, count, side);
    if !cursor.at_marker(b"---") {
        cursor.end_value(Scope::Block(OUTSIDE))?;
    }
    Ok(())
}

/// Consumes `--- !Tag`. PyYAML leaves the dashes out of a file's first record.
fn parse_header(cursor: &mut Cursor) -> Parsed<Kind> {
    if cursor.at_marker(b"---") {
        cursor.offset += 3;
        cursor.indent = 0;
        cursor.reach_value(Scope::Flow);
    }
    if cursor.peek() != b'!' {
        return cursor.fail_with("expected a remark, which starts like `--- !Missed`");
    }
    let start = cursor.offset + 1;
    while !cursor.is_blank_at(cursor.offset) {
        cursor.offset += 1;
    }
    let tag = &cursor.text[start..cursor.offset];
    match Kind::ALL.into_iter().find(|kind| kind.tag() == tag) {
        Some(kind) => Ok(kind),
        None => cursor.fail_with(format!("unknown kind of remark `!{}`", format_excerpt(tag))),
    }
}

#[inline]
fn parse_arg<'a>(cursor: &mut Cursor<'a>, scope: Scope, args: &mut Vec<Arg<'a>>) -> Parsed<()> {
    let (start, index) = (cursor.offset, args.len());
    let mut place = None;
    cursor.parse_mapping(scope, |cursor, key, scope| {
        if key == "DebugLoc" && place.is_none() {
            place = Some(parse_location(cursor, scope)?);
        } else if args.len() == index {
            args.push(Arg::new(key, cursor.parse_scalar(scope)?));
        } else {
            return cursor.fail_with("an argument has one value and at most one `DebugLoc`");
        }
        Ok(())
    })?;
    match args.get_mut(index) {
        Some(arg) => arg.location = place,
        None => return fail_at(start, "the argument has no value"),
    }
    Ok(())
}

fn parse_location<'a>(cursor: &mut Cursor<'a>, scope: Scope) -> Parsed<Location<'a>> {
    let start = cursor.offset;
    let (mut file, mut line, mut column) = (None, None, None);
    cursor.parse_mapping(scope, |cursor, key, scope| {
        match &*key {
            "File" if file.is_none() => file = Some(cursor.parse_scalar(scope)?),
            "Line" if line.is_none() => line = Some(parse_number(cursor, scope)?),
            "Column" if column.is_none() => column = Some(parse_number(cursor, scope)?),
            _ => {
                return cursor.fail_with(format!(
                    "unexpected `{}` in a `DebugLoc`",
                    format_excerpt(&key)
                ));
            }
        }
        Ok(())
    })?;
    match (file, line, column) {
        (Some(file), Some(line), Some(column)) => Ok(Location { file, line, column }),
        _ => fail_at(start, "a `DebugLoc` needs `File`, `Line` and `Column`"),
    }
}

fn parse_hotness(cursor: &mut Cursor, scope: Scope) -> Parsed<u64> {
    let start = cursor.offset;
    let written = parse_number(cursor, scope)?;
    if written != u64::from(u32::MAX) {
        return Ok(written);
    }
    let exact = (cursor.text[start..cursor.offset].split_once(EXACT_HOTNESS_COMMENT))
        .and_then(|(_, comment)| comment.split_whitespace().next()?.parse().ok());
    Ok(exact.unwrap_or(written))
}

fn parse_change(cursor: &mut Cursor, scope: Scope) -> Parsed<Change> {
    let start = cursor.offset;
    match &*cursor.parse_scalar(scope)? {
        "true" | "True" | "TRUE" => Ok(Change::Added),
        "false" | "False" | "FALSE" => Ok(Change::Removed),
        _ => fail_at(start, "`Added` must be `true` or `false`"),
    }
}

#[inline(always)]
fn parse_number<T: FromStr>(cursor: &mut Cursor, scope: Scope) -> Parsed<T> {
    let start = cursor.offset;
    let text = cursor.parse_scalar(scope)?;
    text.parse().or_else(|_| {
        let (text, bits) = (format_excerpt(&text), size_of::<T>() * 8);
        fail_at(
            start,
            format!("`{text}` is not a whole number from 0 to 2^{bits} - 1"),
        )
    })
}

/// As much of the file's text as a message can take.
fn format_excerpt(text: &str) -> String {
    text.chars().take(40).flat_map(char::escape_debug).collect()
}
