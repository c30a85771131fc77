//! Counts with an induction variable: its *delta* is its value on leaving its loop, minus its value
//! on entering.
//!
//! The variable steps on whichever edges the program chose. Giving each point a *potential*, such
//! that no tree edge has a step after the potentials are subtracted, moves the whole delta onto chords
//! (Ball, "Efficiently counting program events with support for on-line queries", 1994):
//!
//! ```text
//! for (i = 0; i < n; i += 2) { if (c) A; else B; }      chords: A and B
//! delta(i) = 2 * count(A) + 2 * count(B)
//! ```
//!
//! `equations` then solves that for one chord, which needs no update inside the loop.

use cranelift_codegen::ir::Value;
use smallvec::SmallVec;
use toyprof_format::{EdgeId, Point};
use toyprof_runtime::descriptor::Purpose;

use super::actions::{Actions, Holder, Step, Sum, Variable, VariableId};
use super::induction::{Induction, Member};
use super::loops::Loop;
use super::union_find::WeightedUnionFind;
use super::values::get_constant;
use super::{Analysis, layout, registers};

/// One variable, through one loop.
pub struct InductionDelta<'a> {
    analysis: &'a Analysis<'a>,
    index: usize,
    induction: &'a Induction,
    /// A constant start is taken off on leaving, so that entering costs nothing.
    start: Option<i64>,
    /// For each of the loop's points, by [`Self::get_point_index`].
    potentials: Vec<i64>,
    /// The chords on which it grows, and by how much.
    pub steps: SmallVec<[(EdgeId, i64); 2]>,
}

impl<'a> InductionDelta<'a> {
    pub fn new(
        analysis: &'a Analysis<'a>,
        index: usize,
        induction: &'a Induction,
        is_chord: impl Fn(EdgeId) -> bool,
    ) -> Self {
        let (function_graph, the_loop) = (analysis.function_graph, &analysis.loops.all[index]);
        let mut delta = Self {
            analysis,
            index,
            induction,
            start: get_constant(analysis.func, induction.start),
            potentials: Vec::new(),
            steps: SmallVec::new(),
        };
        let (mut union_find, mut chords) = (
            WeightedUnionFind::new(3 * the_loop.nodes.len()),
            SmallVec::<[_; 4]>::new(),
        );
        for (position, &node) in the_loop.nodes.iter().enumerate() {
            for id in function_graph
                .graph
                .edges_of(node)
                .map(|edge| EdgeId(edge as u32))
            {
                let edge = function_graph.get_edge(id);
                let from = 3 * position + edge.from.index() % 3;
                match delta.get_point_index(edge.to) {
                    Some(to) if is_chord(id) => chords.push((id, from, to)),
                    Some(to) => _ = union_find.merge_sets(from, to, induction.get_step(id)),
                    None => {}
                }
            }
        }
        // Parts that the tree joins only outside the loop may have any level. This one spares an add.
        for &exit in &the_loop.exits {
            let from = delta
                .get_point_index(function_graph.get_edge(exit).from)
                .expect("an exit leaves the loop");
            let start = delta.start.filter(|start| start.unsigned_abs() < 1 << 12);
            union_find.merge_sets(
                0,
                from,
                -delta.last_member(exit).offset - start.unwrap_or(0),
            );
        }
        delta.potentials = (0..3 * the_loop.nodes.len())
            .map(|point| union_find.find_root(point).1)
            .collect();
        for (chord, from, to) in chords {
            let step = induction.get_step(chord) + delta.potentials[from] - delta.potentials[to];
            delta.steps.extend((step != 0).then_some((chord, step)));
        }
        delta
    }

