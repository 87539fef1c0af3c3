//! Generated programs whose calls and data lie near the limits of each short form. Each checks itself as it runs.

use super::{RV32, RV64};
use crate::board::Firmware;
use fastrand::Rng;
use relink_testbed::{Suite, seed_range};

const FILES: usize = 3;
/// Each variable takes 16 bytes, so together they reach past both ends of what `gp` and `tp` do.
const VARIABLES: i64 = 320;

/// Addresses near the limits of the zero page and of `c.lui`.
const LIMITS: [i64; 4] = [0x800, -0x800, 0x1f800, -0x20800];

struct Generator {
    random: Rng,
    files: [String; FILES],
    /// The file that is being written.
    file: usize,
    labels: u32,
    /// `--defsym` options.
    absolutes: String,
}

impl Generator {
    fn put(&mut self, line: impl AsRef<str>) {
        self.files[self.file] += &format!("{}\n", line.as_ref());
    }

    fn label(&mut self) -> u32 {
        self.labels += 1;
        self.labels
    }

    /// Carries on in another section, which may be in another file, in RAM, or megabytes away.
    fn move_on(&mut self) {
        let label = self.label();
        self.put(format!("tail next{label}"));
        self.file = self.random.usize(..FILES);
        let own = format!(".text.{label}");
        let section = *self.random.choice(&[".text", ".text", &own, &own, ".near", ".far"]).unwrap();
        self.put(format!(".section {section}, \"ax\"\nfunction next{label}"));
    }

    /// Code that never runs, and that takes just about `size` bytes once it has shrunk.
    fn filler(&mut self, size: u32, callee: u32) {
        for _ in 0..self.random.u32(..5) {
            let alignment = format!(".balign {}", 4 << self.random.u32(..3));
            let choices =
                [format!("call f{callee}"), format!("tail f{callee}"), "lla a1, v100".into(), alignment];
            let line = self.random.choice(choices).unwrap();
            self.put(line);
        }
        let gap = size - 4 * self.random.u32(..20);
        self.put(format!(".skip {gap}"));
    }

    /// A call or a tail call whose function is about as far away as `c.j` or `jal` reaches, before or after it.
    fn call(&mut self) {
        let (label, reach) = (self.label(), if self.random.u32(..12) == 0 { 1 << 20 } else { 1 << 11 });
        let callee = format!("function f{label}\nli a0, {label}\nret");
        let call = if self.random.bool() { "call" } else { "lla ra, 1f\ntail" };
        let caller = format!("c{label}: li a0, 0\n{call} f{label}\n1: tail after{label}");
        let [first, second] = if self.random.bool() { [callee, caller] } else { [caller, callee] };
        self.put(format!("tail c{label}\n{first}"));
        self.filler(reach, label);
        self.put(format!("{second}\nafter{label}: equals a0, {label}"));
    }

    /// The index of a variable. Most are near the end of a register's reach.
    fn variable(&mut self, limits: [i64; 2]) -> i64 {
        let limit = self.random.choice(limits).unwrap();
        if self.random.u32(..4) == 0 {
            self.random.i64(..VARIABLES).rem_euclid(VARIABLES)
        } else {
            limit + self.random.i64(-2..3)
        }
    }

    /// Reads and writes a variable. Word `w` of variable `v` holds `4 * v + w`.
    fn data(&mut self) {
        let (index, word) = (self.variable([32, 288]), self.random.i64(0..4));
        // One symbol with large addends stands for a compiler's section anchor.
        let name = if self.random.bool() { format!("v{index}") } else { format!("v0 + {}", 16 * index) };
        let place = format!("{name} + {}", 4 * word);
        let code = match self.random.u32(..5) {
            0 => format!("lui a1, %hi({name})\nlw a0, %lo({name})(a1)\nlw a0, %lo({place})(a1)"),
            1 => format!("lui a1, %hi({place})\naddi a1, a1, %lo({place})\nlw a0, 0(a1)"),
            2 => {
                format!("1: auipc a1, %pcrel_hi({place})\nlw a0, %pcrel_lo(1b)(a1)\nsw a0, %pcrel_lo(1b)(a1)")
            }
            3 => format!(
                "lui a1, %hi({place})\n.option push\n.option norelax\nlw a0, %lo({place})(a1)\n.option pop"
            ),
            _ => format!(
                "lw a2, {place}\nsw zero, {place}, a1\nlw a0, {place}\nequals a0, 0\nlui a1, %hi({place})\nsw a2, %lo({place})(a1)\nlw a0, {place}"
            ),
        };
        self.put(format!("li a1, 1\n{code}\nequals a0, {}", 4 * index + word));
    }

