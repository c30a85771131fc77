//! What instrumenting costs a program and its compilation, and what using a profile gains.

use anyhow::Result;
use rayon::prelude::*;
use tempfile::TempDir;

use crate::measure::{InstructionCounter, measure_fastest_runs};
use crate::support::Compiler::{Clang, CrossGcc, Gcc, Toycc};
use crate::support::{Build, Executable, Program, generated, run_command};
use crate::table::{Cell, Pair, Table};
use crate::{Settings, chart};

const MILLION: f64 = 1e6;

fn edge_counters() -> Vec<Pair> {
    let scalar = "-fno-vectorize -fno-slp-vectorize -fno-unroll-loops";
    vec![
        Pair::new("toycc", Toycc, "", "-fprofile"),
        Pair::new("clang", Clang, "", "-fprofile-generate"),
        Pair::new(
            "clang, lean",
            Clang,
            scalar,
            "-fprofile-generate -mllvm -disable-vp",
        ),
        Pair::new("gcc", Gcc, "", "-fprofile-arcs"),
    ]
}

fn other_modes() -> Vec<Pair> {
    vec![
        Pair::new("edges, -c", Toycc, "-c", "-fprofile"),
        Pair::new("edges, IR only", Toycc, "-discard-tables", "-fprofile"),
        Pair::new("blocks", Toycc, "", "-fprofile=blocks"),
        Pair::new("paths", Toycc, "", "-fprofile=paths"),
        Pair::new("contexts", Toycc, "", "-fprofile=contexts"),
        Pair::new("gcc -pg", Gcc, "", "-pg"),
    ]
}

/// A second copy of the plain build, whose flags differ by a space: how far two timings differ for
/// no reason.
fn create_noise_control() -> Pair {
    Pair::new("noise", Toycc, "", "")
}

pub fn compare_instructions(settings: &Settings) -> Result<()> {
    let Some(table) =
        count_instructions(settings, InstructionCounter::valgrind(), &edge_counters())?
    else {
        return Ok(());
    };
    table.print("Added instructions", Cell::Percent);
    table.print("Added instructions, in millions", Cell::Added(MILLION));
    table.print(
        "Instructions without counters, in millions",
        Cell::Base(MILLION),
    );
    draw_chart(
        settings,
        &table,
        "Instructions added by edge counters",
        "added-instructions.svg",
    )
}

pub fn compare_times(settings: &Settings) -> Result<()> {
    const BASE: &str = "toycc / gcc";
    let base = Build::new(Gcc, "-fno-tree-vectorize");
    let mut pairs = edge_counters();
    pairs.extend([
        create_noise_control(),
        Pair {
            name: BASE,
            base,
            build: Build::new(Toycc, ""),
        },
    ]);
    let mut table = measure_times(settings, &settings.programs, &pairs)?;
    let base = table.split_off(BASE);
    table.print("Added time", Cell::Percent);
    base.print(
        "Time without counters, against `gcc -O2 -fno-tree-vectorize`",
        Cell::Times,
    );
    draw_chart(
        settings,
        &table,
        "Time added by edge counters",
        "added-time.svg",
    )
}

pub fn compare_on_aarch64(settings: &Settings) -> Result<()> {
    let pairs = [
        Pair::new("toycc", Toycc, "-target aarch64-linux-gnu", "-fprofile"),
        Pair::new("gcc", CrossGcc, "", "-fprofile-arcs"),
    ];
    let counter = match CrossGcc.path() {
        Some(_) => InstructionCounter::qemu(),
        None => Err(anyhow::anyhow!("aarch64-linux-gnu-gcc is not installed")),
    };
    if let Some(table) = count_instructions(settings, counter, &pairs)? {
        table.print("Added instructions on aarch64", Cell::Percent);
    }
    Ok(())
}

pub fn mode_instructions(settings: &Settings) -> Result<()> {
    if let Some(table) =
        count_instructions(settings, InstructionCounter::valgrind(), &other_modes())?
    {
        table.print("Instructions added by the other modes", Cell::Percent);
    }
    Ok(())
}

pub fn mode_time(settings: &Settings) -> Result<()> {
    let pairs = [other_modes(), vec![create_noise_control()]].concat();
    measure_times(settings, &settings.programs, &pairs)?
        .print("Time added by the other modes", Cell::Percent);

    // A probe costs many times what a small function does, so these runs are kept short.
    let events = [Pair::new("events", Toycc, "", "-fprofile=events")];
    let table = Table::measure(settings, &settings.programs, &events, |program, builds| {
        time_all(
            &compile_all(program, builds)?,
            program.small_size.as_deref(),
            settings.rounds,
        )
    })?;
    table.print("Time with events, at the small sizes", Cell::Times);
    Ok(())
}

