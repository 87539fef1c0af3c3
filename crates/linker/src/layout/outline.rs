//! The output sections in order, each with its parts: the script's, and the orphans placed among them.

use super::Shape;
use super::contents::{PartContents, make_room};
use super::default;
use super::parts::Parts;
use super::pieces::{Contributor, Share};
use super::tables::Table;
use crate::diagnostic::Diagnostic;
use crate::elf;
use crate::id::PartId;
use crate::options::{OrphanHandling, Report};
use crate::rules::Rules;
use crate::script::{self, Content, Statement};
use std::borrow::Cow;
use std::sync::LazyLock;

/// What a script would say of an orphan.
static PLAIN: LazyLock<script::OutputSection> = LazyLock::new(Default::default);

pub enum Step<'a> {
    /// An assignment or an assertion.
    Statement(&'a Statement),
    Section(Box<SectionOutline<'a>>),
}

pub struct SectionOutline<'a> {
    pub name: &'a [u8],
    pub script: Cow<'a, script::OutputSection>,
    pub items: Vec<Item<'a>>,
    /// `None` if nothing in it has a size or could get one.
    pub shape: Option<Shape>,
    /// That of its input sections, whatever the script makes of them.
    of_inputs: Option<Shape>,
    is_orphan: bool,
}

pub enum Item<'a> {
    Part(PartId),
    /// Anything but an input description.
    Content(&'a Content),
}

/// The kinds of section, in the order of the default layout.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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
    fn of(shape: Shape) -> Self {
        match (shape.has(elf::SHF_TLS), shape.has_bytes()) {
            _ if !shape.has(elf::SHF_ALLOC) => Self::Unloaded,
            _ if shape.kind == elf::SHT_NOTE => Self::Note,
            (true, true) => Self::ThreadData,
            (true, false) => Self::ThreadZeros,
            (false, false) => Self::Zeros,
            _ if shape.has(elf::SHF_WRITE) => Self::Data,
            _ if shape.has(elf::SHF_EXECINSTR) => Self::Code,
            _ => Self::ReadOnly,
        }
    }

    /// The section that GNU ld puts orphans of this kind after.
    fn anchor(self) -> &'static [u8] {
        match self {
            Self::Note => b".interp",
            Self::Code => b".text",
            Self::ReadOnly => b".rodata",
            Self::ThreadData => b".tdata",
            Self::ThreadZeros => b".tbss",
            Self::Data => b".data",
            Self::Zeros => b".bss",
            Self::Unloaded => b"",
        }
    }
}

impl Step<'_> {
    fn defines_symbol(&self) -> bool {
        matches!(self, Step::Statement(Statement::Assignment(assignment)) if !assignment.is_dot())
    }

    pub fn section(&self) -> Option<&SectionOutline<'_>> {
        match self {
            Step::Section(section) => Some(section),
            Step::Statement(_) => None,
        }
    }
}

impl SectionOutline<'_> {
    pub fn parts(&self) -> impl Iterator<Item = PartId> {
        self.items.iter().filter_map(|item| match item {
            Item::Part(part) => Some(*part),
            Item::Content(_) => None,
        })
    }

    /// A section that is not loaded still gets an address where a script places it, as for a heap or a
    /// stack. Debug info and the like refer to their own contents by offset, and so stay at zero.
    pub fn has_address(&self) -> bool {
        self.shape.is_none_or(|shape| shape.has(elf::SHF_ALLOC))
            || !self.is_orphan && !default::describes_the_file(self.name)
    }

    /// Whether `COPY` or `INFO` keeps bytes of the program out of memory. They still take room in a region.
    pub fn withholds_bytes(&self) -> bool {
        self.script.not_allocated
            && self.of_inputs.is_some_and(|shape| shape.has(elf::SHF_ALLOC) && shape.has_bytes())
    }

    fn settle_shape(&mut self, rules: &Rules, contents: &mut [PartContents]) {
        self.parts().for_each(|part| make_room(rules, part, self.name, &mut contents[part.index()]));
        let parts = || self.parts().map(|part| &contents[part.index()]);
        let has_effect = |content: &Content| content.is_data() || matches!(content, Content::Assignment(_));
        if !parts().any(PartContents::takes_room) && !self.script.contents.iter().any(has_effect) {
            return;
        }
        let of_inputs = parts().filter_map(|part| part.shape).reduce(Shape::combine);
        let mut shape = Shape::scripted(&self.script, of_inputs);
        shape.kind = match (self.name, shape.kind) {
            (b".init_array", elf::SHT_PROGBITS) => elf::SHT_INIT_ARRAY,
            (b".fini_array", elf::SHT_PROGBITS) => elf::SHT_FINI_ARRAY,
            (_, kind) => kind,
        };
        (self.shape, self.of_inputs) = (Some(shape), of_inputs);
    }
}

