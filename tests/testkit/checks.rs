//! The header's macros: checks, fixtures and skips.

use crate::{INCLUDE, expect, program, source, stem_and_compiler};
use relink_testbed::{Project, Suite};

/// A macro, operands that satisfy it, and operands that do not.
const CASES: &[(&str, &str, &[&str])] = &[
    ("TRUE", "2", &["0"]),
    ("FALSE", "0", &["2"]),
    ("EQ", "1, 1", &["1, 2", "2, 1"]),
    ("NE", "1, 2", &["1, 1"]),
    ("LT", "1, 2", &["1, 1", "2, 1"]),
    ("LE", "1, 1", &["2, 1"]),
    ("GT", "2, 1", &["1, 1", "1, 2"]),
    ("GE", "1, 1", &["1, 2"]),
    ("STREQ", r#""ab", "ab""#, &[r#""ab", "abc""#, r#""", NULL"#]),
    ("STRNE", r#""ab", "abc""#, &[r#""ab", "ab""#]),
    ("STRNEQ", r#""abc", "abd", 2"#, &[r#""abc", "abd", 3"#]),
    ("STRNNE", r#""abc", "abd", 3"#, &[r#""abc", "abd", 2"#]),
    ("MEMEQ", r#""a\0bc", "a\0bd", 3"#, &[r#""a\0bc", "a\0bd", 4"#]),
    ("NEAR", "1.0, 1.25, 0.25", &["1.0, 1.5, 0.25", "1.5, 1.0, 0.25", "__builtin_nan(\"\"), 1.0, 9"]),
];

const EXCEPTION_CASES: &[(&str, &str, &[&str])] = &[
    (
        "EXCEPTION",
        "boom(), std::exception",
        &["(void)0, std::exception", "boom(), std::logic_error", "throw 1, long"],
    ),
    (
        "EXCEPTION_WITH_MESSAGE",
        r#"boom(), std::runtime_error, "boom""#,
        &[
            r#"boom(), std::runtime_error, "boo""#,
            r#"boom(), std::logic_error, "boom""#,
            r#"(void)0, std::exception, """#,
        ],
    ),
];

/// A test for every form of every macro, and the lines that running them must print.
fn every_form(is_cpp: bool) -> (String, Vec<String>) {
    let mut text = String::from("\n");
    if is_cpp {
        text += "__attribute__((noreturn)) static void boom() { throw std::runtime_error(\"boom\"); }\n";
    }
    let mut lines = Vec::new();
    for (name, good, bad) in CASES.iter().chain(if is_cpp { EXCEPTION_CASES } else { &[] }) {
        for (prefix, suffix) in [("ASSERT", ""), ("EXPECT", ""), ("ASSERT", "_MSG"), ("EXPECT", "_MSG")] {
            for (index, operands) in [good].into_iter().chain(*bad).enumerate() {
                let (check, fails) = (format!("{prefix}_{name}{suffix}"), index > 0);
                let message = if suffix.is_empty() { "" } else { r#", "why""# };
                text += &format!(
                    "UTEST({check}, n{index}) {{ {check}({operands}{message}); puts(\"went on\"); }}\n"
                );
                lines.push(format!("[ RUN      ] {check}.n{index}"));
                lines.extend(fails.then(|| format!("{prefix}_{name}({operands})")));
                lines.extend((fails && !suffix.is_empty()).then(|| "  message: why".to_owned()));
                lines.extend((!fails || prefix == "EXPECT").then(|| "went on".to_owned()));
                lines.push(if fails { "[  FAILED  ]" } else { "[       OK ]" }.to_owned());
            }
        }
    }
    (text + "UTEST_MAIN()", lines)
}

const VALUES: &str = r#"
struct flags { unsigned low : 3; };
enum colour { red, green };
static int calls;
static int next(void) { return ++calls; }
static void helper(int *utest_result, int value) { ASSERT_EQ(value, 0); }
UTEST(pass, operands) {
    struct flags flags = {5};
    int array[2] = {0, 0}, *pointer = array;
    char unterminated[2] = {'a', 'b'};
    EXPECT_EQ(flags.low, 5); EXPECT_EQ(sizeof array, 8); EXPECT_EQ(pointer, array); EXPECT_LT(array, array + 1);
    EXPECT_NE(pointer, NULL); EXPECT_NE(0, pointer); EXPECT_NE(next, NULL); EXPECT_STRNEQ(unterminated, "abc", 2);
}
UTEST(pass, once_and_in_order) {
    EXPECT_LT(next(), next()); EXPECT_TRUE(next()); EXPECT_NEAR(next(), next() - 1, next() - 6);
    EXPECT_STRNEQ("ab" + next() - 7, "ab" + next() - 8, next());
    EXPECT_EQ_MSG(1, 1, next() ? "" : "");
    EXPECT_EQ(calls, 9);
}
UTEST(fail, values) {
    EXPECT_EQ(-EDOM, next());
    EXPECT_EQ(UINT64_MAX, 1u); EXPECT_EQ(INT64_MIN, 1); EXPECT_EQ(0.1 + 0.2, 0.3); EXPECT_EQ(0.5f, 2.f);
    EXPECT_EQ(0.25L, 1.L); EXPECT_EQ((void *)0xbeef, NULL); EXPECT_EQ(red, green);
    EXPECT_STREQ("a\n\"%s\1", NULL);
    helper(utest_result, 7);
}"#;

const FIXTURES: &str = r#"
struct plain { int value; char rest[500]; };
UTEST_F_SETUP(plain) { ASSERT_EQ(utest_fixture->value + utest_fixture->rest[499], 0); utest_fixture->value = 1; }
UTEST_F_TEARDOWN(plain) { printf("<down %d>\n", utest_fixture->value); utest_fixture->rest[499] = 9; }
UTEST_F(plain, passes) { utest_fixture->value += 1; }
UTEST_F(plain, fails) { utest_fixture->value += 2; ASSERT_TRUE(0); }
UTEST_F(plain, skips) { UTEST_SKIP("not today"); }
struct indexed { size_t index; };
UTEST_I_SETUP(indexed) {
    if (utest_index == 0) UTEST_SKIP("no zero");
    ASSERT_NE(utest_index, 1);
    utest_fixture->index = utest_index;
}
UTEST_I_TEARDOWN(indexed) { printf("<down %d>\n", (int)utest_index * 10); EXPECT_NE(utest_index, 3); }
UTEST_I(indexed, each, 4) { printf("<body %d>\n", (int)utest_fixture->index); }
UTEST_I(indexed, never, 0) { abort(); }
UTEST(a_b, c) { EXPECT_TRUE(0); UTEST_SKIP("hides no failure"); }
UTEST(a, b_c) {}
UTEST(EOF, 1st) {}"#;

pub fn add(suite: &mut Suite) {
    let warnings = "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wundef -Wcast-qual -Wformat=2 -Werror";
    let compilers = [
        ("gcc", "t.c", "-std=c11 -Wstrict-prototypes"),
        ("gcc", "t.c", "-std=c89"),
        ("clang-22", "t.c", "-std=c11 -Weverything"),
        ("clang-22", "t.c", "-std=c89 -Weverything"),
        ("g++", "t.cc", "-std=c++98 -Wold-style-cast"),
        ("clang++-22", "t.cc", "-std=c++98 -Weverything"),
        ("g++", "t.cc", "-std=c++11 -Wold-style-cast"),
        ("clang++-22", "t.cc", "-std=c++23 -Weverything -Wno-c++98-compat-pedantic"),
    ];
    for (compiler, file, flags) in compilers {
        let standard = flags.trim_start_matches("-std=").split(' ').next().unwrap();
        suite.test(
            format!("checks::every_form_passes_and_fails::{compiler}::{standard}"),
            &[compiler],
            move |project| {
                let (text, lines) = every_form(file == "t.cc");
                source(project, file, &text);
                project.run(&format!("{compiler} {flags} {warnings} {INCLUDE} {file} -o t"));
                let printed = expect(project, "./t", 1, &[]);
                let essence =
                    printed.lines().skip(1).filter_map(|line| match line.split_once(": failed: ") {
                        Some((_, check)) => Some(check),
                        None if line.starts_with("[  FAILED") || line.starts_with("[       OK") => {
                            Some(&line[..12])
                        }
                        None => (!line.starts_with(' ') || line.starts_with("  message")).then_some(line),
                    });
                assert_eq!(Vec::from_iter(essence.take_while(|line| !line.starts_with("[===="))), lines);
            },
        );
    }

    for (file, standard) in [("t.c", "gnu89"), ("t.c", "gnu17"), ("t.cc", "c++98"), ("t.cc", "c++17")] {
        let build = move |project: &Project, text: &str| {
            source(project, file, &format!("{text}\nUTEST_MAIN()"));
            project.run(&format!("{} -std={standard} {INCLUDE} {file} -o t", stem_and_compiler(file).1));
        };
        suite.test(
            format!("checks::failure_shows_place_text_and_values::{standard}"),
            &["g++"],
            move |project| {
                build(project, VALUES);
                let first =
                    format!("{file}:21: failed: EXPECT_EQ(-EDOM, next())\n   left: -33\n  right: 10\n");
                let parts = [
                    "2 passed, 1 failed",
                    &first,
                    "left: 18446744073709551615\n",
                    "left: -9223372036854775808\n",
                    "left: 0.30000000000000004\n  right: 0.29999999999999999\n",
                    "left: 0.5\n  right: 2\n",
                    "left: 0.25\n",
                    "left: 0x000000000000beef\n  right: 0x0000000000000000\n",
                    "green)\n   left: 0\n  right: 1\n",
                    "left: \"a\\n\\\"%s\\x01\"\n  right: NULL\n",
                    "ASSERT_EQ(value, 0)\n   left: 7\n",
                ];
                expect(project, "./t", 1, &parts);
            },
        );

        suite.test(format!("checks::fixtures_and_skips::{standard}"), &["g++"], move |project| {
            build(project, FIXTURES);
            let failed = "[  FAILED  ] plain.fails\n[  FAILED  ] indexed.each/1\n[  FAILED  ] indexed.each/3\n[  FAILED  ] a_b.c\n";
            let parts = ["4 passed, 4 failed, 2 skipped", "skipped: not today\n", "OK ] EOF.1st", failed];
            let printed = expect(project, "./t", 1, &parts);
            let steps: String = printed.lines().filter(|line| line.starts_with('<')).collect();
            assert_eq!(steps, "<down 2><down 3><down 1><body 2><down 20><body 3><down 30>");
        });
    }

    suite.test("checks::objects_and_exceptions", &["g++"], |project| {
        let text = r#"
#include <memory>
#include <stdexcept>
#include <string>
struct limits { static const int most = 3; };
struct point { char x, y; bool operator==(const point &other) { return x == other.x; } };
enum class mode : short { off = -2, on };
static std::string longer() { return std::string(100, 'x'); }
UTEST(pass, operands) {
    std::unique_ptr<int> owner;
    EXPECT_EQ(owner, nullptr); EXPECT_EQ(NULL, owner.get()); EXPECT_EQ(nullptr, owner.get());
    EXPECT_EQ(limits::most, 3); EXPECT_STREQ(longer().c_str(), longer().c_str());
    [&] { ASSERT_EQ(longer(), longer()); }();
}
UTEST(fail, values) { EXPECT_EQ(std::string("ab"), "c"); EXPECT_EQ(mode::off, mode::on); EXPECT_EQ((point{1, 2}), (point{3, 4})); }
UTEST(fail, throws) { throw 1; }
struct owner { std::string text = "made"; ~owner() { puts("destroyed"); } };
UTEST_F_SETUP(owner) {}
UTEST_F_TEARDOWN(owner) { puts(utest_fixture->text.c_str()); }
UTEST_F(owner, throws) { throw std::runtime_error("oops"); }"#;
        program(project, "t.cc", text);
        let parts = [
            "1 passed, 3 failed",
            "left: \"ab\"\n  right: \"c\"\n",
            "left: -2\n  right: -1\n",
            "left: 01 02 (2 bytes)\n",
            "threw: something that is not a std::exception\n",
            "uncaught exception\n  threw: oops\nmade\ndestroyed\n",
        ];
        expect(project, "./t", 1, &parts);
    });

    suite.test("checks::c_main_runs_every_language", &["g++"], |project| {
        let main = "\nUTEST_STATE();\nUTEST(c, runs) {}\nint main(int argc, char **argv) { return utest_main(argc, argv); }";
        source(project, "main.c", main);
        source(project, "throws.cc", "\nnamespace inner { UTEST(cpp, throws) { throw 1; } }");
        source(project, "bare.cc", "\nUTEST(bare, runs) { ASSERT_EQ(1, 1); }");
        project.run(&format!(
            "gcc -Wall -Werror {INCLUDE} -c main.c; g++ -fno-exceptions -fno-rtti -DRELINK_TEST_NO_STDEXCEPT {INCLUDE} -c bare.cc
             g++ {INCLUDE} main.o bare.o throws.cc -o t"
        ));
        expect(project, "./t --output=r.xml", 1, &["2 passed, 1 failed", "FAILED  ] cpp.throws"]);
        assert!(project.read("r.xml").contains("uncaught exception"));
    });
}
