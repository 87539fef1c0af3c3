//! Safe wrappers for what Relink needs of the system and cannot get from safe Rust.

#![allow(unsafe_code)]

pub mod allocator;
pub mod cache;
pub mod cores;
pub mod detach;
pub mod jobs;
mod leak_sanitizer;
pub mod lease;
pub mod library;
pub mod mapping;
pub mod plugin;
pub mod processor;
pub mod relay;
pub mod test_entry;
pub mod test_process;
