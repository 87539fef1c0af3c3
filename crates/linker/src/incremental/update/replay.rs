//! Runs a stored layout's statements again, with every section held where it is.

use crate::base::id::{ObjectIndex, OutputSectionIndex, PartId};
use crate::base::id_vec::IdSlice;
use crate::config::LinkConfig;
use crate::config::script_symbols::Provisions;
use crate::stages::layout::addresses::{Addresses, Assigner, FillBytes, InputSymbol};
use crate::stages::layout::chunks::FileLayout;
use crate::stages::layout::contents::Run;
use crate::stages::layout::output_order::{self, Orphan, Step};
use crate::stages::layout::{Layout, sorted_symbols};
use relink_diagnostic::Error;

pub struct Replay<'a> {
    /// The parts to lay out again.
    pub parts: &'a [PartId],
    /// Their chunks, in order. The replay sets their offsets.
    pub chunks: &'a mut FileLayout,
    pub input_symbol: &'a dyn Fn(&str) -> Option<InputSymbol>,
    pub provisions: &'a Provisions<'a>,
    /// Whether all addresses are known by now, so that assertions must hold.
    pub is_final: bool,
}

pub enum ReplayError {
    Script(Error),
    /// This section would outgrow its room.
    Outgrown(OutputSectionIndex),
    Moved(OutputSectionIndex),
}

/// Gives the scripts' symbols and sections their present values. Returns the bytes that the scripts put
/// between chunks.
pub fn run(layout: &mut Layout, config: &LinkConfig, replay: Replay) -> Result<Vec<FillBytes>, ReplayError> {
    let Some(recipe) = &layout.recipe else { return Ok(Vec::new()) };
    let mut contents = recipe.contents.clone();
    let orphans: Vec<_> =
        recipe.orphans.iter().map(|(part, name)| Orphan { part: *part, name, source: None }).collect();
    let mut steps = output_order::order_sections(config, &orphans, &mut contents, &mut Vec::new());
    let ordered_sections = steps.iter_mut().filter_map(|step| match step {
        Step::Section(ordered) => Some(ordered),
        Step::Statement(_) => None,
    });
    for (ordered, section) in
        ordered_sections.zip(&layout.sections).filter(|(ordered, _)| ordered.reserve.is_padded())
    {
        ordered.capacity = Some(section.capacity);
    }
    // A part that is not laid out again has no chunks here, and only takes up its present size.
    for (contents, extent) in contents.iter_mut().zip(&layout.part_extents) {
        (contents.own_size, contents.runs) = (extent.own_size.min(extent.size()), Vec::new());
        contents.settled = extent.size() - contents.own_size;
        contents.has_bytes |= extent.size() > 0;
        contents.capacity = extent.reserve.is_padded().then_some(extent.limit - extent.start);
    }
    for &part in replay.parts {
        let contents = &mut contents[part];
        (contents.settled, contents.has_bytes) = (0, false);
    }
    for (chunk, index) in replay.chunks.chunks.iter().zip(0..) {
        let contents = &mut contents[chunk.part];
        contents.runs.push(Run { file: ObjectIndex(0), chunks: index..index + 1 });
        contents.has_bytes |= chunk.size > 0;
    }

    let mut assigner = Assigner {
        config,
        steps: &steps,
        contents: &contents,
        file_layouts: IdSlice::new_mut(std::slice::from_mut(replay.chunks)),
        input_symbol: replay.input_symbol,
        functions: &Default::default(),
        provisions: replay.provisions,
        linker_symbols: layout.values_for_scripts(config),
        thunk_sizer: None,
        header_size: recipe.header_size,
        addresses: Addresses::default(),
    };
    if replay.is_final { assigner.assign() } else { assigner.draft() }.map_err(ReplayError::Script)?;
    let Addresses { sections, part_extents, symbols, fills, .. } = assigner.addresses;
    for (old, (index, new)) in layout.sections.iter_mut().zip(sections.enumerated()) {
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
    for ((part, old), new) in (0..).map(PartId).zip(&mut layout.part_extents).zip(part_extents) {
        if replay.parts.contains(&part) {
            *old = new;
        } else if let Some(section) = old.section.filter(|_| old.start != new.start && old.limit > old.start)
        {
            return Err(ReplayError::Moved(section));
        }
    }
    layout.script_symbols = sorted_symbols(symbols);
    Ok(fills)
}
