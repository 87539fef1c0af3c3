//! Parses a linker script's top level, with `MEMORY`, `PHDRS` and `INCLUDE`.

use crate::expression::{assertion, assignment, bare_assignment, expression, number};
use crate::scanner::{Scanner, Word};
use crate::{
    Assignment, Command, Insert, MemoryRegion, ProgramHeader, RegionAttributes, Script, ScriptInput,
    version_syntax,
};
use object::elf;
use relink_diagnostic::{Error, Result};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAX_INCLUDE_DEPTH: usize = 32;
/// Depth is not limit enough: files that each include the next several times expand exponentially.
const MAX_INCLUDES: usize = 10_000;
const MAX_INCLUDED_BYTES: usize = 64 << 20;

/// Finds the file that `INCLUDE` names, and gives its path and contents.
pub type Include<'a> = dyn FnMut(&Path) -> Result<(PathBuf, Vec<u8>)> + 'a;

/// `path` is for messages. Nothing is read but through `include`.
pub fn parse(path: &Path, text: &[u8], include: &mut Include) -> Result<Script> {
    let open = vec![path.to_owned()];
    let mut parser = Parser { commands: Vec::new(), include, open, includes: 0, included_bytes: 0 };
    parser.items(&mut Scanner::new(path, text), false, &mut Parser::command)?;
    Ok(Script { commands: parser.commands })
}

/// Parses a `--section-ordering-file`.
pub fn parse_section_order(path: &Path, text: &[u8]) -> Result<Command> {
    let include: &mut Include = &mut |_| Err(Error::in_file(path, "INCLUDE is only for scripts"));
    let mut parser =
        Parser { commands: Vec::new(), include, open: Vec::new(), includes: 0, included_bytes: 0 };
    let mut sections = Vec::new();
    parser.items(&mut Scanner::new(path, text), false, &mut |parser, scanner| {
        parser.ordered_section(scanner).map(|section| sections.push(section))
    })?;
    Ok(Command::SectionOrder(sections))
}

/// Parses the value of `--defsym`.
pub fn parse_defsym(text: &[u8]) -> Result<Assignment> {
    let mut scanner = Scanner::new(Path::new("--defsym"), text);
    let assignment =
        bare_assignment(&mut scanner)?.ok_or_else(|| scanner.error("expected SYMBOL=EXPRESSION"))?;
    if scanner.is_at_end() { Ok(assignment) } else { Err(scanner.expected("an operator")) }
}

pub struct Parser<'i, 'f> {
    pub commands: Vec<Command>,
    include: &'i mut Include<'f>,
    /// The files that are being read, outermost first.
    open: Vec<PathBuf>,
    includes: usize,
    included_bytes: usize,
}

type ReadItem<'r, P> = dyn FnMut(&mut P, &mut Scanner) -> Result<()> + 'r;

impl Parser<'_, '_> {
    /// Reads `{ ITEM… }`.
    pub fn block(&mut self, scanner: &mut Scanner, item: &mut ReadItem<Self>) -> Result<()> {
        scanner.expect("{")?;
        self.items(scanner, true, item)
    }

    /// Reads items up to `}`, or else to the end of the file. Any may be an `INCLUDE` of more.
    fn items(&mut self, scanner: &mut Scanner, in_braces: bool, item: &mut ReadItem<Self>) -> Result<()> {
        loop {
            if scanner.is_at_end() || in_braces && scanner.is_at("}") {
                return if in_braces { scanner.expect("}") } else { Ok(()) };
            } else if scanner.peek(Word::Pattern) == b"INCLUDE" {
                self.include(scanner, item)?;
            } else if !scanner.eat(";") {
                item(self, scanner)?;
            }
        }
    }

    fn include(&mut self, scanner: &mut Scanner, item: &mut ReadItem<Self>) -> Result<()> {
        let location = scanner.location();
        scanner.expect("INCLUDE")?;
        let found = self.find_included(&path(scanner)?);
        let (path, text) = found.map_err(|error| error.with_note(format!("included at {location}")))?;
        self.includes += 1;
        self.included_bytes += text.len();
        if self.open.contains(&path) {
            return Err(location.error(format!("{} includes itself", path.display())));
        } else if self.open.len() > MAX_INCLUDE_DEPTH {
            return Err(location.error(format!("INCLUDE is nested more than {MAX_INCLUDE_DEPTH} deep")));
        } else if self.includes > MAX_INCLUDES || self.included_bytes > MAX_INCLUDED_BYTES {
            let mebibytes = MAX_INCLUDED_BYTES >> 20;
            return Err(
                location.error(format!("more than {MAX_INCLUDES} files or {mebibytes} MiB are included"))
            );
        }
        let mut scanner = Scanner::new(&path, &text);
        self.open.push(path);
        self.items(&mut scanner, false, item)?;
        self.open.pop();
        Ok(())
    }

