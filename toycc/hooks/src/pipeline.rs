//! Takes one function from IR to machine code, with the plugins' hooks around each stage.
//!
//! This is `Context::compile` taken apart, so that transforms can run between its steps and the
//! register allocator's output stays within reach.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::anyhow;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, Context, MachTrap, timing};
use cranelift_module::{FuncId, Module, ModuleReloc, ModuleResult};

use crate::derive::{CalleeResolver, Deriver};
use crate::erased::AnyState;
use crate::function::PendingFunction;
use crate::hooks::Registered;
use crate::source::{Origins, SourceProgram};
#[cfg(feature = "single-compile")]
use crate::stencil::EntryTemplate;
use crate::timeline::Recorder;
use crate::validate::FunctionSources;
use crate::view::label_values;
use crate::weights::Measured;
use crate::{
    BlockWeights, Emitted, FunctionView, Hooks, Kept, ModuleKind, Needs, Outcome, Patch, Point,
    Result, Stage, Transform,
};

/// What all the functions of a module share.
#[derive(Clone, Copy)]
pub(crate) struct Pipeline<'a> {
    pub plugins: &'a [Registered],
    pub needs: Needs,
    pub isa: &'a dyn TargetIsa,
    pub deriver: &'a Deriver,
    pub resolve_callee: CalleeResolver<'a>,
    /// The front end's own tables.
    pub program: Option<&'a SourceProgram>,
    /// The source function of each function that `program` describes.
    pub sources: Option<&'a FunctionSources>,
    /// `program`, with the share of its counts that each function's own code has.
    pub measured: Option<Measured<'a>>,
}

/// One function on its way through the pipeline.
pub(crate) struct Job<'a> {
    pub pending: &'a mut PendingFunction,
    pub context: &'a mut Context,
    pub regalloc: &'a mut regalloc2::Ctx,
    pub control: &'a mut ControlPlane,
    pub program: Option<&'a SourceProgram>,
    pub origins: Option<&'a mut Origins>,
    pub measured: Option<Measured<'a>>,
    pub recorder: &'a Recorder,
    /// For code that will be handed back to Cranelift.
    #[cfg(feature = "single-compile")]
    pub template: Option<&'a mut EntryTemplate>,
    /// For code that will be defined from its bytes. Only such code can be patched.
    pub placement: Option<&'a mut Placement>,
}

/// What a module needs to define a function, beside its bytes.
#[derive(Default)]
pub(crate) struct Placement {
    pub relocs: Vec<ModuleReloc>,
    pub added_traps: Vec<MachTrap>,
    alignment: u32,
    skew: u32,
}

impl Placement {
    pub fn define_function(
        &self,
        module: &mut impl Module,
        kind: ModuleKind,
        id: FuncId,
        bytes: &[u8],
    ) -> ModuleResult<()> {
        let mut alignment = u64::from(self.alignment);
        if self.skew > 0 && kind == ModuleKind::Object {
            let gap = module.declare_anonymous_function(&module.make_signature())?;
            module.define_function_bytes(gap, alignment, &vec![0; self.skew as usize], &[])?;
            alignment = 1;
        }
        module.define_function_bytes(id, alignment, bytes, &self.relocs)
    }
}

/// How far a function has come.
#[derive(Default)]
struct Progress {
    analysed: bool,
    is_traced: bool,
    code: Option<CompiledCode>,
}

impl<'a> Pipeline<'a> {
    /// The pipeline of a module whose front end has no tables of its own.
    pub fn new(
        hooks: &'a Hooks,
        isa: &'a dyn TargetIsa,
        resolve_callee: CalleeResolver<'a>,
    ) -> Self {
        Self {
            plugins: &hooks.plugins,
            needs: hooks.needs(),
            isa,
            deriver: &hooks.deriver,
            resolve_callee,
            program: None,
            sources: None,
            measured: None,
        }
    }

