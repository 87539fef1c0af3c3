//! The linker script grammar.

use super::*;

const FIRMWARE: &str = r#"/* Démarrage */ OUTPUT_FORMAT("a", "big", "little") OUTPUT_ARCH(i386:x86-64)
ENTRY(reset) EXTERN(a b) SEARCH_DIR("=/lib");
MEMORY { ROM (rx) : ORIGIN = 0x1000, LENGTH = 64K
  RAM (w!x) : org = ORIGIN(ROM) + LENGTH(ROM) len = 1M }
REGION_ALIAS("DATA", RAM)
PHDRS { code PT_LOAD FILEHDR PHDRS FLAGS(5); other 0x6474e551 AT(4); }
SECTIONS {
  .text 0x1000 : ALIGN(4) SUBALIGN(2) { KEEP(*(SORT(.vectors.*))) INCLUDE text.ld
    . = ALIGN(8); LONG(1) FILL(0x90) ASCIZ "a\n\101" PROVIDE_HIDDEN(end = .); SORT(CONSTRUCTORS) } >ROM :code =0x0090
  /DISCARD/ : { *(.comment) }
  .data : { lib/*.a:(.data, .data.*) } >RAM AT>ROM
  .bss (NOLOAD) : AT(ADDR(.data)) { *(COMMON) }
  OVERLAY 0x100 : AT(0x200) { .a { a.o(.text) } .b { b.o } }
  ASSERT(. < 2M ? 1 : 0, "too big")
}
VERSION { V1 { global: a*; extern "C++" { "f(int)" }; local: *; }; }
"#;

fn sections(text: &str) -> Vec<OutputSection> {
    let statements = attempt(text).unwrap().commands.into_iter().flat_map(|command| match command {
        Command::Sections { statements, .. } => statements,
        _ => Vec::new(),
    });
    statements
        .filter_map(|item| if let Statement::Section(section) = item { Some(*section) } else { None })
        .collect()
}

fn input(text: &str) -> InputSections {
    match &sections(&format!("SECTIONS {{ .a : {{ {text} }} }}"))[0].contents[..] {
        [Content::Input(input)] => input.clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn output_sections() {
    let [text, discard, data, bss, a, b] = &sections(FIRMWARE)[..] else { panic!() };
    let number = |number| Some(Expression::Number(number));
    assert_eq!([&text.address, &text.align, &text.subalign], [&number(0x1000), &number(4), &number(2)]);
    assert_eq!((&text.segments[..], &text.fill), (&["code".into()][..], &Some(Fill::Bytes(vec![0, 0x90]))));
    assert_eq!((text.contents.len(), &text.contents[5]), (7, &Content::Bytes(b"a\nA\0".into())));
    assert_eq!(text.contents[1], Content::Input(input("*(.text)")));
    assert!(discard.is_discard() && bss.no_load && bss.address.is_none());
    assert_eq!((data.region.as_deref(), data.load_region.as_deref()), (Some("RAM"), Some("ROM")));
    assert_eq!(data.location.to_string(), "s.ld:11:3");
    assert_eq!((&a.address, &a.load_address), (&number(0x100), &number(0x200)));
    assert_eq!(b.address, Some(Expression::Section(SectionProperty::Address, ".a".into())));
}

#[test]
fn top_level_commands() {
    let commands = attempt(FIRMWARE).unwrap().commands;
    assert_eq!(
        commands[..2],
        [Command::OutputFormat("little".into()), Command::OutputArch("i386:x86-64".into())]
    );
    let (Command::Memory(regions), Command::ProgramHeaders(headers)) = (&commands[5], &commands[7]) else {
        panic!()
    };
    assert_eq!(regions[0].length, Expression::Number(65536));
    assert!(
        regions[1].accepted.writable && regions[1].rejected.executable && !regions[1].accepted.executable
    );
    assert!(headers[0].holds_file_header && headers[1].kind == 0x6474e551);
}

#[test]
fn scripts_that_stand_in_for_libraries() {
    let script = attempt("GROUP ( /lib/libc.so.6, AS_NEEDED ( \"a b.so\" ) -lgcc )").unwrap();
    let expected = [("/lib/libc.so.6", false, false), ("a b.so", false, true), ("gcc", true, false)]
        .map(|(name, is_library, as_needed)| ScriptInput { name: name.into(), is_library, as_needed });
    assert_eq!(script.commands, [Command::Inputs(expected.into())]);
}

#[test]
fn input_section_descriptions() {
    let sorted = input("KEEP (SORT(*)(SORT_BY_ALIGNMENT(SORT_BY_NAME(EXCLUDE_FILE(*a.o *b?.o) .x.*)) .y))");
    assert!(sorted.keep && sorted.sort_files && sorted.file.matches_everything());
    assert_eq!(sorted.patterns[0].sort, [SortKey::Alignment, SortKey::Name]);
    assert!(sorted.patterns.iter().map(|pattern| pattern.excluded_files.len()).eq([2, 0]));
    assert!(
        input("EXCLUDE_FILE(a.o) *(.x .y)").patterns.iter().all(|pattern| pattern.excluded_files.len() == 1)
    );
    let flagged = input("INPUT_SECTION_FLAGS(SHF_ALLOC & !SHF_WRITE) *(.x)");
    assert_eq!((flagged.with_flags, flagged.without_flags), (2, 1));
    for (pattern, expected) in
        [("a.o", [true, true]), (":a.o", [true, false]), ("*x.a:", [false, true]), ("y.a:a.o", [false; 2])]
    {
        assert_eq!(
            [None, Some(&b"libx.a"[..])].map(|archive| input(pattern).file.matches(b"a.o", archive)),
            expected
        );
    }
}

#[test]
fn insert_takes_the_sections_before_it() {
    let script =
        attempt("SECTIONS { .a : {} } SECTIONS { .b : {} } INSERT AFTER .text; SECTIONS { .c : {} }")
            .unwrap();
    let [Command::Sections { statements, insert }, Command::Sections { insert: None, .. }] =
        &script.commands[..]
    else {
        panic!()
    };
    assert_eq!((statements.len(), insert), (2, &Some(Insert::After(".text".into()))));
}

#[test]
fn layout_of_the_text_does_not_matter() {
    let saved_elsewhere = format!("\u{feff}{}", FIRMWARE.replace('\n', "\r\n").replace("  ", "\t"));
    assert_eq!(attempt(saved_elsewhere), attempt(FIRMWARE));
    assert_eq!(
        attempt("a+=b-1;SECTIONS{.x:{.=4;}}").unwrap(),
        attempt("a = a + (b - 1); SECTIONS { .x : { . = 4; } }").unwrap()
    );
}

#[test]
fn gnu_lds_own_scripts_parse() {
    for kind in ["-no-pie", "-pie", "-shared", "-r"] {
        let output = std::process::Command::new("ld.bfd").args([kind, "--verbose"]).output().unwrap();
        let output = String::from_utf8(output.stdout).unwrap();
        let script = output.split("=".repeat(50).as_str()).nth(1).unwrap();
        assert!(sections(script).iter().any(|section| section.name == ".bss"));
    }
}

#[test]
fn errors_have_line_and_column() {
    for (text, expected) in [
        ("/* é */ SECTION {}", "s.ld:1:9: expected a linker script command, found 'SECTION'"),
        ("SECTIONS {\r\n .a { } }", "s.ld:2:5: expected ':', found '{'"),
        ("SECTIONS { .a : { *(.a)", "s.ld:1:24: expected '}', found the end of the file"),
        ("a = 1 /* open", "s.ld:1:7: expected ';', found a comment that is never closed"),
        (
            "a = 0x10000000000000000;",
            "s.ld:1:5: expected a number that fits in 64 bits, found '0x10000000000000000'",
        ),
        ("INCLUDE bad.ld", "bad.ld:2:6: expected an expression, found ';'"),
        ("INCLUDE self.ld", "self.ld:1:1: self.ld includes itself"),
        ("INCLUDE 40", "9:1:1: INCLUDE is nested more than 32 deep"),
    ] {
        assert_eq!(headline(attempt(text)), expected);
    }
    assert_eq!(attempt("\ta = ;\r\n").unwrap_err().diagnostics()[0].notes, ["\ta = ;\n\t    ^"]);
}

#[test]
fn limits_stop_runaway_scripts() {
    assert!(headline(attempt("INCLUDE 30")).contains("more than 10000 files"));
    for piece in ["(", "-", "1?", "1?1:", "ALIGN(", "1+", "1||1&&1|1^1&1==1<1<<1+1*("] {
        assert!(headline(attempt(format!("a = {}", piece.repeat(100_000)))).contains("more than"), "{piece}");
    }
}

#[test]
fn damaged_scripts_never_panic() {
    let mut random = fastrand::Rng::with_seed(2);
    let accepted = (0..3000).filter(|_| attempt(mutate(FIRMWARE, &mut random)).is_ok()).count();
    assert!((100..2900).contains(&accepted), "{accepted}");
}