    /// Also tries this script's own `SEARCH_DIR` folders, which the `include` callback does not know of yet.
    fn find_included(&mut self, name: &Path) -> Result<(PathBuf, Vec<u8>)> {
        (self.include)(name).or_else(|error| {
            let found = self.commands.iter().find_map(|command| match command {
                Command::SearchDir(folder) => (self.include)(&folder.join(name)).ok(),
                _ => None,
            });
            found.ok_or(error)
        })
    }

    fn command(&mut self, scanner: &mut Scanner) -> Result<()> {
        let command = if let Some(assignment) = assignment(scanner)? {
            Command::Assignment(assignment)
        } else if let Some(assertion) = assertion(scanner)? {
            Command::Assert(assertion)
        } else if let Some(arguments) = scanner.eat_call(CALLS) {
            let command = arguments(scanner)?;
            self.commands.extend(command);
            return Ok(());
        } else if scanner.eat_keyword("SECTIONS") {
            Command::Sections { statements: self.sections(scanner)?, insert: None }
        } else if scanner.eat_keyword("MEMORY") {
            Command::Memory(self.block_of(scanner, memory_region)?)
        } else if scanner.eat_keyword("PHDRS") {
            Command::ProgramHeaders(self.block_of(scanner, program_header)?)
        } else if scanner.eat_keyword("VERSION") {
            Command::Versions(self.block_of(scanner, version_syntax::node)?)
        } else if scanner.eat_keyword("INSERT") {
            self.insert(scanner)?
        } else if scanner.eat_keyword("FORCE_COMMON_ALLOCATION") {
            Command::ForceCommonAllocation
        } else if scanner.eat_keyword("INHIBIT_COMMON_ALLOCATION") {
            Command::InhibitCommonAllocation
        } else if scanner.eat_keyword("FORCE_GROUP_ALLOCATION") {
            Command::ForceGroupAllocation
        } else {
            return Err(scanner.expected("a linker script command"));
        };
        self.commands.push(command);
        Ok(())
    }

    fn block_of<T>(&mut self, scanner: &mut Scanner, read: fn(&mut Scanner) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.block(scanner, &mut |_, scanner| read(scanner).map(|item| items.push(item)))?;
        Ok(items)
    }

    /// `INSERT` takes every `SECTIONS` since the last `INSERT`.
    fn insert(&mut self, scanner: &mut Scanner) -> Result<Command> {
        let is_after = scanner.eat_one_of(&[("AFTER", true), ("BEFORE", false)]);
        let place = if is_after.ok_or_else(|| scanner.expected("AFTER or BEFORE"))? {
            Insert::After
        } else {
            Insert::Before
        };
        let insert = Some(place(name(scanner)?));
        let is_inserted = |command: &Command| matches!(command, Command::Sections { insert: Some(_), .. });
        let start = self.commands.iter().rposition(is_inserted).map_or(0, |last| last + 1);
        let mut statements = Vec::new();
        for command in self.commands.split_off(start) {
            match command {
                Command::Sections { statements: more, .. } => statements.extend(more),
                other => self.commands.push(other),
            }
        }
        Ok(Command::Sections { statements, insert })
    }
}

/// Reads what follows a command's `(`.
type Arguments = fn(&mut Scanner) -> Result<Option<Command>>;

const CALLS: &[(&str, Arguments)] = &[
    ("INPUT", inputs),
    ("GROUP", inputs),
    ("STARTUP", |scanner| Ok(Some(Command::Startup(scanner.closed(path)?)))),
    ("SEARCH_DIR", |scanner| Ok(Some(Command::SearchDir(scanner.closed(path)?)))),
    ("OUTPUT", |scanner| Ok(Some(Command::Output(scanner.closed(path)?)))),
    ("ENTRY", |scanner| Ok(Some(Command::Entry(scanner.closed(name)?)))),
    ("EXTERN", |scanner| Ok(Some(Command::Extern(scanner.list(name)?)))),
    ("OUTPUT_FORMAT", |scanner| Ok(scanner.list(name)?.pop().map(Command::OutputFormat))),
    ("OUTPUT_ARCH", |scanner| {
        Ok(Some(Command::OutputArch(scanner.closed(|scanner| scanner.text(Word::Pattern, "a processor"))?)))
    }),
    ("TARGET", |scanner| {
        if !scanner.is_at("elf") && !scanner.is_at("\"elf") {
            return Err(scanner.expected("an ELF format").with_hint("use -b binary for raw inputs"));
        }
        scanner.closed(name).map(|_| None)
    }),
    ("REGION_ALIAS", |scanner| {
        let alias = name(scanner)?;
        scanner.expect(",")?;
        Ok(Some(Command::RegionAlias { alias, region: scanner.closed(name)? }))
    }),
    ("NOCROSSREFS", |scanner| {
        Ok(Some(Command::NoCrossReferences { to: None, sections: scanner.list(name)? }))
    }),
    ("NOCROSSREFS_TO", |scanner| {
        let to = Some(name(scanner)?);
        scanner.eat(",");
        Ok(Some(Command::NoCrossReferences { to, sections: scanner.list(name)? }))
    }),
    ("LD_FEATURE", |scanner| {
        if !scanner.eat("\"SANE_EXPR\"") {
            return Err(scanner.expected("\"SANE_EXPR\""));
        }
        scanner.expect(")").map(|()| Some(Command::SaneExpressions))
    }),
];

