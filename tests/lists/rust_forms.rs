//! The ways of writing lists and entries in Rust, with the newest compiler and with the oldest.

use crate::rust::{RUSTC, build_crate};
use relink_testbed::{Project, Suite};

const BASE: &str = r#"#![forbid(unsafe_code)]
#![no_std]
relink_list::list!(pub names: &str);
relink_list::list!(pub r#type: &[Option<&str>]);
relink_list::list!(pub steps: fn(&str) -> &str);
relink_list::list!(pub callbacks: unsafe extern "C" fn() -> u8);
relink_list::list!(pub Every_letter_0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ: u8);

pub mod unnamed {
    relink_list::entries! {
        /// Nothing refers to this module.
        #[entry(crate::names, key = 9)]
        pub static HIDDEN: &str = "library";
    }
}
"#;

const MAIN: &str = r#"
use base::names as renamed;
use base::Every_letter_0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ as long;
use relink_list::{entries, entry, entry_at};
type Alias = base::names;

entry_at!(::base::names, 1, "absolute");
entry_at!(renamed, 2, "renamed");
entry_at!(Alias, const { 1 + 2 }, const { "alias" });
entry!(base::r#type, &[Some("raw")]);
entry!(long, 76,);
macro_rules! forward { ($path:path, $type:ty) => { entry_at!($path, 4, "path"); entry_at!($type, 5, "type"); } }
forward!(base::names, base::names);

entries! {
    #[entry(renamed, key = -1)]
    static FIRST: &str = "named";

    /// Drops the first letter.
    #[entry(base::steps, key = 1)]
    #[inline]
    pub fn tail(text: &str) -> &str { &text[1..] }

    #[entry(base::steps)]
    fn trim(text: &str) -> &str { text.trim() }

    #[entry(base::steps)]
    #[cfg(any())]
    fn absent(_: &str) -> &str { "" }

    #[entry(base::callbacks)]
    pub(crate) unsafe extern "C" fn seven() -> u8 { 7 }
}

fn main() {
    print!("{:?} {:?} {:?} ", base::names::all(), base::r#type::in_module(), long::all());
    print!("{} ", base::steps::all().iter().fold(" xword ", |text, step| step(text)));
    assert!(std::ptr::eq(&FIRST, &renamed::all()[0]));
    assert_eq!((tail("ab"), unsafe { base::callbacks::all()[0]() }), ("b", 7));
    for view in [renamed::all(), renamed::in_module()] {
        let mut walk = view.iter();
        print!("{}", walk.len());
        walk.nth(1);
        print!("{}", walk.len());
        walk.next_back();
        print!("{} {:?} ", walk.len(), walk.enumerate().next_back());
    }
}
"#;

const OUTPUT: &str = "[\"named\", \"absolute\", \"renamed\", \"alias\", \"path\", \"type\", \"library\"] \
                      [[Some(\"raw\")]] [76] word 754 Some((3, \"type\")) 754 Some((3, \"type\")) ";

pub fn add(suite: &mut Suite) {
    for mechanism in ["notes", "bare_metal"] {
        suite.test(format!("rust_forms::every_form_is_taken::{mechanism}"), &["rustc"], move |project| {
            build_crate(project.write("base.rs", BASE).write("main.rs", MAIN), mechanism);
            for flags in ["-Ccodegen-units=64", "-Copt-level=2 -Clto"] {
                let script = format!(
                    "{RUSTC} {flags} --crate-type rlib base.rs; {RUSTC} {flags} --extern base main.rs; ./main"
                );
                assert_eq!(project.run(&script), OUTPUT, "{flags}");
            }
            // C knows the lists by their plain names, and a declaration's own list is not shown.
            let lists = project.run("relink lists main | grep -v '^ ' | cut -d: -f1 | tail -n 4");
            assert_eq!(lists, "callbacks\nnames\nsteps\ntype\n");
        });
    }
    suite.test("rust_forms::bare_metal_walks_random_keys_from_both_ends", &["rustc"], random_keys);
    suite.test("rust_forms::the_oldest_rust_builds_a_dependent", &["oldest-cargo", "oldest-rustc"], oldest);
}

fn random_keys(project: &Project) {
    build_crate(project, "bare_metal");
    let mut random = fastrand::Rng::with_seed(1);
    let (mut source, mut checks) = (String::new(), String::new());
    for list in 0..12 {
        source += &format!("relink_list::list!(list{list}: (i32, u8));\n");
        let keys = [i32::MIN, -1, 0, 1, i32::MAX];
        let keys = &keys[list % 5..];
        for number in 0..list {
            let key = random.choice(keys).unwrap();
            source += &format!("relink_list::entry_at!(list{list}, {key}, ({key}, {number}));\n");
        }
        checks += &format!("check(list{list}::all(), {list});");
    }
    source += &format!("fn main() {{ {checks} }}");
    source += "fn check(view: relink_list::View<(i32, u8)>, length: usize) {
        let all: Vec<_> = view.iter().collect();
        assert!(all.is_sorted_by_key(|entry| entry.0));
        assert_eq!(all.iter().map(|entry| 1 << entry.1).sum::<u32>(), (1 << length) - 1);
        for split in 0..=length + 1 {
            let (mut walk, mut model) = (view.iter(), all.iter().copied());
            assert_eq!((walk.nth(split), walk.next_back()), (model.nth(split), model.next_back()));
            assert_eq!(walk.len(), model.len());
            assert!(walk.clone().eq(model.clone()) && walk.rev().eq(model.rev()));
        }
    }";
    project.write("main.rs", source).run(&format!("{RUSTC} main.rs; ./main"));
}

/// `.ci/run` installs the version that the crate's manifest names.
fn oldest(project: &Project) {
    let version =
        project.run("sed -n 's/^rust-version = \"\\(.*\\)\"/\\1/p' $RELINK_SOURCE/crates/list/Cargo.toml");
    let installed = project.run("oldest-rustc --version");
    assert!(installed.starts_with(&format!("rustc {}.", version.trim())), "{installed}");
    let manifest = |name, more| {
        format!(
            "[package]\nname = \"{name}\"\nedition = \"2021\"\n\
             [dependencies]\nrelink-list = {{ path = \"../relink/crates/list\" }}\n{more}"
        )
    };
    project.write("base/Cargo.toml", manifest("base", "")).write("base/src/lib.rs", BASE);
    project
        .write("app/Cargo.toml", manifest("app", "base.path = \"../base\""))
        .write("app/src/main.rs", MAIN);
    let run = "ln -s $RELINK_SOURCE relink; cd app; RUSTC=oldest-rustc RUSTFLAGS=-Dwarnings oldest-cargo run --offline";
    assert_eq!(project.run(run), OUTPUT);
    for mechanism in ["bare_metal", "pool"] {
        project.run(&format!(
            "oldest-rustc --edition 2021 -Dwarnings --crate-type rlib --emit metadata \
             --cfg 'relink_mechanism=\"{mechanism}\"' relink/crates/list/src/lib.rs"
        ));
    }
}
