//! DWARF, as debuggers and verifiers read it.

use crate::harness::*;

const SHARED: &str = "inline int twice(int value) {\n  return value * 2;\n}\n";

fn write_program(case: &Case) {
    case.write("h.h", SHARED);
    case.write(
        "a.cc",
        "#include \"h.h\"\nint work(int);\nint main() {\n  return work(twice(10)) != 42;\n}\n",
    );
    case.write(
        "b.cc",
        "#include \"h.h\"\nstruct Point { int x, y; } point = {3, 4};\n\
            thread_local int local = 2;\n\
        int dead(int n) { return n + 1; }\nint work(int n) {\n  return twice(n) + local + point.x - 3;\n\
            }\n",
    );
}

fn debug(case: &Case) {
    // gdb cannot read the location that gcc gives a thread-local variable in split DWARF.
    let local = if case.flags.contains("split") { "" } else { "$2 = 2" };
    case.shows(
        "gdb -nx -batch -iex 'set debuginfod enabled off' -ex 'break work' -ex run -ex bt -ex 'print \
            point' -ex 'print local' -ex step -ex continue ./a.out",
        &[
            "work (n=20) at b.cc:6",
            "main () at a.cc:4",
            "{x = 3, y = 4}",
            local,
            "twice (value=20) at ",
            "h.h:2",
            "exited normally",
        ],
    );
}

const BUILD: &str = "-ffunction-sections a.cc b.cc -Wl,--gc-sections";

pub fn add(cases: &mut Cases) {
    const FORMATS: &[Variant] = &[
        ("dwarf_4", "-gdwarf-4"),
        ("dwarf_5", "-gdwarf-5"),
        ("dwarf_64", "-g -gdwarf64"),
        ("fixed", "-g -fno-PIE -no-pie"),
        ("type_units", "-g -fdebug-types-section"),
        ("macros", "-g3"),
        ("split", "-g -gsplit-dwarf"),
        ("zlib_input", "-g -Wa,--compress-debug-sections=zlib"),
        ("zstd_input", "-g -Wa,--compress-debug-sections=zstd"),
    ];
    cases.native().needs("gdb").each("gdb", FORMATS, |case| {
        write_program(case);
        case.run(&format!("cc $FLAGS {BUILD}"));
        debug(case);
    });
    cases.native().needs("gdb").needs("clang-22").each("gdb_by_clang", &FORMATS[..2], |case| {
        write_program(case);
        case.run(&format!("clang $FLAGS {BUILD}"));
        debug(case);
    });
    cases.unlike(&["bfd"]).needs("clang-22").needs("llvm-dwarfdump-22").each(
        "optimized_code_verifies",
        &FORMATS[..2],
        |case| {
            write_program(case);
            case.run("clang -O2 $FLAGS -ffunction-sections a.cc b.cc; llvm-dwarfdump-22 --verify a.out");
        },
    );
    cases.add("a_dead_function_does_not_end_a_range_list", |case| {
        write_program(case);
        case.run(&format!("cc -gdwarf-4 {BUILD}"));
        let output = case.elf("a.out");
        let ranges = output.section(".debug_ranges").data;
        // One terminator for each of the two units.
        assert_eq!(ranges.chunks(16).filter(|pair| *pair == [0; 16]).count(), 2);
        case.shows(&format!("addr2line -e a.out {:x}", output.symbol("_Z4worki")), &["b.cc:5"]);
    });
    cases.add("strings_are_merged", |case| {
        case.write("a.c", format!("struct a_shared_type_name {{ int n; }} a; {MAIN}"))
            .write("b.c", "struct a_shared_type_name { int n; } b;");
        case.works("-g a.c b.c");
        assert_eq!(case.elf("a.out").occurrences("a_shared_type_name"), 1);
    });
}
