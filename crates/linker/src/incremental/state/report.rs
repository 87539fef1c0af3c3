//! What an output's last link did, kept for `relink explain`.

use super::Root;
use super::folder::{Folder, Location, overwrite, real_path};
use super::store::Store;
use super::units::UnitParts;
use crate::base::id::OutputSectionIndex;
use crate::base::id_vec::IdVec;
use crate::base::log::Mode;
use crate::input::Stamp;
use crate::stages::layout::reserve::Policy;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub mode: Mode,
    pub reason: String,
    /// What to do if full links for this reason keep recurring.
    pub advice: Option<String>,
    pub ms: f64,
    /// How many links in a row, this one included, have been full ones.
    pub full_links_in_a_row: u32,
    pub work: Work,
    pub reserves: Vec<ReserveUse>,
    /// The force-loaded archive members and libraries, which other linkers would have left out.
    pub rescued: Vec<String>,
}

/// What an update did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Work {
    pub changed: Vec<String>,
    pub added: Vec<String>,
    pub removed: usize,
    /// The files that had not changed, but had to be written again.
    pub affected: Vec<String>,
    /// `None` if it is not known.
    pub edited: Option<Edited>,
    pub patched_references: usize,
    pub bytes_written: u64,
}

/// The functions and variables that an update has changed, by their symbols.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Edited {
    pub functions: BTreeSet<String>,
    /// Those whose size or initial value is new.
    pub variables: BTreeSet<String>,
    pub added: BTreeSet<String>,
    pub removed: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReserveUse {
    pub section: String,
    pub used: u64,
    pub free: u64,
}

impl Report {
    pub(crate) fn new(mode: Mode, reason: String, ms: f64) -> Self {
        let (work, reserves, rescued) = Default::default();
        Self { mode, reason, advice: None, ms, full_links_in_a_row: 0, work, reserves, rescued }
    }
}

impl Work {
    /// The reason that the log gives for an update.
    pub fn summary(&self) -> String {
        let counts =
            [(self.changed.len(), "changed"), (self.added.len(), "added"), (self.removed, "removed")];
        let parts: Vec<_> = counts
            .iter()
            .filter(|&&(count, _)| count > 0)
            .map(|(count, what)| format!("{count} {what}"))
            .collect();
        if parts.is_empty() {
            "the exports changed".to_owned()
        } else {
            format!("files: {}", parts.join(", "))
        }
    }
}

impl ReserveUse {
    pub(crate) fn all(root: &Root, store: &Store) -> Vec<Self> {
        let named = |section: &crate::stages::layout::OutputSection| Self {
            section: section.name.escape_ascii().to_string(),
            used: 0,
            free: 0,
        };
        let mut reserves: IdVec<OutputSectionIndex, _> = root.layout.sections.iter().map(named).collect();
        let (unit_parts, unit_gaps) = (UnitParts::new(&root.layout), store.slice(root.unit_gaps));
        for (reserve, section) in
            reserves.iter_mut().zip(&root.layout.sections).filter(|(_, section)| section.is_from_script)
        {
            reserve.free = section.capacity - section.size;
        }
        for (part, extent) in root
            .layout
            .part_extents
            .enumerated()
            .filter(|(_, extent)| extent.reserve.policy != Policy::Frozen)
        {
            let holes = root.holes.get(&part).into_iter().flat_map(|&holes| store.slice(holes));
            let gaps = unit_parts
                .position(part)
                .into_iter()
                .flat_map(|section| unit_gaps.iter().map(move |gap| gap.sizes()[section]));
            let in_holes: u64 = holes.map(|[start, end]| end - start).chain(gaps.map(u64::from)).sum();
            if let Some(section) = extent.section {
                reserves[section].used += extent.size() - in_holes;
                reserves[section].free += extent.limit - extent.end + in_holes;
            }
        }
        reserves.into_iter().filter(|reserve| reserve.used > 0).collect()
    }
}

/// A report as it is stored.
#[derive(Serialize, Deserialize)]
pub struct LastLink {
    pub report: Report,
    /// The output as the link left it.
    stamp: Stamp,
}

impl LastLink {
    /// Waits for a link of the output that is under way. `NotFound` if none has kept state.
    pub fn read(output: &Path) -> io::Result<Self> {
        let bytes = Location::of(&real_path(output)?)?.read_report()?;
        serde_json::from_slice(&bytes).map_err(|_| io::ErrorKind::InvalidData.into())
    }

    /// The outputs that have state, by their real paths.
    pub fn outputs() -> Vec<PathBuf> {
        Location::all().unwrap_or_default().iter().filter_map(Location::local_output).collect()
    }

    /// Whether something that keeps no state has replaced or changed the output since.
    pub fn is_superseded(&self, output: &Path) -> bool {
        // The ctime is ignored, since a new hard link changes it.
        fs::metadata(output)
            .is_ok_and(|now| Stamp { changed: self.stamp.changed, ..Stamp::new(&now) } != self.stamp)
    }

    pub(crate) fn write(folder: &Folder, mut report: Report, stamp: Stamp) -> io::Result<()> {
        if report.mode == Mode::Full {
            let last =
                fs::read(folder.report()).ok().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
            report.full_links_in_a_row =
                last.map_or(0, |last| last.report.full_links_in_a_row).saturating_add(1);
        }
        overwrite(
            &File::options().write(true).open(folder.report())?,
            &serde_json::to_vec(&Self { report, stamp })?,
        )
    }
}
