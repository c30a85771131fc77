//! What the per-function hooks of a [`Plugin`](crate::Plugin) are given.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{ArgumentPurpose, Function, RelSourceLoc};
use cranelift_codegen::ir::{ValueLabel, ValueLabelAssignments, ValueLabelStart};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::loop_analysis::LoopAnalysis;
use cranelift_codegen::{CompiledCode, MachTrap};
use cranelift_module::ModuleReloc;

use crate::source::{Origins, SourceProgram};
use crate::weights::Measured;
use crate::{BlockWeights, FunctionInfo, Needs, Remarks};

/// A function as an observer sees it.
pub struct FunctionView<'a> {
    /// Which function it is.
    pub function: &'a FunctionInfo,
    /// The target.
    pub isa: &'a dyn TargetIsa,
    /// The IR.
    pub func: &'a Function,
    /// The IR's flow graph; none until [`Stage::Optimize`](crate::Stage::Optimize) has succeeded.
    pub cfg: Option<&'a ControlFlowGraph>,
    /// The IR's dominators, whenever there is a `cfg`.
    pub domtree: Option<&'a DominatorTree>,
    /// The source tables: the front end's, or those derived for this function alone.
    pub program: Option<&'a SourceProgram>,
    /// Where the IR came from. It is `None` only for IR that is invalid.
    pub origins: Option<&'a Origins>,
    /// The machine code, once [`Stage::Generate`](crate::Stage::Generate) has succeeded.
    pub emitted: Option<Emitted<'a>>,
    /// What all the plugins together need.
    pub needs: Needs,
    /// Where remarks go.
    pub remarks: &'a mut Remarks,
    /// Where counters go.
    pub counters: &'a mut Counters,
    pub(crate) measured: Option<Measured<'a>>,
    pub(crate) is_traced: bool,
}

impl FunctionView<'_> {
    /// Before [`Stage::Generate`](crate::Stage::Generate): says that [`traced`](Self::traced) will
    /// probably be called, which then costs a third as much.
    pub fn expect_trace(&mut self) {
        // Labels that the function has already are not ours to replace, and with any at all
        // Cranelift keeps a VM context alive.
        let context = self.func.special_param(ArgumentPurpose::VMContext);
        self.is_traced = self.func.dfg.values_labels.is_none() && context.is_none();
    }

    /// The machine code with its listing, and with a label on every value, numbered as the value
    /// is: `debug_locations` then says where the allocator kept each. Unless that was
    /// [expected](Self::expect_trace), the code is generated a second time, into `spare`.
    pub fn traced<'s>(&'s self, spare: &'s mut Traced) -> Option<Emitted<'s>> {
        let emitted = self.emitted?;
        if self.is_traced {
            return Some(emitted);
        }
        let mut func = self.func.clone();
        // With any label, Cranelift keeps a VM context alive, which changes the allocation. As an
        // ordinary parameter it only loses the stack check, which precedes all allocated code.
        if let Some(index) = func
            .signature
            .special_param_index(ArgumentPurpose::VMContext)
        {
            func.signature.params[index].purpose = ArgumentPurpose::Normal;
            func.stack_limit = None;
        }
        label_values(&mut func);
        let (domtree, control) = (self.domtree?, &mut ControlPlane::default());
        let code = self
            .isa
            .compile_function(&func, domtree, &mut spare.regalloc, true, control);
        let code = spare.code.insert(code.ok()?.apply_params(&func.params));
        let regalloc = &spare.regalloc.output;
        let is_same = regalloc.allocs == emitted.regalloc.allocs
            && regalloc.edits.len() == emitted.regalloc.edits.len();
        is_same.then_some(Emitted { code, regalloc })
    }

    /// Works out how often each block runs.
    pub fn weights(&self) -> BlockWeights {
        let measured = self.measured.zip(self.origins);
        match self.cfg.zip(self.domtree) {
            Some((cfg, domtree)) => BlockWeights::new(self.func, cfg, domtree, measured),
            None => BlockWeights::analyse(self.func, measured),
        }
    }
}

/// Room for what [`FunctionView::traced`] generates.
#[derive(Default)]
pub struct Traced {
    regalloc: regalloc2::Ctx,
    code: Option<CompiledCode>,
}

pub(crate) fn label_values(func: &mut Function) {
    let mut values = Vec::new();
    for block in func.layout.blocks() {
        values.extend_from_slice(func.dfg.block_params(block));
        for inst in func.layout.block_insts(block) {
            values.extend_from_slice(func.dfg.inst_results(inst));
        }
    }
    let labels = values.into_iter().map(|value| {
        let start = ValueLabelStart {
            from: RelSourceLoc::default(),
            label: ValueLabel::from_u32(value.as_u32()),
        };
        (value, ValueLabelAssignments::Starts(vec![start]))
    });
    func.dfg.values_labels = Some(labels.collect());
}

