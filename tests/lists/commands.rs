//! `relink lists` and `relink table`.

use crate::toolchain::Build;
use relink_testbed::Suite;
use serde_json::{Value, json};

pub fn add(suite: &mut Suite) {
    let mut test = |name: &str, body: fn(&Build)| {
        suite.test(format!("commands::{name}"), &["gcc", "g++"], move |project| {
            body(&Build::new(project, false))
        });
    };
    test("lists_shows_each_entry_and_its_source", shown);
    test("lists_reads_what_any_linker_wrote_even_stripped", |build| {
        build
            .source("a.c", "RELINK_ENTRY(words, \"a\");\nRELINK_ENTRY_AT(words, -5, \"b\");")
            .run("$CC -fPIC -c a.c");
        let script = "$CC $LD -shared -s a.o; relink lists a.out | awk 'NR > 1 { print $2, $4 }'";
        build.expect(script, "-5 a.c:3\n0 a.c:2");
    });
    test("a_library_says_which_lists_it_holds_and_walks", uses);
    test("source_paths_can_be_left_out", |build| {
        build.source("secret.c", "RELINK_ENTRY(words, \"a\");");
        let script = "$CC -DRELINK_LIST_FILE='\"\"' -s main.c secret.c; ./a.out; relink lists a.out; grep -c secret a.out || true";
        let output = build.run(script);
        assert!(output.starts_with("a ") && output.ends_with("(source not recorded)\n0\n"), "{output}");
    });
    test("bad_inputs_are_named", bad_inputs);
    test("damaged_files_never_panic", damaged);
    test("table_sees_only_what_was_compiled", |build| {
        build.source("a.cc", "#if 0\nRELINK_ENTRY(words, \"no\");\n#endif\n// RELINK_ENTRY(words, \"no\");\n#define ADD RELINK_ENTRY\nnamespace { ADD(words, \"yes\"); }");
        let script = "USE=-DRELINK_LIST_USE_TABLE; $CXX $USE -DRELINK_UNIT=a -c a.cc; $CC $USE -c main.c
            relink table main.o a.o >table.c; $CC table.c main.o a.o; ./a.out";
        assert_eq!(build.run(script), "yes ");
    });
    test("a_stale_table_does_not_link", |build| {
        let compile =
            "$CC -DRELINK_LIST_USE_TABLE -DRELINK_UNIT=a -c a.c; $CC -DRELINK_LIST_USE_TABLE -c main.c";
        build
            .source("a.c", "RELINK_ENTRY(words, \"a\");")
            .run(&format!("{compile}; relink table main.o a.o -o table.c"));
        build.source("a.c", "RELINK_ENTRY(words, \"a\"); RELINK_ENTRY(words, \"b\");");
        assert!(build.fail(&format!("{compile}; $CC table.c main.o a.o")).contains("regenerate_the_table"));
    });
    test("table_can_be_limited_to_one_list", |build| {
        build.source("a.c", "RELINK_ENTRY(words, \"a\");");
        build.source(
            "test.c",
            "void missing(void); RELINK_LIST(tests, void (*)(void)); RELINK_ENTRY(tests, missing);",
        );
        build.run("$CC -c a.c test.c; mkdir thin; ar rcT thin/lib.a a.o test.o");
        assert_eq!(
            build.run(
                "relink table --list words thin/lib.a -o table.c; $CC main.c table.c thin/lib.a; ./a.out"
            ),
            "a "
        );
        assert!(build.fail("relink table --list wrods thin/lib.a").contains("a list named `wrods`"));
    });
    test("table_refuses_what_it_would_get_wrong", refusals);
    suite.test("commands::lists_reads_compact_relocations", &["clang-22"], |project| {
        let build = Build::new(project, true);
        build.source("a.c", "RELINK_ENTRY(words, \"a\");\nRELINK_ENTRY_AT(words, -5, \"b\");");
        let script = "$CC -Wa,--crel,--allow-experimental-crel -c a.c; relink lists a.o | awk 'NR > 1 { print $2, $3 }'";
        build.expect(script, "-5 a.c:3\n0 a.c:2");
    });
}

fn shown(build: &Build) {
    build.source("a.cc", "RELINK_ENTRY(words, \"a\");\nRELINK_INLINE_ENTRY_AT(words, b, -10, \"b\");");
    build.run("$CXX -c a.cc; $CC -c main.c; ar rc lib.a a.o main.o; $CC a.o main.o");
    assert_eq!(
        build.run("relink lists lib.a; relink lists /bin/true"),
        "words in lib.a(a.o): 2 entries of size 8 and alignment 8\n  key -10  a.cc:3  inline\n  key   0  a.cc:2\n\
         words in lib.a(main.o): 0 entries of size 8 and alignment 8, walked here\n/bin/true: no lists\n"
    );
    let mut lists: Value = serde_json::from_str(&build.run("relink lists --json a.out")).unwrap();
    let address = lists["lists"][0]["entries"][1]["address"].take();
    let symbol = build.run("nm a.out | awk '/_ZL.*relink_entry_/ { print $1 }'");
    assert_eq!(address.as_u64(), u64::from_str_radix(symbol.trim(), 16).ok());
    lists["lists"][0]["entries"][0]["address"].take();
    let entries = json!([
        {"key": -10, "file": "a.cc", "line": 3, "address": null, "inline": true},
        {"key": 0, "file": "a.cc", "line": 2, "address": null, "inline": false},
    ]);
    let list = json!({"name": "words", "input": "a.out", "size": 8, "alignment": 8, "walked": true, "entries": entries});
    assert_eq!(lists, json!({"lists": [list]}));
}

