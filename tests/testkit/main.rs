//! The test kit: `include/relink/test.h` and `relink test`.

mod checks;
mod firmware;
mod frameworks;
mod googletest;
mod isolation;
mod libraries;
mod options;
mod platforms;
mod projects;
mod selection;
mod utest;

use relink_testbed::{Project, Suite};
use std::process::ExitCode;

const INCLUDE: &str = r#"-I"$RELINK_SOURCE/include""#;

/// Writes a source file whose first line includes the header.
fn source(project: &Project, name: &str, text: &str) {
    project.write(name, format!("#include <relink/test.h>{text}\n"));
}

/// Builds the program `NAME` from `file`, which is `NAME.c` or `NAME.cc`.
#[track_caller]
fn program(project: &Project, file: &str, text: &str) {
    source(project, file, &format!("{text}\nUTEST_MAIN()"));
    let (name, compiler) = stem_and_compiler(file);
    project.run(&format!("{compiler} {INCLUDE} {file} -o {name}"));
}

/// Builds the test library `NAME.so` in the same way.
#[track_caller]
fn library(project: &Project, file: &str, text: &str, flags: &str) {
    source(project, file, text);
    let (name, compiler) = stem_and_compiler(file);
    project.run(&format!("{compiler} {INCLUDE} -shared -fPIC {file} -o {name}.so {flags}"));
}

fn stem_and_compiler(file: &str) -> (&str, &str) {
    file.strip_suffix(".c").map_or((file.trim_end_matches(".cc"), "g++"), |name| (name, "gcc"))
}

/// Runs a script that must end with `code` and print each of `parts`. Returns all that it printed.
#[track_caller]
fn expect(project: &Project, script: &str, code: i32, parts: &[&str]) -> String {
    let outcome = project.attempt(script);
    let printed = (outcome.stdout + &outcome.stderr).replace("\r\n", "\n");
    assert_eq!(outcome.code, Some(code), "`{script}` printed:\n{printed}");
    for part in parts {
        assert!(printed.contains(part), "`{script}` did not print {part:?}:\n{printed}");
    }
    printed
}

/// Also proves the file well-formed.
#[track_caller]
fn xpath(project: &Project, file: &str, query: &str) -> String {
    project.run(&format!("xmllint --xpath '{query}' {file}")).trim_end().to_owned()
}

/// Runs `relink test`, which must end with `code`. Returns a line for each test: its name and its `cause`.
#[track_caller]
fn verdicts(project: &Project, arguments: &str, code: i32) -> String {
    expect(project, &format!("relink test --json ../report.json {arguments}"), code, &[]);
    let report: serde_json::Value = serde_json::from_str(&project.read("../report.json")).unwrap();
    let line = |test: &serde_json::Value| {
        format!("{}: {}\n", test["name"].as_str().unwrap(), test["cause"].as_str().unwrap())
    };
    report["tests"].as_array().unwrap().iter().map(line).collect()
}

fn main() -> ExitCode {
    let mut suite = Suite::new(env!("CARGO_BIN_EXE_relink"));
    checks::add(&mut suite);
    options::add(&mut suite);
    platforms::add(&mut suite);
    isolation::add(&mut suite);
    selection::add(&mut suite);
    libraries::add(&mut suite);
    googletest::add(&mut suite);
    frameworks::add(&mut suite);
    projects::add(&mut suite);
    firmware::add(&mut suite);
    utest::add(&mut suite);
    suite.run()
}
