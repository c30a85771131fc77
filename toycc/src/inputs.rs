//! Sorts the input files by kind, and decides what is made of them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use toycc_hooks::{Extent, Result};

use crate::options::{HOST, Options, WasmOptions};

/// Parts of the C library that are linked by name.
const C_LIBRARIES: [&str; 5] = ["c", "m", "pthread", "dl", "rt"];

/// What an invocation makes.
pub enum Goal {
    /// Machine code for each function in these `.clif` files and directories.
    Corpus(Vec<PathBuf>),
    /// From each source file, an object file.
    Objects(Vec<(PathBuf, PathBuf)>),
    /// An executable.
    Program(Program),
    /// Wasmtime's artifact for this module or component.
    Wasm(PathBuf),
}

pub struct Program {
    /// These form one module.
    pub sources: Vec<PathBuf>,
    /// Objects and archives.
    pub linker_inputs: Vec<PathBuf>,
    pub path: PathBuf,
}

impl Program {
    pub fn get_extent(&self, options: &Options) -> Extent {
        let only_c = options
            .libraries
            .iter()
            .all(|name| C_LIBRARIES.contains(&&**name));
        if only_c && self.linker_inputs.is_empty() {
            Extent::WholeProgram
        } else {
            Extent::Part
        }
    }
}

impl Goal {
    pub fn of(options: &Options) -> Result<Self> {
        ensure!(
            !options.inputs.is_empty(),
            "no input files; try `toycc --help`"
        );
        let is_wasm = |path: &&PathBuf| {
            !path.is_dir()
                && path
                    .extension()
                    .is_some_and(|found| found.eq_ignore_ascii_case("wasm"))
        };
        let wasm_input = options.inputs.iter().find(is_wasm);
        ensure!(
            wasm_input.is_some() && options.run.is_some() || options.wasm == WasmOptions::default(),
            "`-dir`, `-env` and `-invoke` need `-run` and a .wasm file"
        );
        if let Some(path) = wasm_input {
            return check_wasm_options(options).map(|()| Self::Wasm(path.clone()));
        }
        let (mut sources, mut corpus, mut linker_inputs) = (Vec::new(), Vec::new(), Vec::new());
        for path in &options.inputs {
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            let list = match extension.to_str() {
                _ if path.is_dir() => &mut corpus,
                Some("toy" | "c") => &mut sources,
                Some("clif") => &mut corpus,
                Some("o" | "a") => &mut linker_inputs,
                _ => {
                    fs::metadata(path).with_context(|| path.display().to_string())?;
                    bail!(
                        "{}: expected a .toy, .c, .clif, .wasm, .o or .a file",
                        path.display()
                    )
                }
            };
            list.push(path.clone());
        }
        let links = corpus.is_empty() && !options.objects_only && options.emit.is_none();
        ensure!(
            links || options.run.is_none(),
            "`-run` needs a program, and `-c`, `-emit` and .clif files make none"
        );
        if !corpus.is_empty() {
            ensure!(
                corpus.len() == options.inputs.len(),
                ".clif files and directories are not linked, so they cannot be mixed with other inputs"
            );
            return Ok(Self::Corpus(corpus));
        }
        if let Some(path) = linker_inputs
            .first()
            .filter(|_| options.objects_only || !links && sources.is_empty())
        {
            bail!(
                "{}: an object or archive is only for linking",
                path.display()
            );
        }
        if !options.objects_only {
            let path = options
                .output
                .clone()
                .unwrap_or_else(|| default_output(&options.inputs[0], ""));
            return Ok(Self::Program(Program {
                sources,
                linker_inputs,
                path,
            }));
        }
        ensure!(
            sources.len() == 1 || options.output.is_none() || options.emit.is_some(),
            "`-o` names one file, but `-c` makes an object of each source file"
        );
        let mut objects: Vec<(PathBuf, PathBuf)> = Vec::new();
        for source in sources {
            let path = options
                .output
                .clone()
                .unwrap_or_else(|| default_output(&source, ".o"));
            if let Some((other, _)) = objects
                .iter()
                .find(|(_, taken)| *taken == path && options.emit.is_none())
            {
                bail!(
                    "{} and {} would both be compiled to {}",
                    other.display(),
                    source.display(),
                    path.display()
                );
            }
            objects.push((source, path));
        }
        Ok(Self::Objects(objects))
    }

    /// The first file that is made, or that would be.
    pub fn get_output_path(&self, options: &Options) -> PathBuf {
        match self {
            Self::Program(program) => program.path.clone(),
            Self::Objects(objects) => objects[0].1.clone(),
            Self::Wasm(path) => {
                (options.output.clone()).unwrap_or_else(|| default_output(path, ""))
            }
            Self::Corpus(paths) => options.output.clone().unwrap_or_else(|| {
                default_output(&paths[0], if options.objects_only { ".o" } else { "" })
            }),
        }
    }

    /// Fails if an input is missing or would be overwritten.
    pub fn check_files(&self, options: &Options) -> Result<()> {
        let output = fs::metadata(self.get_output_path(options))
            .ok()
            .filter(|file| file.is_file());
        for path in &options.inputs {
            let input = fs::metadata(path).with_context(|| path.display().to_string())?;
            let same = output
                .as_ref()
                .is_some_and(|o| (o.dev(), o.ino()) == (input.dev(), input.ino()));
            ensure!(
                !same,
                "{}: the output would overwrite this input",
                path.display()
            );
        }
        // Headers and profiles are read too, but only later.
        let path = self.get_output_path(options);
        let is_read = path.extension().is_some_and(|it| {
            ["toy", "c", "h", "wasm", "toyprof"]
                .iter()
                .any(|kind| it == *kind)
        });
        ensure!(
            output.is_none() || !is_read,
            "{}: the output would overwrite a source file or a profile",
            path.display()
        );
        Ok(())
    }
}

fn check_wasm_options(options: &Options) -> Result<()> {
    ensure!(
        options.inputs.len() == 1,
        "a .wasm file cannot be mixed with other inputs"
    );
    ensure!(
        !options.objects_only
            && options.libraries.is_empty()
            && options.library_directories.is_empty(),
        "`-c`, `-l` and `-L` do not apply to a .wasm file; `-o` writes Wasmtime's artifact"
    );
    ensure!(
        options.run.is_none()
            || options.output.is_none() && options.emit.is_none() && options.target == HOST,
        "`-run` runs a .wasm file in this process, so it cannot go with `-o`, `-emit` or another `-target`"
    );
    Ok(())
}

/// In the current directory, as `cc` does.
fn default_output(input: &Path, suffix: &str) -> PathBuf {
    let mut name = input.file_stem().unwrap_or("a".as_ref()).to_owned();
    name.push(suffix);
    name.into()
}