pub fn outline<'a>(
    rules: &'a Rules,
    files: &[Contributor],
    shares: &[Share],
    contents: &mut [PartContents],
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<Step<'a>> {
    let mut steps = scripted_steps(rules, contents);
    let mut placed = Vec::new();
    // By family. They hold until one of the script's sections changes.
    let mut places = [const { None }; Family::Unloaded as usize + 1];
    for (name, part) in orphans(&rules.parts, files, shares, contents) {
        let items = with_tables(&rules.parts, part).map(Item::Part);
        if let Some(section) = namesake(&mut steps, name) {
            section.items.extend(items);
            section.settle_shape(rules, contents);
            places.fill(None);
            continue;
        }
        let script = Cow::Borrowed(&*PLAIN);
        let mut section = Box::new(SectionOutline {
            name,
            script,
            items: items.collect(),
            shape: None,
            of_inputs: None,
            is_orphan: true,
        });
        section.settle_shape(rules, contents);
        let shape = section.shape.or_else(|| section.parts().find_map(|part| contents[part.index()].shape));
        let mut family = shape.map_or(Family::Unloaded, Family::of);
        // Lists follow `.rodata`, or else `.text`: the last read-only section may be a chip's fuses.
        let is_list = name.starts_with(b"relink_") && matches!(family, Family::Code | Family::ReadOnly);
        if is_list && !rules.parts.is_default {
            family = if namesake(&mut steps, b".rodata").is_some() { Family::ReadOnly } else { Family::Code };
        }
        let (place, regions) = places[family as usize].get_or_insert_with(|| {
            let (place, model) = place_for(&steps, family);
            (place, model.map(|model| (model.script.region.clone(), model.script.load_region.clone())))
        });
        let is_placed = rules.settings.section_start(name).is_some();
        if let Some(regions) = regions.clone().filter(|regions| *regions != (None, None) && !is_placed) {
            let script = section.script.to_mut();
            (script.region, script.load_region) = regions;
        }
        if let Some(run) = contents[part.index()].runs.first().filter(|_| section.shape.is_some()) {
            diagnostics.extend(report_orphan(rules, files[run.file as usize], name));
        }
        placed.push((*place, family, file_order(&section), section));
    }

    placed.sort_by_key(|&(place, family, order, _)| (place, family, order));
    let mut placed = placed.into_iter().peekable();
    let mut all = Vec::new();
    for (index, step) in steps.into_iter().map(Some).chain([None]).enumerate() {
        while let Some((.., section)) = placed.next_if(|(place, ..)| *place == index) {
            all.push(Step::Section(section));
        }
        all.extend(step);
    }
    all
}

/// The tables that go in front of a part, and then the part.
fn with_tables(parts: &Parts, part: PartId) -> impl Iterator<Item = PartId> {
    let hosted = Table::ALL.iter().zip(&parts.hosts).filter(move |&(_, &host)| host == Some(part));
    hosted.map(|(table, _)| table.part()).chain([part])
}

fn scripted_steps<'a>(rules: &'a Rules, contents: &mut [PartContents]) -> Vec<Step<'a>> {
    let parts = &rules.parts;
    let mut descriptions = parts.descriptions().map(|(part, _)| part);
    let mut steps = Vec::new();
    for statement in &parts.statements {
        let Statement::Section(script) = statement else {
            steps.push(Step::Statement(statement));
            continue;
        };
        let mut items = Vec::new();
        for content in &script.contents {
            match content {
                Content::Input(_) => {
                    let part = descriptions.next().expect("each input description has a part");
                    items.extend(with_tables(parts, part).map(Item::Part));
                }
                _ => items.push(Item::Content(content)),
            }
        }
        if !script.is_discard() {
            let (name, script) = (script.name.as_bytes(), Cow::Borrowed(&**script));
            let mut section =
                SectionOutline { name, script, items, shape: None, of_inputs: None, is_orphan: false };
            section.settle_shape(rules, contents);
            steps.push(Step::Section(Box::new(section)));
        }
    }
    steps
}

