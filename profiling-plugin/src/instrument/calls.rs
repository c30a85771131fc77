//! Classifies the calls of one function: whose entry count each adds to, and whether it may
//! abandon the frame without the runtime seeing it.

use cranelift_codegen::ir::{ExternalName, Function, Inst, InstructionData};
use cranelift_module::FuncId;
use toycc_hooks::source::{Callee, Derivation, Origins};

use super::module::ModuleState;

/// What the plan records of a call.
#[derive(Clone, Copy, Default)]
pub struct CallFacts {
    /// The index of the callee's source in the plan, if the call is direct and that is known.
    pub callee: Option<u32>,
    /// Whether the call needs a fake edge.
    pub may_not_return: bool,
}

pub struct CallAnalysis<'a> {
    module: &'a ModuleState,
    func: &'a Function,
    derivation: Option<&'a Derivation>,
    own_id: FuncId,
    epoch: u32,
    /// Whether the function is left only by returning, as far as the runtime cannot see otherwise.
    /// Its recursive calls are assumed to.
    pub always_returns: bool,
}

impl<'a> CallAnalysis<'a> {
    /// The analysis of `func`, which has the id `own_id` and began at `epoch`.
    pub fn new(
        module: &'a ModuleState,
        func: &'a Function,
        origins: &'a Origins,
        own_id: FuncId,
        epoch: u32,
    ) -> Self {
        let mut analysis = Self {
            module,
            func,
            derivation: origins.derivation.as_deref(),
            own_id,
            epoch,
            always_returns: true,
        };
        analysis.always_returns = analysis.derivation.is_some() && module.host.is_none() && {
            let mut insts = (func.layout.blocks()).flat_map(|block| func.layout.block_insts(block));
            insts.all(|inst| !analysis.may_abandon_frame(inst))
        };
        analysis
    }

    /// Whether `inst`, which is no call, may trap without the runtime seeing it.
    pub fn may_trap_unobserved(&self, inst: Inst) -> bool {
        let data = &self.func.dfg.insts[inst];
        !self.module.target.maps_frames
            && (data.opcode().can_trap() || data.memflags_trap_code(&self.func.dfg).is_some())
    }

    fn may_abandon_frame(&self, inst: Inst) -> bool {
        match self.func.dfg.insts[inst].opcode().is_call() {
            true => self.classify_call(inst, None).may_not_return,
            false => self.may_trap_unobserved(inst),
        }
    }

    /// The facts about `call`, which a front end's tables show as a call to `shown_callee`.
    pub fn classify_call(&self, call: Inst, shown_callee: Option<&Callee>) -> CallFacts {
        let mut facts = match self.derivation {
            Some(derivation) => self.classify_from_ir(call, derivation),
            None => CallFacts {
                callee: match shown_callee {
                    Some(Callee::Defined(source)) => Some(source.as_u32()),
                    _ => None,
                },
                may_not_return: (self.module.call_graph.as_ref().zip(shown_callee))
                    .is_some_and(|(graph, callee)| graph.may_leave(callee)),
            },
        };
        if let Some(host) = &self.module.host {
            facts.may_not_return = host.has_exceptions;
        } else if !self.module.target.maps_frames {
            // In an object, a signal or another thread's `exit` may end any call.
            facts.may_not_return |=
                self.derivation.is_none() || self.module.target.storage.is_in_object();
        }
        facts
    }

    fn classify_from_ir(&self, call: Inst, derivation: &Derivation) -> CallFacts {
        let (InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. }) =
            self.func.dfg.insts[call]
        else {
            return CallFacts {
                callee: None,
                may_not_return: true,
            };
        };
        let callee = derivation.callees[func_ref];
        let always_returns = match callee {
            Some(id) if id == self.own_id => self.always_returns,
            Some(id) => self.module.always_returns(id, self.epoch),
            None => matches!(
                self.func.dfg.ext_funcs[func_ref].name,
                ExternalName::LibCall(_)
            ),
        };
        let source = callee.and_then(|id| self.module.described_sources[id]);
        CallFacts {
            callee: source.map(|source| source.as_u32()),
            may_not_return: !always_returns,
        }
    }
}
