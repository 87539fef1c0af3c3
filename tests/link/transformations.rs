//! Options that rewrite contents: folding, compression, indexes and raw binaries.

use crate::harness::*;
use object::elf;

pub fn add(cases: &mut Cases) {
    cases.unlike(&["bfd"]).needs("clang-22").add("identical_code_folding", |case| {
        case.write(
            "a.c",
            "#define F(name, n) __attribute__((noinline)) int name(int x) { return x ? name(x - 1) + \
            n : 0; }
            F(a, 1) F(b, 1) F(taken, 1) F(other, 2)
            int (*volatile pointer)(int) = taken;
            int main(void) { return a(1) + b(1) + pointer(1) + other(1) != 5; }",
        );
        case.run("clang -O1 -ffunction-sections -faddrsig -c a.c");
        for (mode, expected) in
            [("none", [false; 3]), ("safe", [true, false, false]), ("all", [true, true, false])]
        {
            case.works(&format!("a.o -Wl,--icf={mode}"));
            let output = case.elf("a.out");
            assert_eq!(
                ["b", "taken", "other"].map(|name| output.symbol(name) == output.symbol("a")),
                expected,
                "{mode}"
            );
        }
    });
    cases.each("compressed_debug_output", &[("zlib", "zlib"), ("zstd", "zstd")], |case| {
        case.write("a.c", (0..100).map(|n| format!("int variable_{n};")).collect::<String>() + MAIN);
        case.run(
            "cc -g -c a.c; RELINK_INCREMENTAL=0 cc a.o -o plain; cc a.o -Wl,--compress-debug-sections=$FLAGS; \
            objcopy --decompress-debug-sections a.out expanded",
        );
        assert_ne!(case.elf("a.out").section(".debug_info").flags & elf::SHF_COMPRESSED, 0);
        assert_eq!(
            case.elf("expanded").section(".debug_info").data,
            case.elf("plain").section(".debug_info").data
        );
    });
    cases.unlike(&["bfd"]).native().needs("gdb").add("gdb_index", |case| {
        case.write("a.c", CALLS_F).write("f.c", F).works("-g -ggnu-pubnames a.c f.c -Wl,--gdb-index");
        case.shows("readelf --debug-dump=gdb_index a.out", &["f: 1 [global, function]"]);
        case.shows("gdb -nx -batch -ex 'info line f' a.out", &["Line 1 of \"f.c\""]);
    });
    cases.add("binary_input", |case| {
        case.write("in.txt", "abc").write(
            "a.c",
            "extern char _binary_in_txt_start[], _binary_in_txt_end[];
            int main(void) { return _binary_in_txt_end - _binary_in_txt_start != 3 || \
            _binary_in_txt_start[2] != 'c'; }",
        );
        case.works("a.c -Wl,-z,noexecstack,-b,binary,in.txt,-b,default");
    });
    cases.native().add("binary_output", |case| {
        case.write("a.s", ".text\n.byte 1\n.data\n.byte 2\n")
            .write("s.ld", "SECTIONS { .text 0x7c00 : { *(.text) } .data 0x7c04 : { *(.data) } }");
        case.run("cc -c a.s; ld -e 0 -T s.ld --oformat binary a.o");
        assert_eq!(case.bytes("a.out"), [1, 0, 0, 0, 2]);
    });
    cases.add("just_symbols", |case| {
        case.write("f.c", F).write("a.c", "int f(void); void _start(void) { f(); }");
        case.run("cc -c f.c a.c; ld -e f -Ttext=0x900000 f.o -o rom; ld a.o --just-symbols=rom");
        assert_eq!(case.elf("a.out").symbol("f"), 0x900000);
    });
    cases.add("omagic", |case| {
        case.write("a.c", "int data = 1; void _start(void) {}").run("cc -c a.c; ld -N a.o");
        let output = case.elf("a.out");
        let code = output.segment_at(output.entry());
        assert!(code.flags == elf::PF_R | elf::PF_W | elf::PF_X && code.holds(output.symbol("data")));
    });
}
