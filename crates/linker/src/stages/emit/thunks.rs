//! Writes the veneers and thunks that follow a section of code, and redirects its branches to them.

use super::render::ObjectWriter;
use crate::stages::gc::FailedReloc;
use crate::stages::layout::chunks::Chunk;
use crate::stages::layout::thunks::{Island, IslandSymbol, code_section, erratum_sites};
use crate::stages::reloc::plan::RelocError;
use relink_elf::{self as elf, LE};

impl ObjectWriter<'_> {
    /// `bytes` ends with the chunk's relocated section, which starts at `start`. `failures[first_failure..]`
    /// are that section's. An out-of-range branch that can reach a thunk is redirected, and removed from
    /// them.
    pub(super) fn render_stubs(
        &self,
        chunk: &Chunk,
        bytes: &mut Vec<u8>,
        start: usize,
        failures: &mut Vec<FailedReloc>,
        first_failure: usize,
    ) {
        let (object, arch) = (self.file.object, self.config.arch);
        let (Some(stubs), Some(section)) = (&arch.abi().stubs, code_section(object, chunk)) else { return };
        let address = self.layout.address(chunk.part, chunk.offset);
        let size = (bytes.len() - start) as u64;
        bytes.resize(start + chunk.size as usize, arch.abi().trap);
        let bytes = &mut bytes[start..];
        if failures.len() > first_failure {
            failures
                .extract_if(first_failure.., |failure| self.use_thunk(chunk, failure, bytes).is_some())
                .count();
        }

        let width = stubs.instruction_size as usize;
        let mut veneer = stubs.first_veneer(size) as usize;
        let jump = |bytes: &mut [u8], from: usize, to: usize| {
            (stubs.write_jump)(to.wrapping_sub(from) as u64, bytes.get_mut(from..)?).ok()
        };
        if chunk.size > size {
            let end = address.wrapping_add(chunk.size);
            let island =
                self.islands_of(chunk).find(|island| island.address.wrapping_add(island.capacity) == end);
            if let Some(Island { capacity, code, .. }) = island {
                bytes[(chunk.size - capacity) as usize..][..code.len()].copy_from_slice(code);
            }
            // Jump over the veneers and thunks, since code in `.init` falls through into the next section.
            if island.is_none_or(|island| !island.is_last) {
                let after_code = size.next_multiple_of(arch.abi().no_operation.len() as u64);
                jump(bytes, after_code as usize, chunk.size as usize);
            }
        }
        for offset in erratum_sites(self.config, object, section, address) {
            // An update places sections without sizing their veneers, so only here does it find that there is
            // no room for one.
            let moved = jump(bytes, veneer + width, offset + width).and_then(|()| {
                bytes.copy_within(offset..offset + width, veneer);
                jump(bytes, offset, veneer)
            });
            if moved.is_none() {
                let relocation = elf::relocation(offset as u64, 0, 0, 0);
                failures.push(FailedReloc { section, relocation, error: RelocError::NoVeneer });
            }
            veneer += stubs.veneer_size() as usize;
        }
    }

    /// `add_name` returns a name's offset in the string table.
    pub(super) fn render_island_symbols(&self, mut add_name: impl FnMut(&[u8]) -> u32, locals: &mut Vec<u8>) {
        self.for_each_island_symbol(|name, mut symbol, _| {
            symbol.st_name.set(LE, add_name(name));
            self.config.arch.encoding().push(&symbol, locals);
        });
    }

    /// Calls `visit` with the name, `.symtab` entry and section index of each island symbol that this file
    /// lists.
    pub fn for_each_island_symbol(&self, mut visit: impl FnMut(&[u8], elf::Symbol, u32)) {
        for island in self.layout.islands.values().filter(|island| island.lister == Some(self.file.object.id))
        {
            let section = self.layout.sections[island.output_section].header_index;
            for IslandSymbol { name, kind, offset, size } in &island.symbols {
                let info = elf::symbol_info(elf::STB_LOCAL, *kind);
                visit(
                    name,
                    elf::symbol(
                        0,
                        info,
                        0,
                        elf::short_index(section),
                        island.address.wrapping_add(*offset),
                        *size,
                    ),
                    section,
                );
            }
        }
    }

    fn islands_of(&self, chunk: &Chunk) -> impl Iterator<Item = &Island> {
        let output_section = self.layout.part_extent(chunk.part).section;
        self.layout.islands.values().filter(move |island| Some(island.output_section) == output_section)
    }

    /// Redirects an out-of-range branch to a thunk for its destination. `None` if none is within reach.
    fn use_thunk(&self, chunk: &Chunk, failure: &FailedReloc, bytes: &mut [u8]) -> Option<()> {
        let arch = self.config.arch;
        let RelocError::OutOfRange(distance) = failure.error else { return None };
        let field = arch.classify(failure.relocation.r_type(LE, false))?.field;
        arch.branch_reach(field).filter(|_| distance.is_multiple_of(arch.field_alignment(field)))?;
        let offset = failure.relocation.r_offset.get(LE);
        let place = chunk.offset_map(self.layout, self.file.object).address(offset);
        let bias = arch.abi().stubs.as_ref()?.pc_bias;
        let destination = arch.wrap(place.wrapping_add(distance).wrapping_add(bias));
        let mut thunks = self.islands_of(chunk).filter_map(|island| island.thunks.get(&destination));
        thunks.find_map(|thunk| {
            field
                .store(arch, thunk.wrapping_sub(place).wrapping_sub(bias), &mut bytes[offset as usize..])
                .ok()
        })
    }
}
