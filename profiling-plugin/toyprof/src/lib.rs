//! Reads profiles and optimisation remarks, and reports on them.

#[cfg(feature = "cli")]
pub mod cli;
pub mod compile_stats;
pub mod contexts;
#[cfg(feature = "export")]
pub mod coverage;
#[cfg(feature = "export")]
pub mod export;
#[cfg(feature = "html")]
pub mod html;
pub mod listing;
pub mod palette;
pub mod remarks;
pub mod report;

pub use toyprof_data::{atomic_file, display, profile};
