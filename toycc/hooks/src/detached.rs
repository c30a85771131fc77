//! Runs the plugins for a compiler that has a `Context` and no module.

use anyhow::anyhow;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, Context, ir};
use cranelift_module::{
    DataDescription, DataId, FuncId, Linkage, Module, ModuleDeclarations, ModuleError, ModuleReloc,
    ModuleResult,
};

use crate::function::FunctionInput;
use crate::pipeline::Pipeline;
use crate::{FunctionInfo, Hooks, ModuleDescription, ModuleKind, Outcome, Result};

impl Hooks {
    /// Does what `Context::compile` does, with the plugins, and returns a copy of
    /// `context.compiled_code()`. Reports name the function by its `func.name`. Errors of
    /// Cranelift's own can be downcast to `CodegenError`.
    pub fn compile(&mut self, context: &mut Context, isa: &dyn TargetIsa) -> Result<CompiledCode> {
        let control = &mut ControlPlane::default();
        if self.needs().is_empty() {
            let code = context.compile(isa, control).map_err(|error| error.inner)?;
            return Ok(code.clone());
        }
        let module = &mut NoModule::new(isa);
        if self.detached_functions == 0 {
            let description = ModuleDescription::default();
            self.begin_module(module, ModuleKind::Detached, &description, None)?;
        }
        let name = context.func.name.to_string();
        let function = FunctionInfo {
            id: FuncId::from_u32(self.detached_functions),
            name: name.trim_start_matches('%').to_owned(),
            source: None,
        };
        self.detached_functions += 1;

        let mut pending = self.begin_function(module, function, None)?;
        #[cfg(not(feature = "single-compile"))]
        let original = crate::function::save_unless_transformed(context, self.needs());
        let pipeline = Pipeline::new(self, isa, &|_| None);
        let input = &mut FunctionInput {
            context,
            control,
            origins: None,
            is_patchable: false,
            needs_cache_entry: true,
        };
        let result = pending
            .record_spans(|pending, recorder| pipeline.compile_function(pending, recorder, input));
        self.end_function(module, pending, None, Outcome::of(&result))?;
        #[cfg(feature = "single-compile")]
        let code = crate::stencil::install_code(context, isa, &result?)?;
        #[cfg(not(feature = "single-compile"))]
        let code = {
            result?;
            crate::function::prepare_recompilation(context, original);
            context.compile(isa, control).map_err(|error| error.inner)?
        };
        Ok(code.clone())
    }
}

/// Gives plugins the ISA, and rejects all else.
pub(crate) struct NoModule<'a> {
    isa: &'a dyn TargetIsa,
    declarations: ModuleDeclarations,
}

impl<'a> NoModule<'a> {
    pub fn new(isa: &'a dyn TargetIsa) -> Self {
        Self {
            isa,
            declarations: ModuleDeclarations::default(),
        }
    }
}

fn reject_declaration<T>() -> ModuleResult<T> {
    Err(ModuleError::Backend(anyhow!(
        "a plugin needs a module to keep its data in; only a `HookedModule` has one"
    )))
}

impl Module for NoModule<'_> {
    fn isa(&self) -> &dyn TargetIsa {
        self.isa
    }
    fn declarations(&self) -> &ModuleDeclarations {
        &self.declarations
    }
    fn declare_function(&mut self, _: &str, _: Linkage, _: &ir::Signature) -> ModuleResult<FuncId> {
        reject_declaration()
    }
    fn declare_anonymous_function(&mut self, _: &ir::Signature) -> ModuleResult<FuncId> {
        reject_declaration()
    }
    fn declare_data(&mut self, _: &str, _: Linkage, _: bool, _: bool) -> ModuleResult<DataId> {
        reject_declaration()
    }
    fn declare_anonymous_data(&mut self, _: bool, _: bool) -> ModuleResult<DataId> {
        reject_declaration()
    }
    fn define_function_with_control_plane(
        &mut self,
        _: FuncId,
        _: &mut Context,
        _: &mut ControlPlane,
    ) -> ModuleResult<()> {
        reject_declaration()
    }
    fn define_function_bytes(
        &mut self,
        _: FuncId,
        _: u64,
        _: &[u8],
        _: &[ModuleReloc],
    ) -> ModuleResult<()> {
        reject_declaration()
    }
    fn define_data(&mut self, _: DataId, _: &DataDescription) -> ModuleResult<()> {
        reject_declaration()
    }
}
