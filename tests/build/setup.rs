//! The permanent set-ups, beyond what the manual's examples show.

use crate::projects::{INSTALL, write_c_program, write_cargo_list_package};
use relink_testbed::Suite;

pub fn add(suite: &mut Suite) {
    suite.test("setup::cargo_reaches_doctests_and_keeps_the_configuration", &["cargo", "clang-22"], |project| {
        write_cargo_list_package(project);
        let host = project.run("rustc --print host-tuple");
        let old = format!("# Ours.\n[build]\nrustflags = ['--cfg=ours']\n[target.{}]\nlinker = 'tools/my clang'\n", host.trim());
        project.write(".cargo/config.toml", old).write("tools/my clang", "#!/bin/sh\ntouch \"$0.ran\"\nexec clang-22 \"$@\"\n");
        project.run("chmod +x tools/*; relink setup cargo; cp -r .cargo first; relink setup cargo; diff -r .cargo first");
        assert!(project.read(".cargo/config.toml").starts_with("# Ours.\n[build]\nrustflags = ['--cfg=ours']\n"));
        assert!(project.run("RUSTFLAGS=-Clink-arg=-fuse-ld=lld cargo test --doc; ls tools/*.ran").contains("1 passed"));
    });

    suite.test("setup::cargo_keeps_a_linker_that_a_condition_chooses", &["rustc"], |project| {
        let old = "[target]\n'cfg(windows)'.linker = 'cl'\n'cfg(target_os = \"linux\")'.linker = 'clang'\n";
        project.write(".cargo/config.toml", old).run("relink setup cargo");
        assert!(project.read(".cargo/relink-clang").contains(" -- clang "));
    });

    suite.test("setup::cargo_leaves_a_damaged_configuration_alone", &["rustc"], |project| {
        for text in ["[target\n", "target = 1\n"] {
            let said = project.write(".cargo/config.toml", text).fail("relink setup cargo");
            assert!(said.contains(".cargo/config.toml"), "{said}");
            assert_eq!(
                (project.run("ls .cargo"), project.read(".cargo/config.toml")),
                ("config.toml\n".into(), text.into())
            );
        }
    });

    suite.test("setup::bazel_adds_one_line_to_a_workspace", &[], |project| {
        assert!(project.fail("relink setup bazel").contains("not a Bazel workspace"));
        project
            .write("MODULE.bazel", "")
            .write(".bazelrc", "build -k")
            .run("relink setup bazel; relink setup bazel");
        assert_eq!(project.read(".bazelrc"), "build -k\ntry-import %workspace%/relink.bazelrc\n");
        assert!(project.fail("XDG_DATA_HOME=\"$PWD/a user\" relink setup bazel").contains("without spaces"));
    });

    suite.test("setup::cmake_toolchain_file_overrules_the_projects_linker", &["cmake-4", "ninja", "ld.lld-22"], |project| {
        let lists = "cmake_minimum_required(VERSION 3.29)\nset(CMAKE_LINKER_TYPE LLD)\nproject(app C)\n\
                     set(CMAKE_C_LINKER_LAUNCHER env OWN=1)\nadd_subdirectory(library)\n\
                     add_executable(app main.c)\ntarget_link_libraries(app answer)\n";
        write_c_program(project.write("CMakeLists.txt", lists));
        project.write("library/CMakeLists.txt", "add_library(answer SHARED ../answer.c)\n");
        project.run(&format!(
            r#"{INSTALL}echo "include(\"$(relink print cmake-dir)/UseRelink.cmake\")" > toolchain.cmake
               CC=clang-22 cmake-4 -G 'Ninja Multi-Config' -B build --toolchain toolchain.cmake
               for config in Debug RelWithDebInfo; do cmake-4 --build build --config $config; build/$config/app; done
               grep -r OWN=1 build/CMakeFiles/*.ninja"#
        ));
        let log = project.read(".home/log");
        assert_eq!((log.matches("first link").count(), log.matches("turned off").count()), (2, 2), "{log}");
    });
}
