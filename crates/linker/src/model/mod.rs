//! The inputs as data: objects, their sections and their symbols. Nothing here depends on the layout.

pub mod attributes;
pub mod lazy;
pub mod list_markers;
pub mod named_libraries;
pub mod naming;
pub mod object;
pub mod properties;
pub mod symbol;
pub mod symbol_ref;
pub mod synthetic_section;
