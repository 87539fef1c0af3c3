//! What Relink does for lists as the linker, with no flag.

use crate::toolchain::{Build, sorted};
use relink_testbed::Suite;
use serde_json::Value;

pub fn add(suite: &mut Suite) {
    let mut test = |name: &str, needs: &[&str], body: fn(&Build)| {
        let needs = [needs, &["gcc", "g++"]].concat();
        suite.test(format!("with_relink::{name}"), &needs, move |project| body(&Build::new(project, false)));
    };
    test("members_are_kept_for_a_walked_list_only", &[], |build| {
        archive(build);
        assert_eq!(build.run("$CC -B$RELINK_LD main.o lib.a; ./a.out"), "b a ");
        assert_eq!(build.run("$CC -B$RELINK_LD -Wl,--gc-sections lib.a main.o; ./a.out"), "b a ");
        assert!(!build.run("relink lists a.out").contains("tests"));
    });
    test("declaring_or_adding_keeps_nothing", &[], |build| {
        archive(build);
        build.source("product.c", "RELINK_ENTRY(words, \"own\"); int main(void) { return 0; }");
        let lists = build.run("$CC -B$RELINK_LD product.c lib.a; ./a.out; relink lists a.out");
        assert!(lists.starts_with("words: 1 entry "), "{lists}");
    });
    test("a_kept_member_may_walk_another_list", &[], |build| {
        build.source("a.c", "RELINK_LIST(more, int); RELINK_ENTRY(words, \"a\"); size_t count(void) { return RELINK_COUNT(more); }");
        build.source("b.c", "RELINK_LIST(more, int); RELINK_ENTRY(more, 1);");
        let lists = build
            .run("$CC -c a.c b.c; ar rc lib.a b.o a.o; $CC -B$RELINK_LD main.c lib.a; relink lists a.out");
        assert!(lists.contains("more: 1 entry "), "{lists}");
    });
    test("a_shared_library_keeps_every_member_with_entries", &[], |build| {
        archive(build);
        let lists = build.run("$CC -B$RELINK_LD -shared lib.a -o lib.so; relink lists lib.so");
        assert!(lists.contains("words: 2 entries") && lists.contains("tests: 1 entry"), "{lists}");
    });
    test("a_library_that_walks_keeps_the_programs_members", &[], |build| {
        archive(build);
        build.source("walker.c", "void show(void) { SHOW(RELINK_FOR_EACH); }");
        build.project.write("calls.c", "void show(void); int main(void) { show(); }\n");
        let script =
            "$CC -fPIC -shared walker.c -o walker.so; $CC -B$RELINK_LD calls.c lib.a ./walker.so; ./a.out";
        assert_eq!(build.run(script), "b a | ");
    });
    test("an_archive_named_twice_counts_once", &[], |build| {
        archive(build);
        build.run("ar d lib.a test.o");
        assert_eq!(build.run("$CC -B$RELINK_LD main.o lib.a ./lib.a -L. -l:lib.a; ./a.out"), "b a ");
        let whole =
            "$CC -B$RELINK_LD main.o -Wl,--whole-archive lib.a ./lib.a -Wl,--no-whole-archive; ./a.out";
        assert_eq!(build.run(whole), "b a ");
    });
    test("an_as_needed_library_is_kept_for_a_walked_list_only", &["readelf"], |build| {
        archive(build);
        build.run("$CC -shared a.o -o liba.so; $CC -shared test.o -o libtest.so");
        assert_eq!(
            build.run("$CC -B$RELINK_LD main.o -Wl,--as-needed ./liba.so ./libtest.so; ./a.out"),
            "a "
        );
        assert!(!build.run("readelf -d a.out").contains("libtest.so"));
    });
    test("a_rust_staticlib_keeps_its_entries", &["rustc"], |build| {
        crate::rust::build_crate(build.project, "notes");
        crate::rust::build_staticlib(build);
        assert_eq!(build.run("$CC -B$RELINK_LD main.c liblibrary.a; ./a.out"), "rust rust ");
    });
    test("updates_add_and_remove_entries", &[], updates);
    test("explain_lists_what_a_stock_linker_would_drop", &[], |build| {
        archive(build);
        build.run("$CC -shared b.o -o libb.so; ar d lib.a b.o");
        let text = build.run(
            "$CC -B$RELINK_LD -Wl,--incremental main.o lib.a -Wl,--as-needed ./libb.so; relink explain a.out",
        );
        for kept in ["lib.a(a.o)", "libb.so"] {
            assert!(text.lines().any(|line| line.contains(kept) && line.contains("words")), "{text}");
        }
        assert!(!text.contains("test.o"), "{text}");
    });
    test("keep_initializers_rescues_googletest", &["/usr/include/gtest/gtest.h"], |build| {
        build.project.write("case.cc", "#include <gtest/gtest.h>\nTEST(Rescued, Runs) {}\n");
        rescues(build, "-lgtest_main -lgtest -pthread", "--gtest_list_tests");
    });
    test("keep_initializers_rescues_doctest", &["/usr/include/doctest/doctest.h"], |build| {
        build.project.write("case.cc", "#include <doctest/doctest.h>\nTEST_CASE(\"Rescued\") {}\n");
        build.run(
            "g++ -DDOCTEST_CONFIG_IMPLEMENT_WITH_MAIN -xc++ -c /usr/include/doctest/doctest.h -o runner.o",
        );
        rescues(build, "runner.o", "--list-test-cases");
    });
    test("keep_initializers_ignores_iostream_and_is_positional", &[], initializers);
    test("keep_initializers_after_the_last_archive_covers_them_all", &["clang-22"], trailing_initializers);
    test("keep_initializers_works_from_cargo", &["cargo"], initializers_from_cargo);
}

