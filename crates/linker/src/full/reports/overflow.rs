//! Explains a region that has overflowed, by what takes the most room in it.

use crate::base::id::OutputSectionIndex;
use crate::config::LinkConfig;
use crate::full::link::Link;
use crate::model::object::SymbolSection;
use crate::stages::layout::chunks::ChunkKind;
use crate::stages::layout::regions::Usage;
use foldhash::{HashMap, HashSet};
use relink_diagnostic::{Diagnostic, Error};
use relink_elf::{self as elf, LE};
use std::cmp::Reverse;
use std::path::Path;

/// How many contributors of each kind are named.
const SHOWN: usize = 5;

/// The errors of the regions that overflowed, and then the script's own, which may follow from those.
pub fn explain(config: &LinkConfig, link: &Link, failure: &Error) -> Error {
    let explained = link.layout.regions.iter().filter_map(|region| {
        let mut error = region.error()?;
        if region.used > region.length {
            error.notes = contributors(config, link, region);
            error.hint = (!config.settings.gc_sections).then(|| {
                "--gc-sections removes what is unused, best with -ffunction-sections and -fdata-sections"
                    .into()
            });
        }
        Some(error)
    });
    let mut errors: Vec<Diagnostic> = explained.collect();
    let is_new = |error: &&Diagnostic| errors.iter().all(|known| known.headline != error.headline);
    let others: Vec<_> = failure.diagnostics().iter().filter(is_new).cloned().collect();
    errors.extend(others);
    errors.into()
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn contributors(config: &LinkConfig, link: &Link, region: &Usage) -> Vec<String> {
    let layout = &link.layout;
    // The bytes of each section that no input has.
    let mut rest: HashMap<OutputSectionIndex, u64> =
        region.members.iter().map(|member| (member.section, layout.sections[member.section].size)).collect();
    let name_of = |section: OutputSectionIndex| layout.sections[section].name.escape_ascii().to_string();
    let sections = rest.iter().map(|(&section, &size)| (size, name_of(section))).collect();
    let (mut libraries, mut objects, mut symbols) = (HashMap::default(), Vec::new(), Vec::new());
    for (index, file_layout) in link.file_layouts.enumerated() {
        let file = link.view(index);
        let (object, source) = (file.object, file.object.source);
        let (mut total, mut held, mut named) = (0, HashSet::default(), Vec::new());
        for chunk in &file_layout.chunks {
            let Some(rest) =
                layout.part_extent(chunk.part).section.and_then(|section| rest.get_mut(&section))
            else {
                continue;
            };
            *rest = rest.saturating_sub(chunk.size);
            total += chunk.size;
            match chunk.kind {
                ChunkKind::Section(section) => _ = held.insert(section),
                ChunkKind::CommonOrCopy(symbol_ref) => {
                    named.push((chunk.size, object.symbol_ref_name(symbol_ref)))
                }
                ChunkKind::Strings(_) | ChunkKind::Synthetic => {}
            }
        }
        if total == 0 {
            continue;
        }
        // Several names for the same bytes count once.
        let mut places = HashSet::default();
        for (index, symbol) in
            object.symbols.enumerated().filter(|(_, symbol)| symbol.st_type() != elf::STT_SECTION)
        {
            if let SymbolSection::Section(section) = object.symbol_section(index)
                && let (value, size @ 1..) = (symbol.st_value.get(LE), symbol.st_size.get(LE))
                && held.contains(&section)
                && places.insert((section, value))
            {
                named.push((object.shrunk.size(section, value, size), object.symbol_name(index)));
            }
        }
        let library = source.archive().map(file_name);
        let name = String::from_utf8_lossy(source.name());
        let name = library.as_ref().map_or(name.to_string(), |library| format!("{library}({name})"));
        named.sort_unstable_by_key(|&(size, name)| (Reverse(size), name));
        symbols.extend(
            named
                .iter()
                .take(SHOWN)
                .map(|&(size, symbol)| (size, format!("{}, in {name}", config.show(symbol)))),
        );
        *libraries.entry(library.unwrap_or_else(|| "objects in no library".to_owned())).or_default() += total;
        objects.push((total, name));
    }
    let mut libraries: Vec<_> = libraries.into_iter().map(|(name, size)| (size, name)).collect();
    libraries.extend(rest.into_iter().map(|(section, size)| {
        (size, format!("what the script and the linker add to {}", name_of(section)))
    }));

    let width = region.used.to_string().len();
    let mut notes = vec![format!("{} needs {} bytes, and has {}", region.name, region.used, region.length)];
    for (what, mut sizes) in
        [("sections", sections), ("libraries", libraries), ("objects", objects), ("symbols", symbols)]
    {
        // What is under a hundredth of the largest would not help.
        let least = sizes.iter().map(|size| size.0 / 100).max().unwrap_or(0);
        sizes.retain(|size| size.0 > least);
        sizes.sort_unstable_by(|a, b| (Reverse(a.0), &a.1).cmp(&(Reverse(b.0), &b.1)));
        notes.extend((!sizes.is_empty()).then(|| format!("largest {what}:")));
        notes.extend(sizes.iter().take(SHOWN).map(|(size, name)| format!("  {size:width$}  {name}")));
    }
    notes
}
