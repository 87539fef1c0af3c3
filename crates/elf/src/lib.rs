//! Reads ELF files and their debug info, and knows what each CPU's ABI adds to ELF. It knows of no link.
//!
//! [`reader`] is the one parser of ELF, and [`dwarf::walker`] the one walker of debug info. Records have their
//! 64-bit form in memory, whatever [`encoding`] a file has.

pub mod arch;
pub mod attributes;
pub mod dwarf;
pub mod encoding;
pub mod initializers;
pub mod inspect;
pub mod properties;
pub mod reader;
mod records;
pub mod runtime;
pub mod sframe;
pub mod source_line;
pub mod widen;

pub use records::*;
