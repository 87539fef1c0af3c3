//! The options that help to find out what a link did, or to make it again elsewhere.

use crate::harness::*;

/// Assembles `NAME.o`, which defines `NAME` and refers to `uses`.
fn object(case: &Case, name: &str, uses: &str) {
    let source =
        format!(".section .data.{name},\"aw\"\n.globl {name}\n.type {name},%object\n{name}: .quad {uses}\n");
    case.write(&format!("{name}.s"), source)
        .run(&format!("$triple-as {name}.s -o {name}.o; ar rc {name}.a {name}.o"));
}

fn chain(case: &Case) {
    for (name, uses) in [("top", "middle"), ("middle", "low"), ("low", "0")] {
        object(case, name, uses);
    }
}

pub fn add(cases: &mut Cases) {
    cases.unlike(&["bfd"]).add("backward_references_are_those_that_gnu_ld_refuses", |case| {
        chain(case);
        case.run("cp low.a other.a; ar rcT thin.a low.o");
        for (inputs, is_backward) in [
            ("top.o middle.a low.a", false),
            ("top.o low.a middle.a", true),
            ("middle.a top.o low.a", true),
            ("top.o low.a middle.a low.a", false),
            ("top.o low.a middle.a other.a", false),
            ("top.o --start-group low.a middle.a --end-group", false),
            ("top.o thin.a middle.a", true),
            ("top.o --start-group thin.a middle.a --end-group", false),
        ] {
            let said = case.run(&format!("ld -e top --warn-backrefs {inputs} 2>&1"));
            let is_refused = case.attempt(&format!("$triple-ld.bfd -e top {inputs}")).code != Some(0);
            assert_eq!(
                [said.contains("backward reference"), is_refused],
                [is_backward; 2],
                "{inputs}: {said}"
            );
        }
        let link = "ld -e top --warn-backrefs top.o";
        case.shows(&format!("{link} low.a middle.a"), &["low in middle.a(middle.o) refers to low.a(low.o)"]);
        case.shows(&format!("{link} low.a middle.a --warn-backrefs-exclude='l*.a'"), &["!backward"]);
        case.shows(&format!("{link} --start-lib low.o middle.o --end-lib"), &["!backward"]);
    });
    cases.unlike(&["bfd"]).add("why_a_symbol_is_live", |case| {
        chain(case);
        object(case, "lost", "low");
        let said = case.run("ld -e top --gc-sections --why-live='lo*' lost.o low.o middle.o top.o");
        let chain = "live symbol: low.o:(low)\n>>> referenced by: middle.o:(middle)\n>>> referenced by: top.o:(top) (";
        check(&said, &[chain, "entry point", "!lost"]);
    });
    cases.unlike(&["bfd", "lld"]).add("an_archive_reproduces_the_link_elsewhere", |case| {
        case.write("work/a.c", "extern char _binary_odd__name_size[]; int f(void); int main(void) { return f() != 42; }");
        case.write("work/f.c", "int g(void); int f(void) { return g(); }").write("work/g.c", "int g(void) { return 42; }");
        case.write("work/h.c", "int h = 1;").write("work/odd \"name", "bytes").write("work/v.map", "{ global: main; };");
        case.write("work/s.ld", "SECTIONS { .mine : { ../work/a.o(.text) } } INSERT AFTER .text;");
        case.run(
            r#"export RELINK_INCREMENTAL=0; cd work; mkdir deep; cc -c a.c h.c; ar rcT thin.a "$PWD/h.o"
            library g g.c; library f f.c -L. -lg; mv libg.so deep
            LD_RUN_PATH=/run LD_LIBRARY_PATH=$PWD/deep cc ../work/a.o ./libf.so -T s.ld -u h thin.a -o "$PWD/app" \
                -Wl,-rpath-link,deep,--version-script=v.map,-z,noexecstack,-Map="$PWD/map",--reproduce=../pack.tar \
                -Wl,-b,binary,'odd "name',-b,default
            cd ..; mv work/app first; rm -r work; mkdir far; cd far; tar xf ../pack.tar; cd pack
            ld @response.txt; cmp app ../../first; test -s map; test -s version.txt
            find . -name 'crt1.o' -delete -o -name 'Scrt1.o' -delete"#,
        );
        case.fails("cd far/pack; ld @response.txt", &["crt1.o"]);
    });
    cases.unlike(&["bfd", "lld"]).add("local_symbols_in_the_map", |case| {
        case.write("a.s", ".text\n.zero 4\nmine: .long 0\n").run("cc -c a.s");
        case.shows("ld -e 0 -Ttext=0x1000 a.o -M --print-map-locals", &["01004                (local) mine"]);
        case.shows("ld -e 0 a.o -M", &["!mine"]);
    });
    cases.unlike(&["lld"]).add("the_map_of_a_partial_link", |case| {
        case.write("a.s", ".data\n.zero 8\n").write("b.s", ".data\n.zero 4\n.globl x\nx: .long 0\n");
        let map = case.run("cc -c a.s b.s; ld -r a.o b.o -Map=map --print-memory-usage; tr -s ' ' < map");
        let rows = [
            "\n.data 0x0000000000000000 0x10\n",
            " .data 0x0000000000000008 0x8 b.o\n 0x000000000000000c x\n",
        ];
        check(&map, &[rows[0], rows[1], "Memory region"]);
    });
    cases.unlike(&["bfd", "lld"]).add("relative_relocations_are_listed", |case| {
        case.write("a.s", ".data\n.balign 8\nhere: .quad here, 0, here\n").run("cc -c a.s");
        for packing in ["", "-z pack-relative-relocs"] {
            let said = case.run(&format!("ld -shared -Tdata=0x40000 -z report-relative-reloc {packing} a.o"));
            check(&said, &["at 0x40000 in a.o:(.data)", "at 0x40010 in a.o:(.data)", "!0x40008"]);
        }
    });
    cases.unlike(&["lld"]).add("a_script_advises_on_errors", |case| {
        object(case, "top", "_Z4gonev");
        case.write("advise", "#!/bin/sh\necho \"advice $1 $2\" >&2\n").run("chmod +x advise");
        case.fails("ld -e top --error-handling-script=./advise top.o", &["advice undefined-symbol _Z4gonev"]);
        case.fails("ld -e top --error-handling-script=./advise top.o -lgone", &["advice missing-lib -lgone"]);
    });
    cases.only_on("x86_64").unlike(&["bfd", "lld"]).add("reports_of_properties", |case| {
        case.write("a.s", "nop").run("cc -c a.s; ld -r -z x86-64-v3 -z lam-u57 a.o -o marked.o");
        case.shows("ld -e 0 -z isa-level-report=needed marked.o", &["marked.o: ISA needed: x86-64-v3"]);
        case.shows("ld -e 0 -z lam-report=warning marked.o", &["LAM_U48", "!LAM_U57"]);
        case.fails("ld -e 0 -z lam-u57-report=error a.o", &["a.o", "LAM_U57"]);
    });
}
