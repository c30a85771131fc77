//! The Toy language, a small subset of C, compiled to Cranelift IR.
//!
//! Each stage is a call, so that a driver can time it:
//!
//! | Stage | Module | Gives |
//! |---|---|---|
//! | [`Frontend::lex_file`], per file | `text` | preprocessed tokens |
//! | [`Frontend::parse`], per file | `check`, `flow` | symbols, and a flow graph per function |
//! | [`Frontend::resolve`] | `resolve` | a [`Program`], with its [`SourceProgram`] |
//! | [`Program::plan_inlining`] | `plan` | what to inline |
//! | [`Plan::declare_symbols`] | `emit` | the module's symbols and data |
//! | [`Lowering::build_function`], per function, on any thread | `plan`, `emit` | IR and its origins |
//!
//! ```no_run
//! # fn compile(module: &mut impl cranelift_module::Module) -> Result<(), toycc_lang::Error> {
//! use toycc_lang::{Frontend, Options, Target};
//!
//! let mut frontend = Frontend::new(Target::X86_64, &[]);
//! let tokens = frontend.lex_file("fib.toy".as_ref())?;
//! frontend.parse(tokens)?;
//! let program = frontend.resolve()?;
//! let lowering = program.plan_inlining(Options::default()).declare_symbols(module)?;
//! for &(function, _func_id) in lowering.functions() {
//!     println!("{}", lowering.build_function(function).function);
//! }
//! # Ok(()) }
//! ```

mod check;
mod emit;
mod error;
mod flow;
mod limits;
mod plan;
mod resolve;
mod scalar;
mod symbol;
mod text;

use std::path::Path;
use std::sync::Arc;

use cranelift_entity::PrimaryMap;
use toycc_hooks::source::{NodeId, SourceFunctionId, SourceProgram};

pub use crate::emit::declare::{Built, Lowering};
pub use crate::error::{Error, Style};
use crate::flow::body::{self, Function, Node};
pub use crate::plan::Plan;
use crate::symbol::{Symbol, SymbolId};
use crate::text::files::Files;
pub use crate::text::headers::Header;
use crate::text::preprocess::Preprocessor;
use crate::text::token::{Names, Token};

/// The machine that a program is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// x86-64 Linux.
    X86_64,
    /// aarch64 Linux.
    Aarch64,
}

/// How code is generated.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Inline, rotate loops and order blocks.
    pub optimize: bool,
    /// Let the measured counts of the source functions steer those choices.
    pub use_counts: bool,
    /// The module is linked with nothing but the C library.
    pub whole_program: bool,
    /// Keep every source edge in the IR, as a transform that counts edges needs.
    pub keep_edges: bool,
    /// Record which source variable holds each value.
    pub label_variables: bool,
    /// Explain the choices in remarks.
    pub remarks: bool,
}

/// Reads the files of one module.
pub struct Frontend {
    module: Checked,
    extra_headers: Vec<Header>,
}

/// One preprocessed file.
pub struct Tokens(Vec<Token>);

impl Frontend {
    /// Starts a module.
    pub fn new(target: Target, extra_headers: &[Header]) -> Self {
        let (files, names, symbols, functions) = Default::default();
        let module = Checked {
            target,
            files,
            names,
            symbols,
            functions,
        };
        Self {
            module,
            extra_headers: extra_headers.to_vec(),
        }
    }

    /// Reads and preprocesses one file.
    pub fn lex_file(&mut self, path: &Path) -> Result<Tokens, Error> {
        let Checked {
            target,
            files,
            names,
            ..
        } = &mut self.module;
        let file = files.read_file(path).map_err(|cause| {
            Error::without_location(format!("cannot read {}: {cause}", path.display()))
        })?;
        let tokens =
            Preprocessor::new(files, names, *target, &self.extra_headers).preprocess_file(&file);
        tokens
            .map(Tokens)
            .map_err(|diagnostic| diagnostic.locate_error(files))
    }

    /// Parses and checks one file. After an error the module cannot be resolved.
    pub fn parse(&mut self, tokens: Tokens) -> Result<(), Error> {
        check::check_file(&mut self.module, &tokens.0)
            .map_err(|diagnostic| diagnostic.locate_error(&self.module.files))
    }

    /// Binds the names that the files share.
    pub fn resolve(self) -> Result<Program, Error> {
        let mut module = self.module;
        resolve::bind_symbols(&mut module)
            .map_err(|diagnostic| diagnostic.locate_error(&module.files))?;
        Ok(Program {
            source: Arc::new(resolve::describe_program(&module)),
            module,
        })
    }
}

/// A checked module.
pub struct Program {
    module: Checked,
    source: Arc<SourceProgram>,
}

impl Program {
    /// The flow graphs.
    pub fn source(&self) -> &Arc<SourceProgram> {
        &self.source
    }

    /// The flow graphs, for a plugin to annotate with counts.
    pub fn source_mut(&mut self) -> &mut SourceProgram {
        Arc::make_mut(&mut self.source)
    }

    /// Decides what to inline, and so which functions need code.
    pub fn plan_inlining(&self, options: Options) -> Plan<'_> {
        Plan::new(self, options)
    }
}

/// All that has been read.
struct Checked {
    target: Target,
    files: Files,
    names: Names,
    symbols: PrimaryMap<SymbolId, Symbol>,
    functions: PrimaryMap<SourceFunctionId, Function>,
}

impl Checked {
    fn get_name(&self, symbol: SymbolId) -> &str {
        &self.names[self.symbols[symbol].name]
    }

    /// The function of this module that a node ends by calling.
    fn get_callee(&self, node: &Node) -> Option<SourceFunctionId> {
        match node.call()?.target {
            body::Target::Direct(symbol) => self.symbols[symbol].function(),
            body::Target::Indirect(_) => None,
        }
    }

    fn direct_calls(
        &self,
        caller: SourceFunctionId,
    ) -> impl Iterator<Item = (NodeId, SourceFunctionId)> {
        let nodes = self.functions[caller].body.nodes.iter();
        nodes.filter_map(|(id, node)| Some((id, self.get_callee(node)?)))
    }

    fn needs_variadic_stub(&self, node: &Node) -> bool {
        let passes_floats = node.call().is_some_and(|call| call.variadic_floats);
        passes_floats && self.target == Target::X86_64 && self.get_callee(node).is_none()
    }
}
