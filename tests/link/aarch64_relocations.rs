//! AArch64's relocations, thread-locals and PLT. These run whatever the host is.

use crate::harness::*;

pub const EXIT: &str = "mov x8, 93; svc 0";

const THREAD_LOCALS: &str = r#"__thread _Alignas(64) int own = 40;
    static __thread char wide[70000];
    static __thread int beyond;
    extern __thread int foreign;
    int main(void) {
        char *volatile address = wide;
        *(volatile int *)&beyond = 1;
        return own + foreign + beyond + address[69999] != 43 || (long)&own % 64;
    }"#;

/// Each check leaves its answer in x0, which `same` compares with x1.
const FIELDS: &str = r#".macro same; add x9, x9, 1; cmp x0, x1; b.ne fail; .endm
    .globl _start
    _start: mov x9, 0
    ldr x1, =datum
    adr x0, datum; same
    adrp x0, datum; add x0, x0, :lo12:datum; same
    movz x0, :abs_g3:datum; movk x0, :abs_g2_nc:datum; movk x0, :abs_g1_nc:datum; movk x0, :abs_g0_nc:datum; same
    movz x0, :abs_g1:datum; movk x0, :abs_g0_nc:datum; same
    adr x2, 1f; 1: movz x0, :prel_g1:datum; movk x0, :prel_g0_nc:datum+4; add x0, x0, x2; same
    adrp x0, :got:datum; ldr x0, [x0, :got_lo12:datum]; same
    ldr x0, :got:datum; same
    adrp x0, _GLOBAL_OFFSET_TABLE_; ldr x0, [x0, :gotpage_lo15:datum]; same
    adr x2, _GLOBAL_OFFSET_TABLE_; movz x0, :gotoff_g1:datum; movk x0, :gotoff_g0_nc:datum; ldr x0, [x2, x0]; same
    adr x2, distance; ldrsw x0, [x2]; add x0, x0, x2; same
    mov x1, 42; adrp x2, datum
    ldrb w0, [x2, :lo12:datum]; same
    ldrh w0, [x2, :lo12:datum]; same
    ldr w0, [x2, :lo12:datum]; same
    ldr x0, [x2, :lo12:datum]; same
    ldr q0, [x2, :lo12:datum]; fmov x0, d0; same
    ldr x0, datum; same
    ldr x1, =-0x12345; movz x0, :abs_g1_s:negative; movk x0, :abs_g0_nc:negative; same
    tbz xzr, 0, tested; b fail
    distance: .word datum - .
    .section .text.other, "ax"
    .globl tested, compared, datum
    tested: cbz xzr, compared; b fail
    .section .text.last, "ax"
    compared: mov x9, 0
    fail: mov x0, x9; mov x8, 93; svc 0
    .data; .balign 16; .space 0x1230; datum: .quad 42, 0"#;

const PRINTS: &str = "#include <stdio.h>\nint main(void) { puts(\"hello\"); }";

