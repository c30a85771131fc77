//! Compiles a WebAssembly module or component with Wasmtime, and saves or runs it.

mod interrupt;
mod run;

use std::num::NonZero;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};
use std::time::SystemTime;

use anyhow::{Context, anyhow};
use toycc_hooks::{Console, Hooks, Needs, Result, Run};
use toycc_wasmtime::HookedEngine;
use wasmtime::{Config, OptLevel, RegallocAlgorithm};

use crate::options::{HOST, Options, get_triple};
use run::{Guest, Termination};

/// Does what `options` ask with the module at `path`.
pub fn compile_wasm(
    path: &Path,
    options: &Options,
    hooks: &mut Hooks,
    console: &mut Console,
) -> Result<ExitCode> {
    let bytes = std::fs::read(path).with_context(|| path.display().to_string())?;
    let is_timed = hooks.needs().intersects(Needs::TIME | Needs::MEMORY);
    let engine = HookedEngine::new(&create_config(options)?, std::mem::take(hooks))?;
    // On one thread, the rows of the timing tree add up to their parents.
    if let Some(thread_count) = options.threads.or(NonZero::new(is_timed.into())) {
        engine.set_thread_count(thread_count);
    }
    let status = match options.run {
        Some(_) => load_and_run(&engine, path, &bytes, options, console),
        None => write_artifact(&engine, path, &bytes, options, console),
    };
    *hooks = std::mem::take(&mut engine.lock_hooks());
    status
}

fn create_config(options: &Options) -> Result<Config> {
    let mut config = Config::new();
    if options.target != HOST {
        let target = get_triple(options.target).replace("-linux", "-unknown-linux");
        config
            .target(&target)
            .map_err(|error| anyhow!("{error:#}"))?;
    }
    if !options.optimize {
        config.cranelift_opt_level(OptLevel::None);
    }
    if options.regalloc == "single_pass" {
        config.cranelift_regalloc_algorithm(RegallocAlgorithm::SinglePass);
    }
    config.cranelift_debug_verifier(options.verify);
    Ok(config)
}

fn write_artifact(
    engine: &HookedEngine,
    path: &Path,
    bytes: &[u8],
    options: &Options,
    console: &mut Console,
) -> Result<ExitCode> {
    let artifact = engine.precompile(path, bytes)?;
    let mut hooks = engine.lock_hooks();
    if let Some(output) = options.output.as_ref().filter(|_| options.emit.is_none()) {
        hooks.phase("write", |_| crate::backend::write_object(output, &artifact))?;
    }
    hooks.report(console)?;
    Ok(ExitCode::SUCCESS)
}

fn load_and_run(
    engine: &HookedEngine,
    path: &Path,
    bytes: &[u8],
    options: &Options,
    console: &mut Console,
) -> Result<ExitCode> {
    let guest = match toycc_wasmtime::is_component(bytes) {
        true => Guest::Component(engine.load_component(path, bytes)?),
        false => Guest::Module(engine.load_module(path, bytes)?),
    };
    engine.lock_hooks().report(console)?;
    console.err.flush()?;
    console.out.flush()?;

    let program = path.with_extension("");
    let started = SystemTime::now();
    let termination = run::run_guest(engine, &guest, path, options, console)
        .with_context(|| path.display().to_string())?;
    let status = match termination {
        Termination::Exit(code) => ExitStatus::from_raw(i32::from(code) << 8),
        Termination::Signal(signal) => ExitStatus::from_raw(signal),
    };
    let run = Run {
        program,
        process_id: std::process::id(),
        started,
        status,
    };
    crate::summary::finish_run(&mut engine.lock_hooks(), &run, console)?;
    match termination {
        Termination::Exit(code) => Ok(code.into()),
        Termination::Signal(signal) => {
            console.err.flush()?;
            console.out.flush()?;
            interrupt::terminate_by_signal(signal)
        }
    }
}
