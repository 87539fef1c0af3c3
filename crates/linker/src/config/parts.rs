//! Divides the layout into parts, and finds the part that takes an input section.
//!
//! An input description is a script's `FILES(SECTIONS)`, such as `*(.text .text.*)`. Part ids number the
//! synthetic sections first, then the descriptions, then the orphans: the section names that no description
//! matches.

use super::default_layout;
use super::mode::OutputMode;
use crate::base::id::{Id, PartId};
use crate::input::Source;
use crate::model::synthetic_section::SyntheticSection;
use crate::options::{OrphanHandling, Settings, SortSection, VERSION};
use relink_diagnostic::{Error, Result};
use relink_script::{
    Command, Constraint, Content, Glob, InputSections, Insert, OutputSection, SectionPattern, SortKey,
    Statement,
};
use std::os::unix::ffi::OsStrExt;

/// A part's id has 24 bits in the key of a merged string.
pub const MAX_PARTS: usize = 16_000_000;

/// In place of the part of an orphan, which `stages/orphans.rs` gives out.
pub const NO_PART: PartId = PartId(u32::MAX);

pub struct Parts {
    /// The scripts' statements, or the default layout with what scripts add to it.
    pub statements: Vec<Statement>,
    /// By statement: whether a user wrote it.
    pub from_script: Vec<bool>,
    /// No script replaces the default layout, though one may add to it.
    pub is_default: bool,
    /// Some statement comes from a script or `--defsym`.
    pub is_scripted: bool,
    descriptions: Vec<Description>,
    /// The patterns that could match a section name, in order of precedence. The index is the name's second
    /// byte, since the first is nearly always a dot.
    patterns: Vec<Vec<Pattern>>,
    /// The names of the synthetic sections that no description matches. They are the first orphans.
    pub synthetic_orphans: Vec<&'static [u8]>,
    discards_orphans: bool,
    /// By synthetic section: the part whose description matches its name, or its orphan's part. It is placed
    /// just before that part. `None` if it is discarded.
    pub hosts: Vec<Option<PartId>>,
}

/// One input description of the layout.
pub struct Description {
    /// Its output section's index in the statements.
    pub statement: usize,
    pub input: InputSections,
    pub sort: Vec<SortKey>,
    pub is_from_script: bool,
    is_discard: bool,
    /// It comes from `--section-ordering-file`.
    is_ordered: bool,
}

impl Description {
    pub fn is_sorted(&self) -> bool {
        !self.sort.is_empty() || self.input.sort_files
    }
}

#[derive(Clone)]
struct Pattern {
    name: Glob,
    description: usize,
    index: usize,
    /// Whether the name is all that there is to check.
    is_plain: bool,
}

#[derive(Clone, Copy)]
pub struct Destination {
    pub part: PartId,
    /// The description is inside `KEEP`, so `--gc-sections` cannot drop the section.
    pub is_kept: bool,
}

/// Whether a section gets `__start_` and `__stop_` symbols.
#[inline]
pub fn is_c_identifier(name: &[u8]) -> bool {
    name.first().is_some_and(|first| !first.is_ascii_digit())
        && name.iter().all(|&byte| byte == b'_' || byte.is_ascii_alphanumeric())
}

/// Whether `--unique` gives each section of this name an output section of its own.
#[inline]
pub fn is_unique(settings: &Settings, name: &[u8], is_orphan: bool) -> bool {
    settings.unique_sections.iter().any(|pattern| pattern.matches(name))
        || settings.unique_orphans && is_orphan && !default_layout::is_named_by_gnu_ld(name)
}

/// [`InputSections::admits`]. `source` is `None` for a section that the linker makes.
pub fn admits(input: &InputSections, pattern: &SectionPattern, flags: u64, source: Option<&Source>) -> bool {
    let archive = source.and_then(Source::archive).map(|path| path.as_os_str().as_bytes());
    input.admits(pattern, flags, source.map_or(&[][..], Source::name), archive)
}

