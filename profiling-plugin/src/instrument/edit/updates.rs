//! The IR that adds to a counter, for each way of addressing counters.
//!
//! Cranelift reaches a thread-local variable only through a sequence that clobbers registers as a
//! call does, and a global only through a register. So the fast forms emit placeholders, ordinary
//! instructions with the right operands and length, which `relax` rewrites in the machine code.

use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::{
    AtomicRmwOp, GlobalValue, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, Value, types,
};

use super::trace::{Placeholder, PlaceholderKind};
use super::{Editor, InContext};
use crate::instrument::plan::actions::{Sum, VariableId};
use crate::instrument::relax;
use crate::instrument::target::{CounterStorage, Sharing};
use toyprof_runtime::Architecture;

/// How one function's code reaches its counters.
#[derive(Clone, Copy)]
pub struct CounterAccess {
    pub storage: CounterStorage,
    pub base: CounterBase,
    /// The flags of the instruction that writes a counter.
    pub update_flags: MemFlagsData,
}

/// Where one function's counters start, within the module's [`CounterStorage`].
#[derive(Clone, Copy)]
pub enum CounterBase {
    /// Each placeholder gets a relocation against them.
    Relocated,
    /// At a data object.
    Symbol(GlobalValue),
    /// At this address, in this process.
    Absolute(i64),
    /// In the record of the frame's calling context. Placeholders address the thread's current site.
    Context(InContext),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Plus,
    Minus,
}

impl Sign {
    pub fn apply_operator(self, cursor: &mut FuncCursor<'_>, left: Value, right: Value) -> Value {
        match self {
            Self::Plus => cursor.ins().iadd(left, right),
            Self::Minus => cursor.ins().isub(left, right),
        }
    }

    fn operation(self) -> AtomicRmwOp {
        if self == Self::Plus {
            AtomicRmwOp::Add
        } else {
            AtomicRmwOp::Sub
        }
    }
}

/// The address of one counter.
#[derive(Clone, Copy)]
struct Address {
    base: Value,
    offset: i32,
    load: Option<Placeholder>,
    store: Option<Placeholder>,
}

impl Address {
    fn plain(base: Value, offset: i32) -> Self {
        Self {
            base,
            offset,
            load: None,
            store: None,
        }
    }
}

pub(super) const FLAGS: MemFlagsData = MemFlagsData::trusted();

pub(super) fn create_placeholder(kind: PlaceholderKind, offset: i64) -> Option<Placeholder> {
    Some(Placeholder { kind, offset })
}

