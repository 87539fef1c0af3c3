//! Finds which section each function in an object's `.sframe` belongs to.
//!
//! Like `.eh_frame`, one section describes all the object's functions, so it is not copied whole. The output's
//! table takes the functions that are live.

use super::{Object, SymbolSection};
use crate::base::id::{SectionIndex, SymbolIndex};
use crate::base::id_vec::IdSlice;
use crate::input::damaged;
use relink_elf::arch::Arch;
use relink_elf::sframe::{self, Function};
use relink_elf::{LE, Relocation};

#[derive(Default)]
pub struct SFrame {
    /// The `.sframe` sections.
    pub sources: Vec<SectionIndex>,
    functions: Vec<Described>,
}

pub struct Described {
    /// Where the function's code is.
    pub section: SectionIndex,
    pub offset: u64,
    pub function: Function<'static>,
}

impl Object {
    /// Call it once all sections are classified.
    pub fn read_sframe(&mut self, arch: Arch) -> Result<(), String> {
        for source in std::mem::take(&mut self.sframe.sources) {
            let Some(abi) = arch.sframe_abi() else { break };
            let relocations = self.sort_relocations(source);
            for table in sframe::tables(self.contents(source))? {
                if table.identity != abi.identity {
                    return Err(damaged(format!("its SFrame table is not for {}", arch.name())));
                }
                self.properties.sframe = self.properties.sframe.max(Some(table.format));
                for index in 0..table.count {
                    let field = table.field(index) as u64;
                    let found =
                        relocations.binary_search_by_key(&field, |relocation| relocation.r_offset.get(LE));
                    // An empty function has the address of the next, which a binary search could then miss.
                    if let Some((section, offset)) =
                        found.ok().and_then(|found| self.code_at(&relocations[found]))
                        && let Some(function) = table.function(index)?.filter(|function| function.size > 0)
                    {
                        self.sframe.functions.push(Described { section, offset, function });
                    }
                }
            }
        }
        Ok(())
    }

    /// The place in this object that a relocation names, unless its section is discarded.
    fn code_at(&self, relocation: &Relocation) -> Option<(SectionIndex, u64)> {
        let symbol = SymbolIndex::of(relocation);
        let offset =
            self.symbols.get(symbol)?.st_value.get(LE).wrapping_add_signed(relocation.r_addend.get(LE));
        let SymbolSection::Section(section) = self.symbol_section(symbol) else { return None };
        (self.sections.get(section)?.kind == super::sections::SectionKind::Allocated)
            .then_some((section, offset))
    }

    /// The functions for the output's SFrame table.
    pub fn live_sframe<'a>(
        &'a self,
        live: &'a IdSlice<SectionIndex, bool>,
    ) -> impl Iterator<Item = &'a Described> {
        self.sframe.functions.iter().filter(|described| live[described.section])
    }
}
