//! Typed options, for an embedder that has no command line.

use std::ffi::OsString;
use std::path::PathBuf;

use toycc_hooks::{Hooks, Result};

use crate::Granularity;

/// The most common flags, as fields. Further flags can be set on the resulting [`Hooks`].
///
/// ```
/// use toycc_hooks::Needs;
/// use toycc_profiling::{CountingMode, Granularity, Options};
///
/// let options = Options {
///     counters: true,
///     granularity: Granularity::Block,
///     counting_mode: Some(CountingMode::Edges),
///     ..Options::default()
/// };
/// let needs = options.create_hooks()?.needs();
/// assert!(needs.contains(Needs::COUNTERS | Needs::LISTING | Needs::BEFORE_LOWERING));
/// assert!(Options::default().create_hooks()?.needs().is_empty());
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// `-dtimings`.
    pub timings: bool,
    /// `-dcounters`.
    pub counters: bool,
    /// `-dgranularity`.
    pub granularity: Granularity,
    /// `-dstats`.
    pub statistics: bool,
    /// `-fprofile`. It needs the feature `profiles`.
    pub counting_mode: Option<CountingMode>,
    /// `-fprofile-annotate`. It needs the feature `profiles`.
    pub annotation_profile: Option<PathBuf>,
    /// `-fsave-optimization-record`. It needs the feature `remarks`.
    pub save_remarks: bool,
}

/// What `-fprofile` counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountingMode {
    /// Edges, derived from a minimal set of counters.
    Edges,
    /// Blocks.
    Blocks,
    /// Edges, with a counter on each.
    EveryEdge,
    /// Acyclic paths.
    Paths,
    /// Edges, by calling context.
    Contexts,
    /// Edges, and each function's hardware and software events.
    Events,
}

impl Options {
    /// [`hooks`](crate::hooks) with these options set.
    pub fn create_hooks(&self) -> Result<Hooks> {
        let switches = [
            (self.timings, "-dtimings"),
            (self.counters, "-dcounters"),
            (self.statistics, "-dstats"),
            (self.save_remarks, "-fsave-optimization-record"),
        ];
        let mut flags: Vec<OsString> = (switches.into_iter())
            .filter(|&(is_set, _)| is_set)
            .map(|(_, flag)| flag.into())
            .collect();
        let granularity = match self.granularity {
            Granularity::File => "file",
            Granularity::Function => "func",
            Granularity::Block => "block",
        };
        flags.extend(["-dgranularity".into(), granularity.into()]);
        flags.extend(self.counting_mode.map(|mode| {
            OsString::from(match mode {
                CountingMode::Edges => "-fprofile=edges",
                CountingMode::Blocks => "-fprofile=blocks",
                CountingMode::EveryEdge => "-fprofile=every-edge",
                CountingMode::Paths => "-fprofile=paths",
                CountingMode::Contexts => "-fprofile=contexts",
                CountingMode::Events => "-fprofile=events",
            })
        }));
        if let Some(path) = &self.annotation_profile {
            flags.push(OsString::from_iter([
                "-fprofile-annotate=".as_ref(),
                path.as_os_str(),
            ]));
        }
        crate::hooks().with_flags(flags)
    }
}
