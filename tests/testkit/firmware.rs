//! The header on bare metal, and `relink test --runner`.

use crate::{INCLUDE, expect, program, source, verdicts};
use relink_testbed::{Project, Suite};

const CORTEX_M: &str = "qemu-system-arm -M mps2-an385 -display none -monitor none";

const VALUES: &str = r#"
struct row { size_t index; };
UTEST_I_SETUP(row) { utest_fixture->index = utest_index; }
UTEST_I_TEARDOWN(row) {}
UTEST_I(row, each, 2) { ASSERT_EQ(utest_fixture->index, 0); }
UTEST(values, fail) { EXPECT_EQ(INT64_MIN, 1); EXPECT_EQ(0.1 + 0.2, 0.3); EXPECT_STREQ("a", "b"); }
UTEST(values, skip) { UTEST_SKIP("no"); }
UTEST(values, DISABLED_off) { abort(); }
UTEST(ends, exits) { exit(0); }
UTEST(ends, passes) { printf("no line end"); }
UTEST_MAIN()"#;

/// As vendors write it: a small heap, no semihosting, no arguments for `main`, and a loop for every ending.
const START_UP: &str = r#"
extern char _sidata[], _sdata[], _edata[], _ebss[];
int main(int, int);
static void spin(void) { for (;;) {} }
static void reset(void) {
    for (char *at = _sdata; at < _ebss; at++) *at = at < _edata ? _sidata[at - _sdata] : 0;
    *(volatile int *)0x40004008 = 1;
    main(-1, -1);
    spin();
}
__attribute__((used, section(".vectors"))) static void *const vectors[] = {(void *)0x20002000, reset, spin, spin};
int _write(int file, const char *text, int size) {
    for (int i = 0; i < size; i++) {
        if (text[i] == '\n') *(volatile int *)0x40004000 = '\r';
        *(volatile int *)0x40004000 = text[i];
    }
    return size;
}
void *_sbrk(int size) {
    static char heap[512], *end = heap;
    return size > heap + sizeof heap - end ? (void *)-1 : (end += size) - size;
}"#;

const SCRIPT: &str = "
MEMORY { FLASH (rx) : ORIGIN = 0, LENGTH = 16K  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 8K }
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
  .data : { _sdata = .; *(.data*) _edata = .; } > RAM AT> FLASH
  .bss : { *(.bss*) _ebss = .; } > RAM
  _sidata = LOADADDR(.data);
}";

const MISHAPS: &str = r#"
UTEST(board, faults) { puts("last words"); __builtin_trap(); }
UTEST(board, restarts) { *(volatile unsigned *)0xe000ed0c = 0x05fa0004; for (;;) {} }
struct many { int unused; };
UTEST_I_SETUP(many) {}
UTEST_I_TEARDOWN(many) {}
UTEST_I(many, each, 600) { ASSERT_NE(utest_index, 555); }
UTEST_MAIN()"#;

fn check_values(project: &Project, runner: &str) {
    let expected = "row.each/0: passed\nrow.each/1: assertion\nvalues.fail: assertion\nvalues.skip: skipped\n\
                    ends.exits: exit\nends.passes: passed\n";
    assert_eq!(
        verdicts(project, &format!(". --runner '{runner}'"), 1),
        format!("values.DISABLED_off: disabled\n{expected}")
    );
    let parts = [
        "left: -9223372036854775808\n",
        "left: 0.30000000000000004\n  right: 0.29999999999999999\n",
        "left: \"a\"\n",
        "[  SKIPPED ] values.skip\n[ RUN      ] ends.exits\n",
    ];
    expect(project, &format!("{runner} t.elf"), 0, &parts);
}

