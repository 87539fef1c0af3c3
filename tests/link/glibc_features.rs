//! The versions of glibc that stand for features of its dynamic linker.

use crate::harness::*;

pub fn add(cases: &mut Cases) {
    cases.only_on("x86_64").unlike(&["bfd", "lld"]).add("each_is_needed_where_it_is_relied_on", |case| {
        let numbered = "GLIBC_2.2.5 { global: puts; };";
        case.write("old.map", numbered)
            .write("new.map", format!("{numbered} GLIBC_ABI_GNU2_TLS {{}}; GLIBC_ABI_DT_X86_64_PLT {{}};"))
            .write("c.s", ".globl puts; .type puts, @function; puts: ret")
            .write("plain.s", ".globl _start; _start: call puts@PLT")
            .write("tls.s", r#"lea t@tlsdesc(%rip), %rax; call *t@tlscall(%rax); .section .tbss, "awT"; t: .zero 4"#);
        case.run(
            "cc -c c.s plain.s tls.s
            for age in old new; do ld -shared c.o --version-script $age.map -soname libc.so.6 -o $age.so; done",
        );
        for (arguments, expected) in [
            ("-shared tls.o new.so", "GLIBC_ABI_GNU2_TLS "),
            ("-shared tls.o new.so --no-gnu2-tls-tag", ""),
            ("-shared tls.o old.so", ""),
            ("-shared tls.o old.so --gnu2-tls-tag", "GLIBC_ABI_GNU2_TLS "),
            ("-shared new.so --gnu2-tls-tag --gnu-tls-tag --no-gnu-tls-tag", ""),
            // A program's descriptors are relaxed away.
            ("-pie tls.o new.so", ""),
            ("-pie new.so -z mark-plt", "GLIBC_ABI_DT_X86_64_PLT "),
            ("-pie old.so -z mark-plt", "GLIBC_2.36 "),
            ("-pie new.so -z mark-plt -z nomark-plt", ""),
        ] {
            let needs = case.run(&format!(
                r#"ld plain.o {arguments}; readelf -VW a.out | awk '/Name:/ && $3 != "GLIBC_2.2.5" {{ printf "%s ", $3 }}'"#
            ));
            assert_eq!(needs, expected, "{arguments}");
        }
    });
}
