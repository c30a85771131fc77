//! What changed between two builds.

use std::collections::HashMap;
use std::io::{self, Write};

use anstyle::Style;
use anyhow::{Result, ensure};
use indexmap::IndexSet;

use super::summary::format_headline;
use super::{Build, FUNCTION_COUNTERS, Function, FunctionKey, Layout, format_seconds};
use crate::report::{select_heaviest, table::Table};

/// Writes the changes in the counters, which are deterministic, and then those in time.
pub fn compare_builds(
    old: &Build,
    new: &Build,
    layout: &Layout,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(
        out,
        "old: {}\nnew: {}",
        format_headline(old),
        format_headline(new)
    )?;
    let style = |old: u64, new: u64| {
        if new > old {
            layout.palette.hot
        } else {
            layout.palette.good
        }
    };

    let mut counters = Table::new(
        "Counters that changed",
        &["old", "new", "change"],
        &["counter"],
    );
    let changed: Vec<_> = shared_counters(old, new)
        .filter(|(_, old, new)| old != new)
        .collect();
    for &(name, old, new) in &changed {
        counters.push(
            style(old, new),
            [
                old.to_string(),
                new.to_string(),
                format_change(old, new),
                name.to_owned(),
            ],
        );
    }

    let pairs = pair_functions(old, new);
    let mut functions = Table::new(
        "Functions whose counters changed",
        &FUNCTION_COUNTERS,
        &["function", "file"],
    );
    let differing = pairs
        .iter()
        .filter(|pair| pair.counters().flatten().any(|(old, new)| old != new));
    let differing = select_heaviest(differing, layout.rows, |pair| {
        pair.combine_sides(Function::stack_accesses, u64::abs_diff)
            .saturating_add(1)
    });
    for pair in &differing {
        let numbers = pair.counters().map(|counts| match counts {
            None => "-".to_owned(),
            Some((old, new)) if old == new => new.to_string(),
            Some((old, new)) => format!("{old} -> {new}"),
        });
        functions.push(
            pair.combine_sides(Function::stack_accesses, style),
            numbers.chain([pair.label(), pair.key.file.clone()]),
        );
    }
    if changed.is_empty() && differing.is_empty() {
        let compared = shared_counters(old, new).next().is_some();
        writeln!(
            out,
            "\n{}",
            if compared {
                "No counter changed."
            } else {
                "The builds have no counter in common."
            }
        )?;
    }

    let times = |old, new| {
        [
            format_seconds(old),
            format_seconds(new),
            format_change(old, new),
        ]
    };
    let mut stages = Table::new("Time by stage", &["old", "new", "change"], &["stage"]);
    let (before, after) = (old.self_stage_times(), new.self_stage_times());
    let names: IndexSet<_> = after.keys().chain(before.keys()).collect();
    let rows = names.into_iter().map(|name| {
        (
            name,
            [&before, &after].map(|side| side.get(name).copied().unwrap_or(0)),
        )
    });
    for (name, [old, new]) in
        select_heaviest(rows, layout.rows, |(_, [old, new])| old.abs_diff(*new))
    {
        stages.push(
            Style::new(),
            times(old, new).into_iter().chain([name.to_string()]),
        );
    }

    let mut slower = Table::new(
        "Time by function",
        &["old", "new", "change"],
        &["function", "file"],
    );
    let time = |function: &Function| function.nanoseconds;
    for pair in select_heaviest(&pairs, layout.rows, |pair| {
        pair.combine_sides(time, u64::abs_diff)
    }) {
        slower.push(
            Style::new(),
            pair.combine_sides(time, times)
                .into_iter()
                .chain([pair.label(), pair.key.file.clone()]),
        );
    }
    [counters, functions, stages, slower]
        .iter()
        .try_for_each(|table| table.write_table(&layout.palette, out))
}

