//! Which definition a name gets.

use crate::harness::*;

const WEAK_F: &str = "__attribute__((weak)) int f(void) { return N; }";

pub fn add(cases: &mut Cases) {
    cases.unlike(&["lld"]).add("one_symbol_may_stay_undefined", |case| {
        case.write("f.c", "int g(void), h(void); int f(void) { return g() + h(); }");
        let link = "library f f.c -Wl,-z,defs,--ignore-unresolved-symbol=g";
        case.fails(link, &["undefined"]);
        case.write("a.c", format!("int g(void) {{ return 40; }} int h(void) {{ return 2; }} {CALLS_F}"));
        case.run(&format!("{link},--ignore-unresolved-symbol=h"));
        case.works("a.c -L. -lf");
    });
    cases.native().unlike(&["lld"]).add("the_output_format_is_printed", |case| {
        assert_eq!(case.run("ld --print-output-format"), case.run("$triple-ld.bfd --print-output-format"));
    });
    cases.add("strong_beats_weak_and_the_first_weak_wins", |case| {
        case.write("a.c", CALLS_F)
            .write("f.c", F)
            .write("w.c", WEAK_F)
            .run("cc -c a.c f.c; cc -c w.c -DN=1 -o bad.o; cc -c w.c -DN=42");
        for objects in ["bad.o f.o", "f.o bad.o", "w.o bad.o"] {
            case.works(&format!("a.o {objects}"));
        }
    });
    cases.each("undefined_weak_is_null", PROGRAMS, |case| {
        case.write(
            "a.c",
            r#"__attribute__((weak)) extern int data, f(void);
            __attribute__((weak, visibility("hidden"))) extern int hidden;
            int *volatile pointer = &data;
            int main(void) { return pointer || &data || &hidden || (f ? f() + 1 : 0); }"#,
        )
        .works("a.c");
    });
    cases.add("common_symbols_merge", |case| {
        case.write(
            "a.c",
            "char block[4]; int set; char *other(void); \
            int main(void) { return other() != block || block[0] || set != 7; }",
        );
        case.write("b.c", "_Alignas(256) char block[1000]; int set = 7; char *other(void) { return block; }")
            .works("-fcommon a.c b.c");
        assert_eq!(case.elf("a.out").symbol("block") % 256, 0);
        case.shows("nm -S a.out", &["00000000000003e8 B block"]);
    });
    cases.add("common_beats_weak", |case| {
        case.write("a.c", "int value; int main(void) { return value; }")
            .write("b.c", "__attribute__((weak)) int value = 1;");
        case.works("-fcommon b.c a.c");
    });
    cases.add("locals_of_one_name_stay_apart", |case| {
        case.write("a.c", "static int n = 40; int f(void); int main(void) { return n + f() != 42; }");
        case.write("b.c", "static int n = 2; int f(void) { return n; }").works("a.c b.c");
        assert_eq!(case.run("nm a.out").matches(" d n\n").count(), 2);
    });
    cases.add("the_strictest_visibility_wins", |case| {
        case.write(
            "a.c",
            r#"__attribute__((visibility("hidden"))) int f(void); int g(void) { return f(); }
            __attribute__((visibility("protected"))) int p(void) { return 1; }
            __attribute__((visibility("internal"))) int i(void) { return 1; }"#,
        );
        case.write("f.c", F).run("library x a.c f.c");
        assert_eq!(case.exports("libx.so"), ["g", "p"]);
        case.shows("nm libx.so", &[" t f\n"]);
    });
    cases.each(
        "comdat_groups",
        &[("plain", "-O0"), ("collected", "-O0 -g -ffunction-sections -Wl,--gc-sections")],
        |case| {
            case.write(
                "h.h",
                "inline int next() { static int count = 0; return ++count; }
            template <class T> struct Box { static T value; virtual T get() { return value; } };
            template <class T> T Box<T>::value = next();",
            );
            case.write("b.cc", "#include \"h.h\"\nint other() { return next() + Box<int>().get(); }");
            case.write(
                "a.cc",
                "#include \"h.h\"\nint other(); int main() { return other() != 3 || next() != 3 || \
            Box<int>().get() != 1; }",
            );
            case.run("cxx $FLAGS a.cc b.cc; run ./a.out");
        },
    );
    cases.add("a_losing_group_leaves_nothing", |case| {
        let group =
            |text| format!(".section .rodata.g,\"aG\",@progbits,g,comdat\n.globl g\ng: .ascii \"{text}\"\n");
        case.write("a.c", MAIN)
            .write("b.s", group("FIRST COPY"))
            .write("c.s", group("SECOND COPY"))
            .works("-Wa,--noexecstack a.c b.s c.s");
        assert_eq!(["FIRST COPY", "SECOND COPY"].map(|text| case.elf("a.out").occurrences(text)), [1, 0]);
    });
    cases.unlike(&["lld"]).add("unique_symbols_are_shared_by_plugins", |case| {
        case.write(
            "p.cc",
            "inline int &count() { static int n; return n; }
            extern \"C\" int next() { return ++count(); }",
        );
        case.write(
            "a.c",
            r#"#include <dlfcn.h>
            static int next(const char *name) {
                return ((int (*)(void))dlsym(dlopen(name, RTLD_NOW), "next"))();
            }
            int main(void) { return next("libone.so") != 1 || next("libtwo.so") != 2; }"#,
        );
        case.run("cc -fPIC -c p.cc; library one p.o; library two p.o; cc a.c; run ./a.out");
        case.shows("readelf -h libone.so", &["UNIX - GNU"]);
    });
    cases.each("symbols_that_the_linker_defines", PROGRAMS, |case| {
        case.write(
            "a.c",
            r#"#include <assert.h>
            #include <string.h>
            extern char __ehdr_start[], __executable_start[], etext[], _etext[];
            extern char edata[], _edata[], __bss_start[], end[], _end[];
            char data = 1, zero;
            static int ordered(void *volatile a, void *volatile b) { return a <= b; }
            int main(void) {
                assert(!memcmp(__ehdr_start, "\177ELF", 4));
                assert(ordered(__executable_start, main) && ordered(main, etext));
                assert(ordered(etext, _etext) && ordered(_etext, &data));
                assert(ordered(&data + 1, edata) && ordered(edata, _edata) && ordered(__bss_start, &zero));
                assert(ordered(&zero + 1, end) && ordered(end, _end));
            }"#,
        )
        .works("a.c");
    });
    cases.unlike(&["lld"]).add("a_library_sees_the_bounds_of_the_programs_data", |case| {
        case.write(
            "p.c",
            "extern char __bss_start[], _edata[], _end[];
            int holds(char *zero) { return _edata <= zero && __bss_start <= zero && zero < _end; }",
        );
        case.write(
            "a.c",
            r#"#include <dlfcn.h>
            char zero;
            int main(void) { return !((int (*)(char *))dlsym(dlopen("libp.so", RTLD_NOW), "holds"))(&zero); }"#,
        );
        case.run("library p p.c");
        case.works("-rdynamic a.c");
        case.works("a.c -L. -Wl,--no-as-needed -lp");
        case.shows("cc a.c; nm -D a.out", &["! _end"]);
    });
    cases.add("a_librarys_assigned_symbol_can_be_preempted", |case| {
        case.write("f.c", "int one = 1; extern int alias; int f(void) { return alias; }");
        case.run("library f f.c -Wl,--defsym=alias=one");
        case.write("a.c", "int alias = 42, f(void); int main(void) { return f() != 42; }")
            .works("a.c -L. -lf");
    });
    cases.add("a_program_may_define_those_names", |case| {
        case.write("a.c", "int end = 40, etext = 2; int main(void) { return end + etext != 42; }")
            .works("a.c");
    });
    cases.each("absolute_symbols_do_not_move", DYNAMIC_PROGRAMS, |case| {
        case.write(
            "a.c",
            "extern char fixed[]; char *volatile pointer = fixed; \
            int main(void) { return (long)pointer != 0x1234; }",
        );
        case.write("b.s", ".globl fixed\nfixed = 0x1234\n").works("-Wa,--noexecstack a.c b.s");
    });
    cases.each("wrap", &[PIE, STATIC], |case| {
        case.write("a.c", CALLS_F)
            .write("f.c", "int f(void) { return 40; }")
            .write("w.c", "int __real_f(void); int __wrap_f(void) { return __real_f() + 2; }");
        case.run("cc -c f.c; ar rc libf.a f.o");
        case.works("a.c w.c libf.a -Wl,--wrap=f,--wrap=unused");
    });
    cases.add("wrap_a_shared_function", |case| {
        case.write(
            "a.c",
            r#"int atoi(const char *), __real_atoi(const char *);
            int __wrap_atoi(const char *text) { return __real_atoi(text) * 2; }
            int main(void) { return atoi("21") != 42; }"#,
        )
        .works("-ffunction-sections a.c -Wl,--wrap,atoi,--gc-sections");
    });
    cases.each("defsym", DYNAMIC_PROGRAMS, |case| {
        case.write(
            "a.c",
            "int f(void); extern int second; int pair[2] = {1, 2}; \
            int main(void) { return f() != 42 || second != pair[1]; }",
        );
        case.write("g.c", "int g(void) { return 42; }");
        case.works("a.c g.c -Wl,--defsym=f=g,--defsym=second=pair+4,--gc-sections");
        case.works("a.c g.c -Wl,--defsym=f=g,--defsym=second=pair+4,--defsym=number=0x10*2K");
        assert_eq!(case.elf("a.out").symbol("number"), 0x8000);
    });
    cases.add("multiple_definitions_allowed", |case| {
        case.write("a.c", CALLS_F)
            .write("f.c", F)
            .write("g.c", "int f(void) { return 1; }")
            .works("a.c f.c g.c -Wl,-z,muldefs");
    });
    cases.unlike(&["bfd", "lld"]).add("override", |case| {
        case.write("a.c", CALLS_F).write("f.c", F).write("g.c", "int f(void) { return 1; }").run("cc -c f.c");
        case.works("a.c g.c -Wl,--override=f.o");
    });
    cases.add("strip_and_discard", |case| {
        case.write("a.c", "static int local; int main(void) { return local; }").run("cc -g -c a.c");
        let kept = |option| {
            case.works(&format!("a.o {option}"));
            let output = case.elf("a.out");
            [
                output.has_section(".debug_info"),
                output.has_section(".symtab"),
                output.defines("main"),
                output.defines("local"),
            ]
        };
        assert_eq!(kept(""), [true; 4]);
        assert_eq!(kept("-Wl,--strip-debug"), [false, true, true, true]);
        assert_eq!(kept("-Wl,--strip-all"), [false; 4]);
        assert_eq!(kept("-Wl,--discard-all"), [true, true, true, false]);
    });
    cases.add("temporary_labels", |case| {
        case.write("a.c", MAIN)
            .write("b.s", ".data\n.Ltemporary: named: .byte 1\n")
            .run("cc -c -Wa,-L,--noexecstack b.s");
        for (option, expected) in [("--discard-none", [true, true]), ("--discard-locals", [false, true])] {
            case.works(&format!("a.c b.o -Wl,{option}"));
            assert_eq!([".Ltemporary", "named"].map(|name| case.elf("a.out").defines(name)), expected);
        }
    });
}
