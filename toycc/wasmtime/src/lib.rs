//! Runs toycc's plugins inside stock Wasmtime.
//!
//! Wasmtime has no hook for its IR. But it logs each function's IR before it asks its incremental
//! cache for that function's code, and it links whatever the cache returns. This crate is that
//! logger and that cache. With no transform, the artifact is Wasmtime's own, byte for byte.
//!
//! ```
//! use toycc_hooks::Hooks;
//! use toycc_wasmtime::HookedEngine;
//! use wasmtime::{Config, Instance, Store};
//!
//! let engine = HookedEngine::new(&Config::new(), Hooks::new())?;
//! let module = engine.load_module("empty.wasm", b"\0asm\x01\0\0\0")?;
//! let mut store = Store::new(&engine, ());
//! let instance = engine.record_trap(Instance::new(&mut store, &module, &[]), &store)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod binary;
mod compile;
mod dwarf;
mod engine;
mod isa;
mod logger;
mod source_map;
mod traps;

pub use binary::is_component;
pub use engine::HookedEngine;
pub use logger::install_logger;
