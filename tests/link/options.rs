//! How options are spelled, and what the environment adds to them.

use crate::harness::*;

pub fn add(cases: &mut Cases) {
    cases.unlike(&["lld"]).add("abbreviations", |case| {
        case.write("f.c", F).run("cc -c -fPIC f.c; ar rc f.a f.o");
        case.run("ld -share --sonam=short --start --whole f.a --end");
        case.shows("readelf -d --dyn-syms a.out", &["[short]", " f\n"]);
    });
}
