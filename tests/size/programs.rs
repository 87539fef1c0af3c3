//! The program that most tests measure, and the reading of reports.

use relink_testbed::Project;
use serde_json::Value;

pub const M4: &str = "arm-none-eabi-gcc -mcpu=cortex-m4";
pub const RV32: &str = "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32";
pub const AARCH64: &str = "aarch64-linux-gnu-gcc -fno-pie";

pub const SCRIPT: &str = "flash_size = 16K;
MEMORY { FLASH (rx) : ORIGIN = 0x8000000, LENGTH = flash_size  RAM (rwx) : ORIGIN = 0x20000000, LENGTH = 8K }
SECTIONS {
  .text : { *(.text*) } >FLASH
  .rodata : ALIGN(32) { *(.rodata* .srodata*) } >FLASH
  .data : { *(.data* .sdata*) } >RAM AT>FLASH
  .bss : ALIGN(32) { *(.bss* .sbss*) } >RAM
  .stack (NOLOAD) : { . += 512; } >RAM
  /DISCARD/ : { *(.eh_frame .ARM.exidx* .note*) }
}";

/// The program that a command line starts with.
pub fn tool(command: &str) -> &str {
    command.split(' ').next().unwrap()
}

/// Makes `main.o`, `libparts.a` with `table.o`, and `board.ld`.
pub fn compile(project: &Project, compiler: &str) {
    project.write("board.ld", SCRIPT).write(
        "source/main.c",
        r#"const char *look_up(int);
        int counters[25] = {1};
        static volatile char buffer[300];
        __attribute__((noinline)) static void keep(const char *text) { while (*text) buffer[counters[0]++] = *text++; }
        void _start(void) { keep(look_up(counters[1])); keep("twenty bytes of text"); for (;;); }"#,
    );
    project.write(
        "parts/table.c",
        r#"const char table[1000] = {1};
        const char *look_up(int key) { return key ? table + key : "a string that is forty bytes long, in all"; }"#,
    );
    project.run(&format!(
        "{compiler} -Os -g -ffreestanding -ffunction-sections -fdata-sections -c source/main.c parts/table.c; ar rc libparts.a table.o"
    ));
}

/// Runs `relink size --json`, and checks that every view sums to every total.
#[track_caller]
pub fn measure(project: &Project, arguments: &str) -> Value {
    let report: Value =
        serde_json::from_str(&project.run(&format!("relink size --json {arguments}"))).unwrap();
    for region in report["regions"].as_array().unwrap() {
        let name = region["name"].as_str().unwrap();
        let amount = |new: &Value, old: &Value| new.as_i64().unwrap() - old.as_i64().unwrap_or(0);
        for view in ["sections", "libraries", "objects", "symbols"] {
            let sum: i64 =
                rows(&report, view).map(|row| amount(&row["sizes"][name], &row["old"][name])).sum();
            assert_eq!(sum, amount(&region["used"], &region["old"]), "{view} in {name}, for {arguments}");
        }
    }
    report
}

pub fn rows<'a>(report: &'a Value, view: &str) -> impl Iterator<Item = &'a Value> {
    report[view].as_array().unwrap().iter()
}

#[track_caller]
pub fn row<'a>(report: &'a Value, view: &str, name: &str) -> &'a Value {
    rows(report, view)
        .find(|row| row["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {:#}", report[view]))
}

/// The numbers that a script prints.
#[track_caller]
pub fn numbers(project: &Project, script: &str) -> Vec<u64> {
    let number = |word: &str| {
        word.strip_prefix("0x").map_or(word.parse(), |digits| u64::from_str_radix(digits, 16)).unwrap()
    };
    project.run(script).split_whitespace().map(number).collect()
}
