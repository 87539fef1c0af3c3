//! Archives, and finding libraries.

use crate::harness::*;

pub fn add(cases: &mut Cases) {
    cases.each("only_needed_members_load", &[("plain", "rc"), ("thin", "rcT")], |case| {
        case.write("a.c", CALLS_F).write("f.c", "int g(void); int f(void) { return g(); }");
        case.write("g.c", "int g(void) { return 42; }")
            .write("unused.c", "int missing(void); int unused(void) { return missing(); }");
        case.run(
            "cc -c f.c unused.c; cc -c g.c -o a_member_with_a_long_name.o; mkdir lib
            ar $FLAGS lib/libx.a a_member_with_a_long_name.o unused.o f.o; cc a.c -Llib -lx; run ./a.out",
        );
        assert!(!case.elf("a.out").defines("unused"));
    });
    cases.unlike(&["bfd"]).add("no_index", |case| {
        case.write("a.c", CALLS_F).write("f.c", F).run("cc -c f.c; ar rcS libf.a f.o");
        case.works("a.c libf.a");
    });
    cases.add("empty_archive_and_odd_member", |case| {
        case.write("a.c", CALLS_F).write("f.c", F).write("notes.txt", "odd");
        case.run(
            "cc -c f.c; ar rc empty.a; ar rc libf.a notes.txt f.o; cc a.c empty.a libf.a libf.a; \
            run ./a.out",
        );
    });
    cases.unlike(&["lld"]).add("a_hidden_reference_passes_over_a_shared_library", |case| {
        case.write("a.c", format!("__attribute__((visibility(\"hidden\"))) {CALLS_F}"));
        case.write("f.c", F).write("other.c", "int f(void) { return 1; }");
        case.run("cc -c f.c; ar rc libf.a f.o; library other other.c");
        case.works("a.c libother.so libf.a");
    });
    cases.add("members_that_share_a_name", |case| {
        case.write("a.c", CALLS_F)
            .write("x/m.c", "int g(void); int f(void) { return g(); }")
            .write("y/m.c", "int g(void) { return 42; }");
        case.run(
            "cc -c x/m.c -o x/m.o; cc -c y/m.c -o y/m.o; ar qc lib.a x/m.o y/m.o; cc a.c lib.a; \
            run ./a.out",
        );
    });
    cases.add("groups", |case| {
        case.write("a.c", CALLS_F).write("f.c", "int g(void); int f(void) { return g(); }");
        case.write("g.c", "int h(void); int g(void) { return h(); }")
            .write("h.c", "int h(void) { return 42; }");
        case.run("cc -c f.c g.c h.c; ar rc one.a f.o h.o; ar rc two.a g.o");
        case.works("a.c -Wl,--start-group one.a two.a -Wl,--end-group");
    });
    cases.unlike(&["bfd"]).add("an_archive_before_its_user", |case| {
        case.write("a.c", CALLS_F)
            .write("f.c", F)
            .run("cc -c f.c; ar rc libf.a f.o; cc libf.a a.c; run ./a.out");
    });
    cases.add("the_first_archive_wins_and_an_object_beats_both", |case| {
        case.write("a.c", CALLS_F).write("f.c", F).write("g.c", "int f(void) { return 1; }");
        case.run("cc -c a.c f.c g.c; ar rc good.a f.o; ar rc bad.a g.o");
        case.works("a.o good.a bad.a");
        case.works("a.o f.o bad.a");
    });
    cases.add("the_weak_definition_that_is_loaded_first_wins", |case| {
        case.write("a.c", "int outer(void); int main(void) { return outer() != 42; }");
        case.write(
            "inner.c",
            "__attribute__((weak)) int f(void) { return 1; } int inner(void) { return 0; }",
        );
        case.write(
            "outer.c",
            format!("__attribute__((weak)) {F} int inner(void); int outer(void) {{ return inner() + f(); }}"),
        );
        case.run("cc -c inner.c outer.c; ar rc lib.a inner.o outer.o");
        case.works("a.c lib.a");
    });
    cases.add("a_member_is_passed_over_once_another_defines_its_symbol", |case| {
        case.write("a.c", "int outer(void); int main(void) { return outer() != 42; }");
        case.write("user.c", "int f(void); int user(void) { return f(); }").write("f.c", "int f(void) { return 1; }");
        case.write("outer.c", format!("{F} int user(void); int outer(void) {{ return user(); }}"));
        case.run("cc -c a.c user.c f.c outer.c; ar rc lib.a user.o f.o outer.o; ar rc one.a user.o f.o; ar rc two.a outer.o");
        case.works("a.o lib.a");
        case.works("a.o one.a two.a one.a");
    });
    cases.unlike(&["lld"]).add("a_reference_looks_back_only_in_a_group_or_as_a_last_resort", |case| {
        case.write("a.c", CALLS_F).write("f.c", F).write("stub.c", "int f(void) { return 1; }");
        case.run("cc -c a.c f.c stub.c; ar rc real.a f.o; ar rc stub.a stub.o");
        case.works("stub.a a.o real.a");
        case.works("-Wl,--start-group real.a a.o -Wl,--end-group stub.a");
        case.works("real.a a.o real.a stub.a");
    });
    cases.add("whole_archive", |case| {
        case.write("a.c", MAIN)
            .write("f.c", F)
            .write("g.c", "int g;")
            .run("cc -c f.c g.c; ar rc f.a f.o; ar rc g.a g.o");
        for options in [
            "-Wl,--whole-archive f.a -Wl,--no-whole-archive",
            "-Wl,--push-state,--whole-archive f.a -Wl,--pop-state",
        ] {
            case.works(&format!("a.c {options} g.a"));
            assert_eq!(["f", "g"].map(|name| case.elf("a.out").defines(name)), [true, false]);
        }
    });
    cases.add("a_weak_reference_loads_nothing", |case| {
        case.write("a.c", "__attribute__((weak)) int f(void); int main(void) { return f != 0; }")
            .write("f.c", F);
        case.run("cc -c f.c; ar rc libf.a f.o; cc a.c libf.a; run ./a.out");
    });
    cases.add("a_weak_definition_loads_nothing", |case| {
        case.write("a.c", "__attribute__((weak)) int f(void) { return 0; } int main(void) { return f(); }")
            .write("f.c", F);
        case.run("cc -c f.c; ar rc libf.a f.o; cc a.c libf.a; run ./a.out");
    });
    cases.add("undefined_option_loads_and_keeps", |case| {
        case.write("a.c", MAIN).write("f.c", F).run("cc -c f.c; ar rc libf.a f.o");
        case.works("a.c -Wl,-u,f,-u,nowhere,--gc-sections libf.a");
        assert!(case.elf("a.out").defines("f"));
    });
    cases.add("the_entry_point_loads_its_member", |case| {
        case.write("a.c", "int a;")
            .write("s.c", "void begin(void) {}")
            .run("cc -c a.c s.c; ar rc s.a s.o; ld -e begin a.o s.a");
        assert_eq!(case.elf("a.out").entry(), case.elf("a.out").symbol("begin"));
    });
    cases.unlike(&["bfd"]).add("start_lib", |case| {
        case.write("a.c", CALLS_F).write("f.c", F).write("g.c", "int g;").run("cc -c f.c g.c");
        case.works("a.c -Wl,--start-lib f.o g.o -Wl,--end-lib");
        assert!(!case.elf("a.out").defines("g"));
    });
    cases.add("library_search", |case| {
        case.write("a.c", "#include <stdio.h>\nint f(void); int main(void) { printf(\"%d\", f()); }")
            .write("f.c", "int f(void) { return N; }");
        case.run(
            "cc -c a.c; library f f.c -DN=1; cc -c f.c -DN=2; ar rc libf.a f.o; mkdir first; \
            cc -c f.c -DN=3; ar rc first/libf.a f.o",
        );
        for (options, expected) in [
            ("-L. -lf", "1"),
            ("-L. -Wl,-Bstatic -lf -Wl,-Bdynamic", "2"),
            ("-L. -l:libf.a", "2"),
            ("-Lnowhere -Lfirst -L. -lf", "3"),
            ("-Wl,-lf,-Lfirst", "3"),
        ] {
            assert_eq!(case.works(&format!("a.o {options}")), expected, "{options}");
        }
    });
    cases.add("scripts_that_stand_in_for_libraries", |case| {
        case.write("a.c", CALLS_F)
            .write("f.c", "int g(void); int f(void) { return g(); }")
            .write("g.c", "int g(void) { return 42; }")
            .write("u.c", "int u;");
        case.write("lib/libboth.so", "/* Not ELF */\r\nGROUP ( libf.a -lg AS_NEEDED ( libunused.so ) )\r\n");
        case.run("cc -c f.c; ar rc lib/libf.a f.o; library g g.c; library unused u.c");
        case.works("a.c -Wl,--no-as-needed -Llib -L. -lboth");
        case.shows("readelf -d a.out", &["libg.so", "!libunused.so"]);
    });
    cases.add("sysroot", |case| {
        case.write("a.c", "int f(void); void _start(void) { f(); }")
            .write("f.c", F)
            .write("root/lib/libs.so", "INPUT(/real/libf.a)");
        case.run(
            "cc -c a.c f.c; mkdir root/real; ar rc root/real/libf.a f.o; \
            ld --sysroot=$PWD/root a.o -L=/lib -ls",
        );
        assert!(case.elf("a.out").defines("f"));
    });
    cases.unlike(&["bfd", "lld"]).add("keep_initializers", |case| {
        case.write("a.c", MAIN).write("f.c", F);
        case.write(
            "r.c",
            "#include <stdio.h>\n__attribute__((constructor)) static void r(void) { \
            printf(\"registered\"); }",
        );
        case.run("cc -c f.c r.c; ar rc lib.a f.o r.o");
        assert_eq!(case.works("a.c lib.a"), "");
        assert_eq!(case.works("a.c -Wl,--keep-initializers lib.a -Wl,--no-keep-initializers"), "registered");
        assert!(!case.elf("a.out").defines("f"));
    });
}
