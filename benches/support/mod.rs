//! What the benchmarks share: the programs, the ways to build them, and a directory to do it in.
#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod cost;
pub mod generated;
pub mod real_programs;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

/// The examples, each with a size for counting instructions: about a thirtieth of its default work.
const EXAMPLES: [(&str, &str); 17] = [
    ("avltree", "150000"),
    ("calculator", "100000"),
    ("collatz", "60000"),
    ("compress", "100"),
    ("dijkstra", "50"),
    ("editdistance", "400"),
    ("fib", "33"),
    ("hashtable", "600000"),
    ("interp", "400000"),
    ("life", "200"),
    ("matmul", "170"),
    ("nbody", "70000"),
    ("queens", "10"),
    ("quicksort", "250000"),
    ("shapes", "40000"),
    ("sieve", "4"),
    ("tokenizer", "300"),
];

/// A source file that is both Toy and C.
#[derive(Clone, Debug)]
pub struct Program {
    pub name: String,
    pub source: PathBuf,
    /// The argument for slow measurements. Without one, the program runs at its default size.
    pub small_size: Option<String>,
}

impl Program {
    pub fn list_examples() -> Vec<Self> {
        EXAMPLES
            .iter()
            .filter_map(|(name, _)| Self::find_example(name))
            .collect()
    }

    pub fn find_example(name: &str) -> Option<Self> {
        let (_, size) = EXAMPLES.iter().find(|example| example.0 == name)?;
        Some(Self {
            name: name.to_owned(),
            source: Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("examples/{name}.toy")),
            small_size: Some((*size).to_owned()),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Toycc,
    Clang,
    Gcc,
    CrossGcc,
}

impl Compiler {
    pub fn path(self) -> Option<PathBuf> {
        match self {
            Self::Toycc => Some(env!("CARGO_BIN_EXE_toycc").into()),
            Self::Clang => find_tool(&["clang-19", "clang"]),
            Self::Gcc => find_tool(&["gcc"]),
            Self::CrossGcc => find_tool(&["aarch64-linux-gnu-gcc"]),
        }
    }
}

/// The first of a tool's names that is installed.
pub fn find_tool(names: &[&str]) -> Option<PathBuf> {
    let search_path = env::var_os("PATH")?;
    let candidates =
        |name| env::split_paths(&search_path).map(move |directory| directory.join(name));
    names
        .iter()
        .flat_map(candidates)
        .find(|path| path.is_file())
}

/// A compiler and its flags, beside `-O2`. With `-c` among them, toycc links in a second step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Build(pub Compiler, pub String);

impl Build {
    pub fn new(compiler: Compiler, flags: &str) -> Self {
        Self(compiler, flags.to_owned())
    }

    /// The command that compiles `source` to `program` in the current directory.
    pub fn create_command(&self, source: &Path) -> Result<Command> {
        let Self(compiler, flags) = self;
        let mut command = Command::new(compiler.path().context("the compiler is not installed")?);
        command
            .env_remove("TOYCCPARAM")
            .arg("-O2")
            .args(flags.split_whitespace());
        if *compiler != Compiler::Toycc {
            command.args([
                "-w",
                "-x",
                "c",
                "-std=gnu17",
                "-fwrapv",
                "-fno-strict-aliasing",
            ]);
            command.arg("-ffp-contract=off");
        }
        command.arg(source);
        if self.stops_at_object() {
            command.args(["-o", "program.o"]);
        } else {
            command.args(["-o", "program", "-lm"]);
        }
        Ok(command)
    }

    fn stops_at_object(&self) -> bool {
        self.1.split_whitespace().any(|flag| flag == "-c")
    }

    pub fn compile_program(&self, program: &Program) -> Result<Executable> {
        let directory = TempDir::with_prefix("toycc-bench-")?;
        run_command(
            self.create_command(&program.source)?
                .current_dir(&directory),
        )?;
        if self.stops_at_object() {
            let flags = self.1.split_whitespace().filter(|&flag| flag != "-c");
            let link = Self(self.0, flags.collect::<Vec<_>>().join(" "));
            run_command(
                link.create_command("program.o".as_ref())?
                    .current_dir(&directory),
            )?;
        }
        Ok(Executable { directory })
    }
}

/// A built program, in a directory of its own that takes whatever profile it writes.
pub struct Executable {
    directory: TempDir,
}

impl Executable {
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// The command that runs the program, under `launcher` if that is not empty.
    pub fn create_command(&self, launcher: &[&str], size: Option<&str>) -> Command {
        let program = self.directory().join("program");
        let mut words = launcher.iter().map(Path::new).chain([program.as_path()]);
        let mut command = Command::new(words.next().expect("the program at least"));
        command.args(words).args(size).current_dir(self.directory());
        command
            .env_remove("TOYPROF_FILE")
            .env_remove("LLVM_PROFILE_FILE");
        command
    }
}

/// Runs a command that must succeed, and gives its standard output and error.
pub fn run_command(command: &mut Command) -> Result<[String; 2]> {
    let output = command
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("{command:?}"))?;
    let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
    ensure!(
        output.status.success(),
        "{command:?}: {}\n{}",
        output.status,
        texts[1]
    );
    Ok(texts)
}
