//! GNU linker scripts, version scripts and dynamic lists.

pub mod ast;
pub mod commands;
pub mod evaluate;
pub mod expression;
pub mod glob;
pub mod glob_set;
pub mod scanner;
pub mod sections;
#[cfg(test)]
mod tests;
pub mod version_script;
pub mod version_syntax;

pub use ast::*;
pub use commands::{Include, parse, parse_defsym};
pub use evaluate::{Base, Environment, SectionFacts, SectionStart, Value, align_up};
pub use glob::Glob;
pub use glob_set::GlobSet;
pub use scanner::hexadecimal_bytes;
pub use version_script::{SymbolScope, VersionScript};
pub use version_syntax::{parse_dynamic_list, parse_version_script};
