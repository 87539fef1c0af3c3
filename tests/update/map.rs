//! `-Map` describes the updated program.

use crate::build::Build;
use crate::harness::*;
use crate::toolchains::*;
use std::collections::BTreeSet;

/// An input section or other chunk, as the map lists it.
#[derive(Debug)]
struct Row {
    output_section: String,
    name: String,
    range: std::ops::Range<u64>,
    file: String,
}

/// The chunks, and the symbols with their addresses.
fn read(map: &str) -> (Vec<Row>, Vec<(u64, String)>) {
    let number = |text: &str| u64::from_str_radix(&text[2..], 16).unwrap();
    // A long name has a line of its own.
    let text =
        map.split_once("Linker script and memory map\n").unwrap().1.replace("\n                0x", "\n\t0x");
    let (mut rows, mut symbols, mut output_section, mut name) = (Vec::new(), Vec::new(), "", "");
    for line in text.lines().filter(|line| !line.is_empty()) {
        let mut words: Vec<&str> = line.split_whitespace().collect();
        match line.as_bytes()[0] {
            b' ' => name = words.remove(0),
            b'\t' => {}
            _ => (output_section, words) = (words[0], Vec::new()),
        }
        match words[..] {
            [address, size, file] => rows.push(Row {
                output_section: output_section.into(),
                name: name.into(),
                range: number(address)..number(address) + number(size),
                file: file.into(),
            }),
            [address, name] if !name.starts_with("0x") => symbols.push((number(address), name.into())),
            _ => {}
        }
    }
    (rows, symbols)
}

/// Compares the map with the output, and with the map of a plain link.
#[track_caller]
fn check_map(build: &mut Build) {
    let plain_link = build.plain_link();
    let [updated, fresh] =
        ["cat app.map".into(), format!("{plain_link} -o fresh -Wl,-Map=fresh.map; cat fresh.map")]
            .map(|script: String| build.run(&script));
    let ((rows, symbols), (fresh_rows, fresh_symbols)) = (read(&updated), read(&fresh));
    let elf = build.case.elf("out/app");
    for (address, name) in symbols.iter().filter(|(_, name)| name.starts_with("zz_")) {
        assert_eq!(elf.symbol(name), *address, "{name}");
    }
    let names =
        |symbols: &[(u64, String)]| symbols.iter().map(|(_, name)| name.clone()).collect::<BTreeSet<_>>();
    assert_eq!(names(&symbols), names(&fresh_symbols));

    for [a, b] in rows.array_windows().filter(|[a, b]| a.output_section == b.output_section) {
        assert!(a.range.end <= b.range.start, "{a:x?} overlaps {b:x?}");
    }
    for row in &rows {
        let section = elf.section(&row.output_section);
        assert!(
            row.range.is_empty()
                || section.address <= row.range.start && row.range.end <= section.address + section.size,
            "{row:x?}"
        );
    }
    // No string is left out, although it may now be listed under the linker.
    let strings = elf.section(".debug_str").data;
    let is_listed =
        |offset| rows.iter().any(|row| row.output_section == ".debug_str" && row.range.contains(&offset));
    assert!((0..).zip(strings).all(|(offset, byte)| byte == 0 || is_listed(offset)));
    let sections = |rows: &[Row]| {
        let own = rows
            .iter()
            .filter(|row| row.file != "<linker>" && !row.name.contains("str") && row.name != ".comment");
        own.map(|row| (row.file.clone(), row.name.clone(), row.range.end - row.range.start))
            .collect::<BTreeSet<_>>()
    };
    assert_eq!(sections(&rows), sections(&fresh_rows));
    // The members with their reasons, and the discarded sections.
    assert_eq!(updated.split("Memory Configuration").next(), fresh.split("Memory Configuration").next());
}

pub fn add(cases: &mut Cases) {
    const PEERS: &[&str] = &["bfd", "lld"];
    cases.unlike(PEERS).with("it_follows_edits", &[GCC, GCC_FIXED], |case| {
        let inputs = |objects: &str| format!("{objects} -lparts -Wl,-Map=app.map,--print-map-discarded");
        let mut build = Build::new(case, &inputs("a.o b.o"));
        let constructor = "__attribute__((constructor)) static void start(void) { zz_count++; }";
        let a = |calls: &str, more: &str| {
            format!("extern int zz_count; struct shared {{ int field; }} zz_a; {more} int value(void) {{ return {calls}; }}")
        };
        build.write("one.c", "int zz_one(void) { return 1; } int zz_other(void) { return 3; }");
        build.write("two.c", "int zz_two(void) { return 2; }").archive("parts", "one.o two.o");
        build.write("b.c", format!("int zz_count; struct shared {{ int field; }} zz_b; {constructor}"));
        check_map(build.write("a.c", a("zz_one()", "int zz_deleted;")).links_first("1"));
        // The new constructor moves that of `b.o`, and the first member is now loaded for another symbol.
        check_map(build.write("a.c", a("zz_other() + zz_two()", constructor)).updates("5"));
        check_map(build.then("mkdir other; mv b.o other").inputs(&inputs("a.o other/b.o")).write("a.c", a("zz_two()", "")).updates("2"));
        build.shows("cat app.map", &["other/b.o", "!zz_deleted", "!one.o"]);
        check_map(build.then("rm app.map").links(&[Unchanged], "2"));
    });
    cases.unlike(PEERS).each("it_may_be_asked_for_later_or_printed", &[GCC], |case| {
        let mut build = Build::started(case);
        build.inputs("a.o -Wl,-Map=first.map").starts_over("the options or scripts changed", "1");
        let link = build.version(2).inputs("a.o -Wl,-M").link();
        assert_eq!(build.run(&link).matches("Linker script and memory map").count(), 1);
        case.assert_linked(&[Update]);
        build.version(3).inputs("a.o -Wl,-Map=missing/map").fails(&["cannot write missing/map"]);
    });
}
