//! Emits the accesses to locals, to symbols and through pointers.

use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, Value};
use cranelift_frontend::Variable;
use toycc_hooks::source::InstanceId;

use super::declare::Declared;
use super::function::Emitter;
use super::select::Lifetime;
use super::{POINTER, memory_type, register_type};
use crate::flow::body::{Action, Address, Local, LocalId, Object};
use crate::scalar::Scalar;
use crate::symbol::{Definition, Linkage, SymbolId};
use crate::text::token::Name;

/// The largest object that is copied or cleared without a call.
const MAX_INLINE_BYTES: u32 = 128;

/// Cranelift keeps a state for each alias region in each block, so further variables share one.
const MAX_REGIONS: usize = 32;

/// Memory that no access to another region touches.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Region {
    /// Whatever a pointer can reach.
    Shared,
    Local(InstanceId, LocalId),
    Symbol(SymbolId),
}

/// The C function that an operation calls.
pub fn library_call(action: Action) -> Option<&'static str> {
    match action {
        Action::Copy { bytes, .. } if bytes > MAX_INLINE_BYTES => Some("memmove"),
        Action::Zero(_, bytes) if bytes > MAX_INLINE_BYTES => Some("memset"),
        _ => None,
    }
}

impl<'a> Emitter<'a> {
    fn get_local(&self, id: LocalId) -> &'a Local {
        &self.function.body.locals[id]
    }

    fn local_variable(&mut self, id: LocalId, ty: ir::Type) -> Variable {
        self.get_variable(
            self.first_register[self.at.instance] + self.get_local(id).register,
            ty,
        )
    }

    pub fn read_local(&mut self, id: LocalId) -> Value {
        let scalar = self
            .get_local(id)
            .scalar
            .expect("only a scalar is read whole");
        if self.get_local(id).memory.is_some() {
            let (base, flags) = (self.local_address(id), self.get_flags(Object::Local(id)));
            let bits = self.builder.ins().load(memory_type(scalar), flags, base, 0);
            return self.extend(bits, scalar, register_type(scalar));
        }
        let variable = self.local_variable(id, register_type(scalar));
        let value = self.get_current_value(variable);
        self.label_value(id, value);
        value
    }

    pub fn write_local(&mut self, id: LocalId, value: Value) {
        let is_temporary = self.get_local(id).name == Name::default();
        self.assign_local(
            id,
            value,
            if is_temporary {
                Lifetime::Passing
            } else {
                Lifetime::Lasting
            },
        );
    }

    /// Gives a parameter its argument.
    pub fn initialize_parameter(&mut self, id: LocalId, value: Value) {
        self.assign_local(id, value, Lifetime::Passing);
    }

    fn assign_local(&mut self, id: LocalId, value: Value, lifetime: Lifetime) {
        let scalar = self
            .get_local(id)
            .scalar
            .expect("only a scalar is written whole");
        if self.get_local(id).memory.is_some() {
            let (base, flags) = (self.local_address(id), self.get_flags(Object::Local(id)));
            let bits = self.truncate_value(value, memory_type(scalar));
            self.builder.ins().store(flags, bits, base, 0);
            return;
        }
        let variable = self.local_variable(id, register_type(scalar));
        self.define_variable(variable, value, lifetime);
        self.label_value(id, value);
    }

    /// Cuts the local off from whatever last used its register, which would otherwise stay alive.
    pub fn forget_local(&mut self, id: LocalId, ty: ir::Type) {
        if self.get_local(id).memory.is_none() {
            let (variable, zero) = (self.local_variable(id, ty), self.emit_zero(ty));
            self.define_variable(variable, zero, Lifetime::Lasting);
        }
    }

    fn label_value(&mut self, id: LocalId, value: Value) {
        let name = &self.module.names[self.get_local(id).name];
        if self.lowering.plan.options.label_variables
            && !name.is_empty()
            && self.origins.values[value].is_none()
        {
            let label = *self
                .labels
                .entry((self.at.instance, id))
                .or_insert_with(|| {
                    self.origins.variables.push(name.to_owned());
                    self.origins.variables.len() as u32 - 1
                });
            self.origins.values[value] = Some(label);
        }
    }

    pub fn local_address(&mut self, id: LocalId) -> Value {
        let bytes = self
            .get_local(id)
            .memory
            .expect("a local with an address is in memory") as u32;
        let slot = *self
            .stack_slots
            .entry((self.at.instance, id))
            .or_insert_with(|| {
                let alignment_shift = if bytes >= 16 { 4 } else { 3 };
                let data = StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, alignment_shift);
                self.builder.create_sized_stack_slot(data)
            });
        self.builder.ins().stack_addr(POINTER, slot, 0)
    }

    pub fn symbol_address(&mut self, symbol: SymbolId) -> Value {
        let address = self.unnamed_address(symbol);
        let name = &self.module.names[self.module.symbols[symbol].name];
        if self.lowering.plan.options.label_variables && !name.is_empty() {
            self.origins.values[address] = Some(self.origins.variables.len() as u32);
            self.origins.variables.push(format!("&{name}"));
        }
        address
    }

    fn unnamed_address(&mut self, symbol: SymbolId) -> Value {
        if let Some(&slot) = self.lowering.slots.get(&symbol) {
            let slot = self.data_address(slot);
            let flags = MemFlagsData::trusted().with_readonly();
            return self.builder.ins().load(POINTER, flags, slot, 0);
        }
        match self.lowering.symbols[symbol].expect("a symbol that is used was declared") {
            Declared::Data(id) => self.data_address(id),
            Declared::Function(id) => self.function_address(id),
        }
    }

    /// Whether only this module's code can reach a static object, and only by its name.
    fn is_private(&self, symbol: SymbolId) -> bool {
        let symbol = &self.module.symbols[symbol];
        let is_hidden =
            symbol.linkage == Linkage::Internal || self.lowering.plan.options.whole_program;
        is_hidden && symbol.is_defined() && !symbol.address_taken
    }

    fn get_flags(&mut self, object: Object) -> MemFlagsData {
        let region = match object {
            _ if !self.lowering.plan.options.optimize => return MemFlagsData::new().with_notrap(),
            Object::Local(id) if !self.get_local(id).address_taken => {
                Region::Local(self.at.instance, id)
            }
            Object::Symbol(id) if self.is_private(id) => Region::Symbol(id),
            _ => Region::Shared,
        };
        let number = self.references.regions.len().min(MAX_REGIONS);
        let region = *self.references.regions.entry(region).or_insert_with(|| {
            let data = ir::AliasRegionData {
                user_id: number as u32,
                description: "memory".into(),
            };
            self.builder.func.dfg.alias_regions.insert(data)
        });
        MemFlagsData::new()
            .with_notrap()
            .with_alias_region(Some(region))
    }

    /// The bits of a static number that nothing can change.
    fn constant_at(&self, address: Address, scalar: Scalar) -> Option<u64> {
        let Action::SymbolAddress(id) = self.function.body.ops[address.base].action else {
            return None;
        };
        let symbol = &self.module.symbols[id];
        let Definition::Data(data) = &symbol.definition else {
            return None;
        };
        // The C library writes some variables by name, such as an `optind` that the program defines.
        let is_static = symbol.linkage == Linkage::Internal;
        let is_fixed = data.read_only || (is_static && !symbol.address_taken && !symbol.written);
        let folds = is_fixed && !address.volatile && self.lowering.plan.options.optimize;
        data.number_at(address.offset.try_into().ok()?, scalar)
            .filter(|_| folds)
    }

    /// Cranelift has no volatile access, but keeps one that may trap between sequence points.
    fn emit_access<T>(
        &mut self,
        address: Address,
        emit: impl FnOnce(&mut Self, MemFlagsData, Value, i32) -> T,
    ) -> T {
        let base = self.get_value(address.base);
        if !address.volatile {
            let flags = self.get_flags(address.object);
            let (base, offset) = self.guard_address(base, address.offset);
            return emit(self, flags, base, offset);
        }
        self.builder.ins().sequence_point();
        let result = emit(self, MemFlagsData::new(), base, address.offset);
        self.builder.ins().sequence_point();
        result
    }

    fn load_bits(&mut self, address: Address, ty: ir::Type) -> Value {
        self.emit_access(address, |this, flags, base, offset| {
            this.builder.ins().load(ty, flags, base, offset)
        })
    }

    fn store_bits(&mut self, address: Address, bits: Value) {
        self.emit_access(address, |this, flags, base, offset| {
            this.builder.ins().store(flags, bits, base, offset)
        });
    }

    pub fn emit_load(&mut self, address: Address, scalar: Scalar) -> Value {
        let ty = register_type(scalar);
        if let Some(bits) = self.constant_at(address, scalar) {
            return match scalar {
                Scalar::F32 => self.builder.ins().f32const(Ieee32::with_bits(bits as u32)),
                Scalar::F64 => self.builder.ins().f64const(Ieee64::with_bits(bits)),
                _ => self.emit_integer(ty, scalar.wrap_integer(bits as i64)),
            };
        }
        let bits = self.load_bits(address, memory_type(scalar));
        self.extend(bits, scalar, ty)
    }

    pub fn emit_store(&mut self, address: Address, value: Value, scalar: Scalar) {
        let bits = self.truncate_value(value, memory_type(scalar));
        self.store_bits(address, bits);
    }

    /// Copies an object, or clears it if there is nothing to copy from.
    pub fn fill_object(&mut self, action: Action, to: Address, from: Option<Address>, bytes: u32) {
        if library_call(action).is_some() {
            let mut whole = |address: Address| {
                let base = self.get_value(address.base);
                self.builder
                    .ins()
                    .iadd_imm_s(base, i64::from(address.offset))
            };
            let (to, from) = (whole(to), from.map(whole));
            let (helper, source) = match from {
                Some(from) => (self.lowering.memmove, from),
                None => (self.lowering.memset, self.emit_zero(ir::types::I32)),
            };
            let arguments = [to, source, self.emit_integer(POINTER, bytes.into())];
            self.call_function(
                helper.expect("helpers in use were declared"),
                &arguments,
                None,
            );
            return;
        }
        let mut done = 0;
        while done < bytes {
            let width = 1 << (bytes - done).min(8).ilog2();
            let ty = ir::Type::int_with_byte_size(width).expect("the width is 1 to 8 bytes");
            let moved = |address: Address| Address {
                offset: address.offset + done as i32,
                ..address
            };
            let bits = match from {
                Some(from) => self.load_bits(moved(from), ty),
                None => self.emit_zero(ty),
            };
            self.store_bits(moved(to), bits);
            done += u32::from(width);
        }
    }
}
