//! Puts a report in a file. Compilers that share a `-dump-dir` never take one another's names,
//! and a reader never sees half a file.

use std::fs::{self, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use toycc_hooks::Result;

#[derive(Default)]
pub struct Dump {
    pub text: bool,
    pub csv: bool,
    pub directory: Option<PathBuf>,
}

#[derive(Clone, Copy)]
pub enum Format {
    Text,
    Csv,
}

impl Dump {
    /// None if the report is to be printed.
    pub fn format(&self) -> Option<Format> {
        match self.csv {
            true => Some(Format::Csv),
            false => (self.text || self.directory.is_some()).then_some(Format::Text),
        }
    }

    pub fn write_report(
        &self,
        format: Format,
        contents: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let extension = match format {
            Format::Text => "dump",
            Format::Csv => "csv",
        };
        match &self.directory {
            None => toyprof_data::atomic_file::write_file(
                &Path::new("profile").with_extension(extension),
                contents,
            ),
            Some(directory) => write_unique(directory, extension, contents)
                .with_context(|| format!("{}: cannot write the dump", directory.display())),
        }
    }
}

fn write_unique(
    directory: &Path,
    extension: &str,
    contents: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    fs::create_dir_all(directory)?;
    let file = tempfile::Builder::new()
        .prefix("profile.")
        .rand_bytes(12)
        .suffix(".part")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory)?;
    let mut out = BufWriter::new(file.as_file());
    contents(&mut out)?;
    out.into_inner().map_err(|failure| failure.into_error())?;
    let path = file.path().with_extension(extension);
    file.persist_noclobber(path)?;
    Ok(())
}
