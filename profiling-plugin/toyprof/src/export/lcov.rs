//! An lcov tracefile with functions, lines and branches, consistent enough for lcov 2.

use std::io::{self, Write};

use crate::coverage::{Coverage, LineCoverage, Ratio, Totals};
use crate::display::escape_controls;

pub fn write_tracefile(coverage: &Coverage, out: &mut dyn Write) -> io::Result<()> {
    for file in &coverage.files {
        let totals = Totals::from_files([file]);
        writeln!(
            out,
            "TN:\nSF:{}",
            escape_controls(&file.path.to_string_lossy())
        )?;
        for (name, (line, _)) in &file.functions {
            writeln!(out, "FN:{line},{}", escape_controls(name))?;
        }
        for (name, (_, calls)) in &file.functions {
            writeln!(out, "FNDA:{calls},{}", escape_controls(name))?;
        }
        write_ratio("FN", totals.functions, out)?;
        file.lines
            .iter()
            .try_for_each(|line| write_branches(line, out))?;
        write_ratio("BR", totals.branches, out)?;
        for line in &file.lines {
            writeln!(out, "DA:{},{}", line.number, line.count)?;
        }
        write_ratio("L", totals.lines, out)?;
        writeln!(out, "end_of_record")?;
    }
    Ok(())
}

fn write_branches(line: &LineCoverage, out: &mut dyn Write) -> io::Result<()> {
    for (block, counts) in line.branches.iter().enumerate() {
        let is_reached = counts.iter().any(|&count| count > 0);
        for (outcome, count) in counts.iter().enumerate() {
            let count: &dyn std::fmt::Display = if is_reached { count } else { &"-" };
            writeln!(out, "BRDA:{},{block},{outcome},{count}", line.number)?;
        }
    }
    Ok(())
}

/// Writes how many items of a `kind` were found, and how many were hit.
fn write_ratio(kind: &str, ratio: Ratio, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{kind}F:{}\n{kind}H:{}", ratio.total, ratio.covered)
}
