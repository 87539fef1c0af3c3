//! What a link keeps for the next one. It is a cache: any doubt about it means a full link.
//!
//! The `state` file holds the large arrays, `checksums` guards them, and the small `root` file holds all
//! else. `root` is invalidated before anything else is changed and written after, so a link that is killed
//! leaves no state rather than a wrong one.

pub mod arrays;
pub mod build;
pub mod cargo;
pub mod checksums;
pub mod copying;
pub mod definitions;
pub mod folder;
pub mod gdb_index;
pub mod hashes;
pub mod images;
pub mod keys;
pub mod map;
pub mod records;
mod recycling;
pub mod removal;
pub mod report;
mod sandbox;
pub mod space;
pub mod store;
pub mod strings;
mod thunks;
pub mod units;

use super::reason::FullLinkReason;
use crate::base::id::{FileId, Id, PartId, SymbolId};
use crate::base::key::{Key, Secret, bulk_seed};
use crate::checks::gnu_warnings::GnuWarning;
use crate::config::LinkConfig;
use crate::config::exports::ListedName;
use crate::config::linker_symbols::is_bounded;
use crate::config::parts::is_c_identifier;
use crate::input::{InputFile, Stamp};
use crate::model::properties::ObjectProperties;
use crate::model::symbol::ResolvedSymbol;
use crate::model::symbol_ref::ReferenceFlags;
use crate::options::Options;
use crate::stages::layout::Layout;
use crate::stages::layout::shared_islands::{FarCall, Thunk};
use crate::stages::orphans::Orphans;
use crate::stages::resolve::libraries::LibrarySummary;
use crate::stages::synthetic::ProgramInfo;
use folder::Folder;
use foldhash::HashMap;
use images::Images;
use keys::KeyTable;
use records::{FileRecord, InputRecord, SymbolRecord, SymbolUser, hash_of, seeded_hash_of};
use relink_script::Command;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;
use store::{Ledger, List, Span, Store};
use xxhash_rust::xxh3::xxh3_64;

#[derive(Default, Serialize, Deserialize)]
pub struct Root {
    /// The secret that the stored keys and hashes were made with.
    pub secret: Secret,
    /// A hash of all that decides the output besides the inputs.
    pub config_hash: u64,
    /// The file system's time just before the last link looked at its inputs.
    pub clock: i64,
    pub images: Images,
    /// What the build ID was made from.
    pub digest: u128,
    pub layout: Layout,
    pub program: ProgramInfo,
    /// The size of the loaded objects at the last full link.
    pub loaded_bytes: u64,

    pub inputs: Span<InputRecord>,
    pub files: List<FileRecord>,
    pub symbols: List<SymbolRecord>,
    pub free_ids: recycling::FreeIds,
    /// From a symbol's key to its `SymbolId`, and from a merged string's key to its record.
    pub symbol_keys: KeyTable<u32>,
    pub string_keys: KeyTable<strings::StringRecord>,

    /// The names of the orphan sections, in the order of their parts.
    pub orphans: Vec<Vec<u8>>,
    /// The names of the arrays that have lost their last entry since the last full link.
    pub emptied: Vec<Vec<u8>>,
    /// The sections that something refers to by `__start_` or `__stop_`.
    pub bounded: Vec<Vec<u8>>,
    /// The sections that, in some object, are live only while they are in `bounded`.
    pub kept_by_bounds: BTreeSet<Vec<u8>>,
    pub properties: Vec<ObjectProperties>,
    pub libraries: Vec<LibrarySummary>,
    /// The libraries in `DT_NEEDED`, with their sonames.
    pub needed: Vec<(FileId, Vec<u8>)>,
    /// The symbols that the linker or a script defines, with their names.
    pub linker_symbols: Vec<(SymbolId, Vec<u8>)>,
    /// The force-loaded members, each with its line for the report.
    pub force_loaded: Vec<(FileId, String)>,
    /// See [`crate::stages::resolve::members`].
    pub is_disputed: bool,
    /// The symbols whose winners depend on the order in which members are loaded.
    pub ties: BTreeSet<SymbolId>,
    /// See [`search_hash`].
    pub search_hash: u64,
    /// The files that every link checks again: see [`crate::checks::is_watched`].
    pub watched: BTreeSet<FileId>,
    pub gnu_warnings: Vec<GnuWarning>,
    /// Whether the last link had anything to warn of.
    pub has_warnings: bool,

