//! Puts the orphans among the script's sections, where GNU ld puts them.
//!
//! The first orphan of each family finds its place, and the others of that family follow it. The place is after the
//! family's usual section, such as `.data`, or else after the last section that is most like the orphan. The orphans
//! share that section's memory regions.

use super::output_order::{OrderedSection, Step};
use crate::config::LinkConfig;
use crate::model::attributes::SectionAttributes;
use crate::model::synthetic_section::SyntheticSection;
use relink_elf as elf;
use relink_script::{Content, Statement};

/// The kinds of section, in the order of the default layout.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Note,
    Code,
    ReadOnly,
    ThreadData,
    ThreadZeros,
    Data,
    Zeros,
    Unloaded,
}

impl Family {
    fn of(attributes: SectionAttributes) -> Self {
        match (attributes.has(elf::SHF_TLS), attributes.has_bytes()) {
            _ if !attributes.has(elf::SHF_ALLOC) => Self::Unloaded,
            _ if attributes.kind == elf::SHT_NOTE => Self::Note,
            (true, true) => Self::ThreadData,
            (true, false) => Self::ThreadZeros,
            (false, false) => Self::Zeros,
            _ if attributes.has(elf::SHF_WRITE) => Self::Data,
            _ if attributes.has(elf::SHF_EXECINSTR) => Self::Code,
            _ => Self::ReadOnly,
        }
    }

    fn usual_section(self) -> Option<&'static [u8]> {
        Some(match self {
            Self::Note => b".interp",
            Self::Code => b".text",
            Self::ReadOnly => b".rodata",
            Self::ThreadData => b".tdata",
            Self::ThreadZeros => b".tbss",
            Self::Data => b".data",
            Self::Zeros => b".bss",
            Self::Unloaded => return None,
        })
    }

    /// Whether an orphan of this family may follow a section that is not quite like it.
    fn may_follow(self, section: SectionAttributes) -> bool {
        let is_plain_bytes = section.has_bytes() && !section.has(elf::SHF_TLS);
        match self {
            Self::Code => is_plain_bytes && section.has(elf::SHF_EXECINSTR),
            Self::Note | Self::ReadOnly => section.has_bytes() && !section.has(elf::SHF_WRITE),
            Self::Data => is_plain_bytes,
            Self::ThreadData | Self::ThreadZeros => section.has_bytes(),
            Self::Zeros | Self::Unloaded => true,
        }
    }
}

/// An orphan's output section, with the attributes of its inputs.
pub type NewSection<'a> = (SectionAttributes, Box<OrderedSection<'a>>);

