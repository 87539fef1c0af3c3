//! Runs a script under `-r`, where every section starts at zero and the location counter is an offset.

use super::sections::{MAX_SIZE, Member, Sections, Source, too_large};
use crate::base::id::PartId;
use crate::config::LinkConfig;
use crate::config::parts::NO_PART;
use crate::config::script_symbols::is_fallback;
use crate::full::analysis::{Analysis, Definition};
use crate::model::attributes::SectionAttributes;
use crate::model::object::SymbolSection;
use crate::stages::layout::array_order::SortKeys;
use foldhash::HashSet;
use relink_diagnostic::{Error, Result};
use relink_elf as elf;
use relink_script::{
    self as script, Assignment, Command, Content, Environment, Expression, Location, SectionFacts,
    SectionStart, Statement, Value,
};

const MAX_PASSES: usize = 16;
/// The widest gap that the location counter may leave in a section with contents.
const MAX_GAP: u64 = 1 << 30;

struct Pass<'a, 'b> {
    config: &'a LinkConfig,
    analysis: &'b Analysis,
    sections: &'b mut Sections<'a>,
    is_final: bool,
    dot: u64,
    current: Option<SectionStart>,
    assigned: HashSet<&'a str>,
    /// What data commands have added.
    data: Vec<Member>,
}

/// Sizes the script's sections, and gives its symbols their values.
pub fn run<'a>(config: &'a LinkConfig, analysis: &Analysis, sections: &mut Sections<'a>) -> Result<()> {
    if config.parts.statements.is_empty() {
        return Ok(());
    }
    sort(config, analysis, &mut sections.members);
    let (assigned, data) = Default::default();
    let mut pass =
        Pass { config, analysis, sections, is_final: false, dot: 0, current: None, assigned, data };
    let state = |sections: &Sections| {
        (
            sections.script_symbols.clone(),
            sections.outputs.iter().map(|output| output.size).collect::<Vec<_>>(),
        )
    };
    for count in 0.. {
        let before = state(pass.sections);
        pass.run()?;
        if state(pass.sections) == before {
            break;
        }
        if count == MAX_PASSES {
            return Err(Error::new(
                "the script's values do not settle: an expression depends on its own value",
            ));
        }
    }
    pass.is_final = true;
    pass.run()?;
    if !pass.data.is_empty() {
        let data = pass.data;
        sections.members.extend(data);
        sections.members.sort_by_key(|member| (member.output, member.offset, member.size));
        sections.find_members();
    }
    Ok(())
}

fn sort(config: &LinkConfig, analysis: &Analysis, members: &mut [Member]) {
    for members in members.chunk_by_mut(|a, b| a.part == b.part) {
        let description = config.parts.description(members[0].part);
        let Some(description) = description.filter(|description| description.is_sorted()) else { continue };
        let sort_keys = |member: &Member| {
            let object = &analysis.resolution.objects[member.file as usize];
            let name = match member.source {
                Source::Section(section) => object.section_name(section as usize),
                _ => &[],
            };
            (SortKeys::new(description, || Some(object.source), name, member.attributes.alignment), *member)
        };
        let mut keyed: Vec<_> = members.iter().map(sort_keys).collect();
        keyed.sort_by(|a, b| a.0.compare(&b.0, description));
        members.iter_mut().zip(keyed).for_each(|(member, (_, sorted))| *member = sorted);
    }
}

