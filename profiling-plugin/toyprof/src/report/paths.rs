//! The hottest paths, each as the source lines that it runs and the way that each branch goes.

use std::io::{self, Write};

use anstyle::Style;

use super::table::Table;
use super::{ShowOptions, cells, inexact_key, write_notes};
use crate::listing::{PathLine, Sources, path_ending, path_lines};
use crate::profile::{CountedRoute, PathEnd, Profile};

/// Writes the most frequent paths, of all functions or of those called `function`.
pub fn write_paths(
    profile: &Profile,
    function: Option<&str>,
    options: &ShowOptions,
    out: &mut dyn Write,
) -> io::Result<()> {
    let sources = Sources::new(profile, &options.source_directory);
    let function_of = |route: &CountedRoute| &profile.functions[route.function as usize];
    let routes: Vec<_> = profile
        .paths
        .iter()
        .filter(|route| function.is_none_or(|name| function_of(route).name == name))
        .collect();
    let (total, inexact) = (
        cells::sum(routes.iter().map(|route| route.count)),
        routes.iter().find_map(|route| function_of(route).inexact),
    );
    writeln!(
        out,
        "{} ran {} times in all.",
        cells::format_plural(routes.len() as u64, "different path"),
        cells::format_count(total, inexact)
    )?;
    for (rank, route) in (1..).zip(routes.iter().take(options.rows)) {
        let function = function_of(route);
        let title = format!(
            "Path {rank}: {} times ({}) in {}, {}; {}",
            cells::format_count(route.count, function.inexact),
            cells::format_share(route.count, total),
            function.name,
            cells::get_path(profile, function.place),
            path_ending(route.end),
        );
        let mut table = Table::new(title, &["line"], &["goes", "source"]);
        for PathLine { place, outcomes } in path_lines(profile, route) {
            table.push(
                Style::new(),
                [
                    place.line.to_string(),
                    outcomes.join(", "),
                    sources.get_excerpt(place).to_owned(),
                ],
            );
        }
        table.write_table(&options.palette, out)?;
    }
    let notes = inexact_key(&profile.functions)
        .into_iter()
        .chain(cut_note(profile));
    write_notes(notes.chain(sources.warnings()), &options.palette, out)
}

/// The table of `toyprof show`.
pub(super) fn build_summary(profile: &Profile, options: &ShowOptions) -> Table {
    let mut table = Table::new("Hottest paths", &["count", "share"], &["function", "lines"]);
    let total = cells::sum(profile.paths.iter().map(|route| route.count));
    for route in profile.paths.iter().take(options.rows) {
        let function = &profile.functions[route.function as usize];
        let line = |PathLine { place, outcomes }| {
            if outcomes.is_empty() {
                place.line.to_string()
            } else {
                format!("{}({})", place.line, outcomes.join(", "))
            }
        };
        let lines: Vec<String> = path_lines(profile, route).into_iter().map(line).collect();
        let row = [
            cells::format_count(route.count, function.inexact),
            cells::format_share(route.count, total),
            function.name.clone(),
            cells::shorten_text(&lines.join(" "), 80).into_owned(),
        ];
        table.push(Style::new(), row);
    }
    table
}

/// A sentence that names the functions whose paths were cut short, if any were.
pub(crate) fn cut_note(profile: &Profile) -> Option<String> {
    let cut = profile
        .paths
        .iter()
        .filter(|route| matches!(route.end, PathEnd::Cut(_)));
    let names: indexmap::IndexSet<&str> = cut
        .map(|route| profile.functions[route.function as usize].name.as_str())
        .collect();
    let names: Vec<&str> = names.into_iter().collect();
    (!names.is_empty()).then(|| {
        format!(
            "too many paths, counting those of the functions inlined together, so they are cut into regions in {}: each piece has its true count, but which pieces ran together is lost",
            cells::shorten_text(&names.join(", "), 200)
        )
    })
}
