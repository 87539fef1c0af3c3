//! What a link keeps for the next one. It is a cache: any doubt about it means a full link.
//!
//! The `state` file holds the large arrays, `checksums` guards them, and the small `root` file holds
//! all else. `root` is spoiled before anything else is changed and written after, so a link that is killed
//! leaves no state rather than a wrong one.

pub mod arrays;
pub mod build;
pub mod cargo;
pub mod checksums;
pub mod copying;
pub mod folder;
pub mod hashes;
pub mod images;
pub mod keys;
pub mod records;
pub mod removal;
pub mod report;
mod sandbox;
pub mod space;
pub mod store;
pub mod strings;
pub mod units;

use super::reason::Reason;
use crate::base::id::{FileId, NameId, PartId};
use crate::base::key::{Key, Secret, bulk_seed};
use crate::checks::notices::Notice;
use crate::config::Rules;
use crate::config::exports::ListedName;
use crate::config::linker_symbols::is_bounded;
use crate::config::parts::is_c_identifier;
use crate::input::Stamp;
use crate::model::properties::Traits;
use crate::model::symbol::Target;
use crate::model::symbol_ref::Facts;
use crate::stages::layout::Layout;
use crate::stages::orphans::Orphans;
use crate::stages::resolve::libraries::LibrarySummary;
use crate::stages::synthetic::Program;
use folder::Folder;
use images::Images;
use keys::KeyTable;
use records::{FileRecord, InputRecord, Mentioner, NameRecord, hash_of, seeded_hash_of};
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
    /// What its keys and hashes were made with.
    pub secret: Secret,
    /// Of all that decides the output besides the inputs.
    pub rules_hash: u64,
    /// The file system's time just before the last link looked at its inputs.
    pub clock: i64,
    pub images: Images,
    /// What the build ID was made from.
    pub digest: u128,
    pub layout: Layout,
    pub program: Program,
    /// The size of the loaded objects at the last full link.
    pub loaded_bytes: u64,

    pub inputs: Span<InputRecord>,
    pub files: List<FileRecord>,
    pub names: List<NameRecord>,
    /// To names' ids, and to strings' records.
    pub name_keys: KeyTable<u32>,
    pub string_keys: KeyTable<strings::StringRecord>,

    /// The orphan sections in the order of their parts.
    pub orphans: Vec<Vec<u8>>,
    /// The arrays among them that have lost their last entry.
    pub emptied: Vec<Vec<u8>>,
    /// The sections that something refers to by `__start_` or `__stop_`.
    pub bounded: Vec<Vec<u8>>,
    /// The sections that live or die by that, in some object.
    pub kept_by_bounds: BTreeSet<Vec<u8>>,
    pub traits: Vec<Traits>,
    pub libraries: Vec<LibrarySummary>,
    /// The libraries in `DT_NEEDED`, with their sonames.
    pub needed: Vec<(FileId, Vec<u8>)>,
    /// The names that the linker or a script defines, with their spellings.
    pub linker_names: Vec<(NameId, Vec<u8>)>,
    /// What a stock linker would have left out.
    pub rescued: Vec<(FileId, String)>,
    /// The files that every link checks again: see [`crate::checks::is_watched`].
    pub watched: BTreeSet<FileId>,
    pub notices: Vec<Notice>,
    /// Whether the last link had anything to warn of.
    pub has_warnings: bool,

    pub holes: BTreeMap<PartId, Span<[u64; 2]>>,
    pub unit_gaps: Span<units::UnitSlot>,
    pub arrays: BTreeMap<PartId, arrays::StoredArray>,
    /// The names that version scripts and dynamic lists spell out.
    pub listed_names: Span<ListedName>,
    pub plt: Span<NameId>,
    /// The global symbols of `.symtab` in order, and those of `.dynsym`, serialised.
    pub globals: List<NameId>,
    pub dynamic_symbols: Span<u8>,
}

type Chore = Box<dyn FnOnce(&mut State) + Send + Sync>;

pub struct State {
    pub store: Store,
    pub root: Root,
    postponed: Vec<Chore>,
}

pub fn rules_hash(rules: &Rules) -> u64 {
    // Libraries that are scripts bring their own `OUTPUT_FORMAT`, which has been checked already.
    let commands: Vec<_> =
        rules.commands.iter().filter(|command| !matches!(command, Command::OutputFormat(_))).collect();
    seeded_hash_of(
        (rules.arch, rules.settings, rules.mode.is_dynamic, commands, rules.exports.structure()),
        bulk_seed(),
    )
}

/// The sections for [`Root::bounded`].
pub fn bounded_sections(rules: &Rules, orphans: &Orphans, facts_of: impl Fn(Key) -> Facts) -> Vec<Vec<u8>> {
    let named = rules.parts.output_sections().map(|section| section.name.as_bytes()).chain(orphans.names());
    let bounded = named.filter(|name| is_c_identifier(name) && is_bounded(name, &facts_of));
    bounded.map(<[u8]>::to_vec).collect()
}

