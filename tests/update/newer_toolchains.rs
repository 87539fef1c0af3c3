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
