//! The harness of Relink's end-to-end tests: each one builds real programs in a scratch folder.

mod project;
mod suite;

pub use project::{Outcome, Project};
pub use suite::Suite;
