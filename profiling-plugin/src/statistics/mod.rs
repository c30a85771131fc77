//! Statistics that a pass declares in one line, next to the code that records into them.
//!
//! ```
//! use toycc_profiling::statistics::{Counter, Histogram, OpcodeCounts};
//! # use cranelift_codegen::ir::Opcode;
//!
//! static FOLDED: Counter = Counter::new("Branches folded");
//! static DEPTH: Histogram = Histogram::new("Loop depth", &[0, 1, 2, 5]);
//! static HOISTED: OpcodeCounts = OpcodeCounts::new("Instructions hoisted");
//!
//! FOLDED.add(1);
//! DEPTH.record(3);
//! HOISTED.record(Opcode::Imul);
//! ```
//!
//! Until `-dstats` is set, recording is one load and one branch. After that it is atomic, and the
//! first record puts a statistic on the list that is printed at the end, sorted by name. The
//! statistics belong to the process, so they cover every module that it compiles. The layouts are
//! those of the .NET JIT.

mod built_in;

use std::fmt::{self, Display};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, Once, OnceLock, PoisonError};

use cranelift_codegen::ir::Opcode;

pub(crate) use built_in::Reporter;

static ENABLED: AtomicBool = AtomicBool::new(false);
static RECORDED: Mutex<Vec<(&str, &(dyn Display + Sync))>> = Mutex::new(Vec::new());

/// Whether statistics are being kept. Ask before working out something only to record it.
#[inline]
pub fn enabled() -> bool {
    ENABLED.load(Relaxed)
}

fn register_statistic(name: &'static str, body: &'static (dyn Display + Sync)) {
    RECORDED
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .push((name, body));
}

/// Each statistic's name, its body and a blank line.
fn format_listing() -> String {
    let recorded = RECORDED.lock().unwrap_or_else(PoisonError::into_inner);
    // The order of first records depends on how threads were scheduled.
    let mut entries: Vec<_> = recorded
        .iter()
        .map(|(name, body)| format!("{name}\n{body}\n"))
        .collect();
    entries.sort();
    entries.concat()
}

/// A number.
pub struct Counter {
    name: &'static str,
    value: AtomicU64,
    registered: Once,
}

impl Counter {
    /// A counter at zero.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            value: AtomicU64::new(0),
            registered: Once::new(),
        }
    }

    /// Adds to the number.
    #[inline]
    pub fn add(&'static self, amount: u64) {
        if enabled() {
            self.registered
                .call_once(|| register_statistic(self.name, self));
            self.value.fetch_add(amount, Relaxed);
        }
    }
}

impl Display for Counter {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}", self.value.load(Relaxed))
    }
}

/// How many values fell into each range.
pub struct Histogram {
    name: &'static str,
    bounds: &'static [u64],
    /// One for each bound, then one for what is above them all.
    buckets: OnceLock<Box<[AtomicU64]>>,
}

impl Histogram {
    /// `bounds` are the largest values of the ranges. There is at least one, and they ascend; a
    /// `static` that breaks this does not compile.
    pub const fn new(name: &'static str, bounds: &'static [u64]) -> Self {
        assert!(!bounds.is_empty(), "a histogram needs a bound");
        let mut index = 1;
        while index < bounds.len() {
            assert!(
                bounds[index - 1] < bounds[index],
                "a histogram's bounds must ascend"
            );
            index += 1;
        }
        Self {
            name,
            bounds,
            buckets: OnceLock::new(),
        }
    }

    /// Counts one value.
    #[inline]
    pub fn record(&'static self, value: u64) {
        if enabled() {
            let buckets = self.buckets.get_or_init(|| {
                register_statistic(self.name, self);
                (0..=self.bounds.len()).map(|_| AtomicU64::new(0)).collect()
            });
            buckets[self.bounds.partition_point(|&bound| bound < value)].fetch_add(1, Relaxed);
        }
    }
}

