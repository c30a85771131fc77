//! Compilers that supply only IR and a source map.

use cranelift_codegen::ir::{
    ExternalName, Function, RelSourceLoc, SourceLoc, UserExternalName, Value, ValueLabel,
    ValueLabelAssignments, ValueLabelStart,
};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CompiledCode, Context};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use toycc_hooks::{HookedModule, Hooks, SourceLocation};
use toyprof::listing::FileCounts;
use toyprof::profile::{Inexact, Profile};

use crate::corpus::CONTROL;
use crate::counting::{assert_same_counts, collect_profile};
use crate::embedding::find_example;
use crate::language::list_directory;
use crate::support::{Run, Target, TestDirectory, get_repository_path, require_tool};

const MODES: [&str; 5] = ["edges", "blocks", "paths", "contexts", "events"];

fn list_examples() -> Vec<String> {
    let mut paths = list_directory("examples");
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "toy"));
    assert!(paths.len() >= 17);
    paths
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect()
}

#[test]
fn without_toys_tables_the_examples_count_as_with_a_counter_on_every_edge() {
    for target in Target::list_available() {
        for (index, source) in list_examples().iter().enumerate() {
            let directory = TestDirectory::new();
            directory.write("p.toy", source);
            let count_with = |mode: &str| {
                let flags = ["-discard-tables", &format!("-fprofile={mode}")];
                collect_profile(&directory, target, &flags, &["7"]).functions
            };
            let expected = count_with("every-edge");
            assert!(
                expected
                    .iter()
                    .all(|function| function.derivation.is_some())
            );
            for mode in [MODES[0], MODES[1 + index % 4]] {
                let case = format!("example {index}, {target:?}, {mode}");
                assert_same_counts(&count_with(mode), &expected, &case);
            }
        }
    }
}

#[test]
fn without_toys_tables_counters_add_at_most_half_as_many_instructions_again() {
    if !require_tool("valgrind") {
        return;
    }
    let mut added_fractions = [0.0; 2];
    let sizes = "avltree=5000 calculator=3000 collatz=3000 compress=4 dijkstra=8 editdistance=50 \
        fib=25 hashtable=20000 interp=10000 life=6 matmul=50 nbody=2000 queens=8 quicksort=10000 \
        shapes=1500 sieve=1 tokenizer=10";
    for (name, size) in sizes.split(' ').filter_map(|pair| pair.split_once('=')) {
        let directory = TestDirectory::new();
        let count_instructions = |flags: &str| -> f64 {
            let source = get_repository_path(format!("examples/{name}.toy"));
            directory
                .toycc()
                .args(flags.split(' '))
                .arg(source)
                .succeeds();
            let report = (directory.create_command("valgrind"))
                .args([
                    "--tool=callgrind",
                    "--toggle-collect=main",
                    &format!("./{name}"),
                    size,
                ])
                .succeeds();
            let (_, rest) = report.stderr.split_once("Collected :").unwrap();
            rest.split_whitespace().next().unwrap().parse().unwrap()
        };
        let plain = count_instructions("-O2");
        for (sum, flags) in added_fractions
            .iter_mut()
            .zip(["-fprofile", "-fprofile -discard-tables"])
        {
            *sum += count_instructions(flags) / plain - 1.0;
        }
    }
    let [with_tables, without_tables] = added_fractions;
    assert!(
        with_tables > 0.0 && without_tables <= 1.5 * with_tables,
        "{added_fractions:?}"
    );
}

fn create_isa(target: Target) -> OwnedTargetIsa {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").unwrap();
    flags.enable("preserve_frame_pointers").unwrap();
    flags.enable("enable_multi_ret_implicit_sret").unwrap();
    let builder = isa::lookup_by_name(target.triple()).unwrap();
    builder.finish(settings::Flags::new(flags)).unwrap()
}

fn create_object_module(target: Target, has_function_sections: bool) -> ObjectModule {
    let mut builder = ObjectBuilder::new(create_isa(target), "m", default_libcall_names()).unwrap();
    builder.per_function_section(has_function_sections);
    ObjectModule::new(builder)
}

