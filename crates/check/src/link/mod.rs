//! The files of one link, as the linker resolved them, and what is known of each.

pub mod name_index;

use crate::code;
use crate::code::graph::Graph;
use crate::code::linked::LibraryIndex;
use crate::debug::{DebugContext, DebugInfo};
use crate::names::NameId;
use crate::place::Place;
use name_index::{Mention, NameIndex};
use object::elf;
use relink_elf::inspect::{ElfFile, Symbol};
use relink_elf::runtime::is_runtime_library;
use relink_elf::source_line::{SourceLine, SourceLines};
use relink_linker::options::{InputState, Options};
use relink_linker::resolve_only::{FileKind, ResolvedFile};
use std::path::Path;
use std::sync::OnceLock;

pub struct Link<'a> {
    pub options: &'a Options,
    /// In rank order.
    pub files: Vec<File<'a>>,
    /// The symbols of the link's inputs.
    pub names: NameIndex,
    /// Those of the libraries that only other libraries name.
    pub indirect_names: NameIndex,
    /// The index of the file whose definition of a name the linker chooses.
    pub winner: &'a (dyn Fn(&[u8]) -> Option<usize> + Sync),
    /// The global names that the object with this index uses, but for what `--gc-sections` removes.
    pub used_names: &'a (dyn Fn(usize) -> Vec<&'static [u8]> + Sync),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    /// An archive member that nothing needs, or a library that `--as-needed` leaves out.
    Dropped,
    /// A library that the output does not need, but that is loaded because another library does.
    Dependency,
    /// Relink keeps it for its list entries, and other linkers drop it.
    KeptForList,
    Linked,
}

pub struct File<'a> {
    pub name: String,
    pub bytes: &'a [u8],
    pub kind: FileKind,
    pub presence: Presence,
    /// The archive that holds it, or else its own path.
    pub library: &'a Path,
    pub state: InputState,
    pub elf: ElfFile<'a>,
    /// Part of the C, C++ or Rust runtime, which is not the user's to mend.
    pub is_runtime: bool,
    is_system: bool,
    /// A library of the link that brings this one into the process.
    needed_by: Option<String>,
    context: &'a DebugContext,
    library_index: OnceLock<LibraryIndex>,
    debug: OnceLock<DebugInfo>,
    /// A closure, since a `OnceLock` of borrowed data here would make `'a` invariant.
    find_line: Box<dyn Fn(usize, u64) -> Option<SourceLine> + Send + Sync + 'a>,
    is_unoptimized: OnceLock<bool>,
    features: OnceLock<code::features::Features>,
}

/// A symbol, with the file that it is in.
#[derive(Clone, Copy)]
pub struct Entity<'l> {
    pub file: &'l File<'l>,
    /// The file's index in the link.
    pub rank: usize,
    pub symbol: &'l Symbol<'l>,
}

impl<'a> File<'a> {
    pub fn new(resolved: &ResolvedFile, elf: ElfFile<'a>, context: &'a DebugContext) -> Self {
        let (bytes, lines) = (resolved.bytes, OnceLock::new());
        Self {
            name: resolved.name.clone(),
            bytes,
            kind: resolved.kind,
            presence: match (resolved.is_loaded, resolved.is_rescued) {
                (false, _) if resolved.needed_by.is_some() => Presence::Dependency,
                (false, _) => Presence::Dropped,
                _ if resolved.needed_by.is_some() => Presence::Linked,
                (true, true) if !resolved.state.keep_initializers => Presence::KeptForList,
                (true, _) => Presence::Linked,
            },
            library: resolved.input,
            state: resolved.state,
            elf,
            is_runtime: is_runtime_library(resolved.input),
            is_system: resolved.is_system,
            needed_by: resolved.needed_by.clone(),
            context,
            library_index: OnceLock::new(),
            debug: OnceLock::new(),
            find_line: Box::new(move |section, offset| {
                lines.get_or_init(|| SourceLines::new(bytes)).find(section, offset)
            }),
            is_unoptimized: OnceLock::new(),
            features: OnceLock::new(),
        }
    }

