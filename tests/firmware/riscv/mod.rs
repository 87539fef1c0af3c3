//! RV32 and RV64. Firmware boots on QEMU's `virt` board. Tests that choose their own addresses run in its user mode.

mod attributes;
mod debug_info;
mod generated;
mod relaxation;
mod relocations;
mod toolchains;

use crate::board::{Board, Firmware};
use relink_testbed::Suite;

const RV32: Board = Board {
    triple: "riscv64-unknown-elf",
    flags: "-march=rv32imac -mabi=ilp32",
    qemu: "qemu-system-riscv32 -M virt -bios none",
};
const RV64: Board = Board {
    flags: "-march=rv64imac -mabi=lp64 -mcmodel=medany",
    qemu: "qemu-system-riscv64 -M virt -bios none",
    ..RV32
};

/// Adds a test for each of RV32 and RV64.
fn on_both(suite: &mut Suite, name: &str, needs: &[&str], body: fn(&Firmware)) {
    for (board, bits) in [(RV32, 32), (RV64, 64)] {
        let emulator = format!("qemu-riscv{bits}");
        board.test(suite, &format!("riscv::{name}::rv{bits}"), &[needs, &[&emulator]].concat(), body);
    }
}

impl Firmware<'_> {
    fn bits(&self) -> u32 {
        if self.board.flags.contains("rv32") { 32 } else { 64 }
    }

    /// clang, for the board.
    fn clang(&self) -> String {
        format!("clang-22 --target=riscv{}-unknown-elf {}", self.bits(), self.board.flags)
    }

    /// Writes a file of assembly that can use the macros of `checks.inc`.
    fn write_checks(&self, name: &str, text: &str) -> &Self {
        self.write("checks.inc", include_str!("checks.inc"))
            .write(name, format!("#include \"checks.inc\"\n{text}\n"))
    }

    /// Runs a program in user mode. Its exit code is the number of the check that failed.
    #[track_caller]
    fn passes_checks(&self, program: &str) {
        self.run(&format!("timeout 20 qemu-riscv{} {program}", self.bits()));
    }

    /// The names of the instructions of a function, with `c.` before compressed ones.
    fn instructions(&self, image: &str, function: &str) -> String {
        let listing = self.run(&format!("gnu objdump -M no-aliases --disassemble={function} {image}"));
        listing.lines().filter_map(|line| line.split('\t').nth(2)).collect::<Vec<_>>().join(" ")
    }
}

pub fn add(suite: &mut Suite) {
    attributes::add(suite);
    debug_info::add(suite);
    generated::add(suite);
    relaxation::add(suite);
    relocations::add(suite);
    toolchains::add(suite);
}
