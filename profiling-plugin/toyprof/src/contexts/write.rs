//! Writes LLVM's text format in LLVM's own order, so that `llvm-profdata` gives the same bytes back.

use std::cmp::Reverse;
use std::io::{self, Write};

use rayon::slice::ParallelSliceMut;

use super::samples::{Frame, Location, NameId, SampleProfile, Samples};

impl SampleProfile {
    /// Writes the profile as text, the highest totals first.
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut by_name: Vec<usize> = (0..self.names.len()).collect();
        by_name.sort_unstable_by_key(|&id| &self.names[id]);
        let mut ranks = vec![0; by_name.len()];
        by_name
            .into_iter()
            .zip(0..)
            .for_each(|(id, rank)| ranks[id] = rank);
        let has_checksums = self.contexts.values().any(|samples| samples.checksum != 0);
        let mut writer = Writer {
            profile: self,
            ranks: &ranks,
            has_checksums,
            text: Vec::new(),
        };

        let key = |frame: &Frame| (ranks[frame.name.0 as usize], frame.location);
        let mut contexts: Vec<_> = self
            .contexts
            .iter()
            .map(|(frames, samples)| (samples.total, &**frames, samples))
            .collect();
        contexts.par_sort_unstable_by(|a, b| {
            b.0.cmp(&a.0)
                .then_with(|| a.1.iter().map(key).cmp(b.1.iter().map(key)))
        });
        for (_, frames, samples) in contexts {
            writer.write_context(frames, samples);
            out.write_all(&writer.text)?;
            writer.text.clear();
        }
        Ok(())
    }
}

struct Writer<'a> {
    profile: &'a SampleProfile,
    /// The position of each name in alphabetical order.
    ranks: &'a [u32],
    has_checksums: bool,
    text: Vec<u8>,
}

impl Writer<'_> {
    fn write_context(&mut self, frames: &[Frame], samples: &Samples) {
        let (open, close) = if self.profile.has_contexts {
            ("[", "]:")
        } else {
            ("", ":")
        };
        let (leaf, callers) = frames.split_last().expect("a context has a leaf");
        self.write_str(open);
        for frame in callers {
            self.write_name(frame.name)
                .write_str(":")
                .write_location(frame.location)
                .write_str(" @ ");
        }
        self.write_name(leaf.name)
            .write_str(close)
            .write_number(samples.total)
            .write_str(":")
            .write_number(samples.head);
        self.write_body(samples, 1);
        self.write_str("\n");
    }

    fn write_body(&mut self, samples: &Samples, depth: usize) {
        let ranks = self.ranks;
        let rank = |name: NameId| ranks[name.0 as usize];
        let mut rows: Vec<_> = samples.body.iter().collect();
        rows.sort_by_key(|&(&(location, target), &count)| {
            (location, target.map(|name| (Reverse(count), rank(name))))
        });
        for (&(location, target), &count) in rows {
            match target {
                None => self
                    .new_line(depth)
                    .write_location(location)
                    .write_str(": ")
                    .write_number(count),
                Some(name) => self
                    .write_str(" ")
                    .write_name(name)
                    .write_str(":")
                    .write_number(count),
            };
        }
        let mut calls: Vec<_> = samples.inlined.iter().collect();
        calls.sort_by_key(|&(&(location, name), _)| (location, rank(name)));
        for (&(location, name), inlined) in calls {
            self.new_line(depth)
                .write_location(location)
                .write_str(": ")
                .write_name(name)
                .write_str(":")
                .write_number(inlined.total);
            self.write_body(inlined, depth + 1);
        }
        if self.has_checksums {
            self.new_line(depth)
                .write_str("!CFGChecksum: ")
                .write_number(samples.checksum);
        }
        if samples.attributes != 0 {
            self.new_line(depth)
                .write_str("!Attributes: ")
                .write_number(samples.attributes.into());
        }
    }

    fn new_line(&mut self, depth: usize) -> &mut Self {
        self.write_str("\n")
            .text
            .extend(std::iter::repeat_n(b' ', depth));
        self
    }

    fn write_location(&mut self, location: Location) -> &mut Self {
        self.write_number(location.offset.into());
        if location.discriminator != 0 {
            self.write_str(".")
                .write_number(location.discriminator.into());
        }
        self
    }

    fn write_name(&mut self, name: NameId) -> &mut Self {
        self.write_str(self.profile.get_name(name))
    }

    fn write_number(&mut self, number: u64) -> &mut Self {
        self.write_str(itoa::Buffer::new().format(number))
    }

    fn write_str(&mut self, text: &str) -> &mut Self {
        self.text.extend_from_slice(text.as_bytes());
        self
    }
}
