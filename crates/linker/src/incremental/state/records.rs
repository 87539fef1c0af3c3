//! The fixed-size records that the state holds for inputs, files, symbols and chunks.

use super::hashes::ContentHash;
use super::store::{Span, Store};
use super::units::UnitSlot;
use crate::base::id::{FileId, Id, PartId, SymbolId, SymbolRefIndex};
use crate::base::id_vec::IdVec;
use crate::base::key::{Key, bulk_seed};
use crate::input::{Format, InputFile, Source, Stamp};
use crate::model::object::Object;
use crate::model::symbol::{Needs, ResolvedSymbol};
use crate::model::symbol_ref::{RefInfo, ReferenceFlags, SymbolKind};
use crate::options::InputState;
use crate::stages::emit::relocate::Fixup;
use crate::stages::gc::Liveness;
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::{Chunk, ChunkKind, ObjectView};
use crate::stages::layout::reserve::Policy;
use crate::stages::resolve::members::ExtractReason;
use crate::stages::synthetic::dynamic_symbols::DynamicSymbol;
use bitflags::bitflags;
use bytemuck::{Pod, Zeroable};
use std::hash::{Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_64_with_seed};

/// A hash that does not depend on the state's secret, for what is looked up before any state is open.
pub fn hash_of(value: impl Hash) -> u64 {
    seeded_hash_of(value, 0)
}

pub fn seeded_hash_of(value: impl Hash, seed: u64) -> u64 {
    let mut hasher = Xxh3::with_seed(seed);
    value.hash(&mut hasher);
    hasher.finish()
}

/// Whether a file is one of rustc's codegen units. rustc gives each a new name whenever it runs, and reuses
/// an unchanged one through a new hard link, which changes its ctime.
pub fn is_rustc_unit(name: &[u8]) -> bool {
    name.ends_with(b".rcgu.o")
}

/// A hash of what stays the same in a file's name from build to build: no folder, and no random part.
pub fn stable_name(name: &[u8]) -> u64 {
    let name = name.rsplit(|&byte| byte == b'/').next().unwrap_or(name);
    match name.strip_suffix(b".rcgu.o").and_then(|stem| stem.split_last_chunk::<8>()) {
        Some((unit, [b'.', random @ ..])) if random.iter().all(u8::is_ascii_alphanumeric) => xxh3_64(unit),
        _ => xxh3_64(name),
    }
}

/// A file on the command line.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct InputRecord {
    pub stamp: Stamp,
    /// A hash of its stable name and of the options that apply to it.
    pub label: u64,
    /// Its members, or itself.
    pub files: Span<FileId>,
    format: u64,
}

impl InputRecord {
    const FORMATS: [Format; 3] = [Format::Object, Format::Shared, Format::Archive];

