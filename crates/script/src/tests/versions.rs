//! Version scripts and dynamic lists.

use super::*;
use SymbolScope::{Global, Local};

fn script(text: impl AsRef<[u8]>) -> Result<VersionScript> {
    VersionScript::new(parse_version_script(Path::new("v.map"), text.as_ref())?)
}

const LIBRARY: &str = r#"# A comment
V1 { global: a*; exact; both; "quoted*"; local: abc; a_*; h*; *; };
V2 { ab*; exact; e*; extern "C++" { ns::*; "f(int, char const*)"; local::x }; local: both; } V1;"#;

#[test]
fn precedence() {
    let script = script(LIBRARY).unwrap();
    for (name, expected) in [
        ("ax", Global(2)),
        ("abx", Global(3)),
        ("abc", Local),
        ("a_x", Global(2)),
        ("exact", Global(2)),
        ("both", Global(2)),
        ("quoted*", Global(2)),
        ("quotedx", Local),
        ("_ZN2ns1gEv", Global(3)),
        ("_Z1fiPKc", Global(3)),
        ("_ZN5local1xE", Global(3)),
        ("_Z1fi", Local),
    ] {
        assert_eq!(script.lookup(name.as_bytes()), Some(expected), "{name}");
    }
    assert!(script.versions().map(|(index, node)| (index, node.parents.len())).eq([(2, 0), (3, 1)]));
    assert_eq!((script.version_index(b"V2"), script.version_index(b"V3")), (Some(3), None));
}

#[test]
fn anonymous_nodes() {
    let script = script("{ global: *; local: _*; };").unwrap();
    assert_eq!([b"a", b"_"].map(|name| script.lookup(name)), [Some(Global(1)), Some(Local)]);
    let list = VersionScript::new(parse_dynamic_list(Path::new("l"), b"{ a; }; { b };").unwrap()).unwrap();
    assert_eq!([b"b", b"c"].map(|name| list.lookup(name)), [Some(Global(1)), None]);
}

#[test]
fn errors() {
    for (text, expected) in [
        ("V { a b; };", "v.map:1:7: expected ';', found 'b'"),
        ("V {};\nV {};", "v.map:2:1: duplicate version: V"),
        ("V {} W;", "v.map:1:1: undefined parent version: W"),
        ("V {}; {};", "v.map:1:7: an anonymous version cannot be combined with named ones"),
    ] {
        assert_eq!(headline(script(text)), expected);
    }
    assert!(headline(script(format!("{{{}", "extern \"C\" {".repeat(100_000)))).contains("nested"));
}

#[test]
fn a_set_agrees_with_trying_each_pattern() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut word = |pieces: &[&str]| {
        (0..random.usize(1..7)).map(|_| *random.choice(pieces).unwrap()).collect::<String>()
    };
    for _ in 0..100 {
        let globs: Vec<_> =
            (0..30).map(|_| Glob::new(word(&["a", "b", "c", "ab", "*", "?", "[ab]"]))).collect();
        let set = GlobSet::new(globs.clone());
        for name in (0..50).map(|_| word(&["a", "b", "c"]).into_bytes()) {
            assert_eq!(set.first_match(&name), globs.iter().position(|glob| glob.matches(&name)));
        }
    }
}

#[test]
fn damaged_scripts_never_panic() {
    let mut random = fastrand::Rng::with_seed(4);
    let scripts = (0..5000).filter_map(|_| script(mutate(LIBRARY, &mut random)).ok());
    assert!(scripts.filter(|script| script.lookup(b"_ZN2ns1gEv").is_some()).count() > 100);
}

#[test]
fn a_comment_ends_with_any_kind_of_line() {
    for ending in ["\n", "\r\n", "\r"] {
        assert_eq!(script(LIBRARY.replace('\n', ending)).unwrap().lookup(b"ax"), Some(Global(2)));
    }
}
