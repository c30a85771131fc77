//! Plans edge counters at the least expected cost, in instructions.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use toyprof_format::{Counter, Counting, EdgeId, EdgeKind, EdgePair, Entry};

use super::actions::{Actions, Step, VariableId};
use super::delta::InductionDelta;
use super::equations::{Equations, MAX_TERMS};
use super::registers::{Candidate, Counts};
use super::tree::{self, EXCLUDED, Recursion, UNCOUNTABLE};
use super::{Analysis, Plan, Techniques, edge_pairs, layout, registers};

/// Counts the edges outside a spanning tree. With `recursion`, the callers know the number of calls.
pub fn plan_cheapest_counters(analysis: &Analysis<'_>, recursion: Option<&Recursion>) -> Plan {
    let function_graph = analysis.function_graph;
    let mut costs: Vec<f64> = function_graph
        .edge_ids()
        .map(|edge| estimate_cost(analysis, edge))
        .collect();
    let (edge_pairs, mut get_paired_edge) = (
        edge_pairs::find_edge_pairs(analysis),
        vec![None; costs.len()],
    );
    for &EdgePair { dropped, kept } in &edge_pairs {
        let both = costs[dropped.index()] + costs[kept.index()];
        for edge in [dropped, kept].iter().flat_map(|&way| {
            function_graph
                .graph
                .flow_edges(function_graph.get_endpoints(way).0)
        }) {
            costs[edge.index()] = UNCOUNTABLE;
        }
        (costs[dropped.index()], costs[kept.index()]) = (EXCLUDED, both);
        get_paired_edge[kept.index()] = Some(dropped);
    }
    let mut chords = tree::select_chords(&function_graph.graph, &costs);
    let spare = recursion.and_then(|recursion| {
        tree::spare_chord(&function_graph.graph, &chords, &edge_pairs, recursion)
    });
    spare.map(|position| chords.remove(position));
    let (equations, variables) = choose_variables(analysis, &chords, &costs, &edge_pairs);

    let plain = (0..chords.len()).filter(|&chord| !equations.determines_chord(chord));
    let order: Vec<usize> = plain.chain(equations.order()).collect();
    let mut numbers = vec![0; chords.len()];
    (0..)
        .zip(&order)
        .for_each(|(number, &chord)| numbers[chord] = number);

    let mut actions = Actions::default();
    let mut candidates: Vec<_> = variables
        .iter()
        .map(|(chord, delta)| delta.write_leading_steps(numbers[*chord], &mut actions))
        .collect();
    candidates.extend(order[..order.len() - variables.len()].iter().map(|&chord| {
        let edges: SmallVec<_> = [chords[chord]]
            .into_iter()
            .chain(get_paired_edge[chords[chord].index()])
            .collect();
        Candidate {
            counter: numbers[chord],
            frequency: analysis.frequencies.sum(&edges),
            enclosing_loop: analysis.loops.around_edges(function_graph, &edges),
            counts: Counts::Edges(edges),
        }
    }));
    let in_registers = registers::write_counter_steps(analysis, candidates, &mut actions);
    for (variable, (_, delta)) in (0..).map(VariableId::from_u32).zip(&variables) {
        delta.write_trailing_steps(variable, &mut actions);
    }

    let counters = order.iter().map(|&chord| Counter {
        edge: chords[chord],
        formula: equations.build_formula(chord, &numbers),
    });
    Plan {
        counting: Counting::Edges {
            entry: spare.map_or(Entry::Own, |_| Entry::Callers),
            counters: counters.collect(),
            edge_pairs,
        },
        actions,
        techniques: Techniques {
            from_callers: spare.is_some(),
            by_variables: variables.len(),
            in_registers,
        },
    }
}