pub fn compile_time(settings: &Settings) -> Result<()> {
    let directory = TempDir::with_prefix("toycc-bench-")?;
    let measure = |programs: &[Program], pairs: &[Pair], rounds| {
        Table::measure(settings, programs, pairs, |program, builds| {
            let commands = builds
                .iter()
                .map(|build| build.create_command(&program.source));
            let mut commands = commands.collect::<Result<Vec<_>>>()?;
            commands
                .iter_mut()
                .for_each(|command| _ = command.current_dir(&directory));
            measure_fastest_runs(&mut commands, rounds, |_| ())
        })
    };
    let pairs = [
        Pair::new("toycc", Toycc, "-c", "-fprofile"),
        Pair::new("clang", Clang, "-c", "-fprofile-generate"),
        Pair::new("gcc", Gcc, "-c", "-fprofile-arcs"),
    ];
    measure(&settings.programs, &pairs, 3 * settings.rounds)?
        .print("Added compile time", Cell::Percent);

    let large = [
        generated::save_source(
            directory.path(),
            "10,000 functions",
            &generated::many_functions(10_000),
        )?,
        generated::save_source(
            directory.path(),
            "5,000 blocks",
            &generated::many_blocks(5_000),
        )?,
        generated::save_source(
            directory.path(),
            "50,000 blocks",
            &generated::many_blocks(50_000),
        )?,
    ];
    let table = measure(&large, &pairs[..1], settings.rounds)?;
    table.print("Added compile time of large programs", Cell::Percent);
    table.print(
        "Their compile time without counters, in milliseconds",
        Cell::Base(1e-3),
    );

    let save = |name, text: String| generated::save_source(directory.path(), name, &text);
    let huge = [
        save("100,000 lines", generated::many_functions(100_000 / 6))?,
        save("10,000 cases", generated::many_cases(10_000))?,
        save("1,000,000 lines", generated::many_functions(1_000_000 / 6))?,
    ];
    let against_gcc = [Pair {
        name: "toycc / gcc",
        base: Build::new(Gcc, "-c -O0"),
        build: Build::new(Toycc, "-c"),
    }];
    measure(&huge[..2], &against_gcc, 1)?.print("Compile time against `gcc -O0 -c`", Cell::Times);
    measure(&huge, &[Pair::new("toycc", Toycc, "-c", "")], 1)?.print(
        "Compile time of the largest programs, in milliseconds",
        Cell::Base(1e-3),
    );
    Ok(())
}

/// Each program is trained at its small size.
pub fn profile_use(settings: &Settings) -> Result<()> {
    const PLACEHOLDER: &str = "PROFILE";
    let pairs = [
        Pair::new(
            "-fprofile-use",
            Toycc,
            "",
            &format!("-fprofile-use={PLACEHOLDER}"),
        ),
        Pair::new(
            "guided counters",
            Toycc,
            "",
            &format!("-fprofile -fprofile-annotate={PLACEHOLDER}"),
        ),
        create_noise_control(),
    ];
    let trained = |program: &Program, builds: &[&Build]| {
        let trainer = Build::new(Toycc, "-fprofile").compile_program(program)?;
        run_command(&mut trainer.create_command(&[], program.small_size.as_deref()))?;
        // Each build has a directory beside the trainer's, and flags are split at spaces.
        let name = trainer
            .directory()
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let profile = format!("../{name}/program.toyprof");
        let builds: Vec<_> = builds
            .iter()
            .map(|b| Build(b.0, b.1.replace(PLACEHOLDER, &profile)))
            .collect();
        compile_all(program, &builds.iter().collect::<Vec<_>>())
    };
    let times = Table::measure(settings, &settings.programs, &pairs, |program, builds| {
        time_all(
            &trained(program, builds)?,
            settings.timed_size(program),
            settings.rounds,
        )
    })?;
    times.print("Change in time with a profile", Cell::Percent);
    if let Some(counter) = or_skip(InstructionCounter::valgrind()) {
        let counts = Table::measure(
            settings,
            &settings.programs,
            &pairs[..2],
            |program, builds| {
                counter
                    .count_instructions(&trained(program, builds)?, program.small_size.as_deref())
            },
        )?;
        counts.print("Change in instructions with a profile", Cell::Percent);
    }
    Ok(())
}

pub fn compile_all(program: &Program, builds: &[&Build]) -> Result<Vec<Executable>> {
    builds
        .par_iter()
        .map(|build| build.compile_program(program))
        .collect()
}

fn time_all(executables: &[Executable], size: Option<&str>, rounds: u32) -> Result<Vec<f64>> {
    let mut commands: Vec<_> = executables
        .iter()
        .map(|built| built.create_command(&[], size))
        .collect();
    measure_fastest_runs(&mut commands, rounds, |_| ())
}

pub fn measure_times(settings: &Settings, programs: &[Program], pairs: &[Pair]) -> Result<Table> {
    Table::measure(settings, programs, pairs, |program, builds| {
        time_all(
            &compile_all(program, builds)?,
            settings.timed_size(program),
            settings.rounds,
        )
    })
}

fn count_instructions(
    settings: &Settings,
    counter: Result<InstructionCounter>,
    pairs: &[Pair],
) -> Result<Option<Table>> {
    let measure = |counter: InstructionCounter| {
        Table::measure(settings, &settings.programs, pairs, |program, builds| {
            counter.count_instructions(
                &compile_all(program, builds)?,
                program.small_size.as_deref(),
            )
        })
    };
    or_skip(counter).map(measure).transpose()
}

fn or_skip(counter: Result<InstructionCounter>) -> Option<InstructionCounter> {
    counter
        .inspect_err(|absent| println!("Skipped counting instructions: {absent}.\n"))
        .ok()
}

fn draw_chart(settings: &Settings, table: &Table, title: &str, file: &str) -> Result<()> {
    if let Some(directory) = &settings.charts {
        std::fs::create_dir_all(directory)?;
        std::fs::write(directory.join(file), chart::draw_svg(table, title))?;
    }
    Ok(())
}
