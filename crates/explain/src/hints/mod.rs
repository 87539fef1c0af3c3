//! Explains undefined and duplicate symbols whose cause is a rule of C or C++.
//!
//! Everything here runs only when a link has failed. All of its errors are explained together, so
//! that each input, and each source file, is read once however many there are.

pub mod duplicate;
pub mod inline_bodies;
pub mod near_miss;
pub mod source;
pub mod source_definitions;
pub mod undefined;

pub use duplicate::for_duplicates;
pub use source::{Source, Token};
pub use undefined::for_undefined;

/// An object, archive member or shared library of the link, loaded or not.
pub struct HintFile<'a> {
    /// Its name as error messages show it.
    pub name: String,
    pub bytes: &'a [u8],
}

/// A symbol that is undefined, or defined twice.
pub struct Problem<'a> {
    pub name: &'a [u8],
    /// The files that refer to it, or that define it, as indexes into the link's files.
    pub files: Vec<usize>,
}