    fn the_loop(&self) -> &'a Loop {
        &self.analysis.loops.all[self.index]
    }

    /// Numbers the loop's points, from the start of its header.
    fn get_point_index(&self, point: Point) -> Option<usize> {
        Some(3 * self.the_loop().find_position(point.node())? + point.index() % 3)
    }

    /// The newest value of the variable when an exit is taken, which is likely to be live anyway.
    fn last_member(&self, exit: EdgeId) -> Member {
        let Analysis {
            func,
            domtree,
            function_graph,
            ..
        } = self.analysis;
        let from = function_graph.get_endpoints(exit).0;
        let root = self.get_root(from);
        let members = self.induction.members.iter().filter(|it| it.root == root);
        let defined = members.filter_map(|&member| {
            let block = match func.dfg.value_def(member.value).inst() {
                Some(inst) => func.layout.inst_block(inst)?,
                None => func.dfg.value_def(member.value).unwrap_block(),
            };
            domtree
                .block_dominates(block, function_graph.segments[from].block)
                .then_some((function_graph.first_node[block], member))
        });
        defined.max_by_key(|it| it.0).expect("the root dominates").1
    }

    fn get_root(&self, node: usize) -> Value {
        self.induction.roots[self
            .the_loop()
            .find_position(node)
            .expect("the node is in the loop")]
    }

    /// What the counter is short by at a point, from a value that is `offset` past the root.
    fn get_pending_value(&self, point: Point, value: Value, offset: i64) -> Sum {
        let potential = self.potentials[self
            .get_point_index(point)
            .expect("the point is in the loop")];
        Sum::of(
            value,
            (-potential - offset).wrapping_sub(self.start.unwrap_or(0)),
        )
    }

    fn on_leaving(&self, exit: EdgeId) -> Sum {
        let member = self.last_member(exit);
        self.get_pending_value(
            self.analysis.function_graph.get_edge(exit).from,
            member.value,
            member.offset,
        )
    }

    /// How often it updates its counter, and the loop around all those updates.
    fn updates(&self) -> (f64, Option<usize>) {
        let (frequencies, the_loop) = (&self.analysis.frequencies, self.the_loop());
        let entering = frequencies.sum(&the_loop.entries) * f64::from(self.start.is_none());
        (entering + frequencies.sum(&the_loop.exits), the_loop.parent)
    }

    /// The instructions that it takes.
    pub fn cost(&self) -> f64 {
        let (analysis, the_loop) = (self.analysis, self.the_loop());
        let leaving = the_loop.exits.iter().map(|&exit| {
            let add = f64::from(self.on_leaving(exit).offset != 0);
            analysis.frequencies.of(exit) * (add + layout::jump_cost(analysis, exit) / 2.0)
        });
        let is_extended =
            self.start.is_none() && analysis.func.dfg.value_type(self.induction.start).bits() < 64;
        let extending = f64::from(is_extended) * analysis.frequencies.sum(&the_loop.entries);
        let (frequency, enclosing_loop) = self.updates();
        registers::estimate_cost(analysis, || enclosing_loop, frequency)
            + extending
            + leaving.sum::<f64>()
    }

    /// Writes the steps that come before any counter's on the same edge.
    pub fn write_leading_steps(&self, counter: u32, actions: &mut Actions) -> registers::Candidate {
        let (function_graph, the_loop) = (self.analysis.function_graph, self.the_loop());
        let variable = actions.variables.push(Variable {
            counter,
            purpose: Purpose::Add,
            holder: Holder::Program {
                induction: Box::new(self.induction.clone()),
                entry: the_loop.entries[0],
                through: None,
            },
        });
        if self.start.is_none() {
            actions.add(
                the_loop.entries[0],
                Step::Borrow(variable, self.induction.start),
            );
        }
        let pending = |point: Point| self.get_pending_value(point, self.get_root(point.node()), 0);
        for &node in &the_loop.nodes {
            let sum = pending(Point::start(node));
            if !matches!(function_graph.incoming[node][..], [only] if pending(function_graph.get_edge(only).from) == sum)
            {
                actions.add(
                    function_graph.graph.get_body_edge(node),
                    Step::Set(variable, sum),
                );
            }
        }
        for &exit in &the_loop.exits {
            actions.add(exit, Step::Set(variable, self.on_leaving(exit)));
            actions.add(exit, Step::Flush(variable));
        }
        let (frequency, enclosing_loop) = self.updates();
        registers::Candidate {
            counter,
            frequency,
            enclosing_loop,
            counts: registers::Counts::Variable(variable),
        }
    }

    /// Writes those that come after: the variable grows at the moment that a chord is counted.
    pub fn write_trailing_steps(&self, variable: VariableId, actions: &mut Actions) {
        for &(chord, step) in &self.steps {
            // An edge between nodes gets no block for this alone, since the next node restates it.
            let edge = self.analysis.function_graph.get_edge(chord);
            if self
                .analysis
                .function_graph
                .graph
                .get_body_edge(edge.from.node())
                == chord
                || !actions.get_steps(chord).is_empty()
            {
                actions.add(chord, Step::Advance(variable, step));
            }
        }
    }
}
