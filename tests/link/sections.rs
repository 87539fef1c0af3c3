//! Constructors, section arrays, merged constants and garbage collection.

use crate::harness::*;
use object::elf;

const SAYS: &str = "#include <stdio.h>
    #define SAY(when, name) __attribute__((when)) static void name(void) { printf(#name \" \"); }\n";

const COLLECT: &str = "-ffunction-sections -fdata-sections -Wl,--gc-sections";

pub fn add(cases: &mut Cases) {
    cases.each("constructor_order", PROGRAMS, |case| {
        case.write(
            "a.c",
            format!(
                "{SAYS} SAY(constructor, a) SAY(constructor(1000), late) SAY(destructor, x) \
            SAY(destructor(200), last) {MAIN}"
            ),
        );
        case.write(
            "b.c",
            format!(
                "{SAYS} SAY(constructor, b) SAY(constructor(200), early) SAY(destructor, y) SAY(used, \
            first)
            __attribute__((used, section(\".preinit_array\"))) static void (*before)(void) = first;"
            ),
        );
        assert_eq!(case.works(&format!("{COLLECT} a.c b.c")), "first early late a b y x last ");
    });
    cases.unlike(&["lld"]).add("old_style_constructors", |case| {
        case.write(
            "a.c",
            format!(
                "{SAYS} SAY(used, one) SAY(used, two) SAY(used, bye) {MAIN}
            __attribute__((used, aligned(8), section(\".ctors\"))) static void (*start[])(void) = {{two, \
            one}};
            __attribute__((used, section(\".dtors\"))) static void (*stop)(void) = bye;"
            ),
        );
        assert_eq!(case.works("a.c"), "one two bye ");
    });
    cases.add("a_librarys_constructors", |case| {
        case.write(
            "l.c",
            format!(
                "{SAYS} SAY(constructor, up) SAY(destructor, down) void hi(void) {{ printf(\"hi \"); }} \
            void bye(void) {{ printf(\"bye\"); }}"
            ),
        );
        case.write("a.c", MAIN).run("library l l.c -Wl,-init,hi,-fini,bye,--gc-sections");
        assert_eq!(case.works("a.c -Wl,--no-as-needed -L. -ll"), "hi up down bye");
    });
    cases
        .unlike(&["lld"])
        .each("section_arrays_survive_collection", &[PIE, STATIC], |case| section_arrays(case, COLLECT));
    cases.each("section_arrays", PROGRAMS, |case| section_arrays(case, ""));
    cases.add("an_absent_array_is_weakly_null", |case| {
        case.write(
            "a.c",
            "__attribute__((weak)) extern char __start_none[]; int main(void) { return __start_none != 0; \
            }",
        )
        .works("a.c");
    });
    cases.unlike(&["bfd"]).add("start_stop_gc", |case| {
        case.write(
            "a.c",
            r#"__attribute__((weak)) extern char __start_list[];
            __attribute__((section("list"))) int entry = 1;
            char *volatile start; int main(void) { start = __start_list; }"#,
        );
        for (option, expected) in [("nostart-stop-gc", true), ("start-stop-gc", false)] {
            case.works(&format!("{COLLECT} a.c -Wl,-z,{option}"));
            assert_eq!(case.elf("a.out").defines("entry"), expected);
        }
    });
    cases.each("collection", &[PIE, STATIC], |case| {
        case.write(
            "a.c",
            r#"int missing(void), pong(void); int dead_data = 1, live_data = 0;
            int ping(void) { return pong() + missing(); }
            int pong(void) { return ping() + dead_data; }
            __attribute__((used, retain)) static int retained = 1;
            int main(void) { return live_data; }"#,
        );
        case.works(&format!("-g {COLLECT} a.c"));
        let output = case.elf("a.out");
        assert_eq!(
            ["ping", "pong", "dead_data", "live_data", "retained"].map(|name| output.defines(name)),
            [false, false, false, true, true]
        );
    });
    cases.add("exports_are_roots", |case| {
        case.write(
            "a.c",
            format!("{F} __attribute__((visibility(\"hidden\"))) int hidden(void) {{ return 1; }} {MAIN}"),
        );
        for options in ["-shared -fPIC", "-rdynamic"] {
            case.run(&format!("cc {COLLECT} {options} a.c"));
            assert_eq!(["f", "hidden"].map(|name| case.elf("a.out").defines(name)), [true, false]);
        }
    });
    cases.unlike(&["bfd"]).add("notes_and_unallocated_sections_are_kept", |case| {
        case.write("a.c", MAIN).write(
            "n.s",
            ".section .note.mine,\"a\",@note\n.balign 4\n.long 4, 0, 1\n.asciz \"abc\"\n\
            .section .remarks,\"\"\n.ascii \"kept\"
            .section .private,\"e\"\n.byte 1\n",
        );
        case.works(&format!("{COLLECT} -Wa,--noexecstack a.c n.s"));
        let output = case.elf("a.out");
        assert!(
            output.segments(elf::PT_NOTE).iter().any(|note| note.holds(output.section(".note.mine").address))
        );
        assert!(output.section(".remarks").data == b"kept" && !output.has_section(".private"));
    });
    cases.add("linked_sections_follow_their_owners", |case| {
        case.write(
            "a.s",
            r#".globl _start
            .section .text.a,"ax"
            _start: .long second - .
            .section .text.dead,"ax"
            dead: .long 0
            .section .text.b,"ax"
            second: .long 0
            .section .meta,"ao",@progbits,second,unique,1
            .byte 2
            .section .meta,"ao",@progbits,dead,unique,2
            .byte 9
            .section .meta,"ao",@progbits,_start,unique,3
            .byte 1
        "#,
        );
        case.run("cc -c a.s; ld --gc-sections a.o");
        assert_eq!(case.elf("a.out").section(".meta").data, [1, 2]);
    });
    cases.add("a_group_lives_or_dies_whole", |case| {
        case.write(
            "a.s",
            r#".globl _start
            _start: .long used - .
            .section .text.used,"axG",@progbits,group,comdat
            used: .long 0
            .section .rodata.companion,"aG",@progbits,group,comdat
            companion: .byte 1
        "#,
        );
        case.run("cc -c a.s; ld --gc-sections a.o");
        assert!(case.elf("a.out").defines("companion"));
    });
    cases.each("merged_strings", DYNAMIC_PROGRAMS, |case| {
        case.write(
            "b.c",
            r#"const char *text(void) { return "the same words"; }
            const char *middle = "other words" + 6;
            const __WCHAR_TYPE__ *wide(void) { return L"wide"; }
            double number(double x) { return x * 1.234567; }"#,
        );
        case.write(
            "a.c",
            r#"#include <stdio.h>
            const char *text(void); const __WCHAR_TYPE__ *wide(void); double number(double);
            extern const char *middle;
            int main(int count, char **unused) {
                printf("%s|%s|%s|%ls|%ls|%g", text(), "the same words" + 4, middle, wide(), L"wide",
                    number(count) - count * 1.234567);
            }"#,
        );
        assert_eq!(
            case.works("-O2 -ffp-contract=off a.c b.c"),
            "the same words|same words|words|wide|wide|0"
        );
        assert_eq!(case.elf("a.out").occurrences("the same words"), 1);
    });
    cases.add("constants_with_one_xxh3_hash_stay_apart", |case| {
        // XXH3 multiplies pairs of words after an XOR with its published secret. With a word of that secret first,
        // a product is zero, and only the pairs' sums are left, in a way that lets two of them change places.
        let secret = xxhash_rust::const_xxh3::const_custom_default_secret(0);
        let pair = |word: usize, sum: u64| {
            let first = u64::from_le_bytes(secret.as_chunks().0[word]);
            [first, sum.wrapping_sub(first)].map(u64::to_le_bytes).concat()
        };
        let [one, two] =
            [[1, 2], [2, 1]].map(|[a, b]| [pair(0, a), pair(4, b), pair(6, 0), pair(2, 0)].concat());
        assert_eq!(xxhash_rust::xxh3::xxh3_128(&one), xxhash_rust::xxh3::xxh3_128(&two));
        case.write("one", one).write("two", two).write(
            "s.s",
            r#".section .rodata.cst64,"aM",@progbits,64
            .globl one, two
            one: .incbin "one"
            two: .incbin "two"
            "#,
        );
        case.write("a.c", "extern char one[], two[]; int main(void) { return one[8] == two[8]; }");
        case.works("-Wa,--noexecstack a.c s.s");
    });
    cases.add("merged_pieces_keep_their_alignment", |case| {
        case.write(
            "s.s",
            r#".section .rodata.str1.1,"aMS",@progbits,1
            .asciz "x"
            .asciz "aligned"
            .section .rodata.str1.16,"aMS",@progbits,1
            .balign 16
            .asciz "y"
            .balign 16
            .globl text, constant
            text: .asciz "aligned"
            .section .rodata.cst32,"aM",@progbits,32
            .balign 32
            constant: .quad 1, 2, 3, 4
        "#,
        );
        case.write(
            "a.c",
            "extern char text[], constant[]; char *volatile t = text, *volatile c = constant;
            int main(void) { return (long)t % 16 || (long)c % 32 || t[6] != 'd' || c[8] != 2; }",
        )
        .works("-Wa,--noexecstack a.c s.s");
    });
    cases.add("zeroes_and_data_in_one_section", |case| {
        case.write("z.s", ".section mixed,\"aw\",@nobits\n.globl zero\nzero: .zero 4\n");
        case.write(
            "a.c",
            r#"extern int zero; __attribute__((section("mixed"))) int one = 1;
            int main(void) { return zero || one != 1; }"#,
        );
        case.works("-Wa,--noexecstack z.s a.c");
    });
    cases.add("more_than_65535_input_sections", |case| {
        let sections: String = (0..66_000)
            .map(|n| format!(".section .data.{n},\"aw\"\n.globl v{n}\nv{n}: .long {n}\n"))
            .collect();
        case.write("many.s", sections).write(
            "a.c",
            "extern int v3, v65521, v65999; int main(void) { return v3 + v65521 + v65999 != 131523; }",
        );
        case.works("-Wa,--noexecstack a.c many.s -Wl,--gc-sections");
    });
    let variants = &[
        PIE,
        STATIC,
        ("with_relocations", "-Wl,--emit-relocs"),
        ("stripped", "-s"),
        ("incremental", "-Wl,--incremental"),
    ];
    cases.each("more_than_65535_output_sections", variants, |case| {
        if !is_relink() && case.flags.contains("--incremental") {
            return;
        }
        write_many_sections(case);
        case.run("RELINK_LOG=log cc $FLAGS main.c many.s; run ./a.out");
        if case.flags.contains("--incremental") {
            case.assert_linked(&[Full("an output with over 65,279 sections cannot be updated")]);
        }
        if case.flags == "-s" {
            return;
        }
        // Some of them have the numbers that stand for "absolute" and "common" in 16 bits.
        let listing = case.run("$triple-objdump -t a.out");
        let rows = listing.lines().map(|line| line.split_whitespace().rev().take(3).collect::<Vec<_>>());
        let mut checked = 0;
        for row in rows {
            match row[..] {
                ["fixed", _, section] => assert_eq!(section, "*ABS*"),
                [name, _, section] => {
                    let Some((_, number)) = name.split_once("al_in_s") else { continue };
                    assert_eq!(section, format!("s{number}"));
                }
                _ => continue,
            }
            checked += 1;
        }
        assert_eq!(checked, 1 + 2 * (MANY - FIRST_NAMED));
    });
    cases.unlike(&["bfd"]).add("a_library_of_more_than_65535_sections", |case| {
        write_many_sections(case);
        case.run("library many many.s");
        case.works("-fPIC main.c -L. -lmany");
    });
}

const MANY: usize = 66_000;
const FIRST_NAMED: usize = 65_000;

fn write_many_sections(case: &Case) {
    let section = |n| match n {
        ..FIRST_NAMED => format!(".section s{n},\"a\"\n.long {n}\n"),
        _ => {
            format!(".section s{n},\"a\"\n.globl global_in_s{n}\nglobal_in_s{n}: local_in_s{n}: .long {n}\n")
        }
    };
    let rest = ".globl fixed\nfixed = 7\n.section .note.GNU-stack,\"\"\n";
    case.write("many.s", (0..MANY).map(section).collect::<String>() + rest).write(
        "main.c",
        "extern const int global_in_s65000, global_in_s65999;
        int main(void) { return global_in_s65000 != 65000 || global_in_s65999 != 65999; }",
    );
}

fn section_arrays(case: &Case, options: &str) {
    let entry = |value| format!("__attribute__((used, section(\"list\"))) static const int entry = {value};");
    case.write("b.c", entry(2)).write("c.c", entry(3));
    case.write(
        "a.c",
        format!(
            "#include <stdio.h>\n{} extern const int __start_list[], __stop_list[];
        int main(void) {{ for (const int *p = __start_list; p < __stop_list; p++) printf(\"%d\", *p); }}",
            entry(1)
        ),
    );
    assert_eq!(case.works(&format!("{options} c.c a.c b.c")), "312");
}
