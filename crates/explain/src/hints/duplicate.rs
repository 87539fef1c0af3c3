//! Why a symbol is defined twice.

use super::near_miss::identifier;
use super::source_definitions::{Definition, Kind, Outlines};
use super::{HintFile, Problem};
use foldhash::HashMap;
use relink_elf::inspect::{ElfFile, Symbol};
use relink_elf::source_line::{SourceLine, SourceLines};
use std::path::Path;

/// A hint, or none, for each duplicate symbol. `Problem::files` are those that define it.
pub fn for_duplicates(problems: &[Problem], files: &[HintFile]) -> Vec<Option<String>> {
    let mut outlines = Outlines::default();
    let mut objects: HashMap<usize, Option<Object>> = HashMap::default();
    let hint = |problem: &Problem| {
        let &[first, second, ..] = &problem.files[..] else { return None };
        let mut look_in = |file: usize| {
            let object = objects.entry(file).or_insert_with(|| Object::new(files[file].bytes)).as_ref()?;
            let mut definitions = outlines.find(file, files[file].bytes, identifier(problem.name));
            // C++ allows an inline function to be defined many times, so such an overload cannot be the cause.
            definitions
                .retain(|found| !matches!(found.kind, Kind::Class(_)) && (object.is_c || !found.is_inline));
            object.describe(problem.name, definitions)
        };
        explain(&look_in(first)?, &look_in(second)?)
    };
    problems.iter().map(hint).collect()
}

struct Object<'a> {
    globals: HashMap<&'a [u8], Symbol<'a>>,
    lines: SourceLines<'a>,
    is_c: bool,
}

/// What is known of one of the definitions.
struct Side {
    is_c: bool,
    is_function: bool,
    in_debug_info: Option<SourceLine>,
    in_source: Vec<Definition>,
}

impl<'a> Object<'a> {
    fn new(bytes: &'a [u8]) -> Option<Self> {
        let file = ElfFile::parse(bytes).ok()?;
        let globals = file.symbols.iter().filter(|symbol| symbol.is_defined && !symbol.is_local());
        Some(Self {
            globals: globals.map(|symbol| (symbol.name, *symbol)).collect(),
            lines: SourceLines::new(bytes),
            is_c: file.source_name().is_some_and(|name| name.ends_with(b".c")),
        })
    }

    fn describe(&self, name: &[u8], in_source: Vec<Definition>) -> Option<Side> {
        let symbol = self.globals.get(name)?;
        let in_debug_info = self.lines.find(symbol.section? as usize, symbol.value);
        Some(Side { is_c: self.is_c, is_function: symbol.is_function(), in_debug_info, in_source })
    }
}

fn is_header(path: &Path) -> bool {
    !path.extension().is_some_and(|extension| {
        ["c", "cc", "cpp", "cxx", "C", "s", "S", "rs"].iter().any(|known| extension == *known)
    })
}

fn explain(a: &Side, b: &Side) -> Option<String> {
    let shared = a
        .in_source
        .iter()
        .find(|one| b.in_source.iter().any(|other| (&one.path, one.line) == (&other.path, other.line)));
    if let Some(inline) = shared.filter(|found| found.is_inline) {
        return Some(if inline.is_extern {
            format!(
                "{inline} defines it as `extern inline`, which in C99 and later is an external definition in every \
                 file that includes it; write plain `inline` there and `extern inline` in one C file, or use `static inline`"
            )
        } else {
            format!(
                "{inline} defines it as `inline`, which is an external definition under -fgnu89-inline, and in every \
                 file that also declares it `extern` or without `inline`; keep such a declaration in one C file, or use `static inline`"
            )
        });
    }
    let (place, path) = match (&a.in_debug_info, &b.in_debug_info, shared) {
        (Some(one), Some(other), _)
            if (one.file.file_name(), one.line) != (other.file.file_name(), other.line) =>
        {
            return None;
        }
        (_, _, Some(shared)) => (shared.to_string(), &*shared.path),
        (Some(one), Some(_), None) if is_header(&one.file) => (one.to_string(), &*one.file),
        _ => return None,
    };
    if !is_header(path) {
        return Some(format!("both come from {place}, so that file is compiled or included twice"));
    }
    let remedy = match (a.is_function, a.is_c || b.is_c) {
        (true, true) => "make it `static inline`, or move its body to one source file",
        (true, false) => "make it `inline`, or move its body to one source file",
        (false, true) => "declare it `extern` there, and define it in one source file",
        (false, false) => "make it `inline`, or declare it `extern` there and define it in one source file",
    };
    Some(format!("it is defined in a header, at {place}, and so in every file that includes that; {remedy}"))
}
