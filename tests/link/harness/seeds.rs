//! What generated tests share: their seeds, and the evidence of a failure.

use super::{Case, Variant};
use std::ops::Range;

const VARIABLE: &str = "RELINK_TEST_SEEDS";

/// Whether someone asked for a range of seeds, and so is prepared to wait for a thorough run.
pub fn are_seeds_chosen() -> bool {
    std::env::var_os(VARIABLE).is_some()
}

/// One variant for each seed in `RELINK_TEST_SEEDS`, or else in `usual`.
pub fn seeds(usual: Range<u64>) -> Vec<Variant> {
    let parse = |range: String| {
        let bounds =
            range.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
        bounds.expect("RELINK_TEST_SEEDS is a range, such as 0..200")
    };
    let seeds = std::env::var(VARIABLE).map_or(usual, parse);
    seeds.map(|seed| &*seed.to_string().leak()).map(|seed| (seed, seed)).collect()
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
