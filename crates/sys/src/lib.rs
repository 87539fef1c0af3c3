//! Safe wrappers for what Relink needs of the system and cannot get from safe Rust.

#![allow(unsafe_code)]

mod leak_sanitizer;
pub mod library;
pub mod relay;
pub mod test_entry;
pub mod test_process;
