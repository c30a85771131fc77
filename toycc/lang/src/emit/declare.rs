//! Declares a program's functions in a Cranelift module, and defines its data.
//!
//! Every reference is PC-relative. Cranelift's own position-independent mode would send even local
//! symbols through the GOT, so it stays off, and the address of an import is kept in a data slot.

use std::collections::hash_map::Entry;

use cranelift_codegen::ir::{self, AbiParam};
use cranelift_codegen::isa::TargetFrontendConfig;
use cranelift_entity::SecondaryMap;
use cranelift_module::{DataDescription, DataId, FuncId, Linkage, Module, ModuleResult};
use rustc_hash::FxHashMap;
use toycc_hooks::source::{Origins, SourceFunctionId};

use super::call::{stack_words, variadic_stub};
use super::function::Emitter;
use super::{POINTER, register_type};
use crate::flow::body::{Function, Target};
use crate::symbol::{self, Data, Definition, SymbolId};
use crate::{Error, Plan};

/// Builds the IR of a program's functions.
pub struct Lowering<'a> {
    pub(super) plan: Plan<'a>,
    pub(super) config: TargetFrontendConfig,
    functions: Vec<(SourceFunctionId, FuncId)>,
    pub(super) symbols: SecondaryMap<SymbolId, Option<Declared>>,
    /// Where the address of an import is kept.
    pub(super) slots: FxHashMap<SymbolId, DataId>,
    /// By how many words of arguments are on the stack.
    pub(super) variadic_stubs: FxHashMap<usize, FuncId>,
    pub(super) memmove: Option<FuncId>,
    pub(super) memset: Option<FuncId>,
}

#[derive(Clone, Copy)]
pub(super) enum Declared {
    Function(FuncId),
    Data(DataId),
}

/// The IR of one function.
pub struct Built {
    /// The IR, named `UserFuncName::user(0, func_id)`.
    pub function: ir::Function,
    /// Where its parts came from.
    pub origins: Origins,
    /// Why it has its shape, if [`Options::remarks`](crate::Options::remarks) asks.
    pub remarks: Vec<toycc_hooks::Remark>,
}

impl<'a> Plan<'a> {
    /// Declares the functions and defines the data. The code is position independent with
    /// Cranelift's `is_pic` off, which is faster; it needs `enable_probestack`, inline.
    pub fn declare_symbols(self, module: &mut impl Module) -> Result<Lowering<'a>, Error> {
        let mut lowering = Lowering {
            plan: self,
            config: module.target_config(),
            functions: Vec::new(),
            symbols: SecondaryMap::new(),
            slots: FxHashMap::default(),
            variadic_stubs: FxHashMap::default(),
            memmove: None,
            memset: None,
        };
        lowering
            .declare_all(module)
            .map_err(Error::without_location)?;
        Ok(lowering)
    }
}

