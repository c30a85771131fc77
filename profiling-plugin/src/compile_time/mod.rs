//! The compile-time profiler: `-dtimings`, `-dcounters` and `-dprofile`, in the layout of OxCaml's
//! `Profile`, and `-ftime-trace`.

mod counters;
#[cfg(feature = "dumps")]
mod csv;
#[cfg(feature = "dumps")]
mod dump;
mod text;
#[cfg(feature = "dumps")]
mod trace;
mod tree;

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use toycc_hooks::{
    Console, Flag, FunctionEnd, FunctionView, Needs, Outcome, Plugin, Result, Span, Stage,
};

#[cfg(feature = "dumps")]
use dump::{Dump, Format};
#[cfg(feature = "dumps")]
pub use trace::Tracer;
use tree::Tree;

const FLAGS: &[Flag] = &[
    Flag::switch("-dtimings", "Print the time of each stage"),
    Flag::switch("-dcounters", "Print spills, reloads, moves and sizes"),
    Flag::switch("-dprofile", "Print times, memory and counters"),
    Flag::value(
        "-dgranularity",
        "file|func|block",
        "Give each of these its own rows",
    ),
    Flag::value("-dtimings-precision", "N", "Print times with N decimals"),
    #[cfg(feature = "dumps")]
    Flag::switch(
        "-dump-into-file",
        "Write to profile.dump instead of printing",
    ),
    #[cfg(feature = "dumps")]
    Flag::switch("-dump-into-csv", "Write to profile.csv instead of printing"),
    #[cfg(feature = "dumps")]
    Flag::value(
        "-dump-dir",
        "DIR",
        "Write into DIR, under a name that no other compiler takes",
    ),
];

/// Microseconds show every stage of a small program.
const TEXT_DECIMALS: u32 = 6;
/// The clock's own resolution, so that sums over a build lose nothing.
const MAX_DECIMALS: u32 = 9;

#[derive(Default)]
pub struct Profiler {
    chosen: Columns,
    granularity: Granularity,
    decimals: Option<u32>,
    #[cfg(feature = "dumps")]
    dump: Dump,
    /// When the first flag was set, or the last report made.
    began: Option<Instant>,
    tree: Tree,
    /// The functions whose edits could not be placed in blocks.
    unplaced: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Columns {
    time: bool,
    memory: bool,
    counters: bool,
}

/// The smallest unit that has its own rows in the timing tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Granularity {
    /// A source file.
    #[default]
    File,
    /// A function.
    Function,
    /// A block of machine code.
    Block,
}

impl Profiler {
    /// A dump with no column chosen has the two that `toyprof compile-stats` reads.
    fn columns(&self) -> Columns {
        #[cfg(feature = "dumps")]
        if self.chosen == Columns::default() && self.dump.format().is_some() {
            return Columns {
                time: true,
                memory: false,
                counters: true,
            };
        }
        self.chosen
    }

    /// Placing edits in blocks takes Cranelift's listing, and making that is billed to `emit`. So
    /// beside `-dtimings` it is done only when blocks, or all the columns, are asked for.
    fn places_edits(&self) -> bool {
        let Columns {
            time,
            memory,
            counters,
        } = self.columns();
        counters && (!time || memory || self.granularity == Granularity::Block)
    }
}

impl Plugin for Profiler {
    type State = counters::Placement;