    pub holes: BTreeMap<PartId, Span<[u64; 2]>>,
    pub unit_gaps: Span<units::UnitSlot>,
    pub arrays: BTreeMap<PartId, arrays::StoredArray>,
    /// The symbols that version scripts and dynamic lists name exactly, rather than by a pattern.
    pub listed_names: Span<ListedName>,
    pub plt: Span<SymbolId>,
    /// The global symbols of `.symtab`, in order.
    pub globals: List<SymbolId>,
    /// The symbols of `.dynsym`, serialised.
    pub dynamic_symbols: Span<u8>,
    pub thunks: KeyTable<Thunk>,
    pub far_calls: BTreeMap<FileId, Span<FarCall>>,
    pub map: Option<map::StoredMap>,
    pub gdb_index: Option<gdb_index::StoredIndex>,
    /// Whether the last full link had any `.debug_info`.
    pub had_units: bool,
}

type DeferredWrite = Box<dyn FnOnce(&mut State) + Send + Sync>;

pub struct State {
    pub store: Store,
    pub root: Root,
    deferred: Vec<DeferredWrite>,
    /// The symbols that [`Root::symbol_keys`] lacks so far. Each insertion there would copy a page.
    new_keys: HashMap<Key, SymbolId>,
}

pub fn config_hash(config: &LinkConfig) -> u64 {
    // Libraries that are scripts bring their own `OUTPUT_FORMAT`, which has been checked already.
    let commands: Vec<_> =
        config.commands.iter().filter(|command| !matches!(command, Command::OutputFormat(_))).collect();
    // The lines of the map are kept only on request, and with their names as they are shown.
    let Options { reports, no_demangle, .. } = config.options;
    let map = reports.map.as_ref().map(|_| (reports.map_discarded, no_demangle));
    seeded_hash_of(
        (
            config.arch,
            config.settings,
            config.has_gdb_index,
            map,
            config.mode.is_dynamic,
            commands,
            config.exports.structure(),
        ),
        bulk_seed(),
    )
}

/// A hash of when each archive is searched, which groups and repeated archives change.
pub fn search_hash(inputs: &[&InputFile]) -> u64 {
    hash_of(inputs.iter().map(|input| (input.turn, &input.later_turns)).collect::<Vec<_>>())
}

/// The sections for [`Root::bounded`].
pub fn bounded_sections(
    config: &LinkConfig,
    orphans: &Orphans,
    reference_flags_of: impl Fn(Key) -> ReferenceFlags,
) -> Vec<Vec<u8>> {
    let named = config.parts.output_sections().map(|section| section.name.as_bytes()).chain(orphans.names());
    let bounded = named.filter(|name| is_c_identifier(name) && is_bounded(name, &reference_flags_of));
    bounded.map(<[u8]>::to_vec).collect()
}

/// Hashes of this build of Relink and of this boot. State is valid only while both match: its format is
/// private to one build, and it is never synced to disk, so a crash may have torn it.
fn provenance() -> [u64; 2] {
    let program = fs::metadata("/proc/self/exe").map(|metadata| Stamp::new(&metadata)).unwrap_or_default();
    let boot = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let build = format!("{} {} {}", env!("CARGO_PKG_VERSION"), program.size, program.modified);
    [build.as_bytes(), &boot].map(xxh3_64)
}

/// The start of the root file: a checksum of all that follows, then the [`provenance`].
type Header = [u64; 3];

impl State {
    fn new(store: Store, root: Root) -> Self {
        Self { store, root, deferred: Vec::new(), new_keys: HashMap::default() }
    }

    pub fn open(folder: &Folder) -> Result<Self, FullLinkReason> {
        let bytes = fs::read(folder.root()).map_err(|_| FullLinkReason::NoState)?;
        let (header, rest) =
            bytes.split_at_checked(size_of::<Header>()).ok_or(FullLinkReason::Interrupted)?;
        let [checksum, program, boot]: Header = bytemuck::pod_read_unaligned(header);
        if checksum != xxh3_64(&bytes[8..]) {
            return Err(if checksum == 0 { FullLinkReason::Interrupted } else { FullLinkReason::Damaged });
        }
        match provenance() {
            [ours, _] if ours != program => return Err(FullLinkReason::OtherBuild),
            [_, now] if now != boot => return Err(FullLinkReason::Rebooted),
            _ => {}
        }
        let (ledger, root): (Ledger, Root) =
            postcard::from_bytes(rest).map_err(|_| FullLinkReason::Damaged)?;
        Ok(Self::new(Store::open(folder, &ledger).map_err(|_| FullLinkReason::Damaged)?, root))
    }

    /// Zeroes the root's checksum. From now until [`State::save`], the state counts as interrupted.
    pub fn invalidate(folder: &Folder) -> io::Result<()> {
        folder.open(&folder.root())?.write_all_at(&[0; 8], 0)
    }

    /// Queues a change that only the next link needs. [`State::apply_deferred`] makes it once the output is
    /// published.
    pub fn defer(&mut self, write: impl FnOnce(&mut Self) + Send + Sync + 'static) {
        self.deferred.push(Box::new(write));
    }

