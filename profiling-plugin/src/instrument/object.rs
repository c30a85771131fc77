//! Adds a module's counters, plan and site table to its object file, with the descriptor by which
//! the runtime finds them.

use std::mem::offset_of;

use anyhow::{Context, Result, ensure};
use cranelift_module::{DataId, FuncId};
use cranelift_object::ObjectProduct;
use object::write::{
    Object, Relocation, SectionId, StandardSection, Symbol, SymbolId, SymbolSection,
};
use object::{
    RelocationEncoding, RelocationFlags, RelocationKind, SectionFlags, SectionKind, SymbolFlags,
    SymbolKind, SymbolScope, elf,
};
use toyprof_format::{ModulePlan, PLAN_SYMBOL};
use toyprof_runtime::Architecture;
use toyprof_runtime::descriptor::{self, CodeSection, ModuleDescriptor, PendingValue, Site};
use toyprof_runtime::probes::{CostAccumulator, THREAD_SITE};

use super::module::ModuleState;
use super::probes::Probes;
use super::relax::Fixup;
use super::sites::SiteTable;
use super::target::{CounterStorage, Sharing};

/// What the object needs to know of a compiled function, beside its plan.
pub struct EmittedFunction {
    pub id: FuncId,
    pub code_bytes: u32,
    /// The data object of its counters, if threads share them.
    pub data: Option<DataId>,
    /// The relocations of its code against the module's counters.
    pub fixups: Vec<Fixup>,
    pub sites: SiteTable,
}

/// Adds the tables of `module` to `product`.
pub fn write_tables(product: &mut ObjectProduct, module: ModuleState) -> Result<()> {
    let plan = &module.plan.finish();
    let functions = &module.emitted;
    ensure!(
        product.object.format() == object::BinaryFormat::Elf,
        "-fprofile needs an ELF object"
    );
    let encoded = plan.encode();
    let mut identity = xxhash_rust::xxh3::Xxh3::new();
    identity.update(&encoded);
    identity.update(&product.object.write()?);

    let count = plan.counter_count() as u64;
    let (mut descriptor, mut arrays) = (Record::new(size_of::<ModuleDescriptor>()), Record::new(0));
    match module.target.storage {
        CounterStorage::SharedData(sharing) => {
            let may_race = sharing == Sharing::Single;
            descriptor.set_word(offset_of!(ModuleDescriptor, races), may_race.into());
            for (function, emitted) in plan.functions.iter().zip(functions) {
                let data = emitted.data.expect("declared when the function began");
                arrays.push_table(product.data_symbol(data), function.counter_count() as u64);
            }
        }
        CounterStorage::ContextRecords(_) => {
            let site = create_symbol(THREAD_SITE, SymbolKind::Tls, SymbolScope::Linkage);
            let site = product.object.add_symbol(site);
            describe_code(product, plan, functions, (site, 0), &mut descriptor)?;
        }
        CounterStorage::ThreadLocal(architecture) => {
            let section = StandardSection::UninitializedTls;
            let counters = add_counters(&mut product.object, count, SymbolKind::Tls, section);
            let accessor = add_accessor(&mut product.object, architecture, counters)?;
            descriptor.set_pointer(offset_of!(ModuleDescriptor, thread_counters), accessor, 0);
            describe_code(product, plan, functions, (counters, 8), &mut descriptor)?;
        }
        CounterStorage::SingleThreaded => {
            let section = StandardSection::UninitializedData;
            let counters = add_counters(&mut product.object, count, SymbolKind::Data, section);
            arrays.push_table(counters, count);
            describe_code(product, plan, functions, (counters, 8), &mut descriptor)?;
        }
        CounterStorage::ThreadRegion | CounterStorage::SharedInProcess(_) => {
            unreachable!("an object's counters are in the object")
        }
    }
    match module.probes {
        Some(Probes::Contexts { record_bytes, .. }) => {
            descriptor.set_word(offset_of!(ModuleDescriptor, context_bytes), record_bytes)
        }
        Some(Probes::Events { accumulators, .. }) => {
            let at = offset_of!(ModuleDescriptor, accumulators);
            let accumulators = product.data_symbol(accumulators);
            let object = &mut product.object;
            object.symbol_mut(accumulators).scope = SymbolScope::Compilation;
            let section = object.section_id(StandardSection::UninitializedData);
            let bytes = size_of::<CostAccumulator>() * plan.sources.len().max(1);
            object.add_symbol_bss(accumulators, section, bytes as u64, 16);
            descriptor.set_pointer(at, accumulators, 0);
            descriptor.set_word(at + 8, plan.sources.len() as u64);
        }
        None => {}
    }

    let object = &mut product.object;
    let runtime = object.add_symbol(create_symbol(
        descriptor::RUNTIME_SYMBOL,
        SymbolKind::Unknown,
        SymbolScope::Linkage,
    ));
    descriptor.set_pointer(offset_of!(ModuleDescriptor, runtime), runtime, 0);
    descriptor.set_word(offset_of!(ModuleDescriptor, identity), identity.digest());
    descriptor.set_word(offset_of!(ModuleDescriptor, counter_count), count);
    // `toyprof` finds the plan of an object that never ran by this symbol.
    let plan_symbol = object.add_symbol(create_symbol(
        PLAN_SYMBOL,
        SymbolKind::Data,
        SymbolScope::Compilation,
    ));
    let read_only = object.section_id(StandardSection::ReadOnlyData);
    object.add_symbol_data(plan_symbol, read_only, &encoded, 8);
    let plan_offset = offset_of!(ModuleDescriptor, plan);
    descriptor.set_pointer(plan_offset, plan_symbol, 0);
    descriptor.set_word(plan_offset + 8, encoded.len() as u64);

    let data = object.section_id(StandardSection::Data);
    let start = arrays.append_to_section(object, data)?;
    descriptor.set_pointer(
        offset_of!(ModuleDescriptor, shared_counters),
        object.section_symbol(data),
        start,
    );
    descriptor.set_word(
        offset_of!(ModuleDescriptor, shared_counters) + 8,
        arrays.pointers.len() as u64,
    );

    let section = object.add_section(Vec::new(), descriptor::SECTION.into(), SectionKind::Data);
    // Nothing refers to a descriptor, so it must outlast `--gc-sections`.
    object.section_mut(section).flags = SectionFlags::Elf {
        sh_flags: (elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_GNU_RETAIN).into(),
    };
    descriptor.append_to_section(object, section).map(drop)
}

