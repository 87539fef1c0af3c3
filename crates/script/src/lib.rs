//! GNU linker scripts, version scripts and dynamic lists.

mod ast;
mod commands;
mod evaluate;
mod expression;
mod glob;
mod glob_set;
mod interpreter;
mod scanner;
mod sections;
#[cfg(test)]
mod tests;
mod version_script;
mod version_syntax;

pub use ast::*;
pub use commands::{Include, parse, parse_defsym, parse_section_order};
pub use evaluate::{Base, Environment, NEXT_SECTION, SectionPlacement, SectionStart, Value, align_up};
pub use glob::Glob;
pub use glob_set::GlobSet;
pub use interpreter::{Interpreter, Provision, Registers, settle};
pub use scanner::hexadecimal_bytes;
pub use version_script::{SymbolScope, VersionScript};
pub use version_syntax::{parse_dynamic_list, parse_version_script};
