//! Notes the state of a frame before each instruction, in a form that survives lowering: every
//! state gets source locations of its own, and every value that it holds gets a label.
//!
//! The host restores the compiler's own afterwards. Unlike a sequence point, a tag cannot change
//! the code.

use cranelift_codegen::ir::{Function, Inst, SourceLoc, Value, ValueLabel};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use toycc_hooks::Tags;
use toyprof_format::Point;
use toyprof_runtime::descriptor::Purpose;

use crate::instrument::plan::actions::Sum;

/// The states of one function.
#[derive(Default)]
pub struct Trace {
    first_tag: usize,
    tags: Vec<Tag>,
    pub states: Vec<State>,
    /// The state of the prologue.
    pub entry: usize,
    /// For each node, how many statements of its source node have begun at its end.
    pub begun_statement_counts: Vec<u32>,
    pub labels: FxHashMap<Value, ValueLabel>,
}

/// What a source location stands for.
#[derive(Clone, Copy)]
pub struct Tag {
    pub state: usize,
    /// Where the frame stands once the instruction has made its call.
    pub in_call: Option<Point>,
    pub placeholder: Option<Placeholder>,
    pub progress: Progress,
}

/// What a frame has done within its source node.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Progress {
    /// How many of the node's statements have begun, if the tables were derived.
    pub begun_statement_count: u32,
    /// The counter that the instruction adds 1 to.
    pub counter: Option<u32>,
}

pub struct State {
    pub point: Option<Point>,
    pub holdings: Vec<PendingCounter>,
    /// Cranelift does not say where values are in a cold block, but another's range may run over it.
    pub is_cold: bool,
}

/// A number that the frame holds for a counter.
pub struct PendingCounter {
    pub counter: u32,
    pub purpose: Purpose,
    /// The ways to compute it, the best first; none if it is the counter's own value.
    pub location_expressions: SmallVec<[Sum; 2]>,
}

impl PendingCounter {
    /// `value` is about to be stored over `counter`.
    pub fn replacing(counter: u32, value: Value) -> [Self; 2] {
        let location_expression = Sum::of(value, 0);
        [
            Self {
                counter,
                purpose: Purpose::Add,
                location_expressions: smallvec::smallvec![location_expression],
            },
            Self {
                counter,
                purpose: Purpose::Subtract,
                location_expressions: SmallVec::new(),
            },
        ]
    }
}

/// An instruction that stands for one that Cranelift cannot emit, of the same length.
#[derive(Clone, Copy)]
pub struct Placeholder {
    pub kind: PlaceholderKind,
    /// The offset of the counter that it addresses, in bytes.
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlaceholderKind {
    /// x86-64: adds to a thread's counter.
    Update,
    /// x86-64: tests whether the thread has a region of counters.
    RegistrationTest,
    /// x86-64: gives it one, if that test failed.
    RegistrationCall,
    /// x86-64: reads the thread's current site.
    SiteLoad,
    /// x86-64: writes it.
    SiteStore,
    /// aarch64: reads the thread pointer.
    ThreadPointer,
    /// aarch64: adds the high bits of a counter's offset to that.
    ThreadPage,
    /// aarch64: the page of a shared counter.
    Page,
    /// aarch64: adds the low bits.
    LowBits,
    /// aarch64: loads, with the low bits as the offset.
    Load,
    /// aarch64: stores, likewise.
    Store,
}

impl Trace {
    pub fn tag(&self, srcloc: SourceLoc) -> Option<(usize, Tag)> {
        let index = (srcloc.bits() as usize).checked_sub(self.first_tag)?;
        Some((index, *self.tags.get(index)?))
    }

    /// The indices of the tags whose placeholder has a side effect, which lowering cannot remove.
    pub fn iter_effectful_placeholders(&self) -> impl Iterator<Item = usize> {
        use PlaceholderKind::{RegistrationCall, RegistrationTest, SiteStore, Store, Update};
        self.tags.iter().enumerate().filter_map(|(index, tag)| {
            let kind = tag.placeholder?.kind;
            matches!(
                kind,
                Update | Store | SiteStore | RegistrationTest | RegistrationCall
            )
            .then_some(index)
        })
    }
}

/// Builds a [`Trace`]. Without `tags`, it does nothing.
pub struct Tracer<'a> {
    tags: Option<&'a mut Tags>,
    trace: Trace,
    /// Whether the last state is still that of the frame.
    is_current: bool,
    /// The last tag and the source location behind it, if the next instruction may share it.
    shareable: Option<(SourceLoc, SourceLoc)>,
    progress: Progress,
}