fn create_symbol(name: &str, kind: SymbolKind, scope: SymbolScope) -> Symbol {
    Symbol {
        name: name.into(),
        value: 0,
        size: 0,
        kind,
        scope,
        weak: false,
        section: SymbolSection::Undefined,
        flags: SymbolFlags::None,
    }
}

fn add_counters(
    object: &mut Object<'_>,
    count: u64,
    kind: SymbolKind,
    section: StandardSection,
) -> SymbolId {
    let (id, section) = (
        object.add_symbol(create_symbol(
            "toyprof_counters",
            kind,
            SymbolScope::Compilation,
        )),
        object.section_id(section),
    );
    object.add_symbol_bss(id, section, 8 * count.max(1), 8);
    id
}

/// Adds a function that returns the address of the calling thread's counters.
fn add_accessor(
    object: &mut Object<'_>,
    architecture: Architecture,
    counters: SymbolId,
) -> Result<SymbolId> {
    let (code, relocations): (Vec<u8>, &[(u32, u32)]) = match architecture {
        // mov rax, fs:0; add rax, counters@tpoff; ret
        Architecture::X86_64 => (
            b"\x64\x48\x8b\x04\x25\0\0\0\0\x48\x05\0\0\0\0\xc3".to_vec(),
            &[(11, elf::R_X86_64_TPOFF32)],
        ),
        // mrs x0, tpidr_el0; add x0, x0, high bits; add x0, x0, low bits; ret
        Architecture::Aarch64 => (
            [0xd53b_d040u32, 0x9140_0000, 0x9100_0000, 0xd65f_03c0]
                .map(u32::to_le_bytes)
                .concat(),
            &[
                (4, elf::R_AARCH64_TLSLE_ADD_TPREL_HI12),
                (8, elf::R_AARCH64_TLSLE_ADD_TPREL_LO12_NC),
            ],
        ),
    };
    let (id, text) = (
        object.add_symbol(create_symbol(
            "toyprof_thread_counters",
            SymbolKind::Text,
            SymbolScope::Compilation,
        )),
        object.section_id(StandardSection::Text),
    );
    let start = object.add_symbol_data(id, text, &code, 16);
    for &(offset, kind) in relocations {
        relocate_section(
            object,
            text,
            start,
            counters,
            Fixup {
                offset,
                kind,
                addend: 0,
            },
        )?;
    }
    Ok(id)
}

fn relocate_section(
    object: &mut Object<'_>,
    section: SectionId,
    start: u64,
    symbol: SymbolId,
    fixup: Fixup,
) -> Result<()> {
    let relocation = Relocation {
        offset: start + u64::from(fixup.offset),
        symbol,
        addend: fixup.addend,
        flags: RelocationFlags::Elf { r_type: fixup.kind },
    };
    Ok(object.add_relocation(section, relocation)?)
}

