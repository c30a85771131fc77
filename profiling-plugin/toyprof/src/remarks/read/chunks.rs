//! Cuts files into chunks of whole records, which threads can parse apart. Reading rather than
//! mapping keeps memory flat at any size, and serves pipes too.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::records::Closing;

/// Small enough to stay in a core's cache from the read to the parse.
const CHUNK_BYTES: u64 = 256 << 10;

/// A file with a longer stretch between two `---` is rejected.
const MAX_RECORD_BYTES: usize = 64 << 20;

/// Says where the bytes of a chunk came from.
pub(super) struct Chunk<'a> {
    pub path: &'a Path,
    pub starts_file: bool,
    pub closing: Closing,
}

pub(super) struct Chunks<'a> {
    paths: std::slice::Iter<'a, PathBuf>,
    open: Option<OpenFile<'a>>,
}

struct OpenFile<'a> {
    path: &'a Path,
    reader: Box<dyn Read + Send>,
    /// The beginning of the record in which the last read ended.
    carried: Vec<u8>,
    /// Known once the first chunk is read.
    closing: Option<Closing>,
}

impl<'a> Chunks<'a> {
    pub fn new(paths: &'a [PathBuf]) -> Self {
        Self {
            paths: paths.iter(),
            open: None,
        }
    }

    /// Replaces `bytes` by the next chunk.
    pub fn next(&mut self, bytes: &mut Vec<u8>) -> Result<Option<Chunk<'a>>> {
        let mut file = match self.open.take() {
            Some(file) => file,
            None => match self.paths.next() {
                Some(path) => OpenFile::new(path).with_context(|| path.display().to_string())?,
                None => return Ok(None),
            },
        };
        let path = file.path;
        file.fill_chunk(bytes)
            .with_context(|| path.display().to_string())?;
        let chunk = Chunk {
            path,
            starts_file: file.closing.is_none(),
            closing: *file.closing.get_or_insert_with(|| Closing::of(bytes)),
        };
        if !file.carried.is_empty() {
            self.open = Some(file);
        }
        Ok(Some(chunk))
    }
}

impl<'a> OpenFile<'a> {
    fn new(path: &'a Path) -> io::Result<Self> {
        let reader: Box<dyn Read + Send> = if path == Path::new("-") {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path)?)
        };
        Ok(Self {
            path,
            reader,
            carried: Vec::new(),
            closing: None,
        })
    }

    /// Reads up to the start of a record, which is carried over, or to the end of the file.
    fn fill_chunk(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        const RECORD_START: &[u8] = b"\n--- ";
        bytes.clear();
        bytes.append(&mut self.carried);
        loop {
            let searched = bytes.len().saturating_sub(RECORD_START.len());
            bytes.reserve(CHUNK_BYTES as usize);
            let read = (&mut self.reader).take(CHUNK_BYTES).read_to_end(bytes)?;
            if self.closing.is_none() {
                check_is_text(bytes)?;
            }
            if (read as u64) < CHUNK_BYTES {
                return Ok(());
            }
            if let Some(found) = memchr::memmem::rfind(&bytes[searched..], RECORD_START) {
                self.carried.extend(bytes.drain(searched + found + 1..));
                return Ok(());
            }
            if bytes.len() > MAX_RECORD_BYTES {
                bail!(
                    "no record starts within {} MB; is this a remark file?",
                    MAX_RECORD_BYTES >> 20
                );
            }
        }
    }
}

fn check_is_text(head: &[u8]) -> Result<()> {
    if head.starts_with(b"RMRK") {
        bail!(
            "these remarks are in LLVM's bitstream format; convert them with \
             `llvm-remarkutil bitstream2yaml FILE -o FILE.opt.yaml`, \
             or compile with `-fsave-optimization-record=yaml`"
        );
    }
    if head.iter().take(16).any(|&byte| byte == 0) && head[0] != 0 {
        bail!("this is not UTF-8 text; remarks must be plain YAML, not compressed or in UTF-16");
    }
    Ok(())
}
