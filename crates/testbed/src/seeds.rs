//! Which seeds generated tests run.

use std::ops::Range;

const VARIABLE: &str = "RELINK_TEST_SEEDS";

/// Whether someone asked for a range of seeds, and so is prepared to wait for a thorough run.
pub fn are_seeds_chosen() -> bool {
    std::env::var_os(VARIABLE).is_some()
}

/// The seeds in `RELINK_TEST_SEEDS`, or else `usual`.
pub fn seed_range(usual: Range<u64>) -> Range<u64> {
    let parse = |range: String| {
        let bounds =
            range.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
        bounds.expect("RELINK_TEST_SEEDS is a range, such as 0..200")
    };
    std::env::var(VARIABLE).map_or(usual, parse)
}
