//! Declares a corpus's functions in a module, and points their references at its symbols.

use std::collections::HashMap;

use cranelift_codegen::ir::{ExternalName, Function, GlobalValueData, Signature, UserExternalName};
use cranelift_module::{FuncId, FuncOrDataId, Linkage, Module};
use toycc_hooks::Result;

use super::read::Loaded;

/// A second function called `f` becomes `f.2`. A name that no function has is imported.
pub fn declare_functions(
    functions: &mut [Loaded],
    module: &mut impl Module,
) -> Result<Vec<FuncId>> {
    let mut ids = Vec::new();
    let mut defined = HashMap::new();
    let mut copies = HashMap::new();
    for Loaded { func, name, .. } in &*functions {
        let mut symbol = name.clone();
        while module.get_name(&symbol).is_some() {
            let copies = copies.entry(name).or_insert(1);
            *copies += 1;
            symbol = format!("{name}.{copies}");
        }
        let id = module.declare_function(&symbol, Linkage::Export, &func.signature)?;
        defined.entry(func.name.to_string()).or_insert(id);
        ids.push(id);
    }
    for Loaded { func, .. } in functions {
        redirect_references(func, |name, kind| {
            let symbol = name.trim_start_matches('%');
            let known = defined
                .get(name)
                .filter(|_| kind == Kind::Function)
                .map(|&id| FuncOrDataId::Func(id));
            Ok(match (known.or_else(|| module.get_name(symbol)), kind) {
                (Some(id), _) => id,
                (None, Kind::Function) => {
                    let signature = Signature::new(module.isa().default_call_conv());
                    FuncOrDataId::Func(module.declare_function(
                        symbol,
                        Linkage::Import,
                        &signature,
                    )?)
                }
                (None, Kind::Data { tls }) => {
                    FuncOrDataId::Data(module.declare_data(symbol, Linkage::Import, true, tls)?)
                }
            })
        })?;
    }
    Ok(ids)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Function,
    Data { tls: bool },
}

fn redirect_references(
    func: &mut Function,
    mut resolve: impl FnMut(&str, Kind) -> Result<FuncOrDataId>,
) -> Result<()> {
    let base = func.params.base_srcloc();
    let old = std::mem::replace(&mut func.params, Function::new().params);
    if !base.is_default() {
        func.params.ensure_base_srcloc(base);
    }
    let stencil = &mut func.stencil;
    let calls = stencil
        .dfg
        .ext_funcs
        .values_mut()
        .map(|callee| (&mut callee.name, Kind::Function));
    let data = stencil
        .global_values
        .values_mut()
        .filter_map(|value| match value {
            GlobalValueData::Symbol { name, tls, .. } => Some((name, Kind::Data { tls: *tls })),
            _ => None,
        });
    for (name, kind) in calls.chain(data) {
        let text = match name {
            // The text format gives a symbol's number without its name.
            ExternalName::User(number) => old
                .user_named_funcs()
                .get(*number)
                .map_or_else(|| number.to_string(), ToString::to_string),
            ExternalName::TestCase(name) => name.to_string(),
            ExternalName::LibCall(_) | ExternalName::KnownSymbol(_) => continue,
        };
        let symbol = match resolve(&text, kind)? {
            FuncOrDataId::Func(id) => UserExternalName::new(0, id.as_u32()),
            FuncOrDataId::Data(id) => UserExternalName::new(1, id.as_u32()),
        };
        *name = ExternalName::User(func.params.ensure_user_func_name(symbol));
    }
    Ok(())
}
