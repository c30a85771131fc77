//! Where a subcommand's results and messages go.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anstyle::{AnsiColor, Style};
use anyhow::Context;

use crate::atomic_file;
use crate::palette::Palette;

/// Writes to the file of `-o`, whole or not at all, or else to standard output.
pub fn write_to(
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    match path {
        Some(path) if path != Path::new("-") => atomic_file::write_file(path, write),
        _ => print_buffered(write),
    }
}

/// Writes to standard output, buffered.
pub fn print_buffered(
    write: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, Stdout::default());
    let written = write(&mut out).and_then(|()| Ok(out.flush()?));
    match out.into_parts().0.failure {
        Some(kind) => Err(io::Error::from(kind)).context("standard output"),
        None => written,
    }
}

/// Remembers how a write failed, since serialisers wrap the error in types that hide it.
#[derive(Default)]
struct Stdout {
    failure: Option<io::ErrorKind>,
}

impl Stdout {
    fn record_failure<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| self.failure = Some(error.kind()))
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.record_failure(io::stdout().write_all(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.record_failure(io::stdout().flush())
    }
}

/// The colours for standard output.
pub fn get_palette() -> Palette {
    Palette::for_stream(&io::stdout())
}

/// Prints `note: MESSAGE` on standard error.
pub fn print_note(message: impl Display) {
    print_diagnostic("note", AnsiColor::Cyan.on_default(), message);
}

/// Prints `warning: MESSAGE` on standard error.
pub fn print_warning(message: impl Display) {
    print_diagnostic("warning", AnsiColor::Yellow.on_default(), message);
}

/// Prints `error: MESSAGE` on standard error.
pub fn print_error(message: impl Display) {
    print_diagnostic("error", AnsiColor::Red.on_default(), message);
}

fn print_diagnostic(level: &str, style: Style, message: impl Display) {
    let style = style.bold();
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(anstream::stderr(), "{style}{level}:{style:#} {message}");
}

/// Rejects an `-o` that would replace a file being read with something else.
pub fn keep_inputs(inputs: &[impl AsRef<Path>], output: Option<&Path>) -> anyhow::Result<()> {
    let Some(output) = output.and_then(|path| path.canonicalize().ok()) else {
        return Ok(());
    };
    for input in inputs.iter().map(AsRef::as_ref) {
        anyhow::ensure!(
            !input.canonicalize().is_ok_and(|input| input == output),
            "{}: -o would overwrite this input",
            input.display()
        );
    }
    Ok(())
}