    pub fn apply_deferred(&mut self) {
        for (key, symbol_id) in self.new_keys.drain() {
            self.root.symbol_keys.insert(&mut self.store, key, symbol_id.0);
        }
        std::mem::take(&mut self.deferred).into_iter().for_each(|write| write(self));
    }

    pub fn save(&self, folder: &Folder) -> io::Result<()> {
        let edition = hash_of((SystemTime::now(), std::process::id()));
        let ledger = self.store.save(folder, edition)?;
        let [program, boot] = provenance();
        let header: Header = [0, program, boot];
        let bytes = bytemuck::bytes_of(&header).to_vec();
        let mut bytes = postcard::to_extend(&(ledger, &self.root), bytes).map_err(io::Error::other)?;
        let checksum = xxh3_64(&bytes[8..]);
        bytes[..8].copy_from_slice(&checksum.to_le_bytes());
        folder::overwrite(&File::options().write(true).open(folder.root())?, &bytes)
    }

    /// Checks that the image is still the program that the state describes.
    pub fn check_image(&self, folder: &Folder) -> Result<(), FullLinkReason> {
        match &self.root.images {
            images if !images.was_image_made() => Err(FullLinkReason::OutputChanged),
            images if !images.is_image_intact(folder) => Err(FullLinkReason::Damaged),
            _ => Ok(()),
        }
    }

    /// Copies the state in `source` to `folder`, and opens the copy.
    pub fn copy(source: &Folder, folder: &Folder) -> Result<Self, FullLinkReason> {
        Self::open(source)?.check_image(source)?;
        folder.empty()?;
        for path in [Folder::image, Folder::state, Folder::checksums, Folder::root] {
            copying::copy(&File::open(path(source))?, &folder.open(&path(folder))?)?;
        }
        let mut state = Self::open(folder)?;
        state.root.images = Images::of_copy(folder)?;
        Ok(state)
    }

    #[inline]
    pub fn symbol(&self, symbol_id: SymbolId) -> &SymbolRecord {
        self.store.get(self.root.symbols.span, symbol_id.index())
    }

    #[inline]
    pub fn file(&self, file: FileId) -> &FileRecord {
        self.store.get(self.root.files.span, file.index())
    }

    pub fn change_file(&mut self, file: FileId, change: impl FnOnce(&mut FileRecord, &mut Store)) {
        let mut record = *self.file(file);
        change(&mut record, &mut self.store);
        self.store.set(self.root.files.span, file.index(), &record);
    }

    #[inline]
    pub fn users(&self, symbol_id: SymbolId) -> &[SymbolUser] {
        self.store.slice(self.symbol(symbol_id).users)
    }

    #[inline]
    pub fn find(&self, key: Key) -> Option<SymbolId> {
        self.root
            .symbol_keys
            .find(&self.store, key)
            .map(SymbolId)
            .or_else(|| self.new_keys.get(&key).copied())
    }

    /// For a key that [`Root::symbol_keys`] does not have.
    pub fn find_or_add(&mut self, key: Key) -> SymbolId {
        let symbol_id = self.new_keys.get(&key).copied().unwrap_or_else(|| self.new_symbol());
        self.new_keys.insert(key, symbol_id);
        symbol_id
    }

    /// The report's lines for the force-loaded members and libraries.
    pub fn force_loaded(&self) -> Vec<String> {
        let is_needed =
            |library: &&LibrarySummary| self.root.needed.iter().any(|&(file, _)| file == library.file);
        let libraries =
            self.root.libraries.iter().filter(is_needed).filter_map(LibrarySummary::describe_forced);
        self.root.force_loaded.iter().map(|(_, line)| line.clone()).chain(libraries).collect()
    }

    pub fn resolved_of(&self, key: Key) -> Option<ResolvedSymbol> {
        self.find(key).map(|symbol_id| self.symbol(symbol_id).resolved)
    }

    pub fn reference_flags_of(&self, key: Key) -> ReferenceFlags {
        self.find(key).map_or(ReferenceFlags::empty(), |symbol_id| self.symbol(symbol_id).reference_flags)
    }
}

impl Root {
    /// The orphan sections, with the parts that they had.
    pub fn restore_orphans(&self, config: &LinkConfig) -> Orphans {
        let mut orphans =
            Orphans::with_names(config, self.orphans.iter().map(|name| &*name.clone().leak()).collect());
        orphans.emptied.clone_from(&self.emptied);
        orphans
    }

    /// Adds `properties` to the distinct ones if they are new, and returns the value for
    /// [`FileRecord::properties`].
    pub fn properties_index(&mut self, properties: Option<ObjectProperties>) -> u32 {
        let Some(properties) = properties else { return 0 };
        let known = self.properties.iter().position(|other| *other == properties);
        let index = known.unwrap_or(self.properties.len());
        self.properties.extend(known.is_none().then_some(properties));
        1 + index as u32
    }
}
