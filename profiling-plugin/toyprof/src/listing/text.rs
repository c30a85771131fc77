//! Finds the text of a source file, and notices when it is no longer what was compiled.

use std::cell::OnceCell;
use std::fs;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use crate::profile::{Place, Profile, SourceFile};

/// How a file on disk relates to the one that was compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freshness {
    /// It is the same.
    Current,
    /// It was edited, so counts may stand beside the wrong lines.
    Changed,
    /// It cannot be read.
    Missing,
}

/// The lines of a source file.
#[derive(Clone, Debug)]
pub struct SourceText {
    /// Where it was found, or else where it was when compiled.
    pub path: PathBuf,
    /// Whether it is what was compiled.
    pub freshness: Freshness,
    text: String,
    line_starts: Vec<usize>,
}

impl SourceText {
    /// Looks from the directory that the compiler ran in, then from the current one.
    pub fn load(file: &SourceFile) -> Self {
        Self::load_from(file, Path::new(""))
    }

    /// Looks from the directory that the compiler ran in, then from `directory`, and prefers an unchanged
    /// file wherever it is.
    pub fn load_from(file: &SourceFile, directory: &Path) -> Self {
        let compiled = file.directory.join(&file.path);
        // Any other file may have the same last components, so these count only if unchanged.
        let moved = directory.join(file.path.file_name().unwrap_or_default());
        let mut changed = None;
        let suffixes = list_path_suffixes(&compiled).into_iter();
        let candidates = [(compiled.clone(), true), (directory.join(&file.path), true)]
            .into_iter()
            .chain(suffixes.map(|suffix| (directory.join(suffix), false)))
            .chain([(moved, false)]);
        for (path, may_differ) in candidates {
            // Reading a device or a pipe might never end.
            let Some(Ok(bytes)) = path.is_file().then(|| fs::read(&path)) else {
                continue;
            };
            if xxh3_64(&bytes) == file.content_hash || (may_differ && file.content_hash == 0) {
                return Self::new(path, Freshness::Current, &bytes);
            }
            if may_differ {
                changed.get_or_insert((path, bytes));
            }
        }
        match changed {
            Some((path, bytes)) => Self::new(path, Freshness::Changed, &bytes),
            None => Self::new(compiled, Freshness::Missing, b""),
        }
    }

    fn new(path: PathBuf, freshness: Freshness, bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes).into_owned();
        let first = text.len() - text.strip_prefix('\u{feff}').unwrap_or(&text).len();
        // A line ends at LF, CRLF or CR, as it does for the compiler.
        let later = memchr::memchr2_iter(b'\n', b'\r', text.as_bytes())
            .filter(|&end| !text[end..].starts_with("\r\n"))
            .map(|end| end + 1);
        let line_starts = [first]
            .into_iter()
            .chain(later)
            .filter(|&start| start < text.len());
        Self {
            path,
            freshness,
            line_starts: line_starts.collect(),
            text,
        }
    }

    /// How many lines there are.
    pub fn line_count(&self) -> u32 {
        self.line_starts.len().try_into().unwrap_or(u32::MAX)
    }

    /// The text of a line, counting from 1, without its ending.
    pub fn get_line(&self, number: u32) -> Option<&str> {
        let start = *self.line_starts.get((number as usize).checked_sub(1)?)?;
        let end = self
            .line_starts
            .get(number as usize)
            .copied()
            .unwrap_or(self.text.len());
        Some(self.text[start..end].trim_end_matches(['\n', '\r']))
    }

    /// Whether the name is in angle brackets, as that of code without source locations is.
    pub fn is_synthetic(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().as_encoded_bytes();
        name.starts_with(b"<") && name.ends_with(b">")
    }

    /// Whether the path is one that the prebuilt libraries of a Rust or WASI toolchain have.
    pub fn is_standard_library(&self) -> bool {
        const ROOTS: [&str; 4] = ["/rustc", "/rust/deps", "/usr/include", "/usr/lib"];
        const DIRECTORIES: [&str; 8] = [
            "libc-top-half",
            "libc-bottom-half",
            "dlmalloc",
            "sysroot",
            "wasi-sysroot",
            "wasisdk:",
            "compiler-rt",
            "libcxx",
        ];
        ROOTS.iter().any(|root| self.path.starts_with(root))
            || self.freshness == Freshness::Missing
                && self
                    .path
                    .iter()
                    .any(|name| DIRECTORIES.iter().any(|known| name == *known))
    }

    /// What a report must say about this file, if anything.
    pub fn warning(&self) -> Option<String> {
        let problem = match self.freshness {
            Freshness::Current => return None,
            Freshness::Missing if self.is_standard_library() || self.is_synthetic() => return None,
            Freshness::Changed => {
                "the source has changed since it was compiled; compile and run it again"
            }
            Freshness::Missing => "cannot read the source; run toyprof in a directory that has it",
        };
        Some(format!("{}: {problem}", self.path.display()))
    }
}

/// The relative paths of two or more components that `path` ends with, longest first. `path` may be
/// from another machine, and from Windows.
pub fn list_path_suffixes(path: &Path) -> Vec<PathBuf> {
    let text = path.to_string_lossy();
    let components: Vec<_> = text
        .split(['/', '\\'])
        .filter(|name| !name.is_empty())
        .collect();
    let first = components
        .iter()
        .rposition(|&name| name == "..")
        .map_or(0, |index| index + 1);
    (first..components.len().saturating_sub(1))
        .map(|start| components[start..].iter().collect())
        .collect()
}

/// The source files of a profile, each read when it is first needed.
#[derive(Debug)]
pub struct Sources<'a> {
    files: &'a [SourceFile],
    directory: &'a Path,
    texts: Vec<OnceCell<SourceText>>,
}

impl<'a> Sources<'a> {
    /// `directory` is as for [`SourceText::load_from`].
    pub fn new(profile: &'a Profile, directory: &'a Path) -> Self {
        let texts = vec![OnceCell::new(); profile.files.len()];
        Self {
            files: &profile.files,
            directory,
            texts,
        }
    }

    /// The text of one of [`Profile::files`].
    pub fn get_text(&self, file: usize) -> &SourceText {
        self.texts[file].get_or_init(|| SourceText::load_from(&self.files[file], self.directory))
    }

    /// The line of a place without its indentation, or nothing if the file is not what was compiled.
    pub fn get_excerpt(&self, place: Place) -> &str {
        let text = self
            .files
            .get(place.file as usize)
            .map(|_| self.get_text(place.file as usize));
        let current = text.filter(|text| text.freshness == Freshness::Current);
        current
            .and_then(|text| text.get_line(place.line))
            .unwrap_or_default()
            .trim()
    }

    /// What a report must say about the files that it has read.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.texts.iter().filter_map(|text| text.get()?.warning())
    }
}
