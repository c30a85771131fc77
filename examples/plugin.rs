//! toycc with a plugin of your own. `-fcold-calls=abort,exit` moves each block that calls one of
//! those functions out of line, counts such blocks under `-dstats`, and says so under `-Rpass=cold`.
//!
//!     cargo run --example plugin -- -fcold-calls=printf -Rpass=cold -dstats examples/fib.toy

use cranelift_codegen::ir::Inst;
use toycc_hooks::source::{Callee, NodeEnd};
use toycc_hooks::{Flag, Needs, Plugin, Point, Remark, RemarkKind, Result, Transform};
use toycc_profiling::statistics::Counter;

const FLAGS: &[Flag] = &[Flag::joined(
    "-fcold-calls",
    "NAMES",
    "Treat these calls as rare",
)];
static MOVED: Counter = Counter::new("Blocks made cold");

struct ColdCalls(Vec<String>);

impl Plugin for ColdCalls {
    type State = ();

    fn name(&self) -> &'static str {
        "cold_calls"
    }

    fn flags(&self) -> &'static [Flag] {
        FLAGS
    }

    fn set_flag(&mut self, _: &str, names: Option<&str>) -> Result<()> {
        self.0
            .extend(names.unwrap_or_default().split(',').map(String::from));
        Ok(())
    }

    fn needs(&self) -> Needs {
        if self.0.is_empty() {
            Needs::empty()
        } else {
            Needs::BEFORE_LOWERING
        }
    }

    fn transform(&self, (): &mut (), _: Point, ir: &mut Transform) -> Result<()> {
        // The entry block cannot move.
        for block in ir.func.layout.blocks().skip(1).collect::<Vec<_>>() {
            let rare = |inst| {
                Some((
                    inst,
                    self.0.iter().find(|&name| Some(name) == import(ir, inst))?,
                ))
            };
            if let Some((call, name)) = ir.func.layout.block_insts(block).find_map(rare) {
                ir.func.layout.set_cold(block);
                MOVED.add(1);
                let place = ir
                    .origins
                    .as_ref()
                    .and_then(|origins| origins.location(ir.func.srcloc(call)));
                let remark = || {
                    Remark::new(RemarkKind::Passed, "cold", "Moved")
                        .at(place)
                        .in_block(block)
                };
                ir.remarks
                    .emit(|| remark().text("moved the call to ").value("Callee", name));
            }
        }
        Ok(())
    }
}

/// The function of another module that an instruction calls.
fn import<'a>(ir: &'a Transform, inst: Inst) -> Option<&'a String> {
    let origins = ir.origins.as_ref()?;
    let call = origins.calls[inst]?;
    match &ir.program?.functions[origins.instances[call.instance].function].nodes[call.node].end {
        NodeEnd::Call {
            callee: Callee::Imported(name),
            ..
        } => Some(name),
        _ => None,
    }
}

fn main() -> std::process::ExitCode {
    toycc::main(toycc_profiling::hooks().with(ColdCalls(Vec::new())))
}
