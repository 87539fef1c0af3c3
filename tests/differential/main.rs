//! Gives generated cases of symbol resolution and of version scripts to Relink, GNU ld and lld, and compares
//! what comes of them.
//!
//! Each seed makes [`CASES`] cases. `RELINK_TEST_SEEDS=0..200` chooses the seeds.

mod code;
mod elf_file;
#[path = "../link/harness/mod.rs"]
pub mod harness;
mod judge;
mod library_file;
mod model;
mod object_file;
mod resolution;
mod shrink;
mod updates;
mod versions;
mod workshop;

use fastrand::Rng;
use model::{Case, Setup};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use workshop::{Facts, GNU_LD, LLD, Linker, RELINK, Workshop};

const CASES: usize = 40;
/// How many faults are reduced and shown.
const MOST_SHOWN: usize = 10;

type Generator = (fn(&mut Rng) -> Setup, fn(&mut Rng, &Setup, usize) -> Case);

const RESOLUTION: Generator = (resolution::setup, resolution::case);
const VERSIONS: Generator = (versions::setup, versions::case);

fn main() -> std::process::ExitCode {
    harness::run(&[("peers", add), ("updates", add_updates)])
}

fn with_peers(cases: &mut harness::Cases) -> &mut harness::Cases {
    cases.native().only_on("x86_64").needs(GNU_LD.program).needs(LLD.program)
}

fn add(cases: &mut harness::Cases) {
    // Most of the time goes in waiting for processes, so four tests share each generator's seeds.
    let shares = &[("share_0", "0"), ("share_1", "1"), ("share_2", "2"), ("share_3", "3")];
    with_peers(cases).each("resolution", shares, |test| expect_no_faults(test, RESOLUTION, 0..12));
    with_peers(cases).each("version_scripts", shares, |test| expect_no_faults(test, VERSIONS, 0..12));
    with_peers(cases).add("a_wrong_linker_is_caught", |test| {
        let workshop = Workshop::new(test);
        let wrong = [(RESOLUTION, &["--whole-archive"]), (VERSIONS, &["-Bsymbolic"])];
        for (generator, options) in wrong {
            let (setup, cases) = generate(&workshop, generator, 1);
            assert!(compare(&workshop, Linker { options, ..RELINK }, &setup, &cases[..12]).contains(&None));
        }
    });
}

fn add_updates(cases: &mut harness::Cases) {
    let mut add = |name, body| cases.native().only_on("x86_64").add(name, body);
    add("resolution", |test| updates::check(test, RESOLUTION, 0..10));
    add("version_scripts", |test| updates::check(test, VERSIONS, 0..3));
}

fn seeds(usual: Range<u64>) -> impl Iterator<Item = u64> {
    harness::seeds(usual).into_iter().map(|(seed, _)| seed.parse().unwrap())
}

fn generate(workshop: &Workshop, (make_setup, make_case): Generator, seed: u64) -> (Setup, Vec<Case>) {
    let random = &mut Rng::with_seed(seed);
    let setup = make_setup(random);
    let cases: Vec<Case> = (0..CASES).map(|number| make_case(random, &setup, number)).collect();
    cases.iter().for_each(|case| workshop.write(&setup, case));
    (setup, cases)
}

/// The verdict on each case.
fn compare(workshop: &Workshop, linker: Linker, setup: &Setup, cases: &[Case]) -> Vec<Option<&'static str>> {
    let ours = workshop.facts(linker, setup, &cases.iter().collect::<Vec<_>>());
    let (working, failing): (Vec<&Case>, Vec<_>) =
        cases.iter().partition(|case| workshop::works(&ours[&case.number]));
    let parts = failing.chunks(1).chain([&working[..]]);
    let gnu: BTreeMap<_, _> = parts.flat_map(|part| workshop.facts(GNU_LD, setup, part)).collect();
    cases
        .iter()
        .map(|case| judge::verdict(workshop, setup, case, &ours[&case.number], &gnu[&case.number]))
        .collect()
}

fn expect_no_faults(test: &harness::Case, generator: Generator, usual_seeds: Range<u64>) {
    let workshop = Workshop::new(test);
    let (mut tally, mut faults) = (BTreeMap::<&str, usize>::new(), 0);
    for seed in seeds(usual_seeds).filter(|seed| (seed % 4).to_string() == test.flags) {
        let (setup, cases) = generate(&workshop, generator, seed);
        for (case, verdict) in cases.iter().zip(compare(&workshop, RELINK, &setup, &cases)) {
            *tally.entry(verdict.unwrap_or("faults")).or_default() += 1;
            faults += usize::from(verdict.is_none());
            if verdict.is_none() && faults <= MOST_SHOWN {
                eprintln!("seed {seed}, {}", describe_fault(&workshop, &setup, case));
            } else if verdict.is_none() {
                eprintln!("seed {seed}, case {} is a fault too", case.number);
            }
        }
    }
    if harness::are_seeds_chosen() {
        let count: usize = tally.values().sum();
        eprintln!("{count} cases in {} links: {tally:#?}", workshop.links.get());
    }
    assert_eq!(faults, 0);
}

/// The least of the case that is still a fault, and the facts on which the linkers differ.
fn describe_fault(workshop: &Workshop, setup: &Setup, case: &Case) -> String {
    if compare(workshop, RELINK, setup, std::slice::from_ref(case)) != [None] {
        return format!("only beside the other cases: {setup:?} {case}");
    }
    let (setup, case) = shrink::shrink(setup.clone(), case.clone(), |setup, case| {
        workshop.write(setup, case);
        compare(workshop, RELINK, setup, std::slice::from_ref(case)) == [None]
    });
    workshop.write(&setup, &case);
    let mut text = format!("{:?} {} {case}", setup.output, setup.options.join(" "));
    if !setup.patterns.is_empty() || !case.patterns.is_empty() {
        text += &format!("  {}\n", setup.version_script(&[&case], usize::MAX).replace('\n', " "));
    }
    let (mut names, mut linked) = (Vec::new(), Vec::new());
    for (name, linker) in [("Relink", RELINK), ("GNU ld", GNU_LD), ("lld", LLD)] {
        let facts = workshop.facts_of(linker, &setup, &case);
        if !workshop::works(&facts) {
            let messages = workshop.messages.borrow();
            let cause = messages.lines().find(|line| !line.ends_with(':') && !line.contains("warning: "));
            text += &format!("  {name} fails: {}\n", cause.unwrap_or("a crash"));
        }
        if !workshop::is_refused(&facts) {
            names.push(name);
            linked.push(facts);
        }
    }
    for key in linked.iter().flat_map(Facts::keys).collect::<BTreeSet<_>>() {
        let values: Vec<_> = linked.iter().map(|facts| facts.get(key).map_or("-", String::as_str)).collect();
        if values.iter().any(|value| *value != values[0]) {
            let values: Vec<_> =
                names.iter().zip(values).map(|(name, value)| format!("{name}: {value}")).collect();
            text += &format!("    {key} | {}\n", values.join(" | "));
        }
    }
    text
}
