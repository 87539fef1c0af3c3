//! One object's view of the resolution. Later stages work on an object through this alone.

use super::target::{Class, class_in_object};
use crate::id::NameId;
use crate::input::object::Object;
use crate::rules::Rules;

pub struct Binding {
    /// By symbol. Empty for a shared library, which has no relocations to plan.
    pub classes: Vec<Class>,
    /// By mention: whether it is the one that won its name.
    pub wins: Vec<bool>,
}

impl Binding {
    pub fn new(rules: &Rules, object: &Object, wins: Vec<bool>, class_of: impl Fn(NameId) -> Class) -> Self {
        if object.library.is_some() {
            return Self { classes: Vec::new(), wins };
        }
        let locals = (0..object.first_global).map(|symbol| class_in_object(rules, object, symbol));
        let globals = object.mentions[..object.global_count()].iter().map(|mention| class_of(mention.name));
        Self { classes: locals.chain(globals).collect(), wins }
    }

    pub fn won(&self) -> impl Iterator<Item = usize> {
        self.wins.iter().enumerate().filter_map(|(mention, &wins)| wins.then_some(mention))
    }
}
