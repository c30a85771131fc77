//! A table with a title and aligned columns.

use std::io::{self, Write};

use anstyle::Style;

use crate::display::escape_controls;
use crate::palette::Palette;

/// Rows of numbers, aligned right, followed by texts, aligned left.
pub struct Table {
    title: String,
    number_columns: usize,
    header: Vec<String>,
    rows: Vec<(Style, Vec<String>)>,
}

impl Table {
    pub fn new(title: impl Into<String>, numbers: &[&str], texts: &[&str]) -> Self {
        let header = numbers
            .iter()
            .chain(texts)
            .map(|&name| name.to_owned())
            .collect();
        Self {
            title: title.into(),
            number_columns: numbers.len(),
            header,
            rows: Vec::new(),
        }
    }

    /// Adds a row, whose numbers are shown in `style`.
    pub fn push(&mut self, style: Style, cells: impl IntoIterator<Item = String>) {
        let clean = |cell: String| escape_controls(&cell.replace('\t', " ")).into_owned();
        self.rows
            .push((style, cells.into_iter().map(clean).collect()));
    }

    /// Writes a blank line and the table, or nothing if it has no rows.
    pub fn write_table(&self, palette: &Palette, out: &mut dyn Write) -> io::Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let rows = || {
            self.rows
                .iter()
                .map(|(_, cells)| cells)
                .chain([&self.header])
        };
        let width = |column: usize| rows().map(|cells| cells[column].chars().count()).max();
        let widths: Vec<usize> = (0..self.header.len()).filter_map(width).collect();
        let aligned = |cells: &[String]| {
            let (mut numbers, mut texts) = (String::new(), String::new());
            for (column, (cell, width)) in cells.iter().zip(&widths).enumerate() {
                let padding = " ".repeat(width - cell.chars().count());
                if column < self.number_columns {
                    numbers.extend(["  ", &padding, cell]);
                } else {
                    texts.extend(["  ", cell, &padding]);
                }
            }
            (numbers, texts.trim_end().to_owned())
        };

        let Palette { heading, faint, .. } = palette;
        let (numbers, texts) = aligned(&self.header);
        writeln!(
            out,
            "\n{heading}{}{heading:#}",
            escape_controls(&self.title)
        )?;
        writeln!(out, "{faint}{numbers}{texts}{faint:#}")?;
        for (style, cells) in &self.rows {
            let (numbers, texts) = aligned(cells);
            writeln!(out, "{style}{numbers}{style:#}{texts}")?;
        }
        Ok(())
    }
}
