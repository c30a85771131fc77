//! Grows the calling-context trees of `-fprofile=contexts`; [`crate::probes`] has the protocol.
//!
//! Each thread has a tree to itself, which it leaves to a later thread when it ends. Only that
//! thread and its signal handlers change it, by publishing whole records, so no lock is needed and
//! it can be read whenever the thread is stopped. A tree has a budget. Past it, or past a depth,
//! each function counts in one *folded* record, whoever called it.

mod gather;

use core::arch::global_asm;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use super::{destination, kernel, modules, threads};
use crate::probes::{ContextFunction, ContextRecord, Link, SIBLING_HASH};
pub use gather::{Frames, add_all, is_in_a_record, read_counter};
use toyprof_format::MAX_CONTEXT_DEPTH;

const DEFAULT_MEBIBYTES: usize = 8;

static BUDGET_BYTES: AtomicUsize = AtomicUsize::new(DEFAULT_MEBIBYTES << 20);

/// Every tree there has been.
static TREES: AtomicPtr<Tree> = AtomicPtr::new(ptr::null_mut());

/// The start of a mapping, whose rest holds the records.
#[repr(C)]
pub struct Tree {
    next: *const Tree,
    is_taken: AtomicBool,
    used_bytes: AtomicUsize,
    /// The folded records, as siblings of each other.
    folded: Link,
    /// Stands for whatever calls from outside. `outermost` is its one link.
    root: ContextRecord,
    outermost: Link,
}

unsafe extern "C" {
    /// An empty link that no tree owns: the current site of a thread that has no tree yet.
    safe static toyprof_no_site: Link;
    /// The address of the calling thread's current site.
    safe fn toyprof_own_site() -> &'static AtomicPtr<Link>;
}

global_asm!(
    ".pushsection .data",
    ".balign 8",
    "toyprof_no_site: .quad 1f",
    "1: .zero {record}",
    ".popsection",
    ".pushsection .tdata,\"awT\",%progbits",
    ".balign 8",
    ".globl toyprof_thread_site",
    ".type toyprof_thread_site, %tls_object",
    "toyprof_thread_site: .quad toyprof_no_site",
    ".popsection",
    record = const size_of::<ContextRecord>(),
);

#[cfg(target_arch = "x86_64")]
global_asm!(include_str!("x86_64.s"), add = sym add);
#[cfg(target_arch = "aarch64")]
global_asm!(include_str!("aarch64.s"), add = sym add);

/// Reads the budget. Ends the program if it makes no sense.
pub fn initialize_contexts() {
    let setting = destination::read_variable(c"TOYPROF_CONTEXT_MIB");
    if !setting.is_empty() && folded_bytes() > 0 {
        match str::from_utf8(setting)
            .ok()
            .and_then(|text| text.parse::<u16>().ok())
        {
            Some(mebibytes) => BUDGET_BYTES.store(usize::from(mebibytes) << 20, Relaxed),
            None => destination::exit_with_error(&[
                b"TOYPROF_CONTEXT_MIB must be a number from 0 to 65535",
            ]),
        }
    }
}

/// Leaves the calling thread's tree to the next thread that needs one.
pub fn end_thread() {
    // SAFETY: trees are never freed.
    if let Some(tree) = unsafe {
        threads::get_current_thread()
            .tree
            .swap(ptr::null_mut(), Relaxed)
            .as_ref()
    } {
        toyprof_own_site().store(ptr::from_ref(&toyprof_no_site).cast_mut(), Relaxed);
        tree.is_taken.store(false, Release);
    }
}

/// Brings the search for `function` from the current site closer to finding a record.
extern "C" fn add(function: &'static ContextFunction) {
    let (tree, current_site) = (Tree::of_this_thread(), toyprof_own_site());
    // SAFETY: the current site always points to a link.
    let site = unsafe { &*current_site.load(Relaxed) };
    if ptr::eq(site, &toyprof_no_site) {
        return current_site.store(ptr::from_ref(&tree.outermost).cast_mut(), Relaxed);
    }
    let (link, found) = search_record(site, function, |record| record.caller.is_null());
    match found {
        Found::Requested => {}
        // A folded record's siblings are not this site's, so the search must start above them all.
        Found::Barrier => {
            tree.folded_record(function);
            link.store(tree.folded.load(Relaxed), Release);
        }
        Found::Nothing { owner } => {
            let record = if tree.has_capacity(owner, function) {
                let first_link = ptr::from_ref(owner) as usize + ContextRecord::link_offset(0);
                let site = (ptr::from_ref(site) as usize - first_link) / size_of::<Link>();
                tree.new_record(function, Some((owner, site as u32)))
            } else {
                tree.folded_record(function)
            };
            // If a signal handler filled the link meanwhile, the caller comes back.
            let _ = link.compare_exchange(empty_link(owner), record, AcqRel, Relaxed);
        }
    }
}

