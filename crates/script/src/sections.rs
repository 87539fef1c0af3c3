//! Parses the `SECTIONS` command.

use crate::commands::{Parser, constant, name};
use crate::expression::{assertion, assignment, expression};
use crate::scanner::{Scanner, Word, hexadecimal_bytes};
use crate::{
    Assignment, BinaryOperator, Command, Constraint, Content, Expression, FilePattern, Fill, Glob,
    InputSections, OutputSection, SectionPattern, SectionProperty, SortKey, Statement,
};
use object::elf;
use relink_diagnostic::Result;

impl Parser<'_, '_> {
    pub fn sections(&mut self, scanner: &mut Scanner) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        self.block(scanner, &mut |parser, scanner| {
            if let Some(assignment) = assignment(scanner)? {
                statements.push(Statement::Assignment(assignment));
            } else if let Some(assertion) = assertion(scanner)? {
                statements.push(Statement::Assert(assertion));
            } else if scanner.eat_pair("ENTRY", "(") {
                parser.commands.push(Command::Entry(scanner.closed(name)?));
            } else if scanner.peek(Word::Name) == b"OVERLAY" {
                parser.overlay(scanner, &mut statements)?;
            } else {
                let mut section = section_start(scanner)?;
                address_and_type(scanner, &mut section)?;
                attributes_before(scanner, &mut section)?;
                parser.section_body(scanner, &mut section)?;
                statements.push(Statement::Section(Box::new(section)));
            }
            Ok(())
        })?;
        Ok(statements)
    }

    /// Reads `NAME : { INPUTS… }`.
    pub fn ordered_section(&mut self, scanner: &mut Scanner) -> Result<OutputSection> {
        let mut section = section_start(scanner)?;
        scanner.expect(":")?;
        self.block(scanner, &mut |_, scanner| content(scanner).map(|item| section.contents.extend(item)))?;
        if section.inputs().count() < section.contents.len() {
            return Err(section.location.error("only patterns of input sections can be ordered"));
        }
        Ok(section)
    }

    fn section_body(&mut self, scanner: &mut Scanner, section: &mut OutputSection) -> Result<()> {
        self.block(scanner, &mut |_, scanner| content(scanner).map(|item| section.contents.extend(item)))?;
        attributes_after(scanner, section)
    }

    /// Expands an `OVERLAY` into sections that share an address and are loaded one after another.
    fn overlay(&mut self, scanner: &mut Scanner, statements: &mut Vec<Statement>) -> Result<()> {
        let mut whole = section_start(scanner)?;
        address_and_type(scanner, &mut whole)?;
        let is_isolated = scanner.eat_keyword("NOCROSSREFS");
        attributes_before(scanner, &mut whole)?;
        let mut members = Vec::new();
        scanner.expect("{")?;
        while !scanner.eat("}") {
            let mut member = section_start(scanner)?;
            self.section_body(scanner, &mut member)?;
            members.push(member);
        }
        attributes_after(scanner, &mut whole)?;

        let names: Vec<String> = members.iter().map(|member| member.name.clone()).collect();
        let start = |property, name: &str| Expression::Section(property, name.to_owned());
        let end = |property, name: &str| {
            Expression::binary(BinaryOperator::Add, start(property, name), start(SectionProperty::Size, name))
        };
        let assign = |symbol: String, value| {
            let location = whole.location.clone();
            Statement::Assignment(Assignment { symbol, value, provide: true, hidden: false, location })
        };
        for (index, member) in members.into_iter().enumerate() {
            let mut section = OutputSection {
                name: member.name,
                contents: member.contents,
                segments: if member.segments.is_empty() { whole.segments.clone() } else { member.segments },
                fill: member.fill.or_else(|| whole.fill.clone()),
                joins_overlay: index > 0,
                location: member.location,
                ..whole.clone()
            };
            if index > 0 {
                section.address = Some(start(SectionProperty::Address, &names[0]));
                if section.load_region.is_none() {
                    section.load_address = Some(end(SectionProperty::LoadAddress, &names[index - 1]));
                }
            }
            statements.push(Statement::Section(Box::new(section)));
        }
        for name in &names {
            let stem =
                name.replace(|character: char| !character.is_ascii_alphanumeric() && character != '_', "");
            statements.extend([
                assign(format!("__load_start_{stem}"), start(SectionProperty::LoadAddress, name)),
                assign(format!("__load_stop_{stem}"), end(SectionProperty::LoadAddress, name)),
            ]);
        }
        if is_isolated {
            self.commands.push(Command::NoCrossReferences { to: None, sections: names });
        }
        Ok(())
    }
}

