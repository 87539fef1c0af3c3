//! Generated call graphs under `--gc-sections`. After each edit, the program must hold exactly the functions that
//! a search of the graph reaches.

use crate::build::update_options;
use crate::harness::*;
use fastrand::Rng;
use std::collections::BTreeSet;
use std::fmt::Write;

const FILES: usize = 12;
const FUNCTIONS: usize = 5 * FILES;

/// Function `n` is in file `n % FILES`, and function 0 is the entry point.
struct Graph(Vec<Vec<usize>>);

impl Graph {
    /// Mostly long chains, with a few references that lead far ahead, or back to close a cycle.
    fn callees(random: &mut Rng, caller: usize) -> Vec<usize> {
        let near = (random.u8(..12) > 0).then(|| caller + random.usize(1..3));
        let far = (random.u8(..4) == 0).then(|| random.usize(..FUNCTIONS));
        near.into_iter().chain(far).map(|callee| callee % FUNCTIONS).collect()
    }

    fn assembly(&self, file: usize) -> String {
        (file..FUNCTIONS).step_by(FILES).fold(String::new(), |mut text, caller| {
            _ = writeln!(text, ".section .text.f{caller},\"ax\"\n.globl f{caller}\nf{caller}: .long 0");
            self.0[caller].iter().for_each(|callee| _ = writeln!(text, ".long f{callee} - ."));
            text
        })
    }

    fn reachable(&self) -> BTreeSet<String> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![0]);
        while let Some(function) = pending.pop() {
            pending.extend(
                found.insert(format!("f{function}")).then(|| &self.0[function]).into_iter().flatten(),
            );
        }
        found
    }
}

fn edit_calls(case: &Case, inputs: &str) {
    let mut random = Rng::with_seed(case.flags.parse().unwrap());
    let mut graph = Graph((0..FUNCTIONS).map(|caller| Graph::callees(&mut random, caller)).collect());
    let mut edited = BTreeSet::from_iter(0..FILES);
    for step in 0..if are_seeds_chosen() { 100 } else { 15 } {
        let mut script = String::new();
        for file in std::mem::take(&mut edited) {
            case.write(&format!("{file}.s"), graph.assembly(file) + &format!(".data\n.long {step}\n"));
            _ = writeln!(script, "$triple-as {file}.s -o {file}.o");
        }
        let listed = case.run(&format!(
            "{script}rm -f all.a; ar --plugin /dev/null qcs all.a ?.o ??.o
            RELINK_LOG=log ld {} --gc-sections -e f0 {inputs} -o app
            nm --plugin /dev/null -j app",
            update_options().join(" ")
        ));
        case.assert_linked(&[if step == 0 { FIRST_LINK } else { Update }]);
        let held: BTreeSet<_> =
            listed.lines().filter(|name| name.starts_with('f')).map(String::from).collect();
        assert_eq!(held, graph.reachable(), "at step {step}");
        for caller in (0..random.usize(1..6)).map(|_| random.usize(..FUNCTIONS)).collect::<Vec<_>>() {
            graph.0[caller] = Graph::callees(&mut random, caller);
            edited.insert(caller % FILES);
        }
    }
}

pub fn add(cases: &mut Cases) {
    cases.each("objects", &seeds(0..3), |case| edit_calls(case, "?.o ??.o"));
    cases.each("members", &seeds(0..2), |case| edit_calls(case, "all.a"));
    cases.add("a_wrapper_beside_its_caller_in_a_cycle", |case| {
        let calls = |caller: &str, callee: &str| {
            format!(".section .text.{caller},\"ax\"\n.globl {caller}\n{caller}: .long {callee} - .\n")
        };
        let wrapper = [("entry", "get"), ("__wrap_get", "helper"), ("again", "__wrap_get")];
        case.write("a.s", wrapper.map(|(caller, callee)| calls(caller, callee)).concat());
        case.write("b.s", calls("helper", "again")).run("$triple-as a.s -o a.o; $triple-as b.s -o b.o");
        for (callee, path) in [("entry", FIRST_LINK), ("_start", Update)] {
            let listed = case.write("c.s", calls("_start", callee)).run(&format!(
                "$triple-as c.s -o c.o
                RELINK_LOG=log ld {} --gc-sections --wrap=get a.o b.o c.o -o app
                nm --plugin /dev/null -j app",
                update_options().join(" ")
            ));
            case.assert_linked(&[path]);
            assert_eq!(listed.contains("__wrap_get"), callee == "entry");
        }
    });
}