    fn name(&self) -> &'static str {
        "compile_time"
    }

    fn flags(&self) -> &'static [Flag] {
        FLAGS
    }

    fn set_flag(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        self.began.get_or_insert_with(Instant::now);
        match (name, value.unwrap_or_default()) {
            ("-dtimings", _) => self.chosen.time = true,
            ("-dcounters", _) => self.chosen.counters = true,
            ("-dprofile", _) => {
                self.chosen = Columns {
                    time: true,
                    memory: true,
                    counters: true,
                }
            }
            ("-dgranularity", "file") => self.granularity = Granularity::File,
            ("-dgranularity", "func") => self.granularity = Granularity::Function,
            ("-dgranularity", "block") => self.granularity = Granularity::Block,
            ("-dgranularity", other) => bail!("expected file, func or block, not `{other}`"),
            ("-dtimings-precision", text) => {
                let decimals = text
                    .parse()
                    .ok()
                    .filter(|&decimals| decimals <= MAX_DECIMALS);
                let expected =
                    || format!("expected a number from 0 to {MAX_DECIMALS}, not `{text}`");
                self.decimals = Some(decimals.with_context(expected)?);
            }
            #[cfg(feature = "dumps")]
            ("-dump-into-file", _) => self.dump.text = true,
            #[cfg(feature = "dumps")]
            ("-dump-into-csv", _) => self.dump.csv = true,
            #[cfg(feature = "dumps")]
            ("-dump-dir", directory) => self.dump.directory = Some(directory.into()),
            _ => bail!("unknown flag `{name}`"),
        }
        Ok(())
    }

    fn needs(&self) -> Needs {
        let Columns {
            time,
            memory,
            counters,
        } = self.columns();
        let mut needs = Needs::empty();
        // The spans are also what gives counters their rows.
        needs.set(Needs::TIME, time || counters);
        needs.set(Needs::MEMORY, memory);
        needs.set(Needs::COUNTERS | Needs::OBSERVE, counters);
        needs.set(Needs::LISTING, self.places_edits());
        needs
    }

    fn before_phase(&mut self, name: &str) {
        self.tree.open_phase(name);
    }

    fn after_phase(&mut self, span: &Span, _: Outcome) {
        self.tree.close_phase(span.cost);
    }

    fn before_stage(&self, _: &mut Self::State, stage: Stage, view: &mut FunctionView) {
        if stage == Stage::ALL[0] {
            counters::count_ir("translate", view);
        }
    }

    fn after_stage(
        &self,
        placement: &mut Self::State,
        stage: Stage,
        outcome: Outcome,
        view: &mut FunctionView,
    ) {
        if outcome == Outcome::Succeeded {
            counters::count_stage_output(stage, view);
        }
        if stage == Stage::Generate {
            let detail = self.places_edits().then_some(self.granularity);
            *placement = counters::count_edits(detail, view);
        }
    }

    fn end_function(&mut self, placement: Self::State, end: &mut FunctionEnd) -> Result<()> {
        let name = (self.granularity != Granularity::File).then_some(&*end.function.name);
        self.tree.add_function(name, end.spans, end.counters);
        if placement == counters::Placement::Failed {
            self.unplaced.push(end.function.name.clone());
        }
        Ok(())
    }

    fn report(&mut self, console: &mut Console) -> Result<()> {
        for name in self.unplaced.drain(..) {
            writeln!(
                console.err,
                "warning: `{name}` has no counters by block and no spill cost: its listing could not be read"
            )?;
        }
        let wall = self
            .began
            .replace(Instant::now())
            .map_or(Duration::ZERO, |began| began.elapsed());
        let (rows, columns) = (
            std::mem::take(&mut self.tree).into_rows(wall),
            self.columns(),
        );
        let write_text = |out: &mut dyn Write| {
            Ok(text::write_rows(
                &rows,
                columns,
                self.decimals.unwrap_or(TEXT_DECIMALS),
                out,
            )?)
        };
        #[cfg(feature = "dumps")]
        if let Some(format) = self.dump.format() {
            // Compilers that share a -dump-dir may have different files at one relative path.
            let directory =
                (self.dump.directory.as_ref()).and_then(|_| std::env::current_dir().ok());
            return self.dump.write_report(format, |out| match format {
                Format::Csv => csv::write_rows(
                    &rows,
                    columns,
                    self.decimals.unwrap_or(MAX_DECIMALS),
                    directory.as_deref(),
                    out,
                ),
                Format::Text => write_text(out),
            });
        }
        write_text(console.out)
    }
}
