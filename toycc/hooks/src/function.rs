//! The one driver of a function's compilation, whichever kind of module it is in: obtain its
//! source tables, run the pipeline, and restore what the transforms borrowed.

use std::cell::Cell;

use anyhow::bail;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::settings::OptLevel;
use cranelift_codegen::{CompiledCode, Context};

use crate::derive::preserve_trap_blocks;
use crate::erased::AnyState;
use crate::pipeline::{Job, Pipeline, Placement, without_panic};
use crate::source::{Origins, SourceFunctionId, SourceProgram};
#[cfg(feature = "single-compile")]
use crate::stencil::EntryTemplate;
use crate::tags::Tags;
use crate::timeline::Recorder;
use crate::validate::{OriginsValidator, validate_missing_origins};
use crate::weights::{Measured, Shares};
use crate::{Counters, FunctionInfo, Needs, Remarks, Result, Span};

thread_local! {
    /// The register allocator's buffers, which a thread reuses from one function to the next.
    static REGALLOC: Cell<Option<Box<regalloc2::Ctx>>> = const { Cell::new(None) };
}

/// A function between `begin_function` and `end_function`, with what the plugins have recorded.
pub(crate) struct PendingFunction {
    pub function: FunctionInfo,
    /// One for each plugin, active or not.
    pub states: Vec<AnyState>,
    pub spans: Vec<Span>,
    pub counters: Counters,
    pub remarks: Remarks,
    /// The tables that were derived from the function's IR, unless the front end has its own.
    pub derived_program: Option<SourceProgram>,
    records_spans: bool,
}

impl PendingFunction {
    pub fn new(function: FunctionInfo, states: Vec<AnyState>, needs: Needs) -> Self {
        Self {
            function,
            states,
            spans: Vec::new(),
            counters: Counters {
                enabled: needs.contains(Needs::COUNTERS),
                values: Vec::new(),
            },
            remarks: Remarks {
                enabled: needs.contains(Needs::REMARKS),
                list: Vec::new(),
            },
            derived_program: None,
            records_spans: needs.intersects(Needs::TIME | Needs::MEMORY),
        }
    }

    /// Runs `work`, and keeps its spans if a plugin needs them.
    pub fn record_spans<T>(&mut self, work: impl FnOnce(&mut Self, &Recorder) -> T) -> T {
        let recorder = if self.records_spans {
            Recorder::start()
        } else {
            Recorder::off()
        };
        let result = work(self, &recorder);
        self.spans = recorder.finish();
        result
    }
}

/// The IR of a function, and what the compiler says about it.
pub(crate) struct FunctionInput<'a> {
    pub context: &'a mut Context,
    pub control: &'a mut ControlPlane,
    /// The front end's own tables.
    pub origins: Option<&'a mut Origins>,
    /// Whether the code will be taken as bytes, so that plugins may patch it.
    pub is_patchable: bool,
    /// Whether the code will be handed back to Cranelift, as a cache entry.
    pub needs_cache_entry: bool,
}

/// A function's machine code.
pub(crate) struct CompiledFunction {
    /// Its source ranges still have the `tags`.
    pub code: CompiledCode,
    pub tags: Tags,
    pub placement: Placement,
    #[cfg(feature = "single-compile")]
    pub template: Option<EntryTemplate>,
}

