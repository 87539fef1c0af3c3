//! Options and file names that are wrong.

use crate::harness::*;

pub fn add(cases: &mut Cases) {
    cases.add("unknown_option", |case| drop(case.fails("ld --frobnicate", &["--frobnicate"])));
    cases.unlike(&["lld"]).add("unknown_keyword", |case| {
        case.write("f.c", F).shows("cc -c f.c; ld -e f f.o -z frobnicate", &["warning", "-z frobnicate"]);
        case.fails("ld -e f f.o --fatal-warnings -z frobnicate", &["-z frobnicate"]);
    });
    cases.add("no_inputs", |case| drop(case.fails("ld", &["no input files"])));
    cases.add("missing_files", |case| {
        case.write("f.c", F).run("cc -c f.c");
        for arguments in [
            "absent.o",
            "-labsent",
            "-T absent.ld",
            "--version-script=absent.map",
            "--dynamic-list=absent",
            "@absent",
            "-o absent/out",
        ] {
            case.fails(&format!("ld -shared f.o {arguments}"), &["absent"]);
        }
    });
    cases.add("unsupported_emulation", |case| {
        case.write("f.c", F).fails("cc -c f.c; ld -m elf_pdp11 f.o", &["elf_pdp11"]);
    });
    cases.add("a_static_link_finds_no_shared_library", |case| {
        case.write("f.c", F).write("a.c", CALLS_F).run("library f f.c");
        case.fails("cc -static a.c -L. -lf", &["-lf"]);
        case.fails("cc -static a.c libf.so", &["libf.so"]);
    });
    cases.unlike(&["lld"]).add("the_output_is_an_input", |case| {
        case.write("f.c", F).run("cc -c f.c; cp f.o copy");
        case.fails("ld -e f f.o -o f.o", &["f.o"]);
        case.run("cmp f.o copy");
    });
    cases.add("the_output_is_a_folder", |case| {
        case.write("f.c", F).write("folder/kept", "").fails("cc -c f.c; ld -e f f.o -o folder", &["folder"]);
        assert!(case.project.path("folder/kept").exists());
    });
    cases.unlike(&["bfd"]).add("a_response_file_includes_itself", |case| {
        case.write("loop", "@loop").fails("ld @loop", &["loop"]);
    });
}
