//! The crate `relink-list`, alone and beside C.

use crate::modules::random_libraries;
use crate::toolchain::Build;
use relink_testbed::{Project, Suite};

/// The Rust side of `words.h`. Users' code needs no `unsafe` but to share a C string between threads.
const WORDS: &str = r#"
    #[repr(transparent)]
    pub struct Word(&'static u8);
    impl Word {
        pub const fn new(text: &'static std::ffi::CStr) -> Self { Self(&text.to_bytes_with_nul()[0]) }
    }
    impl std::fmt::Debug for Word {
        fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
            out.write_str(unsafe { std::ffi::CStr::from_ptr((&raw const *self.0).cast()) }.to_str().unwrap())
        }
    }
    relink_list::list!(pub words: Word);
"#;

pub const RUSTC: &str = "rustc --edition 2024 -Dwarnings -L . --extern relink_list";

pub fn build_crate(project: &Project, mechanism: &str) {
    project.run(&format!(
        "rustc --edition 2021 -Dwarnings --crate-type rlib --crate-name relink_list \
         --cfg 'relink_mechanism=\"{mechanism}\"' $RELINK_SOURCE/crates/list/src/lib.rs"
    ));
}

pub fn add(suite: &mut Suite) {
    let mut test = |name: &str, mechanism: &'static str, body: fn(&Build)| {
        suite.test(format!("rust::{name}"), &["rustc", "gcc", "g++"], move |project| {
            build_crate(project, mechanism);
            body(&Build::new(project, false));
        });
    };
    test("entries_stand_anywhere_without_unsafe", "notes", anywhere);
    test("bare_metal_slots_are_read_in_order", "bare_metal", anywhere);
    test("c_and_rust_share_a_list", "notes", shared);
    test("a_table_keeps_the_entries_of_a_staticlib", "notes", staticlib);
    test("a_dependency_must_be_named_and_survives_lto", "notes", dependency);
    test("random_splits_walk_as_one_sorted_list", "notes", random);
    test("disagreements_are_reported", "notes", disagreements);
}

fn anywhere(build: &Build) {
    build.project.write(
        "main.rs",
        r#"#![forbid(unsafe_code)]
        use relink_list::{entry, entry_at, list};
        struct Step(fn() -> i32);
        list!(steps: Step);
        list!(empty: u8);
        entry_at!(steps, i32::MAX, Step(|| 4));
        mod inner { relink_list::entry_at!(super::steps, i32::MIN, crate::Step(|| 1)); }
        macro_rules! twice { () => { entry!(steps, Step(|| 2)); entry!(steps, Step(|| 2)); } }
        twice!();
        fn main() {
            fn local() -> i32 { 3 }
            entry_at!(steps, 1, Step(local));
            for view in [steps::all(), steps::in_module()] {
                view.iter().chain(view.iter().rev()).for_each(|step| print!("{}", step.0()));
                print!(" {} {} {} ", view.len(), view[3].0(), view.get(5).is_none());
            }
            print!("{:?} {}", empty::all(), empty::in_module().is_empty());
        }"#,
    );
    let view = "1223443221 5 3 true ";
    assert_eq!(build.run(&format!("{RUSTC} main.rs; ./main")), format!("{view}{view}[] true"));
}

fn shared(build: &Build) {
    build.source(
        "a.c",
        r#"RELINK_ENTRY_AT(words, 2, "c"); void show(void) { SHOW(RELINK_FOR_EACH); fflush(stdout); }"#,
    );
    let program = r#"relink_list::entry_at!(words, 3, Word::new(c"late")); relink_list::entry!(words, Word::new(c"rust"));
        unsafe extern "C" { safe fn show(); }
        fn main() {
            // Whichever language walks first sorts for both.
            if std::env::args().len() > 1 { assert_eq!(words::in_module().len(), 3); }
            show();
            print!("{:?}", words::all());
        }"#;
    build.project.write("main.rs", format!("{WORDS}{program}"));
    let script =
        format!("$CC -fPIC -c a.c; {RUSTC} -Clink-arg=a.o -Clink-arg=-lc main.rs; ./main; ./main first");
    assert_eq!(build.run(&script), "rust c late | [rust, c, late]".repeat(2));
    assert!(build.run("relink lists main").contains("main.rs:13"));
}

