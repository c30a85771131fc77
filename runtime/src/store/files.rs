//! The few file operations that storing a profile needs, over bare system calls.

use alloc::vec::Vec;

use crate::syscall::{self, Errno};

pub const NOT_FOUND: Errno = Errno(2);
const INTERRUPTED: Errno = Errno(4);
pub const EXISTS: Errno = Errno(17);
const NOT_PERMITTED: Errno = Errno(1);
pub const BUSY: Errno = Errno(16);
const INVALID: Errno = Errno(22);
const UNSUPPORTED: Errno = Errno(38);
const LINK_LOOP: Errno = Errno(40);
const OPERATION_UNSUPPORTED: Errno = Errno(95);

/// Whether `error` means that this process may not write there: `EPERM`, `EACCES` or `EROFS`.
pub fn is_denied(error: Errno) -> bool {
    [1, 13, 30].contains(&error.0)
}

const CURRENT_DIRECTORY: usize = -100isize as usize;
const READ_ONLY: usize = 0;
const WRITE_ONLY: usize = 1;
const READ_WRITE: usize = 2;
const CREATE_NEW: usize = 0o300;
const NO_BLOCKING: usize = 0o4000;
const CLOSE_ON_EXEC: usize = 0o2000000;

/// An open file.
pub struct File(usize);

/// What `stat` says of a file.
pub struct Status {
    pub bytes: u64,
    mode: u32,
    identity: [u64; 2],
    /// The user and the group.
    owner: [u32; 2],
}

impl Status {
    pub fn is_regular(&self) -> bool {
        self.mode & 0o170000 == 0o100000
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

/// A path with the NUL that the kernel wants.
struct Terminated(Vec<u8>);

impl Terminated {
    fn new(path: &[u8]) -> Self {
        Self([path, b"\0"].concat())
    }

    fn address(&self) -> usize {
        self.0.as_ptr() as usize
    }
}

/// # Safety
/// As for [`syscall::invoke_syscall`].
unsafe fn call_with_retry<const N: usize>(
    number: usize,
    arguments: [usize; N],
) -> Result<usize, Errno> {
    loop {
        // SAFETY: the caller vouches for the arguments.
        match unsafe { syscall::invoke_syscall(number, arguments) } {
            Err(INTERRUPTED) => {}
            outcome => return outcome,
        }
    }
}

impl File {
    /// Opens a file to read and lock. NFS only locks a file that is open for writing.
    pub fn open(path: &[u8]) -> Result<Self, Errno> {
        Self::with_flags(path, READ_WRITE)
    }

    /// Opens a device or a pipe. A pipe without a reader is an error, not a wait.
    pub fn open_to_write(path: &[u8]) -> Result<Self, Errno> {
        let _has_reader = Self::with_flags(path, WRITE_ONLY | NO_BLOCKING)?;
        Self::with_flags(path, WRITE_ONLY)
    }

    pub fn open_to_read(path: &[u8]) -> Result<Self, Errno> {
        Self::with_flags(path, READ_ONLY)
    }

    /// Creates a file that its owner can read and write, whatever the umask is.
    pub fn create(path: &[u8]) -> Result<Self, Errno> {
        let file = Self::with_flags(path, WRITE_ONLY | CREATE_NEW)?;
        grant_to_owner(path, 0o600);
        Ok(file)
    }

    pub fn truncate(&self, byte_count: usize) -> Result<(), Errno> {
        // SAFETY: takes no pointer.
        unsafe { call_with_retry(syscall::FTRUNCATE, [self.0, byte_count]) }.map(drop)
    }

    fn with_flags(path: &[u8], flags: usize) -> Result<Self, Errno> {
        let path = Terminated::new(path);
        // SAFETY: the path is terminated and outlives the call.
        unsafe {
            call_with_retry(
                syscall::OPENAT,
                [
                    CURRENT_DIRECTORY,
                    path.address(),
                    flags | CLOSE_ON_EXEC,
                    0o666,
                ],
            )
        }
        .map(Self)
    }

    /// Waits for the exclusive lock, which lasts until the file is dropped.
    pub fn lock(&self) -> Result<(), Errno> {
        // SAFETY: takes no pointer.
        unsafe { call_with_retry(syscall::FLOCK, [self.0, 2]) }.map(drop)
    }

    pub fn get_status(&self) -> Result<Status, Errno> {
        get_descriptor_status(self.0)
    }

    /// Reads `length` bytes, or as many as there are.
    pub fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = alloc::vec![0; length];
        let mut filled = 0;
        while filled < length {
            let rest = &mut bytes[filled..];
            // SAFETY: the kernel writes within `rest`.
            match unsafe {
                call_with_retry(
                    syscall::PREAD,
                    [
                        self.0,
                        rest.as_mut_ptr() as usize,
                        rest.len(),
                        offset as usize + filled,
                    ],
                )
            }? {
                0 => break,
                count => filled += count,
            }
        }
        bytes.truncate(filled);
        Ok(bytes)
    }

    pub fn descriptor(&self) -> usize {
        self.0
    }

    /// Copies the owner too, so that a run as root leaves a user's profile to that user. Only root
    /// may do that, and some file systems have no permissions, so errors are ignored.
    pub fn copy_permissions(&self, from: &Status) {
        let [user, group] = from.owner.map(|id| id as usize);
        // SAFETY: neither takes a pointer.
        unsafe {
            let _ = call_with_retry(syscall::FCHOWN, [self.0, user, group]);
            let _ = call_with_retry(syscall::FCHMOD, [self.0, from.mode as usize & 0o777]);
        }
    }

    /// Closes the file, which is when a network file system reports a full disk.
    pub fn close(self) -> Result<(), Errno> {
        // SAFETY: takes no pointer, and the descriptor is not used again.
        unsafe { syscall::invoke_syscall(syscall::CLOSE, [core::mem::ManuallyDrop::new(self).0]) }
            .map(drop)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // A child forked meanwhile shares the lock, and closing alone would leave it held.
        // SAFETY: neither takes a pointer.
        let _ = unsafe {
            (
                syscall::invoke_syscall(syscall::FLOCK, [self.0, 8]),
                syscall::invoke_syscall(syscall::CLOSE, [self.0]),
            )
        };
    }
}

pub fn write_to(descriptor: usize, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        // SAFETY: the kernel reads within `bytes`.
        bytes = &bytes[unsafe {
            call_with_retry(
                syscall::WRITE,
                [descriptor, bytes.as_ptr() as usize, bytes.len()],
            )
        }?..];
    }
    Ok(())
}

