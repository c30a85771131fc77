//! Observers and transforms around stock Cranelift's pipeline.
//!
//! A [`Plugin`] declares flags and says what it [`Needs`]. A compiler puts its plugins in a
//! [`Hooks`], then either wraps its module in a [`HookedModule`] or calls [`Hooks::compile`] where
//! it called `Context::compile`. A [`SourceMap`] tells the plugins where the IR came from.
//!
//! ```
//! use cranelift_codegen::cursor::{Cursor, FuncCursor};
//! use cranelift_codegen::{Context, ir::InstBuilder, isa, settings};
//! use toycc_hooks::{FunctionEnd, FunctionView, Hooks, Needs, Outcome, Plugin, Result, Stage};
//!
//! #[derive(Default)]
//! struct CodeSize(usize);
//!
//! impl Plugin for CodeSize {
//!     type State = usize;
//!     fn name(&self) -> &'static str { "code-size" }
//!     fn needs(&self) -> Needs { Needs::OBSERVE }
//!     fn after_stage(&self, size: &mut usize, _: Stage, _: Outcome, view: &mut FunctionView) {
//!         *size = view.emitted.map_or(0, |emitted| emitted.code.code_buffer().len());
//!     }
//!     fn end_function(&mut self, size: usize, _: &mut FunctionEnd) -> Result<()> {
//!         self.0 += size;
//!         Ok(())
//!     }
//! }
//!
//! let flags = settings::Flags::new(settings::builder());
//! let isa = isa::lookup_by_name("aarch64-linux-gnu")?.finish(flags)?;
//! let mut context = Context::new();
//! let block = context.func.dfg.make_block();
//! context.func.layout.append_block(block);
//! FuncCursor::new(&mut context.func).at_bottom(block).ins().return_(&[]);
//!
//! let mut hooks = Hooks::new().with(CodeSize::default());
//! hooks.compile(&mut context, &*isa)?;
//! assert_eq!(hooks.plugin::<CodeSize>().unwrap().0, 4);
//! # anyhow::Ok(())
//! ```

#![warn(missing_docs)]
#![cfg_attr(
    not(feature = "default"),
    allow(dead_code, unused_imports, reason = "the features share these")
)]
#![expect(clippy::result_large_err, reason = "`Module` dictates the error type")]

mod backend;
#[cfg(feature = "parallel")]
mod batch;
mod derive;
mod detached;
mod erased;
mod events;
mod flags;
mod function;
mod heap;
mod hooks;
mod hosted;
mod lines;
mod module;
mod pipeline;
mod plugin;
mod remark;
mod sections;
pub mod source;
mod source_map;
#[cfg(feature = "single-compile")]
mod stencil;
mod tags;
mod timeline;
mod unwind;
mod validate;
mod view;
mod weights;

pub use anyhow::{Error, Result};

pub use backend::{ModuleBackend, ModuleKind};
#[cfg(feature = "parallel")]
pub use batch::{Failure, Translation};
pub use events::{
    Console, CountUse, Extent, FunctionEnd, FunctionInfo, FunctionStart, Link, ModuleDescription,
    ModuleEnd, ModuleStart, Run, SourceAnnotation, Warnings, companion_path,
};
pub use flags::{Argument, Flag, FlagParser};
pub use heap::CountingAllocator;
pub use hooks::{Hooks, OpenPhase, with_stdio};
#[cfg(feature = "single-compile")]
pub use hosted::HostedModule;
pub use hosted::{
    AbandonedFrame, HostCalls, HostDescription, HostedFunction, HostedModuleId, StopCause,
};
pub use lines::LineTables;
pub use module::HookedModule;
pub use pipeline::without_panic;
pub use plugin::{Needs, Outcome, Plugin, Point, Stage};
pub use remark::{InlinedCall, Remark, RemarkArgument, RemarkKind, Remarks};
pub use source_map::{InlinedFrame, SourceLocation, SourceMap};
pub use tags::Tags;
pub use timeline::{Cost, Span};
pub use view::{CounterValue, Counters, Emitted, FunctionView, Kept, Patch, Traced, Transform};
pub use weights::{BlockWeights, Weight};
