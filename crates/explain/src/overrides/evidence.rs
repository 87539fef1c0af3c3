//! Reads each file once, and notes for every overriding symbol whom it reaches and whom it misses.

use super::{File, Method, callers, inlining};
use foldhash::HashMap;
use object::elf;
use relink_diagnostic::demangle;
use relink_elf::inspect::{ElfFile, Symbol};

#[derive(Clone, Default)]
pub struct Evidence {
    /// Some file defines the name or refers to it.
    pub is_known: bool,
    /// Some reference will be bound to the override.
    pub is_reached: bool,
    /// A caller that it misses is itself overridden.
    pub is_used_by_override: bool,
    /// The program has its own definition, which no library can replace.
    pub is_in_program: bool,
    /// The references that will not be bound to it, each with the reason.
    pub missed: Vec<String>,
}

impl Evidence {
    /// Records that another definition comes first, so that the override reaches no caller.
    pub fn lose_to(&mut self, reason: String) {
        *self = Self { is_known: true, is_reached: false, missed: vec![reason], ..*self };
    }
}

/// One file's symbols that bear an overriding symbol's name.
#[derive(Default)]
struct Namesakes<'a> {
    /// The symbol that the linker or loader resolves by name, and its index.
    global: Option<(u32, Symbol<'a>)>,
    /// Every body of it, with the compiler's aliases and specialised copies, such as `f.isra.0`.
    bodies: Vec<Symbol<'a>>,
}

/// One entry for each of `symbols`.
pub fn gather(symbols: &[Symbol], others: &[File], method: Method) -> Vec<Evidence> {
    let mut all = vec![Evidence::default(); symbols.len()];
    let names: Vec<_> = symbols.iter().map(|symbol| symbol.name).collect();
    let program = if let Method::Loaded { program } = method { program } else { None };
    // The program is last, because a definition there overrules whatever the others show.
    for (position, file) in others.iter().chain(&program).enumerate() {
        let Ok(elf) = ElfFile::parse(file.bytes) else { continue };
        let is_program = position == others.len();
        let witness = Witness { name: file.name, file: &elf, method, is_program, overridden: &names };
        let (namesakes, inlined) = (namesakes(&elf, &names), inlining::calls(&elf, &names));
        for (symbol, evidence) in symbols.iter().zip(&mut all) {
            for call in inlined.iter().filter(|call| call.callee == symbol.name) {
                witness.miss(evidence, "inlined in", Some(&call.caller));
            }
            if let Some(namesakes) = namesakes.get(symbol.name) {
                witness.weigh(evidence, symbol, namesakes);
            }
        }
    }
    for (symbol, evidence) in symbols.iter().zip(&mut all) {
        match method {
            Method::Linked { is_library: true } if is_exported(symbol) => {
                evidence.is_reached |= evidence.is_known
            }
            // A module's `main` is called by the program that loads it, which is not among the files.
            Method::Loaded { program: None } => evidence.is_reached |= symbol.name == b"main",
            _ => {}
        }
    }
    all
}

fn is_exported(symbol: &Symbol) -> bool {
    matches!(symbol.visibility, elf::STV_DEFAULT | elf::STV_PROTECTED)
}

fn namesakes<'a>(file: &ElfFile<'a>, wanted: &[&'a [u8]]) -> HashMap<&'a [u8], Namesakes<'a>> {
    let mut found: HashMap<_, _> = wanted.iter().map(|&name| (name, Namesakes::default())).collect();
    let resolved = if file.is_relocatable { &file.symbols } else { &file.dynamic_symbols };
    for (index, symbol) in (0..).zip(resolved).filter(|(_, symbol)| !symbol.is_local()) {
        if let Some(namesakes) = found.get_mut(symbol.name) {
            namesakes.global = Some((index, *symbol));
        }
    }
    for symbol in file.symbols.iter().chain(&file.dynamic_symbols).filter(|symbol| symbol.section.is_some()) {
        let name = if found.contains_key(symbol.name) { symbol.name } else { callers::source_name(symbol) };
        if let Some(namesakes) = found.get_mut(name) {
            namesakes.bodies.push(*symbol);
        }
    }
    found.retain(|_, namesakes| namesakes.global.is_some() || !namesakes.bodies.is_empty());
    found
}

/// One of the files that the overrides are linked or loaded with.
struct Witness<'a> {
    name: &'a str,
    file: &'a ElfFile<'a>,
    method: Method<'a>,
    is_program: bool,
    overridden: &'a [&'a [u8]],
}

impl Witness<'_> {
    fn weigh(&self, evidence: &mut Evidence, symbol: &Symbol, Namesakes { global, bodies }: &Namesakes) {
        let Self { name, file, .. } = *self;
        evidence.is_known = true;
        let is_resolved_by_name = global.is_some_and(|(index, global)| {
            !global.is_defined
                || (file.is_relocatable || global.visibility == elf::STV_DEFAULT)
                    && callers::is_relocated_against(file, index, &global)
        });
        // A program's own definition comes before any library's. The exception is a variable with a copy
        // relocation, which names the symbol and so takes its initial value from the override.
        if self.is_program && !bodies.is_empty() && !is_resolved_by_name {
            let reason = format!("the program {name} has its own definition, which comes first");
            evidence.is_in_program = true;
            return if global.is_some() { evidence.lose_to(reason) } else { evidence.missed.push(reason) };
        }
        let is_same_link = file.is_relocatable && matches!(self.method, Method::Linked { .. });
        if is_resolved_by_name && !is_same_link && !is_exported(symbol) {
            evidence.missed.push(format!("hidden in the override, so {name} cannot see it"));
        } else {
            evidence.is_reached |= is_resolved_by_name;
        }
        if self.is_program || bodies.is_empty() {
            return;
        }
        let reason = match global {
            Some((_, global)) if global.is_defined => "bound within",
            _ if file.is_relocatable => "static in",
            _ => "hidden or static in",
        };
        let callers = callers::bound_to(file, bodies);
        if callers.is_empty() && global.is_none() {
            evidence.missed.push(format!("{reason} {name}"));
        }
        callers.into_iter().for_each(|caller| self.miss(evidence, reason, caller));
    }

    fn miss(&self, evidence: &mut Evidence, reason: &str, caller: Option<&[u8]>) {
        evidence.is_known = true;
        // A caller that is overridden too does not count. If its own override falls short, that is reported.
        if caller.is_some_and(|caller| self.overridden.contains(&caller)) {
            evidence.is_used_by_override = true;
        } else {
            let caller = caller.map_or("code or data whose name was stripped".into(), demangle);
            evidence.missed.push(format!("{reason} {}: used by {caller}", self.name));
        }
    }
}
