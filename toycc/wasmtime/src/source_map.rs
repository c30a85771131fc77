//! Tells the plugins what Wasmtime's IR stands for. A `SourceLoc` is the offset of an operator in
//! the Wasm file.

use std::path::Path;
use std::sync::Arc;

use cranelift_codegen::ir::{
    ExternalName, Function, Inst, InstructionData, SourceLoc, UserExternalName,
};
use cranelift_module::FuncId;
use toycc_hooks::{FunctionInfo, HostCalls, SourceLocation, SourceMap};
use wasmparser::{BinaryReader, Operator, OperatorsReader};
use wasmtime_environ::FuncKey;

use crate::binary::{Binary, Body};
use crate::dwarf::LineTable;

/// A module or a component, while it is compiled.
#[derive(Clone)]
pub struct WasmSource(pub Arc<WasmTables>);

pub struct WasmTables {
    pub bytes: Vec<u8>,
    pub binary: Arc<Binary>,
    /// One for each core module.
    pub line_tables: Vec<LineTable>,
    /// The file whose lines are Wasm offsets, such as `<sqlite.wasm>`.
    pub offsets_file: Arc<Path>,
}

impl WasmTables {
    fn get_body(&self, function: FuncId) -> &Body {
        let bodies = &self.binary.bodies;
        &bodies[bodies.partition_point(|body| body.function < function)]
    }

    fn locate_offset(&self, offset: usize) -> SourceLocation {
        SourceLocation {
            file: self.offsets_file.clone(),
            line: offset as u32,
            column: 0,
            inlined_at: Vec::new(),
        }
    }

    /// The operator that `inst` was translated from, if any, and the function that holds it.
    fn read_operator(&self, func: &Function, inst: Inst) -> Option<(Operator<'_>, &Body)> {
        let offset = func.srcloc(inst).bits() as usize;
        let body = self.binary.find_body(offset)?;
        if offset < body.first_operator {
            return None;
        }
        let reader = BinaryReader::new(&self.bytes[offset..body.range.end], offset);
        Some((OperatorsReader::new(reader).read().ok()?, body))
    }
}

/// Whether `call` is a direct one to a routine of Wasmtime's, and not to a Wasm function.
fn calls_builtin(func: &Function, call: Inst) -> bool {
    let (InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. }) =
        func.dfg.insts[call]
    else {
        return false;
    };
    let ExternalName::User(name) = func.dfg.ext_funcs[func_ref].name else {
        return true;
    };
    let name = &func.params.user_named_funcs()[name];
    let key = FuncKey::from_raw_parts(name.namespace, name.index);
    !matches!(key, FuncKey::DefinedWasmFunction(..))
}

impl SourceMap for WasmSource {
    fn locate(&self, function: &FunctionInfo, srcloc: SourceLoc) -> Option<SourceLocation> {
        let body = self.0.get_body(function.id);
        let lines = &self.0.line_tables[body.module];
        let offset = srcloc.bits() as usize;
        lines
            .locate_offset(offset)
            .or_else(|| (!lines.has_function(&body.range)).then(|| self.0.locate_offset(offset)))
    }

    fn locate_definition(&self, function: &FunctionInfo) -> Option<SourceLocation> {
        let body = self.0.get_body(function.id);
        let location = self.0.line_tables[body.module].locate_function(&body.range);
        location.or_else(|| Some(self.0.locate_offset(body.range.start)))
    }

    fn is_synthetic(&self, func: &Function, inst: Inst) -> bool {
        use Operator::*;
        let Some((operator, _)) = self.0.read_operator(func, inst) else {
            return true;
        };
        if func.dfg.insts[inst].opcode().is_call() {
            let is_call = matches!(
                operator,
                Call { .. }
                    | CallIndirect { .. }
                    | CallRef { .. }
                    | ReturnCall { .. }
                    | ReturnCallIndirect { .. }
                    | ReturnCallRef { .. }
            );
            return !is_call || calls_builtin(func, inst);
        }
        !matches!(
            operator,
            If { .. }
                | Br { .. }
                | BrIf { .. }
                | BrTable { .. }
                | BrOnNull { .. }
                | BrOnNonNull { .. }
                | BrOnCast { .. }
                | BrOnCastFail { .. }
        )
    }
}

impl HostCalls for WasmSource {
    fn resolve_callee(&self, name: &UserExternalName) -> Option<FuncId> {
        let FuncKey::DefinedWasmFunction(module, index) =
            FuncKey::from_raw_parts(name.namespace, name.index)
        else {
            return None;
        };
        let module = self.0.binary.modules.get(module.as_u32() as usize)?;
        module.get_defined_function(index.as_u32())
    }

    fn may_switch_threads(&self, func: &Function, call: Inst) -> bool {
        let Some((operator, body)) = self.0.read_operator(func, call) else {
            return true;
        };
        let module = &self.0.binary.modules[body.module];
        let may_leave_module = match operator {
            Operator::Call { function_index } => function_index < module.imported_function_count,
            Operator::CallIndirect { .. } | Operator::CallRef { .. } => module.shares_references,
            _ => true,
        };
        may_leave_module || module.may_tail_call_host() || calls_builtin(func, call)
    }
}
