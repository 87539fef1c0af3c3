//! Lists under firmware's linker scripts, on each CPU. QEMU runs the images as Linux programs, and their
//! section tables show that nothing lies outside flash.

use relink_testbed::{Project, Suite};

#[derive(Clone, Copy)]
pub struct Target {
    name: &'static str,
    compiler: &'static str,
    /// Flags that choose the linker.
    linker: &'static str,
    emulator: &'static str,
}

pub const CORTEX_M: [Target; 2] = [
    target("cortex_m_gcc", "arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb", "", "qemu-arm"),
    target("cortex_m_clang", "clang-22 --target=thumbv7m-none-eabi", LLD, "qemu-arm"),
];
const OTHERS: [Target; 9] = [
    target("cortex_m0_gcc", "arm-none-eabi-gcc -mcpu=cortex-m0plus -mthumb", "", "qemu-arm"),
    target("rv32_gcc", "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32", "", "qemu-riscv32"),
    target("rv64_gcc", "riscv64-unknown-elf-gcc -mcmodel=medany", "", "qemu-riscv64"),
    target("rv32_clang", "clang-22 --target=riscv32-unknown-elf", LLD, "qemu-riscv32"),
    target("aarch64_gcc", AARCH64_GCC, "-static -Wl,--build-id=none", "qemu-aarch64"),
    target("aarch64_clang", AARCH64_CLANG, LLD, "qemu-aarch64"),
    target("aarch64_gcc_relink", AARCH64_GCC, "-static -Wl,--build-id=none -B$RELINK_LD", "qemu-aarch64"),
    target("aarch64_clang_relink", AARCH64_CLANG, "--ld-path=$RELINK_LD/ld", "qemu-aarch64"),
    target("cortex_m_gcc_relink", CORTEX_M[0].compiler, "-B$RELINK_LD", "qemu-arm"),
];
const AARCH64_GCC: &str = "aarch64-linux-gnu-gcc -fno-pie -DRELINK_LIST_USE_BARE_METAL";
const AARCH64_CLANG: &str = "clang-22 --target=aarch64-none-elf";
/// QEMU cannot load two segments into one page.
const LLD: &str = "--ld-path=$(command -v ld.lld-22) -Wl,--no-rosegment";

const fn target(
    name: &'static str,
    compiler: &'static str,
    linker: &'static str,
    emulator: &'static str,
) -> Target {
    Target { name, compiler, linker, emulator }
}

pub const SORTED: &str = "KEEP(*(SORT_BY_NAME(relink_*)))";
pub const UNSORTED: &str = "KEEP(*(relink_*))";
pub const SORT_ERROR: &str = "script_must_SORT_BY_NAME";
const BY_LINKER: &str = "-DRELINK_LIST_USE_SORTED_SECTIONS";

const START: &str = r#"
#if defined(__arm__)
#define CALL(number) "mov r0,%0\nmov r1,%1\nmov r2,%2\nmov r3,r7\nmovs r7,#" #number "\nsvc 0\nmov r7,r3"
#define SYSTEM(arm, other, a, b, c) __asm__ volatile(CALL(arm) :: "r"(a), "r"(b), "r"(c) : "r0", "r1", "r2", "r3", "cc", "memory")
#elif defined(__aarch64__)
#define CALL(number) "mov x0,%0\nmov x1,%1\nmov x2,%2\nmov x8," #number "\nsvc 0"
#define SYSTEM(arm, other, a, b, c) __asm__ volatile(CALL(other) :: "r"(a), "r"(b), "r"(c) : "x0", "x1", "x2", "x8", "memory")
#else
#define CALL(number) "mv a0,%0\nmv a1,%1\nmv a2,%2\nli a7," #number "\necall"
#define SYSTEM(arm, other, a, b, c) __asm__ volatile(CALL(other) :: "r"(a), "r"(b), "r"(c) : "a0", "a1", "a2", "a7", "memory")
#endif
void put(char letter) { SYSTEM(4, 64, 1L, &letter, 1L); }
void show(void);
void _start(void) { show(); SYSTEM(1, 93, 0L, 0L, 0L); }
"#;

