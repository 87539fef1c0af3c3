//! The command around the checks: its inputs, exit codes, formats and suppressions, and `relink build --check`.

use relink_testbed::{Project, Suite};
use serde_json::Value;

/// a.o and b.o clash in `Box::operator[](int)`, and same.o agrees with a.o.
fn clashing(project: &Project) {
    project
        .write("my box.h", "struct Box { int operator[](int) { return N; } };")
        .write("a.cpp", "#include \"my box.h\"\nint b(); int main() { return Box()[0] - b(); }")
        .write("b.cpp", "#include \"my box.h\"\nint b() { return Box()[0]; }")
        .run("g++ -g -DN=1 -c a.cpp; g++ -g -DN=2 -c b.cpp; g++ -g -DN=1 -c b.cpp -o same.o");
}

#[track_caller]
fn expect(project: &Project, script: &str, code: i32, phrase: &str) {
    let outcome = project.attempt(script);
    assert!(
        outcome.code == Some(code) && format!("{}{}", outcome.stdout, outcome.stderr).contains(phrase),
        "{script}: {outcome:#?}"
    );
}

pub fn add(suite: &mut Suite) {
    suite.test("command::inputs", &["g++"], |project| {
        clashing(project);
        project.run("ar rc liba.a a.o; ar rc libb.a b.o; echo 'a.o -L. -lb' > words");
        expect(project, "relink check a.o", 0, "checked 1 file: no findings");
        expect(project, "relink check @words", 1, "libb.a(b.o)");
        expect(project, "relink check liba.a libb.a", 1, "inline-clash");
        expect(
            project,
            "eval relink check \"$(g++ -### a.o b.o 2>&1 | grep collect2)\"",
            1,
            "checked 2 files: 1 finding",
        );
        assert!(!project.path("a.out").exists());
    });
    suite.test("command::could_not_check", &["g++"], |project| {
        clashing(project);
        project.run("head -c 200 a.o > cut.o; g++ -flto -DN=1 -c b.cpp -o lto.o");
        expect(project, "relink check a.o missing.o", 2, "missing.o");
        expect(project, "relink check a.o cut.o", 2, "cut.o");
        expect(project, "relink check a.o a.cpp", 2, "a.cpp");
        expect(project, "relink check --no-such-option a.o", 2, "--no-such-option");
        expect(project, "relink check g++ a.o b.o", 2, "relink build --check");
        expect(project, "relink check lto.o", 2, "lto");
    });
    suite.test("command::says_what_it_could_not_check", &["g++"], |project| {
        clashing(project);
        for (flags, note) in [
            ("", "no debug info in b.o"),
            ("-g1", "without types in b.o"),
            ("-g -O2 -fno-inline", "optimised code in b.o"),
        ] {
            expect(project, &format!("g++ {flags} -DN=1 -c b.cpp; relink check a.o b.o"), 0, note);
        }
        assert!(
            !project
                .run("g++ -g -c -xc++ /dev/null -o empty.o; relink check a.o same.o empty.o")
                .contains("note:")
        );
    });
    suite.test("command::damaged_objects", &["g++"], |project| {
        clashing(project);
        let intact = std::fs::read(project.path("b.o")).unwrap();
        let mut random = fastrand::Rng::with_seed(7);
        let mut checked = 0;
        let options =
            relink_linker::options::parse(["a.o", "b.o"].map(|name| project.path(name).into())).unwrap();
        for _ in 0..400 {
            let mut bytes = intact.clone();
            (0..3).for_each(|_| bytes[random.usize(..intact.len())] = random.u8(..));
            project.write("b.o", bytes);
            checked += usize::from(relink_check::check(&options, &|_, _| {}).is_ok());
        }
        assert!((50..400).contains(&checked), "{checked}");
    });
    suite.test("command::sarif", &["g++"], |project| {
        clashing(project);
        expect(project, "relink check a.o b.o --format sarif --report=out.sarif", 1, "");
        let log: Value = serde_json::from_str(&project.read("out.sarif")).unwrap();
        let result = &log["runs"][0]["results"][0];
        assert_eq!((&log["version"], &result["ruleId"]), (&"2.1.0".into(), &"inline-clash".into()));
        assert!(result["message"]["text"].as_str().unwrap().starts_with(r"`Box::operator\[\](int)`"));
        for location in [&result["locations"][0], &result["relatedLocations"][0]] {
            assert_eq!(location["physicalLocation"]["artifactLocation"]["uri"], "my%20box.h");
            assert_eq!(location["physicalLocation"]["region"]["startLine"], 1);
        }
    });
    suite.test("command::suppressions", &["g++"], |project| {
        clashing(project);
        for (rules, code, phrase) in [
            ("\u{feff}# known\r\n\r\ninline-clash\tBox::operator[](int)\r\n", 0, "no findings, 1 suppressed"),
            ("* _ZN3Box*", 0, "1 suppressed"),
            ("inline-clash file:*box.h", 0, "1 suppressed"),
            ("class-layout *\ninline-clash Crate::*\n* file:c.o", 1, "1 finding"),
            ("\ninline_clash *", 2, "rules:2: unknown kind `inline_clash`"),
        ] {
            expect(project.write("rules", rules), "relink check --suppressions rules a.o b.o", code, phrase);
        }
        let released_kinds = "class-layout inline-clash type-mismatch cpu-features displaced-inline borrowed-inline \
                              hidden-definition archive-order duplicated-state lost-registration padded-array doubled-entry";
        project.write("rules", released_kinds.replace(' ', " Box::*\n") + " Box::*");
        expect(project, "relink check --suppressions rules a.o b.o", 0, "1 suppressed");
        expect(project.write(".relink-suppressions", "* Box::*"), "relink check a.o b.o", 0, "1 suppressed");
    });
    suite.test("command::build", &["g++", "make"], |project| {
        clashing(project);
        project.write(
            "Makefile",
            "all: one two\none two: a.o b.o\n\tg++ $^ -o $@\nsound: a.o same.o\n\tg++ $^ -o $@\n",
        );
        expect(project, "relink build --check -- make -j2", 1, "checked 4 files: 1 finding");
        project.run("./one");
        expect(project, "relink build --check -- make", 2, "the build linked nothing");
        expect(project, "relink build --check -- make sound", 0, "no findings");
        expect(project, "relink build --check -- sh -c 'g++ a.o b.o; exit 9'", 9, "inline-clash");
    });
}
