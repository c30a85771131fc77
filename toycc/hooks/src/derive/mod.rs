//! Derives a function's source tables from its unoptimised IR and the compiler's [`SourceMap`].
//!
//! Each block, cut after each call, becomes a node. A node lists one statement for each distinct
//! line and inlined instance among its instructions:
//!
//! ```text
//! block0:                       node0: line 3, line 4; calls `g`
//!   @3  v1 = iadd v0, v0
//!   @4  v2 = call g(v1)
//!   @5  brif v2, block1, block2 node1: line 5; branches to node2 or node3
//! ```
//!
//! The result is a [`SourceProgram`] of its own, so that functions can be derived in parallel and
//! a JIT's tables are freed with each function. Its first function is the one that was derived. The
//! others are the functions that the source map shows as inlined, which have only a name.

mod hash;
mod locations;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Block, ExternalName, FuncRef, Function, Inst, InstBuilder, InstructionData, Opcode,
    UserExternalName,
};
use cranelift_entity::{PrimaryMap, SecondaryMap};
use cranelift_module::FuncId;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::source::{
    BlockOrigin, Callee, FileId, InstanceId, Location, NodeCopy, NodeEnd, NodeId, Origins, Place,
    SourceNode, SourceProgram,
};
use crate::source_map::IdentityMap;
use crate::{FunctionInfo, SourceMap};
use locations::LocationTable;

/// Gives the id and the symbol of the function that a name in the IR refers to.
pub(crate) type CalleeResolver<'a> =
    &'a (dyn Fn(&UserExternalName) -> Option<(FuncId, String)> + Sync);

/// A compiler's source map, with the hashes of the files that the current module has referred to.
pub(crate) struct Deriver {
    source_map: Box<dyn SourceMap>,
    file_hashes: Mutex<FxHashMap<Arc<Path>, u64>>,
}

impl Default for Deriver {
    fn default() -> Self {
        Self::new(IdentityMap::default())
    }
}

impl Deriver {
    pub fn new(source_map: impl SourceMap) -> Self {
        Self {
            source_map: Box::new(source_map),
            file_hashes: Mutex::default(),
        }
    }

    /// Forgets the file hashes, since a file may be edited between two modules.
    pub fn clear_file_hashes(&mut self) {
        self.file_hashes = Mutex::default();
    }

    /// Derives the tables of `func`. Returns `None` if it has no block, or a block without a
    /// terminator; the verifier reports those.
    pub fn derive_tables(
        &self,
        func: &Function,
        function: &FunctionInfo,
        resolve_callee: CalleeResolver,
    ) -> Option<(SourceProgram, Origins)> {
        let has_terminator = |block| {
            let last = func.layout.last_inst(block);
            last.is_some_and(|inst| func.dfg.insts[inst].opcode().is_terminator())
        };
        if func.layout.entry_block().is_none() || !func.layout.blocks().all(has_terminator) {
            return None;
        }
        let mut builder = GraphBuilder {
            func,
            source_map: &*self.source_map,
            table: LocationTable::new(self, function, func),
            callee_names: SecondaryMap::new(),
            nodes: PrimaryMap::new(),
            first_nodes: SecondaryMap::new(),
            listing_nodes: FxHashMap::default(),
            continued_lines: SecondaryMap::new(),
        };
        builder.resolve_callees(resolve_callee);
        builder.number_nodes();
        for block in func.layout.blocks() {
            builder.add_block(block);
        }
        let hash = hash::hash_function(func, &builder.callee_names, &builder.first_nodes);
        Some(builder.table.finish(builder.nodes, hash))
    }

    fn get_file_hash(&self, path: &Arc<Path>) -> u64 {
        let mut hashes = (self.file_hashes.lock()).unwrap_or_else(PoisonError::into_inner);
        *hashes
            .entry(path.clone())
            .or_insert_with(|| self.source_map.hash_file(path))
    }
}

