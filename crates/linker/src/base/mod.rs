//! Plumbing that every layer uses, and that has no rules of linking.

pub mod file_attributes;
pub mod id;
pub mod id_vec;
pub mod intern;
pub mod key;
pub mod log;
pub mod output;
pub mod parallel;
pub mod replay;
pub mod text;
pub mod threads;
pub mod timing;
