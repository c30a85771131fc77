//! Hands compiled code back to Cranelift, as an entry of its incremental cache.
//!
//! `Context::compiled_code` and the source ranges of a `CompiledCode` have no setter. But
//! `Context::compile_with_cache` takes its result from a cache entry, which is a version and the
//! `postcard` encoding of the code with relative source locations. Wasmtime takes the same entry.

use std::borrow::Cow;

use anyhow::{anyhow, ensure};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::incremental_cache::CacheKvStore;
use cranelift_codegen::ir::function::VersionMarker;
use cranelift_codegen::ir::{Function, RelSourceLoc};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, Context};
use serde::ser::{Impossible, Serialize, SerializeStruct, Serializer};

use crate::Result;
use crate::function::CompiledFunction;

/// The encoding of a function's code as Cranelift generated it, less the fields that plugins may
/// change. Cranelift can encode the code only before its source locations become absolute.
#[derive(Default)]
pub(crate) struct EntryTemplate {
    bytes: Vec<u8>,
    /// Each omitted field, with its offset in `bytes`.
    omitted_fields: Vec<(usize, MutableField)>,
}

#[derive(Clone, Copy)]
enum MutableField {
    MachineCode,
    Traps,
    SourceRanges,
    Alignment,
    ValueLabelRanges,
}

const MUTABLE_FIELDS: [(&str, MutableField); 5] = [
    ("data", MutableField::MachineCode),
    ("traps", MutableField::Traps),
    ("srclocs", MutableField::SourceRanges),
    ("alignment", MutableField::Alignment),
    ("value_labels_ranges", MutableField::ValueLabelRanges),
];

impl EntryTemplate {
    /// Encodes `stencil`, the result of `TargetIsa::compile_function`.
    pub fn new(stencil: &impl Serialize) -> Result<Self> {
        let mut template = Self::default();
        append_encoded(&mut template.bytes, &VersionMarker)?;
        stencil.serialize(&mut template)?;
        ensure!(
            template.omitted_fields.len() == MUTABLE_FIELDS.len(),
            "this version of Cranelift has other fields in its compiled code"
        );
        Ok(template)
    }
}

/// The cache entry for `compiled`, which was generated from `func`, with the compiler's own source
/// locations in place of tags.
pub(crate) fn encode_cache_entry(func: &Function, compiled: &CompiledFunction) -> Result<Vec<u8>> {
    let code = &compiled.code;
    let template = compiled
        .template
        .as_ref()
        .expect("a template was requested");
    let mut entry = Vec::with_capacity(template.bytes.len() + 3 * code.code_buffer().len());
    let mut copied_bytes = 0;
    for &(offset, field) in &template.omitted_fields {
        entry.extend_from_slice(&template.bytes[copied_bytes..offset]);
        copied_bytes = offset;
        match field {
            MutableField::MachineCode => {
                append_encoded(&mut entry, &code.code_buffer().len())?;
                entry.extend_from_slice(code.code_buffer());
            }
            MutableField::Traps => {
                let added_traps = &compiled.placement.added_traps;
                let mut traps: Vec<_> = code.buffer.traps().iter().chain(added_traps).collect();
                traps.sort_by_key(|trap| trap.offset);
                append_encoded(&mut entry, &traps)?;
            }
            MutableField::SourceRanges => {
                let base = func.params.base_srcloc();
                let ranges: Vec<_> = (compiled.tags.restore_ranges(code).into_iter())
                    .map(|(start, end, loc)| {
                        (start, end, RelSourceLoc::from_base_offset(base, loc))
                    })
                    .collect();
                append_encoded(&mut entry, &ranges)?;
            }
            MutableField::Alignment => append_encoded(&mut entry, &code.buffer.alignment)?,
            MutableField::ValueLabelRanges => {
                append_encoded(&mut entry, &code.value_labels_ranges)?
            }
        }
    }
    entry.extend_from_slice(&template.bytes[copied_bytes..]);
    Ok(entry)
}

