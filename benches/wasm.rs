//! Under Wasmtime, side by side: what our counters add beside clang's own, compiled into the guest,
//! and what watching a compilation adds to Wasmtime's.
//!
//!     cargo bench --bench wasm [-- instructions|time|compile]

mod support;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use rayon::prelude::*;
use toycc_wasmtime::HookedEngine;
use wasmtime::{Config, Engine, InstancePre, Linker, Store};
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::p1::{self, WasiP1Ctx};

use support::real_programs::{RealProgram, list_real_programs};
use support::run_command;

/// Each build's name, clang's flags and the plugins' flags. The first is the baseline.
const BUILDS: [(&str, &str, &str); 4] = [
    ("plain", "-g", ""),
    ("toycc -fprofile", "-g", "-fprofile"),
    ("clang edges", "-fprofile-generate -mllvm -disable-vp", ""),
    (
        "clang coverage",
        "-fprofile-instr-generate -fcoverage-mapping",
        "",
    ),
];

/// clang's runtime does not build for WASI, and only writes the counters out at exit.
const EMPTY_CLANG_RUNTIME: &str = "int __llvm_profile_runtime;
void __llvm_profile_register_function(void *data) {}
void __llvm_profile_register_names_function(void *names, unsigned long long size) {}";

const TIMING_ROUNDS: usize = 15;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    if let [command, module, flags, size] = &arguments[..]
        && command == "guest"
    {
        let guest = Guest::load(module.as_ref(), flags)?;
        start_counting_instructions();
        guest.run(size)?;
        // Freeing the engine is no part of running the guest.
        std::process::exit(0);
    }
    let is_requested =
        |part: &str| arguments.is_empty() || arguments.iter().any(|word| word == part);
    for program in list_real_programs()? {
        let modules: Vec<_> = (BUILDS.iter())
            .map(|&(_, clang_flags, _)| build_module(&program, clang_flags))
            .collect::<Result<_>>()?;
        if is_requested("instructions") {
            let count = |(module, build): (&PathBuf, (_, _, &str))| {
                count_instructions(module, build.2, program.small_size)
            };
            let counts: Vec<_> = modules
                .par_iter()
                .zip(BUILDS)
                .map(count)
                .collect::<Result<_>>()?;
            print_overheads(&format!("{}, instructions", program.name), &counts);
        }
        if is_requested("time") {
            let guests: Vec<_> = (modules.iter().zip(BUILDS))
                .map(|(module, build)| Guest::load(module, build.2))
                .collect::<Result<_>>()?;
            let run_guest = |index: usize| guests[index].run(program.large_size);
            let seconds = measure_fastest(guests.len(), TIMING_ROUNDS, run_guest)?;
            print_overheads(&format!("{}, seconds", program.name), &seconds);
        }
        if is_requested("compile") {
            compare_compilations(&program, &modules[0])?;
        }
    }
    Ok(())
}

fn print_overheads(title: &str, values: &[f64]) {
    println!("{title}: {:.3} plain", values[0]);
    for ((name, ..), value) in BUILDS.iter().zip(values).skip(1) {
        println!("  {name:16} {:+.1}%", 100.0 * (value / values[0] - 1.0));
    }
}

/// Builds `program` with `flags`, unless an earlier run has.
fn build_module(program: &RealProgram, flags: &str) -> Result<PathBuf> {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!(
        "wasm-{}{}",
        program.name,
        flags.replace(' ', "")
    ));
    let module = directory.join(format!("{}.wasm", program.name));
    if module.exists() {
        return Ok(module);
    }
    std::fs::create_dir_all(&directory)?;
    std::fs::write(directory.join("runtime.c"), EMPTY_CLANG_RUNTIME)?;
    let create_clang = || {
        let mut clang = Command::new("clang-19");
        clang.args(["--target=wasm32-wasi", "--sysroot=/usr", "-O2"]);
        clang.current_dir(&directory);
        clang
    };
    run_command(
        create_clang()
            .arg("-c")
            .args(flags.split(' '))
            .args(&program.flags)
            .args(&program.sources),
    )?;
    let objects = (program.sources.iter())
        .filter_map(|source| Some(Path::new(source.file_name()?).with_extension("o")));
    run_command(
        create_clang()
            .args(objects)
            .args(["runtime.c", "-o"])
            .arg(&module),
    )?;
    Ok(module)
}

struct Guest {
    engine: HookedEngine,
    linked: InstancePre<WasiP1Ctx>,
}