impl<'a> Tracer<'a> {
    pub fn new(tags: Option<&'a mut Tags>, node_count: usize) -> Self {
        let capacity = if tags.is_some() { 3 * node_count } else { 0 };
        Self {
            tags,
            trace: Trace {
                tags: Vec::with_capacity(capacity),
                states: Vec::with_capacity(capacity),
                ..Trace::default()
            },
            is_current: false,
            shareable: None,
            progress: Progress::default(),
        }
    }

    pub fn finish(self) -> Trace {
        self.trace
    }

    /// Applies `change` to the progress of the instructions that are tagged from now on.
    pub fn update_progress(&mut self, change: impl FnOnce(&mut Progress)) {
        let before = self.progress;
        change(&mut self.progress);
        if self.progress != before {
            self.shareable = None;
        }
    }

    /// The instructions of the next node, its last included, have been passed.
    pub fn end_node(&mut self) {
        (self.trace.begun_statement_counts).push(self.progress.begun_statement_count);
    }

    /// The frame has changed.
    pub fn forget_state(&mut self) {
        self.is_current = false;
    }

    pub fn wants_state(&self) -> bool {
        self.tags.is_some() && !self.is_current
    }

    pub fn note_state(
        &mut self,
        func: &mut Function,
        point: Option<Point>,
        is_cold: bool,
        holdings: impl FnOnce(&Function) -> Vec<PendingCounter>,
    ) {
        let Some(tags) = self.tags.as_deref_mut() else {
            return;
        };
        let holdings = holdings(func);
        for value in holdings
            .iter()
            .flat_map(|pending_counter| &pending_counter.location_expressions)
            .filter_map(|location_expression| location_expression.base)
        {
            self.trace
                .labels
                .entry(value)
                .or_insert_with(|| tags.label_value(func, value));
        }
        self.trace.states.push(State {
            point,
            holdings,
            is_cold,
        });
        self.is_current = true;
        self.shareable = None;
    }

    /// The last state is that of the prologue too.
    pub fn note_entry(&mut self) {
        self.trace.entry = self.trace.states.len().saturating_sub(1);
    }

    pub fn tag(&mut self, func: &mut Function, inst: Inst) {
        // A trap has a stub out of line, which is matched to its instruction by its tag.
        let is_alone = func.dfg.insts[inst].opcode().can_trap();
        let srcloc = self.new_tag(func, inst, is_alone, None, None);
        func.set_srcloc(inst, srcloc);
    }

    pub fn tag_call(&mut self, func: &mut Function, inst: Inst, in_call: Point) {
        let srcloc = self.new_tag(func, inst, true, Some(in_call), None);
        func.set_srcloc(inst, srcloc);
    }

    /// The source location for code that goes before `next`.
    pub fn tag_for_inserted(
        &mut self,
        func: &mut Function,
        next: Inst,
        placeholder: Option<Placeholder>,
    ) -> SourceLoc {
        self.new_tag(func, next, placeholder.is_some(), None, placeholder)
    }

    fn new_tag(
        &mut self,
        func: &mut Function,
        inst: Inst,
        is_alone: bool,
        in_call: Option<Point>,
        placeholder: Option<Placeholder>,
    ) -> SourceLoc {
        let Some(tags) = self.tags.as_deref_mut() else {
            return func.srcloc(inst);
        };
        let original = tags.get_original(func.srcloc(inst));
        if let Some((tag, last_original)) = self.shareable
            && last_original == original
            && !is_alone
        {
            return tag;
        }
        let tag = tags.create_tag(func, original);
        if self.trace.tags.is_empty() {
            self.trace.first_tag = tag.bits() as usize;
        }
        self.trace.tags.push(Tag {
            state: self.trace.states.len() - 1,
            in_call,
            placeholder,
            progress: self.progress,
        });
        self.shareable = (!is_alone).then_some((tag, original));
        tag
    }
}