/// The source locations start near the top of their range, where tags have the least space.
const FIRST_SRCLOC: u32 = u32::MAX - 1000;

fn create_hooks(flags: &str) -> Hooks {
    let hooks = toycc_profiling::hooks().with_flags(flags.split_whitespace());
    hooks.unwrap().with_source_map(|srcloc: SourceLoc| {
        Some(SourceLocation::new(
            "m.lang",
            srcloc.bits() - FIRST_SRCLOC,
            1,
        ))
    })
}

const SEVERAL_RESULTS: &str = "
function %several(i64) -> i64, i64, i64, i64 system_v {
block0(v0: i64):
    v1 = iconst.i64 0
    jump block1(v1, v1)
block1(v2: i64, v3: i64):
    v4 = iconst.i64 1
    v5 = iadd v2, v4
    v6 = bxor v3, v2
    v7 = icmp slt v5, v0
    brif v7, block1(v5, v6), block2
block2:
    return v0, v5, v6, v3
}

function %adds_results(i64) -> i64 system_v {
    fn0 = colocated %several(i64) -> i64, i64, i64, i64 system_v
block0(v0: i64):
    v1, v2, v3, v4 = call fn0(v0)
    v5 = iadd v1, v2
    v6 = iadd v3, v4
    v7 = iadd v5, v6
    return v7
}";

/// Defines the functions of `CONTROL` and `SEVERAL_RESULTS`. Each instruction has a line of its
/// own, and the first parameter a value label. Returns each function's context.
fn define_functions(module: &mut impl Module) -> Vec<Context> {
    let functions =
        cranelift_reader::parse_functions(&[CONTROL, SEVERAL_RESULTS].concat()).unwrap();
    let get_name = |func: &Function| func.name.to_string()[1..].to_owned();
    let ids: Vec<FuncId> = (functions.iter())
        .map(|func| {
            module
                .declare_function(&get_name(func), Linkage::Export, &func.signature)
                .unwrap()
        })
        .collect();
    let names: Vec<_> = functions.iter().map(|func| func.name.to_string()).collect();
    let mut srclocs = (FIRST_SRCLOC + 1..).map(SourceLoc::new);
    let define_function = |(mut func, &id): (Function, &FuncId)| {
        for func_ref in func.dfg.ext_funcs.keys() {
            let callee = func.dfg.ext_funcs[func_ref].name.display(None).to_string();
            let callee = ids[names.iter().position(|name| *name == callee).unwrap()];
            let name =
                func.declare_imported_user_function(UserExternalName::new(0, callee.as_u32()));
            func.dfg.ext_funcs[func_ref].name = ExternalName::User(name);
        }
        let insts: Vec<_> = func
            .layout
            .blocks()
            .flat_map(|block| func.layout.block_insts(block))
            .collect();
        for (inst, srcloc) in insts.into_iter().zip(&mut srclocs) {
            func.set_srcloc(inst, srcloc);
        }
        let start = ValueLabelStart {
            from: RelSourceLoc::default(),
            label: ValueLabel::from_u32(0),
        };
        func.dfg.values_labels = Some(
            [(
                Value::from_u32(0),
                ValueLabelAssignments::Starts(vec![start]),
            )]
            .into(),
        );
        let mut context = Context::for_function(func);
        module.define_function(id, &mut context).unwrap();
        context
    };
    functions
        .into_iter()
        .zip(&ids)
        .map(define_function)
        .collect()
}

/// Four threads run every function, and then the main thread traps.
const DRIVER: &str = "
#include <pthread.h>
int table(int), traps(int, int), catches(int), irreducible(int);
long adds_results(long);
void *work(void *unused) {
    for (int i = 1; i <= 5000; i++)
        table(i % 6), traps(i, 2), catches(i % 5), irreducible(i), adds_results(i % 9);
    return 0;
}
int main(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, 0);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
    return traps(1, 0);
}";

