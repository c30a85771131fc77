//! What the serial hooks of a [`Plugin`](crate::Plugin) are given.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::SystemTime;

use cranelift_codegen::isa::TargetIsa;
use cranelift_entity::SecondaryMap;
use cranelift_module::{FuncId, Module};
use cranelift_object::ObjectProduct;
use target_lexicon::Triple;

use crate::source::{SourceFunctionId, SourceProgram};
use crate::{CounterValue, HostDescription, ModuleKind, Outcome, Remark, Span};

/// Warnings that wait for the compiler to show them.
#[derive(Debug, Default)]
pub struct Warnings(pub(crate) Vec<String>);

impl Warnings {
    /// Adds a warning; the compiler puts `warning: ` in front.
    pub fn warn(&mut self, message: impl Into<String>) {
        self.0.push(message.into());
    }
}

/// A checked program, to which a plugin may add measured counts.
pub struct SourceAnnotation<'a> {
    /// The program.
    pub program: &'a mut SourceProgram,
    /// What the front end should do with the counts.
    pub count_use: CountUse,
    /// Where warnings go.
    pub warnings: &'a mut Warnings,
}

/// What a front end does with [`SourceFunction::counts`](crate::source::SourceFunction::counts).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CountUse {
    /// They weigh counters and remarks, and leave the code as it is.
    #[default]
    Annotate,
    /// They guide inlining and layout too.
    Optimize,
}

/// What a compiler knows about a module. The default promises nothing.
#[derive(Clone, Debug, Default)]
pub struct ModuleDescription<'a> {
    /// The source tables, if the front end keeps them.
    pub program: Option<&'a SourceProgram>,
    /// The module's function for each source function that gets code of its own.
    pub functions: SecondaryMap<SourceFunctionId, Option<FuncId>>,
    /// Stubs that the compiler defines from bytes, and that touch neither the stack pointer nor a
    /// saved register. They get unwind information too.
    pub frameless: Vec<FuncId>,
    /// How much of the program the module is.
    pub extent: Extent,
    /// The file that it ends up in, if that is not always [`Console::output`].
    pub output: Option<&'a Path>,
}

/// How much of a program a module is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    /// It may be linked with any other code.
    #[default]
    Part,
    /// It is linked with nothing but the C library.
    WholeProgram,
}

/// A module, before its first function.
pub struct ModuleStart<'a> {
    /// The module, which also gives the ISA.
    pub module: &'a mut dyn Module,
    /// Where its code goes.
    pub kind: ModuleKind,
    /// What the compiler knows about it.
    pub description: &'a ModuleDescription<'a>,
    /// What the host knows about it, for [`ModuleKind::Hosted`].
    pub host: Option<&'a HostDescription>,
    /// Where warnings go.
    pub warnings: &'a mut Warnings,
}

/// Which function is being compiled.
#[derive(Clone, Debug)]
pub struct FunctionInfo {
    /// Its id in the module.
    pub id: FuncId,
    /// Its symbol.
    pub name: String,
    /// Its source in the `program` that the same hook is given. For tables that are derived from
    /// the IR, it is `None` until the function's first stage.
    pub source: Option<SourceFunctionId>,
}

/// A function, before it is compiled.
pub struct FunctionStart<'a> {
    /// The module, in which the function is declared.
    pub module: &'a mut dyn Module,
    /// The function.
    pub function: &'a FunctionInfo,
    /// The front end's own source tables.
    pub program: Option<&'a SourceProgram>,
}

/// A function, after it is compiled.
pub struct FunctionEnd<'a> {
    /// The module, in which the function is defined unless it failed.
    pub module: &'a mut dyn Module,
    /// The function.
    pub function: &'a FunctionInfo,
    /// The front end's source tables, or those that were derived for this function alone.
    pub program: Option<&'a SourceProgram>,
    /// Whether it compiled.
    pub outcome: Outcome,
    /// The whole compilation, then its stages and passes in order of their start.
    pub spans: &'a [Span],
    /// What plugins counted.
    pub counters: &'a [CounterValue],
    /// What plugins and the front end remarked.
    pub remarks: &'a [Remark],
    /// Where warnings go.
    pub warnings: &'a mut Warnings,
}

/// A module, after its last function.
pub struct ModuleEnd<'a> {
    /// The object file, for [`ModuleKind::Object`].
    pub product: Option<&'a mut ObjectProduct>,
    /// The source tables.
    pub program: Option<&'a SourceProgram>,
    /// Where warnings go.
    pub warnings: &'a mut Warnings,
}

/// A link that is about to happen.
pub struct Link<'a> {
    /// The target.
    pub target: &'a Triple,
    /// The object that the compiler has just made, if there were sources.
    pub compiled: Option<&'a [u8]>,
    /// The objects and archives that the user named.
    pub inputs: &'a [PathBuf],
    /// The names that the user gave to `-l`.
    pub libraries: &'a [String],
    /// The directories that the user gave to `-L`.
    pub library_directories: &'a [PathBuf],
    /// Objects that plugins add after the inputs: a file name, and the bytes.
    pub objects: Vec<(String, Vec<u8>)>,
    /// Arguments that plugins add for `cc`.
    pub arguments: Vec<OsString>,
}

impl<'a> Link<'a> {
    /// A link to which nothing has been added.
    pub fn new(isa: &'a dyn TargetIsa, inputs: &'a [PathBuf], libraries: &'a [String]) -> Self {
        Self {
            target: isa.triple(),
            compiled: None,
            inputs,
            libraries,
            library_directories: &[],
            objects: Vec::new(),
            arguments: Vec::new(),
        }
    }
}

/// A run of the compiled program.
#[derive(Clone, Debug)]
pub struct Run {
    /// The program.
    pub program: PathBuf,
    /// The id that its process had.
    pub process_id: u32,
    /// Just before it started.
    pub started: SystemTime,
    /// How it ended.
    pub status: ExitStatus,
}

/// Where plugins report.
pub struct Console<'a> {
    /// Standard output.
    pub out: &'a mut dyn Write,
    /// Standard error.
    pub err: &'a mut dyn Write,
    /// Whether `err` is a terminal that takes colour.
    pub colour: bool,
    /// What the compiler makes; files that go with it take their names from this.
    pub output: &'a Path,
}

/// The path of a file that goes with `output`, such as `prog.opt.yaml` for `prog`. When the output
/// is a device such as `/dev/null`, the file goes in the current directory.
pub fn companion_path(output: &Path, suffix: &str) -> PathBuf {
    let is_device = output.metadata().is_ok_and(|file| !file.is_file());
    let name = output.file_name().filter(|_| is_device);
    let mut path = name.unwrap_or(output.as_os_str()).to_owned();
    path.push(suffix);
    path.into()
}
