//! The probe of `-fprofile=events`, which charges what a thread spends to one function at a time.
//!
//! The tick counter is read first and last, so the probe's own work falls between two accumulators.
//! What remains of its cost, the call and the readings themselves, is measured at start-up and
//! taken off each charge.

use alloc::string::ToString;
use alloc::vec::Vec;
use core::arch::asm;
use core::cell::Cell;
use core::hint::black_box;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};

use super::{destination, frames, modules, threads};
use crate::probes::CostAccumulator;
use crate::syscall::{self, Errno};
use toyprof_format::{COST_PARTS, Counts, Event, METRICS};

/// The event named beside the ticks, as an index into [`METRICS`]; 0 if there is none.
static EVENT: AtomicUsize = AtomicUsize::new(0);

/// What one probe adds to each metric.
static PROBE_COST: [AtomicI64; 2] = [const { AtomicI64::new(0) }; 2];

/// Some thread could not read the event.
static LOST: AtomicBool = AtomicBool::new(false);

/// A thread's readings, which start out as zeros.
pub struct Meter {
    accumulator: Cell<Option<&'static CostAccumulator>>,
    /// The ticks and the event, when charging `accumulator` began.
    since: [Cell<u64>; 2],
    /// The event's file descriptor plus one, or 0.
    descriptor: Cell<usize>,
}

#[unsafe(export_name = "toyprof_charge")]
extern "C" fn attribute_cost(
    next: Option<&'static CostAccumulator>,
) -> Option<&'static CostAccumulator> {
    let ticks = read_ticks();
    let meter = &threads::get_current_thread().meter;
    // A signal handler that runs from here on finds no account, and so charges nothing twice.
    let accumulator = meter.accumulator.take();
    let mut spent = [Some(ticks.saturating_sub(meter.since[0].get())), None];
    if EVENT.load(Relaxed) != 0 {
        spent[1] = Some(meter.event_spent());
    }
    if let Some(CostAccumulator(sums)) = accumulator {
        for ((sum, spent), probe) in sums.iter().zip(spent).zip(&PROBE_COST) {
            if let Some(spent) = spent {
                sum.fetch_add(
                    (spent as i64).wrapping_mul(COST_PARTS) - probe.load(Relaxed),
                    Relaxed,
                );
            }
        }
    }
    meter.since[0].set(read_ticks());
    meter.accumulator.set(next);
    accumulator
}

/// Waits for earlier instructions to finish, so that their cost is not charged to later ones.
#[inline(always)]
fn read_ticks() -> u64 {
    let (low, high): (u64, u64);
    // SAFETY: Linux lets every program read the counter.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("lfence", "rdtsc", "lfence", out("rax") low, out("rdx") high, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("isb", "mrs {}, cntvct_el0", "isb", "mov {}, 0", out(reg) low, out(reg) high, options(nostack));
    }
    high << 32 | low
}

impl Meter {
    /// How far the event has gone since the last call.
    fn event_spent(&self) -> u64 {
        let mut count = 0_u64;
        // SAFETY: the kernel writes the 8 bytes stated. Descriptor -1 is an error like any other.
        let read = unsafe {
            syscall::invoke_syscall(
                syscall::READ,
                [
                    self.descriptor.get().wrapping_sub(1),
                    &raw mut count as usize,
                    8,
                ],
            )
        };
        if read == Ok(8) {
            return count.saturating_sub(self.since[1].replace(count));
        }
        // The thread is new, or the program has closed descriptors that it did not open. That takes
        // a call, around which nothing is charged, so neither case loses anything.
        if !LOST.load(Relaxed) && (read.is_ok() || self.open().is_err()) {
            LOST.store(true, Relaxed);
        }
        0
    }

    fn open(&self) -> Result<(), Errno> {
        const PINNED_USER_ONLY: u64 = 1 << 2 | 1 << 5 | 1 << 6;
        const CLOSE_ON_EXEC: usize = 8;
        const F_DUPFD_CLOEXEC: usize = 1030;
        /// Above the descriptors that the program expects to get.
        const MIN_EVENT_DESCRIPTOR: usize = 512;

        let (kind, config) = METRICS[EVENT.load(Relaxed)].perf_event.unwrap_or_default();
        // The first version of `perf_event_attr`: type and size, config, and flags as word 5.
        let attributes = [
            u64::from(kind) | 64 << 32,
            config,
            0,
            0,
            0,
            PINNED_USER_ONLY,
            0,
            0,
        ];
        self.descriptor.set(0);
        // SAFETY: the attributes have the size that they state; the rest are numbers.
        let descriptor = unsafe {
            let arguments = [
                &raw const attributes as usize,
                0,
                usize::MAX,
                usize::MAX,
                CLOSE_ON_EXEC,
            ];
            let low = syscall::invoke_syscall(syscall::PERF_EVENT_OPEN, arguments)?;
            let high = syscall::invoke_syscall(
                syscall::FCNTL,
                [low, F_DUPFD_CLOEXEC, MIN_EVENT_DESCRIPTOR],
            );
            high.inspect(|_| _ = syscall::invoke_syscall(syscall::CLOSE, [low]))
                .unwrap_or(low)
        };
        self.descriptor.set(descriptor + 1);
        self.since[1].set(0);
        Ok(())
    }
}

