//! A [`Module`] that wraps another, and runs the plugins for each function defined in it.

use std::borrow::BorrowMut;
use std::ops::{Deref, DerefMut};

use anyhow::ensure;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, CompiledCode, Context, ir};
use cranelift_module::{
    DataDescription, DataId, FuncId, Linkage, Module, ModuleDeclarations, ModuleError, ModuleReloc,
    ModuleResult,
};
use cranelift_object::{ObjectModule, ObjectProduct};

use crate::function::{
    CompiledFunction, FunctionInput, PendingFunction, prepare_recompilation,
    save_unless_transformed,
};
use crate::pipeline::{Pipeline, Placement, without_panic};
use crate::source::{Origins, SourceProgram};
use crate::timeline::Recorder;
use crate::unwind::{FrameDescription, UnwindTable};
use crate::validate::{FunctionSources, validate_program};
use crate::weights::{Measured, Shares};
use crate::{
    FunctionInfo, Hooks, ModuleBackend, ModuleDescription, ModuleKind, Needs, Outcome, Result,
};

/// Wraps a [`ModuleBackend`], such as an `ObjectModule` or a `JITModule`, whose own methods stay
/// within reach through `Deref`.
///
/// While plugins need no more than time and memory, the inner module compiles each function.
/// Otherwise the wrapper does, and an ELF object gets its `.eh_frame` from
/// [`finish`](Self::finish), if the ISA has the `unwind_info` flag.
pub struct HookedModule<'p, M, H = Hooks> {
    pub(crate) inner: M,
    pub(crate) hooks: H,
    pub(crate) kind: ModuleKind,
    pub(crate) program: Option<&'p SourceProgram>,
    /// `None` unless the wrapper writes the module's `.eh_frame`.
    pub(crate) unwind: Option<UnwindTable>,
    sources: FunctionSources,
    /// For functions that are defined one at a time, if `program` has measured counts.
    shares: Shares,
}

impl<'p, M: ModuleBackend, H: BorrowMut<Hooks>> HookedModule<'p, M, H> {
    /// Wraps a module. `hooks` is a [`Hooks`] or a mutable reference to one.
    pub fn new(inner: M, hooks: H) -> Result<Self> {
        Self::described(inner, hooks, &ModuleDescription::default())
    }

    /// Wraps a module about which the compiler knows more.
    pub fn described(
        mut inner: M,
        mut hooks: H,
        description: &ModuleDescription<'p>,
    ) -> Result<Self> {
        let kind = inner.kind();
        let mut sources = FunctionSources::new();
        for (source, &id) in description.functions.iter() {
            if let Some(id) = id {
                ensure!(
                    (description.program).is_some_and(|program| program.functions.is_valid(source)),
                    "`ModuleDescription::functions` lists {source}, which is not in the program"
                );
                ensure!(
                    sources[id].replace(source).is_none(),
                    "`ModuleDescription::functions` lists {id} twice"
                );
            }
        }
        if let Some(program) = description.program
            && !hooks.borrow().needs().is_empty()
        {
            validate_program(program)?;
        }
        hooks
            .borrow_mut()
            .begin_module(&mut inner, kind, description, None)?;
        Ok(Self {
            unwind: (kind == ModuleKind::Object)
                .then(|| UnwindTable::new(inner.isa(), description.frameless.clone())),
            inner,
            hooks,
            kind,
            program: description.program,
            sources,
            shares: description
                .program
                .map(Shares::assume_whole)
                .unwrap_or_default(),
        })
    }
}

impl<'p, M, H> HookedModule<'p, M, H> {
    /// Leaves `.eh_frame` to a compiler that writes its own from `Context::compiled_code`.
    pub fn without_unwind_table(mut self) -> Self {
        self.unwind = None;
        self
    }

    /// Replaces the module's hold on its hooks. A compiler that lends them for one
    /// [`phase`](Hooks::phase) at a time passes `()` between phases.
    pub fn with_hooks<N>(self, hooks: N) -> HookedModule<'p, M, N> {
        let Self {
            inner,
            kind,
            program,
            unwind,
            sources,
            shares,
            ..
        } = self;
        HookedModule {
            inner,
            hooks,
            kind,
            program,
            unwind,
            sources,
            shares,
        }
    }
}