/// Adds a sequence point to each block that only traps. The optimiser would otherwise fold the
/// block into a conditional branch to it, and the edge could not be counted. The trap takes the
/// source location of such a branch, as the folded trap would.
pub(crate) fn preserve_trap_blocks(func: &mut Function) {
    let mut cursor = FuncCursor::new(func);
    let mut branches = Vec::new();
    while let Some(block) = cursor.next_block() {
        let last = cursor
            .func
            .layout
            .last_inst(block)
            .expect("a block has a terminator");
        match cursor.func.dfg.insts[last].opcode() {
            Opcode::Trap if cursor.next_inst() == Some(last) => _ = cursor.ins().sequence_point(),
            Opcode::Brif => branches.push((block, last)),
            _ => {}
        }
    }
    for (block, branch) in branches {
        let targets: SmallVec<[Block; 2]> = func.block_successors(block).collect();
        for target in targets {
            let mut insts = func.layout.block_insts(target);
            if let (Some(first), Some(trap)) = (insts.next(), insts.next())
                && func.dfg.insts[first].opcode() == Opcode::SequencePoint
                && func.dfg.insts[trap].opcode() == Opcode::Trap
            {
                func.stencil.srclocs[trap] = func.srclocs[branch];
            }
        }
    }
}

/// What distinguishes the statements of a node: a line in one inlined instance.
type LineKey = (FileId, u32, InstanceId);

fn get_line_key(location: Location) -> LineKey {
    (location.place.file, location.place.line, location.instance)
}

struct GraphBuilder<'a> {
    func: &'a Function,
    source_map: &'a dyn SourceMap,
    table: LocationTable<'a>,
    /// `None` for a routine that only Cranelift calls.
    callee_names: SecondaryMap<FuncRef, Option<String>>,
    nodes: PrimaryMap<NodeId, SourceNode>,
    first_nodes: SecondaryMap<Block, u32>,
    /// The last node that has listed each line.
    listing_nodes: FxHashMap<LineKey, NodeId>,
    /// For a target of a synthetic branch, the line that began before the branch.
    continued_lines: SecondaryMap<Block, Option<LineKey>>,
}

