//! Compares two profiles, also of different versions of the source.
//!
//! Functions are paired by name. One whose hash is unchanged has the same flow graph wherever it
//! has moved, so its lines and branches are compared node by node. Of one that was edited, only the
//! totals can be compared, and each side's hottest lines are listed.

use std::hash::Hash;
use std::io::{self, Write};

use anstyle::Style;
use indexmap::IndexMap;

use super::table::Table;
use super::{ShowOptions, cells, inexact_key, select_heaviest, write_notes};
use crate::listing::{Sources, function_branches, function_lines, statements_run};
use crate::profile::{Function, Inexact, Profile};

/// Writes what changed from `old` to `new`.
pub fn write_diff(
    old: &Profile,
    new: &Profile,
    options: &ShowOptions,
    out: &mut dyn Write,
) -> io::Result<()> {
    let sources = [old, new].map(|profile| Sources::new(profile, &options.source_directory));
    let comparison = Comparison {
        sides: [old, new],
        sources,
        options,
        pairs: pair_functions([old, new]),
    };

    let totals = [old, new].map(|profile| Count {
        value: cells::sum(profile.functions.iter().map(statements_run)),
        inexact: profile
            .functions
            .iter()
            .find_map(|function| function.inexact),
    });
    let [before, after, _, ratio] = change_cells(totals);
    let [old_runs, new_runs] = [old, new].map(|profile| cells::format_plural(profile.runs, "run"));
    writeln!(
        out,
        "{before} statements in {old_runs} became {after} in {new_runs} ({ratio})."
    )?;

    let mut tables = comparison.costs();
    tables.extend([
        comparison.functions(),
        comparison.lines(),
        comparison.branches(),
    ]);
    tables.extend([OLD, NEW].map(|side| comparison.edited_lines(side)));
    for table in &tables {
        table.write_table(&options.palette, out)?;
    }
    // The old source has usually been edited since, which is no news.
    let notes = inexact_key(old.functions.iter().chain(&new.functions));
    write_notes(
        notes.into_iter().chain(comparison.sources[NEW].warnings()),
        &options.palette,
        out,
    )
}

const OLD: usize = 0;
const NEW: usize = 1;

/// A function's index in the old and the new profile.
type Pair = [Option<usize>; 2];

/// Pairs functions by the surest key first, since static functions may share a name.
fn pair_functions(sides: [&Profile; 2]) -> Vec<Pair> {
    fn pair_by<K: Hash + Eq>(pairs: Vec<Pair>, key: impl Fn(usize, usize) -> K) -> Vec<Pair> {
        let mut done = Vec::new();
        let mut groups = IndexMap::<K, [Vec<usize>; 2]>::new();
        for pair in pairs {
            match pair {
                [Some(index), None] => groups.entry(key(OLD, index)).or_default()[OLD].push(index),
                [None, Some(index)] => groups.entry(key(NEW, index)).or_default()[NEW].push(index),
                _ => done.push(pair),
            }
        }
        for [old, new] in groups.into_values() {
            let ranks = 0..old.len().max(new.len());
            done.extend(ranks.map(|rank| [old.get(rank).copied(), new.get(rank).copied()]));
        }
        done
    }
    let function = |side: usize, index: usize| &sides[side].functions[index];
    let old = (0..sides[OLD].functions.len()).map(|index| [Some(index), None]);
    let new = (0..sides[NEW].functions.len()).map(|index| [None, Some(index)]);
    let pairs = pair_by(new.chain(old).collect(), |side, index| {
        (
            &function(side, index).name,
            cells::get_path(sides[side], function(side, index).place),
        )
    });
    let pairs = pair_by(pairs, |side, index| {
        (&function(side, index).name, function(side, index).hash)
    });
    pair_by(pairs, |side, index| &function(side, index).name)
}

#[derive(Clone, Copy, Default)]
struct Count {
    value: u64,
    inexact: Option<Inexact>,
}

fn get_distance([old, new]: [Count; 2]) -> u64 {
    old.value.abs_diff(new.value)
}

