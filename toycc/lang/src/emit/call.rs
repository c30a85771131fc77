//! Emits calls, and the references to other symbols that a function makes.
//!
//! Cranelift has no variadic calls. On aarch64 Linux they are like any other. On x86-64 the callee
//! saves its float arguments only if `al` is not zero, so such a call goes through a stub that
//! sets it, with the real target as a last argument on the stack.

use cranelift_codegen::ir::{self, AbiParam, FuncRef, Inst, InstBuilder, SigRef, Value};
use cranelift_module::{DataId, FuncId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::function::Emitter;
use super::memory::Region;
use super::select::Lifetime;
use super::{POINTER, register_type};
use crate::flow::body::{Call, Node, Target};
use crate::scalar::Scalar;

const X86_INTEGER_REGISTERS: usize = 6;
const X86_FLOAT_REGISTERS: usize = 8;

/// The namespaces of `cranelift-module`'s external names.
const FUNCTIONS: u32 = 0;
const DATA: u32 = 1;

type Arguments = SmallVec<[Value; 8]>;

/// A function's preamble, with each entry made once.
#[derive(Default)]
pub struct References {
    signatures: FxHashMap<(SmallVec<[ir::Type; 8]>, Option<ir::Type>), SigRef>,
    functions: FxHashMap<(FuncId, SigRef), FuncRef>,
    data: FxHashMap<DataId, ir::GlobalValue>,
    pub regions: FxHashMap<Region, ir::AliasRegion>,
}

/// How many arguments x86-64 passes on the stack.
pub fn stack_words(arguments: impl ExactSizeIterator<Item = Scalar>) -> usize {
    let all = arguments.len();
    let floats = arguments.filter(|scalar| scalar.is_float()).count();
    floats.saturating_sub(X86_FLOAT_REGISTERS)
        + (all - floats).saturating_sub(X86_INTEGER_REGISTERS)
}

/// `mov al, 8; jmp [rsp + offset]`, to the address that follows `words` stack arguments.
pub fn variadic_stub(words: usize) -> Vec<u8> {
    let offset = 8 * (words as u32 + 1);
    [
        &[0xb0, X86_FLOAT_REGISTERS as u8, 0xff, 0xa4, 0x24][..],
        &offset.to_le_bytes(),
    ]
    .concat()
}

impl Emitter<'_> {
    pub fn emit_call(&mut self, node: &Node, call: &Call) {
        let mut arguments: Arguments = call
            .arguments
            .iter()
            .map(|&it| self.get_value(it))
            .collect();
        let mut result = call.result.map(register_type);
        if let Some(callee) = self.module.get_callee(node) {
            // Another file may have declared it otherwise than it is defined.
            let callee = &self.module.functions[callee];
            let requested = callee
                .parameters
                .iter()
                .filter_map(|&it| callee.body.locals[it].scalar);
            let fit = |(index, scalar)| {
                self.coerce_value(arguments.get(index).copied(), register_type(scalar))
            };
            arguments = requested.enumerate().map(fit).collect();
            result = callee.result.map(register_type);
        }
        let inst = match call.target {
            _ if self.module.needs_variadic_stub(node) => {
                self.call_variadic(call, arguments, result)
            }
            Target::Direct(symbol) => {
                self.call_function(self.lowering.func_id(symbol), &arguments, result)
            }
            Target::Indirect(pointer) => {
                let (signature, pointer) = (
                    self.import_signature(&arguments, result),
                    self.get_value(pointer),
                );
                self.builder
                    .ins()
                    .call_indirect(signature, pointer, &arguments)
            }
        };
        self.origins.calls[inst] = Some(self.at);
        let returned = self.builder.inst_results(inst).first().copied();
        self.set_result(call, returned);
    }

    fn call_variadic(
        &mut self,
        call: &Call,
        mut arguments: Arguments,
        result: Option<ir::Type>,
    ) -> Inst {
        let scalars = call
            .arguments
            .iter()
            .map(|&it| self.function.body.ops[it].scalar);
        let stub = self.lowering.variadic_stubs[&stack_words(scalars.clone())];
        for _ in scalars.filter(|scalar| !scalar.is_float()).count()..X86_INTEGER_REGISTERS {
            arguments.push(self.emit_zero(POINTER));
        }
        arguments.push(match call.target {
            Target::Direct(symbol) => self.symbol_address(symbol),
            Target::Indirect(pointer) => self.get_value(pointer),
        });
        self.call_function(stub, &arguments, result)
    }

    /// Hands what a callee returned to the node after the call.
    pub fn set_result(&mut self, call: &Call, returned: Option<Value>) {
        if let Some(scalar) = call.result {
            let value = self.receive_value(returned, scalar);
            let variable = self.get_variable(0, register_type(scalar));
            self.define_variable(variable, value, Lifetime::Passing);
        }
    }

    /// Takes a value from across a call, where C need not have extended a narrow one.
    pub fn receive_value(&mut self, value: Option<Value>, scalar: Scalar) -> Value {
        let value = self.coerce_value(value, register_type(scalar));
        self.narrow_value(value, scalar)
    }

    /// Keeps the IR well typed when the two sides of a call disagree, which C leaves undefined.
    fn coerce_value(&mut self, value: Option<Value>, ty: ir::Type) -> Value {
        match value.map(|value| (value, self.type_of(value))) {
            Some((value, given)) if given == ty => value,
            Some((value, ir::types::I32)) if ty.is_int() => self.extend(value, Scalar::I32, ty),
            Some((value, ir::types::I64)) if ty.is_int() => self.truncate_value(value, ty),
            _ => self.emit_zero(ty),
        }
    }

    pub fn call_function(
        &mut self,
        id: FuncId,
        arguments: &[Value],
        result: Option<ir::Type>,
    ) -> Inst {
        let signature = self.import_signature(arguments, result);
        let callee = self.function_reference(id, signature);
        self.builder.ins().call(callee, arguments)
    }

    pub fn function_address(&mut self, id: FuncId) -> Value {
        let signature = self.import_signature(&[], None);
        let function = self.function_reference(id, signature);
        self.builder.ins().func_addr(POINTER, function)
    }

    pub fn data_address(&mut self, id: DataId) -> Value {
        let data = *self.references.data.entry(id).or_insert_with(|| {
            let name = external_name(self.builder.func, DATA, id.as_u32());
            let symbol = ir::GlobalValueData::Symbol {
                name,
                offset: 0.into(),
                colocated: true,
                tls: false,
            };
            self.builder.create_global_value(symbol)
        });
        self.builder.ins().symbol_value(POINTER, data)
    }

    fn import_signature(&mut self, arguments: &[Value], result: Option<ir::Type>) -> SigRef {
        let types = arguments.iter().map(|&value| self.type_of(value)).collect();
        *self
            .references
            .signatures
            .entry((types, result))
            .or_insert_with_key(|(types, _)| {
                self.builder.import_signature(ir::Signature {
                    params: types.iter().copied().map(AbiParam::new).collect(),
                    returns: result.into_iter().map(AbiParam::new).collect(),
                    call_conv: self.lowering.config.default_call_conv,
                })
            })
    }

    /// Even an import is called as if near: the linker adds a PLT entry where one is needed.
    fn function_reference(&mut self, id: FuncId, signature: SigRef) -> FuncRef {
        *self
            .references
            .functions
            .entry((id, signature))
            .or_insert_with(|| {
                let name = external_name(self.builder.func, FUNCTIONS, id.as_u32());
                self.builder.import_function(ir::ExtFuncData {
                    name,
                    signature,
                    colocated: true,
                    patchable: false,
                })
            })
    }
}

fn external_name(function: &mut ir::Function, namespace: u32, index: u32) -> ir::ExternalName {
    ir::ExternalName::user(
        function.declare_imported_user_function(ir::UserExternalName { namespace, index }),
    )
}
