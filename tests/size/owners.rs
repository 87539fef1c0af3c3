//! Which library and object each byte counts for, from each kind of clue.

use crate::programs::*;
use relink_testbed::Suite;
use serde_json::Value;

#[track_caller]
fn owner<'a>(report: &'a Value, symbol: &str) -> [&'a str; 2] {
    ["library", "object"].map(|field| row(report, "symbols", symbol)[field].as_str().unwrap())
}

/// Checks the owners of the functions, the variables and the two strings.
#[track_caller]
fn assert_owners(report: &Value, region: &str, main: [&str; 2], table: [&str; 2]) {
    for (symbols, expected, text) in
        [(&["_start", "counters", "buffer"][..], main, 21), (&["look_up", "table"], table, 42)]
    {
        symbols.iter().for_each(|symbol| assert_eq!(owner(report, symbol), expected, "{symbol}"));
        let strings =
            rows(report, "symbols").find(|row| row["name"] == "[strings]" && row["object"] == expected[1]);
        // The zeros that align what follows count with a string.
        let size = strings.and_then(|row| row["sizes"][region].as_u64());
        assert!(size.is_some_and(|size| (text..text + 32).contains(&size)), "{:#}", report["symbols"]);
    }
}

pub fn add(suite: &mut Suite) {
    for (name, linker) in
        [("gnu_ld", "ld"), ("lld", "ld.lld-22"), ("mold", "ld.mold"), ("relink", "relink ld")]
    {
        let needs = ["cc", if name == "relink" { "ar" } else { linker }];
        suite.test(format!("owners::map::{name}"), &needs, move |project| {
            compile(project, "cc");
            project.run(&format!(
                "{linker} main.o libparts.a -o app -Map app.map; strip -g app; strip app -o bare"
            ));
            for arguments in ["app", "bare --map app.map"] {
                assert_owners(
                    &measure(project, arguments),
                    "memory",
                    ["[program]", "main.o"],
                    ["libparts.a", "table.o"],
                );
            }
        });
    }

    suite.test("owners::map::of_another_link", &["cc"], |project| {
        project.write("a.s", ".globl _start, f, g\n.type f,@function\n_start: .zero 4\nf: .zero FIRST\n.type g,@function\ng: .zero SECOND\n");
        let link = |first, second, map| {
            project.run(&format!("as --defsym FIRST={first} --defsym SECOND={second} a.s -o a.o; ld a.o -o app {map}"));
        };
        link(4, 8, "-Map app.map");
        assert_eq!(owner(&measure(project, "app"), "f")[1], "a.o");
        for (first, second, cause) in [(4, 12, "section .text differs"), (8, 4, "g is elsewhere")] {
            link(first, second, "");
            assert!(project.fail("relink size app --map app.map").contains(cause));
            let report = measure(project, "app");
            assert!(report["notes"][0].as_str().unwrap().contains(cause) && owner(&report, "f")[1] != "a.o");
        }
        assert!(project.fail("relink size app --map a.s").contains("a.s: not a map"));
    });

    for (name, compiler) in [("gcc", "gcc"), ("clang", "clang-22"), ("lto", "gcc -flto -fno-inline")] {
        suite.test(format!("owners::debug_info::{name}"), &[tool(compiler)], move |project| {
            compile(project, compiler);
            project.run(&format!(
                "{compiler} -g -nostdlib -static main.o table.o -o app -Wl,-u,look_up,-u,counters,-u,table"
            ));
            assert_owners(
                &measure(project, "app"),
                "memory",
                ["source/", "source/main.c"],
                ["parts/", "parts/table.c"],
            );
        });
    }

    suite.test("owners::mapping_symbols", &[tool(M4)], |project| {
        compile(project, M4);
        project.run("arm-none-eabi-ld -S -T board.ld main.o libparts.a -o app");
        assert_owners(&measure(project, "app"), "flash", ["[unknown]", "main.c"], ["[unknown]", "table.c"]);
    });

    suite.test("owners::crates", &["rustc", "cc"], |project| {
        project.write(
            "parts.rs",
            "#![no_std]
            pub mod tables { pub static TABLE: [u8; 1000] = [1; 1000]; #[inline(never)] pub fn first<T: Copy>(all: &[T; 1000]) -> T { core::hint::black_box(all)[0] } }
            #[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }",
        );
        project.write(
            "app.rs",
            "#![no_std] #![no_main]
            #[unsafe(no_mangle)] extern \"C\" fn _start() -> u8 { parts::tables::first(core::hint::black_box(&parts::tables::TABLE)) }",
        );
        for scheme in ["", "-Csymbol-mangling-version=v0"] {
            let rustc = format!("rustc --edition 2024 -O -Cpanic=abort {scheme}");
            project.run(&format!("{rustc} --crate-type rlib parts.rs; {rustc} app.rs --extern parts=libparts.rlib -Clink-arg=-nostartfiles -Clink-arg=-Wl,-Map=app.map"));
            let report = measure(project, "app");
            assert_eq!([owner(&report, "parts::tables::TABLE"), owner(&report, "_start")], [["parts", "parts::tables"], ["app", "app"]]);
            let generic = rows(&report, "symbols").find(|row| row["name"].as_str().unwrap().starts_with("parts::tables::first"));
            assert_eq!(generic.unwrap()["library"], "parts");
        }
    });
}
