//! One object's view of the resolution. Later stages work on an object through this alone.

use super::describe::class_in_object;
use crate::base::id::NameId;
use crate::model::object::{Home, Object};
use crate::model::symbol::Class;

#[derive(Default)]
pub struct Binding {
    /// By symbol. Empty for a shared library, which has no relocations to plan.
    pub classes: Vec<Class>,
    /// By symbol: the section that defines it, if that can be live, or else zero.
    pub homes: Vec<u32>,
    /// By mention: whether it is the one that won its name.
    pub wins: Vec<bool>,
}

impl Binding {
    pub fn new(object: &Object, wins: Vec<bool>, class_of: impl Fn(NameId) -> Class) -> Self {
        if object.library.is_some() {
            return Self { wins, ..Self::default() };
        }
        let locals = (0..object.first_global).map(|symbol| class_in_object(object, symbol));
        let globals = object.mentions[..object.global_count()].iter().map(|mention| class_of(mention.name));
        let classes = locals.chain(globals).collect();
        let home = |symbol: usize| match object.home(symbol) {
            Home::Section(index)
                if object.sections.get(index).is_some_and(|section| section.kind.is_copied()) =>
            {
                index as u32
            }
            _ => 0,
        };
        Self { classes, homes: (0..object.symbols.len()).map(home).collect(), wins }
    }

    pub fn won(&self) -> impl Iterator<Item = usize> {
        self.wins.iter().enumerate().filter_map(|(mention, &wins)| wins.then_some(mention))
    }
}
