//! A function as a flow graph of simple operations: what the parser builds, the inliner copies and
//! the emitter translates.

pub mod body;
pub mod builder;
pub mod lower;
mod tidy;
