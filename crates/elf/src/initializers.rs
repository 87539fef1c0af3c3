//! What `--keep-initializers` keeps: objects that have static constructors of their own.
//!
//! Before gcc 13, including `<iostream>` puts a `std::ios_base::Init` in each object. The compiler
//! merges it into one function with the object's real constructors, so the only way to tell them
//! apart is by what that function refers to.

use crate::arch::Reference;
use crate::inspect::{ElfFile, Pointee, Relocation, Section, Symbol};
use object::elf;

/// Whether an object has static constructors other than the standard library's and those of
/// sanitizers and coverage tools. False for anything that is not an ELF object.
pub fn has_own_initializers(object: &[u8]) -> bool {
    ElfFile::parse(object).is_ok_and(|file| !own_initializers(&file).is_empty())
}

/// The symbol indexes of the functions that do the object's own start-up work. The null symbol
/// stands for a constructor that has no symbol.
pub fn own_initializers(file: &ElfFile) -> Vec<usize> {
    let mut own = Vec::new();
    let mut has_generated = false;
    for section in file.sections.iter().filter(|section| is_initializer_table(section)) {
        for relocation in section.relocations() {
            let index = match file.pointee(section, &relocation) {
                Some(Pointee::Symbol { index, .. }) => index,
                _ => 0,
            };
            match file.symbols.get(index).map_or(&b""[..], |symbol| symbol.name) {
                name if is_generated(name) => has_generated = true,
                name if is_instrumentation(name) => {}
                _ => own.push(index),
            }
        }
    }
    // A generated function may call another with no relocation to show it, so look at them all.
    if has_generated {
        let symbols = file.symbols.iter().enumerate();
        let generated = symbols.filter(|(_, symbol)| symbol.is_function() && is_generated(symbol.name));
        own.extend(generated.filter(|(_, function)| does_own_work(file, function)).map(|(index, _)| index));
    }
    own
}

pub fn is_initializer_table(section: &Section) -> bool {
    matches!(section.kind, elf::SHT_INIT_ARRAY | elf::SHT_PREINIT_ARRAY)
        || starts_with_any(section.name, &[".init_array", ".ctors"])
}

/// Whether a compiler made this function to initialise C++ variables.
pub fn is_generated(name: &[u8]) -> bool {
    let prefixes =
        ["_GLOBAL__sub_I_", "_GLOBAL__I_", "__cxx_global_var_init", "_Z41__static_initialization_"];
    starts_with_any(name, &prefixes) && !is_instrumentation(name)
}

/// Whether a name belongs to a sanitizer, a profiler or the stack protector.
pub fn is_instrumentation(name: &[u8]) -> bool {
    const PREFIXES: &[&str] = &[
        "_sub_I_",
        "_GLOBAL__sub_I_00099_",
        "_GLOBAL__sub_I_00100_",
        "asan.",
        "hwasan.",
        "msan.",
        "tsan.",
        "sancov.",
        "__asan_",
        "___asan_",
        "__hwasan_",
        "__msan_",
        "__tsan_",
        "__ubsan_",
        "__sanitizer_",
        "__sancov_",
        "__gcov",
        "__llvm_gcov",
        "__llvm_profile",
        "__profc_",
        "__cyg_profile_",
        "__stack_chk_",
        "__fentry__",
    ];
    starts_with_any(name, PREFIXES) || name == b"mcount" || name == b"_mcount"
}

/// Whether the standard library's own start-up code has reason to refer to this name.
pub fn is_standard_start_up(name: &[u8]) -> bool {
    // `_ZGVNSt` guards a static member of a standard template, such as a facet's `id`.
    starts_with_any(name, &["_ZNSt8ios_base4Init", "_ZStL8__ioinit", "_ZGVNSt"])
        || matches!(name, b"__cxa_atexit" | b"atexit" | b"__dso_handle" | b"_GLOBAL_OFFSET_TABLE_")
}

pub fn starts_with_any(name: &[u8], prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

fn does_own_work(file: &ElfFile, function: &Symbol) -> bool {
    let Some(section) = file.section_of(function) else { return false };
    let is_boilerplate = |name| is_standard_start_up(name) || is_generated(name) || is_instrumentation(name);
    let is_own = |relocation: &Relocation| match file.pointee(section, relocation) {
        Some(Pointee::Symbol { index, .. }) if file.symbols[index].name == b"_ZStL8__ioinit" => {
            is_store_of_constant(file, section, relocation)
        }
        Some(Pointee::Symbol { index, .. }) => !is_boilerplate(file.symbols[index].name),
        // Unnamed data counts only if it is in `.bss`, since sanitizers pass unnamed records of their own.
        Some(Pointee::Anonymous { section, .. }) => file.sections[section].kind == elf::SHT_NOBITS,
        None => false,
    };
    file.relocations_of(function).iter().any(is_own)
        || unrelocated_uses(file, function).any(|used| !is_boilerplate(file.symbols[used.symbol].name))
}

/// The addend of `mov $1, variable(%rip)` also allows for the constant. So it seems to point just before the
/// variable, which may be where `__ioinit` is.
fn is_store_of_constant(file: &ElfFile, section: &Section, relocation: &Relocation) -> bool {
    file.counts_from_next_instruction(relocation)
        && file.arch.is_some_and(|arch| arch.stores_constant(section.data, relocation.offset as usize))
}

/// A function's use of a symbol.
#[derive(Clone, Copy)]
pub struct Use {
    pub symbol: usize,
    /// Otherwise it reads, writes or takes the address.
    pub is_call: bool,
}

/// The local functions that `function` uses in its own section. The assembler leaves no relocation for those.
///
/// This looks for call and jump encodings without decoding: other bytes are most unlikely to hold
/// the exact distance to a function.
pub fn unrelocated_uses(file: &ElfFile, function: &Symbol) -> impl Iterator<Item = Use> {
    let (code, start) = (file.bytes_of(function), function.value);
    let section = function.section.unwrap_or_default() as usize;
    (0..code.len()).filter_map(move |at| {
        let Reference { distance, is_call } = file.arch?.reference_at(code, at)?;
        let destination = start.wrapping_add(at as u64).wrapping_add_signed(distance);
        let callee = file.symbol_at(section, destination)?;
        (file.symbols[callee].value == destination && destination != start)
            .then_some(Use { symbol: callee, is_call })
    })
}
