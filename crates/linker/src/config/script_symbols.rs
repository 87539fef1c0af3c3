//! Finds the symbols that scripts assign and read, so that they take part in resolution before they have
//! values.

use super::linker_symbols::LinkerSymbol;
use crate::base::id::{Id, SymbolRefIndex};
use crate::base::key::Key;
use crate::model::naming::key_of;
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use crate::model::symbol_ref::{RefInfo, ReferenceFlags, SymbolKind};
use foldhash::{HashMap, HashSet};
use relink_elf as elf;
use relink_script::{
    Assignment, BinaryOperator, Command, Content, Expression, Provision, SectionProperty, Statement,
    UnaryOperator,
};

/// For each symbol that a script assigns, whether a `PROVIDE` of it takes effect.
pub type Provisions<'a> = HashMap<&'a [u8], Provision>;

#[derive(Default)]
pub struct ScriptSymbols {
    definitions: HashMap<Vec<u8>, LinkerSymbol>,
    /// The symbols whose last assignment is just another symbol, and that symbol.
    aliases: HashMap<Key, Key>,
    /// The assignments to symbols, each with whether it is inside an output section.
    assignments: Vec<(Assignment, bool)>,
    /// In script order.
    symbol_refs: Vec<(String, RefInfo)>,
    /// The indexes of those that a `PROVIDE` reads, each with the symbol that is provided.
    provided_reads: Vec<(usize, Key)>,
    /// The symbols whose first assignment reads them, as `x = x + 1` does. It gets an object's value.
    pub amended: Vec<String>,
    /// The symbols that `DEFINED` tests. Such a test loads no member and keeps no section alive.
    tested: Vec<String>,
}

impl ScriptSymbols {
    pub fn new(statements: &[Statement], commands: &[Command]) -> Self {
        let mut assignments = Vec::new();
        let mut read: Vec<&Expression> = Vec::new();
        for command in commands {
            match command {
                Command::Memory(regions) => {
                    read.extend(regions.iter().flat_map(|region| [&region.origin, &region.length]))
                }
                Command::ProgramHeaders(headers) => read.extend(
                    headers.iter().flat_map(|header| [&header.flags, &header.load_address]).flatten(),
                ),
                _ => {}
            }
        }
        for statement in statements {
            match statement {
                Statement::Assignment(assignment) => assignments.push((assignment, false)),
                Statement::Assert(assertion) => read.push(&assertion.condition),
                Statement::Section(section) => {
                    read.extend(
                        [&section.address, &section.load_address, &section.align, &section.subalign]
                            .into_iter()
                            .flatten(),
                    );
                    for content in &section.contents {
                        match content {
                            Content::Assignment(assignment) => assignments.push((assignment, true)),
                            Content::Assert(assertion) => read.push(&assertion.condition),
                            Content::Data { value, .. } => read.push(value),
                            _ => {}
                        }
                    }
                }
            }
        }

        let mut symbols = Self::default();
        let of_symbols = assignments.iter().filter(|(assignment, _)| !assignment.is_dot());
        symbols.assignments =
            of_symbols.map(|&(assignment, is_inside)| (assignment.clone(), is_inside)).collect();
        let absolute = absolute_symbols(&symbols.assignments, &|_| None);
        for (assignment, _) in &symbols.assignments {
            let name = &assignment.symbol;
            let visibility = if assignment.hidden { elf::STV_HIDDEN } else { elf::STV_DEFAULT };
            let definition =
                LinkerSymbol { visibility, is_absolute: absolute[&**name], is_thread_local: false };
            let is_first = symbols.definitions.insert(name.clone().into(), definition).is_none();
            let mut reads_itself = false;
            assignment.value.for_each_symbol(&mut |read, _| reads_itself |= read == name);
            if is_first && reads_itself && !assignment.is_fallback() {
                symbols.amended.push(name.clone());
            }
        }
        for (assignment, _) in assignments {
            let key = key_of(assignment.symbol.as_bytes());
            match &assignment.value {
                Expression::Symbol(target) if !assignment.is_dot() => {
                    symbols.aliases.insert(key, key_of(target.as_bytes()))
                }
                _ => symbols.aliases.remove(&key),
            };
            let is_unconditional = !assignment.is_fallback();
            if !assignment.is_dot() && !assignment.provide {
                let symbol_kind =
                    if is_unconditional { SymbolKind::Assigned } else { SymbolKind::WeakUndefined };
                symbols.symbol_refs.push((assignment.symbol.clone(), RefInfo::of(symbol_kind)));
            }
            let first_read = symbols.symbol_refs.len();
            symbols.read(
                &assignment.value,
                if is_unconditional { SymbolKind::Undefined } else { SymbolKind::WeakUndefined },
            );
            if assignment.provide {
                symbols
                    .provided_reads
                    .extend((first_read..symbols.symbol_refs.len()).map(|index| (index, key)));
            }
        }
        read.into_iter().for_each(|expression| symbols.read(expression, SymbolKind::Undefined));
        symbols
    }