impl<M: Module, H: BorrowMut<Hooks>> HookedModule<'_, M, H> {
    /// The plugins.
    pub fn hooks(&mut self) -> &mut Hooks {
        self.hooks.borrow_mut()
    }

    /// The same as `context.compiled_code()`.
    pub fn compiled_code<'a>(&'a self, context: &'a Context) -> Option<&'a CompiledCode> {
        context.compiled_code()
    }

    /// As `define_function`, for a front end that says where its IR came from.
    pub fn define_function_with_origins(
        &mut self,
        id: FuncId,
        context: &mut Context,
        origins: &mut Origins,
    ) -> ModuleResult<()> {
        self.define_with_hooks(id, context, Some(origins), &mut ControlPlane::default())
    }

    /// Ends a module that makes no object file, and hands back the parts.
    pub fn into_parts(mut self) -> Result<(M, H)> {
        self.hooks.borrow_mut().end_module(None, self.program)?;
        Ok((self.inner, self.hooks))
    }

    /// Ends an object module, and hands back the hooks. `finish_inner` ends the wrapped module.
    pub fn finish_with(
        mut self,
        finish_inner: impl FnOnce(M) -> ObjectProduct,
    ) -> Result<(ObjectProduct, H)> {
        let mut product = finish_inner(self.inner);
        if let Some(unwind) = self.unwind {
            unwind.write_eh_frame(&mut product)?;
        }
        self.hooks
            .borrow_mut()
            .end_module(Some(&mut product), self.program)?;
        Ok((product, self.hooks))
    }

    pub(crate) fn begin_function(&mut self, id: FuncId) -> Result<PendingFunction> {
        let declaration = self.inner.declarations().get_function_decl(id);
        let function = FunctionInfo {
            id,
            name: declaration.linkage_name(id).into_owned(),
            source: self.sources[id],
        };
        self.hooks
            .borrow_mut()
            .begin_function(&mut self.inner, function, self.program)
    }

    pub(crate) fn end_function(
        &mut self,
        pending: PendingFunction,
        outcome: Outcome,
    ) -> Result<()> {
        self.hooks
            .borrow_mut()
            .end_function(&mut self.inner, pending, self.program, outcome)
    }

    /// Runs `work` with the module's pipeline. `shares` divides the counts among inlined copies.
    pub(crate) fn with_pipeline<T>(&self, shares: &Shares, work: impl FnOnce(&Pipeline) -> T) -> T {
        let declarations = self.inner.declarations();
        let resolve_callee = |name: &ir::UserExternalName| find_function(declarations, name);
        work(&Pipeline {
            program: self.program,
            sources: Some(&self.sources),
            measured: self.program.map(|program| Measured { program, shares }),
            ..Pipeline::new(self.hooks.borrow(), self.inner.isa(), &resolve_callee)
        })
    }

    /// Defines the function `id` in the inner module.
    pub(crate) fn define_compiled(
        &mut self,
        id: FuncId,
        placement: &Placement,
        bytes: &[u8],
        frame: Option<FrameDescription>,
    ) -> Result<()> {
        without_panic(|| Ok(placement.define_function(&mut self.inner, self.kind, id, bytes)?))?;
        if let Some(unwind) = &mut self.unwind {
            unwind.add(frame);
        }
        Ok(())
    }

    fn define_with_hooks(
        &mut self,
        id: FuncId,
        context: &mut Context,
        origins: Option<&mut Origins>,
        control: &mut ControlPlane,
    ) -> ModuleResult<()> {
        let needs = self.hooks().needs();
        if needs.is_empty() {
            return self
                .inner
                .define_function_with_control_plane(id, context, control);
        }
        let mut pending = self.begin_function(id).map_err(module_error)?;
        let is_patchable = cfg!(feature = "single-compile")
            && match self.kind {
                ModuleKind::Object => true,
                // cranelift-jit keeps exception tables only for the code that it compiles itself.
                ModuleKind::Jit => context.func.dfg.exception_tables.is_empty(),
                _ => false,
            };
        let input = FunctionInput {
            context,
            control,
            origins,
            is_patchable,
            needs_cache_entry: is_patchable,
        };
        let result = pending.record_spans(|pending, recorder| {
            if Needs::WITHOUT_IR.contains(needs) {
                let _span = recorder.open_span("compile");
                let inner = &mut self.inner;
                return Ok(inner.define_function_with_control_plane(
                    id,
                    input.context,
                    input.control,
                )?);
            }
            #[cfg(feature = "single-compile")]
            if is_patchable {
                return self.compile_to_bytes(pending, recorder, input);
            }
            self.compile_twice(pending, recorder, input)
        });
        let ended = self.end_function(pending, Outcome::of(&result));
        result.and(ended).map_err(module_error)
    }

    fn run_pipeline(
        &self,
        pending: &mut PendingFunction,
        recorder: &Recorder,
        input: &mut FunctionInput,
    ) -> Result<CompiledFunction> {
        self.with_pipeline(&self.shares, |pipeline| {
            pipeline.compile_function(pending, recorder, input)
        })
    }

    /// Compiles the function with the plugins, and defines it from the resulting bytes.
    #[cfg(feature = "single-compile")]
    fn compile_to_bytes(
        &mut self,
        pending: &mut PendingFunction,
        recorder: &Recorder,
        mut input: FunctionInput,
    ) -> Result<()> {
        let id = pending.function.id;
        let mut compiled = self.run_pipeline(pending, recorder, &mut input)?;
        let isa = self.inner.isa();
        crate::stencil::install_code(input.context, isa, &compiled)?;
        let frame = match self.unwind {
            Some(_) => FrameDescription::new(isa, id, &input.context.func, &mut compiled.code)?,
            None => None,
        };
        self.define_compiled(id, &compiled.placement, compiled.code.code_buffer(), frame)
    }

    /// Compiles the function with the plugins, and lets the inner module compile it again.
    fn compile_twice(
        &mut self,
        pending: &mut PendingFunction,
        recorder: &Recorder,
        mut input: FunctionInput,
    ) -> Result<()> {
        let original = save_unless_transformed(input.context, self.hooks().needs());
        self.run_pipeline(pending, recorder, &mut input)?;
        prepare_recompilation(input.context, original);
        let _span = recorder.open_span("recompile");
        let id = pending.function.id;
        Ok((self.inner).define_function_with_control_plane(id, input.context, input.control)?)
    }
}

