//! Pairs the remarks of two builds without trusting their line numbers.
//!
//! Remarks with the same kind, pass, name, function and message are interchangeable, so only a
//! surplus on one side is a difference. Places merely decide *which* of them is the surplus: as in
//! patience diff, remarks that occur once on each side are anchors, and tell how far the code around
//! them has moved.

use std::cmp::Ordering;

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::{Difference, Matching};
use crate::remarks::store::{Piece, Record, Spot, Store, TextId};

/// The keys under which LLVM spells out a position inside a message, as in `at callsite f:3:7.1`.
const POSITION_KEYS: [&str; 3] = ["Line", "Column", "Disc"];

pub(super) fn find_differences<'a>(
    store: &Store,
    old: &'a [Record],
    new: &'a [Record],
    matching: Matching,
) -> Vec<Difference<'a>> {
    let unsigned = |records: &'a [Record]| {
        records
            .iter()
            .map(|record| Signed {
                signature: 0,
                record,
            })
            .collect()
    };
    let mut sides = Unpaired {
        old: unsigned(old),
        new: unsigned(new),
    };
    let mut changed = Vec::new();
    if matching == Matching::Exact {
        sides.compute_signatures(store, |piece| piece);
        sides.pair_by(|old| old.spot, |new| new.spot);
    } else {
        let blank = |piece: Piece| Piece {
            value: piece.key,
            spot: None,
            ..piece
        };
        let unplaced = |piece: Piece| match POSITION_KEYS.contains(&&store[piece.key]) {
            true => blank(piece),
            false => Piece {
                spot: None,
                ..piece
            },
        };
        sides.compute_signatures(store, unplaced);
        let anchors = Anchors::new(sides.pair_unique());
        sides.pair_nearest(&anchors);
        sides.compute_signatures(store, |piece| match is_number(&store[piece.value]) {
            true => blank(piece),
            false => unplaced(piece),
        });
        changed = sides.pair_nearest(&anchors);
    }

    let removed = sides.old.iter().map(|old| Difference::Removed(old.record));
    let added = sides.new.iter().map(|new| Difference::Added(new.record));
    let changed = changed
        .into_iter()
        .map(|(old, new)| Difference::Changed { old, new });
    let mut differences: Vec<_> = removed.chain(added).chain(changed).collect();
    // Back to the order of the files, so that no hash shows in the output.
    differences.par_sort_by_key(|difference| std::ptr::from_ref(difference.latest()).addr());
    differences
}

fn is_number(text: &str) -> bool {
    let digits = text.trim_start_matches(['-', '+', '~']);
    digits.starts_with(|c: char| c.is_ascii_digit())
        && digits
            .bytes()
            .all(|byte| byte.is_ascii_digit() || b".,e+-%".contains(&byte))
}

type Pair<'a> = (&'a Record, &'a Record);

/// A record, and a hash of what must agree for it to be paired.
#[derive(Clone, Copy)]
struct Signed<'a> {
    signature: u128,
    record: &'a Record,
}

/// Both sides, each sorted by signature.
struct Unpaired<'a> {
    old: Vec<Signed<'a>>,
    new: Vec<Signed<'a>>,
}

impl<'a> Unpaired<'a> {
    /// Signs each record by its kind, pass, name, function and what `essence` leaves of its arguments.
    fn compute_signatures(&mut self, store: &Store, essence: impl Fn(Piece) -> Piece + Sync) {
        let pieces: Vec<[u32; 5]> = (0..store.pieces.len())
            .into_par_iter()
            .map(|index| {
                let Piece { key, value, spot } = essence(store.pieces[index]);
                let [file, line, column] =
                    spot.map_or([u32::MAX; 3], |spot| [spot.file.0, spot.line, spot.column]);
                [key.0, value.0, file, line, column]
            })
            .collect();
        let inexact_key = store.inexact_key();
        for side in [&mut self.old, &mut self.new] {
            side.par_iter_mut()
                .for_each_init(Vec::new, |words, signed| {
                    let Record {
                        kind,
                        pass,
                        name,
                        function,
                        ..
                    } = *signed.record;
                    words.clear();
                    words.extend([kind as u32, pass.0, name.0, function.0].map(u32::to_le_bytes));
                    // Like the hotness itself, its exactness is no part of a remark.
                    let args = store.get_args(signed.record).iter();
                    for id in args.filter(|&&id| Some(store[id].key) != inexact_key) {
                        words.extend(pieces[id.0 as usize].map(u32::to_le_bytes));
                    }
                    signed.signature = xxh3_128(words.as_flattened());
                });
            side.par_sort_by_key(|signed| signed.signature);
        }
    }

