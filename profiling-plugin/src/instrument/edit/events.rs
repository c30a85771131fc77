//! The probes of `-fprofile=events`: wherever control passes from one source function to another,
//! inlined or not, the runtime is told whose account to charge next.

use cranelift_codegen::ir::{FuncRef, GlobalValue, InstBuilder, Value, types};
use toyprof_format::Instance;
use toyprof_runtime::probes::CostAccumulator;

use super::Editor;

/// How one function reaches the accumulators.
pub struct Charging {
    /// The source function of each instance.
    sources: Vec<u32>,
    /// Whether only instrumented calls enter it, so that a probe follows its return anyway.
    is_private: bool,
    charge: FuncRef,
    accumulators: GlobalValue,
    /// The account that was being charged when the function was entered.
    interrupted: Option<Value>,
}

impl Charging {
    pub fn new(
        instances: &[Instance],
        is_private: bool,
        (charge, accumulators): (FuncRef, GlobalValue),
    ) -> Self {
        let sources = instances.iter().map(|instance| instance.source).collect();
        Self {
            sources,
            is_private,
            charge,
            accumulators,
            interrupted: None,
        }
    }
}

impl Editor<'_> {
    /// Goes at the start of each node.
    pub(super) fn attribute_node_cost(&mut self, attribution: &mut Charging, node: usize) {
        let function_graph = self.function_graph;
        let source =
            |node: usize| attribution.sources[function_graph.nodes[node].origin.instance as usize];
        let mut earlier = function_graph.incoming[node]
            .iter()
            .map(|&edge| function_graph.get_endpoints(edge).0);
        if node == 0
            || earlier.any(|from| self.makes_source_call(from) || source(from) != source(node))
        {
            let offset = size_of::<CostAccumulator>() as i64 * i64::from(source(node));
            let accumulator = self.insert(|cursor| {
                let accumulators = cursor
                    .ins()
                    .symbol_value(types::I64, attribution.accumulators);
                cursor.ins().iadd_imm_s(accumulators, offset)
            });
            let before = self.attribute_cost(attribution, accumulator);
            attribution.interrupted.get_or_insert(before);
        }
    }

    /// Goes before each node's call or terminator.
    pub(super) fn attribute_exit_cost(&mut self, attribution: &Charging, node: usize) {
        let plan = &self.function_graph.nodes[node];
        if self.makes_source_call(node) && plan.callee.is_none() {
            // The callee may have no probes, and what it spends is nobody's own cost.
            let nobody = self.insert(|cursor| cursor.ins().iconst(types::I64, 0));
            self.attribute_cost(attribution, nobody);
        } else if self.is_return_node(node) && !attribution.is_private {
            self.attribute_cost(
                attribution,
                attribution.interrupted.expect("the entry has a probe"),
            );
        }
    }

    /// A call that the source does not show, as to copy a struct, is part of the caller's own cost.
    fn makes_source_call(&self, node: usize) -> bool {
        let nodes = &self.function_graph.nodes;
        nodes[node].calls
            && nodes[node]
                .successors
                .iter()
                .all(|&next| nodes[next as usize].begins)
    }

    fn attribute_cost(&mut self, attribution: &Charging, accumulator: Value) -> Value {
        self.insert(|cursor| {
            let call = cursor.ins().call(attribution.charge, &[accumulator]);
            cursor.func.dfg.first_result(call)
        })
    }
}
