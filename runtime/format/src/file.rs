//! The frame of a profile file: the header, and where the plans and the counts stand.

use super::{FormatError, compute_checksum};

/// The first bytes of every profile. The last two show corruption by a text-mode copy.
pub const MAGIC: [u8; 8] = *b"\x7fTOYPF\r\n";

/// The layout that this release writes.
///
/// Version 2 only adds to version 1, so the same code decodes both.
pub const VERSION: u32 = 2;

/// The start of a profile: [`MAGIC`], then six little-endian 64-bit words. The version and the
/// build id stand first in every layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Identifies the program that ran.
    pub build_id: u64,
    /// The size of the plans, which follow the header.
    pub plan_bytes: u64,
    /// The size of the counts, which follow the plans.
    pub count_bytes: u64,
    count_checksum: u64,
}

impl Header {
    /// The size of a header.
    pub const BYTES: usize = 56;

    /// The header for these encoded counts.
    pub fn new(build_id: u64, plan_bytes: usize, counts: &[u8]) -> Self {
        Self {
            build_id,
            plan_bytes: plan_bytes as u64,
            count_bytes: counts.len() as u64,
            count_checksum: compute_checksum(0, counts),
        }
    }

    /// The header as it stands in a file.
    pub fn encode(&self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        let words = [
            u64::from_le_bytes(MAGIC),
            VERSION.into(),
            self.build_id,
            self.plan_bytes,
            self.count_bytes,
            self.count_checksum,
        ];
        for (slot, word) in bytes.as_chunks_mut().0.iter_mut().zip(words) {
            *slot = word.to_le_bytes();
        }
        let (covered, sum) = bytes.split_at_mut(Self::BYTES - 8);
        sum.copy_from_slice(&compute_checksum(0, covered).to_le_bytes());
        bytes
    }

    /// Reads the header from the `start` of a file of `length` bytes.
    pub fn decode(start: &[u8], length: u64) -> Result<Self, FormatError> {
        if !start
            .iter()
            .zip(MAGIC)
            .all(|(&found, expected)| found == expected)
        {
            return Err(FormatError::NotAProfile);
        }
        let bytes = start
            .first_chunk::<{ Self::BYTES }>()
            .ok_or(FormatError::Truncated { length })?;
        let [
            _,
            version,
            build_id,
            plan_bytes,
            count_bytes,
            count_checksum,
            sum,
        ] = core::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]));
        if let Ok(later) = u32::try_from(version)
            && later > VERSION
        {
            return Err(FormatError::Version(later));
        }
        if !(1..=u64::from(VERSION)).contains(&version)
            || sum != compute_checksum(0, &bytes[..Self::BYTES - 8])
        {
            return Err(FormatError::Corrupt("its header fails its checksum"));
        }
        let expected = plan_bytes
            .saturating_add(count_bytes)
            .saturating_add(Self::BYTES as u64);
        match length.cmp(&expected) {
            core::cmp::Ordering::Less => Err(FormatError::Truncated { length }),
            core::cmp::Ordering::Equal => Ok(Self {
                build_id,
                plan_bytes,
                count_bytes,
                count_checksum,
            }),
            core::cmp::Ordering::Greater => Err(FormatError::Corrupt("other bytes follow its end")),
        }
    }

    /// The build id at the `start` of a profile of any version or condition; 0 if it is cut off.
    pub fn build_id_of(start: &[u8]) -> u64 {
        start
            .as_chunks()
            .0
            .get(2)
            .map_or(0, |word| u64::from_le_bytes(*word))
    }

    /// Checks the encoded counts of the file that this header came from.
    pub fn verify_counts(&self, counts: &[u8]) -> Result<(), FormatError> {
        if compute_checksum(0, counts) == self.count_checksum {
            Ok(())
        } else {
            Err(FormatError::Corrupt("its counts fail their checksum"))
        }
    }
}

/// A whole profile, split into its parts.
#[derive(Clone, Copy, Debug)]
pub struct ProfileFile<'a> {
    /// Identifies the program that ran.
    pub build_id: u64,
    /// For [`super::ModulePlan::decode_all`], which checks them.
    pub plans: &'a [u8],
    /// For [`super::Counts::decode`].
    pub counts: &'a [u8],
}

impl<'a> ProfileFile<'a> {
    /// Splits `bytes`, and checks the header and the counts.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, FormatError> {
        let header = Header::decode(bytes, bytes.len() as u64)?;
        let (plans, counts) = bytes[Header::BYTES..].split_at(header.plan_bytes as usize);
        header.verify_counts(counts)?;
        Ok(Self {
            build_id: header.build_id,
            plans,
            counts,
        })
    }

    /// The bytes of the file.
    pub fn encode(&self) -> alloc::vec::Vec<u8> {
        let header = Header::new(self.build_id, self.plans.len(), self.counts);
        [&header.encode(), self.plans, self.counts].concat()
    }
}
