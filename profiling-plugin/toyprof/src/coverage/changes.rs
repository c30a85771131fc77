//! Reads the added lines of a unified diff.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

/// The numbers of the lines that a diff adds or changes, by the path that the diff gives.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ChangedLines(BTreeMap<PathBuf, BTreeSet<u32>>);

impl ChangedLines {
    /// Parses the output of `git diff` or `diff -u`.
    pub fn parse(diff: &str) -> Result<Self> {
        let mut files = BTreeMap::<_, BTreeSet<_>>::new();
        let (mut path, mut is_git) = (None, false);
        let mut lines = (1..).zip(diff.trim_start_matches('\u{feff}').lines());
        while let Some((diff_line, text)) = lines.next() {
            is_git |= text.starts_with("diff --git ") || text.starts_with("--- a/");
            if let Some(name) = text.strip_prefix("+++ ") {
                let name = unquote_name(name.split('\t').next().unwrap_or_default());
                path = Some(PathBuf::from(
                    name.strip_prefix("b/").filter(|_| is_git).unwrap_or(&name),
                ));
            } else if text.starts_with("@@") {
                let (mut number, mut remaining) = parse_hunk_header(text)
                    .with_context(|| format!("line {diff_line}: expected `@@ -OLD +NEW @@`"))?;
                let path = path
                    .clone()
                    .with_context(|| format!("line {diff_line}: a hunk before any `+++` line"))?;
                let added = files.entry(path).or_default();
                while remaining > 0 {
                    let (row, text) = lines
                        .next()
                        .with_context(|| format!("line {diff_line}: the hunk is truncated"))?;
                    match text.bytes().next() {
                        Some(b'-' | b'\\') => continue,
                        Some(b'+') => _ = added.insert(number),
                        Some(b' ') | None => {}
                        Some(_) => {
                            bail!("line {row}: expected a line of the hunk at line {diff_line}")
                        }
                    }
                    (number, remaining) = (number.saturating_add(1), remaining - 1);
                }
            }
        }
        ensure!(
            is_git || path.is_some() || diff.trim().is_empty(),
            "not a unified diff"
        );
        Ok(Self(files))
    }

    /// The changed lines of the file at the absolute `path`. A diff's paths are relative to a root
    /// that it does not name, so the longest one that `path` ends with applies.
    pub(super) fn get_lines(&self, path: &Path) -> &BTreeSet<u32> {
        static NO_LINES: BTreeSet<u32> = BTreeSet::new();
        let matching = self
            .0
            .iter()
            .filter(|(name, _)| path.ends_with(name.strip_prefix(".").unwrap_or(name)));
        matching
            .max_by_key(|(name, _)| name.as_os_str().len())
            .map_or(&NO_LINES, |(_, lines)| lines)
    }
}

/// The first line number and the number of lines on the new side.
fn parse_hunk_header(text: &str) -> Option<(u32, u32)> {
    let range = text
        .strip_prefix("@@ -")?
        .split(' ')
        .nth(1)?
        .strip_prefix('+')?;
    let (start, length) = range.split_once(',').unwrap_or((range, "1"));
    Some((start.parse().ok()?, length.parse().ok()?))
}

/// Git quotes a name that has unusual bytes, with C's escapes.
fn unquote_name(name: &str) -> String {
    let Some(quoted) = name
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    else {
        return name.to_owned();
    };
    let (mut rest, mut bytes) = (quoted.as_bytes(), Vec::new());
    loop {
        let byte;
        (byte, rest) = match *rest {
            [
                b'\\',
                a @ b'0'..=b'3',
                b @ b'0'..=b'7',
                c @ b'0'..=b'7',
                ref rest @ ..,
            ] => ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest),
            [b'\\', b't', ref rest @ ..] => (b'\t', rest),
            [b'\\', byte, ref rest @ ..] | [byte, ref rest @ ..] => (byte, rest),
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
        };
        bytes.push(byte);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn added_lines_are_found_whatever_their_text_and_the_files_name() {
        let diff = "--- a/x\n+++ \"b/src/caf\\303\\251 1.c\"\t\n@@ -1,3 +1,3 @@ f\n one\n-two\n+++ two\n\n@@ -9 +9 @@\n-a\n+b";
        for diff in [
            diff.to_owned(),
            format!("\u{feff}{}", diff.replace('\n', "\r\n")),
        ] {
            let changes = ChangedLines::parse(&diff).unwrap();
            assert_eq!(
                changes.get_lines("/repo/src/café 1.c".as_ref()),
                &[2, 9].into()
            );
            assert!(changes.get_lines("/repo/café 1.c".as_ref()).is_empty());
        }
    }

    #[test]
    fn malformed_diffs_are_errors_with_a_line() {
        let get_error = |diff| ChangedLines::parse(diff).unwrap_err().to_string();
        assert_eq!(
            get_error("+++ x\n@@ -1 +1,2 @@\n+a"),
            "line 2: the hunk is truncated"
        );
        assert!(get_error("+++ x\n@@ nonsense").starts_with("line 2: expected"));
        assert_eq!(get_error("int main;"), "not a unified diff");
    }
}
