//! Timings, allocator counters, remarks and run-time counters for any Cranelift compiler.

#[cfg_attr(not(feature = "remarks"), allow(dead_code, unused_imports))]
mod allocation;
mod compile_time;
#[cfg(feature = "profiles")]
mod instrument;
mod options;
#[cfg(feature = "profiles")]
mod profile_use;
#[cfg(feature = "remarks")]
mod remarks;
pub mod statistics;

pub use compile_time::Granularity;
#[cfg(feature = "profiles")]
pub use instrument::{Instrumenter, LiveCounts, runtime_object};
pub use options::{CountingMode, Options};
use toycc_hooks::{Hooks, LineTables};

/// Every plugin of this crate, each disabled until one of its flags is set.
pub fn hooks() -> Hooks {
    let hooks = Hooks::new().with(compile_time::Profiler::default());
    #[cfg(feature = "dumps")]
    let hooks = hooks.with(compile_time::Tracer::default());
    let hooks = hooks.with(statistics::Reporter::default());
    #[cfg(feature = "profiles")]
    let hooks = (hooks.with(profile_use::ProfileUse::default())).with(Instrumenter::default());
    #[cfg(feature = "remarks")]
    let hooks = hooks.with(remarks::Output::default());
    hooks.with(LineTables::default())
}

/// The C headers that the plugins offer to programs: each one's name and text.
#[cfg(feature = "profiles")]
pub const HEADERS: &[(&str, &str)] = &[("toyprof.h", toyprof_runtime::HEADER)];
