//! Syntax colours for C, C++, Toy and Rust: a lexer that takes a file line by line, and carries open
//! comments and strings from one to the next. General highlighters take half a minute over SQLite.

use serde::Serialize;

use super::language::Language;

/// The names are the stylesheet's classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(super) enum Class {
    #[serde(rename = "k")]
    Keyword,
    #[serde(rename = "t")]
    Type,
    #[serde(rename = "f")]
    Function,
    #[serde(rename = "s")]
    Text,
    #[serde(rename = "n")]
    Number,
    #[serde(rename = "c")]
    Comment,
    #[serde(rename = "d")]
    Directive,
}

/// A line as runs of text, each with its class or none.
#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub(super) enum Run<'a> {
    Plain(&'a str),
    Coloured(Class, &'a str),
}

/// What an earlier line left unfinished.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Open {
    /// With its depth, since Rust's nest.
    Comment(usize),
    /// A `//` comment whose line ended in a backslash.
    LineComment,
    Quoted(u8),
    /// With the text that ends it.
    Raw(String),
}

#[derive(Clone)]
pub(super) struct Highlighter {
    language: Language,
    open: Option<Open>,
}

impl Highlighter {
    pub fn new(language: Language) -> Self {
        Self {
            language,
            open: None,
        }
    }

    /// The runs of the file's next line.
    pub fn highlight_line<'a>(&mut self, line: &'a str) -> Vec<Run<'a>> {
        let mut runs = Vec::new();
        let mut plain_from = 0;
        self.lex_line(line, |class, start, end| {
            runs.extend((plain_from < start).then(|| Run::Plain(&line[plain_from..start])));
            runs.push(Run::Coloured(class, &line[start..end]));
            plain_from = end;
        });
        runs.extend((plain_from < line.len()).then(|| Run::Plain(&line[plain_from..])));
        runs
    }

    /// Passes over the file's next line.
    pub fn skip_line(&mut self, line: &str) {
        self.lex_line(line, |_, _, _| ());
    }

    fn lex_line(&mut self, line: &str, mut colour: impl FnMut(Class, usize, usize)) {
        if self.language == Language::Other {
            return;
        }
        let bytes = line.as_bytes();
        let mut at = 0;
        loop {
            let start = at;
            let mut class = None;
            if self.open.is_none() {
                if at == bytes.len() {
                    return;
                }
                let length;
                (class, length) = self.scan_token(bytes, at);
                at += length;
            }
            if let Some(open) = self.open.take() {
                let is_comment = matches!(open, Open::Comment(_) | Open::LineComment);
                class = Some(if is_comment {
                    Class::Comment
                } else {
                    Class::Text
                });
                at += self.scan_to_closing(open, &bytes[at..]);
            }
            if let Some(class) = class.filter(|_| start < at) {
                colour(class, start, at);
            }
            if self.open.is_some() {
                return;
            }
        }
    }

    /// The class and length of the token at `at`, or of its opening if it sets `open`.
    fn scan_token(&mut self, line: &[u8], at: usize) -> (Option<Class>, usize) {
        let rest = &line[at..];
        let rust = self.language == Language::Rust;
        let (open, length) = match rest {
            [b'/', b'/', ..] => (Open::LineComment, 2),
            [b'/', b'*', ..] => (Open::Comment(1), 2),
            [b'\'', after @ ..] if rust && is_lifetime(after) => {
                return (Some(Class::Type), 1 + word_length(after));
            }
            [quote @ (b'"' | b'\''), ..] => (Open::Quoted(*quote), 1),
            [b'#', after @ ..] if line[..at].trim_ascii_end().is_empty() => {
                let gap = after
                    .iter()
                    .take_while(|byte| b" \t![".contains(byte))
                    .count();
                return (Some(Class::Directive), 1 + gap + word_length(&after[gap..]));
            }
            [b'<', ..] if line[..at].trim_ascii_end().ends_with(b"include") => {
                (Open::Quoted(b'>'), 1)
            }
            [b'0'..=b'9', ..] => return (Some(Class::Number), number_length(rest)),
            [first, ..] if is_word_byte(*first) => {
                let (word, after) = rest.split_at(word_length(rest));
                match self.raw_opening(word, after) {
                    Some((closing, length)) => (Open::Raw(closing), word.len() + length),
                    None => return (self.classify_word(word, after), word.len()),
                }
            }
            _ => return (None, 1),
        };
        self.open = Some(open);
        (None, length)
    }

    /// If a raw string starts here: the text that ends it, and the length of its opening in `after`.
    fn raw_opening(&self, word: &[u8], after: &[u8]) -> Option<(String, usize)> {
        match (self.language, word) {
            (Language::Rust, b"r" | b"br" | b"cr") => {
                let hashes = after.iter().take_while(|&&byte| byte == b'#').count();
                (after.get(hashes) == Some(&b'"'))
                    .then(|| (format!("\"{}", "#".repeat(hashes)), hashes + 1))
            }
            (Language::Cpp, b"R" | b"LR" | b"uR" | b"UR" | b"u8R") => {
                let after = after.strip_prefix(b"\"")?;
                let length = after.iter().take(17).position(|&byte| byte == b'(')?;
                Some((
                    format!("){}\"", String::from_utf8_lossy(&after[..length])),
                    length + 2,
                ))
            }
            _ => None,
        }
    }

    /// How much of `rest` belongs to what is `open`. If it goes on past the line, it stays open.
    fn scan_to_closing(&mut self, open: Open, rest: &[u8]) -> usize {
        let rust = self.language == Language::Rust;
        let spliced = !rust && rest.ends_with(b"\\");
        let mut at = 0;
        self.open = match open {
            Open::LineComment => spliced.then_some(open),
            Open::Raw(closing) => match memchr::memmem::find(rest, closing.as_bytes()) {
                Some(found) => return found + closing.len(),
                None => Some(Open::Raw(closing)),
            },
            Open::Quoted(quote) => {
                while at < rest.len() {
                    if rest[at] == quote {
                        return at + 1;
                    }
                    at += if rest[at] == b'\\' { 2 } else { 1 };
                }
                (spliced || (rust && quote == b'"')).then_some(open)
            }
            Open::Comment(mut depth) => {
                while at < rest.len() {
                    match rest[at..] {
                        [b'*', b'/', ..] if depth == 1 => return at + 2,
                        [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
                        [b'/', b'*', ..] if rust => (depth, at) = (depth + 1, at + 2),
                        _ => at += 1,
                    }
                }
                Some(Open::Comment(depth))
            }
        };
        rest.len()
    }

    fn classify_word(&self, word: &[u8], after: &[u8]) -> Option<Class> {
        let word = str::from_utf8(word).ok()?;
        let known = self.language.classify_keyword(word);
        known.or(match after.trim_ascii_start() {
            [b'(', ..] | [b'!', b'(' | b'[' | b'{', ..] => Some(Class::Function),
            _ if word.ends_with("_t") => Some(Class::Type),
            _ if word.starts_with(char::is_uppercase) && word.contains(char::is_lowercase) => {
                Some(Class::Type)
            }
            _ => None,
        })
    }
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

fn word_length(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| is_word_byte(byte)).count()
}

