//! What an entry may be, where it may stand, and how a list is read.

use crate::toolchain::{Build, for_each_compiler, sorted};
use relink_testbed::Suite;

pub fn add(suite: &mut Suite) {
    let mut test = |name: &str, body| for_each_compiler(suite, &format!("entries::{name}"), &[], body);
    test("keys_give_the_order_and_ties_keep_link_order", order);
    test("any_size_and_alignment_is_read_whole", sizes);
    test("cxx_entries_stand_anywhere_and_count_once", anywhere);
    test("c_entries_stand_in_functions", local);
    test("an_inline_entry_in_a_header_counts_once", header);
    test("ranges_work_with_the_standard_algorithms", ranges);
    test("loops_nest_break_and_continue", loops);
    test("mistakes_do_not_compile", mistakes);
    test("many_threads_may_walk_first", threads);
    test("the_header_is_clean_in_every_standard", standards);
    test("c89_and_cxx98_have_lists", old_standards);
    test("code_generation_flags_change_nothing", flags);
    test("a_path_stays_text", odd_path);
}

fn order(build: &Build) {
    build.source(
        "a.c",
        r#"RELINK_ENTRY(words, "a1"); RELINK_ENTRY_AT(words, INT32_MAX, "last"); RELINK_ENTRY(words, "a2");"#,
    );
    build.source("b.cc", r#"RELINK_ENTRY(words, "b1"); RELINK_ENTRY_AT(words, INT32_MIN, "first"); RELINK_ENTRY_AT(words, 0, "b2");"#);
    build.source(
        "main.c",
        r#"int main(void) {
            SHOW(RELINK_FOR_EACH); SHOW(RELINK_MODULE_FOR_EACH); SHOW(RELINK_FOR_EACH_REVERSE); SHOW(RELINK_MODULE_FOR_EACH_REVERSE);
            printf("%zu %zu %s %s %d", RELINK_COUNT(words), RELINK_MODULE_COUNT(words), *RELINK_GET(words, 1),
                   *RELINK_MODULE_GET(words, 5), !RELINK_GET(words, 6) && !RELINK_MODULE_GET(words, 6));
        }"#,
    );
    build.run("$CC -O2 -c a.c main.c; $CXX -O2 -c b.cc");
    let (forward, backward) = ("first b1 b2 a1 a2 last | ", "last a2 a1 b2 b1 first | ");
    build.expect(
        "$CC $LD main.o b.o a.o; ./a.out",
        &format!("{forward}{forward}{backward}{backward}6 6 b1 last 1"),
    );
}

fn sizes(build: &Build) {
    build.source(
        "main.c",
        r#"#define LIST(name, size, alignment) struct name { _Alignas(alignment) char bytes[size]; }; \
            RELINK_LIST(name, struct name); RELINK_ENTRY(name, {{[size - 1] = 1}}); \
            RELINK_ENTRY(name, {{[size - 1] = 2}}); RELINK_ENTRY(name, {{[size - 1] = 3}})
        #define PRINT(name) RELINK_FOR_EACH(name, it) printf("%d", (uintptr_t)it % _Alignof(struct name) ? 0 : it->bytes[sizeof it->bytes - 1])
        LIST(a, 1, 1); LIST(b, 24, 8); LIST(c, 40, 8); LIST(d, 48, 8); LIST(e, 8, 256);
        static int seven(void) { return 7; }
        RELINK_LIST(functions, int (*)(void)); RELINK_ENTRY(functions, seven);
        int main(void) { PRINT(a); PRINT(b); PRINT(c); PRINT(d); PRINT(e); printf("%d", (*RELINK_GET(functions, 0))()); }"#,
    );
    build.run("$CC -O2 -c main.c");
    build.expect("$CC $LD main.o; ./a.out", "1231231231231237");
}

