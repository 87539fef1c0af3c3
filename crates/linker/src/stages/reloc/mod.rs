//! Relocations, independently of the CPU: what each one needs, and what its value is.

pub mod plan;
pub mod relr;
pub mod value;
