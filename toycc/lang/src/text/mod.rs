//! From files to preprocessed tokens.

pub mod files;
pub mod headers;
pub mod literal;
mod macros;
pub mod preprocess;
pub mod token;
