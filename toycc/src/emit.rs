//! `-emit clif|asm`, as an ordinary plugin: each function's IR as it is lowered, or its listing.

use std::fmt::Write;
use std::path::PathBuf;

use cranelift_codegen::ir::{Function, UserExternalName, UserFuncName};
use cranelift_module::{DataId, FuncId, ModuleDeclarations};
use toycc_hooks::{Console, FunctionEnd, FunctionView, Needs, Outcome, Plugin, Result, Stage};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Clif,
    Assembly,
}

pub struct Emitter {
    format: Format,
    /// None means standard output.
    path: Option<PathBuf>,
    text: String,
}

#[derive(Default)]
pub struct Listing {
    text: String,
    /// The symbols that the text refers to by number.
    symbols: Vec<UserExternalName>,
    unpatched: Vec<u8>,
}

impl Emitter {
    pub fn new(format: Format, path: Option<PathBuf>) -> Self {
        Self {
            format,
            path: path.filter(|path| path.as_os_str() != "-"),
            text: String::new(),
        }
    }
}

impl Plugin for Emitter {
    type State = Listing;

    fn name(&self) -> &'static str {
        "emit"
    }

    fn needs(&self) -> Needs {
        match self.format {
            Format::Clif => Needs::OBSERVE,
            Format::Assembly => Needs::OBSERVE | Needs::LISTING,
        }
    }

    fn after_stage(
        &self,
        listing: &mut Listing,
        stage: Stage,
        _: Outcome,
        view: &mut FunctionView,
    ) {
        let Some(code) = view.emitted.map(|emitted| emitted.code) else {
            return;
        };
        match (self.format, stage) {
            (Format::Clif, Stage::Generate) => {
                listing.text = copy_with_name(view.func, &view.function.name).to_string()
            }
            (Format::Assembly, Stage::Generate) => {
                listing.text = code.vcode.clone().unwrap_or_default();
                listing.unpatched = code.code_buffer().to_vec();
            }
            (Format::Assembly, _) => note_patches(listing, code.code_buffer()),
            (Format::Clif, _) => {}
        }
        listing.symbols = view
            .func
            .params
            .user_named_funcs()
            .values()
            .cloned()
            .collect();
    }

    fn end_function(&mut self, listing: Listing, end: &mut FunctionEnd) -> Result<()> {
        if end.outcome == Outcome::Failed {
            return Ok(());
        }
        let declarations = end.module.declarations();
        let names: Vec<_> = listing
            .symbols
            .iter()
            .map(|symbol| symbol_name(declarations, symbol))
            .collect();
        match self.format {
            Format::Clif => {
                for (symbol, name) in listing.symbols.iter().zip(names) {
                    writeln!(self.text, "; {symbol} is {name}")?;
                }
                writeln!(self.text, "{}", listing.text)?;
            }
            Format::Assembly => {
                writeln!(
                    self.text,
                    "{}:\n{}",
                    end.function.name,
                    with_names(&listing.text, &names)
                )?;
            }
        }
        Ok(())
    }

    fn report(&mut self, console: &mut Console) -> Result<()> {
        let write = |out: &mut dyn std::io::Write| Ok(out.write_all(self.text.as_bytes())?);
        match &self.path {
            Some(path) => toyprof::atomic_file::write_file(path, write),
            None => write(console.out),
        }
    }
}

/// A copy of `func` under its symbol, as far as the text format can spell that.
fn copy_with_name(func: &Function, symbol: &str) -> Function {
    let name = symbol.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    Function {
        name: UserFuncName::testcase(name),
        ..func.clone()
    }
}

fn symbol_name(declarations: &ModuleDeclarations, symbol: &UserExternalName) -> String {
    let (function, data) = (
        FuncId::from_u32(symbol.index),
        DataId::from_u32(symbol.index),
    );
    // A host that links the code itself, as Wasmtime does, declares nothing.
    if declarations.get_functions().next().is_none() {
        return symbol.to_string();
    }
    match symbol.namespace {
        0 => declarations
            .get_function_decl(function)
            .linkage_name(function)
            .into_owned(),
        _ => declarations
            .get_data_decl(data)
            .linkage_name(data)
            .into_owned(),
    }
}

/// Puts symbols in place of the listing's `userextname0` and `User(userextname0)`.
fn with_names(listing: &str, names: &[String]) -> String {
    let mut pieces = listing.split("userextname");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let mut rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = piece[..piece.len() - rest.len()].parse::<usize>().ok();
        if let (Some(before), Some(after)) = (text.strip_suffix("User("), rest.strip_prefix(')')) {
            text.truncate(before.len());
            rest = after;
        }
        text.extend([
            number
                .and_then(|number| names.get(number))
                .map_or("?", |name| name),
            rest,
        ]);
    }
    text
}

/// Cranelift lists the code before plugins patch it, so the listing ends with what they changed.
fn note_patches(listing: &mut Listing, patched: &[u8]) {
    /// Changes this close together are shown as one.
    const GAP_BYTES: usize = 8;
    let changed: Vec<_> = (0..patched.len())
        .filter(|&at| patched[at] != listing.unpatched[at])
        .collect();
    for run in changed.chunk_by(|a, b| b - a <= GAP_BYTES) {
        let range = run[0]..=run[run.len() - 1];
        let hex = |code: &[u8]| {
            code[range.clone()]
                .iter()
                .map(|byte| format!(" {byte:02x}"))
                .collect::<String>()
        };
        let (old, new) = (hex(&listing.unpatched), hex(patched));
        listing.text += &format!(
            "  ; patched after this listing, at {:#x}:{old} became{new}\n",
            run[0]
        );
    }
}
