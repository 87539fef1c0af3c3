//! Updates of AArch64 programs whose calls need range thunks, or whose code needs erratum veneers.
//!
//! The programs are large only by alignment, so little of their files is ever written.

use crate::build::update_options;
use crate::harness::*;
use fastrand::Rng;

const PEERS: &[&str] = &["bfd", "lld"];
const FUNCTIONS: usize = 8;

const PROGRAMS: &[Variant] = &[("pie", "-pie"), ("branch_protection", "-nostdlib -static -Wl,-e,main")];
const HAS_BTI: &str = r#".section .note.gnu.property, "a"; .balign 8; .word 4, 16, 5; .asciz "GNU"
    .word 0xc0000000, 4, 1, 0"#;
const EXIT: &str = "mov x8, 93; svc 0";

/// Links `a.out`, which must take the path `mode`, and end with `status`.
#[track_caller]
fn link(case: &Case, inputs: &str, mode: Mode, status: u64) {
    let options = update_options().join(",");
    case.run(&format!(
        "RELINK_LOG=log cc $FLAGS -Wl,{options} {inputs}; run ./a.out && status=0 || status=$?; test $status = {}",
        status % 256
    ));
    case.assert_linked(&[mode]);
}

/// `f{number}` adds to `x0` its own constant, and what its callees add.
#[derive(Default)]
struct Function {
    constant: u64,
    callees: Vec<usize>,
}

fn write_function(case: &Case, number: usize, random: &mut Rng) -> Function {
    let callees: Vec<usize> = (number + 1..FUNCTIONS).filter(|_| random.u8(..3) != 0).collect();
    let constant = random.u64(1..100);
    let calls: String = callees.iter().map(|callee| format!("bl f{callee};")).collect();
    // The C library is called through the PLT, which is before all other code.
    let (import, note) = if case.flags.contains("-nostdlib") { ("", HAS_BTI) } else { ("bl labs", "") };
    // Either section may outgrow its place, and then moves far from the other.
    let [before, after] = [(); 2].map(|()| 16 * random.u32(..6));
    let code = format!(
        r#".zero {before}; .globl f{number}; .type f{number}, %function
        f{number}: str x30, [sp, -16]!; {calls} {import}; ldr x30, [sp], 16; b local
        .section .text.local, "ax"; local: add x0, x0, {constant}; ret; .zero {after}
        .section .note.GNU-stack; {note}"#
    );
    case.write(&format!("f{number}.s"), code).run(&format!("cc -c f{number}.s"));
    Function { constant, callees }
}

fn sum(functions: &[Function], number: usize) -> u64 {
    let Function { constant, callees } = &functions[number];
    constant + callees.iter().map(|&callee| sum(functions, callee)).sum::<u64>()
}

fn far_calls(case: &Case) {
    let mut random = Rng::with_seed(1);
    let note = if case.flags.contains("-nostdlib") { HAS_BTI } else { "" };
    case.write(
        "main.s",
        format!(".globl main; main: bti c; mov x0, 0; bl f0; {EXIT}; .section .note.GNU-stack; {note}"),
    );
    case.write("gap.s", format!(".p2align 24; ret; .section .note.GNU-stack; {note}"))
        .run("cc -c main.s gap.s");
    let mut functions: Vec<_> =
        (0..FUNCTIONS).map(|number| write_function(case, number, &mut random)).collect();
    let inputs =
        &"main.o f0.o f7.o GAP f2.o f5.o GAP f4.o GAP f6.o GAP GAP f1.o f3.o".replace("GAP", "gap.o gap.o");
    link(case, inputs, FIRST_LINK, sum(&functions, 0));
    let elf = case.elf("a.out");
    assert!(elf.symbol("f1") - elf.symbol("f0") > 128 << 20);
    for _ in 0..8 {
        for number in [(); 2].map(|()| random.usize(..FUNCTIONS)) {
            functions[number] = write_function(case, number, &mut random);
        }
        link(case, inputs, Update, sum(&functions, 0));
    }
}

pub fn add(cases: &mut Cases) {
    cases.on("aarch64").unlike(PEERS).each("far_calls_come_go_and_move", PROGRAMS, far_calls);
    const BARE: &[Variant] = &[("static", "-nostdlib -static")];
    cases.on("aarch64").unlike(PEERS).each("a_full_island_starts_over", BARE, |case| {
        // Each offset is another destination.
        let calls = |count: u32| {
            let code = format!(
                ".globl _start; _start: bl far; {EXIT}; n = 0; .rept {count}; bl far + n; n = n + 4; .endr"
            );
            case.write("a.s", code).run("cc -c a.s");
        };
        case.write("b.s", ".globl far; far: mov x0, 5; ret; .zero 40000").run("cc -c b.s");
        let inputs = &format!("b.o {} a.o", "c.o ".repeat(9));
        case.write("c.s", ".p2align 24; ret").run("cc -c c.s");
        calls(1);
        link(case, inputs, FIRST_LINK, 5);
        calls(5000);
        link(case, inputs, Update, 5);
        calls(9000);
        link(case, inputs, Full("there is no room for a range thunk within reach of a call"), 5);
    });
    cases.on("aarch64").unlike(PEERS).each("veneers_come_and_go", BARE, |case| {
        // The load may be moved to a veneer, where a later update has to patch it.
        let code = |offset: u32, products: u32| {
            let code = format!(
                ".balign 4096; .globl _start; _start: b 1f; .org {offset}
                1: adrp x1, number; str xzr, [sp, -8]; ldr x0, [x1, :lo12:number]; mov x2, 1
                .rept {products}; ldr x3, [sp]; madd x0, x2, x2, x0; .endr; {EXIT}"
            );
            case.write("a.s", code).run("cc -c a.s");
        };
        let data = |number: u32| {
            let data = format!(".data; .balign 8; .fill {number}, 8; .globl number; number: .quad {number}");
            case.write("b.s", data).run("cc -c b.s");
        };
        let inputs = "a.o b.o -Wl,--fix-cortex-a53-843419,--fix-cortex-a53-835769";
        let jumps =
            || case.run("$triple-objdump -d a.out | grep -cP '\\tb\\t'").trim().parse::<u32>().unwrap();
        code(4088, 1);
        data(1);
        link(case, inputs, FIRST_LINK, 2);
        for (offset, products, veneers) in [(4088, 1, 2), (4000, 0, 0), (4092, 3, 4)] {
            code(offset, products);
            data(products + 10);
            link(case, inputs, Update, u64::from(2 * products + 10));
            data(products + 20);
            link(case, inputs, Update, u64::from(2 * products + 20));
            // A veneer has a jump to it and one back, and all have one over them.
            assert_eq!(jumps(), 1 + 2 * veneers + veneers.min(1));
        }
    });
}
