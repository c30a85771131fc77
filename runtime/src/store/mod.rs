//! Adds counts to the profile at a path, so that nothing stored is ever lost.
//!
//! A writer locks the file, writes the sum to a temporary file beside it, and renames that over
//! it. Whatever else is found at the path is kept. Nothing here is unsafe in a signal handler,
//! given an allocator that is not.

pub(crate) mod files;
mod pattern;

use alloc::format;
use alloc::vec::Vec;

pub use crate::syscall::Errno;
use crate::syscall::process_id;
use files::{BUSY, EXISTS, File, NOT_FOUND, Status};
pub use pattern::{PatternValues, expand_pattern};
use toyprof_format::{Counts, FormatError, Header};

/// What identifies a program in its profile.
#[derive(Clone, Copy, Debug)]
pub struct Build<'a> {
    /// The build id.
    pub id: u64,
    /// The encoded plan of each module.
    pub plans: &'a [&'a [u8]],
}

/// Something unexpected that was at the path, and what was done about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// A profile of another build, or a corrupt one, was given this name.
    Renamed {
        /// Why it could not be added to; none if it is of another build.
        fault: Option<FormatError>,
        /// Its new path.
        to: Vec<u8>,
    },
    /// The file is not a profile, so the counts went elsewhere.
    Diverted {
        /// Where they went.
        to: Vec<u8>,
    },
    /// The file cannot be written or locked, so the counts went elsewhere.
    Inaccessible {
        /// Where they went.
        to: Vec<u8>,
    },
}

/// Adds `counts` to the profile at `path`, and creates it and its directories if necessary.
pub fn add(path: &[u8], build: Build<'_>, counts: &Counts) -> Result<Option<Notice>, Errno> {
    if let Ok(status) = files::get_status(path) {
        if !status.is_regular() {
            // Such as /dev/null, which must not be replaced by a file.
            let file = File::open_to_write(path)?;
            return write_profile(file.descriptor(), build, counts).map(|_| None);
        }
        // Such as /dev/stdout. Replacing the file would discard the program's own output.
        let is_same_file = |&descriptor: &usize| {
            files::get_descriptor_status(descriptor).is_ok_and(|open| open.is_same_file(&status))
        };
        if let Some(descriptor) = [1, 2].into_iter().find(is_same_file) {
            return write_profile(descriptor, build, counts).map(|_| None);
        }
    }
    let path = files::follow_links(path)?;
    let Outcome::Stored(notice) = add_to_file(&path, build, counts)? else {
        // A name that is free needs no lock, so this ends.
        for attempt in 1.. {
            let to = name_with_id(&path, build.id, attempt);
            if let Outcome::Stored(_) = add_to_file(&to, build, counts)? {
                return Ok(Some(Notice::Inaccessible { to }));
            }
        }
        return Err(EXISTS);
    };
    Ok(notice)
}

/// Writes `counts` to a new file that is named after `path`, and returns its path. It opens no
/// existing file and follows no link, so the directory may be shared with other users.
pub fn create(path: &[u8], build: Build<'_>, counts: &Counts) -> Result<Vec<u8>, Errno> {
    first_free(|attempt| {
        let name = name_with_id(path, build.id, attempt);
        let file = File::create(&name)?;
        write_profile(file.descriptor(), build, counts)?;
        file.close().map(|()| name)
    })
}

enum Outcome {
    Stored(Option<Notice>),
    /// A file is there that this process cannot update safely.
    Inaccessible,
}

fn add_to_file(path: &[u8], build: Build<'_>, counts: &Counts) -> Result<Outcome, Errno> {
    let mut notice = None;
    loop {
        let file = match File::open(path) {
            Err(NOT_FOUND) => match publish_profile(path, build, counts, None) {
                Err(EXISTS) => continue,
                outcome => return outcome.map(|()| Outcome::Stored(notice)),
            },
            Err(error) if files::is_denied(error) && files::get_status(path).is_ok() => {
                return Ok(Outcome::Inaccessible);
            }
            file => file?,
        };
        if file.lock().is_err() {
            return Ok(Outcome::Inaccessible);
        }
        let status = file.get_status()?;
        if !files::get_status(path).is_ok_and(|current| current.is_same_file(&status)) {
            continue;
        }
        if status.bytes == 0 {
            return replace_profile(path, &file, &status, build, counts)
                .map(|()| Outcome::Stored(notice));
        }
        let start = file.read(0, Header::BYTES)?;
        let fault = match sum_with(&file, &start, &status, build, counts)? {
            Ok(Some(sum)) => {
                return replace_profile(path, &file, &status, build, &sum)
                    .map(|()| Outcome::Stored(notice));
            }
            Err(FormatError::NotAProfile) => {
                let to = name_with_id(path, build.id, 1);
                return add(&to, build, counts)
                    .map(|_| Outcome::Stored(Some(Notice::Diverted { to })));
            }
            other => other.err(),
        };
        let to = match set_aside(path, Header::build_id_of(&start)) {
            Err(error) if error == BUSY || files::is_denied(error) => {
                return Ok(Outcome::Inaccessible);
            }
            to => to?,
        };
        if fault.is_none() {
            // Programs that share the path take turns at it, each with its own build's file.
            let _ = files::rename_to_free_name(&name_with_id(path, build.id, 1), path);
        }
        notice = Some(Notice::Renamed { fault, to });
    }
}

