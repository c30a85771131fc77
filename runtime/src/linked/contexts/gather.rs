//! Copies the context trees, and what live frames have left unfinished in them, into [`Counts`].

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use core::{ptr, slice};

use super::{Tree, follow_link};
use crate::linked::modules;
use crate::probes::{ContextFunction, ContextRecord, Link};
use toyprof_format::{ContextCounts, ContextKey, Counts, Reached};

/// Adds every tree's counters to their contexts and to their functions' totals. No thread may be
/// running instrumented code.
pub fn add_all(counts: &mut Counts) {
    let mut pending: Vec<(&Link, Option<u32>)> = Vec::new();
    // Many links lead to a folded record, but it is counted once, from its tree's list.
    let is_folded = |record: &ContextRecord| record.caller.is_null();
    let leads_to =
        |link: &Link, folded| follow_link(link).is_ok_and(|next| is_folded(next) == folded);
    for tree in Tree::iter_arenas() {
        pending.push((&tree.folded, None));
        pending.extend(leads_to(&tree.outermost, false).then_some((&tree.outermost, None)));
    }
    let first_counters: Vec<_> = modules::with_first_counters()
        .map(|(_, first)| first)
        .collect();
    while let Some((link, caller)) = pending.pop() {
        let Ok(record) = follow_link(link) else {
            continue;
        };
        let function = record.owner();
        let key = record.get_key(caller);
        let (index, sums) = counts
            .contexts
            .get_or_insert(key, function.counters as usize);
        let totals = &mut counts.counters
            [first_counters[key.module as usize] + function.first_counter as usize..];
        for ((sum, total), &count) in sums.iter_mut().zip(totals).zip(record.counters()) {
            (*sum, *total) = (sum.wrapping_add(count), total.wrapping_add(count));
        }

        let siblings = record
            .siblings
            .iter()
            .filter(|link| leads_to(link, is_folded(record)));
        pending.extend(siblings.map(|link| (link, caller)));
        let callees = record
            .links()
            .iter()
            .rev()
            .filter(|link| leads_to(link, false));
        pending.extend(callees.map(|link| (link, Some(index))));
    }
}

pub fn is_in_a_record(address: usize) -> bool {
    Tree::iter_arenas().any(|tree| tree.contains_address(address))
}

/// A counter, numbered through its module, in the record at `address`.
pub fn read_counter(address: usize, counter: u32) -> Option<u64> {
    let record = Tree::record_at(address)?;
    record
        .counters()
        .get(counter.checked_sub(record.owner().first_counter)? as usize)
        .copied()
}

/// What the frames of one stack have left unfinished, by the address of their records.
#[derive(Default)]
pub struct Frames {
    points: BTreeMap<(usize, u32), i128>,
    pending: Vec<(usize, usize, u64)>,
}

impl Frames {
    /// Notes a frame on `point`. It holds `amount` of each counter, numbered through its module.
    pub fn record_frame(
        &mut self,
        record: usize,
        point: u32,
        pending: impl Iterator<Item = (usize, u64)>,
    ) {
        *self.points.entry((record, point)).or_default() += 1;
        self.pending
            .extend(pending.map(|(counter, amount)| (record, counter, amount)));
    }

    /// Returns false if a frame's record was none, as after its stack has been overwritten.
    pub fn commit_frames(self, contexts: &mut ContextCounts) -> bool {
        let mut indices = BTreeMap::new();
        let points = self.points.into_iter().map(|((address, point), frames)| {
            let (index, _) =
                get_or_insert_context(Tree::record_at(address)?, contexts, &mut indices);
            contexts.add_unfinished(index, point, frames);
            Some(())
        });
        let all_found = points.filter(Option::is_none).count() == 0;
        for (address, counter, amount) in self.pending {
            if let Some(record) = Tree::record_at(address) {
                let own = counter.wrapping_sub(record.owner().first_counter as usize);
                if let Some(sum) = get_or_insert_context(record, contexts, &mut indices)
                    .1
                    .get_mut(own)
                {
                    *sum = sum.wrapping_add(amount);
                }
            }
        }
        all_found
    }
}

/// The context of a record. `indices` remembers those of earlier records, by address.
fn get_or_insert_context<'a>(
    record: &'static ContextRecord,
    contexts: &'a mut ContextCounts,
    indices: &mut BTreeMap<*const ContextRecord, u32>,
) -> (u32, &'a mut [u64]) {
    let unknown = record
        .iter_chain()
        .skip(1)
        .take_while(|&caller| !indices.contains_key(&ptr::from_ref(caller)));
    for caller in unknown.collect::<Vec<_>>().into_iter().rev() {
        let key = caller.get_key(indices.get(&caller.caller).copied());
        indices.insert(
            caller,
            contexts
                .get_or_insert(key, caller.owner().counters as usize)
                .0,
        );
    }
    contexts.get_or_insert(
        record.get_key(indices.get(&record.caller).copied()),
        record.owner().counters as usize,
    )
}

impl Tree {
    fn contains_address(&self, address: usize) -> bool {
        address.wrapping_sub(ptr::from_ref(self) as usize + size_of::<Self>())
            < self.used_bytes.load(Relaxed)
    }

    fn record_at(address: usize) -> Option<&'static ContextRecord> {
        // SAFETY: an address among a tree's records comes from the search that a frame made.
        is_in_a_record(address).then(|| unsafe { &*(address as *const ContextRecord) })
    }
}

impl ContextRecord {
    fn owner(&self) -> &'static ContextFunction {
        // SAFETY: every record but a tree's root names a function, which is static data.
        unsafe { &*self.function }
    }

    /// `caller` is the index of the caller's context, if that is not a tree's root.
    fn get_key(&self, caller: Option<u32>) -> ContextKey {
        let reached = match caller {
            Some(context) => Reached::Call {
                context,
                site: self.site,
            },
            None if self.caller.is_null() => Reached::Folded,
            None => Reached::Outside,
        };
        let module =
            modules::find_code_address(self.owner().code as usize).map_or(0, |found| found.module);
        ContextKey {
            reached,
            module: module as u32,
            function: self.owner().index,
        }
    }

    fn links(&self) -> &'static [Link] {
        // SAFETY: they follow the record.
        unsafe {
            slice::from_raw_parts(
                ptr::from_ref(self).add(1).cast(),
                self.owner().sites as usize,
            )
        }
    }

    fn counters(&self) -> &[u64] {
        // SAFETY: they follow the links, and their thread is stopped.
        unsafe {
            slice::from_raw_parts(
                self.links().as_ptr_range().end.cast(),
                self.owner().counters as usize,
            )
        }
    }
}
