//! `-r` and `--emit-relocs`: outputs that keep their relocations.

use crate::harness::*;

pub fn add(cases: &mut Cases) {
    cases.each("partial_links_link_again", &[PIE, STATIC], |case| {
        let shared = "inline int next() { static int n; return ++n; } extern thread_local int local;";
        case.write(
            "a.cc",
            format!(
                "{shared} thread_local int local = 38; static int start = next(); \
            const char *word() {{ return \"word\"; }}"
            ),
        );
        case.write("b.cc", format!("{shared} void raise() {{ throw local + next(); }}"));
        case.write(
            "c.cc",
            format!(
                "{shared} void raise(); const char *word();
            int main() {{ try {{ raise(); }} \
            catch (int n) {{ return n + next() != 43 || word()[3] != 'd'; }} return 1; }}"
            ),
        );
        case.run(
            "cxx $FLAGS -g -O1 -ffunction-sections -c a.cc b.cc c.cc; ld -r a.o b.o -o ab.o; \
            cxx $FLAGS ab.o c.o -Wl,--gc-sections; run ./a.out",
        );
        case.shows(&format!("addr2line -e a.out {:x}", case.elf("a.out").symbol("_Z5raisev")), &["b.cc:1"]);
    });
    cases.add("symbols_keep_their_kinds", |case| {
        case.write(
            "a.c",
            r#"int common; int undefined(void); __attribute__((weak)) int weak(void);
            __attribute__((visibility("hidden"))) int hidden(void) { return undefined() + weak(); }"#,
        );
        case.shows(
            "cc -fcommon -c a.c; ld -r a.o -o r.o; nm r.o",
            &["C common", "U undefined", "w weak", "T hidden"],
        );
    });
    cases.add("groups_survive_once", |case| {
        let shared = "struct A { A() {} virtual ~A() {} }; inline int next() { static int n; return ++n; }";
        for name in ["a", "b"] {
            case.write(&format!("{name}.cc"), format!("{shared} int {name}() {{ A a; return next(); }}"));
        }
        case.write("c.cc", format!("{shared} int a(), b(); int main() {{ A c; return a() + b() + next() != 6; }}"));
        case.run("cxx -g -c a.cc b.cc c.cc; ld -r a.o b.o -o ab.o; ld -r --force-group-allocation a.o b.o -o flat.o");
        let count = |file: &str, listing: &str, text| case.run(&format!("readelf {listing} {file}")).matches(text).count();
        assert_eq!(count("ab.o", "-g", "COMDAT group"), count("a.o", "-g", "COMDAT group"));
        assert_eq!(count("flat.o", "-g", "COMDAT group"), 0);
        // Whichever copy wins, and whoever links it.
        case.run("cxx c.o ab.o; run ./a.out; cxx ab.o c.o; run ./a.out; $triple-g++ c.o ab.o; run ./a.out");
    });
    cases.unlike(&["lld"]).add("unwind_records_of_dropped_groups_go", |case| {
        case.write("a.cc", "inline int f() { return 1; } int NAME() { return f(); }");
        case.run("cxx -c -DNAME=a a.cc; cxx -c -DNAME=b a.cc -o b.o; ld -r a.o b.o -o r.o");
        assert_eq!(case.run("readelf --debug-dump=frames r.o").matches(" FDE ").count(), 3);
    });
    cases.add("strings_and_locals_keep_apart", |case| {
        case.write("a.c", "static int n = N; const char *NAME(void) { return n++ == N ? TEXT : \"\"; }");
        case.write(
            "m.c",
            "const char *a(void), *b(void); int main(void) { return *a() != 'x' || *b() != 'y'; }",
        );
        case.run(
            r#"cc -O2 -c -DN=1 -DNAME=a -DTEXT='"x"' a.c; cc -O2 -c -DN=2 -DNAME=b -DTEXT='"y"' a.c -o b.o"#,
        );
        for flags in ["", "-X", "-x"] {
            case.run(&format!("ld -r {flags} a.o b.o -o r.o"));
            case.works("m.c r.o");
        }
    });
    cases.add("commons_grow_or_get_room", |case| {
        case.write("a.c", "char x[4];").write("b.c", "char x[64] __attribute__((aligned(32)));");
        case.run("cc -fcommon -c a.c b.c; ld -r a.o b.o -o r.o; ld -r -d a.o b.o -o d.o");
        case.shows("readelf -sW r.o", &["0000000000000020    64 OBJECT  GLOBAL DEFAULT  COM x"]);
        case.shows("nm -S d.o", &["0000000000000040 B x"]);
    });
    cases.add("archives_give_only_what_is_needed", |case| {
        case.write("a.c", CALLS_F)
            .write("f.c", F)
            .write("s.c", "void _start(void) {}")
            .write("u.c", "int u;");
        case.run("cc -c a.c f.c s.c u.c; ar rc libx.a f.o s.o u.o; library x f.c");
        case.shows("ld -r a.o -L. -lx -u u -o r.o; nm r.o", &["T f", " u\n", "!_start", "!_init"]);
    });
    cases.add("kernel_module_script", |case| {
        case.write(
            "a.c",
            r#"#define IN(name) __attribute__((section(name), used))
            IN("___ksymtab+b") char b = 'b'; IN("___ksymtab+a") char a = 'a'; IN(".discard.x") int gone;
            IN("tags") int tag = 1; IN(".modinfo") const char info[] = "license=GPL";
            int one(void) { return 1; } int two(void) { return one(); }"#,
        );
        case.write(
            "module.lds",
            "SECTIONS { /DISCARD/ : { *(.discard .discard.*) }
            __ksymtab 0 : ALIGN(8) { *(SORT(___ksymtab+*)) }
            __kcrctab 0 : { *(SORT(___kcrctab+*)) }
            .plt 0 : { BYTE(7) }
            .tags 0 : { BYTE(1) . = ALIGN(16); start_tags = .; KEEP(*(tags)) stop_tags = .; }
            .text : { *(.text .text.[0-9a-zA-Z_]*) } }",
        );
        case.run(
            "cc -ffunction-sections -c a.c; ld -r --build-id=sha1 -z noexecstack -T module.lds a.o -o a.ko",
        );
        let module = case.elf("a.ko");
        assert_eq!(module.section("__ksymtab").data, b"ab");
        assert_eq!(module.section(".plt").data, [7]);
        assert_eq!([module.symbol("start_tags"), module.symbol("stop_tags")], [16, 20]);
        assert!(module.has_section(".modinfo") && module.has_section(".rela.text"));
        assert!(![".discard.x", ".text.one", "__kcrctab"].iter().any(|name| module.has_section(name)));
        assert!(module.build_id().unwrap().iter().any(|&byte| byte != 0));
    });
    cases.add("more_sections_than_a_header_can_count", |case| {
        let section = |n| format!(".section .data.s{n},\"aw\"\n.globl s{n}\ns{n}: .long {n}\n");
        case.write("a.s", (0..66_000).map(section).collect::<String>() + ".section .note.GNU-stack\n");
        case.write(
            "m.c",
            "extern int s5, s65400, s65999; int main(void) { return s5 + s65400 + s65999 != 131404; }",
        );
        case.run("cc -c a.s m.c; ld -r a.o m.o -o r.o; ld -r r.o -o again.o");
        case.shows("readelf -h again.o", &["Number of section headers:         0 (660"]);
        case.works("again.o");
    });
    cases.needs("clang-22").add("dependent_sections_follow_their_code", |case| {
        case.write("a.c", "int unused(void) { return 1; } int main(void) { return 0; }");
        case.run("clang -ffunction-sections -fpatchable-function-entry=1 -c a.c; ld -r a.o -o r.o");
        case.works("r.o -Wl,--gc-sections");
        assert_eq!(case.elf("a.out").section("__patchable_function_entries").size, 8);
    });
    cases.add("garbage_is_collected_from_roots", |case| {
        case.write("a.c", format!("{F} int absent(void); int unused(void) {{ return absent(); }} {CALLS_F}"));
        case.shows(
            "cc -g -ffunction-sections -c a.c; ld -r --gc-sections -u main a.o -o r.o; nm r.o",
            &["T f", "T main", "!unused"],
        );
        case.works("r.o");
    });
    cases.unlike(&["bfd", "lld"]).add("the_same_bytes_on_any_threads", |case| {
        case.write(
            "a.cc",
            "#include <string>\nbool f(const char *text) { return std::string(text) == \"a\"; }",
        );
        case.run(
            "cxx -g -c a.cc; for n in 1 4; do
                ld -r --build-id --threads=$n a.o --whole-archive $(cxx -print-file-name=libstdc++.a) -o $n.o
            done; cmp 1.o 4.o",
        );
    });
    cases.unlike(&["bfd", "lld"]).add("what_cannot_be_done_is_refused", |case| {
        case.write("f.c", F).run("cc -c f.c; cp f.o g.o; library f f.c");
        case.fails("ld -r f.o g.o", &["duplicate symbol: f"]);
        case.fails("ld -r f.o libf.so", &["libf.so", "shared library"]);
        case.fails("ld -r --icf=all f.o", &["-r and --icf"]);
        case.fails("ld -r --gc-sections f.o", &["would keep nothing"]);
    });
    cases.add("emit_relocs", |case| {
        case.write("a.c", CALLS_F).write("f.c", F).works("a.c f.c -Wl,--emit-relocs");
        let listing = case.run("readelf -rW a.out");
        let call = listing.lines().find(|line| line.contains(" f ")).unwrap();
        let site = u64::from_str_radix(&call[..16], 16).unwrap();
        assert!((1..32).contains(&(site - case.elf("a.out").symbol("main"))));
    });
}