fn link_and_run(directory: &TestDirectory, target: Target, object: Vec<u8>) -> Profile {
    directory.write("m.o", object);
    directory.write(
        "runtime.o",
        toycc_profiling::runtime_object(create_isa(target).triple()).unwrap(),
    );
    directory.write("p.c", DRIVER);
    let inputs = [
        "p.c",
        "-x",
        "none",
        "m.o",
        "runtime.o",
        "-static-libgcc",
        "-o",
        "p",
    ];
    directory.create_gcc_command(target).args(inputs).succeeds();
    assert_eq!(
        directory
            .create_program_command(target, "p")
            .run()
            .status
            .code(),
        None
    );
    Profile::load(&directory.join("p.toyprof")).unwrap()
}

#[test]
fn ir_that_toy_never_makes_counts_exactly_in_every_mode() {
    for target in Target::list_available() {
        let count_with = |mode: &str, has_function_sections| {
            let inner = Box::new(create_object_module(target, has_function_sections));
            let mut module =
                HookedModule::new(inner, create_hooks(&format!("-fprofile={mode}"))).unwrap();
            define_functions(&mut module);
            let object = module.finish().unwrap().0.emit().unwrap();
            let mut functions = link_and_run(&TestDirectory::new(), target, object).functions;
            // The signal may stop `traps` within a node.
            functions[1]
                .inexact
                .take_if(|reason| *reason == Inexact::Interrupted);
            functions
        };
        let expected = count_with("every-edge", false);
        let calls: Vec<_> = expected.iter().map(|function| function.calls()).collect();
        assert_eq!(
            calls,
            [20_000, 20_001, 60_000, 20_000, 20_000, 20_000, 20_000]
        );
        for (index, mode) in MODES.into_iter().enumerate() {
            let actual = count_with(mode, index % 2 == 0);
            assert_same_counts(&actual, &expected, &format!("{target:?} {mode}"));
        }
    }
}

/// What a compiler reads from compiled code, less the offsets that counters move.
fn summarize_code(code: &CompiledCode) -> impl PartialEq + std::fmt::Debug {
    let ranges = code.buffer.get_srclocs_sorted();
    let find_srcloc = |offset| {
        ranges
            .iter()
            .find(|range| (range.start..range.end).contains(&offset))
            .map(|range| range.loc.bits())
    };
    let mut traps: Vec<_> = (code.buffer.traps().iter())
        .map(|trap| (trap.code.to_string(), find_srcloc(trap.offset)))
        .collect();
    traps.sort();
    let calls: Vec<_> = code
        .buffer
        .call_sites()
        .map(|site| find_srcloc(site.ret_addr - 1))
        .collect();
    let labels: Vec<_> = code.value_labels_ranges.keys().copied().collect();
    (traps, calls, labels)
}

#[test]
fn the_compilers_locations_labels_traps_and_code_come_out_as_without_plugins() {
    let plain = define_functions(&mut create_object_module(Target::HOST, false));
    for flags in [
        "-dcounters -dgranularity block -Rpass-missed=regalloc -g",
        "-fprofile",
        "-fprofile=paths",
    ] {
        let inner = create_object_module(Target::HOST, false);
        let hooked = define_functions(&mut HookedModule::new(inner, create_hooks(flags)).unwrap());
        assert_eq!(hooked.len(), plain.len());
        for (hooked, plain) in hooked.iter().zip(&plain) {
            let [actual, expected] =
                [hooked, plain].map(|context| context.compiled_code().unwrap());
            if !flags.contains("-fprofile") {
                assert_eq!(actual, expected);
            }
            assert_eq!(summarize_code(actual), summarize_code(expected), "{flags}");
            let own_srclocs: Vec<_> = plain
                .func
                .srclocs
                .keys()
                .map(|inst| plain.func.srcloc(inst))
                .collect();
            let mut srclocs = actual
                .buffer
                .get_srclocs_sorted()
                .iter()
                .map(|range| range.loc);
            assert!(srclocs.all(|srcloc| srcloc.is_default() || own_srclocs.contains(&srcloc)));
            assert_eq!(hooked.func.dfg.values_labels, plain.func.dfg.values_labels);
        }
    }
}

