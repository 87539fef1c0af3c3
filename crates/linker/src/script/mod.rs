//! GNU linker scripts, version scripts and dynamic lists.

mod ast;
mod glob;

pub use ast::*;
pub use glob::Glob;
