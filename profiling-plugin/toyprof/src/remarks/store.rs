//! Holds many remarks in little memory, for the tools that need all of them at once. Each string
//! and each argument is kept once, and duplicate remarks are dropped.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::{Index, Range};

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use rayon::slice::ParallelSliceMut;
use rustc_hash::FxBuildHasher;

use super::identity::{Identifier, Identity, Seen};
use super::{Arg, Change, Kind, Location, Remark, Selection};

/// A string of a [`Store`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TextId(pub u32);

/// A distinct argument of a [`Store`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ArgumentId(pub u32);

/// A stored [`Location`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Spot {
    pub file: TextId,
    pub line: u32,
    pub column: u32,
}

/// A stored [`Arg`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Piece {
    pub key: TextId,
    pub value: TextId,
    pub spot: Option<Spot>,
}

/// A stored [`Remark`].
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub kind: Kind,
    pub change: Option<Change>,
    pub pass: TextId,
    pub name: TextId,
    pub function: TextId,
    pub spot: Option<Spot>,
    pub hotness: Option<u64>,
    args: Range<u32>,
}

/// Distinct remarks, in the order first seen.
#[derive(Debug, Default)]
pub struct Store {
    pub(crate) texts: IndexSet<Box<str>, FxBuildHasher>,
    pub(crate) pieces: IndexSet<Piece, FxBuildHasher>,
    pub(crate) records: Vec<Record>,
    args: Vec<ArgumentId>,
}

/// A thread's own small store, so that only its distinct strings are looked up in the big one.
#[derive(Default)]
pub(super) struct Batch {
    pub store: Store,
    pub identities: Vec<Identity>,
    identifier: Identifier,
}

impl Batch {
    pub fn add(&mut self, remark: &Remark, _record: &str) {
        self.identities
            .push(self.identifier.identify_remark(remark));
        self.store.push(remark);
    }
}

impl Store {
    /// Reads the selected remarks. Of duplicates, the first stays.
    pub fn load(selection: Selection) -> Result<Self> {
        let mut store = Self::default();
        store.append_selection(selection)?;
        Ok(store)
    }

