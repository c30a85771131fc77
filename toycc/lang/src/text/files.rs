//! The text of every file, laid end to end so that one number names a byte in any of them.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;
use toycc_hooks::source::{FileId, Place, SourceFile};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Fallible, fail_at};
use crate::limits;

/// A byte of some file.
pub type Position = u32;

#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub start: Position,
    pub end: Position,
}

impl Span {
    pub fn to(self, last: Span) -> Span {
        Span {
            start: self.start,
            end: last.end,
        }
    }
}

pub struct File {
    pub path: PathBuf,
    pub text: String,
    pub start: Position,
    /// None for a built-in header, which holds no code.
    pub id: Option<FileId>,
    first_invalid_byte: Option<u32>,
    line_starts: Vec<u32>,
}

impl File {
    pub fn line_and_column(&self, position: Position) -> (u32, u32) {
        let offset = position - self.start;
        let line = self.line_starts.partition_point(|&start| start <= offset);
        (line as u32, offset - self.line_starts[line - 1] + 1)
    }

    pub fn line_text(&self, line: u32) -> &str {
        let rest = &self.text[self.line_starts[line as usize - 1] as usize..];
        rest.lines().next().unwrap_or_default()
    }

    pub fn require_utf8(&self) -> Fallible<()> {
        let Some(offset) = self.first_invalid_byte else {
            return Ok(());
        };
        let start = self.start + offset;
        fail_at(Span { start, end: start }, "the file is not UTF-8 text")
    }
}

#[derive(Default)]
pub struct Files {
    files: Vec<Arc<File>>,
    /// By canonical path, or by `<name>` for a built-in header.
    known: FxHashMap<PathBuf, Arc<File>>,
    pub listed: PrimaryMap<FileId, SourceFile>,
}

impl Files {
    pub fn read_file(&mut self, path: &Path) -> io::Result<Arc<File>> {
        // A pipe has no canonical path.
        let key = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if let Some(file) = self.known.get(&key) {
            return Ok(file.clone());
        }
        let room = limits::SOURCE_BYTES.saturating_sub(self.end().into());
        let too_large = || io::Error::other("the source is larger than the limit of 1 GiB");
        let opened = std::fs::File::open(path)?;
        if opened.metadata()?.len() >= room {
            return Err(too_large());
        }
        let mut bytes = Vec::new();
        if opened.take(room).read_to_end(&mut bytes)? as u64 == room {
            return Err(too_large());
        }
        let listed = SourceFile {
            path: path.to_owned(),
            content_hash: xxh3_64(&bytes),
        };
        let id = self.listed.push(listed);
        // gcc ends a line at a lone carriage return too; else a `//` would swallow the file.
        for index in 0..bytes.len() {
            if bytes[index] == b'\r' && bytes.get(index + 1) != Some(&b'\n') {
                bytes[index] = b'\n';
            }
        }
        let unmarked = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        Ok(self.add(key, path.to_owned(), unmarked, Some(id)))
    }

    pub fn built_in(&mut self, name: &str, text: &str) -> Arc<File> {
        let path = PathBuf::from(format!("<{name}>"));
        match self.known.get(&path) {
            Some(file) => file.clone(),
            None => self.add(path.clone(), path, text.as_bytes(), None),
        }
    }

    fn add(&mut self, key: PathBuf, path: PathBuf, bytes: &[u8], id: Option<FileId>) -> Arc<File> {
        let first_invalid_byte = str::from_utf8(bytes)
            .err()
            .map(|bad| bad.valid_up_to() as u32);
        let text = String::from_utf8_lossy(bytes).into_owned();
        let breaks = text
            .match_indices('\n')
            .map(|(offset, _)| offset as u32 + 1);
        let line_starts = std::iter::once(0).chain(breaks).collect();
        let start = self.end();
        let file = Arc::new(File {
            path,
            text,
            start,
            id,
            first_invalid_byte,
            line_starts,
        });
        self.files.push(file.clone());
        self.known.insert(key, file.clone());
        file
    }

    /// Each file owns one position past its text, for its end.
    fn end(&self) -> Position {
        self.files
            .last()
            .map_or(0, |file| file.start + file.text.len() as u32 + 1)
    }

    pub fn find_file(&self, position: Position) -> &File {
        &self.files[self.files.partition_point(|file| file.start <= position) - 1]
    }

    pub fn is_built_in(&self, span: Span) -> bool {
        self.find_file(span.start).id.is_none()
    }

    pub fn get_location(&self, position: Position) -> Place {
        let file = self.find_file(position);
        let (line, column) = file.line_and_column(position);
        Place {
            file: file.id.expect("built-in headers define no functions"),
            line,
            column,
        }
    }
}
