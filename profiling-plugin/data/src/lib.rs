//! The models of profiles and optimisation remarks, which compilers and report tools share.

#[cfg(feature = "atomic-file")]
pub mod atomic_file;
pub mod display;
#[cfg(feature = "profile")]
pub mod profile;
pub mod remarks;
