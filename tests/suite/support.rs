//! What the tests share: a directory to work in, commands with a time limit, and the two targets.
//!
//! ```text
//! for target in Target::available() {
//!     let directory = TestDirectory::new();
//!     directory.write("p.toy", source);
//!     directory.toycc_for(target).args(["-fprofile", "p.toy"]).succeeds();
//!     assert_eq!(directory.program(target, "p").succeeds().stdout, "42\n");
//!     directory.toyprof().args(["show", "absent"]).fails_with("absent: No such file");
//! }
//! ```
#![allow(dead_code)]

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use toyprof_runtime::Architecture;

/// The flags that make gcc define what a Toy program does.
pub const GCC_TOY_FLAGS: [&str; 6] = [
    "-x",
    "c",
    "-std=gnu17",
    "-fwrapv",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
];

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// A path in the repository, such as `examples/fib.toy`.
pub fn get_repository_path(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Whether the outside tool is installed. If not, see [`skip_test`].
#[must_use]
pub fn require_tool(tool: &str) -> bool {
    needs_one_of(&[tool]).is_some()
}

/// The first of a tool's names that is installed. If none is, see [`skip_test`].
pub fn needs_one_of<'a>(names: &[&'a str]) -> Option<&'a str> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let installed =
        |name: &&str| env::split_paths(&search_path).any(|dir| dir.join(name).is_file());
    let found = names.iter().copied().find(installed);
    if found.is_none() {
        skip_test(&format!("needs {}", names.join(" or ")));
    }
    found
}

/// Says that the test, or a part of it, is skipped. Where `CI` is set, fails instead.
pub fn skip_test(reason: &str) {
    assert!(
        env::var_os("CI").is_none(),
        "CI must run every test: {reason}"
    );
    let thread = std::thread::current();
    // The test harness hides what `eprintln!` writes in a passing test.
    let _ = writeln!(
        io::stderr(),
        "skipped {}: {reason}",
        thread.name().unwrap_or("a test")
    );
}

/// A machine to compile for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    X86_64,
    Aarch64,
}

impl Target {
    /// The machine that runs the tests.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") {
        Self::Aarch64
    } else {
        Self::X86_64
    };
    /// The other one, whose programs run under qemu.
    pub const CROSS: Self = if cfg!(target_arch = "aarch64") {
        Self::X86_64
    } else {
        Self::Aarch64
    };

    /// The host, and the other target if programs for it can be built and run here.
    pub fn list_available() -> Vec<Self> {
        [Self::HOST, Self::CROSS]
            .into_iter()
            .filter(|target| target.is_available())
            .collect()
    }

    /// Whether programs for this target can be built and run here. If not, see [`skip_test`].
    pub fn is_available(self) -> bool {
        self == Self::HOST
            || require_tool(&self.create_gcc_command())
                && require_tool(self.qemu())
                && self.has_runtime()
    }

    /// Whether this build of toycc can link `-fprofile` programs for the target. If not, see [`skip_test`].
    fn has_runtime(self) -> bool {
        let (architecture, name) = match self {
            Self::X86_64 => (Architecture::X86_64, "x86_64"),
            Self::Aarch64 => (Architecture::Aarch64, "aarch64"),
        };
        let built = toyprof_runtime::get_object(architecture).is_some();
        if !built {
            skip_test(&format!(
                "needs `rustup target add {name}-unknown-linux-gnu`, or TOYCC_CROSS_RUSTC"
            ));
        }
        built
    }

    /// The argument of `-target`.
    pub fn triple(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64-linux-gnu",
            Self::Aarch64 => "aarch64-linux-gnu",
        }
    }

    fn create_gcc_command(self) -> String {
        if self == Self::HOST {
            "gcc".to_owned()
        } else {
            format!("{}-gcc", self.triple())
        }
    }

    fn qemu(self) -> &'static str {
        match self {
            Self::X86_64 => "qemu-x86_64",
            Self::Aarch64 => "qemu-aarch64",
        }
    }
}

/// A temporary directory, in which its commands run.
pub struct TestDirectory(TempDir);

