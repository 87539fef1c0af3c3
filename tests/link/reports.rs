//! What the linker tells of a link.

use crate::harness::*;

fn write_inputs(case: &Case) {
    case.write("a.c", "int f(void); void _start(void) { f(); } void dead(void) {}")
        .write("f.c", F)
        .write("u.c", "int unused;");
    case.run("cc -ffunction-sections -c a.c f.c u.c; ar rc lib.a f.o u.o");
}

pub fn add(cases: &mut Cases) {
    cases.add("trace", |case| {
        write_inputs(case);
        case.shows("ld --trace --trace a.o lib.a", &["a.o", "lib.a", "f.o", "!u.o"]);
    });
    cases.add("trace_symbol", |case| {
        write_inputs(case);
        case.shows("ld -y f a.o lib.a", &["a.o: reference to f", "lib.a(f.o): definition of f"]);
    });
    cases.add("print_gc_sections", |case| {
        write_inputs(case);
        case.shows(
            "ld --gc-sections --print-gc-sections a.o lib.a",
            &["removing unused section", ".text.dead", "!.text.f"],
        );
    });
    cases.add("map", |case| {
        write_inputs(case);
        case.run("ld -Map=map a.o lib.a");
        case.shows("cat map", &["lib.a(f.o)", ".text.f", &format!("{:x}", case.elf("a.out").symbol("f"))]);
    });
    cases.add("cross_references", |case| {
        write_inputs(case);
        case.shows("ld --cref a.o lib.a | tr -s ' '", &["\nf lib.a(f.o)\n a.o\n"]);
    });
    cases.unlike(&["bfd"]).add("why_extract", |case| {
        write_inputs(case);
        case.shows("ld --why-extract=- a.o lib.a", &["a.o\tlib.a(f.o)\tf"]);
    });
    cases.add("dependency_file", |case| {
        write_inputs(case);
        case.write("v.map", "{ f; };").shows(
            "ld --dependency-file=deps --version-script=v.map a.o lib.a; cat deps",
            &["a.out:", "a.o", "lib.a", "v.map"],
        );
    });
}
