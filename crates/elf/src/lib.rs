//! Reads ELF files and their debug info, and knows what each CPU's supplement to ELF says. It knows of no link.

pub mod arch;
pub mod dwarf;
pub mod initializers;
pub mod inspect;
pub mod properties;
mod records;
pub mod runtime;
pub mod source_line;

pub use records::*;
