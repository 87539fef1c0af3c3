//! Runs a test with one compiler, and asserts on what the checker says.

use relink_testbed::{Project, Suite};
use std::ops::Deref;

#[derive(Clone, Copy)]
pub struct Compiler {
    name: &'static str,
    c: &'static str,
    cxx: &'static str,
}

pub const COMPILERS: [Compiler; 2] = [
    Compiler { name: "gcc", c: "gcc", cxx: "g++" },
    Compiler { name: "clang", c: "clang-22", cxx: "clang++-22" },
];

pub struct Cases<'s> {
    pub suite: &'s mut Suite,
    pub compiler: Compiler,
}

impl Cases<'_> {
    pub fn test(&mut self, name: &str, body: fn(&Case)) {
        self.test_with(name, &[], body);
    }

    pub fn test_with(&mut self, name: &str, tools: &[&str], body: fn(&Case)) {
        let compiler = self.compiler;
        let needs = [&[compiler.c, compiler.cxx], tools].concat();
        self.suite.test(format!("{name}::{}", compiler.name), &needs, move |project| {
            body(&Case { project, compiler })
        });
    }
}

pub struct Case<'p> {
    project: &'p Project,
    compiler: Compiler,
}

impl Deref for Case<'_> {
    type Target = Project;

    fn deref(&self) -> &Project {
        self.project
    }
}

impl Case<'_> {
    pub fn is_clang(&self) -> bool {
        self.compiler.name == "clang"
    }

    /// A script in which `$CC` and `$CXX` are this case's compilers.
    pub fn script(&self, script: &str) -> String {
        format!("CC={} CXX={}\n{script}", self.compiler.c, self.compiler.cxx)
    }

    #[track_caller]
    pub fn build(&self, script: &str) -> &Self {
        self.run(&self.script(script));
        self
    }

    /// Asserts that there is one finding, of this kind, and that the report holds each of `phrases`.
    #[track_caller]
    pub fn finds(&self, inputs: &str, kind: &str, phrases: &[&str]) -> &Self {
        let outcome = self.attempt(&format!("relink check {inputs}"));
        let report = format!("{}{}", outcome.stdout, outcome.stderr);
        assert!(
            outcome.code == Some(1) && report.starts_with(kind),
            "expected {kind} in {inputs}:\n{report}"
        );
        for phrase in phrases.iter().chain(&[": 1 finding\n", "remedy: "]) {
            assert!(report.contains(phrase), "expected {phrase:?} in:\n{report}");
        }
        self
    }

    #[track_caller]
    pub fn is_quiet(&self, inputs: &str) -> &Self {
        let report = self.run(&format!("relink check {inputs}"));
        assert!(report.ends_with(": no findings\n"), "{report}");
        self
    }
}
