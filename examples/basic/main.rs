//! An ahead-of-time compiler for a tiny BASIC, whose programs get coverage of their own source. The
//! lines marked `hooks` are all that it has to do with toycc. Further flags go to the plugins:
//!
//!     cargo run --example basic -- examples/basic/primes.bas -fprofile
//!     ./primes && toyprof annotate primes.toyprof

mod translate;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use cranelift_codegen::ir::SourceLoc; // hooks
use cranelift_codegen::settings::{self, Configurable};
use cranelift_module::default_libcall_names;
use cranelift_object::{ObjectBuilder, ObjectModule};
use toycc_hooks::{HookedModule, SourceLocation}; // hooks

fn main() -> Result<()> {
    let mut arguments = std::env::args_os().skip(1);
    let path = PathBuf::from(arguments.next().context("usage: basic FILE.bas [FLAGS]")?);
    let text = std::fs::read_to_string(&path).with_context(|| path.display().to_string())?;
    let output = Path::new(path.file_stem().context("the file has no name")?);

    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    flags.enable("is_pic")?;
    let isa = cranelift_native::builder().map_err(|message| anyhow!(message))?;
    let isa = isa.finish(settings::Flags::new(flags))?;
    let module = ObjectModule::new(ObjectBuilder::new(
        isa.clone(),
        "basic",
        default_libcall_names(),
    )?);

    let file = path.clone(); // hooks
    let locate = move |line: SourceLoc| Some(SourceLocation::new(&file, line.bits(), 0)); // hooks
    let hooks = toycc_profiling::hooks().with_flags(arguments)?; // hooks
    let mut module = HookedModule::new(module, hooks.with_source_map(locate))?; // hooks

    translate::define_main(&mut module, &text).with_context(|| path.display().to_string())?;
    let (product, mut hooks) = module.finish()?; // hooks
    hooks.report_to_stdio(output)?; // hooks

    let directory = tempfile::tempdir()?;
    let mut linker = Command::new("cc");
    linker.arg("-o").arg(output);
    let mut add_object = |name: &str, bytes: &[u8]| {
        let object_path = directory.path().join(name);
        std::fs::write(&object_path, bytes).map(|()| _ = linker.arg(object_path))
    };
    add_object("main.o", &product.emit()?)?;
    add_object("runtime.o", toycc_profiling::runtime_object(isa.triple())?)?; // hooks
    linker.arg("-static-libgcc"); // hooks
    ensure!(linker.status()?.success(), "the linker failed");
    Ok(())
}
