//! Values to bytes and back: LEB128 numbers, and lists that start with their length.

use alloc::string::String;
use alloc::vec::Vec;

use super::FormatError;

pub(super) type Decoded<T> = Result<T, FormatError>;

/// A value with a layout in the file.
pub(super) trait Codec: Sized {
    fn put(&self, out: &mut Writer);
    fn get(input: &mut Reader<'_>) -> Decoded<Self>;
}

#[derive(Default)]
pub(super) struct Writer {
    pub bytes: Vec<u8>,
    /// Lines are stored as differences, which nearly always fit a byte.
    pub last_line: u32,
}

pub(super) struct Reader<'a> {
    rest: &'a [u8],
    pub last_line: u32,
}

const ENDS_EARLY: FormatError = FormatError::Corrupt("a record ends early");
const OUT_OF_RANGE: FormatError = FormatError::Corrupt("a number is out of range");
pub(super) const UNKNOWN_KIND: FormatError = FormatError::Corrupt("a record is of an unknown kind");

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            rest: bytes,
            last_line: 0,
        }
    }

    #[inline]
    pub fn get<T: Codec>(&mut self) -> Decoded<T> {
        T::get(self)
    }

    /// The length of a list. Each element takes a byte at least, which bounds what is allocated.
    pub fn read_length(&mut self) -> Decoded<usize> {
        let length = self.get::<u64>()?;
        if length > self.rest.len() as u64 {
            Err(ENDS_EARLY)
        } else {
            Ok(length as usize)
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn finish(self) -> Decoded<()> {
        if self.rest.is_empty() {
            Ok(())
        } else {
            Err(FormatError::Corrupt("a record is too long"))
        }
    }
}

impl Codec for u8 {
    #[inline]
    fn put(&self, out: &mut Writer) {
        out.bytes.push(*self);
    }

    #[inline]
    fn get(input: &mut Reader<'_>) -> Decoded<Self> {
        input.rest.split_off_first().copied().ok_or(ENDS_EARLY)
    }
}

macro_rules! leb128 {
    ($($number:ty),*) => {$(
        impl Codec for $number {
            #[inline]
            fn put(&self, out: &mut Writer) {
                let mut rest = *self;
                while rest >= 0x80 {
                    out.bytes.push(rest as u8 | 0x80);
                    rest >>= 7;
                }
                out.bytes.push(rest as u8);
            }

            #[inline]
            fn get(input: &mut Reader<'_>) -> Decoded<Self> {
                let (mut value, mut shift) = (0, 0);
                loop {
                    let byte = input.get::<u8>()?;
                    let bits = Self::from(byte & 0x7f);
                    if shift >= Self::BITS || (bits << shift) >> shift != bits {
                        return Err(OUT_OF_RANGE);
                    }
                    value |= bits << shift;
                    if byte < 0x80 {
                        return Ok(value);
                    }
                    shift += 7;
                }
            }
        }
    )*};
}
leb128!(u32, u64, u128);

/// The sign goes in the lowest bit, so that small negative numbers stay short.
macro_rules! zigzag {
    ($($signed:ty as $unsigned:ty),*) => {$(
        impl Codec for $signed {
            fn put(&self, out: &mut Writer) {
                (((self << 1) ^ (self >> (Self::BITS - 1))) as $unsigned).put(out);
            }

            fn get(input: &mut Reader<'_>) -> Decoded<Self> {
                let folded = input.get::<$unsigned>()?;
                Ok((folded >> 1) as Self ^ -((folded & 1) as Self))
            }
        }
    )*};
}
zigzag!(i32 as u32, i128 as u128);

impl<T: Codec> Codec for Vec<T> {
    fn put(&self, out: &mut Writer) {
        (self.len() as u64).put(out);
        self.iter().for_each(|element| element.put(out));
    }

    fn get(input: &mut Reader<'_>) -> Decoded<Self> {
        let length = input.read_length()?;
        let mut list = Vec::with_capacity(length.min(1 << 16));
        for _ in 0..length {
            list.push(input.get()?);
        }
        Ok(list)
    }
}

impl Codec for String {
    fn put(&self, out: &mut Writer) {
        (self.len() as u64).put(out);
        out.bytes.extend_from_slice(self.as_bytes());
    }

    fn get(input: &mut Reader<'_>) -> Decoded<Self> {
        Self::from_utf8(input.get()?).map_err(|_| FormatError::Corrupt("a name is not UTF-8"))
    }
}

impl<T: Codec> Codec for Option<T> {
    fn put(&self, out: &mut Writer) {
        u8::from(self.is_some()).put(out);
        self.iter().for_each(|value| value.put(out));
    }

    fn get(input: &mut Reader<'_>) -> Decoded<Self> {
        match input.get::<u8>()? {
            0 => Ok(None),
            1 => input.get().map(Some),
            _ => Err(UNKNOWN_KIND),
        }
    }
}

/// Lays a struct out as its fields, in the order given.
macro_rules! record {
    ($name:ident { $($field:tt),* }) => {
        impl $crate::codec::Codec for $name {
            fn put(&self, out: &mut $crate::codec::Writer) {
                $($crate::codec::Codec::put(&self.$field, out);)*
            }

            fn get(input: &mut $crate::codec::Reader<'_>) -> $crate::codec::Decoded<Self> {
                Ok(Self { $($field: input.get()?),* })
            }
        }
    };
}
pub(super) use record;

/// Lays an enum out as a byte that names the variant, then that variant's fields.
macro_rules! choice {
    ($name:ident { $($tag:literal => $variant:ident { $($field:ident),* }),* $(,)? }) => {
        impl $crate::codec::Codec for $name {
            fn put(&self, out: &mut $crate::codec::Writer) {
                match self {$(
                    Self::$variant { $($field),* } => {
                        out.bytes.push($tag);
                        $($crate::codec::Codec::put($field, out);)*
                    }
                )*}
            }

            fn get(input: &mut $crate::codec::Reader<'_>) -> $crate::codec::Decoded<Self> {
                match input.get::<u8>()? {
                    $($tag => Ok(Self::$variant { $($field: input.get()?),* }),)*
                    _ => Err($crate::codec::UNKNOWN_KIND),
                }
            }
        }
    };
}
pub(super) use choice;

/// A hash that notices accidental corruption. Every step is a bijection, so a change within one
/// eight-byte word always changes the result.
pub fn compute_checksum(seed: u64, bytes: &[u8]) -> u64 {
    let mix = |state: u64, word: u64| {
        (state ^ word)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(29)
    };
    let (words, tail) = bytes.as_chunks::<8>();
    let state = words
        .iter()
        .fold(mix(seed, bytes.len() as u64), |state, word| {
            mix(state, u64::from_le_bytes(*word))
        });
    mix(
        state,
        tail.iter()
            .rev()
            .fold(0, |word, &byte| word << 8 | u64::from(byte)),
    )
}
