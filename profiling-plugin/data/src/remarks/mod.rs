//! The model of an optimisation remark, and its writer for LLVM's YAML format.

mod model;
mod write;

pub use model::{Arg, Change, INEXACT_KEY, Kind, Location, Remark};
pub use write::EXACT_HOTNESS_COMMENT;
