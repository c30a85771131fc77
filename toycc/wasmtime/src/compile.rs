//! One compilation: Wasmtime translates each function and asks its cache for the code, and the
//! cache runs the plugins' pipeline on the IR that was just logged on that thread.

use std::borrow::Cow;
use std::fmt;
use std::num::NonZero;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockWriteGuard};

use anyhow::{Context as _, Error, Result, anyhow, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::ir::UserFuncName;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_module::FuncId;
use toycc_hooks::{
    Hooks, HostCalls, HostDescription, HostedModule, HostedModuleId, Needs, Outcome,
};
use wasmtime::{CacheStore, Config, Engine};

use crate::binary::{self, Binary};
use crate::dwarf::LineTable;
use crate::logger::{self, Capture};
use crate::source_map::{WasmSource, WasmTables};

/// The plugins, which compilations and running code share.
pub type SharedHooks = Arc<RwLock<Hooks>>;

pub fn lock_hooks(hooks: &SharedHooks) -> RwLockWriteGuard<'_, Hooks> {
    hooks.write().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps the whole chain of causes of one of Wasmtime's errors, as text.
pub fn convert_error(error: wasmtime::Error) -> Error {
    anyhow!("{error:#}")
}

/// What to compile, and how.
pub struct Compilation<'a> {
    pub hooks: &'a SharedHooks,
    pub config: &'a Config,
    pub isa: &'a OwnedTargetIsa,
    pub thread_count: Option<NonZero<usize>>,
    pub id: HostedModuleId,
    pub path: &'a Path,
    pub bytes: &'a [u8],
    pub runs_in_process: bool,
}

impl Compilation<'_> {
    /// Returns Wasmtime's artifact, and what was read of the input.
    pub fn run(&self) -> Result<(Vec<u8>, Arc<Binary>)> {
        let result = self.run_phase(&format!("file={}", self.path.display()), || {
            let source = self.run_phase("parse", || self.read_source())?;
            let artifact = self.run_phase("codegen", || self.generate_code(&source))?;
            Ok((artifact, source.0.binary.clone()))
        });
        result.with_context(|| self.path.display().to_string())
    }

    fn run_phase<T>(&self, name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let phase = lock_hooks(self.hooks).begin_phase(name);
        let result = work();
        lock_hooks(self.hooks).end_phase(phase, Outcome::of(&result));
        result
    }

    fn read_source(&self) -> Result<WasmSource> {
        ensure!(self.bytes.starts_with(b"\0asm"), "not a WebAssembly binary");
        let mut binary = Binary::parse(self.bytes).context("not valid WebAssembly")?;
        let reads_ir = !Needs::WITHOUT_IR.contains(lock_hooks(self.hooks).needs());
        let read_lines = |module| {
            match reads_ir {
            true => LineTable::read(self.bytes, module).unwrap_or_else(|error| {
                lock_hooks(self.hooks).warn(format!(
                    "{}: its DWARF is corrupt ({error}); using Wasm offsets in place of source lines",
                    self.path.display()
                ));
                LineTable::default()
            }),
            false => LineTable::default(),
        }
        };
        let line_tables: Vec<_> = binary.modules.iter().map(read_lines).collect();
        binary.name_functions(|body| line_tables[body.module].find_function_name(&body.range));
        let file_name = self.path.file_name().unwrap_or_default().display();
        Ok(WasmSource(Arc::new(WasmTables {
            bytes: self.bytes.to_vec(),
            binary: Arc::new(binary),
            line_tables,
            offsets_file: Path::new(&format!("<{file_name}>")).into(),
        })))
    }

    fn generate_code(&self, source: &WasmSource) -> Result<Vec<u8>> {
        let mut config = self.config.clone();
        // Only the threads of this pool capture IR, so other engines in the process are unaffected.
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.thread_count.map_or(0, NonZero::get))
            .stack_size(WORKER_STACK_BYTES)
            .start_handler(|_| logger::capture_on_this_thread())
            .build()?;
        let precompile = |config: &Config| {
            let engine = Engine::new(config).map_err(convert_error)?;
            let artifact = pool.install(|| match binary::is_component(self.bytes) {
                true => engine.precompile_component(self.bytes),
                false => engine.precompile_module(self.bytes),
            });
            artifact.map_err(convert_error)
        };
        if lock_hooks(self.hooks).needs().is_empty() {
            return precompile(&config);
        }

        let module = self.begin_module(source)?;
        let cache = Arc::new(PipelineCache {
            hooks: self.hooks.clone(),
            source: source.clone(),
            module: RwLock::new(Some(module)),
            first_error: Mutex::new(None),
        });
        config
            .enable_incremental_compilation(cache.clone())
            .map_err(convert_error)?;
        let capture = Capture::begin();
        let artifact = precompile(&config);
        drop(capture);

        let module = cache
            .module
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        let finished = module
            .expect("only taken here")
            .finish(&mut lock_hooks(self.hooks));
        let first_error = cache
            .first_error
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        let artifact = artifact?;
        first_error.map_or(finished, Err)?;
        Ok(artifact)
    }

    fn begin_module(&self, source: &WasmSource) -> Result<HostedModule> {
        let description = HostDescription {
            id: self.id,
            functions: source.0.binary.functions.clone(),
            runs_in_process: self.runs_in_process,
            output: None,
            has_exceptions: source.0.binary.has_exceptions,
            calls: Arc::new(source.clone()),
        };
        let mut hooks = lock_hooks(self.hooks);
        hooks.set_source_map(source.clone());
        HostedModule::begin(&mut hooks, self.isa.clone(), description)
    }
}