    /// `paths_matter` if a script matches inputs by their paths.
    pub fn new(input: &InputFile, paths_matter: bool) -> Self {
        let format =
            Self::FORMATS.iter().position(|&format| format == input.format).unwrap_or(Self::FORMATS.len())
                as u64;
        let archive = input.thin_archive.map(|path| stable_name(path.as_os_str().as_bytes()));
        // For a library with no soname, `DT_NEEDED` holds the path that it was given as.
        let path =
            (paths_matter || input.format == Format::Shared).then_some((&input.path, input.thin_archive));
        // Options such as `--as-needed` apply to all inputs that follow. Leave out those that cannot affect
        // this one.
        let as_needed = input.state.as_needed && input.format == Format::Shared;
        let state = InputState { as_needed, static_only: false, lends_dependencies: false, ..input.state };
        let label = (
            stable_name(input.path.as_os_str().as_bytes()),
            path,
            archive,
            state,
            input.was_searched,
            format,
        );
        let label =
            std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::with_seed(bulk_seed()), label);
        Self { stamp: input.stamp, label, files: Span::default(), format }
    }

    pub fn format(&self) -> Option<Format> {
        Self::FORMATS.get(self.format as usize).copied()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct FileFlags(u32);

bitflags! {
    impl FileFlags: u32 {
        const LAZY = 1;
        /// Force-loaded: loaded even if nothing refers to it.
        const FORCED = 2;
        const SHARED = 4;
        /// It has definitions that [`FileRecord::summaries`] lacks.
        const UNSUMMARIZED = 8;
        /// Its hash is that of a member that is not loaded.
        const PARTLY_HASHED = 16;
    }
}

/// An object, an archive member or a shared library.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct FileRecord {
    /// See [`super::hashes`]. All zeros if it is not known.
    pub hash: ContentHash,
    pub stable_name: u64,
    /// Where its bytes and its name are in its input.
    pub offset: u64,
    pub size: u64,
    pub name_offset: u64,
    pub name_length: u32,
    pub flags: FileFlags,
    pub extract_reason: ExtractReason,
    /// One more than an index into [`super::Root::properties`], or zero if it has none.
    pub properties: u32,
    /// A hash of the set of its live sections.
    pub live_hash: u64,
    /// Sorted by symbol id.
    pub symbol_refs: Span<SymbolRefRecord>,
    /// Grouped by `SymbolRef`, in the order of `symbol_refs`.
    pub fixups: Span<Fixup>,
    pub chunks: Span<ChunkRecord>,
    /// Its encoded [`crate::incremental::state::strings::StringUses`].
    pub string_uses: Span<u8>,
    /// One slot if it has debug info, and otherwise none.
    pub unit_slot: Span<UnitSlot>,
    /// The ids given to its local symbols that have GOT slots or PLT entries.
    pub local_symbol_ids: Span<SymbolId>,
    /// For a shared library, the symbol of each `SymbolRef`, in the library's own order.
    pub library_symbol_ids: Span<SymbolId>,
    /// Its functions and variables: see [`super::definitions`].
    pub summaries: Span<relink_compare::Summary>,
}

pub fn library_symbol_ids(object: &Object) -> Vec<SymbolId> {
    object.library.iter().flat_map(|_| &object.symbol_refs).map(|symbol_ref| symbol_ref.symbol_id).collect()
}

pub fn live_hash(liveness: &Liveness) -> u64 {
    Key::of(bytemuck::cast_slice(&liveness.live)).high
}

impl FileRecord {
    pub fn free_arrays(self, store: &mut Store) {
        store.free(self.symbol_refs);
        store.free(self.fixups);
        store.free(self.chunks);
        store.free(self.string_uses);
        store.free(self.unit_slot);
        store.free(self.local_symbol_ids);
        store.free(self.library_symbol_ids);
        store.free(self.summaries);
    }

    /// Notes where the file now is.
    pub fn locate(&mut self, source: &Source) {
        let origin = source.input.bytes().map_or(0, |bytes| bytes.as_ptr().addr());
        let offset = |bytes: &[u8]| bytes.as_ptr().addr().wrapping_sub(origin) as u64;
        self.stable_name = stable_name(source.name());
        (self.offset, self.size) =
            (source.member.map_or(0, |_| offset(source.bytes)), source.bytes.len() as u64);
        (self.name_offset, self.name_length) =
            source.member.map_or((0, 0), |name| (offset(name), name.len() as u32));
        self.flags.set(FileFlags::LAZY, source.is_lazy());
        self.flags.set(FileFlags::SHARED, source.input.format == Format::Shared);
    }

    /// `None` if the input is not as it was.
    pub fn source(&self, input: &'static InputFile) -> Option<Source> {
        let bytes = input.bytes().ok()?;
        let part = |offset: u64, size: u64| bytes.get(offset as usize..)?.get(..size as usize);
        let member = if input.format == Format::Archive {
            Some(part(self.name_offset, self.name_length.into())?)
        } else {
            None
        };
        Some(Source { input, member, bytes: part(self.offset, self.size)? })
    }
}

