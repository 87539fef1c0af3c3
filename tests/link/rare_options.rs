//! Options of GNU ld that few builds pass, but that change the output.

use crate::harness::*;
use object::elf;

const CODE: &str = ".section .text.a,\"ax\"\na: .long 1\n.section .text.b,\"ax\"\nb: .long 2
    .section extra,\"ax\"\ne: .long 3\n.data\n.quad a\n";

/// The names of a file's sections that start with one of `stems`, such as `.text|extra`.
fn sections(case: &Case, stems: &str) -> String {
    case.run(&format!(
        "$triple-objdump -hw a.out | awk '$2 ~ /^({stems})/ && $3 !~ /^0*$/ {{ print $2 }}' | xargs"
    ))
}

pub fn add(cases: &mut Cases) {
    cases.unlike(&["lld"]).add("unique_sections", |case| {
        case.write("a.s", CODE).run("cc -c a.s");
        for (options, expected) in [
            ("-e 0 --unique=.text.a", ".text .text.a .text.a extra\n"),
            ("-e 0 --unique", ".text extra extra\n"),
            ("-r --unique='.text.[a]'", ".text.a .text.b extra .text.a\n"),
        ] {
            case.run(&format!("ld {options} a.o a.o"));
            let sorted = |names: &str| {
                std::collections::BinaryHeap::from_iter(names.split_whitespace().map(String::from))
                    .into_sorted_vec()
            };
            assert_eq!(sorted(&sections(case, ".text|extra")), sorted(expected), "{options}");
        }
    });
    cases.unlike(&["bfd", "lld"]).add("split_sections_still_link", |case| {
        case.write("a.c", CALLS_F).write("f.c", "int g(void); int f(void) { return g(); }");
        case.write("g.c", "int g(void) { return 42; }").run("cc -c a.c f.c g.c");
        for (option, expected) in
            [("--split-by-file", ".text .text.0 .text.1\n"), ("--split-by-reloc=1", ".text .text.0\n")]
        {
            case.run(&format!("ld -r {option} a.o f.o g.o"));
            assert_eq!(sections(case, ".text"), expected);
            case.run("mv a.out all.o; cc all.o; run ./a.out");
        }
    });
    cases.unlike(&["bfd", "lld"]).add("a_section_ordering_file", |case| {
        case.write("a.s", CODE).write("order", ".text : { *(extra) *(.text.b) }");
        case.write("s.ld", "SECTIONS { .first 0x1000 : { *(.text.b) } .text : { start = .; *(.text*) } }");
        for script in ["", "-T s.ld"] {
            case.run(&format!("cc -c a.s; ld -e 0 a.o --section-ordering-file order {script}"));
            assert_eq!(case.elf("a.out").in_order("a b e"), "e b a");
        }
        assert_eq!(case.elf("a.out").symbol("start"), case.elf("a.out").symbol("e"));
        case.write("order", "\n.none : { *(extra) }")
            .fails("ld -e 0 a.o --section-ordering-file order", &["order:2", ".none"]);
    });
    cases.unlike(&["bfd"]).add("remapped_inputs", |case| {
        case.write("a.c", CALLS_F).write("f.c", F).write("wrong.c", "int f(void) { return 1; }");
        case.write("remaps", "# comment\n\n*wrong.a=f.o\nabsent.o=/dev/null\n")
            .write("s.ld", "INPUT(wrong.o)");
        case.run("cc -c a.c f.c wrong.c; ar rc libwrong.a wrong.o");
        case.works("a.o s.ld '-Wl,--remap-inputs=wr*.o=f.o'");
        case.works("a.o -Wl,absent.o -L. -lwrong -Wl,--remap-inputs-file=remaps");
        case.write("remaps", "one\n").fails("ld a.o --remap-inputs-file=remaps", &["remaps:1"]);
    });
    cases.unlike(&["lld"]).add("numbered_local_symbols", |case| {
        case.write("a.s", CODE).run("cc -c a.s");
        for kind in ["-e 0", "-r", "-e 0 --emit-relocs"] {
            case.run(&format!("ld {kind} -z unique-symbol a.o a.o"));
            let output = case.elf("a.out");
            assert!(output.symbol("a.0") < output.symbol("a.1") && !output.defines("a"), "{kind}");
        }
    });
    cases.unlike(&["lld"]).add("retained_symbols_with_relocations", |case| {
        case.write("a.c", CALLS_F).write("f.c", format!("{F} int spare = 1;")).write("names", "main\n");
        case.run("cc -c a.c f.c; ld -r a.o f.o --retain-symbols-file=names -o all.o; cc all.o; run ./a.out");
        assert!(!case.elf("all.o").defines("spare"));
        case.works("a.o f.o -Wl,--emit-relocs,--retain-symbols-file=names");
        case.shows("readelf -r a.out; nm a.out", &[".rela.text", "T main", "!spare"]);
    });
    cases.unlike(&["lld"]).add("common_symbols", |case| {
        case.write("f.c", "int shared; int f(void) { return shared; }");
        case.write("a.c", format!("int shared = 42; {CALLS_F}"))
            .run("library f -fcommon f.c -Wl,--no-define-common");
        case.shows("nm -D libf.so", &["U shared"]);
        case.works("a.c -L. -lf");
        case.shows("cc -c -fcommon f.c; ld -r -z common f.o; readelf -s a.out", &["COMMON  GLOBAL"]);
        case.fails("ld --no-define-common f.o", &["-shared"]);
    });
    cases.unlike(&["lld"]).add("dynamic_tables", |case| {
        case.write("f.c", F)
            .write("a.c", CALLS_F)
            .run("library f f.c -Wl,-soname,libf.so,-z,unique,--default-symver");
        case.shows("readelf -d libf.so", &["UNIQUE"]);
        case.run("mkdir old; cc -shared -fPIC f.c -Wl,-soname,libf.so -o old/libf.so");
        case.works("a.c -Lold -lf -Wl,--default-imported-symver");
        case.shows("nm -D a.out", &["f@libf.so"]);
        case.write("b.c", "int f(void) { return 1; } int g(void) { return f(); }");
        case.shows("library b b.c -Wl,--dynamic-list-cpp-new; readelf -rW libb.so", &["! f + 0"]);
    });
    cases.unlike(&["bfd", "lld"]).each("read_only_segments", DYNAMIC_PROGRAMS, |case| {
        case.write(
            "a.c",
            "const int value = 42; int main(void) { return *(volatile const int *)&value != 42; }",
        );
        let constant_segments =
            || case.elf("a.out").segments(elf::PT_LOAD).iter().filter(|load| load.flags == elf::PF_R).count();
        case.works("a.c -Wl,--rosegment");
        assert_eq!(constant_segments(), 1);
        case.works("a.c -Wl,--no-rosegment,-z,separate-code,-Trodata-segment=0x4000000");
        assert_eq!((case.elf("a.out").section(".rodata").address, constant_segments()), (0x4000000, 2));
    });
    cases.unlike(&["bfd", "lld"]).add("the_linkers_version", |case| {
        case.write("a.s", CODE)
            .write("s.ld", "SECTIONS { .mark : { BYTE(1) LINKER_VERSION } }")
            .run("cc -c a.s");
        for (option, start) in [("", &b"\x01"[..]), ("--enable-linker-version", b"\x01Relink")] {
            case.run(&format!("ld -e 0 -T s.ld a.o {option}"));
            let bytes = case.elf("a.out").section(".mark").data;
            assert_eq!(&bytes[..bytes.len().min(7)], start);
        }
    });
    cases.unlike(&["lld"]).add("further_outputs_and_symbols_only_inputs", |case| {
        case.write("a.s", ".globl f\nf: .long 1\n")
            .run("cc -c a.s; ld -e f a.o -o app --force-exe-suffix; cmp app app.exe");
        case.run("ld -e f a.o -o app --out-implib imports.o; ld -e f -R app a.o");
        assert_eq!(
            [case.elf("imports.o").symbol("f"), case.elf("a.out").symbol("f")],
            [case.elf("app").symbol("f"); 2]
        );
        case.fails("ld -e f a.o -R app --disable-multiple-abs-defs", &["f"]);
    });
    cases.unlike(&["lld"]).add("libraries_by_solaris_and_hp_ux_options", |case| {
        case.write("f.c", F).run("mkdir far; cc -c f.c; ar rc far/libf.a f.o; library f f.c; mv libf.so far");
        case.run("ld -e f -Y P,none:far -a archive -lf");
        assert!(case.elf("a.out").defines("f"));
    });
    cases.unlike(&["bfd", "lld"]).add("an_object_for_no_processor", |case| {
        case.write("a.s", CODE).write("b.s", ".data\n.globl blob\nblob: .long 1\n").run("cc -c a.s b.s");
        let mut object = case.bytes("b.o");
        object[18..20].fill(0);
        case.write("b.o", object).fails("ld -e 0 b.o a.o", &["b.o"]);
        case.run("ld -e 0 --accept-unknown-input-arch b.o a.o");
        assert!(case.elf("a.out").defines("blob"));
    });
    cases.unlike(&["bfd", "lld"]).each("a_library_without_section_headers", DYNAMIC_PROGRAMS, |case| {
        case.write(
            "f.c",
            "#include <unistd.h>\nint x = 40; const int y = 2; int f(void) { return getpid() ? x : 0; }",
        );
        case.write(
            "a.c",
            "extern int x; extern const int y; int f(void); int main(void) { x++; return f() + y != 43; }",
        );
        case.write("v.map", "V1 { global: *; };");
        for style in ["gnu", "sysv"] {
            case.run(&format!(
                "library f f.c -Wl,-z,nosectionheader,--version-script=v.map,--hash-style={style}"
            ));
            case.works("a.c -L. -lf");
            case.shows("nm -D a.out", &["f@V1"]);
        }
    });
    cases.only_on("x86_64").unlike(&["lld"]).add("padding_of_calls", |case| {
        case.write("a.s", ".globl _start, f\n_start: call *f@GOTPCREL(%rip)\nf: ret\n").run("cc -c a.s");
        for (padding, code) in [
            ("prefix-addr", [0x67, 0xe8, 0, 0, 0, 0]),
            ("prefix-0x2e", [0x2e, 0xe8, 0, 0, 0, 0]),
            ("suffix-nop", [0xe8, 1, 0, 0, 0, 0x90]),
        ] {
            case.run(&format!("ld -z call-nop={padding} a.o"));
            let output = case.elf("a.out");
            let text = output.section(".text");
            assert_eq!(text.data[(output.entry() - text.address) as usize..][..6], code, "{padding}");
        }
    });
    cases.only_on("x86_64").unlike(&["bfd", "lld"]).add("narrow_addresses_are_left_to_the_loader", |case| {
        case.write("a.s", ".data\nhere: .long here + 1, far\n.long far - .\n").run("cc -c a.s");
        case.fails("ld -shared a.o", &["-fPIC"]);
        case.shows(
            "ld -shared -Tdata=0x40000 -z noreloc-overflow a.o; readelf -rW a.out | tr -s ' '",
            &[
                "R_X86_64_32 40001",
                "R_X86_64_32 0000000000000000 far + 0",
                "R_X86_64_PC32 0000000000000000 far + 0",
            ],
        );
    });
    cases.only_on("x86_64").unlike(&["bfd", "lld"]).add("the_segment_of_large_data", |case| {
        case.write("a.s", ".text\nnop\n.data\n.long 1\n.section .ldata,\"awl\"\nfar: .long 2\n");
        case.run("cc -c a.s; ld -e 0 -Tldata-segment=0x9000000 a.o");
        assert_eq!(case.elf("a.out").segment_at(0x9000000).address, case.elf("a.out").symbol("far"));
    });
    cases.on("aarch64").unlike(&["bfd", "lld"]).add("guarded_control_stacks", |case| {
        // Older versions of readelf have no name for the mark.
        let is_marked = "readelf -n a.out | grep -E 'GCS|unknown: 4'";
        case.write("a.s", "nop")
            .shows(&format!("cc -c a.s; ld -e 0 -z gcs=always a.o; {is_marked}"), &["a.o", "lacks the GCS"]);
        case.fails("ld -e 0 -z gcs=always -z gcs-report=error a.o", &["a.o"]);
        case.run(&format!("ld -r -z gcs=always a.o -o marked.o; ld -e 0 marked.o; {is_marked}"));
        case.run(&format!("ld -e 0 -z gcs=never marked.o; ! {is_marked}"));
    });
    cases.native().unlike(&["bfd", "lld"]).add("the_plugins_files_can_be_kept", |case| {
        case.write("a.c", MAIN).run("mkdir temporary; cc -c -flto a.c");
        for (option, is_kept) in [("", false), ("-Wl,-plugin-save-temps", true)] {
            let left = case.run(&format!("TMPDIR=$PWD/temporary cc -flto a.o {option}; ls temporary"));
            assert_eq!(left.contains("ltrans"), is_kept, "{left}");
        }
    });
}
