//! Reads a traced allocation: which value each spill and reload moves, which instruction of the IR
//! it is next to, and which calls there are.

use cranelift_codegen::ir::{self, Block, Value};
use regalloc2::{Allocation, Edit, Inst, ProgPoint, RegClass};
use toycc_hooks::{Emitted, FunctionView};

use crate::allocation::{EditKind, Item, LoweredBlock, Origin};

/// How far past the last known instruction to look for the one that uses a reload.
const MAX_SEARCHED: usize = 8;

/// A spill or a reload.
pub struct Access {
    pub kind: EditKind,
    /// The index of its lowered block.
    pub block: usize,
    /// The lowered instruction that it comes before.
    pub before: Inst,
    pub is_float: bool,
    pub slot: Allocation,
    /// None for what only lowering knows of.
    pub value: Option<Value>,
    pub near: ir::Inst,
}

pub struct LoweredCall {
    pub at: Inst,
    pub block: Block,
    /// The call, or else what was lowered to one.
    pub inst: ir::Inst,
}

/// The accesses and the calls, each in lowered order.
pub fn collect_accesses(
    view: &FunctionView,
    emitted: Emitted,
    blocks: &[LoweredBlock],
) -> (Vec<Access>, Vec<LoweredCall>) {
    let value_locations = ValueLocations::new(view.func, emitted);
    let (mut accesses, mut calls) = (Vec::new(), Vec::new());
    let mut last_instruction = vec![None; view.func.dfg.num_blocks()];
    for (index, lowered) in blocks.iter().enumerate() {
        let mut instructions = lowered.lines.iter().filter_map(|line| match line.item {
            Item::Instruction(inst) => Some((inst, line)),
            Item::Edit(_) => None,
        });
        let (Origin::Block(block) | Origin::Edge { from: block, .. }) = lowered.origin;
        let called = instructions.clone().filter(|(_, line)| line.is_call());
        value_locations.match_calls(block, called.map(|(at, _)| at).collect(), &mut calls);
        let first = instructions.next().map(|(inst, _)| inst);
        if lowered.origin == Origin::Block(block) {
            last_instruction[block.as_u32() as usize] =
                instructions.next_back().map(|(inst, _)| inst).or(first);
        }
        for moves in lowered.edits.chunk_by(|one, next| one.0 == next.0) {
            let point = moves[0].0;
            // What is moved on the way into a block was last seen at the end of another.
            let only_entry = view.cfg.and_then(|cfg| cfg.pred_iter(block).next());
            let came_from = match lowered.origin {
                _ if first != Some(point.inst()) => None,
                Origin::Block(_) => only_entry.map(|from| from.block),
                Origin::Edge { from, .. } => Some(from),
            };
            let earlier = came_from.and_then(|from| last_instruction[from.as_u32() as usize]);
            let earlier = earlier.map(ProgPoint::after);
            let mut moved: Vec<(Allocation, Option<Value>)> = Vec::new();
            for (_, edit) in moves {
                let Edit::Move { from, to } = *edit;
                let value = match moved.iter().rfind(|(home, _)| *home == from) {
                    Some(&(_, value)) => value,
                    None => value_locations.find_moved_value(from, to, point, earlier),
                };
                moved.push((to, value));
                let kind = EditKind::of(edit);
                if kind != EditKind::Move {
                    let register = from.as_reg().or(to.as_reg());
                    accesses.push(Access {
                        kind,
                        block: index,
                        before: point.inst(),
                        is_float: register.is_some_and(|it| it.class() != RegClass::Int),
                        slot: if to.is_stack() { to } else { from },
                        value,
                        near: value_locations.find_nearest_instruction(block, point, value),
                    });
                }
            }
        }
    }
    (accesses, calls)
}

struct ValueLocations<'a> {
    func: &'a ir::Function,
    /// Sorted by the allocation, then by the start.
    stays: Vec<(Allocation, ProgPoint, ProgPoint, Value)>,
    /// Where the result of each instruction is first seen, in order.
    results: Vec<(ProgPoint, ir::Inst)>,
}

impl<'a> ValueLocations<'a> {
    fn new(func: &'a ir::Function, emitted: Emitted) -> Self {
        let locations = &emitted.regalloc.debug_locations;
        let mut stays: Vec<_> = (locations.iter())
            .map(|&(label, from, to, home)| (home, from, to, Value::from_u32(label)))
            .collect();
        stays.sort_unstable();
        let mut results: Vec<_> = (locations.chunk_by(|one, next| one.0 == next.0))
            .filter_map(|stays| {
                let (label, from, ..) = stays[0];
                Some((from, func.dfg.value_def(Value::from_u32(label)).inst()?))
            })
            .collect();
        results.sort_unstable();
        Self {
            func,
            stays,
            results,
        }
    }

    fn find_occupant(&self, home: Allocation, point: ProgPoint) -> Option<Value> {
        let after = (self.stays).partition_point(|stay| (stay.0, stay.1) <= (home, point));
        let &(found, _, end, value) = self.stays[..after].last()?;
        (found == home && point < end).then_some(value)
    }

    fn find_moved_value(
        &self,
        from: Allocation,
        to: Allocation,
        point: ProgPoint,
        earlier: Option<ProgPoint>,
    ) -> Option<Value> {
        let earlier = earlier.or((point.to_index() > 0).then(|| point.prev()));
        // A label starts after its value's definition, so a spill at once shows only in the slot.
        (earlier.and_then(|earlier| self.find_occupant(from, earlier)))
            .or_else(|| self.find_occupant(to, point))
            .or_else(|| self.find_occupant(from, point))
    }

    /// The instruction that runs next at a point in a block, or soon after if that one uses `value`.
    fn find_nearest_instruction(
        &self,
        block: Block,
        point: ProgPoint,
        value: Option<Value>,
    ) -> ir::Inst {
        let (layout, dfg) = (&self.func.layout, &self.func.dfg);
        let known = self.results.partition_point(|&(at, _)| at <= point);
        let previous = self.results[..known].last().map(|&(_, inst)| inst);
        let previous = previous.filter(|&inst| layout.inst_block(inst) == Some(block));
        let next = match previous {
            Some(previous) => layout.next_inst(previous).unwrap_or(previous),
            None => layout.first_inst(block).expect("a block has a terminator"),
        };
        let following = || {
            std::iter::successors(Some(next), |&inst| layout.next_inst(inst))
                .take(MAX_SEARCHED)
                .filter(|&inst| !self.func.srcloc(inst).is_default())
        };
        let user = following().find(|&inst| dfg.inst_values(inst).any(|it| Some(it) == value));
        user.or_else(|| following().next()).unwrap_or(next)
    }

    fn match_calls(&self, block: Block, lowered: Vec<Inst>, calls: &mut Vec<LoweredCall>) {
        if lowered.is_empty() {
            return;
        }
        let is_call = |&inst: &ir::Inst| self.func.dfg.insts[inst].opcode().is_call();
        let written: Vec<_> = self
            .func
            .layout
            .block_insts(block)
            .filter(is_call)
            .collect();
        calls.extend(lowered.iter().enumerate().map(|(index, &at)| {
            let inst = match written.len() == lowered.len() {
                true => written[index],
                false => self.find_nearest_instruction(block, ProgPoint::before(at), None),
            };
            LoweredCall { at, block, inst }
        }));
    }
}
