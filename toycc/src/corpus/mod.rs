//! Compiles `.clif` files and directories of them and continues after a function fails.

mod read;
mod settings;
mod symbols;

use std::collections::BTreeMap;
use std::panic;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::{Error, anyhow, bail};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_codegen::verify_function;
use target_lexicon::Architecture;
use toycc_hooks::{Console, Hooks, ModuleDescription, Result, without_panic};

use crate::backend::{Backend, create_module, write_object};
use crate::options::Options;
use crate::toy::file_phase;
use read::Loaded;

/// Writes an object only under `-c` or `-o`, and only if nothing failed.
pub fn compile_corpus(
    paths: &[PathBuf],
    options: &Options,
    backend: &Backend,
    hooks: &mut Hooks,
    console: &mut Console,
) -> Result<ExitCode> {
    // Cranelift panics on some IR. Each panic is caught, and reported as its function's failure.
    let panic_hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let phase = if let [only] = paths {
        file_phase(only)
    } else {
        "module".to_owned()
    };
    let writes_object =
        options.emit.is_none() && (options.objects_only || options.output.is_some());
    let compile =
        |hooks: &mut Hooks| without_panic(|| compile_all(paths, writes_object, backend, hooks));
    let compiled = hooks.phase(&phase, compile);
    panic::set_hook(panic_hook);
    let Compiled {
        object,
        loaded,
        compiled,
        failures,
    } = compiled?;

    if failures.is_empty() && writes_object {
        hooks.phase("write", |_| write_object(console.output, &object))?;
    }
    hooks.report(console)?;
    console.out.flush()?;
    for failure in &failures {
        crate::show_error(failure, console)?;
    }
    let plural = if loaded == 1 { "" } else { "s" };
    let failed = failures.len();
    let unread = match failed - (loaded - compiled) {
        0 => String::new(),
        count => format!(" ({count} of them while being read)"),
    };
    writeln!(
        console.err,
        "{loaded} function{plural} loaded, {compiled} compiled, {failed} failed{unread}"
    )?;
    Ok(if failures.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

#[derive(Default)]
struct Compiled {
    object: Vec<u8>,
    loaded: usize,
    compiled: usize,
    failures: Vec<Error>,
}

/// Compiles one module for each distinct group of settings.
fn compile_all(
    paths: &[PathBuf],
    writes_object: bool,
    backend: &Backend,
    hooks: &mut Hooks,
) -> Result<Compiled> {
    let corpus = hooks.phase("parse", |_| read::read_corpus(paths, backend))?;
    corpus
        .warnings
        .into_iter()
        .for_each(|warning| hooks.warn(warning));
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for function in corpus.functions {
        groups
            .entry(function.settings.clone())
            .or_default()
            .push(function);
    }
    if let (true, [first, second, ..]) = (writes_object, &Vec::from_iter(groups.values())[..]) {
        bail!(
            "{} and {} have different `set` lines, so they cannot go into one object",
            first[0].place,
            second[0].place
        );
    }
    let mut total = Compiled {
        failures: corpus.failures,
        ..Compiled::default()
    };
    for functions in groups.into_values() {
        compile_module(&paths[0], functions, backend, hooks, &mut total)?;
    }
    Ok(total)
}

/// Compiles `functions`, which have the same settings, and adds the outcome to `total`.
fn compile_module(
    name: &Path,
    mut functions: Vec<Loaded>,
    backend: &Backend,
    hooks: &mut Hooks,
    total: &mut Compiled,
) -> Result<()> {
    let isa = settings::create_isa(&*backend.isa, &functions[0].settings)?;
    let mut module = create_module(isa.clone(), name)?;
    let ids = hooks.phase("declare", |_| {
        symbols::declare_functions(&mut functions, &mut module)
    })?;

    let isa = &*isa;
    let foreign_conventions: Vec<_> = (functions.iter())
        .map(|function| find_foreign_convention(&function.func, isa))
        .collect();
    let (places, bodies): (Vec<_>, Vec<_>) = functions
        .into_iter()
        .map(|function| (function.place, Mutex::new(Some(function.func))))
        .unzip();
    let (object, failed) = backend.compile_module(
        module,
        &ModuleDescription::default(),
        &ids,
        hooks,
        |translation| {
            let body = bodies[translation.index]
                .lock()
                .ok()
                .and_then(|mut body| body.take());
            *translation.func = body.expect("each function is translated once");
            let func = &*translation.func;
            anyhow::ensure!(func.layout.entry_block().is_some(), "it has no blocks");
            verify_function(func, isa).map_err(|errors| {
                anyhow!("{}", errors.to_string().trim_start_matches("- ").trim_end())
            })
        },
    )?;
    total.object = object;
    total.loaded += ids.len();
    total.compiled += ids.len() - failed.len();
    total.failures.extend(failed.into_iter().map(|failure| {
        let error = match foreign_conventions[failure.index] {
            Some(convention) => failure.error.context(format!(
                "the calling convention `{convention}` is not one of {}",
                isa.triple()
            )),
            None => failure.error,
        };
        error.context(format!(
            "{}: cannot compile `{}`",
            places[failure.index], failure.name
        ))
    }));
    Ok(())
}

/// A calling convention that `func` has or calls, and that belongs to another architecture.
fn find_foreign_convention(func: &Function, isa: &dyn TargetIsa) -> Option<CallConv> {
    let is_x86_64 = isa.triple().architecture == Architecture::X86_64;
    let signatures = func.dfg.signatures.values().chain([&func.signature]);
    let mut conventions = signatures.map(|signature| signature.call_conv);
    conventions.find(|convention| match convention {
        CallConv::AppleAarch64 => is_x86_64,
        CallConv::WindowsFastcall => !is_x86_64,
        _ => false,
    })
}
