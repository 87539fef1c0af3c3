//! Linker scripts: the symbols that they read, and what reading them keeps alive.

use crate::harness::*;

const LAYOUT: &str = "SECTIONS { . = 0x1000; .text : { *(.text*) } . = 0x8000; .data : { *(.data*) } }";

fn link(case: &Case, script: &str, arguments: &str) -> Elf {
    case.write("s.ld", format!("{LAYOUT} {script}")).run(&format!("ld -T s.ld a.o {arguments}"));
    case.elf("a.out")
}

pub fn add(cases: &mut Cases) {
    cases.unlike(&["lld"]).each("an_expression_names_the_linkers_symbols", DYNAMIC_PROGRAMS, |case| {
        let names = [
            "_end",
            "etext",
            "_edata",
            "__bss_start",
            "__executable_start",
            "__init_array_end",
            "__stop_mine",
        ];
        let script = names.map(|name| format!("after{name} = {name} + 1;\n")).concat();
        let checks =
            names.map(|name| format!("extern char {name}[], after{name}[]; CHECK({name}, after{name});"));
        case.write("s.ld", script).write(
            "a.c",
            format!(
                r#"#define CHECK(a, b) {{ char *volatile p = a, *volatile q = b; if (p + 1 != q) return 1; }}
                int main(void) {{ {} return 0; }}"#,
                checks.concat()
            ),
        );
        case.run("cc -c -fPIC a.c");
        // With updates on, the second link starts from the first, and moves the ends of the sections.
        for size in [1, 9] {
            let variables =
                format!(".section mine,\"aw\"\n.zero {size}\n.data\n.zero {size}\n.bss\n.zero {size}\n");
            case.write("b.s", variables).run("cc -c -Wa,--noexecstack b.s");
            case.works("a.o b.o s.ld");
        }
    });
    cases.unlike(&["lld"]).add("a_first_assignment_reads_the_objects_value", |case| {
        case.write(
            "a.s",
            ".globl _start, x, size\n_start: nop\n.section .data.x,\"aw\"\nx: .quad 1\nsize = 5\n",
        );
        case.run("cc -c a.s");
        let output = link(case, "x = x + 1; x += 2; EXTERN(x)", "--gc-sections -e _start");
        assert_eq!((output.symbol("x"), output.section(".data").size), (0x8003, 8));
        assert_eq!(link(case, "size = DEFINED(size) ? size * 2 : 7;", "").symbol("size"), 10);
        case.fails("ld a.o --defsym=none=none+1", &["none"]);
    });
    cases.unlike(&["bfd"]).each("an_absolute_symbol_does_not_move", &[PIE], |case| {
        case.write(
            "a.c",
            "extern char alias[]; char *p = alias; int main(void) { return p != (char *)0x1235; }",
        );
        case.write("b.s", ".globl fixed\nfixed = 0x1234\n").run("cc -c -fPIC -Wa,--noexecstack a.c b.s");
        case.works("a.o b.o -Wl,--defsym=alias=fixed+1");
        case.write("c.c", "int more = 1;").works("a.o b.o c.c -Wl,--defsym=alias=fixed+1");
    });
    cases.unlike(&["lld"]).add("a_provide_keeps_what_it_reads_only_if_it_is_used", |case| {
        let function =
            |name, body| format!(".section .text.{name},\"ax\"\n.globl {name}\n{name}: .quad {body}\n");
        let functions = [
            ("_start", "used"),
            ("dead", "unused"),
            ("wanted", "0"),
            ("spare", "0"),
            ("own", "0"),
            ("other", "0"),
        ];
        case.write("a.s", functions.map(|(name, body)| function(name, body)).concat()).run("cc -c a.s");
        let script = "PROVIDE(middle = wanted); PROVIDE(used = middle); PROVIDE(unused = spare);
            PROVIDE(own = other); EXTERN(own)";
        let output = link(case, script, "--gc-sections -e _start");
        assert_eq!(["wanted", "spare", "other"].map(|name| output.defines(name)), [true, false, false]);
        assert_eq!(output.section(".text").data[..8], output.symbol("wanted").to_le_bytes());
    });
    cases.unlike(&["lld"]).add("defined_asks_for_nothing", |case| {
        case.write("a.s", ".globl _start\n_start: nop\n").write("m.s", ".globl size\nsize = 9\n");
        case.run("cc -c a.s m.s; ar rc m.a m.o");
        let output = link(case, "PROVIDE(p = 1); seen = DEFINED(p); room = DEFINED(size) ? size : 4;", "m.a");
        assert_eq!(["seen", "room"].map(|name| output.symbol(name)), [0, 4]);
    });
    cases.unlike(&["bfd"]).add("the_next_section", |case| {
        case.write("a.s", ".globl _start\n_start: .long 1\n.data\n.balign 32\n.long 2\n").write(
            "s.ld",
            "SECTIONS { .text 0x1000 : { *(.text) } . = ALIGN(ALIGNOF(NEXT_SECTION)); start = .;
            .none : { *(.none) } .data : { *(.data) } last = SIZEOF(NEXT_SECTION); }",
        );
        case.run("cc -c a.s; ld -T s.ld a.o");
        assert_eq!(["start", "last"].map(|name| case.elf("a.out").symbol(name)), [0x1020, 0]);
    });
}
