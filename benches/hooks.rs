//! What the hooks add to `Context::compile`, on the IR of the examples or on the `.clif` files in
//! the directory that `TOYCC_CORPUS` names.
//!
//! With `--test NAME` one case runs once, which suits an instruction counter. Subtract `copy`, which
//! does everything but compile.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use cranelift_codegen::ir::Function;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, isa};
use criterion::{Criterion, criterion_group, criterion_main};
use toycc_hooks::{Console, Hooks, Needs, Plugin};

/// Makes the host take `Context::compile` apart, and does nothing.
struct Idle;

impl Plugin for Idle {
    type State = ();

    fn name(&self) -> &'static str {
        "idle"
    }

    fn needs(&self) -> Needs {
        Needs::OBSERVE
    }
}

fn list_files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|e| e == extension))
        .collect();
    paths.sort();
    paths
}

fn load_corpus() -> Vec<Function> {
    let emit = |path: &PathBuf| {
        let mut toycc = Command::new(env!("CARGO_BIN_EXE_toycc"));
        String::from_utf8(
            toycc
                .args(["-emit", "clif"])
                .arg(path)
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    let texts: Vec<_> = match env::var_os("TOYCC_CORPUS") {
        Some(directory) => list_files(directory.as_ref(), "clif")
            .iter()
            .map(|path| fs::read_to_string(path).unwrap())
            .collect(),
        None => list_files(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join("examples"),
            "toy",
        )
        .iter()
        .map(emit)
        .collect(),
    };
    texts
        .iter()
        .flat_map(|text| cranelift_reader::parse_functions(text).unwrap())
        .collect()
}

fn measure_overhead(criterion: &mut Criterion) {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").unwrap();
    flags.set("enable_verifier", "false").unwrap();
    flags.enable("preserve_frame_pointers").unwrap();
    let isa = isa::lookup(target_lexicon::HOST)
        .unwrap()
        .finish(settings::Flags::new(flags))
        .unwrap();
    let functions = load_corpus();
    let for_each = |compile: &mut dyn FnMut(&mut Context)| {
        let mut context = Context::new();
        for function in &functions {
            context.clear();
            context.func = function.clone();
            compile(&mut context);
        }
    };
    let hooked = |mut hooks: Hooks| {
        for_each(&mut |context| drop(hooks.compile(context, &*isa).unwrap()));
        let (out, err) = (&mut io::sink(), &mut io::sink());
        hooks
            .report(&mut Console {
                out,
                err,
                colour: false,
                output: Path::new("out"),
            })
            .unwrap();
    };

    let mut group = criterion.benchmark_group("hooks");
    group.sample_size(10);
    group.bench_function("copy", |bench| bench.iter(|| for_each(&mut |_| ())));
    group.bench_function("plain", |bench| {
        bench.iter(|| {
            for_each(&mut |context| _ = context.compile(&*isa, &mut Default::default()).unwrap())
        })
    });
    group.bench_function("idle", |bench| {
        bench.iter(|| hooked(Hooks::new().with(Idle)))
    });
    for (name, flags) in [
        ("off", ""),
        ("functions", "-dtimings -dcounters -dgranularity func"),
        ("blocks", "-dtimings -dcounters -dgranularity block"),
    ] {
        let hooks = || {
            toycc_profiling::hooks()
                .with_flags(flags.split_whitespace())
                .unwrap()
        };
        group.bench_function(name, |bench| bench.iter(|| hooked(hooks())));
    }
}

criterion_group!(benches, measure_overhead);
criterion_main!(benches);
