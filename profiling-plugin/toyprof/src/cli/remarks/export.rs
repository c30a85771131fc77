//! `toyprof remarks export`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::ensure;

use super::reading::{Dedupe, Inputs, Reading};
use crate::cli::output;

/// Write remarks as rows: SQLite, CSV or JSON Lines
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// The format [default: by the output's extension, or else jsonl]
    #[arg(short, long)]
    format: Option<Format>,
    /// Write to FILE rather than standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    dedupe: Dedupe,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// The tables `remarks` and `args` (.db, .sqlite, .sqlite3)
    Sqlite,
    /// One row a remark, under a header (.csv)
    Csv,
    /// One JSON object a line
    #[value(alias = "json", alias = "ndjson")]
    Jsonl,
}

impl Format {
    fn of(path: Option<&Path>) -> Self {
        let extension = path.and_then(Path::extension).unwrap_or_default();
        match extension.to_ascii_lowercase().to_str() {
            Some("db" | "sqlite" | "sqlite3") => Self::Sqlite,
            Some("csv") => Self::Csv,
            _ => Self::Jsonl,
        }
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let path = self.output.as_deref();
        let format = self.format.unwrap_or(Format::of(path));
        let to_terminal = path.is_none() && io::stdout().is_terminal();
        ensure!(
            format != Format::Sqlite || !to_terminal,
            "a database is not for a terminal; name a file with -o"
        );
        let duplicates = self.dedupe.duplicates();
        self.reading
            .select_remarks(&self.inputs.paths, |selection, progress| {
                output::keep_inputs(selection.files.paths(), path)?;
                progress.clear_for(path);
                output::write_to(path, |out| match format {
                    Format::Sqlite => selection.write_sqlite(duplicates, out),
                    Format::Csv => selection.write_csv(duplicates, out),
                    Format::Jsonl => selection.write_json_lines(duplicates, out),
                })
            })
    }
}
