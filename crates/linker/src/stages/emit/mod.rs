//! Turns one file's chunks into bytes of the output.

pub mod relocate;
pub mod render;
mod shrunk;
pub mod sink;
pub mod thunks;