/// `lib.a` holds two words, and a test that cannot be linked into a program.
fn archive(build: &Build) {
    build
        .source("a.c", "RELINK_ENTRY_AT(words, 2, \"a\");")
        .source("b.c", "RELINK_ENTRY_AT(words, 1, \"b\");");
    build.source(
        "test.c",
        "void missing(void); RELINK_LIST(tests, void (*)(void)); RELINK_ENTRY(tests, missing);",
    );
    build.run("$CC -fPIC -c a.c b.c test.c main.c; ar rc lib.a a.o test.o b.o");
}

fn updates(build: &Build) {
    let link = "$CC -O1 -g -c own.c member.c; rm -f lib.a; ar rc lib.a member.o
        RELINK_LOG=log $CC -B$RELINK_LD -Wl,--incremental,--verify-update,--gc-sections main.o own.o lib.a; ./a.out";
    build.run("$CC -c main.c");
    let (a, b, c) =
        ("RELINK_ENTRY(words, \"a\");", "RELINK_ENTRY_AT(words, -1, \"b\");", "RELINK_ENTRY(words, \"c\");");
    let steps = [
        (a, "", "a "),
        (&*format!("{a}{b}"), "", "b a "),
        (&*format!("{a}{b}"), c, "b a c "),
        (b, c, "b c "),
        ("", c, "c "),
        ("", "", ""),
        (a, b, "b a "),
    ];
    for (index, (own, member, expected)) in steps.into_iter().enumerate() {
        assert_eq!(build.source("own.c", own).source("member.c", member).run(link), expected, "step {index}");
        let record: Value = serde_json::from_str(&build.run("tail -1 log")).unwrap();
        assert_eq!(record["mode"], if index == 0 { "full" } else { "update" }, "step {index}: {record}");
        assert!(index > 0 || record["reason"] == "first link", "{record}");
    }
}

fn rescues(build: &Build, runner: &str, list_flag: &str) {
    build.run("g++ -c case.cc; ar rc cases.a case.o");
    let listed = |flag: &str| {
        let inputs = format!("-Wl,{flag} cases.a -Wl,--no-keep-initializers {runner}");
        build.run(&format!("g++ -B$RELINK_LD {inputs}; ./a.out {list_flag}")).contains("Rescued")
    };
    assert!(!listed("--no-keep-initializers"));
    assert!(listed("--keep-initializers"));
}

