//! Finds which files have changed, come and gone since the last link.
//!
//! It takes the link's inputs, pairs them with the stored ones, and gives [`Changes`]. An input whose stamp
//! is the same, and older than the last link, is not opened. Any other is compared by hash, an archive member
//! by member. Paired files keep their relative order, so a symbol that no changed file uses keeps its winner.

use crate::base::id::{FileId, Id, Rank};
use crate::base::id_vec::IdVec;
use crate::base::key::Key;
use crate::base::parallel::in_order;
use crate::base::threads::Threads;
use crate::base::timing::Timed;
use crate::config::LinkConfig;
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::hashes::{ContentHash, can_wait, content_hash};
use crate::incremental::state::records::{InputRecord, is_rustc_unit, stable_name};
use crate::incremental::state::{State, search_hash};
use crate::input::{Format, InputFile, Source, Stamp, archive};
use crate::model::symbol_ref::MAX_FILES;
use foldhash::{HashMap, HashMapExt, HashSet};
use rayon::prelude::*;
use std::hash::Hash;
use std::os::unix::ffi::OsStrExt;

#[derive(Default)]
pub struct Changes {
    /// The files whose bytes differ.
    pub changed: Vec<(FileId, Source)>,
    pub added: Vec<(FileId, Source)>,
    pub removed: Vec<FileId>,
    /// The symbols that a version script or dynamic list has begun or ceased to name.
    pub relisted: Vec<Key>,
    /// The archives are searched in another order, in a link where that may matter.
    pub is_regrouped: bool,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.changed.is_empty()
            && self.added.is_empty()
            && self.removed.is_empty()
            && self.relisted.is_empty()
            && !self.is_regrouped
    }
}

/// The link order now. A file keeps its id from link to link, while its rank shifts as others come and go.
pub struct LinkOrder {
    pub ranks: IdVec<FileId, Rank>,
    /// The index of the input that holds each file.
    pub inputs: IdVec<FileId, u32>,
    /// The files in rank order, the internal one first.
    pub order: IdVec<Rank, FileId>,
}

impl LinkOrder {
    pub fn new(state: &State) -> Self {
        let count = state.root.files.length as usize;
        let mut link_order = Self {
            ranks: vec![Rank(0); count].into(),
            inputs: vec![0; count].into(),
            order: vec![FileId::INTERNAL].into(),
        };
        for (input, record) in (0..).zip(state.store.slice(state.root.inputs)) {
            for &file in state.store.slice(record.files) {
                (link_order.ranks[file], link_order.inputs[file]) = (link_order.order.next_index(), input);
                link_order.order.push(file);
            }
        }
        link_order
    }
}

/// A lookup from stamp to format, so that the search for inputs need not open those that have not changed.
pub fn known_formats(state: &State) -> impl Fn(&Stamp) -> Option<Format> + use<> {
    let key = |stamp: &Stamp| (stamp.device, stamp.inode, stamp.size, stamp.modified);
    let inputs = state.store.slice(state.root.inputs).iter();
    let formats: HashMap<_, _> =
        inputs.filter_map(|input| Some((key(&input.stamp), input.format()?))).collect();
    move |stamp| formats.get(&key(stamp)).copied()
}

