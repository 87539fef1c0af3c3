//! The GOT, the PLT, copy relocations, indirect functions and code models.

use crate::harness::*;
use object::elf;

const IFUNC: &str = r#"static int chosen(void) { return 42; }
    static void *choose(void) { return chosen; }
    int f(void) __attribute__((ifunc("choose")));
    void *address_there(void) { return f; }"#;

const COMPARES_ADDRESSES: &str = "int f(void); void *address_there(void); int (*volatile stored)(void) = f;
    int main(void) { return f() != 42 || stored() != 42 || stored != f || address_there() != f; }";

const CODE: &[Variant] = &[PIE, FIXED, ("pic", "-fPIC -pie"), ("no_plt", "-fPIC -fno-plt -no-pie")];

pub fn add(cases: &mut Cases) {
    cases.each("a_function_has_one_address", CODE, |case| {
        case.write("a.c", COMPARES_ADDRESSES)
            .write("f.c", format!("{F} void *address_there(void) {{ return f; }}"));
        case.run("library f f.c");
        case.works("a.c -L. -lf");
    });
    cases.each("a_variable_has_one_address", CODE, |case| {
        case.write(
            "v.c",
            r#"char pad = 1; _Alignas(64) int value[2] = {5, 6};
            extern int alias[2] __attribute__((weak, alias("value")));
            int through_alias(void) { return alias[1]; }"#,
        );
        case.write(
            "a.c",
            "extern char pad; extern int value[2]; int through_alias(void); \
            int *volatile stored = value + 1;
            int main(void) { value[1] += pad; \
            return value[0] != 5 || through_alias() != 7 || *stored != 7 || (long)stored % 64 != 4; }",
        );
        case.run("library v v.c");
        case.works("a.c -L. -lv");
    });
    cases.each("variables_of_the_c_library", DYNAMIC_PROGRAMS, |case| {
        case.write(
            "a.c",
            r#"#include <stdio.h>
            #include <stdlib.h>
            extern char **environ;
            int main(void) { clearenv(); putenv("A=b"); fputs(environ[0], stdout); }"#,
        );
        assert_eq!(case.works("a.c"), "A=b");
    });
    cases.add("a_copied_constant_stays_read_only", |case| {
        case.write("v.c", "const int value = 42;")
            .write("a.c", "extern const int value; int main(void) { return value != 42; }");
        case.run("library v v.c; cc -fno-PIE -no-pie a.c -L. -lv -Wl,-z,relro; run ./a.out");
        let output = case.elf("a.out");
        assert!(output.segments(elf::PT_GNU_RELRO)[0].holds(output.symbol("value")));
    });
    cases.each("ifunc", &[STATIC, FIXED], |case| {
        case.write("a.c", COMPARES_ADDRESSES).write("f.c", IFUNC).works("a.c f.c");
    });
    cases.each("ifunc", &[("pic", "-fPIC -pie"), ("no_plt", "-fPIC -fno-plt -pie -Wl,-z,now")], |case| {
        case.write("a.c", COMPARES_ADDRESSES).write("f.c", IFUNC).works("a.c f.c");
    });
    // The defining file takes the address directly, and the other through the GOT.
    cases.unlike(&["bfd"]).each("ifunc", &[PIE, STATIC_PIE], |case| {
        case.write("a.c", COMPARES_ADDRESSES).write("f.c", IFUNC).works("a.c f.c");
    });
    cases.each("ifunc_in_a_library", DYNAMIC_PROGRAMS, |case| {
        case.write("a.c", COMPARES_ADDRESSES).write("f.c", IFUNC).run("library f f.c");
        case.works("a.c -L. -lf");
    });
    cases.unlike(&["lld"]).add("a_resolver_runs_after_other_relocations", |case| {
        case.write(
            "g.c",
            r#"extern int (*choice)(void);
            static void *choose(void) { return choice; }
            int g(void) __attribute__((ifunc("choose"))), (*pointer)(void) = g;
            int f(void) { int (*volatile loaded)(void) = g; return loaded() + pointer(); }"#,
        );
        case.write("choice.c", "int half(void) { return 21; } int (*choice)(void) = half;");
        case.write("a.c", CALLS_F).run("library g g.c choice.c");
        case.works("a.c libg.so");
    });
    cases.add("local_ifunc_in_a_library", |case| {
        case.write("a.c", CALLS_F).write(
            "f.c",
            IFUNC.replace("int f(", "static int g(").replace("return f;", "return g;")
                + "int f(void) { return g(); }",
        );
        case.run("library f f.c; cc a.c -L. -lf; run ./a.out");
    });
    cases.add("lazy_binding", |case| {
        case.write(
            "f.c",
            "int absent(void); int never(void) { return absent(); } int f(void) { return 42; }",
        )
        .write("a.c", CALLS_F);
        case.run(
            "library f f.c -Wl,-z,lazy; cc a.c -L. -lf -Wl,--allow-shlib-undefined; run ./a.out; \
            library f f.c -Wl,-z,now",
        );
        check(&case.attempt("run ./a.out").stderr, &["undefined symbol: absent"]);
    });
    cases.each("many_calls_through_the_plt", &[("lazy", "-Wl,-z,lazy"), ("now", "-Wl,-z,now")], |case| {
        let each = |text: &str| (0..300).map(|n| text.replace('N', &n.to_string())).collect::<String>();
        case.write("f.c", each("int fN(void) { return N; }\n")).run("library f f.c");
        case.write(
            "a.c",
            format!("int main(void) {{ {} }}", each("int fN(void); if (fN() != N) return 1;\n")),
        )
        .works("a.c -L. -lf");
    });
    cases.native().each("packed_relative_relocations", &[PIE, STATIC_PIE], |case| {
        case.write(
            "a.c",
            "char target[200]; char *dense[200] = {[0 ... 99] = target, [199] = target + 1};
            struct __attribute__((packed)) { char pad; char *pointer; } odd = {0, target};
            int main(void) { for (int i = 0; i < 100; i++) if (dense[i] != target) return 1;
                return dense[100] || dense[199] != target + 1 || odd.pointer != target; }",
        );
        case.works("a.c -Wl,-z,pack-relative-relocs");
        case.if_plain(
            "an updatable output keeps its relocations unpacked, so that each can be patched",
            || {
                assert!(case.run("readelf -rW a.out").matches("_RELATIVE").count() < 10);
            },
        );
    });
    cases.add("text_relocations_when_allowed", |case| {
        case.write("t.s", ".text\n.balign 8\n.globl pointer\npointer: .quad value\n");
        case.write("a.c", "int value; extern int *pointer; int main(void) { return pointer != &value; }");
        case.works("-Wa,--noexecstack -pie a.c t.s -Wl,-z,notext");
        case.shows("readelf -d a.out", &["TEXTREL"]);
    });
    cases.only_on("x86_64").each(
        "each_use_of_the_got",
        &[PIE, FIXED, STATIC, ("unrelaxed", "-Wl,--no-relax")],
        |case| {
            case.write(
                "f.s",
                ".globl f
            f: push value@GOTPCREL(%rip)
            pop %rdx
            mov value@GOTPCREL(%rip), %r9
            cmp value@GOTPCREL(%rip), %rdx
            jne 1f
            test %r9, value@GOTPCREL(%rip)
            jz 1f
            sub value@GOTPCREL(%rip), %r9
            jnz 1f
            mov value@GOTPCREL+4(%rip), %ecx
            shr $32, %rdx
            cmp %ecx, %edx
            jne 1f
            call *g@GOTPCREL(%rip)
            jmp *h@GOTPCREL(%rip)
            1: ud2
            .globl g, h
            g: mov $40, %eax; ret
            h: add $2, %eax; ret
            .data
            .globl value
            value: .long 1\n",
            );
            case.write("a.c", CALLS_F).works("-Wa,--noexecstack a.c f.s");
        },
    );
    cases.only_on("x86_64").add("narrow_and_size_relocations", |case| {
        case.write("v.s", ".globl small, thing\nsmall = 0x21\n.data\nthing: .zero 12\n.size thing, 12\n");
        case.write(
            "t.s",
            ".section .table,\"a\"\n.byte small\n.short small\n.long thing@SIZE\n.quad thing@SIZE+1\n",
        );
        case.run("cc -c v.s t.s; ld -e 0 v.o t.o");
        assert_eq!(
            case.elf("a.out").section(".table").data,
            [0x21, 0x21, 0, 12, 0, 0, 0, 13, 0, 0, 0, 0, 0, 0, 0]
        );
    });
    cases.only_on("x86_64").each("large_code_model", &[PIE, FIXED, STATIC], |case| {
        case.write(
            "a.c",
            "#include <stdio.h>\nextern int value; static int own = 2; \
            int main(void) { fprintf(stdout, \"%d\", value + own); }",
        );
        assert_eq!(case.write("v.c", "int value = 40;").works("-mcmodel=large a.c v.c"), "42");
    });
    cases.only_on("x86_64").each("medium_code_model", DYNAMIC_PROGRAMS, |case| {
        // Small data must stay in reach of the code, though 2.5 GiB are named before it.
        case.write("big.c", "char big[5L << 29]; char *last(void) { return &big[sizeof big - 1]; }");
        case.write(
            "a.c",
            "char *last(void); int small; int main(void) { *last() = 1; return small + *last() != 1; }",
        );
        case.works("-mcmodel=medium big.c a.c");
    });
    cases.only_on("x86_64").add("properties_hold_only_if_all_objects_have_them", |case| {
        case.write("a.c", "int g(void); int f(void) { return g(); }")
            .write("b.c", "int b(void) { return 1; }");
        case.run(
            "cc -fPIC -fcf-protection=full -c a.c; cc -fPIC -fcf-protection=return -c b.c; \
            cc -fPIC -fcf-protection=none -c b.c -o c.o",
        );
        case.shows("ld -shared a.o; readelf -n a.out", &["IBT, SHSTK"]);
        assert_eq!(case.elf("a.out").segments(elf::PT_GNU_PROPERTY).len(), 1);
        case.shows("objdump -d -j .plt -j .plt.sec a.out", &["endbr64"]);
        case.shows("ld -shared a.o b.o; readelf -n a.out", &["SHSTK", "!IBT"]);
        case.shows("ld -shared a.o c.o; readelf -n a.out", &["!SHSTK"]);
        case.shows("ld -shared a.o c.o -z shstk; readelf -n a.out", &["SHSTK"]);
    });
    cases.only_on("x86_64").unlike(&["lld"]).add("a_plt_for_branch_tracking_works", |case| {
        case.write("a.c", CALLS_F)
            .write("f.c", F)
            .run("library f f.c; cc -fcf-protection a.c -L. -lf -Wl,-z,ibtplt; run ./a.out");
    });
}
