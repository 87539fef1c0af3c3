//! Firmware, linked by Relink and by GNU ld, and booted under QEMU.

mod board;
mod cortex_m;
mod elf32;
mod programs;
mod reports;
mod riscv;

use relink_testbed::Suite;

fn main() -> std::process::ExitCode {
    let mut suite = Suite::new(env!("CARGO_BIN_EXE_relink"));
    cortex_m::add(&mut suite);
    elf32::add(&mut suite);
    reports::add(&mut suite);
    riscv::add(&mut suite);
    suite.run()
}
