//! The readable form of every symbol in a store of remarks, worked out once.

use std::borrow::Cow;
use std::io::{Seek, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::remarks::demangle_symbol;
use crate::remarks::store::{Store, TextId};

/// The keys of the arguments that name a function.
pub(super) const FUNCTION_KEYS: [&str; 3] = ["Caller", "Callee", "DirectCallee"];

pub(super) struct Names<'a> {
    store: &'a Store,
    demangled: FxHashMap<TextId, String>,
}

impl<'a> Names<'a> {
    pub fn new(store: &'a Store, demangler: Option<&str>) -> Result<Self> {
        let demangled = match demangler {
            Some(command) => run_demangler(store, command)
                .with_context(|| format!("the demangler `{command}`"))?,
            None => (0..store.texts.len() as u32)
                .into_par_iter()
                .filter_map(|index| match demangle_symbol(&store[TextId(index)]) {
                    Cow::Owned(name) => Some((TextId(index), name)),
                    Cow::Borrowed(_) => None,
                })
                .collect(),
        };
        Ok(Self { store, demangled })
    }

    /// The text, demangled if it is a symbol.
    pub fn get_readable_name(&self, id: TextId) -> &str {
        self.demangled
            .get(&id)
            .map_or(&self.store[id], String::as_str)
    }
}

/// Runs `command` once, over all the symbols.
fn run_demangler(store: &Store, command: &str) -> Result<FxHashMap<TextId, String>> {
    let named = store
        .pieces
        .iter()
        .filter(|piece| FUNCTION_KEYS.contains(&&store[piece.key]));
    let symbols: IndexSet<TextId> = (store.records.iter().map(|record| record.function))
        .chain(named.map(|piece| piece.value))
        .filter(|&id| !store[id].contains('\n'))
        .collect();
    let mut input = tempfile::tempfile()?;
    let lines: String = symbols.iter().flat_map(|&id| [&store[id], "\n"]).collect();
    input.write_all(lines.as_bytes())?;
    input.rewind()?;

    let mut words = command.split_whitespace();
    let program = words.next().context("the command is empty")?;
    let output = Command::new(program)
        .args(words)
        .stdin(input)
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "it failed ({})", output.status);
    let answers = String::from_utf8_lossy(&output.stdout);
    ensure!(
        answers.lines().count() == symbols.len(),
        "it must print one line for each that it reads"
    );
    Ok(symbols
        .into_iter()
        .zip(answers.lines().map(str::to_owned))
        .collect())
}