/// The statements, and for each whether a user's script holds it.
fn gather(
    settings: &Settings,
    mode: OutputMode,
    commands: &[Command],
    is_default: bool,
    has_reserves: bool,
) -> Result<Vec<(Statement, bool)>> {
    let given = |statement| (statement, true);
    let mut all: Vec<_> = settings.defsyms.iter().cloned().map(Statement::Assignment).map(given).collect();
    if is_default && !settings.is_relocatable() {
        all.extend(
            default_layout::statements(settings, mode.arch, has_reserves)?
                .into_iter()
                .map(|statement| (statement, false)),
        );
    }
    for command in commands {
        match command {
            Command::Assignment(assignment) => all.push(given(Statement::Assignment(assignment.clone()))),
            Command::Assert(assertion) => all.push(given(Statement::Assert(assertion.clone()))),
            Command::Sections { statements, insert: None } => {
                all.extend(statements.iter().cloned().map(given))
            }
            _ => {}
        }
    }
    let position = |all: &[(Statement, bool)], name: &str| {
        all.iter().position(
            |(statement, _)| matches!(statement, Statement::Section(section) if section.name == name),
        )
    };
    for command in commands {
        let Command::Sections { statements, insert: Some(insert) } = command else { continue };
        let (Insert::After(name) | Insert::Before(name)) = insert else {
            all.extend(statements.iter().cloned().map(given));
            continue;
        };
        let mut found = position(&all, name);
        if let Some(predecessor) = default_layout::predecessor(name).filter(|_| found.is_none() && is_default)
        {
            let place = position(&all, predecessor).map_or(all.len(), |place| place + 1);
            // Add an empty output section for `INSERT` to go by, which the orphans of that name will join. A
            // debug section gets a nameless one: its orphans must stay last, where updates need them.
            let name = if name.starts_with(".debug_") { String::new() } else { name.clone() };
            let section = Box::new(OutputSection { name, ..OutputSection::default() });
            all.insert(place, (Statement::Section(section), false));
            found = Some(place);
        }
        let place = found.ok_or_else(|| Error::new(format!("INSERT: there is no output section {name}")))?;
        let place = place + usize::from(matches!(insert, Insert::After(_)));
        all.splice(place..place, statements.iter().cloned().map(given));
    }
    // Until `constraints.rs` says otherwise, the sections that a constraint tests are taken to be read-only.
    all.retain(|(statement, _)| {
        !matches!(statement, Statement::Section(section) if section.constraint == Some(Constraint::OnlyIfWritable))
    });
    Ok(all)
}

/// Carries out `--enable-linker-version` and `--section-ordering-file`. Returns how many input descriptions that
/// file has put first in each statement.
fn apply_options(
    settings: &Settings,
    commands: &[Command],
    statements: &mut [Statement],
) -> Result<Vec<usize>> {
    let mut counts = vec![0; statements.len()];
    let mut sections: Vec<_> = (statements.iter_mut().zip(&mut counts))
        .filter_map(|(statement, count)| match statement {
            Statement::Section(section) => Some((section, count)),
            _ => None,
        })
        .collect();
    for content in sections.iter_mut().flat_map(|(section, _)| &mut section.contents) {
        if settings.writes_linker_version && *content == Content::LinkerVersion {
            *content = Content::Bytes(format!("{VERSION}\0").into());
        }
    }
    for command in commands {
        let Command::SectionOrder(ordered) = command else { continue };
        for ordered in ordered.iter().rev() {
            let found = sections.iter_mut().find(|(section, _)| section.name == ordered.name);
            let (section, count) = found.ok_or_else(|| {
                ordered.location.error(format!("there is no output section {}", ordered.name))
            })?;
            // The symbols that mark the section's start stay in front.
            let first =
                section.contents.iter().position(|content| matches!(content, Content::Input(_))).unwrap_or(0);
            section.contents.splice(first..first, ordered.contents.iter().cloned());
            **count += ordered.contents.len();
        }
    }
    Ok(counts)
}

fn sort_keys(input: &InputSections, by_option: Option<SortSection>) -> Vec<SortKey> {
    let mut keys = input
        .patterns
        .iter()
        .map(|pattern| &pattern.sort)
        .find(|keys| !keys.is_empty())
        .cloned()
        .unwrap_or_default();
    // A bare-metal link-time list marks its bounds with sections whose names sort before and after its
    // entries. So `relink_*` sections are sorted even if the script does not say so.
    if keys.is_empty() && input.patterns.iter().all(|pattern| pattern.name.prefix().starts_with(b"relink_")) {
        keys.extend(input.patterns.first().map(|_| SortKey::Name));
    }
    if keys.len() < 2 && !keys.contains(&SortKey::None) && !keys.contains(&SortKey::InitPriority) {
        keys.extend(
            by_option.map(|by| if by == SortSection::Name { SortKey::Name } else { SortKey::Alignment }),
        );
    }
    keys.retain(|&key| key != SortKey::None);
    keys
}

