//! The tables that the linker makes. Each submodule renders one from plain data; this file gives
//! every name of a full link its entries in them.

pub mod dynamic_section;
pub mod dynamic_symbols;
pub mod frame_index;
pub mod got;
pub mod headers;
pub mod notes;
pub mod packed_relocations;
pub mod plt;
mod symbol_hashes;
pub mod symbol_table;
mod versions;

use crate::arch::PltStyle;
use crate::diagnostic::{Diagnostic, Result};
use crate::elf::{self, ADDRESS_SIZE, SYMBOL_SIZE};
use crate::id::NameId;
use crate::input::object::Object;
use crate::input::traits::Traits;
use crate::layout::Layout;
use crate::layout::pieces::Share;

use crate::layout::tables::Table;
use crate::options::Strip;
use crate::reloc::formula::Anchors;
use crate::resolve::binding::Binding;
use crate::resolve::in_order;
use crate::resolve::libraries::LibrarySummary;
use crate::resolve::target::{Class, Needs, Target};
use crate::rules::Rules;
use dynamic_symbols::{DynamicSummary, DynamicSymbol, DynamicTables};
use got::Got;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// What the headers and `.dynamic` say besides the layout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub traits: Traits,
    pub dynamic: DynamicSummary,
    pub entry: u64,
    pub init_and_fini: [Option<u64>; 2],
}

impl Program {
    /// `find` gives the target of a name that some file mentions.
    pub fn new(
        rules: &Rules,
        layout: &Layout,
        traits: Traits,
        dynamic: DynamicSummary,
        find: impl Fn(&str) -> Option<Target>,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Self {
        let address = |name: &str| {
            find(name).filter(|target| target.class.contains(Class::PLACED)).map(|target| target.address)
        };
        let name = rules.entry();
        let as_number = || {
            name.strip_prefix("0x")
                .map_or_else(|| name.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
        };
        let entry = match rules.mode.is_shared && rules.given_entry().is_none() {
            true => 0,
            false => address(name).or_else(as_number).unwrap_or_else(|| {
                let text = layout
                    .sections
                    .iter()
                    .find(|section| section.name == b".text")
                    .map_or(0, |section| section.address);
                diagnostics.push(Diagnostic::warning(format!(
                    "cannot find entry symbol {name}; defaulting to {text:#x}"
                )));
                text
            }),
        };
        Self { traits, dynamic, entry, init_and_fini: rules.init_and_fini().map(address) }
    }
}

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
        let plt_style = rules.arch.plt_style(&rules.settings.cpu, traits);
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
            heads.push((Table::FrameIndex, frame_index::size(frames, rules.keeps_state)));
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

/// A global symbol's entry in `.symtab`.
pub fn global_entry(layout: &Layout, target: &Target, name: u32) -> [u8; SYMBOL_SIZE as usize] {
    *elf::bytes_of(&symbol_table::entry(target, name, &layout.anchors))
        .as_array()
        .expect("a symbol has its own size")
}
