//! The page of one source file: its lines, with their remarks, counts, branches and flow graphs.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::graph::Graph;
use super::highlight::{Highlighter, Run};
use super::language::Language;
use super::page::{self, Count};
use super::site::{Site, SourcePage};
use super::table::{Facets, Table};
use crate::listing::{Branch, SourceText, statements_run};
use crate::remarks::store::Record;

/// A part has about this many lines and remarks, which a browser draws in a few frames.
const ROWS_PER_PART: usize = 600;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    path: &'a str,
    warning: Option<&'a str>,
    /// Each part's first line, and how many rows it has.
    parts: Vec<(u32, usize)>,
    facets: Facets<'a>,
    hottest_line: u64,
    /// The highest count on this page, for the width of its column.
    widest_count: Count,
    /// The name, the first and last line, and the statements run.
    functions: Vec<(&'a str, u32, u32, Count)>,
}

#[derive(Serialize)]
struct Part<'a> {
    /// Each with its number. A line that the source lacks has no runs.
    lines: Vec<(u32, Option<Vec<Run<'a>>>)>,
    remarks: Table<'a>,
    /// The line, the count of its first statement, and its highest count.
    counts: Vec<(u32, Count, Count)>,
    branches: Vec<BranchData<'a>>,
    /// Each with its index in [`Data::functions`].
    graphs: Vec<(usize, Graph<'a>)>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BranchData<'a> {
    line: u32,
    column: u32,
    is_switch: bool,
    arms: Vec<(&'a str, Count)>,
}

/// A part before it is made.
struct Plan {
    /// A range of the page's line numbers.
    lines: Range<usize>,
    rows: usize,
    /// As it is at the first line.
    highlighter: Highlighter,
}

/// Returns what the page warns of.
pub(super) fn write_source_page(
    site: &Site,
    page: &SourcePage,
    directory: &Path,
) -> Result<Option<String>> {
    let (text, warning) = site.load_source(page);
    let source = Source {
        site,
        page,
        text: text.as_ref(),
    };
    let numbers = source.line_numbers();
    let plans = source.plan_parts(&numbers);
    let parts: Vec<_> = (plans.par_iter())
        .map(|plan| {
            page::embed_json(
                &source.build_part(&numbers[plan.lines.clone()], plan.highlighter.clone()),
                plans.len(),
            )
        })
        .collect();

    let functions = source.functions().map(|function| {
        let work = Count::new(statements_run(function), function.inexact);
        (
            &*function.name,
            function.place.line,
            function.end_line,
            work,
        )
    });
    let widest = page.counts.lines.iter().max_by_key(|line| line.peak);
    let data = Data {
        path: &page.path,
        warning: warning.as_deref(),
        parts: plans
            .iter()
            .map(|plan| (numbers[plan.lines.start], plan.rows))
            .collect(),
        facets: Facets::new(site, &page.remarks),
        hottest_line: site.hottest_line.map_or(0, |line| line.peak),
        widest_count: widest.map_or(Count::default(), |line| Count::new(line.peak, line.inexact)),
        functions: functions.collect(),
    };
    page::write_page(site, &directory.join(&page.href), "source", data, &parts)?;
    Ok(warning)
}

struct Source<'a> {
    site: &'a Site<'a>,
    page: &'a SourcePage<'a>,
    text: Option<&'a SourceText>,
}

impl<'a> Source<'a> {
    /// The lines of the text, and any others that have something to show.
    fn line_numbers(&self) -> Vec<u32> {
        let last = self.text.map_or(0, SourceText::line_count);
        let remarked = self.page.remarks.iter().map(|record| line_of(record));
        let counted = self.page.counts.lines.iter().map(|line| line.place.line);
        let defined = self.functions().map(|function| function.place.line);
        let beyond = remarked
            .chain(counted)
            .chain(defined)
            .filter(|line| !(1..=last).contains(line));
        let mut numbers: Vec<_> = (1..=last).chain(beyond).collect();
        numbers.sort();
        numbers.dedup();
        numbers
    }

    fn plan_parts(&self, numbers: &[u32]) -> Vec<Plan> {
        let language =
            Language::of(Path::new(&self.page.path)).filter(|_| self.site.options.highlight);
        let mut highlighter = Highlighter::new(language.unwrap_or(Language::Other));
        let mut remarks = self.page.remarks.iter().peekable();
        let mut plans: Vec<Plan> = Vec::new();
        for (index, &number) in numbers.iter().enumerate() {
            if plans.last().is_none_or(|plan| plan.rows >= ROWS_PER_PART) {
                plans.push(Plan {
                    lines: index..index,
                    rows: 0,
                    highlighter: highlighter.clone(),
                });
            }
            let plan = plans.last_mut().expect("there is one by now");
            plan.lines.end += 1;
            plan.rows +=
                1 + std::iter::from_fn(|| remarks.next_if(|record| line_of(record) == number))
                    .count();
            highlighter.skip_line(self.get_line(number).unwrap_or_default());
        }
        plans
    }

    fn build_part(&self, numbers: &[u32], mut highlighter: Highlighter) -> Part<'a> {
        let counts = &self.page.counts;
        let lines = numbers.iter().map(|&number| {
            (
                number,
                self.get_line(number)
                    .map(|line| highlighter.highlight_line(line)),
            )
        });
        let remarks = &self.page.remarks
            [find_item_range(&self.page.remarks, numbers, |record| line_of(record))];
        let counted =
            &counts.lines[find_item_range(&counts.lines, numbers, |line| line.place.line)];
        let branches = &counts.branches
            [find_item_range(&counts.branches, numbers, |branch| branch.place.line)];
        let graphs = self.site.report.profile.into_iter().flat_map(|profile| {
            let defined = find_item_range(&counts.functions, numbers, |&index| {
                profile.functions[index].place.line
            });
            defined.map(move |position| {
                let index = counts.functions[position];
                (
                    position,
                    Graph::new(profile, index, &self.site.routes[index], self.text),
                )
            })
        });
        Part {
            lines: lines.collect(),
            remarks: Table::new(self.site, remarks),
            counts: (counted.iter())
                .map(|line| {
                    (
                        line.place.line,
                        Count::new(line.count, line.inexact),
                        Count::new(line.peak, line.inexact),
                    )
                })
                .collect(),
            branches: branches.iter().map(BranchData::new).collect(),
            graphs: graphs.collect(),
        }
    }

    fn get_line(&self, number: u32) -> Option<&'a str> {
        self.text?.get_line(number)
    }

    fn functions(&self) -> impl Iterator<Item = &'a crate::profile::Function> {
        let profile = self.site.report.profile;
        (self.page.counts.functions.iter()).filter_map(move |&index| profile?.functions.get(index))
    }
}

impl<'a> BranchData<'a> {
    fn new(branch: &Branch<'a>) -> Self {
        Self {
            line: branch.place.line,
            column: branch.place.column,
            is_switch: branch.is_switch,
            arms: branch
                .arms
                .iter()
                .map(|arm| (arm.label, Count::new(arm.count, branch.inexact)))
                .collect(),
        }
    }
}

fn line_of(record: &Record) -> u32 {
    record.spot.map_or(0, |spot| spot.line)
}

/// Which of `items`, sorted by `line`, lie from the first of `numbers` to the last.
fn find_item_range<T>(items: &[T], numbers: &[u32], line: impl Fn(&T) -> u32) -> Range<usize> {
    let start = items.partition_point(|item| Some(&line(item)) < numbers.first());
    start..items.partition_point(|item| Some(&line(item)) <= numbers.last())
}
