//! The sizes past which a program is rejected, and the stack that deep programs need.

/// Brackets, statements, prefix operators, declarators, types and macros inside one another.
pub const NESTING: u32 = 1024;
/// Files that include one another.
pub const INCLUDE_DEPTH: u32 = 200;
/// Bytes in all the source files of a module, so that a position fits in 32 bits.
pub const SOURCE_BYTES: u64 = 1 << 30;
/// Tokens that macros may take part in, in one file, beyond four for each token written.
pub const EXPANDED_TOKENS: usize = 4_000_000;
/// Bytes in one object, which 32-bit displacements must span.
pub const OBJECT_BYTES: u64 = i32::MAX as u64;
/// Bytes in one file's objects that are `const` or start as other than zero, which its object file holds.
pub const STORED_BYTES: u64 = 512 << 20;
/// Bytes in the local variables of one function.
pub const FRAME_BYTES: u64 = 100 << 20;

/// Runs one level of a recursion whose depth the input decides, on a fresh stack if need be.
pub fn with_stack<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 4 << 20, level)
}
