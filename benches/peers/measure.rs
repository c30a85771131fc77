//! The instruments: a clock, valgrind and qemu. Each takes one program in several builds, checks
//! that they print the same, and gives a figure for each.

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use tempfile::TempDir;

use crate::support::{Executable, find_tool, run_command};

/// The seconds of each command's fastest run. The commands take turns, and the first to go changes
/// each round, so that a slow spell of the machine falls on all alike.
pub fn measure_fastest_runs(
    commands: &mut [Command],
    rounds: u32,
    prepare: impl Fn(usize),
) -> Result<Vec<f64>> {
    let mut seconds = vec![f64::INFINITY; commands.len()];
    let mut printed = Vec::new();
    for round in 0..rounds as usize {
        for index in (0..commands.len())
            .map(|turn| (turn + round) % seconds.len())
            .collect::<Vec<_>>()
        {
            prepare(index);
            let start = Instant::now();
            let [stdout, _] = run_command(&mut commands[index])?;
            seconds[index] = seconds[index].min(start.elapsed().as_secs_f64());
            printed.push(stdout);
        }
    }
    check_agreement(&printed)?;
    Ok(seconds)
}

fn check_agreement(printed: &[String]) -> Result<()> {
    let odd = printed.iter().find(|&text| *text != printed[0]);
    ensure!(
        odd.is_none(),
        "one build printed {:?} and another {odd:?}",
        printed[0]
    );
    Ok(())
}

/// Runs a program under a tool that reports how many instructions it executed.
pub struct InstructionCounter {
    launcher: Vec<String>,
    /// What stands before the count on standard error.
    label: &'static str,
    _plugin_directory: Option<TempDir>,
}

impl InstructionCounter {
    pub fn valgrind() -> Result<Self> {
        find_tool(&["valgrind"]).context("valgrind is not installed")?;
        // valgrind may deliver the last tick of `gcc -pg` after its handler is gone.
        let words = "env --ignore-signal=PROF \
                     valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file=/dev/null";
        let launcher = words.split(' ').map(str::to_owned).collect();
        Ok(Self {
            launcher,
            label: " refs:",
            _plugin_directory: None,
        })
    }

    /// Builds `qemu_plugin.rs` for the installed qemu.
    pub fn qemu() -> Result<Self> {
        let qemu = find_tool(&["qemu-aarch64"]).context("qemu-aarch64 is not installed")?;
        let [help, _] = run_command(Command::new(&qemu).arg("-h"))?;
        ensure!(
            help.contains("-plugin"),
            "this qemu-aarch64 takes no plugins"
        );
        let [version, _] = run_command(Command::new(&qemu).arg("--version"))?;
        let major: Option<u32> = version.split([' ', '.']).find_map(|word| word.parse().ok());

        let directory = TempDir::with_prefix("toycc-bench-")?;
        let plugin = directory.path().join("count.so");
        let source = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("benches/peers/qemu_plugin.rs");
        let mut rustc = Command::new("rustc");
        rustc
            .args(["--edition=2024", "--crate-type=cdylib", "-O", "-o"])
            .args([&plugin, &source]);
        run_command(rustc.args((major >= Some(9)).then_some("--cfg=qemu_9")))?;
        let words = [
            "qemu-aarch64",
            "-L",
            "/usr/aarch64-linux-gnu",
            "-plugin",
            &plugin.to_string_lossy(),
        ];
        let launcher = words.map(str::to_owned).into();
        Ok(Self {
            launcher,
            label: "instructions:",
            _plugin_directory: Some(directory),
        })
    }

    pub fn count_instructions(
        &self,
        executables: &[Executable],
        size: Option<&str>,
    ) -> Result<Vec<f64>> {
        let launcher: Vec<_> = self.launcher.iter().map(String::as_str).collect();
        let count = |executable: &Executable| -> Result<(f64, String)> {
            let [stdout, stderr] = run_command(&mut executable.create_command(&launcher, size))?;
            let count = stderr.rsplit_once(self.label).and_then(|(_, rest)| {
                rest.split_whitespace()
                    .next()?
                    .replace(',', "")
                    .parse()
                    .ok()
            });
            Ok((
                count.with_context(|| format!("no count of instructions in {stderr:?}"))?,
                stdout,
            ))
        };
        let (counts, printed): (_, Vec<_>) =
            executables.par_iter().map(count).collect::<Result<_>>()?;
        check_agreement(&printed)?;
        Ok(counts)
    }
}
