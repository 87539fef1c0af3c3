//! Options and script commands that few builds use, and that must not be passed over.

use crate::harness::*;
use object::elf;

pub fn add(cases: &mut Cases) {
    cases.unlike(&["bfd"]).add("undefined_glob", |case| {
        case.write("a.c", "int hook_a;").write("b.c", "int other;").write("f.c", F);
        case.run("cc -c a.c b.c f.c; ar rc l.a a.o b.o; ld -e f --undefined-glob='hook_*' f.o l.a");
        assert_eq!(["hook_a", "other"].map(|name| case.elf("a.out").defines(name)), [true, false]);
    });
    cases.unlike(&["lld"]).add("sort_common", |case| {
        case.write("a.s", ".comm b, 4, 4\n.comm a, 1, 1\n.comm c, 16, 16\n").run("cc -c a.s");
        for (option, order) in [("--sort-common", "c b a"), ("--sort-common=ascending", "a b c")] {
            case.run(&format!("ld -e 0 {option} a.o"));
            assert_eq!(case.elf("a.out").in_order("a b c"), order);
        }
    });
    cases.unlike(&["bfd"]).add("symbol_ordering_file", |case| {
        case.write(
            "a.c",
            "static int g(void) { return 0; } int h(void) { return g(); } int main() { return h(); }",
        );
        case.write("order", "main\r\n# a comment\r\n g \r\nabsent\r\n");
        case.shows(
            "cc -ffunction-sections a.c -Wl,--symbol-ordering-file=order; run ./a.out",
            &["no such symbol: absent", "!comment"],
        );
        assert_eq!(case.elf("a.out").in_order("g h main"), "main g h");
    });
    cases.unlike(&["lld"]).add("retain_symbols_file", |case| {
        case.write("a.c", CALLS_F).write("f.c", F).write("kept", "absent\rf\n");
        case.works("a.c f.c -Wl,--retain-symbols-file=kept");
        assert_eq!(["f", "main"].map(|name| case.elf("a.out").defines(name)), [true, false]);
    });
    cases.unlike(&["lld"]).add("default_symver", |case| {
        case.write("a.c", CALLS_F).write("f.c", F).run("library f f.c -Wl,--default-symver,-soname,libf.so");
        assert_eq!(case.exports("libf.so"), ["f@@libf.so"]);
        case.works("a.c -L. -lf");
    });
    cases.unlike(&["bfd"]).add("apply_dynamic_relocs", |case| {
        case.write("a.s", ".data\n.quad outside + 5\n")
            .run("cc -c a.s; ld -shared --apply-dynamic-relocs a.o");
        let data = case.elf("a.out").section(".data").data;
        assert_eq!(data[..8], 5u64.to_le_bytes());
        case.if_plain("the section's size counts its reserve", || assert_eq!(data.len(), 8));
    });
    // lld makes two segments, and GNU ld leaves a page between code and data.
    cases.unlike(&["bfd", "lld"]).add("nmagic", |case| {
        case.write("a.c", "int data = 1; void _start(void) {}").run("cc -c a.c; ld -n a.o");
        let output = case.elf("a.out");
        assert!(output.segment_at(output.entry()).holds(output.symbol("data")));
        assert_eq!(output.section(".text").flags & elf::SHF_WRITE, 0);
        assert!(case.bytes("a.out").len() < 4096);
    });
    cases.add("no_cross_references", |case| {
        case.write("a.s", ".text\n.quad datum\n.data\ndatum: .byte 1\n").run("cc -c a.s");
        let script = |rule| format!("{rule} SECTIONS {{ .text : {{ *(.text) }} .data : {{ *(.data) }} }}");
        case.write("s.ld", script("NOCROSSREFS_TO(.text .data)")).run("ld -e 0 -T s.ld a.o");
        for rule in ["NOCROSSREFS(.data .text)", "NOCROSSREFS_TO(.data .text)"] {
            case.write("s.ld", script(rule))
                .fails("ld -e 0 -T s.ld a.o", &["prohibited cross reference", "a.o"]);
        }
    });
    cases.unlike(&["lld"]).add("align_with_input", |case| {
        case.write("a.s", ".text\n.byte 1\n.data\n.balign 16\n.byte 2\n").write(
            "s.ld",
            "MEMORY { ROM : ORIGIN = 0x1000, LENGTH = 1K  RAM : ORIGIN = 0x8004, LENGTH = 1K }
            SECTIONS { .text : { *(.text) } >ROM .data : ALIGN_WITH_INPUT { *(.data) } >RAM AT>ROM }
            load = LOADADDR(.data);",
        );
        case.run("cc -c a.s; ld -e 0 -T s.ld a.o");
        assert_eq!(case.elf("a.out").symbol("load"), 0x1001 + 12);
    });
    cases.add("memory_usage", |case| {
        case.write("a.s", ".text\n.zero 256\n");
        case.write("s.ld", "MEMORY { ROM : ORIGIN = 0, LENGTH = 1K } SECTIONS { .text : { *(.text) } >ROM }");
        case.shows(
            "cc -c a.s; ld -e 0 -T s.ld a.o --print-memory-usage | tr -s ' '",
            &["ROM: 256 B 1 KB 25.00%"],
        );
    });
    cases.native().add("a_script_asks_for_a_memory_image", |case| {
        case.write("a.s", ".text\n.byte 7\n")
            .write("s.ld", "OUTPUT_FORMAT(binary) SECTIONS { .text : { *(.text) } }");
        case.run("cc -c a.s; ld -e 0 -T s.ld a.o");
        assert_eq!(case.bytes("a.out"), [7]);
    });
    cases.unlike(&["lld"]).add("output_arch", |case| {
        case.write("f.c", F)
            .write("s.ld", "OUTPUT_ARCH(pdp11)")
            .fails("cc -c f.c; ld -e f f.o s.ld", &["pdp11"]);
    });
    cases.unlike(&["lld"]).add("warning_sections", |case| {
        case.write("w.s", ".section .gnu.warning.f\n.asciz \"f is unsafe\"\n");
        case.write("f.c", F).write("a.c", CALLS_F).write("m.c", MAIN);
        case.run("cc -Wa,--noexecstack -fPIC -c w.s f.c; ld -r w.o f.o -o both.o");
        case.shows("cc a.c both.o", &["warning", "f is unsafe"]);
        case.shows("cc m.c both.o", &["!unsafe"]);
    });
    cases.unlike(&["lld"]).native().add("the_printed_layout_links_a_program", |case| {
        case.run(
            "ld -pie --verbose | sed -n '/^=====/,/^=====/{/^=====/!p}' > s.ld; grep -q SEARCH_DIR s.ld",
        );
        case.write("a.c", CALLS_F).write("f.c", F).works("-fPIE -pie a.c f.c -T s.ld");
    });
    cases.unlike(&["bfd", "lld"]).add("updates_write_the_dependency_file", |case| {
        case.write("a.c", "int main(void) { return N; }").shows(
            "for n in 1 0 0; do
                cc -c -DN=$n a.c -o 'a b.o'; rm -f deps
                RELINK_LOG=log cc 'a b.o' -Wl,--incremental,--dependency-file=deps; grep -qF 'a\\ b.o' deps
            done; cat log",
            &["\"update\"", "\"unchanged\""],
        );
    });
}