const MEMORY_FUNCTIONS: &str = "
void *memcpy(void *to, const void *from, size_t size) {
    while (size--) ((volatile char *)to)[size] = ((const char *)from)[size];
    return to;
}
void *memset(void *to, int byte, size_t size) {
    while (size--) ((volatile char *)to)[size] = (char)byte;
    return to;
}";

const WALKER: &str = "
RELINK_LIST(empty, int);
RELINK_ENTRY_AT(letters, 2, 'd');
void show(void) {
    RELINK_FOR_EACH(letters, letter) put(*letter);
    put('0' + RELINK_COUNT(letters));
    RELINK_FOR_EACH_REVERSE(letters, letter) put(*letter);
    put('0' + RELINK_COUNT(empty));
    for (size_t at = 0; RELINK_GET(letters, at); at++) put(*RELINK_GET(letters, at));
    RELINK_FOR_EACH(empty, number) put('!');
}";
const ENTRIES: &str = "
RELINK_ENTRY_AT(letters, 2147483647, 'f'); RELINK_ENTRY(letters, 'c'); RELINK_ENTRY_AT(letters, 2, 'e');
RELINK_ENTRY_AT(letters, -2147483647 - 1, 'a'); RELINK_ENTRY_AT(letters, -1, 'b');";
const WALKED: &str = "abcdef6fedcba0abcdef";

pub struct Firmware<'a> {
    pub project: &'a Project,
    target: Target,
}

impl Firmware<'_> {
    pub fn source(&self, name: &str, body: &str) -> &Self {
        let head = "#include <relink/list.h>\nRELINK_LIST(letters, char);\nvoid put(char);\n";
        self.project.write(name, format!("{head}{body}\n"));
        self
    }

    pub fn compile(&self, flags: &str) -> &Self {
        let strict =
            "-Wall -Wextra -Werror -ffreestanding -fno-unwind-tables -fno-asynchronous-unwind-tables";
        self.project
            .run(&format!("{} -Os {strict} -I$RELINK_SOURCE/include -c {flags}", self.target.compiler));
        self
    }

    /// Compiles `memory.o`, which stands in for a C library.
    pub fn add_memory_functions(&self) {
        self.source("memory.c", MEMORY_FUNCTIONS).compile("memory.c");
    }

    /// Links with a script of these `sections`, and says how the linker failed if it did.
    fn link_sections(&self, sections: &str, inputs: &str) -> Result<(), String> {
        let memory = "FLASH (rx) : ORIGIN = 0x8000000, LENGTH = 64K  OTP (r) : ORIGIN = 0x10001000, LENGTH = 4K
                      RAM (rwx) : ORIGIN = 0x20000000, LENGTH = 64K  QSPI (r) : ORIGIN = 0x30000000, LENGTH = 64K";
        let discarded = "/DISCARD/ : { *(.ARM.exidx* .eh_frame) }";
        let script = format!("ENTRY(_start)\nMEMORY {{ {memory} }}\nSECTIONS {{ {sections} {discarded} }}");
        self.project.write("board.ld", script);
        let Target { compiler, linker, .. } = self.target;
        let outcome =
            self.project.attempt(&format!("{compiler} {linker} -nostdlib -T board.ld start.o {inputs}"));
        if outcome.code == Some(0) { Ok(()) } else { Err(outcome.stderr) }
    }

    /// Links with an ordinary script, which has `line` at the end of `.rodata`.
    pub fn link(&self, line: &str, inputs: &str) -> Result<(), String> {
        let sections = format!(
            ".text : {{ *(.text*) }} > FLASH  .rodata : {{ *(.rodata* .srodata*) {line} }} > FLASH
             .data : {{ *(.data* .sdata*) }} > RAM AT> FLASH"
        );
        self.link_sections(&sections, inputs)
    }

    pub fn run(&self) -> String {
        self.project.run(&format!("ulimit -t 20; {} ./a.out", self.target.emulator))
    }

    /// The names of the loaded sections that have a size, and lie beyond flash.
    fn outside_flash(&self) -> Vec<String> {
        let table = self.project.run("readelf -SW a.out | sed -n 's/^ *\\[ *[0-9]*\\] //p' | tail -n +3");
        let number = |text| u64::from_str_radix(text, 16).unwrap();
        let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        rows.filter(|row| number(row[2]) >= 0x8010000 && number(row[4]) > 0)
            .map(|row| row[0].into())
            .collect()
    }

    #[track_caller]
    fn assert_walks(&self, link: Result<(), String>, outside_flash: &[&str]) {
        link.unwrap_or_else(|errors| panic!("{errors}"));
        assert_eq!(self.run(), WALKED);
        assert_eq!(self.outside_flash(), outside_flash);
        let lists = self.project.run("relink lists a.out");
        assert!(lists.contains("letters: 6 entries"), "{lists}");
    }

    /// Relink must make the lists work. Another linker may instead fail, with `error`.
    #[track_caller]
    fn assert_walks_or_fails(&self, link: Result<(), String>, outside_flash: &[&str], error: &str) {
        match link {
            Err(errors) if !self.target.name.ends_with("relink") => {
                assert!(errors.contains(error), "{errors}")
            }
            link => self.assert_walks(link, outside_flash),
        }
    }
}