impl GraphBuilder<'_> {
    fn resolve_callees(&mut self, resolve_callee: CalleeResolver) {
        let user_names = self.func.params.user_named_funcs();
        for (func_ref, import) in self.func.dfg.ext_funcs.iter() {
            self.callee_names[func_ref] = match &import.name {
                ExternalName::User(name) => user_names.get(*name).map(|name| {
                    let (id, symbol) = resolve_callee(name).unzip();
                    self.table.derivation.callees[func_ref] = id;
                    symbol.unwrap_or_else(|| name.to_string())
                }),
                ExternalName::TestCase(name) => Some(name.to_string()[1..].to_owned()),
                ExternalName::LibCall(_) | ExternalName::KnownSymbol(_) => None,
            };
        }
    }

    /// Fills `first_nodes` and `continued_lines`.
    fn number_nodes(&mut self) {
        let func = self.func;
        let mut node_count = 0;
        for block in func.layout.blocks() {
            self.first_nodes[block] = node_count;
            for inst in func.layout.block_insts(block) {
                let opcode = func.dfg.insts[inst].opcode();
                if opcode.is_terminator() || self.is_source_call(inst) {
                    node_count += 1;
                }
                if matches!(opcode, Opcode::Brif | Opcode::BrTable) && self.is_synthetic(inst) {
                    let line = self
                        .table
                        .locate_srcloc(func.srcloc(inst))
                        .map(get_line_key);
                    for target in func.block_successors(block) {
                        self.continued_lines[target] = line;
                    }
                }
            }
        }
    }

    fn is_synthetic(&self, inst: Inst) -> bool {
        let data = &self.func.dfg.insts[inst];
        match data {
            InstructionData::Call { func_ref, .. } if self.callee_names[*func_ref].is_none() => {
                true
            }
            _ if data.opcode().is_call() || data.opcode().is_branch() => {
                self.source_map.is_synthetic(self.func, inst)
            }
            _ => false,
        }
    }

    /// Whether `inst` is a call of the source that returns into the same block.
    fn is_source_call(&self, inst: Inst) -> bool {
        let opcode = self.func.dfg.insts[inst].opcode();
        opcode.is_call() && !opcode.is_terminator() && !self.is_synthetic(inst)
    }

    fn add_block(&mut self, block: Block) {
        let func = self.func;
        self.table.origins.blocks[block] = Some(BlockOrigin::Begins(self.get_open_node()));
        let mut statements = SmallVec::<[Location; 8]>::new();
        if self.nodes.is_empty() {
            self.add_statement(self.table.definition, &mut statements);
        }
        let mut continued_line = self.continued_lines[block];
        for inst in func.layout.block_insts(block) {
            let opcode = func.dfg.insts[inst].opcode();
            let is_synthetic = self.is_synthetic(inst);
            let location = self.table.locate_srcloc(func.srcloc(inst));
            let location = location.filter(|_| !is_synthetic);
            if let Some(location) = location
                && Some(get_line_key(location)) != continued_line
            {
                self.add_statement(location, &mut statements);
            }
            self.table.derivation.begun_statement_counts[inst] = statements.len() as u32;

            let place = location.map_or(self.table.get_unknown_place(), |found| found.place);
            let (end, successors) = if opcode.is_terminator() {
                self.describe_terminator(block, opcode, place)
            } else if opcode.is_call() && !is_synthetic {
                self.table.origins.calls[inst] = Some(self.get_open_node());
                // The line of the call does not begin again when the call returns.
                continued_line = location.map(get_line_key);
                let callee = self.get_callee(inst);
                let next_node = NodeId::from_u32(self.nodes.len() as u32 + 1);
                (NodeEnd::Call { place, callee }, smallvec![next_node])
            } else {
                continue;
            };
            let node = self.nodes.push(SourceNode {
                statements: statements.iter().map(|location| location.place).collect(),
                end,
                successors,
            });
            self.table.derivation.statement_instances[node] =
                statements.drain(..).map(|found| found.instance).collect();
        }
    }

    /// The node whose instructions are being read.
    fn get_open_node(&self) -> NodeCopy {
        NodeCopy {
            instance: InstanceId::ROOT,
            node: self.nodes.next_key(),
        }
    }

    /// Appends `location` to the `statements` of the open node, unless they have its line.
    fn add_statement(&mut self, location: Location, statements: &mut SmallVec<[Location; 8]>) {
        if statements.last() == Some(&location) {
            return;
        }
        let node = self.nodes.next_key();
        if self.listing_nodes.insert(get_line_key(location), node) != Some(node) {
            statements.push(location);
        }
    }

    fn get_callee(&self, call: Inst) -> Callee {
        match self.func.dfg.insts[call] {
            InstructionData::Call { func_ref, .. } => {
                Callee::Imported(self.callee_names[func_ref].clone().unwrap_or_default())
            }
            _ => Callee::Indirect,
        }
    }

    /// How the last node of `block` ends, and its distinct successors.
    fn describe_terminator(
        &self,
        block: Block,
        opcode: Opcode,
        place: Place,
    ) -> (NodeEnd, SmallVec<[NodeId; 2]>) {
        let get_node = |target| NodeId::from_u32(self.first_nodes[target]);
        let targets = self.func.block_successors(block).map(get_node);
        let mut successors: SmallVec<[NodeId; 2]> = targets.collect();
        let target_count = successors.len();
        let mut labels = Vec::new();
        if matches!(opcode, Opcode::Jump | Opcode::Brif) {
            successors.dedup();
        } else {
            let mut listed = FxHashSet::default();
            let mut positions = 0..;
            successors.retain(|&mut target| {
                let position = positions.next().expect("the range is unbounded");
                let is_new = listed.insert(target);
                if is_new {
                    labels.push(format_label(opcode, position, target_count));
                }
                is_new
            });
        }
        let end = match successors.len() {
            0 => NodeEnd::Return,
            1 => NodeEnd::Jump,
            _ if opcode == Opcode::Brif => NodeEnd::Branch { place },
            _ => NodeEnd::Switch { place, labels },
        };
        (end, successors)
    }
}

/// What selects the target at `position` among the `target_count` of a `br_table` or a `try_call`.
fn format_label(opcode: Opcode, position: usize, target_count: usize) -> String {
    match (opcode, position) {
        (Opcode::BrTable, 0) => "default".to_owned(),
        (Opcode::BrTable, _) => format!("case {}", position - 1),
        _ if position + 1 == target_count => "return".to_owned(),
        _ => "exception".to_owned(),
    }
}
