//! Libraries that reach a link in unusual ways: named by an object, or inside an archive.

use crate::harness::*;

/// What `#pragma comment(lib)` becomes.
fn naming(libraries: &[&str]) -> String {
    let names: String = libraries.iter().map(|name| format!(r#".string \"{name}\"; "#)).collect();
    format!(r#"__asm__(".pushsection .deplibs, \"MS\", %0x6fff4c04, 1; {names} .popsection");"#)
}

pub fn add(cases: &mut Cases) {
    cases.needs("clang-22").unlike(&["bfd", "lld"]).add("named_by_objects", |case| {
        let pragmas = "#pragma comment(lib, \"first\")\n#pragma comment(lib, \"absent\")\n";
        case.write("a.c", format!("{pragmas}{CALLS_F}"))
            .write(
                "f.c",
                format!("{} int g(void); int f(void) {{ return g(); }}", naming(&["second.a", "unused"])),
            )
            .write("g.c", "int g(void) { return 42; }")
            .write("unused.c", "");
        case.run(
            "clang -c a.c; cc -c f.c g.c; ar rcs libfirst.a f.o; mkdir sub; ar rcs sub/second.a g.o
            library unused unused.c; ld -r a.o -o partial.o",
        );
        for object in ["a.o", "partial.o"] {
            case.works(&format!("{object} -L. -Lsub -Wl,--dependency-file=rule"));
            case.shows("cat rule; readelf -d a.out", &["sub/second.a", "![libunused.so]"]);
        }
        case.fails("cc a.o -L. -Lsub -Wl,--no-dependent-libraries", &["undefined symbol: f"]);
    });
    cases.unlike(&["bfd", "lld"]).add("an_edit_comes_to_need_one", |case| {
        case.write("f.c", F).run("library f f.c");
        let link = |body: &str| {
            case.write("a.c", format!("{} int f(void); int g(void) {{ return {body}; }}", naming(&["f"])));
            case.run("cc -fPIC -c a.c; RELINK_LOG=log ld -shared --incremental --verify-update a.o -L.; readelf -d a.out")
        };
        link("1");
        check(&link("22"), &["!libf.so"]);
        case.assert_linked(&[Update]);
        check(&link("f()"), &["[libf.so]"]);
        case.assert_linked(&[Full("a link that needs a library which only an object names cannot be updated")]);
    });
    cases.unlike(&["lld"]).add("inside_an_archive", |case| {
        case.write("a.c", MAIN).write("f.c", F).write("unused.c", "int unused;");
        case.run("library f f.c; library unused unused.c; ar rcs all.a libunused.so libf.so; cc -c a.c");
        case.works("a.o all.a");
        case.write("a.c", CALLS_F).run("cc -c a.c; RELINK_LOG=log cc a.o all.a; run ./a.out");
        case.shows("readelf -d a.out", &["[libf.so]", "!libunused"]);
        if case.has_updates {
            case.assert_linked(&[Full("a shared library in an archive cannot be updated")]);
        }
        case.fails("ld a.o -e main -static all.a", &["attempted static link", "libf.so"]);
    });
}