fn initializers(build: &Build) {
    let member =
        |name: &str| format!("#include <iostream>\nstatic bool shown = bool(std::cout << \"{name} \");\n");
    build.project.write("early.cc", member("early")).write("late.cc", member("late"));
    build.project.write("plain.cc", "#include <iostream>\nvoid missing(); void unused() { missing(); }\n");
    build.project.write(
        "c.c",
        "#include <stdio.h>\n__attribute__((constructor)) static void show(void) { printf(\"c \"); }\n",
    );
    build.project.write("empty.c", "int main(void) { return 0; }\n");
    build.run("gcc -c c.c empty.c; g++ -c early.cc late.cc plain.cc; ar rc early.a plain.o early.o c.o; ar rc late.a late.o");
    let link =
        "g++ -B$RELINK_LD empty.o -Wl,--keep-initializers early.a -Wl,--no-keep-initializers late.a; ./a.out";
    assert_eq!(sorted(&build.run(link)), "c early");
}

/// Writes `NAME.c`, whose constructor prints `word`, and makes `libNAME.a` of it.
fn registering_archive(build: &Build, name: &str, word: &str) {
    let source = format!(
        "#include <stdio.h>\n__attribute__((constructor)) static void show(void) {{ puts(\"{word}\"); }}\n"
    );
    build.project.write(&format!("{name}.c"), source);
    build.run(&format!("gcc -g -fPIC -c {name}.c; ar rc lib{name}.a {name}.o"));
}

fn trailing_initializers(build: &Build) {
    registering_archive(build, "early", "early");
    registering_archive(build, "util", "util");
    build.project.write("empty.c", "int main(void) { return 0; }\n");
    build.run("gcc -c empty.c; ar rcT thin.a early.o");
    let keep = "-Wl,--keep-initializers";
    let cases = [
        ("g++", format!("libearly.a libutil.a {keep}"), "early util"),
        ("gcc -static -fopenmp", format!("-L. -learly {keep} -lm"), "early"),
        ("clang-22 -fsanitize=undefined", format!("thin.a {keep}"), "early"),
        // Where an archive of the user's follows, or the option is closed, it is positional.
        ("gcc", format!("libearly.a {keep} libutil.a"), "util"),
        ("gcc", format!("libearly.a {keep} -Wl,--no-keep-initializers"), ""),
    ];
    for (compiler, inputs, expected) in cases {
        let printed = build.run(&format!("{compiler} -B$RELINK_LD empty.o {inputs}; ./a.out"));
        assert_eq!(sorted(&printed), expected, "{compiler} {inputs}");
    }
}

/// The member is in a dependency's rlib, and no Rust code names it.
fn initializers_from_cargo(build: &Build) {
    let package = |name| format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n");
    let script = r#"fn main() {
        println!("cargo::rerun-if-changed=../libplugin.a");
        println!("cargo::rustc-link-search={}/..", env!("CARGO_MANIFEST_DIR"));
        println!("cargo::rustc-link-lib=static=plugin");
    }"#;
    build
        .project
        .write("Cargo.toml", package("app") + "[workspace]\n[dependencies]\nplugin.path = \"plugin\"\n")
        .write("src/main.rs", "use plugin as _;\nfn main() {}\n")
        .write("plugin/Cargo.toml", package("plugin"))
        .write("plugin/build.rs", script)
        .write("plugin/src/lib.rs", "");
    let run = |flags| {
        let cargo = format!("cargo rustc --quiet -- {flags}");
        build.run(&format!("RELINK_LOG=log relink build --incremental -- {cargo}; target/debug/app"))
    };
    let keep = "-Clink-arg=-Wl,--keep-initializers,--verify-update";
    registering_archive(build, "plugin", "registered");
    assert_eq!(run(""), "");
    assert_eq!(run(keep), "registered\n");
    registering_archive(build, "plugin", "edited");
    assert_eq!(run(keep), "edited\n");
    assert!(build.run("tail -1 log").contains(r#""mode":"update""#));
}
