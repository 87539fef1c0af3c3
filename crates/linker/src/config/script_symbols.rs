//! Finds the symbols that scripts assign and read, so that they take part in resolution before they have
//! values.

use super::linker_symbols::LinkerSymbol;
use crate::base::key::Key;
use crate::model::naming::key_of;
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use crate::model::symbol_ref::{RefInfo, ReferenceFlags, SymbolKind};
use foldhash::{HashMap, HashSet};
use relink_elf as elf;
use relink_script::{
    BinaryOperator, Command, Content, Expression, SectionProperty, Statement, UnaryOperator,
};

#[derive(Default)]
pub struct ScriptSymbols {
    definitions: HashMap<Vec<u8>, LinkerSymbol>,
    /// The symbols whose last assignment is just another symbol, and that symbol.
    aliases: HashMap<Key, Key>,
    /// In script order.
    symbol_refs: Vec<(String, RefInfo)>,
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
        // Twice, for the symbols that are read before they are assigned.
        for (assignment, is_inside) in
            assignments.iter().chain(&assignments).filter(|(assignment, _)| !assignment.is_dot())
        {
            let is_forced = matches!(assignment.value, Expression::Unary(UnaryOperator::Absolute, _));
            let is_absolute = !symbols.is_address(&assignment.value) && (is_forced || !is_inside);
            let visibility = if assignment.hidden { elf::STV_HIDDEN } else { elf::STV_DEFAULT };
            symbols.definitions.insert(
                assignment.symbol.clone().into(),
                LinkerSymbol { visibility, is_absolute, is_thread_local: false },
            );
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
            symbols.read(
                &assignment.value,
                if is_unconditional { SymbolKind::Undefined } else { SymbolKind::WeakUndefined },
            );
        }
        read.into_iter().for_each(|expression| symbols.read(expression, SymbolKind::Undefined));
        symbols
    }

    fn read(&mut self, expression: &Expression, symbol_kind: SymbolKind) {
        expression.for_each_symbol(&mut |name, needs_value| match needs_value {
            true => self.symbol_refs.push((name.to_owned(), RefInfo::of(symbol_kind))),
            false => self.tested.push(name.to_owned()),
        });
    }

    /// Whether the value is an address, which moves with a PIE's load address, and not an absolute number.
    fn is_address(&self, expression: &Expression) -> bool {
        use BinaryOperator::*;
        match expression {
            Expression::Dot
            | Expression::DataSegmentAlign(..)
            | Expression::DataSegmentRelroEnd(..)
            | Expression::DataSegmentEnd(_) => true,
            Expression::SegmentStart(..)
            | Expression::Section(SectionProperty::Address | SectionProperty::LoadAddress, _) => true,
            Expression::Symbol(name) => {
                self.definition(name.as_bytes()).is_none_or(|symbol| !symbol.is_absolute)
            }
            Expression::Binary(Subtract, left, right) => self.is_address(left) && !self.is_address(right),
            Expression::Binary(Align, left, _) => self.is_address(left),
            Expression::Binary(Add | And | Or | Min | Max, left, right)
            | Expression::Conditional(_, left, right) => self.is_address(left) || self.is_address(right),
            _ => false,
        }
    }

    #[inline]
    pub fn definition(&self, name: &[u8]) -> Option<LinkerSymbol> {
        if self.definitions.is_empty() { None } else { self.definitions.get(name).copied() }
    }

    /// The script-defined symbols that must get a value, because something refers to them. A reference from
    /// within a `PROVIDE` does not count, since that may itself be unused.
    pub fn asked_for(&self, reference_flags_of: impl Fn(Key) -> ReferenceFlags) -> HashSet<&[u8]> {
        let read: HashSet<&[u8]> = self.symbol_refs().map(|(name, _)| name.as_bytes()).collect();
        let is_asked_for = |name: &&[u8]| {
            reference_flags_of(key_of(name)).contains(if read.contains(name) {
                ReferenceFlags::STRONGLY_REFERENCED
            } else {
                ReferenceFlags::REFERENCED
            })
        };
        self.definitions.keys().map(Vec::as_slice).filter(is_asked_for).collect()
    }

    /// The `st_info` of each alias that a script defines: it is a function or a variable if its target is.
    pub fn alias_infos(&self, resolved_of: impl Fn(Key) -> Option<ResolvedSymbol>) -> Vec<(Key, u8)> {
        let is_assigned =
            |key| resolved_of(key).is_some_and(|symbol| symbol.flags.contains(SymbolFlags::LINKER));
        let target_of = |&key: &Key| self.aliases.get(&key).copied().filter(|_| is_assigned(key));
        let info = |&alias: &Key| {
            // The limit ends a cycle.
            let target =
                std::iter::successors(target_of(&alias), target_of).take(self.aliases.len()).last()?;
            let symbol_type =
                match resolved_of(target).filter(|_| !is_assigned(target)).map(|symbol| symbol.info & 15) {
                    Some(symbol_type @ (elf::STT_FUNC | elf::STT_OBJECT)) => symbol_type,
                    _ => elf::STT_NOTYPE,
                };
            Some((alias, elf::symbol_info(elf::STB_GLOBAL, symbol_type)))
        };
        self.aliases.keys().filter_map(info).collect()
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
