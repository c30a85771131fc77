//! Adds up profiles. Nothing is solved: the counters of one build add as they are, and the sum of
//! several builds has each of their distinct modules once.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use indexmap::IndexMap;
use rayon::prelude::*;
use toyprof_format::{Counts, Header, MAGIC, ModulePlan, ProfileFile, compute_checksum};

use super::{load, objects};

/// The bytes of the profile that is the sum of `inputs`, which are profiles, directories of
/// them, or instrumented binaries, which count as never run. An error
/// names the file. If `output` is in one of the directories it is left out, so that merging again
/// counts nothing twice.
pub fn merge_profiles(inputs: &[PathBuf], output: &Path) -> anyhow::Result<Vec<u8>> {
    let mut paths = Vec::new();
    for input in inputs {
        let before = paths.len();
        find_profiles(input, output, &mut paths).with_context(|| input.display().to_string())?;
        ensure!(
            paths.len() > before,
            "{}: there is no profile in this directory",
            input.display()
        );
    }
    ensure!(!paths.is_empty(), "there is no profile to merge");

    // One sum for each build and one buffer in each thread, however many files there are.
    let chunk_length = paths.len().div_ceil(rayon::current_num_threads());
    let partial_sums: Vec<anyhow::Result<Vec<BuildSum>>> = paths
        .par_chunks(chunk_length)
        .map(|paths| {
            let (mut sums, mut bytes) = (Vec::new(), Vec::new());
            for path in paths {
                add_file(path, &mut bytes, &mut sums)
                    .with_context(|| path.display().to_string())?;
            }
            Ok(sums)
        })
        .collect();
    let mut sums = Vec::new();
    for partial_sum in partial_sums {
        for build in partial_sum? {
            let total = find_build(&mut sums, build.id, &build.plans)?;
            total.add_encoded(&build.counts.encode())?;
        }
    }
    let total = match sums.len() {
        1 => sums.remove(0),
        _ => combine_builds(&sums)?,
    };
    check_output(output, total.id).with_context(|| output.display().to_string())?;
    Ok(ProfileFile {
        build_id: total.id,
        plans: &total.plans,
        counts: &total.counts.encode(),
    }
    .encode())
}

/// The sum of the runs of one build.
struct BuildSum {
    id: u64,
    plans: Vec<u8>,
    counts: Counts,
}

/// The counts of the build with `id` and `plans`, which is added to `sums` if it is new.
fn find_build<'a>(
    sums: &'a mut Vec<BuildSum>,
    id: u64,
    plans: &[u8],
) -> anyhow::Result<&'a mut Counts> {
    let index = sums
        .iter()
        .position(|sum| sum.id == id && sum.plans == plans);
    if index.is_none() {
        let counter_count = ModulePlan::decode_all(plans)?
            .iter()
            .map(ModulePlan::counter_count)
            .sum();
        sums.push(BuildSum {
            id,
            plans: plans.to_vec(),
            counts: Counts::zero(counter_count),
        });
    }
    let index = index.unwrap_or(sums.len() - 1);
    Ok(&mut sums[index].counts)
}

fn add_file(path: &Path, bytes: &mut Vec<u8>, sums: &mut Vec<BuildSum>) -> anyhow::Result<()> {
    load::read_profile_bytes(path, bytes)?;
    if objects::is_binary(bytes) {
        let plans = objects::extract_plans(bytes)?;
        return find_build(sums, compute_checksum(0, &plans), &plans).map(drop);
    }
    let file = ProfileFile::parse(bytes)?;
    Ok(find_build(sums, file.build_id, file.plans)?.add_encoded(file.counts)?)
}

/// One program that has the modules of all `builds`. A module that several have is stored once.
fn combine_builds(builds: &[BuildSum]) -> anyhow::Result<BuildSum> {
    // By encoded plan, and by how many equal plans precede it in its build: its first counter.
    let mut modules = IndexMap::<(Vec<u8>, usize), u32>::new();
    let (mut counter_count, mut relocations) = (0, Vec::new());
    for build in builds {
        let (mut module_indices, mut counter_indices) = (Vec::new(), Vec::new());
        let mut occurrence_counts = IndexMap::<Vec<u8>, usize>::new();
        for plan in ModulePlan::decode_all(&build.plans)? {
            let (encoded, length) = (plan.encode(), plan.counter_count() as u32);
            let occurrence = occurrence_counts.entry(encoded.clone()).or_default();
            *occurrence += 1;
            let entry = modules.entry((encoded, *occurrence));
            module_indices.push(entry.index() as u32);
            let first_counter = *entry.or_insert_with(|| {
                counter_count += length;
                counter_count - length
            });
            counter_indices.extend(first_counter..first_counter + length);
        }
        relocations.push((module_indices, counter_indices));
    }
    let mut counts = Counts::zero(counter_count as usize);
    for (build, (module_indices, counter_indices)) in builds.iter().zip(relocations) {
        let relocated =
            build
                .counts
                .relocate(&module_indices, &counter_indices, counter_count as usize)?;
        counts.add_encoded(&relocated.encode())?;
    }
    let plans: Vec<u8> = modules.into_keys().flat_map(|(plan, _)| plan).collect();
    Ok(BuildSum {
        id: compute_checksum(0, &plans),
        plans,
        counts,
    })
}

/// Only a profile of the same build is replaced.
fn check_output(output: &Path, build_id: u64) -> anyhow::Result<()> {
    if !std::fs::metadata(output).is_ok_and(|file| file.is_file() && file.len() > 0) {
        return Ok(());
    }
    let mut start = Vec::new();
    File::open(output)?
        .take(Header::BYTES as u64)
        .read_to_end(&mut start)?;
    ensure!(
        start.starts_with(&MAGIC),
        "-o would overwrite a file that is not a profile"
    );
    ensure!(
        Header::build_id_of(&start) == build_id,
        "-o would overwrite a profile of another build; remove it, or choose another name"
    );
    Ok(())
}

/// In a directory, a profile is a file that is named as one or starts as one. A hidden file is left
/// out: it may be one that a program is still writing.
fn find_profiles(input: &Path, output: &Path, paths: &mut Vec<PathBuf>) -> anyhow::Result<()> {
    if !std::fs::metadata(input)?.is_dir() {
        paths.push(input.to_owned());
        return Ok(());
    }
    let entries = walkdir::WalkDir::new(input)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter();
    for entry in
        entries.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let entry = entry?;
        let is_file = entry.file_type().is_file() || entry.path().is_file();
        let is_output = Some(entry.file_name()) == output.file_name()
            && entry.path().canonicalize().ok() == output.canonicalize().ok();
        if is_file
            && !is_output
            && (entry
                .path()
                .extension()
                .is_some_and(|ending| ending == "toyprof")
                || starts_as_profile(entry.path()))
        {
            paths.push(entry.into_path());
        }
    }
    Ok(())
}

fn starts_as_profile(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    File::open(path)
        .and_then(|mut file| file.read_exact(&mut start))
        .is_ok()
        && start == MAGIC
}
