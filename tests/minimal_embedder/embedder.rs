//! A JIT that uses none of the optional features. `.ci/install` builds and runs it.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::InstBuilder;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use toycc_hooks::HookedModule;
use toycc_profiling::Options;

fn main() -> anyhow::Result<()> {
    let options = Options {
        timings: true,
        counters: true,
        ..Options::default()
    };
    let jit = JITModule::new(JITBuilder::new(default_libcall_names())?);
    let mut module = HookedModule::new(jit, options.create_hooks()?)?;
    let mut context = module.make_context();
    let block = context.func.dfg.make_block();
    context.func.layout.append_block(block);
    let mut cursor = FuncCursor::new(&mut context.func).at_bottom(block);
    cursor.ins().return_(&[]);

    let id = module.declare_anonymous_function(&context.func.signature)?;
    module.define_function(id, &mut context)?;
    assert!(context.compiled_code().is_some());
    module.finalize_definitions()?;
    module.hooks().report_to_stdio("jit")
}
