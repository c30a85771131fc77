//! `-g`: DWARF line tables from the source tables, as an ordinary plugin.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cranelift_entity::PrimaryMap;
use cranelift_module::FuncId;
use gimli::write::{
    AttributeValue, DwarfUnit, LineProgram, LineString, Range, RangeList, Sections,
};
use gimli::{Encoding, Format, LineEncoding, RunTimeEndian};
use object::SectionKind;

use crate::sections::{Section, function_address};
use crate::source::{FileId, Place, SourceProgram};
use crate::{
    Flag, FunctionEnd, FunctionView, ModuleEnd, ModuleKind, ModuleStart, Needs, Outcome, Plugin,
    Result, Stage,
};

const FLAGS: &[Flag] = &[Flag::switch(
    "-g",
    "Add line tables for debuggers and perf; the code is unchanged",
)];

/// Lets debuggers and profilers map an object's code to source lines, under the flag `-g`. Inlined
/// code has the lines of the function that it came from.
#[derive(Default)]
pub struct LineTables {
    on: bool,
    format: Option<(Encoding, RunTimeEndian)>,
    files: FileTable,
    functions: Vec<DescribedFunction>,
}

/// The files of a module. Each function's tables may number them differently.
#[derive(Default)]
struct FileTable {
    paths: PrimaryMap<FileId, PathBuf>,
    ids: HashMap<PathBuf, FileId>,
}

impl FileTable {
    fn intern_file(&mut self, path: &Path) -> FileId {
        self.ids.get(path).copied().unwrap_or_else(|| {
            let id = self.paths.push(path.to_owned());
            self.ids.insert(path.to_owned(), id);
            id
        })
    }

    /// Changes the file of each of `rows` from an index into `program` to one into this table.
    fn renumber_files(&mut self, program: &SourceProgram, rows: &mut [(u32, Place)]) {
        for same_file in rows.chunk_by_mut(|(_, first), (_, second)| first.file == second.file) {
            let id = self.intern_file(&program.files[same_file[0].1.file].path);
            same_file.iter_mut().for_each(|(_, place)| place.file = id);
        }
    }
}

struct DescribedFunction {
    id: FuncId,
    name: String,
    /// The first row is the function's definition.
    lines: Lines,
}

/// The lines of one function.
#[derive(Default)]
pub struct Lines {
    code_bytes: u64,
    /// Where each stretch of code from one place begins.
    rows: Vec<(u32, Place)>,
}

impl Plugin for LineTables {
    type State = Lines;

    fn name(&self) -> &'static str {
        "debugging"
    }

    fn flags(&self) -> &'static [Flag] {
        FLAGS
    }

    fn set_flag(&mut self, _: &str, _: Option<&str>) -> Result<()> {
        self.on = true;
        Ok(())
    }

    fn needs(&self) -> Needs {
        if self.on {
            Needs::OBSERVE
        } else {
            Needs::empty()
        }
    }

    fn begin_module(&mut self, start: &mut ModuleStart) -> Result<()> {
        if start.kind != ModuleKind::Object {
            let message = "`-g` has no effect, since the code does not go into an object file";
            start.warnings.warn(message);
            self.on = false;
        }
        let isa = start.module.isa();
        let encoding = Encoding {
            format: Format::Dwarf32,
            version: 4,
            address_size: isa.pointer_bytes(),
        };
        self.format = Some((encoding, crate::sections::get_endianness(isa)));
        Ok(())
    }

    fn after_stage(&self, lines: &mut Lines, stage: Stage, _: Outcome, view: &mut FunctionView) {
        if let (Stage::Generate, Some(emitted), Some(origins)) = (stage, view.emitted, view.origins)
        {
            let ranges = emitted.code.buffer.get_srclocs_sorted().iter();
            lines.rows.extend(
                ranges.filter_map(|range| Some((range.start, origins.location(range.loc)?.place))),
            );
            lines.rows.dedup_by_key(|&mut (_, place)| place);
            lines.code_bytes = emitted.code.code_buffer().len() as u64;
        }
    }

    fn end_function(&mut self, mut lines: Lines, end: &mut FunctionEnd) -> Result<()> {
        if let (Some(program), Some(source)) = (end.program, end.function.source)
            && end.outcome == Outcome::Succeeded
            && lines.code_bytes > 0
        {
            let source = &program.functions[source];
            lines.rows.insert(0, (0, source.place));
            self.files.renumber_files(program, &mut lines.rows);
            self.functions.push(DescribedFunction {
                id: end.function.id,
                name: source.name.clone(),
                lines,
            });
        }
        Ok(())
    }

    fn end_module(&mut self, end: &mut ModuleEnd) -> Result<()> {
        let functions = std::mem::take(&mut self.functions);
        let files = std::mem::take(&mut self.files);
        let (Some(product), Some((encoding, endian))) = (&mut end.product, self.format) else {
            return Ok(());
        };
        if functions.is_empty() {
            return Ok(());
        }
        let mut sections = Sections::new(Section::new(endian));
        build_dwarf_unit(&files.paths, &functions, encoding)?.write(&mut sections)?;
        let mut placed = HashMap::new();
        sections.for_each(|id, section| {
            if !section.is_empty() {
                placed.insert(
                    id,
                    product
                        .object
                        .add_section(Vec::new(), id.name().into(), SectionKind::Debug),
                );
            }
            anyhow::Ok(())
        })?;
        sections.for_each(|id, section| match placed.get(&id) {
            Some(&target) => section.append_to_section(product, target, 1, |other| placed[&other]),
            None => Ok(()),
        })
    }
}

