//! The sizes of regions, sections and symbols.

use crate::programs::*;
use relink_testbed::{Project, Suite};
use serde_json::Value;

fn used(report: &Value, region: &str) -> u64 {
    row(report, "regions", region)["used"].as_u64().unwrap()
}

/// Checks the file's size by `stat`, its sections by `size`, and the named symbols by `nm`.
fn judge(project: &Project, file: &str, report: &Value, symbols: &[&str]) {
    let largest = |row: &Value| row["sizes"].as_object().unwrap().values().filter_map(Value::as_u64).max();
    assert_eq!(used(report, "file"), project.path(file).metadata().unwrap().len());
    let sections = project.run(&format!("size -A {file} | awk '/^\\./ && $2 {{ print $1, $2 }}'"));
    assert!(sections.contains(".text"));
    for (name, size) in sections.lines().filter_map(|line| line.split_once(' ')) {
        assert_eq!(largest(row(report, "sections", name)), size.parse().ok(), "{name} in {file}");
    }
    for name in symbols {
        let size = numbers(project, &format!("nm -S {file} | awk '$4 == \"{name}\" {{ print \"0x\" $2 }}'"));
        assert_eq!(largest(row(report, "symbols", name)), Some(size[0]), "{name} in {file}");
    }
}

const SYMBOLS: [&str; 5] = ["_start", "look_up", "table", "counters", "buffer"];

pub fn add(suite: &mut Suite) {
    for (name, compiler, linker) in [
        ("cortex_m", M4, "arm-none-eabi-ld"),
        ("cortex_m_by_lld", M4, "ld.lld-22"),
        ("cortex_m_by_relink", M4, "relink ld"),
        ("rv32", RV32, "riscv64-unknown-elf-ld -m elf32lriscv"),
        ("aarch64_by_relink", AARCH64, "relink ld"),
        ("big_endian", "arm-none-eabi-gcc -mcpu=cortex-m4 -mbig-endian", "arm-none-eabi-ld -EB"),
    ] {
        let needs = [tool(compiler), if tool(linker) == "relink" { "ar" } else { tool(linker) }];
        suite.test(format!("totals::firmware::{name}"), &needs, move |project| {
            compile(project, compiler);
            let link = format!(
                "{linker} -T board.ld main.o libparts.a -o app.elf -Map app.map --print-memory-usage"
            );
            let usage = numbers(project, &format!("{link} | awk 'NR > 1 {{ print $2 }}'"));
            for (arguments, names) in [("-T board.ld", ["FLASH", "RAM"]), ("--no-map", ["flash", "RAM"])] {
                let report = measure(project, &format!("app.elf {arguments}"));
                assert_eq!(names.map(|name| used(&report, name))[..], usage, "{arguments}");
                assert_eq!(names.map(|name| &row(&report, "symbols", "counters")["sizes"][name]), [100, 100]);
                assert_eq!(row(&report, "symbols", "[reserved]")["sizes"]["RAM"], 512);
                judge(project, "app.elf", &report, &SYMBOLS);
            }
            // lld's map has no regions.
            let report =
                measure(project, if name.ends_with("lld") { "app.elf -T board.ld" } else { "app.elf" });
            assert_eq!(
                ["FLASH", "RAM"].map(|name| &row(&report, "regions", name)["capacity"]),
                [16384, 8192]
            );
        });
    }

    for (name, need, option) in [
        ("gnu_ld", "cc", ""),
        ("lld", "ld.lld-22", "-fuse-ld=lld -B."),
        ("mold", "ld.mold", "-fuse-ld=mold"),
        ("relink", "cc", "-B$RELINK_LD"),
        ("relink_with_reserves", "cc", "-B$RELINK_LD -Wl,--incremental"),
    ] {
        suite.test(format!("totals::hosted::{name}"), &["cc", need], move |project| {
            compile(project, "cc -fPIC");
            project.run(&format!("ln -s \"$(command -v {need})\" ld.lld; cc -nostartfiles {option} main.o libparts.a -o app"));
            let mapped: u64 = numbers(project, "readelf -lW app | awk '$1 == \"LOAD\" { print $6 }'").iter().sum();
            project.run("objcopy --compress-debug-sections app compressed; strip app -o stripped");
            // Without section headers: e_shoff, e_shnum and e_shstrndx are zeros.
            project.run("cp stripped bare; for at in '40 count=8' '60 count=4'; do dd if=/dev/zero of=bare bs=1 seek=$at conv=notrunc; done");
            judge(project, "app", &measure(project, "app"), &SYMBOLS);
            assert_eq!(used(&measure(project, "app"), "memory"), mapped);
            assert_eq!(row(&measure(project, "compressed"), "symbols", "table")["object"], "parts/table.c");
            let stripped = measure(project, "stripped");
            judge(project, "stripped", &stripped, &[]);
            assert!(row(&stripped, "symbols", "[strings]")["sizes"]["memory"].as_u64() >= Some(21 + 42));
            assert_eq!(used(&measure(project, "bare"), "memory"), used(&stripped, "memory"));
        });
    }

    suite.test("totals::an_object", &["cc"], |project| {
        compile(project, "cc");
        let report = measure(project, "table.o");
        judge(project, "table.o", &report, &["table", "look_up"]);
        assert_eq!(
            [used(&report, "memory")][..],
            numbers(project, "size table.o | awk 'NR == 2 { print $4 }'")
        );
    });

    suite.test("totals::overlays_share_their_room", &["cc"], |project| {
        project.write("a.s", ".text\n.zero 8\n.section .big,\"ax\"\n.zero 96\n.section .small,\"ax\"\n.zero 40\n").write(
            "s.ld",
            "MEMORY { ROM : ORIGIN = 0x1000, LENGTH = 1K  RAM : ORIGIN = 0x8000, LENGTH = 1K }
            SECTIONS { .text : { *(.text) } >ROM  OVERLAY : { .small { *(.small) } .big { *(.big) } } >RAM AT>ROM }",
        );
        project.run("as -mx86-used-note=no a.s -o a.o || as a.s -o a.o; ld -e 0 -T s.ld a.o");
        let report = measure(project, "a.out -T s.ld");
        assert_eq!([used(&report, "ROM"), used(&report, "RAM")], [8 + 96 + 40, 96]);
    });
}
