//! The hooks inside other compilers, and the examples that show how.

use std::any::Any;
use std::cell::Cell;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cranelift_codegen::ir::{ExternalName, Function, UserExternalName};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::timing::{self, Pass, Profiler};
use cranelift_codegen::{CodegenError, Context};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, ModuleError, default_libcall_names};
use cranelift_object::object::{self, Object, ObjectSection};
use cranelift_object::{ObjectBuilder, ObjectModule};
use toycc_hooks::{
    Console, FunctionEnd, FunctionView, HookedModule, Hooks, Needs, Outcome, Plugin, Result, Stage,
};
use toycc_profiling::Instrumenter;

use crate::compile_time::{parse_rows, sum_counter};
use crate::corpus::CONTROL;
use crate::support::{Run, Target, TestDirectory, get_repository_path};

fn create_isa() -> OwnedTargetIsa {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").unwrap();
    flags.enable("preserve_frame_pointers").unwrap();
    isa::lookup_by_name(Target::HOST.triple())
        .unwrap()
        .finish(settings::Flags::new(flags))
        .unwrap()
}

fn create_hooks(flags: &str) -> Hooks {
    toycc_profiling::hooks()
        .with_flags(flags.split_whitespace())
        .unwrap()
}

fn format_report(hooks: &mut Hooks) -> String {
    let (mut out, mut err) = (Vec::new(), Vec::new());
    hooks
        .report(&mut Console {
            out: &mut out,
            err: &mut err,
            colour: false,
            output: Path::new("out"),
        })
        .unwrap();
    String::from_utf8([out, err].concat()).unwrap()
}

/// Defines the functions of `CONTROL`, in which every call is to the third.
fn define_control<M: Module>(module: &mut M, mut defined: impl FnMut(&M, &Context)) -> Vec<FuncId> {
    let functions = cranelift_reader::parse_functions(CONTROL).unwrap();
    let declare = |func: &Function| {
        module
            .declare_function(
                &func.name.to_string()[1..],
                Linkage::Export,
                &func.signature,
            )
            .unwrap()
    };
    let ids: Vec<_> = functions.iter().map(declare).collect();
    for (mut func, &id) in functions.into_iter().zip(&ids) {
        let callee = func.declare_imported_user_function(UserExternalName::new(0, ids[2].as_u32()));
        func.dfg
            .ext_funcs
            .values_mut()
            .for_each(|import| import.name = ExternalName::User(callee));
        let mut context = Context::for_function(func);
        module.define_function(id, &mut context).unwrap();
        defined(module, &context);
    }
    ids
}

#[test]
fn an_object_keeps_its_code_traps_and_unwind_information() {
    let module = || {
        ObjectModule::new(ObjectBuilder::new(create_isa(), "m", default_libcall_names()).unwrap())
    };
    let section = |bytes: &[u8], name: &str| {
        let file = object::File::parse(bytes).unwrap();
        file.section_by_name(name)
            .map(|section| section.data().unwrap().to_vec())
    };
    let (mut plain, mut plain_traps) = (module(), Vec::new());
    define_control(&mut plain, |_, context| {
        plain_traps.extend_from_slice(context.compiled_code().unwrap().buffer.traps())
    });
    let plain = plain.finish().emit().unwrap();
    assert!(!plain_traps.is_empty());

    for flags in [
        "",
        "-dtimings -dgranularity func",
        "-dcounters -dgranularity func -Rpass-missed=regalloc",
    ] {
        let (mut hooked, mut traps) = (
            HookedModule::new(module(), create_hooks(flags)).unwrap(),
            Vec::new(),
        );
        define_control(&mut hooked, |module, context| {
            traps.extend_from_slice(module.compiled_code(context).unwrap().buffer.traps())
        });
        let (product, mut hooks) = hooked.finish().unwrap();
        let (object, printed) = (product.emit().unwrap(), format_report(&mut hooks));
        assert_eq!(
            (section(&object, ".text"), &traps),
            (section(&plain, ".text"), &plain_traps)
        );
        assert_eq!(
            printed.contains("function=catches"),
            !flags.is_empty(),
            "{printed}"
        );
        if flags.contains("-dcounters") {
            assert!(
                printed.contains("[-Rpass-missed=regalloc]")
                    && section(&object, ".eh_frame").is_some()
            );
        }
    }
}