fn convert_error(error: wasmtime::Error) -> anyhow::Error {
    anyhow!("{error:#}")
}

fn create_engine(flags: &str) -> Result<HookedEngine> {
    let hooks = toycc_profiling::hooks().with_flags(flags.split_whitespace())?;
    HookedEngine::new(&Config::new(), hooks)
}

impl Guest {
    fn load(path: &Path, flags: &str) -> Result<Self> {
        let engine = create_engine(flags)?;
        let module = engine.load_module(path, &std::fs::read(path)?)?;
        let mut linker = Linker::new(&engine);
        p1::add_to_linker_sync(&mut linker, |context| context).map_err(convert_error)?;
        let linked = linker.instantiate_pre(&module).map_err(convert_error)?;
        Ok(Self { engine, linked })
    }

    fn run(&self, size: &str) -> Result<()> {
        let context = WasiCtxBuilder::new().args(&["guest", size]).build_p1();
        let mut store = Store::new(&self.engine, context);
        let instance = self.linked.instantiate(&mut store);
        let start = instance.and_then(|instance| instance.get_typed_func(&mut store, "_start"));
        start
            .and_then(|start| start.call(&mut store, ()))
            .map_err(convert_error)
    }
}

/// Runs the guest in a child under callgrind, which leaves its compilation out.
fn count_instructions(module: &Path, flags: &str, size: &str) -> Result<f64> {
    ensure!(
        cfg!(target_arch = "x86_64"),
        "instructions are counted only on x86-64"
    );
    let [_, report] = run_command(
        Command::new("valgrind")
            .args([
                "--tool=callgrind",
                "--instr-atstart=no",
                "--callgrind-out-file=/dev/null",
            ])
            .arg(std::env::current_exe()?)
            .arg("guest")
            .arg(module)
            .args([flags, size]),
    )?;
    let (_, rest) = report
        .rsplit_once("Collected :")
        .context("callgrind gave no count")?;
    Ok(rest.split_whitespace().next().unwrap_or_default().parse()?)
}

/// Makes the client request `CALLGRIND_START_INSTRUMENTATION`.
fn start_counting_instructions() {
    #[cfg(target_arch = "x86_64")]
    {
        let request = [u64::from_be_bytes(*b"\0\0\0\0CT\0\x04"), 0, 0, 0, 0, 0];
        // SAFETY: the rotations add up to 128 bits, so the sequence changes only the flags.
        unsafe {
            std::arch::asm!(
                "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
                in("rax") request.as_ptr(),
                inout("rdx") 0 => _,
            );
        }
    }
}

/// The fastest of `round_count` runs of each of `task_count` tasks, which take turns.
fn measure_fastest(
    task_count: usize,
    round_count: usize,
    run_task: impl Fn(usize) -> Result<()>,
) -> Result<Vec<f64>> {
    let mut seconds = vec![f64::INFINITY; task_count];
    for index in (0..task_count).cycle().take(task_count * round_count) {
        let start = Instant::now();
        run_task(index)?;
        seconds[index] = seconds[index].min(start.elapsed().as_secs_f64());
    }
    Ok(seconds)
}

fn compare_compilations(program: &RealProgram, path: &Path) -> Result<()> {
    const FLAG_SETS: [&str; 4] = [
        "-dtimings -dgranularity func",
        "-dtimings -dcounters -dgranularity func",
        "-Rpass-missed=regalloc",
        "-fprofile",
    ];
    let bytes = std::fs::read(path)?;
    let expected = Engine::default()
        .precompile_module(&bytes)
        .map_err(convert_error)?;
    let seconds = measure_fastest(1 + FLAG_SETS.len(), 3, |index| {
        match index.checked_sub(1).map(|index| FLAG_SETS[index]) {
            None => drop(
                Engine::default()
                    .precompile_module(&bytes)
                    .map_err(convert_error)?,
            ),
            Some(flags @ "-fprofile") => drop(create_engine(flags)?.load_module(path, &bytes)?),
            Some(flags) => {
                let artifact = create_engine(flags)?.precompile(path, &bytes)?;
                ensure!(
                    artifact == expected,
                    "with {flags}, the artifact is not Wasmtime's"
                );
            }
        }
        Ok(())
    })?;
    println!(
        "{}, compilation: {:.3} s in stock Wasmtime",
        program.name, seconds[0]
    );
    for (flags, value) in FLAG_SETS.iter().zip(&seconds[1..]) {
        println!("  {flags:40} {:.2}x", value / seconds[0]);
    }
    Ok(())
}
