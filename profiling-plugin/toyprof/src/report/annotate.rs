//! The source, with each line's count in the margin and each branch's below it.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anstyle::Style;

use super::{cells, inexact_key, write_notes};
use crate::display::escape_controls;
use crate::listing::{Branch, FileCounts, SourceText, Sources};
use crate::palette::Palette;
use crate::profile::Profile;

/// What [`annotate_sources`] shows.
#[derive(Clone, Debug, Default)]
pub struct AnnotateOptions {
    /// Only these of [`Profile::functions`], rather than whole files.
    pub functions: Option<BTreeSet<usize>>,
    /// Leave out the branches.
    pub lines_only: bool,
    /// The colours.
    pub palette: Palette,
}

/// Writes each source file that holds code, with its counts.
pub fn annotate_sources(
    profile: &Profile,
    sources: &Sources,
    options: &AnnotateOptions,
    out: &mut dyn Write,
) -> io::Result<()> {
    let is_chosen = |index: &usize| {
        options
            .functions
            .as_ref()
            .is_none_or(|set| set.contains(index))
    };
    let files = FileCounts::of(profile);
    let hottest = files
        .iter()
        .flat_map(|file| &file.lines)
        .map(|line| line.count)
        .max();
    let Palette {
        heading, warning, ..
    } = options.palette;
    let mut gap = "";
    for (index, counts) in files.iter().enumerate() {
        if !counts
            .lines
            .iter()
            .map(|line| &line.function)
            .chain(&counts.functions)
            .any(is_chosen)
        {
            continue;
        }
        let text = sources.get_text(index);
        let path = profile.files[index].path.to_string_lossy();
        writeln!(out, "{gap}{heading}{}{heading:#}", escape_controls(&path))?;
        gap = "\n";
        if let Some(problem) = text.warning() {
            writeln!(out, "{warning}{}{warning:#}", escape_controls(&problem))?;
        }

        let counted = counts.lines.iter().map(|line| line.place.line);
        let mut numbers: BTreeSet<u32> = (1..=text.line_count()).chain(counted).collect();
        if options.functions.is_some() {
            let chosen = counts.functions.iter().filter(|index| is_chosen(index));
            let spans = chosen.map(|&index| &profile.functions[index]);
            let spans = spans.map(|f| f.place.line..=f.end_line.max(f.place.line));
            numbers = spans
                .flat_map(|span| numbers.range(span))
                .copied()
                .collect();
        }
        let count_widths = counts
            .lines
            .iter()
            .map(|l| cells::format_count(l.count, l.inexact).len());
        let listing = Listing {
            counts,
            text,
            options,
            hot_count: hottest.unwrap_or(0) / 10,
            count_width: count_widths.max().unwrap_or(0),
            number_width: numbers.last().map_or(0, |last| last.to_string().len()),
        };
        numbers
            .into_iter()
            .try_for_each(|number| listing.write_line(number, out))?;
    }
    let shown = (0..profile.functions.len())
        .filter(is_chosen)
        .map(|i| &profile.functions[i]);
    write_notes(inexact_key(shown), &options.palette, out)
}

struct Listing<'a> {
    counts: &'a FileCounts<'a>,
    text: &'a SourceText,
    options: &'a AnnotateOptions,
    hot_count: u64,
    count_width: usize,
    number_width: usize,
}

impl Listing<'_> {
    fn write_line(&self, number: u32, out: &mut dyn Write) -> io::Result<()> {
        let &Self {
            count_width,
            number_width,
            ..
        } = self;
        let Palette {
            hot,
            warning,
            faint,
            ..
        } = self.options.palette;
        let line = self.counts.get_line(number);
        let count = line.map_or_else(String::new, |line| {
            cells::format_count(line.count, line.inexact)
        });
        let style = match line {
            Some(line) if line.peak == 0 => warning,
            Some(line) if line.count > self.hot_count => hot,
            _ => Style::new(),
        };
        let source = self.text.get_line(number).unwrap_or_default();
        let gap = if source.is_empty() { "" } else { " " };
        write!(out, "{style}{count:>count_width$}{style:#} ")?;
        write!(out, "{faint}| {number:>number_width$} |{faint:#}")?;
        let between_tabs: Vec<_> = source.split('\t').map(escape_controls).collect();
        writeln!(out, "{gap}{}", between_tabs.join("\t"))?;

        if self.options.lines_only {
            return Ok(());
        }
        for branch in self
            .counts
            .branches_on(number)
            .iter()
            .filter(|branch| branch.count > 0)
        {
            let pointer = format_caret(source, branch.place.column);
            for note in branch_notes(branch) {
                let margin = format_args!("{:count_width$} | {:number_width$} |", "", "");
                writeln!(
                    out,
                    "{faint}{margin} {pointer} {}{faint:#}",
                    escape_controls(&note)
                )?;
            }
        }
        Ok(())
    }
}

/// A `^` under a column of `source`. Tabs are kept, so that it lines up at any tab width.
fn format_caret(source: &str, column: u32) -> String {
    const FURTHEST: u32 = 200;
    if column > FURTHEST {
        return format!("column {column}:");
    }
    let before = source
        .char_indices()
        .take_while(|&(offset, _)| offset + 1 < column as usize);
    before
        .map(|(_, c)| if c == '\t' { c } else { ' ' })
        .chain(['^'])
        .collect()
}

/// One note for a condition, and one for each case of a switch.
fn branch_notes(branch: &Branch) -> Vec<String> {
    let arms = branch.arms.iter().map(|arm| {
        let count = cells::format_count(arm.count, branch.inexact);
        format!(
            "{}: {count} ({})",
            arm.label,
            cells::format_share(arm.count, branch.count)
        )
    });
    let arms: Vec<_> = arms.collect();
    if branch.is_switch {
        arms
    } else {
        vec![arms.join(", ")]
    }
}
