//! The tables of macros that `gcc -g3` writes.

use crate::harness::*;

pub fn add(cases: &mut Cases) {
    const FORMS: &[Variant] = &[("dwarf5", "-Wl,--gc-sections"), ("dwarf4_zdebug", "-gdwarf-4 -gz=zlib-gnu")];
    cases.unlike(&["lld"]).native().needs("gdb").each("units_share_their_headers", FORMS, |case| {
        case.write("h.h", "#define ANSWER 42\n#define OTHER 1\n")
            .write("a.c", format!("#include \"h.h\"\n{CALLS_F}"))
            .write("f.c", format!("#define OWN 1\n#include \"h.h\"\n{F}"))
            .run("cc $FLAGS -g3 -c a.c f.c; ld -r a.o f.o -o both.o");
        for inputs in ["both.o", "a.o f.o -Wl,-Map=map,--cref", "a.o f.o"] {
            case.run(&format!("cc ${{FLAGS/-gz=zlib-gnu}} {inputs}"));
            case.shows(
                "gdb -nx -batch -ex 'list f' -ex 'info macro ANSWER' -ex 'info macro OWN' -ex 'info macro __STDC__' \
                    -ex 'list main' -ex 'info macro ANSWER' a.out",
                &["f.c:2\n#define ANSWER 42", "f.c:1\n#define OWN 1", "-D__STDC__=1", "a.c:1\n#define ANSWER 42"],
            );
        }
        assert_eq!(case.run("readelf --debug-dump=macro a.out | grep -c -e '__STDC__ 1' -e ANSWER"), "2\n");
        case.shows("nm -a a.out; cat map", &["!wm4."]);
    });
}
