//! The ways in which a stock link of one module loses, doubles or garbles entries.

use crate::toolchain::{Build, for_each_compiler, sorted};
use relink_testbed::Suite;

pub fn add(suite: &mut Suite) {
    let mut test =
        |name: &str, needs, body| for_each_compiler(suite, &format!("linking::{name}"), needs, body);
    test("an_empty_list_links", &[], empty);
    test("entries_survive_garbage_collection_and_stripping", &[], collected);
    test("entries_survive_link_time_optimisation", &["ld.lld-22"], optimised);
    test("entries_survive_a_partial_link", &[], partial);
    test("slots_and_entries_are_read_only", &[], read_only);
    test("nothing_runs_before_main_and_slots_need_no_relocation", &["readelf"], no_start_up_work);
    test("sanitizers_do_not_pad_or_object", &[], sanitized);
    test("another_size_or_alignment_is_reported", &[], other_shape);
    test("a_table_loads_the_members_that_a_stock_linker_drops", &[], archives);
    test("only_holders_and_walkers_define_markers", &["readelf"], markers);
    test("a_script_that_drops_the_notes_is_reported", &[], lost_notes);
}

fn two_files(build: &Build) {
    build
        .source("a.c", r#"RELINK_ENTRY_AT(words, 2, "a");"#)
        .source("b.c", r#"RELINK_ENTRY_AT(words, 1, "b");"#);
}

fn empty(build: &Build) {
    build.source("main.c", r#"int main(void) { SHOW(RELINK_FOR_EACH); SHOW(RELINK_MODULE_FOR_EACH); printf("%zu", RELINK_COUNT(words)); }"#);
    build.run("$CC -O2 -fPIE -c main.c");
    build.expect(
        "for kind in -pie -no-pie; do $CC $LD $kind -Wl,--gc-sections main.o; ./a.out; done",
        "| | 0| | 0",
    );
}

fn collected(build: &Build) {
    two_files(build);
    build.run("$CC -O2 -ffunction-sections -fdata-sections -c a.c b.c main.c");
    build.expect(
        "for kind in -pie -static; do $CC $LD $kind -Wl,--gc-sections *.o; strip a.out; ./a.out; done",
        "b a b a",
    );
}

fn optimised(build: &Build) {
    // The same file twice, so that every file-local name collides.
    build.source("a.c", "RELINK_ENTRY(words, WORD);");
    let modes = if build.is_clang { ["-flto", "-flto=thin"] } else { ["-flto", "-flto -flto-partition=max"] };
    for mode in modes {
        let linker = if build.is_clang { "-fuse-ld=lld" } else { "" };
        let output = build.run(&format!(
            "CC=\"$CC -O2 {mode}\"; $CC -DWORD='\"one\"' -c a.c -o 1.o; $CC -DWORD='\"two\"' -c a.c -o 2.o
            $CC {linker} -Wl,--gc-sections main.c 1.o 2.o; ./a.out"
        ));
        assert_eq!(sorted(&output), "one two", "{mode}");
    }
}

fn partial(build: &Build) {
    two_files(build);
    build.run("$CC -c a.c b.c main.c; ld.bfd -r a.o main.o -o both.o");
    build.expect("$CC $LD -Wl,--gc-sections both.o b.o; ./a.out", "b a");
}

fn read_only(build: &Build) {
    build.source(
        "main.c",
        r#"#include <unistd.h>
        RELINK_ENTRY(words, "a");
        extern const char __start_relink_words_slots[];
        /* The kernel refuses to read into memory that is not writable. */
        static int is_writable(const void *address) {
            int ends[2];
            return !pipe(ends) && write(ends[1], address, 1) == 1 && read(ends[0], (void *)address, 1) == 1;
        }
        int main(void) {
            static int control;
            printf("%d%d%d", is_writable(&control), is_writable(RELINK_GET(words, 0)), is_writable(__start_relink_words_slots));
        }"#,
    );
    build.run("$CC -O2 -fPIE -c main.c");
    build.expect("$CC $LD -pie -Wl,-z,relro main.o; ./a.out", "100");
}

fn no_start_up_work(build: &Build) {
    build.source(
        "a.cc",
        "RELINK_LIST(numbers, int); RELINK_ENTRY(numbers, 1); RELINK_ENTRY_AT(numbers, -1, 2);",
    );
    let output = build.run("$CXX -fPIC -shared -nostdlib a.cc; readelf -rSW a.out");
    assert!(output.contains("relink_numbers_slots") && output.contains("no relocations"), "{output}");
    assert!(!output.contains("init_array"), "{output}");
}

fn sanitized(build: &Build) {
    two_files(build);
    build.run("$CC -O1 -fsanitize=address,undefined -fno-sanitize-recover=all a.c b.c main.c");
    assert_eq!(build.run("ASAN_OPTIONS=detect_leaks=0 setarch -R ./a.out"), "b a ");
}

fn other_shape(build: &Build) {
    let other = |kind: &str| {
        format!("#include <relink/list.h>\nRELINK_LIST(words, {kind}); RELINK_ENTRY(words, {{0}});\n")
    };
    build
        .project
        .write("size.c", other("const char *[2]"))
        .write("alignment.c", other("char[sizeof(char *)]"));
    build.source("here.c", "int main(void) { return (int)RELINK_MODULE_COUNT(words); }");
    two_files(build);
    for mechanism in ["NOTHING", "CONSTRUCTORS", "BARE_METAL"] {
        let failure = "'-DRELINK_LIST_FAIL(list,problem)=(printf(\"%s: %s\",list,problem),exit(0))' -include stdio.h -include stdlib.h";
        build.run(&format!(
            "$CC -DRELINK_LIST_USE_{mechanism} {failure} -c main.c here.c a.c size.c alignment.c"
        ));
        let script =
            "$CC $LD -Wl,--gc-sections main.o a.o size.o; ./a.out; $CC $LD here.o alignment.o; ./a.out";
        build.expect(
            script,
            &"words: its entries do not have the same size and alignment everywhere".repeat(2),
        );
    }
}

fn archives(build: &Build) {
    two_files(build);
    build.source("unused.c", "int missing(void); int unused(void) { return missing(); }");
    build.run("$CC -c a.c b.c unused.c main.c; ar rc lib.a a.o unused.o b.o");
    for (name, choose) in build.stock_linkers() {
        assert_eq!(build.run(&(choose + "$CC $LD main.o lib.a; ./a.out")), "", "with {name}");
    }
    build.run("relink table main.o lib.a ./lib.a -o table.c; $CC -O2 -fdata-sections -c table.c");
    build.expect("$CC $LD -Wl,--gc-sections main.o table.o lib.a lib.a; ./a.out", "b a");
}

fn markers(build: &Build) {
    build.source("declares.c", "static inline size_t never_called(void) { return RELINK_COUNT(words); }");
    build.source("holds.c", r#"RELINK_ENTRY(words, "a");"#);
    build.source("counts.c", "size_t count(void) { return RELINK_MODULE_COUNT(words); }");
    for compiler in ["$CC -O0", "$CXX -O2 -xc++"] {
        let markers = build.run(&format!(
            "for file in declares holds counts; do
                {compiler} -Wno-unused-function -c $file.c; printf '%s:' $file
                readelf -sW $file.o | awk '/__relink_(holds|walks)_/ && $7 != \"UND\" {{ printf \" %s %s %s\", $5, $6, $8 }}'; echo
            done"
        ));
        assert_eq!(
            markers,
            "declares:\nholds: WEAK HIDDEN __relink_holds_words\ncounts: WEAK HIDDEN __relink_walks_words\n"
        );
    }
}

fn lost_notes(build: &Build) {
    two_files(build);
    build.project.write("drop.ld", "SECTIONS { /DISCARD/ : { *(.note.relink) } } INSERT AFTER .text;");
    build.run("$CC -fuse-ld=bfd -T drop.ld a.c main.c");
    assert!(build.fail("./a.out").contains("list `words`: the link left .note.relink out"));
}
