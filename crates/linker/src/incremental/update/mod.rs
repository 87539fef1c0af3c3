//! The update: the stages of a full link, over only the files that an edit reaches.
//!
//! Each step works on the mapped state and on the few files that it opens. No change is written until
//! all of them have succeeded, so any step can give up with a [`Reason`], and the full link then runs.

pub mod changes;
pub mod checking;
pub mod eh_frame_hdr;
pub mod erasing;
pub mod heaps;
pub mod liveness;
pub mod loading;
pub mod names;
pub mod needs;
pub mod opening;
pub mod packing;
pub mod patch;
pub mod placing;
pub mod renumbering;
pub mod scripts;
pub mod shifting;
pub mod symbols;
pub mod tables;
pub mod units;
pub mod verify;
pub mod writing;

pub use changes::known_formats;

use super::reason::Reason;
use super::state::checksums::Damaged;
use super::state::folder::Folder;
use super::state::images::Published;
use super::state::records::{FileFlags, MentionRecord, NameRecord};
use super::state::report::Work;
use super::state::{Root, State, rules_hash};
use crate::base::id::{FileId, NameId, PartId};
use crate::base::threads::Threads;
use crate::base::timing;
use crate::config::Rules;
use crate::input::{InputFile, Source};
use crate::model::object::Object;
use crate::model::synthetic_section::Table;
use crate::options::warnings::Diagnostics;
use crate::stages::emit::relocate::Site;
use crate::stages::gc::Marks;
use crate::stages::layout::chunks::{Contributor, Placement, Share};
use crate::stages::merge::Strings;
use crate::stages::resolve::object_resolution::Binding;
use crate::stages::synthetic::notes;
use changes::Roster;
use foldhash::{HashMap, HashSet};
use heaps::Heap;
use packing::Packed;
use patch::Patch;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Below this much to write again, an update is never given up for its size.
const LEAST_BYTES_TO_GIVE_UP: u64 = 64 << 20;

/// A file that the update has read, with what has been worked out about it so far.
struct Opened {
    object: Object,
    /// Its mentions in the order of its records.
    order: Vec<u32>,
    /// It is an unchanged library with only some of its mentions, and keeps its stored records.
    is_partial: bool,
    has_sections: bool,
    binding: Binding,
    marks: Option<Marks>,
    strings: Strings,
    share: Share,
    placement: Placement,
}

impl Opened {
    fn mentions_of(&self, name: NameId) -> impl Iterator<Item = usize> {
        let name_of = |index: u32| self.object.mentions[index as usize].name;
        let from_first = self.order[self.order.partition_point(|&index| name_of(index) < name)..].iter();
        from_first.take_while(move |&&index| name_of(index) == name).map(|&index| index as usize)
    }
    fn contributor(&self) -> Contributor<'_> {
        let marks = self.marks.as_ref().expect("a file is marked before it is placed");
        Contributor { object: &self.object, binding: &self.binding, marks, strings: &self.strings }
    }
}

struct Update<'a> {
    rules: &'a Rules,
    inputs: &'a [&'static InputFile],
    state: &'a mut State,
    threads: &'a mut Threads,
    diagnostics: &'a mut Diagnostics,
    roster: Roster,

    opened: BTreeMap<FileId, Opened>,
    /// The records of the files whose mentions have changed. The stored ones are still the old ones.
    records: HashMap<FileId, Vec<MentionRecord>>,
    /// The files whose pieces are to be written again, and those whose pieces are to go.
    rendered: BTreeSet<FileId>,
    dropped: BTreeSet<FileId>,
    /// The shared libraries whose summaries are out of date.
    stale_libraries: BTreeSet<FileId>,
    /// The files that define a name which another file defines too.
    rivals: BTreeSet<FileId>,
    /// The names whose mentioners have changed.
    stirred: HashSet<NameId>,
    /// Each name that has changed, as it was before.
    originals: HashMap<NameId, NameRecord>,
    heaps: BTreeMap<PartId, Heap>,
    /// By table: its size before the update.
    old_sizes: Vec<u64>,
    /// The addresses that the rendered and dropped files' sections had.
    old_code: Vec<Range<u64>>,
    /// The rendered files' sites.
    sites: Vec<(FileId, Vec<Site>)>,
    shifts: Vec<shifting::Shift>,
    /// Whether section headers have changed their indexes.
    is_renumbered: bool,
    patch: Patch,
    work: Work,
}

