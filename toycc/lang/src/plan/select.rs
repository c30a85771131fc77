//! If-conversion: computes both ways of a branch and selects the results, where the profile shows
//! that the branch goes both ways often and the ways are short.
//!
//! Counts say how a branch is biased, not whether it follows a pattern, so the charge for a missed
//! prediction is set well below a real one.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;
use toycc_hooks::{Remark, RemarkKind};

use super::copies::{Graph, RunId, Select};
use super::explain::Subject;
use super::loops::Loops;
use crate::flow::body::{Action, Body, End, OpId};
use crate::scalar::{Arithmetic, Unary};

/// In instructions, for each time that a branch goes its rarer way.
const MISS_COST: f64 = 22.0;
/// A branch that goes its rarer way less often than this stays a branch.
const LEAST_RARER_SHARE: f64 = 0.2;
/// How many times hotter than hot a branch must be. The gain on a minor one is not worth the risk.
const LEAST_HEAT: f64 = 20.0;
const MAX_WORK: f64 = 60.0;
const MAX_RUNS_IN_ARM: usize = 8;

/// Instructions for a stretch of code, with selects and with branches.
#[derive(Clone, Copy, Default)]
struct Cost {
    flat: f64,
    branching: f64,
    /// The stores on any one way through it.
    stores: u32,
}

/// Each run that a way reaches, with the cost of getting there.
type ArmPath = SmallVec<[(RunId, Cost); MAX_RUNS_IN_ARM]>;

pub fn replace_branches(graph: &mut Graph) {
    let loops = graph.loops();
    let mut costs = SecondaryMap::<RunId, Cost>::new();
    let mut chosen = Vec::new();
    // Inner branches first, since an arm may hold only those that can be replaced too.
    for &run in loops.order.iter().rev() {
        let (Some(arms), Some(chance)) = (graph.get_arms(run), graph.get_probability(run, 0))
        else {
            continue;
        };
        let [first, second] = arms.map(|arm| choose_strategy(graph, &loops, &costs, arm));
        let meeting = first.iter().find_map(|&(join, if_true)| {
            second
                .iter()
                .find(|step| step.0 == join)
                .map(|&(_, if_false)| (join, if_true, if_false))
        });
        let Some((join, if_true, if_false)) = meeting else {
            continue;
        };
        let rarer = if follows_counter(graph, run) {
            0.0
        } else {
            chance.min(1.0 - chance)
        };
        let cost = Cost {
            stores: if_true.stores,
            flat: if_true.flat + if_false.flat + 1.0,
            branching: chance * if_true.branching
                + (1.0 - chance) * if_false.branching
                + rarer * MISS_COST,
        };
        // A store that may not happen keeps later loads waiting for the test, as in a bubble sort.
        if cost.flat <= MAX_WORK && if_true.stores == if_false.stores {
            graph.runs[run].select = Some(Select { arms, join });
            costs[run] = cost;
            if is_major(graph, run) && rarer >= LEAST_RARER_SHARE && cost.flat < cost.branching {
                chosen.push((run, join, chance));
            }
        }
    }
    for (run, join, chance) in chosen {
        graph.set_jump(run, join);
        graph.add_remark(Subject::Branch(run), || {
            Remark::new(RemarkKind::Passed, "if-conversion", "Selected")
                .text("replaced a branch that is true ")
                .value("Percent", (100.0 * chance).round())
                .text("% of the time by computing both ways")
        });
    }
}

fn choose_strategy(
    graph: &Graph,
    loops: &Loops<RunId>,
    costs: &SecondaryMap<RunId, Cost>,
    start: RunId,
) -> ArmPath {
    let mut way = ArmPath::new();
    let (mut run, mut cost) = (start, Cost::default());
    loop {
        way.push((run, cost));
        let next = match (graph.runs[run].select, &graph.runs[run].successors[..]) {
            (Some(select), _) => select.join,
            (None, &[only]) => only,
            _ => return way,
        };
        let may_go_on =
            way.len() < MAX_RUNS_IN_ARM && !loops.is_header(run) && !graph.has_calls(run);
        let Some(own) = may_go_on.then(|| run_cost(graph, run)).flatten() else {
            return way;
        };
        cost.flat += own.flat + costs[run].flat;
        cost.branching += own.branching + costs[run].branching;
        cost.stores += own.stores + costs[run].stores;
        run = next;
    }
}