/// A function's machine code.
#[derive(Clone, Copy)]
pub struct Emitted<'a> {
    /// The bytes and their tables.
    pub code: &'a CompiledCode,
    /// The register allocator's own output.
    pub regalloc: &'a regalloc2::Output,
}

/// A function as a transform sees it. The analyses describe `func` as it was handed over, and the
/// host recomputes them afterwards.
pub struct Transform<'a> {
    /// Which function it is.
    pub function: &'a FunctionInfo,
    /// The target.
    pub isa: &'a dyn TargetIsa,
    /// The IR.
    pub func: &'a mut Function,
    /// The flow graph.
    pub cfg: &'a mut ControlFlowGraph,
    /// The dominators.
    pub domtree: &'a mut DominatorTree,
    /// The loops.
    pub loops: &'a mut LoopAnalysis,
    /// The source tables: the front end's, or those derived for this function alone.
    pub program: Option<&'a SourceProgram>,
    /// Where the IR came from. It is `None` only for IR that is invalid.
    pub origins: Option<&'a mut Origins>,
    /// Where remarks go.
    pub remarks: &'a mut Remarks,
    /// Where counters go. The transform's own row has the plugin's name.
    pub counters: &'a mut Counters,
    /// Whether the function's code will be offered to [`Plugin::patch`](crate::Plugin::patch).
    pub is_patchable: bool,
    /// What the transform vouches for when it returns, to spare the host work. It starts empty.
    pub kept: Kept,
    pub(crate) measured: Option<Measured<'a>>,
}

bitflags::bitflags! {
    /// What a transform has left as it was.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Kept: u8 {
        /// `cfg` and `domtree` still describe the function.
        const FLOW_GRAPH = 1 << 0;
        /// It made no value an alias, and no block unreachable.
        const TIDINESS = 1 << 1;
    }
}

impl Transform<'_> {
    /// Works out how often each block runs. `cfg` and `domtree` must be up to date.
    pub fn weights(&self) -> BlockWeights {
        let measured = self.measured.zip(self.origins.as_deref());
        BlockWeights::new(self.func, self.cfg, self.domtree, measured)
    }
}

/// Machine code that is about to be defined in the module.
///
/// Code that the host cannot define from bytes is never offered: that of a
/// detached or unknown [`ModuleKind`](crate::ModuleKind), and a JIT's function with a `try_call`.
pub struct Patch<'a> {
    /// Which function it is.
    pub function: &'a FunctionInfo,
    /// The target.
    pub isa: &'a dyn TargetIsa,
    /// The IR that was lowered.
    pub func: &'a Function,
    /// Where the IR came from. It is `None` only for IR that is invalid.
    pub origins: Option<&'a Origins>,
    /// The code. Change its bytes through `buffer.data_mut()`, leaving prologue and epilogues be.
    pub code: &'a mut CompiledCode,
    /// The relocations that the module will get, in place of those in `code`.
    pub relocs: &'a mut Vec<ModuleReloc>,
    /// The instructions that may trap only because of a patch. They are added to the traps that
    /// the compiler gets.
    pub added_traps: &'a mut Vec<MachTrap>,
    /// In an object, the code starts this far past a multiple of `code.buffer.alignment`. It must
    /// be a multiple of the alignment that Cranelift gave, so raise that before setting this.
    pub skew: &'a mut u32,
    /// Where remarks go.
    pub remarks: &'a mut Remarks,
}

/// The numbers that plugins attach to one function's rows of the timing tree.
#[derive(Debug, Default)]
pub struct Counters {
    pub(crate) enabled: bool,
    pub(crate) values: Vec<CounterValue>,
}

/// One number on a row of the timing tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CounterValue {
    /// The [`Span::name`](crate::Span::name) of the row, such as `optimize` or `regalloc`.
    pub row: &'static str,
    /// The label of a block under that row, if the number is about one block.
    pub block: Option<String>,
    /// What was counted.
    pub name: &'static str,
    /// How many there are.
    pub value: u64,
}

/// Room for what the profiling plugin counts in each function, so that the list does not regrow.
const USUAL_COUNTERS: usize = 16;

impl Counters {
    /// Whether anybody reads counters. Ask before computing one.
    pub fn enabled(&self) -> bool {
        self.enabled
    }

    /// Adds to a counter on the function's row of this name.
    pub fn add(&mut self, row: &'static str, name: &'static str, value: u64) {
        self.push(row, None, name, value);
    }

    /// Adds to a counter on a `block=LABEL` row under the function's row of this name.
    pub fn add_for_block(
        &mut self,
        row: &'static str,
        label: &str,
        name: &'static str,
        value: u64,
    ) {
        self.push(row, Some(label), name, value);
    }

    fn push(&mut self, row: &'static str, block: Option<&str>, name: &'static str, value: u64) {
        if self.enabled {
            if self.values.is_empty() {
                self.values.reserve(USUAL_COUNTERS);
            }
            let block = block.map(str::to_owned);
            self.values.push(CounterValue {
                row,
                block,
                name,
                value,
            });
        }
    }
}