fn section_start(scanner: &mut Scanner) -> Result<OutputSection> {
    let location = scanner.location();
    let name = scanner.text(Word::Name, "an output section or an assignment")?;
    Ok(OutputSection { name, location, ..OutputSection::default() })
}

/// `[ADDRESS] [(TYPE)] :`
fn address_and_type(scanner: &mut Scanner, section: &mut OutputSection) -> Result<()> {
    if !section_type(scanner, section)? && !scanner.is_at(":") {
        if scanner.is_at("{") {
            return Err(scanner.expected("':'"));
        }
        section.address = Some(expression(scanner)?);
        section_type(scanner, section)?;
    }
    scanner.expect(":")
}

/// Reads a type in parentheses, if one is next. An address may start with a parenthesis too.
fn section_type(scanner: &mut Scanner, section: &mut OutputSection) -> Result<bool> {
    const TYPES: &[(&str, u32)] = &[
        ("SHT_PROGBITS", elf::SHT_PROGBITS),
        ("SHT_STRTAB", elf::SHT_STRTAB),
        ("SHT_NOTE", elf::SHT_NOTE),
        ("SHT_NOBITS", elf::SHT_NOBITS),
        ("SHT_INIT_ARRAY", elf::SHT_INIT_ARRAY),
        ("SHT_FINI_ARRAY", elf::SHT_FINI_ARRAY),
        ("SHT_PREINIT_ARRAY", elf::SHT_PREINIT_ARRAY),
    ];
    let explicit = |scanner: &mut Scanner| {
        scanner.expect("=")?;
        constant(scanner, TYPES, "a section type").map(Some)
    };
    let keywords = ["NOLOAD", "READONLY", "TYPE", "INFO", "COPY", "DSECT", "OVERLAY"];
    let keyword = scanner.attempt(|scanner| {
        scanner.eat("(").then_some(())?;
        keywords.into_iter().find(|keyword| scanner.eat_keyword(keyword)).or(scanner.is_at(")").then_some(""))
    });
    match keyword {
        None => return Ok(false),
        Some("") => {}
        Some("NOLOAD") => section.no_load = true,
        Some("TYPE") => section.section_type = explicit(scanner)?,
        Some("READONLY") => {
            section.read_only = true;
            if scanner.eat("(") {
                scanner.expect("TYPE")?;
                section.section_type = scanner.closed(explicit)?;
            }
        }
        Some(_) => section.not_allocated = true,
    }
    scanner.expect(")").map(|()| true)
}

/// What stands between `:` and `{`.
fn attributes_before(scanner: &mut Scanner, section: &mut OutputSection) -> Result<()> {
    let constraints =
        [("ONLY_IF_RO", Constraint::OnlyIfReadOnly), ("ONLY_IF_RW", Constraint::OnlyIfWritable)];
    loop {
        if scanner.eat_pair("AT", "(") {
            section.load_address = Some(scanner.closed(expression)?);
        } else if scanner.eat_pair("ALIGN", "(") {
            section.align = Some(scanner.closed(expression)?);
        } else if scanner.eat_pair("SUBALIGN", "(") {
            section.subalign = Some(scanner.closed(expression)?);
        } else if scanner.eat_keyword("ALIGN_WITH_INPUT") {
            section.align_with_input = true;
        } else if let Some(constraint) = scanner.eat_one_of(&constraints) {
            section.constraint = Some(constraint);
        } else {
            return Ok(());
        }
    }
}

