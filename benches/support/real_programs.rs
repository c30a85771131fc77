//! SQLite and zlib, from the sources in their `-sys` crates, each with a driver.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::run_command;

/// A C program of several files.
pub struct RealProgram {
    pub name: &'static str,
    pub sources: Vec<PathBuf>,
    pub flags: Vec<String>,
    /// The driver's argument for counting instructions, and for timing.
    pub small_size: &'static str,
    pub large_size: &'static str,
}

pub fn list_real_programs() -> Result<[RealProgram; 2]> {
    let workloads = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/workloads");
    let sqlite = find_crate_directory("libsqlite3-sys")?.join("sqlite3");
    let sqlite_macros = "OS_OTHER=1 THREADSAFE=0 OMIT_LOAD_EXTENSION TEMP_STORE=3".split(' ');
    let zlib = find_crate_directory("libz-sys")?.join("src/zlib");
    let zlib_files = "adler32 compress crc32 deflate inffast inflate inftrees trees uncompr zutil";
    Ok([
        RealProgram {
            name: "sqlite",
            sources: vec![sqlite.join("sqlite3.c"), workloads.join("sqlite_main.c")],
            flags: (sqlite_macros.map(|name| format!("-DSQLITE_{name}")))
                .chain([format!("-I{}", sqlite.display())])
                .collect(),
            small_size: "10000",
            large_size: "100000",
        },
        RealProgram {
            name: "zlib",
            sources: (zlib_files
                .split(' ')
                .map(|stem| zlib.join(format!("{stem}.c"))))
            .chain([workloads.join("zlib_main.c")])
            .collect(),
            flags: vec![format!("-I{}", zlib.display())],
            small_size: "256",
            large_size: "2048",
        },
    ])
}

fn find_crate_directory(name: &str) -> Result<PathBuf> {
    let [metadata, _] = run_command(
        Command::new(env!("CARGO"))
            .args(["metadata", "--format-version=1", "--locked"])
            .current_dir(env!("CARGO_MANIFEST_DIR")),
    )?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let packages = metadata["packages"].as_array().context("no packages")?;
    let package = packages.iter().find(|package| package["name"] == name);
    let manifest = package.and_then(|package| package["manifest_path"].as_str());
    Ok(Path::new(manifest.with_context(|| format!("no crate `{name}`"))?).with_file_name(""))
}
