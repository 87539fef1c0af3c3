//! Picks the tests of a run, and their order.

use crate::failures::last_failures;
use crate::{Suite, Test};
use anyhow::{Result, bail};
use std::str::FromStr;
use wildmatch::WildMatch;

#[derive(Default)]
pub struct Selection {
    /// In GoogleTest's syntax. A test must match one of them, if there are any.
    pub filters: Vec<String>,
    pub only_last_failures: bool,
    pub shard: Option<Shard>,
    pub shuffle_seed: Option<u64>,
}

impl Selection {
    /// Short enough to type again.
    pub fn random_seed() -> u64 {
        fastrand::u64(1..100_000)
    }

    /// Leaves the chosen tests in `suites`. If there are none, says which step removed the last.
    pub fn apply(&self, suites: &mut [Suite]) -> Result<()> {
        let count = |suites: &[Suite]| suites.iter().map(|suite| suite.tests.len()).sum::<usize>();
        if !self.filters.is_empty() {
            let before = count(suites);
            let filters: Vec<_> = self.filters.iter().map(|text| Filter::new(text)).collect();
            retain(suites, |test| filters.iter().any(|filter| filter.matches(&test.name)));
            if count(suites) == 0 {
                bail!("none of the {before} tests matches {}", self.filters.join(" or "));
            }
        }
        if self.only_last_failures {
            for suite in &mut *suites {
                let failed = last_failures(&suite.module.path);
                suite.tests.retain(|test| failed.contains(&test.name));
            }
            if count(suites) == 0 {
                bail!("none of these tests failed when it last ran");
            }
        }
        // Before shuffling, so that shards with different seeds still cover every test once.
        if let Some(Shard { number, total }) = self.shard {
            let before = count(suites);
            let mut turns = (1..=total).cycle();
            retain(suites, |_| turns.next() == Some(number));
            if count(suites) == 0 {
                bail!("shard {number}/{total} gets none of the {before} tests");
            }
        }
        if let Some(seed) = self.shuffle_seed {
            // A module's tests stay together, so that it is not loaded again and again.
            let mut random = fastrand::Rng::with_seed(seed);
            random.shuffle(suites);
            suites.iter_mut().for_each(|suite| random.shuffle(&mut suite.tests));
        }
        Ok(())
    }
}

fn retain(suites: &mut [Suite], mut keep: impl FnMut(&Test) -> bool) {
    suites.iter_mut().for_each(|suite| suite.tests.retain(&mut keep));
}

/// `WANTED:WANTED-UNWANTED:UNWANTED`, with `*` and `?`.
struct Filter {
    wanted: Vec<WildMatch>,
    unwanted: Vec<WildMatch>,
}

impl Filter {
    fn new(text: &str) -> Self {
        let (wanted, unwanted) = match text.split_once('-') {
            Some(("", unwanted)) => ("*", unwanted),
            halves => halves.unwrap_or((text, "")),
        };
        let patterns = |text: &str| text.split(':').map(WildMatch::new).collect();
        Self { wanted: patterns(wanted), unwanted: patterns(unwanted) }
    }

    fn matches(&self, name: &str) -> bool {
        let any = |patterns: &[WildMatch]| patterns.iter().any(|pattern| pattern.matches(name));
        any(&self.wanted) && !any(&self.unwanted)
    }
}

/// Every `total`th test, starting with the `number`th.
#[derive(Clone, Copy)]
pub struct Shard {
    number: u32,
    total: u32,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(number, total): (&str, &str)| {
            Some(Self { number: number.parse().ok()?, total: total.parse().ok()? })
        };
        let shard = text.split_once('/').and_then(parse);
        shard
            .filter(|shard| (1..=shard.total).contains(&shard.number))
            .ok_or("expected N/TOTAL, with N from 1 to TOTAL")
    }
}
