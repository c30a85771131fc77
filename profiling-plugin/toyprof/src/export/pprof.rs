//! Go's pprof format: gzipped protocol buffers, after `profile.proto` of github.com/google/pprof.
//!
//! There is a sample for each line of each context, or of each function if there are no contexts.
//! Messages that follow each other merge, so samples are written one at a time.

use std::io::{self, BufWriter, Write};

use flate2::{Compression, write::GzEncoder};
use indexmap::IndexSet;
use prost::Message;
use rustc_hash::FxBuildHasher;

use crate::contexts::{FOLDED_FRAME, Shape, call_place};
use crate::listing::Sources;
use crate::profile::{Caller, Profile};

pub fn write_pprof(
    profile: &Profile,
    sources: &Sources,
    shape: Shape,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut writer = Writer {
        profile,
        locations: IndexSet::default(),
        out: BufWriter::new(GzEncoder::new(out, Compression::fast())),
    };
    if profile.contexts.is_empty() {
        for (index, function) in profile.functions.iter().enumerate() {
            let counts: Vec<_> = function.nodes.iter().map(|node| node.count).collect();
            let events = profile
                .events
                .iter()
                .map(|costs| costs.own[index])
                .collect();
            writer.write_samples(index, &counts, events, &[])?;
        }
    }
    // The distinct shortened chains of call locations, each from the outermost.
    let mut chains = IndexSet::<Vec<u64>, FxBuildHasher>::default();
    let mut chain_indices: Vec<usize> = Vec::with_capacity(profile.contexts.len());
    for context in &profile.contexts {
        let mut callers = match context.caller {
            Caller::Outside => Vec::new(),
            Caller::Folded => vec![writer.intern_location(profile.functions.len(), 0)],
            Caller::Call(site) | Caller::Inlined(site) => {
                let caller = profile.contexts[site.context as usize].function as usize;
                let mut callers = chains[chain_indices[site.context as usize]].clone();
                callers.push(writer.intern_location(caller, call_place(profile, site).line));
                callers
            }
        };
        shape.apply_limits(&mut callers);
        chain_indices.push(chains.insert_full(callers.clone()).0);
        callers.reverse();
        let no_events = vec![0; profile.events.len()];
        writer.write_samples(
            context.function as usize,
            &context.counts,
            no_events,
            &callers,
        )?;
    }
    let tables = writer.build_tables(sources);
    writer.out.write_all(&tables.encode_to_vec())?;
    writer.out.into_inner()?.finish()?;
    Ok(())
}

struct Writer<'a> {
    profile: &'a Profile,
    /// Functions and lines. The function after the profile's last is [`FOLDED_FRAME`].
    locations: IndexSet<(usize, u32), FxBuildHasher>,
    out: BufWriter<GzEncoder<&'a mut dyn Write>>,
}

impl Writer<'_> {
    fn intern_location(&mut self, function: usize, line: u32) -> u64 {
        self.locations.insert_full((function, line)).0 as u64 + 1
    }

    /// Calls and events go to the function's first line, and statements to their own.
    fn write_samples(
        &mut self,
        index: usize,
        counts: &[u64],
        events: Vec<u64>,
        callers: &[u64],
    ) -> io::Result<()> {
        let function = &self.profile.functions[index];
        let no_values = vec![0; 2 + events.len()];
        let entry_values = [counts.first().copied().unwrap_or(0), 0]
            .into_iter()
            .chain(events);
        let mut lines = std::collections::BTreeMap::new();
        lines.insert(function.place.line, entry_values.collect::<Vec<_>>());
        for (node, &count) in function.nodes.iter().zip(counts) {
            for place in &node.statements {
                let values = lines.entry(place.line).or_insert_with(|| no_values.clone());
                values[1] = values[1].saturating_add(count);
            }
        }
        let mut part = Document::default();
        for (line, values) in lines.into_iter().filter(|(_, values)| *values != no_values) {
            part.samples.push(Sample {
                locations: [&[self.intern_location(index, line)], callers].concat(),
                values: values
                    .iter()
                    .map(|&n| n.try_into().unwrap_or(i64::MAX))
                    .collect(),
            });
        }
        self.out.write_all(&part.encode_to_vec())
    }

    fn build_tables(&self, sources: &Sources) -> Document {
        let mut strings = IndexSet::<String>::from([String::new()]);
        let mut string = |text: &str| strings.insert_full(text.to_owned()).0 as u64;
        let mut tables = Document::default();
        let events = self.profile.events.iter().map(|costs| costs.event.as_str());
        for name in ["calls", "statements"].into_iter().chain(events) {
            tables.sample_types.push(ValueType {
                name: string(name),
                unit: string("count"),
            });
        }
        for (function, id) in self.profile.functions.iter().zip(1..) {
            let file = function.place.file as usize;
            let path = self
                .profile
                .files
                .get(file)
                .map(|_| sources.get_text(file).path.to_string_lossy());
            tables.functions.push(Function {
                id,
                name: string(&function.name),
                file: string(&path.unwrap_or_default()),
                first_line: function.place.line.into(),
            });
        }
        let id = tables.functions.len() as u64 + 1;
        tables.functions.push(Function {
            id,
            name: string(FOLDED_FRAME),
            file: 0,
            first_line: 0,
        });
        for (&(function, line), id) in self.locations.iter().zip(1..) {
            let lines = vec![Line {
                function: function as u64 + 1,
                line: line.into(),
            }];
            tables.locations.push(Location {
                id,
                mapping: 1,
                lines,
            });
        }
        // Without this, pprof looks for a binary to take names from and complains of finding none.
        tables.mappings.push(Mapping {
            id: 1,
            has_functions: true,
            has_files: true,
            has_lines: true,
        });
        let notes = crate::report::inexact_notes(&self.profile.functions);
        tables.comments = notes.iter().map(|note| string(note)).collect();
        tables.strings = strings.into_iter().collect();
        tables
    }
}

#[derive(Message)]
struct Document {
    #[prost(message, repeated, tag = 1)]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = 3)]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = 4)]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = 5)]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = 6)]
    strings: Vec<String>,
    #[prost(uint64, repeated, tag = 13)]
    comments: Vec<u64>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = 1)]
    name: u64,
    #[prost(uint64, tag = 2)]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// The innermost first.
    #[prost(uint64, repeated, tag = 1)]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = 2)]
    values: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(bool, tag = 7)]
    has_functions: bool,
    #[prost(bool, tag = 8)]
    has_files: bool,
    #[prost(bool, tag = 9)]
    has_lines: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(uint64, tag = 2)]
    mapping: u64,
    #[prost(message, repeated, tag = 4)]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = 1)]
    function: u64,
    #[prost(int64, tag = 2)]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(uint64, tag = 2)]
    name: u64,
    #[prost(uint64, tag = 4)]
    file: u64,
    #[prost(int64, tag = 5)]
    first_line: i64,
}
