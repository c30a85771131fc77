//! What `-fprofile=events` can measure.

/// Costs are kept in this many parts of a unit, since a probe's own cost is seldom a whole number.
pub const COST_PARTS: i64 = 256;

/// Something that a function spends.
#[derive(Clone, Copy, Debug)]
pub struct Metric {
    /// The name, as `perf` spells it.
    pub name: &'static str,
    /// The `type` and `config` that ask `perf_event_open` for it. The tick counter has none.
    pub perf_event: Option<(u32, u64)>,
}

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;

/// What [`Event::Cost`](super::Event::Cost) indexes.
pub const METRICS: [Metric; 7] = [
    Metric {
        name: "ticks",
        perf_event: None,
    },
    perf_event("cycles", HARDWARE, 0),
    perf_event("instructions", HARDWARE, 1),
    perf_event("cache-misses", HARDWARE, 3),
    perf_event("branch-misses", HARDWARE, 5),
    perf_event("page-faults", SOFTWARE, 2),
    perf_event("task-clock", SOFTWARE, 1),
];

const fn perf_event(name: &'static str, kind: u32, config: u64) -> Metric {
    Metric {
        name,
        perf_event: Some((kind, config)),
    }
}
