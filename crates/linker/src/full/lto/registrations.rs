//! Finds the list entries and constructors in intermediate code, so that the archive members that hold them
//! can be force-loaded before anything is compiled.
//!
//! A list's marker symbols are written by inline assembly, which a plugin does not read. So this goes by the
//! names of the functions and variables that `list.h` emits beside them.

use super::{Claims, bitcode, forced};
use crate::config::LinkConfig;
use crate::full::analysis::Analysis;
use crate::full::resolve::resolve;
use crate::input::intermediate_code::SLIM_MARKER;
use crate::input::{Format, InputFile};
use crate::model::naming::key_of;
use crate::model::symbol_ref::SymbolKind;
use foldhash::HashSet;
use relink_diagnostic::{Result, demangle};
use relink_elf::initializers::has_own_initializers;
use relink_elf::inspect::ElfFile;
use relink_sys::plugin::Kind;

/// A file with entries in a list has a static function whose name is this prefix and the list's name.
const HOLDER: &str = "relink_holds_";

/// The names of a file's functions, static ones included. Other names may be among them.
fn function_names(bytes: &[u8]) -> Vec<&[u8]> {
    let Ok(file) = ElfFile::parse(bytes) else { return bitcode::names(bytes).unwrap_or_default() };
    // gcc has a section `.gnu.lto_NAME.NUMBER.HASH` for each.
    let sections = file.sections.iter().filter_map(|section| section.name.strip_prefix(b".gnu.lto_"));
    let functions = sections.filter_map(|name| name.split(|&byte| byte == b'.').next());
    functions.chain(file.symbols.iter().map(|symbol| symbol.name)).collect()
}

pub fn held_lists(bytes: &[u8]) -> Vec<Vec<u8>> {
    let finder = memchr::memmem::Finder::new(HOLDER);
    let list = |name: &[u8]| {
        let name = demangle(name);
        let mut words = name.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        words.find_map(|word| Some(word.trim_start_matches('_').strip_prefix(HOLDER)?.into()))
    };
    function_names(bytes).into_iter().filter(|name| finder.find(name).is_some()).filter_map(list).collect()
}

/// If `symbol` is the start of a list, the name of that list. A file that refers to it walks the list.
pub fn walked_list(symbol: &[u8]) -> Option<&[u8]> {
    let by_section = || symbol.strip_prefix(b"__start_relink_")?.strip_suffix(b"_slots");
    symbol.strip_prefix(b"__relink_begin_").or_else(by_section)
}

fn may_have_initializers(bytes: &[u8]) -> bool {
    if Format::of(bytes) == Format::Bitcode {
        return bitcode::names(bytes).is_none_or(|names| names.contains(&&b"llvm.global_ctors"[..]));
    }
    // Only gcc can tell a constructor in its intermediate code, so assume that a slim object has one.
    is_slim(bytes) || has_own_initializers(bytes)
}

/// Whether a file has intermediate code and no machine code.
pub fn is_slim(bytes: &[u8]) -> bool {
    let is_marked = |file: ElfFile| file.symbols.iter().any(|symbol| symbol.name == SLIM_MARKER);
    Format::of(bytes) == Format::Bitcode || ElfFile::parse(bytes).is_ok_and(is_marked)
}

/// Resolves the link. Under `--keep-initializers`, every claimed member that may have a constructor
/// is loaded, unless it would define something twice. The compiler drops what is of no use.
pub fn analyse(config: &LinkConfig, mut files: Vec<&'static InputFile>, claims: &Claims) -> Result<Analysis> {
    let analysis = Analysis::new(config, resolve(config, &files)?);
    let resolution = &analysis.resolution;
    let is_taken = |key| {
        resolution.find(key).and_then(|symbol_id| resolution.winning_kind(symbol_id))
            == Some(SymbolKind::Strong)
    };
    let (mut defined, mut force_loaded) = (HashSet::default(), foldhash::HashMap::default());
    for (file, reason) in resolution.candidates.iter().zip(&resolution.extract_reasons) {
        let is_open = !reason.is_loaded() && file.source.input.state.keep_initializers;
        let Some(claimed) = claims.behind(&file.source).filter(|_| is_open) else { continue };
        let strong =
            claimed.claim.symbols.iter().filter(|symbol| symbol.kind == Kind::Defined && !symbol.is_in_group);
        let keys: Vec<_> = strong.map(|symbol| key_of(&symbol.name)).collect();
        if may_have_initializers(claimed.source.bytes)
            && !keys.iter().any(|key| is_taken(*key) || defined.contains(key))
        {
            defined.extend(keys);
            force_loaded.insert(std::ptr::from_ref(file.source.input), forced(&file.source));
        }
    }
    if force_loaded.is_empty() {
        return Ok(analysis);
    }
    for file in &mut files {
        *file = force_loaded.get(&std::ptr::from_ref(*file)).unwrap_or(file);
    }
    Ok(Analysis::new(config, resolve(config, &files)?))
}
