//! Symbol resolution: which files are loaded, and which definition each global symbol has.

pub mod describe;
pub mod force_load;
pub mod libraries;
pub mod members;
pub mod object_resolution;
pub mod scope;
pub mod search;
pub mod second_names;
pub mod sections;
pub mod winner;
