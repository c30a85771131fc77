//! The toycc driver as a library. To add a plugin to toycc, write a `main` of your own:
//!
//! ```no_run
//! # use toycc_hooks::{Needs, Plugin};
//! # struct MyPlugin;
//! # impl Plugin for MyPlugin {
//! #     type State = ();
//! #     fn name(&self) -> &'static str { "mine" }
//! #     fn needs(&self) -> Needs { Needs::empty() }
//! # }
//! fn main() -> std::process::ExitCode {
//!     toycc::main(toycc_profiling::hooks().with(MyPlugin))
//! }
//! ```

#![warn(missing_docs)]

mod alignment;
mod backend;
mod completions;
mod corpus;
mod division;
mod emit;
mod help;
mod inputs;
mod link;
mod options;
mod run;
mod source_map;
mod summary;
mod toy;
#[cfg(feature = "wasm")]
mod wasm;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use toycc_hooks::{Console, Extent, Hooks, LineTables, Result, with_stdio};

use crate::alignment::LoopAlignment;
use crate::backend::Backend;
use crate::division::HardwareDivision;
use crate::emit::Emitter;
use crate::inputs::Goal;
use crate::options::{Options, Request};

/// Runs toycc with these plugins, on the arguments of this process and `TOYCCPARAM`.
///
/// The status is 0 on success, 1 for bad input and 2 for a bad command line. With `-run` it is the
/// program's.
pub fn main(hooks: Hooks) -> ExitCode {
    let mut hooks = hooks.with(LineTables::default());
    let (options, goal) = match options::parse(&mut hooks) {
        Ok(Request::Compile(options, goal)) => (options, goal),
        Ok(Request::Print(text)) => {
            let printed = with_stdio(Path::new(""), |console| {
                Ok(console.out.write_all(text.as_bytes())?)
            });
            return printed.map_or_else(|error| report_failure(&error, 1), |()| ExitCode::SUCCESS);
        }
        Err(error) => return report_failure(&error, 2),
    };
    if !matches!(goal, Goal::Corpus(_) | Goal::Wasm(_)) {
        hooks = hooks.with(HardwareDivision(options.target));
        if options.optimize {
            hooks = hooks.with(LoopAlignment);
        }
    }
    if let Some(format) = options.emit {
        hooks = hooks.with(Emitter::new(format, options.output.clone()));
    }
    with_stdio(&goal.get_output_path(&options), |console| {
        let status = run_driver(&options, &goal, &mut hooks, console);
        hooks.show_warnings(console)?;
        status
    })
    .unwrap_or_else(|error| report_failure(&error, 1))
}

fn run_driver(
    options: &Options,
    goal: &Goal,
    hooks: &mut Hooks,
    console: &mut Console,
) -> Result<ExitCode> {
    goal.check_files(options)?;
    let backend = Backend::new(options, goal, hooks.needs())?;
    match goal {
        #[cfg(feature = "wasm")]
        Goal::Wasm(path) => return wasm::compile_wasm(path, options, hooks, console),
        #[cfg(not(feature = "wasm"))]
        Goal::Wasm(path) => anyhow::bail!(
            "{}: this toycc was built without its Cargo feature `wasm`",
            path.display()
        ),
        Goal::Corpus(paths) => {
            return corpus::compile_corpus(paths, options, &backend, hooks, console);
        }
        Goal::Objects(objects) => {
            for (source, path) in objects {
                let sources = std::slice::from_ref(source);
                let object =
                    toy::compile_sources(sources, Extent::Part, path, options, &backend, hooks)?;
                if options.emit.is_none() {
                    hooks.phase("write", |_| backend::write_object(path, &object))?;
                }
            }
        }
        Goal::Program(program) => {
            let (sources, extent) = (&program.sources, program.get_extent(options));
            let object = (!sources.is_empty())
                .then(|| {
                    toy::compile_sources(sources, extent, &program.path, options, &backend, hooks)
                })
                .transpose()?;
            if options.emit.is_none() {
                hooks.phase("link", |hooks| {
                    link::link_program(program, object, options, &backend, hooks, console)
                })?;
            }
        }
    }
    hooks.report(console)?;
    match (goal, &options.run) {
        (Goal::Program(program), Some(arguments)) => {
            run::run_program(&program.path, arguments, options, hooks, console)
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn report_failure(error: &anyhow::Error, status: u8) -> ExitCode {
    // With standard error closed there is nobody left to tell.
    let _ = with_stdio(Path::new(""), |console| Ok(show_error(error, console)?));
    ExitCode::from(status)
}

fn show_error(error: &anyhow::Error, console: &mut Console) -> std::io::Result<()> {
    use toycc_lang::Style;
    let err: &mut dyn Write = console.err;
    match (error.downcast_ref::<toycc_lang::Error>(), console.colour) {
        (Some(error), true) => writeln!(err, "{}", error.render_report(Style::Coloured)),
        (Some(error), false) => writeln!(err, "{}", error.render_report(Style::Plain)),
        (None, true) => writeln!(err, "\x1b[1;31merror\x1b[0m: {error:#}"),
        (None, false) => writeln!(err, "error: {error:#}"),
    }
}
