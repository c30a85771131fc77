//! Links the runtime into a program that needs it, and locates the profile that it writes.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use object::{Object, ObjectSymbol, SymbolKind};
use target_lexicon::{Architecture as Processor, OperatingSystem, Triple};
use toycc_hooks::Link;
use toyprof_runtime::store::{Notice, PatternValues, expand_pattern};
use toyprof_runtime::{Architecture, UNWINDER_CALLS};

/// What the runtime's symbols start with, those of `<toyprof.h>` included.
const SYMBOL_PREFIX: &str = "toyprof_";

pub fn get_architecture(target: &Triple) -> Result<Architecture> {
    match (target.architecture, target.operating_system) {
        (Processor::X86_64, OperatingSystem::Linux) => Ok(Architecture::X86_64),
        (Processor::Aarch64(_), OperatingSystem::Linux) => Ok(Architecture::Aarch64),
        _ => bail!("-fprofile supports x86-64 and aarch64 Linux, not {target}"),
    }
}

/// The runtime that a program built with `-fprofile` must be linked with, as an ELF object. Link it
/// into the executable. `-static-libgcc` makes it start faster, unless the program itself unwinds.
pub fn runtime_object(target: &Triple) -> Result<&'static [u8]> {
    toyprof_runtime::get_object(get_architecture(target)?).with_context(|| {
        let processor = target.architecture;
        format!(
            "this build has no profiling runtime for {processor}; run `rustup target add {processor}-unknown-linux-gnu`, \
             or set TOYCC_CROSS_RUSTC to a rustc that has that target, and build it again"
        )
    })
}

/// Adds the runtime if any object needs it. Returns whether it did.
pub fn add_runtime(link: &mut Link<'_>) -> Result<bool> {
    let (mut needed, mut replaced) = (false, BTreeSet::new());
    let (mut variables, mut unwinds) = (BTreeSet::new(), false);
    let mut note = |symbol: object::Symbol<'_, '_>| {
        let name = symbol.name().unwrap_or_default();
        if symbol.is_undefined() {
            needed |= name.starts_with(SYMBOL_PREFIX);
            unwinds |= name.starts_with("_Unwind_") || name.ends_with("_personality_v0");
        } else if symbol.is_global() {
            replaced.extend(UNWINDER_CALLS.into_iter().find(|&call| call == name));
            if matches!(symbol.kind(), SymbolKind::Data | SymbolKind::Tls) {
                variables.insert(name.to_owned());
            }
        }
    };
    each_symbol(link.compiled.unwrap_or_default(), &mut note);
    let archives = link.libraries.iter().filter_map(|name| {
        let mut paths = link
            .library_directories
            .iter()
            .map(|directory| directory.join(format!("lib{name}.a")));
        paths.find(|path| path.exists())
    });
    for input in link.inputs.iter().cloned().chain(archives) {
        // An input that cannot be read is left for the linker to complain of.
        each_symbol(&std::fs::read(input).unwrap_or_default(), &mut note);
    }
    if needed {
        let runtime = runtime_object(link.target)?;
        reject_hidden_calls(runtime, &variables)?;
        link.objects
            .push(("toyprof_runtime.o".to_owned(), runtime.to_vec()));
        // Loading the shared unwinder would cost more than all the rest of start-up and exit.
        // But glibc and libstdc++ use that one, so a program that unwinds must not get a second.
        if !unwinds {
            link.arguments.push("-static-libgcc".into());
        }
        for name in replaced {
            // `--undefined` draws the definition from an archive that precedes the runtime.
            link.arguments
                .push(format!("-Wl,--wrap={name},--undefined={name}").into());
        }
    }
    Ok(needed)
}

/// The linker would bind the runtime's call of a library function to a variable of the same name.
fn reject_hidden_calls(runtime: &[u8], variables: &BTreeSet<String>) -> Result<()> {
    let runtime = object::File::parse(runtime)?;
    let mut imports = runtime
        .symbols()
        .filter(ObjectSymbol::is_undefined)
        .filter_map(|symbol| symbol.name().ok())
        // It only takes the address of `free`.
        .filter(|&name| name != "free" && !name.starts_with(SYMBOL_PREFIX));
    match imports.find(|&name| variables.contains(name)) {
        Some(name) => bail!(
            "the global variable `{name}` hides a C library function that -fprofile needs; \
             rename it or make it static"
        ),
        None => Ok(()),
    }
}

/// Visits the symbols of an object, or of each member of an archive.
fn each_symbol(bytes: &[u8], visit: &mut impl FnMut(object::Symbol<'_, '_>)) {
    let mut in_object = |bytes: &[u8]| {
        if let Ok(file) = object::File::parse(bytes) {
            file.symbols().for_each(&mut *visit);
        }
    };
    match object::read::archive::ArchiveFile::parse(bytes) {
        Ok(archive) => archive
            .members()
            .map_while(Result::ok)
            .filter_map(|member| member.data(bytes).ok())
            .for_each(in_object),
        Err(_) => in_object(bytes),
    }
}

/// The file that a run of `program` writes its profile to: `TOYPROF_FILE` with its placeholders
/// expanded, or else `PROGRAM.toyprof` in the current directory.
pub fn get_profile_path(
    program: &Path,
    process_id: u32,
    get_build_id: impl FnOnce() -> u64,
) -> PathBuf {
    match std::env::var_os("TOYPROF_FILE").filter(|pattern| !pattern.is_empty()) {
        Some(pattern) => {
            let temporary_directory = std::env::temp_dir();
            let values = PatternValues {
                process_id: process_id as usize,
                build_id: get_build_id(),
                temporary_directory: temporary_directory.as_os_str().as_encoded_bytes(),
            };
            OsString::from_vec(expand_pattern(pattern.as_encoded_bytes(), values)).into()
        }
        None => toycc_hooks::companion_path(
            Path::new(program.file_name().unwrap_or_default()),
            ".toyprof",
        ),
    }
}

/// Says what a dump to `path` found there, and what it did about that.
pub fn describe_notice(path: &Path, notice: &Notice) -> String {
    let path = path.display();
    match notice {
        Notice::Renamed { fault, to } => {
            let cause = fault.map_or("it is of another build".to_owned(), |error| {
                error.to_string()
            });
            format!(
                "{path}: {cause}; renamed it to {}",
                String::from_utf8_lossy(to)
            )
        }
        Notice::Inaccessible { to } => format!(
            "{path}: cannot update it; wrote {}",
            String::from_utf8_lossy(to)
        ),
        Notice::Diverted { to } => {
            format!(
                "{path}: not a profile; wrote {}",
                String::from_utf8_lossy(to)
            )
        }
    }
}
