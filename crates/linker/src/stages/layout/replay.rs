//! Runs an output's scripts again for an update, with every section held where it is.

use super::Layout;
use super::addresses::{Addresses, Assigner, Filling, InputSymbol};
use super::chunks::Share;
use super::contents::{PartContents, Run};
use super::output_order::{self, Orphan, Step};
use crate::base::id::PartId;
use crate::config::Rules;
use foldhash::{HashMap, HashSet};
use relink_diagnostic::Error;
use relink_script::Value;
use serde::{Deserialize, Serialize};

/// What the first layout was made from, apart from the pieces.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Recipe {
    contents: Vec<PartContents>,
    orphans: Vec<(PartId, Vec<u8>)>,
    header_size: u64,
}

impl Recipe {
    pub fn new(contents: &[PartContents], orphans: &[Orphan], header_size: u64) -> Self {
        let orphans = orphans.iter().map(|orphan| (orphan.part, orphan.name.to_vec())).collect();
        Self { contents: contents.to_vec(), orphans, header_size }
    }
}

pub struct Replay<'a> {
    /// The parts to lay out afresh, and their pieces, which are in order and get their offsets.
    pub parts: &'a [PartId],
    pub pieces: &'a mut Share,
    pub input_symbol: &'a dyn Fn(&str) -> Option<InputSymbol>,
    pub asked_for: &'a HashSet<&'a [u8]>,
    /// Whether all addresses are known by now, so that assertions must hold.
    pub is_final: bool,
}

pub enum ReplayError {
    Script(Error),
    /// The section of this index would outgrow its room, or move.
    Outgrown(usize),
    Moved(usize),
}

/// Each symbol with its address and section, sorted by name.
pub(super) fn sorted_symbols(symbols: HashMap<String, Value>) -> Vec<(String, u64, Option<usize>)> {
    let with_section = |(name, value): (String, Value)| {
        (name, value.address, value.section().map(|section| section.id as usize))
    };
    let mut symbols: Vec<_> = symbols.into_iter().map(with_section).collect();
    symbols.sort_unstable();
    symbols
}

impl Layout {
    pub fn has_scripts(&self) -> bool {
        self.recipe.is_some()
    }

    /// Gives the scripts' symbols and sections their present values. Returns the bytes that the scripts put
    /// between pieces.
    pub fn replay(&mut self, rules: &Rules, replay: Replay) -> Result<Vec<Filling>, ReplayError> {
        let Some(recipe) = &self.recipe else { return Ok(Vec::new()) };
        let mut contents = recipe.contents.clone();
        let orphans: Vec<_> =
            recipe.orphans.iter().map(|(part, name)| Orphan { part: *part, name, source: None }).collect();
        let mut steps = output_order::outline(rules, &orphans, &mut contents, &mut Vec::new());
        let outlines = steps.iter_mut().filter_map(|step| match step {
            Step::Section(outline) => Some(outline),
            Step::Statement(_) => None,
        });
        for (outline, section) in outlines.zip(&self.sections).filter(|(outline, _)| outline.room.is_padded())
        {
            outline.capacity = Some(section.capacity);
        }
        // A part that is not laid out afresh stands for its pieces by its size.
        for (contents, place) in contents.iter_mut().zip(&self.places) {
            (contents.head, contents.runs) = (place.head.min(place.size()), Vec::new());
            contents.settled = place.size() - contents.head;
            contents.has_bytes |= place.size() > 0;
            contents.capacity = place.room.is_padded().then_some(place.limit - place.start);
        }
        for part in replay.parts {
            let contents = &mut contents[part.index()];
            (contents.settled, contents.has_bytes) = (0, false);
        }
        for (piece, index) in replay.pieces.pieces.iter().zip(0..) {
            let contents = &mut contents[piece.part.index()];
            contents.runs.push(Run { file: 0, pieces: index..index + 1 });
            contents.has_bytes |= piece.size > 0;
        }

        let mut assigner = Assigner {
            rules,
            steps: &steps,
            contents: &contents,
            shares: std::slice::from_mut(replay.pieces),
            input_symbol: replay.input_symbol,
            asked_for: replay.asked_for,
            fitter: None,
            header_size: recipe.header_size,
            addresses: Addresses::default(),
        };
        if replay.is_final { assigner.assign() } else { assigner.draft() }.map_err(ReplayError::Script)?;
        let Addresses { sections, places, symbols, fillings, .. } = assigner.addresses;
        for (index, (old, new)) in self.sections.iter_mut().zip(&sections).enumerate() {
            if new.capacity > old.capacity {
                return Err(ReplayError::Outgrown(index));
            }
            let is_moved = (new.address, new.load_address) != (old.address, old.load_address);
            if new.capacity < old.capacity || is_moved && old.capacity > 0 {
                return Err(ReplayError::Moved(index));
            }
            if old.is_from_script {
                (old.address, old.load_address, old.size) = (new.address, new.load_address, new.size);
            }
        }
        for ((part, old), new) in (0..).map(PartId).zip(&mut self.places).zip(places) {
            if replay.parts.contains(&part) {
                *old = new;
            } else if let Some(section) =
                old.section.filter(|_| old.start != new.start && old.limit > old.start)
            {
                return Err(ReplayError::Moved(section as usize));
            }
        }
        self.script_symbols = sorted_symbols(symbols);
        Ok(fillings)
    }
}