pub fn add(suite: &mut Suite) {
    suite.test("firmware::newlib_nano", &["arm-none-eabi-gcc", "qemu-system-arm"], |project| {
        let vectors = r#"
void _start(void);
__attribute__((used, section(".vectors"))) static void *const vectors[] = {(void *)0x20100000, (void *)_start};"#;
        source(project, "t.c", &format!("{VALUES}{vectors}"));
        project.run(&format!(
            "arm-none-eabi-gcc -mcpu=cortex-m3 -Os -Wall -Wextra -Werror {INCLUDE} --specs=nano.specs \
             --specs=rdimon.specs -Wl,--section-start=.vectors=0 t.c -o t.elf"
        ));
        check_values(project, &format!("{CORTEX_M} -semihosting -kernel"));
    });

    let needs = ["arm-none-eabi-gcc", "qemu-system-arm", "/usr/lib/picolibc/arm-none-eabi"];
    suite.test("firmware::picolibc", &needs, |project| {
        source(project, "t.c", VALUES);
        project.run(&format!(
            "arm-none-eabi-gcc -mcpu=cortex-m3 -O2 -flto -Wall -Wextra -Werror {INCLUDE} --specs=picolibc.specs \
             --oslib=semihost -DPICOLIBC_INTEGER_PRINTF_SCANF -Wl,--defsym=__flash=0 t.c -o t.elf"
        ));
        check_values(project, &format!("{CORTEX_M} -semihosting -kernel"));
    });

    suite.test("firmware::a_board_that_never_exits", &["arm-none-eabi-gcc", "qemu-system-arm"], |project| {
        source(project, "t.c", MISHAPS);
        project.write("start.c", START_UP).write("board.ld", SCRIPT).run(&format!(
            "arm-none-eabi-gcc -mcpu=cortex-m3 -Os {INCLUDE} --specs=nano.specs --specs=nosys.specs -nostartfiles \
             -ffunction-sections -Wl,--gc-sections -Tboard.ld -s start.c t.c -o t.elf; cp t.elf ../before"
        ));
        let runner = format!("--runner '{CORTEX_M} -serial stdio -device loader,file={{}}'");
        let parts = [
            "board.faults: timed out after 5 s\n    last words\n",
            "board.restarts: the target restarted",
            "many.each/555: a check failed\n    t.c:7: failed",
            "599 passed, 3 failed, 0 skipped",
        ];
        expect(project, &format!("relink test t.elf --timeout 5 {runner}"), 1, &parts);
        let chosen = format!("t.elf {runner} --rerun-failed -f 'many.*' --no-fork");
        assert_eq!(verdicts(project, &chosen, 1), "many.each/555: assertion\n");
        project.run("cmp t.elf ../before");

        expect(project, "relink test .", 2, &["t.elf: it is a bare-metal image", "--runner"]);
        expect(project, "relink test t.elf --runner false", 2, &["exited with code 1 before it offered any test"]);
        let stale = format!("relink test t.elf --runner '{CORTEX_M} -serial stdio -kernel t.elf -name'");
        expect(project, &stale, 2, &["did not load the file that it was given"]);
    });

    suite.test("firmware::floating_point_prints_as_printf_does", &["gcc"], |project| {
        let text = r#"
static void both(double twice, float single) {
    printf("%.17g %.9g=", twice, single);
    utest_type_printer(twice); printf(" "); utest_type_printer(single); printf("\n");
}
int main(void) {
    const double edges[] = {0, -0., 1, .5, 1e-4, 1e-5, 100, 1e9, 1e16, 1e17, 1e23, 5e-324, 1.7976931348623157e308, 1 / 0., 1000000.125};
    for (size_t i = 0; i < sizeof edges / sizeof *edges; i++) both(edges[i], edges[i]);
    union { uint64_t bits; double twice; float singles[2]; } any = {1};
    for (int i = 0; i < 3000; i++, any.bits = any.bits * 6364136223846793005u + 1) both(any.twice, any.singles[1]);
}"#;
        source(project, "t.c", text);
        let printed = project.run(&format!("gcc -O -DRELINK_TEST_BARE_METAL=1 {INCLUDE} t.c -o t; ./t"));
        assert_eq!(printed.lines().count(), 3015);
        printed.lines().filter_map(|line| line.split_once('=')).for_each(|(theirs, ours)| assert_eq!(ours, theirs));
    });

    suite.test(
        "firmware::a_runner_starts_hosted_programs_too",
        &["aarch64-linux-gnu-gcc", "qemu-aarch64"],
        |project| {
            program(project, "t.c", "\nUTEST(a, passes) {}\nUTEST(a, aborts) { abort(); }");
            project.run(&format!("aarch64-linux-gnu-gcc -static {INCLUDE} t.c -o t"));
            assert_eq!(
                verdicts(project, ". --runner qemu-aarch64", 1),
                "a.passes: passed\na.aborts: signal\n"
            );
        },
    );
}
