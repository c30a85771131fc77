//! The trait that plugins implement, and the stages that it speaks of.

use std::any::Any;

use crate::source::SourceProgram;
use crate::{
    AbandonedFrame, Console, Flag, FunctionEnd, FunctionStart, FunctionView, Link, ModuleEnd,
    ModuleStart, Patch, Result, Run, SourceAnnotation, Span, Transform,
};

/// An extension of a Cranelift compiler. The methods are listed in the order they are called.
///
/// Those that take `&mut self` are called one at a time, for functions in source order. Those that
/// take `&self` may run for several functions at once, and keep what they learn in the function's
/// [`State`](Self::State). So no hook needs a lock, and output does not depend on the thread count.
#[allow(unused_variables)]
pub trait Plugin: Any + Send + Sync {
    /// What the plugin keeps about one function while it is compiled.
    type State: Default + Send + 'static;

    /// Names the plugin's rows in the timing tree.
    fn name(&self) -> &'static str;

    /// The flags that the plugin adds to the compiler.
    fn flags(&self) -> &'static [Flag] {
        &[]
    }

    /// Takes one of [`flags`](Self::flags), by its name with the dash. The host puts that name in
    /// front of an error.
    fn set_flag(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        Ok(())
    }

    /// What the plugin wants, given its flags. One that needs nothing is switched off: of the
    /// hooks below, it gets only [`link`](Self::link) and [`after_run`](Self::after_run).
    /// It is asked again after each [`begin_module`](Self::begin_module).
    fn needs(&self) -> Needs;

    /// The compiler begins a phase, such as `parse`, `link` or `file=NAME`. Phases nest.
    fn before_phase(&mut self, name: &str) {}

    /// The innermost phase has ended. Plugins are called in reverse order, on failure too.
    fn after_phase(&mut self, span: &Span, outcome: Outcome) {}

    /// The front end has checked the program and has yet to inline.
    fn annotate_source(&mut self, source: &mut SourceAnnotation) -> Result<()> {
        Ok(())
    }

    /// No function of the module has been compiled yet.
    fn begin_module(&mut self, start: &mut ModuleStart) -> Result<()> {
        Ok(())
    }

    /// A function will be compiled. The host may begin many functions before it ends the first.
    fn begin_function(&mut self, start: &mut FunctionStart) -> Result<Self::State> {
        Ok(Self::State::default())
    }

    /// The host has derived `program` from the function's IR. A plugin may add measured counts to
    /// its function [`DERIVED`](crate::source::SourceFunctionId::DERIVED).
    fn annotate_function(&self, state: &mut Self::State, program: &mut SourceProgram) {}

    /// With [`Needs::OBSERVE`]: a stage is about to run.
    fn before_stage(&self, state: &mut Self::State, stage: Stage, view: &mut FunctionView) {}

    /// With [`Needs::OBSERVE`]: a stage has run. Each `before_stage` has exactly one of these, on
    /// failure too, and plugins are called in reverse order.
    fn after_stage(
        &self,
        state: &mut Self::State,
        stage: Stage,
        outcome: Outcome,
        view: &mut FunctionView,
    ) {
    }

    /// Changes the IR, at each point that [`needs`](Self::needs) names.
    fn transform(&self, state: &mut Self::State, point: Point, ir: &mut Transform) -> Result<()> {
        Ok(())
    }

    /// With [`Needs::PATCH`]: changes the machine code in place, as a linker's relaxation does.
    fn patch(&self, state: &mut Self::State, patch: &mut Patch) -> Result<()> {
        Ok(())
    }

    /// A function has been defined in the module, or has failed to compile.
    fn end_function(&mut self, state: Self::State, end: &mut FunctionEnd) -> Result<()> {
        Ok(())
    }

    /// Every function has ended.
    fn end_module(&mut self, end: &mut ModuleEnd) -> Result<()> {
        Ok(())
    }

    /// The compiler is about to link.
    fn link(&mut self, link: &mut Link) -> Result<()> {
        Ok(())
    }

    /// The compiler has done its work: print and write what was gathered.
    fn report(&mut self, console: &mut Console) -> Result<()> {
        Ok(())
    }

    /// With [`Needs::TRAPS`]: a trap or a host error has unwound `frames`, innermost first, in code
    /// that runs in this process. It is called on the thread that ran the code.
    fn after_trap(&self, frames: &[AbandonedFrame]) {}

    /// The compiler has run the program that it built.
    fn after_run(&mut self, run: &Run, console: &mut Console) -> Result<()> {
        Ok(())
    }
}

