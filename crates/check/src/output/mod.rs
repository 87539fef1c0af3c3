//! Reports as text and as SARIF, and the file that leaves findings out of them.

mod sarif;
mod suppressions;
mod text;

pub use sarif::write_sarif;
pub use suppressions::Suppressions;
pub use text::{counted, write_text};
