//! Walks the calling thread's stack and records what its frames have left unfinished: where each
//! stands in its flow graph, and the part of any count that it still holds in a register.
//!
//! For each frame, the return address selects a *site* of its module's table. The site names a point of
//! the flow graph, and the *pending values* there, each with a register or stack slot. If `main` is in
//! its call of `exit`, inside a loop whose counter is in `rbx`, the walk records one unfinished frame at
//! the point inside that call, and adds the `rbx` that the unwinder restored to that counter.

use alloc::vec::Vec;
use core::ffi::{c_int, c_void};

use super::machine::{self, Context};
use super::{contexts, events, lock, modules, threads};
use crate::Architecture;
use crate::descriptor::{PendingValue, Purpose, Storage};
use crate::moves::{self, SkippedMoves, ValueLocation};
use toyprof_format::{Counts, Event};

type Unwinder = *mut c_void;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(Unwinder, *mut c_void) -> c_int,
        argument: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIPInfo(frame: Unwinder, interrupted: *mut c_int) -> usize;
    fn _Unwind_GetCFA(frame: Unwinder) -> usize;
    fn _Unwind_GetGR(frame: Unwinder, register: c_int) -> usize;
}

/// Whether a frame that a signal stopped will finish the statement that it was in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrameDisposition {
    /// They all carry on.
    Resumed,
    /// None does.
    Abandoned,
    /// The process exits under this thread. Its innermost frame stopped at no moment of its own
    /// choosing, so counting its node as run describes a run just as true.
    Outlived,
}

/// Records every frame of the calling thread. `context` is that of the signal being handled.
pub fn record_all(counts: &mut Counts, disposition: FrameDisposition, context: Option<Context>) {
    events::flush_cost();
    let mut walk = Walk::run(disposition, None, &|| {});
    if let Some(context) = walk.stuck_at.or(context)
        && !walk.is_complete()
        && modules::find_code_address(context.program_counter()).is_none()
    {
        walk = context.in_caller(|prepare| Walk::run(disposition, None, prepare));
    }
    if !walk.is_complete() {
        mark_all(&mut walk.found, Event::LostFrames);
    }
    walk.commit_counts(counts);
}

/// Records the frames that a `longjmp` to the stack pointer `target` abandons.
pub fn record_below(counts: &mut Counts, target: usize) {
    let walk = Walk::run(FrameDisposition::Abandoned, Some(target), &|| {});
    if walk.reached_target {
        walk.commit_counts(counts);
    } else if walk.interruptions > 0 {
        // Otherwise every frame left stands in a call with a fake edge, and needs no record.
        mark_all(counts, Event::LostFrames);
    }
}

pub fn mark_all(counts: &mut Counts, event: Event) {
    (0..modules::get_descriptors().len()).for_each(|module| counts.add_event(module, event, 1));
}

struct Walk {
    disposition: FrameDisposition,
    target: Option<usize>,
    reached_target: bool,
    /// Tallies only; a walk that turns out wrong must leave nothing behind.
    found: Counts,
    pending: Vec<(usize, u64)>,
    in_contexts: contexts::Frames,
    stack_pointer: usize,
    interruptions: u32,
    /// The saved registers of the last frame visited, if a signal stopped it.
    stuck_at: Option<Context>,
    /// A signal has been passed since the last instrumented frame.
    interrupted: bool,
}

/// A frame that the unwinder is visiting.
struct Frame {
    unwinder: Unwinder,
    stack_pointer: usize,
    /// Only for one that a signal stopped.
    skipped_moves: Option<SkippedMoves>,
}

impl Walk {
    fn run(disposition: FrameDisposition, target: Option<usize>, prepare: &dyn Fn()) -> Self {
        extern "C" fn visit_frame(unwinder: Unwinder, walk: *mut c_void) -> c_int {
            // SAFETY: the argument is `walk` below, which nothing else uses meanwhile.
            let walk = unsafe { &mut *walk.cast::<Walk>() };
            walk.visit_frame(unwinder);
            c_int::from(walk.reached_target)
        }

        let mut walk = Self {
            disposition,
            target,
            reached_target: false,
            found: Counts::default(),
            pending: Vec::new(),
            in_contexts: contexts::Frames::default(),
            stack_pointer: 0,
            interruptions: 0,
            stuck_at: None,
            interrupted: false,
        };
        // A smashed stack makes the unwinder fault, which ends the attempt.
        let finished = lock::try_run(None, || {
            prepare();
            // SAFETY: `visit` has the signature of a trace function.
            unsafe { _Unwind_Backtrace(visit_frame, (&raw mut walk).cast()) }
        });
        if finished.is_none() {
            walk.stack_pointer = 0;
        }
        walk
    }

    /// The unwinder ends alike at the outermost frame and at one that it has no tables for.
    fn is_complete(&self) -> bool {
        self.stack_pointer
            .wrapping_sub(threads::get_current_thread().stack_base.get())
            < 4096
    }

    fn commit_counts(self, counts: &mut Counts) {
        counts.add_wrapping(&self.found, 1);
        if !self.in_contexts.commit_frames(&mut counts.contexts) {
            mark_all(counts, Event::LostFrames);
        }
        for (counter, amount) in self.pending {
            counts.counters[counter] = counts.counters[counter].wrapping_add(amount);
        }
    }

