//! Reads the plans of an instrumented object, archive or executable that may never have run.

use anyhow::{Context, Result, ensure};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection, ObjectSymbol};
use toyprof_format::PLAN_SYMBOL;

/// Whether a file that starts with `start` is an ELF file or an archive.
pub fn is_binary(start: &[u8]) -> bool {
    start.starts_with(&object::elf::ELFMAG) || start.starts_with(&object::archive::MAGIC)
}

/// The encoded plans in `bytes`, concatenated.
pub fn extract_plans(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut plans = Vec::new();
    match ArchiveFile::parse(bytes) {
        Ok(archive) => {
            for member in archive.members() {
                append_plans(member?.data(bytes)?, &mut plans)?;
            }
        }
        Err(_) => append_plans(bytes, &mut plans)?,
    }
    ensure!(
        !plans.is_empty(),
        "not a profile, and it has no counters: it is stripped, or was compiled without -fprofile"
    );
    Ok(plans)
}

fn append_plans(bytes: &[u8], plans: &mut Vec<u8>) -> Result<()> {
    let file = object::File::parse(bytes).context("not a profile, nor a valid object")?;
    for symbol in file
        .symbols()
        .filter(|symbol| symbol.name() == Ok(PLAN_SYMBOL))
    {
        let section =
            file.section_by_index(symbol.section_index().context("a plan has no section")?)?;
        let plan = section.data_range(symbol.address(), symbol.size())?;
        plans.extend(plan.context("a plan lies outside its section")?);
    }
    Ok(())
}
