//! Runs a test with each compiler and each linker, on a list of words.

use relink_testbed::{Project, Suite};

/// Flags for every compilation: the header must be clean under them.
pub const STRICT: &str = "-I$RELINK_SOURCE/include -Wall -Wextra -Wpedantic -Wshadow -Werror";

/// The stock linkers that CI must have. wild joins them if it is on the `PATH`.
const LINKERS: [&str; 4] = ["ld.bfd", "ld.gold", "ld.lld-22", "mold"];

const WORDS_H: &str = r#"#pragma once
#include <relink/list.h>
#include <stdio.h>
RELINK_LIST(words, const char *);
#define SHOW(each) do { each(words, word) printf("%s ", *word); printf("| "); } while (0)
"#;

/// Writes `words.h`, and a `main.c` that prints the words.
pub fn write_words(project: &Project) {
    project.write("words.h", WORDS_H);
    write_source(
        project,
        "main.c",
        r#"int main(void) { RELINK_FOR_EACH(words, word) printf("%s ", *word); }"#,
    );
}

/// Writes a source file that includes `words.h` on its first line.
pub fn write_source(project: &Project, name: &str, body: &str) {
    project.write(name, format!("#include \"words.h\"\n{body}\n"));
}

/// The words of `text` in alphabetical order, for entries whose order is not promised.
pub fn sorted(text: &str) -> String {
    let mut words: Vec<_> = text.split_whitespace().collect();
    words.sort_unstable();
    words.join(" ")
}

/// A project with one compiler. Scripts see `$CC` and `$CXX`, and when linking, `$LD`.
pub struct Build<'a> {
    pub project: &'a Project,
    pub is_clang: bool,
}

impl<'a> Build<'a> {
    pub fn new(project: &'a Project, is_clang: bool) -> Self {
        write_words(project);
        Self { project, is_clang }
    }

    pub fn source(&self, name: &str, body: &str) -> &Self {
        write_source(self.project, name, body);
        self
    }

    pub fn script(&self, script: &str) -> String {
        let (cc, cxx) = if self.is_clang { ("clang-22", "clang++-22") } else { ("gcc", "g++") };
        format!("CC=\"{cc} -std=c11 {STRICT}\" CXX=\"{cxx} -std=c++11 {STRICT}\"; {script}")
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.project.run(&self.script(script))
    }

    #[track_caller]
    pub fn fail(&self, script: &str) -> String {
        self.project.fail(&self.script(script))
    }

    /// For each installed linker, its name and a script that sets `$LD` to choose it.
    pub fn linkers(&self) -> Vec<(String, String)> {
        [self.stock_linkers(), vec![("Relink".into(), "LD=-B$RELINK_LD; ".into())]].concat()
    }

    pub fn stock_linkers(&self) -> Vec<(String, String)> {
        let installed = self.project.run(&format!(
            "for linker in {} wild; do
                path=$(command -v $linker) || continue
                mkdir -p linkers/$linker && ln -sf $path linkers/$linker/ld && echo $linker
            done",
            LINKERS.join(" ")
        ));
        installed.lines().map(|name| (name.to_owned(), format!("LD=-B$PWD/linkers/{name}; "))).collect()
    }

    /// Runs `script` once with each linker, and compares what it prints.
    #[track_caller]
    pub fn expect(&self, script: &str, expected: &str) {
        for (name, choose) in self.linkers() {
            assert_eq!(self.run(&(choose + script)).trim_end(), expected, "with {name}");
        }
    }
}

/// Adds a test once for gcc and once for clang.
pub fn for_each_compiler(suite: &mut Suite, name: &str, needs: &[&str], body: fn(&Build)) {
    for (compiler, tools) in [("gcc", ["gcc", "g++"]), ("clang", ["clang-22", "clang++-22"])] {
        let needs = [&tools, needs, &["ld.bfd"]].concat();
        suite.test(format!("{name}::{compiler}"), &needs, move |project| {
            body(&Build::new(project, compiler == "clang"))
        });
    }
}

pub fn add(suite: &mut Suite) {
    suite.test("toolchain::every_stock_linker_takes_part", &[&LINKERS[..], &["gcc"]].concat(), |project| {
        let build = Build::new(project, false);
        let versions =
            build.linkers().into_iter().map(|(_, choose)| build.run(&(choose + "gcc $LD -Wl,--version")));
        let versions: String = versions.collect();
        for name in ["GNU ld (", "GNU gold", "LLD", "mold"] {
            assert!(versions.contains(name), "{name} is not among\n{versions}");
        }
    });
}
