//! The code of `-fprofile=contexts`: a search for the frame's record before its first instruction,
//! and a store to the thread's current site before each call.
//!
//! The record's address is an ordinary value, left to the register allocator. A copy stays in a stack
//! slot, where the runtime finds it in a stopped frame.

use std::mem::offset_of;

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    AtomicRmwOp, Block, FuncRef, Function, GlobalValue, InstBuilder, StackSlot, StackSlotData,
    StackSlotKind, Value, types,
};
use toyprof_runtime::Architecture;
use toyprof_runtime::probes::{ContextRecord, SIBLING_HASH};

use super::Editor;
use super::trace::PlaceholderKind;
use super::updates::{FLAGS, create_placeholder};
use crate::instrument::plan::FunctionGraph;

/// How one function reaches its records.
#[derive(Clone, Copy)]
pub struct InContext {
    pub architecture: Architecture,
    /// Holds the address of the frame's record, then the site that it was called from.
    pub slot: StackSlot,
    /// The block that the search will end in. Its parameter is the record.
    found: Block,
    sites: usize,
    /// Whether code without contexts may call it, and then call on from the same site.
    restores_site: bool,
    add_context: FuncRef,
    identity: GlobalValue,
}

const CALLED_FROM: i32 = 8;

impl InContext {
    pub fn new(
        func: &mut Function,
        architecture: Architecture,
        function_graph: &FunctionGraph,
        is_private: bool,
        (add_context, identity): (FuncRef, GlobalValue),
    ) -> Self {
        let slot =
            func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 16, 3));
        let found = func.dfg.make_block();
        func.dfg.append_block_param(found, types::I64);
        let sites = function_graph
            .nodes
            .iter()
            .filter(|node| node.calls)
            .count();
        Self {
            architecture,
            slot,
            found,
            sites,
            restores_site: sites > 0 && !is_private,
            add_context,
            identity,
        }
    }

    /// Where the counters start in a record.
    pub(super) fn counters_offset(&self) -> i64 {
        ContextRecord::counter_offset(self.sites, 0) as i64
    }
}

