//! The layout of a profile file, described in `docs/profile-format.md`: a [`Header`], a
//! [`ModulePlan`] for each instrumented object, then the [`Counts`].
//!
//! Plans are made by the compiler and copied to the file untouched, so a program that is ending
//! only has to add numbers.

#![cfg_attr(not(test), no_std)]
#![warn(missing_docs)]

extern crate alloc;

mod codec;
mod contexts;
mod counts;
mod file;
mod graph;
mod metrics;
mod paths;
mod plan;
pub mod solve;
mod source;

use core::fmt;

pub use codec::compute_checksum;
pub use contexts::{ContextCounts, ContextKey, MAX_CONTEXT_DEPTH, Reached};
pub use counts::{Counts, Event, EventCount};
pub use file::{Header, MAGIC, ProfileFile, VERSION};
pub use graph::{Edge, EdgeId, EdgeKind, FlowGraph, Point};
pub use metrics::{COST_PARTS, METRICS, Metric};
pub use paths::{PathNumbering, Route};
pub use plan::{
    Counter, Counting, EdgePair, Entry, Formula, FunctionPlan, Instance, ModulePlan, NodeCopy,
    PlanNode, Term,
};
pub use source::{
    Derivation, InlinedScope, NodeEnd, Place, SourceFile, SourceFunction, SourceNode,
};

/// The local symbol of the encoded [`ModulePlan`] in an instrumented object.
pub const PLAN_SYMBOL: &str = "__toyprof_plan";

/// Why bytes are not a usable profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormatError {
    /// They are something else.
    NotAProfile,
    /// They end early.
    Truncated {
        /// How many bytes there are.
        length: u64,
    },
    /// They have a layout from a later release.
    Version(u32),
    /// They contradict themselves.
    Corrupt(&'static str),
}

impl fmt::Display for FormatError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAProfile => {
                f.write_str("not a toyprof profile; a program built with -fprofile writes one")
            }
            Self::Truncated { length } => write!(f, "the profile is truncated at byte {length}"),
            Self::Version(version) => write!(
                f,
                "the profile has format version {version}, and this release reads up to {VERSION}"
            ),
            Self::Corrupt(cause) => write!(f, "the profile is corrupt: {cause}"),
        }
    }
}

impl core::error::Error for FormatError {}
