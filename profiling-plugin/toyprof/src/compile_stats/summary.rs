//! The report on one build.

use std::io::{self, Write};

use anstyle::Style;

use super::{Build, FUNCTION_COUNTERS, Function, Layout, format_seconds};
use crate::report::cells::{format_plural, format_share};
use crate::report::{select_heaviest, table::Table};

/// Writes the worst functions and stages, and the total of each counter.
pub fn summarise_build(build: &Build, layout: &Layout, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", format_headline(build))?;
    let plain = Style::new();

    let mut slowest = Table::new(
        "Slowest functions",
        &["time", "share"],
        &["function", "mostly in", "file"],
    );
    for (key, function) in select_heaviest(&build.functions, layout.rows, |(_, function)| {
        function.nanoseconds
    }) {
        let time = function.nanoseconds;
        let worst = build
            .self_times(function.stages.iter().copied())
            .into_iter()
            .max_by_key(|&(_, own)| own);
        let worst = worst.map_or(String::new(), |(stage, own)| {
            format!(
                "{} {}",
                stage.rsplit('/').next().unwrap_or(stage),
                format_share(own, time)
            )
        });
        slowest.push(
            plain,
            [
                format_seconds(time),
                format_share(time, build.nanoseconds),
                key.name.clone(),
                worst,
                key.file.clone(),
            ],
        );
    }

    let has_costs = build
        .functions
        .values()
        .all(|function| function.spill_cost().is_some());
    let (title, badness): (_, fn(&Function) -> u64) = match has_costs {
        true => ("Functions with the highest spill cost", |function| {
            function.spill_cost().unwrap_or(0)
        }),
        false => (
            "Functions with the most spills and reloads",
            Function::stack_accesses,
        ),
    };
    let mut spilling = Table::new(title, &FUNCTION_COUNTERS, &["function", "file"]);
    for (key, function) in select_heaviest(&build.functions, layout.rows, |(_, function)| {
        badness(function)
    }) {
        let numbers = function
            .counters
            .map(|count| count.map_or("-".to_owned(), |count| count.to_string()));
        spilling.push(
            plain,
            numbers
                .into_iter()
                .chain([key.name.clone(), key.file.clone()]),
        );
    }

    let mut stages = Table::new(
        "Slowest stages, without the stages inside them",
        &["time", "share"],
        &["stage"],
    );
    for (stage, time) in select_heaviest(build.self_stage_times(), layout.rows, |&(_, time)| time) {
        stages.push(
            plain,
            [
                format_seconds(time),
                format_share(time, build.nanoseconds),
                stage.to_owned(),
            ],
        );
    }

    let mut counters = Table::new("Counters", &["total"], &["counter"]);
    for (name, total) in &build.counters {
        counters.push(plain, [total.to_string(), name.clone()]);
    }
    [slowest, spilling, stages, counters]
        .iter()
        .try_for_each(|table| table.write_table(&layout.palette, out))
}

pub(super) fn format_headline(build: &Build) -> String {
    let mut parts = vec![format_plural(build.dumps, "dump")];
    parts.extend((build.nanoseconds > 0).then(|| format_seconds(build.nanoseconds)));
    parts.push(match build.functions.len() {
        0 => "no functions (`-dgranularity func` lists them)".to_owned(),
        functions => format_plural(functions as u64, "function"),
    });
    parts.join(", ")
}
