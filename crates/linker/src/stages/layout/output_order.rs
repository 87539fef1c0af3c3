//! Puts the output sections in order, each with its parts: those of the script, with the orphans placed among
//! them.

use super::chunks::{FileLayout, ObjectView};
use super::contents::PartContents;
use super::orphan_placement;
use super::reserve::{Exposure, Policy, Reserve};
use crate::base::id::{Id, ObjectIndex, PartId, SectionIndex};
use crate::base::id_vec::IdSlice;
use crate::config::parts::{Parts, is_unique};
use crate::config::{LinkConfig, default_layout};
use crate::input::Source;
use crate::model::attributes::SectionAttributes;
use crate::model::synthetic_section::SyntheticSection;
use crate::options::OrphanHandling;
use crate::stages::orphans::Orphans;
use relink_diagnostic::{Diagnostic, Report};
use relink_elf as elf;
use relink_script::{self as script, Content, Statement};
use std::borrow::Cow;
use std::sync::LazyLock;

/// The script's statement for an orphan's output section: one that sets nothing.
static PLAIN: LazyLock<script::OutputSection> = LazyLock::new(Default::default);

pub enum Step<'a> {
    /// An assignment, an assertion or `/DISCARD/`.
    Statement(&'a Statement),
    Section(Box<OrderedSection<'a>>),
}

pub struct OrderedSection<'a> {
    pub name: &'a [u8],
    pub script: Cow<'a, script::OutputSection>,
    pub items: Vec<Item<'a>>,
    /// `None` if nothing in it has a size or could get one.
    pub attributes: Option<SectionAttributes>,
    /// The combined attributes of its input sections, before the script changes any.
    pub of_inputs: Option<SectionAttributes>,
    pub is_orphan: bool,
    /// A user's script lays it out. Its parts have no reserves then, but it may have one after them all.
    pub is_from_script: bool,
    pub reserve: Reserve,
    /// Its size with that reserve, if an earlier link has fixed it.
    pub capacity: Option<u64>,
}

pub enum Item<'a> {
    Part(PartId),
    /// Anything but an input description.
    Content(&'a Content),
}

impl Step<'_> {
    pub fn section(&self) -> Option<&OrderedSection<'_>> {
        match self {
            Step::Section(section) => Some(section),
            Step::Statement(_) => None,
        }
    }
}

impl<'a> OrderedSection<'a> {
    fn new(name: &'a [u8], script: &'a script::OutputSection, items: Vec<Item<'a>>) -> Self {
        Self {
            name,
            script: Cow::Borrowed(script),
            items,
            attributes: None,
            of_inputs: None,
            is_orphan: false,
            is_from_script: false,
            reserve: Reserve::default(),
            capacity: None,
        }
    }

    pub fn parts(&self) -> impl Iterator<Item = PartId> {
        self.items.iter().filter_map(|item| match item {
            Item::Part(part) => Some(*part),
            Item::Content(_) => None,
        })
    }

    /// Whether the section gets an address. One that is not loaded still does if a script places it, as for a
    /// heap or a stack. Debug sections and the like refer to their contents by offset, and so stay at zero.
    pub fn has_address(&self) -> bool {
        self.attributes.is_none_or(|attributes| attributes.has(elf::SHF_ALLOC))
            || !self.is_orphan && !default_layout::describes_the_file(self.name)
    }

    /// Whether the script's `(COPY)` or `(INFO)` makes a section with loadable contents non-allocated. It
    /// still takes room in its memory region.
    fn withholds_bytes(&self) -> bool {
        self.script.not_allocated
            && self
                .of_inputs
                .is_some_and(|attributes| attributes.has(elf::SHF_ALLOC) && attributes.has_bytes())
    }

    /// The attributes by which it takes memory, if it does. `attributes` are its latest ones, and
    /// `is_padded` says whether the script has moved the location counter in it.
    pub fn in_memory(&self, attributes: SectionAttributes, is_padded: bool) -> Option<SectionAttributes> {
        let of_empty = self.of_inputs.map(|inputs| SectionAttributes::scripted(&self.script, Some(inputs)));
        let attributes = if self.attributes.is_some() { attributes } else { of_empty? };
        let is_only_marker =
            self.of_inputs.is_none() && !is_padded && !self.script.contents.iter().any(Content::is_data);
        (attributes.has(elf::SHF_ALLOC) && !is_only_marker || self.withholds_bytes()).then_some(attributes)
    }

