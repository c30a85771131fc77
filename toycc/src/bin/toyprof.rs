//! The `toyprof` command.

fn main() -> std::process::ExitCode {
    toyprof::cli::main()
}