impl Pipeline<'_> {
    /// Compiles one function. Errors of Cranelift's own can be downcast to `CodegenError`.
    pub fn compile_function(
        &self,
        pending: &mut PendingFunction,
        recorder: &Recorder,
        input: &mut FunctionInput,
    ) -> Result<CompiledFunction> {
        let context = &mut *input.context;
        let mut derived = None;
        if !Needs::WITHOUT_IR.contains(self.needs) {
            derived = without_panic(|| {
                let origins = input.origins.as_deref();
                self.validate_tables(&pending.function, &context.func, origins)?;
                Ok(origins
                    .is_none()
                    .then(|| self.derive_tables(pending, context))
                    .flatten())
            })?;
        }
        let (derived_program, mut derived_origins) = derived.unzip();
        let mut origins = input.origins.as_deref_mut().or(derived_origins.as_mut());
        let whole_shares = Shares::default();
        let measured = match &derived_program {
            Some(program) => Some(Measured {
                program,
                shares: &whole_shares,
            }),
            None => self.measured,
        };

        // After a failure the buffers are dropped, since they may be in any state.
        let mut regalloc = REGALLOC.take().unwrap_or_default();
        let mut placement = Placement::default();
        #[cfg(feature = "single-compile")]
        let mut template = input.needs_cache_entry.then(EntryTemplate::default);
        let result = self.run_stages(Job {
            pending,
            context,
            regalloc: &mut regalloc,
            control: input.control,
            program: derived_program.as_ref().or(self.program),
            origins: origins.as_deref_mut(),
            measured,
            recorder,
            #[cfg(feature = "single-compile")]
            template: template.as_mut(),
            placement: input.is_patchable.then_some(&mut placement),
        });
        pending.derived_program = derived_program;
        let mut tags =
            origins.map_or_else(Tags::default, |origins| std::mem::take(&mut origins.tags));
        let mut code = result?;
        REGALLOC.set(Some(regalloc));
        tags.restore_function(&mut context.func, &mut code);
        Ok(CompiledFunction {
            code,
            tags,
            placement,
            #[cfg(feature = "single-compile")]
            template,
        })
    }

    /// Checks what the front end says about `func`, or that it need not say anything.
    pub fn validate_tables(
        &self,
        function: &FunctionInfo,
        func: &Function,
        origins: Option<&Origins>,
    ) -> Result<()> {
        match (self.program.zip(self.sources), origins) {
            (Some((program, sources)), Some(origins)) => {
                let validator = OriginsValidator {
                    program,
                    sources,
                    resolve_callee: self.resolve_callee,
                    origins,
                    func,
                };
                validator.validate(function, self.needs.contains(Needs::SOURCE_EDGES))
            }
            (Some((program, _)), None) => validate_missing_origins(program, function),
            (None, Some(_)) => bail!(
                "`{}` has origins, but the module has no program; use `HookedModule::described`",
                function.name
            ),
            (None, None) => Ok(()),
        }
    }

    /// Derives the tables of `context.func`, and lets the plugins add measured counts to them.
    fn derive_tables(
        &self,
        pending: &mut PendingFunction,
        context: &mut Context,
    ) -> Option<(SourceProgram, Origins)> {
        let (mut program, origins) =
            (self.deriver).derive_tables(&context.func, &pending.function, self.resolve_callee)?;
        if self.needs.contains(Needs::SOURCE_EDGES)
            && self.isa.flags().opt_level() != OptLevel::None
        {
            preserve_trap_blocks(&mut context.func);
        }
        pending.function.source = Some(SourceFunctionId::DERIVED);
        for (entry, state) in self.plugins.iter().zip(&mut pending.states) {
            if state.is_some() {
                entry.plugin.annotate_function(state, &mut program);
            }
        }
        Some((program, origins))
    }
}

/// A copy of the IR for a second compilation, since optimising twice could change the code. `None`
/// if a plugin transforms the IR, whose output is then what must be compiled.
pub(crate) fn save_unless_transformed(context: &Context, needs: Needs) -> Option<Function> {
    let is_transformed = needs.intersects(Needs::BEFORE_OPTIMIZATION | Needs::BEFORE_LOWERING);
    (!is_transformed).then(|| context.func.clone())
}

/// Makes `context` ready for Cranelift to compile again, from `original` if there is one.
pub(crate) fn prepare_recompilation(context: &mut Context, original: Option<Function>) {
    if let Some(original) = original {
        context.func = original;
    }
    // The verifier would compare the function with these analyses.
    context.cfg.clear();
    context.domtree.clear();
}