    /// The table that holds the symbols by which the file is linked.
    pub fn globals(&self) -> &[Symbol<'a>] {
        if self.is_shared() { &self.elf.dynamic_symbols } else { &self.elf.symbols }
    }

    pub fn is_shared(&self) -> bool {
        self.kind == FileKind::SharedLibrary
    }

    pub fn is_linked(&self) -> bool {
        !matches!(self.presence, Presence::Dropped | Presence::Dependency)
    }

    /// Whether the file's code is in the running program, and is the user's.
    pub fn is_in_process(&self) -> bool {
        self.presence != Presence::Dropped && !self.is_runtime
    }

    /// Whether one of the system's libraries brings both into the process, so that the user did not combine them.
    pub fn is_packaged_with(&self, other: &File) -> bool {
        self.is_system
            && other.is_system
            && self.needed_by.as_ref().unwrap_or(&self.name)
                == other.needed_by.as_ref().unwrap_or(&other.name)
    }

    /// What to add to a detail about a library that the user may not know to be there.
    pub fn how_loaded(&self) -> String {
        let user = self.needed_by.as_ref().filter(|_| self.presence == Presence::Dependency);
        user.map(|user| format!("; it is loaded for {user}")).unwrap_or_default()
    }

    pub fn graph(&self) -> Graph<'_> {
        Graph::new(
            &self.elf,
            self.is_shared().then(|| self.library_index.get_or_init(|| LibraryIndex::new(&self.elf))),
        )
    }

    /// Whether the file is in the program, and is the user's.
    pub fn is_checked(&self) -> bool {
        self.is_linked() && !self.is_runtime
    }

    pub fn debug(&self) -> &DebugInfo {
        self.debug.get_or_init(|| DebugInfo::read(&self.elf, self.library, self.globals(), self.context))
    }

    /// The source of a byte of an object's code or data.
    pub fn place_at(&self, section: usize, offset: u64) -> Option<Place> {
        self.elf.is_relocatable.then(|| (self.find_line)(section, offset))?.map(Place::from)
    }

    /// Where a symbol of this file is defined or declared, or else first used.
    pub fn place_of(&self, symbol: &Symbol) -> Option<Place> {
        let (debug, id) = (self.debug(), NameId::of(symbol.name));
        let defined = debug.definition(id).map(|definition| definition.place.clone());
        defined.or_else(|| debug.declaration(id)?.place.clone()).or_else(|| match symbol.section {
            Some(section) => self.place_at(section as usize, symbol.value),
            None => self.first_use(symbol),
        })
    }

    fn first_use(&self, symbol: &Symbol) -> Option<Place> {
        let mut sections =
            self.elf.sections.iter().enumerate().filter(|(_, section)| section.has(elf::SHF_ALLOC));
        sections.find_map(|(index, section)| {
            let is_symbol = |index: u32| {
                self.elf.symbols.get(index as usize).is_some_and(|used| used.name == symbol.name)
            };
            self.place_at(
                index,
                section.relocations().find(|relocation| is_symbol(relocation.symbol))?.offset,
            )
        })
    }

    /// The compiler's name and version.
    pub fn compiler(&self) -> Option<&'a [u8]> {
        self.elf.section_named(".comment").map(|section| section.data)
    }

    pub fn is_from_clang(&self) -> bool {
        self.compiler().is_some_and(|name| memchr::memmem::find(name, b"clang").is_some())
    }

    pub fn is_unoptimized(&self) -> bool {
        *self.is_unoptimized.get_or_init(|| match &self.debug().builds[..] {
            [build] if build.is_optimized => false,
            [build] if build.flags.is_some() => true,
            // clang's debug info can show that it optimised, but not that it did not.
            [_] => code::optimization::has_only_plain_frames(&self.elf),
            _ => code::optimization::looks_unoptimized(&self.elf),
        })
    }

    /// The options that shaped its code, if they were recorded.
    pub fn flags(&self) -> Option<&[String]> {
        let [build] = &self.debug().builds[..] else { return None };
        build.flags.as_deref()
    }

    pub fn features(&self) -> code::features::Features {
        *self.features.get_or_init(|| code::features::Features::of_file(&self.elf))
    }

    pub fn is_c(&self) -> bool {
        match &self.debug().builds[..] {
            [] => self.elf.source_name().is_some_and(|name| name.ends_with(b".c")),
            builds => builds.iter().all(|build| !build.is_cxx),
        }
    }
}

