//! The tests that run `toycc` and `toyprof` as a user does. They are one binary, to link once.

mod compile_time;
mod contexts;
mod corpus;
mod counting;
mod coverage;
mod derived_tables;
mod driver;
mod embedding;
mod events;
mod examples;
mod exports;
mod front_end_tables;
mod generator;
mod guides;
mod interruptions;
mod language;
mod llvm_text;
mod remark_tools;
mod remarks;
mod reports;
mod storing;
mod storing_elsewhere;
mod support;
mod terminal;
mod termination;
mod toy_choices;
mod toy_errors;
mod toy_fuzz;
mod toyprof_cli;
mod transparency;
mod unwinding;
#[cfg(feature = "wasm")]
mod wasm;
