//! What the code of `-fprofile=contexts` and `-fprofile=events` shares with the runtime.
//!
//! **Contexts.** A thread's *current site* points to a link in the [`ContextRecord`] of the frame
//! that made its last call. A function starts by searching from that link for a record of its own,
//! and counts there. If it meets an empty link first, it calls [`ADD_CONTEXT`] and searches again.
//!
//! **Events.** At each call and return, [`CHARGE`] adds what has passed since the last time to one
//! function's [`CostAccumulator`], and moves on to another's.

use core::sync::atomic::{AtomicI64, AtomicPtr};

/// The thread-local current site.
pub const THREAD_SITE: &str = "toyprof_thread_site";

/// Takes a [`ContextFunction`], and changes no register.
pub const ADD_CONTEXT: &str = "toyprof_add_context";

/// Takes the [`CostAccumulator`] to charge from now on, or null for none, and returns the one before.
pub const CHARGE: &str = "toyprof_charge";

/// A compiled function that has contexts. Its address identifies it.
#[repr(C)]
pub struct ContextFunction {
    /// Its first instruction, which tells its module.
    pub code: *const u8,
    /// An index into [`ModulePlan::functions`](toyprof_format::ModulePlan::functions).
    pub index: u32,
    /// The index of its first counter in the module.
    pub first_counter: u32,
    /// How many counters it has.
    pub counters: u32,
    /// How many of its nodes end with a call.
    pub sites: u32,
}

/// Leads to a record. An empty link leads one word before the record that owns it, where
/// [`ContextRecord::function`] reads as null: so a search needs no test for null before its first
/// comparison, and ends knowing the caller.
pub type Link = AtomicPtr<ContextRecord>;

/// One function in one context. A [`Link`] for each of its calls follows, then its counters.
#[repr(C)]
pub struct ContextRecord {
    /// The caller's record; null in a folded one.
    pub caller: *const ContextRecord,
    /// Which of the caller's calls leads here.
    pub site: u32,
    /// How many records lead here.
    pub depth: u32,
    /// Other functions entered from the same site, as a binary tree. See [`SIBLING_HASH`].
    pub siblings: [Link; 2],
    /// Zero.
    pub nobody: usize,
    /// Whose record it is.
    pub function: *const ContextFunction,
}

/// A search for function `f` that meets a record of `g` takes sibling `(f ^ g) * SIBLING_HASH >> 63`.
pub const SIBLING_HASH: u64 = 0x9e37_79b9_7f4a_7c15;

impl ContextRecord {
    /// Where the link of a function's call stands in its record.
    pub const fn link_offset(site: usize) -> usize {
        size_of::<Self>() + 8 * site
    }

    /// Where a counter stands in the record of a function with `sites` calls. The offset of the
    /// counter after the last is the record's size.
    pub const fn counter_offset(sites: usize, counter: usize) -> usize {
        Self::link_offset(sites) + 8 * counter
    }
}

/// What one source function has cost, in [`COST_PARTS`](toyprof_format::COST_PARTS)ths: ticks, then
/// the named event.
#[repr(C)]
#[derive(Default)]
pub struct CostAccumulator(pub [AtomicI64; 2]);
