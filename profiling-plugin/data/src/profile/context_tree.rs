//! The calling contexts of a profile (`-fprofile=contexts`): a function's counts, kept apart for
//! each chain of call sites that led to it. Inlined calls are expanded and nothing is compressed.

use super::Profile;

/// One function, as reached through one chain of calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Context {
    /// An index into [`Profile::functions`].
    pub function: u32,
    /// How it was reached.
    pub caller: Caller,
    /// How often each of the function's nodes began here. Over a function's contexts, these add up
    /// to [`Node::count`](super::Node::count).
    pub counts: Vec<u64>,
}

/// How a [`Context`] was reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Caller {
    /// From outside the program, as `main` and a thread's first function are.
    Outside,
    /// By a call instruction, perhaps through a pointer or by way of C code such as `qsort`.
    Call(CallSite),
    /// By a call that the compiler inlined.
    Inlined(CallSite),
    /// By any chain for which the program had no room left. Reports must say so.
    Folded,
}

impl Caller {
    /// The call, if it is known.
    pub fn site(self) -> Option<CallSite> {
        match self {
            Self::Call(site) | Self::Inlined(site) => Some(site),
            Self::Outside | Self::Folded => None,
        }
    }
}

/// A call, in one context of the function that makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallSite {
    /// An index into [`Profile::contexts`], less than the callee's own.
    pub context: u32,
    /// The node that the call ends, in that context's function.
    pub node: u32,
}

impl Context {
    /// How often the function was called in this context.
    pub fn calls(&self) -> u64 {
        self.counts.first().copied().unwrap_or(0)
    }

    /// The statements that began in this context, without those of its callees.
    pub fn statements_run(&self, profile: &Profile) -> u64 {
        let nodes = &profile.functions[self.function as usize].nodes;
        let weigh = |(node, &count): (&super::Node, &u64)| {
            count.saturating_mul(node.statements.len() as u64)
        };
        nodes
            .iter()
            .zip(&self.counts)
            .map(weigh)
            .fold(0, u64::saturating_add)
    }
}
