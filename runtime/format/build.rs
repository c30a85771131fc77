//! Publishes this crate's source, which the runtime's build script compiles for each target.
//!
//! It publishes a copy in `OUT_DIR`. Cargo keeps a build script's output when the checkout moves or
//! another one shares the target directory, so a path into the checkout could become stale.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let output_directory = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let copy = output_directory.join("src");
    copy_directory(Path::new("src"), &copy)?;
    println!("cargo::rerun-if-changed=src");
    println!("cargo::metadata=source_directory={}", copy.display());
    Ok(())
}

fn copy_directory(source: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir_all(target)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let (source, target) = (entry.path(), target.join(entry.file_name()));
        if source.is_dir() {
            copy_directory(&source, &target)?;
        } else {
            // Unlike `fs::copy`, this leaves the copy writable if the checkout is read-only.
            fs::write(target, fs::read(source)?)?;
        }
    }
    Ok(())
}