pub fn name(scanner: &mut Scanner) -> Result<String> {
    scanner.text(Word::Name, "a name")
}

fn path(scanner: &mut Scanner) -> Result<PathBuf> {
    scanner.word(Word::Pattern, "a file name").map(|word| OsStr::from_bytes(word).into())
}

fn inputs(scanner: &mut Scanner) -> Result<Option<Command>> {
    let mut inputs = Vec::new();
    let mut depth = 1usize;
    while depth > 0 {
        if scanner.eat(")") {
            depth -= 1;
        } else if scanner.eat_pair("AS_NEEDED", "(") {
            depth += 1;
        } else if !scanner.eat(",") {
            let word = scanner.word(Word::Pattern, "a file name or ')'")?;
            let library = word.strip_prefix(b"-l");
            let name = OsStr::from_bytes(library.unwrap_or(word)).to_owned();
            inputs.push(ScriptInput { name, is_library: library.is_some(), as_needed: depth > 1 });
        }
    }
    Ok(Some(Command::Inputs(inputs)))
}

fn memory_region(scanner: &mut Scanner) -> Result<MemoryRegion> {
    let location = scanner.location();
    let name = name(scanner)?;
    let mut attributes = [RegionAttributes::default(); 2];
    if scanner.eat("(") {
        let mut side = 0;
        while !scanner.eat(")") {
            let set = &mut attributes[side];
            match scanner.rest().first().map(u8::to_ascii_lowercase) {
                Some(b'r') => set.read_only = true,
                Some(b'w') => set.writable = true,
                Some(b'x') => set.executable = true,
                Some(b'a') => set.allocated = true,
                Some(b'i' | b'l') => set.initialized = true,
                Some(b'!') => side ^= 1,
                _ => return Err(scanner.expected("one of the attributes r, w, x, a, i, l and !")),
            }
            scanner.advance(1);
        }
    }
    scanner.expect(":")?;
    let mut field = |spellings: [&str; 3]| {
        if !spellings.iter().any(|spelling| scanner.eat_pair(spelling, "=")) {
            return Err(scanner.expected(&format!("'{} ='", spellings[0])));
        }
        let value = expression(scanner);
        scanner.eat(",");
        value
    };
    let (origin, length) = (field(["ORIGIN", "org", "o"])?, field(["LENGTH", "len", "l"])?);
    let [accepted, rejected] = attributes;
    Ok(MemoryRegion { name, accepted, rejected, origin, length, location })
}

fn program_header(scanner: &mut Scanner) -> Result<ProgramHeader> {
    const KINDS: &[(&str, u32)] = &[
        ("PT_NULL", elf::PT_NULL),
        ("PT_LOAD", elf::PT_LOAD),
        ("PT_DYNAMIC", elf::PT_DYNAMIC),
        ("PT_INTERP", elf::PT_INTERP),
        ("PT_NOTE", elf::PT_NOTE),
        ("PT_SHLIB", elf::PT_SHLIB),
        ("PT_PHDR", elf::PT_PHDR),
        ("PT_TLS", elf::PT_TLS),
        ("PT_GNU_EH_FRAME", elf::PT_GNU_EH_FRAME),
        ("PT_GNU_STACK", elf::PT_GNU_STACK),
        ("PT_GNU_RELRO", elf::PT_GNU_RELRO),
        ("PT_GNU_PROPERTY", elf::PT_GNU_PROPERTY),
    ];
    let (location, name) = (scanner.location(), name(scanner)?);
    let kind = constant(scanner, KINDS, "a segment type")?;
    let mut header = ProgramHeader { name, kind, location, ..ProgramHeader::default() };
    while !scanner.eat(";") {
        if scanner.eat_keyword("FILEHDR") {
            header.holds_file_header = true;
        } else if scanner.eat_keyword("PHDRS") {
            header.holds_program_headers = true;
        } else if scanner.eat_pair("AT", "(") {
            header.load_address = Some(scanner.closed(expression)?);
        } else if scanner.eat_pair("FLAGS", "(") {
            header.flags = Some(scanner.closed(expression)?);
        } else {
            return Err(scanner.expected("FILEHDR, PHDRS, AT, FLAGS or ';'"));
        }
    }
    Ok(header)
}

/// Reads an ELF constant, by name or by number.
pub fn constant(scanner: &mut Scanner, names: &[(&str, u32)], what: &str) -> Result<u32> {
    let named = scanner.eat_one_of(names);
    let value =
        named.or_else(|| scanner.attempt(|scanner| number(scanner.try_word(Word::Symbol)?)?.try_into().ok()));
    value.ok_or_else(|| scanner.expected(what))
}