pub fn for_targets(suite: &mut Suite, name: &str, targets: &[Target], body: fn(&Firmware)) {
    for &target in targets {
        let needs = [target.compiler.split(' ').next().unwrap(), target.emulator, "ld.lld-22", "readelf"];
        suite.test(format!("{name}::{}", target.name), &needs, move |project| {
            let firmware = Firmware { project, target };
            project.write("start.c", START);
            body(firmware.source("walker.c", WALKER).source("entries.c", ENTRIES).compile("start.c"));
        });
    }
}

pub fn add(suite: &mut Suite) {
    let all = [&CORTEX_M[..], &OTHERS].concat();
    for_targets(suite, "firmware::every_script_works_or_fails_to_link", &all, scripts);
    for_targets(suite, "firmware::the_linker_orders_the_slots", &all, ordered_by_linker);
    for_targets(suite, "firmware::any_optimization_needs_no_library", &all, optimizations);
    for_targets(suite, "firmware::an_ordered_walk_is_small", &[CORTEX_M[0], OTHERS[0], OTHERS[1]], size);
    for_targets(suite, "firmware::members_are_kept", &OTHERS[6..7], |firmware| {
        for flags in ["", "-flto", BY_LINKER, &format!("{BY_LINKER} -flto")] {
            firmware.compile(&format!("{flags} walker.c")).compile(&format!("{flags} -fno-lto entries.c"));
            firmware.project.run("ar rc lib.a entries.o");
            firmware.assert_walks(firmware.link(UNSORTED, "walker.o lib.a"), &[]);
        }
    });
}