impl Parts {
    pub fn new(
        settings: &Settings,
        mode: OutputMode,
        commands: &[Command],
        has_reserves: bool,
    ) -> Result<Self> {
        let is_default =
            !commands.iter().any(|command| matches!(command, Command::Sections { insert: None, .. }));
        let (mut statements, from_script): (Vec<_>, Vec<_>) =
            gather(settings, mode, commands, is_default, has_reserves)?.into_iter().unzip();
        let ordered_counts = apply_options(settings, commands, &mut statements)?;
        let mut descriptions = Vec::new();
        for (statement, item) in statements.iter().enumerate() {
            let Statement::Section(section) = item else { continue };
            for (position, input) in section.inputs().enumerate() {
                descriptions.push(Description {
                    statement,
                    input: input.clone(),
                    sort: sort_keys(input, settings.sort_section),
                    is_from_script: from_script[statement],
                    is_discard: section.is_discard(),
                    is_ordered: position < ordered_counts[statement],
                });
            }
        }
        if descriptions.len() > MAX_PARTS / 2 {
            return Err(Error::new(format!(
                "too many input descriptions in scripts: the limit is {}",
                MAX_PARTS / 2
            )));
        }

        // What a script inserts takes its sections before the default layout can.
        let mut order: Vec<usize> = (0..descriptions.len()).collect();
        order.sort_by_key(|&index| (!descriptions[index].is_ordered, !descriptions[index].is_from_script));
        let mut patterns = vec![Vec::new(); 256];
        for description in order {
            let Description { input, .. } = &descriptions[description];
            for (index, pattern) in input.patterns.iter().enumerate() {
                let is_plain = input.file.matches_everything()
                    && pattern.excluded_files.is_empty()
                    && input.with_flags | input.without_flags == 0;
                let entry = Pattern { name: pattern.name.clone(), description, index, is_plain };
                match pattern.name.prefix().get(1) {
                    Some(&second) => patterns[usize::from(second)].push(entry),
                    None => patterns.iter_mut().for_each(|bucket| bucket.push(entry.clone())),
                }
            }
        }

        let discards_orphans = settings.orphan_handling == OrphanHandling::Discard;
        let mut parts = Self {
            statements,
            is_default,
            is_scripted: from_script.contains(&true),
            from_script,
            descriptions,
            patterns,
            synthetic_orphans: Vec::new(),
            discards_orphans,
            hosts: Vec::new(),
        };
        for &table in SyntheticSection::ALL {
            let is_iplt = table == SyntheticSection::RelaPlt && !mode.is_dynamic;
            let name = if is_iplt { ".rela.iplt" } else { table.section_name() }.as_bytes();
            let flags = table.attributes(mode.arch.encoding()).flags;
            // GNU ld names dynamic relocations after the sections that they apply to, and so do scripts for it.
            let by_target = || {
                let prefix = name.strip_suffix(b".dyn").filter(|_| table != SyntheticSection::Relr)?;
                let names = [".data.rel.ro", ".data.rel", ".data", ".got"]
                    .map(|target| [prefix, target.as_bytes()].concat());
                let mut found = names.iter().filter_map(|name| parts.described(name, flags, None));
                found.find(|&description| parts.destination_of(description).is_some())
            };
            let host = match parts
                .described(name, flags, None)
                .or_else(by_target)
                .filter(|_| !table.is_file_table())
            {
                Some(description) => parts.destination_of(description).map(|destination| destination.part),
                None => {
                    // Synthetic sections of one name are adjacent in `ALL`, and share one orphan.
                    if parts.synthetic_orphans.last() != Some(&name) {
                        parts.synthetic_orphans.push(name);
                    }
                    Some(PartId((parts.first_orphan() + parts.synthetic_orphans.len() - 1) as u32))
                }
            };
            parts.hosts.push(host);
        }
        Ok(parts)
    }