/// What follows `}`.
fn attributes_after(scanner: &mut Scanner, section: &mut OutputSection) -> Result<()> {
    loop {
        if scanner.eat(">") {
            section.region = Some(name(scanner)?);
        } else if scanner.eat_pair("AT", ">") {
            if section.load_address.is_some() {
                return Err(scanner.error("section has both a load address and a load region"));
            }
            section.load_region = Some(name(scanner)?);
        } else if scanner.eat(":") {
            section.segments.push(name(scanner)?);
        } else if scanner.eat("=") {
            section.fill = Some(fill(scanner)?);
        } else {
            scanner.eat(",");
            return Ok(());
        }
    }
}

fn fill(scanner: &mut Scanner) -> Result<Fill> {
    let plain = scanner.attempt(|scanner| {
        let [b'0', b'x' | b'X', digits @ ..] = scanner.try_word(Word::Symbol)? else { return None };
        let has_operator = scanner.rest().first().is_some_and(|next| b"+-*/%&|^<>=!?".contains(next));
        hexadecimal_bytes(digits).filter(|_| !has_operator || scanner.is_at("/DISCARD/"))
    });
    plain.map_or_else(|| expression(scanner).map(Fill::Expression), |bytes| Ok(Fill::Bytes(bytes)))
}

/// `None` for the keywords that mean nothing in ELF.
fn content(scanner: &mut Scanner) -> Result<Option<Content>> {
    let location = scanner.location();
    let sizes = [("BYTE", 1), ("SHORT", 2), ("LONG", 4), ("QUAD", 8), ("SQUAD", 8)];
    let sorted_constructors = |scanner: &mut Scanner| {
        (scanner.eat_call(SORTS).is_some() && scanner.eat_pair("CONSTRUCTORS", ")")).then_some(())
    };
    Ok(Some(if let Some(assignment) = assignment(scanner)? {
        Content::Assignment(assignment)
    } else if let Some(assertion) = assertion(scanner)? {
        Content::Assert(assertion)
    } else if let Some(size) = scanner.eat_call(&sizes) {
        Content::Data { size, value: scanner.closed(expression)?, location }
    } else if scanner.eat_pair("FILL", "(") {
        Content::Fill(scanner.closed(fill)?)
    } else if scanner.eat_keyword("ASCIZ") {
        Content::Bytes(terminated_string(scanner.word(Word::Name, "a string")?))
    } else if scanner.eat_keyword("LINKER_VERSION") {
        Content::LinkerVersion
    } else if scanner.eat_keyword("CONSTRUCTORS") || scanner.attempt(sorted_constructors).is_some() {
        return Ok(None);
    } else if scanner.eat_pair("KEEP", "(") {
        Content::Input(InputSections { keep: true, ..scanner.closed(input_sections)? })
    } else {
        Content::Input(input_sections(scanner)?)
    }))
}

/// Expands `\n`, `\r`, `\t` and octal escapes, and adds a zero.
fn terminated_string(mut text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        let (byte, length) = match text {
            [] => return [&bytes[..], &[0]].concat(),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'0'..=b'7', ..] => {
                let digits = text[1..].iter().take(3).take_while(|digit| matches!(digit, b'0'..=b'7'));
                digits.fold((0u8, 1), |(byte, length), digit| (byte << 3 | (digit - b'0'), length + 1))
            }
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        text = &text[length..];
    }
}

/// `REVERSE` has no key of its own.
const SORTS: &[(&str, Option<SortKey>)] = &[
    ("SORT", Some(SortKey::Name)),
    ("SORT_BY_NAME", Some(SortKey::Name)),
    ("SORT_BY_ALIGNMENT", Some(SortKey::Alignment)),
    ("SORT_BY_INIT_PRIORITY", Some(SortKey::InitPriority)),
    ("SORT_NONE", Some(SortKey::None)),
    ("REVERSE", None),
];

