//! Every link of a build comes to Relink, and the build's other programs run as they always did.

use crate::projects::write_c_program;
use relink_testbed::{Project, Suite};

/// Runs a build that must make `app`, by Relink alone.
#[track_caller]
fn links_with_relink(project: &Project, build: &str) {
    let said = project.run(&format!("rm -f app; relink build -- {build} 2>&1"));
    assert!(!said.contains("delegated") && !said.contains("relink: warning"), "{build}: {said}");
    assert!(project.run("readelf -p .comment app").contains("Relink"), "{build}: {said}");
}

pub fn add(suite: &mut Suite) {
    add_named_linkers(suite);
    add_ways_to_start(suite);
    add_bystanders(suite);
}

fn add_named_linkers(suite: &mut Suite) {
    let drivers: [(_, _, &[_]); 11] = [
        ("gcc_bfd", "gcc -fuse-ld=bfd", &["gcc"]),
        ("gcc_gold", "gcc -fuse-ld=gold", &["gcc", "ld.gold"]),
        ("gcc_mold", "gcc -fuse-ld=mold", &["gcc", "ld.mold"]),
        ("mold_run", "mold -run gcc", &["gcc", "mold"]),
        ("gcc_lto", "gcc -flto -g -fuse-ld=gold", &["gcc", "ld.gold"]),
        ("clang_lld", "clang-22 -fuse-ld=lld", &["clang-22", "ld.lld-22"]),
        ("clang_lld_lto", "clang-22 -flto=thin -O1 -fuse-ld=lld", &["clang-22", "ld.lld-22"]),
        ("clang_ld_path", "clang-22 --ld-path=$PWD/unusual", &["clang-22"]),
        ("clang_path_as_flavour", "clang-22 -fuse-ld=$PWD/unusual", &["clang-22"]),
        ("gcc_own_folder", "gcc -Bown", &["gcc"]),
        ("musl", "musl-gcc", &["musl-gcc"]),
    ];
    for (name, driver, needs) in drivers {
        suite.test(format!("take_over::{name}"), needs, move |project| {
            write_c_program(project);
            project.run(r#"mkdir own; cp -L "$(command -v ld.bfd)" unusual; cp unusual own/ld"#);
            links_with_relink(project, &format!("{driver} main.c answer.c -o app"));
            assert_eq!(project.run("./app"), "answer 41\n");
        });
    }

    suite.test("take_over::cross_linker_keeps_its_cpu", &["aarch64-linux-gnu-ld"], |project| {
        project.write("data", "bytes").run("ln -s $RELINK_LD/ld aarch64-linux-gnu-ld");
        for linker in ["relink build -- aarch64-linux-gnu-ld", "./aarch64-linux-gnu-ld"] {
            let header = project
                .run(&format!("RELINK_LOG=log {linker} -r -b binary data -o data.o; readelf -h data.o"));
            assert!(header.contains("AArch64") && !project.read("log").contains("delegated"), "{header}");
        }
    });

    suite.test("take_over::the_binary_is_a_linker_by_any_linkers_name", &["gcc"], |project| {
        write_c_program(project);
        for (name, option) in
            [("ld.bfd", "-fuse-ld=bfd"), ("ld.gold", "-fuse-ld=gold"), ("ld.lld", "-fuse-ld=lld")]
        {
            let link = format!("gcc -B{name}.d {option} main.c answer.c -o app");
            project.run(&format!("mkdir {name}.d; ln -s $RELINK_LD/ld {name}.d/{name}; {link}; ./app"));
            assert!(project.run("readelf -p .comment app").contains("Relink"), "{name}");
        }
    });

    suite.test("take_over::rustc_runs_lld_itself", &["rustc"], |project| {
        // No library for the target need be installed.
        let kernel = r#"#![feature(no_core, lang_items)] #![no_core] #![no_main] #![allow(internal_features)]
            #[lang = "pointee_sized"] trait PointeeSized {}
            #[lang = "meta_sized"] trait MetaSized: PointeeSized {}
            #[lang = "sized"] trait Sized: MetaSized {}
            #[no_mangle] extern "C" fn _start() -> ! { loop {} }"#;
        project.write("app.rs", kernel);
        links_with_relink(project, "env RUSTC_BOOTSTRAP=1 rustc --target x86_64-unknown-none app.rs");
        assert!(project.run("nm app").contains("T _start"));
    });

    suite.test("take_over::rustc_names_a_linker", &["rustc", "clang-22"], |project| {
        project.write("app.rs", "fn main() {}");
        links_with_relink(project, "rustc -Clinker=clang-22 -Clink-arg=--ld-path=/bin/false app.rs");
    });

    suite.test("take_over::a_wrapper_script_still_adds_its_options", &["gcc"], |project| {
        write_c_program(project.write("own/ld", "#!/bin/sh\nexec ld.bfd -rpath /from/wrapper \"$@\"\n"));
        project.run("chmod +x own/ld");
        links_with_relink(project, "gcc -Bown main.c answer.c -o app");
        assert!(project.run("readelf -d app").contains("/from/wrapper"));
    });

    suite.test("take_over::without_a_usable_data_folder", &["gcc"], |project| {
        write_c_program(project);
        for folder in ["a user", "a:b", "main.c"] {
            let build = format!("XDG_DATA_HOME=\"$PWD/{folder}\" relink build -- gcc main.c answer.c 2>&1");
            assert!(project.run(&build).starts_with("relink: finished: 1 link in"));
        }
    });
}

/// Runs `ld -r answer.o -o app` with an empty environment, by the function that its argument names.
const STARTER: &str = r#"
    #define _GNU_SOURCE
    #include <spawn.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/wait.h>
    #include <unistd.h>
    #define WORDS "ld", "-shared", "answer.o", "-o", "app", (char *)0
    #define BY(function, ...) if (!strcmp(arguments[1], #function)) function(__VA_ARGS__)
    int main(int count, char **arguments) {
        char *words[] = {WORDS}, *none[] = {0}, *path = "/usr/bin/ld";
        pid_t child;
        int status = 1;
        BY(system, "ld -shared answer.o -o app"), exit(0);
        if (count > 2) execv(path, words);
        clearenv();
        BY(execl, path, WORDS); BY(execlp, "ld", WORDS); BY(execle, path, WORDS, none);
        BY(execv, path, words); BY(execvp, "ld", words); BY(execve, path, words, none); BY(execvpe, "ld", words, none);
        BY(posix_spawn, &child, path, 0, 0, words, none); BY(posix_spawnp, &child, "ld", 0, 0, words, none);
        wait(&status);
        return status != 0;
    }"#;

fn add_ways_to_start(suite: &mut Suite) {
    suite.test("take_over::every_way_to_start_a_program", &["gcc", "/usr/bin/ld"], |project| {
        write_c_program(project.write("starter.c", STARTER));
        project.run("gcc -c answer.c; gcc starter.c -o starter; gcc -static starter.c -o static");
        for function in
            "execl execlp execle execv execvp execve execvpe posix_spawn posix_spawnp system".split(' ')
        {
            links_with_relink(project, &format!("./starter {function}"));
        }
        links_with_relink(project, "./static execv with-its-environment");
        links_with_relink(project, "ld -shared answer.o -o app");
    });

    suite.test("take_over::settings_survive_a_cleared_environment", &["gcc"], |project| {
        write_c_program(project);
        let build =
            "RELINK_LOG=log relink build --incremental -- env -i PATH=$PATH gcc main.o answer.o -o app";
        project.run(&format!("gcc -c *.c; {build}; relink explain app; {build}"));
        assert!(project.read("log").contains(r#""mode":"unchanged""#));
    });

    suite.test("take_over::beside_the_builds_own_preloads", &["gcc"], |project| {
        write_c_program(
            project
                .write("own.c", "__attribute__((constructor)) void own(void) { creat(\"loaded\", 0600); }"),
        );
        project.run("gcc -w -shared -fPIC -include fcntl.h own.c -o own.so");
        links_with_relink(project, "env LD_PRELOAD= gcc main.c answer.c -o app");
        links_with_relink(project, "env LD_PRELOAD=$PWD/own.so gcc main.c answer.c -o app");
        project.run("rm loaded");
    });

    suite.test("take_over::a_step_can_opt_out", &["gcc"], |project| {
        write_c_program(project);
        project.run("relink build -- env RELINK_BUILD= gcc main.c answer.c -o app");
        assert!(!project.run("readelf -p .comment app").contains("Relink"));
    });

    suite.test("take_over::ends_with_the_build", &["gcc"], |project| {
        let daemon =
            "(read -r line < go; gcc main.c answer.c -o app 2> said; echo > done) > /dev/null 2>&1 &";
        write_c_program(project.write("daemon", daemon));
        project.run("mkfifo go done; relink build -- sh daemon; echo > go; read -r < done");
        assert!(
            !project.run("readelf -p .comment app").contains("Relink") && project.read("said").is_empty()
        );
    });
}

fn add_bystanders(suite: &mut Suite) {
    // Each runs another program, and then has the fault that its sanitizer finds.
    let faulty = r#"#include <spawn.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        const char *__asan_default_options(void) { return "detect_leaks=0"; }
        int main(int count, char **words) {
            pid_t child; int status; char *quiet[] = {"true", 0}, *none[] = {0};
            if (posix_spawnp(&child, "true", 0, 0, quiet, none) || wait(&status) < 0 || status) return 3;
            int *numbers = malloc(4);
            return count > 1 && numbers[count] == 7 ? puts("") : 0;
        }"#;
    for (compiler, sanitizer) in
        [("gcc", "address"), ("gcc", "thread"), ("clang-22", "address"), ("clang-22", "memory")]
    {
        suite.test(format!("take_over::sanitizer::{compiler}::{sanitizer}"), &[compiler], move |project| {
            project.write("app.c", format!("#include <stdio.h>\n{faulty}"));
            links_with_relink(project, &format!("{compiler} -g -fsanitize={sanitizer} app.c -o app"));
            // Older runtimes cannot cope with all the addresses that newer kernels choose.
            let run = "relink build -q -- setarch -R env -i ASAN_OPTIONS=symbolize=0 MSAN_OPTIONS=symbolize=0 ./app";
            assert_eq!(project.run(&format!("{run} 2>&1")), "");
            assert!(sanitizer == "thread" || project.fail(&format!("{run} fault")).contains("Sanitizer: "));
        });
    }

    suite.test("take_over::other_programs_see_no_change", &["musl-gcc", "aarch64-linux-gnu-gcc", "qemu-aarch64"], |project| {
        write_c_program(project.write("bare.c", r#"void _start(void) { __builtin_trap(); }"#));
        project.run(
            "gcc main.c answer.c -o glibc; musl-gcc main.c answer.c -o musl; aarch64-linux-gnu-gcc main.c answer.c -o arm
             gcc -nostdlib -pie bare.c -o bare; gcc -shared answer.c -o own.so; cp glibc ld.test; cp glibc json-ld; cp glibc gold",
        );
        let steps = "./musl; ./bare 2> /dev/null; echo $?; qemu-aarch64 -L /usr/aarch64-linux-gnu ./arm
                     ./ld.test; ./json-ld; ./gold; ldd ./glibc | wc -l; env -i printenv; echo $PATH
                     ld.so --list ./glibc | wc -l
                     LD_PRELOAD=$PWD/own.so grep -c own.so /proc/self/maps";
        let run = |wrapper| project.write("steps", steps).run(&format!("ulimit -c 0; {wrapper} sh steps 2>&1"));
        assert_eq!(run("relink build -q --"), run(""));
    });

    suite.test("take_over::a_linker_that_the_build_makes_can_be_tested", &["gcc"], |project| {
        write_c_program(project);
        let build = "gcc main.c answer.c -o ld && ./ld main.o -o app";
        assert_eq!(project.run(&format!("relink build -- sh -c '{build}'")), "answer 41\n");
    });
}