fn is_lifetime(after_quote: &[u8]) -> bool {
    let length = word_length(after_quote);
    length > 0 && after_quote.get(length) != Some(&b'\'')
}

fn number_length(text: &[u8]) -> usize {
    let mut length = word_length(text);
    // Fractions, signed exponents and C++'s digit separators.
    while let [
        before,
        joint @ (b'.' | b'\'' | b'+' | b'-'),
        b'0'..=b'9',
        ..,
    ] = text[length - 1..]
    {
        if matches!(joint, b'+' | b'-') && !matches!(before, b'e' | b'E' | b'p' | b'P') {
            break;
        }
        length += 1 + word_length(&text[length + 1..]);
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The source, with each coloured run as `‹class:text›`.
    fn mark_runs(language: Language, source: &str) -> String {
        let mut highlighter = Highlighter::new(language);
        let mark = |run| match run {
            Run::Plain(text) => text.to_owned(),
            Run::Coloured(class, text) => format!("‹{class:?}:{text}›"),
        };
        let lines = source.lines().map(|line| {
            highlighter
                .highlight_line(line)
                .into_iter()
                .map(mark)
                .collect()
        });
        lines.collect::<Vec<String>>().join("\n")
    }

    #[test]
    fn c_comments_and_strings_span_lines() {
        assert_eq!(
            mark_runs(
                Language::C,
                "#include <a.h>\n/* if\n\n\"*/ int x = f('\"', 1.5e-3); // a\\\nif\n\"/*\\\nif\" new"
            ),
            "‹Directive:#include› ‹Text:<a.h>›\n‹Comment:/* if›\n\n‹Comment:\"*/› ‹Type:int› x = \
             ‹Function:f›(‹Text:'\"'›, ‹Number:1.5e-3›); ‹Comment:// a\\›\n‹Comment:if›\n\
             ‹Text:\"/*\\›\n‹Text:if\"› new"
        );
    }

    #[test]
    fn cpp_has_raw_strings_and_digit_separators() {
        assert_eq!(
            mark_runs(Language::Cpp, "R\"x()\"\n)x\" new 1'000"),
            "‹Text:R\"x()\"›\n‹Text:)x\"› ‹Keyword:new› ‹Number:1'000›"
        );
    }

    #[test]
    fn rust_has_lifetimes_nested_comments_and_raw_strings() {
        assert_eq!(
            mark_runs(Language::Rust, "&'a 'é' /* /* */ fn */ r#\"\"\nfn\"# 0..1"),
            "&‹Type:'a› ‹Text:'é'› ‹Comment:/* /* */ fn */› ‹Text:r#\"\"›\n‹Text:fn\"#› ‹Number:0›..‹Number:1›"
        );
    }

    #[test]
    fn the_runs_of_any_line_add_up_to_it() {
        let pieces = [
            "\"", "'", "\\", "/*", "*/", "//", "r#", "R\"", "(", ")", "é", "1", ".", "e-", "#",
            " ", "include", "<",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for language in [Language::C, Language::Cpp, Language::Rust] {
            let mut highlighter = Highlighter::new(language);
            for _ in 0..5000 {
                let line: String = (0..random.usize(..9))
                    .map(|_| random.choice(pieces).unwrap())
                    .collect();
                let texts = highlighter
                    .highlight_line(&line)
                    .into_iter()
                    .map(|(Run::Plain(text) | Run::Coloured(_, text))| text);
                assert_eq!(texts.collect::<String>(), line);
            }
        }
    }
}