    fn read(&mut self, expression: &Expression, symbol_kind: SymbolKind) {
        let first_test = self.tested.len();
        expression.for_each_symbol(&mut |name, needs_value| {
            if !needs_value {
                return self.tested.push(name.to_owned());
            }
            // `DEFINED(x) ? x : 0` must not load a member to define `x`.
            let is_guarded = self.tested[first_test..].iter().any(|tested| tested == name);
            let symbol_kind = if is_guarded { SymbolKind::WeakUndefined } else { symbol_kind };
            self.symbol_refs.push((name.to_owned(), RefInfo::of(symbol_kind)));
        });
    }

    #[inline]
    pub fn definition(&self, name: &[u8]) -> Option<LinkerSymbol> {
        if self.definitions.is_empty() { None } else { self.definitions.get(name).copied() }
    }

    /// Whether each symbol that is referred to must get a value. A reference from within a `PROVIDE` does not
    /// make it so, since that may itself be unused.
    pub fn provisions(&self, reference_flags_of: impl Fn(Key) -> ReferenceFlags) -> Provisions<'_> {
        let read: HashSet<&[u8]> = self.symbol_refs().map(|(name, _)| name.as_bytes()).collect();
        let provision = |name: &[u8]| {
            let flags = reference_flags_of(key_of(name));
            let needed = if read.contains(name) {
                ReferenceFlags::STRONGLY_REFERENCED
            } else {
                ReferenceFlags::REFERENCED
            };
            match flags {
                _ if flags.contains(needed) => Provision::Needed,
                _ if flags.intersects(ReferenceFlags::REFERENCED | ReferenceFlags::KNOWN_TO_LIBRARY) => {
                    Provision::Optional
                }
                _ => Provision::Unwanted,
            }
        };
        self.definitions.keys().map(|name| (&name[..], provision(name))).collect()
    }

    /// The internal file's references that come from a `PROVIDE`, each with the symbol that is provided. That file
    /// has `count` of them in all, and the scripts' come last.
    pub fn provided_reads(&self, count: usize) -> impl Iterator<Item = (SymbolRefIndex, Key)> {
        let first = count - self.symbol_refs.len();
        self.provided_reads.iter().map(move |&(index, key)| (SymbolRefIndex::new(first + index), key))
    }

    /// Whether a `PROVIDE` reads a symbol that no script defines.
    pub fn provides_from_inputs(&self) -> bool {
        self.provided_reads
            .iter()
            .any(|&(index, _)| self.definition(self.symbol_refs[index].0.as_bytes()).is_none())
    }

    /// Whether each assigned symbol is absolute, now that the same is known of the symbols that inputs define.
    pub fn absolute_flags(
        &self,
        is_absolute_in_input: &dyn Fn(Key) -> Option<bool>,
    ) -> impl Iterator<Item = (Key, bool)> + use<'_> {
        let absolute = absolute_symbols(&self.assignments, is_absolute_in_input);
        absolute.into_iter().map(|(name, is_absolute)| (key_of(name.as_bytes()), is_absolute))
    }

    /// Each alias that a script defines, with the type of its target: a function, an ifunc or a variable.
    pub fn typed_aliases(
        &self,
        resolved_of: impl Fn(Key) -> Option<ResolvedSymbol>,
    ) -> Vec<(Key, ResolvedSymbol)> {
        let is_assigned =
            |key| resolved_of(key).is_some_and(|symbol| symbol.flags.contains(SymbolFlags::LINKER));
        let target_of = |&key: &Key| self.aliases.get(&key).copied().filter(|_| is_assigned(key));
        let typed = |&alias: &Key| {
            // The limit ends a cycle.
            let target =
                std::iter::successors(target_of(&alias), target_of).take(self.aliases.len()).last()?;
            let symbol_type =
                match resolved_of(target).filter(|_| !is_assigned(target)).map(|symbol| symbol.info & 15) {
                    Some(
                        symbol_type @ (elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_OBJECT | elf::STT_TLS),
                    ) => symbol_type,
                    _ => elf::STT_NOTYPE,
                };
            let mut resolved = ResolvedSymbol {
                info: elf::symbol_info(elf::STB_GLOBAL, symbol_type),
                ..resolved_of(alias)?
            };
            resolved.flags.set(SymbolFlags::IFUNC, symbol_type == elf::STT_GNU_IFUNC);
            resolved.flags.set(SymbolFlags::THREAD_LOCAL, symbol_type == elf::STT_TLS);
            Some((alias, resolved))
        };
        self.aliases.keys().filter_map(typed).collect()
    }

    /// Every symbol that a script assigns or reads.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.definitions
            .keys()
            .filter_map(|name| str::from_utf8(name).ok())
            .chain(self.symbol_refs().map(|(name, _)| name))
            .chain(self.tested.iter().map(String::as_str))
    }

    pub fn symbol_refs(&self) -> impl Iterator<Item = (&str, RefInfo)> {
        self.symbol_refs.iter().map(|(name, ref_info)| (name.as_str(), *ref_info))
    }
}

