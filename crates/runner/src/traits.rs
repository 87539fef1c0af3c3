//! Reads a file to tell what kind of tests it holds.

use crate::module::{Framework, Kind, Module};
use anyhow::{Context, Result};
use object::read::elf::{ElfFile, FileHeader};
use object::{Endianness, Object, ObjectSection, ObjectSegment, ReadCache, ReadRef, elf};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// Starts the bytes by which a bare-metal image is told what to run.
pub const IMAGE_MARK: &str = "RELINK_TEST_PLAN:";

/// Strings that give a file away, even a stripped one: the framework's own text where it is linked in, and a
/// symbol where it is a shared library. The first kind that matches wins.
const PROGRAM_MARKS: [(Kind, &[&str]); 6] = [
    (Kind::Program, &["RELINK_TEST_CHANNEL\0"]),
    (Kind::Framework(Framework::Libtest), &["RUST_TEST_TIME_UNIT", "/libtest-mimic-"]),
    (Kind::Framework(Framework::GoogleTest), &["GTEST_SHARD_STATUS_FILE\0", "_ZN7testing4TestC2Ev\0"]),
    (Kind::Framework(Framework::Catch2Version3), &[" is a Catch2 v\0", "_ZN5Catch7AutoRegC1ENS_6Detail"]),
    (
        Kind::Framework(Framework::Catch2Version2),
        &[" is a Catch v\0", "_ZN5Catch7AutoRegC1EPNS_12ITestInvoker"],
    ),
    (Kind::Framework(Framework::Doctest), &["list-test-cases\0", "_ZN7doctest6detail7regTest"]),
];

/// The frameworks that cannot be driven test by test.
const OTHER_MARKS: [(&str, &[&str]); 8] = [
    ("Boost.Test", &["BOOST_TEST_LOG_LEVEL", "libboost_unit_test_framework."]),
    ("Check", &["srunner_run_all\0", "CK_RUN_SUITE\0"]),
    ("cmocka", &["_cmocka_run_group_tests\0", "CMOCKA_MESSAGE_OUTPUT\0"]),
    ("CppUnit", &["N7CppUnit"]),
    ("CppUTest", &["10UtestShell"]),
    ("Criterion", &["libcriterion.so"]),
    ("Qt Test", &["_ZN5QTest5qExec"]),
    ("a framework that prints as GoogleTest does", &["[==========]"]),
];

const INSTRUMENT_MARKS: &[&str] = &[
    "__asan_init\0",
    "__hwasan_init\0",
    "__lsan_init\0",
    "__msan_init\0",
    "__tsan_init\0",
    "liblsan.so.0\0",
    "GCOV_PREFIX\0",
    "__llvm_prf_cnts\0",
];

/// `relink` holds all the other marks, and is the only program to hold this one.
const OWN_MARK: &str = "the marks of test programs, as relink test knows them";

#[derive(Clone, Copy, Default)]
pub struct Traits {
    pub kind: Option<Kind>,
    /// The framework of a test program that has no kind.
    pub other_framework: Option<&'static str>,
    pub is_library: bool,
    /// A shared library, a file of debug info or `relink` itself: nothing that a user would miss in a run.
    pub is_inert: bool,
    pub is_instrumented: bool,
}

impl Traits {
    pub fn of(path: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            // Opening a named pipe would wait for a writer.
            if !fs::metadata(path)?.is_file() {
                return Ok(Self::default());
            }
            let file = ReadCache::new(File::open(path)?);
            match object::FileKind::parse(&file) {
                Ok(object::FileKind::Elf32) => Self::of_elf::<elf::FileHeader32<_>>(&file),
                Ok(object::FileKind::Elf64) => Self::of_elf::<elf::FileHeader64<_>>(&file),
                _ => Ok(Self::default()),
            }
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn module(self, path: PathBuf, kind: Kind) -> Module {
        Module { is_instrumented: self.is_instrumented, ..Module::new(path, kind) }
    }

    fn of_elf<'a, Header: FileHeader<Endian = Endianness>>(data: impl ReadRef<'a>) -> Result<Self> {
        let inert = Self { is_inert: true, ..Self::default() };
        let file = ElfFile::<Header, _>::parse(data)?;
        let Some(form) = relink_loader::Kind::of(&file) else { return Ok(inert) };
        let mut texts = Vec::new();
        for section in file.sections() {
            let name = section.name_bytes()?;
            if name.starts_with(b".rodata") || name == b".dynstr" || name == b".shstrtab" {
                texts.push(section.data()?);
            }
        }
        let holds = |text: &[u8], mark: &str| memchr::memmem::find(text, mark.as_bytes()).is_some();
        let has = |marks: &[&str]| marks.iter().any(|mark| texts.iter().any(|text| holds(text, mark)));
        // A file of separate debug info has the sections, but not their bytes.
        let has_bytes = |name| file.section_by_name(name).map(|section| section.file_range().is_some());
        if has(&[OWN_MARK]) || has_bytes(".text") == Some(false) {
            return Ok(inert);
        }
        let is_instrumented = has(INSTRUMENT_MARKS);
        if form == relink_loader::Kind::Module {
            let kind = (has_bytes("relink_relink_tests_slots") == Some(true)).then_some(Kind::Library);
            return Ok(Self { kind, is_library: true, is_instrumented, ..inert });
        }
        // A firmware's script may put constants in any section.
        let is_image = || {
            form == relink_loader::Kind::StaticProgram
                && file.segments().any(|segment| segment.data().is_ok_and(|bytes| holds(bytes, IMAGE_MARK)))
        };
        let kind = PROGRAM_MARKS.iter().find(|(_, marks)| has(marks)).map(|&(kind, _)| kind);
        let kind = kind.or_else(|| is_image().then_some(Kind::Image));
        let other = OTHER_MARKS.iter().find(|(_, marks)| kind.is_none() && has(marks));
        Ok(Self { kind, other_framework: other.map(|&(name, _)| name), is_instrumented, ..Self::default() })
    }
}
