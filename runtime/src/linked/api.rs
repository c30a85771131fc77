//! The functions of `<toyprof.h>`.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_long};

use super::collect::{self, DumpReason, State};
use super::modules;
use toyprof_format::ModulePlan;
use toyprof_format::solve::{self, Selection};

fn decode_plans() -> Option<Vec<ModulePlan>> {
    let plans: Result<Vec<_>, _> = modules::collect_plans()
        .into_iter()
        .map(ModulePlan::decode_all)
        .collect();
    Some(plans.ok()?.into_iter().flatten().collect())
}

/// Gives `work` the counts of `function` since they were last zeroed, or returns -1.
///
/// # Safety
/// `function` must be null or a C string.
unsafe fn read_counts(function: *const c_char, work: impl FnOnce(Selection) -> c_long) -> c_long {
    // SAFETY: the caller vouches for it.
    let name = unsafe { get_name(function) };
    let outcome = collect::with_state(|state| {
        let unwritten = collect::collect_unwritten(state, DumpReason::Request);
        solve::select_functions(
            &decode_plans()?,
            &state.baseline.since_zeroing(unwritten),
            name,
        )
        .map(work)
    });
    outcome.flatten().unwrap_or(-1)
}

unsafe fn get_name<'a>(function: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: as for `read`.
    (!function.is_null()).then(|| unsafe { CStr::from_ptr(function) }.to_bytes())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn toyprof_calls(function: *const c_char) -> c_long {
    // SAFETY: the header asks for a string or null.
    unsafe {
        read_counts(function, |selection| {
            selection.calls().try_into().unwrap_or(c_long::MAX)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn toyprof_read(
    function: *const c_char,
    counts: *mut u64,
    capacity: usize,
) -> c_long {
    // SAFETY: the header asks for a string or null, and for room for `capacity` counts.
    unsafe {
        read_counts(function, |selection| {
            selection
                .nodes()
                .take(capacity)
                .enumerate()
                .for_each(|(index, count)| counts.add(index).write(count));
            selection.nodes().count() as c_long
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn toyprof_exact(function: *const c_char) -> c_int {
    // SAFETY: the header asks for a string or null.
    unsafe { read_counts(function, |selection| selection.inexact().is_none().into()) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn toyprof_reset(function: *const c_char) -> c_int {
    // SAFETY: the header asks for a string or null.
    let name = unsafe { get_name(function) };
    if collect::with_state(|state| reset_counts(state, name))
        .flatten()
        .is_some()
    {
        0
    } else {
        -1
    }
}

fn reset_counts(state: &mut State, name: Option<&[u8]>) -> Option<()> {
    let unwritten = collect::collect_unwritten(state, DumpReason::Request);
    match name {
        Some(name) => state
            .baseline
            .zero_function(&decode_plans()?, &unwritten, name),
        None => {
            state.baseline.reset_all(&unwritten);
            Some(())
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn toyprof_dump() -> c_int {
    if collect::dump_profile(DumpReason::Request) {
        0
    } else {
        -1
    }
}
