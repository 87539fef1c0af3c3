//! `find_package(Relink)` as a project's permanent set-up.

use crate::assert_says;
use relink_testbed::{Project, Suite};

/// A project whose CMakeLists.txt holds the manual's set-up, word for word.
fn write_project(project: &Project) {
    let manual = include_str!("../../docs/cmake.md");
    let set_up = manual.split("```cmake\n").nth(1).unwrap().split("```").next().unwrap();
    let lists =
        format!("cmake_minimum_required(VERSION 3.20)\nproject(app C)\n{set_up}add_executable(app main.c)");
    project.write("CMakeLists.txt", lists).write("main.c", "int main(void) { return 1; }");
}

pub fn add(suite: &mut Suite) {
    for compiler in ["gcc", "clang-22"] {
        let name = format!("package::only_debug_is_updated::{compiler}");
        suite.test(name, &[compiler, "cmake", "ninja"], move |project| {
            write_project(project);
            project.run(&format!("CC={compiler} cmake -B out -G'Ninja Multi-Config'"));
            for (configuration, is_incremental) in
                [("Debug", true), ("RelWithDebInfo", false), ("Release", false)]
            {
                let build = format!(
                    "RELINK_LOG=$PWD/{configuration}.log cmake --build out --config {configuration} -v"
                );
                let commands = project.write("main.c", "int main(void) { return 1; }").run(&build);
                assert_eq!(commands.contains("--incremental"), is_incremental, "{commands}");
                project.write("main.c", "int main(void) { return 0; }");
                project.run(&format!("{build}; out/{configuration}/app"));
                let log = project.read(&format!("{configuration}.log"));
                assert_eq!(log.lines().count(), 2, "{log}");
                assert_eq!(log.contains(r#""mode":"update""#), is_incremental, "{log}");
            }
        });
    }

    suite.test("package::has_the_version_of_the_command", &["cmake"], |project| {
        let configure = |version: &str| {
            let lists = format!("cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nfind_package(Relink {version} REQUIRED)");
            project.write("CMakeLists.txt", lists).attempt("cmake -B out -DRelink_DIR=$(relink print cmake-dir)").code
        };
        assert_eq!(configure(concat!(env!("CARGO_PKG_VERSION"), " EXACT")), Some(0));
        assert_eq!(configure("999"), Some(1));
    });

    suite.test("package::mistakes_are_named", &["gcc", "cmake"], |project| {
        write_project(project);
        project.run("echo '\nrelink_add_program(tool MAIN typo)' >> CMakeLists.txt");
        let error = project.fail("LDFLAGS=-fuse-ld=bfd cmake -B out");
        assert_says(&error, &["-fuse-ld=bfd also chooses a linker", "tool: typo is not a module"]);
    });
}