    /// Errors of Cranelift's own can be downcast to `CodegenError`.
    pub fn run_stages(&self, mut job: Job) -> Result<CompiledCode> {
        let _pass = timing::compile();
        let mut progress = Progress::default();
        for stage in Stage::ALL {
            self.notify_observers(stage, None, &mut job, &mut progress);
            let result = without_panic(|| match stage {
                Stage::Transform(point) => self.run_transforms(point, &mut job),
                Stage::Optimize => self.optimize_function(&mut job, &mut progress),
                Stage::Generate => self.generate_code(&mut job, &mut progress),
                Stage::Patch => self.run_patches(&mut job, &mut progress),
            });
            progress.analysed &= result.is_ok();
            self.notify_observers(stage, Some(Outcome::of(&result)), &mut job, &mut progress);
            result?;
        }
        self.complete_remarks(&mut job);
        let mut code = progress.code.expect("generated above");
        if progress.is_traced {
            // The function had no labels before it was traced.
            code.value_labels_ranges.clear();
        }
        Ok(code)
    }

    fn optimize_function(&self, job: &mut Job, progress: &mut Progress) -> Result<()> {
        let _span = job.recorder.open_span("optimize");
        job.context.optimize(self.isa, job.control)?;
        progress.analysed = true;
        Ok(())
    }

    fn generate_code(&self, job: &mut Job, progress: &mut Progress) -> Result<()> {
        let _span = job.recorder.open_span("generate");
        let Context {
            func,
            domtree,
            want_disasm,
            ..
        } = &mut *job.context;
        let listing = *want_disasm || self.needs.contains(Needs::LISTING) || progress.is_traced;
        if progress.is_traced {
            label_values(func);
        }
        let mut code =
            self.isa
                .compile_function(func, domtree, job.regalloc, listing, job.control)?;
        // The compiler gets a listing only if it asked for one.
        let plugin_listing = code.vcode.take_if(|_| !*want_disasm);
        #[cfg(feature = "single-compile")]
        if let Some(template) = &mut job.template {
            **template = EntryTemplate::new(&code)?;
        }
        code.vcode = code.vcode.or(plugin_listing);
        progress.code = Some(code.apply_params(&func.params));
        if progress.is_traced {
            func.dfg.values_labels = None;
        }
        Ok(())
    }

    fn run_transforms(&self, point: Point, job: &mut Job) -> Result<()> {
        let need = point.need();
        let _span = self
            .needs
            .contains(need)
            .then(|| job.recorder.open_span(point.row()));
        let PendingFunction {
            function,
            states,
            counters,
            remarks,
            ..
        } = job.pending;
        for (entry, state) in self.iter_plugins_needing(need, states) {
            let _span = job.recorder.open_span(entry.plugin.name());
            let context = &mut *job.context;
            if point == Point::BeforeOptimization {
                // Only verified IR is safe to analyse.
                context.verify_if(self.isa)?;
                context.flowgraph();
            }
            context.compute_loop_analysis();
            let mut ir = Transform {
                function,
                isa: self.isa,
                func: &mut context.func,
                cfg: &mut context.cfg,
                domtree: &mut context.domtree,
                loops: &mut context.loop_analysis,
                program: job.program,
                origins: job.origins.as_deref_mut(),
                remarks,
                counters,
                is_patchable: job.placement.is_some(),
                kept: Kept::empty(),
                measured: job.measured,
            };
            entry.plugin.transform(state, point, &mut ir)?;
            let kept = ir.kept;
            if !kept.contains(Kept::FLOW_GRAPH) {
                context.flowgraph();
            }
            if point == Point::BeforeLowering && !kept.contains(Kept::TIDINESS) {
                // Lowering counts on both, which the optimiser would otherwise have seen to.
                context.func.dfg.resolve_all_aliases();
                context.eliminate_unreachable_code(self.isa)?;
            }
            // What a transform leaves before optimisation, the next one or the optimiser verifies.
            if point == Point::BeforeLowering {
                context.verify_if(self.isa)?;
            }
        }
        Ok(())
    }

