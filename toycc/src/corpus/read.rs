//! Finds and parses `.clif` files. Each function is parsed alone, so that one error costs one
//! function. Of the text before the first function, only the `set` lines are read.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, panic};

use anyhow::{Context, Error, anyhow, ensure};
use cranelift_codegen::ir::{Function, UserFuncName};
use cranelift_codegen::isa::TargetIsa;
use rayon::prelude::*;
use regex::bytes::Regex;
use toycc_hooks::Result;
use walkdir::WalkDir;

use super::settings::{Settings, parse_settings};
use crate::backend::Backend;

/// The parser makes room for every entity below the one that it meets, so `v4000000000` would take
/// all the memory.
static HUGE_ENTITY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?-u)(?:^|[\s,(\[{])((?:v|ss|dss|dt|gv|sig|fn|const|region)[0-9]{8,})";
    Regex::new(pattern).expect("the pattern is valid")
});

pub struct Loaded {
    pub func: Function,
    /// What reports call it.
    pub name: String,
    /// `FILE:LINE`.
    pub place: String,
    /// Its file's `set` lines.
    pub settings: Settings,
}

/// What was read of some files.
#[derive(Default)]
pub struct Corpus {
    /// In the order of their paths.
    pub functions: Vec<Loaded>,
    /// An error for each function or file that could not be read.
    pub failures: Vec<Error>,
    pub warnings: Vec<String>,
}

pub fn read_corpus(paths: &[PathBuf], backend: &Backend) -> Result<Corpus> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        for entry in WalkDir::new(path).follow_links(true).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file()
                && entry
                    .path()
                    .extension()
                    .is_some_and(|e| e.eq_ignore_ascii_case("clif"))
            {
                files.push(entry.into_path());
            }
        }
        ensure!(
            files.len() > before,
            "{}: holds no .clif file",
            path.display()
        );
    }
    let isa = &*backend.isa;
    let read_one = |path: &PathBuf| {
        let mut warnings = Vec::new();
        (read_file(path, isa, &mut warnings), warnings)
    };
    let results: Vec<_> = match backend.get_pool(files.len()) {
        Some(pool) => pool.install(|| files.par_iter().map(read_one).collect()),
        None => files.iter().map(read_one).collect(),
    };
    let mut corpus = Corpus::default();
    for (functions, warnings) in results {
        corpus.warnings.extend(warnings);
        for result in functions {
            match result {
                Ok(function) => corpus.functions.push(function),
                Err(error) => corpus.failures.push(error),
            }
        }
    }
    Ok(corpus)
}

fn read_file(path: &Path, isa: &dyn TargetIsa, warnings: &mut Vec<String>) -> Vec<Result<Loaded>> {
    let text = match fs::read_to_string(path).with_context(|| path.display().to_string()) {
        Ok(text) => text,
        Err(error) => return vec![Err(error)],
    };
    let text = text.trim_start_matches('\u{feff}');
    // Each function's first line, and the offset of its keyword.
    let mut starts: Vec<(usize, usize)> = Vec::new();
    for offset in memchr::memmem::find_iter(text.as_bytes(), "function") {
        let before = text[..offset].trim_end_matches([' ', '\t']);
        let after = &text[offset + "function".len()..];
        if (before.is_empty() || before.ends_with('\n')) && after.starts_with([' ', '\t']) {
            let (line, previous) = starts.last().copied().unwrap_or((1, 0));
            starts.push((line + text[previous..offset].matches('\n').count(), offset));
        }
    }
    if starts.is_empty() {
        return vec![Err(anyhow!("{}: holds no function", path.display()))];
    }
    let settings = parse_settings(&text[..starts[0].1], path, isa, warnings);
    let ends = starts
        .iter()
        .skip(1)
        .map(|&(_, offset)| offset)
        .chain([text.len()]);
    let parse_one = |(&(line, start), end): (&(usize, usize), usize)| {
        let func = parse(&text[start..end], path, line)?;
        let name = match (&func.name, path.file_stem()) {
            // Wasmtime numbers its functions, and writes each to a file that bears its name.
            (UserFuncName::User(_), Some(stem)) if starts.len() == 1 => {
                stem.to_string_lossy().into_owned()
            }
            (name, _) => name.to_string().trim_start_matches('%').to_owned(),
        };
        Ok(Loaded {
            func,
            name,
            place: format!("{}:{line}", path.display()),
            settings: settings.clone(),
        })
    };
    starts.iter().zip(ends).map(parse_one).collect()
}

fn parse(text: &str, path: &Path, first_line: usize) -> Result<Function> {
    let (line, cause) = match parse_alone(text) {
        Ok(func) => return Ok(func),
        Err(fault) => fault,
    };
    let name = text.trim_start()["function".len()..]
        .split(['(', '\n'])
        .next()
        .unwrap_or_default();
    let name = name.trim().trim_start_matches('%');
    let is_unknown_name = ["unknown opcode", "unknown calling convention"]
        .iter()
        .any(|message| cause.to_lowercase().contains(message));
    let hint = match is_unknown_name {
        true => format!(
            "; it may be from another version of Cranelift than {}",
            cranelift_codegen::VERSION
        ),
        false => String::new(),
    };
    Err(anyhow!(
        "{}:{}: cannot read `{name}`: {cause}{hint}",
        path.display(),
        first_line + line - 1
    ))
}

/// An error comes with its line in `text`.
fn parse_alone(text: &str) -> Result<Function, (usize, String)> {
    if let Some(found) = HUGE_ENTITY
        .captures(text.as_bytes())
        .and_then(|found| found.get(1))
    {
        let line = text[..found.start()].matches('\n').count() + 1;
        return Err((
            line,
            format!(
                "the number of `{}` has more than 7 digits",
                &text[found.range()]
            ),
        ));
    }
    match panic::catch_unwind(|| cranelift_reader::parse_functions(text)) {
        Ok(Ok(mut functions)) if functions.len() == 1 => Ok(functions.remove(0)),
        Ok(Ok(_)) => Err((1, "each function must begin a line".to_owned())),
        Ok(Err(error)) => Err((error.location.line_number.max(1), error.message)),
        Err(_) => Err((1, "Cranelift's parser gave up".to_owned())),
    }
}