/// Builds `liblibrary.a`, with two entries that nothing names.
pub fn build_staticlib(build: &Build) {
    let entry =
        |name| format!("mod {name} {{ relink_list::entry!(crate::words, crate::Word::new(c\"rust\")); }}");
    build.project.write("library.rs", format!("{WORDS} {} {}", entry("one"), entry("two")));
    build.run(&format!("{RUSTC} --crate-type staticlib library.rs"));
}

fn staticlib(build: &Build) {
    build_staticlib(build);
    build.run("relink table liblibrary.a -o table.c; $CC -c main.c table.c");
    assert!(!build.run("nm liblibrary.a 2>/dev/null").contains("__relink_walks_"));
    build.expect("$CC $LD -Wl,--gc-sections main.o table.o liblibrary.a; ./a.out", "rust rust");
}

fn dependency(build: &Build) {
    build.project.write("base.rs", "relink_list::list!(pub numbers: u32);");
    build.project.write("plugin.rs", "relink_list::entry!(base::numbers, 7);");
    build.project.write(
        "main.rs",
        "#[cfg(named)] use plugin as _; fn main() { print!(\"{:?}\", base::numbers::all()); }",
    );
    build.run(&format!(
        "{RUSTC} -O --crate-type rlib base.rs; {RUSTC} -O --crate-type rlib --extern base plugin.rs"
    ));
    let run =
        |flags: &str| build.run(&format!("{RUSTC} --extern base --extern plugin {flags} main.rs; ./main"));
    assert_eq!(run(""), "[]");
    assert_eq!(run("--cfg named"), "[7]");
    assert_eq!(run("--cfg named -Copt-level=1 -Clto"), "[7]");
}

fn random(build: &Build) {
    let expected = random_libraries(build, 3);
    let program = r#"fn main() {
        let all: Vec<_> = words::all().iter().map(std::ptr::from_ref).collect();
        assert_eq!(words::all().len(), all.len());
        for split in 0..=all.len() {
            assert_eq!(words::all().get(split).map(std::ptr::from_ref), all.get(split).copied());
            // The two ends meet wherever they are made to, whichever moves first.
            let mut walk = words::all().iter().map(std::ptr::from_ref);
            assert!(walk.by_ref().take(split).eq(all[..split].iter().copied()));
            assert_eq!(walk.len(), all.len() - split);
            assert!(walk.rev().eq(all[split..].iter().rev().copied()));
            let mut walk = words::all().iter().map(std::ptr::from_ref);
            assert!(walk.by_ref().rev().take(all.len() - split).eq(all[split..].iter().rev().copied()));
            assert_eq!(walk.len(), split);
            assert!(walk.eq(all[..split].iter().copied()));
        }
        print!("{:?}", words::all());
    }"#;
    build.project.write(
        "main.rs",
        format!("{}{program}", WORDS.replace("impl Word", "#[allow(dead_code)] impl Word")),
    );
    let output = build.run(&format!("{RUSTC} main.rs; LD_PRELOAD=$(echo ./lib?.so) ./main"));
    assert_eq!(output, format!("[{}]", expected.join(", ")));
}

fn disagreements(build: &Build) {
    build.source("a.c", r#"RELINK_ENTRY(words, "c");"#).run("$CC -fPIC -c a.c; $CC -shared a.o -o lib.so");
    build
        .project
        .write("main.rs", "relink_list::list!(words: u8); fn main() { print!(\"{:?}\", words::all()); }");
    for script in ["-Clink-arg=a.o main.rs; ./main", "main.rs; LD_PRELOAD=./lib.so ./main"] {
        let errors = build.fail(&format!("{RUSTC} {script}"));
        assert!(errors.contains("list `words`: its entries do not have the same size"), "{errors}");
    }
}
