//! Everyday edits to C programs.

use crate::build::Build;
use crate::harness::*;
use crate::toolchains::*;

pub fn add(cases: &mut Cases) {
    cases.everywhere("a_function_grows_and_shrinks", |case| {
        let f = |steps| format!("int f(void) {{ volatile int n = 0; {} return n; }}", "n++; ".repeat(steps));
        let mut build = Build::new(case, "a.o f.o");
        build.write("a.c", "int f(void), (*pointer)(void) = f; int value(void) { return f() + pointer(); }");
        build.write("f.c", f(1)).links_first("2");
        build.write("f.c", f(30)).updates("60");
        build.write("f.c", f(2)).updates("4");
    });
    cases.sampled("functions_come_and_go", &[], |case| {
        let mut build = Build::started(case);
        build.write(
            "a.c",
            "NOINLINE int added(int n) { return n + 1; } static NOINLINE int local(int n) { return n * 2; }
            int value(void) { volatile int n = 3; return added(n) + local(n); }",
        );
        build.updates("10").defines(&[" added", " local"]);
        build.version(2).updates("2").defines(&["! added", "! local\n"]);
    });
    cases.sampled("globals_come_grow_and_go", &[], |case| {
        let mut build = Build::new(case, "a.o data.o");
        build.write("a.c", "extern int table[], *last; int value(void) { return table[0] + *last; }");
        build.write("data.c", "int table[] = {1, 2}, *last = table + 1;").links_first("3");
        build.write("data.c", "int extra = 7, table[500] = {2}, *last = &extra;").updates("9");
        build
            .write("data.c", "int table[900] = {0}, *last = table + 899;")
            .updates("0")
            .defines(&["! extra"]);
        build.write("data.c", "const int table[] = {5}, *last = table;").updates("10");
    });
    cases.sampled("reused_space_starts_at_zero", &[], |case| {
        let sum = "int value(void) { int n = 0; for (int i = 0; i < 64; i++) n += table[i]; return n; }";
        let mut build = Build::new(case, "a.o");
        build.write("a.c", format!("int table[64] = {{[0 ... 63] = 1}}; {sum}")).links_first("64");
        build.write("a.c", format!("int table[64] = {{0}}; {sum}")).updates("0");
        build.write("a.c", format!("int table[64] = {{3}}; {sum}")).updates("3");
    });
    cases.sampled("alignment_rises", &[], |case| {
        let mut build = Build::started(case);
        for alignment in [64, 4096] {
            let source = format!(
                "_Alignas({alignment}) char byte = 1; char *volatile address = &byte;
                int value(void) {{ return (long)address % {alignment}; }}"
            );
            build.write("a.c", source).updates("0");
        }
    });
    cases.sampled("strings_come_and_go", &[], |case| {
        let says = |text| format!(r#"int say(void) {{ return printf("%s %s ", "shared", "{text}"); }}"#);
        let mut build = Build::new(case, "a.o b.o");
        build.write("a.c", r#"int say(void); int value(void) { printf("%s,", "shared"); return say(); }"#);
        build.write("b.c", says("one")).links_first("shared,shared one 11");
        build.write("b.c", says("a longer one")).updates("shared,shared a longer one 20");
        build.write("b.c", "int say(void) { return 0; }").updates("shared,0");
    });
    cases.sampled("a_deleted_string_leaves_the_program", &[], |case| {
        let says = |name, text| format!(r#"int {name}(void) {{ return printf("%s,", "{text}"); }}"#);
        let copies = |build: &mut Build| {
            build.run(&format!("objcopy --strip-debug {} stripped", build.program()));
            case.elf("stripped").occurrences("the password")
        };
        let mut build = Build::new(case, "a.o b.o c.o");
        build.write("a.c", "int b(void), c(void); int value(void) { return b() && c(); }");
        build.write("b.c", says("b", "the password")).write("c.c", says("c", "the password"));
        build.links_first("the password,the password,1");
        for _ in 0..2 {
            build.write("b.c", says("b", "b")).updates("b,the password,1");
            assert!(copies(&mut build) > 0);
            build.write("c.c", says("c", "c")).updates("b,c,1");
            assert_eq!(copies(&mut build), 0);
            build.write("b.c", says("b", "the password")).write("c.c", says("c", "the password"));
            build.updates("the password,the password,1");
        }
    });
    cases.sampled("a_definition_moves_between_objects", &[], |case| {
        let mut build = Build::new(case, "a.o b.o c.o");
        build.write("a.c", "int f(void); int value(void) { return f(); }");
        build.write("b.c", F).write("c.c", "").links_first("42");
        build.write("b.c", "").write("c.c", "int f(void) { return 43; }").updates("43");
    });
    cases.sampled("a_definition_displaces_a_weak_one", &[], |case| {
        let mut build = Build::new(case, "a.o b.o");
        build.write(
            "a.c",
            "WEAK int f(void) { return 1; } WEAK int n = 100; int value(void) { return f() + n; }",
        );
        build.write("b.c", "").links_first("101");
        build.write("b.c", format!("{F} int n = 200;")).updates("242");
        build.write("b.c", "").updates("101");
    });
    cases.sampled("a_weak_reference_resolves", &[], |case| {
        let mut build = Build::new(case, "a.o b.o");
        build.write(
            "a.c",
            "WEAK int f(void); int (*p)(void) = f; int value(void) { return f ? f() + p() : !p; }",
        );
        build.write("b.c", "").links_first("1");
        build.write("b.c", F).updates("84");
        build.write("b.c", "").updates("1");
    });
    cases.sampled("common_symbols", &[], |case| {
        let mut build = Build::new(case, "a.o b.o");
        build
            .write("a.c", "int pool[2]; int value(void) { return pool[0]; }")
            .write("b.c", "")
            .links_first("0");
        build.write("b.c", "int pool[1024];").updates("0").shows("nm -S out/app", &["0000000000001000 "]);
        build.write("b.c", "int pool[2] = {5};").updates("5");
        build.write("b.c", "").updates("0");
    });
    cases.with("a_common_symbol_follows_a_librarys_size", &[GCC], |case| {
        let mut build = Build::new(case, "a.o -Wl,--no-as-needed -lpool");
        build.write("a.c", "char pool[16]; int value(void) { return pool[0]; }");
        build.library("pool", "char pool[0x300];", "").links_first("0");
        for (length, size) in [("0x500", "0500 B pool"), ("1", "0010 B pool")] {
            build.library("pool", &format!("char pool[{length}];"), "").updates("0");
            build.shows("nm -S out/app", &[size]);
        }
    });
    cases.with("a_common_symbol_yields_to_a_librarys_value", &[GCC], |case| {
        let user = |length| format!("int pool[{length}]; int value(void) {{ return pool[0]; }}");
        let mut build = Build::new(case, "a.o -Wl,--as-needed -lpool");
        build.write("a.c", user(2)).library("pool", "int pool[2];", "").links_first("0");
        build.library("pool", "int pool[2] = {6};", "").updates("6");
        build.write("a.c", user(3)).updates("6").write("a.c", user(1)).updates("6");
        build.library("pool", "int pool[2];", "").updates("0");
    });
    cases.with("a_link_once_section_changes_hands", &[GCC], |case| {
        let copy = |value| format!(r#"__attribute__((section(".gnu.linkonce.d.n"))) int n = {value};"#);
        let mut build = Build::new(case, "a.o b.o c.o");
        build.write("a.c", "extern int n; int value(void) { return n; }");
        build.write("b.c", "").write("c.c", copy(2)).links_first("2");
        build.write("b.c", copy(1)).updates("1").write("b.c", "").updates("2");
    });
    // The cycle would keep itself alive if references were counted.
    cases.with("dead_code_comes_back", &[GCC, CLANG, GCC_FIXED], |case| {
        let mut build = Build::new(case, "a.o ping.o pong.o");
        build.write("ping.c", "int pong(int); int ping(int n) { return n ? pong(n - 1) : 7; }");
        build.write("pong.c", "int ping(int); int pong(int n) { return ping(n) + 1; }");
        build.version(1).links_first("1").defines(&["! ping", "! pong"]);
        build.write("a.c", "int ping(int); int value(void) { return ping(2); }");
        build.updates("9").defines(&[" ping", " pong"]);
        build.version(2).updates("2").defines(&["! ping", "! pong"]);
    });
    cases.sampled("thread_locals", &[], |case| {
        let mut build = Build::new(case, "a.o b.o");
        build.version(1).write("b.c", "").links_first("1");
        build.write("a.c", "extern __thread int first; int value(void) { return first; }");
        build.write("b.c", "__thread int first = 2;").updates("2");
        build.write(
            "b.c",
            r#"__thread long before[3] = {4}; __thread int first = 3; static __thread volatile int zero;
            __attribute__((constructor)) static void start(void) { printf("%ld %d ", before[0], zero); }"#,
        );
        build.updates("4 0 3").write("b.c", "__thread int first;").updates("0");
    });
    cases.sampled("constructors_keep_their_order", &[], |case| {
        let hook = |kind: &str, name: &str| {
            format!(r#"__attribute__(({kind})) static void {name}(void) {{ printf("<%s>", "{name}"); }}"#)
        };
        let mut build = Build::new(case, "a.o b.o c.o");
        build.version(1).write("b.c", "").write("c.c", "").links_first("1");
        build.write("c.c", hook("constructor", "c")).updates("<c>1");
        build.write("b.c", hook("constructor", "b") + &hook("destructor", "end")).updates("<b><c>1<end>");
        build.write("c.c", hook("constructor(200)", "early")).updates("<early><b>1<end>");
        build.write("b.c", "").updates("<early>1");
    });
    cases.sampled("section_arrays", &[], |case| {
        let entry = |n| format!(r#"__attribute__((used, section("numbers"))) static int entry{n} = {n};"#);
        let mut build = Build::new(case, "a.o b.o c.o");
        build.write(
            "a.c",
            r#"extern int __start_numbers[], __stop_numbers[];
            __attribute__((no_sanitize("address", "undefined"))) int value(void) {
                int digits = 0;
                for (int *n = __start_numbers; n != __stop_numbers; n++) digits = digits * 10 + *n;
                return digits;
            }"#,
        );
        build.write("b.c", "").write("c.c", entry(1)).links_first("1");
        build.write("b.c", entry(2)).updates("21");
        build.write("c.c", "").updates("2");
    });
    cases.sampled("an_object_joins_and_leaves", &[], |case| {
        let mut build = Build::new(case, "a.o");
        build.write("a.c", "WEAK int f(void); int value(void) { return f ? f() : 0; }").links_first("0");
        build.write("b.c", "WEAK int f(void) { return 2; }").inputs("a.o b.o").updates("2");
        build.write("c.c", "WEAK int f(void) { return 3; }").inputs("a.o c.o b.o").updates("3");
        build.inputs("a.o b.o").updates("2").inputs("a.o").updates("0");
    });
    cases.with("a_header_recompiles_dozens_of_objects", &[GCC], |case| {
        let mut build = Build::new(case, "a.o part*.o");
        for part in 0..24 {
            let source = format!(
                "#include \"record.h\"\nWEAK int part{0}(struct record *);
                int part{part}(struct record *r) {{ return r->n + sizeof *r + (part{0} ? part{0}(r) : 0); }}",
                part + 1
            );
            case.write(&format!("part{part}.c"), source);
        }
        case.write(
            "a.c",
            "#include \"record.h\"
            int part0(struct record *); int value(void) { struct record r = {.n = 1}; return part0(&r); }",
        );
        build.write("record.h", "struct record { int n; };").compile("a.c part*.c").links_first("120");
        build.write("record.h", "struct record { int pad[49], n; };").compile("a.c part*.c").updates("4824");
    });
    cases.sampled("nothing_changed", &[], |case| {
        let mut build = Build::started(case);
        build.then("cp out/app before; touch stamp; sleep 0.02").links(&[Unchanged], "1");
        build.run("cmp before out/app; test out/app -nt stamp");
        build.version(2).updates("2").then("touch a.o").links(&[Unchanged], "2");
    });
    cases.with("an_undefined_symbol_is_mended", &[GCC, GCC_STATIC], |case| {
        let mut build = Build::new(case, "a.o b.o");
        build.write("a.c", "int f(void); int value(void) { return f(); }").write("b.c", F).links_first("42");
        build.write("b.c", "").fails(&["undefined", "a.c:1"]).fails(&["undefined"]);
        build.write("b.c", "int f(void) { return 43; }").updates("43");
    });
    cases.with("a_duplicate_symbol_is_mended", &[GCC, GCC_SHARED], |case| {
        let mut build = Build::new(case, "a.o b.o");
        build.version(1).write("b.c", "").links_first("1");
        build.write("b.c", "int version = 2;").fails(&["version", "a.o", "b.o"]);
        build.write("a.c", "extern int version; int value(void) { return version; }").updates("2");
    });
    cases.with("revived_code_has_an_undefined_symbol", &[GCC], |case| {
        let mut build = Build::new(case, "a.o b.o");
        build
            .version(1)
            .write("b.c", "int missing(void); int f(void) { return missing(); }")
            .links_first("1");
        build.write("a.c", "int f(void); int value(void) { return f(); }").fails(&["undefined", "missing"]);
        build.version(2).updates("2");
    });
    cases.with("freed_space_holds_no_old_code", &[GCC], |case| {
        let mut build = Build::new(case, "a.o");
        build.write(
            "a.c",
            r#"int value(void) { asm("b 1f; .ascii \"OLD CODE\"; 1:"); return 1; }"#
                .replace("b 1f", if case.cpu == "x86_64" { "jmp 1f" } else { "b 1f" }),
        );
        build.links_first("1");
        assert_eq!(case.elf("out/app").occurrences("OLD CODE"), 1);
        // Each of the two images in turn.
        for size in [400, 800] {
            let source =
                format!("int value(void) {{ volatile int n = 0; {} return n; }}", "n++;".repeat(size));
            build.write("a.c", source).updates(&size.to_string());
            assert_eq!(case.elf("out/app").occurrences("OLD CODE"), 0);
        }
    });
    cases.with("freed_space_is_reused", &[GCC], |case| {
        let mut build = Build::started(case);
        for round in 1..=12 {
            let size = 4000 + round * 100;
            let source = format!(
                "char table{round}[{size}] = {{{round}}}; int value(void) {{ return *table{round}; }}"
            );
            build.write("a.c", source).updates(&round.to_string());
        }
    });
    cases.with("a_reserve_runs_out", &[GCC], |case| {
        let mut build = Build::started(case);
        let source = |n| format!("char table[8 << 20] = {{{n}}}; int value(void) {{ return *table; }}");
        build
            .write("a.c", source(2))
            .starts_over("the reserve of .data is used up", "2")
            .write("a.c", source(3))
            .updates("3");
    });
    cases.with("a_relocation_is_out_of_range_for_one_link", &[GCC], |case| {
        let mut build = Build::started(case);
        let source = r#"__asm__(".data; far: .short value - . - 32700; .text");
            extern short far; int value(void) { return far; }"#;
        build.write("a.c", source);
        build.fails(&["value"]).version(3).updates("3");
    });
    cases.with("an_option_changes_the_layout", &[GCC], |case| {
        let mut build = Build::started(case);
        build
            .inputs("a.o -Wl,-z,norelro")
            .starts_over("the options or scripts changed", "1")
            .shows("readelf -l out/app", &["!GNU_RELRO"]);
        build.version(2).updates("2");
    });
}
