//! Writes the veneers and thunks that follow a section of code, and redirects its branches to them.

use super::render::{ObjectWriter, Rendering};
use crate::base::id::SymbolId;
use crate::base::id_vec::IdVec;
use crate::model::symbol::ResolvedSymbol;
use crate::stages::gc::FailedReloc;
use crate::stages::layout::chunks::Chunk;
use crate::stages::layout::shared_islands::FarCall;
use crate::stages::layout::thunks::{Island, IslandSymbol, code_section, erratum_sites};
use crate::stages::reloc::plan::{Plan, RelocError};
use foldhash::HashMap;
use relink_elf::{self as elf, LE};

impl ObjectWriter<'_> {
    /// Visits the file's branches that need a thunk.
    pub fn for_each_far_call(
        &self,
        resolved_of: impl Fn(SymbolId) -> ResolvedSymbol,
        mut visit: impl FnMut(&Chunk, &Plan, FarCall),
    ) {
        let (Self { config, layout, file, .. }, mut resolved_symbols) = (*self, IdVec::default());
        self.gather_symbols(resolved_of, &mut resolved_symbols);
        for chunk in
            self.file_layout.chunks.iter().filter(|chunk| layout.file_offset(chunk.part, 0).is_some())
        {
            let Some(section) = code_section(file.object, chunk) else { continue };
            let (start, flags) =
                (layout.address(chunk.part, chunk.offset), &file.object_resolution.symbol_flags);
            file.object.relocated(section, config.arch.encoding()).for_each_plan(
                config.mode,
                flags,
                |_, plan| {
                    let Some(plan) =
                        plan.ok().filter(|plan| config.arch.branch_reach(plan.expr.field).is_some())
                    else {
                        return;
                    };
                    let place = start.wrapping_add(plan.offset as u64);
                    let distance =
                        layout.bases.value(plan.expr, &resolved_symbols[plan.symbol], plan.addend, place);
                    FarCall::of(config.arch, plan.expr.field, place, distance)
                        .inspect(|&call| visit(chunk, &plan, call));
                },
            );
        }
    }

    pub fn far_calls(&self, resolved_of: impl Fn(SymbolId) -> ResolvedSymbol) -> Vec<FarCall> {
        let mut calls = Vec::new();
        self.for_each_far_call(resolved_of, |_, _, call| calls.push(call));
        calls
    }

    /// `bytes` ends with the chunk's relocated section, which starts at `start`. The failures and fixups of `out`
    /// from the given ones on are that section's. An out-of-range branch that can reach a thunk is redirected, and
    /// is no failure any more. A fixup follows its instruction into a veneer.
    pub(super) fn render_stubs(
        &self,
        chunk: &Chunk,
        bytes: &mut Vec<u8>,
        start: usize,
        Rendering { failures, fixups, .. }: &mut Rendering,
        (first_failure, first_fixup): (usize, usize),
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
        let mut moves = HashMap::default();
        let in_file = |offset: usize| self.layout.file_offset(chunk.part, chunk.offset + offset as u64);
        for offset in erratum_sites(self.config, object, section, address) {
            moves.extend(in_file(offset).zip(in_file(veneer)));
            // An update gives room for veneers only to sections in a heap, and finds out about others here.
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
        if !moves.is_empty() {
            for (_, fixup) in &mut fixups[first_fixup..] {
                *fixup = moves.get(&fixup.offset()).map_or(*fixup, |&veneer| fixup.moved_to(veneer));
            }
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
        let offset = failure.relocation.r_offset.get(LE);
        let place = chunk.offset_map(self.layout, self.file.object).address(offset);
        let (call, stubs) = (FarCall::of(arch, field, place, distance)?, arch.abi().stubs.as_ref()?);
        let thunks =
            self.islands_of(chunk).filter_map(|island| island.thunks.get(&call.destination).copied());
        thunks.chain(self.layout.shared_islands.thunk_for(stubs, call)).find_map(|thunk| {
            let distance = thunk.wrapping_sub(place).wrapping_sub(stubs.pc_bias);
            field.store(arch, distance, &mut bytes[offset as usize..]).ok()
        })
    }
}