/// For each new item, the index of the old one that it continues. An item is an exact key, such as a hash of
/// its bytes, and a loose one, such as its name. Items are paired first by both keys, then by the loose one
/// alone. An item that has moved past others is left unpaired, and so counts as removed and added.
fn pair<Exact: Hash + Eq + Copy>(old: &[(Exact, u64)], new: &[(Exact, u64)]) -> Vec<Option<usize>> {
    fn by_key<K: Hash + Eq>(
        pairs: &mut [Option<usize>],
        is_taken: &mut [bool],
        old: impl Fn(usize) -> K,
        new: impl Fn(usize) -> K,
    ) {
        let mut waiting: HashMap<K, Vec<usize>> = HashMap::new();
        (0..is_taken.len())
            .rev()
            .filter(|&index| !is_taken[index])
            .for_each(|index| waiting.entry(old(index)).or_default().push(index));
        for (index, pair) in pairs.iter_mut().enumerate().filter(|(_, pair)| pair.is_none()) {
            *pair = waiting.get_mut(&new(index)).and_then(Vec::pop).inspect(|&old| is_taken[old] = true);
        }
    }
    // Most items are where they were.
    let mut is_taken: Vec<bool> = (0..old.len()).map(|index| new.get(index) == Some(&old[index])).collect();
    let mut pairs: Vec<_> =
        (0..new.len()).map(|index| (is_taken.get(index) == Some(&true)).then_some(index)).collect();
    by_key(&mut pairs, &mut is_taken, |index| old[index], |index| new[index]);
    by_key(&mut pairs, &mut is_taken, |index| old[index].1, |index| new[index].1);
    if pairs.iter().flatten().is_sorted() {
        return pairs;
    }

    // Keep the longest subsequence of pairs whose old indexes increase.
    let mut tails: Vec<usize> = Vec::new();
    let mut before = vec![None; pairs.len()];
    for index in (0..pairs.len()).filter(|&index| pairs[index].is_some()) {
        let length = tails.partition_point(|&tail| pairs[tail] < pairs[index]);
        before[index] = length.checked_sub(1).map(|shorter| tails[shorter]);
        tails.splice(length..tails.len().min(length + 1), [index]);
    }
    let mut kept = vec![None; pairs.len()];
    std::iter::successors(tails.last().copied(), |&index| before[index])
        .for_each(|index| kept[index] = pairs[index]);
    kept
}

/// Whether an input's stamp proves that its bytes are the same. A codegen unit's ctime is ignored: see
/// [`is_rustc_unit`].
fn is_unchanged(old: &Stamp, input: &InputFile, clock: i64) -> bool {
    let changed =
        if is_rustc_unit(input.path.as_os_str().as_bytes()) { old.changed } else { input.stamp.changed };
    let is_settled = if changed == input.stamp.changed { old.is_before(clock) } else { old.modified < clock };
    *old == Stamp { changed, ..input.stamp } && is_settled
}

