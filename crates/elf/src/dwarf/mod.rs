//! Reads debug info, for source lines, overrides, `--gdb-index` and the checker. gimli decodes it.

mod sections;
mod split;
mod units;
pub mod walker;

pub use sections::{DebugSections, address, relocated_value};
pub use split::{FullUnit, SplitFiles, for_each_unit};
pub use units::{compilation_units, compiler_folder, is_type_unit, source_files};

use gimli::LittleEndian;

pub type Reader<'a> = gimli::EndianSlice<'a, LittleEndian>;
pub type Dwarf<'a> = gimli::Dwarf<Reader<'a>>;
pub type Unit<'a> = gimli::Unit<Reader<'a>>;
pub type UnitRef<'u, 'a> = gimli::UnitRef<'u, Reader<'a>>;
pub type UnitHeader<'a> = gimli::UnitHeader<Reader<'a>>;
