//! Finds the variables of a loop that change only by constant steps. Each says something of how
//! often its steps were taken, at no cost inside the loop (Frenot and Pereira, "Reducing the overhead
//! of exact profiling by reusing affine variables", CC 2024).
//!
//! The steps may differ from one path through the loop to another, and may be in inner loops. The
//! variable may wrap, since counters are modulo 2^64 too. A narrower one is widened first.

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::ir::{BlockArg, Function, Value, ValueDef};
use smallvec::SmallVec;
use toyprof_format::EdgeId;

use super::values::{Comparison, get_constant, match_constant_step};
use super::{FunctionGraph, Loops};

/// A counter grows by the step each time, and must last for 2^51 of them.
const MAX_STEP: u64 = 1 << 12;
/// These keep the work linear in the size of a loop.
const MAX_MEMBERS: usize = 24;
const MAX_IN_A_LOOP: usize = 6;
/// Guesses, for a loop that runs up to a bound and for one that runs until the data says so.
const COUNTED_TRIPS: f64 = 24.0;
const SEARCH_TRIPS: f64 = 8.0;
/// For one of the second kind that makes calls, as a parser's does, or that has a jump table.
const CALLING_TRIPS: f64 = 3.0;
const TRIPS_PER_CASE: f64 = 16.0;

/// A variable, as the values that hold it.
#[derive(Clone)]
pub struct Induction {
    pub start: Value,
    /// The block parameters that it passes through, the header's first.
    pub merges: SmallVec<[Merge; 1]>,
    /// Those, and what is computed from them on the way to the next. Each follows its operand.
    pub members: SmallVec<[Member; 2]>,
    /// What each edge of the loop passes to a merge, in the order of the edges.
    pub passes: SmallVec<[(EdgeId, Member); 1]>,
    /// For each node of the loop, the parameter that it last passed through.
    pub roots: SmallVec<[Value; 4]>,
}

#[derive(Clone, Copy)]
pub struct Merge {
    pub node: usize,
    pub position: usize,
    pub parameter: Value,
}

/// `value` is the parameter `root` plus `offset`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Member {
    pub value: Value,
    pub root: Value,
    pub offset: i64,
}

impl Induction {
    pub fn get_member(&self, value: Value) -> Option<Member> {
        self.members.iter().copied().find(|it| it.value == value)
    }

    fn get_passed_member(&self, edge: EdgeId) -> Option<Member> {
        let found = self.passes.binary_search_by_key(&edge, |pass| pass.0);
        found.ok().map(|index| self.passes[index].1)
    }

    /// How much the root grows along an edge of the loop.
    pub fn get_step(&self, edge: EdgeId) -> i64 {
        self.get_passed_member(edge)
            .map_or(0, |member| member.offset)
    }

    pub fn merge_at(&self, node: usize) -> Option<Merge> {
        self.merges.iter().copied().find(|it| it.node == node)
    }

    /// The step, if every trip takes the same.
    fn stride(&self) -> Option<i64> {
        let first = self.passes[0].1.offset;
        let is_even = self.passes.iter().all(|pass| pass.1.offset == first);
        (self.merges.len() == 1 && is_even).then_some(first)
    }
}

/// One loop of one function.
pub struct Search<'a> {
    pub func: &'a Function,
    pub domtree: &'a DominatorTree,
    pub function_graph: &'a FunctionGraph,
    pub loops: &'a Loops,
    pub index: usize,
}