impl Editor<'_> {
    pub(super) fn get_record(&self, context: InContext) -> Value {
        self.cursor.func.dfg.block_params(context.found)[0]
    }

    /// Goes before each call, in the order of the plan's nodes.
    pub(super) fn announce_call(&mut self, context: InContext) {
        let (record, offset) = (
            self.get_record(context),
            ContextRecord::link_offset(self.calls_passed),
        );
        let link = self.insert(|cursor| cursor.ins().iadd_imm_s(record, offset as i64));
        self.store_site(context, link);
        self.calls_passed += 1;
    }

    /// Goes before each return.
    pub(super) fn leave_context(&mut self, context: InContext) {
        if context.restores_site {
            let site = self.insert(|cursor| {
                cursor
                    .ins()
                    .stack_load(types::I64, types::I64, context.slot, CALLED_FROM)
            });
            self.store_site(context, site);
        }
        // The slot cannot be read in the epilogue, and nothing is left to count.
        self.frame.point = None;
        self.tracer.forget_state();
    }

    /// Puts the search before the function's first instruction. A frame stopped in it has not begun.
    ///
    /// ```text
    /// start:   record = **site;                       if record.function == own, go to found
    /// miss:    if record.function is null, go to add
    /// sibling: record = record.siblings[hash];        go to found or miss, likewise
    /// add:     add_context(own);                      go to start
    /// ```
    pub(super) fn enter_context(&mut self, context: InContext) {
        let func = &mut *self.cursor.func;
        let entry = func.layout.entry_block().expect("a function has blocks");
        let first = func
            .layout
            .first_inst(entry)
            .expect("a block has a terminator");
        let ([start, miss, sibling, add], found) =
            ([(); 4].map(|()| func.dfg.make_block()), context.found);
        func.layout.split_block(found, first);
        for block in [start, miss, sibling, add] {
            func.layout.insert_block(block, found);
        }
        [miss, sibling, add]
            .into_iter()
            .for_each(|block| func.layout.set_cold(block));
        let (missed, record) = (
            func.dfg.append_block_param(miss, types::I64),
            func.dfg.block_params(found)[0],
        );

        self.frame = super::Frame::default();
        self.tracer.forget_state();
        self.note_frame();
        self.tracer.note_entry();
        let srcloc = self.tracer.tag_for_inserted(self.cursor.func, first, None);
        self.cursor.set_srcloc(srcloc);
        let owner = |editor: &mut Self, record| {
            editor.cursor.ins().load(
                types::I64,
                FLAGS,
                record,
                offset_of!(ContextRecord, function) as i32,
            )
        };
        let own = |editor: &mut Self| {
            editor
                .cursor
                .ins()
                .symbol_value(types::I64, context.identity)
        };
        let test = |editor: &mut Self, record: Value| {
            let (own, owner) = (own(editor), owner(editor, record));
            let is_own = editor.cursor.ins().icmp(IntCC::Equal, own, owner);
            editor
                .cursor
                .ins()
                .brif(is_own, found, &[record.into()], miss, &[record.into()]);
        };

        self.cursor.goto_bottom(entry);
        self.cursor.ins().jump(start, &[]);

        self.cursor.goto_bottom(miss);
        let other = owner(self, missed);
        self.cursor.ins().brif(other, sibling, &[], add, &[]);

        self.cursor.goto_bottom(sibling);
        let (requested, multiplier) = (
            own(self),
            self.cursor.ins().iconst(types::I64, SIBLING_HASH as i64),
        );
        let pair = self.cursor.ins().bxor(other, requested);
        let hash = self.cursor.ins().imul(pair, multiplier);
        let side = self.cursor.ins().ushr_imm_u(hash, 63);
        let offset = self.cursor.ins().ishl_imm_u(side, 3);
        let siblings = self.cursor.ins().iadd(missed, offset);
        let next = self.cursor.ins().load(
            types::I64,
            FLAGS,
            siblings,
            offset_of!(ContextRecord, siblings) as i32,
        );
        test(self, next);

        self.cursor.goto_bottom(add);
        let requested = own(self);
        self.cursor.ins().call(context.add_context, &[requested]);
        self.cursor.ins().jump(start, &[]);

        // Placeholders are inserted before an instruction, so the block gets one to begin with.
        self.cursor.goto_bottom(start);
        let placeholder_record = self.cursor.ins().nop();
        self.cursor.goto_inst(placeholder_record);
        let site = self.load_site(context);
        if context.restores_site {
            self.insert(|cursor| {
                cursor
                    .ins()
                    .stack_store(types::I64, site, context.slot, CALLED_FROM)
            });
        }
        let cached = self.insert(|cursor| cursor.ins().load(types::I64, FLAGS, site, 0));
        self.cursor.remove_inst();
        test(self, cached);

        self.cursor.goto_inst(first);
        self.insert(|cursor| {
            cursor
                .ins()
                .stack_store(types::I64, record, context.slot, 0)
        });
    }

    fn load_site(&mut self, context: InContext) -> Value {
        match context.architecture {
            Architecture::X86_64 => {
                let far = self.far_address();
                self.insert_placeholder(
                    create_placeholder(PlaceholderKind::SiteLoad, 0),
                    |cursor| cursor.ins().sload8(types::I64, FLAGS, far, 0),
                )
            }
            Architecture::Aarch64 => {
                let page = self.compute_page_address(0);
                self.insert_placeholder(create_placeholder(PlaceholderKind::Load, 0), |cursor| {
                    cursor.ins().load(types::I64, FLAGS, page, 0)
                })
            }
        }
    }

    fn store_site(&mut self, context: InContext, site: Value) {
        match context.architecture {
            Architecture::X86_64 => {
                let far = self.far_address();
                self.insert_placeholder(
                    create_placeholder(PlaceholderKind::SiteStore, 0),
                    |cursor| {
                        cursor
                            .ins()
                            .atomic_rmw(types::I64, FLAGS, AtomicRmwOp::Add, far, site)
                    },
                );
            }
            Architecture::Aarch64 => {
                let page = self.compute_page_address(0);
                self.insert_placeholder(create_placeholder(PlaceholderKind::Store, 0), |cursor| {
                    cursor.ins().store(FLAGS, site, page, 0)
                });
            }
        }
    }
}
