//! The front page of a profile: its totals, and the hottest of everything, each linked to its source.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::flame::{self, Frame};
use super::highlight::{Highlighter, Run};
use super::language::Language;
use super::page::{self, Count};
use super::paths::{HotPath, MAX_PATHS};
use super::site::Site;
use super::table::Table;
use crate::listing::{Line, Sources, statements_run};
use crate::profile::{CountedRoute, Function, Place, Profile};
use crate::remarks::Kind;
use crate::report::{cells, cut_note, folding_note, inexact_notes, select_heaviest};

/// The page shows the first few of each list, and the rest on request.
const MAX_ROWS: usize = 200;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    runs: u64,
    statements: Count,
    calls: Count,
    lines_reached: Reached,
    outcomes_reached: Reached,
    notes: Vec<String>,
    functions: Vec<FunctionRow<'a>>,
    lines: Vec<LineRow<'a>>,
    files: Vec<FileRow<'a>>,
    /// The event, its total, and the functions by their own cost.
    costs: Vec<(&'a str, Count, Vec<FunctionRow<'a>>)>,
    /// The register allocator's complaints about code that ran.
    spills: Table<'a>,
    frames: Vec<Frame<'a>>,
    paths: Vec<PathRow<'a>>,
    path_total: Count,
}

/// How many of some things ran, and how many there are.
type Reached = (Count, usize);

#[derive(Serialize)]
struct FunctionRow<'a> {
    name: &'a str,
    link: Link,
    weight: Count,
    calls: Count,
}

#[derive(Serialize)]
struct LineRow<'a> {
    link: Link,
    code: Vec<Run<'a>>,
    weight: Count,
}

#[derive(Serialize)]
struct PathRow<'a> {
    name: &'a str,
    href: String,
    weight: Count,
    summary: String,
}

#[derive(Serialize)]
struct FileRow<'a> {
    path: &'a str,
    href: &'a str,
    weight: Count,
    reached: Reached,
}

#[derive(Serialize)]
struct Link {
    href: String,
    text: String,
}

pub(super) fn write_overview(site: &Site, profile: &Profile, directory: &Path) -> Result<()> {
    let sources = Sources::new(
        profile,
        site.options.source_dir.as_deref().unwrap_or(Path::new("")),
    );
    let overview = Overview { site, profile };
    let work = |function: &Function| Count::new(statements_run(function), function.inexact);
    let lines = || site.pages.iter().flat_map(|page| &page.counts.lines);
    let branches = site.pages.iter().flat_map(|page| &page.counts.branches);
    let ways = branches.flat_map(|branch| {
        branch
            .arms
            .iter()
            .map(|arm| Count::new(arm.count, branch.inexact))
    });
    let costs = profile.events.iter().map(|costs| {
        let own = (profile.functions.iter().zip(&costs.own))
            .map(|(function, &own)| Count::new(own, function.inexact));
        (
            &*costs.event,
            own.clone().sum(),
            overview.build_function_rows(own),
        )
    });
    let data = Data {
        runs: profile.runs,
        statements: profile.functions.iter().map(work).sum(),
        calls: (profile.functions.iter())
            .map(|function| Count::new(function.calls(), function.inexact))
            .sum(),
        lines_reached: count_coverage(lines().map(get_max_count)),
        outcomes_reached: count_coverage(ways),
        notes: (inexact_notes(&profile.functions)
            .into_iter()
            .map(|note| format!("~ {note}")))
        .chain(folding_note(profile))
        .chain(cut_note(profile))
        .chain(unweighted_note(site))
        .collect(),
        functions: overview.build_function_rows(profile.functions.iter().map(work)),
        lines: (select_heaviest(lines(), MAX_ROWS, |line| line.statements_run).into_iter())
            .map(|line| overview.build_line_row(line, &sources))
            .collect(),
        files: overview.files(),
        costs: costs.collect(),
        spills: overview.spills(),
        paths: (profile.paths.iter().take(MAX_PATHS))
            .map(|route| overview.build_path_row(route))
            .collect(),
        path_total: (profile.paths.iter())
            .map(|route| {
                Count::new(
                    route.count,
                    profile.functions[route.function as usize].inexact,
                )
            })
            .sum(),
        frames: flame::collect_frames(profile, |function| {
            site.format_href(profile.functions[function].place)
        }),
    };
    page::write_page(site, &directory.join("index.html"), "overview", data, &[])
}