impl Search<'_> {
    pub fn inductions(&self) -> Vec<Induction> {
        let header = self.function_graph.segments[self.loops.all[self.index].header].block;
        let parameters = self.func.dfg.block_params(header).iter();
        let found = parameters.filter_map(|&parameter| self.find_induction(parameter));
        found.take(MAX_IN_A_LOOP).collect()
    }

    /// How many trips to expect for each entry, and the exit that ends them.
    pub fn expected_trips(&self, inductions: &[Induction]) -> (f64, Option<EdgeId>) {
        let counted = inductions.iter().filter_map(|induction| {
            let (exit, test) = self.find_exit_test(induction)?;
            let ends =
                get_constant(self.func, test.right).zip(get_constant(self.func, induction.start));
            let trips = ends
                .zip(induction.stride())
                .map(|((bound, start), step)| (bound as f64 - start as f64) / step as f64);
            Some((
                trips.unwrap_or(COUNTED_TRIPS).clamp(1.5, 1000.0),
                Some(exit),
            ))
        });
        counted
            .min_by(|one, other| one.0.total_cmp(&other.0))
            .unwrap_or_else(|| (self.uncounted_trips(), None))
    }

    fn uncounted_trips(&self) -> f64 {
        let the_loop = &self.loops.all[self.index];
        let own = the_loop
            .nodes
            .iter()
            .filter(|&&node| self.loops.iter_enclosing_loops(node).next() == Some(self.index));
        let ways = own
            .map(|&node| self.function_graph.nodes[node].successors.len())
            .max();
        match ways {
            Some(ways @ 3..) => TRIPS_PER_CASE * ways as f64,
            _ if the_loop.has_call => CALLING_TRIPS,
            _ => SEARCH_TRIPS,
        }
    }

    /// An exit that every trip passes, and what holds of the variable when it is not taken.
    fn find_exit_test(&self, induction: &Induction) -> Option<(EdgeId, Comparison)> {
        let the_loop = &self.loops.all[self.index];
        let block =
            |edge| self.function_graph.segments[self.function_graph.get_endpoints(edge).0].block;
        the_loop.exits.iter().take(16).find_map(|&exit| {
            let stays = Comparison::on_edge(self.func, self.function_graph, exit)?.negated();
            let test = induction.members.iter().find_map(|it| stays.of(it.value))?;
            let mut back_edges = the_loop.back_edges.iter();
            let always =
                back_edges.all(|&back| self.domtree.block_dominates(block(exit), block(back)));
            always.then_some((exit, test))
        })
    }

    /// Follows a parameter of the header backwards, from what each trip passes to it.
    fn find_induction(&self, parameter: Value) -> Option<Induction> {
        let ty = self.func.dfg.value_type(parameter);
        let [entry] = self.loops.all[self.index].entries[..] else {
            return None;
        };
        (ty.is_int() && ty.bits() <= 64).then_some(())?;
        let mut found = Induction {
            start: parameter,
            merges: SmallVec::new(),
            members: SmallVec::new(),
            passes: SmallVec::new(),
            roots: SmallVec::new(),
        };
        self.trace_member(&mut found, parameter, 0)?;
        let mut done = 0;
        while let Some(&merge) = found.merges.get(done) {
            for &edge in &self.function_graph.incoming[merge.node] {
                let argument = self.get_argument(edge, merge.position)?;
                if edge == entry {
                    found.start = argument;
                } else {
                    let member = self.trace_member(&mut found, argument, 0)?;
                    found.passes.push((edge, member));
                }
            }
            done += 1;
        }
        found.passes.sort_unstable_by_key(|pass| pass.0);
        found.passes.iter().find(|pass| pass.1.offset != 0)?;
        found.roots = self.find_roots(&found)?;
        Some(found)
    }

    /// Makes `value` a member, if it is a parameter in the loop plus a constant.
    fn trace_member(&self, found: &mut Induction, value: Value, depth: usize) -> Option<Member> {
        if let Some(known) = found.get_member(value) {
            return Some(known);
        }
        (found.members.len() + depth < MAX_MEMBERS).then_some(())?;
        let (root, offset) = match self.func.dfg.value_def(value) {
            ValueDef::Param(block, position) => {
                let node = self.function_graph.first_node[block];
                (self.loops.contains(self.index, node) && found.merge_at(node).is_none())
                    .then_some(())?;
                found.merges.push(Merge {
                    node,
                    position,
                    parameter: value,
                });
                (value, 0)
            }
            _ => {
                let (operand, step) = match_constant_step(self.func, value)?;
                let operand = self.trace_member(found, operand, depth + 1)?;
                (operand.root, operand.offset.checked_add(step)?)
            }
        };
        let member = Member {
            value,
            root,
            offset,
        };
        found.members.push(member);
        (offset.unsigned_abs() <= MAX_STEP).then_some(member)
    }

    /// None if some edge goes back to an older value than the last, and so undoes steps.
    fn find_roots(&self, induction: &Induction) -> Option<SmallVec<[Value; 4]>> {
        let (function_graph, the_loop) = (self.function_graph, &self.loops.all[self.index]);
        let source = |edge| the_loop.find_position(function_graph.get_endpoints(edge).0);
        let mut roots = SmallVec::with_capacity(the_loop.nodes.len());
        for &node in &the_loop.nodes {
            // Edges are in the order of their sources, so the first comes from an earlier node.
            roots.push(match induction.merge_at(node) {
                Some(merge) => merge.parameter,
                None => *roots.get(source(function_graph.incoming[node][0])?)?,
            });
        }
        let agrees = |(&node, &root): (&usize, &Value)| {
            function_graph.incoming[node].iter().all(|&edge| {
                let expected = induction
                    .get_passed_member(edge)
                    .map_or(root, |member| member.root);
                source(edge).is_none_or(|from| roots[from] == expected)
            })
        };
        the_loop
            .nodes
            .iter()
            .zip(&roots)
            .all(agrees)
            .then_some(roots)
    }

    /// What an edge passes for one of its target's parameters, if that is always one value.
    fn get_argument(&self, edge: EdgeId, position: usize) -> Option<Value> {
        let (dfg, (from, to)) = (&self.func.dfg, self.function_graph.get_endpoints(edge));
        let mut arguments = dfg.insts[self.function_graph.segments[from].last]
            .branch_destination(&dfg.jump_tables, &dfg.exception_tables)
            .iter()
            .filter(|call| call.block(&dfg.value_lists) == self.function_graph.segments[to].block)
            .map(|call| call.args(&dfg.value_lists).nth(position));
        let first @ BlockArg::Value(value) = arguments.next()?? else {
            return None;
        };
        arguments
            .all(|argument| argument == Some(first))
            .then_some(value)
    }
}
