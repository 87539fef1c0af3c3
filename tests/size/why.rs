//! `--why`. What it says a cut would free must be what GNU ld's `--gc-sections` then drops.

use crate::programs::*;
use fastrand::Rng;
use relink_testbed::{Project, Suite};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fmt::Write;

fn why(project: &Project, arguments: &str) -> Value {
    serde_json::from_str(&project.run(&format!("relink size --json --why {arguments}"))).unwrap()
}

fn names<'a>(report: &'a Value, list: &str) -> Vec<&'a str> {
    rows(report, list).map(|row| row["name"].as_str().unwrap()).collect()
}

/// Functions `f0`…, variables `v0`… and tables of pointers `t0`…, which refer to each other at random. `_start` calls
/// the first function and `heavy`, which calls the last few.
fn generate(random: &mut Rng) -> String {
    const COUNT: usize = 24;
    let mut source =
        String::from("typedef void F(void); void heavy(void); void *volatile sink; void nothing(void) {}\n");
    for index in 0..COUNT {
        writeln!(
            source,
            "__attribute__((noipa)) F f{index}; volatile int v{index}[{}] = {{{}}};",
            1 + index % 5,
            index % 2
        )
        .unwrap();
    }
    // The first half never refers to the second, so the cut has something to free.
    let mut pick =
        |index: usize| random.usize(if index < COUNT / 2 { 0..COUNT / 2 } else { COUNT / 3..COUNT });
    for index in 0..COUNT {
        writeln!(source, "F *const t{index}[] = {{f{}, f{}}};", pick(index), pick(index)).unwrap();
    }
    for index in 0..COUNT {
        let body = match index % 4 {
            0 => format!("f{}(); v{}[0]++;", pick(index), pick(index)),
            1 => format!("sink = f{}; if (v{}[0]) f{}();", pick(index), pick(index), pick(index)),
            2 => format!("t{}[v{}[0]]();", pick(index), pick(index)),
            _ => format!("sink = (void *)v{}; f{}();", pick(index), pick(index)),
        };
        writeln!(source, "void f{index}(void) {{ {body} }}").unwrap();
    }
    source + "void _start(void) { f0(); heavy(); f1(); }"
}

fn symbols(project: &Project, file: &str) -> BTreeSet<String> {
    let script = format!("nm {file} | awk '$3 ~ /^([fvt][0-9]+|heavy|sink)$/ {{ print $3 }}'");
    project.run(&script).lines().map(str::to_owned).collect()
}

pub fn add(suite: &mut Suite) {
    const RV64: &str = "riscv64-unknown-elf-gcc -march=rv64imac -mabi=lp64 -mcmodel=medany";
    let targets = [
        ("x86_64_pie", "gcc -fpie -pie -Wl,-z,pack-relative-relocs"),
        ("x86_64", "gcc -fno-pie -static"),
        ("x86_64_with_relocations", "gcc -fno-pie -static -Wl,--emit-relocs"),
        ("i386", "gcc -m32 -fno-pie -static"),
        ("aarch64", "aarch64-linux-gnu-gcc -fpie -pie"),
        ("cortex_m0", "arm-none-eabi-gcc -mcpu=cortex-m0 -T board.ld"),
        ("cortex_m4", "arm-none-eabi-gcc -mcpu=cortex-m4 -mpure-code -T board.ld"),
        ("cortex_m4_with_relocations", "arm-none-eabi-gcc -mcpu=cortex-m4 -T board.ld -Wl,--emit-relocs"),
        ("arm", "arm-none-eabi-gcc -mcpu=cortex-a7 -marm"),
        ("rv32", "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32"),
        ("rv64", RV64),
    ];
    for (seed, (name, compiler)) in (0..).zip(targets) {
        suite.test(format!("why::agrees_with_gc_sections::{name}"), &[tool(compiler)], move |project| {
            project
                .write("board.ld", SCRIPT.replace("SECTIONS", "ENTRY(_start) SECTIONS"))
                .write("a.c", generate(&mut Rng::with_seed(seed)));
            project.write(
                "heavy.c",
                "void f21(void), f22(void), f23(void); void heavy(void) { f21(); f22(); f23(); }",
            );
            let link = format!("{compiler} -nostdlib a.o heavy.o -Wl,--gc-sections");
            project.run(&format!(
                "{compiler} -O2 -ffunction-sections -fdata-sections -c a.c heavy.c
                {link} -o app -Wl,-Map=app.map; {link} -o cut -Wl,--wrap=heavy,--defsym=__wrap_heavy=nothing"
            ));
            let (before, after) = (symbols(project, "app"), symbols(project, "cut"));
            let dropped: BTreeSet<_> = before.difference(&after).map(String::as_str).collect();
            assert!(dropped.len() > 4 && after.len() > 4, "{dropped:?}, {after:?}");
            for arguments in ["", "--no-map"] {
                let report = why(project, &format!("heavy app {arguments}"));
                let freed = BTreeSet::from_iter(
                    names(&report, "freed").into_iter().filter(|name| !name.starts_with('[')),
                );
                assert_eq!(freed, dropped, "{arguments}");
                assert_eq!(names(&report, "chain"), ["_start", "heavy"]);
                assert_eq!(
                    report["notes"].to_string().contains("relocations that the link kept"),
                    name.ends_with("relocations")
                );
            }
        });
    }

    suite.test("why::reasons", &["c++"], |project| {
        project.write(
            "a.cc",
            r#"extern "C" int puts(const char *);
            namespace shapes { __attribute__((noipa)) int area(int side) { return puts("area") * side; } }
            __attribute__((constructor)) static void early() { puts("early"); }
            __attribute__((retain, used)) static void kept() {}
            int stowaway(void) { return 1; }
            int main(int count, char **) { return shapes::area(count); }"#,
        );
        project.run("cc -O1 a.cc -o app -Wl,--gc-sections,-Map=app.map; strip app -o stripped; cc -g -rdynamic a.cc -o exporting");
        for name in ["shapes::area", "'shapes::area(int)'", "_ZN6shapes4areaEi"] {
            assert_eq!(
                names(&why(project, &format!("{name} app")), "chain"),
                ["_start", "main", "shapes::area(int)"]
            );
        }
        for (arguments, expected) in [
            ("early app", "run at start-up"),
            ("kept app", "nothing is seen to refer to it"),
            ("stowaway app", ": in the same input section"),
            ("stowaway app", "stowaway itself would stay"),
            ("main exporting", "main  (a.cc): exported"),
            ("puts app", "the slot for puts"),
            ("main stripped --map app.map", "-> main"),
        ] {
            let printed = project.run(&format!("relink size --why {arguments}"));
            assert!(printed.contains(expected), "{printed}");
        }
        assert!(project.fail("relink size --why are app").contains("similar names: shapes::area(int)"));
        assert!(project.fail("relink size --why main stripped").contains("the file is stripped"));
    });
}
