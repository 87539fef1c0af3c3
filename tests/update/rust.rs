//! Rust programs, whose objects are renamed, come, go and exchange symbols on every build.

use crate::build::update_options;
use crate::harness::*;

/// Makes `rustc` link with the linker under test.
fn rust_flags() -> String {
    let options: String = update_options().iter().map(|option| format!(" -Clink-arg=-Wl,{option}")).collect();
    format!("-Clinker-features=-lld -Clink-arg=-B$RELINK_LD{options}")
}

/// A program, a crate that it uses, and a crate that this one uses.
fn workspace(case: &Case) {
    let package = |name, dependency| {
        format!("[package]\nname = '{name}'\nedition = '2021'\n[dependencies]\n{dependency}\n")
    };
    case.write("Cargo.toml", package("app", "middle.path = 'middle'") + "[workspace]\n");
    case.write("middle/Cargo.toml", package("middle", "deep.path = '../deep'"));
    case.write("deep/Cargo.toml", package("deep", ""));
    case.write("src/main.rs", r#"fn main() { print!("{}", middle::describe()) }"#);
    case.write("middle/src/lib.rs", r#"pub fn describe() -> String { format!("{:?}", deep::make()) }"#);
    case.write("deep/src/lib.rs", "pub fn make() -> u32 { 1 }");
}

#[track_caller]
fn cargo(case: &Case, command: &str, mode: Mode, expected: &[&str]) {
    let environment = format!("RELINK_LOG=$PWD/log RUSTFLAGS=\"{}\" CARGO_INCREMENTAL=1", rust_flags());
    case.shows(&format!("rm -f log; {environment} cargo {command} $FLAGS --offline --quiet"), expected);
    case.assert_linked(&[mode]);
}

#[track_caller]
fn rustc(case: &Case, source: &str, mode: Mode) {
    let flags = rust_flags();
    case.write("a.rs", source).run(&format!(
        "RELINK_LOG=$PWD/log command rustc --edition=2021 -g -Cincremental=cache {flags} $FLAGS a.rs"
    ));
    case.assert_linked(&[mode]);
}

pub fn add(cases: &mut Cases) {
    const PROFILES: &[Variant] = &[("debug", ""), ("optimized", "--config profile.dev.opt-level=2")];
    cases.native().needs("cargo").each("edits_deep_in_a_workspace", PROFILES, |case| {
        workspace(case);
        cargo(case, "run", FIRST_LINK, &["1"]);
        let point = |fields, values| {
            format!("#[derive(Debug)] pub struct Point {{ {fields} }} pub fn make() -> Point {{ Point {{ {values} }} }}")
        };
        case.write("deep/src/lib.rs", point("pub x: u8", "x: 2"));
        cargo(case, "run", Update, &["Point { x: 2 }"]);
        // A new field, whose type needs new instances of generics.
        case.write("deep/src/lib.rs", point("pub x: u8, pub y: Vec<i16>", "x: 2, y: vec![3]"));
        cargo(case, "run", Update, &["Point { x: 2, y: [3] }"]);
        case.write("deep/src/lib.rs", "mod added; pub use added::make;");
        case.write("deep/src/added.rs", "pub fn make() -> bool { std::panic::catch_unwind(|| panic!()).is_err() }");
        cargo(case, "run", Update, &["true"]);
    });
    cases.native().needs("cargo").add("test_binaries", |case| {
        workspace(case);
        let tests = |tests| format!("fn main() {{}} #[test] fn first() {{ middle::describe(); }} {tests}");
        case.write("src/main.rs", tests(""));
        cargo(case, "test", FIRST_LINK, &["1 passed"]);
        case.write("src/main.rs", tests("#[test] #[should_panic] fn second() { panic!() }"));
        cargo(case, "test", Update, &["2 passed"]);
        case.write("src/main.rs", tests(""));
        cargo(case, "test", Update, &["1 passed"]);
    });
    cases.native().unlike(&["bfd", "lld"]).needs("cargo").add("the_state_follows_a_renamed_output", |case| {
        workspace(case);
        cargo(case, "run", FIRST_LINK, &["1"]);
        for edit in ["s/^edition.*/&\\nversion = '1.0.1'/", "s/^middle.*/&\\ndeep.path = 'deep'/"] {
            case.run(&format!("sed -i \"{edit}\" Cargo.toml"));
            cargo(case, "run", Update, &["1"]);
        }
        assert_eq!(
            case.run("ls target/debug/deps/app-*.d | wc -l; ls $RELINK_STATE_DIR/links | wc -l"),
            "3\n1\n"
        );
        case.shows("relink explain target/debug/app", &["an update"]);
    });
    cases.native().unlike(&["bfd", "lld"]).needs("cargo").add("live_outputs_each_keep_a_state", |case| {
        workspace(case);
        case.run("printf '[features]\\nmore = []' >> Cargo.toml");
        for (number, first_mode) in [(1, FIRST_LINK), (2, Update), (3, Update)] {
            let main = format!(r#"fn main() {{ print!("{number} {{}}", cfg!(feature = "more")) }}"#);
            case.write("src/main.rs", main + "#[test] fn passes() { main() }");
            cargo(case, "run", first_mode, &[&format!("{number} false")]);
            cargo(case, "test", first_mode, &["1 passed"]);
            cargo(case, "run --features more", Update, &[&format!("{number} true")]);
            assert_eq!(
                case.run("ls $RELINK_STATE_DIR/links").lines().count(),
                if number == 1 { 2 } else { 3 }
            );
        }
    });
    cases.native().needs("rustc").needs("gdb").add("units_exchange_symbols", |case| {
        let program = |left, right, path| {
            format!(
                "mod left {{ {left} }}\nmod right {{ {right} }}\nfn main() {{ print!(\"{{}}\", {path}(20)) }}"
            )
        };
        let twice = "#[no_mangle] pub fn twice(number: u32) -> u32 { number * 2 }";
        rustc(case, &program(twice, "", "left::twice"), FIRST_LINK);
        rustc(case, &program("", twice, "right::twice"), Update);
        case.shows(
            "gdb -nx -batch -ex 'break twice' -ex run -ex continue ./a",
            &["(number=20) at a.rs:2", "40"],
        );
        rustc(case, &program("", "pub fn fail(_: u32) -> u32 { panic!() }", "right::fail"), Update);
        case.shows("RUST_BACKTRACE=1 ./a || true", &["a::right::fail", "at ./a.rs:2"]);
    });
    cases.native().needs("rustc").each("a_library_for_c", &[("", "--crate-type=cdylib")], |case| {
        let export =
            |name, result| format!("#[no_mangle] pub extern \"C\" fn {name}() -> i32 {{ {result} }}");
        rustc(case, &export("f", "1"), FIRST_LINK);
        // This brings in the first thread-locals, for which a library has no reserve.
        let source = export("f", "std::hint::black_box(vec![1]).iter().sum()");
        rustc(case, &source, Full("the section .t* is new"));
        rustc(case, &export("f", "std::hint::black_box(vec![40, 2]).iter().sum()"), Update);
        case.write("a.c", CALLS_F).run("cc a.c -L. -la; run ./a.out");
        rustc(case, &(export("f", "std::hint::black_box(vec![42])[0]") + &export("g", "0")), Update);
        case.run("run ./a.out");
        assert_eq!(case.exports("liba.so"), ["f", "g"]);
    });
}
