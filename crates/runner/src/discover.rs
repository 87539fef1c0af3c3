//! Finds the files that hold tests, by reading them. Nothing in a folder is run to find out.

use crate::Launcher;
use anyhow::{Context, Result, bail};
use object::read::elf::{ElfFile, FileHeader};
use object::{Endianness, Object, ObjectSection, ReadCache, ReadRef, elf};
use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// A program that calls `utest_main`.
    Program,
    /// A shared library of tests.
    Library,
    /// A program that answers GoogleTest's flags.
    GoogleTest,
}

pub struct Module {
    pub path: PathBuf,
    pub(crate) kind: Kind,
    /// Whether it has a sanitizer or coverage counters, which report when a process exits.
    pub(crate) is_instrumented: bool,
}

/// The modules named by `paths`, and those within the folders among them, each once. A search passes
/// over the driver and the libraries that supply the code under test.
pub fn discover(paths: &[PathBuf], launcher: &Launcher) -> Result<Vec<Module>> {
    // Not `same_file::Handle`, which holds its file open: there may be more modules than descriptors.
    let identity = |path: &PathBuf| fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()));
    let suppliers: Vec<_> = launcher.suppliers().map(identity).collect();
    let mut modules = Vec::new();
    let mut seen = HashSet::new();
    for path in paths {
        let found = if path.is_dir() {
            search(path)?.into_iter().filter(|module| !suppliers.contains(&identity(&module.path))).collect()
        } else {
            vec![named(path)?]
        };
        if found.is_empty() {
            bail!("{} holds no test program or test library", path.display());
        }
        modules.extend(found.into_iter().filter(|module| seen.insert(identity(&module.path))));
    }
    Ok(modules)
}

/// A file that the user named is run even with no sign of tests: they may be behind a script, or in
/// the libraries that it needs.
fn named(path: &Path) -> Result<Module> {
    let traits = Traits::of(path)?;
    let kind = match traits.kind {
        Some(kind) => kind,
        None if traits.is_library => Kind::Library,
        None if is_executable(path) => Kind::GoogleTest,
        None => bail!("{} is not a program or a shared library", path.display()),
    };
    Ok(Module { path: path.to_owned(), kind, is_instrumented: traits.is_instrumented })
}

fn search(folder: &Path) -> Result<Vec<Module>> {
    // Hidden folders hold state, such as the linker's spare images, and CMakeFiles holds probes.
    let is_searched = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().as_encoded_bytes();
        entry.depth() == 0 || !(name.starts_with(b".") || name == b"CMakeFiles")
    };
    let mut modules = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_searched) {
        let path = entry.with_context(|| format!("cannot search {}", folder.display()))?.into_path();
        if path.is_file()
            && (is_executable(&path) || path.extension().is_some_and(|extension| extension == "so"))
            && let Traits { kind: Some(kind), is_instrumented, .. } = Traits::of(&path)?
        {
            modules.push(Module { path, kind, is_instrumented });
        }
    }
    Ok(modules)
}

fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.mode() & 0o111 != 0)
}

/// Whether the library or program at `path`, if there is one, is instrumented.
pub(crate) fn is_instrumented(path: &Path) -> bool {
    Traits::of(path).is_ok_and(|traits| traits.is_instrumented)
}

/// Strings that give a file away, even a stripped one. In a file each ends in a zero byte.
const PROGRAM_MARKS: &str = "RELINK_TEST_CHANNEL ";
const GOOGLETEST_MARKS: &str = "GTEST_SHARD_STATUS_FILE _ZN7testing4TestC2Ev ";
const INSTRUMENT_MARKS: &str = "__asan_init __hwasan_init __lsan_init __msan_init __tsan_init liblsan.so.0 \
                                GCOV_PREFIX __llvm_prf_cnts ";

#[derive(Default)]
struct Traits {
    kind: Option<Kind>,
    is_library: bool,
    is_instrumented: bool,
}

impl Traits {
    fn of(path: &Path) -> Result<Self> {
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

    fn of_elf<'a, Header: FileHeader<Endian = Endianness>>(data: impl ReadRef<'a>) -> Result<Self> {
        let file = ElfFile::<Header, _>::parse(data)?;
        let Some(form) = relink_loader::Kind::of(&file) else { return Ok(Self::default()) };
        let is_program = form != relink_loader::Kind::Module;
        let mut texts = Vec::new();
        for section in file.sections() {
            let name = section.name_bytes()?;
            if name.starts_with(b".rodata") || name == b".dynstr" || name == b".shstrtab" {
                texts.push(section.data()?);
            }
        }
        let has = |marks: &str| {
            let mut marks = std::hint::black_box(marks).split_whitespace().map(|mark| format!("{mark}\0"));
            marks.any(|mark| texts.iter().any(|text| memchr::memmem::find(text, mark.as_bytes()).is_some()))
        };
        // `relink` holds the marks too, and padding may follow them. It alone holds them as one list.
        if texts.iter().any(|text| memchr::memmem::find(text, GOOGLETEST_MARKS.as_bytes()).is_some()) {
            return Ok(Self::default());
        }
        // A file of separate debug info has the section too, but not its bytes.
        let slots = file.section_by_name("relink_relink_tests_slots");
        let holds_tests = slots.and_then(|slots| slots.file_range()).is_some();
        let kind = match is_program {
            true if has(PROGRAM_MARKS) => Some(Kind::Program),
            true if has(GOOGLETEST_MARKS) => Some(Kind::GoogleTest),
            false if holds_tests => Some(Kind::Library),
            _ => None,
        };
        Ok(Self { kind, is_library: !is_program, is_instrumented: has(INSTRUMENT_MARKS) })
    }
}
