//! `-run`: runs the program that was just built, under qemu if it is for the other target.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::SystemTime;

use anyhow::Context;
use toycc_hooks::{Console, Hooks, Result, Run};

use crate::options::{HOST, Options, get_triple};

/// The result is the program's status, or as in a shell 128 plus the signal that stopped it.
pub fn run_program(
    path: &Path,
    arguments: &[OsString],
    options: &Options,
    hooks: &mut Hooks,
    console: &mut Console,
) -> Result<ExitCode> {
    // A bare name would be looked for in `PATH`.
    let program = Path::new(".").join(path);
    let mut command = Command::new(&program);
    if options.target != HOST {
        let triple = get_triple(options.target);
        command = Command::new(format!("qemu-{}", triple.trim_end_matches("-linux-gnu")));
        command
            .arg("-L")
            .arg(Path::new("/usr").join(triple))
            .arg(&program);
    }
    console.err.flush()?;
    console.out.flush()?;

    let started = SystemTime::now();
    let spawned = command.args(arguments).spawn();
    let mut child =
        spawned.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let status = child.wait()?;
    if status.signal().is_some() {
        writeln!(console.err, "{} was stopped by {status}", path.display())?;
    }
    crate::summary::finish_run(
        hooks,
        &Run {
            program,
            process_id: child.id(),
            started,
            status,
        },
        console,
    )?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}
