//! Compact relocations (CREL), and those of APX.

use crate::harness::*;

/// An instruction, and the end of what objdump makes of it in a program. `t` is at -8 from the thread pointer.
const APX: &[(&str, &str)] = &[
    ("mov x@GOTPCREL(%rip), %r16", "lea x,%r16"),
    ("mov x@GOTPCREL(%rip), %r25d", "lea x,%r25d"),
    ("movrs x@GOTPCREL(%rip), %r9", "cs cs lea x,%r9"),
    ("movrs x@GOTPCREL(%rip), %r26", "cs cs lea x,%r26"),
    ("add x@GOTPCREL(%rip), %r17", "add slot,%r17"),
    ("add x@GOTPCREL(%rip), %r17, %r8", "add slot,%r17,%r8"),
    ("{rex2} call *x@GOTPCREL(%rip)", "{rex2 0x0} call *slot"),
    ("mov t@gottpoff(%rip), %r16", "mov $-8,%r16"),
    ("mov t@gottpoff(%rip), %r29", "mov $-8,%r29"),
    ("add t@gottpoff(%rip), %r31", "add $-8,%r31"),
    ("add t@gottpoff(%rip), %r9, %r20", "add $-8,%r9,%r20"),
    ("add %r27, t@gottpoff(%rip), %rax", "add $-8,%r27,%rax"),
    ("{nf} add t@gottpoff(%rip), %r18", "{nf} add $-8,%r18"),
    ("movrs t@gottpoff(%rip), %r10", "cs cs mov $-8,%r10"),
    ("movrs t@gottpoff(%rip), %r23", "cs cs mov $-8,%r23"),
    ("lea t@tlsdesc(%rip), %r24", "mov $-8,%r24"),
    ("lea imported@tlsdesc(%rip), %r24", "mov slot,%r24"),
    ("add imported@gottpoff(%rip), %r9, %r20", "add slot,%r9,%r20"),
];

pub fn add(cases: &mut Cases) {
    cases.only_on("x86_64").needs("as-2.46.1").unlike(&["bfd", "lld"]).add("apx", |case| {
        let code: Vec<_> = APX.iter().map(|&(instruction, _)| instruction).collect();
        let data = r#".data; .globl x; x: .quad 0; .section .tdata, "awT"; .globl t; t: .quad 0"#;
        case.write("a.s", format!(".globl _start; _start:\n{}\n{data}\n", code.join("\n")))
            .write("l.s", ".section .tdata, \"awT\"; .globl imported; imported: .quad 0\n");
        // A reserve for updates would move `t`.
        let text = case.run(
            "as-2.46.1 a.s -o a.o; as-2.46.1 l.s -o l.o; ld -shared l.o -o l.so; ld -pie a.o l.so --no-incremental
            objdump-2.46.1 -d --no-show-raw-insn --no-addresses a.out | grep -P '^\\t' | tr -s ' '",
        );
        let got = case.elf("a.out").section(".got");
        let addresses = case.run("objdump-2.46.1 -dw a.out | sed -n 's/.*# \\([0-9a-f]*\\).*/\\1/p'");
        let mut addresses = addresses.lines().map(|address| u64::from_str_radix(address, 16).unwrap());
        let shown = text.lines().map(|line| {
            let line = line.split(" #").next().unwrap().trim().replace("0xfffffffffffffff8", "-8");
            let Some((before, after)) = line.split_once("(%rip)") else { return line };
            let name = match addresses.next().unwrap() {
                address if address == case.elf("a.out").symbol("x") => "x",
                address if (got.address..got.address + got.size).contains(&address) => "slot",
                _ => "something else",
            };
            format!("{}{name}{after}", &before[..before.rfind("0x").unwrap()])
        });
        assert_eq!(shown.collect::<Vec<_>>(), APX.iter().map(|&(_, shown)| shown).collect::<Vec<_>>());
    });
    cases.needs("clang-22").unlike(&["bfd"]).add("crel_links_as_rela_does", |case| {
        case.write(
            "a.cc",
            "inline int half() { static thread_local int value = 21; return value; }
            int f(); int (*pointer)() = f;
            int main() { try { return pointer(); } catch (int thrown) { return thrown + half() != 42; } }",
        )
        .write("f.cc", "inline int half() { static thread_local int value = 21; return value; } int f() { throw half(); }");
        case.run(
            "clangxx -g -ffunction-sections -c a.cc f.cc; cxx a.o f.o -Wl,--gc-sections,--build-id=none -o rela
            clangxx -g -ffunction-sections -c a.cc f.cc -Wa,--crel,--allow-experimental-crel
            cxx a.o f.o -Wl,--gc-sections,--build-id=none -o crel; run ./crel
            ld -r a.o f.o -o both.o; cxx both.o; run ./a.out",
        );
        assert!(case.elf("a.o").has_section(".crel.debug_info"));
        assert!(case.bytes("rela") == case.bytes("crel"));
    });
    cases.unlike(&["bfd", "lld"]).add("damaged_crel", |case| {
        // The header promises 15 relocations.
        case.write("a.s", r#".section .crel.text, "", @0x40000014; .byte 15 << 3 | 4, 0"#);
        case.fails("cc -c a.s; ld a.o", &["a.o", ".crel.text", "damaged"]);
    });
}
