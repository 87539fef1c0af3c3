//! Updates of outputs whose addresses, sections or files go past 4 GiB. What makes them large is never written.

use crate::build::Build;
use crate::harness::*;
use crate::toolchains::*;

const PEERS: &[&str] = &["bfd", "lld"];
const MEDIUM_MODEL: Variant = ("medium", "cc -g -O1 -mcmodel=medium -fPIE -pie");

pub fn add(cases: &mut Cases) {
    let is_large_allowed = std::env::var_os("RELINK_TEST_LARGE").is_some();
    cases.unlike(PEERS).each("addresses", &[GCC_O2], |case| {
        let mut build = Build::new(case, "a.o b.o -Wl,-Ttext-segment=0x1ffff0000");
        let source = |text: &str| {
            format!(r#"int other(void); int value(void) {{ return printf("%s", "{text}") + other(); }}"#)
        };
        build.write("b.c", r#"int other(void) { return printf("%s", "mutual "); }"#);
        build.write("a.c", source("deleted ")).links_first("deleted mutual 15");
        assert!(case.elf("out/app").section(".rodata").address > 1 << 32);
        build.write("a.c", source("mutual ")).updates("mutual mutual 14");
        assert_eq!(["deleted ", "mutual "].map(|text| case.elf("out/app").occurrences(text)), [0, 1]);
    });
    cases.unlike(PEERS).only_on("x86_64").each("a_section_of_zeros", &[MEDIUM_MODEL], |case| {
        let mut build = Build::new(case, "a.o huge.o b.o");
        build.write("huge.c", "char huge[4L << 30];");
        let a = |size: u32| {
            format!(
                "char first[{size}]; extern char huge[4L << 30], last[1 << 17];
                static int is_apart(char *other) {{ return (unsigned long)other - (unsigned long)huge >= sizeof huge; }}
                int value(void) {{ return is_apart(first + {size} - 1) + is_apart(last) + last[9]; }}"
            )
        };
        let b = |number: u32| {
            format!("char last[{number} << 17]; __attribute__((constructor)) static void set(void) {{ last[9] = {number}; }}")
        };
        build.write("a.c", a(1 << 17)).write("b.c", b(1)).links_first("3");
        build.write("b.c", b(2)).updates("4").write("a.c", a(1 << 20)).updates("4");
        build.write("huge.c", "char huge[4L << 30]; int added;").updates("4");
    });
    cases.unlike(PEERS).only_on("x86_64").ignored_unless(is_large_allowed).each(
        "a_file",
        &[MEDIUM_MODEL],
        |case| {
            let mut build = Build::new(case, "gap.o gap.o gap.o gap.o gap.o a.o b.o");
            // Only the header asks for the alignment, or the object would be padded too.
            build.write("gap.s", ".section .lrodata, \"al\"; .byte 1; .section .note.GNU-stack");
            build.then("cc -c gap.s").run("");
            let mut gap = case.bytes("gap.o");
            let index = case.run(r"readelf -SW gap.o | sed -nE 's/^ *\[ *([0-9]+)\] \.lrodata .*/\1/p'");
            let headers = usize::from_le_bytes(gap[40..48].try_into().unwrap());
            gap[headers + 64 * index.trim().parse::<usize>().unwrap() + 48..][..8]
                .copy_from_slice(&(1u64 << 30).to_le_bytes());
            case.write("gap.o", gap);
            let table = |number: u32| format!("const char table[65536 + {number} * 64] = {{{number}}};");
            build.write("b.c", "extern const char table[65537]; int value(void) { return table[0]; }");
            build.write("a.c", table(1)).links_first("1");
            assert!(case.project.path("out/app").metadata().unwrap().len() > 1 << 32);
            build.write("a.c", table(2)).updates("2").write("a.c", table(3)).updates("3");
        },
    );
}
