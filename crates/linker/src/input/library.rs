//! Shared libraries: what they define, under which versions, and what they need.

use super::object::{Object, damaged};
use crate::elf::{self, LE};
use crate::intern::Key;
use crate::resolve::lists;
use crate::resolve::naming::Spelling;
use crate::resolve::role::{Role, Standing};
use object::read::elf::{Dyn as _, SectionHeader as _};
use std::os::unix::ffi::OsStrExt;

pub struct Library {
    /// What `DT_NEEDED` calls it.
    pub soname: &'static [u8],
    pub dependencies: Vec<&'static [u8]>,
    /// The link-time lists that it has entries of.
    pub held_lists: Vec<Vec<u8>>,
    versions: &'static [elf::Versym<LE>],
    version_names: Vec<&'static [u8]>,
}

impl Library {
    fn version_word(&self, symbol: usize) -> u16 {
        self.versions.get(symbol).map_or(elf::VER_NDX_GLOBAL, |version| version.0.get(LE))
    }

    /// Whether this link must find a definition for a symbol. A reference to a version is bound to
    /// a library already.
    pub fn requires(&self, index: usize, symbol: &elf::Symbol) -> bool {
        symbol.st_shndx.get(LE) == elf::SHN_UNDEF
            && symbol.st_bind() != elf::STB_WEAK
            && self.version_word(index) <= elf::VER_NDX_GLOBAL
    }

    /// The version that a defined symbol has.
    pub fn version(&self, symbol: usize) -> Option<&'static [u8]> {
        let index = self.version_word(symbol) & elf::VERSYM_VERSION;
        self.version_names.get(usize::from(index)).copied().filter(|_| index > elf::VER_NDX_GLOBAL)
    }
}

impl Object {
    pub(super) fn read_library(&mut self, keys: &mut Vec<Key>) -> Result<(), String> {
        let input = self.source.input;
        let fallback =
            input.path.file_name().filter(|_| input.was_searched).unwrap_or(input.path.as_os_str());
        let mut library = Library {
            soname: fallback.as_bytes(),
            dependencies: Vec::new(),
            held_lists: Vec::new(),
            versions: &[],
            version_names: Vec::new(),
        };
        if self.headers.is_empty() {
            return Err("a shared library without section headers cannot be linked against".into());
        }
        for header in self.headers {
            match header.sh_type.get(LE) {
                elf::SHT_DYNSYM => self.read_symbol_table(header)?,
                elf::SHT_GNU_VERSYM => library.versions = elf::records(self.bytes_of(header)?),
                elf::SHT_GNU_VERDEF => library.version_names = self.version_names(header)?,
                elf::SHT_DYNAMIC => self.read_dynamic(header, &mut library)?,
                _ => {}
            }
        }
        self.mention_exports(&library, keys);
        for list in relink_catalog::uses(self.source.bytes).map_err(damaged)? {
            let key = lists::holder_key(list.list);
            if list.role == relink_catalog::Role::Holds {
                library.held_lists.extend((!input.state.indirect).then(|| list.list.to_vec()));
            } else {
                keys.push(key);
                self.mention(0, 0, Role::of(Standing::Walks));
            }
        }
        self.library = Some(Box::new(library));
        Ok(())
    }

    fn read_dynamic(&self, header: &elf::SectionHeader, library: &mut Library) -> Result<(), String> {
        let strings = self.linked_bytes(header.sh_link.get(LE))?;
        for entry in elf::records::<elf::Dyn64<LE>>(self.bytes_of(header)?) {
            let value = entry.d_val(LE);
            match entry.tag32(LE) {
                Some(elf::DT_NULL) => break,
                Some(elf::DT_SONAME) => library.soname = elf::string_at(strings, value as u32),
                Some(elf::DT_NEEDED) => library.dependencies.push(elf::string_at(strings, value as u32)),
                Some(elf::DT_FLAGS_1) if value & u64::from(elf::DF_1_PIE) != 0 => {
                    return Err("it is a program, and cannot be linked against".into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn version_names(&self, header: &elf::SectionHeader) -> Result<Vec<&'static [u8]>, String> {
        let strings = self.linked_bytes(header.sh_link.get(LE))?;
        let mut names = Vec::new();
        let Some((mut definitions, _)) = header.gnu_verdef(LE, self.source.bytes).map_err(damaged)? else {
            return Ok(names);
        };
        while let Some((definition, mut spellings)) = definitions.next().map_err(damaged)? {
            let index = usize::from(definition.vd_ndx.get(LE) & elf::VERSYM_VERSION);
            names.resize(names.len().max(index + 1), &[][..]);
            if let Some(spelling) = spellings.next().map_err(damaged)? {
                names[index] = elf::string_at(strings, spelling.vda_name.get(LE));
            }
        }
        Ok(names)
    }

    fn mention_exports(&mut self, library: &Library, keys: &mut Vec<Key>) {
        let most = self.global_count() * if library.versions.is_empty() { 1 } else { 2 };
        self.mentions.reserve(most);
        keys.reserve(most);
        let mut aliases = Vec::new();
        let is_indirect = self.source.input.state.indirect;
        for (index, symbol) in self.symbols.iter().enumerate().skip(self.first_global) {
            let name = self.symbol_text(index);
            let word = library.version_word(index);
            let (standing, key) = if symbol.st_shndx.get(LE) == elf::SHN_UNDEF {
                // As in GNU ld, an indirect library comes too late to load members.
                let is_strong = !is_indirect && library.requires(index, symbol);
                (if is_strong { Standing::NeededByLibrary } else { Standing::WantedByLibrary }, Key::of(name))
            } else if word == elf::VER_NDX_LOCAL || symbol.st_bind() == elf::STB_LOCAL {
                (Standing::Signature, Key::of(name))
            } else if is_indirect {
                (Standing::InDependency, Key::of(name))
            } else {
                let is_default = word & elf::VERSYM_HIDDEN == 0;
                let (key, alias) = Spelling { name, version: library.version(index), is_default }.keys();
                aliases.extend(alias.map(|alias| (index, name.len(), alias)));
                (Standing::Shared, key)
            };
            keys.push(key);
            self.mention(index, name.len(), Role::of(standing));
        }
        for (symbol, text_length, key) in aliases {
            keys.push(key);
            self.mention(symbol, text_length, Role::of(Standing::Shared));
        }
    }
}
