//! `-Rpass` and `-fsave-optimization-record`: shows and saves the remarks of every plugin and of
//! the front end, and adds those about the register allocator and the size of the code.

mod record;
mod size;
mod spills;

use std::cmp::Reverse;
use std::path::PathBuf;

use anyhow::Context;
use regex::Regex;
use toycc_hooks::{
    Console, Flag, FunctionEnd, FunctionView, ModuleEnd, ModuleStart, Needs, Outcome, Plugin,
    RemarkKind, Result, Stage, companion_path,
};
use toyprof_data::display::escape_controls;
use toyprof_data::remarks::{Arg, Remark as Record};

/// In the order of [`RemarkKind`].
const SHOW_FLAGS: [&str; 3] = ["-Rpass", "-Rpass-missed", "-Rpass-analysis"];
const PASSES_FLAG: &str = "-foptimization-record-passes";
const THRESHOLD_FLAG: &str = "-fdiagnostics-hotness-threshold";

const FLAGS: &[Flag] = &[
    Flag::joined(SHOW_FLAGS[0], "RE", "Show what the passes that match did"),
    Flag::joined(SHOW_FLAGS[1], "RE", "Show what they could not do"),
    Flag::joined(SHOW_FLAGS[2], "RE", "Show what they found"),
    Flag::switch(
        "-fsave-optimization-record",
        "Write every remark to OUT.opt.yaml",
    ),
    Flag::joined(
        PASSES_FLAG,
        "RE",
        "Write only those of the passes that match",
    ),
    Flag::joined(
        THRESHOLD_FLAG,
        "N",
        "Leave out remarks on code that ran fewer than N times",
    ),
];

#[derive(Default)]
pub struct Output {
    /// For each [`RemarkKind`], the passes to show.
    filters: [Option<Regex>; 3],
    save: bool,
    saved_passes: Option<Regex>,
    threshold: u64,
    /// Whether anybody will read the remarks on spills, and those on size.
    wants_spills: bool,
    wants_size: bool,
    has_hotness: bool,
    /// Each line for the terminal, with its hotness and then its estimated cost.
    shown: Vec<([u64; 2], String)>,
    /// For each module, its output if it has its own, and its YAML.
    records: Vec<(Option<PathBuf>, String)>,
    /// The module's spills, which wait for their share of the total.
    parts: Vec<Part>,
}

struct Part {
    record: Record<'static>,
    /// Indexes [`spills::TOTAL_KEYS`].
    measure: usize,
    amount: u64,
    /// Where among the arguments the share goes.
    position: usize,
}

impl Output {
    fn is_pass_saved(&self, pass: &str) -> bool {
        self.save
            && self
                .saved_passes
                .as_ref()
                .is_none_or(|it| it.is_match(pass))
    }

    fn is_pass_shown(&self, kind: RemarkKind, pass: &str) -> bool {
        let filter = self.filters[kind as usize].as_ref();
        filter.is_some_and(|filter| filter.is_match(pass))
    }

    fn put_parts(&mut self) {
        const WHOLES: [&str; 2] = [
            "% of all executed spills and reloads",
            "% of all estimated spills and reloads",
        ];
        let mut totals = [0.0; 2];
        for part in &self.parts {
            totals[part.measure] += part.amount as f64;
        }
        for mut part in std::mem::take(&mut self.parts) {
            if part.amount > 0 {
                let percent = 100.0 * part.amount as f64 / totals[part.measure];
                let share = [
                    Arg::text(if percent < 1.0 { ": under " } else { ": " }),
                    Arg::new("Percent", percent.round().max(1.0).to_string()),
                    Arg::text(WHOLES[part.measure]),
                ];
                part.record.args.splice(part.position..part.position, share);
            }
            self.add_record(&part.record, RemarkKind::Missed, true, part.amount);
        }
    }

    fn add_record(&mut self, record: &Record, kind: RemarkKind, is_exact: bool, cost: u64) {
        let hotness = record.hotness.unwrap_or(0);
        if hotness < self.threshold {
            return;
        }
        if self.is_pass_saved(&record.pass)
            && let Some((_, yaml)) = self.records.last_mut()
        {
            record.write_yaml(yaml);
        }
        if self.is_pass_shown(kind, &record.pass) {
            let line = record::format_line(record, is_exact, SHOW_FLAGS[kind as usize]);
            self.shown.push(([hotness, cost], line));
        }
    }
}

impl Plugin for Output {
    type State = Option<crate::allocation::Pressure>;