fn anywhere(build: &Build) {
    build.project.write(
        "shared.h",
        r#"inline int in_inline() { RELINK_ENTRY(words, __func__); RELINK_ENTRY(words, "second_in_inline"); return 1; }
        template <int N> int in_template() { RELINK_ENTRY(words, N == 1 ? "template1" : "template2"); return N; }
        template <class T> struct Holder { static int member() { RELINK_ENTRY(words, "member"); return 0; } };
        inline int has_lambda() { return [] { RELINK_ENTRY(words, "inline_lambda"); return 0; }(); }
        #define USE (in_inline() + in_inline() + in_template<1>() + Holder<int>::member() + has_lambda())
        "#,
    );
    build.source(
        "a.cc",
        r#"#include "shared.h"
        namespace { RELINK_ENTRY(words, "anonymous"); }
        namespace named { RELINK_ENTRY(words, "named"); }
        static int local() { RELINK_ENTRY(words, "local"); return 0; }
        int a() { return USE + local() + local() + in_template<2>() + [] { RELINK_ENTRY(words, "lambda"); return 0; }(); }"#,
    );
    build.source(
        "b.cc",
        r#"#define TWICE(word) RELINK_ENTRY(words, word); RELINK_ENTRY(words, word)
        namespace { TWICE("anonymous"); }
        #include "shared.h"
        static int local() { RELINK_ENTRY(words, "local"); return 0; }
        int b() { return USE + local(); }"#,
    );
    let expected = "anonymous anonymous anonymous in_inline inline_lambda lambda local local member named \
                    second_in_inline template1 template2";
    build.run("$CC -c main.c; $CXX -O0 -fPIC -c a.cc; $CXX -O2 -fPIC -c b.cc");
    for (name, choose) in build.linkers() {
        let output = build.run(&(choose + "$CXX $LD -Wl,--gc-sections main.o b.o a.o; ./a.out"));
        assert_eq!(sorted(&output), expected, "with {name}");
    }
    let lto = if build.is_clang { "-flto=thin -fuse-ld=lld" } else { "-flto -flto-partition=max" };
    assert_eq!(sorted(&build.run(&format!("$CXX -O2 {lto} main.o a.cc b.cc; ./a.out"))), expected);
    let chained = "$CXX -O2 -DRELINK_LIST_USE_CONSTRUCTORS -xc++ main.c a.cc b.cc; ./a.out";
    assert_eq!(sorted(&build.run(chained)), expected);
}

fn local(build: &Build) {
    build.source(
        "a.c",
        r#"static void step(void) { RELINK_LOCAL_ENTRY(words, __func__); putchar('.'); }
        void a(int count) {
            for (int i = 0; i < 4; i++) { RELINK_LOCAL_ENTRY_AT(words, -1, "unrolled"); step(); }
            if (count) step();
        }"#,
    );
    build.source("main.c", "void a(int); int main(void) { a(0); a(1); SHOW(RELINK_FOR_EACH); }");
    let lto = if build.is_clang { "-flto -fuse-ld=lld" } else { "-flto -flto-partition=max" };
    for flags in ["-O0", "-O3", &format!("-O3 {lto}")] {
        assert_eq!(
            build.run(&format!("$CC {flags} a.c main.c; ./a.out")),
            ".........unrolled step | ",
            "{flags}"
        );
    }
}

fn header(build: &Build) {
    let entries =
        r#"RELINK_INLINE_ENTRY(words, once, "once"); RELINK_INLINE_ENTRY_AT(words, early, -1, "early");"#;
    build.source("a.cc", entries).source("b.cc", &format!("RELINK_ENTRY_AT(words, 1, \"b\"); {entries}"));
    build.run("$CC -c main.c; $CXX -O2 -c a.cc b.cc");
    build.expect("$CXX $LD main.o a.o b.o; ./a.out", "early once b");
}

