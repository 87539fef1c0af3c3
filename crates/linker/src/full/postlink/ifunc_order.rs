//! Moves the dynamic relocations that run an ifunc's resolver to the end of `.rela.dyn`.
//!
//! The dynamic linker applies relocations in order, and calls the resolver when one names an ifunc. The
//! resolver may read the library's GOT or data, so those have to be relocated first.

use crate::base::id::SymbolId;
use crate::config::LinkConfig;
use crate::full::link::Link;
use crate::model::synthetic_section::SyntheticSection;
use relink_elf::{LE, Relocation};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub fn sort(config: &LinkConfig, link: &Link, file: &File) -> io::Result<()> {
    let (table, encoding) = (SyntheticSection::RelaDynSymbol, config.arch.encoding());
    let index = |&symbol_id: &SymbolId| link.analysis.resolved_symbols[symbol_id].dynamic;
    let mut ifuncs: Vec<u32> = link.tables.named_ifuncs.iter().map(index).collect();
    let Some(offset) = link.layout.table_offset(table).filter(|_| !ifuncs.is_empty()) else { return Ok(()) };
    ifuncs.sort_unstable();
    let mut bytes = vec![0; link.layout.table_size(table) as usize];
    file.read_exact_at(&mut bytes, offset)?;
    let mut relocations = encoding.decode::<Relocation>(&bytes).into_owned();
    relocations.sort_by_key(|relocation| ifuncs.binary_search(&relocation.r_sym(LE, false)).is_ok());
    file.write_all_at(&encoding.encode(&relocations), offset)
}
