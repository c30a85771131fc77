//! `-discard-tables`: gives the plugins only Toy's IR and a source map, as any compiler can.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use cranelift_codegen::ir::SourceLoc;
use cranelift_module::FuncId;
use toycc_hooks::source::{InstanceId, Location, Origins, Place, SourceProgram};
use toycc_hooks::{FunctionInfo, InlinedFrame, SourceLocation, SourceMap};

/// For each function that has been translated, its definition and the meaning of its `SourceLoc`s.
#[derive(Clone, Default)]
pub struct ToySourceMap(Arc<RwLock<HashMap<FuncId, FunctionLocations>>>);

type FunctionLocations = (SourceLocation, Vec<SourceLocation>);

impl ToySourceMap {
    pub fn add_function(&self, id: FuncId, program: &SourceProgram, origins: &Origins) {
        let get_function = |instance| &program.functions[origins.instances[instance].function];
        let convert_place = |place: Place| {
            SourceLocation::new(&program.files[place.file].path, place.line, place.column)
        };
        let convert_location = |location: &Location| {
            let mut converted = convert_place(location.place);
            let mut instance = location.instance;
            while let Some(call) = origins.instances[instance].inlined_at {
                let call_place = origins.get_call_place(program, instance).map(convert_place);
                converted
                    .inlined_at
                    .extend(call_place.map(|site| InlinedFrame {
                        callee: get_function(instance).name.as_str().into(),
                        file: site.file,
                        line: site.line,
                        column: site.column,
                    }));
                instance = call.instance;
            }
            converted
        };
        let definition = convert_place(get_function(InstanceId::ROOT).place);
        let locations = origins.locations.iter().map(convert_location).collect();
        let mut functions = self.0.write().unwrap_or_else(PoisonError::into_inner);
        functions.insert(id, (definition, locations));
    }
}

impl SourceMap for ToySourceMap {
    fn locate(&self, function: &FunctionInfo, srcloc: SourceLoc) -> Option<SourceLocation> {
        let functions = self.0.read().unwrap_or_else(PoisonError::into_inner);
        functions
            .get(&function.id)?
            .1
            .get(srcloc.bits() as usize)
            .cloned()
    }

    fn locate_definition(&self, function: &FunctionInfo) -> Option<SourceLocation> {
        let functions = self.0.read().unwrap_or_else(PoisonError::into_inner);
        Some(functions.get(&function.id)?.0.clone())
    }
}