    /// Where a section goes: `None` if it is discarded, and [`NO_PART`] if it is an orphan. `source` is
    /// `None` for a section that the linker makes.
    #[inline]
    pub fn destination(&self, name: &[u8], flags: u64, source: Option<&Source>) -> Option<Destination> {
        match self.described(name, flags, source) {
            Some(description) => self.destination_of(description),
            None => (!self.discards_orphans).then_some(Destination { part: NO_PART, is_kept: false }),
        }
    }

    #[inline]
    fn destination_of(&self, index: usize) -> Option<Destination> {
        let description = &self.descriptions[index];
        let part = PartId((SyntheticSection::ALL.len() + index) as u32);
        (!description.is_discard).then_some(Destination { part, is_kept: description.input.keep })
    }

    /// The index of the first description that matches a section.
    #[inline]
    fn described(&self, name: &[u8], flags: u64, source: Option<&Source>) -> Option<usize> {
        let bucket = &self.patterns[usize::from(name.get(1).copied().unwrap_or(0))];
        let found = bucket.iter().find(|pattern| {
            pattern.name.matches(name) && (pattern.is_plain || self.admits(pattern, flags, source))
        });
        found.map(|pattern| pattern.description)
    }

    /// Checks all of a pattern but the section's name: its file and its flags.
    fn admits(&self, pattern: &Pattern, flags: u64, source: Option<&Source>) -> bool {
        let input = &self.descriptions[pattern.description].input;
        admits(input, &input.patterns[pattern.index], flags, source)
    }

    /// The first part of a later output section that matches a section too. `/DISCARD/` does not count.
    pub fn next_match(&self, part: PartId, name: &[u8], flags: u64, source: &Source) -> Option<PartId> {
        let statement = self.description(part)?.statement;
        let mut later =
            self.descriptions().filter(|(_, other)| other.statement > statement && !other.is_discard);
        let (part, _) = later.find(|(_, Description { input, .. })| {
            input
                .patterns
                .iter()
                .any(|pattern| pattern.name.matches(name) && admits(input, pattern, flags, Some(source)))
        })?;
        Some(part)
    }

    pub fn first_orphan(&self) -> usize {
        SyntheticSection::ALL.len() + self.descriptions.len()
    }

    pub fn description(&self, part: PartId) -> Option<&Description> {
        self.descriptions.get(part.index().checked_sub(SyntheticSection::ALL.len())?)
    }

    pub fn is_from_script(&self, part: PartId) -> bool {
        self.description(part).is_some_and(|description| description.is_from_script)
    }

    /// Whether a user's script takes or orders sections by the paths of their files.
    pub fn depends_on_paths(&self) -> bool {
        self.descriptions.iter().filter(|description| description.is_from_script).any(
            |Description { input, .. }| {
                !input.file.matches_everything()
                    || input.sort_files
                    || input.patterns.iter().any(|pattern| !pattern.excluded_files.is_empty())
            },
        )
    }

    pub fn descriptions(&self) -> impl Iterator<Item = (PartId, &Description)> {
        (SyntheticSection::ALL.len() as u32..).map(PartId).zip(&self.descriptions)
    }

    pub fn output_sections(&self) -> impl Iterator<Item = &OutputSection> {
        self.statements.iter().filter_map(|statement| match statement {
            Statement::Section(section) => Some(&**section),
            _ => None,
        })
    }

    /// Whether the layout names this output section.
    pub fn has_section(&self, name: &[u8]) -> bool {
        self.output_sections().any(|section| section.name.as_bytes() == name)
    }
}

/// The sort key of a section such as `.init_array.100`. One without a number comes last. `.ctors` and
/// `.dtors` run backwards, so their numbers are inverted.
pub fn init_priority(name: &[u8]) -> u32 {
    let digits = name.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
    match std::str::from_utf8(digits).ok().and_then(|digits| digits.parse::<u16>().ok()) {
        Some(number) if name.starts_with(b".ctors") || name.starts_with(b".dtors") => {
            u32::from(u16::MAX - number)
        }
        Some(number) => number.into(),
        None => 1 << 16,
    }
}
