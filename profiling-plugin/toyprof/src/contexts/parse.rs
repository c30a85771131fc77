//! Reads LLVM's text format for sample profiles.
//!
//! ```text
//! [main:3 @ run:2.1 @ step]:TOTAL:HEAD      or, without contexts, step:TOTAL:HEAD
//!  1: COUNT target:COUNT ...
//!  2: inlined:TOTAL
//!   1: COUNT
//!  !CFGChecksum: NUMBER
//! ```

use std::str::FromStr;

use super::Shape;
use super::samples::{Frame, Location, NameId, SampleProfile, Samples, add_context};

const MAX_FRAMES: usize = 100_000;
const MAX_INLINING_DEPTH: usize = 500;

/// What is wrong with a text profile.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct ParseError {
    /// The line, from 1.
    pub line: usize,
    /// What was expected there.
    pub cause: String,
}

impl SampleProfile {
    /// Reads LLVM's text, and brings each context into `shape`.
    pub fn parse(bytes: &[u8], shape: Shape) -> Result<Self, ParseError> {
        let text = str::from_utf8(bytes).map_err(|error| ParseError {
            line: 1 + memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count(),
            cause:
                "not UTF-8 text; `llvm-profdata merge --sample --text` converts a binary profile"
                    .to_owned(),
        })?;
        let mut parser = Parser {
            shape,
            ..Parser::default()
        };
        for (line, number) in text
            .strip_prefix('\u{feff}')
            .unwrap_or(text)
            .lines()
            .zip(1..)
        {
            let line = line.trim_ascii_end();
            let content = line.trim_start_matches(' ');
            if !content.is_empty() && !content.starts_with('#') {
                parser.parse_line(number, line.len() - content.len(), content)?;
            }
        }
        parser.close_to(0)?;
        if parser.profile.contexts.is_empty() {
            return Err(ParseError {
                line: 1,
                cause: "the file holds no profile".to_owned(),
            });
        }
        Ok(parser.profile)
    }
}

#[derive(Default)]
struct Parser {
    profile: SampleProfile,
    shape: Shape,
    /// The context of `open[0]`.
    frames: Vec<Frame>,
    /// The function being read, then those inlined in it.
    open: Vec<Open>,
}

struct Open {
    line: usize,
    call: (Location, NameId),
    samples: Samples,
}

impl Parser {
    fn parse_line(&mut self, line: usize, depth: usize, content: &str) -> Result<(), ParseError> {
        self.close_to(depth)?;
        let read = match content.strip_prefix('!') {
            _ if content.starts_with('\t') => Err("indent with spaces, not tabs".to_owned()),
            _ if depth == 0 => self.parse_header(line, content),
            _ if self.open.is_empty() => Err("an indented line before any function".to_owned()),
            // It marks a function that has no inlined calls, as its rows show.
            Some("Flat") => Ok(()),
            Some(metadata) => self.parse_metadata(metadata),
            None => self.parse_body(line, content),
        };
        read.map_err(|cause| ParseError { line, cause })
    }

    fn close_to(&mut self, depth: usize) -> Result<(), ParseError> {
        while self.open.len() > depth {
            let Open {
                line,
                call,
                samples,
            } = self.open.pop().expect("longer than `depth`");
            let added = match self.open.last_mut() {
                Some(outer) => outer.samples.add_inlined(call, samples),
                None => self.close_context(call.1, samples),
            };
            added.map_err(|mismatch| ParseError {
                line,
                cause: self.profile.describe(mismatch),
            })?;
        }
        Ok(())
    }

    fn close_context(
        &mut self,
        name: NameId,
        mut samples: Samples,
    ) -> Result<(), super::samples::ChecksumMismatch> {
        let callers = self.frames.len();
        self.shape.apply_limits(&mut self.frames);
        // Attributes say what happened in one context. LLVM drops them when it trims any.
        if self.frames.len() < callers || (self.profile.has_contexts && self.shape.depth.is_some())
        {
            samples.attributes = 0;
        }
        self.frames.push(Frame {
            name,
            location: Location::default(),
        });
        add_context(&mut self.profile.contexts, &self.frames, samples)
    }

    fn parse_header(&mut self, line: usize, content: &str) -> Result<(), String> {
        let expected = || describe_mismatch("`NAME:TOTAL:HEAD` or `[CONTEXT]:TOTAL:HEAD`", content);
        let (rest, head) = named_count(content).ok_or_else(expected)?;
        let (mut leaf, total) = named_count(rest).ok_or_else(expected)?;

        let is_context = leaf.starts_with('[');
        if !self.profile.contexts.is_empty() && is_context != self.profile.has_contexts {
            return Err("headers with and without `[...]` cannot be mixed".to_owned());
        }
        self.profile.has_contexts = is_context;
        self.frames.clear();
        if is_context {
            leaf = self.parse_callers(leaf[1..].strip_suffix(']').ok_or_else(expected)?)?;
        }
        let call = (Location::default(), self.profile.intern_name(leaf));
        self.open.push(Open {
            line,
            call,
            samples: Samples {
                total,
                head,
                ..Samples::default()
            },
        });
        Ok(())
    }