/// Nothing is synced, so state does not outlive a boot; and its format is that of one build of Relink.
fn provenance() -> [u64; 2] {
    let program = fs::metadata("/proc/self/exe").map(|metadata| Stamp::new(&metadata)).unwrap_or_default();
    let boot = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let build = format!("{} {} {}", env!("CARGO_PKG_VERSION"), program.size, program.modified);
    [build.as_bytes(), &boot].map(xxh3_64)
}

/// A checksum of the rest, and the provenance.
type Header = [u64; 3];

impl State {
    fn new(store: Store, root: Root) -> Self {
        Self { store, root, postponed: Vec::new() }
    }

    pub fn open(folder: &Folder) -> Result<Self, Reason> {
        let bytes = fs::read(folder.root()).map_err(|_| Reason::NoState)?;
        let (header, rest) = bytes.split_at_checked(size_of::<Header>()).ok_or(Reason::Interrupted)?;
        let [checksum, program, boot]: Header = bytemuck::pod_read_unaligned(header);
        if checksum != xxh3_64(&bytes[8..]) {
            return Err(if checksum == 0 { Reason::Interrupted } else { Reason::Damaged });
        }
        match provenance() {
            [ours, _] if ours != program => return Err(Reason::OtherBuild),
            [_, now] if now != boot => return Err(Reason::Rebooted),
            _ => {}
        }
        let (ledger, root): (Ledger, Root) = postcard::from_bytes(rest).map_err(|_| Reason::Damaged)?;
        Ok(Self::new(Store::open(folder, &ledger).map_err(|_| Reason::Damaged)?, root))
    }

    /// From now until [`State::save`], there is no state.
    pub fn spoil(folder: &Folder) -> io::Result<()> {
        folder.open(&folder.root())?.write_all_at(&[0; 8], 0)
    }

    /// For a change that only the next link needs: it is made once the build has gone on.
    pub fn postpone(&mut self, chore: impl FnOnce(&mut Self) + Send + Sync + 'static) {
        self.postponed.push(Box::new(chore));
    }

    pub fn catch_up(&mut self) {
        std::mem::take(&mut self.postponed).into_iter().for_each(|chore| chore(self));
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

    /// Why the program that the state describes is not at hand, if it is not.
    pub fn check_image(&self, folder: &Folder) -> Result<(), Reason> {
        match &self.root.images {
            images if !images.was_image_made() => Err(Reason::OutputChanged),
            images if !images.is_image_intact(folder) => Err(Reason::Damaged),
            _ => Ok(()),
        }
    }

    /// Copies the state in `source` to `folder`, and opens the copy.
    pub fn copy(source: &Folder, folder: &Folder) -> Result<Self, Reason> {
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
    pub fn name(&self, name: NameId) -> &NameRecord {
        self.store.get(self.root.names.room, name.index())
    }

    #[inline]
    pub fn file(&self, file: FileId) -> &FileRecord {
        self.store.get(self.root.files.room, file.index())
    }

    pub fn change_file(&mut self, file: FileId, change: impl FnOnce(&mut FileRecord, &mut Store)) {
        let mut record = *self.file(file);
        change(&mut record, &mut self.store);
        self.store.set(self.root.files.room, file.index(), &record);
    }

    #[inline]
    pub fn mentioners(&self, name: NameId) -> &[Mentioner] {
        self.store.slice(self.name(name).mentioners)
    }

    #[inline]
    pub fn find(&self, key: Key) -> Option<NameId> {
        self.root.name_keys.find(&self.store, key).map(NameId)
    }

    /// The members and libraries that a stock linker would have left out.
    pub fn rescued(&self) -> Vec<String> {
        let is_needed =
            |library: &&LibrarySummary| self.root.needed.iter().any(|&(file, _)| file == library.file);
        let libraries =
            self.root.libraries.iter().filter(is_needed).filter_map(LibrarySummary::describe_rescue);
        self.root.rescued.iter().map(|(_, line)| line.clone()).chain(libraries).collect()
    }

    pub fn target_of(&self, key: Key) -> Option<Target> {
        self.find(key).map(|name| self.name(name).target)
    }

    pub fn facts_of(&self, key: Key) -> Facts {
        self.find(key).map_or(Facts::empty(), |name| self.name(name).facts)
    }
}

impl Root {
    /// The orphan sections, with the parts that they had.
    pub fn restore_orphans(&self, rules: &Rules) -> Orphans {
        let mut orphans =
            Orphans::with_names(rules, self.orphans.iter().map(|name| &*name.clone().leak()).collect());
        orphans.emptied.clone_from(&self.emptied);
        orphans
    }

    /// The value for [`FileRecord::traits`].
    pub fn traits_index(&mut self, traits: Option<Traits>) -> u32 {
        let Some(traits) = traits else { return 0 };
        let known = self.traits.iter().position(|other| *other == traits);
        let index = known.unwrap_or(self.traits.len());
        self.traits.extend(known.is_none().then_some(traits));
        1 + index as u32
    }
}