fn ranges(build: &Build) {
    build.source(
        "main.cc",
        r#"#include <algorithm>
        #include <vector>
        struct Step { int number; int (*run)(); };
        namespace steps { RELINK_LIST(all, Step); RELINK_ENTRY_AT(all, 2, {2, [] { return 20; }}); }
        using namespace steps;
        template <int N> struct InClass { RELINK_ENTRY_AT(all, N, {N, [] { return 10 * N; }}); };
        InClass<1> one;
        template <int N> void generic() { [](auto) { RELINK_ENTRY_AT(all, N, {N, [] { return 10 * N; }}); }(0); }
        template void generic<3>();
        int main() {
            for (const Step &step : RELINK_RANGE(all)) printf("%d ", step.run());
            for (const Step &step : RELINK_MODULE_RANGE(all).reversed()) printf("%d ", step.number);
            auto range = RELINK_RANGE(all);
            std::vector<Step> copy(range.begin(), range.end());
            auto found = std::find_if(range.begin(), range.end(), [](const Step &step) { return step.number == 2; });
            printf("%zu %zu %td %d %d %d", copy.size(), range.size(), std::distance(range.begin(), found),
                   range[2].number, range.reversed()[2].number, RELINK_RANGE(words).empty());
        }"#,
    );
    assert_eq!(build.run("$CXX -std=c++17 main.cc; ./a.out"), "10 20 30 3 2 1 3 3 1 3 1 1");
}

fn loops(build: &Build) {
    build.source(
        "main.c",
        r#"RELINK_ENTRY(words, "a"); RELINK_ENTRY(words, "b"); RELINK_ENTRY(words, "c");
        int main(void) {
            RELINK_FOR_EACH(words, outer) {
                if (**outer == 'a') continue;
                RELINK_MODULE_FOR_EACH(words, inner) { if (inner == outer) break; printf("%s%s ", *outer, *inner); }
            }
            if (RELINK_COUNT(words) == 0) RELINK_FOR_EACH(words, unused) puts("never"); else printf("else");
        }"#,
    );
    assert_eq!(build.run("$CC -O2 main.c; timeout 10 ./a.out"), "ba ca cb else");
}

fn mistakes(build: &Build) {
    for (file, body, message) in [
        ("a.c", "RELINK_ENTRY(words, 1.5);", "incompatible type"),
        ("a.c", "const char *f(void); RELINK_ENTRY(words, f());", "constant"),
        ("a.cc", "const char *f(); RELINK_ENTRY(words, f());", "constexpr"),
        ("a.cc", "struct S { S(); }; RELINK_LIST(s, S); RELINK_ENTRY(s, {});", "literal"),
        ("a.c", "RELINK_ENTRY_AT(words, 0x80000000, \"a\");", "a key must fit an int32_t"),
        ("a.c", "RELINK_ENTRY(wrods, \"a\");", "wrods"),
        ("a.c", "void f(void) { RELINK_FOR_EACH(words, it) *it = 0; }", "read-only"),
    ] {
        let compiler = if file == "a.c" { "$CC" } else { "$CXX" };
        let errors = build.source(file, body).fail(&format!("{compiler} -fsyntax-only {file}"));
        assert!(
            errors.lines().any(|line| line.contains("error") && line.contains(message)),
            "{body}\n{errors}"
        );
    }
}

fn threads(build: &Build) {
    let entries: String =
        (0..200).map(|i| format!("RELINK_ENTRY_AT(numbers, {0}, {0});", i * 77 % 200)).collect();
    let program = r#"
        #include <pthread.h>
        static _Atomic int waiting = 4;
        static void *walk(void *wrong) {
            for (waiting--; waiting;) sched_yield();
            int next = 0;
            RELINK_FOR_EACH(numbers, number) if (*number != next++) return wrong;
            return next == 200 ? NULL : wrong;
        }
        int main(void) {
            pthread_t threads[4];
            void *wrong;
            for (int i = 0; i < 4; i++) pthread_create(threads + i, NULL, walk, threads);
            for (int i = 0; i < 4; i++) pthread_join(threads[i], &wrong), printf("%d", !wrong);
        }"#;
    build.source("main.c", &format!("RELINK_LIST(numbers, int); {entries}{program}"));
    // Older ThreadSanitizers cannot start under a modern kernel's address randomisation.
    let sanitizer = if build.is_clang { "-fsanitize=thread" } else { "" };
    assert_eq!(build.run(&format!("$CC {sanitizer} -pthread main.c; ./a.out")), "1111");
}

