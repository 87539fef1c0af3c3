//! What newer compilers and C libraries ask of a link, through edits.

use crate::build::Build;
use crate::harness::*;

pub fn add(cases: &mut Cases) {
    const CREL: Variant =
        ("", "clang -g -ffunction-sections -Wa,--crel,--allow-experimental-crel -Wl,--gc-sections");
    cases.needs("clang-22").unlike(&["bfd"]).each("crel", &[CREL], |case| {
        Build::started(case).version(2).updates("2");
        assert!(case.elf("a.o").has_section(".crel.debug_info"));
    });
    cases.native().needs("gdb").unlike(&["lld"]).each(
        "shared_macros",
        &[("", "cc -g3 -Wl,--gc-sections")],
        |case| {
            let mut build = Build::new(case, "a.o -lb c.o");
            let source = |header: &str, code: &str| format!("#include \"{header}\"\n{code}");
            let shows = |build: &mut Build, function: &str, expected: &[&str]| {
                let commands =
                    format!("-ex 'list {function}' -ex 'info macro SHARED' -ex 'info macro OTHER'");
                build.shows(&format!("gdb -nx -batch {commands} out/app"), expected);
            };
            // gcc shares only a table of several macros.
            build
                .write("shared.h", "#define SHARED 41\n#define TWO 2\n")
                .write("other.h", "#define OTHER 7\n#define TWO 2\n");
            build.write("a.c", source("shared.h", "int value(void) { return 1; }"));
            build.write("b.c", source("shared.h", "int b(void) { return 2; }")).archive("b", "b.o");
            build
                .write("c.c", source("shared.h", "__attribute__((retain)) int c(void) { return 3; }"))
                .links_first("1");

            // The table passes to a member that is loaded, and then to the last file, as that member is dropped.
            build
                .write("a.c", source("other.h", "int b(void); int value(void) { return b(); }"))
                .updates("2");
            shows(&mut build, "c", &["c.c:2\n#define SHARED 41", "!#define OTHER"]);
            build.write("a.c", source("other.h", "int value(void) { return 4; }")).updates("4");
            shows(&mut build, "c", &["c.c:2\n#define SHARED 41"]);
            build
                .write("c.c", source("other.h", "__attribute__((retain)) int c(void) { return 3; }"))
                .updates("4");
            shows(&mut build, "c", &["c.c:2\n#define OTHER 7", "!#define SHARED"]);
            assert_eq!(
                build.run("readelf --debug-dump=macro out/app | grep -c -e 'OTHER 7' -e SHARED"),
                "1\n"
            );
        },
    );
    const LARGE: Variant = ("", "clang -g -mcmodel=large -ffunction-sections -fdata-sections");
    cases.only_on("x86_64").needs("clang-22").each("large_code_model", &[LARGE], |case| {
        Build::started(case).version(2).updates("2");
        assert!(case.elf("out/app").has_section(".ltext"));
    });
    cases.only_on("x86_64").unlike(&["bfd", "lld"]).add("tls_descriptors_come_and_go", |case| {
        let link = |model: &str| {
            let code = format!("call puts@PLT; {model}; .section .tbss, \"awT\"; t: .zero 4");
            case.write("a.s", code).run(
                "cc -c a.s; RELINK_LOG=log ld -shared --incremental --verify-update a.o libc.so; readelf -V a.out",
            )
        };
        case.write("c.s", ".globl puts; puts: ret").write("c.map", "GLIBC_2.2.5 { puts; }; GLIBC_ABI_GNU2_TLS {};");
        case.run("cc -c c.s; ld -shared c.o --version-script c.map -soname libc.so.6 -o libc.so");
        check(&link("nop"), &["!GNU2_TLS"]);
        check(&link("lea t@tlsdesc(%rip), %rax; call *t@tlscall(%rax)"), &["GLIBC_ABI_GNU2_TLS"]);
        case.assert_linked(&[Update]);
        check(&link("nop"), &["!GNU2_TLS"]);
        case.assert_linked(&[Update]);
    });
}
