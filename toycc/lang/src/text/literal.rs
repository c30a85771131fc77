//! The values and types of number, character and string literals.

use super::files::Span;
use crate::error::{Diagnostic, Fallible, fail_at, reject_construct};
use crate::scalar::Scalar;

pub enum Number {
    Integer(i64, Scalar),
    Floating(f64, Scalar),
}

pub fn parse_number(text: &str, span: Span) -> Fallible<Number> {
    let text = text.to_ascii_lowercase();
    let hex = text.strip_prefix("0x");
    let invalid = || Diagnostic::new(span, "this number is malformed");
    if text.starts_with("0b") {
        return reject_construct(span, "a binary literal, a GNU extension,");
    }
    if text.ends_with(['i', 'j']) {
        return reject_construct(span, "a complex literal");
    }
    if text.contains(['.', if hex.is_some() { 'p' } else { 'e' }]) {
        if text.ends_with('l') {
            return reject_construct(span, "a `long double` literal");
        }
        let single = text.strip_suffix('f');
        let digits = single.unwrap_or(&text);
        let value = match (digits.strip_prefix("0x"), single) {
            (Some(digits), _) => hex_float(digits),
            // Rounding by way of a double could round twice.
            (None, Some(_)) => digits.parse::<f32>().ok().map(f64::from),
            (None, None) => digits.parse().ok(),
        };
        let scalar = if single.is_some() {
            Scalar::F32
        } else {
            Scalar::F64
        };
        return Ok(Number::Floating(
            scalar.round_float(value.ok_or_else(invalid)?),
            scalar,
        ));
    }

    let radix = match hex {
        Some(_) => 16,
        None if text.starts_with('0') => 8,
        None => 10,
    };
    let body = hex.unwrap_or(&text);
    let (digits, suffix) = body.split_at(body.find(['u', 'l']).unwrap_or(body.len()));
    let candidates: &[Scalar] = match (suffix, radix) {
        ("", 10) => &[Scalar::I32, Scalar::I64],
        ("", _) => &[Scalar::I32, Scalar::U32, Scalar::I64],
        ("u", _) => &[Scalar::U32],
        ("l" | "ll", _) => &[Scalar::I64],
        ("ul" | "lu" | "ull" | "llu", _) => &[],
        _ => return Err(invalid()),
    };
    let value = u64::from_str_radix(digits, radix).map_err(|cause| match cause.kind() {
        std::num::IntErrorKind::PosOverflow => Diagnostic::new(span, "this number exceeds 64 bits"),
        _ => invalid(),
    })? as i64;
    let fitting = candidates
        .iter()
        .find(|scalar| value >= 0 && scalar.wrap_integer(value) == value);
    Ok(Number::Integer(
        value,
        fitting.copied().unwrap_or(Scalar::U64),
    ))
}

fn hex_float(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once('p')?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()?;
    let exponent = i32::from(exponent.parse::<i16>().ok()?) - 4 * fraction.len() as i32;
    // In two steps, since two to the whole exponent may be out of range where the result is not.
    let exponent = exponent.clamp(-2000, 2000);
    Some(mantissa as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}

/// The value of a character literal, which is an `int`.
pub fn parse_character(text: &str, char_scalar: Scalar, span: Span) -> Fallible<i64> {
    let mut bytes = Vec::new();
    unquote_literal(text, span, &mut bytes)?;
    match bytes[..] {
        [] => fail_at(span, "this character literal is empty"),
        [byte] => Ok(char_scalar.wrap_integer(byte.into())),
        _ => Ok(bytes
            .iter()
            .fold(0, |value: i32, &byte| value << 8 | i32::from(byte))
            .into()),
    }
}

/// Appends the bytes that a quoted literal stands for.
pub fn unquote_literal(text: &str, span: Span, bytes: &mut Vec<u8>) -> Fallible<()> {
    let text = text.strip_prefix("u8").unwrap_or(text);
    if !text.starts_with(['"', '\'']) {
        return reject_construct(span, "a wide literal");
    }
    let mut rest = &text[1..text.len() - 1];
    while let Some((plain, escaped)) = rest.split_once('\\') {
        bytes.extend(plain.as_bytes());
        rest = parse_escape(escaped, bytes)
            .ok_or_else(|| Diagnostic::new(span, "an escape is malformed"))?;
    }
    bytes.extend(rest.as_bytes());
    Ok(())
}

/// Decodes what follows a backslash, and returns the text after it.
fn parse_escape<'a>(text: &'a str, bytes: &mut Vec<u8>) -> Option<&'a str> {
    let digits = |text: &'a str, radix: u32, most: usize| {
        let length = text
            .chars()
            .take(most)
            .take_while(|digit| digit.is_digit(radix))
            .count();
        Some((
            u32::from_str_radix(&text[..length], radix).ok()?,
            &text[length..],
        ))
    };
    let first = text.chars().next()?;
    let after = &text[first.len_utf8()..];
    let (value, rest) = match first {
        '0'..='7' => digits(text, 8, 3)?,
        'x' => digits(after, 16, usize::MAX)?,
        'u' | 'U' => {
            let (code, rest) = digits(after, 16, if first == 'u' { 4 } else { 8 })?;
            bytes.extend(char::from_u32(code)?.encode_utf8(&mut [0; 4]).as_bytes());
            return Some(rest);
        }
        '\n' => return Some(after),
        '\r' => return after.strip_prefix('\n'),
        'a' => (7, after),
        'b' => (8, after),
        't' => (9, after),
        'n' => (10, after),
        'v' => (11, after),
        'f' => (12, after),
        'r' => (13, after),
        'e' => (27, after),
        other if other.is_ascii() => (other.into(), after),
        _ => return None,
    };
    bytes.push(value as u8);
    Some(rest)
}