/// Describes each counter whose total grew by more than `percent`. `chosen` names the counters to
/// look at, with or without their stage; empty means all.
pub fn find_regressions(
    old: &Build,
    new: &Build,
    percent: f64,
    chosen: &[String],
) -> Result<Vec<String>> {
    let means =
        |choice: &str, name: &str| name == choice || name.rsplit('.').next() == Some(choice);
    let shared: Vec<_> = shared_counters(old, new).collect();
    ensure!(
        !shared.is_empty(),
        "the builds have no counter in common; compile both with `-dcounters`"
    );
    for choice in chosen {
        ensure!(
            shared.iter().any(|(name, ..)| means(choice, name)),
            "the counter `{choice}` is not in both builds"
        );
    }
    let grown = shared.into_iter().filter(|&(name, old, new)| {
        let is_chosen = chosen.is_empty() || chosen.iter().any(|choice| means(choice, name));
        is_chosen && new.saturating_sub(old) as f64 * 100.0 > old as f64 * percent
    });
    Ok(grown
        .map(|(name, old, new)| {
            format!(
                "{name} went from {old} to {new} ({})",
                format_change(old, new)
            )
        })
        .collect())
}

/// A counter that one build lacks was not measured there, which is not the same as zero.
fn shared_counters<'a>(
    old: &'a Build,
    new: &'a Build,
) -> impl Iterator<Item = (&'a str, u64, u64)> {
    new.counters
        .iter()
        .filter_map(|(name, &new)| Some((&**name, *old.counters.get(name)?, new)))
}

fn format_change(old: u64, new: u64) -> String {
    match old {
        0 => "from 0".to_owned(),
        _ => format!("{:+.1}%", (new as f64 - old as f64) * 100.0 / old as f64),
    }
}

/// A function in the two builds.
struct Pair<'a> {
    key: &'a FunctionKey,
    old: Option<&'a Function>,
    new: Option<&'a Function>,
}

impl Pair<'_> {
    /// Measures both sides, a missing one as 0, and combines the two numbers.
    fn combine_sides<T>(
        &self,
        measure: impl Fn(&Function) -> u64,
        combine: impl Fn(u64, u64) -> T,
    ) -> T {
        combine(self.old.map_or(0, &measure), self.new.map_or(0, &measure))
    }

    /// None for a counter that one side did not measure.
    fn counters(&self) -> impl Iterator<Item = Option<(u64, u64)>> {
        (0..FUNCTION_COUNTERS.len()).map(|index| {
            let count =
                |side: Option<&Function>| side.map_or(Some(0), |function| function.counters[index]);
            count(self.old).zip(count(self.new))
        })
    }

    fn label(&self) -> String {
        let note = match (self.old, self.new) {
            (None, _) => " (new)",
            (_, None) => " (gone)",
            _ => "",
        };
        format!("{}{note}", self.key.name)
    }
}

/// Matches by file and name, then what is left by name, since the builds may be in two directories.
/// With one build that lists no functions there is nothing to match.
fn pair_functions<'a>(old: &'a Build, new: &'a Build) -> Vec<Pair<'a>> {
    if old.functions.is_empty() || new.functions.is_empty() {
        return Vec::new();
    }
    let mut gone: Vec<_> = old
        .functions
        .iter()
        .filter(|(key, _)| !new.functions.contains_key(*key))
        .map(Some)
        .collect();
    let mut by_name: HashMap<(&str, &str), usize> = HashMap::new();
    let file_name = |key: &'a FunctionKey| key.file.rsplit('/').next().unwrap_or_default();
    for (index, (key, _)) in gone.iter().flatten().enumerate() {
        by_name.entry((&key.name, file_name(key))).or_insert(index);
        by_name.entry((&key.name, "")).or_insert(index);
    }
    let mut pairs: Vec<_> = new
        .functions
        .iter()
        .map(|(key, function)| Pair {
            key,
            old: old.functions.get(key),
            new: Some(function),
        })
        .collect();
    for file in [file_name, |_| ""] as [fn(&'a FunctionKey) -> &'a str; 2] {
        for pair in pairs.iter_mut().filter(|pair| pair.old.is_none()) {
            let moved = by_name
                .get(&(&*pair.key.name, file(pair.key)))
                .and_then(|&index| gone[index].take());
            pair.old = moved.map(|(_, function)| function);
        }
    }
    pairs.extend(gone.into_iter().flatten().map(|(key, function)| Pair {
        key,
        old: Some(function),
        new: None,
    }));
    pairs
}
