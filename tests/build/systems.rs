//! Each build system through a build, an edit and a rebuild that takes the update path.

use crate::projects::{BALLAST, INSTALL, write_c_program, write_cargo_list_package, write_cargo_workspace};
use relink_linker::log::{Mode, Record};
use relink_testbed::{Project, Suite};

const MAKEFILE: &str = "CFLAGS = -g\napp: main.o answer.o\n\trm -f $@\n\t$(CC) $(CFLAGS) -o $@ $^\n";
const CMAKE: &str = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_library(answer STATIC answer.c)\n\
                     add_executable(app main.c)\ntarget_link_libraries(app answer)\n";
const MESON: &str =
    "project('app', 'c')\nexecutable('app', 'main.c', link_with: shared_library('answer', 'answer.c'))\n";

/// Returns a script's output and its links.
#[track_caller]
fn run(project: &Project, script: &str) -> (String, Vec<Record>) {
    let printed = project.run(&format!("{INSTALL}{script}"));
    (printed, project.read(".home/log").lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

/// `build` builds the program and runs it. Returns what it printed after the edit.
#[track_caller]
fn build_edit_rebuild(project: &Project, build: &str) -> String {
    let (printed, links) = run(project, build);
    assert!(printed.contains("answer 41") && !links.is_empty(), "{printed}");

    project.write(
        "answer.c",
        format!(
            "static int extra(int x) {{ return x + 1; }}\nint answer(void) {{ return extra(41); }}\n{BALLAST}"
        ),
    );
    project.write("answer/src/lib.rs", "pub fn answer() -> u32 { [40, 2].iter().sum() }\n");
    project.write("answer.pas", pascal_unit(42));
    let (printed, links) = run(project, build);
    assert!(printed.contains("answer 42"), "{printed}");
    assert!(links.iter().any(|link| link.mode == Mode::Update), "{links:#?}");
    assert!(links.iter().all(|link| matches!(link.mode, Mode::Update | Mode::Unchanged)), "{links:#?}");
    printed
}

fn pascal_unit(answer: u32) -> String {
    format!(
        "unit answer; interface function value: integer;\nimplementation function value: integer; begin value := {answer} end; end."
    )
}

/// A tree that was configured under `relink build` must not need Relink's files.
#[track_caller]
fn records_no_path(project: &Project) {
    let found = project
        .attempt("grep -rlIF --exclude-dir=.home --exclude='*.log' -e $XDG_DATA_HOME -e /.home/bin/relink .");
    assert_eq!(found.stdout, "");
}

pub fn add(suite: &mut Suite) {
    add_c_systems(suite);
    add_other_languages(suite);
    add_cargo(suite);
}

fn add_c_systems(suite: &mut Suite) {
    for compiler in ["gcc", "clang-22"] {
        suite.test(format!("make::{compiler}"), &["make", compiler], move |project| {
            write_c_program(project.write("Makefile", MAKEFILE));
            let printed = build_edit_rebuild(project, &format!("relink build -- make CC={compiler}; ./app"));
            assert!(
                printed.contains("finished: 1 link in") && printed.contains("ms: 1 update\n"),
                "{printed}"
            );
        });

        suite.test(format!("ccache_still_hits::{compiler}"), &["make", "ccache", compiler], move |project| {
            write_c_program(project.write("Makefile", MAKEFILE));
            let make = format!("make CC='ccache {compiler}'");
            run(project, &format!("{make}; rm app *.o; ccache --zero-stats"));
            build_edit_rebuild(project, &format!("relink build -- {make}; ./app"));
            let (statistics, _) = run(project, "ccache --print-stats");
            assert!(statistics.contains("direct_cache_hit\t2\n"), "{statistics}");
        });
    }

    // Half of the trees are configured under `relink build`, whose linker the build system then probes.
    for (compiler, generator, wrapper) in
        [("gcc", "Ninja", ""), ("clang-22", "Unix Makefiles", "relink build --")]
    {
        suite.test(format!("cmake::{compiler}"), &["cmake", "ninja", "make", compiler], move |project| {
            write_c_program(project.write("CMakeLists.txt", CMAKE));
            run(
                project,
                &format!("CC={compiler} {wrapper} cmake -B build -G '{generator}' -DCMAKE_BUILD_TYPE=Debug"),
            );
            build_edit_rebuild(project, "relink build -- cmake --build build; build/app");
            records_no_path(project);
        });
    }
    for (compiler, wrapper) in [("gcc", "relink build --"), ("clang-22", "")] {
        suite.test(format!("meson::{compiler}"), &["meson", "ninja", compiler], move |project| {
            write_c_program(project.write("meson.build", MESON));
            run(project, &format!("CC={compiler} {wrapper} meson setup build"));
            build_edit_rebuild(project, "relink build -- meson compile -C build; build/app");
            records_no_path(project);
        });
    }

    suite.test("autotools_and_libtool", &["autoreconf", "automake", "libtoolize", "make", "gcc"], |project| {
        let configure = "AC_INIT([app], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nLT_INIT([disable-static])\n\
                         AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n";
        let automake = "lib_LTLIBRARIES = libanswer.la\nlibanswer_la_SOURCES = answer.c\n\
                        libanswer_la_LDFLAGS = -export-symbols-regex ^answer\n\
                        bin_PROGRAMS = app\napp_SOURCES = main.c\napp_LDADD = libanswer.la\n";
        write_c_program(project.write("configure.ac", configure).write("Makefile.am", automake));
        run(project, "autoreconf --install; relink build -- ./configure");
        build_edit_rebuild(project, "relink build -- make; ./app");
        for (name, answer) in [("app", "unchanged"), ("libanswer.la", "brought up to date")] {
            let (printed, _) = run(project, &format!("relink explain {name}"));
            assert!(printed.starts_with(&format!("{name} was {answer}")), "{printed}");
        }
        // libtool falls back to archives if it does not take the linker for one that makes shared libraries.
        assert!(project.path(".libs/libanswer.so").exists());
        records_no_path(project);
        // With no wrapper, it goes by Relink's own version line and list of targets.
        run(project, "make clean; PATH=$RELINK_LD:$PATH; ./configure; make libanswer.la");
        assert!(project.path(".libs/libanswer.ver").exists() && project.read(".home/log").contains("libanswer.so"));
    });

    suite.test("cmake::linker_type", &["cmake-4", "ninja", "gcc", "ld.gold"], |project| {
        write_c_program(project.write("CMakeLists.txt", CMAKE));
        run(project, "cmake-4 -B build -GNinja -DCMAKE_BUILD_TYPE=Debug -DCMAKE_LINKER_TYPE=GOLD");
        build_edit_rebuild(project, "relink build -- cmake-4 --build build; build/app");
    });

    suite.test("scons", &["scons", "gcc"], |project| {
        write_c_program(project.write("SConstruct", "Program('app', ['main.c', 'answer.c'], CCFLAGS='-g')"));
        build_edit_rebuild(project, "relink build -- scons -Q; ./app");
        assert!(project.run("scons -Q").contains("is up to date"));
    });

    suite.test("make::cross_compiler", &["make", "aarch64-linux-gnu-gcc", "qemu-aarch64"], |project| {
        let makefile = format!("{MAKEFILE}run: app\n\tqemu-aarch64 -L /usr/aarch64-linux-gnu app\n");
        write_c_program(project.write("Makefile", makefile));
        let printed = build_edit_rebuild(project, "relink build -- make CC=aarch64-linux-gnu-gcc run");
        assert!(!printed.contains("LD_PRELOAD"), "{printed}");
    });

    suite.test("a_link_without_debug_info_is_plain_unless_asked", &["make", "gcc"], |project| {
        write_c_program(project.write("Makefile", MAKEFILE));
        run(project, "relink build -- make CFLAGS=-O2; test ! -e $RELINK_STATE_DIR; rm app");
        build_edit_rebuild(project, "relink build --incremental -- make CFLAGS=-O2; ./app");
    });
}

fn add_other_languages(suite: &mut Suite) {
    suite.test("fpc", &["fpc"], |project| {
        project
            .write("app.pas", "uses answer; begin writeln('answer ', value) end.")
            .write("answer.pas", pascal_unit(41));
        build_edit_rebuild(project, "relink build --incremental -- fpc -B -g app.pas; ./app");
    });

    suite.test("go", &["go", "gcc"], |project| {
        let main = "package main\n// int answer(void);\nimport \"C\"\nfunc main() { println(\"answer\", C.answer()) }\n";
        project.write("go.mod", "module app\n").write("main.go", main).write("answer.c", "int answer(void) { return 41; }");
        let go = "export GOCACHE=$PWD/.home/go GOPROXY=off GOFLAGS=-buildvcs=false; relink build --incremental -- go build";
        // By default Go has the linker compress the debug info, which rules updates out.
        let (_, links) = run(project, &format!("{go}; ./app"));
        assert!(links.iter().all(|link| link.mode != Mode::Delegated), "{links:#?}");
        assert!(project.run("readelf -p .comment app").contains("Relink"));
        run(project, &format!("{go} -ldflags=-compressdwarf=false; sed -i s/41/42/ answer.c"));
        let (printed, links) = run(project, &format!("{go} -ldflags=-compressdwarf=false; ./app"));
        assert!(printed.contains("answer 42") && links.last().unwrap().mode == Mode::Update, "{links:#?}");
    });
}

fn add_cargo(suite: &mut Suite) {
    let commands: [(_, _, &[_]); 4] = [
        ("build", "cargo build; target/debug/app", &["cargo"]),
        ("run", "cargo run", &["cargo"]),
        ("test", "cargo test -- --nocapture", &["cargo"]),
        ("nextest", "cargo nextest run --no-capture", &["cargo-nextest"]),
    ];
    for (name, command, needs) in commands {
        suite.test(format!("cargo::{name}"), needs, move |project| {
            write_cargo_workspace(project);
            build_edit_rebuild(project, &format!("relink build -- {command}"));
        });
    }

    suite.test("cargo::linking_through_clang", &["cargo", "clang-22"], |project| {
        write_cargo_workspace(project);
        build_edit_rebuild(project, "RUSTFLAGS=-Clinker=clang-22 relink build -- cargo run");
    });

    suite.test("cargo::explain_takes_the_name_that_users_know", &["cargo"], |project| {
        write_cargo_workspace(project);
        let printed =
            build_edit_rebuild(project, "relink build -- cargo run; relink explain target/debug/app");
        assert!(printed.contains("target/debug/app was brought up to date"), "{printed}");
    });

    suite.test("cargo::rebuilds_nothing", &["cargo"], |project| {
        // pyo3's build script watches PATH in this way.
        let watched = ["PATH", "RUSTC", "CC", "COMPILER_PATH"]
            .map(|name| format!("cargo::rerun-if-env-changed={name}"));
        write_cargo_workspace(
            project.write("build.rs", format!("fn main() {{ println!({:?}) }}", watched.join("\n"))),
        );
        run(project, "cargo build");
        let (printed, _) = run(project, "relink build -- cargo build; cargo build");
        assert!(!printed.contains("Compiling") && !printed.contains("warning"), "{printed}");
    });

    suite.test("cargo::doctests_keep_list_entries", &["cargo", "cc"], |project| {
        write_cargo_list_package(project);
        assert!(run(project, "relink build -- cargo test --doc").0.contains("1 passed"));
    });

    suite.test("cargo::sccache_still_hits", &["cargo", "sccache"], |project| {
        write_cargo_workspace(project);
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let sccache = format!(
            "export RUSTC_WRAPPER=sccache CARGO_INCREMENTAL=0 SCCACHE_SERVER_PORT={port} SCCACHE_DIR=$PWD/.home/sccache
             export SCCACHE_CONF=/dev/null SCCACHE_IDLE_TIMEOUT=60\n"
        );
        run(project, &format!("{sccache}cargo build; cargo clean"));
        build_edit_rebuild(project, &format!("{sccache}relink build -- cargo run"));
        let (statistics, _) = run(project, &format!("{sccache}sccache --stop-server | tr -s ' '"));
        assert!(statistics.contains("Cache hits 1\n"), "{statistics}");
    });

    suite.test("cargo::release_is_plain", &["cargo"], |project| {
        write_cargo_workspace(project);
        let (printed, links) =
            run(project, "relink build -- cargo run --release; test ! -e $RELINK_STATE_DIR");
        assert!(printed.contains("answer 41") && links.len() == 1, "{printed}");
    });

    suite.test("cargo::keeps_the_users_configuration", &["cargo"], |project| {
        write_cargo_workspace(project);
        let configuration = "[build]\nrustflags = ['--cfg=mine']\nrustc = 'tools/compiler'\nrustc-wrapper = 'tools/wrapper'\n";
        project
            .write(".cargo/config.toml", configuration)
            .write("tools/compiler", "#!/bin/sh\nexec rustc \"$@\" --cfg=compiler\n")
            .write("tools/wrapper", "#!/bin/sh\nexec \"$@\" --cfg=wrapper\n")
            .write("src/main.rs", "#[cfg(all(mine, compiler, wrapper))]\nfn main() { println!(\"answer {}\", answer::answer()); }\n");
        build_edit_rebuild(project, "chmod +x tools/*; relink build --incremental -- cargo run");
    });
}