impl TestDirectory {
    pub fn new() -> Self {
        stop_ignoring_interrupts();
        Self(TempDir::with_prefix("toycc-test-").expect("a temporary directory"))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn read_bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.join(name)).unwrap()
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path().join(name)
    }

    /// Writes a file, and the directories above it.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        let path = self.join(name);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// The sorted names of what is in a directory inside this one; `""` is this one.
    pub fn list_names(&self, directory: impl AsRef<Path>) -> Vec<String> {
        let name =
            |entry: io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string().unwrap();
        let mut names: Vec<_> = fs::read_dir(self.join(directory))
            .unwrap()
            .map(name)
            .collect();
        names.sort();
        names
    }

    /// Any command, free of the user's own settings for toycc.
    pub fn create_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path()).stdin(Stdio::null());
        command
            .env_remove("TOYCCPARAM")
            .env_remove("TOYPROF_FILE")
            .env_remove("CLICOLOR_FORCE");
        // `nohup` and a shell's `&` ignore these signals, and a child would inherit that.
        let reset_signals = || {
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
                // SAFETY: `signal` is async-signal-safe, and `SIG_DFL` runs no code.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: the closure neither allocates nor takes a lock.
        unsafe { command.pre_exec(reset_signals) };
        command
    }

    /// A script for bash, which finds `toycc` and `toyprof` by name and stops at the first failure.
    pub fn create_shell_command(&self, script: &str) -> Command {
        let ours = Path::new(env!("CARGO_BIN_EXE_toycc")).with_file_name("");
        let others = env::var_os("PATH").unwrap_or_default();
        let search_path = env::join_paths([ours].into_iter().chain(env::split_paths(&others)));
        let mut command = self.create_command("bash");
        command
            .env("PATH", search_path.unwrap())
            .env_remove("TIMEFORMAT")
            .args(["-ec", script]);
        command
    }

    pub fn toycc(&self) -> Command {
        self.create_command(env!("CARGO_BIN_EXE_toycc"))
    }

    pub fn toycc_for(&self, target: Target) -> Command {
        let mut command = self.toycc();
        command.args(["-target", target.triple()]);
        command
    }

    pub fn toyprof(&self) -> Command {
        self.create_command(env!("CARGO_BIN_EXE_toyprof"))
    }

    /// gcc, reading the files that follow as Toy. Put `-x none` before an object file.
    pub fn create_gcc_command(&self, target: Target) -> Command {
        let mut command = self.create_command(target.create_gcc_command());
        command.args(GCC_TOY_FLAGS);
        command
    }

    /// A program in this directory, run natively or under qemu.
    pub fn create_program_command(&self, target: Target, name: impl AsRef<Path>) -> Command {
        if target == Target::HOST {
            return self.create_command(self.join(name));
        }
        let mut command = self.create_command(target.qemu());
        command
            .arg("-L")
            .arg(Path::new("/usr").join(target.triple()))
            .arg(self.join(name));
        command
    }
}

/// A shell's background job ignores SIGINT and SIGQUIT, and the programs under test would inherit that.
fn stop_ignoring_interrupts() {
    unsafe extern "C" {
        fn signal(number: i32, handler: usize) -> usize;
    }
    const SIGINT: i32 = 2;
    const SIGQUIT: i32 = 3;
    const SIG_DFL: usize = 0;
    for number in [SIGINT, SIGQUIT] {
        // SAFETY: the default action runs no code in this process.
        unsafe { signal(number, SIG_DFL) };
    }
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a [`Command`] to its end, and fails the test if that takes too long.
pub trait Run {
    fn run_within(&mut self, limit: Duration) -> Outcome;

    #[track_caller]
    fn run(&mut self) -> Outcome {
        self.run_within(TIME_LIMIT)
    }

    /// The status must be 0.
    fn succeeds(&mut self) -> Outcome;

    /// The command must end with a failing status and no panic, and standard error hold `message`.
    fn fails_with(&mut self, message: &str) -> Outcome;
}

/// Waits for `child`. After `timeout`, kills it and returns `None`.
pub fn wait_with_timeout(child: &mut Child, timeout: Duration) -> Option<ExitStatus> {
    let start = Instant::now();
    while start.elapsed() < timeout {
        if let Some(status) = child.try_wait().unwrap() {
            return Some(status);
        }
        std::thread::sleep(Duration::from_micros(200) + start.elapsed() / 20);
    }
    let _ = child.kill();
    let _ = child.wait();
    None
}

impl Run for Command {
    #[track_caller]
    fn run_within(&mut self, limit: Duration) -> Outcome {
        // Files, unlike pipes, neither fill up nor stay open in the children of a fork.
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        self.stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap());
        let mut child = self
            .spawn()
            .unwrap_or_else(|error| panic!("{self:?}: {error}"));
        let status = wait_with_timeout(&mut child, limit)
            .unwrap_or_else(|| panic!("{self:?} did not end within {limit:?}"));
        let [stdout, stderr] = [stdout, stderr].map(|mut file| {
            let mut bytes = Vec::new();
            file.rewind()
                .and_then(|()| file.read_to_end(&mut bytes))
                .unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        Outcome {
            status,
            stdout,
            stderr,
        }
    }

    #[track_caller]
    fn succeeds(&mut self) -> Outcome {
        let outcome = self.run();
        let Outcome {
            status,
            stdout,
            stderr,
        } = &outcome;
        assert!(status.success(), "{self:?}: {status}\n{stdout}{stderr}");
        outcome
    }

    #[track_caller]
    fn fails_with(&mut self, message: &str) -> Outcome {
        let outcome = self.run();
        let Outcome { status, stderr, .. } = &outcome;
        let rejected = status.code().is_some_and(|code| code != 0) && !stderr.contains("panicked");
        assert!(
            rejected && stderr.contains(message),
            "{self:?} should fail with `{message}`, but: {status}\n{stderr}"
        );
        outcome
    }
}

/// Compiles `source` to `p.wasm` in `directory`. Returns `false` if the test must be skipped.
#[must_use]
pub fn compile_c_to_wasm(directory: &TestDirectory, source: &str, flags: &str) -> bool {
    if !require_tool("clang-19") || !require_tool("wasm-ld-19") {
        return false;
    }
    directory.write("p.c", source);
    directory
        .create_command("clang-19")
        .args([
            "--target=wasm32-wasi",
            "--sysroot=/usr",
            "p.c",
            "-o",
            "p.wasm",
        ])
        .args(flags.split_whitespace())
        .succeeds();
    true
}
