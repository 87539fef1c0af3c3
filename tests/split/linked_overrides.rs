//! The linker's `--override`, in a static link.

use crate::assert_says;
use crate::overrides::write_shop;
use relink_testbed::{Outcome, Project, Suite};

fn link_and_run(project: &Project, flags: &str) -> Outcome {
    project.attempt(&format!(
        "g++ {flags} -c main.cc shop.cc fix.cc; ar rcs libshop.a shop.o
         g++ -B$RELINK_LD main.o libshop.a -Wl,--override=fix.o -o shop; ./shop"
    ))
}

pub fn add(suite: &mut Suite) {
    suite.test("linked_override::reaches_every_caller", &["g++"], |project| {
        write_shop(project);
        let outcome = link_and_run(project, "-g");
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("7 107\n", ""));
    });

    suite.test("linked_override::no_match_fails_the_link", &["g++"], |project| {
        write_shop(project);
        let outcome = link_and_run(project.write("fix.cc", "int price(long) { return 0; }"), "");
        assert!(!project.path("shop").exists());
        assert_says(
            &outcome.stderr,
            &["price(long) in fix.o matches no", "mean price(int), in libshop.a(shop.o)"],
        );
    });

    suite.test("linked_override::is_checked_again_after_an_edit", &["g++"], |project| {
        write_shop(project);
        let build = "g++ -c main.cc shop.cc fix.cc
            g++ -B$RELINK_LD main.o shop.o -Wl,--incremental,--override=fix.o -o shop";
        assert_eq!(project.run(&format!("{build}; ./shop")), "7 107\n");
        project.run("sed -i 's/price(int/price(long/' shop.cc main.cc");
        assert_says(&project.fail(build), &["price(int) in fix.o matches no symbol"]);
    });

    for (name, flags, note) in [
        ("inlined", "-g -O2", "inlined in"),
        ("inlined_with_compressed_debug_info", "-g -gz -O2", "inlined in"),
        ("local_alias", "-O2 -fPIC -fno-inline -fno-semantic-interposition", "bound within"),
        (
            "in_sections",
            "-O2 -fPIC -fno-inline -fno-semantic-interposition -ffunction-sections",
            "bound within",
        ),
    ] {
        suite.test(format!("linked_override::missed_caller::{name}"), &["g++"], move |project| {
            write_shop(project);
            let outcome = link_and_run(project, flags);
            assert_eq!(outcome.stdout, "7 103\n");
            assert_says(
                &outcome.stderr,
                &["misses some callers", &format!("{note} libshop.a(shop.o): used by total(int)")],
            );
        });
    }

    // The assembler resolves a jump within a section, even to a global symbol.
    suite.test("linked_override::missed_caller::tail_call", &["g++"], |project| {
        write_shop(project);
        project.run("sed -i 's/price(n) + 100/price(n + 1)/' shop.cc");
        let outcome = link_and_run(project, "-O2 -fno-inline");
        assert_eq!(outcome.stdout, "7 6\n");
        assert_says(&outcome.stderr, &["bound within libshop.a(shop.o): used by total(int)"]);
    });

    suite.test("linked_override::a_library_may_have_callers_elsewhere", &["g++"], |project| {
        write_shop(project);
        project.write("shop.cc", "int price(int) { return 3; } int total(int) { return 0; }");
        let link = "g++ -B$RELINK_LD -fPIC -shared shop.cc -Wl,--override=fix.o -o libshop.so";
        let run = "g++ main.cc ./libshop.so; ./a.out";
        assert_eq!(project.run(&format!("g++ -fPIC -c fix.cc; {link} 2>&1; {run}")), "7 0\n");
    });
}
