//! Generated programs, put through chains of edits to their units, scripts and shared library, and of
//! operations on their outputs. lld links each version afresh, and is the judge.

mod editor;
mod facts;
mod meddling;
mod program;
mod script;
mod source;
mod workshop;

use crate::harness::{Case, Cases, Evidence, are_seeds_chosen, check, is_relink, seeds};
use editor::Editor;
use facts::Linked;
use fastrand::Rng;
use meddling::Meddler;
use program::{Place, Program};
use script::Script;
use workshop::{APP, LIBRARY, OutputKind, Recipe, Workshop};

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
    cases.needs("ld.lld-22").needs("clang-22").needs("gdb").each("seed", &seeds(0..8), chain);
}

fn chain(case: &Case) {
    let length = if are_seeds_chosen() { 50 } else { 8 };
    let seed = case.flags.parse().unwrap();
    let mut random = Rng::with_seed(seed);
    let recipe = Recipe::new(seed, &mut random);
    let mut editor = Editor::new(random.fork(), &recipe);
    let mut chain = Chain {
        case,
        evidence: Evidence { case, story: format!("{recipe:?}\nthe first link") },
        meddler: Meddler::new(case, random.fork()),
        workshop: Workshop::new(case, recipe),
        linked_script: None,
        had_steps: false,
        updates: 0,
    };
    let mut links = chain.step(&editor.program, None);
    assert!(links, "the first version must link");
    for number in 1.. {
        if chain.updates >= length {
            break;
        }
        assert!(number <= 4 * length, "only {} of {number} links were updates", chain.updates);
        let is_library = chain.workshop.has_library() && random.u8(..4) == 0;
        let meddled = (random.u8(..4) == 0).then_some(if is_library { LIBRARY } else { APP });
        let meddling = meddled.map(|output| chain.meddler.meddle(&format!("updated/{output}")));
        // A link with nothing new to do must make a new file too.
        let edit = (meddled.is_none() || !links || random.u8(..3) != 0).then(|| editor.edit(links));
        let story: Vec<_> = meddling.into_iter().chain(edit).collect();
        chain.evidence.story += &format!("\nstep {number}: {}", story.join("; "));
        links = chain.step(&editor.program, meddled);
    }
    if seed % SEEDS_PER_DEBUGGING == 0 && chain.workshop.is_native() {
        let [updated, fresh] =
            ["updated", "fresh"].map(|folder| debug(case, &chain.workshop.launcher(folder)));
        check(&fresh.concat(), &["zz_Root0", "exited normally"]);
        agree("gdb", &updated, &fresh);
    }
}

struct Chain<'a> {
    case: &'a Case<'a>,
    evidence: Evidence<'a>,
    meddler: Meddler<'a>,
    workshop: Workshop<'a>,
    /// The scripts of the last version that linked, once there is one.
    linked_script: Option<Option<Script>>,
    /// Whether `.steps` had an entry at the last full link.
    had_steps: bool,
    /// Of the program. An edit to a unit that is not in its link makes none.
    updates: usize,
}

impl Chain<'_> {
    /// Links the program both ways, and compares. Returns whether it links.
    fn step(&mut self, program: &Program, meddled: Option<&str>) -> bool {
        if self.workshop.prepare(program) || meddled == Some(LIBRARY) {
            assert!(self.link(LIBRARY, program), "the library must link");
        }
        if !self.link(APP, program) {
            return false;
        }
        self.updates += usize::from(!is_relink() || self.case.last_link().0 == "update");
        self.linked_script = Some(program.script.clone());
        let [updated, fresh] =
            ["updated", "fresh"].map(|folder| printed(&mut self.workshop, folder, program));
        agree("what the program prints", &updated, &fresh);
        true
    }

    fn link(&mut self, output: &str, program: &Program) -> bool {
        let updated = self.workshop.link_updated(output, self.meddler.umask);
        self.meddler.check_former_outputs();
        let fresh = self.workshop.link_fresh(output);
        let [message, judgement] = [&updated, &fresh].map(|link| String::from_utf8_lossy(&link.stderr));
        assert!(
            updated.status == fresh.status,
            "the update of {output} ended with {}\n{message}\nlld said:\n{judgement}",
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
        if is_relink() {
            let (mode, reason) = self.case.last_link();
            self.evidence.story += &format!(" [{output}: {mode}: {reason}]");
            let is_expected = match &*mode {
                "full" => self.may_start_over(output, program, &reason),
                mode => matches!(mode, "update" | "unchanged"),
            };
            assert!(is_expected, "the link of {output} was {mode}: {reason}");
        }
        self.meddler.check_new_output(&format!("updated/{output}"));
        let bytes = ["updated", "fresh"].map(|folder| self.case.bytes(&format!("{folder}/{output}")));
        let (updated, fresh) = (Linked::new(&bytes[0]), Linked::new(&bytes[1]));
        agree(&format!("symbols of {output}"), &updated.symbols(), &fresh.symbols());
        if output == APP && is_relink() && self.case.last_link().0 == "full" {
            self.had_steps = updated.has_symbol_in(".steps");
        }
        let sites = fresh.sites();
        agree(&format!("references of {output}"), &updated.references(&sites), &fresh.references(&sites));
        true
    }

    /// Whether `reason` is one that the manual gives for a full link, and the edit gave cause for it.
    fn may_start_over(&self, output: &str, program: &Program, reason: &str) -> bool {
        let Some(linked_script) = &self.linked_script else { return reason == "first link" };
        let names = |words: &[&str]| words.iter().any(|word| reason.contains(word));
        let is_library = output == LIBRARY || self.workshop.recipe.kind == OutputKind::Shared;
        // An array's first entry ever adds a section to the layout. Until then, a script's array has no reserve, and
        // leaves none to the section before it.
        let is_first_entry = names(&["the section entries is new"])
            || output == APP
                && linked_script.is_some()
                && !self.had_steps
                && names(&[".steps", "is used up", "changed in size"]);
        // clang gives a unit with nothing in it no debug info.
        let is_first_debug_info = output == LIBRARY && names(&["the section .debug_abbrev is new"]);
        is_first_entry
            || is_first_debug_info
            || is_library && names(&[".tdata", ".tbss"])
            || output == APP && *linked_script != program.script && names(&["the options or scripts changed"])
    }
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

/// lld alone keeps some of clang's `.L` labels, and gdb shows them beside addresses.
fn debug(case: &Case, program: &str) -> Vec<String> {
    let shown = case.write("session", GDB_SESSION).run(&format!(
        r"gdb -nx -batch -iex 'set debug-file-directory' -x session {program} 2>&1 |
        sed -E 's/0x[0-9a-f]+/ADDRESS/g; s/process [0-9]+//; s/ <\.L[^>]*>//g'"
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