    fn visit_frame(&mut self, unwinder: Unwinder) {
        let (mut interrupted, callee_stack_pointer) = (0, self.stack_pointer);
        // SAFETY: the unwinder is visiting this frame, and a signal saves every register.
        let address = unsafe {
            let address = _Unwind_GetIPInfo(unwinder, &raw mut interrupted);
            // On aarch64 the CFA of a signal frame is that of the saved registers.
            self.stack_pointer = match machine::ARCHITECTURE {
                Architecture::Aarch64 if interrupted != 0 => _Unwind_GetGR(unwinder, 31),
                _ => _Unwind_GetCFA(unwinder),
            };
            address
        };
        // SAFETY: the frame before one that a signal stopped is the kernel's, whose handler is running.
        self.stuck_at =
            (interrupted != 0).then(|| unsafe { Context::in_signal_frame(callee_stack_pointer) });
        if interrupted != 0 {
            self.interruptions += 1;
            self.interrupted |= self.disposition == FrameDisposition::Abandoned
                || self.disposition == FrameDisposition::Outlived && self.interruptions > 1;
        }
        // A return address may be past the end of its function, and its last byte is the call's.
        let found = modules::find_code_address(address.wrapping_sub(usize::from(interrupted == 0)));
        let Some(modules::CodeAddress {
            module,
            first_counter,
            section,
            offset,
        }) = found
        else {
            self.reached_target = self.target == Some(self.stack_pointer);
            return;
        };
        let descriptor = &modules::get_descriptors()[module];
        let code = section.machine_code();
        let mut skipped_moves =
            (interrupted != 0).then(|| moves::skip_moves(machine::ARCHITECTURE, code, offset));
        // Where values are is not known in a block out of line, but it is where that block leads.
        if let Some(skipped_moves) = &mut skipped_moves
            && section
                .find_site(skipped_moves.offset)
                .is_some_and(|(_, pending)| {
                    pending
                        .iter()
                        .any(|pending| pending.storage == Storage::Unknown)
                })
            && let Some(from_thread) = skipped_moves.pass_increment(machine::ARCHITECTURE, code)
        {
            let counter = (machine::thread_pointer().wrapping_add_signed(from_thread)
                - descriptor.own_counters() as usize)
                / 8;
            self.pending.push((first_counter + counter, 1));
        }
        if let Some((point, pending)) = section.find_site(
            skipped_moves
                .as_ref()
                .map_or(offset, |skipped_moves| skipped_moves.offset),
        ) {
            let frame = Frame {
                unwinder,
                stack_pointer: self.stack_pointer,
                skipped_moves,
            };
            self.record_frame(&frame, module, first_counter, point, pending);
        }
    }

    fn record_frame(
        &mut self,
        frame: &Frame,
        module: usize,
        first_counter: usize,
        point: u32,
        pending: &[PendingValue],
    ) {
        let (mut path, mut context, first_pending) = (0, None, self.pending.len());
        for pending in pending {
            let counter = first_counter + pending.counter as usize;
            match (
                frame.read_pending_value(pending, module, context),
                pending.purpose,
            ) {
                (Some(value), Purpose::Add) => self.pending.push((counter, value as u64)),
                (Some(value), Purpose::Subtract) => {
                    self.pending.push((counter, value.wrapping_neg() as u64))
                }
                (Some(value), Purpose::Path) => path = value as u64,
                (Some(value), Purpose::Context) => context = Some(value as usize),
                _ => self.found.add_event(module, Event::Unreadable { point }, 1),
            }
        }
        if let Some(record) = context {
            let pending = self.pending[first_pending..].iter();
            self.in_contexts.record_frame(
                record,
                point,
                pending.map(|&(counter, amount)| (counter - first_counter, amount)),
            );
        }
        self.found
            .add_event(module, Event::Unfinished { point, path }, 1);
        if core::mem::take(&mut self.interrupted) {
            self.found
                .add_event(module, Event::Interrupted { point }, 1);
        }
    }
}

impl Frame {
    fn read_pending_value(
        &self,
        pending: &PendingValue,
        module: usize,
        context: Option<usize>,
    ) -> Option<i64> {
        let home = match pending.storage {
            Storage::Constant => return Some(pending.bias),
            Storage::Counter => {
                return Some(match context {
                    Some(record) => contexts::read_counter(record, pending.counter)?,
                    None => modules::get_descriptors()[module].own_counter(pending.counter),
                } as i64);
            }
            Storage::Unknown => return None,
            Storage::Register => ValueLocation::Register(pending.at as u8),
            Storage::Stack => {
                let cfa = self.read_register(machine::FRAME_POINTER) + 16;
                ValueLocation::Slot(
                    cfa.wrapping_sub(self.stack_pointer) as i64 + i64::from(pending.at),
                )
            }
        };
        let raw = match self
            .skipped_moves
            .as_ref()
            .map_or(home, |skipped_moves| skipped_moves.trace_back(home))
        {
            ValueLocation::Register(number) => self.read_register(number),
            // SAFETY: the slot is in this frame, which is live.
            ValueLocation::Slot(offset) => unsafe {
                (self.stack_pointer.wrapping_add_signed(offset as isize) as *const usize)
                    .read_unaligned()
            },
            ValueLocation::FarSlot => return None,
        };
        Some((raw as i64).wrapping_add(pending.bias))
    }

    fn read_register(&self, number: u8) -> usize {
        // SAFETY: a value that lives across a call is in a register that the unwinder tracks.
        unsafe { _Unwind_GetGR(self.unwinder, number.into()) }
    }
}