#[test]
fn a_module_of_unknown_kind_is_observed_but_never_counted() {
    let create_module =
        || -> Box<dyn Module> { Box::new(create_object_module(Target::HOST, false)) };
    let mut module = HookedModule::new(create_module(), create_hooks("-dcounters")).unwrap();
    assert!(define_functions(&mut module)[0].compiled_code().is_some());
    let error = HookedModule::new(create_module(), create_hooks("-fprofile"))
        .err()
        .unwrap();
    assert!(
        error.to_string().contains("implements `ModuleBackend`"),
        "{error}"
    );

    let inner = create_object_module(Target::HOST, false);
    let error = HookedModule::new(inner, create_hooks("-fprofile"))
        .unwrap()
        .into_parts()
        .err()
        .unwrap();
    assert!(error.to_string().contains("`finish_with`"), "{error}");
}

#[test]
fn a_borrowed_jit_counts_exactly_on_several_threads() {
    let hooks = create_hooks("-fprofile");
    let counts = hooks
        .plugin::<toycc_profiling::Instrumenter>()
        .unwrap()
        .live_counts();
    let mut jit = JITModule::new(JITBuilder::with_isa(
        create_isa(Target::HOST),
        default_libcall_names(),
    ));
    define_functions(&mut HookedModule::new(&mut jit, hooks).unwrap());
    jit.finalize_definitions().unwrap();
    // SAFETY: `catches`, the fourth function, has this signature.
    let catches: extern "C" fn(i32) -> i32 =
        unsafe { std::mem::transmute(jit.get_finalized_function(FuncId::from_u32(3))) };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..200_000).for_each(|_| _ = catches(9)));
        }
    });
    let countdown = counts.read(Some("countdown")).unwrap();
    assert_eq!((countdown.calls(), countdown.inexact()), (8_000_000, None));
}

#[test]
fn the_basic_compiler_gets_coverage_line_tables_and_hotness() {
    let sources = ["main.rs", "translate.rs"].map(|name| {
        std::fs::read_to_string(get_repository_path("examples/basic").join(name)).unwrap()
    });
    let marked_lines = sources
        .iter()
        .flat_map(|text| text.lines())
        .filter(|line| line.ends_with("// hooks"));
    assert!((1..=15).contains(&marked_lines.count()));

    let directory = TestDirectory::new();
    let compiler = find_example("basic");
    directory.write(
        "primes.bas",
        std::fs::read(get_repository_path("examples/basic/primes.bas")).unwrap(),
    );
    let compile = |flags: &str| {
        directory
            .create_command(&compiler)
            .arg("primes.bas")
            .args(flags.split(' '))
            .succeeds()
    };
    compile("-fprofile -g");
    let printed = directory
        .create_program_command(Target::HOST, "primes")
        .succeeds()
        .stdout;
    assert_eq!(printed.replace('\n', " "), "02 03 05 07 11 13 17 19 23 29 ");
    let profile = Profile::load(&directory.join("primes.toyprof")).unwrap();
    let counts: Vec<_> = FileCounts::of(&profile)[0]
        .lines
        .iter()
        .map(|line| line.count)
        .collect();
    assert_eq!(counts, [1, 28, 54, 44, 26, 26, 10, 28, 28, 1, 0, 1]);

    if require_tool("objdump") {
        let table = directory
            .create_command("objdump")
            .args(["--dwarf=decodedline", "primes"])
            .succeeds()
            .stdout;
        assert!(
            table
                .lines()
                .any(|row| row.split_whitespace().take(2).eq(["primes.bas", "7"])),
            "{table}"
        );
    }
    let remarks = compile("-fprofile-annotate=primes.toyprof -Rpass-missed=regalloc").stderr;
    assert!(
        remarks.starts_with("primes.bas:7:") && remarks.contains("`putchar`"),
        "{remarks}"
    );
    assert!(
        remarks.contains(" times") && !remarks.contains("estimated"),
        "{remarks}"
    );
}

#[test]
fn profile_use_without_front_end_tables_warns_that_it_only_annotates() {
    let directory = TestDirectory::new();
    directory.write("p.toy", "int main(void) { return 0; }");
    let script = "toycc -discard-tables -fprofile p.toy && ./p && toycc -discard-tables -fprofile-use=p.toyprof p.toy";
    let warnings = directory.create_shell_command(script).succeeds().stderr;
    assert!(
        warnings.contains("acts as -fprofile-annotate"),
        "{warnings}"
    );
}
