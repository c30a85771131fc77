//! Checks that an engine is one that the plugins can run in, and rebuilds its Cranelift target.

use anyhow::{Context, Result, bail};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use object::{Object, ObjectSection};
use toycc_hooks::Needs;
use wasmtime::{Engine, Inlining, Strategy};
use wasmtime_environ::FlagValue;

const EMPTY_MODULE: &[u8] = b"\0asm\x01\0\0\0";

/// Fails, naming the setting, if plugins with these `needs` cannot run in `engine`.
pub fn check_config(engine: &Engine, needs: Needs) -> Result<()> {
    let reports_traps = needs.contains(Needs::TRAPS);
    let unsupported_settings = [
        (
            engine.get_strategy() == Some(Strategy::Winch),
            "strategy(Winch)",
        ),
        (engine.is_pulley(), "target(\"pulley\")"),
        // The log has the IR from before inlining, and without value labels and debug slots.
        (
            engine.get_compiler_inlining() != Inlining::No,
            "compiler_inlining",
        ),
        (engine.get_debug_info(), "debug_info(true)"),
        (engine.get_guest_debug(), "guest_debug(true)"),
        // A trapped frame is identified by its Wasm offset and its trap code.
        (
            reports_traps && !engine.get_generate_address_map(),
            "generate_address_map(false)",
        ),
        (
            reports_traps && !engine.get_signals_based_traps(),
            "signals_based_traps(false)",
        ),
    ];
    match unsupported_settings.iter().find(|(is_set, _)| *is_set) {
        Some((_, setting)) => bail!("the plugins do not support Wasmtime's `Config::{setting}`"),
        None => Ok(()),
    }
}

/// The target that `engine` compiles for, with every setting. An artifact records those.
pub fn rebuild_isa(engine: &Engine) -> Result<OwnedTargetIsa> {
    type Settings<'a> = Vec<(&'a str, FlagValue<'a>)>;

    let artifact = engine
        .precompile_module(EMPTY_MODULE)
        .map_err(crate::compile::convert_error)?;
    let file = object::File::parse(&*artifact)?;
    let section = file.section_by_name(wasmtime_environ::obj::ELF_WASM_ENGINE);
    let section = section
        .context("Wasmtime's artifact has no engine section")?
        .data()?;
    // A format version and a version string, which has a one-byte length, precede the metadata.
    let metadata = match section {
        [_, version_bytes, rest @ ..] => rest.get(usize::from(*version_bytes)..),
        _ => None,
    };
    let metadata = metadata.context("Wasmtime's engine section is truncated")?;
    let (triple, shared_settings, isa_settings): (&str, Settings, Settings) =
        postcard::from_bytes(metadata)?;

    let mut flags = settings::builder();
    apply_settings(&mut flags, &shared_settings)?;
    let mut builder = isa::lookup_by_name(triple)?;
    apply_settings(&mut builder, &isa_settings)?;
    Ok(builder.finish(settings::Flags::new(flags))?)
}

fn apply_settings(builder: &mut impl Configurable, settings: &[(&str, FlagValue)]) -> Result<()> {
    for (name, value) in settings {
        builder.set(name, &value.to_string())?;
    }
    Ok(())
}
