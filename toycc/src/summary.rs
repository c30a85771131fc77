//! Ends a `-run`: notifies the plugins, and summarises the profile that the program wrote.

use std::path::Path;

use toycc_hooks::{Console, Hooks, Result, Run};
use toycc_profiling::Instrumenter;
use toyprof::profile::Profile;
use toyprof::report::{ShowOptions, write_summary};

pub fn finish_run(hooks: &mut Hooks, run: &Run, console: &mut Console) -> Result<()> {
    hooks.after_run(run, console)?;
    let instrumenter = hooks.plugin::<Instrumenter>();
    match instrumenter.and_then(|instrumenter| instrumenter.get_profile_path(run)) {
        Some(path) => print_summary(&path, run, console),
        None => Ok(()),
    }
}

/// Shows the profile at `path`, if `run` wrote it.
fn print_summary(path: &Path, run: &Run, console: &mut Console<'_>) -> Result<()> {
    // File times come from a coarser clock than the one that timed the start.
    let is_new = |modified: std::time::SystemTime| {
        modified + std::time::Duration::from_secs(2) >= run.started
    };
    if !std::fs::metadata(path)
        .is_ok_and(|file| file.is_file() && file.modified().is_ok_and(is_new))
    {
        return Ok(());
    }
    // If the file is not a profile, the program has said so, and where its counts went.
    let Ok(profile) = Profile::load(path) else {
        return Ok(());
    };
    writeln!(console.out, "\n{}", path.display())?;
    let options = ShowOptions {
        palette: toyprof::palette::Palette::for_stream(&std::io::stdout()),
        ..ShowOptions::default()
    };
    Ok(write_summary(&profile, &options, console.out)?)
}
