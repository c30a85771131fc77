//! Instantiates a guest under WASI and calls it, as `wasmtime run` does.

use std::path::Path;

use anyhow::{Context, Error, anyhow, bail, ensure};
use toycc_hooks::{Console, Result};
use toycc_wasmtime::HookedEngine;
use wasmtime::component::{self, Component};
use wasmtime::{Func, Linker, Module, Store, Trap, Val, ValType, WasmBacktrace};
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::p2::{self, bindings::sync::CommandPre};
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder};

use super::interrupt::Interruption;
use crate::options::Options;

/// The status of `wasmtime run` after a trap: 128 plus `SIGABRT`.
const TRAP_STATUS: u8 = 134;
/// A trap's message shows this many frames.
const MAX_SHOWN_FRAMES: usize = 20;

pub enum Guest {
    Module(Module),
    Component(Component),
}

/// How a guest ended.
#[derive(Clone, Copy)]
pub enum Termination {
    Exit(u8),
    Signal(i32),
}

type GuestStore = Store<WasiP1Ctx>;

/// Runs the guest, and returns its exit status unless it traps.
type Entry<'a> = Box<dyn FnOnce(&mut GuestStore) -> wasmtime::Result<u8> + 'a>;

fn convert_error(error: wasmtime::Error) -> Error {
    anyhow!("{error:#}")
}

/// Fails if the guest cannot be started. A trap is shown on `console`.
pub fn run_guest(
    engine: &HookedEngine,
    guest: &Guest,
    path: &Path,
    options: &Options,
    console: &mut Console,
) -> Result<Termination> {
    let arguments: Vec<_> = (options.run.iter().flatten())
        .map(|word| {
            word.to_str()
                .with_context(|| format!("`{}` is not UTF-8", word.display()))
        })
        .collect::<Result<_>>()?;
    let mut store = Store::new(engine, create_wasi_context(path, &arguments, options)?);
    let entry = match (guest, options.wasm.export.as_deref()) {
        (Guest::Module(module), export) => link_module(module, export, &arguments)?,
        (Guest::Component(component), None) => link_component(component)?,
        (Guest::Component(_), Some(_)) => bail!("`-invoke` needs a core module, not a component"),
    };

    let interruption = Interruption::watch_signals(engine, &store, path)?;
    let result = entry(&mut store);
    if let Some(signal) = interruption.and_then(|watched| watched.finish(engine, &result)) {
        return Ok(Termination::Signal(signal));
    }
    let error = match engine.record_trap(result, &store) {
        Ok(status) => return Ok(Termination::Exit(status)),
        Err(error) => error,
    };
    if let Some(&I32Exit(status)) = error.downcast_ref() {
        return Ok(Termination::Exit(status as u8));
    }
    writeln!(
        console.err,
        "error: {}: {}",
        path.display(),
        error.root_cause()
    )?;
    let frames = error
        .downcast_ref::<WasmBacktrace>()
        .map_or(&[][..], WasmBacktrace::frames);
    for frame in frames.iter().take(MAX_SHOWN_FRAMES) {
        let index_name = format!("function {}", frame.func_index());
        let name = toyprof::remarks::demangle_symbol(frame.func_name().unwrap_or(&index_name));
        let name = toyprof::display::escape_controls(&name);
        writeln!(
            console.err,
            "  at {:#x} in {name}",
            frame.module_offset().unwrap_or(0)
        )?;
    }
    Ok(Termination::Exit(if error.is::<Trap>() {
        TRAP_STATUS
    } else {
        1
    }))
}

fn create_wasi_context(path: &Path, arguments: &[&str], options: &Options) -> Result<WasiP1Ctx> {
    let mut builder = WasiCtxBuilder::new();
    builder
        .inherit_stdio()
        .allow_blocking_current_thread(true)
        .arg(path.file_name().unwrap_or_default().to_string_lossy())
        .args(arguments)
        .envs(&options.wasm.variables);
    for (host_path, guest_path) in &options.wasm.directories {
        (builder.preopened_dir(host_path, guest_path, FsPerms::ReadWrite))
            .map_err(convert_error)
            .with_context(|| format!("`-dir`: {host_path}"))?;
    }
    Ok(builder.build_p1())
}

fn link_module<'a>(
    module: &Module,
    export: Option<&'a str>,
    arguments: &[&str],
) -> Result<Entry<'a>> {
    let mut linker = Linker::new(module.engine());
    p1::add_to_linker_sync(&mut linker, |context| context).map_err(convert_error)?;
    let linked = linker.instantiate_pre(module).map_err(convert_error)?;
    let name = export.unwrap_or("_start");
    let Some(signature) = module
        .get_export(name)
        .and_then(|found| found.func().cloned())
    else {
        bail!("it exports no function `{name}`; `-invoke` names the one to call");
    };
    let arguments = if export.is_some() { arguments } else { &[] };
    ensure!(
        arguments.len() == signature.params().len(),
        "`{name}` takes {} arguments, and {} follow `--`",
        signature.params().len(),
        arguments.len()
    );
    let parameters: Vec<_> = (signature.params().zip(arguments))
        .map(|(ty, text)| parse_value(&ty, text))
        .collect::<Result<_>>()?;
    Ok(Box::new(move |store| {
        let instance = linked.instantiate(&mut *store)?;
        // A reactor has this in place of `_start`.
        if let Some(initialize) = instance.get_func(&mut *store, "_initialize")
            && name != "_initialize"
        {
            initialize.call(&mut *store, &[], &mut [])?;
        }
        let function: Func = instance.get_func(&mut *store, name).expect("checked above");
        let mut results = vec![Val::I32(0); signature.results().len()];
        function.call(store, &parameters, &mut results)?;
        let text: String = results
            .iter()
            .map(|value| format_value(value) + "\n")
            .collect();
        // A closed standard output is the reader's choice.
        let _ = std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes());
        Ok(0)
    }))
}

fn link_component(component: &Component) -> Result<Entry<'static>> {
    let mut linker = component::Linker::new(component.engine());
    p2::add_to_linker_sync(&mut linker).map_err(convert_error)?;
    let linked = linker.instantiate_pre(component).and_then(CommandPre::new);
    let linked = linked.map_err(convert_error)?;
    Ok(Box::new(move |store| {
        let command = linked.instantiate(&mut *store)?;
        Ok(command.wasi_cli_run().call_run(store)?.map_or(1, |()| 0))
    }))
}

fn parse_value(ty: &ValType, text: &str) -> Result<Val> {
    let value = match ty {
        ValType::I32 => text.parse::<i32>().ok().map(Val::from),
        ValType::I64 => text.parse::<i64>().ok().map(Val::from),
        ValType::F32 => text.parse::<f32>().ok().map(Val::from),
        ValType::F64 => text.parse::<f64>().ok().map(Val::from),
        _ => None,
    };
    value.with_context(|| format!("`{text}` is not a value of the type {ty}"))
}

fn format_value(value: &Val) -> String {
    match *value {
        Val::I32(number) => number.to_string(),
        Val::I64(number) => number.to_string(),
        Val::F32(bits) => f32::from_bits(bits).to_string(),
        Val::F64(bits) => f64::from_bits(bits).to_string(),
        Val::V128(bits) => bits.as_u128().to_string(),
        _ => "<reference>".to_owned(),
    }
}
