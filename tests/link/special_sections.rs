//! Input sections that have rules of their own.

use crate::harness::*;

pub fn add(cases: &mut Cases) {
    cases.unlike(&["lld"]).add("a_probe_survives_collection", |case| {
        case.write("a.c", MAIN).write(
            "probe.s",
            r#".section .text.probed, "ax"; site: nop
            .section .probes, "aw"; semaphore: .short 0
            .section .stapsdt.base, "aG", @progbits, .stapsdt.base, comdat
            .weak _.stapsdt.base; .hidden _.stapsdt.base; _.stapsdt.base: .byte 0
            .section .note.stapsdt, "", @note; .balign 4; .long 8, 32, 3; .string "stapsdt"
            .quad site, _.stapsdt.base, semaphore; .string "app", "go", "" "#,
        );
        case.works("a.c probe.s -Wl,--gc-sections");
        let output = case.elf("a.out");
        let addresses =
            [output.symbol("site"), output.section(".stapsdt.base").address, output.symbol("semaphore")];
        assert_eq!(output.section(".note.stapsdt").data[20..44], addresses.map(u64::to_le_bytes).concat());
    });
    cases.needs("clang-22").add("embedded_bitcode_is_kept", |case| {
        case.write("a.c", MAIN).run("clang -fembed-bitcode=all -c a.c");
        case.works("a.o");
        assert_eq!(case.elf("a.out").section(".llvmbc").data, case.elf("a.o").section(".llvmbc").data);
    });
    cases.add("a_dependent_section_names_its_owner", |case| {
        let source =
            ".section .first, \"ax\"; .globl _start; _start: nop; .section .second, \"ax\"; later: nop
            .section table, \"ao\", @progbits, later; .byte 1\n";
        case.write("a.s", source).run("cc -c a.s; ld a.o");
        let headers = case.run("readelf -SW a.out | tr -d '[]' | tr -s ' '");
        let row = |name: &str| {
            headers.lines().find(|row| row.contains(name)).unwrap().split(' ').collect::<Vec<_>>()
        };
        assert_eq!(row(" table ")[8..10], ["AL", row(" .second ")[1]]);
    });
    cases.add("a_script_names_dynamic_relocations_by_their_targets", |case| {
        case.write("a.s", ".data; pointer: .quad pointer\n").write(
            "s.ld",
            "SECTIONS { .data : { *(.data) } .rela : { *(.rela.data*) *(.rela.got) } .dynamic : { *(.dynamic) } }",
        );
        case.run("cc -c a.s; ld -shared a.o -T s.ld");
        let section = case.elf("a.out").section(".rela");
        assert_eq!(section.size, 24);
        case.shows("readelf -d a.out | tr -s ' '", &[&format!("(RELA) {:#x}\n", section.address)]);
    });
    cases.on("aarch64").needs("clang-22").unlike(&["bfd"]).add(
        "build_attributes_become_properties",
        |case| {
            let marked = |pac: u8| {
                format!(
                    ".aeabi_subsection aeabi_feature_and_bits, optional, uleb128
                .aeabi_attribute Tag_Feature_BTI, 1
                .aeabi_attribute Tag_Feature_PAC, {pac}
                .aeabi_attribute Tag_Feature_GCS, 1\n"
                )
            };
            case.write("a.s", marked(1)).write("b.s", marked(0));
            case.run("clang -c a.s b.s; ld -shared a.o -o a.so; ld -shared a.o b.o -o both.so");
            let bits = |file| case.elf(file).section(".note.gnu.property").data[24];
            assert_eq!((bits("a.so"), bits("both.so")), (0b111, 0b101));
        },
    );
    cases.each("a_copy_leaves_its_sections_start_behind", &[FIXED], |case| {
        case.write(
            "x.c",
            r#"__attribute__((section("dials"))) long volume = 11;
            extern long __start_dials[], __stop_dials[];
            long count(void) { return __stop_dials - __start_dials; }"#,
        );
        case.write(
            "a.c",
            "extern long volume; long count(void); int main(void) { return volume + count() != 12; }",
        );
        case.run("library x x.c");
        case.works("a.c libx.so");
    });
    cases.add("zdebug_sections_are_decompressed", |case| {
        let fields: String = (0..50).map(|number| format!("long repeated_field_{number};")).collect();
        case.write("a.c", format!("struct wide {{ {fields} }} wide; {MAIN}"));
        case.run("cc -g -c a.c; objcopy --compress-debug-sections=zlib-gnu a.o old.o");
        assert!(case.elf("old.o").occurrences(".zdebug_info") > 0);
        case.works("old.o");
        case.shows("readelf -SW --debug-dump=info a.out", &["repeated_field_49", "!zdebug", "!Warning"]);
    });
    cases.only_on("x86_64").add("no_unwind_records_still_have_an_end", |case| {
        case.write(
            "a.s",
            r#".globl _start; _start: mov records(%rip), %edi; mov $60, %eax; syscall
            .section .eh_frame, "a", @progbits; records: .long 0
            .section .gcc_except_table, "a"; .long -1, -1, -1, -1"#,
        );
        case.run("cc -c a.s; ld a.o; run ./a.out");
    });
    cases.unlike(&["lld"]).add("a_partial_link_keeps_excluded_sections_apart", |case| {
        case.write("a.c", MAIN).write("kept.s", r#".section .words, "a"; .ascii "for the program""#);
        case.write("excluded.s", r#".section .words, "ae"; .ascii "for the tools""#);
        case.run("cc -c kept.s excluded.s; ld -r excluded.o kept.o -o both.o");
        assert_eq!(case.elf("both.o").occurrences("for the tools"), 1);
        case.works("a.c both.o");
        assert_eq!(case.elf("a.out").section(".words").data, b"for the program");
    });
    cases.add("a_section_without_flags_keeps_its_labels", |case| {
        case.write("a.s", ".globl _start; _start: nop; .section .header; .long 0; magic: .long 7\n");
        case.write("s.ld", "SECTIONS { .text 0x8000 : { *(.header) *(.text) } }");
        case.run("cc -c a.s; ld -T s.ld a.o");
        assert_eq!(case.elf("a.out").symbol("magic"), 0x8004);
    });
    cases.unlike(&["lld"]).add("link_once_sections_are_kept_once", |case| {
        let copy =
            |value| format!(r#"__attribute__((section(".gnu.linkonce.d.answer"))) int answer = {value};"#);
        case.write("a.c", "extern int answer; int main(void) { return answer != 42; }");
        case.write("first.c", copy(42)).write("second.c", copy(1));
        case.run("cc -c a.c first.c second.c; ld -r first.o second.o -o both.o");
        case.works("a.o first.o second.o");
        case.works("a.o both.o second.o");
    });
    cases.add("unloaded_sections_of_an_unknown_type_are_joined", |case| {
        let section = |text| format!(".section .profile, \"\", @0x6fff1234; .ascii \"{text}\"\n");
        case.write("a.c", MAIN).write("one.s", section("one")).write("two.s", section("two"));
        case.works("a.c one.s two.s");
        let profile = case.elf("a.out").section(".profile");
        assert_eq!((profile.kind, &profile.data[..]), (0x6fff_1234, &b"onetwo"[..]));
    });
    cases.unlike(&["lld"]).add("annobin_notes_share_one_section", |case| {
        let note = |name| {
            format!(".section .gnu.build.attributes.{name}, \"\", @note; .balign 4; .long 0, 0, 256\n")
        };
        case.write("a.c", MAIN).write("notes.s", note("hot") + &note("cold"));
        case.works("a.c notes.s");
        assert_eq!(case.elf("a.out").section(".gnu.build.attributes").size, 24);
    });
}
