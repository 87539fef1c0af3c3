//! Lists across shared libraries.

use crate::toolchain::{Build, for_each_compiler, sorted};
use relink_testbed::Suite;

pub fn add(suite: &mut Suite) {
    let mut test = |name: &str, body| for_each_compiler(suite, &format!("modules::{name}"), &[], body);
    test("a_walk_sees_libraries_and_a_module_walk_does_not", linked);
    test("libraries_come_and_go_with_dlopen", opened);
    test("an_inline_entry_in_two_modules_is_seen_once", inline);
    test("a_library_with_another_shape_or_format_is_reported", strangers);
    test("random_splits_walk_as_one_sorted_list", |build| {
        let expected = random_libraries(build, if build.is_clang { 1 } else { 2 });
        build.source(
            "main.c",
            r#"int main(void) {
                SHOW(RELINK_FOR_EACH); SHOW(RELINK_FOR_EACH_REVERSE);
                for (size_t i = 0; i < RELINK_COUNT(words); i++) printf("%s ", *RELINK_GET(words, i));
            }"#,
        );
        let forward = expected.join(" ");
        let backward = expected.into_iter().rev().collect::<Vec<_>>().join(" ");
        let output = build.run("$CC -O2 main.c -Wl,--no-as-needed ./lib?.so; ./a.out");
        assert_eq!(output, format!("{forward} | {backward} | {forward} "));
    });
}

/// Builds `lib0.so` to `lib3.so` with random keys and shared inline entries, and returns the words
/// in the order of a walk.
pub fn random_libraries(build: &Build, mut seed: u64) -> Vec<String> {
    let mut random = move |limit: u64| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) % limit
    };
    let mut entries: Vec<(i64, String)> = Vec::new();
    for library in 0..4 {
        let (mut text, mut inlines) = (String::new(), Vec::new());
        for number in 0..5 + random(30) {
            let key = random(9) as i64 - 4;
            text += &format!("RELINK_ENTRY_AT(words, {key}, \"{library}.{number}\");\n");
            entries.push((key, format!("{library}.{number}")));
        }
        // Compilers emit inline functions in an order of their own, so each has its own key.
        for key in (-5..5).filter(|_| random(2) == 0) {
            inlines.push(format!("RELINK_INLINE_ENTRY_AT(words, i{0}, {key}, \"i{0}\");", key + 5));
            if !entries.contains(&(key, format!("i{}", key + 5))) {
                entries.push((key, format!("i{}", key + 5)));
            }
        }
        build.source(&format!("{library}.c"), &text).source(&format!("{library}.cc"), &inlines.join("\n"));
        build.run(&format!(
            "$CC -fPIC -c {library}.c; $CXX -fPIC -shared {library}.o {library}.cc -o lib{library}.so"
        ));
    }
    entries.sort_by_key(|&(key, _)| key);
    entries.into_iter().map(|(_, word)| word).collect()
}

fn linked(build: &Build) {
    build.source("lib.c", r#"RELINK_ENTRY_AT(words, 1, "b"); RELINK_ENTRY(words, "a"); void show(void) { SHOW(RELINK_MODULE_FOR_EACH); }"#);
    build.source(
        "main.c",
        "void show(void); int main(void) { SHOW(RELINK_FOR_EACH); SHOW(RELINK_MODULE_FOR_EACH); show(); }",
    );
    // The property note is aligned to 8, and some linkers put ours in its segment.
    build.run("$CC -O2 -fPIC -fcf-protection -c lib.c main.c");
    build.expect(
        "$CC $LD -shared -s -Wl,--gc-sections lib.o -o lib.so; $CC $LD main.o ./lib.so; ./a.out",
        "a b | | a b |",
    );
}

fn opened(build: &Build) {
    build.source("lib.c", r#"RELINK_ENTRY_AT(words, -1, "plugin");"#);
    build.source(
        "main.c",
        r#"#include <dlfcn.h>
        RELINK_ENTRY(words, "own");
        int main(void) {
            SHOW(RELINK_FOR_EACH);
            void *plugin = dlopen("./lib.so", RTLD_NOW | RTLD_LOCAL);
            SHOW(RELINK_FOR_EACH);
            dlclose(plugin);
            SHOW(RELINK_FOR_EACH);
        }"#,
    );
    build.run("$CC -O2 -fPIC -c lib.c main.c");
    build.expect(
        "$CC $LD -shared -Wl,--gc-sections lib.o -o lib.so; $CC $LD main.o -ldl; ./a.out",
        "own | plugin own | own |",
    );
}

fn inline(build: &Build) {
    build.source(
        "both.cc",
        r#"RELINK_INLINE_ENTRY(words, shared, "inline");
        template <int> void instance() { RELINK_ENTRY(words, "template"); }
        void same_name() { instance<1>(); RELINK_ENTRY(words, "own"); }"#,
    );
    build.run(
        "$CC -c main.c; $CXX -O2 -fPIC -fvisibility=hidden -c both.cc -o hidden.o; $CXX -fPIC -c both.cc",
    );
    let link =
        "$CXX $LD -shared both.o -o lib.so; $CXX $LD main.o hidden.o -Wl,--no-as-needed ./lib.so; ./a.out";
    for (name, choose) in build.linkers() {
        assert_eq!(sorted(&build.run(&(choose + link))), "inline own own template", "with {name}");
    }
    let lto = if build.is_clang { "-flto -fuse-ld=lld" } else { "-flto" };
    let output = build.run(&format!("$CXX -O2 {lto} main.o both.cc -Wl,--no-as-needed ./lib.so; ./a.out"));
    // gcc's LTO forgets which functions were inline, so only a named inline entry is recognised.
    let templates = if build.is_clang { "template" } else { "template template" };
    assert_eq!(sorted(&output), format!("inline own own {templates}"), "with LTO");
}

fn strangers(build: &Build) {
    build
        .project
        .write("shape.c", "#include <relink/list.h>\nRELINK_LIST(words, char); RELINK_ENTRY(words, 1);\n");
    build.source("format.c", "#undef RELINK_LIST_FORMAT\n#define RELINK_LIST_FORMAT 2\nRELINK_LIST(later, int); RELINK_ENTRY(later, 1);");
    build.source("later.c", "RELINK_LIST(later, int); int main(void) { return (int)RELINK_COUNT(later); }");
    build.run("$CC -fPIC -shared shape.c -o shape.so; $CC -fPIC -shared format.c -o format.so");
    let errors = build.fail("$CC main.c -Wl,--no-as-needed ./shape.so; ./a.out");
    assert!(errors.contains("list `words`: its entries do not have the same size and alignment"), "{errors}");
    let errors = build.fail("$CC later.c -Wl,--no-as-needed ./format.so; ./a.out");
    assert!(errors.contains("list `later`: some of it was built with another version"), "{errors}");
    assert!(build.fail("relink lists format.so").contains("format.so: its lists have format 2"));
}
