//! Runs the plugins for a host that generates IR on its own threads and links the code itself, as
//! Wasmtime does.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context as _, anyhow, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{Function, Inst, SourceLoc, TrapCode, UserExternalName};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_entity::PrimaryMap;
use cranelift_module::FuncId;

use crate::detached::NoModule;
use crate::function::{FunctionInput, PendingFunction};
use crate::pipeline::Pipeline;
use crate::source::Reach;
use crate::{FunctionInfo, Hooks, ModuleDescription, ModuleKind, Outcome, Result};

/// What a host knows about a module before it compiles any function.
pub struct HostDescription {
    /// Identifies the module in an [`AbandonedFrame`].
    pub id: HostedModuleId,
    /// Every function of the module, imported ones included.
    pub functions: PrimaryMap<FuncId, HostedFunction>,
    /// Whether the code runs only in this process, and is never saved.
    pub runs_in_process: bool,
    /// The file that the module ends up in, if that is not always `Console::output`.
    pub output: Option<PathBuf>,
    /// Whether an exception may unwind frames of the module without the host reporting them.
    pub has_exceptions: bool,
    /// What the host knows about the calls in its IR.
    pub calls: Arc<dyn HostCalls>,
}

/// Identifies a module among those that one host has compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HostedModuleId(pub u64);

/// What a host knows about the calls in its IR.
pub trait HostCalls: Send + Sync {
    /// The function of the module that `name` refers to.
    fn resolve_callee(&self, name: &UserExternalName) -> Option<FuncId>;

    /// Whether `call`, an instruction of `func`, may return on another thread than it was made on.
    /// That is so if it enters the host, which may move a suspended stack.
    fn may_switch_threads(&self, func: &Function, call: Inst) -> bool;
}

/// A frame that will never return, because a trap or a host error has unwound it.
#[derive(Clone, Copy, Debug)]
pub struct AbandonedFrame {
    /// The module of the frame's function.
    pub module: HostedModuleId,
    /// The function.
    pub function: FuncId,
    /// The source location of the instruction that the frame stopped at.
    pub srcloc: SourceLoc,
    /// What that instruction was doing.
    pub cause: StopCause,
}

/// Why an [`AbandonedFrame`] stopped where it did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    /// It was in a call.
    Call,
    /// It trapped with this code, by itself or in a routine of the host's.
    Trap(TrapCode),
    /// It had called the host to check a deadline or its fuel.
    Preemption,
    /// It wrote to this address, which a plugin had write-protected.
    WriteFault(usize),
}

/// A function of a [`HostDescription`].
#[derive(Clone, Debug)]
pub struct HostedFunction {
    /// Its name in reports. Several functions may have the same.
    pub name: String,
    /// Whether it is defined outside the module.
    pub is_imported: bool,
    /// Who can call it.
    pub reach: Reach,
    /// Whether the host, or another module, may call it.
    pub is_entry_point: bool,
    /// The functions that it calls directly.
    pub callees: Vec<FuncId>,
}

/// A module whose functions the host compiles in any order, on any thread. The serial hooks still
/// run in the order of the functions, so the output does not depend on the host's schedule.
pub struct HostedModule {
    isa: OwnedTargetIsa,
    description: HostDescription,
    /// `None` for an imported function. The outcome is `None` until the function is compiled.
    slots: PrimaryMap<FuncId, Option<FunctionSlot>>,
}

type FunctionSlot = Mutex<(PendingFunction, Option<Outcome>)>;

#[cfg(feature = "single-compile")]
impl HostedModule {
    /// Begins the module, and each function that `description` defines.
    pub fn begin(
        hooks: &mut Hooks,
        isa: OwnedTargetIsa,
        description: HostDescription,
    ) -> Result<Self> {
        let module = &mut NoModule::new(&*isa);
        let kind = ModuleKind::Hosted {
            runs_in_process: description.runs_in_process,
        };
        let module_description = ModuleDescription {
            output: description.output.as_deref(),
            ..ModuleDescription::default()
        };
        hooks.begin_module(module, kind, &module_description, Some(&description))?;
        let mut slots = PrimaryMap::with_capacity(description.functions.len());
        for (id, function) in description.functions.iter() {
            if function.is_imported {
                slots.push(None);
                continue;
            }
            let info = FunctionInfo {
                id,
                name: function.name.clone(),
                source: None,
            };
            let pending = hooks.begin_function(module, info, None)?;
            slots.push(Some(Mutex::new((pending, None))));
        }
        Ok(Self {
            isa,
            description,
            slots,
        })
    }

    /// Compiles the function `id` from `context.func`, and returns its entry for Cranelift's
    /// incremental cache. `hooks` are those that began the module.
    pub fn compile(&self, hooks: &Hooks, id: FuncId, context: &mut Context) -> Result<Vec<u8>> {
        let slot = self.slots.get(id).and_then(Option::as_ref);
        let slot = slot.with_context(|| format!("the module does not define {id}"))?;
        let (pending, outcome) = &mut *slot.lock().unwrap_or_else(PoisonError::into_inner);
        let name = &self.description.functions[id].name;
        ensure!(outcome.is_none(), "`{name}` is compiled a second time");

        let resolve_callee = |name: &UserExternalName| {
            let callee = self.description.calls.resolve_callee(name)?;
            Some((callee, self.description.functions.get(callee)?.name.clone()))
        };
        let pipeline = Pipeline::new(hooks, &*self.isa, &resolve_callee);
        let input = &mut FunctionInput {
            context,
            control: &mut ControlPlane::default(),
            origins: None,
            is_patchable: true,
            needs_cache_entry: true,
        };
        let result = pending
            .record_spans(|pending, recorder| pipeline.compile_function(pending, recorder, input));
        let result = result.and_then(|compiled| {
            ensure!(
                compiled.placement.relocs.len() == compiled.code.buffer.relocs().len(),
                "a plugin changed the relocations of `{name}`, which its host links"
            );
            crate::stencil::encode_cache_entry(&context.func, &compiled)
        });
        *outcome = Some(Outcome::of(&result));
        result
    }

    /// Ends each function in order, and then the module. Fails if a function was never compiled.
    pub fn finish(self, hooks: &mut Hooks) -> Result<()> {
        let module = &mut NoModule::new(&*self.isa);
        let mut first_missing = None;
        for slot in self.slots.into_iter().filter_map(|(_, slot)| slot) {
            let (pending, outcome) = slot.into_inner().unwrap_or_else(PoisonError::into_inner);
            if outcome.is_none() && first_missing.is_none() {
                first_missing = Some(pending.function.name.clone());
            }
            hooks.end_function(module, pending, None, outcome.unwrap_or(Outcome::Failed))?;
        }
        hooks.end_module(None, None)?;
        first_missing.map_or(Ok(()), |name| {
            Err(anyhow!("the host did not pass `{name}` to the plugins"))
        })
    }
}
