//! Scripts that are wrong, or whose demands cannot be met.

use crate::harness::*;

fn fails(case: &Case, script: &str, expected: &[&str]) {
    case.write("a.s", ".text\n.zero 32\n.data\n.zero 32\n").write("s.ld", script).run("cc -c a.s");
    case.fails("ld -e 0 -T s.ld a.o", expected);
}

pub fn add(cases: &mut Cases) {
    cases.add("syntax", |case| {
        fails(
            case,
            "SECTIONS {\r\n  .text : { x = ; }\r\n}",
            &[if is_relink() { "s.ld:2:17" } else { "s.ld:2" }],
        );
    });
    cases.add("version_script_syntax", |case| {
        case.write("f.c", F)
            .write("v.map", "{\n  global: f g;\n};")
            .fails("library f f.c -Wl,--version-script=v.map", &["v.map:2"]);
    });
    cases.add("assertion", |case| {
        fails(
            case,
            "SECTIONS { .text : { *(.text) } } ASSERT(SIZEOF(.text) < 32, \"too much code\")",
            &["too much code"],
        )
    });
    cases.add("region_overflow", |case| {
        fails(
            case,
            "MEMORY { ROM : ORIGIN = 0, LENGTH = 20 } SECTIONS { .text : { *(.text) } \
            >ROM /DISCARD/ : { *(.data) } }",
            &["ROM", ".text", if is_relink() { "12 bytes" } else { "fit" }],
        );
    });
    cases.unlike(&["bfd"]).add("undefined_region", |case| {
        fails(case, "SECTIONS { .text : { *(.text) } >NOWHERE }", &["NOWHERE"])
    });
    cases.add("undefined_segment", |case| {
        fails(case, "PHDRS { a PT_LOAD; } SECTIONS { .text : { *(.text) } :nowhere }", &["nowhere"])
    });
    cases.add("undefined_symbol", |case| fails(case, "\nx = absent + 1;", &["s.ld:2", "absent"]));
    cases.add("division_by_zero", |case| fails(case, "x = 1 / 0;", &["s.ld:1", "by zero"]));
    cases.add("moving_backwards", |case| {
        fails(case, "SECTIONS { .text 0x1000 : { *(.text) . = 4; } }", &["backward"])
    });
    cases.add("overlap", |case| {
        fails(
            case,
            "SECTIONS { .text 0x1000 : { *(.text) } .data 0x1010 : { *(.data) } }",
            &["overlap", ".text", ".data"],
        )
    });
    cases.unlike(&["bfd"]).add("insert_after_nothing", |case| {
        fails(case, "SECTIONS { .a : { *(.data) } } INSERT AFTER .nowhere;", &[".nowhere"])
    });
    cases.unlike(&["bfd"]).add("addresses_that_never_settle", |case| {
        fails(case, "SECTIONS { .text last : { *(.text) } last = . + 16; }", &[]);
    });
    cases.add("orphans_when_refused", |case| {
        case.write("a.s", ".section .stray,\"a\"\n.byte 1\n")
            .write("s.ld", "SECTIONS { .text : { *(.text) } }");
        case.fails("cc -c a.s; ld -e 0 -T s.ld --orphan-handling=error a.o", &[".stray", "a.o"]);
    });
    cases.add("missing_include", |case| fails(case, "INCLUDE absent.ld", &["absent.ld"]));
    cases.unlike(&["bfd"]).add("includes_itself", |case| fails(case, "INCLUDE s.ld", &["s.ld"]));
    cases.unlike(&["bfd", "lld"]).add("is_its_own_input", |case| {
        case.write("libloop.so", "INPUT(-lloop -lloop)").fails("ld -L. -lloop", &["libloop.so"]);
    });
}
