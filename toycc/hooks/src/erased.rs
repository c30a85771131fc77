//! Hides a plugin's type of state, so that different plugins fit in one list.

use std::any::Any;

use crate::source::SourceProgram;
use crate::{
    AbandonedFrame, Console, Flag, FunctionEnd, FunctionStart, FunctionView, Link, ModuleEnd,
    ModuleStart, Needs, Outcome, Patch, Plugin, Point, Result, Run, SourceAnnotation, Span, Stage,
    Transform,
};

pub(crate) type AnyState = Option<Box<dyn Any + Send>>;
pub(crate) type AnyPlugin = dyn Plugin<State = AnyState>;

pub(crate) struct Erased<P>(pub P);

const OWN_STATE: &str = "a plugin is handed the state that it made";

fn downcast_state<S: 'static>(state: &mut AnyState) -> &mut S {
    state
        .as_mut()
        .and_then(|state| state.downcast_mut())
        .expect(OWN_STATE)
}

impl<P: Plugin> Plugin for Erased<P> {
    type State = AnyState;

    fn name(&self) -> &'static str {
        self.0.name()
    }
    fn flags(&self) -> &'static [Flag] {
        self.0.flags()
    }
    fn set_flag(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        self.0.set_flag(name, value)
    }
    fn needs(&self) -> Needs {
        self.0.needs()
    }
    fn before_phase(&mut self, name: &str) {
        self.0.before_phase(name);
    }
    fn after_phase(&mut self, span: &Span, outcome: Outcome) {
        self.0.after_phase(span, outcome);
    }
    fn annotate_source(&mut self, source: &mut SourceAnnotation) -> Result<()> {
        self.0.annotate_source(source)
    }
    fn begin_module(&mut self, start: &mut ModuleStart) -> Result<()> {
        self.0.begin_module(start)
    }
    fn begin_function(&mut self, start: &mut FunctionStart) -> Result<AnyState> {
        Ok(Some(Box::new(self.0.begin_function(start)?)))
    }
    fn annotate_function(&self, state: &mut AnyState, program: &mut SourceProgram) {
        self.0.annotate_function(downcast_state(state), program);
    }
    fn before_stage(&self, state: &mut AnyState, stage: Stage, view: &mut FunctionView) {
        self.0.before_stage(downcast_state(state), stage, view);
    }
    fn after_stage(
        &self,
        state: &mut AnyState,
        stage: Stage,
        outcome: Outcome,
        view: &mut FunctionView,
    ) {
        self.0
            .after_stage(downcast_state(state), stage, outcome, view);
    }
    fn transform(&self, state: &mut AnyState, point: Point, ir: &mut Transform) -> Result<()> {
        self.0.transform(downcast_state(state), point, ir)
    }
    fn patch(&self, state: &mut AnyState, patch: &mut Patch) -> Result<()> {
        self.0.patch(downcast_state(state), patch)
    }
    fn end_function(&mut self, state: AnyState, end: &mut FunctionEnd) -> Result<()> {
        let state = state
            .and_then(|state| state.downcast().ok())
            .expect(OWN_STATE);
        self.0.end_function(*state, end)
    }
    fn end_module(&mut self, end: &mut ModuleEnd) -> Result<()> {
        self.0.end_module(end)
    }
    fn link(&mut self, link: &mut Link) -> Result<()> {
        self.0.link(link)
    }
    fn report(&mut self, console: &mut Console) -> Result<()> {
        self.0.report(console)
    }
    fn after_trap(&self, frames: &[AbandonedFrame]) {
        self.0.after_trap(frames);
    }
    fn after_run(&mut self, run: &Run, console: &mut Console) -> Result<()> {
        self.0.after_run(run, console)
    }
}
