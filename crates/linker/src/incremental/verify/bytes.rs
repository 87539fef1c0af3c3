//! Renders every chunk and table again, and compares the bytes with the output's.

use super::Verifier;
use crate::base::id::SymbolRefId;
use crate::checks::CheckedLink;
use crate::model::naming::key_of;
use crate::model::symbol::{Needs, ResolvedSymbol};
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::emit::render::{ObjectWriter, Rendering};
use crate::stages::emit::sink::Sink;
use crate::stages::layout::chunks::{FileLayout, ObjectView, SectionAddresses};
use crate::stages::merge::StringCell;
use crate::stages::synthetic::dynamic_symbols::{DynamicSymbol, DynamicTables};
use crate::stages::synthetic::eh_frame_hdr::{self, FdeEntry, HEADER_SIZE};
use crate::stages::synthetic::got::Got;
use crate::stages::synthetic::symbol_table;
use crate::stages::synthetic::{ProgramInfo, dynamic_section, headers, plt, plt_frames, sframe};
use relink_diagnostic::{Error, Result};

impl Verifier<'_> {
    pub(super) fn compare_files(
        &self,
        files: &[ObjectView],
        file_layouts: &[FileLayout],
        addresses_by_file: &[SectionAddresses],
        cells: &[StringCell],
    ) -> Result<()> {
        let encoding = self.config.arch.encoding();
        let (config, layout, state) = (self.config, self.layout, self.state);
        let mut rendering = Rendering::default();
        let mut global_count = 0;
        for ((&file, file_layout), section_addresses) in files.iter().zip(file_layouts).zip(addresses_by_file)
        {
            let source = file.object.source;
            let mut outcome = Ok(());
            let mut compare = |offset, bytes: &mut Vec<u8>| {
                outcome = outcome.clone().and_then(|()| self.expect(source, Some(offset), bytes))
            };
            let mut sink = Sink::new(config, layout, false, &mut compare);
            ObjectWriter { config, layout, cells, file, file_layout, section_addresses }.render(
                |symbol_id| self.resolved_symbols[symbol_id],
                &mut sink,
                &mut rendering,
            );
            sink.flush();
            drop(sink);
            outcome?;
            ensure!(rendering.failures.is_empty(), "{source}: a relocation is out of range");

            let mut fresh_fixups: Vec<_> = rendering.fixups.iter().map(|&(_, fixup)| fixup).collect();
            let mut kept_fixups = state.store.slice(state.file(self.files[file.object.id]).fixups).to_vec();
            [&mut fresh_fixups, &mut kept_fixups]
                .into_iter()
                .for_each(|fixups| fixups.sort_unstable_by_key(|fixup| (fixup.offset(), fixup.addend())));
            ensure!(fresh_fixups == kept_fixups, "{source}: its kept references differ");
            for &(symbol_id, name_offset) in &rendering.globals {
                let position = state.symbol(self.symbol_ids[symbol_id]).symtab_position;
                ensure!(
                    (1..=state.root.globals.length).contains(&position),
                    "{} is missing from .symtab",
                    self.show(symbol_id)
                );
                let offset = layout
                    .table_offset(SyntheticSection::GlobalSymbols)
                    .map(|table| table + u64::from(position - 1) * encoding.symbol_size());
                self.expect(
                    "a global symbol",
                    offset,
                    &encoding.encode_one(&symbol_table::entry(
                        &self.resolved_symbols[symbol_id],
                        name_offset,
                        &layout.bases,
                    )),
                )?;
            }
            global_count += rendering.globals.len() as u64;
            for (index, merged) in file.strings.sections.iter().enumerate() {
                let (part, bytes) =
                    (file.object.sections[merged.section].part, file.object.contents(merged.section));
                let offset = |at: usize| {
                    layout.file_offset(
                        part,
                        file.strings.address(index, at as u64, cells)? - layout.address(part, 0),
                    )
                };
                // Check a sample: the first byte of each string, and every sixteenth byte.
                let starts = (0..bytes.len()).filter(|&at| at == 0 || bytes[at - 1] == 0 || at % 16 == 0);
                starts
                    .into_iter()
                    .try_for_each(|at| self.expect("a merged string", offset(at), &bytes[at..=at]))?;
            }
        }
        ensure!(
            global_count * encoding.symbol_size() == layout.table_size(SyntheticSection::GlobalSymbols),
            ".symtab has stale global symbols"
        );

        if let Some(frames) = plt_frames::render(config, layout) {
            self.expect(
                "the PLT's unwind records",
                layout.table_offset(SyntheticSection::EhFrame),
                &frames.bytes,
            )?;
            rendering.fde_entries.extend(frames.fde_entries);
        }
        if let Some(format) =
            self.fresh.properties(config).sframe.filter(|_| layout.has(SyntheticSection::SFrame))
        {
            let functions =
                files.iter().zip(addresses_by_file).flat_map(|(&file, own)| sframe::functions(file, own));
            self.expect_table(SyntheticSection::SFrame, &sframe::render(config, layout, format, functions)?)?;
        }
        let Some(offset) = layout.table_offset(SyntheticSection::EhFrameHdr) else { return Ok(()) };
        let bytes = &self.image[offset as usize..]
            [HEADER_SIZE as usize..layout.table_size(SyntheticSection::EhFrameHdr) as usize];
        let mut fde_entries: Vec<FdeEntry> = bytemuck::pod_collect_to_vec(bytes);
        self.expect("the unwind index", Some(offset), &eh_frame_hdr::header(layout, fde_entries.len()))?;
        fde_entries.dedup();
        rendering.fde_entries.sort_unstable();
        ensure!(fde_entries == rendering.fde_entries, "the unwind index differs");
        Ok(())
    }

    pub(super) fn compare_tables(&self) -> Result<()> {
        let encoding = self.config.arch.encoding();
        let (config, layout, fresh) = (self.config, self.layout, self.fresh);
        for (resolved, &symbol_id) in self
            .resolved_symbols
            .iter()
            .zip(&self.symbol_ids)
            .filter(|(resolved, _)| resolved.needs.got_slots() > 0)
        {
            let got = Got::new(config.mode, &layout.bases, std::iter::once(*resolved));
            let slots = layout
                .table_offset(SyntheticSection::Got)
                .map(|table| table + u64::from(resolved.got) * encoding.address_size());
            self.expect("a GOT slot", slots, &got.slots)?;
            let relocations = layout.file_offset(
                SyntheticSection::RelaDynSymbol.part(),
                self.state.symbol(symbol_id).got_relocations.into(),
            );
            self.expect("a GOT slot's relocation", relocations, &[got.relative, got.other].concat())?;
        }
        let mut entries: Vec<ResolvedSymbol> = self
            .resolved_symbols
            .iter()
            .copied()
            .filter(|resolved| resolved.needs.contains(Needs::PLT))
            .collect();
        entries.sort_by_key(|resolved| resolved.plt);
        ensure!(entries.iter().zip(0..).all(|(resolved, index)| resolved.plt == index), "the PLT has a gap");
        plt::render(config, layout, &entries)
            .iter()
            .try_for_each(|(table, bytes)| self.expect_table(*table, bytes))?;

        let mut symbols = Vec::new();
        for (symbol_id, resolved) in
            self.resolved_symbols.enumerated().filter(|(_, resolved)| resolved.is_dynamic())
        {
            let SymbolRefId { object, symbol_ref } =
                fresh.resolution.winner(symbol_id).expect("a dynamic symbol has a winner");
            symbols.push(DynamicSymbol::new(
                config,
                &fresh.resolution.objects[object],
                symbol_ref,
                resolved,
            )?);
        }
        symbols
            .sort_by_key(|symbol| symbol.symbol_id.map(|symbol_id| self.resolved_symbols[symbol_id].dynamic));
        let needed = fresh.needed_libraries(config);
        let tables = if config.mode.is_dynamic {
            DynamicTables::new(config, symbols, &needed, &fresh.properties(config))
        } else {
            DynamicTables::default()
        };
        let find = |name: &str| {
            fresh.resolution.find(key_of(name.as_bytes())).map(|symbol_id| self.resolved_symbols[symbol_id])
        };
        let program = ProgramInfo::new(
            config,
            layout,
            fresh.properties(config),
            tables.summary.clone(),
            find,
            &mut Vec::new(),
        );
        if config.mode.is_dynamic {
            tables.tables.iter().try_for_each(|(table, bytes)| self.expect_table(*table, bytes))?;
            self.expect_table(
                SyntheticSection::Dynsym,
                &tables.render_symbols(layout, |symbol_id| self.resolved_symbols[symbol_id]),
            )?;
            self.expect_table(SyntheticSection::Dynamic, &dynamic_section::render(config, layout, &program))?;
        }
        let end_of_frames = layout.file_offset(
            SyntheticSection::EhFrame.part(),
            layout.part_extent(SyntheticSection::EhFrame.part()).end,
        );
        self.expect("the end of the unwind records", end_of_frames, &[0; 4])?;
        headers::render(config, layout, &program)
            .iter()
            .try_for_each(|(offset, bytes)| self.expect("a header", Some(*offset), bytes))
    }
}
