//! Where the profile goes, and the one line that says when something was in the way.

use alloc::format;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_ulong};

use super::{kernel, modules};
use crate::store::{self, Build, Errno, Notice, PatternValues, files};
use crate::syscall::process_id;
use toyprof_format::Counts;

unsafe extern "C" {
    fn secure_getenv(name: *const c_char) -> *const c_char;
    fn getauxval(kind: c_ulong) -> *const c_char;
    fn strerrordesc_np(error: c_int) -> *const c_char;
}

const TOO_MANY_FILES: Errno = Errno(24);

/// The profile's path, as the environment gave it at start-up.
pub struct Destination {
    /// The initial working directory, with a final slash.
    directory: Vec<u8>,
    /// `TOYPROF_FILE`. If it is empty, the path is `default_name`.
    pattern: Vec<u8>,
    default_name: Vec<u8>,
    temporary_directory: Vec<u8>,
}

/// # Safety
/// `text` must be null, or a C string that outlives the result.
unsafe fn c_string_bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller vouches for it.
    if text.is_null() {
        &[]
    } else {
        unsafe { CStr::from_ptr(text) }.to_bytes()
    }
}

/// The value of an environment variable, or nothing. It must be used before the program runs.
pub fn read_variable(name: &CStr) -> &[u8] {
    // SAFETY: gives null or a C string, which lasts until the program changes its environment.
    unsafe { c_string_bytes(secure_getenv(name.as_ptr())) }
}

/// Ends a program that cannot be profiled as the user asked.
pub fn exit_with_error(message: &[&[u8]]) -> ! {
    for piece in [&[b"toyprof: error: ".as_slice()], message, &[b"\n"]]
        .into_iter()
        .flatten()
    {
        let _ = files::write_to(2, piece);
    }
    kernel::exit_process(1)
}

impl Destination {
    pub fn new() -> Self {
        const AT_EXECFN: c_ulong = 31;
        // SAFETY: gives null or a C string, which is copied at once.
        let mut program = unsafe { c_string_bytes(getauxval(AT_EXECFN)) }.to_vec();
        if program.starts_with(b"/proc/") || program.starts_with(b"/dev/fd/") {
            program = files::follow_links(b"/proc/self/exe").unwrap_or(program);
        }
        let directory = kernel::current_directory(&mut [0; 4096])
            .map(|directory| [directory.strip_suffix(b"/").unwrap_or(directory), b"/"].concat());
        Self {
            directory: directory.unwrap_or_default(),
            pattern: read_variable(c"TOYPROF_FILE").to_vec(),
            default_name: [
                &program[files::get_directory(&program).len()..],
                b".toyprof",
            ]
            .concat(),
            temporary_directory: match read_variable(c"TMPDIR") {
                [] => b"/tmp".to_vec(),
                directory => directory.to_vec(),
            },
        }
    }

    fn get_path(&self, build_id: u64) -> Vec<u8> {
        let values = PatternValues {
            process_id: process_id(),
            build_id,
            temporary_directory: &self.temporary_directory,
        };
        let path = match self.pattern[..] {
            [] => self.default_name.clone(),
            _ => store::expand_pattern(&self.pattern, values),
        };
        if path.starts_with(b"/") {
            path
        } else {
            [&self.directory[..], &path].concat()
        }
    }

    /// Creates a new profile in the temporary directory, for a process that may not write to `path`.
    fn store_elsewhere(
        &self,
        path: &[u8],
        build: Build<'_>,
        counts: &Counts,
    ) -> Result<Option<Notice>, Errno> {
        let name = &path[files::get_directory(path).len()..];
        let to = store::create(
            &[&self.temporary_directory[..], b"/", name].concat(),
            build,
            counts,
        )?;
        Ok(Some(Notice::Inaccessible { to }))
    }

    /// Adds `counts` to the profile. Returns whether it could.
    pub fn store_counts(&self, counts: &Counts) -> bool {
        const AT_SECURE: c_ulong = 23;
        // A setuid program would write with privileges, in a directory that its caller chose.
        // SAFETY: takes no pointer.
        if !unsafe { getauxval(AT_SECURE) }.is_null() {
            return false;
        }
        let pending = kernel::pending_signals();
        let build = Build {
            id: modules::build_id(),
            plans: &modules::collect_plans(),
        };
        let path = self.get_path(build.id);
        let add = || store::add(&path, build, counts);
        let outcome = match add() {
            Err(TOO_MANY_FILES) => kernel::with_max_file_limit(add),
            Err(error) if files::is_denied(error) => {
                self.store_elsewhere(&path, build, counts).or(Err(error))
            }
            outcome => outcome,
        };
        let line = match &outcome {
            Ok(None) => return true,
            Ok(Some(Notice::Renamed { fault: None, to })) => [
                b"a profile of a different build was here; renamed it to ",
                &to[..],
            ]
            .concat(),
            Ok(Some(Notice::Renamed {
                fault: Some(fault),
                to,
            })) => [format!("{fault}; renamed it to ").as_bytes(), to].concat(),
            Ok(Some(Notice::Diverted { to })) => {
                [b"not a profile, so it is left alone; wrote to ", &to[..]].concat()
            }
            Ok(Some(Notice::Inaccessible { to })) => {
                [b"cannot update it; wrote to ", &to[..]].concat()
            }
            // SAFETY: gives null or a static string, and takes no lock, unlike `strerror`.
            Err(Errno(error)) => [b"cannot write the profile: ".as_slice(), unsafe {
                c_string_bytes(strerrordesc_np(*error))
            }]
            .concat(),
        };
        let _ = files::write_to(2, &[b"toyprof: ", &path[..], b": ", &line, b"\n"].concat());
        // A file size limit or a closed pipe raises a signal too, which the program did not earn.
        kernel::discard_signals(
            (kernel::get_signal_bit(kernel::SIGXFSZ) | kernel::get_signal_bit(kernel::SIGPIPE))
                & !pending,
        );
        outcome.is_ok()
    }

    pub fn report_no_memory(&self) {
        let _ = files::write_to(2, b"toyprof: cannot collect the counts: out of memory\n");
    }
}
