//! The engine that a host uses in place of Wasmtime's own.

use std::any::Any;
use std::num::NonZero;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use anyhow::{Context, Result, ensure};
use cranelift_codegen::isa::OwnedTargetIsa;
use toycc_hooks::{Hooks, HostedModuleId, Needs, StopCause};
use wasmtime::component::Component;
use wasmtime::{AsContext, Config, Engine, Module, WasmBacktrace};

use crate::binary::{self, Binary};
use crate::compile::{Compilation, SharedHooks, convert_error, lock_hooks};
use crate::traps::{self, FrameResolver};
use crate::{isa, logger};

/// A return address and a frame pointer.
const MIN_FRAME_BYTES: usize = 16;

/// A Wasmtime [`Engine`], which it dereferences to, whose modules go through the plugins. A clone
/// refers to the same engine and plugins.
#[derive(Clone)]
pub struct HookedEngine(Arc<EngineState>);

struct EngineState {
    engine: Engine,
    isa: OwnedTargetIsa,
    hooks: SharedHooks,
    reports_traps: bool,
    /// Held throughout a compilation, since plugins take one module at a time.
    compiler: Mutex<CompilerState>,
    resolver: Mutex<FrameResolver>,
}

#[derive(Default)]
struct CompilerState {
    thread_count: Option<NonZero<usize>>,
    module_count: u64,
    /// Keeps each code image at its address, by which frames are resolved.
    retained_images: Vec<Box<dyn Any + Send>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl HookedEngine {
    /// An engine with the settings of `config`. Fails, naming the setting, if the plugins do not
    /// support one. If a plugin follows traps, backtraces are not limited to 20 frames.
    pub fn new(config: &Config, hooks: Hooks) -> Result<Self> {
        let needs = hooks.needs();
        let mut engine = Engine::new(config).map_err(convert_error)?;
        if !needs.is_empty() {
            isa::check_config(&engine, needs)?;
            logger::install_capturing_logger()?;
        }
        let reports_traps = needs.contains(Needs::TRAPS);
        if reports_traps {
            let max_frame_count = engine.get_max_wasm_stack() / MIN_FRAME_BYTES + 1;
            let mut config = config.clone();
            config.wasm_backtrace_max_frames(NonZero::new(max_frame_count));
            engine = Engine::new(&config).map_err(convert_error)?;
        }
        Ok(Self(Arc::new(EngineState {
            isa: isa::rebuild_isa(&engine)?,
            engine,
            hooks: Arc::new(RwLock::new(hooks)),
            reports_traps,
            compiler: Mutex::default(),
            resolver: Mutex::default(),
        })))
    }

    /// Compiles on `thread_count` threads from now on. The default is one for each core.
    pub fn set_thread_count(&self, thread_count: NonZero<usize>) {
        lock(&self.0.compiler).thread_count = Some(thread_count);
    }

    /// The plugins, for their reports. Compilations and traps wait until the guard is dropped.
    pub fn lock_hooks(&self) -> impl DerefMut<Target = Hooks> {
        lock_hooks(&self.0.hooks)
    }

    /// Does what `Engine::precompile_module` or `precompile_component` does. `path` names `bytes`
    /// in reports. A plugin whose code runs only in this process, as counters do, is an error.
    pub fn precompile(&self, path: impl AsRef<Path>, bytes: &[u8]) -> Result<Vec<u8>> {
        let compiler = &mut lock(&self.0.compiler);
        Ok(self
            .compile_binary(compiler, path.as_ref(), bytes, false)?
            .0)
    }

    /// Does what `Module::new` does. `path` names `bytes` in reports.
    pub fn load_module(&self, path: impl AsRef<Path>, bytes: &[u8]) -> Result<Module> {
        let path = path.as_ref();
        ensure!(
            !binary::is_component(bytes),
            "{}: a component, not a core module",
            path.display()
        );
        self.load_artifact(path, bytes, |artifact| {
            // SAFETY: an engine with the same settings has just produced the artifact.
            let module = unsafe { Module::deserialize(self, artifact) }?;
            Ok((module.image_range().start as usize, module))
        })
    }

    /// Does what `Component::new` does. `path` names `bytes` in reports.
    pub fn load_component(&self, path: impl AsRef<Path>, bytes: &[u8]) -> Result<Component> {
        let path = path.as_ref();
        ensure!(
            binary::is_component(bytes),
            "{}: not a component",
            path.display()
        );
        self.load_artifact(path, bytes, |artifact| {
            // SAFETY: an engine with the same settings has just produced the artifact.
            let component = unsafe { Component::deserialize(self, artifact) }?;
            Ok((component.image_range().start as usize, component))
        })
    }

    /// Tells the plugins which frames `result` has abandoned, if it is a trap or a host error, and
    /// returns it. Pass it the result of every call into `store`, instantiation included.
    pub fn record_trap<T>(
        &self,
        result: wasmtime::Result<T>,
        store: impl AsContext,
    ) -> wasmtime::Result<T> {
        if let Err(error) = &result
            && let Some(backtrace) = error.downcast_ref::<WasmBacktrace>()
            && self.0.reports_traps
        {
            let live_frame_count = WasmBacktrace::force_capture(store).frames().len();
            self.record_backtrace(backtrace, live_frame_count, traps::find_stop_cause(error));
        }
        result
    }

    /// Tells the plugins that the frames of `backtrace` are abandoned, apart from its outermost
    /// `live_frame_count`. `cause` is why the innermost stopped.
    pub fn record_backtrace(
        &self,
        backtrace: &WasmBacktrace,
        live_frame_count: usize,
        cause: StopCause,
    ) {
        let frames = lock(&self.0.resolver).resolve_frames(backtrace, live_frame_count, cause);
        let hooks = self.0.hooks.read().unwrap_or_else(PoisonError::into_inner);
        hooks.after_trap(&frames);
    }

    /// `deserialize` returns the start of the code image, and what owns it.
    fn load_artifact<T: Clone + Send + 'static>(
        &self,
        path: &Path,
        bytes: &[u8],
        deserialize: impl FnOnce(&[u8]) -> wasmtime::Result<(usize, T)>,
    ) -> Result<T> {
        let compiler = &mut lock(&self.0.compiler);
        let (artifact, binary) = self.compile_binary(compiler, path, bytes, true)?;
        let loaded = deserialize(&artifact).map_err(convert_error);
        let (image_start, loaded) = loaded.with_context(|| path.display().to_string())?;
        if self.0.reports_traps {
            let id = HostedModuleId(compiler.module_count);
            lock(&self.0.resolver).add_image(image_start, id, binary);
            compiler.retained_images.push(Box::new(loaded.clone()));
        }
        Ok(loaded)
    }

    fn compile_binary(
        &self,
        compiler: &mut CompilerState,
        path: &Path,
        bytes: &[u8],
        runs_in_process: bool,
    ) -> Result<(Vec<u8>, Arc<Binary>)> {
        compiler.module_count += 1;
        let compilation = Compilation {
            hooks: &self.0.hooks,
            config: self.0.engine.config(),
            isa: &self.0.isa,
            thread_count: compiler.thread_count,
            id: HostedModuleId(compiler.module_count),
            path,
            bytes,
            runs_in_process,
        };
        compilation.run()
    }
}

impl Deref for HookedEngine {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.0.engine
    }
}
