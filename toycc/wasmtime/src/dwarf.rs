//! Flattens a core module's DWARF into a table from code offsets to source locations, which any
//! number of threads can read.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian};
use anyhow::Result;
use rustc_hash::FxHashMap;
use toycc_hooks::{InlinedFrame, SourceLocation};

use crate::binary::CoreModule;

type Context<'a> = addr2line::Context<EndianSlice<'a, LittleEndian>>;

/// The rows of a module's line tables, in the order of their offsets.
#[derive(Default)]
pub struct LineTable {
    rows: Vec<Row>,
    files: Vec<Arc<Path>>,
    scopes: Vec<Scope>,
}

struct Row {
    /// Offsets into the Wasm file.
    range: Range<u32>,
    /// An index into `files`.
    file: u32,
    line: u32,
    column: u32,
    /// An index into `scopes`.
    scope: u32,
}

/// A function, and the calls inlined into it that lead to some rows.
struct Scope {
    function_name: Option<Arc<str>>,
    inlined_at: Vec<InlinedFrame>,
}

impl LineTable {
    /// Reads the DWARF of `module`, which is part of `bytes`. Without any, the table is empty.
    pub fn read(bytes: &[u8], module: &CoreModule) -> Result<Self> {
        let dwarf = Dwarf::load(|id| {
            let section = module
                .debug_sections
                .iter()
                .find(|(name, _)| name == id.name());
            let contents = section.map_or(&[][..], |(_, range)| &bytes[range.clone()]);
            anyhow::Ok(EndianSlice::new(contents, LittleEndian))
        })?;
        // `addr2line` silently skips a unit that it cannot read.
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            dwarf.unit(header)?;
        }
        let context = Context::from_dwarf(dwarf)?;
        context.parse_lines()?;
        let mut reader = TableReader::default();
        let code_bytes = module.code_range.len() as u64;
        // The linker gives the code that it discards the address 0, or one past the code.
        for (address, size, location) in context.find_location_range(1, code_bytes)? {
            let (Some(file), Some(line)) = (location.file, location.line) else {
                continue;
            };
            let get_offset =
                |address: u64| (module.code_range.start as u64 + address.min(code_bytes)) as u32;
            let row = Row {
                range: get_offset(address)..get_offset(address.saturating_add(size)),
                file: reader.intern_file(file),
                line,
                column: location.column.unwrap_or(0),
                scope: reader.intern_scope(&context, address)?,
            };
            reader.table.rows.push(row);
        }
        reader.table.rows.sort_by_key(|row| row.range.start);
        Ok(reader.table)
    }

    /// Whether the function whose code is at `body` has any row.
    pub fn has_function(&self, body: &Range<usize>) -> bool {
        self.find_first_row(body).is_some()
    }

    /// The location of the operator at `offset` in the Wasm file.
    pub fn locate_offset(&self, offset: usize) -> Option<SourceLocation> {
        let count = self
            .rows
            .partition_point(|row| row.range.start as usize <= offset);
        let row = self.rows[..count].last()?;
        (offset < row.range.end as usize).then(|| self.convert_row(row))
    }

    /// The first location of the function whose code is at `body`, outside any inlined call.
    pub fn locate_function(&self, body: &Range<usize>) -> Option<SourceLocation> {
        let location = self.convert_row(self.find_first_row(body)?);
        Some(match location.inlined_at.last() {
            Some(call) => SourceLocation::new(&call.file, call.line, call.column),
            None => location,
        })
    }

    /// The name of the function whose code is at `body`.
    pub fn find_function_name(&self, body: &Range<usize>) -> Option<String> {
        let scope = &self.scopes[self.find_first_row(body)?.scope as usize];
        scope.function_name.as_deref().map(str::to_owned)
    }

    fn find_first_row(&self, body: &Range<usize>) -> Option<&Row> {
        let index = self
            .rows
            .partition_point(|row| row.range.end as usize <= body.start);
        self.rows
            .get(index)
            .filter(|row| (row.range.start as usize) < body.end)
    }

    fn convert_row(&self, row: &Row) -> SourceLocation {
        SourceLocation {
            file: self.files[row.file as usize].clone(),
            line: row.line,
            column: row.column,
            inlined_at: self.scopes[row.scope as usize].inlined_at.clone(),
        }
    }
}

#[derive(Default)]
struct TableReader<'a> {
    table: LineTable,
    file_indices: FxHashMap<&'a str, u32>,
    /// Keyed by the addresses of the names and the positions of the calls, innermost first.
    scope_indices: FxHashMap<Vec<(usize, u32, u32)>, u32>,
}

impl<'a> TableReader<'a> {
    fn intern_file(&mut self, path: &'a str) -> u32 {
        *self.file_indices.entry(path).or_insert_with(|| {
            // Collecting the components drops `.`, so that `./a.c` and `a.c` are one file.
            let path: std::path::PathBuf = Path::new(path).components().collect();
            let files = &mut self.table.files;
            let index = files.iter().position(|known| **known == *path);
            index.unwrap_or_else(|| {
                files.push(path.into());
                files.len() - 1
            }) as u32
        })
    }

    fn intern_scope(&mut self, context: &'a Context, address: u64) -> Result<u32> {
        let mut iterator = context.find_frames(address).skip_all_loads()?;
        let mut frames = Vec::new();
        let mut key = Vec::new();
        while let Some(frame) = iterator.next()? {
            // The location of the innermost frame is the row's. Each other is that of a call.
            let call = frame.location.as_ref().filter(|_| !frames.is_empty());
            key.push((
                frame
                    .function
                    .as_ref()
                    .map_or(0, |found| found.name.as_ptr() as usize),
                call.and_then(|call| call.line).unwrap_or(0),
                call.and_then(|call| call.column).unwrap_or(0),
            ));
            frames.push(frame);
        }
        if let Some(&index) = self.scope_indices.get(&key) {
            return Ok(index);
        }
        let names: Vec<Option<Arc<str>>> = (frames.iter())
            .map(|frame| Some(frame.function.as_ref()?.demangle().ok()?.into()))
            .collect();
        let mut inlined_at = Vec::new();
        for ((callee, caller), &(_, line, column)) in names
            .iter()
            .zip(frames.iter().skip(1))
            .zip(key.iter().skip(1))
        {
            let path = caller.location.as_ref().and_then(|call| call.file);
            let file = self.intern_file(path.unwrap_or("<unknown>"));
            inlined_at.push(InlinedFrame {
                callee: callee.clone().unwrap_or_else(|| "<unknown>".into()),
                file: self.table.files[file as usize].clone(),
                line,
                column,
            });
        }
        let index = self.table.scopes.len() as u32;
        self.table.scopes.push(Scope {
            function_name: names.last().cloned().flatten(),
            inlined_at,
        });
        self.scope_indices.insert(key, index);
        Ok(index)
    }
}
