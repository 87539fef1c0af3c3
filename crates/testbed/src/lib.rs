//! The harness of Relink's end-to-end tests: each one builds real programs in a scratch folder.

mod project;
mod seeds;
mod suite;

pub use project::{Outcome, Project};
pub use seeds::{are_seeds_chosen, seed_range};
pub use suite::Suite;
