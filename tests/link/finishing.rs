//! What is added to a linked file, or rewritten in it: the index, compression and kept relocations.

use crate::harness::*;
use object::elf;

const SCOPES: &str = "namespace space { struct Shape { int area(); static int count; }; enum Colour { RED };
    int Shape::count = 3; int Shape::area() { return count; } Colour colour; }
    namespace { int hidden() { return 1; } }
    int unused() { return 9; }
    int f() { return space::Shape().area() + hidden(); }";

const DEBUG_STYLES: &[Variant] = &[
    ("listed", "-g -ggnu-pubnames"),
    ("unlisted", "-g"),
    ("dwarf4", "-gdwarf-4"),
    ("type_units", "-g -fdebug-types-section"),
    ("dwarf4_type_units", "-gdwarf-4 -fdebug-types-section"),
    ("split", "-g -gsplit-dwarf"),
    ("compressed", "-g -ggnu-pubnames -gz"),
];

pub fn add(cases: &mut Cases) {
    cases.unlike(&["bfd", "lld"]).native().needs("gdb").each(
        "gdb_finds_names_by_the_index",
        DEBUG_STYLES,
        |case| {
            case.write("a.cc", "int f(); int main() { return f() != 4; }").write("f.cc", SCOPES);
            case.run("cxx $FLAGS -ffunction-sections a.cc f.cc -Wl,--gdb-index,--gc-sections; run ./a.out");
            assert!(!case.elf("a.out").has_section(".debug_gnu_pubnames"));
            let by_address = format!("info line *{}", case.elf("a.out").symbol("_Z1fv"));
            // A run each, so that no question has read the unit for the next.
            for (question, answer) in [
                ("maint print objfiles", ".gdb_index"),
                ("info line space::Shape::area", "Line 2 of \"f.cc\""),
                ("ptype space::Shape", "static int count"),
                ("print space::Shape::count", "= 3"),
                ("print space::RED", "= space::RED"),
                ("info line hidden", "Line 3 of \"f.cc\""),
                (&by_address, "Line 5 of \"f.cc\""),
            ] {
                case.shows(&format!("gdb -nx -batch -ex '{question}' a.out"), &[answer]);
            }
        },
    );
    cases.unlike(&["bfd"]).add("no_debug_info_no_index", |case| {
        case.write("a.c", MAIN).works("-g a.c -Wl,--gdb-index,-S");
        assert!(!case.elf("a.out").has_section(".gdb_index"));
    });
    cases.each("shards_make_one_stream", &[("zlib", "zlib"), ("zstd", "zstd")], |case| {
        case.write("a.c", MAIN).write(
            "b.s",
            ".section .debug_large\nn = 0\n.rept 3000\n.long n\n.fill 1000, 1, n & 127\nn = n + 1\n.endr
            .section .debug_tiny\n.byte 1\n.section .note.GNU-stack\n",
        );
        case.run("cc -g -c a.c b.s; readelf -x .debug_large b.o >expected");
        for link in [
            "cc a.o b.o -Wl,-z,max-page-size=4096,--compress-debug-sections=$FLAGS; run ./a.out",
            "ld -r a.o b.o --compress-debug-sections=$FLAGS",
        ] {
            case.run(&format!("{link}; readelf -zx .debug_large a.out | cmp - expected"));
            assert!(case.bytes("a.out").len() < 200_000);
            assert_eq!(case.elf("a.out").section(".debug_tiny").flags & elf::SHF_COMPRESSED, 0);
        }
        case.run("mv a.out r.o; cc r.o");
        case.shows(&format!("addr2line -e a.out {:x}", case.elf("a.out").symbol("main")), &["a.c:1"]);
    });
    // Large enough for the linker to end in the background.
    cases.native().add("a_rewritten_program_runs_at_once", |case| {
        case.write("a.c", "void _exit(int); void _start(void) { _exit(0); }")
            .write("b.s", ".section .debug_large\n.zero 17 << 20\n.section .note.GNU-stack\n");
        case.run(
            "cc -c a.c b.s; libc=$(cc -print-file-name=libc.so)
            for _ in 1 2 3; do \"$RELINK_LD/ld\" -q a.o b.o $libc; ./a.out; done",
        );
    });
    cases.unlike(&["bfd", "lld"]).add("the_build_id_follows_the_bytes", |case| {
        case.write("a.c", MAIN)
            .run("cc -g -c a.c; cc a.o -Wl,--build-id -o plain; cc a.o -Wl,--build-id,--gdb-index");
        assert_ne!(case.elf("a.out").build_id(), case.elf("plain").build_id());
    });
    cases.only_on("x86_64").each("kept_relocations_explain_the_bytes", &[FIXED, STATIC], |case| {
        case.write(
            "a.c",
            r#"static int own = 1; int common; extern int absent __attribute__((weak));
            __attribute__((visibility("hidden"))) int hidden = 2;
            const void *table[] = { &own, &common, &hidden, "text", "more text" + 2, table + 1, &absent };
            int main(void) { return 0; }"#,
        );
        for flags in ["", ",-x"] {
            case.works(&format!("-g -O1 -fcommon a.c -Wl,--emit-relocs{flags}"));
            let output = case.elf("a.out");
            let (data, table) = (output.section(".data"), output.symbol("table"));
            let listing = case.run("readelf -rW a.out 2>&1");
            check(&listing, &["'.rela.eh_frame'", "'.rela.debug_info'", " absent + 0", "!Warning", "!Error"]);
            let number = |text: &str| u64::from_str_radix(text, 16).unwrap();
            for place in (table..).step_by(8).take(7) {
                let line = listing.lines().find(|line| line.starts_with(&format!("{place:016x}"))).unwrap();
                let words: Vec<_> = line.split_whitespace().collect();
                let stored = data.data[(place - data.address) as usize..].first_chunk().unwrap();
                assert_eq!(number(words[3]) + number(words[6]), u64::from_le_bytes(*stored), "{line}");
            }
        }
    });
    cases.unlike(&["bfd", "lld"]).add("kept_relocations_need_symbols", |case| {
        case.write("a.c", MAIN).fails("cc -s a.c -Wl,-q", &["--emit-relocs and --strip-all"]);
    });
}
