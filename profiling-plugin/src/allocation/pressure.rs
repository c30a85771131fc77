//! How many values are live at once in each block of the IR, and across each call.
//!
//! Liveness is found a value at a time, by walking back from its uses to its definition (Brandner
//! and others, "Computing Liveness Sets for SSA-Form Programs", 2011). Lowering folds some values
//! into instructions and adds others, so the allocator's own numbers differ a little.

use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{self, Block, Inst, Opcode, Value, ValueDef};
use cranelift_codegen::isa::TargetIsa;
use cranelift_entity::packed_option::ReservedValue;
use cranelift_entity::{EntityRef, SecondaryMap};
use target_lexicon::Architecture;

/// A number for the integer registers, then one for the floating-point registers.
pub type ByClass = [u32; 2];

pub fn max_by_class(one: ByClass, other: ByClass) -> ByClass {
    [one[0].max(other[0]), one[1].max(other[1])]
}

pub struct Pressure {
    /// How many registers the allocator can use.
    pub registers: ByClass,
    /// How many of those it can count on a call to preserve.
    pub preserved: ByClass,
    /// The most values that are live at once: in the function, and in each block.
    pub most: ByClass,
    pub blocks: SecondaryMap<Block, ByClass>,
    pub calls: Vec<Call>,
}

pub struct Call {
    pub inst: Inst,
    pub block: Block,
    pub live_across: ByClass,
}

#[derive(Clone, Copy, Default)]
struct Definition {
    /// None for a value that needs no register of its own.
    class: Option<u8>,
    block: u32,
}

impl Pressure {
    pub fn measure(func: &ir::Function, cfg: &ControlFlowGraph, isa: &dyn TargetIsa) -> Self {
        let (registers, preserved) = match isa.triple().architecture {
            Architecture::X86_64 => ([14, 16], [5, 0]),
            _ => ([26, 32], [10, 0]),
        };
        let mut pressure = Self {
            registers,
            preserved,
            most: [0; 2],
            blocks: SecondaryMap::new(),
            calls: Vec::new(),
        };
        let uses = Uses::of(func);
        let live_out = uses.live_out(func, cfg);
        // The block in whose scan each value is live.
        let mut live_in_scan = vec![None; func.dfg.num_values()];
        for &(block, ref steps) in &uses.blocks {
            let mut live = [0; 2];
            let mut set = |live: &mut ByClass, value: Value, now: Option<Block>| {
                let index = value.as_u32() as usize;
                let before = std::mem::replace(&mut live_in_scan[index], now);
                if let Some(class) = uses.definitions[index].class {
                    live[usize::from(class)] += u32::from(now.is_some());
                    live[usize::from(class)] -= u32::from(before == Some(block));
                }
            };
            for value in live_out.iter(block) {
                set(&mut live, value, Some(block));
            }
            let mut most = live;
            for &step in uses.steps[steps.clone()].iter().rev() {
                match step {
                    Step::Define(value) => set(&mut live, value, None),
                    Step::Use(value) => set(&mut live, value, Some(block)),
                    Step::Call(inst) => pressure.calls.push(Call {
                        inst,
                        block,
                        live_across: live,
                    }),
                }
                most = max_by_class(most, live);
            }
            pressure.blocks[block] = most;
            pressure.most = max_by_class(pressure.most, most);
        }
        pressure
    }

    pub fn foretells_spills(&self) -> bool {
        let exceeds = |live: &ByClass, limit: ByClass| live[0] > limit[0] || live[1] > limit[1];
        let mut across = self.calls.iter().map(|call| &call.live_across);
        across.any(|live| exceeds(live, self.preserved)) || exceeds(&self.most, self.registers)
    }
}

#[derive(Clone, Copy)]
enum Step {
    Use(Value),
    Call(Inst),
    Define(Value),
}

/// A function, reduced to what liveness needs.
struct Uses {
    steps: Vec<Step>,
    /// Each block's range of `steps`.
    blocks: Vec<(Block, std::ops::Range<usize>)>,
    definitions: Vec<Definition>,
}

