//! Some remarks as a page's data: rows of numbers, and small tables of what they share. `remarks.js`
//! reads it.

use std::collections::BTreeMap;
use std::hash::Hash;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::page::Count;
use super::site::{PageId, Site};
use crate::remarks::store::{ArgumentId, Record, Spot, TextId};
use crate::remarks::{Change, Kind};

/// An index into [`Table::pages`] and a line, or nothing to link to.
type Link = Option<(usize, u32)>;

/// Type, function, place, column, hotness and the pieces of the message.
type Row = (usize, usize, Link, u32, Option<Count>, Vec<usize>);

#[derive(Serialize)]
pub(super) struct Table<'a> {
    /// The page's file and the source's path.
    pages: Vec<(&'a str, &'a str)>,
    /// Family, tag, the sign in a diff, pass and name.
    types: Vec<(&'static str, &'static str, &'static str, &'a str, &'a str)>,
    /// The name, and its definition.
    functions: Vec<(&'a str, Link)>,
    pieces: Vec<MessagePiece<'a>>,
    rows: Vec<Row>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum MessagePiece<'a> {
    Words(&'a str),
    Value(&'a str, Link),
}

/// Numbers things in the order they are first asked for.
struct Numbering<T>(IndexSet<T, FxBuildHasher>);

impl<T: Eq + Hash> Numbering<T> {
    fn new() -> Self {
        Self(IndexSet::default())
    }

    fn of(&mut self, item: T) -> usize {
        self.0.insert_full(item).0
    }
}

impl<'a> Table<'a> {
    pub fn new(site: &'a Site, records: &[&Record]) -> Self {
        let store = site.report.remarks;
        let mut pages = Numbering::<PageId>::new();
        let mut types = Numbering::<(Kind, Option<Change>, TextId, TextId)>::new();
        let mut functions = Numbering::<(TextId, Option<TextId>)>::new();
        let mut pieces = Numbering::<ArgumentId>::new();
        let mut link = |spot: Option<Spot>| Some((pages.of(site.page_of(spot?)?), spot?.line));

        let rows = records.iter().map(|record| {
            (
                types.of((record.kind, record.change, record.pass, record.name)),
                functions.of((record.function, record.spot.map(|spot| spot.file))),
                link(record.spot),
                record.spot.map_or(0, |spot| spot.column),
                site.get_hotness(record),
                store
                    .get_args(record)
                    .iter()
                    .map(|&id| pieces.of(id))
                    .collect(),
            )
        });
        let rows = rows.collect();
        let functions = (functions.0.into_iter())
            .map(|(function, near)| {
                (
                    site.names.get_readable_name(function),
                    link(site.find_definition(function, near)),
                )
            })
            .collect();
        let pieces = pieces.0.into_iter().map(|id| {
            let piece = store[id];
            let text = site.names.get_readable_name(piece.value);
            // Line 0 is where clang puts a function that is only declared.
            let mut target = piece.spot.filter(|spot| spot.line != 0);
            match &store[piece.key] {
                "String" | "Reason" | "Line" | "Column" | "Disc" if target.is_none() => {
                    return MessagePiece::Words(text);
                }
                "Callee" | "DirectCallee" => {
                    target = target.or_else(|| site.find_definition(piece.value, None))
                }
                _ => {}
            }
            MessagePiece::Value(text, link(target))
        });
        let pieces = pieces.collect();
        let types = types.0.into_iter().map(|(kind, change, pass, name)| {
            (
                get_family(kind),
                kind.tag(),
                get_sign(change),
                &store[pass],
                &store[name],
            )
        });
        let pages = pages
            .0
            .into_iter()
            .map(|id| (&*site.pages[id].href, &*site.pages[id].path));
        Self {
            pages: pages.collect(),
            types: types.collect(),
            functions,
            pieces,
            rows,
        }
    }
}

/// What the filters above some remarks offer.
#[derive(Serialize)]
pub(super) struct Facets<'a> {
    /// How many remarks there are of each family, and of each sign in a diff.
    groups: BTreeMap<&'static str, usize>,
    passes: BTreeMap<&'a str, usize>,
    /// The highest hotness in the whole report.
    hottest: u64,
}

impl<'a> Facets<'a> {
    pub fn new(site: &'a Site, records: &[&Record]) -> Self {
        let mut counts = FxHashMap::<_, usize>::default();
        for record in records {
            *counts
                .entry((record.kind, record.change, record.pass))
                .or_default() += 1;
        }
        let mut facets = Self {
            groups: BTreeMap::new(),
            passes: BTreeMap::new(),
            hottest: site.hottest_remark,
        };
        for ((kind, change, pass), count) in counts {
            *facets.groups.entry(get_family(kind)).or_default() += count;
            if change.is_some() {
                *facets.groups.entry(get_sign(change)).or_default() += count;
            }
            *facets.passes.entry(&site.report.remarks[pass]).or_default() += count;
        }
        facets
    }
}

fn get_family(kind: Kind) -> &'static str {
    match kind.family() {
        Kind::Passed => "passed",
        Kind::Missed => "missed",
        _ => "analysis",
    }
}

fn get_sign(change: Option<Change>) -> &'static str {
    match change {
        Some(Change::Added) => "added",
        Some(Change::Removed) => "removed",
        None => "",
    }
}
