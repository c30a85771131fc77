//! `-fprofile`: makes the compiled program count where it goes.
//!
//! Each `function` is read into a bare flow graph after optimisation, `plan` decides what to count,
//! and `edit` inserts it. At the end of the module, `object` stores the plans beside the code.

mod call_graph;
mod calls;
mod edit;
mod function;
mod in_process;
mod libc;
mod link;
mod module;
mod object;
mod plan;
mod probes;
mod relax;
mod remark;
mod sites;
mod sources;
mod target;

use anyhow::{Context, bail};
use toycc_hooks::{
    AbandonedFrame, Console, Flag, FunctionEnd, FunctionStart, Link, ModuleEnd, ModuleKind,
    ModuleStart, Needs, Patch, Plugin, Point, Result, Run, Transform,
};

use crate::CountingMode as Mode;
use function::FunctionState;
pub use in_process::LiveCounts;
pub use link::runtime_object;
use module::ModuleState;
use target::Sharing;

/// The plugin behind `-fprofile`. A JIT reads its counts through [`live_counts`](Self::live_counts).
#[derive(Default)]
pub struct Instrumenter {
    mode: Option<Mode>,
    sharing: Option<Sharing>,
    module: Option<ModuleState>,
    /// Whether the module's tables go into an object, and not into `live`.
    writes_object: bool,
    live: LiveCounts,
    linked_runtime: bool,
    /// The function whose plan `-dcounter-plan` prints; empty for all functions.
    printed_function: Option<String>,
    printed_plans: Vec<String>,
}

impl Instrumenter {
    /// The file that `run` writes its profile to. `None` if the program has no counters. The build
    /// id that `%m` stands for is known only for code in this process.
    pub fn get_profile_path(&self, run: &Run) -> Option<std::path::PathBuf> {
        (self.linked_runtime || self.live.has_modules()).then(|| {
            link::get_profile_path(&run.program, run.process_id, || self.live.get_build_id())
        })
    }

    /// The counts of the functions that a JIT compiles through these hooks.
    pub fn live_counts(&self) -> LiveCounts {
        self.live.clone()
    }
}

const OUTSIDE_MODULE: &str = "a function is compiled outside a module";

const FLAGS: &[Flag] = &[
    Flag::optional(
        "-fprofile",
        "edges|blocks|every-edge|paths|contexts|events",
        "Count what the program executes; the default is edges",
    ),
    Flag::joined(
        "-fprofile-update",
        "single|atomic",
        "Use counters that all threads share",
    ),
    Flag::optional(
        "-dcounter-plan",
        "FUNCTION",
        "Print where -fprofile puts its counters",
    ),
];

impl Plugin for Instrumenter {
    type State = FunctionState;

    fn name(&self) -> &'static str {
        "instrument"
    }

    fn flags(&self) -> &'static [Flag] {
        FLAGS
    }

    fn set_flag(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        match (name, value.unwrap_or("edges")) {
            ("-dcounter-plan", _) => self.printed_function = Some(value.unwrap_or_default().into()),
            ("-fprofile", "edges") => self.mode = Some(Mode::Edges),
            ("-fprofile", "blocks") => self.mode = Some(Mode::Blocks),
            ("-fprofile", "every-edge") => self.mode = Some(Mode::EveryEdge),
            ("-fprofile", "paths") => self.mode = Some(Mode::Paths),
            ("-fprofile", "contexts") => self.mode = Some(Mode::Contexts),
            ("-fprofile", "events") => self.mode = Some(Mode::Events),
            ("-fprofile", other) => {
                bail!(
                    "`{other}` is not a mode; there are edges, blocks, every-edge, paths, contexts and events"
                )
            }
            (_, "single") => self.sharing = Some(Sharing::Single),
            (_, "atomic") => self.sharing = Some(Sharing::Atomic),
            (_, other) => bail!("`{other}` is neither single nor atomic"),
        }
        Ok(())
    }

    fn needs(&self) -> Needs {
        match self.mode {
            Some(_) => Needs::BEFORE_LOWERING | Needs::PATCH | Needs::SOURCE_EDGES | Needs::TRAPS,
            None => Needs::empty(),
        }
    }

    fn begin_module(&mut self, start: &mut ModuleStart) -> Result<()> {
        let mode = self.mode.expect("the plugin is off without a mode");
        self.module = Some(ModuleState::new(start, mode, self.sharing)?);
        self.writes_object = start.kind == ModuleKind::Object;
        if !self.writes_object {
            self.live.begin_module(start.host.map(|host| host.id));
        }
        Ok(())
    }

    fn begin_function(&mut self, start: &mut FunctionStart) -> Result<FunctionState> {
        let module = self.module.as_mut().context(OUTSIDE_MODULE)?;
        module.begin_function(start)
    }

    fn transform(&self, function: &mut FunctionState, _: Point, ir: &mut Transform) -> Result<()> {
        function.instrument_function(ir, self.module.as_ref().context(OUTSIDE_MODULE)?)
    }

    fn patch(&self, function: &mut FunctionState, patch: &mut Patch) -> Result<()> {
        function.patch_code(patch, self.module.as_ref().context(OUTSIDE_MODULE)?)
    }

    fn end_function(&mut self, mut function: FunctionState, end: &mut FunctionEnd) -> Result<()> {
        let module = self.module.as_mut().context(OUTSIDE_MODULE)?;
        if let (Some(name), Some(plan)) = (&self.printed_function, &function.plan)
            && (name.is_empty() || *name == end.function.name)
        {
            self.printed_plans
                .push(remark::format_plan(&end.function.name, plan));
        }
        if module.end_function(&mut function, end)? && !self.writes_object {
            let live = function
                .live
                .expect("in-process code has in-process counters");
            self.live
                .add_function(&mut module.plan, end.function.id, live);
        }
        Ok(())
    }

    fn end_module(&mut self, end: &mut ModuleEnd) -> Result<()> {
        let Some(module) = self.module.take().filter(|_| self.writes_object) else {
            return Ok(());
        };
        let product = end.product.as_deref_mut().context(
            "-fprofile adds its tables to the object; end the module with `finish` or `finish_with`",
        )?;
        object::write_tables(product, module)
    }

    fn link(&mut self, link: &mut Link) -> Result<()> {
        self.linked_runtime = link::add_runtime(link)?;
        Ok(())
    }

    fn report(&mut self, console: &mut Console) -> Result<()> {
        for plan in self.printed_plans.drain(..) {
            writeln!(console.out, "{plan}")?;
        }
        Ok(())
    }

    fn after_trap(&self, frames: &[AbandonedFrame]) {
        self.live.record_abandoned_frames(frames);
    }

    fn after_run(&mut self, run: &Run, console: &mut Console) -> Result<()> {
        if let Some(path) = self.get_profile_path(run)
            && self.live.has_modules()
            && let Some(notice) = self.live.dump(&path)?
        {
            writeln!(
                console.err,
                "toyprof: {}",
                link::describe_notice(&path, &notice)
            )?;
        }
        Ok(())
    }
}