/// Replaces the locked `file` at `path`. In a read-only directory, or if the file is a bind mount,
/// no rename is possible, and the file is overwritten.
fn replace_profile(
    path: &[u8],
    file: &File,
    status: &Status,
    build: Build<'_>,
    counts: &Counts,
) -> Result<(), Errno> {
    match publish_profile(path, build, counts, Some(status)) {
        Err(error) if error == BUSY || files::is_denied(error) => {
            file.truncate(write_profile(file.descriptor(), build, counts)?)
        }
        outcome => outcome,
    }
}

/// `counts` plus those in `file`, or none if it is of another build. Its plans are not read: they
/// are about to be replaced by the same ones.
fn sum_with(
    file: &File,
    start: &[u8],
    status: &Status,
    build: Build<'_>,
    counts: &Counts,
) -> Result<Result<Option<Counts>, FormatError>, Errno> {
    let header = match Header::decode(start, status.bytes) {
        Ok(header) if header.build_id == build.id => header,
        other => return Ok(other.map(|_| None)),
    };
    let stored = file.read(
        Header::BYTES as u64 + header.plan_bytes,
        header.count_bytes as usize,
    )?;
    let mut sum = counts.clone();
    Ok(header
        .verify_counts(&stored)
        .and_then(|()| sum.add_encoded(&stored))
        .map(|()| Some(sum)))
}

/// Returns the number of bytes written.
fn write_profile(descriptor: usize, build: Build<'_>, counts: &Counts) -> Result<usize, Errno> {
    let counts = counts.encode();
    let plan_bytes = build.plans.iter().map(|plan| plan.len()).sum();
    files::write_to(
        descriptor,
        &Header::new(build.id, plan_bytes, &counts).encode(),
    )?;
    (build.plans.iter()).try_for_each(|plan| files::write_to(descriptor, plan))?;
    files::write_to(descriptor, &counts)?;
    Ok(Header::BYTES + plan_bytes + counts.len())
}

/// Puts a new profile at `path` in one step: over `replaced`, or else only if nothing is there.
fn publish_profile(
    path: &[u8],
    build: Build<'_>,
    counts: &Counts,
    replaced: Option<&Status>,
) -> Result<(), Errno> {
    let (temporary, file) = first_free(|attempt| {
        let name = [
            files::get_directory(path),
            format!(".toyprof-{}-{attempt}.tmp", process_id()).as_bytes(),
        ]
        .concat();
        let file = match File::create(&name) {
            Err(NOT_FOUND) => files::create_parents(&name).and_then(|()| File::create(&name)),
            file => file,
        };
        file.map(|file| (name, file))
    })?;
    let outcome = write_profile(file.descriptor(), build, counts).and_then(|_| match replaced {
        Some(status) => {
            file.copy_permissions(status);
            file.close()
                .and_then(|()| files::replace_file(&temporary, path))
        }
        None => file
            .close()
            .and_then(|()| files::rename_to_free_name(&temporary, path)),
    });
    outcome.inspect_err(|_| files::remove(&temporary))
}

fn set_aside(path: &[u8], build_id: u64) -> Result<Vec<u8>, Errno> {
    first_free(|attempt| {
        let name = name_with_id(path, build_id, attempt);
        files::rename_to_free_name(path, &name).map(|()| name)
    })
}

fn first_free<T>(mut claim: impl FnMut(u32) -> Result<T, Errno>) -> Result<T, Errno> {
    (1..u32::MAX)
        .map(&mut claim)
        .find(|outcome| !matches!(outcome, Err(EXISTS)))
        .unwrap_or(Err(EXISTS))
}

/// `a.toyprof` becomes `a.ID.toyprof`, then `a.ID-2.toyprof`.
fn name_with_id(path: &[u8], build_id: u64, attempt: u32) -> Vec<u8> {
    let ending = match attempt {
        1 => format!(".{build_id:016x}.toyprof"),
        _ => format!(".{build_id:016x}-{attempt}.toyprof"),
    };
    [
        path.strip_suffix(b".toyprof").unwrap_or(path),
        ending.as_bytes(),
    ]
    .concat()
}
