//! Tells the plugins where a module's code goes.

use cranelift_jit::JITModule;
use cranelift_module::Module;
use cranelift_object::ObjectModule;

/// Where a module's code goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModuleKind {
    /// Into an object file.
    Object,
    /// Into this process. There is no thread-local data, and no unwind table.
    Jit,
    /// Back to a compiler that has only a `Context`. Nothing can be declared or defined.
    Detached,
    /// Back to a host that links it, through a [`HostedModule`](crate::HostedModule). Nothing can
    /// be declared or defined.
    Hosted {
        /// Whether the code runs only in this process, and is never saved.
        runs_in_process: bool,
    },
    /// The module is a `dyn Module`, so the destination is unknown.
    Unknown,
}

/// A [`Module`] that a [`HookedModule`](crate::HookedModule) can wrap.
///
/// Implement it for a compiler's own wrapper type. Functions then reach that type through
/// `define_function_bytes`. An object module ends with
/// [`finish_with`](crate::HookedModule::finish_with).
pub trait ModuleBackend: Module {
    /// Where the module's code goes: [`ModuleKind::Object`] or [`ModuleKind::Jit`].
    fn kind(&self) -> ModuleKind;
}

impl ModuleBackend for ObjectModule {
    fn kind(&self) -> ModuleKind {
        ModuleKind::Object
    }
}

impl ModuleBackend for JITModule {
    fn kind(&self) -> ModuleKind {
        ModuleKind::Jit
    }
}

impl ModuleBackend for dyn Module + '_ {
    fn kind(&self) -> ModuleKind {
        ModuleKind::Unknown
    }
}

impl<M: ModuleBackend + ?Sized> ModuleBackend for Box<M> {
    fn kind(&self) -> ModuleKind {
        (**self).kind()
    }
}

impl<M: ModuleBackend + ?Sized> ModuleBackend for &mut M {
    fn kind(&self) -> ModuleKind {
        (**self).kind()
    }
}