/// As much as a main thread has.
const WORKER_STACK_BYTES: usize = 8 << 20;

struct PipelineCache {
    hooks: SharedHooks,
    source: WasmSource,
    /// `None` once the compilation has ended.
    module: RwLock<Option<HostedModule>>,
    first_error: Mutex<Option<Error>>,
}

impl PipelineCache {
    /// The cache entry for the function whose IR is `text`. `None` if Wasmtime made the function
    /// up, as it does the adapters between the parts of a component.
    fn compile_function(&self, text: &str) -> Result<Option<Vec<u8>>> {
        let mut functions = cranelift_reader::parse_functions(text)
            .map_err(|error| anyhow!("cannot read the IR that Wasmtime logged: {error}"))?;
        let func = functions.pop().context("Wasmtime logged no function")?;
        let id = match &func.name {
            UserFuncName::User(name) => self.source.resolve_callee(name),
            UserFuncName::Testcase(_) => None,
        };
        id.map(|id| self.run_pipeline(id, Context::for_function(func)))
            .transpose()
    }

    fn run_pipeline(&self, id: FuncId, mut context: Context) -> Result<Vec<u8>> {
        let hooks = self.hooks.read().unwrap_or_else(PoisonError::into_inner);
        let module = self.module.read().unwrap_or_else(PoisonError::into_inner);
        let module = module.as_ref().expect("the compilation is in progress");
        let name = &self.source.0.binary.functions[id].name;
        (module.compile(&hooks, id, &mut context))
            .with_context(|| format!("cannot compile `{name}`"))
    }

    fn record_error(&self, error: Error) {
        let mut first_error = self
            .first_error
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        first_error.get_or_insert(error);
    }
}

thread_local! {
    /// Whether the last lookup on this thread returned an entry.
    static WAS_HIT: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

impl CacheStore for PipelineCache {
    fn get(&self, _: &[u8]) -> Option<Cow<'_, [u8]>> {
        // No IR is logged for a trampoline, which Wasmtime then compiles itself.
        let entry = logger::take_logged_ir(|text| self.compile_function(text));
        let entry = entry.and_then(|entry| entry.map_err(|error| self.record_error(error)).ok()?);
        WAS_HIT.set(entry.is_some());
        entry.map(Cow::Owned)
    }

    fn insert(&self, _: &[u8], _: Vec<u8>) -> bool {
        if WAS_HIT.get() {
            self.record_error(anyhow!(
                "Wasmtime rejected the plugins' code, and compiled its own"
            ));
        }
        false
    }
}

impl fmt::Debug for PipelineCache {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("PipelineCache")
            .finish_non_exhaustive()
    }
}
