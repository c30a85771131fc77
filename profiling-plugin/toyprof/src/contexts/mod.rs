//! Calling-context profiles in LLVM's text format for sample profiles, with llvm-profgen's controls.
//!
//! A [`SampleProfile`] is made from one of our profiles or from LLVM's text. Each context is
//! brought into a [`Shape`] as it is added, and those that become equal are summed.
//!
//! ```
//! use toyprof::contexts::{SampleProfile, Shape};
//!
//! let text = b"[main:1 @ f:2 @ f:2 @ f]:3:1\n 1: 3\n[main:1 @ f:2 @ f]:4:1\n 1: 4\n";
//! let mut out = Vec::new();
//! SampleProfile::parse(text, Shape::default())?.write_text(&mut out)?;
//! assert_eq!(out, b"[main:1 @ f:2 @ f]:7:2\n 1: 7\n");
//! # Ok::<(), anyhow::Error>(())
//! ```

mod cold;
mod expand;
mod parse;
mod samples;
mod shape;
mod unsymbolized;
mod write;

pub use cold::ColdContexts;
pub use parse::ParseError;
pub use samples::SampleProfile;
pub use shape::Shape;
pub use unsymbolized::write_unsymbolized;

use crate::profile::{CallSite, Place, Profile};

/// Stands for the callers of a [`Caller::Folded`](crate::profile::Caller::Folded) context.
pub const FOLDED_FRAME: &str = "__folded__";

/// Where a call stands in the source.
pub fn call_place(profile: &Profile, site: CallSite) -> Place {
    let function = &profile.functions[profile.contexts[site.context as usize].function as usize];
    function.nodes[site.node as usize]
        .end
        .place()
        .unwrap_or(function.place)
}
