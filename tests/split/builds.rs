//! Split and static builds of the example project, with CMake and with make.

use crate::assert_says;
use relink_testbed::{Project, Suite};

#[derive(Clone, Copy)]
struct Build {
    name: &'static str,
    needs: &'static [&'static str],
    /// Given `$SPLIT`, prepares a build whose products will be in `$OUT`.
    configure: &'static str,
    build: &'static str,
}

const CMAKE_BUILD: &str = "cmake --build $OUT";
const BUILDS: [Build; 4] = [
    Build {
        name: "ninja_gnu_ld",
        needs: &["gcc", "cmake", "ninja"],
        configure: "cmake -B $OUT -GNinja -DRELINK_SPLIT=$SPLIT",
        build: CMAKE_BUILD,
    },
    Build {
        name: "makefiles_clang_lld",
        needs: &["clang-22", "ld.lld-22", "cmake", "make"],
        configure: "CC=clang-22 LDFLAGS=-fuse-ld=lld-22 cmake -B $OUT -DRELINK_SPLIT=$SPLIT",
        build: CMAKE_BUILD,
    },
    Build {
        name: "ninja_relink",
        needs: &["gcc", "cmake", "ninja"],
        configure: "LDFLAGS=-B$RELINK_LD cmake -B $OUT -GNinja -DRELINK_SPLIT=$SPLIT",
        build: CMAKE_BUILD,
    },
    Build { name: "make", needs: &["gcc", "make"], configure: "true", build: "make all tests SPLIT=$SPLIT" },
];

const SPLIT: &str = "SPLIT=1 OUT=build/split";
const STATIC: &str = "SPLIT= OUT=build/static";

pub fn copy_example(project: &Project) {
    project.run("cp -r $RELINK_SOURCE/examples/split/{CMakeLists.txt,Makefile,src,tests} .");
}

impl Build {
    fn start(self, project: &Project, form: &str) {
        project.run(&format!("{form}; {}; {}", self.configure, self.build));
    }

    /// The programs and libraries that are linked again after `edit`.
    fn relinked_after(self, project: &Project, edit: &str) -> String {
        let list = "find $OUT -maxdepth 1 -type f -executable -printf '%f %T@\\n' | sort";
        project.run(&format!(
            "{SPLIT}; {list} > before; {edit}; {} >&2; {list} | comm -13 before - | cut -d' ' -f1 | xargs",
            self.build
        ))
    }
}

