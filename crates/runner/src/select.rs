//! Picks the tests of a run, and their order.

use crate::history::History;
use crate::outcome::Test;
use crate::schedule::Suite;
use anyhow::{Result, bail};
use std::collections::{HashMap, HashSet};
use std::str::FromStr;
use wildmatch::WildMatch;

#[derive(Default)]
pub struct Selection {
    /// Each is a test's name, or patterns in GoogleTest's syntax. A test must match one of them, if there are any.
    pub filters: Vec<String>,
    pub only_last_failures: bool,
    pub shard: Option<Shard>,
    pub shuffle_seed: Option<u64>,
    /// Whether to start the tests that were slow last time first, so that the run does not end with one job busy.
    pub slow_first: bool,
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
            let is_name =
                |text: &&String| suites.iter().flat_map(|suite| &suite.tests).any(|test| test.name == **text);
            let (names, patterns): (HashSet<_>, HashSet<_>) = self.filters.iter().partition(is_name);
            let filters: Vec<_> = patterns.iter().map(|text| Filter::new(text)).collect();
            retain(suites, |test| {
                names.contains(&test.name) || filters.iter().any(|filter| filter.matches(&test.name))
            });
            if count(suites) == 0 {
                bail!("none of the {before} tests matches {}", self.filters.join(" or "));
            }
        }
        if self.only_last_failures {
            let mut records = HashMap::new();
            for suite in &mut *suites {
                let path = &suite.module.path;
                let failed = records.entry(path).or_insert_with(|| History::of(path).failed);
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
        add_fixtures(suites);
        if let Some(seed) = self.shuffle_seed {
            // A module's tests stay together, so that it is not loaded again and again.
            let mut random = fastrand::Rng::with_seed(seed);
            random.shuffle(suites);
            suites.iter_mut().for_each(|suite| random.shuffle(&mut suite.tests));
        } else if self.slow_first {
            let mut histories = HashMap::new();
            for Suite { module, tests, .. } in suites {
                let History { slow, .. } =
                    histories.entry(&module.path).or_insert_with(|| History::of(&module.path));
                tests
                    .iter_mut()
                    .for_each(|test| test.expected_time = slow.get(&test.name).copied().unwrap_or_default());
            }
        }
        Ok(())
    }
}

/// Brings back the tests that set up and clean up the fixtures of those that were chosen.
fn add_fixtures(suites: &mut [Suite]) {
    let wholes =
        Vec::from_iter(suites.iter().map(|suite| Some((&suite.module.path, suite.module.whole.as_ref()?))));
    let places = wholes
        .iter()
        .enumerate()
        .filter_map(|(index, whole)| whole.map(|(path, whole)| ((path, &whole.name), index)));
    let places = HashMap::<_, _>::from_iter(places);
    let mut unvisited = Vec::from_iter((0..suites.len()).filter(|&index| !suites[index].tests.is_empty()));
    while let Some(index) = unvisited.pop() {
        let Some((path, whole)) = wholes[index].filter(|(_, whole)| !whole.is_disabled) else { continue };
        for name in whole.constraints.set_ups.iter().chain(&whole.constraints.clean_ups) {
            if let Some(&other) = places.get(&(path, name))
                && suites[other].tests.is_empty()
            {
                suites[other].tests.extend(wholes[other].map(|(_, whole)| Test::whole(whole)));
                unvisited.push(other);
            }
        }
    }
}

fn retain(suites: &mut [Suite], mut keep: impl FnMut(&Test) -> bool) {
    suites.iter_mut().for_each(|suite| suite.tests.retain(&mut keep));
}

/// `WANTED:WANTED-UNWANTED:UNWANTED`, with `*` and `?`. The `::` of a Rust path separates nothing.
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
        // No name holds a zero byte.
        let patterns = |text: &str| {
            text.replace("::", "\0")
                .split(':')
                .map(|pattern| WildMatch::new(&pattern.replace('\0', "::")))
                .collect()
        };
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
