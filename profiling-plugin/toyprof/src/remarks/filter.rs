//! Selects remarks, and streams the selection to whatever writes it out.

use std::io::Write;

use anyhow::Result;
use regex::Regex;

use super::identity::{Identifier, Identity, Seen};
use super::{Files, Kind, Remark, Watcher, demangle_symbol};

/// Conditions that a remark must all meet. Patterns are searched for, not matched whole.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// For the pass.
    pub pass: Option<Regex>,
    /// For the remark's name.
    pub name: Option<Regex>,
    /// For the function, mangled or demangled.
    pub function: Option<Regex>,
    /// For the source path.
    pub path: Option<Regex>,
    /// What the source path must not hold.
    pub exclude_path: Option<Regex>,
    /// The kinds wanted, each with the others of its [family](Kind::family). Empty means all.
    pub kinds: Vec<Kind>,
    /// The least hotness. A remark without one counts as 0.
    pub min_hotness: u64,
}

impl Filter {
    /// Whether `remark` is selected.
    pub fn matches(&self, remark: &Remark) -> bool {
        let path = remark.location.as_ref().map(|location| &*location.file);
        let in_path = |pattern: &Regex| path.is_some_and(|path| pattern.is_match(path));
        let in_function = |pattern: &Regex| {
            pattern.is_match(&remark.function)
                || pattern.is_match(&demangle_symbol(&remark.function))
        };
        let has_kind = |&kind: &Kind| kind == remark.kind || kind == remark.kind.family();
        remark.hotness.unwrap_or(0) >= self.min_hotness
            && (self.kinds.is_empty() || self.kinds.iter().any(has_kind))
            && self
                .pass
                .as_ref()
                .is_none_or(|pattern| pattern.is_match(&remark.pass))
            && self
                .name
                .as_ref()
                .is_none_or(|pattern| pattern.is_match(&remark.name))
            && self.path.as_ref().is_none_or(in_path)
            && !self.exclude_path.as_ref().is_some_and(in_path)
            && self.function.as_ref().is_none_or(in_function)
    }
}

/// What becomes of a remark that repeats an earlier one in all but hotness.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duplicates {
    /// It stays.
    Keep,
    /// It is left out.
    Drop,
}

/// The remarks of some files that pass a filter: what every remark tool takes.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    /// Where they come from.
    pub files: &'a Files,
    /// Which are wanted.
    pub filter: &'a Filter,
    /// Who hears of progress and of bad records.
    pub watcher: &'a dyn Watcher,
}

impl Selection<'_> {
    /// [`Files::scan_records`], over the selected remarks only.
    pub fn scan_remarks<Batch: Default + Send>(
        &self,
        visit: impl Fn(&mut Batch, &Remark, &str) + Sync,
        consume: impl FnMut(Batch) -> Result<()> + Send,
    ) -> Result<()> {
        let visit_selected = |batch: &mut Batch, remark: &Remark, record: &str| {
            if self.filter.matches(remark) {
                visit(batch, remark, record);
            }
        };
        self.files
            .scan_records(self.watcher, visit_selected, consume)
    }

    /// Copies the selected records to `out`, each as it stands in its file.
    pub fn write_yaml(&self, duplicates: Duplicates, out: &mut dyn Write) -> Result<()> {
        self.write_each(duplicates, out, |bytes, _, record| {
            if !record.starts_with("---") {
                bytes.extend(b"--- ");
            }
            bytes.extend(record.as_bytes());
            if !record.ends_with('\n') {
                bytes.push(b'\n');
            }
            if !record.contains("\n...") {
                bytes.extend(b"...\n");
            }
        })
    }

    /// Encodes the remarks on all threads, and writes them in order.
    pub(super) fn write_each(
        &self,
        duplicates: Duplicates,
        out: &mut dyn Write,
        encode: impl Fn(&mut Vec<u8>, &Remark, &str) + Sync,
    ) -> Result<()> {
        let mut seen = Seen::default();
        let visit = |batch: &mut Encoded, remark: &Remark, record: &str| {
            encode(&mut batch.bytes, remark, record);
            let identity =
                (duplicates == Duplicates::Drop).then(|| batch.identifier.identify_remark(remark));
            batch.ends.push((batch.bytes.len(), identity));
        };
        self.pipe_remarks(visit, |batch| {
            let mut start = 0;
            for (end, identity) in batch.ends {
                if identity.is_none_or(|identity| seen.insert(identity)) {
                    out.write_all(&batch.bytes[start..end])?;
                }
                start = end;
            }
            Ok(())
        })
    }

    /// Like [`Self::scan_remarks`], but `consume` runs on this thread while the others read on.
    pub(super) fn pipe_remarks<Batch: Default + Send>(
        &self,
        visit: impl Fn(&mut Batch, &Remark, &str) + Send + Sync,
        consume: impl FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        let (sender, receiver) = std::sync::mpsc::sync_channel(16);
        std::thread::scope(|scope| {
            let hang_up = |_| anyhow::anyhow!("the output has failed");
            let reader = scope.spawn(move || {
                self.scan_remarks(visit, |batch| sender.send(batch).map_err(hang_up))
            });
            let consumed = receiver.into_iter().try_for_each(consume);
            consumed.and(reader.join().expect("no reader panics"))
        })
    }
}

#[derive(Default)]
struct Encoded {
    bytes: Vec<u8>,
    /// Where each remark ends in `bytes`.
    ends: Vec<(usize, Option<Identity>)>,
    identifier: Identifier,
}
