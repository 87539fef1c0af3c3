//! Two versions of a crate that declares a list, in one program.

use crate::rust::{RUSTC, build_crate};
use crate::toolchain::Build;
use relink_testbed::{Project, Suite};

const HOOKS: &str = r#"
#[cfg(not(wide))] pub type Hook = u32;
#[cfg(wide)] pub type Hook = u64;
relink_list::list!(pub hooks: Hook);
relink_list::list!(pub spare: Hook);
"#;

const MAIN: &str = r#"
relink_list::entry_at!(one::hooks, 1, 11);
relink_list::entry_at!(two::hooks, 1, 22);
relink_list::entry!(two::hooks, 21);
relink_list::entry!(two::spare, 23);
fn main() {
    print!("{:?} {:?} ", one::hooks::all(), two::hooks::all());
    print!("{:?} {:?} ", one::hooks::in_module(), two::hooks::in_module());
    print!("{:?} {:?}", one::spare::all(), two::spare::all());
}"#;
const OUTPUT: &str = "[11] [21, 22] [11] [21, 22] [] [23]";

const BOTH: &str = "--extern one=libhooks1.rlib --extern two=libhooks2.rlib";

/// Builds one source as two versions, the way Cargo does. `flags` are the second's.
fn build_versions(project: &Project, mechanism: &str, flags: &str) {
    build_crate(project.write("hooks.rs", HOOKS).write("main.rs", MAIN), mechanism);
    for (version, flags) in [(1, ""), (2, flags)] {
        project.run(&format!(
            "CARGO_PKG_VERSION={version}.0.0 {RUSTC} --crate-type rlib -Cmetadata={version} \
             -Cextra-filename={version} {flags} hooks.rs"
        ));
    }
}

pub fn add(suite: &mut Suite) {
    let mut test = |name: &str, body: fn(&Build)| {
        let needs = ["rustc", "gcc"];
        suite
            .test(format!("rust_versions::{name}"), &needs, move |project| body(&Build::new(project, false)));
    };
    test("each_has_its_own_entries_with_any_linker", |build| {
        build_versions(build.project, "notes", "--cfg wide");
        build
            .expect(&format!("{RUSTC} {BOTH} -Clinker-features=-lld -Clink-arg=$LD main.rs; ./main"), OUTPUT);
        assert_eq!(build.run(&format!("{RUSTC} {BOTH} -O -Clto main.rs; ./main")), OUTPUT);
        let lists = build.run("relink lists main | grep ^hooks | cut -d: -f2 | sort");
        assert_eq!(lists, " 1 entry of size 4 and alignment 4\n 2 entries of size 8 and alignment 8\n");
    });
    test("updates_add_and_remove_their_entries", |build| {
        build_versions(build.project, "notes", "--cfg wide");
        let script = format!(
            "RELINK_LOG=log {RUSTC} {BOTH} -Clinker-features=-lld -Clink-arg=-B$RELINK_LD \
             -Clink-arg=-Wl,--incremental,--verify-update main.rs; ./main"
        );
        let more = format!("relink_list::entry!(one::spare, 12); {MAIN}");
        let steps = [
            (MAIN, OUTPUT, "full"),
            (&more, &OUTPUT.replace("[]", "[12]"), "update"),
            (MAIN, OUTPUT, "update"),
        ];
        for (source, expected, mode) in steps {
            assert_eq!(build.project.write("main.rs", source).run(&script), expected);
            let record = build.run("tail -n 1 log");
            assert!(record.contains(&format!(r#""mode":"{mode}""#)), "{record}");
        }
    });
    test("a_table_takes_both", |build| {
        build_versions(build.project, "notes", "--cfg wide");
        for name in ["one", "two"] {
            build.project.write(&format!("{name}.rs"), format!("relink_list::entry!({name}::hooks, 1);"));
            build.run(&format!("{RUSTC} {BOTH} --crate-type rlib --crate-name adds_{name} {name}.rs"));
        }
        assert_eq!(build.run("relink table libadds_*.rlib -o table.c; grep -o '__relink_unit_[0-9]*' table.c | sort -u | wc -l"), "2\n");
    });
    test("a_plugin_adds_to_the_version_that_it_was_built_with", |build| {
        build_versions(build.project, "notes", "");
        build.project.write("plugin.rs", "relink_list::entry_at!(one::hooks, 2, 12);");
        let script = format!(
            "{RUSTC} {BOTH} main.rs; {RUSTC} {BOTH} --crate-type cdylib plugin.rs; LD_PRELOAD=./libplugin.so ./main"
        );
        assert_eq!(build.run(&script), OUTPUT.replacen("[11]", "[11, 12]", 1));
    });
    test("entries_from_c_are_refused", |build| {
        build_versions(build.project, "notes", "");
        build.source("a.c", "RELINK_LIST(hooks, uint32_t); RELINK_ENTRY(hooks, 5);");
        build.run("$CC -fPIC -c a.c; $CC -shared a.o -o lib.so");
        for script in ["-Clink-arg=a.o main.rs; ./main", "main.rs; LD_PRELOAD=./lib.so ./main"] {
            let errors = build.fail(&format!("{RUSTC} {BOTH} {script}"));
            assert!(errors.contains("list `hooks`: it has several declarations"), "{errors}");
        }
    });
    test("bare_metal_refuses_the_second", |build| {
        build_versions(build.project, "bare_metal", "");
        let errors = build.fail(&format!("{RUSTC} {BOTH} main.rs"));
        assert!(errors.contains("only_one_crate_may_declare_list_hooks"), "{errors}");
    });
    test("declarations_that_cannot_be_told_apart_do_not_link", |build| {
        build_versions(build.project, "notes", "");
        build.run(&format!(
            "CARGO_PKG_VERSION=1.0.0 {RUSTC} --crate-type rlib -Cmetadata=2 -Cextra-filename=2 hooks.rs"
        ));
        let errors = build.fail(&format!("{RUSTC} {BOTH} main.rs"));
        assert!(errors.contains("only_one_crate_may_declare_list_hooks"), "{errors}");
    });
}