pub fn add(cases: &mut Cases) {
    cases.on("aarch64").each("programs", PROGRAMS, |case| {
        case.write(
            "a.c",
            r#"#include <stdio.h>
            static int answer(void) { return 42; }
            static void *choose(void) { return answer; }
            int chosen(void) __attribute__((ifunc("choose"))), (*pointer)(void) = chosen;
            int main(void) { fprintf(stdout, "%d %d", chosen(), pointer()); }"#,
        );
        assert_eq!(case.works("-g a.c"), "42 42");
    });
    cases.on("aarch64").add("exceptions", |case| {
        case.write("a.cc", "int main() { try { throw 7; } catch (int value) { return value != 7; } }");
        case.run("cxx a.cc; run ./a.out");
    });
    cases.on("aarch64").unlike(&["lld"]).add("every_kind_of_field", |case| {
        case.write("a.s", FIELDS).run("cc -c a.s; ld a.o --defsym=negative=-0x12345; run ./a.out");
    });
    const MODELS: &[Variant] = &[
        ("descriptors", "-fPIC"),
        ("tiny_descriptors", "-fPIC -mcmodel=tiny"),
        ("traditional", "-fPIC -mtls-dialect=trad"),
        ("initial_exec", "-fPIC -ftls-model=initial-exec"),
        ("local_exec", "-fPIE"),
    ];
    cases.on("aarch64").unlike(&["lld"]).each("thread_locals", MODELS, |case| {
        case.write("a.c", THREAD_LOCALS).write("v.c", "__thread int pad = 1, foreign = 2;");
        case.run("cc -O1 $FLAGS -c a.c v.c; cc a.o v.o; run ./a.out; library v v.c");
        case.run("cc a.o -L. -lv; run ./a.out");
        if case.flags.contains("-fPIC") && !case.flags.contains("initial") {
            case.run("library a a.o -L. -lv; cc -L. -la -Wl,-rpath-link,.; run ./a.out");
        }
    });
    cases.on("aarch64").add("descriptors_are_relaxed_in_programs", |case| {
        case.write("a.c", THREAD_LOCALS).write("v.c", "__thread int foreign = 2;");
        case.shows("library v v.c; cc -fPIC a.c -L. -lv; readelf -rW a.out", &["TLS_TPREL", "!TLSDESC"]);
    });
    cases.on("aarch64").add("calls_to_absent_functions_do_nothing", |case| {
        case.write(
            "a.s",
            format!(".weak absent; .globl _start\n_start: mov x0, 0; bl absent; adrp x1, absent; {EXIT}"),
        );
        case.run("cc -c a.s; ld a.o; run ./a.out; ld a.o -Ttext=0x200000000 -o high; run ./high");
    });
    cases.on("aarch64").add("the_plt_has_landing_pads_if_all_objects_do", |case| {
        case.write("f.c", F).write(
            "a.c",
            "int f(void); void _start(void) { int (*volatile call)(void) = f; \
            register long code __asm__(\"x0\") = call() + f() != 84; \
            __asm__ volatile(\"mov x8, 93; svc 0\" :: \"r\"(code)); }",
        );
        let link = "cc -fno-PIE -no-pie -nostdlib -mbranch-protection=standard a.c -L. -lf";
        case.shows(
            &format!("library f f.c; {link}; run ./a.out; readelf -dn a.out"),
            &["BTI_PLT", "feature: BTI"],
        );
        case.shows(&format!("cc -c f.c; {link} f.o; readelf -dn a.out"), &["!BTI"]);
    });
    cases.on("aarch64").add("forcing_landing_pads_warns", |case| {
        case.write("f.c", F).run("cc -c f.c");
        case.shows("ld -shared -z force-bti f.o; readelf -n a.out", &["warning", "f.o", "feature: BTI"]);
        if is_relink() {
            case.fails("ld -shared -z bti-report=error f.o", &["f.o", "BTI"]);
        }
    });
    cases.on("aarch64").add("the_plt_can_authenticate", |case| {
        case.write("a.c", PRINTS);
        case.shows(
            "cc a.c -Wl,-z,pac-plt; readelf -d a.out; $triple-objdump -dj .plt a.out",
            &["PAC_PLT", "autia1716"],
        );
        // glibc does not sign the slots, so this takes a processor that does not check them.
        assert_eq!(case.run("QEMU_CPU=cortex-a53 run ./a.out"), "hello\n");
    });
    cases.on("aarch64").unlike(&["bfd", "lld"]).add("a_plt_that_cannot_reach_its_slots_is_refused", |case| {
        case.write("a.s", "bl elsewhere");
        case.fails(
            "cc -c a.s; ld -shared a.o --section-start=.got.plt=0x200000000",
            &["cannot reach .got.plt"],
        );
    });
    cases.on("aarch64").add("variant_calls_are_not_bound_lazily", |case| {
        case.write("f.c", format!("__attribute__((aarch64_vector_pcs)) {F}")).write("a.c", CALLS_F);
        case.shows("library f f.c; readelf -d libf.so", &["!VARIANT_PCS"]);
        case.shows(
            "cc a.c -L. -lf; run ./a.out; readelf -dW --dyn-syms a.out",
            &["AARCH64_VARIANT_PCS", "[VARIANT_PCS]"],
        );
    });
    cases.on("aarch64").add("mapping_symbols_are_kept", |case| {
        case.write("a.s", ".globl _start\n_start: nop; .word 0xd65f03c0; nop");
        case.shows("cc -c a.s; ld -X a.o; $triple-objdump -d a.out", &[".word\t0xd65f03c0", "nop", "!ret"]);
    });
    cases.on("aarch64").unlike(&["bfd", "lld"]).add("what_cannot_be_encoded_is_refused", |case| {
        for (code, expected) in [
            ("ldr x0, [x0, :lo12:odd]", ["LDST64_ABS_LO12_NC", "multiple of 8"]),
            ("bl odd", ["CALL26", "multiple of 4"]),
            ("cbz x0, distant", ["CONDBR19", "out of range"]),
            ("adrp x0, :got:odd+8", ["ADR_GOT_PAGE", "addend"]),
        ] {
            case.write("a.s", code);
            case.fails("cc -c a.s; ld -e 0 a.o --defsym=odd=0x400001 --defsym=distant=0x800000", &expected);
        }
    });
}
