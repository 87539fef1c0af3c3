//! One global variable in two modules: the output and a shared library, or two libraries.
//!
//! A static build has one variable. Split, there are two if either module keeps its own, and
//! otherwise one that both modules construct and destroy. A library counts whether the link names it
//! or another library brings it in.

use crate::code::compare::is_constant;
use crate::finding::{Finding, Kind};
use crate::link::{Entity, File, Link};
use crate::names::{self, starts_with_any};
use foldhash::HashMap;
use object::elf;
use relink_diagnostic::demangle;
use relink_elf::inspect::Symbol;
use relink_linker::options::Symbolic;

struct Variable<'l> {
    entity: Entity<'l>,
    /// Why its module uses this copy whatever others define.
    privacy: Option<&'static str>,
}

pub fn check(link: &Link) -> Vec<Finding> {
    let mut first_copies: HashMap<&[u8], Variable> = HashMap::default();
    let mut findings = Vec::new();
    for (rank, file) in link.checked_files().filter(|(_, file)| file.is_shared()).chain(link.dependencies()) {
        for copy in variables(rank, file) {
            let name = copy.entity.symbol.name;
            let in_output = in_output(link, name);
            match in_output.as_ref().or(first_copies.get(name)) {
                Some(first) if first.entity.rank != rank => findings.extend(compare(first, &copy)),
                _ => drop(first_copies.insert(name, copy)),
            }
        }
    }
    findings
}

fn is_state(file: &File, symbol: &Symbol) -> bool {
    let name = symbol.name;
    symbol.is_variable()
        && symbol.is_defined
        && symbol.size > 0
        && !is_constant(&file.elf, symbol)
        && !(names::is_reserved(name)
            || names::is_standard(name)
            || starts_with_any(name, &["_ZT", "_ZG", "_R", "relink_"]))
}

fn in_output<'l>(link: &'l Link, name: &[u8]) -> Option<Variable<'l>> {
    let is_in_output = |entity: &Entity| {
        entity.file.is_checked() && !entity.file.is_shared() && is_state(entity.file, entity.symbol)
    };
    let entity = link.definitions(link.names.mentions(name)).find(is_in_output)?;
    let settings = &link.options.settings;
    let privacy = match entity.symbol.visibility {
        elf::STV_HIDDEN | elf::STV_INTERNAL => Some("it is hidden"),
        _ if settings.is_shared() && settings.symbolic == Symbolic::All => Some("of -Bsymbolic"),
        _ => None,
    };
    Some(Variable { entity, privacy })
}

/// A library's exported variables, and those that were global until it was linked.
fn variables<'l>(rank: usize, file: &'l File) -> Vec<Variable<'l>> {
    let mut found = Vec::new();
    let is_symbolic = is_symbolic(file);
    for symbol in file.globals().iter().filter(|symbol| !symbol.is_local() && is_state(file, symbol)) {
        let privacy = is_symbolic
            .then_some("of -Bsymbolic")
            .or((symbol.visibility == elf::STV_PROTECTED).then_some("it is protected"));
        found.push(Variable { entity: Entity { file, rank, symbol }, privacy });
    }
    // GNU ld lists what it made local after a file symbol with no name. Others keep the visibility.
    let mut is_past_files = false;
    for symbol in file.elf.symbols.iter().filter(|symbol| symbol.is_local()) {
        if symbol.kind == elf::STT_FILE {
            is_past_files = symbol.name.is_empty();
        } else if is_state(file, symbol)
            && (is_past_files || symbol.visibility != elf::STV_DEFAULT || is_external_name(symbol.name))
        {
            found.push(Variable { entity: Entity { file, rank, symbol }, privacy: Some("it is hidden") });
        }
    }
    found
}

/// Mangling marks `static` names with an `L`.
fn is_external_name(name: &[u8]) -> bool {
    let is_marked = name.windows(2).any(|pair| pair[0] == b'L' && pair[1].is_ascii_digit());
    starts_with_any(name, &["_ZN", "_ZZN"]) && !is_marked && !demangle(name).contains("(anonymous")
}

fn is_symbolic(library: &File) -> bool {
    let dynamic = library.elf.sections.iter().find(|section| section.kind == elf::SHT_DYNAMIC);
    let words = dynamic.map_or(&[][..], |section| section.data).as_chunks::<8>().0;
    words.as_chunks().0.iter().map(|entry| entry.map(u64::from_le_bytes)).any(|[tag, value]| {
        tag == u64::from(elf::DT_SYMBOLIC)
            || tag == u64::from(elf::DT_FLAGS) && value & u64::from(elf::DF_SYMBOLIC) != 0
    })
}

fn compare(first: &Variable, second: &Variable) -> Option<Finding> {
    let (a, b) = (first.entity, second.entity);
    if a.file.is_packaged_with(b.file) {
        return None;
    }
    // Weak and hidden, by hand, is how to ask for one copy in each module.
    if !a.file.is_shared() && a.symbol.binding == elf::STB_WEAK && !a.is_comdat() {
        return None;
    }
    let is_split = first.privacy.is_some() || second.privacy.is_some();
    // The loader merges exported inline variables, guards and all.
    if !is_split && (!a.is_strong() || !b.is_strong()) {
        return None;
    }
    let (a_place, b_place) = (a.place(), b.place());
    let (outcome, remedy) = if is_split {
        // Hiding is how two libraries keep unrelated variables of one name apart.
        let is_unrelated = a.symbol.size != b.symbol.size
            || a_place
                .as_ref()
                .zip(b_place.as_ref())
                .is_some_and(|(a, b)| a.path.file_name() != b.path.file_name());
        if is_unrelated {
            return None;
        }
        (
            "each module has its own copy, where a static build has one".into(),
            "define it in one shared library, export it from there, and link the others to that library",
        )
    } else {
        (
            format!(
                "the copy in {} wins at run time, and both modules run any constructor and destructor on it",
                a.file.name
            ),
            "link the code that defines it into one module only",
        )
    };
    let describe = |copy: &Variable| {
        let has =
            copy.privacy.map_or("exports a copy".into(), |why| format!("keeps its own copy, because {why}"));
        has + &copy.entity.file.how_loaded()
    };
    let finding = Finding::of_symbol(Kind::DuplicatedState, a.symbol.name)
        .site(&a.file.name, a_place, describe(first))
        .site(&b.file.name, b_place, describe(second));
    Some(finding.outcome(outcome).remedy(remedy))
}
