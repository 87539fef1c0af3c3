//! Shows plain, updatable and updated outputs to the tools that consume ELF files. No tool may say or do
//! anything worse than it does for the plain link of the same inputs.
//!
//! `RELINK_TEST_SEEDS=0..200` judges those generated programs.

mod corpus;
mod features;
#[path = "../link/harness/mod.rs"]
pub mod harness;
mod leftovers;
mod probes;
mod workshop;

use corpus::{Program, Recipe, Step};
use fastrand::Rng;
use harness::{Case, Cases, Evidence, FIRST_LINK, Full, Mode, Unchanged, Update, check};
use leftovers::Leftovers;
use workshop::Workshop;

fn main() -> std::process::ExitCode {
    harness::run(&[("outputs", add)])
}

fn add(cases: &mut Cases) {
    with_tools(cases).each("seed", &harness::seeds(0..12), judge);
    with_tools(cases).add("a_copy_passes_and_a_wrong_file_fails", copy_and_wrong_file);
}

/// The corpus has x86-64 assembly, and most of the tools take only native files.
fn with_tools(cases: &mut Cases) -> &mut Cases {
    let tools = workshop::TOOLS.iter().chain(probes::TOOLS);
    tools.fold(cases.native().only_on("x86_64"), |cases, tool| cases.needs(tool))
}

/// The paths that a link may take after a step.
fn allowed(step: Step) -> &'static [Mode<'static>] {
    match step {
        // A language's first unit can bring a kind of debug section, and its last can take one away.
        Step::Update => &[Update, Full("the section .debug_*"), Full("the section .GCC.command.line *")],
        Step::MayStartOver => &[
            Update,
            Unchanged,
            Full("the options or scripts changed"),
            Full("the section *"),
            Full("the reserve of * is used up"),
            Full("the program's CPU or stack requirements changed"),
        ],
    }
}

fn judge(case: &Case) {
    let seed = case.flags.parse().unwrap();
    let mut random = Rng::with_seed(seed);
    let recipe = Recipe::new(seed, &mut random);
    let mut program = Program::new(&recipe, &mut random);
    let mut evidence = Evidence { case, story: format!("{recipe:?}\nstart with {program}") };
    let mut workshop = Workshop::new(case, &recipe);
    let mut leftovers = Leftovers::default();
    let mut findings = Vec::new();

    workshop.compile(&program);
    let mut updated = workshop.link("updated");
    case.assert_linked(&[FIRST_LINK]);
    // Two updates in a row come last, so that each image of the output has been patched.
    let mut updates_in_a_row = 0;
    for number in 0..corpus::MOST_EDITS {
        let step = if number < 2 { Step::MayStartOver } else { Step::Update };
        leftovers.remember(case);
        let edit = program.edit(step, &recipe, &mut random);
        workshop.compile(&program);
        updated = workshop.link("updated");
        let (mode, reason) = case.last_link();
        evidence.story += &format!("\n{edit} ({mode}: {reason})");
        if !case.was_linked(allowed(step)) {
            findings.push(format!("edit {} started over: {reason}", number + 1));
        }
        updates_in_a_row = if step == Step::Update && mode == "update" { updates_in_a_row + 1 } else { 0 };
        if updates_in_a_row == 2 {
            break;
        }
    }
    if updates_in_a_row == 0 {
        findings.push("updated: the last link was no update".into());
    }
    let first = workshop.link("first");
    if !case.was_linked(&[FIRST_LINK]) {
        findings.push(format!("first: the link kept no state: {}", case.last_link().1));
    }
    let plain = workshop.link("plain");
    for (folder, warnings) in [("first", first), ("updated", updated)] {
        if warnings != plain {
            findings.push(format!("{folder}: the link said\n{warnings}but the plain one said\n{plain}"));
        }
    }

    findings.extend(leftovers.find(case));
    findings.extend(probes::compare(case, recipe.kind, program.has_common_dwarf(&recipe)));
    assert!(findings.is_empty(), "{}\n\n{}", evidence.story, findings.join("\n"));
}

/// Tests the judge. In place of the first link stands a copy of the plain one, and in place of the update, the
/// program as it was before an edit, with damaged debug info.
fn copy_and_wrong_file(case: &Case) {
    let mut random = Rng::with_seed(0);
    let recipe = Recipe::new(0, &mut random);
    let mut program = Program::new(&recipe, &mut random);
    let mut workshop = Workshop::new(case, &recipe);
    let mut leftovers = Leftovers::default();
    workshop.compile(&program);
    workshop.link("plain");
    case.write("garbage", [0xfe; 40]).run("objcopy --update-section .debug_aranges=garbage --add-section .debug_names=garbage {plain,updated}/output");
    leftovers.remember(case);
    program.edit(Step::Update, &recipe, &mut random);
    workshop.compile(&program);
    workshop.link("plain");
    case.run("cp plain/output first");

    let mut findings = probes::compare(case, recipe.kind, program.has_common_dwarf(&recipe));
    findings.extend(leftovers.find(case));
    assert!(findings.iter().all(|finding| finding.starts_with("updated: ")), "{}", findings.join("\n"));
    let witnesses = [
        "deleted text",
        "start",
        "link_against gold",
        "open_100_copies",
        "readelf_symbols",
        "readelf_debug_dump",
        "nm_symbols",
        "rewrite patchelf",
        "separate_debug_info",
        "dwz_then_debug",
        "abi",
        "dwarfdump_verify",
        "gdb_session",
        "lldb_session",
        "valgrind_run",
    ];
    for witness in witnesses {
        check(&findings.join("\n"), &[&format!("updated: {witness}")]);
    }
}
