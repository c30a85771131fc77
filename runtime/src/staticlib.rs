//! The crate root of the object that instrumented programs link.
//!
//! `build.rs` compiles it for each target. It is also an example target of this package, so that
//! Cargo, clippy and rust-analyzer check it.

#![no_std]

extern crate alloc;

mod architecture;
pub mod baseline;
pub mod descriptor;
mod linked;
mod moves;
pub mod probes;
pub mod store;
mod syscall;

pub use architecture::Architecture;
