//! Reads remark files on all threads, and hands the results over in file order.
//!
//! `chunks` cuts the files, `records` knows the keys of a remark, and `yaml` and `scalar` know the
//! syntax. A general YAML parser is several times slower, and gives up at the first bad record.

mod chunks;
mod records;
mod scalar;
mod yaml;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, bail};

use super::Remark;
use chunks::{Chunk, Chunks};

/// The remark files of one build.
#[derive(Clone, Debug)]
pub struct Files {
    paths: Vec<PathBuf>,
}

/// Hears how reading goes.
pub trait Watcher: Sync {
    /// So many more bytes have been read.
    fn advanced(&self, _bytes: u64) {}
    /// A record was left out. Calls come in file order.
    fn skipped(&self, record: &BadRecord);
}

/// A record that could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadRecord {
    /// The remark file.
    pub path: PathBuf,
    /// The line of that file where the trouble is.
    pub line: usize,
    /// What is wrong.
    pub cause: String,
}

impl fmt::Display for BadRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.path.display(), self.line, self.cause)
    }
}

impl Files {
    /// Takes each file whatever its name, and searches each directory for `*.opt.yaml*`. `-` is
    /// standard input.
    pub fn find(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut found = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            if !path.is_dir() {
                found.push(path.to_owned());
                continue;
            }
            let mut files = search_directory(path, "yaml")?;
            if files.is_empty() {
                // Reading one of these says how to convert them.
                files = search_directory(path, "bitstream")?;
            }
            if files.is_empty() {
                bail!("{}: no *.opt.yaml files in this directory", path.display());
            }
            found.append(&mut files);
        }
        Ok(Self { paths: found })
    }

    /// The files, in the order they are read.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Their total size, as far as it is known beforehand.
    pub fn bytes(&self) -> u64 {
        let sizes = self.paths.iter().filter_map(|path| path.metadata().ok());
        sizes.map(|metadata| metadata.len()).sum()
    }

    /// Reads every record. On any thread, `visit` adds a run of them to a batch; it gets each as a
    /// remark and as text. `consume` then gets the batches one at a time, in file order.
    ///
    /// Bad records go to the `watcher`. They are an error only if there is no good one.
    pub fn scan_records<Batch: Default + Send>(
        &self,
        watcher: &dyn Watcher,
        visit: impl Fn(&mut Batch, &Remark, &str) + Sync,
        consume: impl FnMut(Batch) -> Result<()> + Send,
    ) -> Result<()> {
        const POISONED: &str = "no reader panics";
        // The source numbers its chunks, and is taken away to stop all threads at an error.
        let source = Mutex::new(Some((Chunks::new(&self.paths), 0)));
        let sink = Mutex::new(Sink::new(watcher, consume));
        let work = || -> Result<()> {
            let mut bytes = Vec::new();
            loop {
                let (chunk, number) = match &mut *source.lock().expect(POISONED) {
                    Some((chunks, count)) => {
                        *count += 1;
                        (chunks.next(&mut bytes)?, *count - 1)
                    }
                    None => return Ok(()),
                };
                let Some(chunk) = chunk else { return Ok(()) };
                let parsed = parse_chunk(chunk, &bytes, &visit);
                watcher.advanced(bytes.len() as u64);
                sink.lock().expect(POISONED).accept_chunk(number, parsed)?;
            }
        };
        let outcomes =
            rayon::broadcast(|_| work().inspect_err(|_| *source.lock().expect(POISONED) = None));
        outcomes.into_iter().collect::<Result<()>>()?;
        let sink = sink.into_inner().expect(POISONED);
        match sink.first_bad_path {
            Some(path) if sink.good_records == 0 => {
                bail!("{}: no remark could be read", path.display())
            }
            _ => Ok(()),
        }
    }
}

fn search_directory(directory: &Path, format: &str) -> Result<Vec<PathBuf>> {
    // The second is what clang and lld call the files of link-time optimisation.
    let infixes = [format!(".opt.{format}"), format!("opt.ld.{format}")];
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(directory).sort_by_file_name() {
        let entry = entry
            .with_context(|| format!("{}: cannot search the directory", directory.display()))?;
        let name = entry.file_name().to_string_lossy();
        if infixes.iter().any(|infix| name.contains(infix)) && entry.path().is_file() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

struct ParsedChunk<'a, Batch> {
    chunk: Chunk<'a>,
    batch: Batch,
    good_records: usize,
    /// With lines counted from the start of the chunk.
    bad_records: Vec<BadRecord>,
    lines: usize,
}

fn parse_chunk<'a, Batch: Default>(
    chunk: Chunk<'a>,
    bytes: &[u8],
    visit: impl Fn(&mut Batch, &Remark, &str),
) -> ParsedChunk<'a, Batch> {
    // The strict conversion is many times faster than the lossy one.
    let mut text =
        str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
    if memchr::memchr(b'\r', bytes).is_some() {
        text = Cow::Owned(text.replace("\r\n", "\n").replace('\r', "\n"));
    }
    let (mut batch, mut good_records) = (Batch::default(), 0);
    let syntax_errors = records::read_records(&text, chunk.closing, |remark, record| {
        good_records += 1;
        visit(&mut batch, remark, record);
    });

    let (mut counted, mut lines) = (0, 0);
    let mut lines_before = |offset| {
        lines += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..offset]).count();
        counted = offset;
        lines
    };
    let bad_records = syntax_errors.into_iter().map(|syntax_error| BadRecord {
        path: chunk.path.to_owned(),
        line: lines_before(syntax_error.offset) + 1,
        cause: syntax_error.cause,
    });
    ParsedChunk {
        bad_records: bad_records.collect(),
        lines: lines_before(text.len()),
        chunk,
        batch,
        good_records,
    }
}

/// Puts parsed chunks back in order.
struct Sink<'a, Batch, Consume> {
    watcher: &'a dyn Watcher,
    consume: Consume,
    early: BTreeMap<usize, ParsedChunk<'a, Batch>>,
    next_number: usize,
    lines_before: usize,
    good_records: usize,
    first_bad_path: Option<&'a Path>,
}

impl<'a, Batch, Consume: FnMut(Batch) -> Result<()>> Sink<'a, Batch, Consume> {
    fn new(watcher: &'a dyn Watcher, consume: Consume) -> Self {
        Self {
            watcher,
            consume,
            early: BTreeMap::new(),
            next_number: 0,
            lines_before: 0,
            good_records: 0,
            first_bad_path: None,
        }
    }

    fn accept_chunk(&mut self, number: usize, parsed: ParsedChunk<'a, Batch>) -> Result<()> {
        self.early.insert(number, parsed);
        while let Some(parsed) = self.early.remove(&self.next_number) {
            if parsed.chunk.starts_file {
                self.lines_before = 0;
            }
            for mut record in parsed.bad_records {
                record.line += self.lines_before;
                self.watcher.skipped(&record);
                self.first_bad_path.get_or_insert(parsed.chunk.path);
            }
            self.lines_before += parsed.lines;
            self.good_records += parsed.good_records;
            (self.consume)(parsed.batch)?;
            self.next_number += 1;
        }
        Ok(())
    }
}