    fn settle_attributes(&mut self, config: &LinkConfig, contents: &mut IdSlice<PartId, PartContents>) {
        for part in self.parts().filter(|_| config.has_reserves) {
            contents[part].make_reserve(config, part, self.name, self.is_from_script);
        }
        let parts = || self.parts().map(|part| &contents[part]);
        let has_effect = |content: &Content| content.is_data() || matches!(content, Content::Assignment(_));
        let of_inputs = parts().filter_map(|part| part.attributes).reduce(SectionAttributes::combine);
        if !parts().any(PartContents::takes_room) && !self.script.contents.iter().any(has_effect) {
            self.of_inputs = of_inputs.filter(|_| self.is_from_script || !config.parts.is_default);
            return;
        }
        let mut attributes = SectionAttributes::scripted(&self.script, of_inputs);
        attributes.kind = match (self.name, attributes.kind) {
            (b".init_array", elf::SHT_PROGBITS) => elf::SHT_INIT_ARRAY,
            (b".fini_array", elf::SHT_PROGBITS) => elf::SHT_FINI_ARRAY,
            (_, kind) => kind,
        };
        if matches!(attributes.kind, elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY | elf::SHT_PREINIT_ARRAY) {
            attributes.entry_size = config.arch.encoding().address_size();
        }
        // Firmware's scripts put the GOT and the constructors in `.text`, where nothing will write to them.
        if self.name == b".text" && !config.parts.is_default && !config.mode.is_dynamic {
            attributes.flags &= !u64::from(elf::SHF_WRITE);
        }
        if config.has_reserves && self.is_from_script && of_inputs.is_some() {
            self.reserve = Reserve::for_scripted_section(attributes).scaled(contents[PartId(0)].scale);
        }
        (self.attributes, self.of_inputs) = (Some(attributes), of_inputs);
    }

    /// Leaves no hidden reserve after the section: each reserve is either dropped, or counted in the
    /// section's size.
    fn seal(&mut self, contents: &mut IdSlice<PartId, PartContents>) {
        self.reserve = Reserve::default();
        for part in self.parts() {
            let reserve = &mut contents[part].reserve;
            if reserve.policy != Policy::Heap || SyntheticSection::of(part).is_some() {
                *reserve = reserve.without_reserve();
            } else if reserve.exposure == Exposure::Hidden {
                reserve.exposure = Exposure::Shown;
            }
        }
    }
}

/// An input section name that no description takes.
#[derive(Clone, Copy)]
pub struct Orphan<'a> {
    pub part: PartId,
    pub name: &'a [u8],
    /// The first file that has such a section.
    pub source: Option<Source>,
}

pub fn order_sections<'a>(
    config: &'a LinkConfig,
    orphans: &[Orphan<'a>],
    contents: &mut IdSlice<PartId, PartContents>,
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<Step<'a>> {
    let mut steps = scripted_steps(config, contents);
    let mut new_sections = Vec::new();
    for &Orphan { part, name, source } in orphans {
        let items = || with_synthetic_sections(&config.parts, part).map(Item::Part);
        let of_inputs =
            with_synthetic_sections(&config.parts, part).find_map(|part| contents[part].attributes);
        let is_apart = source.is_some() && is_unique(config.settings, name, true);
        if let Some(section) = namesake(&mut steps, name, of_inputs).filter(|_| !is_apart) {
            section.items.extend(items());
            section.settle_attributes(config, contents);
            continue;
        }
        let mut section = Box::new(OrderedSection {
            is_orphan: true,
            ..OrderedSection::new(name, &PLAIN, items().collect())
        });
        section.settle_attributes(config, contents);
        if let Some(source) = source.filter(|_| section.attributes.is_some()) {
            diagnostics.extend(report_orphan(config, source, name));
        }
        new_sections.push((section.attributes.or(of_inputs).unwrap_or_default(), section));
    }
    let mut all = orphan_placement::place(config, steps, new_sections);
    if config.has_reserves && config.parts.is_scripted {
        seal_observed_ends(&mut all, contents);
    }
    all
}

/// Seals the sections whose ends a script may rely on. A script that reads `.` between two sections may take
/// it as the end of one or as the start of the other, and it may treat adjacent sections of its own as one
/// range. A hidden reserve would break either.
fn seal_observed_ends(steps: &mut [Step], contents: &mut IdSlice<PartId, PartContents>) {
    let (mut is_observed, mut precedes_scripts) = (false, false);
    for step in steps.iter_mut().rev() {
        match step {
            Step::Statement(Statement::Assignment(assignment)) => {
                is_observed |= !assignment.is_dot() && assignment.value.reads_dot();
            }
            Step::Statement(Statement::Assert(assertion)) => is_observed |= assertion.condition.reads_dot(),
            Step::Statement(Statement::Section(_)) => {}
            Step::Section(section) => {
                if is_observed || precedes_scripts && section.is_from_script {
                    section.seal(contents);
                }
                if section.attributes.is_some() {
                    // The symbols of an empty section lie at the end of the one before.
                    let is_empty = section.of_inputs.is_none()
                        && !section.script.contents.iter().any(Content::takes_room);
                    (is_observed, precedes_scripts) = (is_empty, section.is_from_script);
                }
            }
        }
    }
}

