//! The links that `relink build` hands to other linkers, and what it says of their outputs.

use crate::projects::{INSTALL, write_c_program};
use relink_testbed::{Project, Suite};

/// Options that only these linkers have.
const OF_GOLD: &str = "-fuse-ld=gold -Wl,--split-stack-adjust-size=4096";
const OF_BFD: &str = "-Wl,--ctf-variables";

/// `main.o` prints how many entries it finds, and only `libplugin.a` and `libplugin.so` hold one.
fn build_list_program(project: &Project) {
    let list = "#include <relink/list.h>\n#include <stdio.h>\nRELINK_LIST(plugins, int);\n";
    project
        .write("main.c", format!("{list}int main(void) {{ printf(\"%d\", (int)RELINK_COUNT(plugins)); }}"))
        .write("plugin.c", format!("{list}RELINK_ENTRY(plugins, 7);"))
        .run("gcc -fPIC -I$RELINK_SOURCE/include -c *.c; ar rc libplugin.a plugin.o; gcc -shared plugin.o -o libplugin.so");
}

pub fn add(suite: &mut Suite) {
    add_delegation(suite);
    add_outputs(suite);
}

fn add_delegation(suite: &mut Suite) {
    suite.test("delegates::an_option_to_the_named_linker", &["gcc", "ld.gold"], |project| {
        write_c_program(project);
        let link = format!("gcc {OF_GOLD} -Wl,--incremental main.c answer.c -o app");
        // A configure script takes any message for a refusal.
        let said = project.run(&format!("relink build -- sh -c '{link} 2> step' 2>&1; ./app; cat step"));
        let [warning, closing, answer] = Vec::from_iter(said.lines())[..] else { panic!("{said}") };
        assert!(
            warning.contains("ld.gold linked app, since") && warning.contains("--split-stack-adjust-size")
        );
        assert!(closing.contains("1 delegated") && !closing.contains("by another linker"), "{said}");
        assert!(answer == "answer 41" && project.run("readelf -n app").contains("gold"));
    });

    suite.test("delegates::a_response_file_without_relinks_options", &["gcc"], |project| {
        write_c_program(project.write("inputs", "main.c answer.c"));
        let link = format!(r#"gcc @inputs {OF_BFD} -Wl,--incremental -o 'a "b\ c'"#);
        let said = project.run(&format!("relink build -- {link} 2>&1; ./a\\ *"));
        assert!(said.contains("1 delegated") && said.ends_with("answer 41\n"), "{said}");
    });

    suite.test("delegates::a_script_that_relink_cannot_read", &["gcc"], |project| {
        write_c_program(project.write("extra.ld", "NOFLOAT\n"));
        let said = project.run("relink build -- gcc main.c answer.c extra.ld 2>&1; ./a.out");
        assert!(
            said.contains("since Relink could not: extra.ld:") && said.ends_with("answer 41\n"),
            "{said}"
        );
    });

    suite.test("delegates::a_script_from_a_pipe", &["gcc"], |project| {
        write_c_program(project);
        for option in ["-Wl,/dev/stdin", "-Wl,-T/dev/fd/0"] {
            let link = format!("gcc -shared answer.c {option} -Wl,-Map,/dev/stdout");
            let said =
                project.run(&format!("echo 'NOFLOAT piped = 7;' | relink build -- {link} 2>&1; nm a.out"));
            assert!(said.contains("1 delegated") && said.contains("7 A piped\n"), "{said}");
        }
    });

    suite.test("delegates::a_link_of_many_inputs", &["gcc"], |project| {
        write_c_program(project.write("extra.ld", "NOFLOAT\n").write("empty.c", ""));
        let build =
            "gcc -c empty.c; relink build -- gcc main.c answer.c $(yes empty.o | head -300) extra.ld 2>&1";
        assert!(project.run(&format!("{build}; ./a.out")).contains("1 delegated"));
    });

    suite.test("delegates::no_mistake_of_the_users", &["gcc"], |project| {
        write_c_program(project);
        for inputs in ["main.c", "main.c answer.c answer.c", "main.c answer.c -Wl,missing.a"] {
            let said = project.fail(&format!("relink build -- gcc {inputs}"));
            assert!(said.starts_with("relink: error: ") && !said.contains("was tried"), "{said}");
        }
        let said = project.fail("relink build -- gcc main.c answer.c -Wl,--bogus");
        assert!(said.contains("error: unknown option: --bogus\n>>> /usr/bin/ld was tried instead"), "{said}");
    });

    suite.test("delegates::a_member_that_gnu_ld_would_not_take", &["gcc"], |project| {
        write_c_program(project);
        project.write("own.c", "int twice = 1;");
        for early in
            ["int missing(void); int answer(void) { return missing(); }", "int answer = 1, twice = 2;"]
        {
            project
                .write("early.c", early)
                .run("gcc -fPIC -c *.c; ar rc early.a early.o; ar rc late.a answer.o");
            let said = project.run("relink build -- gcc early.a main.o own.o late.a 2>&1; ./a.out");
            assert!(!said.contains("delegated") && said.ends_with("answer 41\n"), "{said}");
        }
        // With no later definition, Relink looks back and meets a duplicate. GNU ld leaves the name undefined.
        let said = project.run("relink build -- gcc -shared early.a main.o own.o 2>&1");
        assert!(said.contains("1 delegated"), "{said}");
    });

    suite.test("delegates::what_only_the_named_linker_has_built_in", &["aarch64-linux-gnu-gcc"], |project| {
        project.write("start.c", "extern char _stack[]; char *_start(void) { return _stack; }");
        project.run("aarch64-linux-gnu-gcc -fno-pie -c start.c; mkdir -p root/usr/aarch64-linux-gnu/lib");
        project.run("ar rc root/usr/aarch64-linux-gnu/lib/libown.a start.o");
        for link in ["-maarch64elf start.o", "--sysroot=root --defsym=_stack=0 -lown"] {
            project.run(&format!("rm -f a.out; relink build -- aarch64-linux-gnu-ld {link}"));
            assert!(project.run("nm a.out").contains("T _start"), "{link}");
        }
    });

    for compiler in ["gcc", "clang-22"] {
        suite.test(format!("delegates::another_cpu::{compiler}"), &[compiler], move |project| {
            project.write("start.c", "void _start(void) {}\n");
            let link = format!("{compiler} -m32 -nostdlib -static start.c -o start");
            // Also where the build names Relink itself.
            for choice in ["", "-B$RELINK_LD"] {
                let said =
                    project.run(&format!("rm -f start; RELINK_LOG=log relink build -- {link} {choice} 2>&1"));
                assert!(
                    said.contains("1 delegated") && project.run("readelf -h start").contains("80386"),
                    "{said}"
                );
            }
            assert!(project.read("log").contains(r#""output":"start","mode":"delegated""#));
            assert!(project.fail(&format!("{link} -B$RELINK_LD")).contains("relink: error: "));
        });
    }

    suite.test("other_linkers::a_cross_linkers_name_gives_the_cpu", &["arm-none-eabi-gcc"], |project| {
        // No input names a CPU.
        let link = "arm-none-eabi-gcc -nostdlib -r -Wl,-b,binary,data -o data.o";
        let header =
            project.write("data", "bytes").run(&format!("relink build -- {link}; readelf -h data.o"));
        assert!(header.contains("ARM"), "{header}");
    });

    suite.test("delegates::another_format", &["clang-22", "x86_64-w64-mingw32-gcc"], |project| {
        write_c_program(project);
        let link = "clang-22 --target=x86_64-w64-mingw32 main.c answer.c -o app.exe";
        assert!(project.run(&format!("relink build -- {link} 2>&1")).contains("1 delegated"));
        assert_eq!(project.run("head -c2 app.exe"), "MZ");
    });

    suite.test("delegates::to_rustcs_own_lld", &["rustc"], |project| {
        project.write("app.rs", "fn main() {}");
        let said = project.run("relink build -- rustc -Clink-arg=-Wl,--time-trace app.rs 2>&1; ./app");
        assert!(
            said.contains("--time-trace") && project.run("readelf -p .comment app").contains("LLD"),
            "{said}"
        );
    });

    suite.test("delegates::check_passes_over_the_link", &["gcc"], |project| {
        write_c_program(project);
        let build = format!("gcc {OF_BFD} main.c answer.c -o other && gcc -g main.c answer.c");
        let said = project.run(&format!("relink build --check -- sh -c '{build}'"));
        assert!(said.contains("note: other was not checked") && said.contains("no findings"), "{said}");
    });

    suite.test("delegates::and_names_the_entries_that_were_lost", &["gcc"], |project| {
        build_list_program(project);
        for (inputs, holder) in [
            ("-L. -l:libplugin.a", Some("./libplugin.a(plugin.o)")),
            ("-L. -Wl,--as-needed -lplugin", Some("./libplugin.so")),
            ("-Wl,--whole-archive libplugin.a -Wl,--no-whole-archive", None),
            ("-L. -Wl,--no-as-needed,-rpath,. -lplugin", None),
        ] {
            let said = project.run(&format!("relink build -- gcc {OF_BFD} main.o {inputs} -o app 2>&1"));
            assert_eq!(project.run("./app"), if holder.is_some() { "0" } else { "1" });
            assert_eq!(said.contains("warning: app lost list entries"), holder.is_some(), "{said}");
            assert!(
                holder.is_none_or(|holder| said.contains(&format!("list `plugins` in {holder}\n"))),
                "{said}"
            );
        }
    });
}

fn add_outputs(suite: &mut Suite) {
    suite.test("other_outputs::are_counted", &["gcc"], |project| {
        write_c_program(project);
        let build =
            "mkdir out; RELINK_BUILD= gcc main.c answer.c -o out/app; ln out/app app; gcc main.c answer.c";
        let said = project.run(&format!("relink build -- sh -c '{build}' 2>&1"));
        assert!(said.contains("warning: another linker made app during this build"), "{said}");
        assert!(
            said.contains("1 link in") && said.ends_with("; 1 output by another linker (app)\n"),
            "{said}"
        );
        let said = project
            .run("touch -d yesterday app; rm app; mkdir here; cd here; relink build -- ls ../out 2>&1");
        assert_eq!(said, "app\nrelink: finished: 0 links; 1 output by another linker (../out/app)\n");
    });

    suite.test("other_outputs::are_no_copies_of_relinks", &["gcc"], |project| {
        write_c_program(project);
        project.run("relink build -- gcc main.c answer.c -o app");
        assert_eq!(
            project.run("relink build -- install -s -D app inst/bin/app 2>&1"),
            "relink: finished: 0 links\n"
        );
    });

    suite.test("other_outputs::do_not_include_the_preloaded_library", &[], |project| {
        let said = project.run("XDG_DATA_HOME=$PWD/data relink build -- true 2>&1");
        assert_eq!(said, "relink: finished: 0 links\n");
    });

    suite.test("other_outputs::are_found_in_a_large_tree", &["gcc"], |project| {
        write_c_program(project);
        project.run("mkdir -p src out/bin; touch src/{1..5000}.c; touch -d yesterday src; gcc main.c answer.c -o out/bin/app");
        assert!(project.run("relink build -- true 2>&1").contains("(out/bin/app)"));
    });

    suite.test("other_outputs::may_have_lost_entries", &["gcc"], |project| {
        build_list_program(project);
        let said = project.run("gcc main.o plugin.o -o whole; relink build -- true 2>&1");
        assert!(!said.contains("warning"), "{said}");
        let said = project.run("gcc main.o libplugin.a -o app; relink build -- true 2>&1");
        assert!(
            said.contains("warning: app may have lost") && said.contains("libplugin.a(plugin.o)"),
            "{said}"
        );
    });

    suite.test("other_outputs::of_a_cargo_without_relink", &["cargo", "gcc"], |project| {
        crate::projects::write_cargo_list_package(project);
        let said = project.run(&format!("{INSTALL}cargo build -q; relink build -- cargo run -q"));
        assert!(
            said.starts_with("0\n") && said.contains("target/debug/app may have lost list entries"),
            "{said}"
        );
    });
}
