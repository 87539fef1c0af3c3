//! Explains a link's errors and surprises from its input files. It knows of no link.

pub mod hints;
pub mod overrides;
