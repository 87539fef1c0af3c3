//! The hints on undefined and duplicate symbols.

use crate::case::{Case, Cases};

/// Compiles the sources, which must then fail to link, and returns the linker's hint.
fn hint(case: &Case, flags: &str, sources: &[(&str, &str)]) -> String {
    let mut objects = String::new();
    for (name, source) in sources {
        case.write(name, source);
        if let Some((stem, extension)) = name.split_once('.').filter(|(_, extension)| *extension != "h") {
            case.build(&format!(
                "${} {flags} -c {name} -o {stem}.o",
                if extension == "c" { "CC" } else { "CXX" }
            ));
            objects += &format!(" {stem}.o");
        }
    }
    let errors = case.fail(&case.script(&format!("$CXX -B \"$RELINK_LD\" {objects}")));
    assert!(errors.contains("undefined symbol") || errors.contains("duplicate symbol"), "{errors}");
    errors.lines().filter_map(|line| Some(line.split_once("hint: ")?.1)).collect()
}

#[track_caller]
fn assert_has(hint: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| hint.contains(phrase)), "expected {phrases:?} in {hint:?}");
}

pub fn add(cases: &mut Cases) {
    cases.test("hints::c99_inline", |case| {
        let main = ("main.c", "#include \"twice.h\"\nint main(void) { return twice(1); }");
        for flags in ["-g", ""] {
            let found = hint(
                case,
                &format!("{flags} -Iinclude"),
                &[("include/twice.h", "// Doubles.\ninline int twice(int x) { return 2 * x; }"), main],
            );
            assert_has(&found, &["include/twice.h:2", "C99", "extern inline"]);
        }
        assert_eq!(hint(case, "-g -Iinclude", &[("include/twice.h", "int twice(int x);"), main]), "");
    });
    cases.test("hints::c99_inline_in_another_file", |case| {
        let header = ("lib/ticks.h", "inline int ticks(void);");
        let main = ("lib/main.c", "#include \"ticks.h\"\nint main(void) { return ticks(); }");
        let body = ("lib/ticks.c", "#include \"ticks.h\"\ninline int ticks(void) { return 0; }");
        for flags in ["-g -w", "-w"] {
            assert_has(
                &hint(case, flags, &[header, main, body]),
                &["lib/ticks.c:2", "C99", "-fgnu89-inline"],
            );
        }
        case.build("$CC -fgnu89-inline -c lib/ticks.c; $CC -B \"$RELINK_LD\" lib/main.o ticks.o; ./a.out");
        let included = [header, main, ("lib/body.h", body.1), ("lib/ticks.c", "#include \"body.h\"")];
        assert_has(&hint(case, "-g -w", &included), &["lib/body.h:2"]);
        let private = ("lib/ticks.c", "static inline int ticks(void) { return 0; }");
        assert_eq!(hint(case, "-g -w", &[header, main, private]), "");
    });
    cases.test("hints::extern_c", |case| {
        let (user, owner) =
            ("int parse(int); int main() { return parse(1); }", "int parse(int x) { return x; }");
        assert_has(
            &hint(case, "", &[("main.cpp", user), ("parse.c", owner)]),
            &["parse.o defines `parse` with C linkage", "extern \"C\""],
        );
        assert_has(
            &hint(case, "", &[("main.c", user), ("parse.cpp", owner)]),
            &["`parse(int)` with C++ linkage", "extern \"C\""],
        );
    });
    cases.test("hints::key_function", |case| {
        let source =
            "struct Shape {\nvirtual int id() { return 0; }\nvirtual int area();\nvirtual int sides();\n};
                      int Shape::sides() { return 3; } int main() { Shape shape; }";
        assert_has(
            &hint(case, "-g", &[("main.cpp", source)]),
            &["key function", "`Shape::area`, declared at main.cpp:3"],
        );
    });
    cases.test("hints::near_miss", |case| {
        let main = ("main.cpp", "namespace io { struct File { int read(int) const; }; } int main() { return io::File().read(1); }");
        let other_signature = "namespace io { struct File { int read(long); }; int File::read(long) { return 0; } }";
        assert_has(&hint(case, "", &[main, ("file.cpp", other_signature)]), &["`io::File::read(long)`", "another signature"]);
        let other_scope = "struct File { int read(int) const; }; int File::read(int) const { return 0; }";
        assert_has(&hint(case, "", &[main, ("file.cpp", other_scope)]), &["`File::read(int) const`", "another scope"]);
        assert_eq!(hint(case, "", &[main, ("file.cpp", &other_scope.replace("File", "Pipe"))]), "");
    });
    cases.test("hints::extern_inline", |case| {
        let sources = [
            ("twice.h", "extern inline int twice(int x) { return 2 * x; }"),
            ("a.c", "#include \"twice.h\"\nint main(void) {}"),
            ("b.c", "#include \"twice.h\""),
        ];
        assert_has(&hint(case, "", &sources), &["twice.h:1", "`extern inline`", "static inline"]);
    });
    cases.test("hints::definition_in_header", |case| {
        let users = [("a.cpp", "#include \"shared.h\"\nint main() {}"), ("b.cpp", "#include \"shared.h\"")];
        let with = |flags, header| hint(case, flags, &[("shared.h", header), users[0], users[1]]);
        assert_has(
            &with("-g", "struct S { int get(); };\nint S::get() { return 1; }"),
            &["header, at shared.h:2", "`inline`"],
        );
        assert_has(&with("", "namespace app { int level = 1; }"), &["header, at shared.h:1", "`extern`"]);
        assert_eq!(
            hint(case, "-g", &[("a.c", "int level = 1; int main(void) {}"), ("b.c", "int level = 2;")]),
            ""
        );
    });
}