bitflags::bitflags! {
    /// What a plugin wants from the host, which does only the work that some plugin needs.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Needs: u16 {
        /// The hooks that take `&mut self`. Every other need implies this one.
        const SERIAL_HOOKS = 1 << 0;
        /// [`Plugin::before_stage`] and [`Plugin::after_stage`].
        const OBSERVE = 1 << 1;
        /// [`Plugin::transform`] at [`Point::BeforeOptimization`].
        const BEFORE_OPTIMIZATION = 1 << 2;
        /// [`Plugin::transform`] at [`Point::BeforeLowering`].
        const BEFORE_LOWERING = 1 << 3;
        /// [`Plugin::patch`].
        const PATCH = 1 << 4;
        /// [`FunctionEnd::spans`].
        const TIME = 1 << 5;
        /// Heap figures in each [`Span`], if the program uses the
        /// [`CountingAllocator`](crate::CountingAllocator).
        const MEMORY = 1 << 6;
        /// [`FunctionEnd::counters`], from every plugin.
        const COUNTERS = 1 << 7;
        /// [`FunctionEnd::remarks`], from every plugin and the front end.
        const REMARKS = 1 << 8;
        /// The assembly listing, in `CompiledCode::vcode`.
        const LISTING = 1 << 9;
        /// [`Origins::values`](crate::source::Origins::values), from a front end that can give them.
        const VARIABLES = 1 << 10;
        /// Every edge of the source graph as an edge of the IR, as counting edges takes. Without
        /// it a front end may turn a branch into a `select`.
        const SOURCE_EDGES = 1 << 11;
        /// [`Plugin::after_trap`], from a host that runs the code.
        const TRAPS = 1 << 12;
    }
}

impl Needs {
    /// The needs that can be met without access to a function's IR.
    pub const WITHOUT_IR: Self = Self::SERIAL_HOOKS.union(Self::TIME).union(Self::MEMORY);
}

/// A step that each function goes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The transforms registered at one point.
    Transform(Point),
    /// Cranelift's optimiser.
    Optimize,
    /// Lowering, register allocation and emission.
    Generate,
    /// The patches to the machine code.
    Patch,
}

impl Stage {
    /// The pipeline. Observers see every stage, even one with nothing to do.
    pub const ALL: [Self; 5] = [
        Self::Transform(Point::BeforeOptimization),
        Self::Optimize,
        Self::Transform(Point::BeforeLowering),
        Self::Generate,
        Self::Patch,
    ];
}

/// Where a transform runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    /// On the front end's IR.
    BeforeOptimization,
    /// On optimised IR. What is added here is lowered as it stands.
    BeforeLowering,
}

impl Point {
    /// What a plugin needs in order to transform here.
    pub fn need(self) -> Needs {
        match self {
            Self::BeforeOptimization => Needs::BEFORE_OPTIMIZATION,
            Self::BeforeLowering => Needs::BEFORE_LOWERING,
        }
    }

    /// The row of the timing tree that holds the transforms.
    pub fn row(self) -> &'static str {
        match self {
            Self::BeforeOptimization => "before_optimization",
            Self::BeforeLowering => "before_lowering",
        }
    }
}

/// How a phase, a stage or a function ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It did its work.
    Succeeded,
    /// It did not; the IR may be invalid.
    Failed,
}

impl Outcome {
    /// The outcome that `result` stands for.
    pub fn of<T, E>(result: &Result<T, E>) -> Self {
        match result {
            Ok(_) => Self::Succeeded,
            Err(_) => Self::Failed,
        }
    }
}
