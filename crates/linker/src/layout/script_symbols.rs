//! What can be said of the symbols that scripts assign and read, before there are any addresses.

use super::boundary::LinkerSymbol;
use crate::elf;
use crate::resolve::role::{Role, Standing};
use crate::script::{
    Assignment, BinaryOperator, Content, Expression, SectionProperty, Statement, UnaryOperator,
};
use foldhash::HashMap;

#[derive(Default)]
pub struct ScriptSymbols {
    definitions: HashMap<Vec<u8>, LinkerSymbol>,
    /// In script order.
    mentions: Vec<(String, Role)>,
}

/// Whether an assignment yields to an input's definition: `PROVIDE`, or its older spelling
/// `x = DEFINED(x) ? x : …`.
pub fn is_fallback(assignment: &Assignment) -> bool {
    let tests_itself =
        |condition: &Expression| matches!(condition, Expression::Defined(name) if *name == assignment.symbol);
    assignment.provide
        || matches!(&assignment.value, Expression::Conditional(condition, then, _)
        if tests_itself(condition) && matches!(&**then, Expression::Symbol(name) if *name == assignment.symbol))
}

impl ScriptSymbols {
    pub fn new(statements: &[Statement]) -> Self {
        let mut assignments = Vec::new();
        let mut read: Vec<&Expression> = Vec::new();
        for statement in statements {
            match statement {
                Statement::Assignment(assignment) => assignments.push((assignment, false)),
                Statement::Assert(assertion) => read.push(&assertion.condition),
                Statement::Section(section) => {
                    read.extend(
                        [&section.address, &section.load_address, &section.align].into_iter().flatten(),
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
        let mut mentions = Vec::new();
        for (assignment, _) in assignments {
            let is_binding = !is_fallback(assignment);
            if !assignment.is_dot() && !assignment.provide {
                mentions.push((
                    assignment.symbol.clone(),
                    Role::of(if is_binding { Standing::Assigned } else { Standing::Wanted }),
                ));
            }
            let standing = if is_binding { Standing::Needed } else { Standing::Wanted };
            assignment
                .value
                .for_each_symbol(&mut |name| mentions.push((name.to_owned(), Role::of(standing))));
        }
        for expression in read {
            expression
                .for_each_symbol(&mut |name| mentions.push((name.to_owned(), Role::of(Standing::Needed))));
        }
        Self { mentions, ..symbols }
    }

    /// Whether the value moves with the address that a PIE is loaded at.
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

    /// Every symbol that a script assigns or reads.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.definitions
            .keys()
            .filter_map(|name| str::from_utf8(name).ok())
            .chain(self.mentions().map(|(name, _)| name))
    }

    pub fn mentions(&self) -> impl Iterator<Item = (&str, Role)> {
        self.mentions.iter().map(|(name, role)| (name.as_str(), *role))
    }
}