/// A stored `SymbolRef`: one file's definition of, or reference to, a global symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct SymbolRefRecord {
    pub symbol_id: SymbolId,
    /// See [`Liveness::gc_parents`].
    pub gc_parent: SymbolId,
    /// Where its fixups end among the file's. They start where those of the previous record end.
    pub fixups_end: u32,
    pub needs: Needs,
    pub ref_info: RefInfo,
    padding: u8,
}

impl SymbolRefRecord {
    pub fn new(symbol_id: SymbolId, ref_info: RefInfo) -> Self {
        Self { symbol_id, ref_info, ..Self::zeroed() }
    }

    /// What records are sorted by. It is also all that the symbol's list of users holds of this record.
    pub fn key(&self) -> (SymbolId, RefInfo) {
        (self.symbol_id, self.ref_info.with_discarded(false))
    }

    /// The records of an archive member that is not loaded: a lazy one for each symbol that it defines.
    pub fn lazy_symbols(symbol_ids: impl Iterator<Item = SymbolId>) -> Vec<Self> {
        let mut records: Vec<_> =
            symbol_ids.map(|symbol_id| Self::new(symbol_id, RefInfo::of(SymbolKind::Lazy))).collect();
        records.sort_unstable_by_key(|record| record.symbol_id);
        records
    }
}

/// The indexes of an object's global `SymbolRef`s, sorted as its records are.
pub fn record_order(object: &Object) -> Vec<SymbolRefIndex> {
    let symbol_refs =
        object.symbol_refs.enumerated().filter(|(_, symbol_ref)| !object.is_local_with_id(symbol_ref));
    let mut keys: Vec<(u64, SymbolRefIndex)> = symbol_refs
        .map(|(index, symbol_ref)| {
            (
                u64::from(symbol_ref.symbol_id.0) << 8
                    | u64::from(symbol_ref.ref_info.with_discarded(false).0),
                index,
            )
        })
        .collect();
    keys.sort_unstable();
    keys.into_iter().map(|(_, index)| index).collect()
}

/// The records of a loaded file. [`arrange_fixups`] sets their `fixups_end` later.
pub fn symbol_ref_records(
    object: &Object,
    order: &[SymbolRefIndex],
    liveness: Option<&Liveness>,
) -> Vec<SymbolRefRecord> {
    let record = |&index: &SymbolRefIndex| {
        let symbol_ref = &object.symbol_refs[index];
        let used =
            liveness.and_then(|liveness| Some((*liveness.needs.get(index)?, liveness.gc_parents[index])));
        let (needs, gc_parent) = used.unwrap_or_default();
        SymbolRefRecord {
            needs,
            gc_parent,
            ..SymbolRefRecord::new(symbol_ref.symbol_id, symbol_ref.ref_info)
        }
    };
    order.iter().map(record).collect()
}

/// Sorts a file's fixups into the order of its records, and sets each record's `fixups_end`.
pub fn arrange_fixups(
    records: &mut [SymbolRefRecord],
    order: &[SymbolRefIndex],
    fixups: &[(SymbolRefIndex, Fixup)],
) -> Vec<Fixup> {
    let mut next =
        IdVec::<SymbolRefIndex, u32>::from(vec![0; order.iter().max().map_or(0, |max| max.index() + 1)]);
    fixups.iter().for_each(|&(symbol_ref, _)| next[symbol_ref] += 1);
    let mut end = 0;
    for (record, &symbol_ref) in records.iter_mut().zip(order) {
        end += std::mem::replace(&mut next[symbol_ref], end);
        record.fixups_end = end;
    }
    let mut arranged = vec![Fixup::zeroed(); fixups.len()];
    for &(symbol_ref, fixup) in fixups {
        arranged[next[symbol_ref] as usize] = fixup;
        next[symbol_ref] += 1;
    }
    arranged
}

/// One entry of a symbol's list of users: a file that defines it or refers to it, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct SymbolUser(u32);

impl SymbolUser {
    pub fn new(file: FileId, ref_info: RefInfo) -> Self {
        Self(file.0 << 8 | u32::from(ref_info.with_discarded(false).0))
    }

