//! Follows the integer constants in locals along a path of runs, to see where its branches go.

use smallvec::SmallVec;
use toycc_hooks::source::InstanceId;

use super::copies::{Graph, RunId};
use crate::flow::body::{Action, Body, End, LocalId, Node, OpId, Test};

/// Past this many, the oldest constants are forgotten.
const MAX_KNOWN: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Holder {
    Local(InstanceId, LocalId),
    /// What an inlined call has just returned.
    Result,
}

#[derive(Clone, Default)]
pub struct Constants(SmallVec<[(Holder, i64); MAX_KNOWN]>);

/// The operations of one node that gave constants, in rising order.
#[derive(Default)]
struct Values(SmallVec<[(OpId, i64); 16]>);

impl Values {
    fn get(&self, op: OpId) -> Option<i64> {
        self.0
            .iter()
            .rev()
            .take(16)
            .find(|known| known.0 == op)
            .map(|known| known.1)
    }

    fn evaluate_test(&self, test: Test) -> Option<bool> {
        let [left, right] =
            [self.get(test.left)?, self.get(test.right)?].map(|it| test.scalar.get_exact_value(it));
        Some(test.relation.is_satisfied_by(Some(left.cmp(&right))))
    }
}

impl Constants {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get_local(&self, instance: InstanceId, local: LocalId) -> Option<i64> {
        self.get(Holder::Local(instance, local))
    }

    fn get(&self, holder: Holder) -> Option<i64> {
        self.0
            .iter()
            .find(|known| known.0 == holder)
            .map(|known| known.1)
    }

    fn set(&mut self, holder: Holder, value: Option<i64>) {
        self.0.retain(|known| known.0 != holder);
        if let Some(value) = value {
            if self.0.len() == MAX_KNOWN {
                self.0.remove(0);
            }
            self.0.push((holder, value));
        }
    }

    fn write_local(
        &mut self,
        body: &Body,
        instance: InstanceId,
        local: LocalId,
        value: Option<i64>,
    ) {
        self.set(
            Holder::Local(instance, local),
            value.filter(|_| body.locals[local].memory.is_none()),
        );
    }

    /// Takes in a run's effects, and returns its successor if only one is possible.
    pub fn follow_run(&mut self, graph: &Graph, id: RunId) -> Option<RunId> {
        let (run, body) = (&graph.runs[id], graph.get_body(id));
        let mut values = Values::default();
        for (_, node) in graph.iter_nodes(id) {
            values = self.evaluate_node(body, run.instance, node);
            self.set(Holder::Result, None);
        }
        match (&graph.last_node(id).end, &run.successors[..]) {
            (End::Branch(test), &[if_true, if_false]) => {
                return values
                    .evaluate_test(*test)
                    .map(|truth| if truth { if_true } else { if_false });
            }
            (End::Call(call), &[entry]) => {
                let callee = graph.plan.get_function(graph.get_function(entry));
                for (index, &local) in callee.parameters.iter().enumerate() {
                    let scalar = callee.body.locals[local].scalar;
                    let argument = call
                        .arguments
                        .get(index)
                        .filter(|&&op| Some(body.ops[op].scalar) == scalar);
                    let value = argument.and_then(|&op| values.get(op));
                    self.write_local(&callee.body, graph.runs[entry].instance, local, value);
                }
            }
            (End::Return(Some(value)), _) => self.set(Holder::Result, values.get(*value)),
            _ => {}
        }
        match run.successors[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    fn evaluate_node(&mut self, body: &Body, instance: InstanceId, node: &Node) -> Values {
        let mut values = Values::default();
        for id in node.ops() {
            let op = &body.ops[id];
            let value = match op.action {
                Action::Integer(value) => Some(value),
                Action::Read(local) => self.get_local(instance, local),
                Action::Result => self.get(Holder::Result),
                Action::Convert(_, operand) => values.get(operand),
                Action::Compare(test) => values.evaluate_test(test).map(i64::from),
                Action::Arithmetic(operator, left, right) => {
                    (values.get(left).zip(values.get(right)))
                        .and_then(|(left, right)| operator.on_integers(op.scalar, left, right))
                }
                Action::Write(local, value) => {
                    self.write_local(body, instance, local, values.get(value));
                    None
                }
                Action::Forget(local) => {
                    self.write_local(body, instance, local, None);
                    None
                }
                _ => None,
            };
            let value = value
                .filter(|_| !op.scalar.is_float())
                .map(|value| op.scalar.wrap_integer(value));
            values.0.extend(value.map(|value| (id, value)));
            if let Some(carrier) = op.saved {
                self.write_local(body, instance, carrier, value);
            }
        }
        values
    }
}