    fn run_patches(&self, job: &mut Job, progress: &mut Progress) -> Result<()> {
        let (Some(placement), Some(code)) = (job.placement.as_deref_mut(), &mut progress.code)
        else {
            return Ok(());
        };
        let Placement {
            relocs,
            added_traps,
            alignment,
            skew,
        } = placement;
        let func = &job.context.func;
        let id = job.pending.function.id;
        let all = code.buffer.relocs().iter();
        relocs.extend(all.map(|reloc| ModuleReloc::from_mach_reloc(reloc, func, id)));
        let PendingFunction {
            function,
            states,
            remarks,
            ..
        } = job.pending;
        let origins = job.origins.as_deref();
        let mut patch = Patch {
            function,
            isa: self.isa,
            func,
            origins,
            code,
            relocs,
            added_traps,
            skew,
            remarks,
        };
        self.iter_plugins_needing(Needs::PATCH, states)
            .try_for_each(|(entry, state)| {
                let _span = job.recorder.open_span(entry.plugin.name());
                entry.plugin.patch(state, &mut patch)
            })?;
        *alignment = code.buffer.alignment;
        Ok(())
    }

    /// Calls the observers: before a stage, or after one that has an outcome.
    fn notify_observers(
        &self,
        stage: Stage,
        outcome: Option<Outcome>,
        job: &mut Job,
        progress: &mut Progress,
    ) {
        if !self.needs.contains(Needs::OBSERVE) {
            return;
        }
        let PendingFunction {
            function,
            states,
            counters,
            remarks,
            ..
        } = job.pending;
        let regalloc = &job.regalloc.output;
        let mut view = FunctionView {
            function,
            isa: self.isa,
            func: &job.context.func,
            cfg: progress.analysed.then_some(&job.context.cfg),
            domtree: progress.analysed.then_some(&job.context.domtree),
            program: job.program,
            origins: job.origins.as_deref(),
            emitted: progress
                .code
                .as_ref()
                .map(|code| Emitted { code, regalloc }),
            needs: self.needs,
            remarks,
            counters,
            measured: job.measured,
            is_traced: progress.is_traced,
        };
        let observers = self.iter_plugins_needing(Needs::OBSERVE, states);
        match outcome {
            None => observers
                .for_each(|(entry, state)| entry.plugin.before_stage(state, stage, &mut view)),
            Some(outcome) => observers.rev().for_each(|(entry, state)| {
                entry.plugin.after_stage(state, stage, outcome, &mut view)
            }),
        }
        if (stage, outcome) == (Stage::Generate, None) {
            progress.is_traced = view.is_traced;
        }
    }

    fn complete_remarks(&self, job: &mut Job) {
        let remarks = &mut job.pending.remarks.list;
        let (Some(program), Some(origins)) = (job.program, job.origins.as_deref()) else {
            return;
        };
        let Context {
            func, cfg, domtree, ..
        } = &*job.context;
        let measured = job.measured.filter(|_| !remarks.is_empty());
        let weights = measured.map(|m| BlockWeights::new(func, cfg, domtree, Some((m, origins))));
        for remark in remarks {
            remark.fill_defaults(program, origins, weights.as_ref());
        }
    }

    fn iter_plugins_needing<'s>(
        &'s self,
        need: Needs,
        states: &'s mut [AnyState],
    ) -> impl DoubleEndedIterator<Item = (&'s Registered, &'s mut AnyState)> {
        self.plugins
            .iter()
            .zip(states)
            .filter(move |(entry, _)| entry.needs.contains(need))
    }
}

/// Turns a panic into an error. Cranelift panics on some valid IR that a target cannot lower.
pub fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied());
        Err(anyhow!(
            "the code generator gave up: {}",
            text.unwrap_or("no reason given")
        ))
    })
}
