//! The time and memory of a command, by GNU time.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// What one run took.
pub struct Cost {
    pub wall_seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mb: f64,
    /// The files written to the directory `out`, which is emptied after each run.
    pub output_mb: f64,
}

/// Runs a command in the current directory, again and again until `timeout` is over.
pub fn measure_fastest_run(command: &[&Path], timeout: Duration) -> Result<Cost> {
    let start = Instant::now();
    let mut best = measure_cost(command)?;
    while start.elapsed() < timeout {
        best = std::cmp::min_by(best, measure_cost(command)?, |a, b| {
            a.wall_seconds.total_cmp(&b.wall_seconds)
        });
    }
    Ok(best)
}

fn measure_cost(command: &[&Path]) -> Result<Cost> {
    fs::create_dir_all("out")?;
    let start = Instant::now();
    let mut timed = Command::new("/usr/bin/time");
    timed
        .args(["-f", "%U %S %M", "-o", "usage"])
        .args(command)
        .stdout(Stdio::null());
    let output = timed.output().context("GNU time")?;
    let wall_seconds = start.elapsed().as_secs_f64();
    ensure!(
        output.status.success(),
        "{timed:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    let usage = fs::read_to_string("usage")?;
    let usage: Vec<f64> = usage
        .split_whitespace()
        .map(str::parse)
        .collect::<Result<_, _>>()?;
    let sizes = fs::read_dir("out")?.map(|entry| Ok(entry?.metadata()?.len()));
    let output_bytes = sizes.sum::<Result<u64>>()?;
    fs::remove_dir_all("out")?;
    Ok(Cost {
        wall_seconds,
        cpu_seconds: usage[0] + usage[1],
        peak_mb: usage[2] * 1024.0 / 1e6,
        output_mb: output_bytes as f64 / 1e6,
    })
}
