//! Compiles the runtime into one self-contained object for each target.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-env-changed=TOYCC_CROSS_RUSTC");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let own = env::var_os("RUSTC").expect("cargo sets RUSTC");
    let cross = env::var_os("TOYCC_CROSS_RUSTC").filter(|path| !path.is_empty());

    std::thread::scope(|scope| {
        for architecture in ["x86_64", "aarch64"] {
            let target = format!("{architecture}-unknown-linux-gnu");
            let (name, out) = (format!("toyprof_{architecture}"), &out);
            let rustc = if has_target(&own, &target) {
                Some(&own)
            } else {
                cross.as_ref()
            };
            scope.spawn(move || match rustc {
                Some(rustc) => compile_runtime(rustc, &target, &name, out),
                None => fs::write(out.join(name + ".o"), []).expect("OUT_DIR is writable"),
            });
        }
    });
}

fn has_target(rustc: &OsString, target: &str) -> bool {
    let output = Command::new(rustc)
        .args(["--print", "target-libdir", "--target", target])
        .output()
        .expect("cargo's rustc runs");
    let directory = PathBuf::from(String::from_utf8_lossy(&output.stdout).trim());
    // Adding the target later must bring its runtime; a path that is absent would rerun this always.
    if let Some(targets) = directory
        .ancestors()
        .nth(2)
        .filter(|path| path.is_dir() && !directory.is_dir())
    {
        println!("cargo::rerun-if-changed={}", targets.display());
    }
    directory.is_dir()
}

fn get_format_source_directory() -> PathBuf {
    let directory = env::var_os("DEP_TOYPROF_FORMAT_SOURCE_DIRECTORY");
    directory
        .expect("toyprof-format's build script sets it")
        .into()
}

/// Writes `NAME.o` into `output_directory`.
fn compile_runtime(rustc: &OsString, target: &str, name: &str, output_directory: &Path) {
    let format_library = output_directory.join(format!("libtoyprof_format_{target}.rlib"));
    let mut command = create_command(rustc, target);
    command
        .arg(get_format_source_directory().join("lib.rs"))
        .args(["--crate-type=rlib", "--crate-name=toyprof_format"])
        .arg(format!("-Cextra-filename=_{target}"))
        .arg("--out-dir")
        .arg(output_directory);
    run_compiler(command, target);

    let mut dependency = OsString::from("toyprof_format=");
    dependency.push(format_library);
    let mut command = create_command(rustc, target);
    command
        .args([
            "src/staticlib.rs",
            "-Clto=fat",
            "--crate-name",
            name,
            "--extern",
        ])
        .arg(dependency)
        // Only requesting the archive as well makes rustc merge the dependencies into the object.
        .args(["--crate-type=staticlib", "--emit=obj,link", "--out-dir"])
        .arg(output_directory);
    run_compiler(command, target);
}

fn create_command(rustc: &OsString, target: &str) -> Command {
    let mut command = Command::new(rustc);
    command
        .args(["--edition=2024", "--target", target])
        .args(["-Cpanic=abort", "-Copt-level=s", "-Ccodegen-units=1"])
        // The runtime walks the stack from inside its own frames.
        .args(["-Cforce-unwind-tables=yes", "-Cdebuginfo=0"]);
    command
}

fn run_compiler(mut command: Command, target: &str) {
    let rustc = command.get_program().to_owned();
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {}: {error}", rustc.display()));
    assert!(
        output.status.success(),
        "{} cannot build the runtime for {target}:\n{}",
        rustc.display(),
        String::from_utf8_lossy(&output.stderr)
    );
}
