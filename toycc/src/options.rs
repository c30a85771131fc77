//! Reads `TOYCCPARAM` and the command line. The driver's own flags go into [`Options`], and the
//! rest to the plugins that declare them.

use std::env;
use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Context, bail};
use toycc_hooks::{Argument, Flag, FlagParser, Hooks, Result};
use toycc_lang::Target;

use crate::emit::Format;
use crate::help;
use crate::inputs::Goal;

pub const FLAGS: &[Flag] = &[
    Flag::value(
        "-o",
        "OUT",
        "Name the output; the default is the first file's stem",
    ),
    Flag::switch("-c", "Make an object of each source file, and do not link"),
    Flag::prefix("-l", "NAME", "Link with a library"),
    Flag::prefix("-L", "DIR", "Look for libraries in a directory"),
    Flag::switch("-O0", "Do not optimise"),
    Flag::switch("-O2", "Optimise (the default)"),
    Flag::value(
        "-target",
        "x86_64-linux-gnu|aarch64-linux-gnu",
        "Compile for this target; the default is this machine",
    ),
    Flag::value(
        "-emit",
        "clif|asm",
        "Print the final IR or the assembly listing, and do not link",
    ),
    Flag::prefix("-j", "N", "Compile functions on N threads"),
    Flag::value(
        "-regalloc",
        "backtracking|single-pass",
        "Choose the register allocator",
    ),
    Flag::switch(
        "-discard-tables",
        "Give the plugins only IR and source locations, as any compiler can",
    ),
    Flag::switch("-verify", "Check the IR after each pass"),
    Flag::switch(
        "-run",
        "Run the program with the words after --, and summarise its profile",
    ),
    Flag::value(
        "-dir",
        "HOST[::GUEST]",
        "Give a Wasm guest access to a directory",
    ),
    Flag::value(
        "-env",
        "NAME=VALUE",
        "Give a Wasm guest an environment variable",
    ),
    Flag::value(
        "-invoke",
        "EXPORT",
        "Call this function of a Wasm guest, with the words after --",
    ),
    Flag::value(
        "--completions",
        "bash|fish|zsh",
        "Print a shell's completion script",
    ),
    Flag::switch("--version", "Print the version"),
    Flag::switch("--help", "Print this help"),
];

const MAX_THREADS: usize = 1024;

/// What the user asks for.
pub enum Request {
    Compile(Box<Options>, Goal),
    Print(String),
}

pub struct Options {
    pub inputs: Vec<PathBuf>,
    pub output: Option<PathBuf>,
    pub objects_only: bool,
    pub libraries: Vec<String>,
    pub library_directories: Vec<PathBuf>,
    pub optimize: bool,
    pub target: Target,
    pub emit: Option<Format>,
    pub threads: Option<NonZero<usize>>,
    /// A value of Cranelift's `regalloc_algorithm`.
    pub regalloc: &'static str,
    pub verify: bool,
    pub discards_tables: bool,
    /// The program's arguments, if it is to run.
    pub run: Option<Vec<OsString>>,
    pub wasm: WasmOptions,
}

/// How to run a WebAssembly guest.
#[derive(Default, PartialEq, Eq)]
pub struct WasmOptions {
    /// Each directory's path on the host, and in the guest.
    pub directories: Vec<(String, String)>,
    /// Each environment variable's name and value.
    pub variables: Vec<(String, String)>,
    /// The function to call in place of `_start`.
    pub export: Option<String>,
}

pub const HOST: Target = if cfg!(target_arch = "aarch64") {
    Target::Aarch64
} else {
    Target::X86_64
};

pub fn get_triple(target: Target) -> &'static str {
    match target {
        Target::X86_64 => "x86_64-linux-gnu",
        Target::Aarch64 => "aarch64-linux-gnu",
    }
}

