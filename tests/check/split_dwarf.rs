//! Debug info in `.dwo` files and `.dwp` packages.

use crate::case::{Case, Cases};

const PHRASES: [&str; 3] =
    ["`Config`", "config.h:2 in obj/a.o has 4 bytes", "config.h:2 in obj/other.o has 16 bytes"];

/// obj/other.o disagrees with obj/a.o, and obj/b.o agrees.
fn compile(case: &Case, flags: &str) {
    case.write("config.h", "\nstruct Config {\n#ifdef OTHER\nlong trace;\n#endif\nint level; };")
        .write("user.cpp", "#include \"config.h\"\nint USER(Config config) { return config.level; }");
    case.build(&format!(
        "rm -rf obj; mkdir obj
         for name in a b other; do
             $CXX -g -gsplit-dwarf {flags} -fPIC -DUSER=$name -D${{name^^}} -c user.cpp -o obj/$name.o
         done"
    ));
}

/// GNU's `dwp` knows only DWARF 4, and `llvm-dwp` can loop forever on gcc's DWARF 5.
fn packable_versions(case: &Case) -> &'static [&'static str] {
    if case.is_clang() { &["-gdwarf-4", "-gdwarf-5"] } else { &["-gdwarf-4"] }
}

pub fn add(cases: &mut Cases) {
    cases.test("split_dwarf::dwo", |case| {
        for flags in [
            "-gdwarf-4",
            "-gdwarf-5 -O2 -gz",
            "-gdwarf-4 -fdebug-types-section",
            "-gdwarf-5 -fdebug-types-section",
        ] {
            compile(case, flags);
            case.finds("obj/a.o obj/other.o", "class-layout", &PHRASES).is_quiet("obj/a.o obj/b.o");
        }
    });
    cases.test("split_dwarf::archives_libraries_and_moved_builds", |case| {
        compile(case, "");
        case.build(
            "mkdir lib; ar rc lib/libother.a obj/other.o; $CXX -shared obj/other.o -o lib/libother.so",
        );
        case.finds("obj/a.o --whole-archive lib/libother.a", "class-layout", &["(other.o) has 16 bytes"]);
        case.finds("obj/a.o lib/libother.so", "class-layout", &["libother.so has 16 bytes"]);
        case.build("mv obj moved").finds("moved/a.o moved/other.o", "class-layout", &[]);
    });
    cases.test_with("split_dwarf::packages", &["llvm-dwp-22", "dwp"], |case| {
        for &flags in packable_versions(case) {
            compile(case, flags);
            let tool = if flags == "-gdwarf-4" { "dwp" } else { "llvm-dwp-22" };
            case.build(&format!("{tool} obj/*.dwo -o program.dwp; rm obj/*.dwo"));
            case.finds("obj/a.o obj/other.o -o program", "class-layout", &PHRASES)
                .is_quiet("obj/a.o obj/b.o");
        }
    });
    cases.test_with("split_dwarf::type_units_in_packages", &["llvm-dwp-22"], |case| {
        for flags in packable_versions(case) {
            compile(case, &format!("{flags} -fdebug-types-section"));
            case.build(
                "mkdir -p lib; $CXX -shared obj/other.o -o lib/libother.so
                 llvm-dwp-22 obj/other.dwo -o lib/libother.so.dwp; llvm-dwp-22 obj/[ab].dwo -o program.dwp; rm obj/*.dwo",
            );
            case.finds("obj/a.o lib/libother.so", "class-layout", &PHRASES[..2]).is_quiet("obj/a.o obj/b.o");
        }
    });
    cases.test("split_dwarf::missing_stale_or_damaged", |case| {
        compile(case, "");
        // Were the file of another compilation read, it would show a clash.
        for change in
            ["cp obj/other.dwo obj/b.dwo", "truncate -s 200 obj/b.dwo", ": > obj/b.dwo", "rm obj/b.dwo"]
        {
            let report = case.build(change).run("relink check obj/a.o obj/b.o");
            assert!(
                report.contains("split debug info in obj/b.o: no .dwo or .dwp file matches it"),
                "{report}"
            );
        }
    });
}