    #[inline]
    pub fn file(self) -> FileId {
        FileId(self.0 >> 8)
    }

    #[inline]
    pub fn ref_info(self) -> RefInfo {
        RefInfo(self.0 as u8)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct SymbolRecord {
    pub resolved: ResolvedSymbol,
    /// Every loaded file that defines it or refers to it, and every unloaded member that defines it. Sorted.
    pub users: Span<SymbolUser>,
    pub winner: FileId,
    pub group_owner: FileId,
    /// Under `--gc-sections`, why it is live: a section of the file `supporter` refers to it, and the symbol
    /// `parent` keeps that section live. `parent` is `NONE` if it is dead.
    pub parent: SymbolId,
    pub supporter: FileId,
    /// Its place among the global symbols of `.symtab`, counted from 1. Zero if it is not among them.
    pub symtab_position: u32,
    /// Where the relocations of its GOT slots are in `.rela.dyn`, if it has any.
    pub got_relocations: u32,
    /// The [`dynsym_fingerprint`] of its [`DynamicSymbol`], or zero if it is not in `.dynsym`.
    pub dynsym_fingerprint: u32,
    pub reference_flags: ReferenceFlags,
    /// Only the `SymbolKind` in it is used.
    pub winner_info: RefInfo,
    /// Roughly how many parents lie between a live symbol and a root. It is never less than its parent's.
    pub depth: u16,
}

impl SymbolRecord {
    /// The kind of the winning `SymbolRef`.
    pub fn kind(&self) -> SymbolKind {
        self.winner_info.kind()
    }

    pub fn unresolved() -> Self {
        Self {
            winner: FileId::NONE,
            group_owner: FileId::NONE,
            winner_info: RefInfo::of(SymbolKind::Lazy),
            ..Self::zeroed()
        }
    }
}

/// A hash of what the version, hash and dynamic tables take from a symbol besides its name. If it changes, they
/// are built again. It is never zero.
pub fn dynsym_fingerprint(symbol: &DynamicSymbol) -> u32 {
    std::hash::BuildHasher::hash_one(
        &foldhash::quality::FixedState::with_seed(bulk_seed()),
        (symbol.version, symbol.hash.is_some(), symbol.is_variant_call),
    ) as u32
        | 1
}

/// Where a chunk is in its part. Merged strings have no such record: files share them, so each is freed by
/// itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct ChunkRecord {
    /// Pairs it with the same chunk in the file's next version. A hash of its name, and in a frozen part also
    /// of its position and alignment.
    pub key: u32,
    pub part: PartId,
    pub offset: u64,
    pub size: u64,
}

impl ChunkRecord {
    pub fn range(&self) -> std::ops::Range<u64> {
        self.offset..self.offset + self.size
    }
}

/// A file's records, sorted by part and key, each with its chunk's index.
pub fn chunk_records(layout: &Layout, file: ObjectView, chunks: &[Chunk]) -> Vec<(ChunkRecord, u32)> {
    let mut records = Vec::with_capacity(chunks.len());
    let mut indexes = 0..;
    for in_part in chunks.chunk_by(|a, b| a.part == b.part) {
        let is_frozen = layout.part_extent(in_part[0].part).reserve.policy == Policy::Frozen;
        for ((chunk, position), index) in in_part.iter().zip(0..).zip(&mut indexes) {
            let name = match chunk.kind {
                ChunkKind::Section(section) => file.object.section_name(section),
                ChunkKind::CommonOrCopy(symbol_ref) => file.object.symbol_ref_name(symbol_ref),
                ChunkKind::Synthetic => &[],
                ChunkKind::Strings(_) => continue,
            };
            let seed = if is_frozen { position << 8 | u64::from(chunk.alignment_log) } else { 0 };
            let (key, offset, size) = (xxh3_64_with_seed(name, seed) as u32, chunk.offset, chunk.size);
            records.push((ChunkRecord { key, offset, size, part: chunk.part }, index));
        }
    }
    records.sort_unstable_by_key(|(record, index)| (record.part, record.key, *index));
    records
}
