//! Updates the tables that the dynamic linker reads. One whose membership changes is made again whole.

use super::Update;
use super::checking::Checked;
use crate::base::id::NameId;
use crate::checks::Subject;
use crate::incremental::reason::Reason;
use crate::incremental::state::records::listing_of;
use crate::model::naming::key_of;
use crate::model::symbol::{Class, Needs, Target};
use crate::model::synthetic_section::Table;
use crate::stages::layout::segments;
use crate::stages::synthetic::dynamic_symbols::{self, DynamicSymbol, DynamicTables};
use crate::stages::synthetic::got::Got;
use crate::stages::synthetic::{Program, dynamic_section, headers, plt};
use foldhash::HashMap;
use relink_elf::{self as elf, ADDRESS_SIZE, LE, SYMBOL_SIZE};

impl Update<'_> {
    pub(super) fn write_tables(
        &mut self,
        image: &[u8],
        renewed: Option<DynamicTables>,
    ) -> Result<(), Reason> {
        let is_renumbered = renewed.is_some();
        if let Some(tables) = renewed {
            let symbols = tables.render_symbols(&self.state.root.layout, |name| self.state.name(name).target);
            self.write_whole(Table::DynamicSymbols, symbols)?;
        }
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
                let got = Got::new(self.rules.mode, &layout.anchors, std::iter::once(new));
                let slots =
                    layout.table_offset(Table::Got).map(|table| table + u64::from(new.got) * ADDRESS_SIZE);
                slots.inspect(|&offset| self.patch.write_field(offset, &got.slots));
                let relocations = if got.relative.is_empty() { got.other } else { got.relative };
                let offset =
                    layout.file_offset(Table::Symbolic.part(), self.state.name(name).got_relocations.into());
                offset
                    .filter(|_| !relocations.is_empty())
                    .inspect(|&offset| self.patch.write_field(offset, &relocations));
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

    /// Makes the dynamic tables again if their symbols or libraries have changed, which numbers the symbols anew.
    /// Writes all but `.dynsym`, which needs addresses.
    pub(super) fn renew_dynamic_symbols(
        &mut self,
        image: &[u8],
    ) -> Result<Option<DynamicTables<'static>>, Reason> {
        let rules = self.rules;
        if !rules.mode.is_dynamic {
            return Ok(None);
        }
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
        let needed: Vec<_> = Checked(self, Vec::new()).needed_libraries(rules).into_iter().cloned().collect();
        let needed: Vec<_> = needed.iter().collect();
        let needed_now: Vec<_> =
            needed.iter().map(|library| (library.file, library.soname.clone())).collect();
        if changed.is_empty() && needed_now == self.state.root.needed {
            return Ok(None);
        }

        let stored = self.state.store.slice(self.state.root.dynamic_symbols).to_vec().leak();
        let old: Vec<DynamicSymbol> = postcard::from_bytes(stored).map_err(|_| Reason::Damaged)?;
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

        self.resize(Table::DynamicSymbols.part(), tables.symbols_size())?;
        for (table, bytes) in std::mem::take(&mut tables.tables) {
            self.write_whole(table, bytes)?;
        }
        let root = &mut self.state.root;
        root.dynamic_symbols = self.state.store.replace(
            root.dynamic_symbols,
            &postcard::to_stdvec(&tables.symbols).expect("symbols are plain data"),
        );
        (root.needed, root.program.dynamic) = (needed_now, tables.summary.clone());
        Ok(Some(tables))
    }

    /// Those that name a symbol that is gone are overwritten later, with the piece or slot that they belong to.
    fn renumber_relocations(&mut self, image: &[u8], old_symbols: &[DynamicSymbol]) {
        let layout = &self.state.root.layout;
        let Some(offset) = layout.table_offset(Table::Symbolic) else { return };
        // Whatever else is written to the table lies wholly inside this.
        let place = layout.place(Table::Symbolic.part());
        let mut bytes = image[offset as usize..][..(place.limit - place.start) as usize].to_vec();
        for relocation in elf::records_mut::<elf::Relocation>(&mut bytes) {
            if let Some(symbol) = old_symbols.get((relocation.r_sym(LE, false) as usize).wrapping_sub(1)) {
                let index = self.state.name(symbol.name).target.dynamic;
                relocation.set_r_info(LE, false, index, relocation.r_type(LE, false));
            }
        }
        self.patch.write_beneath(offset, bytes);
    }

    /// `.dynamic` and the headers are small, and are simply made again.
    pub(super) fn write_headers(&mut self) -> Result<(), Reason> {
        let (rules, root) = (self.rules, &self.state.root);
        let mut warnings = Vec::from_iter(segments::warn_of_writable_code(
            rules,
            &root.layout.segments,
            &root.layout.sections,
        ));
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