enum Found {
    Requested,
    Barrier,
    Nothing { owner: &'static ContextRecord },
}

/// The search that instrumented code makes, up to a barrier. Gives the link at which it ends.
fn search_record(
    mut link: &'static Link,
    function: &ContextFunction,
    is_barrier: impl Fn(&ContextRecord) -> bool,
) -> (&'static Link, Found) {
    loop {
        let record = match follow_link(link) {
            Ok(record) if ptr::eq(record.function, function) => return (link, Found::Requested),
            Ok(record) if is_barrier(record) => return (link, Found::Barrier),
            Ok(record) => record,
            Err(owner) => return (link, Found::Nothing { owner }),
        };
        let pair = record.function as u64 ^ ptr::from_ref(function) as u64;
        link = &record.siblings[(pair.wrapping_mul(SIBLING_HASH) >> 63) as usize];
    }
}

/// The record that a link leads to, or else its owner.
fn follow_link(link: &Link) -> Result<&'static ContextRecord, &'static ContextRecord> {
    let target = link.load(Acquire);
    // SAFETY: a link leads to a whole record or one word before one, and none is ever freed.
    unsafe {
        if (*target).function.is_null() {
            Err(&*target.byte_add(8))
        } else {
            Ok(&*target)
        }
    }
}

fn empty_link(owner: *const ContextRecord) -> *mut ContextRecord {
    owner.wrapping_byte_sub(8).cast_mut()
}

/// The room for one record of every function.
fn folded_bytes() -> usize {
    modules::get_descriptors()
        .iter()
        .map(|module| module.context_bytes as usize)
        .sum()
}

impl Tree {
    fn iter_arenas() -> impl Iterator<Item = &'static Self> {
        // SAFETY: trees are whole when they are listed, and never freed.
        core::iter::successors(unsafe { TREES.load(Acquire).as_ref() }, |tree| unsafe {
            tree.next.as_ref()
        })
    }

    fn of_this_thread() -> &'static Self {
        let own = &threads::get_current_thread().tree;
        if own.load(Relaxed).is_null() {
            let spare = Self::iter_arenas().find(|tree| !tree.is_taken.swap(true, Acquire));
            let tree = spare.unwrap_or_else(Self::new);
            // A signal handler may have got there first.
            if own
                .compare_exchange(
                    ptr::null_mut(),
                    ptr::from_ref(tree).cast_mut(),
                    Relaxed,
                    Relaxed,
                )
                .is_err()
            {
                tree.is_taken.store(false, Release);
            }
        }
        // SAFETY: it was just set, and trees are never freed.
        unsafe { &*own.load(Relaxed) }
    }

    fn new() -> &'static Self {
        // Twice, because a signal handler may allocate between another's check and its allocation.
        let bytes = size_of::<Self>() + BUDGET_BYTES.load(Relaxed) + 2 * folded_bytes();
        let tree = kernel::map_memory(bytes).cast::<Self>();
        if tree.is_null() {
            destination::exit_with_error(&[
                b"no memory for calling contexts; lower TOYPROF_CONTEXT_MIB",
            ]);
        }
        // SAFETY: the mapping is zeroed and large enough, and nobody else sees it until it is listed.
        unsafe {
            let empty = empty_link(&raw const (*tree).root);
            ((*tree).folded, (*tree).outermost) = (Link::new(empty), Link::new(empty));
            (*tree).root.caller = &raw const (*tree).root;
            (*tree).is_taken = AtomicBool::new(true);
            let _ = TREES.fetch_update(Release, Acquire, |first| {
                (*tree).next = first;
                Some(tree)
            });
            &*tree
        }
    }

    /// Recursion may not use the last quarter of the budget, so that what runs after it has some.
    fn has_capacity(&self, caller: &'static ContextRecord, function: &ContextFunction) -> bool {
        let (used, budget) = (self.used_bytes.load(Relaxed), BUDGET_BYTES.load(Relaxed));
        let is_recursive = || {
            caller
                .iter_chain()
                .any(|record| ptr::eq(record.function, function))
        };
        !caller.caller.is_null()
            && caller.depth < MAX_CONTEXT_DEPTH
            && used + function.record_bytes() <= budget
            && (used < budget / 4 * 3 || !is_recursive())
    }

    fn folded_record(&'static self, function: &'static ContextFunction) -> *mut ContextRecord {
        loop {
            match search_record(&self.folded, function, |_| false) {
                (link, Found::Nothing { owner }) => {
                    let record = self.new_record(function, None);
                    let _ = link.compare_exchange(empty_link(owner), record, AcqRel, Relaxed);
                }
                (link, _) => return link.load(Relaxed),
            }
        }
    }

    fn new_record(
        &self,
        function: &ContextFunction,
        call: Option<(&ContextRecord, u32)>,
    ) -> *mut ContextRecord {
        let offset =
            size_of::<Self>() + self.used_bytes.fetch_add(function.record_bytes(), Relaxed);
        let record = ptr::from_ref(self)
            .wrapping_byte_add(offset)
            .cast::<ContextRecord>()
            .cast_mut();
        let owner = call.map_or(&self.root, |(caller, _)| caller);
        // SAFETY: these bytes of the mapping are zero, and have just been set aside.
        unsafe {
            record.write(ContextRecord {
                caller: if call.is_some() { owner } else { ptr::null() },
                site: call.map_or(0, |(_, site)| site),
                depth: owner.depth + 1,
                siblings: [(); 2].map(|()| Link::new(empty_link(owner))),
                nobody: 0,
                function,
            });
            for site in 0..function.sites as usize {
                record
                    .add(1)
                    .cast::<Link>()
                    .add(site)
                    .write(Link::new(empty_link(record)));
            }
        }
        record
    }
}

impl ContextFunction {
    fn record_bytes(&self) -> usize {
        ContextRecord::counter_offset(self.sites as usize, self.counters as usize)
    }
}

impl ContextRecord {
    /// This record and its callers, without the root of its tree.
    fn iter_chain(&'static self) -> impl Iterator<Item = &'static Self> {
        // SAFETY: a caller is null or a record, and none is ever freed.
        core::iter::successors(Some(self), |record| unsafe { record.caller.as_ref() })
            .take_while(|record| !record.function.is_null())
    }
}