/// The orphans in use. Their ids depend on thread timing, so they go by where they first appear.
fn orphans(
    parts: &Parts,
    files: &[Contributor],
    shares: &[Share],
    contents: &[PartContents],
) -> Vec<(&'static [u8], PartId)> {
    let first_use = |part: PartId| {
        let used = with_tables(parts, part).find(|part| contents[part.index()].shape.is_some())?;
        let first = contents[used.index()].runs.first().map_or((usize::MAX, None), |run| {
            let file = run.file as usize;
            (file + 1, shares[file].pieces[run.pieces.start as usize].section(files[file].strings))
        });
        Some(if used == part { first } else { (0, Some(used.index())) })
    };
    let all = (parts.first_orphan() as u32..).map(PartId).zip(parts.orphan_names());
    let mut used: Vec<_> = all.filter_map(|(part, name)| Some((first_use(part)?, name, part))).collect();
    used.sort_unstable();
    used.into_iter().map(|(_, name, part)| (name, part)).collect()
}

/// The script's section that an orphan of the same name joins.
fn namesake<'a, 'b>(steps: &'a mut [Step<'b>], name: &[u8]) -> Option<&'a mut SectionOutline<'b>> {
    if Table::ALL.iter().any(|table| table.is_file_table() && table.section_name().as_bytes() == name) {
        return None;
    }
    let namesakes = steps.iter_mut().filter_map(|step| match step {
        Step::Section(section) if section.name == name => Some(&mut **section),
        _ => None,
    });
    namesakes.max_by_key(|section| section.shape.is_some())
}

fn report_orphan(rules: &Rules, file: Contributor, name: &[u8]) -> Option<Diagnostic> {
    let report = match rules.settings.orphan_handling {
        OrphanHandling::Warn => Report::Warning,
        OrphanHandling::Error => Report::Error,
        OrphanHandling::Place | OrphanHandling::Discard => Report::Ignore,
    };
    let (source, name) = (file.object.source, name.escape_ascii());
    let diagnostic =
        report.diagnostic(|| format!("{source}: orphan section {name}: the script does not place it"));
    diagnostic.filter(|_| !rules.parts.is_default)
}

/// Debug sections follow all that symbols can be in, so that they can come and go in an update
/// without renumbering those. The file's own tables are last.
fn file_order(section: &SectionOutline) -> u8 {
    match section.parts().next().and_then(Table::of) {
        Some(table) if table.is_file_table() => 2,
        _ => u8::from(
            section.is_orphan
                && section.name.starts_with(b".debug_")
                && section.shape.is_none_or(|shape| !shape.has(elf::SHF_ALLOC)),
        ),
    }
}

/// The index of the step that an orphan goes before, and the section whose memory region it shares.
fn place_for<'a, 'b>(steps: &'a [Step<'b>], family: Family) -> (usize, Option<&'a SectionOutline<'a>>) {
    if family == Family::Unloaded {
        return (steps.len(), None);
    }
    let sections = || steps.iter().enumerate().filter_map(|(index, step)| Some((index, step.section()?)));
    let families = || {
        let with_inputs = sections().filter(|(_, section)| section.of_inputs.is_some());
        with_inputs.filter_map(|(index, section)| Some((Family::of(section.shape?), index, section)))
    };
    let anchor = sections().rfind(|(_, section)| section.name == family.anchor());
    let earlier =
        || families().filter(|&(other, ..)| other <= family).max_by_key(|&(other, index, _)| (other, index));
    // Firmware begins with what its script puts first, so that is never displaced.
    let first = || families().find(|&(other, ..)| other != Family::Unloaded);
    let like = || earlier().or_else(first).map(|(_, index, section)| (index, section));
    let Some((index, section)) = anchor.or_else(like) else { return (steps.len(), None) };
    let is_fellow = |step: &&Step| step.section().is_some_and(|section| section.script.joins_overlay);
    let end = index + 1 + steps[index + 1..].iter().take_while(is_fellow).count();
    // Symbols just after a section mark its end. A move of the location counter starts the next one, if
    // that can be loaded.
    let next = steps[end..].iter().find_map(Step::section);
    let is_last = next.is_none_or(|next| next.shape.is_some_and(|shape| !shape.has(elf::SHF_ALLOC)));
    let marks =
        steps[end..].iter().take_while(|step| step.defines_symbol() || is_last && step.section().is_none());
    (end + marks.count(), Some(section))
}
