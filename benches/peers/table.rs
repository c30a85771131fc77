//! Pairs of builds, what each pair measured on each program, and the Markdown that shows it.

use anyhow::{Context, Result};

use crate::Settings;
use crate::support::{Build, Compiler, Program};

/// A column of a table: a build, held against its base.
#[derive(Clone)]
pub struct Pair {
    pub name: &'static str,
    pub base: Build,
    pub build: Build,
}

impl Pair {
    /// `added` holds the flags that the base does not have.
    pub fn new(name: &'static str, compiler: Compiler, common: &str, added: &str) -> Self {
        let build = Build(compiler, format!("{common} {added}"));
        Self {
            name,
            base: Build::new(compiler, common),
            build,
        }
    }
}

/// How a cell shows a build's figure and its base's.
#[derive(Clone, Copy)]
pub enum Cell {
    /// The increase in percent, with the geometric mean below.
    Percent,
    /// The ratio, with the geometric mean below.
    Times,
    /// The increase, divided by a unit, with the sum below.
    Added(f64),
    /// The base alone, divided by a unit, with the sum below.
    Base(f64),
}

pub struct Table {
    pub columns: Vec<&'static str>,
    /// Each program's name, and for each column the figures of the base and the build.
    pub rows: Vec<(String, Vec<[f64; 2]>)>,
}

impl Table {
    /// Calls `measure` for each program with each distinct build of the pairs that are installed.
    pub fn measure(
        settings: &Settings,
        programs: &[Program],
        pairs: &[Pair],
        measure: impl Fn(&Program, &[&Build]) -> Result<Vec<f64>>,
    ) -> Result<Self> {
        let pairs: Vec<_> = pairs
            .iter()
            .filter(|pair| is_available(pair, settings))
            .collect();
        let mut builds = Vec::new();
        let mut index_of = |build| {
            builds
                .iter()
                .position(|&known| known == build)
                .unwrap_or_else(|| {
                    builds.push(build);
                    builds.len() - 1
                })
        };
        let indices: Vec<_> = pairs
            .iter()
            .map(|pair| [&pair.base, &pair.build].map(&mut index_of))
            .collect();
        let mut rows = Vec::new();
        for program in programs {
            let figures = measure(program, &builds).with_context(|| program.name.clone())?;
            let row = indices.iter().map(|pair| pair.map(|index| figures[index]));
            rows.push((program.name.clone(), row.collect()));
        }
        Ok(Self {
            columns: pairs.iter().map(|pair| pair.name).collect(),
            rows,
        })
    }

    /// Moves the last column to a table of its own, if it is the one named.
    pub fn split_off(&mut self, name: &str) -> Self {
        let at = self.columns.len() - usize::from(self.columns.last() == Some(&name));
        let rows = self
            .rows
            .iter_mut()
            .map(|(program, cells)| (program.clone(), cells.split_off(at)));
        Self {
            rows: rows.collect(),
            columns: self.columns.split_off(at),
        }
    }

    /// The geometric mean of each column's ratios.
    pub fn mean_ratios(&self) -> Vec<f64> {
        let mean = |column: usize| {
            let logs = self
                .rows
                .iter()
                .map(|(_, cells)| (cells[column][1] / cells[column][0]).ln());
            (logs.sum::<f64>() / self.rows.len() as f64).exp()
        };
        (0..self.columns.len()).map(mean).collect()
    }

    /// Prints the table, with a last row that sums it up if it has more than two.
    pub fn print(&self, title: &str, cell: Cell) {
        let show = |&[base, build]: &[f64; 2]| match cell {
            Cell::Percent => format!("{:+.1}%", 100.0 * (build / base - 1.0)),
            Cell::Times => format!("{:.2}x", build / base),
            Cell::Added(unit) => format!("{:.2}", (build - base) / unit),
            Cell::Base(unit) => format!("{:.2}", base / unit),
        };
        let sums = |column: usize| {
            [0, 1].map(|side| self.rows.iter().map(|row| row.1[column][side]).sum())
        };
        let summary = match cell {
            Cell::Percent | Cell::Times => (
                "**geometric mean**".to_owned(),
                self.mean_ratios().iter().map(|&r| [1.0, r]).collect(),
            ),
            Cell::Added(_) | Cell::Base(_) => (
                "**sum**".to_owned(),
                (0..self.columns.len()).map(sums).collect(),
            ),
        };
        let rows = self
            .rows
            .iter()
            .chain((self.rows.len() > 2).then_some(&summary));
        let rows = rows.map(|(name, cells)| {
            [name.clone()]
                .into_iter()
                .chain(cells.iter().map(show))
                .collect()
        });
        if !self.columns.is_empty() {
            print_markdown(
                title,
                &[&["program"], &*self.columns].concat(),
                rows.collect(),
            );
        }
    }
}

pub fn is_available(pair: &Pair, settings: &Settings) -> bool {
    let absent = [pair.base.0, pair.build.0]
        .into_iter()
        .find(|compiler| compiler.path().is_none());
    if let Some(compiler) = absent {
        println!("Skipped `{}`: {compiler:?} is not installed.\n", pair.name);
    }
    absent.is_none() && !(settings.no_peers && pair.build.0 != Compiler::Toycc)
}

/// The first column holds names, and the others numbers.
pub fn print_markdown(title: &str, header: &[&str], mut rows: Vec<Vec<String>>) {
    rows.insert(0, header.iter().map(|&name| name.to_owned()).collect());
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: Vec<_> = (0..header.len()).map(width).collect();
    let rule = widths
        .iter()
        .enumerate()
        .map(|(column, &width)| match column {
            0 => "-".repeat(width),
            _ => "-".repeat(width - 1) + ":",
        });
    rows.insert(1, rule.collect());
    println!("### {title}\n");
    for row in rows {
        let numbers = row
            .iter()
            .zip(&widths)
            .skip(1)
            .map(|(cell, &width)| format!(" {cell:>width$} |"));
        println!(
            "| {:1$} |{2}",
            row[0],
            widths[0],
            numbers.collect::<String>()
        );
    }
    println!();
}
