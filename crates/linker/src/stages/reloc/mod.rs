//! Relocations, in terms that no CPU owns: what each one needs, and what its value is.

pub mod plan;
pub mod relr;
pub mod value;