/// None if the run does something that must not happen on the way not taken.
fn run_cost(graph: &Graph, run: RunId) -> Option<Cost> {
    let (body, node) = (graph.get_body(run), graph.last_node(run));
    // x86-64 selects between floats by branching.
    let mut cost = match node.end {
        End::Return(Some(value)) if body.ops[value].scalar.is_float() => return None,
        End::Switch(_) => return None,
        _ => Cost::default(),
    };
    for op in node.ops().map(|op| &body.ops[op]) {
        let (flat, branching) = match op.action {
            Action::Write(local, _)
                if op.scalar.is_float() || body.locals[local].memory.is_some() =>
            {
                return None;
            }
            Action::Write(..) => (0.5, 0.0),
            Action::Load(address) | Action::Store(address, _) if address.volatile => return None,
            // The way not taken is given a harmless address.
            Action::Load(_) | Action::Store(..) => (4.0, 1.0),
            Action::Arithmetic(Arithmetic::Divide | Arithmetic::Remainder, _, divisor) => {
                is_safe_divisor(body, divisor).then_some((4.0, 4.0))?
            }
            Action::Copy { .. } | Action::Zero(..) | Action::Unary(Unary::SquareRoot, _) => {
                return None;
            }
            Action::Arithmetic(..) | Action::Unary(..) | Action::Compare(_) => (1.0, 1.0),
            _ => (0.0, 0.0),
        };
        if op
            .saved
            .is_some_and(|carrier| op.scalar.is_float() || body.locals[carrier].memory.is_some())
        {
            return None;
        }
        cost.stores += u32::from(matches!(op.action, Action::Store(..)));
        cost.flat += flat;
        cost.branching += branching;
    }
    // An inlined call writes its parameters.
    if let (End::Call(_), &[entry]) = (&node.end, &graph.runs[run].successors[..]) {
        let callee = graph.plan.get_function(graph.get_function(entry));
        let mut parameters = callee
            .parameters
            .iter()
            .map(|&local| &callee.body.locals[local]);
        if parameters.any(|local| local.memory.is_some()) {
            return None;
        }
    }
    Some(cost)
}

/// Judges all the inlined copies of a branch together.
fn is_major(graph: &Graph, run: RunId) -> bool {
    let counts = graph.plan.get_counts(graph.get_function(run));
    let in_all = counts.map_or(0.0, |counts| counts.get_node_count(graph.runs[run].last));
    graph.is_hot(run) && in_all >= LEAST_HEAT * graph.plan.hot_count
}

/// Whether a branch tests only a counter and constants, as `i % 4 == 0` does. It then follows a
/// pattern, which the processor learns.
fn follows_counter(graph: &Graph, run: RunId) -> bool {
    let body = graph.get_body(run);
    let End::Branch(test) = graph.last_node(run).end else {
        return false;
    };
    let is_constant = |op: OpId| matches!(body.ops[op].action, Action::Integer(_));
    let mut tested = test.left;
    loop {
        tested = match body.ops[tested].action {
            Action::Convert(_, inner) => inner,
            Action::Arithmetic(_, inner, right) if is_constant(right) => inner,
            Action::Read(local) => {
                return is_constant(test.right)
                    && graph.plan.functions[graph.get_function(run)].counters[local];
            }
            _ => return false,
        }
    }
}

fn is_safe_divisor(body: &Body, divisor: OpId) -> bool {
    matches!(body.ops[divisor].action, Action::Integer(value) if value > 0)
}
