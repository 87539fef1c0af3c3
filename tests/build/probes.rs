//! Build tools read the linker's version line, and choose features by it.

use crate::projects::write_c_program;
use relink_testbed::Suite;

const KBUILD_PROBE: &str = "/usr/lib/linux-kbuild-6.1/scripts/ld-version.sh";

/// With no wrapper, and in place of GNU ld.
const WAYS: [(&str, &str); 2] = [("alone", "env PATH=$RELINK_LD:$PATH"), ("in_a_build", "relink build --")];

pub fn add(suite: &mut Suite) {
    for (name, way) in WAYS {
        suite.test(format!("probes::kbuild::{name}"), &[KBUILD_PROBE], move |project| {
            // Debian leaves out the script that knows the oldest version allowed.
            project.write("min-tool-version.sh", "#!/bin/sh\necho 2.30.0\n");
            let probe = format!("chmod +x *.sh; cp {KBUILD_PROBE} .; {way} ./ld-version.sh ld");
            assert!(project.run(&probe).starts_with("BFD 24"));
            assert!(project.run(&format!("{way} ld -v")).contains("Relink"));
        });

        suite.test(format!("probes::cmake_4::{name}"), &["cmake-4", "ninja", "gcc"], move |project| {
            let lists = "cmake_minimum_required(VERSION 4.0)\nproject(app C)\nset(CMAKE_LINK_WARNING_AS_ERROR ON)\n\
                         add_executable(app main.c answer.c)\n";
            write_c_program(project.write("CMakeLists.txt", lists));
            project.run(&format!("{way} cmake-4 -GNinja -B build; {way} ninja -C build; build/app"));
            assert!(project.read("build/CMakeFiles/CMakeConfigureLog.yaml").contains("Relink"));
            let rules = project.read("build/build.ninja");
            assert!(rules.contains("--fatal-warnings"));
            // In a build, that depends on the version of GNU ld.
            assert!(name != "alone" || rules.contains("--dependency-file"));
        });

        suite.test(format!("probes::library_folders::{name}"), &["gcc"], move |project| {
            let link = format!("{way} gcc main.c -Wl,--verbose");
            assert!(project.write("main.c", "int main(void) {}").run(&link).contains("SEARCH_DIR("));
        });

        suite.test(format!("probes::meson::{name}"), &["meson", "ninja", "gcc"], move |project| {
            let said =
                project.write("meson.build", "project('app', 'c')").run(&format!("{way} meson setup build"));
            assert!(said.contains(" ld.bfd 2.4"), "{said}");
        });
    }

    suite.test(
        "probes::are_answered_by_the_named_linker",
        &["ld.gold", "ld.lld-22", "arm-none-eabi-ld"],
        |project| {
            for question in ["ld.gold --version", "ld.lld-22 -v", "ld --verbose", "arm-none-eabi-ld --help"] {
                let answer = project.run(&format!("relink build -- sh -c '{question}'"));
                assert_eq!(answer.replacen("via Relink, ", "", 1), project.run(question));
                assert_eq!(answer.contains("Relink"), !question.ends_with("--help"));
            }
        },
    );
}
