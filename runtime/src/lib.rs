//! The runtime that instrumented programs link, and the data layouts that it shares with the compiler.
//!
//! The build script compiles `staticlib.rs` into one object for each target; [`get_object`] returns those.

#![cfg_attr(not(test), no_std)]
#![warn(missing_docs)]

extern crate alloc;

mod architecture;
pub mod baseline;
pub mod descriptor;
#[cfg(test)]
mod moves;
pub mod probes;
#[cfg(target_os = "linux")]
#[allow(dead_code, reason = "`staticlib.rs` uses the rest")]
pub mod store;
#[cfg(target_os = "linux")]
#[allow(dead_code, reason = "`staticlib.rs` uses the rest")]
mod syscall;

pub use architecture::Architecture;

/// The text of `<toyprof.h>`.
pub const HEADER: &str = include_str!("../include/toyprof.h");

/// What libgcc's unwinder calls. Link with `--wrap` for each that the program defines, and its
/// counts leave out the runtime's walks.
pub const UNWINDER_CALLS: [&str; 4] = ["memcpy", "memset", "strchr", "strlen"];

/// The runtime as an ELF object, to be linked into an executable with `-static-libgcc`. There is
/// none if this crate was built without Rust's standard library for that target.
pub fn get_object(architecture: Architecture) -> Option<&'static [u8]> {
    let bytes: &[u8] = match architecture {
        Architecture::X86_64 => include_bytes!(concat!(env!("OUT_DIR"), "/toyprof_x86_64.o")),
        Architecture::Aarch64 => include_bytes!(concat!(env!("OUT_DIR"), "/toyprof_aarch64.o")),
    };
    (!bytes.is_empty()).then_some(bytes)
}
