//! Gives every symbol of a full link its entries in the GOT, the PLT and `.dynsym`.

use crate::base::id::SymbolId;
use crate::base::id_vec::IdSlice;
use crate::base::parallel::in_order;
use crate::base::timing::Timed;
use crate::config::LinkConfig;
use crate::model::object::Object;
use crate::model::properties::ObjectProperties;
use crate::model::symbol::{Needs, ResolvedSymbol};
use crate::model::synthetic_section::SyntheticSection;
use crate::options::Strip;
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::FileLayout;
use crate::stages::reloc::value::BaseAddresses;
use crate::stages::resolve::libraries::LibrarySummary;
use crate::stages::resolve::object_resolution::ObjectResolution;
use crate::stages::synthetic::dynamic_symbols::{DynamicSymbol, DynamicTables};
use crate::stages::synthetic::got::{self, Got};
use crate::stages::synthetic::{ProgramInfo, dynamic_section, eh_frame_hdr, notes, plt, plt_frames};
use rayon::prelude::*;
use relink_diagnostic::Result;
use relink_elf::arch::PltStyle;

pub struct Tables {
    /// The symbols with GOT slots and with PLT entries, in the order of those tables.
    pub got: Vec<SymbolId>,
    pub plt: Vec<SymbolId>,
    /// The output's own ifuncs that `.rela.dyn` names.
    pub named_ifuncs: Vec<SymbolId>,
    pub dynamic: DynamicTables<'static>,
    pub plt_style: PltStyle,
    fixed: Vec<(SyntheticSection, Vec<u8>)>,
    /// Some object ends the unwind records, so start-up code may walk them even if there are none.
    needs_frame_terminator: bool,
}

impl Tables {
    /// Sets the table indexes in `resolved_symbols`. Entries follow link order, by the file that won each
    /// symbol.
    pub fn new(
        config: &LinkConfig,
        objects: &[Object],
        object_resolutions: &[ObjectResolution],
        resolved_symbols: &mut IdSlice<SymbolId, ResolvedSymbol>,
        needed: &[&LibrarySummary],
        properties: &ObjectProperties,
    ) -> Result<Self> {
        let gathered = in_order(objects.par_iter().zip(object_resolutions).timed().map(
            |(object, object_resolution)| {
                let (mut symbol_ids, mut symbols) = (Vec::new(), Vec::new());
                for symbol_ref in object_resolution.won() {
                    let symbol_id = object.symbol_refs[symbol_ref].symbol_id;
                    let resolved = &resolved_symbols[symbol_id];
                    if config.arch.is_only_firmware() && resolved.needs.contains(Needs::PLT) {
                        let (name, cpu) =
                            (config.show(object.symbol_ref_name(symbol_ref)), config.arch.name());
                        return Err(object
                            .source
                            .error(format!("the ifunc {name} is not supported for {cpu}")));
                    }
                    if resolved.needs.has_entries() {
                        symbol_ids.push(symbol_id);
                    }
                    if resolved.is_dynamic() {
                        symbols.push(DynamicSymbol::new(config, object, symbol_ref, resolved)?);
                    }
                }
                Ok((symbol_ids, symbols))
            },
        ))?;

        let (mut got, mut plt, mut named_ifuncs) = (Vec::new(), Vec::new(), Vec::new());
        let mut symbols = Vec::with_capacity(gathered.iter().map(|(_, symbols)| symbols.len()).sum());
        let mut slots = if config.has_reserves { got::SCRATCH_SLOTS } else { 0 };
        for (symbol_ids, more_symbols) in gathered {
            symbols.extend(more_symbols);
            for symbol_id in symbol_ids {
                let resolved = &mut resolved_symbols[symbol_id];
                named_ifuncs.extend(resolved.is_ifunc_in_rela_dyn().then_some(symbol_id));
                if resolved.needs.got_slots() > 0 {
                    resolved.got = slots;
                    slots += resolved.needs.got_slots();
                    got.push(symbol_id);
                }
                if resolved.needs.contains(Needs::PLT) {
                    plt.push(symbol_id);
                }
            }
        }
        plt.sort_by_key(|&symbol_id| plt::comes_last(&resolved_symbols[symbol_id]));
        plt.iter().zip(0..).for_each(|(&symbol_id, index)| resolved_symbols[symbol_id].plt = index);
        let dynamic = if config.mode.is_dynamic {
            DynamicTables::new(config, symbols, needed, properties)
        } else {
            DynamicTables::default()
        };
        dynamic.numbered().for_each(|(symbol_id, _, index)| resolved_symbols[symbol_id].dynamic = index);
        let plt_style = plt::style(
            config,
            properties,
            objects,
            plt.iter().map(|&symbol_id| &resolved_symbols[symbol_id]),
        );
        let needs_frame_terminator = objects.iter().rev().any(Object::ends_frames);
        let fixed = notes::fixed_tables(config, properties);
        Ok(Self { got, plt, named_ifuncs, dynamic, plt_style, fixed, needs_frame_terminator })
    }