/// Also updates the stored records of the inputs, and of where each file lies in its input. `clock` is the
/// file system's time from before the inputs' stamps were taken.
pub fn find(
    config: &LinkConfig,
    state: &mut State,
    inputs: &[&'static InputFile],
    clock: i64,
    threads: &mut Threads,
) -> Result<Changes, FullLinkReason> {
    let old = state.store.slice(state.root.inputs).to_vec();
    let paths_matter = config.parts.depends_on_paths();
    let mut new: Vec<InputRecord> =
        inputs.iter().map(|input| InputRecord::new(input, paths_matter)).collect();
    let keys = |records: &[InputRecord]| {
        records
            .iter()
            .map(|input| ((input.stamp.inode, input.stamp.modified), input.label))
            .collect::<Vec<_>>()
    };
    let pairs = pair(&keys(&old), &keys(&new));

    let mut suspects = Vec::new();
    let mut is_continued = vec![false; old.len()];
    for (index, &pair) in pairs.iter().enumerate() {
        if let Some(pair) = pair {
            is_continued[pair] = true;
            new[index].files = old[pair].files;
        }
        if !pair.is_some_and(|pair| is_unchanged(&old[pair].stamp, inputs[index], state.root.clock)) {
            suspects.push(index);
        }
    }
    let old_hash = std::mem::replace(&mut state.root.search_hash, search_hash(inputs));
    let is_regrouped =
        old_hash != state.root.search_hash && (state.root.is_disputed || !state.root.ties.is_empty());
    let mut changes = Changes { is_regrouped, ..Changes::default() };
    for (input, _) in old.iter().zip(is_continued).filter(|(_, is_continued)| !is_continued) {
        changes.removed.extend_from_slice(state.store.slice(input.files));
        state.store.free(input.files);
    }

    threads.start_for(suspects.iter().map(|&index| inputs[index].stamp.size).sum());
    let hashed = in_order(suspects.par_iter().timed().map(|&index| {
        let old_ids = state.store.slice(new[index].files);
        let old_files = old_ids.iter().map(|&id| state.file(id));
        let loaded: HashSet<u64> =
            old_files.filter(|file| file.extract_reason.is_loaded()).map(|file| file.stable_name).collect();
        let old_sizes: HashSet<u64> = old_ids.iter().map(|&id| state.file(id).size).collect();
        let is_unloaded = |source: &Source| source.is_lazy() && !loaded.contains(&stable_name(source.name()));
        // An object whose size is new has certainly changed, so its hash can wait until the output is
        // published.
        let can_wait = can_wait(inputs[index], clock);
        let hash = |source: Source| {
            let is_needed = !can_wait || old_sizes.contains(&(source.bytes.len() as u64));
            let is_loaded = !is_unloaded(&source);
            HashedFile { source, hash: is_needed.then(|| content_hash(&source, is_loaded)), is_loaded }
        };
        Ok(archive::sources(inputs[index])?.into_par_iter().map(hash).collect::<Vec<_>>())
    }))?;
    let mut unhashed = Vec::new();
    for (index, files) in suspects.into_iter().zip(hashed) {
        let old_ids = state.store.slice(new[index].files).to_vec();
        let ids = compare_files(state, &old_ids, &files, &mut changes)?;
        new[index].files = state.store.replace(new[index].files, &ids);
        let files = ids.into_iter().zip(files);
        unhashed
            .extend(files.filter_map(|(id, file)| file.hash.is_none().then_some((id, file.source.input))));
    }
    state.hash_later(unhashed);
    state.root.inputs = state.store.replace(state.root.inputs, &new);
    Ok(changes)
}

/// Stores the symbols that version scripts and dynamic lists now name, and returns [`Changes::relisted`].
pub fn compare_lists(state: &mut State, config: &LinkConfig) -> Vec<Key> {
    let (old, new) = (state.store.slice(state.root.listed_names), config.exports.listed_names());
    if old == new {
        return Vec::new();
    }
    let [before, now] = [old, &new].map(|names| names.iter().copied().collect::<HashSet<_>>());
    let relisted = before.symmetric_difference(&now).map(|name| name.key).collect();
    state.root.listed_names = state.store.replace(state.root.listed_names, &new);
    relisted
}

struct HashedFile {
    source: Source,
    hash: Option<ContentHash>,
    /// Whether it was hashed as one that is loaded.
    is_loaded: bool,
}

/// Compares the files of one input with the stored ones, and adds the differences to `changes`. Returns their
/// ids.
fn compare_files(
    state: &mut State,
    old_ids: &[FileId],
    files: &[HashedFile],
    changes: &mut Changes,
) -> Result<Vec<FileId>, FullLinkReason> {
    let old: Vec<_> =
        old_ids.iter().map(|&id| (Some(state.file(id).hash), state.file(id).stable_name)).collect();
    let new: Vec<_> = files.iter().map(|file| (file.hash, stable_name(file.source.name()))).collect();
    let pairs = pair(&old, &new);
    let mut is_continued = vec![false; old.len()];
    pairs.iter().flatten().for_each(|&pair| is_continued[pair] = true);
    changes.removed.extend(
        old_ids.iter().zip(is_continued).filter(|(_, is_continued)| !is_continued).map(|(&id, _)| id),
    );

    let mut ids = Vec::new();
    for (&HashedFile { source, hash, is_loaded }, pair) in files.iter().zip(pairs) {
        let id = pair.map_or_else(|| state.new_file(), |pair| old_ids[pair]);
        match pair {
            None if id.index() >= MAX_FILES => return Err(FullLinkReason::MostChanged),
            None => changes.added.push((id, source)),
            Some(pair) if old[pair].0 != hash => changes.changed.push((id, source)),
            Some(_) => {}
        }
        state.change_file(id, |record, _| {
            record.set_hash(hash, is_loaded);
            record.locate(&source);
        });
        ids.push(id);
    }
    Ok(ids)
}

#[cfg(test)]
mod tests {
    use super::pair;

    #[test]
    fn pairs_prefer_exact_keys_and_never_cross() {
        let old = [('a', 1), ('b', 2), ('c', 2), ('d', 3), ('e', 4)];
        let new = [('e', 4), ('a', 1), ('x', 2), ('c', 2), ('y', 9), ('z', 3)];
        assert_eq!(pair(&old, &new), [None, Some(0), Some(1), Some(2), None, Some(3)]);
    }
}
