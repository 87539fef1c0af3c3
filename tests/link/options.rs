//! How options are spelled, and what the environment adds to them.

use crate::harness::*;

pub fn add(cases: &mut Cases) {
    cases.unlike(&["lld"]).add("abbreviations", |case| {
        case.write("f.c", F).run("cc -c -fPIC f.c; ar rc f.a f.o");
        case.run("ld -share --sonam=short --start --whole f.a --end");
        case.shows("readelf -d --dyn-syms a.out", &["[short]", " f\n"]);
    });
    cases.unlike(&["lld", "bfd"]).add("the_environment_gives_a_run_path", |case| {
        case.write("f.c", F).run("cc -c -fPIC f.c");
        // With updates on, each link starts from the one before.
        for (path, options, expected) in [
            ("/one:/two", "-shared", "[/one:/two]"),
            ("/three", "-shared", "[/three]"),
            ("", "-shared", "!PATH"),
            ("/three", "-shared -rpath /given", "[/given]"),
            ("/three", "-e f -pie --no-dynamic-linker", "!PATH"),
        ] {
            case.shows(&format!("LD_RUN_PATH={path} ld f.o {options}; readelf -d a.out"), &[expected]);
        }
    });
}