    fn render_got(
        &self,
        config: &LinkConfig,
        bases: &BaseAddresses,
        resolved_symbols: &IdSlice<SymbolId, ResolvedSymbol>,
    ) -> Got {
        let mut got =
            Got::new(config.mode, bases, self.got.iter().map(|&symbol_id| resolved_symbols[symbol_id]));
        if config.has_reserves {
            got.slots.splice(
                ..0,
                vec![0; got::SCRATCH_SLOTS as usize * config.arch.encoding().address_size() as usize],
            );
        }
        got
    }

    /// The synthetic sections that the output has, each with its size apart from the chunks that files add to
    /// it.
    pub fn own_sizes(
        &self,
        config: &LinkConfig,
        resolved_symbols: &IdSlice<SymbolId, ResolvedSymbol>,
        file_layouts: &[FileLayout],
    ) -> Vec<(SyntheticSection, u64)> {
        let encoding = config.arch.encoding();
        let got = self.render_got(config, &BaseAddresses::before_layout(encoding), resolved_symbols);
        let size = |bytes: &Vec<u8>| bytes.len() as u64;
        let mut own_sizes: Vec<_> = self
            .fixed
            .iter()
            .chain(&self.dynamic.tables)
            .map(|(table, bytes)| (*table, size(bytes)))
            .collect();
        let mut frames: usize = file_layouts.iter().map(|file_layout| file_layout.fde_count as usize).sum();
        // An empty section is left out together with its trailer, unless it has a reserve, which is zeros.
        let is_only_terminator = frames == 0 && self.needs_frame_terminator && !config.has_reserves;
        let terminator = if is_only_terminator { SyntheticSection::EhFrame.trailer() } else { 0 };
        let (plt_bytes, plt_fdes) = plt_frames::size(config, self.plt_style);
        let describes_plt = frames > 0 && !self.plt.is_empty();
        frames += if describes_plt { plt_fdes } else { 0 };
        let own_frames = if describes_plt || config.has_reserves { plt_bytes } else { terminator };
        own_sizes
            .extend([(SyntheticSection::Got, size(&got.slots)), (SyntheticSection::EhFrame, own_frames)]);
        own_sizes.extend(plt::sizes(config, self.plt_style, self.plt.len()));
        if config.mode.is_dynamic {
            own_sizes.extend([
                (SyntheticSection::Dynsym, self.dynamic.symbols_size(encoding)),
                (
                    SyntheticSection::Dynamic,
                    dynamic_section::size(config, self.dynamic.summary.string_tags.len()),
                ),
                (SyntheticSection::RelaDynSymbol, size(&got.other)),
            ]);
        }
        if config.mode.is_position_independent {
            own_sizes.extend([
                (SyntheticSection::RelaDynRelative, size(&got.relative)),
                (SyntheticSection::Relr, size(&got.relr)),
            ]);
        }
        if config.settings.eh_frame_hdr
            && config.parts.hosts[SyntheticSection::EhFrame as usize].is_some()
            && (frames > 0 || config.has_reserves)
        {
            own_sizes.push((SyntheticSection::EhFrameHdr, eh_frame_hdr::size(frames, config.has_reserves)));
        }
        if config.settings.strip != Strip::All {
            let globals: u64 =
                file_layouts.iter().map(|file_layout| u64::from(file_layout.global_count)).sum();
            own_sizes.extend([
                (SyntheticSection::LocalSymbols, encoding.symbol_size()),
                (SyntheticSection::GlobalSymbols, globals * encoding.symbol_size()),
                (SyntheticSection::Strtab, 1),
            ]);
        }
        own_sizes
    }

    /// The contents of the synthetic sections that the linker writes as a whole. Files write their own
    /// chunks, and `.eh_frame_hdr` is made last.
    pub fn render(
        &self,
        config: &LinkConfig,
        layout: &Layout,
        resolved_symbols: &IdSlice<SymbolId, ResolvedSymbol>,
        program: &ProgramInfo,
    ) -> Vec<(SyntheticSection, Vec<u8>)> {
        let Got { slots, relative, relr, other } = self.render_got(config, &layout.bases, resolved_symbols);
        let mut tables = vec![
            (SyntheticSection::Got, slots),
            (SyntheticSection::RelaDynRelative, relative),
            (SyntheticSection::Relr, relr),
            (SyntheticSection::RelaDynSymbol, other),
        ];
        tables.extend(plt::render(
            config,
            layout,
            &self.plt.iter().map(|&symbol_id| resolved_symbols[symbol_id]).collect::<Vec<_>>(),
        ));
        tables.extend(self.fixed.iter().chain(&self.dynamic.tables).cloned());
        if config.mode.is_dynamic {
            tables.push((
                SyntheticSection::Dynsym,
                self.dynamic.render_symbols(layout, |symbol_id| resolved_symbols[symbol_id]),
            ));
            tables.push((SyntheticSection::Dynamic, dynamic_section::render(config, layout, program)));
        }
        tables
    }
}
