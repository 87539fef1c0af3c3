//! Updates the tables that the dynamic linker reads. One whose membership changes is made again whole.

use super::{Reason, Update};
use crate::elf::{self, ADDRESS_SIZE, LE, RELOCATION_SIZE, SYMBOL_SIZE};
use crate::id::NameId;
use crate::layout::tables::Table;
use crate::resolve::libraries;
use crate::resolve::naming::key_of;
use crate::resolve::role::Facts;
use crate::resolve::target::{Class, Needs, Target};
use crate::state::records::listing_of;
use crate::synthetic::dynamic_symbols::{self, DynamicSymbol, DynamicTables};
use crate::synthetic::got::Got;
use crate::synthetic::{Program, dynamic_section, headers, plt};
use foldhash::HashMap;

impl Update<'_> {
    pub(super) fn write_tables(&mut self, image: &[u8]) -> Result<(), Reason> {
        let is_renumbered = self.rules.mode.is_dynamic && self.renew_dynamic_symbols(image)?;
        let layout = &self.state.root.layout;
        let mut is_plt_changed = is_renumbered;
        for (name, old) in self.changed_names() {
            let (old, new) = (old.target, self.state.name(name).target);
            if new == old {
                continue;
            }
            let plt_entry = |target: &Target| {
                let resolver = (!target.class.contains(Class::PREEMPTIBLE)).then_some(target.address);
                target.needs.contains(Needs::PLT).then_some((target.plt, resolver))
            };
            is_plt_changed |= plt_entry(&new) != plt_entry(&old);
            if new.needs.got_slots() > 0 {
                let mut got = Got::default();
                got.push_in_step(self.rules.mode, &layout.anchors, &new);
                for (table, size, bytes) in [
                    (Table::Got, ADDRESS_SIZE, got.slots),
                    (Table::GotRelocations, RELOCATION_SIZE, got.other),
                ] {
                    layout
                        .table_offset(table)
                        .inspect(|offset| self.patch.write_field(offset + u64::from(new.got) * size, &bytes));
                }
            }
            if let Some(table) =
                layout.table_offset(Table::DynamicSymbols).filter(|_| new.dynamic != 0 && !is_renumbered)
            {
                let offset = table + u64::from(new.dynamic) * SYMBOL_SIZE;
                let text = elf::read_word(image, offset as usize).unwrap_or(0);
                self.patch.write_field(offset, elf::bytes_of(&dynamic_symbols::entry(layout, &new, text)));
            }
        }
        if is_plt_changed {
            let targets: Vec<Target> = self
                .state
                .store
                .slice(self.state.root.plt)
                .iter()
                .map(|&name| self.state.name(name).target)
                .collect();
            for (table, bytes) in plt::render(self.rules, layout, &targets) {
                self.write_whole(table, bytes)?;
            }
        }
        Ok(())
    }

    /// Writes a table from its start, and clears what it no longer uses.
    pub(super) fn write_whole(&mut self, table: Table, mut bytes: Vec<u8>) -> Result<(), Reason> {
        self.resize(table.part(), bytes.len() as u64)?;
        bytes.resize(bytes.len().max(self.old_sizes[table as usize] as usize), 0);
        self.state.root.layout.table_offset(table).inspect(|&offset| self.patch.write(offset, bytes));
        Ok(())
    }

    /// Returns whether `.dynsym` was made again, which numbers its symbols anew.
    fn renew_dynamic_symbols(&mut self, image: &[u8]) -> Result<bool, Reason> {
        let rules = self.rules;
        let mut changed: HashMap<NameId, Option<DynamicSymbol>> = HashMap::default();
        for opened in self.rendered.iter().map(|file| &self.opened[file]) {
            for mention in opened.binding.won() {
                let record = self.state.name(opened.object.mentions[mention].name);
                if record.target.is_dynamic() {
                    let symbol = DynamicSymbol::new(rules, &opened.object, mention, &record.target)?;
                    changed.extend(
                        (listing_of(&symbol) != record.listing).then_some((symbol.name, Some(symbol))),
                    );
                }
            }
        }
        let has_left = |name: &&NameId| {
            self.state.name(**name).listing != 0 && !self.state.name(**name).target.is_dynamic()
        };
        changed.extend(self.originals.keys().filter(has_left).map(|&name| (name, None)));
        let libraries = self.state.root.libraries.clone();
        let needed =
            libraries::needed(rules, &libraries, |list| self.state.facts_of(list).contains(Facts::WALKED));
        let needed_now: Vec<_> =
            needed.iter().map(|library| (library.file, library.soname.clone())).collect();
        if changed.is_empty() && needed_now == self.state.root.needed {
            return Ok(false);
        }

        let stored = self.state.store.slice(self.state.root.dynamic_symbols).to_vec();
        let old: Vec<DynamicSymbol> = postcard::from_bytes(&stored).map_err(|_| Reason::Damaged)?;
        let mut added: Vec<DynamicSymbol> = changed.values().flatten().copied().collect();
        added.sort_unstable_by_key(|symbol| symbol.text);
        let symbols =
            old.iter().copied().filter(|symbol| !changed.contains_key(&symbol.name)).chain(added).collect();
        let mut tables = DynamicTables::new(rules, symbols, &needed);
        changed.keys().for_each(|&name| {
            self.change_name(name, |record| (record.target.dynamic, record.listing) = (0, 0))
        });
        for (symbol, index) in tables.symbols.iter().zip(1..) {
            // The index is in no site, so a change of it alone need not be followed up.
            let mut record = *self.state.name(symbol.name);
            (record.target.dynamic, record.listing) = (index, listing_of(symbol));
            self.state.store.set(self.state.root.names.room, symbol.name.index(), &record);
        }
        self.renumber_relocations(image, &old);

        let symbols = tables.render_symbols(&self.state.root.layout, |name| self.state.name(name).target);
        for (table, bytes) in
            std::mem::take(&mut tables.tables).into_iter().chain([(Table::DynamicSymbols, symbols)])
        {
            self.write_whole(table, bytes)?;
        }
        let root = &mut self.state.root;
        root.dynamic_symbols = self.state.store.replace(
            root.dynamic_symbols,
            &postcard::to_stdvec(&tables.symbols).expect("symbols are plain data"),
        );
        (root.needed, root.program.dynamic) = (needed_now, tables.summary);
        Ok(true)
    }

    /// Those that name a symbol that is gone are overwritten later, with the piece or slot that they belong to.
    fn renumber_relocations(&mut self, image: &[u8], old_symbols: &[DynamicSymbol]) {
        let layout = &self.state.root.layout;
        for table in [Table::GotRelocations, Table::Symbolic] {
            let Some(offset) = layout.table_offset(table) else { continue };
            let size = self.old_sizes[table as usize].max(layout.table_size(table));
            let mut relocations: Vec<elf::Relocation> =
                elf::records(&image[offset as usize..][..size as usize]).to_vec();
            for relocation in &mut relocations {
                if let Some(symbol) = old_symbols.get((relocation.r_sym(LE, false) as usize).wrapping_sub(1))
                {
                    relocation.set_r_info(
                        LE,
                        false,
                        self.state.name(symbol.name).target.dynamic,
                        relocation.r_type(LE, false),
                    );
                }
            }
            self.patch.write_beneath(offset, object::bytes_of_slice(&relocations).to_vec());
        }
    }

    /// `.dynamic` and the headers are small, and are simply made again.
    pub(super) fn write_headers(&mut self) -> Result<(), Reason> {
        let (rules, root) = (self.rules, &self.state.root);
        let mut warnings = Vec::new();
        let find = |name: &str| self.state.target_of(key_of(name.as_bytes()));
        let program = Program::new(
            rules,
            &root.layout,
            root.program.traits.clone(),
            root.program.dynamic.clone(),
            find,
            &mut warnings,
        );
        self.diagnostics.add(warnings)?;
        if rules.mode.is_dynamic {
            self.write_whole(Table::Dynamic, dynamic_section::render(rules, &root.layout, &program))?;
        }
        headers::render(rules, &self.state.root.layout, &program)
            .into_iter()
            .for_each(|(offset, bytes)| self.patch.write(offset, bytes));
        self.state.root.program = program;
        Ok(())
    }
}