impl Entity<'_> {
    pub fn place(&self) -> Option<Place> {
        self.file.place_of(self.symbol)
    }

    pub fn is_comdat(&self) -> bool {
        self.file.elf.is_comdat(self.symbol)
    }

    /// An ordinary definition: not weak, common or inline.
    pub fn is_strong(&self) -> bool {
        self.symbol.binding == elf::STB_GLOBAL && self.symbol.section.is_some()
    }
}

impl Link<'_> {
    pub fn entities<'l>(&'l self, mentions: &'l [Mention]) -> impl Iterator<Item = Entity<'l>> + Clone {
        mentions.iter().map(|mention| {
            let file = &self.files[mention.file as usize];
            Entity { file, rank: mention.file as usize, symbol: &file.globals()[mention.symbol as usize] }
        })
    }

    pub fn definitions<'l>(&'l self, mentions: &'l [Mention]) -> impl Iterator<Item = Entity<'l>> + Clone {
        self.entities(mentions).filter(|entity| entity.symbol.is_defined)
    }

    /// The undefined symbols of the files that are linked.
    pub fn references<'l>(&'l self, mentions: &'l [Mention]) -> impl Iterator<Item = Entity<'l>> + Clone {
        self.entities(mentions).filter(|entity| !entity.symbol.is_defined && entity.file.is_linked())
    }

    /// The definition that the linker chooses among these mentions of one name.
    pub fn winner_among<'l>(&'l self, mentions: &'l [Mention]) -> Option<Entity<'l>> {
        let rank = (self.winner)(self.entities(mentions).next()?.symbol.name)?;
        self.definition_in(mentions, rank).filter(|winner| winner.file.is_linked())
    }

    /// One file's definition among these mentions of one name.
    pub fn definition_in<'l>(&'l self, mentions: &'l [Mention], rank: usize) -> Option<Entity<'l>> {
        let rest = &mentions[mentions.partition_point(|mention| (mention.file as usize) < rank)..];
        self.entities(rest).take_while(|entity| entity.rank == rank).find(|entity| entity.symbol.is_defined)
    }

    pub fn winner_of(&self, name: &[u8]) -> Option<Entity<'_>> {
        self.winner_among(self.names.mentions(name))
    }

    /// The definition that a name has when the program runs, which may be in a library's dependency.
    pub fn definition_at_run_time(&self, name: &[u8]) -> Option<Entity<'_>> {
        self.winner_of(name).or_else(|| {
            let mut all = [&self.names, &self.indirect_names]
                .into_iter()
                .flat_map(|names| self.definitions(names.mentions(name)));
            all.find(|entity| entity.file.presence == Presence::Dependency)
        })
    }

    /// The libraries that are loaded only because other libraries need them, with their ranks.
    pub fn dependencies(&self) -> impl Iterator<Item = (usize, &File<'_>)> {
        self.files.iter().enumerate().filter(|(_, file)| file.presence == Presence::Dependency)
    }

    /// The files that are in the program and are the user's, with their ranks.
    pub fn checked_files(&self) -> impl Iterator<Item = (usize, &File<'_>)> {
        self.files.iter().enumerate().filter(|(_, file)| file.is_checked())
    }
}