    /// Takes out the pairs whose signature occurs once on each side.
    fn pair_unique(&mut self) -> Vec<Pair<'a>> {
        self.pair_groups(|old, new, pairs| {
            if let ([only_old], [only_new]) = (&old[..], &new[..]) {
                pairs.push((only_old.record, only_new.record));
                old.clear();
                new.clear();
            }
        })
    }

    /// Takes out all pairs of equal signature, the likeliest first.
    fn pair_nearest(&mut self, anchors: &Anchors) -> Vec<Pair<'a>> {
        let column = |record: &Record| record.spot.map(|spot| spot.column);
        let line = |spot: Option<Spot>| spot.map(|spot| (spot.file, spot.line));
        let mut pairs = self.pair_by(
            |old| anchors.follow_anchor(old, Anchor::Above),
            |new| new.spot,
        );
        pairs.extend(self.pair_by(
            |old| anchors.follow_anchor(old, Anchor::Below),
            |new| new.spot,
        ));
        pairs.extend(self.pair_by(
            |old| line(anchors.follow_anchor(old, Anchor::Above)),
            |new| line(new.spot),
        ));
        pairs.extend(self.pair_by(column, column));
        pairs.extend(self.pair_by(|_| (), |_| ()));
        pairs
    }

    /// Takes out the pairs of equal signature and key.
    fn pair_by<Key: Ord>(
        &mut self,
        old_key: impl Fn(&Record) -> Key,
        new_key: impl Fn(&Record) -> Key,
    ) -> Vec<Pair<'a>> {
        self.pair_groups(|old, new, pairs| {
            old.sort_by_cached_key(|signed| old_key(signed.record));
            new.sort_by_key(|signed| new_key(signed.record));
            let mut candidates = std::mem::take(new).into_iter().peekable();
            old.retain(|signed| {
                let key = old_key(signed.record);
                new.extend(std::iter::from_fn(|| {
                    candidates.next_if(|other| new_key(other.record) < key)
                }));
                let partner = candidates.next_if(|other| new_key(other.record) == key);
                pairs.extend(partner.map(|other| (signed.record, other.record)));
                partner.is_none()
            });
            new.extend(candidates);
        })
    }

    /// Lets `pair` move pairs out of the two groups of each signature that both sides have.
    fn pair_groups(
        &mut self,
        mut pair: impl FnMut(&mut Vec<Signed<'a>>, &mut Vec<Signed<'a>>, &mut Vec<Pair<'a>>),
    ) -> Vec<Pair<'a>> {
        let (old, new) = (std::mem::take(&mut self.old), std::mem::take(&mut self.new));
        let same = |a: &Signed, b: &Signed| a.signature == b.signature;
        let (mut olds, mut news) = (old.chunk_by(same).peekable(), new.chunk_by(same).peekable());
        let (mut pairs, mut old_group, mut new_group) = (Vec::new(), Vec::new(), Vec::new());
        while let (Some(old), Some(new)) = (olds.peek(), news.peek()) {
            let order = old[0].signature.cmp(&new[0].signature);
            old_group.extend(olds.next_if(|_| order.is_le()).unwrap_or_default());
            new_group.extend(news.next_if(|_| order.is_ge()).unwrap_or_default());
            if order == Ordering::Equal {
                pair(&mut old_group, &mut new_group, &mut pairs);
            }
            self.old.append(&mut old_group);
            self.new.append(&mut new_group);
        }
        self.old.extend(olds.flatten());
        self.new.extend(news.flatten());
        pairs
    }
}

/// For each function, old places and the new ones that they certainly became, in order.
struct Anchors(Vec<(TextId, Spot, Spot)>);

#[derive(Clone, Copy)]
enum Anchor {
    Above,
    Below,
}

impl Anchors {
    fn new(pairs: Vec<Pair>) -> Self {
        let placed = |(old, new): Pair| Some((old.function, old.spot?, new.spot?));
        let mut anchors: Vec<_> = pairs.into_iter().filter_map(placed).collect();
        anchors.par_sort_unstable();
        Self(anchors)
    }

    /// Where the remark would now be, had it moved with the nearest anchor on that side.
    fn follow_anchor(&self, record: &Record, anchor: Anchor) -> Option<Spot> {
        let spot = record.spot?;
        let below = self
            .0
            .partition_point(|&(function, old, _)| (function, old) <= (record.function, spot));
        let index = match anchor {
            Anchor::Above => below.wrapping_sub(1),
            Anchor::Below => below,
        };
        Some(match self.0.get(index) {
            Some(&(function, old, new)) if (function, old.file) == (record.function, spot.file) => {
                Spot {
                    file: new.file,
                    line: spot.line.wrapping_sub(old.line).wrapping_add(new.line),
                    column: spot.column,
                }
            }
            _ => spot,
        })
    }
}