/// The old count, the new one, their difference, and that as a percentage.
fn change_cells(counts @ [old, new]: [Count; 2]) -> [String; 4] {
    let rough = if old.inexact.or(new.inexact).is_some() {
        "~"
    } else {
        ""
    };
    let sign = if new.value < old.value { '-' } else { '+' };
    let (change, ratio) = match get_distance(counts) {
        0 => (format!("{rough}0"), "no change".to_owned()),
        by if old.value == 0 => (format!("{rough}{sign}{by}"), "from 0".to_owned()),
        by => {
            let percent = 100.0 * by as f64 / old.value as f64;
            (format!("{rough}{sign}{by}"), format!("{sign}{percent:.1}%"))
        }
    };
    [
        cells::format_count(old.value, old.inexact),
        cells::format_count(new.value, new.inexact),
        change,
        ratio,
    ]
}

struct Comparison<'a> {
    sides: [&'a Profile; 2],
    sources: [Sources<'a>; 2],
    options: &'a ShowOptions,
    pairs: Vec<Pair>,
}

impl Comparison<'_> {
    fn get_function(&self, pair: Pair, side: usize) -> Option<&Function> {
        Some(&self.sides[side].functions[pair[side]?])
    }

    /// The old function and the new one's index, if they have the same code.
    fn get_unedited_pair(&self, pair: Pair) -> Option<(&Function, usize)> {
        let (old, new) = (self.get_function(pair, OLD)?, self.get_function(pair, NEW)?);
        (old.hash == new.hash && iter_successors(old).eq(iter_successors(new)))
            .then_some((old, pair[NEW]?))
    }

    fn measure_pair(&self, pair: Pair, measure: impl Fn(usize, usize) -> u64) -> [Count; 2] {
        [OLD, NEW].map(|side| {
            pair[side].map_or_else(Count::default, |index| Count {
                value: measure(side, index),
                inexact: self.sides[side].functions[index].inexact,
            })
        })
    }

    fn get_style(&self, [old, new]: [Count; 2]) -> Style {
        match new.value.cmp(&old.value) {
            std::cmp::Ordering::Less => self.options.palette.good,
            std::cmp::Ordering::Equal => Style::new(),
            std::cmp::Ordering::Greater => self.options.palette.hot,
        }
    }

    /// The function's name with what became of it, and its place.
    fn name_cells(&self, pair: Pair) -> [String; 2] {
        let (side, fate) = match pair {
            [_, None] => (OLD, " (gone)"),
            [None, _] => (NEW, " (new)"),
            _ if self.get_unedited_pair(pair).is_none() => (NEW, " (edited)"),
            _ => (NEW, ""),
        };
        let function = self
            .get_function(pair, side)
            .expect("a pair has one function at least");
        [
            format!("{}{fate}", function.name),
            cells::format_line(self.sides[side], function.place),
        ]
    }

    fn costs(&self) -> Vec<Table> {
        let mut tables = Vec::new();
        for new in &self.sides[NEW].events {
            let Some(old) = self.sides[OLD]
                .events
                .iter()
                .find(|old| old.event == new.event)
            else {
                continue;
            };
            let title = format!("Own {}, without callees", new.event);
            let mut table = Table::new(
                title,
                &["old", "new", "change", "by"],
                &["function", "location"],
            );
            let own = |pair| self.measure_pair(pair, |side, index| [old, new][side].own[index]);
            for &pair in select_heaviest(&self.pairs, self.options.rows, |&&pair| {
                get_distance(own(pair))
            }) {
                let row = change_cells(own(pair))
                    .into_iter()
                    .chain(self.name_cells(pair));
                table.push(self.get_style(own(pair)), row);
            }
            tables.push(table);
        }
        tables
    }

    fn functions(&self) -> Table {
        let numbers = ["old", "new", "change", "by", "old calls", "new calls"];
        let mut table = Table::new(
            "Statements by function",
            &numbers,
            &["function", "location"],
        );
        let function = |side: usize, index: usize| &self.sides[side].functions[index];
        let statements =
            |pair| self.measure_pair(pair, |side, index| statements_run(function(side, index)));
        let calls = |pair| self.measure_pair(pair, |side, index| function(side, index).calls());
        let weight = |&&pair: &&Pair| {
            let edited = u64::from(self.get_unedited_pair(pair).is_none());
            get_distance(statements(pair))
                .max(get_distance(calls(pair)))
                .max(edited)
        };
        for &pair in select_heaviest(&self.pairs, self.options.rows, weight) {
            let calls = calls(pair).map(|calls| cells::format_count(calls.value, calls.inexact));
            let row = change_cells(statements(pair)).into_iter().chain(calls);
            table.push(
                self.get_style(statements(pair)),
                row.chain(self.name_cells(pair)),
            );
        }
        table
    }

    fn lines(&self) -> Table {
        let mut table = Table::new(
            "Lines",
            &["old", "new", "change", "by"],
            &["location", "source"],
        );
        let unedited = self
            .pairs
            .iter()
            .filter_map(|&pair| self.get_unedited_pair(pair));
        let lines = unedited.flat_map(|(old, new)| {
            function_lines(self.sides[NEW], new)
                .into_iter()
                .map(|line| {
                    let before = Count {
                        value: old.nodes[line.node].count,
                        inexact: old.inexact,
                    };
                    (
                        line.place,
                        [
                            before,
                            Count {
                                value: line.count,
                                inexact: line.inexact,
                            },
                        ],
                    )
                })
        });
        for (place, counts) in
            select_heaviest(lines, self.options.rows, |line| get_distance(line.1))
        {
            let source = cells::shorten_text(self.sources[NEW].get_excerpt(place), 50).into();
            let texts = [cells::format_line(self.sides[NEW], place), source];
            table.push(
                self.get_style(counts),
                change_cells(counts).into_iter().chain(texts),
            );
        }
        table
    }

    /// For each branch, the way whose share moved most, ranked by how many decisions that is.
    fn branches(&self) -> Table {
        let mut table = Table::new(
            "Branches whose bias changed",
            &["old", "new"],
            &["outcome", "location", "source"],
        );
        let mut moves = Vec::new();
        for (old, new) in self
            .pairs
            .iter()
            .filter_map(|&pair| self.get_unedited_pair(pair))
        {
            for branch in function_branches(self.sides[NEW], new) {
                let edges = &old.nodes[branch.node].edges;
                let old_count = cells::sum(edges.iter().map(|edge| edge.count));
                let outcomes = edges.iter().zip(&branch.arms).map(|(edge, arm)| {
                    let shift = edge.count as f64 / old_count as f64
                        - arm.count as f64 / branch.count as f64;
                    // Whole points, so that rounding does not choose between two equal shifts.
                    ((shift.abs() * 100.0) as u64, edge.count, arm)
                });
                let Some((points @ 1.., taken, arm)) =
                    outcomes.rev().max_by_key(|outcome| outcome.0)
                else {
                    continue;
                };
                let rough = |inexact: Option<Inexact>| if inexact.is_some() { "~" } else { "" };
                let shares = [
                    rough(old.inexact).to_owned() + &cells::format_share(taken, old_count),
                    rough(branch.inexact).to_owned()
                        + &cells::format_share(arm.count, branch.count),
                ];
                moves.push((
                    points.saturating_mul(branch.count),
                    shares,
                    arm.label,
                    branch.place,
                ));
            }
        }
        for (_, shares, outcome, place) in
            select_heaviest(moves, self.options.rows, |moved| moved.0)
        {
            let source = cells::shorten_text(self.sources[NEW].get_excerpt(place), 50).into();
            let texts = [
                cells::shorten_text(outcome, 20).into(),
                cells::format_location(self.sides[NEW], place),
                source,
            ];
            table.push(Style::new(), shares.into_iter().chain(texts));
        }
        table
    }

    fn edited_lines(&self, side: usize) -> Table {
        let title = format!(
            "Hottest lines of the edited code, {}",
            ["before", "after"][side]
        );
        let mut table = Table::new(title, &["count"], &["function", "location", "source"]);
        let profile = self.sides[side];
        let edited = self
            .pairs
            .iter()
            .filter(|&&pair| self.get_unedited_pair(pair).is_none());
        let lines = edited
            .filter_map(|pair| pair[side])
            .flat_map(|f| function_lines(profile, f));
        for line in select_heaviest(lines, self.options.rows, |line| line.count) {
            let row = [
                cells::format_count(line.count, line.inexact),
                profile.functions[line.function].name.clone(),
                cells::format_line(profile, line.place),
                cells::shorten_text(self.sources[side].get_excerpt(line.place), 50).into(),
            ];
            table.push(Style::new(), row);
        }
        table
    }
}

/// Where each node leads. A compiler that gives no hashes leaves only this to tell an edit by.
fn iter_successors(function: &Function) -> impl Iterator<Item = u32> {
    let nodes = function.nodes.iter();
    nodes.flat_map(|node| node.edges.iter().map(|edge| edge.to).chain([u32::MAX]))
}
