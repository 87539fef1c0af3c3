//! Puts firmware's archive members in the order in which GNU ld would load them.
//!
//! That order decides where alignment leaves gaps, and which constructor runs first. So with it an image keeps
//! the size and the behaviour that it has with GNU ld. It has no part in choosing members or definitions.

use super::Resolution;
use crate::base::id::{Id, ObjectIndex};
use crate::base::id_vec::IdVec;
use crate::input::locate::{ArchiveSearch, Identity};
use crate::model::object::Object;
use crate::model::symbol_ref::SymbolKind;
use foldhash::HashMap;
use std::collections::BTreeSet;

struct Orderer<'a> {
    resolution: &'a Resolution,
    order: Vec<ObjectIndex>,
    is_placed: IdVec<ObjectIndex, bool>,
    /// By archive: the members that a placed file refers to, and that are not placed themselves.
    wanted: HashMap<Identity, BTreeSet<ObjectIndex>>,
}

/// The archive of a member that is loaded on demand. After link-time optimization, each is an input of its own.
fn archive_of(object: &Object) -> Option<Identity> {
    let source = &object.source;
    (source.member.is_some() && (source.is_lazy() || source.input.member.is_some()))
        .then(|| source.input.stamp.identity())
}

/// Reorders [`Resolution::objects`].
pub fn apply(resolution: &mut Resolution, searches: &[ArchiveSearch]) {
    let is_placed = resolution.objects.map_to(false);
    let order =
        Orderer { resolution, order: Vec::new(), is_placed, wanted: HashMap::default() }.run(searches);
    let mut objects: Vec<_> = std::mem::take(&mut resolution.objects).into_iter().map(Some).collect();
    resolution.objects = order.into_iter().filter_map(|index| objects[index.index()].take()).collect();
    for (index, object) in resolution.objects.enumerated() {
        resolution.object_indexes[object.id] = Some(index);
    }
}

impl Orderer<'_> {
    fn run(mut self, searches: &[ArchiveSearch]) -> Vec<ObjectIndex> {
        let Resolution { candidates, objects, object_indexes, .. } = self.resolution;
        let ends: HashMap<_, _> = searches.iter().map(|search| search.after).zip(1..).collect();
        let mut done = 0;
        for (id, file) in candidates.enumerated() {
            if let Some(index) = object_indexes[id].filter(|&index| archive_of(&objects[index]).is_none()) {
                self.place(index);
            }
            let input = file.source.input.stamp.identity();
            let is_last =
                candidates.get(id + 1).is_none_or(|next| next.source.input.stamp.identity() != input);
            if let Some(&end) = ends.get(&input).filter(|&&end| is_last && end > done) {
                searches[done..end].iter().for_each(|search| self.search(search));
                done = end;
                // GNU ld would not load the members that are left. They must still come before `crtend.o`.
                if done == searches.len() {
                    self.place_where(|object| archive_of(object).is_some());
                }
            }
        }
        self.place_where(|_| true);
        self.order
    }

    /// Goes through each archive again and again, until none has a member that is wanted.
    fn search(&mut self, search: &ArchiveSearch) {
        let is_wanted =
            |own: &Self, archive| own.wanted.get(archive).is_some_and(|members| !members.is_empty());
        while search.archives.iter().any(|archive| is_wanted(self, archive)) {
            for archive in &search.archives {
                let mut last = ObjectIndex::INTERNAL;
                while let Some(members) = self.wanted.get_mut(archive)
                    && let Some(&next) = members.range(last..).next().or(members.first())
                {
                    members.remove(&next);
                    self.place(next);
                    last = next;
                }
            }
        }
    }

    fn place_where(&mut self, is_chosen: impl Fn(&Object) -> bool) {
        let chosen = self.resolution.objects.enumerated().filter(|(_, object)| is_chosen(object));
        chosen.for_each(|(index, _)| self.place(index));
    }

    fn place(&mut self, index: ObjectIndex) {
        if std::mem::replace(&mut self.is_placed[index], true) {
            return;
        }
        self.order.push(index);
        let objects = &self.resolution.objects;
        let references = objects[index].symbol_refs.iter();
        for reference in references.filter(|reference| reference.ref_info.kind() == SymbolKind::Undefined) {
            if let Some(winner) = self.resolution.winner(reference.symbol_id).map(|winner| winner.object)
                && !self.is_placed[winner]
                && let Some(archive) = archive_of(&objects[winner])
            {
                self.wanted.entry(archive).or_default().insert(winner);
            }
        }
    }
}
