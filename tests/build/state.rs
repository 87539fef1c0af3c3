//! Which links keep state, and what `relink clean` removes.

use crate::projects::{write_c_program, write_cargo_workspace};
use relink_testbed::{Project, Suite};

const NO_DEBUG_INFO: &str = "the output keeps no debug info";
const TRIAL: &str = "a build system's trial link";

/// Runs a build that must link, and leave no state anywhere.
#[track_caller]
fn assert_plain(project: &Project, build: &str, reason: &str) {
    let said = project.run(&format!("{build} 2>&1"));
    assert!(said.contains(reason), "{said}");
    assert!(!project.state_dir().exists());
}

pub fn add(suite: &mut Suite) {
    suite.test("state::no_incremental_overrules_all_else", &["cc"], |project| {
        write_c_program(project);
        let link = "cc -g -O2 main.o answer.o -o app -Wl,--incremental";
        project.run("cc -g -O2 -c *.c; cc -B$RELINK_LD main.o answer.o -o plain");
        let build = format!("RELINK_INCREMENTAL=1 relink build --no-incremental -- {link}");
        assert_plain(project, &build, "updates are turned off");
        project.run("cmp app plain");
    });

    suite.test("state::an_empty_setting_is_none_and_an_unknown_one_an_error", &["cc"], |project| {
        write_c_program(project);
        let said = project.fail("RELINK_INCREMENTAL=yes relink build -- cc -g *.c");
        assert!(said.contains("unknown value in RELINK_INCREMENTAL=yes"), "{said}");
        project.run("RELINK_INCREMENTAL= relink build -- cc -g *.c; relink explain a.out");
    });

    suite.test("state::the_toolchains_debug_info_does_not_count", &["rustc"], |project| {
        project.write("main.rs", "fn main() {}");
        assert_plain(project, "relink build -- rustc main.rs", NO_DEBUG_INFO);
    });

    suite.test("state::optimized_rust_is_plain_unless_asked", &["cargo"], |project| {
        write_cargo_workspace(project);
        let build = "CARGO_PROFILE_RELEASE_DEBUG=1 relink build";
        for profile in
            ["--release --config profile.release.opt-level=\\'s\\'", "--config profile.dev.opt-level=2"]
        {
            assert_plain(project, &format!("{build} -- cargo build {profile}"), "an optimized Rust build");
        }
        project.run(&format!(
            "{build} --incremental -- cargo build --release; relink explain target/release/app"
        ));
    });

    suite.test("state::a_small_output_is_plain_unless_asked", &["c++", "rustc"], |project| {
        project.write("main.cc", "int main() {}").write("main.rs", "fn main() {}");
        // The runtimes' archives are large, and do not count.
        for build in ["c++ -g -static main.cc", "rustc -g main.rs"] {
            assert_plain(project, &format!("relink build -- {build}"), "too small to gain from updates");
        }
        assert!(project.fail("relink explain main").contains("too small"));
        for force in [
            "relink build --incremental -- c++",
            "RELINK_INCREMENTAL=1 relink build -- c++",
            "relink build -- c++ -Wl,--incremental",
        ] {
            project.run(&format!("{force} -g main.cc; relink explain a.out; relink clean"));
        }
    });

    suite.test("state::zdebug_sections_are_debug_info", &["cc"], |project| {
        write_c_program(project);
        project.run("cc -g -gz=zlib-gnu -c *.c; readelf -SW main.o | grep zdebug_info");
        let said = project.run("relink build -- cc main.o answer.o 2>&1");
        assert!(said.contains("first link"), "{said}");
    });

    suite.test("state::only_a_loaded_members_debug_info_counts", &["cc", "ar"], |project| {
        write_c_program(project);
        project.run("cc -c *.c; cc -g -c answer.c -o debug.o; ar rc libdebug.a debug.o");
        let unused = "relink build -- cc main.o answer.o libdebug.a -Wl,-z,now";
        assert_plain(project, unused, NO_DEBUG_INFO);
        let used = "relink build -- cc main.o libdebug.a 2>&1";
        assert!(project.run(&format!("{used}; {used}")).contains("1 unchanged"));
        assert!(project.run(&format!("{unused} 2>&1")).contains(NO_DEBUG_INFO));
    });

    suite.test("state::none_for_cmakes_probes", &["cmake", "make", "cc"], |project| {
        project.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(app C)\n");
        assert_plain(project, "CFLAGS=-g relink build -- cmake -B build --debug-trycompile", TRIAL);
    });

    suite.test("state::none_for_mesons_probes", &["meson", "ninja", "cc"], |project| {
        project.write("meson.build", "project('app', 'c')\nmeson.get_compiler('c').has_function('puts')\n");
        assert_plain(project, "CFLAGS=-g relink build -- meson setup build", TRIAL);
    });

    suite.test("state::none_for_configure_or_distcheck", &["autoreconf", "automake", "make", "cc"], |project| {
        let configure = "AC_INIT([app], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CHECK_FUNCS([puts])\n\
                         AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n";
        let automake = "bin_PROGRAMS = app\napp_SOURCES = main.c answer.c\n";
        write_c_program(project.write("configure.ac", configure).write("Makefile.am", automake));
        assert_plain(project, "autoreconf --install; relink build -- ./configure", TRIAL);
        assert_plain(project, "relink build -- make distcheck", "ready for distribution");
    });

    suite.test("state::clean_removes_only_what_relink_made", &["cc"], |project| {
        write_c_program(project);
        let link = "relink build -- cc -g *.c -o";
        project.run(&format!("mkdir ours; {link} app; {link} other; {link} ours/app; {link} ours/app"));
        let said =
            project.run("echo mine | tee $(echo $RELINK_STATE_DIR/links/other-*)/notes; relink clean ours");
        assert!(said.contains("Removed the state of 1 output,"), "{said}");
        project.run("mkdir ap; relink clean ap; relink explain app; ln -s . here");
        assert!(project.run("relink clean here").contains("Removed the state of 2 outputs,"));
        assert_eq!(
            project.run("./app; find $RELINK_STATE_DIR/links/* -type f -printf %f"),
            "answer 41\nnotes"
        );
    });
}