/// Points each function's code at its counters, and joins their site tables into one for each
/// section.
/// `counter_bytes` is 0 if all the code refers to one word instead.
fn describe_code(
    product: &mut ObjectProduct,
    plan: &ModulePlan,
    functions: &[EmittedFunction],
    (counters, counter_bytes): (SymbolId, i64),
    descriptor: &mut Record,
) -> Result<()> {
    // Each section with its site table, and the end of its last function.
    let mut sections: Vec<(SectionId, SiteTable, u32)> = Vec::new();
    let mut first_counter = 0;
    let mut first_point = 0;
    for (function_plan, function) in plan.functions.iter().zip(functions) {
        let symbol = product.object.symbol(product.function_symbol(function.id));
        let section = symbol.section.id().context("a function has no section")?;
        let start = u32::try_from(symbol.value)?;
        for &fixup in &function.fixups {
            let addend = fixup.addend + counter_bytes * i64::from(first_counter);
            let fixup = Fixup { addend, ..fixup };
            relocate_section(&mut product.object, section, start.into(), counters, fixup)?;
        }
        if (sections.last()).is_none_or(|&(last, _, end)| last != section || start < end) {
            sections.push((section, SiteTable::default(), 0));
        }
        let (_, table, end) = sections.last_mut().expect("one was just added");
        for (site, pending) in function.sites.entries() {
            let point = match site.point {
                Site::NOWHERE => Site::NOWHERE,
                point => first_point + point,
            };
            let pending = pending.iter().map(|&pending| PendingValue {
                counter: first_counter + pending.counter,
                ..pending
            });
            table.push(start + site.offset, point, pending);
        }
        *end = start + function.code_bytes;
        table.push(*end, Site::NOWHERE, []);
        first_counter += function_plan.counter_count() as u32;
        first_point += function_plan.point_count() as u32;
    }

    let object = &mut product.object;
    let mut records = Record::new(size_of::<CodeSection>() * sections.len());
    let section_count = sections.len();
    for (index, (section, mut table, end)) in sections.into_iter().enumerate() {
        // This site is never merged with the last, so it marks the end of the code.
        table.sites.push(Site {
            offset: end,
            point: Site::NOWHERE,
            first_pending: table.pending.len() as u32,
        });
        let at = index * size_of::<CodeSection>();
        let code = object.section_symbol(section);
        records.set_pointer(at + offset_of!(CodeSection, code), code, 0);
        let sites: Vec<_> = table.sites.iter().map(|site| site.encode()).collect();
        let bytes = sites.as_flattened().as_flattened();
        records.set_table(
            object,
            at + offset_of!(CodeSection, sites),
            bytes,
            sites.len(),
        );
        let pending: Vec<_> = table
            .pending
            .iter()
            .map(|pending| pending.encode())
            .collect();
        let bytes = pending.as_flattened().as_flattened();
        records.set_table(
            object,
            at + offset_of!(CodeSection, pending),
            bytes,
            pending.len(),
        );
    }
    let data = object.section_id(StandardSection::Data);
    let start = records.append_to_section(object, data)?;
    let at = offset_of!(ModuleDescriptor, code_sections);
    descriptor.set_pointer(at, object.section_symbol(data), start);
    descriptor.set_word(at + 8, section_count as u64);
    Ok(())
}

/// Words, some of which are addresses.
struct Record {
    bytes: Vec<u8>,
    pointers: Vec<(usize, SymbolId, u64)>,
}

impl Record {
    fn new(bytes: usize) -> Self {
        Self {
            bytes: vec![0; bytes],
            pointers: Vec::new(),
        }
    }

    fn set_word(&mut self, at: usize, value: u64) {
        self.bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
    }

    fn set_pointer(&mut self, at: usize, symbol: SymbolId, offset: u64) {
        self.pointers.push((at, symbol, offset));
    }

    /// Fills in a table of read-only `contents`.
    fn set_table(&mut self, object: &mut Object<'_>, at: usize, contents: &[u8], elements: usize) {
        let section = object.section_id(StandardSection::ReadOnlyData);
        let start = object.append_section_data(section, contents, 8);
        self.set_pointer(at, object.section_symbol(section), start);
        self.set_word(at + 8, elements as u64);
    }

    fn push_table(&mut self, symbol: SymbolId, elements: u64) {
        self.set_pointer(self.bytes.len(), symbol, 0);
        self.bytes
            .extend([0, elements].into_iter().flat_map(u64::to_le_bytes));
    }

    /// Returns its offset in the section.
    fn append_to_section(&self, object: &mut Object<'_>, section: SectionId) -> Result<u64> {
        let start = object.append_section_data(section, &self.bytes, 8);
        let flags = RelocationFlags::Generic {
            kind: RelocationKind::Absolute,
            encoding: RelocationEncoding::Generic,
            size: 64,
        };
        for &(at, symbol, offset) in &self.pointers {
            object.add_relocation(
                section,
                Relocation {
                    offset: start + at as u64,
                    symbol,
                    addend: offset as i64,
                    flags,
                },
            )?;
        }
        Ok(start)
    }
}
