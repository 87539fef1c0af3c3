//! The forms of the PLT, as disassemblers, profilers and unwinders see them.

use crate::harness::stack_traces::STEPS_THROUGH_PLT;
use crate::harness::*;

const FORMS: &[Variant] =
    &[("lazy", ""), ("ibt", "-Wl,-z,ibtplt"), ("ibt_fixed", "-fno-PIE -no-pie -Wl,-z,ibtplt")];

pub fn add(cases: &mut Cases) {
    cases.only_on("x86_64").each("entries_can_be_named", FORMS, |case| {
        case.write(
            "a.c",
            "int getpid(void), getppid(void);
            static int one(void) { return 1; }
            static void *choose(void) { return one; }
            __attribute__((ifunc(\"choose\"))) int chosen(void);
            int (*volatile pointer)(void);
            int main(void) { pointer = getppid; return chosen() != 1 || !getpid() || pointer() != getppid(); }",
        );
        case.works("a.c");
        case.shows("objdump -d --disassemble=main a.out", &["<getpid@plt>"]);
        // perf takes the entries to be of the section's entry size, and in the order of the relocations.
        let section = if case.flags.contains("ibtplt") { ".plt.sec" } else { ".plt" };
        let entries = case.run(&format!(r"objdump -d -j {section} a.out | sed -n 's/.*<\([a-z_*]*\).*@plt>:/\1/p'"));
        let relocations = case.run(
            r"readelf -rW a.out | sed -n '/rela.plt/,$p' | awk '/JUMP_SLOT/ { print $5 } /IRELATIVE/ { print 0 }' | sed 's/@.*//; s/^0/*/'",
        );
        assert_eq!(entries, relocations);
        let header = case.run(&format!(r"readelf -SW a.out | grep -F ' {section} '"));
        check(&header, &[" 10  AX"]);
    });
    cases.only_on("x86_64").native().unlike(&["lld"]).each("it_can_be_unwound", FORMS, |case| {
        let main = "int printf(const char *, ...); int main(void) { printf(\"%d\", steps_unwound()); }";
        case.write("a.c", format!("{STEPS_THROUGH_PLT} {main}")).run("cc $FLAGS -c a.c");
        // Two instructions of the header, and those of the entry and its stub.
        assert_eq!(case.works("a.o"), if case.flags.contains("ibtplt") { "7" } else { "5" });
        assert_eq!(case.works("a.o -Wl,--no-ld-generated-unwind-info"), "-1");
    });
    cases.on("aarch64").unlike(&["bfd", "lld"]).add("under_bti", |case| {
        // QEMU enforces BTI, so a call through a pointer needs an entry with a landing pad.
        case.write("f.c", format!("{F} int g(void) {{ return 1; }}")).run("library f f.c");
        let link = |callee: &str| {
            let source = format!(
                r#"int f(void), g(void);
                static int one(void) {{ return 1; }}
                static void *choose(void) {{ return one; }}
                __attribute__((ifunc("choose"))) static int chosen(void);
                void _start(void) {{
                    int (*volatile call)(void) = {callee};
                    int sum = f() + g() + call();
                    register long code __asm__("x0") = sum != 44;
                    __asm__ volatile("mov x8, 93; svc 0" :: "r"(code));
                }}"#
            );
            case.write("a.c", source).run(
                "cc -fPIE -mbranch-protection=standard -c a.c; RELINK_LOG=log cc -pie -nostdlib a.o libf.so
                run ./a.out; readelf -n a.out; $triple-objdump -d --disassemble=_start a.out",
            )
        };
        check(&link("one"), &["feature: BTI", "<f@plt>", "<g@plt>"]);
        check(&link("chosen"), &["feature: BTI"]);
        if case.has_updates {
            case.assert_linked(&[Full("the section .plt changed in size or kind")]);
        }
    });
    cases.only_on("x86_64").needs("readelf-2.46.1").unlike(&["bfd", "lld"]).each("marks", FORMS, |case| {
        case.write("a.c", "int getpid(void); int main(void) { return !getpid(); }")
            .works("a.c -Wl,-z,mark-plt");
        let section =
            case.elf("a.out").section(if case.flags.contains("ibtplt") { ".plt.sec" } else { ".plt" });
        let jump =
            case.run("objdump-2.46.1 -d a.out | grep -A2 '<getpid@plt>:' | awk '/jmp +\\*/ { print $1 }'");
        case.shows(
            "readelf-2.46.1 -drW a.out | tr -s ' '",
            &[
                &format!("(DT_X86_64_PLT) {:#x}\n", section.address),
                &format!("(DT_X86_64_PLTSZ) {:#x}\n", section.size),
                "(DT_X86_64_PLTENT) 0x10\n",
                &format!("getpid@GLIBC_2.2.5 + {}\n", jump.trim_end_matches([':', '\n'])),
            ],
        );
    });
}
