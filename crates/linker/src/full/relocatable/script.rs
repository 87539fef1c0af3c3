//! Runs a script under `-r`, where every section starts at zero and the location counter is an offset.

use super::sections::{Chunk, ChunkKind, MAX_SIZE, Sections, too_large};
use crate::base::id::{ObjectIndex, OutputSectionIndex, PartId};
use crate::config::LinkConfig;
use crate::config::parts::NO_PART;
use crate::full::analysis::{Analysis, Definition};
use crate::model::attributes::SectionAttributes;
use crate::model::object::SymbolSection;
use crate::stages::layout::array_order::SortKeys;
use relink_diagnostic::{Error, Result};
use relink_elf as elf;
use relink_script::{self as script, Content, Environment, SectionPlacement, SectionStart, Statement, Value};
use relink_script::{Interpreter, Provision, Registers};

struct Pass<'a, 'b> {
    config: &'a LinkConfig,
    analysis: &'b Analysis,
    sections: &'b mut Sections<'a>,
    registers: Registers<'a>,
    /// What data commands have added.
    data: Vec<Chunk>,
}

/// Sizes the script's sections, and gives its symbols their values.
pub fn run<'a>(config: &'a LinkConfig, analysis: &Analysis, sections: &mut Sections<'a>) -> Result<()> {
    if config.parts.statements.is_empty() {
        return Ok(());
    }
    sort(config, analysis, &mut sections.chunks);
    let mut pass = Pass { config, analysis, sections, registers: config.registers(false), data: Vec::new() };
    let state = |sections: &Sections| {
        (
            sections.script_symbols.clone(),
            sections.outputs.iter().map(|output| output.size).collect::<Vec<_>>(),
        )
    };
    script::settle(|| {
        let before = state(pass.sections);
        pass.run()?;
        Ok(state(pass.sections) != before)
    })?;
    pass.registers.is_final = true;
    pass.run()?;
    if !pass.data.is_empty() {
        let data = pass.data;
        sections.chunks.extend(data);
        sections.chunks.sort_by_key(|chunk| (chunk.output, chunk.offset, chunk.size));
        sections.find_chunks();
    }
    Ok(())
}

fn sort(config: &LinkConfig, analysis: &Analysis, chunks: &mut [Chunk]) {
    for chunks in chunks.chunk_by_mut(|a, b| a.part == b.part) {
        let description = config.parts.description(chunks[0].part);
        let Some(description) = description.filter(|description| description.is_sorted()) else { continue };
        let sort_keys = |chunk: &Chunk| {
            let object = &analysis.resolution.objects[chunk.file];
            let name = match chunk.kind {
                ChunkKind::Section(section) => object.section_name(section),
                _ => &[],
            };
            (SortKeys::new(description, || Some(object.source), name, chunk.attributes.alignment), *chunk)
        };
        let mut keyed: Vec<_> = chunks.iter().map(sort_keys).collect();
        keyed.sort_by(|a, b| a.0.compare(&b.0, description));
        chunks.iter_mut().zip(keyed).for_each(|(chunk, (_, sorted))| *chunk = sorted);
    }
}