fn build_dwarf_unit(
    paths: &PrimaryMap<FileId, PathBuf>,
    functions: &[DescribedFunction],
    encoding: Encoding,
) -> Result<DwarfUnit> {
    let bytes = |path: &Path| path.as_os_str().as_encoded_bytes().to_vec();
    let directory = bytes(&std::env::current_dir()?);
    let main_file = bytes(&paths[functions[0].lines.rows[0].1.file]);
    let (in_directory, of_file) = (
        LineString::String(directory.clone()),
        LineString::String(main_file.clone()),
    );
    let mut table = LineProgram::new(
        encoding,
        LineEncoding::default(),
        in_directory,
        None,
        of_file,
        None,
    );
    let here = table.default_directory();
    let mut files = HashMap::new();

    let mut dwarf = DwarfUnit::new(encoding);
    let root = dwarf.unit.root();
    let mut ranges = Vec::new();
    for DescribedFunction { id, name, lines } in functions {
        let start = function_address(*id);
        table.begin_sequence(Some(start));
        for &(offset, place) in &lines.rows {
            let path = || LineString::String(bytes(&paths[place.file]));
            let file = *files
                .entry(place.file)
                .or_insert_with(|| table.add_file(path(), here, None));
            let row = table.row();
            (row.address_offset, row.file) = (offset.into(), file);
            (row.line, row.column) = (place.line.into(), place.column.into());
            table.generate_row();
        }
        table.end_sequence(lines.code_bytes);
        ranges.push(Range::StartLength {
            begin: start,
            length: lines.code_bytes,
        });

        let entry = dwarf.unit.add(root, gimli::DW_TAG_subprogram);
        let entry = dwarf.unit.get_mut(entry);
        entry.set(
            gimli::DW_AT_name,
            AttributeValue::String(name.clone().into()),
        );
        entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(start));
        entry.set(
            gimli::DW_AT_high_pc,
            AttributeValue::Udata(lines.code_bytes),
        );
    }
    dwarf.unit.line_program = table;
    let ranges = dwarf.unit.ranges.add(RangeList(ranges));
    let root = dwarf.unit.get_mut(root);
    root.set(gimli::DW_AT_name, AttributeValue::String(main_file));
    root.set(gimli::DW_AT_comp_dir, AttributeValue::String(directory));
    root.set(
        gimli::DW_AT_low_pc,
        AttributeValue::Address(gimli::write::Address::Constant(0)),
    );
    root.set(gimli::DW_AT_ranges, AttributeValue::RangeListRef(ranges));
    Ok(dwarf)
}
