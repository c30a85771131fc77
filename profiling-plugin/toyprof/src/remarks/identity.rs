//! What makes two remarks duplicates: everything but their hotness, as in LLVM's Python tools.

use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_128;

use super::{Location, Remark};

/// A hash so wide that it can stand for the remark.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Identity(u64, u64);

/// The identities met so far.
pub(super) type Seen = FxHashSet<Identity>;

/// Hashing a remark in one piece is several times faster than field by field.
#[derive(Default)]
pub(super) struct Identifier(Vec<u8>);

impl Identifier {
    pub fn identify_remark(&mut self, remark: &Remark) -> Identity {
        self.0.clear();
        let change = remark.change.map_or(0, |change| change as u8 + 1);
        self.0.extend([remark.kind as u8, change]);
        for text in [&remark.pass, &remark.name, &remark.function] {
            self.hash_text(text);
        }
        self.hash_location(remark.location.as_ref());
        for arg in &remark.args {
            self.hash_text(&arg.key);
            self.hash_text(&arg.value);
            self.hash_location(arg.location.as_ref());
        }
        let hash = xxh3_128(&self.0);
        Identity(hash as u64, (hash >> 64) as u64)
    }

    // Bytes 0xFE and 0xFF never occur in UTF-8, so the encoding is unambiguous.
    fn hash_text(&mut self, text: &str) {
        self.0.extend_from_slice(text.as_bytes());
        self.0.push(0xFF);
    }

    fn hash_location(&mut self, location: Option<&Location>) {
        if let Some(location) = location {
            self.0.push(0xFE);
            self.0.extend(location.line.to_le_bytes());
            self.0.extend(location.column.to_le_bytes());
            self.hash_text(&location.file);
        }
    }
}