impl Uses {
    fn of(func: &ir::Function) -> Self {
        let dfg = &func.dfg;
        let mut definitions = vec![Definition::default(); dfg.num_values()];
        let (mut steps, mut blocks) = (Vec::with_capacity(2 * dfg.num_values()), Vec::new());
        for block in func.layout.blocks() {
            let start = steps.len();
            let mut define = |value: Value| {
                let is_immediate = matches!(dfg.value_def(value),
                    ValueDef::Result(inst, _) if dfg.insts[inst].opcode() == Opcode::Iconst);
                definitions[value.as_u32() as usize] = Definition {
                    class: (!is_immediate).then(|| u8::from(!dfg.value_type(value).is_int())),
                    block: block.as_u32(),
                };
                Step::Define(value)
            };
            steps.extend(dfg.block_params(block).iter().map(|&value| define(value)));
            for inst in func.layout.block_insts(block) {
                let opcode = dfg.insts[inst].opcode();
                if opcode.is_branch() {
                    steps.extend(dfg.inst_values(inst).map(Step::Use));
                } else {
                    steps.extend(dfg.inst_args(inst).iter().copied().map(Step::Use));
                }
                if opcode.is_call() {
                    steps.push(Step::Call(inst));
                }
                steps.extend(dfg.inst_results(inst).iter().map(|&value| define(value)));
            }
            blocks.push((block, start..steps.len()));
        }
        Self {
            steps,
            blocks,
            definitions,
        }
    }

    /// The values that are live at the end of each block.
    fn live_out(&self, func: &ir::Function, cfg: &ControlFlowGraph) -> Lists<Value> {
        let definition = |value: Value| self.definitions[value.as_u32() as usize];
        let mut predecessors = Lists::new(func);
        let mut distant = Vec::new();
        for &(block, ref steps) in &self.blocks {
            cfg.pred_iter(block)
                .for_each(|from| predecessors.push(block, from.block));
            for step in &self.steps[steps.clone()] {
                if let Step::Use(value) = *step
                    && definition(value).class.is_some()
                    && definition(value).block != block.as_u32()
                {
                    distant.push((value, block));
                }
            }
        }
        distant.sort_unstable_by_key(|&(value, _)| value);
        // The last value found live at each block's start, and at its end.
        let mut seen = vec![[Value::reserved_value(); 2]; func.dfg.num_blocks()];
        let mut is_new = |block: Block, end: usize, value| {
            std::mem::replace(&mut seen[block.index()][end], value) != value
        };
        let (mut live_out, mut pending) = (Lists::new(func), Vec::new());
        for (value, user) in distant {
            pending.push(user);
            while let Some(block) = pending.pop() {
                if !is_new(block, 0, value) {
                    continue;
                }
                for from in predecessors.iter(block) {
                    if is_new(from, 1, value) {
                        live_out.push(from, value);
                        if from.as_u32() != definition(value).block {
                            pending.push(from);
                        }
                    }
                }
            }
        }
        live_out
    }
}

/// A list for each block, all linked through one vector.
struct Lists<T> {
    heads: Vec<u32>,
    items: Vec<(T, u32)>,
}

impl<T: Copy> Lists<T> {
    fn new(func: &ir::Function) -> Self {
        Self {
            heads: vec![u32::MAX; func.dfg.num_blocks()],
            items: Vec::with_capacity(4 * func.dfg.num_blocks()),
        }
    }

    fn push(&mut self, block: Block, item: T) {
        let next = std::mem::replace(&mut self.heads[block.index()], self.items.len() as u32);
        self.items.push((item, next));
    }

    fn iter(&self, block: Block) -> impl Iterator<Item = T> {
        let item = |index: u32| self.items.get(index as usize);
        let first = item(self.heads[block.index()]);
        std::iter::successors(first, move |&&(_, next)| item(next)).map(|&(item, _)| item)
    }
}
