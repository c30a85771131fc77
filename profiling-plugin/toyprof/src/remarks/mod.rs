//! Optimisation remarks in LLVM's YAML format, as toycc, clang and rustc write them.
//!
//! ```
//! use toyprof::remarks::{Arg, Kind, Location, Remark};
//!
//! let mut remark = Remark::new(Kind::Passed, "inline", "Inlined", "main");
//! remark.location = Some(Location::new("prog.toy", 7, 12));
//! remark.args = vec![
//!     Arg::new("Callee", "square").at(Location::new("prog.toy", 1, 0)),
//!     Arg::text(" inlined"),
//! ];
//! assert_eq!(remark.message(), "square inlined");
//!
//! let mut yaml = String::new();
//! remark.write_yaml(&mut yaml);
//! assert!(yaml.starts_with("--- !Passed\nPass:            inline\n"));
//! ```
//!
//! A compiler needs only the model and the writer. The reader, and the tools that are built on it,
//! come with the feature `remark-tools`.

pub use toyprof_data::remarks::{Arg, Change, Kind, Location, Remark};

#[cfg(feature = "remark-tools")]
mod demangle;
#[cfg(feature = "remark-tools")]
mod diff;
#[cfg(feature = "remark-tools")]
mod export;
#[cfg(feature = "remark-tools")]
mod filter;
#[cfg(feature = "remark-tools")]
mod identity;
#[cfg(feature = "remark-tools")]
mod read;
#[cfg(feature = "remark-tools")]
mod stats;
#[cfg(feature = "remark-tools")]
pub(crate) mod store;

#[cfg(feature = "remark-tools")]
pub use {
    demangle::demangle_symbol,
    diff::{Builds, Diff, Matching},
    filter::{Duplicates, Filter, Selection},
    read::{BadRecord, Files, Watcher},
    stats::{Stats, Unlocated},
    store::Store,
};