fn iter_accumulators() -> impl Iterator<Item = (usize, usize, &'static CostAccumulator)> {
    modules::get_descriptors()
        .iter()
        .enumerate()
        .flat_map(|(module, descriptor)| {
            let accumulators = descriptor.accumulators.elements().iter().enumerate();
            accumulators.map(move |(source, accumulator)| (module, source, accumulator))
        })
}

/// Opens the event that the user named and measures the probe. Ends the program if there is no
/// such event here.
pub fn initialize_events() {
    if iter_accumulators().next().is_none() {
        return;
    }
    let name = destination::read_variable(c"TOYPROF_EVENT");
    match METRICS
        .iter()
        .position(|metric| metric.name.as_bytes() == name)
    {
        Some(0) => {}
        Some(event) => {
            EVENT.store(event, Relaxed);
            if let Err(Errno(error)) = threads::get_current_thread().meter.open() {
                let cause: &[u8] = match error {
                    1 | 13 => b"not permitted; see /proc/sys/kernel/perf_event_paranoid",
                    2 | 19 | 38 | 95 => b"this machine does not count that event",
                    _ => &[
                        b"perf_event_open failed with error ",
                        error.to_string().as_bytes(),
                    ]
                    .concat(),
                };
                destination::exit_with_error(&[b"TOYPROF_EVENT=", name, b": ", cause]);
            }
        }
        None if name.is_empty() => {}
        None => {
            let known = METRICS[1..]
                .iter()
                .map(|metric| metric.name)
                .collect::<Vec<_>>()
                .join(", ");
            destination::exit_with_error(&[
                b"TOYPROF_EVENT=",
                name,
                b": unknown event; there are ",
                known.as_bytes(),
            ]);
        }
    }
    // Otherwise the first charge to a page of accumulators would be a page fault of the next function's.
    iter_accumulators()
        .for_each(|(_, _, accumulator)| black_box(accumulator).0[0].store(0, Relaxed));
    calibrate_probe();
}

/// Takes the median of several batches, since any one may be interrupted.
fn calibrate_probe() {
    const BATCHES: usize = 15;
    const PROBES: i64 = 64;
    static SCRATCH: CostAccumulator = CostAccumulator([const { AtomicI64::new(0) }; 2]);

    let probe: extern "C" fn(_) -> _ = black_box(attribute_cost);
    let batches = [(); BATCHES].map(|()| {
        for _ in 0..PROBES {
            probe(Some(&SCRATCH));
        }
        probe(None);
        SCRATCH
            .0
            .each_ref()
            .map(|sum| sum.swap(0, Relaxed) / PROBES)
    });
    for (metric, cost) in PROBE_COST.iter().enumerate() {
        let below = |value| batches.iter().filter(|batch| batch[metric] < value).count();
        let lower_half = batches
            .iter()
            .map(|batch| batch[metric])
            .filter(|&value| below(value) <= BATCHES / 2);
        cost.store(lower_half.max().unwrap_or(0), Relaxed);
    }
}

/// Charges what the calling thread has spent since its last probe, before the accumulators are read.
pub fn flush_cost() {
    if let Some(accumulator) = threads::get_current_thread().meter.accumulator.get() {
        attribute_cost(Some(accumulator));
    }
}

/// Closes the calling thread's event, as it ends. In the child of a `fork`, it is the parent's.
pub fn close_event() {
    if let Some(descriptor) = threads::get_current_thread()
        .meter
        .descriptor
        .take()
        .checked_sub(1)
    {
        // SAFETY: takes no pointer.
        let _ = unsafe { syscall::invoke_syscall(syscall::CLOSE, [descriptor]) };
    }
}

/// Adds every account to `counts`.
pub fn add_all(counts: &mut Counts) {
    let event = EVENT.load(Relaxed);
    for (module, source, CostAccumulator(sums)) in iter_accumulators() {
        for (metric, sum) in [0, event].into_iter().zip(sums) {
            let cost = Event::Cost {
                source: source as u32,
                metric: metric as u8,
            };
            counts.add_event(module, cost, sum.load(Relaxed).into());
        }
    }
    if iter_accumulators().next().is_some() {
        for metric in [0, event] {
            counts.add_event(
                0,
                Event::Measured {
                    metric: metric as u8,
                },
                1,
            );
        }
    }
    if LOST.load(Relaxed) {
        frames::mark_all(counts, Event::LostFrames);
    }
}
