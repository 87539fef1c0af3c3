//! Which files a search for inputs finds.

use crate::harness::*;

/// Makes `near/` like `far/`, but for a CPU that does not exist: byte 18 of an ELF file starts `e_machine`.
const SPOIL: &str =
    "spoil() { cp far/$1 near; printf '\\167' | dd of=near/$1 bs=1 seek=18 conv=notrunc status=none; }";

pub fn add(cases: &mut Cases) {
    cases.unlike(&["lld"]).add("libraries_for_other_cpus_are_passed_over", |case| {
        case.write("f.c", F).write("a.c", CALLS_F);
        case.write("near/libscript.so", "OUTPUT_FORMAT(elf32-i386) GROUP(absent.so)");
        case.write("far/libscript.so", "INPUT(libf.so)").write("names.ld", "INPUT(libf.so)");
        case.run(&format!(
            "{SPOIL}; cc -c -fPIC a.c f.c; mv f.o far; ld -shared far/f.o -o far/libf.so
            spoil f.o; spoil libf.so; ar rcST near/libthin.a near/f.o; ar rcT far/libthin.a far/f.o"
        ));
        for input in ["-lf", "-lscript", "-lthin", "names.ld"] {
            case.run(&format!("ld -e main a.o -Lnear -Lfar {input}"));
        }
    });
    cases.unlike(&["lld"]).add("dependencies_for_other_cpus_are_passed_over", |case| {
        case.write("f.c", "int g(void); int f(void) { return g(); }").write("a.c", CALLS_F);
        case.write("g.c", "int main(void); int g(void) { return main(); }");
        case.run(&format!(
            "{SPOIL}; mkdir near far; cc -c -fPIC a.c f.c g.c; ld -shared g.o -o far/libg.so; spoil libg.so
            ld -shared f.o -Lfar -lg -o libf.so; ld -e main a.o libf.so -rpath-link near:far"
        ));
        assert_eq!(case.exports("a.out"), ["main"]);
    });
    cases.unlike(&["lld", "bfd"]).add("a_thin_archive_holds_an_ordinary_one", |case| {
        case.write("a.c", CALLS_F).write("f.c", "int g(void); int f(void) { return g(); }");
        case.write("unused.c", "int missing(void); int unused(void) { return missing(); }");
        case.run("cc -c a.c f.c unused.c; mkdir sub");
        // With updates on, the second link follows a change to the inner archive.
        for (value, status) in [(42, "0"), (7, "1")] {
            case.write("g.c", format!("int g(void) {{ return {value}; }}"));
            let script =
                "cc -c g.c; rm -f thin.a; ar rc sub/inner.a unused.o g.o; ar rcT thin.a sub/inner.a f.o
                cc a.o thin.a; run ./a.out && printf 0 || printf $?";
            assert_eq!(case.run(script), status);
        }
        case.fails("ar r sub/inner.a a.o; cc a.o thin.a", &["thin.a", "all the members of sub/inner.a"]);
    });
}