    /// Reads all frames but the last, whose name it returns.
    fn parse_callers<'a>(&mut self, context: &'a str) -> Result<&'a str, String> {
        let mut start = 0;
        for at in memchr::memchr_iter(b'@', context.as_bytes()) {
            let (Some(frame), true) = (
                context[start..at].strip_suffix(' '),
                context[at + 1..].starts_with(' '),
            ) else {
                continue;
            };
            let (name, location) = frame
                .split_once(':')
                .and_then(|(name, place)| Some((name, parse_location(place)?)))
                .filter(|(name, _)| !name.is_empty())
                .ok_or_else(|| {
                    describe_mismatch("a frame `NAME:OFFSET`, with no `:` in the name", frame)
                })?;
            if self.frames.len() == MAX_FRAMES {
                return Err(format!("a context has more than {MAX_FRAMES} frames"));
            }
            self.frames.push(Frame {
                name: self.profile.intern_name(name),
                location,
            });
            start = at + 2;
        }
        match &context[start..] {
            leaf if leaf.is_empty() || leaf.contains(':') => Err(describe_mismatch(
                "the last frame's name, with no `:` in it",
                leaf,
            )),
            leaf => Ok(leaf),
        }
    }

    fn parse_metadata(&mut self, content: &str) -> Result<(), String> {
        let samples = &mut self.open.last_mut().expect("checked by `line`").samples;
        let bad_number = || describe_mismatch("a number after the colon", content);
        match content
            .split_once(':')
            .map(|(key, value)| (key, value.trim_start()))
        {
            Some(("CFGChecksum", value)) => {
                samples.checksum = parse_number(value).ok_or_else(bad_number)?
            }
            Some(("Attributes", value)) => {
                samples.attributes = parse_number(value).ok_or_else(bad_number)?
            }
            _ => {
                return Err(describe_mismatch(
                    "`CFGChecksum:` or `Attributes:` after `!`",
                    content,
                ));
            }
        }
        Ok(())
    }

    fn parse_body(&mut self, line: usize, content: &str) -> Result<(), String> {
        let (location, rest) = content
            .split_once(": ")
            .and_then(|(place, rest)| Some((parse_location(place)?, rest)))
            .ok_or_else(|| {
                describe_mismatch("`OFFSET: COUNT`, with an offset up to 65535", content)
            })?;
        if rest.starts_with("vtables ") {
            // These count the types of receivers, which no report uses.
            return Ok(());
        }
        if !rest.starts_with(|c: char| c.is_ascii_digit() || c == ' ') {
            let (name, total) = named_count(rest)
                .ok_or_else(|| describe_mismatch("a count, or an inlined `NAME:TOTAL`", rest))?;
            if self.open.len() > MAX_INLINING_DEPTH {
                return Err(format!(
                    "calls are inlined more than {MAX_INLINING_DEPTH} deep"
                ));
            }
            let call = (location, self.profile.intern_name(name));
            self.open.push(Open {
                line,
                call,
                samples: Samples {
                    total,
                    ..Samples::default()
                },
            });
            return Ok(());
        }

        let samples = &mut self.open.last_mut().expect("checked by `line`").samples;
        let (count, mut targets) = rest.split_once(' ').unwrap_or((rest, ""));
        let count = parse_number(count)
            .ok_or_else(|| describe_mismatch("a count of up to 64 bits", rest))?;
        samples.add_count(location, None, count);
        while !targets.is_empty() {
            let (name, count);
            (name, count, targets) = first_target(targets.trim_start_matches(' '))
                .ok_or_else(|| describe_mismatch("a target `NAME:COUNT`", targets))?;
            samples.add_count(location, Some(self.profile.intern_name(name)), count);
        }
        Ok(())
    }
}

/// An unmangled name may hold spaces and colons, so it runs to the first word that ends in `:COUNT`.
fn first_target(targets: &str) -> Option<(&str, u64, &str)> {
    let mut end = 0;
    targets.split_inclusive(' ').find_map(|word| {
        let start = end;
        end += word.len();
        let (last_part, count) = word.trim_end_matches(' ').rsplit_once(':')?;
        let name = Some(&targets[..start + last_part.len()]).filter(|name| !name.is_empty())?;
        Some((name, parse_number(count)?, &targets[end..]))
    })
}

fn named_count(text: &str) -> Option<(&str, u64)> {
    let (name, count) = text.rsplit_once(':').filter(|(name, _)| !name.is_empty())?;
    Some((name, parse_number(count)?))
}

fn parse_location(text: &str) -> Option<Location> {
    Some(match text.split_once('.') {
        Some((offset, part)) => Location {
            offset: parse_number(offset)?,
            discriminator: parse_number(part)?,
        },
        None => Location {
            offset: parse_number(text)?,
            discriminator: 0,
        },
    })
}

fn parse_number<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

fn describe_mismatch(requested: &str, found: &str) -> String {
    let found = crate::report::cells::shorten_text(found, 60);
    format!(
        "expected {requested}, found `{}`",
        crate::display::escape_controls(&found)
    )
}
