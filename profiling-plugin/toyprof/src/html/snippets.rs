//! Cuts the code of some nodes out of the source. A profile says only where each piece begins, so its
//! end is found by counting brackets.

use crate::profile::{Node, NodeEnd, Place};

/// The statements, calls and conditions of `nodes`, without those that an earlier one shows. Where
/// `line_at` has no text, there is one empty snippet for each line.
pub(super) fn extract_snippets<'a>(
    nodes: impl Iterator<Item = &'a Node>,
    line_at: impl Fn(Place) -> Option<&'a str>,
) -> Vec<(Place, &'a str)> {
    let mut snippets: Vec<(Place, &str)> = Vec::new();
    for (place, part) in nodes
        .flat_map(iter_parts)
        .filter(|(place, _)| place.line != 0)
    {
        let code = code_at(line_at(place).unwrap_or_default(), place.column, part);
        let enclosing = snippets.last_mut().filter(|(earlier, code)| {
            let offset = place.column.checked_sub(earlier.column);
            earlier.line == place.line
                && offset.is_some_and(|offset| code.is_empty() || (offset as usize) < code.len())
        });
        match enclosing {
            None => snippets.push((place, code)),
            // The whole `if` would hide which of its operands is tested here.
            Some(whole)
                if part == Part::Condition && has_head(whole.1) && has_operands(whole.1) =>
            {
                *whole = (place, code);
            }
            Some(_) => {}
        }
    }
    snippets
}

fn iter_parts(node: &Node) -> impl Iterator<Item = (Place, Part)> {
    let end = match node.end {
        NodeEnd::Branch { place } => Some((place, Part::Condition)),
        NodeEnd::Switch { place, .. } | NodeEnd::Call { place, .. } => {
            Some((place, Part::Statement))
        }
        NodeEnd::Jump | NodeEnd::Return => None,
    };
    node.statements
        .iter()
        .map(|&place| (place, Part::Statement))
        .chain(end)
}

fn has_head(code: &str) -> bool {
    let mut afters = ["if", "while", "switch", "for"]
        .iter()
        .filter_map(|word| code.strip_prefix(word));
    afters.any(|after| after.trim_start().starts_with('('))
}

fn has_operands(code: &str) -> bool {
    code.contains("&&") || code.contains("||")
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Statement,
    /// One operand of `&&`, `||` or `?:`, or a whole condition that has none.
    Condition,
}

/// The code that begins at `column`, as far as it goes on this line. A statement with a body ends
/// after its head.
fn code_at(line: &str, column: u32, part: Part) -> &str {
    const MAX_BYTES: usize = 400;
    let rest = line
        .get((column as usize).saturating_sub(1)..)
        .unwrap_or_default();
    let rest = &rest[..rest.floor_char_boundary(MAX_BYTES)];
    let has_head = has_head(rest);
    let (mut depth, mut quote, mut escaped) = (0, None, false);
    for (at, byte) in rest.bytes().enumerate() {
        if quote.is_some() {
            quote = quote.filter(|&quote| escaped || byte != quote);
            escaped = byte == b'\\' && !escaped;
            continue;
        }
        match &rest.as_bytes()[at..] {
            [b'"' | b'\'', ..] => quote = Some(byte),
            [b'(' | b'[', ..] => depth += 1,
            [b')', ..] if depth == 1 && has_head => return &rest[..=at],
            [b')' | b']', ..] if depth > 0 => depth -= 1,
            [b';', ..] if depth > 0 => {}
            [b')' | b']' | b';' | b'{' | b'}', ..] | [b'/', b'/' | b'*', ..] => {
                return rest[..at].trim_end();
            }
            [b'&', b'&', ..] | [b'|', b'|', ..] | [b'?', ..]
                if depth == 0 && part == Part::Condition =>
            {
                return rest[..at].trim_end();
            }
            _ => {}
        }
    }
    rest.trim_end()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_ends_where_its_construct_does() {
        let line = r#"for (;;) if (f(a) > 1 && b) s = g(";\")", ')'); // é"#;
        let at = |start: &str, part| code_at(line, line.find(start).unwrap() as u32 + 1, part);
        assert_eq!(at("for", Part::Statement), "for (;;)");
        assert_eq!(at("if", Part::Statement), "if (f(a) > 1 && b)");
        assert_eq!(at("f(a", Part::Condition), "f(a) > 1");
        assert_eq!(at("b)", Part::Condition), "b");
        assert_eq!(at("s =", Part::Statement), r#"s = g(";\")", ')')"#);
        for column in [line.len() as u32, u32::MAX] {
            assert_eq!(code_at(line, column, Part::Statement), "");
        }
    }
}
