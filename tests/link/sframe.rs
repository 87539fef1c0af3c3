//! SFrame tables, as the readelf of each format's time reads them.

use crate::harness::stack_traces::function;
use crate::harness::*;

/// The assembler of each of two objects, and the version of the output's table.
const FORMATS: &[Variant] = &[
    ("version_1", "as as 1"),
    ("version_2", "as-2.43 as 2"),
    ("version_2_from_field", "as-2.43 as-2.45.1 2"),
    ("version_3", "as-2.46.1 as-2.46.1 3"),
    ("versions_1_and_3", "as as-2.46.1 3"),
];

fn with_assemblers(cases: &mut Cases) -> &mut Cases {
    cases.only_on("x86_64").needs("as-2.43").needs("as-2.45.1").needs("as-2.46.1").unlike(&["bfd", "lld"])
}

pub fn add(cases: &mut Cases) {
    with_assemblers(cases).each("one_sorted_table", FORMATS, |case| {
        let [first, second, version] = case.flags.split(' ').collect::<Vec<_>>()[..] else { panic!() };
        let readelf = &first.max(second).replace("as", "readelf");
        let inline = function("inline", 24, &[], "inline");
        // `late` has its section before that of `main`, and its entry after.
        let main =
            [r#".section .text.late, "ax"; "#, &function("main", 8, &["f", "inline", "late"], "")].concat();
        case.write("a.s", [main, function("late", 40, &["getpid", "twin"], ""), inline.clone()].concat());
        let twins = [function("twin", 56, &[], ""), function("other_twin", 56, &[], "")].concat();
        let f = function("f", 70_008, &["inline", "other_twin"], "");
        case.write("b.s", [function("unused", 72, &[], ""), inline, twins, f].concat());
        case.run(&format!(
            "{first} --gsframe a.s -o a.o; {second} --gsframe b.s -o b.o; ld -r a.o b.o -o both.o"
        ));

        let all = [
            ("main", 8),
            ("late", 40),
            ("inline", 24),
            ("f", 70_008),
            ("twin", 56),
            ("other_twin", 56),
            ("unused", 72),
        ];
        for (arguments, count) in [
            ("a.o b.o", 7),
            ("b.o a.o -Wl,--gc-sections,-z,ibtplt", 6),
            ("a.o b.o -Wl,--gc-sections,--icf=all", 5),
            ("both.o -Wl,--gc-sections", 6),
        ] {
            case.run(&format!("cc {arguments}; run ./a.out"));
            case.assert_sframe(readelf, "a.out", &all[..count]);
        }
        let from_field = if readelf.as_str() < "readelf-2.45" { "!PCREL" } else { "PCREL" };
        for file in ["a.out", "both.o"] {
            case.shows(
                &format!("{readelf} --sframe {file}"),
                &[&format!("SFRAME_VERSION_{version}"), from_field],
            );
        }
    });
    cases.only_on("x86_64").needs("ld.lld-22").unlike(&["bfd", "lld"]).add("with_other_linkers", |case| {
        case.write("a.s", function("_start", 8, &["f"], "")).write("b.s", function("f", 24, &[], ""));
        // lld joins the tables end to end.
        case.run("cc -Wa,--gsframe -c a.s b.s; ld.lld-22 -r a.o b.o -o joined.o; ld joined.o");
        case.assert_sframe("readelf", "a.out", &[("_start", 8), ("f", 24)]);
        case.run("ld -r a.o b.o -o both.o; ld.bfd both.o -o peer");
        case.shows(
            "readelf --sframe peer",
            &["Num FDEs: 2", &format!("pc = {:#x},", case.elf("peer").symbol("f"))],
        );
    });
    cases.on("aarch64").unlike(&["lld"]).add("aarch64", |case| {
        case.write("a.c", CALLS_F)
            .write("f.c", F)
            .run("cc -Wa,--gsframe -c a.c f.c; ld -r a.o f.o -o both.o");
        case.works("both.o");
        let entries = ["main", "f"].map(|name| format!("pc = {:#x},", case.elf("a.out").symbol(name)));
        case.shows("readelf --sframe a.out", &["Num FDEs: 2", &entries[0], &entries[1]]);
    });
    cases.only_on("x86_64").unlike(&["bfd", "lld"]).add("discarded_or_damaged", |case| {
        case.write("a.s", function("_start", 8, &[], ""))
            .write("s.ld", "SECTIONS { /DISCARD/ : { *(.sframe) } }")
            .write(
                "cut.s",
                r#".section .sframe, "a"; .byte 0xe2, 0xde, 2, 0, 3, 0, -8, 0; .long 9, 0, 0, 0, 0"#,
            )
            .write("future.s", r#".section .sframe, "a"; .byte 0xe2, 0xde, 99, 0; .zero 24"#);
        case.run("cc -Wa,--gsframe -c a.s; cc -c cut.s future.s; ld a.o -T s.ld");
        assert!(!case.elf("a.out").has_section(".sframe"));
        case.fails("ld a.o cut.o", &["cut.o", "an SFrame table is cut short"]);
        case.run("ld a.o future.o");
        case.assert_sframe("readelf", "a.out", &[("_start", 8)]);
    });
}