    fn thread_local(&mut self) {
        let (index, word) = (self.variable([128, 128]), self.random.i64(0..4));
        let place = format!("local{index} + {}", 4 * word);
        self.put(format!(
            "li a1, 1\nlui a1, %tprel_hi(local{index})\nadd a1, a1, tp, %tprel_add(local{index})
            lw a0, %tprel_lo({place})(a1)\nequals a0, {}",
            4 * index + word
        ));
    }

    fn absolute(&mut self) {
        let (label, value) = (self.label(), self.random.choice(LIMITS).unwrap() + self.random.i64(-2..3));
        self.absolutes += &format!(" -Wl,--defsym=k{label}={value}");
        let code = format!("lui a0, %hi(k{label})\naddi a0, a0, %lo(k{label})");
        self.put(format!("li a0, 1\n{code}\nequals a0, {value}\nlla a0, k{label}\nequals a0, {value}"));
    }

    /// Runs through padding, and compares the distance across it with what a pair of relocations says.
    fn alignment(&mut self) {
        let (label, boundary) = (self.label(), 4 << self.random.u32(..6));
        self.put(format!(
            "1: auipc a1, 0\nlla a0, v100\n.balign {boundary}\n2: auipc a0, 0\nandi a2, a0, {boundary} - 1\nequals a2, 0
            .pushsection .rodata\n.balign 4\nd{label}: .4byte 2b - 1b\n.popsection
            sub a0, a0, a1\nlw a1, d{label}\nsame a0, a1"
        ));
    }

    fn variables(&mut self, section: &str, prefix: &str) {
        self.put(format!(".section {section}\n.balign 16"));
        for index in 0..VARIABLES {
            let words = [0, 1, 2, 3].map(|word| (4 * index + word).to_string()).join(", ");
            self.put(format!(".globl {prefix}{index}\n{prefix}{index}: .4byte {words}"));
        }
    }
}

fn generate_and_run(firmware: &Firmware, seed: u64) {
    let random = Rng::with_seed(seed);
    let mut generator =
        Generator { random, files: Default::default(), file: 0, labels: 0, absolutes: String::new() };
    generator.variables(".data", "v");
    generator.variables(".tdata, \"awT\"", "local");
    generator.put(".text\nstart\nexact tp, thread_block");
    for _ in 0..150 {
        match generator.random.u32(..10) {
            0 => generator.move_on(),
            1..=3 => generator.call(),
            4..=6 => generator.data(),
            7 => generator.thread_local(),
            8 => generator.absolute(),
            _ => generator.alignment(),
        }
    }
    generator.put("pass");

    let Generator { mut random, files, absolutes, .. } = generator;
    for (index, text) in files.iter().enumerate() {
        let compiler = if random.bool() { firmware.clang() } else { "cc".into() };
        let cpu = format!("-march=rv{}ima{}", firmware.bits(), if random.u32(..4) == 0 { "" } else { "c" });
        firmware.write_checks(&format!("{index}.S"), text).run(&format!("{compiler} {cpu} -c {index}.S"));
    }
    // The limits of `gp` fall inside variables 32 and 288, or at their edges.
    let script = format!(
        "SECTIONS {{
            .near 0x1e000 : {{ *(.near) }}
            .text MAX(., 0x100000) : {{ *(.text .text.*) }}
            .far ALIGN(0x400000) : {{ *(.far) }}
            .rodata : {{ *(.rodata) }}
            .data ALIGN(0x1000) + {} : {{ __global_pointer$ = . + 0xa00 + {}; *(.data) }}
            .tdata : {{ thread_block = .; *(.tdata) }}
        }}",
        16 * random.u32(..256),
        4 * random.u32(..4)
    );
    let link = format!("cc $RELINK -nostdlib -T layout.ld {absolutes} 0.o 1.o 2.o");
    firmware.write("layout.ld", script).run(&format!(
        "{link} -Wl,--threads=4; {link} -Wl,--threads=1 -o again; cmp a.out again; {link} -Wl,--no-relax -o long"
    ));
    firmware.passes_checks("a.out");
    firmware.passes_checks("long");
    assert!(firmware.footprint("a.out").flash < firmware.footprint("long").flash);
}

pub fn add(suite: &mut Suite) {
    for seed in seed_range(0..4) {
        let (board, emulator) = if seed % 2 == 0 { (RV32, "qemu-riscv32") } else { (RV64, "qemu-riscv64") };
        let name = format!("riscv::generated::{seed}");
        board.test(suite, &name, &["clang-22", emulator], move |firmware| generate_and_run(firmware, seed));
    }
}
