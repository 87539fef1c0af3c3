//! What `relink explain` names as the functions and variables that an edit changed.

use crate::build::Build;
use crate::harness::*;
use crate::toolchains::*;

/// The first two give an object one `.text` and one `.rodata`, in which an edit moves all that follows.
const TOOLCHAINS: &[Variant] =
    &[("one_text", "cc -g"), ("one_text_O2", "cc -g -O2"), GCC_FIXED, GCC, CLANG, CLANG_O2];

const SOURCE: &str = r#"
    #define KEPT __attribute__((used, retain)) NOINLINE
    int table[] = {1, 2, 3};
    static volatile int left = 1, right = 1;
    /* more */
    KEPT static int twin_a(void) { return left; }
    KEPT static int twin_b(void) { return right; }
    KEPT int first(int x) { return printf("%.0s", "first") + twin_a() + x; }
    KEPT int real(int x) { return x * 2.5 + left; }
    KEPT int choose(int x) {
        switch (x) {
        case 0: return first(5); case 1: return real(2); case 2: return twin_b(); case 3: return left + 1;
        case 4: return printf("%s", "four"); case 5: return right * 3; default: return 0;
        }
    }
    KEPT int count(void) { static volatile int n = 4; return n++ + printf("%.0s", __func__); }
    int value(void) { right = 1; return !!(choose(left) + count() + table[left] + twin_a()); }"#;

/// The changes of the last update, as `kind:name` words.
fn edited(build: &mut Build) -> String {
    let report: serde_json::Value =
        serde_json::from_str(&build.run("relink explain --json out/app")).unwrap();
    let words = ["functions", "variables", "added", "removed"].into_iter().flat_map(|kind| {
        let names = report["work"]["edited"][kind].as_array().unwrap().iter();
        names.map(move |name| format!("{kind}:{}", name.as_str().unwrap()))
    });
    Vec::from_iter(words).join(" ")
}

pub fn add(cases: &mut Cases) {
    if !is_relink() {
        return;
    }
    cases.native().with("only_what_was_edited_is_named", TOOLCHAINS, |case| {
        let (mut build, mut source) = (Build::new(case, "a.o"), SOURCE.to_owned());
        build.write("a.c", &source).links_first("1");
        let more =
            r#"KEPT int more(void) { static volatile int n = 9; return n++ + printf("%.0s", __func__); }"#;
        for (old, new, expected) in [
            ("/* more */", "\n\n/* more */", ""),
            (r#""first""#, r#""a much longer literal""#, "functions:first"),
            ("twin_a() + x", "twin_b() + x", "functions:first"),
            ("2.5 + left", "2.5 + right", "functions:real"),
            ("2.5", "3.5", "functions:real"),
            ("{1, 2, 3}", "{1, 2, 4}", "variables:table"),
            ("case 4:", "case 6:", "functions:choose"),
            ("/* more */", more, "added:more"),
            (more, "", "removed:more"),
        ] {
            source = source.replace(old, new);
            let named = edited(build.write("a.c", &source).updates("1"));
            // Compilers differ in how they name static variables, and in whether they split off unlikely code.
            let named =
                named.split(' ').filter(|word| ![":n", ".n", ".cold"].iter().any(|end| word.ends_with(end)));
            assert_eq!(Vec::from_iter(named).join(" "), expected, "after {old} became {new}");
        }
    });
    cases.native().each("a_caught_type_is_part_of_its_function", &[("gcc", "cxx -g")], |case| {
        let source = |caught| {
            format!(
                "void raise() {{ throw 1; }}
                int guard() {{ try {{ raise(); }} catch ({caught}) {{ return 1; }} catch (...) {{ return 2; }} return 0; }}
                int value() {{ return guard(); }}"
            )
        };
        case.write("main.cc", r#"int main() { printf("%d", value()); }"#);
        let mut build = Build::new(case, "a.o");
        build.compile("main.cc").write("a.cc", source("int")).links_first("1");
        build.write("a.cc", source("unsigned")).updates("2");
        build.shows("relink explain out/app", &["Functions that changed:\n  guard()\n", "!raise", "!value"]);
    });
}
