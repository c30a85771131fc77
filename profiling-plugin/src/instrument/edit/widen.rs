//! Makes a narrow variable of the program's 64 bits wide, so that it cannot wrap before its counter.
//!
//! The program goes on using the low bits, which costs no instruction, and a wide add is as cheap
//! as a narrow one.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Function, InstBuilder, Value, ValueDef, types};
use rustc_hash::FxHashMap;
use toyprof_format::EdgeId;

use super::split::rewrite_destinations;
use crate::instrument::plan::actions::{Actions, Holder, Induction, Step, Sum};
use crate::instrument::plan::{FunctionGraph, get_constant, match_constant_step};

/// The wide value that holds each narrow one.
type Widened = FxHashMap<Value, Value>;

/// Widens the script's narrow variables, and points its steps at the wide values.
pub fn widen_variables(func: &mut Function, function_graph: &FunctionGraph, actions: &mut Actions) {
    let mut narrow: Vec<_> = (actions.variables.iter_mut())
        .filter_map(|(id, variable)| match &mut variable.holder {
            Holder::Program {
                induction, entry, ..
            } if func.dfg.value_type(induction.start) != types::I64 => {
                Some((id, induction, *entry))
            }
            _ => None,
        })
        .collect();
    // An inner loop's variable may be part of an outer one's, and is then widened with that.
    narrow.sort_by_key(|(_, induction, _)| induction.merges[0].node);
    let (mut wide, mut starts) = (Widened::default(), FxHashMap::default());
    for (id, induction, entry) in narrow {
        let start = match wide.contains_key(&induction.merges[0].parameter) {
            true => wide[&induction.start],
            false => widen_one(func, function_graph, induction, entry, &mut wide),
        };
        starts.insert(id, start);
        for member in &mut induction.members {
            (member.value, member.root) = (wide[&member.value], wide[&member.root]);
        }
    }
    for step in actions.on_edge.values_mut().flatten() {
        match step {
            Step::Borrow(id, start) => *start = starts.get(id).copied().unwrap_or(*start),
            Step::Set(
                _,
                Sum {
                    base: Some(value), ..
                },
            ) => *value = wide.get(value).copied().unwrap_or(*value),
            _ => {}
        }
    }
}

/// Returns the wide start.
fn widen_one(
    func: &mut Function,
    function_graph: &FunctionGraph,
    induction: &Induction,
    entry: EdgeId,
    wide: &mut Widened,
) -> Value {
    let ty = func.dfg.value_type(induction.start);
    let branch = |edge: EdgeId| function_graph.segments[function_graph.get_endpoints(edge).0].last;
    let mut cursor = FuncCursor::new(func).at_inst(branch(entry));
    cursor.use_srcloc(branch(entry));
    let start = match (
        get_constant(cursor.func, induction.start),
        wide.get(&induction.start),
    ) {
        (Some(known), _) => cursor.ins().iconst(types::I64, known),
        (None, Some(&already)) => already,
        (None, None) => cursor.ins().uextend(types::I64, induction.start),
    };

    for narrow in induction.members.iter().map(|member| member.value) {
        let value = if let ValueDef::Result(inst, _) = cursor.func.dfg.value_def(narrow) {
            let (operand, step) =
                match_constant_step(cursor.func, narrow).expect("a member is a step");
            cursor.goto_inst(inst);
            cursor.use_srcloc(inst);
            let sum = cursor.ins().iadd_imm_s(wide[&operand], step);
            cursor.func.replace(inst).ireduce(ty, sum);
            sum
        } else {
            cursor.goto_first_inst(cursor.func.dfg.value_def(narrow).unwrap_block());
            cursor.set_srcloc(Default::default());
            let parameter = cursor.func.dfg.replace_block_param(narrow, types::I64);
            cursor.ins().with_result(narrow).ireduce(ty, parameter);
            parameter
        };
        wide.insert(narrow, value);
    }

    let passes = induction
        .passes
        .iter()
        .map(|(edge, member)| (*edge, wide[&member.value]));
    for (edge, value) in passes.chain([(entry, start)]) {
        let to = function_graph.get_endpoints(edge).1;
        let merge = induction
            .merge_at(to)
            .expect("a value is passed to a merge");
        rewrite_destinations(func, branch(edge), |_, target, arguments| {
            if *target == function_graph.segments[to].block {
                arguments[merge.position] = value.into();
            }
        });
    }
    start
}