/// Runs `step`, which reads the state. Damage there, or a fault of ours, is a reason for a full link.
pub fn guarded<T>(step: impl FnOnce() -> Result<T, Reason>) -> Result<T, Reason> {
    catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|payload| {
        let message =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(if payload.is::<Damaged>() {
            Reason::Damaged
        } else {
            Reason::Failed(message.unwrap_or("a panic").to_owned())
        })
    })
}

/// An update whose output is in place.
pub struct Updated {
    /// `None` if nothing had changed.
    pub work: Option<Work>,
    pub published: Published,
    patch: Patch,
}

impl Updated {
    /// Does to the state's copies of the program what was done to the output.
    pub fn patch_images(&self, rules: &Rules, folder: &Folder, root: &mut Root) -> io::Result<()> {
        root.images.catch_up(folder, &self.published, |old, file| {
            self.patch.apply(rules, &root.layout, &mut root.digest, old, file)
        })
    }
}

/// Brings the output up to date, and `state` too, apart from [`Updated::patch_images`] and saving it.
pub fn update(
    rules: &Rules,
    inputs: &[&'static InputFile],
    folder: &Folder,
    state: &mut State,
    clock: i64,
    threads: &mut Threads,
    diagnostics: &mut Diagnostics,
) -> Result<Updated, Reason> {
    let output = rules.options.output_path();
    if state.root.rules_hash != rules_hash(rules) {
        return Err(Reason::OptionsChanged);
    }
    state.check_image(folder)?;
    let canvas = state.root.images.canvas(folder, output)?;
    let mut changes = changes::find(rules, state, inputs, clock, threads)?;
    changes.relisted = changes::compare_lists(state, rules);
    timing::mark("find changes");
    let salt = notes::salt(&rules.settings.build_id);
    state.root.digest = state.root.digest.wrapping_add(salt);
    if changes.is_empty() && !state.root.has_warnings && salt == 0 {
        State::spoil(folder)?;
        let published = state.root.images.publish(folder, canvas, output, |_| Ok(()))?;
        return Ok(Updated { work: None, published, patch: Patch::default() });
    }

    state.root.seed_orphans(rules).map_err(Reason::Failed)?;
    let mut update = Update {
        rules,
        inputs,
        roster: Roster::new(state),
        old_sizes: Table::ALL.iter().map(|&table| state.root.layout.table_size(table)).collect(),
        old_code: Vec::new(),
        sites: Vec::new(),
        shifts: Vec::new(),
        is_renumbered: false,
        state,
        threads,
        diagnostics,
        opened: BTreeMap::new(),
        records: HashMap::default(),
        rendered: BTreeSet::new(),
        dropped: BTreeSet::new(),
        stale_libraries: BTreeSet::new(),
        rivals: BTreeSet::new(),
        stirred: HashSet::default(),
        originals: HashMap::default(),
        heaps: BTreeMap::new(),
        patch: Patch::default(),
        work: Work::default(),
    };
    update.load(&changes)?;
    timing::mark("read changed files");
    update.resolve(&changes.relisted)?;
    timing::mark("resolve");
    update.mark()?;
    timing::mark("mark and scan");
    update.gather_needs()?;
    let packed = update.pack()?;
    update.settle_entries()?;
    update.check()?;
    timing::mark("gather needs");

    let old = canvas.bytes;
    update.draft(&packed, old)?;

    State::spoil(folder)?;
    let Update { state, patch, work, diagnostics, .. } = &mut update;
    let root = &mut state.root;
    root.has_warnings = diagnostics.has_any;
    let published = root.images.publish(folder, canvas, output, |file| {
        // The stored digest moves on when the image is patched.
        let ranges = patch.apply(rules, &root.layout, &mut root.digest.clone(), old, file)?;
        work.bytes_written = ranges.iter().map(|range| range.end - range.start).sum();
        Ok(())
    })?;
    timing::mark("write");
    let (work, patch) =
        ((!changes.is_empty()).then(|| update.describe_work(&changes)), std::mem::take(&mut update.patch));
    // The process is about to end, which frees it all at once.
    std::mem::forget(update);
    Ok(Updated { work, published, patch })
}

impl Update<'_> {
    /// Works out the patch that makes the new program of the old `image`.
    fn draft(&mut self, packed: &Packed, image: &[u8]) -> Result<(), Reason> {
        let dynamic_tables = self.renew_dynamic_symbols(image)?;
        let cells = self.place(packed, image)?;
        self.run_scripts()?;
        self.locate_linker_symbols(image);
        timing::mark("place");
        self.write_tables(image, dynamic_tables)?;
        self.render(image, &cells.values)?;
        timing::mark("render");
        self.shift_entries(image);
        self.patch_references(image)?;
        self.confirm_scripts()?;
        self.write_headers()?;
        self.keep_records();
        self.keep_strings(cells);
        timing::mark("patch references");
        Ok(())
    }

    #[inline]
    fn change_name(&mut self, name: NameId, change: impl FnOnce(&mut NameRecord)) {
        let old = *self.state.name(name);
        let mut new = old;
        change(&mut new);
        if new != old {
            self.originals.entry(name).or_insert(old);
            self.state.store.set(self.state.root.names.room, name.index(), &new);
        }
    }

    /// The changed names in the order of their ids, which is that of their records, with their old records.
    fn changed_names(&self) -> Vec<(NameId, NameRecord)> {
        let mut changed: Vec<_> = self.originals.iter().map(|(&name, old)| (name, old)).collect();
        changed.sort_unstable_by_key(|&(name, _)| name);
        changed.into_iter().map(|(name, &old)| (name, old)).collect()
    }

    fn is_loaded(&self, file: FileId) -> bool {
        file != FileId::NONE && self.state.file(file).cause.is_loaded()
    }

    /// `None` if its input has changed since it was examined.
    fn source(&self, file: FileId) -> Option<Source> {
        self.state.file(file).source(self.inputs[self.roster.inputs[file.index()] as usize])
    }

    fn is_library(&self, file: FileId) -> bool {
        self.state.file(file).flags.contains(FileFlags::SHARED)
    }

    fn stored_records(&self, file: FileId) -> &[MentionRecord] {
        self.state.store.slice(self.state.file(file).mentions)
    }

    fn records(&self, file: FileId) -> &[MentionRecord] {
        self.records.get(&file).map_or_else(|| self.stored_records(file), Vec::as_slice)
    }

    /// A file's records of one name, each with its index. Of stored records, only those on the way are read.
    fn records_of(&self, file: FileId, name: NameId) -> impl Iterator<Item = (usize, MentionRecord)> {
        let (current, stored) = (self.records.get(&file), self.state.file(file).mentions);
        let get = move |index: usize| {
            current.map_or_else(|| *self.state.store.get(stored, index), |records| records[index])
        };
        let count = current.map_or(stored.len(), Vec::len);
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low.midpoint(high);
            if get(middle).name < name { low = middle + 1 } else { high = middle }
        }
        (low..count).map(move |index| (index, get(index))).take_while(move |(_, record)| record.name == name)
    }

    fn section_name(&self, part: PartId) -> String {
        let orphan = || {
            self.rules
                .parts
                .orphan_names()
                .get(part.index().checked_sub(self.rules.parts.first_orphan())?)
                .copied()
        };
        let name = self.state.root.layout.section_of(part).map(|section| &section.name[..]).or_else(orphan);
        name.unwrap_or_default().escape_ascii().to_string()
    }

    /// Past half of a large program, the full link is faster: more of it runs in parallel.
    fn check_size(&self, files: impl Iterator<Item = FileId>) -> Result<(), Reason> {
        let objects = files.filter(|&file| !self.is_library(file)).map(|file| self.state.file(file));
        let bytes: u64 = objects.map(|file| file.size).sum();
        if bytes > LEAST_BYTES_TO_GIVE_UP.max(self.state.root.loaded_bytes / 2) {
            Err(Reason::MostChanged)
        } else {
            Ok(())
        }
    }

    fn describe_work(&mut self, changes: &changes::Changes) -> Work {
        let names = |files: &[(FileId, Source)]| files.iter().map(|(_, source)| source.to_string()).collect();
        let edited: HashSet<FileId> =
            changes.changed.iter().chain(&changes.added).map(|&(file, _)| file).collect();
        let affected = self
            .rendered
            .iter()
            .filter(|file| !edited.contains(file))
            .map(|file| self.opened[file].object.source.to_string());
        Work {
            changed: names(&changes.changed),
            added: names(&changes.added),
            removed: changes.removed.len(),
            affected: affected.collect(),
            ..std::mem::take(&mut self.work)
        }
    }
}
