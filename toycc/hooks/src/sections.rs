//! Moves what gimli writes into the sections of an object file.

use cranelift_codegen::{ir::Endianness, isa::TargetIsa};
use cranelift_module::FuncId;
use cranelift_object::ObjectProduct;
use gimli::RunTimeEndian;
use gimli::write::{Address, EndianVec, RelocateWriter, Relocation, RelocationTarget};
use object::write::SectionId;
use object::{RelocationEncoding, RelocationFlags, RelocationKind};

use crate::Result;

/// The start of a function, as a [`Section`] can relocate it.
pub(crate) fn function_address(id: FuncId) -> Address {
    Address::Symbol {
        symbol: id.as_u32() as usize,
        addend: 0,
    }
}

pub(crate) fn get_endianness(isa: &dyn TargetIsa) -> RunTimeEndian {
    match isa.endianness() {
        Endianness::Little => RunTimeEndian::Little,
        Endianness::Big => RunTimeEndian::Big,
    }
}

/// A DWARF section being written.
#[derive(Clone)]
pub(crate) struct Section {
    bytes: EndianVec<RunTimeEndian>,
    relocations: Vec<Relocation>,
}

impl Section {
    pub fn new(endian: RunTimeEndian) -> Self {
        Self {
            bytes: EndianVec::new(endian),
            relocations: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.slice().is_empty()
    }

    /// Appends the bytes to `section`. `dwarf_section` finds the other sections that they refer to.
    pub fn append_to_section(
        &self,
        product: &mut ObjectProduct,
        section: SectionId,
        alignment: u64,
        dwarf_section: impl Fn(gimli::SectionId) -> SectionId,
    ) -> Result<()> {
        let start = product
            .object
            .append_section_data(section, self.bytes.slice(), alignment);
        for relocation in &self.relocations {
            // Going by the section keeps a function's entry its own when its symbol is preempted.
            let (symbol, offset) = match relocation.target {
                RelocationTarget::Symbol(index) => {
                    let symbol = product.function_symbol(FuncId::from_u32(index as u32));
                    product
                        .object
                        .symbol_section_and_offset(symbol)
                        .expect("the function is defined")
                }
                RelocationTarget::Section(id) => {
                    (product.object.section_symbol(dwarf_section(id)), 0)
                }
            };
            let kind = match relocation.eh_pe.map(|encoding| encoding.application()) {
                Some(gimli::DW_EH_PE_pcrel) => RelocationKind::Relative,
                _ => RelocationKind::Absolute,
            };
            let (encoding, size) = (RelocationEncoding::Generic, relocation.size * 8);
            product.object.add_relocation(
                section,
                object::write::Relocation {
                    offset: start + relocation.offset as u64,
                    symbol,
                    addend: relocation.addend + offset as i64,
                    flags: RelocationFlags::Generic {
                        kind,
                        encoding,
                        size,
                    },
                },
            )?;
        }
        Ok(())
    }
}

impl RelocateWriter for Section {
    type Writer = EndianVec<RunTimeEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}