impl<'a> Pass<'a, '_> {
    fn run(&mut self) -> Result<()> {
        let config = self.config;
        self.dot = 0;
        self.assigned.clear();
        let mut parts = config.parts.descriptions().map(|(part, _)| part);
        let mut index = 0;
        for statement in &config.parts.statements {
            match statement {
                Statement::Assignment(assignment) => self.assign(assignment)?,
                Statement::Assert(assertion) => _ = assertion.check(self)?,
                Statement::Section(section) => {
                    self.lay_out(index, section, &mut parts)?;
                    index += 1;
                }
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, expression: &Option<Expression>, location: &Location) -> Result<Option<u64>> {
        expression.as_ref().map(|expression| Ok(expression.evaluate(self, location)?.address)).transpose()
    }

    fn assign(&mut self, assignment: &'a Assignment) -> Result<()> {
        let name = assignment.symbol.as_str();
        let is_unwanted = assignment.provide && self.analysis.resolution.winner_of(name).is_none();
        if is_unwanted || is_fallback(assignment) && self.is_defined(name) {
            return Ok(());
        }
        let value = assignment.evaluate(self)?;
        if !assignment.is_dot() {
            self.assigned.insert(name);
            self.sections.script_symbols.insert(name.to_owned(), value);
        } else if self.current.is_none() || (self.dot..=self.dot + MAX_GAP).contains(&value.address) {
            self.dot = value.address;
        } else if self.is_final {
            let (from, to) = (self.dot, value.address);
            return Err(assignment
                .location
                .error(format!("cannot move the location counter from {from:#x} to {to:#x}")));
        }
        Ok(())
    }

    fn lay_out(
        &mut self,
        index: usize,
        script: &'a script::OutputSection,
        parts: &mut impl Iterator<Item = PartId>,
    ) -> Result<()> {
        let location = &script.location;
        let alignment = self.evaluate(&script.align, location)?.filter(|value| value.is_power_of_two());
        let subalign = self.evaluate(&script.subalign, location)?;
        let mut fill = script.fill.as_ref().map(|fill| fill.pattern(self, location)).transpose()?;
        let dot_before = std::mem::take(&mut self.dot);
        self.current = Some(SectionStart { id: index as u32, address: 0 });
        let members = self.sections.outputs[index].members.clone();
        let (mut next, mut has_symbols) = (members.start, false);
        let mut place = |pass: &mut Self, part: PartId| {
            while let Some(member) =
                pass.sections.members[..members.end].get_mut(next).filter(|next| next.part == part)
            {
                pass.dot = member.place(pass.dot, subalign).ok_or_else(too_large)?;
                next += 1;
            }
            Ok::<_, Error>(())
        };
        for content in &script.contents {
            match content {
                Content::Input(_) => place(self, parts.next().unwrap_or(NO_PART))?,
                Content::Assignment(assignment) => {
                    self.assign(assignment)?;
                    has_symbols |= self.assigned.contains(assignment.symbol.as_str());
                }
                Content::Assert(assertion) => _ = assertion.check(self)?,
                Content::Data { size, value, location } => {
                    let value = value.evaluate(self, location)?.address;
                    self.put(index, &value.to_le_bytes()[..usize::from(*size)]);
                }
                Content::Bytes(bytes) => self.put(index, bytes),
                Content::Fill(pattern) => fill = Some(pattern.pattern(self, location)?),
            }
        }
        place(self, NO_PART)?;
        self.current = None;

        let output = &mut self.sections.outputs[index];
        output.size = Some(std::mem::replace(&mut self.dot, dot_before))
            .filter(|&size| size < MAX_SIZE)
            .ok_or_else(too_large)?;
        output.fill = fill;
        output.is_dropped = members.is_empty() && output.size == 0 && !has_symbols;
        output.settle_attributes(&self.sections.members[members.clone()]);
        output.attributes =
            SectionAttributes::scripted(script, (!members.is_empty()).then_some(output.attributes));
        output.attributes.alignment = output.attributes.alignment.max(alignment.unwrap_or(1));
        Ok(())
    }

    fn put(&mut self, output: usize, bytes: &[u8]) {
        if self.is_final {
            let source = Source::Literal(self.sections.literals.len() as u32);
            self.sections.literals.push(bytes.to_vec());
            let member = Member::new(0, source, SectionAttributes::DATA, bytes.len() as u64);
            self.data.push(Member { output: output as u32, offset: self.dot, ..member });
        }
        self.dot += bytes.len() as u64;
    }

    fn input_symbol(&self, name: &str) -> Option<Value> {
        let Definition { position, symbol_ref, symbol_section, value } = self.analysis.definition(name)?;
        let (source, offset) = match symbol_section {
            SymbolSection::Section(section) => (Source::Section(section as u32), value),
            SymbolSection::Common => (Source::Common(symbol_ref as u32), 0),
            SymbolSection::Absolute | SymbolSection::Undefined => return Some(Value::absolute(value)),
        };
        let mut members = self.sections.members.iter();
        let member = members.find(|member| member.file as usize == position && member.source == source)?;
        Some(Value::in_section(
            SectionStart { id: member.output, address: 0 },
            member.offset.wrapping_add(offset),
        ))
    }
}

impl Environment for Pass<'_, '_> {
    fn is_final(&self) -> bool {
        self.is_final
    }

    fn current_section(&self) -> Option<SectionStart> {
        self.current
    }

    fn nearby_section(&self) -> Option<SectionStart> {
        None
    }

    fn dot(&self) -> u64 {
        self.dot
    }

    fn symbol(&self, name: &str) -> Option<Value> {
        self.sections.script_symbols.get(name).copied().or_else(|| self.input_symbol(name))
    }

    fn is_defined(&self, name: &str) -> bool {
        self.assigned.contains(name) || self.input_symbol(name).is_some()
    }

    fn section(&self, name: &str) -> Option<SectionFacts> {
        let (id, output) =
            (0..).zip(&self.sections.outputs).find(|(_, output)| output.name == name.as_bytes())?;
        let start = SectionStart { id, address: 0 };
        Some(SectionFacts {
            start,
            load_address: 0,
            size: output.size,
            alignment: output.attributes.alignment,
        })
    }

    fn region(&self, _name: &str) -> Option<(u64, u64)> {
        None
    }

    fn size_of_headers(&self) -> u64 {
        size_of::<elf::FileHeader>() as u64
    }

    fn max_page_size(&self) -> u64 {
        self.config.max_page_size()
    }

    fn common_page_size(&self) -> u64 {
        self.config.common_page_size()
    }

    fn segment_start(&self, _name: &str) -> Option<u64> {
        None
    }

    fn has_sane_expressions(&self) -> bool {
        self.config.commands.contains(&Command::SaneExpressions)
    }
}