/// Runs each function of `CONTROL` in a JIT, and gives the counts of its nodes.
fn run_control(mode: &str) -> [Vec<u64>; 5] {
    let jit = JITModule::new(JITBuilder::with_isa(create_isa(), default_libcall_names()));
    let hooks = create_hooks(&format!("-dcounters -dgranularity func -fprofile={mode}"));
    let counts = hooks.plugin::<Instrumenter>().unwrap().live_counts();
    let mut module = HookedModule::new(jit, hooks).unwrap();
    let ids = define_control(&mut module, |module, context| {
        assert!(module.compiled_code(context).is_some())
    });
    module.finalize_definitions().unwrap();
    let call = |index: usize, argument| {
        let code = module.get_finalized_function(ids[index]);
        // SAFETY: these take one or two `i32` and return one in the C convention, which lets a
        // caller pass a spare argument.
        let function =
            unsafe { std::mem::transmute::<*const u8, extern "C" fn(i32, i32) -> i32>(code) };
        function(argument, 2)
    };
    let results = [(0, 2), (0, 1), (0, 7), (1, 9), (3, 4), (4, 21), (4, 6)]
        .map(|(index, argument)| call(index, argument));
    assert_eq!(results, [10, 20, 7, 4, 18, 1, 1]);
    assert!(
        sum_counter(
            &parse_rows(&format_report(module.hooks())),
            "function=catches",
            "spill"
        ) > 0
    );
    ["table", "traps", "countdown", "catches", "irreducible"]
        .map(|name| counts.read(Some(name)).unwrap().nodes().collect())
}

#[test]
fn a_jit_counts_through_every_kind_of_terminator() {
    let counts = run_control("every-edge");
    assert_eq!(counts.each_ref().map(|nodes| nodes[0]), [3, 1, 5, 1, 2]);
    assert!(
        counts[0].ends_with(&[1, 1, 3])
            && counts[2].ends_with(&[4, 1])
            && counts[4].ends_with(&[4, 4, 2]),
        "{counts:?}"
    );
    for mode in ["edges", "blocks"] {
        assert_eq!(run_control(mode), counts, "{mode}");
    }
}

#[test]
fn a_bare_context_gets_the_same_code_and_keeps_its_profiler() {
    struct CountAllocations(Rc<Cell<u32>>);
    impl Profiler for CountAllocations {
        fn start_pass(&self, pass: Pass) -> Box<dyn Any> {
            self.0.set(self.0.get() + u32::from(pass == Pass::regalloc));
            Box::new(())
        }
    }
    let heard = Rc::new(Cell::new(0));
    timing::set_thread_profiler(Box::new(CountAllocations(heard.clone())));
    let (isa, mut hooks) = (
        create_isa(),
        create_hooks("-dtimings -dcounters -dgranularity func"),
    );
    let mut code_bytes = 0;
    for func in cranelift_reader::parse_functions(CONTROL).unwrap() {
        let hooked = hooks
            .compile(&mut Context::for_function(func.clone()), &*isa)
            .unwrap();
        let mut context = Context::for_function(func);
        assert_eq!(
            &hooked,
            context.compile(&*isa, &mut Default::default()).unwrap()
        );
        code_bytes += hooked.code_buffer().len() as u64;
    }
    assert_eq!(heard.get(), 10);
    assert_eq!(
        sum_counter(
            &parse_rows(&format_report(&mut hooks)),
            "emit",
            "code_bytes"
        ),
        code_bytes
    );
}

/// Logs the stages as it hears of them.
struct Witness<const ID: usize>(std::sync::Arc<std::sync::Mutex<Vec<String>>>);

impl<const ID: usize> Plugin for Witness<ID> {
    type State = ();
    fn name(&self) -> &'static str {
        "witness"
    }
    fn needs(&self) -> Needs {
        Needs::OBSERVE
    }
    fn before_stage(&self, (): &mut (), stage: Stage, _: &mut FunctionView) {
        self.0
            .lock()
            .unwrap()
            .push(format!("{ID} before {stage:?}"));
    }
    fn after_stage(&self, (): &mut (), _: Stage, outcome: Outcome, _: &mut FunctionView) {
        self.0.lock().unwrap().push(format!("{ID} {outcome:?}"));
    }
    fn end_function(&mut self, (): (), end: &mut FunctionEnd) -> Result<()> {
        self.0
            .lock()
            .unwrap()
            .push(format!("{ID} end {:?}", end.outcome));
        Ok(())
    }
}