fn input_sections(scanner: &mut Scanner) -> Result<InputSections> {
    let mut input = InputSections::default();
    if scanner.eat_pair("INPUT_SECTION_FLAGS", "(") {
        section_flags(scanner, &mut input)?;
    }
    let location = scanner.location();
    let (file, around_file) = wrapped_pattern(scanner)?;
    input.file = file_pattern(file);
    input.sort_files = match (&around_file.sort[..], around_file.reverse) {
        ([] | [SortKey::None], false) => false,
        ([SortKey::Name], false) => true,
        _ => return Err(location.error("files can be sorted only by name")),
    };
    input.patterns = if scanner.eat("(") {
        scanner.list(|scanner| {
            let (name, pattern) = wrapped_pattern(scanner)?;
            Ok(SectionPattern { name: Glob::new(name), ..pattern })
        })?
    } else {
        vec![SectionPattern::default()]
    };
    for pattern in &mut input.patterns {
        pattern.excluded_files.extend_from_slice(&around_file.excluded_files);
    }
    Ok(input)
}

/// Reads a pattern of files or sections, and the sorting and exclusions around it.
fn wrapped_pattern<'a>(scanner: &mut Scanner<'a>) -> Result<(&'a [u8], SectionPattern)> {
    let mut pattern = SectionPattern::default();
    let mut depth = 0;
    loop {
        if scanner.eat_pair("EXCLUDE_FILE", "(") {
            let files =
                scanner.list(|scanner| scanner.word(Word::Pattern, "a file pattern").map(file_pattern))?;
            pattern.excluded_files.extend(files);
        } else if let Some(key) = scanner.eat_call(SORTS) {
            depth += 1;
            pattern.reverse |= key.is_none();
            pattern.sort.extend(key);
            if pattern.sort.len() > 2 {
                return Err(scanner.error("sorting commands nest at most two deep"));
            }
        } else {
            break;
        }
    }
    pattern.sort.dedup();
    if pattern.reverse && pattern.sort.is_empty() {
        pattern.sort.push(SortKey::Name);
    }
    let word = scanner.word(Word::Pattern, "a pattern")?;
    (0..depth).try_for_each(|_| scanner.expect(")"))?;
    Ok((word, pattern))
}

fn file_pattern(word: &[u8]) -> FilePattern {
    match memchr::memchr(b':', word).map(|colon| (&word[..colon], &word[colon + 1..])) {
        None => FilePattern::Name(Glob::new(word)),
        Some(([], file)) => FilePattern::NotInArchive(Glob::new(file)),
        Some((archive, [])) => FilePattern::Member { archive: Glob::new(archive), member: Glob::default() },
        Some((archive, member)) => {
            FilePattern::Member { archive: Glob::new(archive), member: Glob::new(member) }
        }
    }
}

fn section_flags(scanner: &mut Scanner, input: &mut InputSections) -> Result<()> {
    const FLAGS: &[(&str, u32)] = &[
        ("SHF_WRITE", elf::SHF_WRITE),
        ("SHF_ALLOC", elf::SHF_ALLOC),
        ("SHF_EXECINSTR", elf::SHF_EXECINSTR),
        ("SHF_MERGE", elf::SHF_MERGE),
        ("SHF_STRINGS", elf::SHF_STRINGS),
        ("SHF_INFO_LINK", elf::SHF_INFO_LINK),
        ("SHF_LINK_ORDER", elf::SHF_LINK_ORDER),
        ("SHF_OS_NONCONFORMING", elf::SHF_OS_NONCONFORMING),
        ("SHF_GROUP", elf::SHF_GROUP),
        ("SHF_TLS", elf::SHF_TLS),
        ("SHF_COMPRESSED", elf::SHF_COMPRESSED),
        ("SHF_GNU_RETAIN", elf::SHF_GNU_RETAIN),
        ("SHF_EXCLUDE", elf::SHF_EXCLUDE),
    ];
    loop {
        let flags = if scanner.eat("!") { &mut input.without_flags } else { &mut input.with_flags };
        *flags |= u64::from(constant(scanner, FLAGS, "a section flag")?);
        if !scanner.eat("&") {
            return scanner.expect(")");
        }
    }
}