fn scripts(firmware: &Firmware) {
    const NEAR_ERROR: &str = "script_must_place_or_keep_near_rodata";
    let objects = "walker.o entries.o";
    firmware.source("fuses.c", r#"__attribute__((section(".otp"))) const int fuses = 5;"#);
    firmware.source("fast.c", r#"__attribute__((section(".fast"))) void fast(void) {}"#);
    firmware.compile("walker.c entries.c fuses.c fast.c");
    for flags in ["", "-Wl,--gc-sections"] {
        firmware.assert_walks(firmware.link("", &format!("{objects} {flags}")), &[]);
        firmware.assert_walks(firmware.link(SORTED, &format!("{objects} {flags}")), &[]);
        let link = firmware.link(UNSORTED, &format!("{objects} {flags}"));
        firmware.assert_walks_or_fails(link, &[], SORT_ERROR);
    }

    let fuses = ".text : { *(.text* .rodata* .srodata*) } > FLASH  .otp : { KEEP(*(.otp)) } > OTP";
    let link = firmware.link_sections(fuses, &format!("{objects} fuses.o"));
    assert!(link.is_ok() || firmware.target.linker == LLD, "{link:?}");
    firmware.assert_walks_or_fails(link, &[".otp"], NEAR_ERROR);

    let code_in_ram = ".text : { *(.text*) } > FLASH  .rodata : { *(.rodata* .srodata*) } > FLASH
                       .fast : { *(.fast) } > RAM AT> FLASH";
    firmware.assert_walks(firmware.link_sections(code_in_ram, &format!("{objects} fast.o")), &[".fast"]);

    // A script may put the lists far from the read-only data. On RISC-V it must say that it means to.
    let is_riscv = firmware.target.name.starts_with("rv");
    let marks = ["letters", "empty"].map(|list| format!(". = ALIGN(4); __relink_{NEAR_ERROR}_{list} = .;"));
    let far = format!(
        ".text : {{ *(.text*) {SORTED} {} }} > FLASH  .rodata : {{ *(.rodata* .srodata*) }} > QSPI",
        if is_riscv { marks.concat() } else { String::new() }
    );
    firmware.assert_walks(firmware.link_sections(&far, objects), &[".rodata"]);
}

fn ordered_by_linker(firmware: &Firmware) {
    let objects = "walker.o entries.o -Wl,--gc-sections";
    firmware
        .project
        .write("wide.c", "#include <relink/list.h>\nRELINK_LIST(letters, int); RELINK_ENTRY(letters, 1);");
    firmware.compile(&format!("{BY_LINKER} walker.c entries.c wide.c"));
    firmware.assert_walks(firmware.link(SORTED, objects), &[]);
    firmware.assert_walks_or_fails(firmware.link(UNSORTED, objects), &[], SORT_ERROR);
    let errors = firmware.link("", objects).unwrap_err();
    assert!(errors.contains(SORT_ERROR), "{errors}");
    let errors = firmware.link(SORTED, &format!("{objects} wide.o")).unwrap_err();
    assert!(errors.contains("must_have_one_size_and_alignment_in_letters"), "{errors}");

    // A file that was compiled without the macro leaves its slots out of order, so the walk traps.
    firmware.compile("entries.c").link(SORTED, objects).unwrap();
    let outcome =
        firmware.project.attempt(&format!("ulimit -c 0 -t 20; {} ./a.out", firmware.target.emulator));
    assert!(outcome.stdout.is_empty() && outcome.code.is_none(), "{outcome:?}");
}

fn optimizations(firmware: &Firmware) {
    firmware.add_memory_functions();
    let lto = if firmware.target.name == "aarch64_clang_relink" { "-O3" } else { "-O2 -flto" };
    // Unoptimized code may copy any struct with `memcpy`.
    for (flags, library) in [("-O0", "memory.o"), (lto, "")] {
        firmware.compile(&format!("{flags} walker.c entries.c"));
        // Link-time optimisation may reorder the two entries that share a key.
        for line in ["", SORTED] {
            firmware
                .link(line, &format!("{flags} walker.o entries.o {library}"))
                .unwrap_or_else(|errors| panic!("{errors}"));
            assert_eq!(firmware.run().replace('e', "d"), WALKED.replace('e', "d"), "{flags} {line}");
        }
    }
}

/// `bench/lists/firmware` gives the exact figures.
fn size(firmware: &Firmware) {
    firmware.source("one.c", "RELINK_ENTRY(letters, 'a');").source("none.c", "void show(void) {}");
    firmware.source("walk.c", "void show(void) { RELINK_FOR_EACH(letters, letter) put(*letter); }");
    firmware.compile(&format!("{BY_LINKER} -fstack-usage one.c none.c walk.c"));
    let [without, with] = ["none.o", "walk.o"].map(|object| {
        firmware.link(SORTED, &format!("{object} one.o")).unwrap();
        firmware.project.run("size a.out | awk 'NR == 2 { printf $4 }'").parse::<u32>().unwrap()
    });
    assert_eq!((firmware.run(), firmware.outside_flash()), ("a".into(), vec![]));
    assert!(with - without <= 100, "the walk takes {} bytes of flash", with - without);
    let stack = firmware.project.run("awk '{ sum += $(NF - 1) } END { printf sum }' walk.su");
    assert!(stack.parse::<u32>().unwrap() <= 32, "the walk takes {stack} bytes of stack");
}
