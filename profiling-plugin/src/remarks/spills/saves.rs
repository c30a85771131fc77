//! The registers that a function saves in its prologue. They cost on every call of it, even when
//! what needs them hardly ever runs.

use cranelift_codegen::ir::{Block, Opcode};
use toycc_hooks::{Remark, RemarkKind, Weight};

use super::{Function, PASS};
use crate::allocation::pressure::Call;

pub fn explain_callee_saves(function: &Function, saves: u64, spills: u64) -> Remark {
    let (weights, pressure) = (&function.weights, function.pressure);
    let (before, after) = match spills {
        0 => ("` has ", " spills, but saves and restores "),
        1 => ("`, beside its ", " spill, saves and restores "),
        _ => ("`, beside its ", " spills, saves and restores "),
    };
    let remark = Remark::new(RemarkKind::Missed, PASS, "CalleeSaves")
        .text("`")
        .value("Function", &function.view.function.name)
        .text(before)
        .value("NumSpills", spills)
        .text(after)
        .value("NumCalleeSaves", saves)
        .text(if saves == 1 {
            " register"
        } else {
            " registers"
        });

    let rank = |call: &Call| (call.live_across[0], weights.block(call.block).count);
    let call = pressure
        .calls
        .iter()
        .reduce(|best, call| if rank(call) > rank(best) { call } else { best });
    // Registers that a call would not preserve are used first.
    let unpreserved = pressure.registers[0] - pressure.preserved[0];
    let excess = pressure.most[0]
        .saturating_sub(unpreserved)
        .min(pressure.preserved[0]);
    let remark = match call.filter(|call| call.live_across[0] >= excess) {
        Some(call) => {
            let remark = remark
                .at(function.get_location(call.inst))
                .text(" for what lives across ");
            tell_if_cold(function, function.name_call(remark, call.inst), call)
        }
        None => remark.text(" under register pressure"),
    };
    let passes = weights.entry() + get_return_weight(function);
    let total = Weight {
        count: passes.count * saves as f64,
        ..passes
    };
    function.append_totals(remark, total)
}

fn tell_if_cold(function: &Function, remark: Remark, call: &Call) -> Remark {
    let (weights, origins) = (&function.weights, function.origins);
    let made = origins.calls[call.inst]
        .map(|node| weights.get_node_weight(function.program, origins, node));
    match (made, weights.entry()) {
        (Some(made), entry) if weights.is_measured() && 2.0 * made.count < entry.count => remark
            .text(" (a cold call: ")
            .text(if (made + entry).is_exact {
                ""
            } else {
                "about "
            })
            .value("Count", made.count.round())
            .text(" in ")
            .value("EntryCount", entry.count.round())
            .text(" entries)"),
        _ => remark,
    }
}

/// How often the function returns.
fn get_return_weight(function: &Function) -> Weight {
    let (func, weights) = (function.view.func, &function.weights);
    if !weights.is_measured() {
        return weights.entry();
    }
    let returns = |&block: &Block| {
        let last = func.layout.last_inst(block);
        last.is_some_and(|inst| func.dfg.insts[inst].opcode() == Opcode::Return)
    };
    let blocks = func.layout.blocks().filter(returns);
    blocks.map(|block| weights.block(block)).sum()
}