impl<'a> Pass<'a, '_> {
    fn run(&mut self) -> Result<()> {
        let config = self.config;
        self.registers.dot = 0;
        self.registers.assigned.clear();
        let mut parts = config.parts.descriptions().map(|(part, _)| part);
        let mut index = OutputSectionIndex(0);
        for statement in &config.parts.statements {
            self.run_statement(statement)?;
            if let Statement::Section(section) = statement {
                self.lay_out(index, section, &mut parts)?;
                index.0 += 1;
            }
        }
        Ok(())
    }

    fn lay_out(
        &mut self,
        index: OutputSectionIndex,
        script: &'a script::OutputSection,
        parts: &mut impl Iterator<Item = PartId>,
    ) -> Result<()> {
        let location = &script.location;
        let alignment = self.evaluate(&script.align, location)?.filter(|value| value.is_power_of_two());
        let subalign = self.evaluate(&script.subalign, location)?;
        self.registers.fill = script.fill.as_ref().map(|fill| fill.pattern(self, location)).transpose()?;
        let dot_before = std::mem::take(&mut self.registers.dot);
        self.registers.current = Some(SectionStart { id: index.0, address: 0 });
        let chunks = self.sections.outputs[index].chunks.clone();
        let (mut next, mut has_symbols) = (chunks.start, false);
        let mut place = |pass: &mut Self, part: PartId| {
            while let Some(chunk) =
                pass.sections.chunks[..chunks.end].get_mut(next).filter(|next| next.part == part)
            {
                pass.registers.dot = chunk.place(pass.registers.dot, subalign).ok_or_else(too_large)?;
                next += 1;
            }
            Ok::<_, Error>(())
        };
        for content in &script.contents {
            self.run_content(content)?;
            match content {
                Content::Input(_) => place(self, parts.next().unwrap_or(NO_PART))?,
                Content::Assignment(assignment) => {
                    has_symbols |= self.registers.assigned.contains(assignment.symbol.as_str())
                }
                _ => {}
            }
        }
        place(self, NO_PART)?;
        self.registers.current = None;

        let output = &mut self.sections.outputs[index];
        output.size = Some(std::mem::replace(&mut self.registers.dot, dot_before))
            .filter(|&size| size < MAX_SIZE)
            .ok_or_else(too_large)?;
        output.fill = self.registers.fill.take();
        output.is_dropped = chunks.is_empty() && output.size == 0 && !has_symbols;
        output.settle_attributes(&self.sections.chunks[chunks.clone()]);
        output.attributes =
            SectionAttributes::scripted(script, (!chunks.is_empty()).then_some(output.attributes));
        output.attributes.alignment = output.attributes.alignment.max(alignment.unwrap_or(1));
        Ok(())
    }
}

impl<'a> Interpreter<'a> for Pass<'a, '_> {
    /// A gap takes room in the file.
    const MAX_GAP: u64 = 1 << 30;

    fn registers_mut(&mut self) -> &mut Registers<'a> {
        &mut self.registers
    }

    fn provision(&self, name: &str) -> Provision {
        if self.analysis.resolution.winner_of(name).is_some() {
            Provision::Needed
        } else {
            Provision::Unwanted
        }
    }

    fn set_symbol(&mut self, name: &str, value: Option<Value>) {
        self.sections.script_symbols.extend(value.map(|value| (name.to_owned(), value)));
    }

    fn put(&mut self, bytes: Vec<u8>) {
        if let Some(section) = self.registers.current.filter(|_| self.registers.is_final) {
            let kind = ChunkKind::Literal(self.sections.literals.len() as u32);
            let chunk = Chunk::new(ObjectIndex::INTERNAL, kind, SectionAttributes::DATA, bytes.len() as u64);
            self.data.push(Chunk {
                output: OutputSectionIndex(section.id),
                offset: self.registers.dot,
                ..chunk
            });
            self.sections.literals.push(bytes);
        }
    }

    /// Nothing to do: when a section is written, all its gaps get the last fill pattern that it was given.
    fn leave_gap(&mut self, _size: u64) {}
}

impl Environment for Pass<'_, '_> {
    fn registers(&self) -> &Registers<'_> {
        &self.registers
    }

    fn script_symbol(&self, name: &str) -> Option<Value> {
        self.sections.script_symbols.get(name).copied()
    }

    fn input_symbol(&self, name: &str) -> Option<Value> {
        let Definition { object_index, symbol_ref, symbol_section, value } =
            self.analysis.definition(name)?;
        let (kind, offset) = match symbol_section {
            SymbolSection::Section(section) => (ChunkKind::Section(section), value),
            SymbolSection::Common => (ChunkKind::Common(symbol_ref), 0),
            SymbolSection::Absolute | SymbolSection::Undefined => return Some(Value::absolute(value)),
        };
        let mut chunks = self.sections.chunks.iter();
        let chunk = chunks.find(|chunk| chunk.file == object_index && chunk.kind == kind)?;
        Some(Value::in_section(
            SectionStart { id: chunk.output.0, address: 0 },
            chunk.offset.wrapping_add(offset),
        ))
    }

    fn section(&self, name: &str) -> Option<SectionPlacement> {
        let (index, output) =
            self.sections.outputs.enumerated().find(|(_, output)| output.name == name.as_bytes())?;
        let start = SectionStart { id: index.0, address: 0 };
        Some(SectionPlacement {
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
        self.config.arch.encoding().size_of::<elf::FileHeader>()
    }
}
