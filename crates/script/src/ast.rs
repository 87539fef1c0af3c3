//! The syntax tree of a linker script. The parser has already expanded `INCLUDE`, and operators such as `+=`.

use crate::Glob;
use relink_diagnostic::Error;
use std::ffi::OsString;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Script {
    pub commands: Vec<Command>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Command {
    /// `INPUT` or `GROUP`.
    Inputs(Vec<ScriptInput>),
    /// `STARTUP`: an input that goes before all others.
    Startup(PathBuf),
    SearchDir(PathBuf),
    Output(PathBuf),
    /// `OUTPUT_FORMAT`: its only name, or of three the little-endian one.
    OutputFormat(String),
    OutputArch(String),
    Entry(String),
    Extern(Vec<String>),
    Assignment(Assignment),
    Assert(Assertion),
    Memory(Vec<MemoryRegion>),
    RegionAlias {
        alias: String,
        region: String,
    },
    ProgramHeaders(Vec<ProgramHeader>),
    /// With `insert`, these join the default layout. Without, they replace it.
    Sections {
        statements: Vec<Statement>,
        insert: Option<Insert>,
    },
    /// `VERSION`.
    Versions(Vec<VersionNode>),
    /// `NOCROSSREFS`, or with `to`, `NOCROSSREFS_TO`.
    NoCrossReferences {
        to: Option<String>,
        sections: Vec<String>,
    },
    /// `--section-ordering-file`: input descriptions that go first in the output sections of these names.
    SectionOrder(Vec<OutputSection>),
    ForceCommonAllocation,
    InhibitCommonAllocation,
    ForceGroupAllocation,
    /// `LD_FEATURE("SANE_EXPR")`.
    SaneExpressions,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ScriptInput {
    /// A path, or for `-lNAME` the name.
    pub name: OsString,
    pub is_library: bool,
    pub as_needed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Insert {
    After(String),
    Before(String),
    /// After the whole default layout. This is for `SECTIONS` in a script that is given as an input file.
    Last,
}

/// An item of `SECTIONS`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Statement {
    Assignment(Assignment),
    Assert(Assertion),
    Section(Box<OutputSection>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Assignment {
    /// `.` is the location counter.
    pub symbol: String,
    pub value: Expression,
    /// `PROVIDE`: define it only if it is referred to and not otherwise defined.
    pub provide: bool,
    pub hidden: bool,
    pub location: Location,
}

impl Assignment {
    pub fn new(symbol: impl Into<String>, value: Expression) -> Self {
        Self { symbol: symbol.into(), value, provide: false, hidden: false, location: Location::default() }
    }

    pub fn is_dot(&self) -> bool {
        self.symbol == "."
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Assertion {
    pub condition: Expression,
    pub message: String,
    pub location: Location,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct OutputSection {
    pub name: String,
    pub address: Option<Expression>,
    pub no_load: bool,
    pub read_only: bool,
    /// `(INFO)`, `(COPY)`, `(DSECT)` or `(OVERLAY)`.
    pub not_allocated: bool,
    /// `(TYPE = …)`, an `SHT_` value.
    pub section_type: Option<u32>,
    /// `AT(…)`.
    pub load_address: Option<Expression>,
    pub align: Option<Expression>,
    pub align_with_input: bool,
    pub subalign: Option<Expression>,
    pub constraint: Option<Constraint>,
    pub contents: Vec<Content>,
    /// `>REGION`.
    pub region: Option<String>,
    /// `AT>REGION`.
    pub load_region: Option<String>,
    /// `:PHDR`. If empty, those of the section before.
    pub segments: Vec<String>,
    pub fill: Option<Fill>,
    /// It is in an `OVERLAY`, and not the first there. The parser has already made its addresses and symbols
    /// explicit.
    pub joins_overlay: bool,
    pub location: Location,
}

impl Content {
    pub fn is_data(&self) -> bool {
        matches!(self, Self::Data { .. } | Self::Bytes(_))
    }

    /// Whether it is data, or a gap such as `. += 16`.
    pub fn takes_room(&self) -> bool {
        let is_gap = |Assignment { value, .. }: &Assignment| {
            matches!(value, Expression::Binary(BinaryOperator::Add, ..))
        };
        self.is_data()
            || matches!(self, Self::Assignment(assignment) if assignment.is_dot() && is_gap(assignment))
    }
}

impl OutputSection {
    pub fn is_discard(&self) -> bool {
        self.name == "/DISCARD/"
    }

    pub fn inputs(&self) -> impl Iterator<Item = &InputSections> {
        self.contents.iter().filter_map(|content| match content {
            Content::Input(input) => Some(input),
            _ => None,
        })
    }
}

impl Command {
    pub fn output_sections(&self) -> impl Iterator<Item = &OutputSection> {
        let statements = if let Self::Sections { statements, .. } = self { &statements[..] } else { &[] };
        statements.iter().filter_map(|statement| match statement {
            Statement::Section(section) => Some(&**section),
            _ => None,
        })
    }

    pub fn output_sections_mut(&mut self) -> impl Iterator<Item = &mut OutputSection> {
        let statements =
            if let Self::Sections { statements, .. } = self { &mut statements[..] } else { &mut [] };
        statements.iter_mut().filter_map(|statement| match statement {
            Statement::Section(section) => Some(&mut **section),
            _ => None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Constraint {
    OnlyIfReadOnly,
    OnlyIfWritable,
}

/// An item inside an output section.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Content {
    Input(InputSections),
    Assignment(Assignment),
    Assert(Assertion),
    /// `BYTE`, `SHORT`, `LONG`, `QUAD` or `SQUAD`: `size` is 1, 2, 4 or 8.
    Data {
        size: u8,
        value: Expression,
        location: Location,
    },
    /// `ASCIZ`, with its terminator.
    Bytes(Vec<u8>),
    Fill(Fill),
    /// `LINKER_VERSION`. It writes nothing, unless the linker replaces it with `Bytes`.
    LinkerVersion,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fill {
    /// A plain hexadecimal number: as many bytes as were written, in that order.
    Bytes(Vec<u8>),
    /// Its low four bytes, big-endian.
    Expression(Expression),
}

/// `FILE(SECTIONS…)`. A section that matches any of the patterns is taken, in input order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct InputSections {
    pub file: FilePattern,
    pub sort_files: bool,
    pub patterns: Vec<SectionPattern>,
    pub keep: bool,
    /// `INPUT_SECTION_FLAGS`: `SHF_` bits that must be set, and that must be clear.
    pub with_flags: u64,
    pub without_flags: u64,
}

impl InputSections {
    /// Whether one of its patterns takes a section whose name matches: its file and its flags decide.
    pub fn admits(&self, pattern: &SectionPattern, flags: u64, file: &[u8], archive: Option<&[u8]>) -> bool {
        self.file.matches(file, archive)
            && !pattern.excluded_files.iter().any(|excluded| excluded.excludes(file, archive))
            && flags & self.with_flags == self.with_flags
            && flags & self.without_flags == 0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SectionPattern {
    /// Common symbols are in a section named `COMMON`.
    pub name: Glob,
    /// `EXCLUDE_FILE`, including one written before the file pattern.
    pub excluded_files: Vec<FilePattern>,
    /// At most two keys, the major one first.
    pub sort: Vec<SortKey>,
    pub reverse: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SortKey {
    Name,
    /// Largest first.
    Alignment,
    InitPriority,
    /// `SORT_NONE`: not even under `--sort-section`.
    None,
}

/// The default matches every file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FilePattern {
    Name(Glob),
    /// `ARCHIVE:MEMBER`, or `ARCHIVE:` for all its members.
    Member {
        archive: Glob,
        member: Glob,
    },
    /// `:FILE`.
    NotInArchive(Glob),
}

impl Default for FilePattern {
    fn default() -> Self {
        Self::Name(Glob::default())
    }
}

impl FilePattern {
    /// `file` is an object's path, or the name of a member of `archive`. Without a colon, only an archive's
    /// exact path stands for its members.
    pub fn matches(&self, file: &[u8], archive: Option<&[u8]>) -> bool {
        match self {
            Self::Name(name) => name.matches(file) || archive.is_some() && name.exact() == archive,
            Self::Member { archive: name, member } => {
                archive.is_some_and(|path| name.matches(path)) && member.matches(file)
            }
            Self::NotInArchive(name) => archive.is_none() && name.matches(file),
        }
    }

    /// The same in `EXCLUDE_FILE`, where a wildcard may stand for an archive too.
    fn excludes(&self, file: &[u8], archive: Option<&[u8]>) -> bool {
        self.matches(file, archive)
            || matches!((self, archive), (Self::Name(name), Some(path)) if name.matches(path))
    }

    pub fn matches_everything(&self) -> bool {
        matches!(self, Self::Name(name) if name.matches_everything())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MemoryRegion {
    pub name: String,
    /// A section that names no region goes here if it has any of these attributes, and none of `rejected`.
    pub accepted: RegionAttributes,
    pub rejected: RegionAttributes,
    pub origin: Expression,
    pub length: Expression,
    pub location: Location,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RegionAttributes {
    pub read_only: bool,
    pub writable: bool,
    pub executable: bool,
    pub allocated: bool,
    pub initialized: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ProgramHeader {
    pub name: String,
    /// A `PT_` value.
    pub kind: u32,
    pub holds_file_header: bool,
    pub holds_program_headers: bool,
    pub load_address: Option<Expression>,
    pub flags: Option<Expression>,
    pub location: Location,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expression {
    Number(u64),
    Dot,
    Symbol(String),
    Unary(UnaryOperator, Box<Expression>),
    /// `ALIGN(n)` and `NEXT(n)` are `Binary(Align, Dot, n)`.
    Binary(BinaryOperator, Box<Expression>, Box<Expression>),
    Conditional(Box<Expression>, Box<Expression>, Box<Expression>),
    Defined(String),
    Section(SectionProperty, String),
    Origin(String),
    Length(String),
    SizeOfHeaders,
    MaxPageSize,
    CommonPageSize,
    SegmentStart(String, Box<Expression>),
    /// The maximum and the common page size.
    DataSegmentAlign(Box<Expression>, Box<Expression>),
    /// An offset, and an address.
    DataSegmentRelroEnd(Box<Expression>, Box<Expression>),
    DataSegmentEnd(Box<Expression>),
    Assert(Box<Assertion>),
}

impl Expression {
    pub fn binary(operator: BinaryOperator, left: Self, right: Self) -> Self {
        Self::Binary(operator, Box::new(left), Box::new(right))
    }

    /// Calls `visit` with the expression and with every expression inside it.
    fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        match self {
            Self::Unary(_, only) | Self::SegmentStart(_, only) | Self::DataSegmentEnd(only) => {
                only.walk(visit)
            }
            Self::Binary(_, a, b) | Self::DataSegmentAlign(a, b) | Self::DataSegmentRelroEnd(a, b) => {
                [a, b].into_iter().for_each(|part| part.walk(visit));
            }
            Self::Conditional(a, b, c) => [a, b, c].into_iter().for_each(|part| part.walk(visit)),
            Self::Assert(assertion) => assertion.condition.walk(visit),
            _ => {}
        }
    }

    /// Calls `visit` with each symbol that it names, and whether it needs that symbol's value. `DEFINED` does not.
    pub fn for_each_symbol<'a>(&'a self, visit: &mut impl FnMut(&'a str, bool)) {
        self.walk(&mut |part| match part {
            Self::Symbol(name) => visit(name, true),
            Self::Defined(name) => visit(name, false),
            _ => {}
        });
    }

    /// Whether its value depends on the location counter.
    pub fn reads_dot(&self) -> bool {
        let mut reads_dot = false;
        self.walk(&mut |part| reads_dot |= *part == Self::Dot);
        reads_dot
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SectionProperty {
    Address,
    LoadAddress,
    Size,
    Alignment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOperator {
    Negate,
    Not,
    Complement,
    Absolute,
    Log2Ceiling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOperator {
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    ShiftLeft,
    ShiftRight,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    And,
    Xor,
    Or,
    LogicalAnd,
    LogicalOr,
    Min,
    Max,
    Align,
}

/// One `NAME { … } PARENTS;` of a version script.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct VersionNode {
    /// Empty for the anonymous node.
    pub name: String,
    pub parents: Vec<String>,
    pub globals: Vec<SymbolPattern>,
    pub locals: Vec<SymbolPattern>,
    pub location: Location,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SymbolPattern {
    pub glob: Glob,
    /// Inside `extern "C++"`: it is matched against demangled names.
    pub is_cxx: bool,
}

/// A place in a script, for errors. It takes no part in comparing or hashing, so that moving a
/// script or editing its comments changes nothing. The default is the built-in layout.
#[derive(Clone, Debug, Default)]
pub struct Location {
    pub file: Option<Arc<Path>>,
    pub line: u32,
    pub column: u32,
}

impl Location {
    /// "FILE:LINE:COLUMN: CAUSE".
    pub fn error(&self, cause: impl fmt::Display) -> Error {
        Error::new(format!("{self}: {cause}"))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.file {
            Some(file) => write!(formatter, "{}:{}:{}", file.display(), self.line, self.column),
            None => formatter.write_str("the default layout"),
        }
    }
}

impl PartialEq for Location {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Location {}

impl Hash for Location {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