pub fn add(suite: &mut Suite) {
    for build in BUILDS {
        suite.test(format!("build::both_forms_agree::{}", build.name), build.needs, move |project| {
            copy_example(project);
            for form in [SPLIT, STATIC] {
                build.start(project, form);
                assert_eq!(project.run(&format!("{form}; $OUT/calculator '2 * (3 + 4) - 1'")), "13\n");
                let test =
                    if build.name == "make" { "make test SPLIT=$SPLIT" } else { "ctest --test-dir $OUT -V" };
                assert_says(&project.run(&format!("{form}; {test} 2>&1")), &["4 passed, 0 failed"]);
            }
            let needed =
                |path| project.run(&format!("readelf -d {path} | grep -o 'lib[a-z_]*\\.so' | xargs"));
            assert_says(&needed("build/split/calculator"), &["overrides.so libcli.so libexpression.so"]);
            assert_eq!(needed("build/static/calculator"), "libc.so\n");
            assert_eq!(project.run("relink run build/split/calculator 6*7"), "42\n");
        });

        suite.test(format!("build::an_edit_relinks_what_it_must::{}", build.name), build.needs, move |project| {
            copy_example(project);
            build.start(project, SPLIT);
            assert_eq!(build.relinked_after(project, "true"), "\n");

            let new_body = "sed -i 's/text, 10)/text, abs(atoi(\"16\")))/' src/operand.c";
            assert_eq!(build.relinked_after(project, new_body), "liboperand.so\n");
            assert_eq!(project.run("build/split/calculator ff"), "255\n");
            assert_eq!(build.relinked_after(project, "true"), "\n");

            let new_export = "echo 'void extra(void) {}' >> src/operand.c";
            assert_eq!(build.relinked_after(project, new_export), "calculator libcalculator_tests.so liboperand.so\n");

            for (edit, symbol) in [
                ("sed -i s/^long\\ read_operand/long\\ renamed/ src/operand.c", "read_operand"),
                ("sed -i s/renamed/read_operand/ src/operand.c; echo 'int gone(void); int f(void) { return gone(); }' >> src/cli.c", "gone"),
            ] {
                let outcome = project.attempt(&format!("{SPLIT}; {edit}; {} 2>&1", build.build));
                assert_ne!(outcome.code, Some(0));
                assert_says(&outcome.stdout, &["undefined", symbol]);
            }
        });
    }

    suite.test("build::a_failing_test_fails_ctest", &["gcc", "cmake", "ninja"], |project| {
        copy_example(project);
        project.run("sed -i 's/a - b/b - a/' src/operators.c");
        BUILDS[0].start(project, SPLIT);
        let output = project.fail("ctest --test-dir build/split --output-on-failure >&2");
        assert_says(&output, &["differences_group_to_the_left", "3 passed, 1 failed"]);
    });

    suite.test("build::cxx_modules_in_folders_with_sanitizers", &["clang++-22", "cmake", "ninja"], |project| {
        project.write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.20)
            project(app CXX)
            enable_testing()
            find_package(Relink REQUIRED)
            set(CMAKE_CXX_VISIBILITY_PRESET hidden)
            add_subdirectory(\"the core\")
            relink_add_module(cli cli.cc)
            target_link_libraries(cli PRIVATE core)
            relink_add_program(app MAIN cli MODULES core)
            relink_add_test_library(core_tests SOURCES tests.cc MODULES core)",
        );
        project.write("the core/CMakeLists.txt", "relink_add_module(core core.cc)\ntarget_include_directories(core PUBLIC .)");
        project.write("the core/core.h", "struct Error { int code; }; void fail();");
        project.write("the core/core.cc", "#include <core.h>\nvoid fail() { throw Error{5}; }");
        project.write("cli.cc", "#include <core.h>\nint main() { try { fail(); } catch (Error e) { return e.code - 5; } return 1; }");
        project.write("tests.cc", "#include <core.h>\n#include <relink/test.h>\nUTEST(core, fails) { ASSERT_EXCEPTION(fail(), Error); }");
        let output = project.run(
            "CXX=clang++-22 CXXFLAGS=-fsanitize=address LDFLAGS=-Wl,-z,defs \
                cmake -B out -G'Ninja Multi-Config' -DRELINK_SPLIT=ON -DRelink_DIR=$(relink print cmake-dir)
            cmake --build out --config Debug; out/Debug/app; ctest --test-dir out -C Debug -V",
        );
        assert_says(&output, &["1 passed, 0 failed"]);
    });

    for (name, form, build) in [("split", SPLIT, BUILDS[0]), ("static", STATIC, BUILDS[2])] {
        suite.test(format!("build::overrides::{name}"), build.needs, move |project| {
            copy_example(project);
            project.write("fix.c", "long read_operand(const char **text) { ++*text; return 9; }");
            project.run(&format!("{form}; {} -DOVERRIDES=fix.c; {}", build.configure, build.build));
            assert_eq!(project.run(&format!("{form}; $OUT/calculator 1+1")), "18\n");
            let output =
                project.fail(&format!("{form}; sed -i s/operand/operands/ fix.c; {} >&2", build.build));
            assert_says(&output, &["matches no symbol", "did you mean read_operand"]);
        });
    }

    suite.test("build::overrides::make", BUILDS[3].needs, |project| {
        copy_example(project);
        BUILDS[3].start(project, SPLIT);
        project.write("src/overrides.c", "long read_operand(const char **text) { ++*text; return 9; }");
        assert_eq!(project.run("make SPLIT=1 >&2; build/split/calculator 1+1"), "18\n");
    });
}
