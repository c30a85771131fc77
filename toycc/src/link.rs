//! Links an executable with the system's C compiler. The same inputs give the same bytes, and the
//! executable appears whole or not at all.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use anyhow::{Context, bail, ensure};
use tempfile::TempDir;
use toycc_hooks::{Console, Hooks, Link, Result};

use crate::backend::Backend;
use crate::inputs::Program;
use crate::options::{HOST, Options, get_triple};

/// `object` is the module made from the program's sources, if it has any.
pub fn link_program(
    program: &Program,
    object: Option<Vec<u8>>,
    options: &Options,
    backend: &Backend,
    hooks: &mut Hooks,
    console: &mut Console,
) -> Result<()> {
    let mut link = Link::new(&*backend.isa, &program.linker_inputs, &options.libraries);
    link.compiled = object.as_deref();
    link.library_directories = &options.library_directories;
    hooks.link(&mut link)?;

    let name = || program.path.display().to_string();
    let existing = fs::metadata(&program.path).ok();
    ensure!(
        !existing.as_ref().is_some_and(|file| file.is_dir()),
        "{}: is a directory; name the program with `-o`",
        name()
    );
    let is_device = existing.is_some_and(|file| !file.is_file());
    // A rename is atomic only within one file system.
    let beside = program
        .path
        .parent()
        .filter(|_| !is_device)
        .map_or_else(env::temp_dir, |directory| Path::new(".").join(directory));
    let directory = TempDir::with_prefix_in(".toycc-", beside)
        // The error's own text names the temporary directory, which would only confuse.
        .map_err(|error| io::Error::from(error.kind()))
        .with_context(|| format!("{}: cannot create the file", name()))?;
    let store = |name: &str, bytes: &[u8]| {
        let path = directory.path().join(name);
        fs::write(&path, bytes)
            .map(|()| path)
            .context("cannot store an object for the linker")
    };
    let executable = if is_device {
        program.path.clone()
    } else {
        directory.path().join("program")
    };

    let linker = get_linker(options);
    let mut command = Command::new(&linker);
    command
        .args(["-pie", "-Wl,--build-id", "-o"])
        .arg(&executable);
    command.args(
        link.compiled
            .map(|bytes| store("module.o", bytes))
            .transpose()?,
    );
    command.args(
        program
            .linker_inputs
            .iter()
            .map(|path| escape_operand(path)),
    );
    for (name, bytes) in &link.objects {
        command.arg(store(name, bytes)?);
    }
    for directory in &options.library_directories {
        command.arg("-L").arg(directory);
    }
    command.args(options.libraries.iter().map(|name| format!("-l{name}")));
    command.args(&link.arguments).args(["-lm", "-pthread"]);

    let linker = linker.display();
    let ended = command.stdin(Stdio::null()).output().with_context(|| {
        format!("cannot run the linker `{linker}` (install it, or name another in TOYCC_LINKER)")
    })?;
    let messages = String::from_utf8_lossy(&ended.stderr)
        .replace(&format!("{}/", directory.path().display()), "");
    if !ended.status.success() {
        bail!(
            "{}: linking with `{linker}` failed\n{}",
            name(),
            messages.trim_end()
        );
    }
    console.err.write_all(messages.as_bytes())?;
    if !is_device {
        fs::rename(executable, &program.path).with_context(name)?;
    }
    Ok(())
}

fn get_linker(options: &Options) -> OsString {
    env::var_os("TOYCC_LINKER")
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| match options.target {
            HOST => "cc".into(),
            target => format!("{}-gcc", get_triple(target)).into(),
        })
}

/// Keeps `cc` from reading `@name.o` as a file of arguments.
fn escape_operand(path: &Path) -> PathBuf {
    let looks_special = path.as_os_str().as_encoded_bytes().starts_with(b"@");
    if looks_special {
        Path::new(".").join(path)
    } else {
        path.to_owned()
    }
}