fn unweighted_note(site: &Site) -> Option<String> {
    let records = &site.report.remarks.records;
    (!records.is_empty() && records.iter().all(|record| record.hotness.is_none())).then(|| {
        "The remarks have no hotness, so executed spills are not shown; compile with -fprofile-annotate=PROFILE".into()
    })
}

fn get_max_count(line: &Line) -> Count {
    Count::new(line.peak, line.inexact)
}

fn count_coverage(counts: impl Iterator<Item = Count>) -> Reached {
    let ran = |count: Count| Count {
        value: count.value.min(1),
        ..count
    };
    counts.fold(Reached::default(), |(sum, all), count| {
        (sum + ran(count), all + 1)
    })
}

struct Overview<'a> {
    site: &'a Site<'a>,
    profile: &'a Profile,
}

impl<'a> Overview<'a> {
    fn create_link(&self, place: Place) -> Link {
        Link {
            href: self.site.format_href(place),
            text: cells::format_line(self.profile, place),
        }
    }

    /// The heaviest functions, given a weight for each.
    fn build_function_rows(&self, weights: impl Iterator<Item = Count>) -> Vec<FunctionRow<'a>> {
        let weighed = self.profile.functions.iter().zip(weights);
        let row = |(function, weight): (&'a Function, Count)| FunctionRow {
            name: &function.name,
            link: self.create_link(function.place),
            weight,
            calls: Count::new(function.calls(), function.inexact),
        };
        select_heaviest(weighed, MAX_ROWS, |(_, weight)| weight.value)
            .into_iter()
            .map(row)
            .collect()
    }

    fn build_line_row<'s>(&self, line: &Line, sources: &'s Sources) -> LineRow<'s> {
        const MAX_BYTES: usize = 200;
        let code = sources.get_excerpt(line.place);
        LineRow {
            link: self.create_link(line.place),
            code: Highlighter::new(Language::C)
                .highlight_line(&code[..code.floor_char_boundary(MAX_BYTES)]),
            weight: Count::new(line.statements_run, line.inexact),
        }
    }

    fn build_path_row(&self, route: &CountedRoute) -> PathRow<'a> {
        let function = &self.profile.functions[route.function as usize];
        let siblings = &self.site.routes[route.function as usize];
        let rank = siblings
            .iter()
            .position(|&other| other == route)
            .unwrap_or(0);
        let HotPath {
            count,
            lines,
            summary,
            ..
        } = HotPath::new(self.profile, route, |_| None);
        let line = lines
            .into_iter()
            .find(|line| (function.place.line..=function.end_line).contains(line));
        let start = Place {
            line: line.unwrap_or(function.place.line),
            ..function.place
        };
        PathRow {
            name: &function.name,
            href: format!("{},path={rank}", self.site.format_href(start)),
            weight: count,
            summary,
        }
    }

    fn files(&self) -> Vec<FileRow<'a>> {
        let counted = self
            .site
            .pages
            .iter()
            .filter(|page| !page.counts.lines.is_empty());
        let mut files: Vec<_> = counted
            .map(|page| FileRow {
                path: &page.path,
                href: &page.href,
                weight: (page.counts.lines.iter())
                    .map(|line| Count::new(line.statements_run, line.inexact))
                    .sum(),
                reached: count_coverage(page.counts.lines.iter().map(get_max_count)),
            })
            .collect();
        files.sort_by_key(|file| std::cmp::Reverse(file.weight.value));
        files
    }

    fn spills(&self) -> Table<'a> {
        let store = self.site.report.remarks;
        let spills = (store.records.iter())
            .filter(|record| record.kind == Kind::Missed && &store[record.pass] == "regalloc");
        Table::new(
            self.site,
            &select_heaviest(spills, MAX_ROWS, |record| record.hotness.unwrap_or(0)),
        )
    }
}