fn uses(build: &Build) {
    build.source(
        "a.c",
        "RELINK_LIST(held, int); RELINK_ENTRY(held, 1); size_t count(void) { return RELINK_COUNT(words); }",
    );
    build.run("$CC -fPIC -fcf-protection -c a.c");
    for (name, choose) in build.linkers() {
        build.run(&(choose + "$CC $LD -shared -s -Wl,--gc-sections a.o"));
        let library = std::fs::read(build.project.path("a.out")).unwrap();
        let uses = relink_catalog::uses(&library).unwrap();
        let mut uses: Vec<_> =
            uses.iter().map(|it| format!("{:?} {}", it.role, it.list.escape_ascii())).collect();
        uses.sort();
        assert_eq!(uses, ["Holds held", "Walks words"], "with {name}");
    }
}

fn bad_inputs(build: &Build) {
    build.run(
        "$CC -c main.c; head -c 200 main.o >cut.o; : >empty; $CC -flto -c main.c -o lto.o; ar rc lib.a lto.o",
    );
    for (file, message) in [
        ("missing", "missing: No such file"),
        ("main.c", "main.c: not an ELF, COFF or Mach-O file"),
        ("empty", "empty: not an ELF"),
        ("/dev/zero", "/dev/zero: not an ELF"),
        ("cut.o", "cut.o: malformed file"),
        ("lib.a", "lib.a(lto.o): compiled for link-time optimisation"),
    ] {
        for command in ["lists", "table"] {
            let errors = build.fail(&format!("relink {command} {file}"));
            assert!(errors.starts_with(&format!("relink: error: {message}")), "{errors}");
        }
    }
}

fn damaged(build: &Build) {
    build.source("a.cc", "RELINK_ENTRY(words, \"a\"); RELINK_INLINE_ENTRY(words, b, \"b\");");
    build.run("$CXX -fPIC -c a.cc; $CXX -DRELINK_LIST_USE_TABLE -DRELINK_UNIT=a -c a.cc -o tabled.o; $CC -shared a.o");
    let mut seed = 1_u64;
    for file in ["a.o", "tabled.o", "a.out"] {
        let sound = std::fs::read(build.project.path(file)).unwrap();
        let mut refused = 0;
        for _ in 0..500 {
            let mut bytes = sound.clone();
            for _ in 0..8 {
                seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                bytes[(seed >> 33) as usize % sound.len()] = (seed >> 24) as u8;
            }
            let unit = relink_catalog::read(file, &bytes);
            refused += usize::from(unit.and_then(|unit| relink_catalog::table(&[unit], |_| true)).is_err());
        }
        assert!(refused > 0, "no damage to {file} was noticed");
    }
}

fn refusals(build: &Build) {
    build.source("a.c", "RELINK_ENTRY(words, \"a\");");
    build
        .project
        .write("other.c", "#include <relink/list.h>\nRELINK_LIST(words, char); RELINK_ENTRY(words, 1);\n");
    build.run(
        "$CC -c a.c other.c; cp a.o twin.o; ar rc twins.a a.o twin.o; $CC -shared a.o
        $CC -DRELINK_LIST_USE_TABLE -DRELINK_UNIT=same -c a.c -o 1.o; cp 1.o 2.o",
    );
    for (inputs, message) in [
        ("twins.a", "twins.a(a.o): holds entries of list `words`, but defines no symbol of its own"),
        ("1.o 2.o", "2.o: defines `relink_entry_same_0`, as 1.o does"),
        ("1.o a.o", "a.o: uses list `words` without RELINK_LIST_USE_TABLE"),
        ("a.o other.o", "other.o: entries of list `words` have size 1 and alignment 1 here, but size 8"),
        ("a.out", "a.out: already linked"),
        ("a.o -o ./a.o", "the output is also an input"),
    ] {
        let errors = build.fail(&format!("relink table {inputs}"));
        assert!(errors.contains(message), "{errors}");
    }
    let remedy =
        "$CC -DRELINK_UNIT=a -c a.c; $CC -DRELINK_UNIT=twin -c a.c -o twin.o; ar r twins.a a.o twin.o
        relink table twins.a -o table.c; $CC main.c table.c twins.a; ./a.out";
    assert_eq!(build.run(remedy), "a a ");
}