pub fn parse(hooks: &mut Hooks) -> Result<Request> {
    let plugin_flags = hooks.flags().flat_map(|(_, flags)| flags);
    let parser = FlagParser::new(
        FLAGS
            .iter()
            .chain(plugin_flags)
            .chain(help::ALIASES)
            .copied(),
    )?;
    let arguments = parser
        .parse(env::args_os().skip(1))
        .map_err(|error| help::explain_foreign_flag(&parser).unwrap_or(error))?;
    if let Some(text) = help::get_requested_text(&arguments, hooks)? {
        return Ok(Request::Print(text));
    }

    let mut options = Options {
        inputs: Vec::new(),
        output: None,
        objects_only: false,
        libraries: Vec::new(),
        library_directories: Vec::new(),
        optimize: true,
        target: HOST,
        emit: None,
        threads: None,
        regalloc: "backtracking",
        verify: false,
        discards_tables: false,
        run: None,
        wasm: WasmOptions::default(),
    };
    // The command line comes second, and so wins.
    if let Some(settings) = env::var_os("TOYCCPARAM") {
        let settings = parser.parse_settings(&settings.to_string_lossy());
        settings
            .and_then(|settings| options.apply_arguments(settings, hooks))
            .context("TOYCCPARAM")?;
    }
    options.apply_arguments(arguments, hooks)?;
    // Cargo calls a runner as `RUNNER PROGRAM ARGS`.
    if let Some(words) = options.run.as_mut().filter(|words| !words.is_empty())
        && options.inputs.is_empty()
    {
        options.inputs.push(words.remove(0).into());
    }
    let goal = Goal::of(&options)?;
    Ok(Request::Compile(Box::new(options), goal))
}

impl Options {
    fn apply_arguments(&mut self, arguments: Vec<Argument>, hooks: &mut Hooks) -> Result<()> {
        for argument in arguments {
            match argument {
                Argument::Operand(path) => self.inputs.push(path.into()),
                Argument::Rest(words) => {
                    *self
                        .run
                        .as_mut()
                        .context("the words after `--` are for `-run`")? = words;
                }
                Argument::Flag(name, value) if FLAGS.iter().any(|flag| flag.name == name) => {
                    self.set(name, value.unwrap_or_default())
                        .with_context(|| format!("`{name}`"))?;
                }
                Argument::Flag(name, value) => hooks.set_os_flag(name, value)?,
            }
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: OsString) -> Result<()> {
        let text = value.to_string_lossy();
        match name {
            "-o" | "-l" | "-L" if text.is_empty() => bail!("the name is empty"),
            "-o" => self.output = Some(value.into()),
            "-c" => self.objects_only = true,
            "-l" => self.libraries.push(text.into_owned()),
            "-L" => self.library_directories.push(value.into()),
            "-O0" => self.optimize = false,
            "-O2" => self.optimize = true,
            "-target" => {
                self.target = match &*text.replace("-unknown-", "-").replace("-pc-", "-") {
                    "x86_64-linux-gnu" => Target::X86_64,
                    "aarch64-linux-gnu" => Target::Aarch64,
                    _ => bail!("expected x86_64-linux-gnu or aarch64-linux-gnu, not `{text}`"),
                }
            }
            "-emit" => {
                self.emit = Some(match &*text {
                    "clif" => Format::Clif,
                    "asm" => Format::Assembly,
                    _ => bail!("expected clif or asm, not `{text}`"),
                })
            }
            "-j" => {
                let threads = text
                    .parse()
                    .ok()
                    .filter(|n: &NonZero<usize>| n.get() <= MAX_THREADS);
                let expected =
                    || format!("expected a number from 1 to {MAX_THREADS}, not `{text}`");
                self.threads = Some(threads.with_context(expected)?);
            }
            "-regalloc" => {
                self.regalloc = match &*text {
                    "backtracking" => "backtracking",
                    "single-pass" => "single_pass",
                    _ => bail!("expected backtracking or single-pass, not `{text}`"),
                }
            }
            "-discard-tables" => self.discards_tables = true,
            "-verify" => self.verify = true,
            "-run" => self.run = Some(Vec::new()),
            "-dir" => {
                let (host_path, guest_path) = text.split_once("::").unwrap_or((&text, &text));
                self.wasm
                    .directories
                    .push((host_path.into(), guest_path.into()));
            }
            "-env" => {
                let (name, value) = (text.split_once('='))
                    .with_context(|| format!("expected NAME=VALUE, not `{text}`"))?;
                self.wasm.variables.push((name.into(), value.into()));
            }
            "-invoke" => self.wasm.export = Some(text.into_owned()),
            _ => bail!("is only for the command line"),
        }
        Ok(())
    }
}
