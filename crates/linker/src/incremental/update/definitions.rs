//! Names the functions and variables that an update has changed, added and removed.
//!
//! It takes the finished worklist, but does its work once the output is published: only `relink explain` and
//! the next link need the result.

use super::database::Database;
use super::files::OpenFiles;
use super::worklist::Worklist;
use crate::base::id::FileId;
use crate::incremental::state::State;
use crate::incremental::state::definitions::LinkedObject;
use crate::incremental::state::report::Edited;
use crate::model::synthetic_section::SyntheticSection;
use rayon::prelude::*;
use relink_compare::{Definition, Kind, Summary, name_hash, stable_name};
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Comparison {
    replaced: Vec<FileId>,
    /// The replaced files' chunks of `.strtab`, in the image. Summaries hold only hashes of names.
    old_names: Vec<&'static [u8]>,
    rewritten: Vec<LinkedObject>,
}

impl Comparison {
    /// Call it before the files are placed.
    pub fn new(db: &Database, open_files: &OpenFiles, worklist: &Worklist, image: &'static [u8]) -> Self {
        let chunks = worklist.replaced().flat_map(|file| db.stored_chunks(file));
        let old_names =
            chunks.filter(|chunk| chunk.part == SyntheticSection::Strtab.part()).filter_map(|chunk| {
                let start = db.state.root.layout.file_offset(chunk.part, chunk.offset)?;
                Some(&image[start as usize..][..chunk.size as usize])
            });
        let opened = worklist.rewritten().iter().map(|file| &open_files[file]);
        Self {
            replaced: worklist.replaced().collect(),
            old_names: old_names.collect(),
            rewritten: opened
                .filter_map(|each| LinkedObject::new(&each.object, &each.liveness().live))
                .collect(),
        }
    }

    /// Stores the new summaries. The image must still be the old one. `None` if an object was overwritten too
    /// soon after its link to be summarized.
    pub fn run(&self, state: &mut State) -> Option<Edited> {
        let old: Option<Vec<&[Summary]>> = self.replaced.iter().map(|&file| state.summaries(file)).collect();
        let old = old.map(|all| all.concat());
        let read = |buffer: &mut Vec<u8>, object: &LinkedObject| {
            let label = |each: &Definition| (each.kind, String::from_utf8_lossy(each.name).into_owned());
            object.definitions(buffer, |all| all.iter().map(|each| (each.summary(), label(each))).unzip())
        };
        let new: Vec<Option<(Vec<_>, Vec<_>)>> = self.rewritten.par_iter().map_init(Vec::new, read).collect();
        self.replaced.iter().for_each(|&file| state.set_summaries(file, Some(&[])));
        for (object, read) in self.rewritten.iter().zip(&new) {
            state.set_summaries(object.file, read.as_ref().map(|(summaries, _)| &summaries[..]));
        }

        let (summaries, labels): (Vec<_>, Vec<_>) =
            new.into_iter().collect::<Option<Vec<_>>>()?.into_iter().unzip();
        let (difference, labels) =
            (relink_compare::compare(&old?, &summaries.concat()), Vec::from_iter(labels.iter().flatten()));
        let names = |indexes: &[usize], is_wanted: fn(Kind) -> bool| {
            let wanted = indexes.iter().map(|&index| labels[index]).filter(|(kind, _)| is_wanted(*kind));
            wanted.map(|(_, name)| name.clone()).collect()
        };
        let old_names =
            self.old_names.iter().flat_map(|names| names.split(|&byte| byte == 0)).map(stable_name);
        let removed: BTreeSet<_> =
            old_names.filter(|name| difference.removed.contains(&name_hash(name))).collect();
        Some(Edited {
            functions: names(&difference.changed, |kind| kind == Kind::Function),
            variables: names(&difference.changed, |kind| kind == Kind::Variable),
            added: names(&difference.added, |_| true),
            removed: removed.into_iter().map(|name| String::from_utf8_lossy(name).into_owned()).collect(),
        })
    }
}