// Cranelift's module error is large, and is returned as it comes.
#[allow(clippy::result_large_err)]
impl Lowering<'_> {
    /// The functions that need code, in source order.
    pub fn functions(&self) -> &[(SourceFunctionId, FuncId)] {
        &self.functions
    }

    /// The functions that were defined from bytes. None of them has a frame.
    pub fn stubs(&self) -> Vec<FuncId> {
        let mut stubs: Vec<_> = self.variadic_stubs.values().copied().collect();
        stubs.sort();
        stubs
    }

    /// Builds one of [`Self::functions`].
    pub fn build_function(&self, function: SourceFunctionId) -> Built {
        Emitter::build_function(self, function)
    }

    pub(super) fn create_signature(&self, function: &Function) -> ir::Signature {
        let parameter = |scalar| AbiParam::new(register_type(scalar));
        let parameters = function
            .parameters
            .iter()
            .filter_map(|&it| function.body.locals[it].scalar);
        ir::Signature {
            params: parameters.map(parameter).collect(),
            returns: function.result.into_iter().map(parameter).collect(),
            call_conv: self.config.default_call_conv,
        }
    }

    pub(super) fn func_id(&self, symbol: SymbolId) -> FuncId {
        match self.symbols[symbol] {
            Some(Declared::Function(id)) => id,
            _ => unreachable!("a function that is called was declared"),
        }
    }

    fn declare_all(&mut self, module: &mut impl Module) -> ModuleResult<()> {
        let checked = &self.plan.program.module;
        let needing_code = self.plan.needing_code();
        let requested = |symbol: &symbol::Symbol| match symbol.definition {
            Definition::Function(id) => needing_code.binary_search(&id).is_ok(),
            Definition::Data(_) => symbol.used || symbol.linkage == symbol::Linkage::External,
            Definition::None => symbol.used,
        };
        // External names are taken first, since only the others can be changed.
        let (external, internal): (Vec<_>, Vec<_>) = (checked.symbols.keys())
            .filter(|&id| requested(&checked.symbols[id]))
            .partition(|&id| checked.symbols[id].linkage == symbol::Linkage::External);
        for &id in &external {
            self.declare_symbol(module, id, checked.get_name(id))?;
        }
        self.declare_helpers(module)?;
        let mut copies = FxHashMap::<&str, u32>::default();
        for &id in &internal {
            let name = checked.get_name(id);
            if name.is_empty() || module.get_name(name).is_none() {
                self.declare_symbol(module, id, name)?;
            } else {
                let number = copies.entry(name).and_modify(|it| *it += 1).or_insert(1);
                self.declare_symbol(module, id, &format!("{name}.{number}"))?;
            }
        }
        for id in external.into_iter().chain(internal) {
            match (&checked.symbols[id].definition, self.symbols[id]) {
                (Definition::Data(data), Some(Declared::Data(data_id))) => {
                    self.define_data(module, data_id, data)?;
                }
                (Definition::None, _)
                    if checked.symbols[id].address_taken || !checked.symbols[id].is_function =>
                {
                    self.define_slot(module, id)?;
                }
                _ => {}
            }
        }
        let with_id = |id| (id, self.func_id(checked.functions[id].symbol));
        self.functions = needing_code.iter().copied().map(with_id).collect();
        Ok(())
    }

    fn declare_symbol(
        &mut self,
        module: &mut impl Module,
        id: SymbolId,
        name: &str,
    ) -> ModuleResult<()> {
        let symbol = &self.plan.program.module.symbols[id];
        let linkage = match symbol.linkage {
            _ if !symbol.is_defined() => Linkage::Import,
            symbol::Linkage::External => Linkage::Export,
            _ => Linkage::Local,
        };
        self.symbols[id] = Some(match &symbol.definition {
            Definition::Function(function) => {
                let signature = self.create_signature(self.plan.get_function(*function));
                Declared::Function(module.declare_function(name, linkage, &signature)?)
            }
            Definition::Data(data) if name.is_empty() => {
                Declared::Data(module.declare_anonymous_data(!data.read_only, false)?)
            }
            Definition::Data(data) => {
                Declared::Data(module.declare_data(name, linkage, !data.read_only, false)?)
            }
            Definition::None if symbol.is_function => {
                Declared::Function(import_function(module, name)?)
            }
            Definition::None => Declared::Data(module.declare_data(name, linkage, true, false)?),
        });
        Ok(())
    }

    /// Declares what the code will call that the source does not name.
    fn declare_helpers(&mut self, module: &mut impl Module) -> ModuleResult<()> {
        let checked = &self.plan.program.module;
        for body in checked.functions.values().map(|function| &function.body) {
            for op in body.ops.values() {
                match super::memory::library_call(op.action) {
                    Some(name @ "memset") => self.memset = Some(import_function(module, name)?),
                    Some(name) => self.memmove = Some(import_function(module, name)?),
                    None => {}
                }
            }
            for node in body
                .nodes
                .values()
                .filter(|node| checked.needs_variadic_stub(node))
            {
                let call = node.call().expect("only a call needs a stub");
                let words = stack_words(call.arguments.iter().map(|&it| body.ops[it].scalar));
                if let Entry::Vacant(entry) = self.variadic_stubs.entry(words) {
                    let name = format!("toycc.variadic.{words}");
                    let id =
                        module.declare_function(&name, Linkage::Local, &module.make_signature())?;
                    module.define_function_bytes(id, 16, &variadic_stub(words), &[])?;
                    entry.insert(id);
                }
                if let Target::Direct(symbol) = call.target {
                    self.define_slot(module, symbol)?;
                }
            }
        }
        Ok(())
    }

    fn define_slot(&mut self, module: &mut impl Module, target: SymbolId) -> ModuleResult<()> {
        if self.slots.contains_key(&target) {
            return Ok(());
        }
        let id = module.declare_anonymous_data(false, false)?;
        self.slots.insert(target, id);
        let size = POINTER.bytes().into();
        let pointers = vec![symbol::Pointer {
            offset: 0,
            target,
            addend: 0,
        }];
        self.define_data(
            module,
            id,
            &Data {
                size,
                alignment: size,
                pointers,
                ..Data::default()
            },
        )
    }

    fn define_data(&self, module: &mut impl Module, id: DataId, data: &Data) -> ModuleResult<()> {
        let mut description = DataDescription::new();
        description.set_align(data.alignment);
        if data.bytes.is_empty() && data.pointers.is_empty() && !data.read_only {
            description.define_zeroinit(data.size as usize);
        } else {
            let mut bytes = vec![0; data.size as usize];
            bytes[..data.bytes.len()].copy_from_slice(&data.bytes);
            description.define(bytes.into());
        }
        for pointer in &data.pointers {
            let offset = pointer.offset as u32;
            match self.symbols[pointer.target].expect("what data points to was declared") {
                Declared::Function(target) => {
                    let target = module.declare_func_in_data(target, &mut description);
                    description.write_function_addr(offset, target);
                }
                Declared::Data(target) => {
                    let target = module.declare_data_in_data(target, &mut description);
                    description.write_data_addr(offset, target, pointer.addend);
                }
            }
        }
        module.define_data(id, &description)
    }
}

/// Each call brings its own signature, so the one declared here is never used.
#[allow(clippy::result_large_err)]
fn import_function(module: &mut impl Module, name: &str) -> ModuleResult<FuncId> {
    match module.get_name(name) {
        Some(cranelift_module::FuncOrDataId::Func(id)) => Ok(id),
        _ => module.declare_function(name, Linkage::Import, &module.make_signature()),
    }
}