impl Display for Histogram {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let counts: Vec<_> = self
            .buckets
            .get()
            .into_iter()
            .flatten()
            .map(|count| count.load(Relaxed))
            .collect();
        let (total, mut so_far) = (counts.iter().sum::<u64>().max(1), 0);
        for (index, &count) in counts.iter().enumerate() {
            so_far += count;
            match (
                index.checked_sub(1).map(|before| self.bounds[before]),
                self.bounds.get(index),
            ) {
                (None, Some(high)) => write!(out, "     <=    {high:7}")?,
                (Some(below), Some(high)) => write!(out, "{:7} .. {high:7}", below + 1)?,
                (Some(below), None) if count > 0 => write!(out, "      >    {below:7}")?,
                _ => continue,
            }
            writeln!(
                out,
                " ===> {count:7} count ({:3}% of total)",
                so_far * 100 / total
            )?;
        }
        Ok(())
    }
}

/// How many there were of each opcode.
pub struct OpcodeCounts {
    name: &'static str,
    /// Indexed by opcode.
    slots: OnceLock<Box<[Slot]>>,
}

/// Cranelift has no way back from an opcode's number, so each count keeps its opcode.
type Slot = (OnceLock<Opcode>, AtomicU64);

impl OpcodeCounts {
    /// No opcode counted yet.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            slots: OnceLock::new(),
        }
    }

    /// Counts one instruction.
    #[inline]
    pub fn record(&'static self, opcode: Opcode) {
        if enabled() {
            let slots = self.slots.get_or_init(|| {
                register_statistic(self.name, self);
                (0..1 << (8 * size_of::<Opcode>()))
                    .map(|_| Default::default())
                    .collect()
            });
            let (known, count) = &slots[opcode as usize];
            known.get_or_init(|| opcode);
            count.fetch_add(1, Relaxed);
        }
    }
}

impl Display for OpcodeCounts {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let slots = self.slots.get().into_iter().flatten();
        let mut counts: Vec<_> = slots
            .filter_map(|(opcode, count)| Some((opcode.get()?, count.load(Relaxed))))
            .collect();
        counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        counts
            .iter()
            .try_for_each(|(opcode, count)| writeln!(out, "{:20} : {count:7}", opcode.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_histogram_is_cumulative_and_ends_at_a_hundred() {
        static SIZES: Histogram = Histogram::new("test sizes", &[1, 5, 9]);
        ENABLED.store(true, Relaxed);
        [0, 1, 2, 5]
            .into_iter()
            .for_each(|value| SIZES.record(value));
        assert_eq!(
            SIZES.to_string().lines().count(),
            3,
            "an empty overflow is left out"
        );
        [10, u64::MAX]
            .into_iter()
            .for_each(|value| SIZES.record(value));
        let rows = [
            "test sizes",
            "     <=          1 ===>       2 count ( 33% of total)",
            "      2 ..       5 ===>       2 count ( 66% of total)",
            "      6 ..       9 ===>       0 count ( 66% of total)",
            "      >          9 ===>       2 count (100% of total)\n\n",
        ];
        assert!(
            format_listing().contains(&rows.join("\n")),
            "{}",
            format_listing()
        );
    }

    #[test]
    fn threads_lose_nothing() {
        static EVENTS: Counter = Counter::new("test events");
        static OPCODES: OpcodeCounts = OpcodeCounts::new("test opcodes");
        ENABLED.store(true, Relaxed);
        std::thread::scope(|scope| {
            for opcode in [Opcode::Imul, Opcode::Jump, Opcode::Iadd, Opcode::Iadd] {
                scope.spawn(move || {
                    for _ in 0..10_000 {
                        EVENTS.add(1);
                        OPCODES.record(opcode);
                    }
                });
            }
        });
        let expected = "test events\n40000\n\ntest opcodes\niadd                 :   20000\n\
                        jump                 :   10000\nimul                 :   10000\n\n";
        assert!(format_listing().contains(expected), "{}", format_listing());
    }
}