fn standards(build: &Build) {
    build.source(
        "a.c",
        r#"RELINK_ENTRY(words, "a"); size_t count(void); size_t count(void) { return RELINK_COUNT(words); }"#,
    );
    build.run(
        "for mechanism in NOTHING BARE_METAL CONSTRUCTORS TABLE; do
            flags=\"-DRELINK_LIST_USE_$mechanism -DRELINK_UNIT=a -Wconversion -Wcast-qual -Wundef -fsyntax-only\"
            $CC $flags -std=c2x -Wmissing-prototypes -Wstrict-prototypes a.c
            $CXX $flags -std=c++20 -Wold-style-cast -Wzero-as-null-pointer-constant -xc++ a.c
        done",
    );
}

fn old_standards(build: &Build) {
    build.project.write(
        "main.c",
        r#"#include <relink/list.h>
        #include <stdio.h>
        struct word { const char *text; double weight; };
        RELINK_LIST(words, struct word);
        RELINK_ENTRY_AT(words, 9, {"last", 0});
        RELINK_ENTRY(words, {"first", 0});
        #if defined(__cplusplus) && defined(RELINK_LIST_USE_NOTHING)
        RELINK_INLINE_ENTRY_AT(words, shared, 1, {"inline", 0});
        template <int N> size_t count() { RELINK_ENTRY_AT(words, N, {"template", 0}); return RELINK_RANGE(words).size(); }
        template size_t count<2>();
        #elif defined(RELINK_LIST_USE_NOTHING)
        void function(void) { RELINK_LOCAL_ENTRY_AT(words, 1, {"local", 0}); }
        #endif
        int main(void) {
            relink_cursor cursor = RELINK_CURSOR(words);
            const struct word *word;
            while ((word = RELINK_NEXT(words, &cursor))) printf("%s ", word->text);
            return RELINK_NEXT(words, &cursor) || RELINK_GET(words, RELINK_COUNT(words));
        }
        "#,
    );
    for (compiler, more) in [("$CC -std=c89", "local"), ("$CXX -xc++ -std=c++98", "inline template")] {
        let printed = build.run(&format!(
            "for mechanism in NOTHING BARE_METAL CONSTRUCTORS; do
                {compiler} -pedantic-errors -DRELINK_LIST_USE_$mechanism main.c; ./a.out
            done
            {compiler} -pedantic-errors -DRELINK_LIST_USE_TABLE -DRELINK_UNIT=main -c main.c"
        ));
        assert_eq!(printed, format!("first {more} last first last first last "));
    }
    build.source("late.cc", "const char *late(); RELINK_ENTRY(words, late());");
    assert!(build.fail("$CXX -std=c++98 -fsyntax-only late.cc").contains("constant initializer"));
}

fn flags(build: &Build) {
    build.project.write(
        "main.cc",
        r#"extern "C" {
        #include "words.h"
        }
        namespace { RELINK_LIST(numbers, int); RELINK_ENTRY(numbers, {3}); }
        RELINK_ENTRY(words, "a");
        inline void function() { RELINK_ENTRY_AT(words, -1, "inline"); }
        int main() { SHOW(RELINK_FOR_EACH); printf("%d", *RELINK_GET(numbers, 0)); }"#,
    );
    for flags in [
        "-fno-pic -no-pie -masm=intel",
        "-fPIC -fno-plt -mcmodel=medium --coverage",
        "-g -fmerge-all-constants -ffunction-sections -fdata-sections -fuse-ld=gold -Wl,--icf=all",
    ] {
        assert_eq!(build.run(&format!("$CXX -O2 {flags} main.cc; ./a.out")), "inline a | 3", "{flags}");
    }
}

fn odd_path(build: &Build) {
    // gcc itself cannot compile any assembly in a file whose path has a double quote.
    let name = &format!("50%s {{a|b}} {}é\\ */$x.c", if build.is_clang { '"' } else { '\'' });
    build.source(name, r#"RELINK_ENTRY(words, "odd");"#);
    let output = build.run(
        "$CC -I. -c 50*/* -o odd.o; ar rc odd.a odd.o; relink table odd.a -o table.c
        $CC main.c table.c odd.a; ./a.out; relink lists a.out",
    );
    assert!(output.starts_with("odd ") && output.contains(&format!("{name}:2")), "{output}");
}
