//! Gives every symbol of a full link its entries in the GOT, the PLT and `.dynsym`.

use crate::base::id::NameId;
use crate::base::parallel::in_order;
use crate::config::Rules;
use crate::model::object::Object;
use crate::model::properties::Traits;
use crate::model::symbol::{Needs, Target};
use crate::model::synthetic_section::Table;
use crate::options::Strip;
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::Share;
use crate::stages::reloc::value::Anchors;
use crate::stages::resolve::libraries::LibrarySummary;
use crate::stages::resolve::object_resolution::Binding;
use crate::stages::synthetic::dynamic_symbols::{DynamicSymbol, DynamicTables};
use crate::stages::synthetic::got::{self, Got};
use crate::stages::synthetic::{Program, dynamic_section, eh_frame_hdr, notes, plt};
use rayon::prelude::*;
use relink_diagnostic::Result;
use relink_elf::arch::PltStyle;
use relink_elf::{ADDRESS_SIZE, SYMBOL_SIZE};

pub struct Tables {
    /// The names with GOT slots and with PLT entries, in order.
    pub got: Vec<NameId>,
    pub plt: Vec<NameId>,
    pub dynamic: DynamicTables<'static>,
    pub plt_style: PltStyle,
    fixed: Vec<(Table, Vec<u8>)>,
}

impl Tables {
    /// Sets the table indexes in `targets`. Entries follow link order, by the file that won each name.
    pub fn new(
        rules: &Rules,
        objects: &[Object],
        bindings: &[Binding],
        targets: &mut [Target],
        needed: &[&LibrarySummary],
        traits: &Traits,
    ) -> Result<Self> {
        let gathered = in_order(objects.par_iter().zip(bindings).map(|(object, binding)| {
            let (mut names, mut symbols) = (Vec::new(), Vec::new());
            for mention in binding.won() {
                let name = object.mentions[mention].name;
                let target = &targets[name.index()];
                if target.needs.has_entries() {
                    names.push(name);
                }
                if target.is_dynamic() {
                    symbols.push(DynamicSymbol::new(rules, object, mention, target)?);
                }
            }
            Ok((names, symbols))
        }))?;

        let (mut got, mut plt) = (Vec::new(), Vec::new());
        let mut symbols = Vec::with_capacity(gathered.iter().map(|(_, symbols)| symbols.len()).sum());
        let mut slots = if rules.keeps_state { got::SCRATCH_SLOTS } else { 0 };
        for (names, more_symbols) in gathered {
            symbols.extend(more_symbols);
            for name in names {
                let target = &mut targets[name.index()];
                if target.needs.got_slots() > 0 {
                    target.got = slots;
                    slots += target.needs.got_slots();
                    got.push(name);
                }
                if target.needs.contains(Needs::PLT) {
                    target.plt = plt.len() as u32;
                    plt.push(name);
                }
            }
        }
        let dynamic = if rules.mode.is_dynamic {
            DynamicTables::new(rules, symbols, needed)
        } else {
            DynamicTables::default()
        };
        dynamic
            .symbols
            .iter()
            .zip(1..)
            .for_each(|(symbol, index)| targets[symbol.name.index()].dynamic = index);
        let plt_style = rules.arch.plt_style(&rules.settings.cpu, &traits.properties);
        Ok(Self { got, plt, dynamic, plt_style, fixed: notes::fixed_tables(rules, traits) })
    }

    fn render_got(&self, rules: &Rules, anchors: &Anchors, targets: &[Target]) -> Got {
        let mut got = Got::new(rules.mode, anchors, self.got.iter().map(|name| targets[name.index()]));
        if rules.keeps_state {
            got.slots.splice(..0, [0; got::SCRATCH_SLOTS as usize * ADDRESS_SIZE as usize]);
        }
        got
    }

    /// The size of each table that the output has, without the files' shares.
    pub fn heads(&self, rules: &Rules, targets: &[Target], shares: &[Share]) -> Vec<(Table, u64)> {
        let got = self.render_got(rules, &Anchors::default(), targets);
        let size = |bytes: &Vec<u8>| bytes.len() as u64;
        let mut heads: Vec<_> = self
            .fixed
            .iter()
            .chain(&self.dynamic.tables)
            .map(|(table, bytes)| (*table, size(bytes)))
            .collect();
        heads.extend([(Table::Got, size(&got.slots)), (Table::Frames, 0)]);
        heads.extend(plt::sizes(rules, self.plt_style, self.plt.len()));
        if rules.mode.is_dynamic {
            heads.extend([
                (Table::DynamicSymbols, self.dynamic.symbols_size()),
                (Table::Dynamic, dynamic_section::size(rules, self.dynamic.summary.string_tags.len())),
                (Table::Symbolic, size(&got.other)),
            ]);
        }
        if rules.mode.is_position_independent {
            heads.extend([(Table::Relative, size(&got.relative)), (Table::Packed, size(&got.packed))]);
        }
        let frames: usize = shares.iter().map(|share| share.frame_count as usize).sum();
        if rules.settings.eh_frame_hdr
            && rules.parts.hosts[Table::Frames as usize].is_some()
            && (frames > 0 || rules.keeps_state)
        {
            heads.push((Table::FrameIndex, eh_frame_hdr::size(frames, rules.keeps_state)));
        }
        if rules.settings.strip != Strip::All {
            let globals: u64 = shares.iter().map(|share| u64::from(share.global_count)).sum();
            heads.extend([
                (Table::Locals, SYMBOL_SIZE),
                (Table::Globals, globals * SYMBOL_SIZE),
                (Table::SymbolNames, 1),
            ]);
        }
        heads
    }

    /// The heads that are not all zeros, but for those that are made from the files' pieces.
    pub fn render(
        &self,
        rules: &Rules,
        layout: &Layout,
        targets: &[Target],
        program: &Program,
    ) -> Vec<(Table, Vec<u8>)> {
        let Got { slots, relative, packed, other } = self.render_got(rules, &layout.anchors, targets);
        let mut tables = vec![
            (Table::Got, slots),
            (Table::Relative, relative),
            (Table::Packed, packed),
            (Table::Symbolic, other),
        ];
        tables.extend(plt::render(
            rules,
            layout,
            &self.plt.iter().map(|name| targets[name.index()]).collect::<Vec<_>>(),
        ));
        tables.extend(self.fixed.iter().chain(&self.dynamic.tables).cloned());
        if rules.mode.is_dynamic {
            tables.push((
                Table::DynamicSymbols,
                self.dynamic.render_symbols(layout, |name| targets[name.index()]),
            ));
            tables.push((Table::Dynamic, dynamic_section::render(rules, layout, program)));
        }
        tables
    }
}