/// Makes `context.compiled_code()` return the code of `compiled`, and returns that.
pub(crate) fn install_code<'a>(
    context: &'a mut Context,
    isa: &dyn TargetIsa,
    compiled: &CompiledFunction,
) -> Result<&'a CompiledCode> {
    ensure!(
        !isa.flags().enable_incremental_compilation_cache_checks(),
        "plugins cannot run with the setting `enable_incremental_compilation_cache_checks`"
    );
    let entry = encode_cache_entry(&context.func, compiled)?;
    // The cache key is a SHA-256 of the function's body, which an empty body makes cheap.
    let body = std::mem::replace(&mut context.func.stencil, Function::new().stencil);
    let result = context
        .compile_with_cache(isa, &mut SingleEntry(&entry), &mut ControlPlane::default())
        .map(|(_, is_hit)| is_hit)
        .map_err(|error| error.inner);
    context.func.stencil = body;
    match result {
        Ok(true) => Ok(context.compiled_code().expect("a cache hit sets the code")),
        _ => Err(anyhow!(
            "this version of Cranelift rejects the encoding of its compiled code"
        )),
    }
}

/// A cache that returns one entry for every key.
struct SingleEntry<'a>(&'a [u8]);

impl CacheKvStore for SingleEntry<'_> {
    fn get(&self, _: &[u8]) -> Option<Cow<'_, [u8]>> {
        Some(Cow::Borrowed(self.0))
    }

    fn insert(&mut self, _: &[u8], _: Vec<u8>) {}
}

fn append_encoded<T: Serialize + ?Sized>(output: &mut Vec<u8>, value: &T) -> postcard::Result<()> {
    *output = postcard::to_extend(value, std::mem::take(output))?;
    Ok(())
}

/// Encodes the fields of the code and of its buffer as `postcard` does.
impl SerializeStruct for &mut EntryTemplate {
    type Ok = ();
    type Error = postcard::Error;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        key: &'static str,
        value: &T,
    ) -> postcard::Result<()> {
        if key == "buffer" {
            return value.serialize(&mut **self);
        }
        match MUTABLE_FIELDS.iter().find(|(name, _)| *name == key) {
            Some(&(_, field)) => self.omitted_fields.push((self.bytes.len(), field)),
            None => append_encoded(&mut self.bytes, value)?,
        }
        Ok(())
    }

    fn end(self) -> postcard::Result<()> {
        Ok(())
    }
}

type Unsupported = Impossible<(), postcard::Error>;

/// Implements methods of `Serializer` that no struct calls.
macro_rules! reject_methods {
    ($($name:ident $(<$generic:ident>)? ($($parameter:ty),*) -> $output:ty;)*) => {$(
        fn $name $(<$generic: Serialize + ?Sized>)? (
            self,
            $(_: $parameter),*
        ) -> postcard::Result<$output> {
            Err(postcard::Error::WontImplement)
        }
    )*};
}

impl Serializer for &mut EntryTemplate {
    type Ok = ();
    type Error = postcard::Error;
    type SerializeStruct = Self;
    type SerializeSeq = Unsupported;
    type SerializeTuple = Unsupported;
    type SerializeTupleStruct = Unsupported;
    type SerializeTupleVariant = Unsupported;
    type SerializeMap = Unsupported;
    type SerializeStructVariant = Unsupported;

    fn serialize_struct(self, _: &'static str, _: usize) -> postcard::Result<Self> {
        Ok(self)
    }

    reject_methods! {
        serialize_bool(bool) -> ();
        serialize_i8(i8) -> ();
        serialize_i16(i16) -> ();
        serialize_i32(i32) -> ();
        serialize_i64(i64) -> ();
        serialize_u8(u8) -> ();
        serialize_u16(u16) -> ();
        serialize_u32(u32) -> ();
        serialize_u64(u64) -> ();
        serialize_f32(f32) -> ();
        serialize_f64(f64) -> ();
        serialize_char(char) -> ();
        serialize_str(&str) -> ();
        serialize_bytes(&[u8]) -> ();
        serialize_none() -> ();
        serialize_some<T>(&T) -> ();
        serialize_unit() -> ();
        serialize_unit_struct(&'static str) -> ();
        serialize_unit_variant(&'static str, u32, &'static str) -> ();
        serialize_newtype_struct<T>(&'static str, &T) -> ();
        serialize_newtype_variant<T>(&'static str, u32, &'static str, &T) -> ();
        serialize_seq(Option<usize>) -> Unsupported;
        serialize_tuple(usize) -> Unsupported;
        serialize_tuple_struct(&'static str, usize) -> Unsupported;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Unsupported;
        serialize_map(Option<usize>) -> Unsupported;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Unsupported;
    }
}
