//! Relocations that cannot be applied.

use crate::harness::*;

pub fn add(cases: &mut Cases) {
    cases.add("out_of_range", |case| {
        case.write("a.s", ".data\n.long distant\n").run("cc -c a.s; ld -e 0 a.o --defsym=distant=0xffffffff");
        case.fails("ld -e 0 a.o --defsym=distant=0x100000000", &["a.o", "distant", "32"]);
    });
    cases.add("fixed_code_in_a_library", |case| {
        case.write("a.c", "int value; int *f(void) { return &value; }")
            .fails("cc -fno-PIC -c a.c; ld -shared a.o", &["a.o", "value", "-fPIC"]);
    });
    cases.only_on("x86_64").add("fixed_code_in_a_pie", |case| {
        case.write("a.c", "int value; int *f(void) { return &value; }")
            .fails("cc -fno-PIC -c a.c; ld -pie -e f a.o", &["a.o", "R_X86_64_32", "-fPI"]);
    });
    cases.only_on("x86_64").add("local_exec_in_a_library", |case| {
        case.write("a.c", "__thread int value; int f(void) { return value; }");
        case.fails(
            "cc -fPIC -ftls-model=local-exec -c a.c; ld -shared a.o",
            &["a.o", "value", "R_X86_64_TPOFF32"],
        );
    });
    cases.add("text_relocations_when_refused", |case| {
        case.write("a.s", ".text\n.quad value\n")
            .fails("cc -c a.s; ld -shared -z text a.o", &["a.o", "value"]);
    });
    cases.unlike(&["bfd"]).add("copy_relocations_when_refused", |case| {
        case.write("v.c", "int value;")
            .write("a.c", "extern int value; int main(void) { return value; }")
            .run("library v v.c");
        case.fails("cc -fno-PIE -no-pie a.c -L. -lv -Wl,-z,nocopyreloc", &["value"]);
    });
    cases.add("protected_data_cannot_be_copied", |case| {
        case.write("v.c", "int value;")
            .write("a.c", "extern int value; int main(void) { return value; }")
            .run("library v -fvisibility=protected v.c");
        case.fails("cc -fno-PIE -no-pie a.c -L. -lv", &["value"]);
    });
    cases.unlike(&["lld"]).add("thread_local_in_one_file_only", |case| {
        case.write("v.c", "int value;")
            .write("a.c", "extern __thread int value; int main(void) { return value; }");
        case.fails("cc a.c v.c", &["value", "TLS"]);
    });
    cases.add("into_a_discarded_section", |case| {
        case.write("a.s", ".text\n.quad target\n.section .gone,\"a\"\n.globl target\ntarget: .byte 1\n");
        case.write("s.ld", "SECTIONS { /DISCARD/ : { *(.gone) } }")
            .fails("cc -c a.s; ld -e 0 -T s.ld a.o", &["discarded", "target", "a.o"]);
    });
}
