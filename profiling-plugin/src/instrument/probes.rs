//! What a module declares and defines for `-fprofile=contexts` and `-fprofile=events`. Both count
//! edges as usual, and add the code of [`toyprof_runtime::probes`] around calls and returns.

use std::mem::offset_of;

use anyhow::{Context, Result};
use cranelift_codegen::CompiledCode;
use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, FuncRef, Function, GlobalValue, GlobalValueData,
    Signature, StackSlot, UserExternalName, types,
};
use cranelift_codegen::isa::CallConv;
use cranelift_module::{DataDescription, DataId, FuncId, Linkage, Module};
use toyprof_format::FunctionPlan;
use toyprof_runtime::descriptor::{PendingValue, Purpose, Site, Storage};
use toyprof_runtime::probes::{self, ContextFunction, ContextRecord};

use super::Mode;
use super::sites::SiteTable;

const ACCUMULATORS_SYMBOL: &str = "toyprof_accounts";

/// A module's share of a mode that has probes.
pub enum Probes {
    Contexts {
        add_context: FuncId,
        /// The functions and counters so far.
        functions: u32,
        counters: u32,
        /// The size of one record of each of those functions.
        record_bytes: u64,
    },
    Events {
        charge: FuncId,
        accumulators: DataId,
    },
}

impl Probes {
    /// Declares what `mode` needs in `module`; `None` if it has no probes.
    pub fn declare(mode: Mode, module: &mut dyn Module) -> Result<Option<Self>> {
        if !matches!(mode, Mode::Contexts | Mode::Events) {
            return Ok(None);
        }
        let name = if mode == Mode::Contexts {
            probes::ADD_CONTEXT
        } else {
            probes::CHARGE
        };
        let routine = module.declare_function(name, Linkage::Import, &create_signature(mode))?;
        Ok(Some(match mode {
            Mode::Contexts => Self::Contexts {
                add_context: routine,
                functions: 0,
                counters: 0,
                record_bytes: 0,
            },
            // The object writer defines the accumulators, once the number of functions is known.
            _ => Self::Events {
                charge: routine,
                accumulators: module.declare_data(
                    ACCUMULATORS_SYMBOL,
                    Linkage::Import,
                    true,
                    false,
                )?,
            },
        }))
    }

    /// Makes the runtime's routine and the data that it takes known to a function. `own_data` is
    /// that function's [`ContextFunction`].
    pub fn import_routine(
        &self,
        func: &mut Function,
        own_data: Option<DataId>,
    ) -> (FuncRef, GlobalValue) {
        const FUNCTION_NAMESPACE: u32 = 0;
        let (routine, mode, data) = match *self {
            Self::Contexts { add_context, .. } => (
                add_context,
                Mode::Contexts,
                own_data.expect("declared when the function began"),
            ),
            Self::Events {
                charge,
                accumulators,
            } => (charge, Mode::Events, accumulators),
        };
        let name = func.declare_imported_user_function(UserExternalName::new(
            FUNCTION_NAMESPACE,
            routine.as_u32(),
        ));
        let signature = func.import_signature(create_signature(mode));
        let routine = ExtFuncData {
            name: ExternalName::user(name),
            signature,
            colocated: true,
            patchable: false,
        };
        (func.import_function(routine), data_symbol(func, data))
    }

    /// Fills in the next function's [`ContextFunction`].
    pub fn describe_function(
        &mut self,
        module: &mut dyn Module,
        id: FuncId,
        plan: &FunctionPlan,
        description: &mut DataDescription,
    ) {
        let Self::Contexts {
            functions,
            counters,
            record_bytes,
            ..
        } = self
        else {
            return;
        };
        let sites = plan.nodes.iter().filter(|node| node.calls).count();
        let fields = [
            (offset_of!(ContextFunction, index), *functions),
            (offset_of!(ContextFunction, first_counter), *counters),
            (
                offset_of!(ContextFunction, counters),
                plan.counter_count() as u32,
            ),
            (offset_of!(ContextFunction, sites), sites as u32),
        ];
        let mut bytes = [0; size_of::<ContextFunction>()];
        for (at, value) in fields {
            bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
        }
        description.define(bytes.into());
        let code = module.declare_func_in_data(id, description);
        description.write_function_addr(offset_of!(ContextFunction, code) as u32, code);

        *functions += 1;
        *counters += plan.counter_count() as u32;
        *record_bytes += ContextRecord::counter_offset(sites, plan.counter_count()) as u64;
    }
}

fn create_signature(mode: Mode) -> Signature {
    let pointer = vec![AbiParam::new(types::I64)];
    match mode {
        Mode::Contexts => Signature {
            params: pointer,
            returns: Vec::new(),
            call_conv: CallConv::PreserveAll,
        },
        _ => Signature {
            params: pointer.clone(),
            returns: pointer,
            call_conv: CallConv::SystemV,
        },
    }
}

/// Makes a data object of the module known to a function, as the module itself would.
pub fn data_symbol(func: &mut Function, data: DataId) -> GlobalValue {
    const DATA_NAMESPACE: u32 = 1;
    let name =
        func.declare_imported_user_function(UserExternalName::new(DATA_NAMESPACE, data.as_u32()));
    func.create_global_value(GlobalValueData::Symbol {
        name: ExternalName::user(name),
        offset: 0.into(),
        colocated: true,
        tls: false,
    })
}

/// Tells the runtime that every frame which has begun holds the address of its record in `slot`.
pub fn hold_record(sites: &SiteTable, code: &CompiledCode, slot: StackSlot) -> Result<SiteTable> {
    const FRAME_POINTER_TO_CFA: i64 = 16;
    let frame = code
        .buffer
        .frame_layout()
        .context("Cranelift did not describe the frame")?;
    let below = i64::from(frame.frame_to_fp_offset) + FRAME_POINTER_TO_CFA;
    let at = (i64::from(frame.stackslots[slot].offset) - below).try_into()?;
    let record = PendingValue {
        bias: 0,
        counter: 0,
        at,
        storage: Storage::Stack,
        purpose: Purpose::Context,
    };
    let mut table = SiteTable::default();
    for (site, pending) in sites.entries() {
        // It comes first, since reading a counter needs it.
        let record = Some(record).filter(|_| site.point != Site::NOWHERE);
        table.push(
            site.offset,
            site.point,
            record.into_iter().chain(pending.iter().copied()),
        );
    }
    Ok(table)
}