/// Whether each assigned symbol is an absolute number, and not an address that moves with a PIE.
fn absolute_symbols<'a>(
    assignments: &'a [(Assignment, bool)],
    is_absolute_in_input: &dyn Fn(Key) -> Option<bool>,
) -> HashMap<&'a str, bool> {
    let mut absolute = HashMap::default();
    // Twice, for the symbols that are read before they are assigned.
    for (assignment, is_inside) in assignments.iter().chain(assignments) {
        let in_input = |name: &str| is_absolute_in_input(key_of(name.as_bytes()));
        let is_absolute = |name: &str| absolute.get(name).copied().or_else(|| in_input(name)) == Some(true);
        let is_forced = matches!(assignment.value, Expression::Unary(UnaryOperator::Absolute, _));
        let own = !is_address(&assignment.value, &is_absolute) && (is_forced || !is_inside);
        let overriding = assignment.is_fallback().then(|| in_input(&assignment.symbol)).flatten();
        absolute.insert(&*assignment.symbol, overriding.unwrap_or(own));
    }
    absolute
}

fn is_address(expression: &Expression, is_absolute: &dyn Fn(&str) -> bool) -> bool {
    use BinaryOperator::*;
    let is_address = |part| is_address(part, is_absolute);
    match expression {
        Expression::Dot
        | Expression::DataSegmentAlign(..)
        | Expression::DataSegmentRelroEnd(..)
        | Expression::DataSegmentEnd(_) => true,
        Expression::SegmentStart(..)
        | Expression::Section(SectionProperty::Address | SectionProperty::LoadAddress, _) => true,
        Expression::Symbol(name) => !is_absolute(name),
        Expression::Binary(Subtract, left, right) => is_address(left) && !is_address(right),
        Expression::Binary(Align, left, _) => is_address(left),
        Expression::Binary(Add | And | Or | Min | Max, left, right)
        | Expression::Conditional(_, left, right) => is_address(left) || is_address(right),
        _ => false,
    }
}
