//! The tables of `toyprof coverage`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use anstyle::Style;

use super::{Coverage, FileCoverage, LineCoverage, Ratio, Totals};
use crate::palette::Palette;
use crate::profile::resolve_path;
use crate::report::cells::format_share;
use crate::report::table::Table;

/// The maximum number of line ranges in a cell.
const MAX_RANGE_COUNT: usize = 8;

/// Writes the coverage by file, by directory if there are several, and in total.
pub fn write_table(coverage: &Coverage, palette: &Palette, out: &mut dyn Write) -> io::Result<()> {
    const COLUMNS: [&str; 3] = ["lines", "branches", "functions"];
    let current_directory = resolve_path(".".as_ref());
    let format_path = |path: &Path| match path.strip_prefix(&current_directory) {
        Ok(relative) if relative.as_os_str().is_empty() => ".".to_owned(),
        relative => relative.unwrap_or(path).display().to_string(),
    };
    let mut files = Table::new(
        "Files",
        &COLUMNS,
        &["file", "never ran", "outcomes missed on"],
    );
    let mut by_directory = BTreeMap::<&Path, Vec<&FileCoverage>>::new();
    for file in &coverage.files {
        by_directory
            .entry(file.path.parent().unwrap_or(&file.path))
            .or_default()
            .push(file);
        let texts = [
            format_path(&file.path),
            format_ranges(file, |line| line.count == 0),
            format_ranges(file, |line| {
                line.count > 0 && line.count_outcomes().fraction() < 1.0
            }),
        ];
        files.push(
            Style::new(),
            format_totals(Totals::from_files([file]))
                .into_iter()
                .chain(texts),
        );
    }
    files.write_table(palette, out)?;
    if by_directory.len() > 1 {
        let mut directories = Table::new("Directories", &COLUMNS, &["directory"]);
        for (path, files) in by_directory {
            directories.push(
                Style::new(),
                format_totals(Totals::from_files(files))
                    .into_iter()
                    .chain([format_path(path)]),
            );
        }
        directories.write_table(palette, out)?;
    }
    let mut total = Table::new("Total", &COLUMNS, &[]);
    total.push(
        Style::new(),
        format_totals(Totals::from_files(&coverage.files)),
    );
    total.write_table(palette, out)
}

fn format_totals(totals: Totals) -> [String; 3] {
    let mark = if totals.is_inexact { "~" } else { "" };
    [totals.lines, totals.branches, totals.functions].map(|Ratio { covered, total }| match total {
        0 => "-".to_owned(),
        _ => format!(
            "{mark}{covered}/{total} {:>5}",
            format_share(covered, total)
        ),
    })
}

/// The runs of selected lines, as `3-7, 12`. Lines without code do not end a run.
fn format_ranges(file: &FileCoverage, is_selected: impl Fn(&LineCoverage) -> bool) -> String {
    let runs = file
        .lines
        .chunk_by(|line, next| is_selected(line) == is_selected(next));
    let mut ranges: Vec<_> = runs
        .filter(|run| is_selected(&run[0]))
        .map(|run| match run {
            [first, .., last] => format!("{}-{}", first.number, last.number),
            _ => run[0].number.to_string(),
        })
        .collect();
    if ranges.len() > MAX_RANGE_COUNT {
        let omitted_count = ranges.drain(MAX_RANGE_COUNT..).count();
        ranges.push(format!("and {omitted_count} more"));
    }
    ranges.join(", ")
}
