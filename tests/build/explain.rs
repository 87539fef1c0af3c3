//! `relink explain` on files that were not linked by that name, or kept no state.

use crate::projects::write_c_program;
use relink_testbed::Suite;

pub fn add(suite: &mut Suite) {
    suite.test("explain::follows_a_symbolic_link", &["cc"], |project| {
        write_c_program(project);
        project.run("mkdir lib; relink build -- cc -g -shared answer.c -o lib/a.so.1; ln -s lib/a.so.1 a.so");
        assert!(project.run("relink explain a.so").starts_with("a.so had a full link"));
    });

    suite.test("explain::advises_on_a_section_that_comes_and_goes", &["cc"], |project| {
        write_c_program(project);
        let link = "cc -g -c *.c; relink build -- cc *.o -o app";
        project.run(link);
        project.write("entry.c", "__attribute__((section(\"entries\"))) int entry = 1;");
        let said = project.run(&format!("{link}; relink explain app"));
        assert!(
            said.contains("entries is new") && said.contains("If this keeps recurring: keep one entry"),
            "{said}"
        );
    });

    suite.test("explain::claims_no_file_that_lacks_its_mark", &["cc", "strip"], |project| {
        write_c_program(project);
        let said = project.fail("cc *.c -o app; strip -R .comment app; relink explain app");
        assert!(said.contains("no .comment section") && !said.contains("-g"), "{said}");
    });

    for (name, link, answer) in [
        ("another_linker", "cc -g", "app was made by another linker"),
        ("no_debug_info", "relink build -- cc", "It has no debug info"),
        ("stripped", "relink build -- cc -g -s", "link without -s"),
        ("linked_again_by_another", "relink build -- cc -g *.c -o app; cc -g", "made by another linker"),
        ("up_to_date", "cc -g", "links nothing until the next edit"),
        ("an_option", "relink build -- cc -g -Wl,--icf=all", "an option such as -flto or --icf"),
    ] {
        suite.test(format!("explain::no_state::{name}"), &["cc"], move |project| {
            write_c_program(project);
            let said = project.fail(&format!("{link} main.c answer.c -o app; relink explain app"));
            assert!(said.contains(answer) && said.contains(">>> hint: "), "{said}");
        });
    }
}