    /// The remarks.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Remark<'_>> {
        self.records.iter().map(|record| self.get_remark(record))
    }

    /// Adds the remarks of another build, which may repeat those that are here.
    pub(crate) fn append_selection(&mut self, selection: Selection) -> Result<()> {
        let mut seen = Seen::default();
        selection.scan_remarks(Batch::add, |batch| {
            // This bounds the ids of strings too: there are at most four for each of these.
            let size = self.args.len() + self.records.len();
            ensure!(
                size < 1 << 29,
                "too many remarks to hold at once; filter them first"
            );
            let fresh = batch
                .identities
                .into_iter()
                .map(|identity| seen.insert(identity));
            self.merge_records(batch.store, fresh);
            Ok(())
        })
    }

    fn push(&mut self, remark: &Remark) {
        let start = self.args.len() as u32;
        for arg in &remark.args {
            let piece = Piece {
                key: self.intern_text(&arg.key),
                value: self.intern_text(&arg.value),
                spot: self.intern_spot(arg.location.as_ref()),
            };
            self.args
                .push(ArgumentId(self.pieces.insert_full(piece).0 as u32));
        }
        let record = Record {
            kind: remark.kind,
            change: remark.change,
            pass: self.intern_text(&remark.pass),
            name: self.intern_text(&remark.name),
            function: self.intern_text(&remark.function),
            spot: self.intern_spot(remark.location.as_ref()),
            hotness: remark.hotness,
            args: start..self.args.len() as u32,
        };
        self.records.push(record);
    }

    fn intern_text(&mut self, text: &str) -> TextId {
        let found = self.texts.get_index_of(text);
        TextId(found.unwrap_or_else(|| self.texts.insert_full(text.into()).0) as u32)
    }

    fn intern_spot(&mut self, location: Option<&Location>) -> Option<Spot> {
        location.map(|location| Spot {
            file: self.intern_text(&location.file),
            line: location.line,
            column: location.column,
        })
    }

    /// Takes over those records of `other` that are `fresh`.
    fn merge_records(&mut self, other: Self, fresh: impl Iterator<Item = bool>) {
        let texts: Vec<_> = (other.texts.into_iter())
            .map(|text| TextId(self.texts.insert_full(text).0 as u32))
            .collect();
        let text = |id: TextId| texts[id.0 as usize];
        let spot = |spot: Spot| Spot {
            file: text(spot.file),
            ..spot
        };
        let pieces: Vec<_> = (other.pieces.into_iter())
            .map(|piece| Piece {
                key: text(piece.key),
                value: text(piece.value),
                spot: piece.spot.map(spot),
            })
            .map(|piece| ArgumentId(self.pieces.insert_full(piece).0 as u32))
            .collect();
        for (record, _) in other
            .records
            .into_iter()
            .zip(fresh)
            .filter(|(_, fresh)| *fresh)
        {
            let start = self.args.len() as u32;
            let args = &other.args[record.args.start as usize..record.args.end as usize];
            self.args
                .extend(args.iter().map(|id| pieces[id.0 as usize]));
            self.records.push(Record {
                pass: text(record.pass),
                name: text(record.name),
                function: text(record.function),
                spot: record.spot.map(spot),
                args: start..self.args.len() as u32,
                ..record
            });
        }
    }

    /// The key that marks a hotness as inexact, if any remark has it.
    pub(crate) fn inexact_key(&self) -> Option<TextId> {
        let index = self
            .texts
            .get_index_of(toyprof_data::remarks::INEXACT_KEY)?;
        Some(TextId(index as u32))
    }

    pub(crate) fn get_args(&self, record: &Record) -> &[ArgumentId] {
        &self.args[record.args.start as usize..record.args.end as usize]
    }

    pub(crate) fn get_remark(&self, record: &Record) -> Remark<'_> {
        let location = |spot: Spot| Location::new(&self[spot.file], spot.line, spot.column);
        let arg = |&id: &ArgumentId| Arg {
            key: Cow::Borrowed(&self[self[id].key]),
            value: Cow::Borrowed(&self[self[id].value]),
            location: self[id].spot.map(location),
        };
        Remark {
            location: record.spot.map(location),
            hotness: record.hotness,
            args: self.get_args(record).iter().map(arg).collect(),
            change: record.change,
            ..Remark::new(
                record.kind,
                &self[record.pass],
                &self[record.name],
                &self[record.function],
            )
        }
    }

    /// Sorts `items` by their records: hottest first, then by place, with line 0 last in its file
    /// and the unplaced last of all.
    pub(crate) fn sort_hottest_first<'a, T: Send>(
        &self,
        items: &mut [T],
        record: impl Fn(&T) -> &'a Record + Sync,
    ) {
        let spots = items.iter().filter_map(|item| record(item).spot);
        let mut files: IndexSet<TextId, FxBuildHasher> = spots.map(|spot| spot.file).collect();
        files.sort_by(|&a, &b| self[a].cmp(&self[b]));
        items.par_sort_by_cached_key(|item| {
            let Record { hotness, spot, .. } = *record(item);
            let place = |spot: Spot| {
                (
                    files.get_index_of(&spot.file).map_or(0, |rank| rank as u32),
                    spot.line.wrapping_sub(1),
                    spot.column,
                )
            };
            (
                Reverse(hotness.unwrap_or(0)),
                spot.map_or((u32::MAX, 0, 0), place),
            )
        });
    }
}

impl Index<TextId> for Store {
    type Output = str;

    fn index(&self, id: TextId) -> &str {
        &self.texts[id.0 as usize]
    }
}

impl Index<ArgumentId> for Store {
    type Output = Piece;

    fn index(&self, id: ArgumentId) -> &Piece {
        &self.pieces[id.0 as usize]
    }
}
