//! The `set` lines of a `.clif` file, and the ISA that they select.

use std::path::Path;

use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use toycc_hooks::Result;

/// The names and values of the shared settings that differ from the command line's, sorted by name.
pub type Settings = Vec<(&'static str, String)>;

/// Reads the `set` lines of `header`, the text before the first function of the file at `path`.
/// Adds a message to `warnings` for each setting that Cranelift rejects.
pub fn parse_settings(
    header: &str,
    path: &Path,
    isa: &dyn TargetIsa,
    warnings: &mut Vec<String>,
) -> Settings {
    let mut builder = copy_flags(isa);
    for (line_number, line) in (1..).zip(header.lines()) {
        let mut words = line
            .split(';')
            .next()
            .unwrap_or_default()
            .split_whitespace();
        if words.next() != Some("set") {
            continue;
        }
        for word in words {
            let result = match word.split_once('=') {
                Some((name, value)) => builder.set(name, value),
                None => builder.enable(word),
            };
            if let Err(error) = result {
                warnings.push(format!(
                    "{}:{line_number}: ignoring `{word}`, which Cranelift {} rejects: {error}",
                    path.display(),
                    cranelift_codegen::VERSION
                ));
            }
        }
    }
    let flags = settings::Flags::new(builder);
    let mut changed: Settings = (flags.iter().zip(isa.flags().iter()))
        .filter(|(new, old)| new.value_string() != old.value_string())
        .map(|(new, _)| (new.name, new.value_string()))
        .collect();
    changed.sort();
    changed
}

/// `isa` with `settings` applied.
pub fn create_isa(isa: &dyn TargetIsa, settings: &Settings) -> Result<OwnedTargetIsa> {
    let mut builder = copy_flags(isa);
    for (name, value) in settings {
        builder.set(name, value)?;
    }
    Ok(isa::Builder::from_target_isa(isa).finish(settings::Flags::new(builder))?)
}

fn copy_flags(isa: &dyn TargetIsa) -> settings::Builder {
    let mut builder = settings::builder();
    for value in isa.flags().iter() {
        (builder.set(value.name, &value.value_string())).expect("a setting accepts its own value");
    }
    builder
}
