//! Reads a profile file and derives the counts of the source from it.

mod context_tree;
mod costs;
mod identity;
mod load;
mod load_contexts;
mod merge;
mod model;
mod objects;
mod paths;

pub use context_tree::{CallSite, Caller, Context};
pub use costs::EventCosts;
pub use identity::{normalize_path, resolve_path};
pub use merge::merge_profiles;
pub use model::{Edge, Function, Node, Profile, SourceFile};
pub use paths::{CountedRoute, PathEnd};
pub use toyprof_format::solve::{Inexact, Skip};
pub use toyprof_format::{Derivation, FormatError, NodeEnd, Place};
