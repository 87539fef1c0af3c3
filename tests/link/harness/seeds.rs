//! What generated tests share: their seeds, and the evidence of a failure.

use super::{Case, Variant};
pub use relink_testbed::are_seeds_chosen;
use relink_testbed::seed_range;
use std::ops::Range;

/// One variant for each seed in `RELINK_TEST_SEEDS`, or else in `usual`.
pub fn seeds(usual: Range<u64>) -> Vec<Variant> {
    seed_range(usual).map(|seed| &*seed.to_string().leak()).map(|seed| (seed, seed)).collect()
}

/// Keeps the folder of a seed that fails.
pub struct Evidence<'a> {
    pub case: &'a Case<'a>,
    /// What has been done so far, one step to a line.
    pub story: String,
}

impl Drop for Evidence<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let seed = self.case.flags;
            let folder = tempfile::TempDir::with_prefix(format!("relink-seed-{seed}-")).unwrap().keep();
            self.case.write("story", &self.story);
            std::fs::rename(self.case.project.path(""), &folder).unwrap();
            let step = self.story.lines().last().unwrap();
            eprintln!("seed {seed} failed at: {step}\nIts files are in {}", folder.display());
        }
    }
}
