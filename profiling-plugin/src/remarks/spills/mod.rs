//! The remarks of the pass `regalloc`: what the register allocator moves to and from the stack, in
//! which loop, why, and how often.
//!
//! Telling that takes a trace of the allocation, which is expensive. So [`Pressure`] foresees from the
//! IR which functions will spill, and only those are traced. A wrong guess costs only time.

mod causes;
mod names;
mod saves;
mod value_locations;

use cranelift_codegen::ir::Inst;
use toycc_hooks::source::{Callee, Location, NodeEnd, NodeId, Origins, SourceProgram};
use toycc_hooks::{BlockWeights, FunctionView, Remark, RemarkKind, Traced, Weight};

use crate::allocation::{EditCounts, Pressure, callee_saves};

pub const PASS: &str = "regalloc";
/// The last argument of a remark that has a share in the whole: with a profile, and without.
pub const TOTAL_KEYS: [&str; 2] = ["Executed", "Cost"];

/// Looks at a function that is about to be lowered. None if its spills will not be explained,
/// because it has no source or a profile shows that it never ran.
pub fn estimate_pressure(view: &mut FunctionView) -> Option<Pressure> {
    view.origins?;
    let counts = &view.program?.functions[view.function.source?].counts;
    if counts
        .as_ref()
        .is_some_and(|it| it.nodes[NodeId::ENTRY] == 0)
    {
        return None;
    }
    let pressure = Pressure::measure(view.func, view.cfg?, view.isa);
    if pressure.foretells_spills() {
        view.expect_trace();
    }
    Some(pressure)
}

/// Remarks on a function whose code has been generated.
pub fn emit_spill_remarks(view: &mut FunctionView, pressure: Option<&Pressure>) {
    let Some(emitted) = view.emitted else {
        return;
    };
    let counts = EditCounts::of_function(view.func, emitted.regalloc);
    let saves = callee_saves(emitted, view.isa).unwrap_or(0);
    if counts.stack_accesses() + saves == 0 {
        return;
    }
    let explained = pressure.and_then(|pressure| explain_allocation(view, pressure, counts, saves));
    // A cost is `Missed` once: in the parts if there are any, and otherwise in the sum.
    let kind = match explained {
        Some(_) => RemarkKind::Analysis,
        None => RemarkKind::Missed,
    };
    let summary = Remark::new(kind, PASS, "SpillReloadCopies")
        .value("NumSpills", counts.spills)
        .text(" spills, ")
        .value("NumReloads", counts.reloads)
        .text(" reloads, ")
        .value("NumVRCopies", counts.moves)
        .text(" moves and ")
        .value("NumCalleeSaves", saves)
        .text(" callee saves in `")
        .value("Function", &view.function.name)
        .text("`");
    for remark in explained.into_iter().flatten().chain([summary]) {
        view.remarks.emit(|| remark);
    }
}

fn explain_allocation(
    view: &FunctionView,
    pressure: &Pressure,
    counts: EditCounts,
    saves: u64,
) -> Option<Vec<Remark>> {
    let function = Function {
        view,
        program: view.program?,
        origins: view.origins?,
        weights: view.weights(),
        pressure,
    };
    let mut remarks = Vec::new();
    if counts.stack_accesses() > 0 {
        remarks = causes::explain_spills(&function, view.traced(&mut Traced::default())?)?;
    }
    if saves > 0 {
        remarks.push(saves::explain_callee_saves(&function, saves, counts.spills));
    }
    Some(remarks)
}

/// What is known about the function in hand.
struct Function<'a> {
    view: &'a FunctionView<'a>,
    program: &'a SourceProgram,
    origins: &'a Origins,
    weights: BlockWeights,
    pressure: &'a Pressure,
}

impl Function<'_> {
    fn get_location(&self, inst: Inst) -> Option<Location> {
        self.origins.location(self.view.func.srcloc(inst))
    }

    /// Appends "the call to `f`", or the like.
    fn name_call(&self, remark: Remark, call: Inst) -> Remark {
        let end = self.origins.calls[call].map(|copy| {
            let caller = self.origins.instances[copy.instance].function;
            &self.program.functions[caller].nodes[copy.node].end
        });
        let Some(NodeEnd::Call { callee, .. }) = end else {
            return remark.text("a call that the compiler added");
        };
        let (name, place) = match callee {
            Callee::Defined(id) => {
                let callee = &self.program.functions[*id];
                (&callee.name, Some(callee.place))
            }
            Callee::Imported(name) => (name, None),
            Callee::Indirect => return remark.text("a call through a pointer"),
        };
        remark
            .text("the call to `")
            .link("Callee", name, place)
            .text("`")
    }

    /// Ends a remark with how many spills and reloads it stands for.
    fn append_totals(&self, mut remark: Remark, total: Weight) -> Remark {
        let ([executed, cost], count) = (TOTAL_KEYS, total.count.round() as u64);
        if !self.weights.is_measured() {
            return remark.text(", at an estimated cost of ").value(cost, count);
        }
        remark.hotness = Some(total);
        remark
            .text(if total.is_exact { ", " } else { ", about " })
            .value(executed, count)
            .text(if count == 1 { " time" } else { " times" })
    }
}