/// The synthetic sections that go just before a part, and then the part itself.
fn with_synthetic_sections(parts: &Parts, part: PartId) -> impl Iterator<Item = PartId> {
    let hosted = SyntheticSection::ALL.iter().zip(&parts.hosts).filter(move |&(_, &host)| host == Some(part));
    hosted.map(|(table, _)| table.part()).chain([part])
}

fn scripted_steps<'a>(config: &'a LinkConfig, contents: &mut IdSlice<PartId, PartContents>) -> Vec<Step<'a>> {
    let parts = &config.parts;
    let mut descriptions = parts.descriptions().map(|(part, _)| part);
    let mut steps = Vec::new();
    for (statement, &is_from_script) in parts.statements.iter().zip(&parts.from_script) {
        let Statement::Section(script) = statement else {
            steps.push(Step::Statement(statement));
            continue;
        };
        let mut items = Vec::new();
        for content in &script.contents {
            match content {
                Content::Input(_) => {
                    let part = descriptions.next().expect("each input description has a part");
                    items.extend(with_synthetic_sections(parts, part).map(Item::Part));
                }
                _ => items.push(Item::Content(content)),
            }
        }
        if script.is_discard() {
            steps.push(Step::Statement(statement));
        } else {
            let mut section = OrderedSection {
                is_from_script,
                ..OrderedSection::new(script.name.as_bytes(), script, items)
            };
            section.settle_attributes(config, contents);
            steps.push(Step::Section(Box::new(section)));
        }
    }
    steps
}

/// The orphans in use, in the order of their first appearance in the inputs. Their part ids depend on thread
/// timing, and must not decide the order.
pub fn orphans(
    parts: &Parts,
    orphans: &Orphans,
    files: &IdSlice<ObjectIndex, ObjectView>,
    file_layouts: &IdSlice<ObjectIndex, FileLayout>,
    contents: &IdSlice<PartId, PartContents>,
) -> Vec<Orphan<'static>> {
    let first_use = |part: PartId| {
        let used = with_synthetic_sections(parts, part).find(|&part| contents[part].attributes.is_some())?;
        let first = contents[used].runs.first().map_or((usize::MAX, None), |run| {
            let chunk = &file_layouts[run.file].chunks[run.chunks.start as usize];
            (run.file.index() + 1, chunk.section(files[run.file].strings).map(SectionIndex::index))
        });
        Some(if used == part { first } else { (0, Some(used.index())) })
    };
    let all = (parts.first_orphan() as u32..).map(PartId).zip(orphans.names());
    let mut used: Vec<_> = all.filter_map(|(part, name)| Some((first_use(part)?, name, part))).collect();
    used.sort_unstable();
    let source = |part: PartId| Some(files[contents[part].runs.first()?.file].object.source);
    used.into_iter().map(|(_, name, part)| Orphan { part, name, source: source(part) }).collect()
}

/// The script's section that an orphan of the same name joins. An orphan whose bytes would be lost there does not.
fn namesake<'a, 'b>(
    steps: &'a mut [Step<'b>],
    name: &[u8],
    orphan: Option<SectionAttributes>,
) -> Option<&'a mut OrderedSection<'b>> {
    if SyntheticSection::ALL
        .iter()
        .any(|table| table.is_file_table() && table.section_name().as_bytes() == name)
    {
        return None;
    }
    let is_loaded = orphan.is_some_and(|orphan| orphan.has(elf::SHF_ALLOC) && orphan.has_bytes());
    let suits = |section: &OrderedSection| {
        !is_loaded || section.of_inputs.is_none() || !section.script.no_load && !section.script.not_allocated
    };
    let namesakes = steps.iter_mut().filter_map(|step| match step {
        Step::Section(section) if section.name == name && suits(section) => Some(&mut **section),
        _ => None,
    });
    namesakes.max_by_key(|section| section.attributes.is_some())
}

fn report_orphan(config: &LinkConfig, source: Source, name: &[u8]) -> Option<Diagnostic> {
    let report = match config.settings.orphan_handling {
        OrphanHandling::Warn => Report::Warning,
        OrphanHandling::Error => Report::Error,
        OrphanHandling::Place | OrphanHandling::Discard => Report::Ignore,
    };
    let name = name.escape_ascii();
    let diagnostic =
        report.diagnostic(|| format!("{source}: orphan section {name}: the script does not place it"));
    diagnostic.filter(|_| !config.parts.is_default)
}