    fn name(&self) -> &'static str {
        "remarks"
    }

    fn flags(&self) -> &'static [Flag] {
        FLAGS
    }

    fn set_flag(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let value = value.unwrap_or_default();
        match SHOW_FLAGS.iter().position(|&flag| flag == name) {
            Some(kind) => self.filters[kind] = Some(Regex::new(value)?),
            None if name == THRESHOLD_FLAG => {
                self.threshold = value
                    .parse()
                    .ok()
                    .with_context(|| format!("`{value}` is not a count"))?;
            }
            None if name == PASSES_FLAG => {
                (self.save, self.saved_passes) = (true, Some(Regex::new(value)?))
            }
            None => self.save = true,
        }
        let analyses =
            |pass| self.is_pass_saved(pass) || self.is_pass_shown(RemarkKind::Analysis, pass);
        (self.wants_spills, self.wants_size) = (
            analyses(spills::PASS) || self.is_pass_shown(RemarkKind::Missed, spills::PASS),
            size::PASSES.into_iter().any(analyses),
        );
        Ok(())
    }

    fn needs(&self) -> Needs {
        let mut needs = Needs::empty();
        needs.set(
            Needs::REMARKS,
            self.save || self.filters.iter().any(Option::is_some),
        );
        needs.set(Needs::OBSERVE, self.wants_spills || self.wants_size);
        needs.set(Needs::VARIABLES, self.wants_spills);
        needs
    }

    fn begin_module(&mut self, start: &mut ModuleStart) -> Result<()> {
        let output = start.description.output.map(PathBuf::from);
        if self.save && self.records.last().is_none_or(|(last, _)| *last != output) {
            self.records.push((output, String::new()));
        }
        Ok(())
    }

    fn before_stage(&self, pressure: &mut Self::State, stage: Stage, view: &mut FunctionView) {
        if stage == Stage::Generate && self.wants_spills {
            *pressure = spills::estimate_pressure(view);
        }
    }

    fn after_stage(
        &self,
        pressure: &mut Self::State,
        stage: Stage,
        _: Outcome,
        view: &mut FunctionView,
    ) {
        if stage == Stage::Generate && self.wants_spills {
            spills::emit_spill_remarks(view, pressure.take().as_ref());
        }
        if stage == Stage::Generate && self.wants_size {
            size::emit_size_remark(view);
        }
    }

    fn end_function(&mut self, _: Self::State, end: &mut FunctionEnd) -> Result<()> {
        for remark in end.remarks {
            self.has_hotness |= remark.hotness.is_some();
            if !self.is_pass_saved(remark.pass) && !self.is_pass_shown(remark.kind, remark.pass) {
                continue;
            }
            let record = record::create_record(remark, &end.function.name, end.program);
            let keys = spills::TOTAL_KEYS.into_iter().enumerate();
            let mut keys = keys.filter(|_| remark.pass == spills::PASS);
            match keys.find_map(|(index, key)| Some((index, record.arg(key)?.value.parse().ok()?)))
            {
                Some((measure, amount)) => self.parts.push(Part {
                    record: record::to_owned_record(record),
                    measure,
                    amount,
                    position: remark.arguments.len(),
                }),
                None => {
                    let is_exact = remark.hotness.is_some_and(|weight| weight.is_exact);
                    self.add_record(&record, remark.kind, is_exact, 0);
                }
            }
        }
        Ok(())
    }

    fn end_module(&mut self, _: &mut ModuleEnd) -> Result<()> {
        self.put_parts();
        Ok(())
    }

    fn report(&mut self, console: &mut Console) -> Result<()> {
        // A compiler that has only a `Context` ends no module.
        self.put_parts();
        if self.threshold > 0 && !self.has_hotness {
            let advice = "needs counts; give a profile with `-fprofile-annotate`";
            writeln!(console.err, "warning: `{THRESHOLD_FLAG}` {advice}")?;
        }
        self.shown.sort_by_key(|&(rank, _)| Reverse(rank));
        for (_, line) in self.shown.drain(..) {
            writeln!(console.err, "{}", escape_controls(&line))?;
        }
        for (output, yaml) in &self.records {
            let path = companion_path(output.as_deref().unwrap_or(console.output), ".opt.yaml");
            toyprof_data::atomic_file::write_file(
                &path,
                |out| Ok(out.write_all(yaml.as_bytes())?),
            )?;
        }
        Ok(())
    }
}