#[test]
fn hooks_pair_up_in_reverse_on_failure() {
    let log = std::sync::Arc::default();
    let hooks = Hooks::new()
        .with(Witness::<1>(Clone::clone(&log)))
        .with(Witness::<2>(Clone::clone(&log)));
    let jit = JITModule::new(JITBuilder::with_isa(create_isa(), default_libcall_names()));
    let mut module = HookedModule::new(jit, hooks).unwrap();
    let func = cranelift_reader::parse_functions("function %f() -> i32 {\nblock0:\nreturn\n}")
        .unwrap()
        .remove(0);
    let id = module.declare_anonymous_function(&func.signature).unwrap();
    let error = module
        .define_function(id, &mut Context::for_function(func))
        .unwrap_err();
    assert!(
        matches!(error, ModuleError::Compilation(CodegenError::Verifier(_))),
        "{error:?}"
    );
    let expected = "1 before Transform(BeforeOptimization), 2 before Transform(BeforeOptimization), 2 Succeeded, \
                    1 Succeeded, 1 before Optimize, 2 before Optimize, 2 Failed, 1 Failed, 1 end Failed, 2 end Failed";
    assert_eq!(log.lock().unwrap().join(", "), expected);
}

/// `cargo test` builds the examples, but `cargo test --test suite` does not.
pub fn find_example(name: &str) -> PathBuf {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    cargo.current_dir(get_repository_path("")).args([
        "build",
        "--offline",
        "--message-format=json",
        "--example",
        name,
    ]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    let built = cargo.run_within(std::time::Duration::from_secs(1200));
    let messages = built
        .stdout
        .lines()
        .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let mut paths =
        messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    paths
        .next_back()
        .unwrap_or_else(|| panic!("{}", built.stderr))
}

#[test]
fn the_example_plugin_has_a_flag_a_transform_a_statistic_and_a_remark() {
    let directory = TestDirectory::new();
    directory.write("p.toy", "#include <stdio.h>\nint main(int argc, char **argv) {\n    if (argc == 1)\n        puts(\"rare\");\n    return putchar(10) - 10;\n}\n");
    let plugin = find_example("plugin");
    let toycc = |flags: &str| {
        directory
            .create_command(&plugin)
            .arg("p.toy")
            .args(flags.split(' '))
            .succeeds()
    };
    let ran = toycc("-fcold-calls=puts -Rpass=cold -dstats -run");
    assert!(
        ran.stdout.contains("Blocks made cold\n1\n") && ran.stdout.ends_with("rare\n\n"),
        "{}",
        ran.stdout
    );
    assert!(
        ran.stderr.starts_with("p.toy:4:")
            && ran.stderr.contains("moved the call to puts [-Rpass=cold]"),
        "{}",
        ran.stderr
    );
    assert!(
        toycc("-fcold-calls=puts -emit clif")
            .stdout
            .contains(" cold:")
    );
    assert!(!toycc("-emit clif").stdout.contains(" cold:"));
    assert!(toycc("--help").stdout.contains("-fcold-calls=NAMES"));
}

#[test]
fn the_example_jit_reads_and_zeroes_its_counters() {
    let printed = TestDirectory::new()
        .create_command(find_example("jit"))
        .args(["-dcounters", "-dgranularity", "func"])
        .succeeds()
        .stdout;
    // `fib(n)` makes 2 fib(n + 1) - 1 calls.
    let runs = "sum(10) = 143; calls: sum 11, fib 452\nsum(3) = 4; calls: sum 15, fib 9\nsum(3) = 4; calls: sum 4, fib 9\n";
    let tree = printed
        .strip_suffix(runs)
        .unwrap_or_else(|| panic!("{printed}"));
    assert!(sum_counter(&parse_rows(tree), "function=fib", "code_bytes") > 0);
}

#[test]
fn another_compilers_object_writes_a_profile() {
    let builder = ObjectBuilder::new(create_isa(), "m", default_libcall_names()).unwrap();
    let mut module =
        HookedModule::new(ObjectModule::new(builder), create_hooks("-fprofile")).unwrap();
    define_control(&mut module, |_, _| ());
    let directory = TestDirectory::new();
    directory.write("m.o", module.finish().unwrap().0.emit().unwrap());
    directory.write(
        "runtime.o",
        toycc_profiling::runtime_object(create_isa().triple()).unwrap(),
    );
    directory.write(
        "p.c",
        "int catches(int), traps(int, int);\nint main(void) { return traps(traps(catches(4), 2), 0); }",
    );
    directory
        .create_command("cc")
        .args(["p.c", "m.o", "runtime.o", "-static-libgcc", "-o", "p"])
        .succeeds();
    assert!(
        directory
            .create_program_command(Target::HOST, "p")
            .run()
            .status
            .signal()
            .is_some(),
        "the second call traps"
    );
    let profile = toyprof::profile::Profile::load(&directory.join("p.toyprof")).unwrap();
    let calls: Vec<_> = profile
        .functions
        .iter()
        .map(|function| function.calls())
        .collect();
    assert_eq!(calls, [0, 2, 5, 1, 0]);
}
