//! The identity of a source file, which is independent of how its path was spelled.

use std::path::{Component, Path, PathBuf};

/// The absolute path of `path` without symbolic links, `.` or `..`. The part of it that does not
/// exist here, as when a profile comes from another machine, is normalised as text.
pub fn resolve_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let existing = path.ancestors().find_map(|ancestor| {
        Some((
            ancestor.canonicalize().ok()?,
            path.strip_prefix(ancestor).ok()?,
        ))
    });
    normalize_path(&existing.map_or(path.clone(), |(prefix, rest)| prefix.join(rest)))
}

/// The absolute `path` without `.` or `..`. It does not consult the file system.
pub fn normalize_path(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = normalized.pop(),
            Component::CurDir => {}
            _ => normalized.push(component),
        }
    }
    normalized
}

impl super::SourceFile {
    /// The file's canonical path.
    pub fn resolve_path(&self) -> PathBuf {
        resolve_path(&self.directory.join(&self.path))
    }
}
