//! A profile at a glance: its hottest functions, lines, branches and whatever else was recorded.

use std::io::{self, Write};

use anstyle::Style;

use super::table::Table;
use super::{ShowOptions, cells, folding_note, inexact_key, select_heaviest, write_notes};
use crate::contexts::{FOLDED_FRAME, call_place};
use crate::listing::{FileCounts, Sources, statements_run};
use crate::profile::{Caller, Context, EventCosts, Profile};

/// The names of generic functions in Rust and C++ can fill several lines.
const MAX_NAME_WIDTH: usize = 80;

/// Writes the summary of a profile.
pub fn write_summary(
    profile: &Profile,
    options: &ShowOptions,
    out: &mut dyn Write,
) -> io::Result<()> {
    let summary = Summary {
        profile,
        options,
        files: FileCounts::of(profile),
        sources: Sources::new(profile, &options.source_directory),
        statements: cells::sum(profile.functions.iter().map(statements_run)),
    };
    writeln!(out, "{}", summary.headline())?;
    let costs = profile
        .events
        .iter()
        .map(|costs| summary.build_cost_table(costs));
    let counts = [
        summary.functions(),
        super::paths::build_summary(profile, options),
        summary.contexts(),
        summary.lines(),
        summary.branches(),
    ];
    for table in costs.chain(counts) {
        table.write_table(&options.palette, out)?;
    }
    let notes = inexact_key(&profile.functions)
        .into_iter()
        .chain(folding_note(profile))
        .chain(super::paths::cut_note(profile));
    write_notes(
        notes.chain(summary.sources.warnings()),
        &options.palette,
        out,
    )
}

const EXCERPT_WIDTH: usize = 60;

struct Summary<'a> {
    profile: &'a Profile,
    options: &'a ShowOptions,
    files: Vec<FileCounts<'a>>,
    sources: Sources<'a>,
    statements: u64,
}

impl Summary<'_> {
    fn headline(&self) -> String {
        fn format_coverage(counts: impl Iterator<Item = u64>) -> String {
            let (ran, all) = counts.fold((0, 0), |(ran, all), n| (ran + n.min(1), all + 1_u64));
            format!("{ran} of {all}")
        }
        let functions = &self.profile.functions;
        let lines = self.files.iter().flat_map(|file| &file.lines);
        let arms = self
            .files
            .iter()
            .flat_map(|file| &file.branches)
            .flat_map(|b| &b.arms);
        format!(
            "{} statements in {} reached {} functions, {} lines and {} branch outcomes.",
            cells::format_count(self.statements, functions.iter().find_map(|f| f.inexact)),
            cells::format_plural(self.profile.runs, "run"),
            format_coverage(functions.iter().map(statements_run)),
            format_coverage(lines.map(|line| line.peak)),
            format_coverage(arms.map(|arm| arm.count)),
        )
    }

    fn get_heat_style(&self, part: u64, whole: u64) -> Style {
        if part >= whole / 10 {
            self.options.palette.hot
        } else {
            Style::new()
        }
    }

    fn build_cost_table(&self, costs: &EventCosts) -> Table {
        let mut table = Table::new(
            format!("Own {}, without callees", costs.event),
            &[&costs.event, "share", "calls", "per call"],
            &["function", "location"],
        );
        let total = cells::sum(costs.own.iter().copied());
        let functions = self.profile.functions.iter().zip(&costs.own);
        for (function, &own) in select_heaviest(functions, self.options.rows, |&(_, &own)| own) {
            let row = [
                cells::format_count(own, function.inexact),
                cells::format_share(own, total),
                cells::format_count(function.calls(), function.inexact),
                format!("{:.1}", own as f64 / function.calls().max(1) as f64),
                cells::shorten_text(&function.name, MAX_NAME_WIDTH).into_owned(),
                cells::format_line(self.profile, function.place),
            ];
            table.push(self.get_heat_style(own, total), row);
        }
        table
    }

    fn functions(&self) -> Table {
        let mut table = Table::new(
            "Hottest functions",
            &["statements", "share", "calls"],
            &["function", "location"],
        );
        for function in select_heaviest(&self.profile.functions, self.options.rows, |f| {
            statements_run(f)
        }) {
            let statements = statements_run(function);
            let row = [
                cells::format_count(statements, function.inexact),
                cells::format_share(statements, self.statements),
                cells::format_count(function.calls(), function.inexact),
                cells::shorten_text(&function.name, MAX_NAME_WIDTH).into_owned(),
                cells::format_line(self.profile, function.place),
            ];
            table.push(self.get_heat_style(statements, self.statements), row);
        }
        table
    }

    fn contexts(&self) -> Table {
        let profile = self.profile;
        let mut table = Table::new(
            "Hottest contexts",
            &["statements", "share", "calls"],
            &["chain of calls"],
        );
        for context in select_heaviest(&profile.contexts, self.options.rows, |c| {
            c.statements_run(profile)
        }) {
            let inexact = profile.functions[context.function as usize].inexact;
            let statements = context.statements_run(profile);
            let row = [
                cells::format_count(statements, inexact),
                cells::format_share(statements, self.statements),
                cells::format_count(context.calls(), inexact),
                self.format_call_chain(context),
            ];
            table.push(self.get_heat_style(statements, self.statements), row);
        }
        table
    }

    /// `main:20 > run:7 > step`, with the middle of a long chain left out.
    fn format_call_chain(&self, leaf: &Context) -> String {
        const INNER_FRAMES: usize = 5;
        let profile = self.profile;
        let name = |context: &Context| &profile.functions[context.function as usize].name;
        let mut frames = vec![name(leaf).clone()];
        let mut caller = leaf.caller;
        while let Some(site) = caller.site() {
            let context = &profile.contexts[site.context as usize];
            frames.push(format!(
                "{}:{}",
                name(context),
                call_place(profile, site).line
            ));
            caller = context.caller;
        }
        if caller == Caller::Folded {
            frames.push(FOLDED_FRAME.to_owned());
        }
        if frames.len() > INNER_FRAMES + 2 {
            let middle = INNER_FRAMES..frames.len() - 1;
            frames.splice(middle.clone(), [format!("({} more)", middle.len())]);
        }
        frames.reverse();
        frames.join(" > ")
    }

    fn lines(&self) -> Table {
        let mut table = Table::new(
            "Hottest lines",
            &["count", "statements"],
            &["location", "source"],
        );
        let lines = self.files.iter().flat_map(|file| &file.lines);
        for line in select_heaviest(lines, self.options.rows, |line| line.statements_run) {
            let row = [
                cells::format_count(line.count, line.inexact),
                cells::format_share(line.statements_run, self.statements),
                cells::format_line(self.profile, line.place),
                cells::shorten_text(self.sources.get_excerpt(line.place), EXCERPT_WIDTH).into(),
            ];
            table.push(
                self.get_heat_style(line.statements_run, self.statements),
                row,
            );
        }
        table
    }

    fn branches(&self) -> Table {
        let mut table = Table::new(
            "Hottest branches",
            &["count"],
            &["mostly", "location", "source"],
        );
        let branches = self.files.iter().flat_map(|file| &file.branches);
        for branch in select_heaviest(branches, self.options.rows, |branch| branch.count) {
            let row = [
                cells::format_count(branch.count, branch.inexact),
                cells::most_frequent_outcome(branch),
                cells::format_location(self.profile, branch.place),
                cells::shorten_text(self.sources.get_excerpt(branch.place), EXCERPT_WIDTH).into(),
            ];
            table.push(Style::new(), row);
        }
        table
    }
}
