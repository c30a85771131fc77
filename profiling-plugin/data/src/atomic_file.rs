//! Writes a file whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

/// Replaces the file at `path` with what `contents` writes. If that fails, the file stays as it was.
///
/// Missing directories are created. A link is followed, and a device or pipe such as `/dev/null` is written to, not replaced.
pub fn write_file(
    path: &Path,
    contents: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let name = || path.display().to_string();
    let fill = |file: &File| -> anyhow::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, file);
        let written = contents(&mut out);
        // A failed flush tells a full disk from an error in the input, which names its own file.
        out.flush().with_context(name)?;
        written
    };

    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|file| !file.is_file()) {
        return fill(&File::create(path).with_context(name)?);
    }
    let target = resolve_links(path).with_context(name)?;
    let directory = target.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(directory).with_context(|| format!("{}: cannot create the file", name()))?;
    let temporary = tempfile::Builder::new()
        .prefix(".toyprof-")
        .permissions(existing.map_or(Permissions::from_mode(0o666), |file| file.permissions()))
        .tempfile_in(directory)
        // The error's own text names the temporary file, which would only confuse.
        .map_err(|error| std::io::Error::from(error.kind()))
        .with_context(|| format!("{}: cannot create the file", name()))?;
    fill(temporary.as_file())?;
    temporary
        .persist(target)
        .map_err(|failure| failure.error)
        .with_context(name)?;
    Ok(())
}

/// The path that the symbolic links at `path` end in, whether or not a file is there.
fn resolve_links(path: &Path) -> anyhow::Result<PathBuf> {
    /// Linux's `MAXSYMLINKS`.
    const MAX_LINK_COUNT: usize = 40;
    let mut resolved = path.to_owned();
    for _ in 0..=MAX_LINK_COUNT {
        match fs::read_link(&resolved) {
            Ok(target) => resolved = resolved.with_file_name("").join(target),
            Err(_) => return Ok(resolved),
        }
    }
    anyhow::bail!("too many levels of symbolic links")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_leaves_the_old_file_and_nothing_else() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("out");
        write_file(&path, |out| Ok(out.write_all(b"old")?)).unwrap();
        let failed = write_file(&path, |out| {
            out.write_all(b"half")?;
            anyhow::bail!("bad input")
        });
        assert_eq!(failed.unwrap_err().to_string(), "bad input");
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }

    #[test]
    fn dangling_links_are_followed_and_a_cycle_is_an_error() {
        let directory = tempfile::tempdir().unwrap();
        let join = |name: &str| directory.path().join(name);
        fs::create_dir(join("sub")).unwrap();
        for (link, target) in [("a", "sub/b"), ("sub/b", "../file"), ("cycle", "cycle")] {
            std::os::unix::fs::symlink(target, join(link)).unwrap();
        }
        write_file(&join("a"), |out| Ok(out.write_all(b"new")?)).unwrap();
        assert_eq!(fs::read(join("file")).unwrap(), b"new");
        assert!(join("a").is_symlink());
        let error = write_file(&join("cycle"), |_| Ok(())).unwrap_err();
        assert!(format!("{error:#}").ends_with("too many levels of symbolic links"));
    }

    #[test]
    fn a_link_is_followed() {
        let directory = tempfile::tempdir().unwrap();
        let (file, link) = (directory.path().join("file"), directory.path().join("link"));
        fs::write(&file, "old").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        write_file(&link, |out| Ok(out.write_all(b"new")?)).unwrap();
        assert_eq!(fs::read(&file).unwrap(), b"new");
    }
}