impl<H: BorrowMut<Hooks>> HookedModule<'_, ObjectModule, H> {
    /// Ends the module, as `ObjectModule::finish` does, and hands back the hooks.
    pub fn finish(self) -> Result<(ObjectProduct, H)> {
        self.finish_with(ObjectModule::finish)
    }
}

impl<H: BorrowMut<Hooks>> HookedModule<'_, Box<ObjectModule>, H> {
    /// Ends the module, as `ObjectModule::finish` does, and hands back the hooks.
    pub fn finish(self) -> Result<(ObjectProduct, H)> {
        self.finish_with(|inner| inner.finish())
    }
}

/// The id and the symbol of the function that `cranelift-module` calls `name` in the IR.
fn find_function(
    declarations: &ModuleDeclarations,
    name: &ir::UserExternalName,
) -> Option<(FuncId, String)> {
    const FUNCTION_NAMESPACE: u32 = 0;
    if name.namespace != FUNCTION_NAMESPACE {
        return None;
    }
    let id = FuncId::from_u32(name.index);
    let symbol = declarations.get_function_decl(id).linkage_name(id);
    Some((id, symbol.into_owned()))
}

/// Cranelift's errors keep the variant that they have without the wrapper.
fn module_error(error: anyhow::Error) -> ModuleError {
    error.downcast::<ModuleError>().unwrap_or_else(|error| {
        error
            .downcast::<CodegenError>()
            .map_or_else(ModuleError::Backend, ModuleError::Compilation)
    })
}

impl<M, H> Deref for HookedModule<'_, M, H> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.inner
    }
}

impl<M, H> DerefMut for HookedModule<'_, M, H> {
    fn deref_mut(&mut self) -> &mut M {
        &mut self.inner
    }
}

impl<M: Module, H: BorrowMut<Hooks>> Module for HookedModule<'_, M, H> {
    fn isa(&self) -> &dyn TargetIsa {
        self.inner.isa()
    }

    fn declarations(&self) -> &ModuleDeclarations {
        self.inner.declarations()
    }

    fn declare_function(
        &mut self,
        name: &str,
        linkage: Linkage,
        signature: &ir::Signature,
    ) -> ModuleResult<FuncId> {
        self.inner.declare_function(name, linkage, signature)
    }

    fn declare_anonymous_function(&mut self, signature: &ir::Signature) -> ModuleResult<FuncId> {
        self.inner.declare_anonymous_function(signature)
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        self.inner.declare_data(name, linkage, writable, tls)
    }

    fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
        self.inner.declare_anonymous_data(writable, tls)
    }

    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        context: &mut Context,
        control: &mut ControlPlane,
    ) -> ModuleResult<()> {
        self.define_with_hooks(id, context, None, control)
    }

    fn define_function_bytes(
        &mut self,
        id: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocs: &[ModuleReloc],
    ) -> ModuleResult<()> {
        self.inner
            .define_function_bytes(id, alignment, bytes, relocs)
    }

    fn define_data(&mut self, id: DataId, data: &DataDescription) -> ModuleResult<()> {
        self.inner.define_data(id, data)
    }
}