/// The variables that are cheaper than a chord that they can give, each with its index in `chords`.
fn choose_variables<'a>(
    analysis: &'a Analysis<'a>,
    chords: &[EdgeId],
    costs: &[f64],
    edge_pairs: &[EdgePair],
) -> (Equations, Vec<(usize, InductionDelta<'a>)>) {
    let mut positions = vec![None; costs.len()];
    for (position, chord) in chords.iter().enumerate() {
        positions[chord.index()] = Some(position);
    }
    let is_chord =
        |edge: EdgeId| positions[edge.index()].is_some() || costs[edge.index()] == EXCLUDED;
    let partners: FxHashMap<_, _> = edge_pairs
        .iter()
        .flat_map(|it| [(it.dropped, it.kept), (it.kept, it.dropped)])
        .collect();
    let mut priced = Vec::new();
    for (index, inductions) in analysis.inductions.iter().enumerate() {
        for induction in inductions.iter().filter(|_| analysis.can_hold(index)) {
            let delta = InductionDelta::new(analysis, index, induction, is_chord);
            // Only the sum of two edge pairs is known, so it must not matter which was taken.
            let is_even = |&(edge, step): &(EdgeId, i64)| {
                partners
                    .get(&edge)
                    .is_none_or(|&other| delta.steps.contains(&(other, step)))
            };
            if delta.steps.len() <= MAX_TERMS && delta.steps.iter().all(is_even) {
                priced.push((delta.cost(), delta));
            }
        }
    }
    priced.sort_by(|one, other| one.0.total_cmp(&other.0));
    let mut equations = Equations::new(chords.len());
    let chosen = priced.into_iter().filter_map(|(cost, delta)| {
        let steps = delta.steps.iter();
        let steps: Vec<_> = steps
            .filter_map(|&(edge, step)| Some((positions[edge.index()]?, step)))
            .collect();
        // A guess at the trips is not to be trusted with a close call.
        let chord = equations.add(&steps, |chord| cost < 0.9 * costs[chords[chord].index()])?;
        Some((chord, delta))
    });
    let chosen = chosen.collect();
    (equations, chosen)
}

/// Counts every node directly, and the edges that this leaves unknown.
pub fn every_block(analysis: &Analysis<'_>) -> Plan {
    let function_graph = analysis.function_graph;
    let is_body = |edge: EdgeId| function_graph.get_edge(edge).kind == EdgeKind::Body;
    let costs: Vec<f64> = function_graph
        .edge_ids()
        .map(|edge| {
            if is_body(edge) {
                0.0
            } else {
                estimate_cost(analysis, edge)
            }
        })
        .collect();
    let others = tree::select_chords(&function_graph.graph, &costs)
        .into_iter()
        .filter(|&edge| !is_body(edge));
    plan_direct_counters(
        function_graph
            .edge_ids()
            .filter(|&edge| is_body(edge))
            .chain(others),
    )
}

/// Counts every edge that can be counted. This is the oracle for the other plans.
pub fn every_edge(analysis: &Analysis<'_>) -> Plan {
    plan_direct_counters(
        analysis
            .function_graph
            .edge_ids()
            .filter(|&edge| estimate_cost(analysis, edge) != UNCOUNTABLE),
    )
}

fn plan_direct_counters(edges: impl Iterator<Item = EdgeId>) -> Plan {
    let counters: Vec<Counter> = edges
        .map(|edge| Counter {
            edge,
            formula: None,
        })
        .collect();
    let mut actions = Actions::default();
    (0..)
        .zip(&counters)
        .for_each(|(index, counter)| actions.add(counter.edge, Step::Count(index)));
    Plan {
        counting: Counting::Edges {
            entry: Entry::Own,
            counters,
            edge_pairs: Vec::new(),
        },
        actions,
        techniques: Techniques::default(),
    }
}

fn estimate_cost(analysis: &Analysis<'_>, edge: EdgeId) -> f64 {
    let (function_graph, frequency) = (analysis.function_graph, analysis.frequencies.of(edge));
    let enclosing_loop = || analysis.loops.around_edges(function_graph, &[edge]);
    let updates = || registers::estimate_cost(analysis, enclosing_loop, frequency);
    let jumps = || frequency * layout::jump_cost(analysis, edge);
    match function_graph.get_edge(edge).kind {
        // Where the cost is the same, a body is the better place: no other code moves for it.
        EdgeKind::Flow => updates() * 1.001 + jumps(),
        EdgeKind::Body => updates() + jumps(),
        EdgeKind::Entry if function_graph.nodes[0].may_trap => updates(),
        EdgeKind::Entry | EdgeKind::Call | EdgeKind::Return | EdgeKind::Fake => UNCOUNTABLE,
    }
}
