//! What the runtime costs: at start-up and exit, with threads, and when profiles are merged.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::Settings;
use crate::measure::measure_fastest_runs;
use crate::overhead::{compile_all, measure_times};
use crate::support::Compiler::{Clang, Gcc, Toycc};
use crate::support::{Build, find_tool, generated, run_command};
use crate::table::{Cell, Pair, Table, print_markdown};

pub fn measure_startup(settings: &Settings) -> Result<()> {
    let directory = TempDir::with_prefix("toycc-bench-")?;
    let programs = [
        generated::save_source(directory.path(), "tiny", generated::TINY)?,
        generated::save_source(
            directory.path(),
            "10,000 functions",
            &generated::many_functions(10_000),
        )?,
    ];
    // Spelling a flag another way gives a second build, whose profile stays between runs.
    let pairs = [
        Pair::new("toycc, first run", Toycc, "", "-fprofile"),
        Pair::new("clang, first run", Clang, "", "-fprofile-generate"),
        Pair::new("toycc, later runs", Toycc, "", "-fprofile=edges"),
        Pair::new("clang, later runs", Clang, "", "-fprofile-generate=."),
    ];
    let table = Table::measure(settings, &programs, &pairs, |program, builds| {
        let executables = compile_all(program, builds)?;
        let mut commands: Vec<_> = executables
            .iter()
            .map(|built| built.create_command(&[], None))
            .collect();
        measure_fastest_runs(&mut commands, 100 * settings.rounds, |index| {
            if pairs[..2].iter().any(|pair| pair.build == *builds[index]) {
                remove_profiles(executables[index].directory());
            }
        })
    })?;
    table.print(
        "Time added to start-up and exit, in microseconds",
        Cell::Added(1e-6),
    );
    Ok(())
}

fn remove_profiles(directory: &Path) {
    for entry in fs::read_dir(directory)
        .expect("the program's directory")
        .flatten()
    {
        if entry.file_name() != "program" {
            fs::remove_file(entry.path()).expect("a profile can be removed");
        }
    }
}

pub fn measure_threads(settings: &Settings) -> Result<()> {
    let directory = TempDir::with_prefix("toycc-bench-")?;
    let program = generated::save_source(directory.path(), "two threads", generated::TWO_THREADS)?;
    let pairs = [
        Pair::new("toycc", Toycc, "", "-fprofile"),
        Pair::new("clang, losing counts", Clang, "", "-fprofile-generate"),
        Pair::new(
            "clang, atomic",
            Clang,
            "",
            "-fprofile-generate -fprofile-update=atomic",
        ),
        Pair::new(
            "gcc, atomic",
            Gcc,
            "",
            "-fprofile-arcs -fprofile-update=atomic",
        ),
    ];
    measure_times(settings, &[program], &pairs)?
        .print("Time of two threads in one function", Cell::Times);
    Ok(())
}

pub fn measure_merge(settings: &Settings) -> Result<()> {
    const PROFILES: usize = 1000;
    let (Some(profdata), Some(_)) = (
        find_tool(&["llvm-profdata-19", "llvm-profdata"]),
        Clang.path(),
    ) else {
        println!("Skipped merging: clang or llvm-profdata is not installed.\n");
        return Ok(());
    };
    let directory = TempDir::with_prefix("toycc-bench-")?;
    let programs = [
        settings.programs[0].clone(),
        generated::save_source(
            directory.path(),
            "2,000 functions",
            &generated::many_functions(2_000),
        )?,
    ];
    let tools = [
        (
            Build::new(Toycc, "-fprofile"),
            "TOYPROF_FILE",
            Path::new(env!("CARGO_BIN_EXE_toyprof")),
        ),
        (
            Build::new(Clang, "-fprofile-generate"),
            "LLVM_PROFILE_FILE",
            &profdata,
        ),
    ];
    let mut rows = Vec::new();
    for program in &programs {
        let (mut executables, mut commands) = (Vec::new(), Vec::new());
        for (build, variable, tool) in &tools {
            let executable = build.compile_program(program)?;
            run_command(
                executable
                    .create_command(&[], program.small_size.as_deref())
                    .env(variable, "one"),
            )?;
            fs::create_dir(executable.directory().join("all"))?;
            for copy in 0..PROFILES {
                let name = format!("all/{copy}.toyprof");
                fs::copy(
                    executable.directory().join("one"),
                    executable.directory().join(name),
                )?;
            }
            let mut command = Command::new(tool);
            command
                .args(["merge", "-o", "merged", "all"])
                .current_dir(executable.directory());
            commands.push(command);
            executables.push(executable);
        }
        let seconds = measure_fastest_runs(&mut commands, settings.rounds, |_| ())?;
        let times = seconds
            .iter()
            .map(|seconds| format!("{:.1} ms", 1e3 * seconds));
        let speedup = format!("{:.1}x", seconds[1] / seconds[0]);
        rows.push(
            [program.name.clone()]
                .into_iter()
                .chain(times)
                .chain([speedup])
                .collect(),
        );
    }
    let header = ["program", "toyprof", "llvm-profdata", "faster by"];
    print_markdown("Merging 1,000 profiles", &header, rows);
    Ok(())
}