enum Entry<'a> {
    Scripted(Step<'a>),
    Orphans(Family, Vec<NewSection<'a>>),
}

impl<'a> Entry<'a> {
    /// Its output sections, each with its attributes if any input or data gives it some.
    fn sections(&self) -> impl Iterator<Item = (Option<SectionAttributes>, &OrderedSection<'a>)> {
        let (scripted, orphans) = match self {
            Self::Scripted(Step::Section(section)) => (Some(&**section), &[][..]),
            Self::Scripted(Step::Statement(_)) => (None, &[][..]),
            Self::Orphans(_, orphans) => (None, &orphans[..]),
        };
        let scripted = scripted.map(|section| (likeness(section), section));
        scripted
            .into_iter()
            .chain(orphans.iter().map(|(attributes, section)| (Some(*attributes), &**section)))
    }

    /// Assertions count too.
    fn is_assignment(&self) -> bool {
        matches!(self, Self::Scripted(Step::Statement(Statement::Assignment(_) | Statement::Assert(_))))
    }

    fn moves_dot(&self) -> bool {
        matches!(self, Self::Scripted(Step::Statement(Statement::Assignment(assignment))) if assignment.is_dot())
    }
}

/// What a script's section is taken for, when orphans look for their like.
fn likeness(section: &OrderedSection) -> Option<SectionAttributes> {
    let script = &section.script;
    let loaded = |kind, flags: u32| SectionAttributes {
        kind,
        flags: (elf::SHF_ALLOC | flags).into(),
        ..Default::default()
    };
    let of_inputs = match section.name {
        _ if section.of_inputs.is_some() => section.of_inputs?,
        _ if script.contents.iter().any(Content::is_data) => loaded(elf::SHT_PROGBITS, elf::SHF_WRITE),
        _ if section.attributes.is_some() => return None,
        // A family's usual section counts as one of that family even if no input has it.
        b".text" => loaded(elf::SHT_PROGBITS, elf::SHF_EXECINSTR),
        b".rodata" => loaded(elf::SHT_PROGBITS, 0),
        b".data" => loaded(elf::SHT_PROGBITS, elf::SHF_WRITE),
        b".bss" => loaded(elf::SHT_NOBITS, elf::SHF_WRITE),
        _ => return None,
    };
    Some(SectionAttributes::scripted(script, Some(of_inputs)))
}

pub fn place<'a>(config: &LinkConfig, steps: Vec<Step<'a>>, orphans: Vec<NewSection<'a>>) -> Vec<Step<'a>> {
    let mut entries: Vec<Entry> = steps.into_iter().map(Entry::Scripted).collect();
    let mut unloaded = Vec::new();
    // Each family's memory region and load region.
    let mut regions = [const { None }; Family::Unloaded as usize];
    for (attributes, mut section) in orphans {
        let family = family_of(config, &entries, attributes, section.name);
        if family == Family::Unloaded {
            unloaded.push(section);
            continue;
        }
        let regions = regions[family as usize].get_or_insert_with(|| {
            let (place, model) = place_for(&entries, family, attributes);
            let regions = model.map(|model| (model.script.region.clone(), model.script.load_region.clone()));
            entries.insert(place, Entry::Orphans(family, Vec::new()));
            regions.unwrap_or_default()
        });
        if *regions != (None, None) && config.settings.section_start(section.name).is_none() {
            let script = section.script.to_mut();
            (script.region, script.load_region) = regions.clone();
        }
        let fellows = entries.iter_mut().find_map(|entry| match entry {
            Entry::Orphans(other, fellows) if *other == family => Some(fellows),
            _ => None,
        });
        fellows.expect("the family has its place").push((attributes, section));
    }
    unloaded.sort_by_key(|section| file_order(section));
    let mut steps = Vec::new();
    for entry in entries {
        match entry {
            Entry::Scripted(step) => steps.push(step),
            Entry::Orphans(_, orphans) => {
                steps.extend(orphans.into_iter().map(|(_, section)| Step::Section(section)))
            }
        }
    }
    steps.extend(unloaded.into_iter().map(Step::Section));
    steps
}

fn family_of(config: &LinkConfig, entries: &[Entry], attributes: SectionAttributes, name: &[u8]) -> Family {
    let family = Family::of(attributes);
    // Read-only link-time lists follow `.rodata`, or else `.text`. The usual rule might put them after the last
    // read-only section, which in firmware may be a chip's fuses.
    let is_list = name.starts_with(b"relink_") && matches!(family, Family::Code | Family::ReadOnly);
    if !is_list || config.parts.is_default {
        return family;
    }
    let is_rodata = |entry: &Entry| matches!(entry, Entry::Scripted(Step::Section(section)) if section.name == b".rodata");
    if entries.iter().any(is_rodata) { Family::ReadOnly } else { Family::Code }
}

/// Orders the orphans that are not loaded. Debug sections follow every section that a symbol can be in, so that an
/// update can add or drop one without changing any `st_shndx`. The symbol and string tables come last.
fn file_order(section: &OrderedSection) -> u8 {
    match section.parts().next().and_then(SyntheticSection::of) {
        Some(table) if table.is_file_table() => 2,
        _ => u8::from(section.name.starts_with(b".debug_")),
    }
}

/// The index of the entry that a family goes before, and the section whose memory regions it shares.
fn place_for<'a, 'b>(
    entries: &'a [Entry<'b>],
    family: Family,
    orphan: SectionAttributes,
) -> (usize, Option<&'a OrderedSection<'b>>) {
    let sections = || {
        let numbered = entries.iter().enumerate();
        numbered
            .flat_map(|(index, entry)| entry.sections().map(move |(kind, section)| (index, kind, section)))
    };
    let loaded = || {
        sections().filter_map(|(index, kind, section)| {
            Some((index, kind.filter(|kind| kind.has(elf::SHF_ALLOC))?, section))
        })
    };
    let last = |suits: &dyn Fn(SectionAttributes, &OrderedSection) -> bool| {
        loaded()
            .filter(|&(_, kind, section)| suits(kind, section))
            .last()
            .map(|(index, _, section)| (index, section))
    };
    let usual = sections().find(|(.., section)| Some(section.name) == family.usual_section());
    let usual = usual.map(|(index, _, section)| (index, section));
    // The thread-local sections have to be adjacent, with the zeros last.
    let first_zeros = loaded().find(|&(_, kind, _)| Family::of(kind) == Family::ThreadZeros);
    let last_data = last(&|kind, _| Family::of(kind) == Family::ThreadData);
    if let (Family::ThreadData, None, None, Some((index, _, section))) =
        (family, usual, last_data, first_zeros)
    {
        return (index, Some(section));
    }
    let deciding = u64::from(elf::SHF_WRITE | elf::SHF_EXECINSTR | elf::SHF_TLS);
    let is_alike = |kind: SectionAttributes| {
        (kind.flags ^ orphan.flags) & deciding == 0 && kind.has_bytes() == orphan.has_bytes()
    };
    let by_likeness = |any_type: bool| {
        // Only a type that comes from input sections counts. A section that is not there has any type.
        let has_type = |kind: SectionAttributes, section: &OrderedSection| {
            let is_absent = !section.is_orphan && section.of_inputs.is_none() && section.attributes.is_none();
            let is_own =
                section.script.no_load || section.of_inputs.is_none() && section.attributes.is_some();
            any_type || is_absent || kind.kind == orphan.kind && !is_own
        };
        last(&|kind, section| has_type(kind, section) && is_alike(kind))
            .or(last_data.filter(|_| family == Family::ThreadZeros))
            .or_else(|| last(&|kind, section| has_type(kind, section) && family.may_follow(kind)))
    };
    // Firmware begins with its vector table, which a script keeps. So that is never displaced.
    let kept_first = || {
        let (index, _, section) = loaded().next()?;
        (family == Family::Note || section.script.inputs().any(|input| input.keep))
            .then_some((index, section))
    };
    let Some((index, model)) =
        usual.or_else(|| by_likeness(false)).or_else(|| by_likeness(true)).or_else(kept_first)
    else {
        // The first assignment to `.` is where the whole program starts.
        let leading = entries.iter().take_while(|entry| entry.is_assignment());
        let start = leading.clone().position(Entry::moves_dot).map_or(0, |first| first + 1);
        return (after_end_symbols(entries, start), None);
    };
    let is_fellow = |entry: &&Entry| entry.sections().any(|(_, section)| section.script.joins_overlay);
    let end = index + 1 + entries[index + 1..].iter().take_while(is_fellow).count();
    (after_end_symbols(entries, end), Some(model))
}

/// An orphan goes after the symbols that follow a section, since they mark its end. It goes before an assignment to
/// `.`, which starts the next section, unless that is not loaded or there is none.
fn after_end_symbols(entries: &[Entry], start: usize) -> usize {
    let statements = entries[start..].iter().take_while(|entry| entry.is_assignment());
    let end = start + statements.clone().count();
    let is_unloaded =
        |(kind, _): (Option<SectionAttributes>, _)| kind.is_some_and(|kind| !kind.has(elf::SHF_ALLOC));
    let starts_next = entries.get(end).is_some_and(|next| !next.sections().any(is_unloaded));
    statements.clone().position(Entry::moves_dot).filter(|_| starts_next).map_or(end, |first| start + first)
}
