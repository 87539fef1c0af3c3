//! Generated programs, put through chains of edits. lld links each version afresh, and is the judge.

mod editor;
mod facts;
mod program;
mod source;
mod workshop;

use crate::build::{assert_mode, last_link};
use crate::harness::{Case, Cases, check, is_relink};
use editor::Editor;
use facts::Linked;
use fastrand::Rng;
use program::{Place, Program};
use std::sync::LazyLock;
use workshop::{OutputKind, Recipe, Workshop};

/// The seeds, and how many updates each gets.
static PLAN: LazyLock<(Vec<String>, usize)> = LazyLock::new(|| {
    let (range, updates) = std::env::var("RELINK_TEST_SEEDS").map_or(("0..8".into(), 8), |range| (range, 50));
    let bounds = range.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    let seeds: std::ops::Range<u64> = bounds.expect("RELINK_TEST_SEEDS is a range, such as 0..200");
    (seeds.map(|seed| seed.to_string()).collect(), updates)
});

/// gdb takes as long as ten updates, so it sees the end of a chain, for one seed in this many.
const SEEDS_PER_DEBUGGING: u64 = 3;

const GDB_SESSION: &str = "set breakpoint pending on
    info functions -n zz_
    info variables -n zz_
    info types zz_
    break enter
    commands
      backtrace 3
      continue
    end
    run >/dev/null";

pub fn add(cases: &mut Cases) {
    for seed in &PLAN.0 {
        cases.needs("ld.lld-22").needs("clang-22").needs("gdb").each("seed", &[(seed, seed)], chain);
    }
}

/// Keeps the folder of a chain that fails.
struct Evidence<'a> {
    case: &'a Case<'a>,
    story: String,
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

fn chain(case: &Case) {
    let seed = case.flags.parse().unwrap();
    let mut random = Rng::with_seed(seed);
    let recipe = Recipe::new(seed, &mut random);
    let mut evidence = Evidence { case, story: format!("{recipe:?}\nthe first link") };
    let mut editor = Editor::new(random, recipe.kind != OutputKind::Static, recipe.has_cplusplus);
    let mut workshop = Workshop::new(case, recipe);
    let mut links = step(case, &mut workshop, &editor.program);
    assert!(links, "the first version must link");
    let mut updates = 0;
    while updates < PLAN.1 {
        evidence.story += &format!("\nupdate {}: {}", updates + 1, editor.edit(links));
        links = step(case, &mut workshop, &editor.program);
        if links {
            // An array's first entry ever adds a section to the layout.
            let may_start_over = is_relink() && last_link(case).1.starts_with("the section entries is new");
            assert_mode(case, if may_start_over { "full" } else { "update|unchanged" });
            // An edit to a unit that is not in the link changes nothing.
            updates += usize::from(!is_relink() || last_link(case).0 == "update");
        }
    }
    if seed % SEEDS_PER_DEBUGGING == 0 && workshop.is_native() {
        let [updated, fresh] = ["updated", "fresh"].map(|folder| debug(case, &workshop.launcher(folder)));
        check(&fresh.concat(), &["zz_Root0", "exited normally"]);
        agree("gdb", &updated, &fresh);
    }
}

/// Links the program both ways, and compares. Returns whether it links.
fn step(case: &Case, workshop: &mut Workshop, program: &Program) -> bool {
    workshop.prepare(program);
    let (updated, fresh) = (workshop.link_updated(), workshop.link_fresh());
    let [message, judgement] = [&updated, &fresh].map(|link| String::from_utf8_lossy(&link.stderr));
    assert!(
        updated.status == fresh.status,
        "the update ended with {}\n{message}\nlld said:\n{judgement}",
        updated.status
    );
    if !fresh.status.success() {
        // It must fail for one of lld's reasons, and not because it failed to verify.
        let words = judgement.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let mut names = words.filter(|word| word.starts_with(program::PREFIX));
        assert!(names.any(|name| message.contains(name)), "{message}\nlld said:\n{judgement}");
        check(&message, &["!verif"]);
        return false;
    }
    let [updated, fresh] = ["updated", "fresh"].map(|folder| printed(workshop, folder, program));
    agree("what the program prints", &updated, &fresh);
    let bytes = ["updated/app", "fresh/app"].map(|file| case.bytes(file));
    let (updated, fresh) = (Linked::new(&bytes[0]), Linked::new(&bytes[1]));
    agree("symbols", &updated.symbols(), &fresh.symbols());
    let sites = fresh.sites();
    agree("references", &updated.references(&sites), &fresh.references(&sites));
    true
}

/// What members announce goes last, sorted: their order is the linker's choice.
fn printed(workshop: &mut Workshop, folder: &str, program: &Program) -> Vec<String> {
    let output = workshop.run(folder);
    assert!(
        output.status.success(),
        "{folder}/app: {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    let is_from_member = |line: &String| {
        let unit = line.strip_prefix("unit").and_then(|rest| rest.split(' ').next()?.parse::<usize>().ok());
        unit.is_some_and(|unit| program.units[unit].place != Place::Object)
    };
    let text = String::from_utf8_lossy(&output.stdout);
    let (mut unordered, ordered): (Vec<_>, Vec<_>) =
        text.lines().map(str::to_owned).partition(is_from_member);
    unordered.sort();
    [ordered, unordered].concat()
}

fn debug(case: &Case, program: &str) -> Vec<String> {
    let shown = case.write("session", GDB_SESSION).run(&format!(
        r"gdb -nx -batch -iex 'set debug-file-directory' -x session {program} 2>&1 |
        sed -E 's/0x[0-9a-f]+/ADDRESS/g; s/process [0-9]+//'"
    ));
    shown.lines().map(str::to_owned).collect()
}

#[track_caller]
fn agree(subject: &str, updated: &[String], fresh: &[String]) {
    if let Some(line) = (0..updated.len().max(fresh.len())).find(|&line| updated.get(line) != fresh.get(line))
    {
        let excerpt =
            |lines: &[String]| lines.iter().skip(line).take(4).cloned().collect::<Vec<_>>().join("\n");
        panic!(
            "{subject}, from line {}\nupdated:\n{}\nfresh:\n{}",
            line + 1,
            excerpt(updated),
            excerpt(fresh)
        );
    }
}