pub fn get_status(path: &[u8]) -> Result<Status, Errno> {
    status_at(CURRENT_DIRECTORY, path, 0)
}

pub fn get_descriptor_status(descriptor: usize) -> Result<Status, Errno> {
    const EMPTY_PATH: usize = 0x1000;
    status_at(descriptor, b"", EMPTY_PATH)
}

/// Adds the permission bits `mode` to what was just created at `path`, if the umask removed them.
fn grant_to_owner(path: &[u8], mode: u32) {
    if let Ok(status) = get_status(path)
        && status.mode & mode != mode
    {
        let (path, mode) = (
            Terminated::new(path),
            (status.mode | mode) as usize & 0o7777,
        );
        // SAFETY: the path is terminated and outlives the call.
        let _ = unsafe {
            call_with_retry(syscall::FCHMODAT, [CURRENT_DIRECTORY, path.address(), mode])
        };
    }
}

/// Creates the missing directories above `path`.
pub fn create_parents(path: &[u8]) -> Result<(), Errno> {
    for end in (1..path.len()).filter(|&index| path[index] == b'/') {
        let directory = Terminated::new(&path[..end]);
        // SAFETY: the path is terminated and outlives the call.
        match unsafe {
            call_with_retry(
                syscall::MKDIRAT,
                [CURRENT_DIRECTORY, directory.address(), 0o777],
            )
        } {
            Ok(_) => grant_to_owner(&path[..end], 0o700),
            Err(_) if get_status(&path[..end]).is_ok() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn status_at(descriptor: usize, path: &[u8], flags: usize) -> Result<Status, Errno> {
    let (path, mut words) = (Terminated::new(path), [0u64; 18]);
    // SAFETY: `words` is as large as the kernel's `struct stat` on both targets.
    unsafe {
        call_with_retry(
            syscall::FSTATAT,
            [
                descriptor,
                path.address(),
                words.as_mut_ptr() as usize,
                flags,
            ],
        )
    }?;
    let mode = words[if cfg!(target_arch = "x86_64") { 3 } else { 2 }] as u32;
    Ok(Status {
        bytes: words[6],
        mode,
        identity: [words[0], words[1]],
        owner: if cfg!(target_arch = "x86_64") {
            [(words[3] >> 32) as u32, words[4] as u32]
        } else {
            [words[3] as u32, (words[3] >> 32) as u32]
        },
    })
}

/// All of `path` up to and including its last slash.
pub fn get_directory(path: &[u8]) -> &[u8] {
    &path[..path
        .iter()
        .rposition(|&byte| byte == b'/')
        .map_or(0, |slash| slash + 1)]
}

/// Where `path` leads, so that a rename replaces the file and not a link to it.
pub fn follow_links(path: &[u8]) -> Result<Vec<u8>, Errno> {
    let (mut path, mut target) = (path.to_vec(), [0u8; 4096]);
    for _ in 0..40 {
        let link = Terminated::new(&path);
        // SAFETY: the path is terminated, and the kernel writes within `target`.
        let length = unsafe {
            call_with_retry(
                syscall::READLINKAT,
                [
                    CURRENT_DIRECTORY,
                    link.address(),
                    target.as_mut_ptr() as usize,
                    target.len(),
                ],
            )
        };
        let Ok(length) = length else { return Ok(path) };
        path = [
            if target[0] == b'/' {
                &[]
            } else {
                get_directory(&path)
            },
            &target[..length],
        ]
        .concat();
    }
    Err(LINK_LOOP)
}

fn call_with_two_paths(number: usize, from: &[u8], to: &[u8], flags: usize) -> Result<(), Errno> {
    let (from, to) = (Terminated::new(from), Terminated::new(to));
    // SAFETY: each of the calls takes two directories, two terminated paths and at most some flags.
    unsafe {
        call_with_retry(
            number,
            [
                CURRENT_DIRECTORY,
                from.address(),
                CURRENT_DIRECTORY,
                to.address(),
                flags,
            ],
        )
    }
    .map(drop)
}

/// Replaces the file `to` with `from`, atomically.
pub fn replace_file(from: &[u8], to: &[u8]) -> Result<(), Errno> {
    const EXCHANGE: usize = 2;
    // A rename over a file makes ext4 start writing to the disk, which doubles the cost of exiting.
    match call_with_two_paths(syscall::RENAMEAT2, from, to, EXCHANGE) {
        Ok(()) => {
            remove(from);
            Ok(())
        }
        Err(_) => call_with_two_paths(syscall::RENAMEAT, from, to, 0),
    }
}

/// Renames a file, or fails with [`EXISTS`].
pub fn rename_to_free_name(from: &[u8], to: &[u8]) -> Result<(), Errno> {
    const NO_REPLACE: usize = 1;
    match call_with_two_paths(syscall::RENAMEAT2, from, to, NO_REPLACE) {
        // NFS has no such rename, but a link never replaces either.
        Err(INVALID | UNSUPPORTED) => match call_with_two_paths(syscall::LINKAT, from, to, 0) {
            // Without hard links, an empty file reserves the name. Other writers wait for its lock.
            Err(NOT_PERMITTED | UNSUPPORTED | OPERATION_UNSUPPORTED) => {
                let reserved = File::create(to)?;
                let _ = reserved.lock();
                match get_status(to)?.is_same_file(&reserved.get_status()?) {
                    true => call_with_two_paths(syscall::RENAMEAT, from, to, 0),
                    false => Err(EXISTS),
                }
            }
            outcome => outcome.map(|()| remove(from)),
        },
        outcome => outcome,
    }
}

pub fn remove(path: &[u8]) {
    let path = Terminated::new(path);
    // SAFETY: the path is terminated and outlives the call.
    let _ = unsafe { call_with_retry(syscall::UNLINKAT, [CURRENT_DIRECTORY, path.address()]) };
}
