//! A diff for people: the totals, a table by type of remark, and the hottest differences.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use super::{Diff, Difference};
use crate::display::{escape_controls, format_grouped};
use crate::palette::Palette;
use crate::remarks::{Kind, Remark, demangle_symbol};

impl Diff<'_> {
    /// Writes the summary, with at most `top` rows in each list.
    pub fn write_summary(
        &self,
        top: usize,
        palette: &Palette,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        if self.is_empty() {
            return writeln!(out, "no differences");
        }
        let mut totals = [0; 3];
        let mut by_type = BTreeMap::<_, [u64; 3]>::new();
        for difference in &self.differences {
            let record = difference.latest();
            let column = match difference {
                Difference::Added(_) => 0,
                Difference::Removed(_) => 1,
                Difference::Changed { .. } => 2,
            };
            totals[column] += 1;
            let key = (
                &self.store[record.pass],
                &self.store[record.name],
                record.kind,
            );
            by_type.entry(key).or_default()[column] += 1;
        }
        let [added, removed, changed] = totals.map(format_grouped);
        let misses = format_grouped(self.new_misses() as u64);
        writeln!(
            out,
            "{added} added ({misses} missed), {removed} removed, {changed} changed"
        )?;

        let Palette { heading, faint, .. } = palette;
        let mut by_type: Vec<_> = by_type.into_iter().collect();
        by_type.sort_by_key(|(_, counts)| Reverse(counts.iter().sum::<u64>()));
        writeln!(
            out,
            "\n{heading}    added   removed   changed  kind      remark{heading:#}"
        )?;
        for ((pass, name, kind), counts) in by_type.iter().take(top) {
            let [added, removed, changed] = counts.map(format_grouped);
            let (kind, pass, name) = (
                kind.family().tag(),
                escape_controls(pass),
                escape_controls(name),
            );
            writeln!(
                out,
                "{added:>9} {removed:>9} {changed:>9}  {kind:8}  {pass}/{name}"
            )?;
        }
        write_rest(by_type.len(), top, palette, out)?;

        let mut sections = [const { Vec::new() }; SECTIONS.len()];
        for difference in &self.differences {
            sections[section_of(difference)].push(difference);
        }
        for (title, differences) in SECTIONS
            .iter()
            .zip(sections)
            .filter(|(_, list)| !list.is_empty())
        {
            writeln!(out, "\n{heading}{title}{heading:#}")?;
            for difference in differences.iter().take(top) {
                let remark = self.store.get_remark(difference.latest());
                write_remark(&remark, difference, palette, out)?;
                if let Difference::Changed { old, .. } = difference {
                    writeln!(
                        out,
                        "      {faint}was: {}{faint:#}",
                        format_message(&self.store.get_remark(old))
                    )?;
                }
            }
            write_rest(differences.len(), top, palette, out)?;
        }
        Ok(())
    }
}

const SECTIONS: [&str; 6] = [
    "Newly missed",
    "No longer applied",
    "No longer missed",
    "Newly applied",
    "Changed",
    "Analyses",
];

fn section_of(difference: &Difference) -> usize {
    match (difference, difference.latest().kind.family()) {
        (Difference::Added(_), Kind::Missed) => 0,
        (Difference::Removed(_), Kind::Passed) => 1,
        (Difference::Removed(_), Kind::Missed) => 2,
        (Difference::Added(_), Kind::Passed) => 3,
        (Difference::Changed { .. }, _) => 4,
        _ => 5,
    }
}

fn write_remark(
    remark: &Remark,
    difference: &Difference,
    palette: &Palette,
    out: &mut dyn Write,
) -> io::Result<()> {
    let sign = match difference {
        Difference::Added(_) => '+',
        Difference::Removed(_) => '-',
        Difference::Changed { .. } => '~',
    };
    let style = match section_of(difference) {
        0 | 1 => palette.hot,
        2 | 3 => palette.good,
        _ => palette.warning,
    };
    let place =
        (remark.location.as_ref()).map_or(String::new(), |location| format!("{location}: "));
    let mut details = format!("{}/{}", remark.pass, remark.name);
    if let Some(hotness) = remark.hotness.filter(|&hotness| hotness > 0) {
        let mark = if remark.is_inexact() { "~" } else { "" };
        details += &format!(", hotness {mark}{}", format_grouped(hotness));
    }
    let faint = palette.faint;
    writeln!(
        out,
        "  {style}{sign}{style:#} {}in {}: {} {faint}[{}]{faint:#}",
        escape_controls(&place),
        escape_controls(&demangle_symbol(&remark.function)),
        format_message(remark),
        escape_controls(&details),
    )
}

fn format_message(remark: &Remark) -> String {
    let words: String = remark
        .args
        .iter()
        .map(|arg| demangle_symbol(&arg.value))
        .collect();
    escape_controls(words.trim_end()).into_owned()
}

fn write_rest(count: usize, top: usize, palette: &Palette, out: &mut dyn Write) -> io::Result<()> {
    if count <= top {
        return Ok(());
    }
    let faint = palette.faint;
    writeln!(
        out,
        "  {faint}and {} more{faint:#}",
        format_grouped((count - top) as u64)
    )
}
