//! Translates and compiles many functions in parallel, and defines them in source order.

use std::borrow::BorrowMut;
use std::cell::Cell;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::print_errors::pretty_error;
use cranelift_codegen::{CodegenError, Context, ir::Function};
use cranelift_module::{FuncId, Module};
use cranelift_object::ObjectModule;
use rayon::ThreadPool;
use rayon::prelude::*;

use crate::function::{FunctionInput, PendingFunction};
use crate::pipeline::{Pipeline, Placement, without_panic};
use crate::source::Origins;
use crate::timeline::Recorder;
use crate::unwind::FrameDescription;
use crate::weights::Shares;
use crate::{Error, FunctionInfo, HookedModule, Hooks, Needs, Outcome, Remarks, Result};

/// Where a front end puts the IR of one function.
pub struct Translation<'a> {
    /// The function's position among those given to [`HookedModule::define_functions`].
    pub index: usize,
    /// An empty function to fill or replace.
    pub func: &'a mut Function,
    /// The front end's own tables. If it leaves `None`, the host derives them from the IR.
    pub origins: Option<Origins>,
    /// What all the plugins together need.
    pub needs: Needs,
    /// Where remarks go.
    pub remarks: &'a mut Remarks,
}

/// A function that did not compile.
#[derive(Debug)]
pub struct Failure {
    /// The function's position among those given to [`HookedModule::define_functions`].
    pub index: usize,
    /// Its symbol.
    pub name: String,
    /// What went wrong.
    pub error: Error,
}

/// Bounds the results that wait in memory, yet seldom leaves a thread idle.
const FUNCTIONS_PER_BATCH: usize = 2048;

thread_local! {
    /// The buffers that a thread reuses from one function to the next.
    static CONTEXT: Cell<Option<Box<Context>>> = const { Cell::new(None) };
}

/// What the module needs of a compiled function.
struct Definition {
    bytes: Vec<u8>,
    placement: Placement,
    frame: Option<FrameDescription>,
}

impl<H: BorrowMut<Hooks>> HookedModule<'_, ObjectModule, H> {
    /// Defines functions whose IR `translate` makes, on the pool's threads or else on this one.
    /// The result is the same either way.
    ///
    /// A function that fails does not stop the others: it is defined as empty, and listed in the
    /// result. If the program has measured counts, `translate` is called twice for each function,
    /// first to learn what was inlined where.
    pub fn define_functions(
        &mut self,
        ids: &[FuncId],
        pool: Option<&ThreadPool>,
        translate: impl Fn(&mut Translation) -> Result<()> + Sync,
    ) -> Result<Vec<Failure>> {
        let begun = ids
            .iter()
            .map(|&id| self.begin_function(id))
            .collect::<Result<Vec<_>>>()?;
        let counted =
            (self.program).filter(|program| program.functions.values().any(|f| f.counts.is_some()));
        let shares = counted.map_or_else(Shares::default, |program| {
            self.with_pipeline(&Shares::default(), |pipeline| {
                let origins = (begun.iter().enumerate()).filter_map(|(index, pending)| {
                    translate_origins(pipeline, index, &pending.function, &translate)
                });
                Shares::solve(program, origins)
            })
        });

        let mut failures = Vec::new();
        let mut waiting = begun.into_iter().enumerate();
        while waiting.len() > 0 {
            let round: Vec<_> = self.with_pipeline(&shares, |pipeline| {
                let compile = |(index, mut pending): (usize, PendingFunction)| {
                    let result = pending.record_spans(|pending, recorder| {
                        translate_and_compile(pipeline, index, pending, recorder, &translate)
                    });
                    (index, pending, result)
                };
                let Some(pool) = pool else {
                    return waiting.next().map(compile).into_iter().collect();
                };
                let round: Vec<_> = waiting.by_ref().take(FUNCTIONS_PER_BATCH).collect();
                pool.install(|| round.into_par_iter().with_max_len(1).map(compile).collect())
            });
            for (index, pending, result) in round {
                let id = pending.function.id;
                let result = result.and_then(|definition| {
                    let Definition {
                        bytes,
                        placement,
                        frame,
                    } = definition;
                    self.define_compiled(id, &placement, &bytes, frame)
                });
                let outcome = Outcome::of(&result);
                if let Err(error) = result {
                    // This fails only where the function is defined already.
                    let _ = self.inner.define_function_bytes(id, 1, &[], &[]);
                    failures.push(Failure {
                        index,
                        name: pending.function.name.clone(),
                        error,
                    });
                }
                self.end_function(pending, outcome)?;
            }
        }
        Ok(failures)
    }
}

/// The origins of the function at `index`, if they are valid.
fn translate_origins(
    pipeline: &Pipeline,
    index: usize,
    function: &FunctionInfo,
    translate: &impl Fn(&mut Translation) -> Result<()>,
) -> Option<Origins> {
    let (func, remarks) = (&mut Function::new(), &mut Remarks::default());
    let mut translation = Translation {
        index,
        func,
        origins: None,
        needs: pipeline.needs & Needs::SOURCE_EDGES,
        remarks,
    };
    translate(&mut translation).ok()?;
    let origins = translation.origins?;
    (pipeline.validate_tables(function, translation.func, Some(&origins))).ok()?;
    Some(origins)
}

fn translate_and_compile(
    pipeline: &Pipeline,
    index: usize,
    pending: &mut PendingFunction,
    recorder: &Recorder,
    translate: &impl Fn(&mut Translation) -> Result<()>,
) -> Result<Definition> {
    // After a failure the context is dropped, since it may be in any state.
    let mut context = CONTEXT.take().unwrap_or_else(|| Box::new(Context::new()));
    let mut origins = {
        let _span = recorder.open_span("translate");
        context.clear();
        let mut translation = Translation {
            index,
            func: &mut context.func,
            origins: None,
            needs: pipeline.needs,
            remarks: &mut pending.remarks,
        };
        without_panic(|| translate(&mut translation))?;
        translation.origins
    };
    let input = &mut FunctionInput {
        context: &mut context,
        control: &mut ControlPlane::default(),
        origins: origins.as_mut(),
        is_patchable: true,
        needs_cache_entry: false,
    };
    let mut compiled = pipeline
        .compile_function(pending, recorder, input)
        .map_err(|error| match error.downcast::<CodegenError>() {
            Ok(error) => Error::msg(pretty_error(&context.func, error)),
            Err(error) => error,
        })?;
    let id = pending.function.id;
    let frame = FrameDescription::new(pipeline.isa, id, &context.func, &mut compiled.code)?;
    CONTEXT.set(Some(context));
    Ok(Definition {
        bytes: compiled.code.code_buffer().to_vec(),
        placement: compiled.placement,
        frame,
    })
}
