//! The functions and static objects of a module. Each file has symbols of its own until
//! `resolve` binds the external ones by name.

use cranelift_entity::entity_impl;
use toycc_hooks::source::SourceFunctionId;

use crate::scalar::Scalar;
use crate::text::files::Span;
use crate::text::token::Name;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SymbolId(u32);
entity_impl!(SymbolId, "symbol");

pub struct Symbol {
    pub name: Name,
    /// The definition, or else the first declaration.
    pub span: Span,
    pub linkage: Linkage,
    pub definition: Definition,
    pub is_function: bool,
    /// Declared `inline`.
    pub inline: bool,
    /// Declared `_Noreturn`.
    pub never_returns: bool,
    /// Some code or data refers to it.
    pub used: bool,
    /// It is used other than by calling it, or by reading or writing it in place.
    pub address_taken: bool,
    /// Some code stores to it by name.
    pub written: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Linkage {
    Internal,
    External,
    /// Declared only `inline`: a definition serves its own file and no other.
    InlineOnly,
}

pub enum Definition {
    None,
    Function(SourceFunctionId),
    Data(Box<Data>),
}

#[derive(Default)]
pub struct Data {
    pub size: u64,
    pub alignment: u64,
    pub read_only: bool,
    /// The start of the contents; zeros follow.
    pub bytes: Vec<u8>,
    pub pointers: Vec<Pointer>,
}

impl Data {
    /// The bits of the number that starts at an offset, unless addresses are among the contents.
    pub fn number_at(&self, offset: usize, scalar: Scalar) -> Option<u64> {
        let bytes = self
            .bytes
            .get(offset..)
            .unwrap_or_default()
            .iter()
            .take(scalar.bytes() as usize);
        let bits = bytes
            .rev()
            .fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        self.pointers.is_empty().then_some(bits)
    }
}

/// An address stored in a static object.
pub struct Pointer {
    pub offset: u64,
    pub target: SymbolId,
    pub addend: i64,
}

impl Symbol {
    pub fn new(name: Name, span: Span, linkage: Linkage) -> Self {
        Self {
            name,
            span,
            linkage,
            definition: Definition::None,
            is_function: false,
            inline: false,
            never_returns: false,
            used: false,
            address_taken: false,
            written: false,
        }
    }

    pub fn is_defined(&self) -> bool {
        !matches!(self.definition, Definition::None)
    }

    pub fn function(&self) -> Option<SourceFunctionId> {
        match self.definition {
            Definition::Function(function) => Some(function),
            _ => None,
        }
    }
}
