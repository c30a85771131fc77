//! `--help` and `--version`. The help is made from the declared flags.

use anyhow::anyhow;
use toycc_hooks::{Argument, Flag, FlagParser, Hooks, Result};

use crate::completions;
use crate::options::FLAGS;

/// Spellings that people try, and that the help does not list.
pub const ALIASES: &[Flag] = &[
    Flag::switch("-h", ""),
    Flag::switch("-help", ""),
    Flag::switch("-V", ""),
    Flag::switch("-version", ""),
];

/// The text to print instead of compiling, if an argument asks for one.
pub fn get_requested_text(arguments: &[Argument], hooks: &Hooks) -> Result<Option<String>> {
    for argument in arguments {
        return Ok(Some(match argument {
            Argument::Flag("--help" | "-help" | "-h", _) => format_help(hooks),
            Argument::Flag("--version" | "-version" | "-V", _) => {
                format!(
                    "toycc {} (Cranelift {})\n",
                    env!("CARGO_PKG_VERSION"),
                    cranelift_codegen::VERSION
                )
            }
            Argument::Flag("--completions", Some(shell)) => {
                let plugin_flags = hooks.flags().flat_map(|(_, flags)| flags);
                let flags: Vec<_> = FLAGS.iter().chain(plugin_flags).copied().collect();
                completions::generate_script(&shell.to_string_lossy(), &flags)?
            }
            _ => continue,
        }));
    }
    Ok(None)
}

/// What to say of a flag on the command line that gcc or clang has, and toycc does not.
pub fn explain_foreign_flag(parser: &FlagParser) -> Option<anyhow::Error> {
    const REMEDIES: [(&str, &str); 9] = [
        ("-O", "the levels are `-O0` and `-O2`"),
        ("-S", "`-emit asm` prints the assembly"),
        (
            "-I",
            "`#include \"file\"` looks beside the file that has it",
        ),
        ("-D", "put a `#define` in the source"),
        (
            "-Wl,",
            "set TOYCC_LINKER to a script that adds the linker's options",
        ),
        ("-W", "Toy has errors, but no warnings"),
        ("-std=", "Toy is always a subset of gnu17"),
        ("-ftime-report", "`-dtimings` prints the time of each stage"),
        (
            "--coverage",
            "`-fprofile` counts, and `toyprof export` writes lcov",
        ),
    ];
    let words = std::env::args_os().skip(1).take_while(|word| word != "--");
    let mut unknown = words.filter(|word| parser.parse([word]).is_err());
    unknown.find_map(|word| {
        let word = word.to_str()?;
        let (_, remedy) = REMEDIES.iter().find(|(start, _)| word.starts_with(start))?;
        Some(anyhow!("unknown flag `{word}`; {remedy}"))
    })
}

fn format_help(hooks: &Hooks) -> String {
    const USAGE_WIDTH: usize = 26;
    let mut text = String::from(
        "Compiles Toy, a small subset of C, and profiles both the compiler and the program.\n\n\
         Usage: toycc [options] FILE... [-- ARGS]\n\n\
         A FILE is source (.toy, .c), Cranelift IR (.clif, or a directory of them), WebAssembly (.wasm),\n\
         an object (.o) or an archive (.a).\n",
    );
    let sections = [("options", FLAGS)].into_iter().chain(hooks.flags());
    for (title, flags) in sections.filter(|(_, flags)| !flags.is_empty()) {
        text += &format!("\n{}:\n", title.replace('_', " "));
        for flag in flags {
            let mut usage = flag.usage();
            if usage.len() > USAGE_WIDTH {
                text += &format!("  {}\n", std::mem::take(&mut usage));
            }
            text += &format!("  {usage:USAGE_WIDTH$}  {}\n", flag.help);
        }
    }
    text + "\nenvironment:\n  \
        TOYCCPARAM                  More options, such as timings=1,counters=1,granularity=func\n  \
        TOYCC_LINKER                The C compiler that links, instead of cc or TRIPLE-gcc\n  \
        TOYPROF_FILE                Where a program writes its profile, instead of PROGRAM.toyprof\n\n\
        examples:\n  \
        toycc -dtimings -dcounters prog.toy       Where did the compiler spend its time?\n  \
        toycc -Rpass-missed=regalloc prog.toy     What was spilled, and why?\n  \
        toycc -fprofile prog.toy -run             Where does the program go?\n"
}
