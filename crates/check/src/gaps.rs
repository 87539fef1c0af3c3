//! Says what could not be checked, so that silence is not taken for more than it is.

use crate::code;
use crate::debug::Coverage;
use crate::link::File;
use object::elf;
use rayon::prelude::*;

/// gcc's `-flto` objects are ELF files with nothing in them but the compiler's own format.
pub fn is_intermediate_code(file: &File) -> bool {
    file.elf.symbols.iter().any(|symbol| symbol.name == b"__gnu_lto_slim")
}

/// "a.o", or "a.o and 2 other files".
pub fn name_files<'n>(mut names: impl Iterator<Item = &'n str>) -> Option<String> {
    let first = names.next()?;
    Some(match names.count() {
        0 => first.into(),
        1 => format!("{first} and 1 other file"),
        others => format!("{first} and {others} other files"),
    })
}

pub fn of_files(files: &[&File]) -> Vec<String> {
    let mut gaps = Vec::new();
    let mut add = |applies: &(dyn Fn(&File) -> bool + Sync), cause: &str, unchecked: &str| {
        let names: Vec<_> =
            files.par_iter().filter(|file| applies(file)).map(|file| file.name.as_str()).collect();
        gaps.extend(name_files(names.into_iter()).map(|names| format!("{cause} in {names}: {unchecked}")));
    };
    // A source that the preprocessor has emptied has no types to describe, whatever the options.
    let is_empty = |file: &File| {
        !file.is_shared()
            && file.elf.sections.iter().all(|section| {
                section.size == 0 || !section.has(elf::SHF_ALLOC) || section.kind == elf::SHT_NOTE
            })
    };
    let has = |file: &File, coverage| {
        !is_intermediate_code(file) && file.debug().coverage == coverage && !is_empty(file)
    };
    let everything = "class layouts, enums, declared types and places of definition were not compared";
    add(&is_intermediate_code, "LTO code", "not checked; build without -flto, or add -ffat-lto-objects");
    add(&|file| has(file, Coverage::Absent), "no debug info", &format!("{everything}; compile with -g"));
    add(
        &|file| has(file, Coverage::SplitOffAndLost),
        "split debug info",
        &format!("no .dwo or .dwp file matches it, so {everything}; compile again, and keep the .dwo files"),
    );
    add(
        &|file| has(file, Coverage::LinesOnly),
        "debug info without types",
        "class layouts, enums and declared types were not compared; compile with -g",
    );
    add(
        &|file| !code::can_decode(&file.elf),
        "code for another CPU than x86-64",
        "function bodies, CPU features and shared libraries' constructors were not examined",
    );
    add(
        &|file| has(file, Coverage::Full) && !file.is_shared() && file.is_from_clang(),
        "clang's debug info",
        "it lacks declarations of variables, and of functions at -O0, so most of their types were not compared",
    );
    let has_inline_code = |file: &File| {
        !file.is_c() && !has(file, Coverage::OtherLanguage) && code::functions(&file.elf).next().is_some()
    };
    add(
        &|file| {
            code::can_decode(&file.elf)
                && has_inline_code(file)
                && !file.is_shared()
                && !file.is_unoptimized()
        },
        "optimised code",
        "the bodies of inline functions were not compared; check a -O0 build too",
    );
    gaps.extend(files.iter().filter_map(|file| match &file.debug().coverage {
        Coverage::Damaged(cause) => {
            Some(format!("unreadable debug info in {} ({cause}): {everything}", file.name))
        }
        _ => None,
    }));
    gaps
}
