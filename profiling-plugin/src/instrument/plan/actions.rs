//! What the planner tells the editor to do: steps to take on edges of the flow graph.

use cranelift_codegen::ir::Value;
use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use toyprof_format::EdgeId;
use toyprof_runtime::descriptor::Purpose;

pub use super::induction::Induction;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct VariableId(u32);
entity_impl!(VariableId);

/// A number that a frame keeps for the profile, outside the counters.
pub struct Variable {
    pub counter: u32,
    pub purpose: Purpose,
    pub holder: Holder,
}

/// Whose a [`Variable`] is.
pub enum Holder {
    /// The profile's own, which needs a block parameter where flow merges.
    Profile,
    Program {
        induction: Box<Induction>,
        /// The edge that passes its start.
        entry: EdgeId,
        /// A variable of the profile's that stands in for its counter.
        through: Option<VariableId>,
    },
}

impl Variable {
    pub fn is_added(&self) -> bool {
        matches!(self.holder, Holder::Profile)
    }
}

/// A value of the IR, or none for zero, plus a constant. Adding to it costs no instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Sum {
    pub base: Option<Value>,
    pub offset: i64,
}

impl Sum {
    pub fn constant(offset: i64) -> Self {
        Self { base: None, offset }
    }

    pub fn of(base: Value, offset: i64) -> Self {
        Self {
            base: Some(base),
            offset,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Step {
    /// Adds one to a counter.
    Count(u32),
    /// Starts or restates a variable.
    Set(VariableId, Sum),
    /// Starts a variable, and takes it off its counter so that flushing it adds only its growth.
    Borrow(VariableId, Value),
    Advance(VariableId, i64),
    /// Adds a variable to its counter, and ends it.
    Flush(VariableId),
    /// Adds one to the counter whose byte offset a variable holds, and ends the variable.
    CountPath(VariableId),
    /// Computes the address of the function's counters for all the steps that this dominates.
    FindCounters,
    /// Gives the thread a region of counters, unless it has one.
    RegisterThread,
}

/// The instrumentation of one function. A frame stands before an edge until its last step is done.
#[derive(Default)]
pub struct Actions {
    pub variables: PrimaryMap<VariableId, Variable>,
    pub on_edge: FxHashMap<EdgeId, SmallVec<[Step; 2]>>,
    /// Flow edges whose block, their own or the empty one that they leave, goes out of line.
    pub out_of_line: FxHashSet<EdgeId>,
    /// For a node, a step to take after all its instructions but its call or terminator.
    pub before_end: FxHashMap<usize, Step>,
    /// For a node where flow merges: what added variables hold beyond their block parameters, if
    /// not 0, or none if every edge brings the same constants.
    pub at_merge: FxHashMap<usize, Option<i64>>,
}

impl Actions {
    pub fn add(&mut self, edge: EdgeId, step: Step) {
        self.on_edge.entry(edge).or_default().push(step);
    }

    /// Adds `step` before the other steps of `edge`.
    pub fn prepend_step(&mut self, edge: EdgeId, step: Step) {
        self.on_edge.entry(edge).or_default().insert(0, step);
    }

    /// The variable that takes what `id` would add to its counter, if that is in a register.
    pub fn get_target_variable(&self, id: VariableId) -> Option<VariableId> {
        match self.variables[id].holder {
            Holder::Program { through, .. } => through,
            Holder::Profile => None,
        }
    }

    pub fn touches_counters(&self, step: Step) -> bool {
        match step {
            Step::Count(_) | Step::CountPath(_) => true,
            Step::Borrow(id, _) | Step::Flush(id) => self.get_target_variable(id).is_none(),
            Step::Set(..) | Step::Advance(..) | Step::FindCounters | Step::RegisterThread => false,
        }
    }

    pub fn get_steps(&self, edge: EdgeId) -> &[Step] {
        self.on_edge.get(&edge).map_or(&[], |steps| steps)
    }
}
