//! Sets Cranelift up for the target, and takes a module's functions to the bytes of an object.

use std::cell::OnceCell;
use std::num::NonZero;
use std::path::Path;

use anyhow::Context;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_module::{FuncId, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use rayon::{ThreadPool, ThreadPoolBuilder};
use toycc_hooks::{Failure, HookedModule, Hooks, ModuleDescription, Needs, Result, Translation};
use toycc_lang::Target;

use crate::inputs::Goal;
use crate::options::{Options, get_triple};

/// Workers run the front end's recursive code, and get more stack than the main thread has.
const WORKER_STACK_BYTES: usize = 64 << 20;

pub struct Backend {
    pub isa: OwnedTargetIsa,
    threads: usize,
    pool: OnceCell<Option<ThreadPool>>,
}

impl Backend {
    pub fn new(options: &Options, goal: &Goal, needs: Needs) -> Result<Self> {
        let mut flags = settings::builder();
        flags.set("opt_level", if options.optimize { "speed" } else { "none" })?;
        flags.set("regalloc_algorithm", options.regalloc)?;
        flags.set(
            "enable_verifier",
            &(options.verify || cfg!(debug_assertions)).to_string(),
        )?;
        flags.set("tls_model", "elf_gd")?;
        flags.enable("enable_probestack")?;
        flags.set("probestack_strategy", "inline")?;
        let mut isa = isa::lookup_by_name(get_triple(options.target))?;
        if let Goal::Corpus(_) = goal {
            // A dump names no target, so allow what the compiler that wrote it may have used.
            flags.enable("preserve_frame_pointers")?;
            flags.enable("enable_llvm_abi_extensions")?;
            flags.enable("enable_multi_ret_implicit_sret")?;
            flags.enable("is_pic")?;
            if options.target == Target::X86_64 {
                isa.enable("x86-64-v3")?;
            }
        } else if options.optimize {
            // For `LoopAlignment`.
            flags.enable("machine_code_cfg_info")?;
        }
        // On one thread, the rows of the timing tree add up to their parents.
        let threads = match options.threads {
            None if needs.intersects(Needs::TIME | Needs::MEMORY) => None,
            None => std::thread::available_parallelism().ok(),
            chosen => chosen,
        };
        let (isa, threads) = (
            isa.finish(settings::Flags::new(flags))?,
            threads.map_or(1, NonZero::get),
        );
        Ok(Self {
            isa,
            threads,
            pool: OnceCell::new(),
        })
    }

    /// The threads for so many functions, unless they are best compiled on this one.
    pub fn get_pool(&self, functions: usize) -> Option<&ThreadPool> {
        let start = || {
            let builder = ThreadPoolBuilder::new().num_threads(self.threads);
            // Where threads are rejected, one does the same work.
            builder.stack_size(WORKER_STACK_BYTES).build().ok()
        };
        (self.threads > 1 && functions > 1).then(|| self.pool.get_or_init(start).as_ref())?
    }

    /// The object file, and the functions that are missing from it.
    pub fn compile_module(
        &self,
        module: ObjectModule,
        description: &ModuleDescription,
        functions: &[FuncId],
        hooks: &mut Hooks,
        translate: impl Fn(&mut Translation) -> Result<()> + Sync,
    ) -> Result<(Vec<u8>, Vec<Failure>)> {
        let (module, failures) = hooks.phase("codegen", |hooks| {
            let mut module = HookedModule::described(module, hooks, description)?;
            let failures =
                module.define_functions(functions, self.get_pool(functions.len()), translate)?;
            anyhow::Ok((module.with_hooks(()), failures))
        })?;
        let object = hooks.phase("object", |hooks| {
            let (product, _) = module.with_hooks(hooks).finish()?;
            product.emit().context("cannot write the object")
        })?;
        Ok((object, failures))
    }
}

/// An empty module, for the source file `name`.
pub fn create_module(isa: OwnedTargetIsa, name: &Path) -> Result<ObjectModule> {
    let name = name.as_os_str().as_encoded_bytes();
    Ok(ObjectModule::new(ObjectBuilder::new(
        isa,
        name,
        default_libcall_names(),
    )?))
}

pub fn write_object(path: &Path, object: &[u8]) -> Result<()> {
    toyprof::atomic_file::write_file(path, |out| Ok(out.write_all(object)?))
}
