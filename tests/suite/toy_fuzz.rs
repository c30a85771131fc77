//! Mutated programs never make the front end panic, and random counts never change a program.

use std::path::Path;
use std::{env, fs};

use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, isa, verify_function};
use cranelift_module::{Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use fastrand::Rng;
use toycc_hooks::source::SourceProgram;
use toycc_lang::{Error, Frontend, Options, Program, Target};

use crate::generator;
use crate::language::list_directory;
use crate::support::{self, Run, TestDirectory};

const OPTIONS: Options = Options {
    optimize: true,
    use_counts: true,
    whole_program: true,
    keep_edges: false,
    label_variables: true,
    remarks: true,
};

pub fn read_program(path: &Path) -> Result<Program, Error> {
    let target = match support::Target::HOST {
        support::Target::X86_64 => Target::X86_64,
        support::Target::Aarch64 => Target::Aarch64,
    };
    let mut frontend = Frontend::new(target, &[]);
    let tokens = frontend.lex_file(path)?;
    frontend.parse(tokens)?;
    frontend.resolve()
}

fn host_module() -> ObjectModule {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").unwrap();
    let isa = isa::lookup_by_name(support::Target::HOST.triple()).unwrap();
    let isa = isa.finish(settings::Flags::new(flags)).unwrap();
    ObjectModule::new(ObjectBuilder::new(isa, "p", default_libcall_names()).unwrap())
}

fn verify_program(path: &Path, random: &mut Rng) -> Result<(), Error> {
    let (mut program, mut module) = (read_program(path)?, host_module());
    invent_counts(program.source_mut(), random);
    let lowering = program
        .plan_inlining(OPTIONS)
        .declare_symbols(&mut module)?;
    for &(function, _) in lowering.functions() {
        verify_function(&lowering.build_function(function).function, module.isa()).unwrap();
    }
    Ok(())
}

/// Mostly hot and evenly split, which sets the most optimisations going, and never consistent.
fn invent_counts(program: &mut SourceProgram, random: &mut Rng) {
    for function in program.functions.values_mut() {
        let counts = function.counts.insert(Default::default());
        for (id, node) in &function.nodes {
            let count = [0, 7, 1000, 1000, 1000, 1000][random.usize(..6)];
            counts.nodes[id] = count;
            counts.edges[id] = node
                .successors
                .iter()
                .map(|_| random.u64(count / 4..=count * 3 / 4))
                .collect();
        }
    }
}

#[test]
fn a_wrong_profile_changes_no_behaviour() {
    let (directory, host) = (TestDirectory::new(), support::Target::HOST);
    let mut passes = std::collections::BTreeSet::new();
    for seed in generator::get_seeds(0..10) {
        let source = directory.write("p.toy", generator::generate_program(seed));
        let (mut program, mut module) = (read_program(&source).unwrap(), host_module());
        invent_counts(program.source_mut(), &mut Rng::with_seed(seed));
        let lowering = program
            .plan_inlining(OPTIONS)
            .declare_symbols(&mut module)
            .unwrap();
        for &(function, id) in lowering.functions() {
            let built = lowering.build_function(function);
            passes.extend(built.remarks.iter().map(|remark| remark.pass));
            module
                .define_function(id, &mut Context::for_function(built.function))
                .unwrap();
        }
        directory.write("p.o", module.finish().emit().unwrap());
        directory.toycc().args(["p.o", "-o", "built"]).succeeds();
        directory
            .create_gcc_command(host)
            .args(["-w", "p.toy", "-o", "oracle"])
            .succeeds();
        let [built, oracle] =
            ["built", "oracle"].map(|name| directory.create_program_command(host, name).run());
        assert_eq!(
            (built.status, built.stdout),
            (oracle.status, oracle.stdout),
            "seed {seed}"
        );
    }
    assert!(
        passes.contains("if-conversion") && passes.contains("loop-unroll"),
        "{passes:?}"
    );
}

/// Words, and single other characters.
fn split_tokens(text: &str) -> Vec<&str> {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let (mut pieces, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let length = rest
            .find(|letter| !is_word(letter))
            .unwrap_or(rest.len())
            .max(first.len_utf8());
        pieces.push(&rest[..length]);
        rest = &rest[length..];
    }
    pieces
}

/// `TOYCC_MUTATIONS=1000000` runs longer.
#[test]
fn mutated_programs_never_panic() {
    let paths = [
        list_directory("tests/programs"),
        list_directory("tests/errors"),
    ]
    .concat();
    let paths = paths
        .iter()
        .filter(|path| path.extension().is_some_and(|it| it == "toy"));
    let texts: Vec<_> = paths
        .map(|path| fs::read_to_string(path).unwrap())
        .collect();
    let programs: Vec<_> = texts.iter().map(|text| split_tokens(text)).collect();
    let all = programs.concat();
    let rounds = env::var("TOYCC_MUTATIONS").map_or(1500, |rounds| rounds.parse().unwrap());
    let (directory, mut random, mut accepted) = (TestDirectory::new(), Rng::with_seed(rounds), 0);
    for _ in 0..rounds {
        let among = if random.bool() { 7 } else { programs.len() };
        let mut program = programs[random.usize(..among)].clone();
        for _ in 0..random.usize(1..3) {
            let donor = if random.bool() { &program } else { &all };
            let (from, at) = (random.usize(..donor.len()), random.usize(..program.len()));
            let inserted: Vec<_> = donor[from..]
                .iter()
                .copied()
                .take(random.usize(1..4))
                .collect();
            program.splice(at..program.len().min(at + random.usize(..4)), inserted);
        }
        let text = program.concat();
        let path = directory.write("p.toy", &text);
        let attempt = std::panic::AssertUnwindSafe(|| {
            verify_program(&path, &mut random).map_err(|error| error.to_string())
        });
        match std::panic::catch_unwind(attempt) {
            Ok(outcome) => accepted += u64::from(outcome.is_ok()),
            Err(_) => panic!("the front end panicked on:\n{text}"),
        }
    }
    assert!(
        accepted > rounds / 50,
        "only {accepted} mutants reached code generation"
    );
}