impl Editor<'_> {
    pub(super) fn register_thread(&mut self) {
        // Only moves can come between the two, and those keep the flags.
        for kind in [
            PlaceholderKind::RegistrationTest,
            PlaceholderKind::RegistrationCall,
        ] {
            let address = self.far_address();
            let one = self.insert(|cursor| cursor.ins().iconst(types::I16, 1));
            self.insert_placeholder(create_placeholder(kind, 0), |cursor| {
                cursor.ins().store(FLAGS, one, address, 0)
            });
        }
    }

    pub(super) fn increment_counter(&mut self, counter: u32) {
        self.increment_fixed(8 * i64::from(counter));
    }

    fn increment_fixed(&mut self, offset: i64) {
        let address = self.compute_address(offset);
        if self.storage.uses_segment_prefix() {
            // A load would make Cranelift compute the address into a register too, and never use it.
            let one = self.insert(|cursor| cursor.ins().iconst(types::I16, 1));
            self.store_counter(address, one);
        } else {
            self.increment_at(address);
        }
    }

    /// Adds one to the counter whose offset the variable holds.
    pub(super) fn count_path(&mut self, id: VariableId) {
        let Sum { base, offset } = self.get_live_variable(id).sum;
        let address = match (base, self.counters) {
            (None, ..) => return self.increment_fixed(offset),
            (Some(base), _) if self.storage.uses_segment_prefix() => Address {
                store: create_placeholder(PlaceholderKind::Update, offset),
                ..Address::plain(base, relax::FAR)
            },
            (Some(base), counters) => {
                // With the sum as the operand of the load and the store, the path lives until it is counted.
                let (counters, index) = match counters {
                    Some(counters) => (counters, self.materialize_variable(id, 0)),
                    None => (self.find_counters(offset), base),
                };
                Address::plain(self.insert(|cursor| cursor.ins().iadd(counters, index)), 0)
            }
        };
        self.increment_at(address);
    }

    fn increment_at(&mut self, address: Address) {
        let one = self.insert(|cursor| cursor.ins().iconst(types::I64, 1));
        let flags = self.update_flags;
        if let CounterStorage::SharedData(Sharing::Atomic)
        | CounterStorage::SharedInProcess(Sharing::Atomic) = self.storage
        {
            self.insert(|cursor| {
                let address = cursor
                    .ins()
                    .iadd_imm_s(address.base, i64::from(address.offset));
                cursor
                    .ins()
                    .atomic_rmw(types::I64, flags, AtomicRmwOp::Add, address, one)
            });
        } else {
            let sum = self.load_and_add(address, one, Sign::Plus);
            self.store_counter(address, sum);
        }
    }

    /// Adds `value` to a counter. `flushed` is the variable whose value it is, if that ends here.
    pub(super) fn add(
        &mut self,
        counter: u32,
        value: Value,
        sign: Sign,
        flushed: Option<VariableId>,
    ) {
        let address = self.compute_address(8 * i64::from(counter));
        if self.storage.uses_segment_prefix() {
            // The lock prefix makes room for the segment prefix.
            self.insert_placeholder(address.store, |cursor| {
                cursor
                    .ins()
                    .atomic_rmw(types::I64, FLAGS, sign.operation(), address.base, value)
            });
            return;
        }
        let sum = self.load_and_add(address, value, sign);
        // On x86-64 the three become one instruction, so the sum is never held.
        let is_fused = self.storage == CounterStorage::ContextRecords(Architecture::X86_64);
        if let Some(id) = flushed.filter(|_| !is_fused) {
            self.forget_variable(id);
            self.frame.storing = Some((counter, sum));
        }
        self.store_counter(address, sum);
        self.frame.storing = None;
    }

    fn load_and_add(&mut self, address: Address, value: Value, sign: Sign) -> Value {
        let old = self.insert_placeholder(address.load, |cursor| {
            cursor
                .ins()
                .load(types::I64, FLAGS, address.base, address.offset)
        });
        self.insert(|cursor| sign.apply_operator(cursor, old, value))
    }

    fn store_counter(&mut self, address: Address, value: Value) {
        let flags = self.update_flags;
        self.insert_placeholder(address.store, |cursor| {
            cursor
                .ins()
                .store(flags, value, address.base, address.offset)
        });
    }

    fn compute_address(&mut self, offset: i64) -> Address {
        match (self.base, self.counters) {
            (_, Some(counters)) => Address::plain(counters, offset as i32),
            (CounterBase::Symbol(..) | CounterBase::Absolute(..), _) => {
                Address::plain(self.find_counters(0), offset as i32)
            }
            (CounterBase::Context(context), _) => Address::plain(
                self.get_record(context),
                (context.counters_offset() + offset) as i32,
            ),
            (CounterBase::Relocated, _) if self.storage.uses_segment_prefix() => {
                let base = self.far_address();
                Address {
                    store: create_placeholder(PlaceholderKind::Update, offset),
                    ..Address::plain(base, 0)
                }
            }
            (CounterBase::Relocated, _) => Address {
                base: self.compute_page_address(offset),
                offset: 0,
                load: create_placeholder(PlaceholderKind::Load, offset),
                store: create_placeholder(PlaceholderKind::Store, offset),
            },
        }
    }

    /// The operand of an x86-64 placeholder.
    pub(super) fn far_address(&mut self) -> Value {
        // An empty slot is addressed without a register, and adds nothing to the frame.
        let empty = StackSlotData::new(StackSlotKind::ExplicitSlot, 0, 0);
        let slot = *self
            .placeholder_slot
            .get_or_insert_with(|| self.cursor.func.create_sized_stack_slot(empty));
        self.insert(|cursor| cursor.ins().stack_addr(types::I64, slot, relax::FAR))
    }

    /// The address `offset` bytes into the function's counters.
    pub(super) fn find_counters(&mut self, offset: i64) -> Value {
        let start = match self.base {
            CounterBase::Symbol(symbol) => {
                self.insert(|cursor| cursor.ins().symbol_value(types::I64, symbol))
            }
            CounterBase::Absolute(address) => {
                self.insert(|cursor| cursor.ins().iconst(types::I64, address))
            }
            CounterBase::Context(_) => {
                unreachable!("no instruction needs the address")
            }
            CounterBase::Relocated => {
                let page = self.compute_page_address(offset);
                return self.emit_opaque_instruction(
                    page,
                    create_placeholder(PlaceholderKind::LowBits, offset),
                );
            }
        };
        if offset == 0 {
            start
        } else {
            self.insert(|cursor| cursor.ins().iadd_imm_s(start, offset))
        }
    }

    /// All but the low twelve bits of a counter's address.
    pub(super) fn compute_page_address(&mut self, offset: i64) -> Value {
        let is_shared = self.storage == CounterStorage::SingleThreaded;
        let kind = if is_shared {
            PlaceholderKind::Page
        } else {
            PlaceholderKind::ThreadPointer
        };
        let first = self.insert_placeholder(create_placeholder(kind, offset), |cursor| {
            cursor.ins().get_stack_pointer(types::I64)
        });
        if is_shared {
            first
        } else {
            self.emit_opaque_instruction(
                first,
                create_placeholder(PlaceholderKind::ThreadPage, offset),
            )
        }
    }

    /// One instruction from `value` to another, which lowering does not fold into an address.
    fn emit_opaque_instruction(&mut self, value: Value, placeholder: Option<Placeholder>) -> Value {
        self.insert_placeholder(placeholder, |cursor| cursor.ins().bxor_imm_u(value, 1))
    }
}
